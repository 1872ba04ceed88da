"""Tests of what a fit assumes: its discount, its side constraints, and one reward for all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtr

from irl_opt.algorithms.fit.covariance import Scores, Slopes

SIGNIFICANCE = 0.005
"""The p-value under which the data clearly reject an assumption."""
OVERDISPERSED = 1.5
"""The least ratio of the scores' variance to the model's that counts against one shared reward."""


@dataclass(frozen=True)
class DiscountTest:
    """The score test of the discount, with the other parameters refitted.

    Attributes
    ----------
    p_value
        The larger of the model's own and that clustered by episode.
    larger
        Whether the likelihood rises with the discount.
    inflation
        The variance of the score across episodes, over what the model expects.
    degrees_of_freedom
        Of that variance.
    """

    p_value: float
    larger: bool
    inflation: float
    degrees_of_freedom: float

    @property
    def rejects(self) -> bool:
        """Whether the data clearly reject the discount."""
        return self.p_value < SIGNIFICANCE


@dataclass(frozen=True)
class SpreadTest:
    """The test that all episodes share one reward, by the spread of their scores.

    Attributes
    ----------
    p_value
        Corrected for the number of parameters.
    ratio
        The variance of the episodes' scores, over that of as many independent decisions.
    position
        Of the parameter for which that ratio stands out most.
    """

    p_value: float
    ratio: float
    position: int

    @property
    def rejects(self) -> bool:
        """Whether the episodes clearly do not share one reward."""
        return self.p_value < SIGNIFICANCE and self.ratio > OVERDISPERSED


def discount_test(scores: Scores) -> DiscountTest | None:
    """None where the weights can mimic any other discount, or the discount changes no choice."""
    logit, expected = scores.logit, scores.expected
    if (inverse := scores.inverse_information) is None:
        return None
    own = scores.of_discount
    mimicking = inverse @ scores.products(scores.slopes, own, expected)
    residual = Slopes(*(x - y @ mimicking for x, y in zip(own, scores.slopes, strict=True)))
    variance = scores.products(residual, residual, expected).item()
    if variance <= 1e-14 * scores.products(own, own, expected).item():
        return None
    slope = scores.total(residual).item()
    n = max(float(scores.effective_clusters(residual.by_pair)[0]), 2.0)
    if logit.parameters.discount == (1 if slope > 0 else 0):
        slope = 0.0  # No discount lies on that side.
    clustered = float((scores.by_cluster(residual.by_pair) ** 2).sum()) * n / (n - 1)
    clustered = max(clustered + scores.move_variance(residual.by_move).item(), 1e-4 * variance)
    p_value = max(
        chdtrc(1, slope**2 / variance), 2 * stdtr(n - 1, -abs(slope) / np.sqrt(clustered))
    )
    return DiscountTest(float(p_value), slope > 0, clustered / variance, n - 1)


def spread_test(scores: Scores) -> SpreadTest | None:
    """If one reward holds, an episode's scores are uncorrelated, so their variances add up.

    The scores of an episode with a reward of its own share a sign, which inflates their variance.
    """
    inverse = scores.inverse_information
    if inverse is None or not inverse.size or scores.decisions.n_clusters < 2:
        return None
    # Test the scores and their influence on the estimates: correlated features can hide either.
    terms = np.concatenate([scores.by_pair @ inverse, scores.by_pair], axis=-1)
    positions = np.tile(scores.columns, 2)
    clusters = scores.decisions.clusters
    squares = np.asarray(clusters @ (terms**2).reshape(clusters.shape[1], -1))
    total = squares.sum(axis=0).clip(1e-300)
    concentration = (1 / scores.decisions.copies) @ (squares / total) ** 2
    freedom = np.maximum(1 / concentration.clip(1e-300) - 1, 1)
    ratios = (scores.by_cluster(terms) ** 2).sum(axis=0) / total
    p_values = np.where(ratios > OVERDISPERSED, chdtrc(freedom, ratios * freedom), 1.0)
    worst = int(p_values.argmin())
    p_value = min(float(p_values[worst]) * len(p_values), 1.0)
    return SpreadTest(p_value, float(ratios[worst]), int(positions[worst]))


def constraints_are_rejected(scores: Scores) -> bool:
    """Whether the likelihood clearly rises beyond an inequality that binds: the score test."""
    if (inverse := scores.inverse_information) is None:
        return False
    slope = scores.total(scores.slopes)
    slope[scores.columns == scores.logit.layout.mistakes] = 0.0
    return bool(chdtrc(max(len(slope), 1), slope @ inverse @ slope) < SIGNIFICANCE)
