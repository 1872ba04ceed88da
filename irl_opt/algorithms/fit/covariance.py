"""Standard errors from the slope and the curvature of the likelihood at its maximum.

With H the Hessian of the whole loss, sₜ the score of a decision and gₑ that of an episode, the
estimate's covariance is

    hessian      H⁻¹
    bhhh         (Σ sₜsₜᵀ)⁻¹
    clustered    H⁻¹(Σ gₑgₑᵀ)H⁻¹ · n/(n − 1), for n episodes

Clustered intervals use Student's t on G − 1 degrees of freedom. G is the effective number of
episodes, 1 / Σ hₑ², where hₑ is the share of the information about the quantity that episode e
holds. So a few long episodes among many short ones count as few.

Where the transitions are estimated too, every slope is taken along the path on which they stay the
likeliest. The observed moves then have scores as well, and count as independent of each other.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from irl_opt.algorithms.fit.descent import Fitter
from irl_opt.algorithms.fit.directions import Directions
from irl_opt.algorithms.fit.identification import directions
from irl_opt.logit.coupling import Coupling
from irl_opt.logit.likelihood import GeneralLogit, Logit
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats, Ints, Mask

Errors: TypeAlias = Literal["clustered", "hessian", "bhhh", "bootstrap"]
"""How standard errors are found."""


NO_MISTAKE = 0.01
"""A fit that takes fewer decisions than this for mistakes has its rate at the bound of 0."""


class Slopes(NamedTuple):
    """In some parameters, which are the last axis of each array."""

    by_pair: Floats
    """S×A: of the log probability of each choice."""
    by_move: Floats
    """Of that of each kind of observed move. It has no rows where the transitions are known."""
    probabilities: Floats
    """Of the likeliest probabilities of the outcomes, likewise."""


@dataclass(frozen=True, eq=False)
class Scores:
    """The slopes of the log-likelihood in the parameters that are estimated, at one fit."""

    logit: Logit
    decisions: Decisions
    coupling: Coupling | None
    directions: Directions
    slopes: Slopes
    hessian: Floats

    @classmethod
    def of(cls, fitter: Fitter, logit: Logit, decisions: Decisions) -> Scores:
        counts, coupling = decisions.counts(), None
        if logit.mistake_rate * counts.sum() < NO_MISTAKE:
            fitter = replace(fitter, mistakes=False)  # The log odds of 0 have no standard error.
        if fitter.moves:
            assert isinstance(logit, GeneralLogit)
            coupling = Coupling(fitter.moves, logit, counts)
        found = directions(fitter, logit, counts)
        return cls(
            logit, decisions, coupling, found, *_derive(logit, coupling, found.columns, counts)
        )

    @property
    def columns(self) -> Ints:
        return self.directions.columns

    @property
    def by_pair(self) -> Floats:
        return self.slopes.by_pair

    @cached_property
    def of_discount(self) -> Slopes:
        column = np.array([self.logit.layout.discount])
        return _derive(self.logit, self.coupling, column, self.decisions.counts())[0]

    def total(self, slopes: Slopes) -> Floats:
        """The slope of the whole log-likelihood."""
        by_choice = np.einsum("sa,sak->k", self.decisions.counts(), slopes.by_pair)
        moves = self.coupling.moves.evidence.counts if self.coupling else np.zeros(0)
        return np.asarray(by_choice + moves @ slopes.by_move)

    def products(self, left: Slopes, right: Slopes, counts: Floats) -> Floats:
        """The sums of the scores' products, over the moves and over these counts of decisions."""
        moves = self.coupling.moves.evidence.counts if self.coupling else np.zeros(0)
        seen = counts > 0
        by_choice = (left.by_pair[seen].T * counts[seen]) @ right.by_pair[seen]
        return np.asarray(by_choice + (left.by_move.T * moves) @ right.by_move)

    def move_variance(self, by_move: Floats) -> Floats:
        """The covariance of the moves' total scores."""
        variances = self.coupling.moves.evidence.variances if self.coupling else np.zeros(0)
        return np.asarray((by_move.T * variances) @ by_move)

    @cached_property
    def inverse_information(self) -> Floats | None:
        """Of Fisher's information: the scores' covariance, summed over the decisions' states."""
        return self.inverse(self.products(self.slopes, self.slopes, self.expected))

    @property
    def expected(self) -> Floats:
        """The counts that the model expects in the states that were seen."""
        return np.asarray(self.decisions.counts().sum(axis=1, keepdims=True) * self.logit.choices)

    def inverse(self, matrix: Floats) -> Floats | None:
        """Within the directions that are allowed and identified. None if it is singular there."""
        basis = self.directions.identified / self.directions.units[:, None]
        values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
        if len(values) and values[0] <= 1e-15 * values[-1]:
            return None
        root = basis @ vectors / np.sqrt(values)
        return np.asarray(root @ root.T)

    def by_cluster(self, by_pair: Floats) -> Floats:
        """Sums over each cluster's decisions, less its share of the total.

        The total of the scores is 0 at a maximum, unless a constraint or a penalty binds. A cluster
        of m equal episodes is divided by √m, so that its square is the sum of their squares.
        """
        clusters, copies = self.decisions.clusters, self.decisions.copies
        sums = np.asarray(clusters @ by_pair.reshape(clusters.shape[1], -1))
        sizes: Floats = np.asarray(clusters.sum(axis=1))
        centred = sums - np.outer(sizes / sizes.sum(), sums.sum(axis=0))
        return np.asarray(centred / np.sqrt(copies)[:, None])

    def effective_clusters(self, by_pair: Floats) -> Floats:
        """G, for each of some combinations of the scores."""
        by_state = np.einsum("sa,sak->sk", self.logit.choices, by_pair**2)
        held = self.decisions.clusters @ np.repeat(by_state, by_pair.shape[1], axis=0)
        shares = held / held.sum(axis=0).clip(1e-300)
        squares = (1 / self.decisions.copies) @ shares**2
        return np.asarray(1 / squares.clip(1 / self.decisions.n_clusters))


def _derive(
    logit: Logit, coupling: Coupling | None, columns: Ints, counts: Floats
) -> tuple[Slopes, Floats]:
    """The slopes and the Hessian, with the mistake rate as its log odds."""
    advantages, factors = logit.advantages(columns), logit.per_log_odds(columns)
    hessian = logit.hessian(columns, advantages, counts)
    by_move = probabilities = np.zeros((0, len(columns)))
    if coupling:
        response = coupling.response(columns)
        advantages, hessian = advantages + response.advantages, hessian + response.hessian
        by_move, probabilities = response.move_scores, response.probabilities
    slopes = (x * factors for x in (logit.scores(columns, advantages), by_move, probabilities))
    return Slopes(*slopes), hessian * np.outer(factors, factors)


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of the estimated parameters, in the order of `scores.columns`."""

    scores: Scores
    bread: Floats
    """The inverse curvature, which is the covariance if the model is right."""
    matrix: Floats
    clustered: Mask
    """False too where the episodes are too few or too alike to show a parameter's spread."""

    @classmethod
    def of(cls, scores: Scores, errors: Errors) -> Covariance | None:
        """None where the likelihood is not curved in every direction."""
        if errors == "bhhh":
            bread = scores.inverse(
                scores.products(scores.slopes, scores.slopes, scores.decisions.counts())
            )
        elif (bread := scores.inverse(scores.hessian)) is None:
            # Against a bound, the loss need not curve upwards.
            bread = scores.inverse_information
        if bread is None:
            return None
        if errors != "clustered":
            return cls(scores, bread, bread, np.zeros(len(bread), bool))
        influence = scores.by_pair @ bread
        n = scores.effective_clusters(influence)
        by_cluster, count = scores.by_cluster(influence), scores.decisions.n_clusters
        sandwich = by_cluster.T @ by_cluster * count / (count - 1)
        sandwich += scores.move_variance(scores.slopes.by_move @ bread)
        clustered = (n >= 2) & (sandwich.diagonal() >= 1e-4 * bread.diagonal())
        both, neither = np.outer(clustered, clustered), np.outer(~clustered, ~clustered)
        return cls(scores, bread, sandwich * both + bread * neither, clustered)

    def degrees_of_freedom(self, combinations: Floats) -> Floats:
        """For each column of coefficients on the parameters."""
        n = self.scores.effective_clusters(self.scores.by_pair @ (self.bread @ combinations))
        return np.where(self.clustered @ np.abs(combinations) > 0, np.maximum(n - 1, 1), np.inf)

    @cached_property
    def root(self) -> Floats:
        """A matrix L with LLᵀ the covariance, and a row for every parameter."""
        scale = np.sqrt(self.matrix.diagonal())
        safe = np.where(scale > 0, scale, 1.0)
        values, vectors = np.linalg.eigh(self.matrix / np.outer(safe, safe))
        root = np.zeros((self.scores.logit.layout.size, len(scale)))
        # The symmetric root, since eigenvectors have no definite sign.
        root[self.scores.columns] = (
            scale[:, None] * vectors * np.sqrt(values * (values > 1e-13)) @ vectors.T
        )
        return root
