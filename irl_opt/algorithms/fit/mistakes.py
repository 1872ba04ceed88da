"""Whether a log shows mistakes: decisions drawn at random from the allowed actions.

On real data a mixture with random choice nearly always fits better, since no model is exact. But
true mistakes are spread evenly over the actions that the logit finds unlikely, and misfit is not.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, xlogy

from irl_opt.algorithms.fit.descent import CLEAR, ROUGH, Descent, Fitter
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.linearised import LinearisedLogit
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.numerics.tolerances import IMPOSSIBLE_TOL

HIGH_RATE = 0.1
"""A rate of mistakes to start from, well away from a local maximum of the likelihood at 0."""
PROMISING = 1.0
"""A gain in log-likelihood that suggests mistakes. A log without any shows it once in twelve."""
UNEVEN = 0.001
"""The p-value under which unlikely decisions are not spread as mistakes would be."""
SURE_ALLOWANCE = 0.1
"""The deviance for each mistake that is allowed to an expert who is otherwise optimal. That
likelihood is a step function of the weights, whose local maxima misjudge a few near ties."""
BANDS = 5
"""Into how many the unlikely pairs are sorted, by how unlikely the logit finds them."""


@dataclass(frozen=True)
class Misfit:
    """A rate of mistakes that fits clearly better, but that stands for something else.

    Attributes
    ----------
    rate
        What would be called mistakes.
    p_value
        Of the test that they are spread evenly. None if random choice alone fits as well.
    """

    rate: float
    p_value: float | None


def with_mistakes(fitter: Fitter, plain: Descent, counts: Floats) -> tuple[Logit, float]:
    """An expert who makes mistakes, and at least what they gain in penalised log-likelihood."""
    none = plain.logit, 0.0
    if not plain.converged:
        return none
    if plain.separated and (fitter.has_many_weights or fitter.is_perfect(plain.logit, counts)):
        return none
    starts = [plain.logit.with_mistake_rate(rate) for rate in (0.003, 0.03, HIGH_RATE, 0.3)]
    start = min(starts, key=lambda start: start.loss(counts))
    if (gain := plain.logit.loss(counts) - start.loss(counts)) > CLEAR:
        return start, gain
    # Many weights can fit noise by making some choices sure and calling the rest mistakes.
    if fitter.has_many_weights:
        return none
    if fitter.hessian_fits and not plain.separated:
        seen = np.flatnonzero(counts.any(axis=1))
        linear = LinearisedLogit.of(plain.logit, seen)
        if _search(replace(fitter, moves=None), linear, plain.l1, counts[seen])[1] < PROMISING:
            return none
    return _search(fitter, plain.logit, plain.l1, counts)


def _search(fitter: Fitter, plain: Logit, l1: float, counts: Floats) -> tuple[Logit, float]:
    """A rough fit with mistakes, and what it gains in penalised log-likelihood.

    Mistakes shrink the weights of the plain fit, and at those weights the best rate may be 0. So it
    refits the weights at a high rate, and only then frees the rate.
    """
    without = replace(fitter, mistakes=False)
    before = without.at(counts, l1, plain).objective
    slack, start = max(ROUGH, CLEAR / 10 / len(plain.weights)), plain.with_mistake_rate(HIGH_RATE)
    for stage in (without, fitter):
        trial = stage.fit(counts, l1, start, rough=True, slack=slack, max_rounds=30)
        start = trial.logit
    return start, float((before - trial.objective) * counts.sum())


def may_be_random(mixed: Descent, counts: Floats) -> bool:
    """Whether a fit with mistakes is not clearly better than one in which all decisions are."""
    random = -xlogy(counts, mixed.logit.uniform).sum()
    return bool(random - mixed.search.loss.value * counts.sum() <= CLEAR)


def misfit(mixed: Descent, counts: Floats) -> Misfit | None:
    """None if the decisions that this fit takes for mistakes look like mistakes.

    It looks at the pairs that are more often a mistake than deliberate, and compares their counts
    with the fitted ones: by action, and by how unlikely the logit finds them.
    """
    logit = mixed.logit
    if may_be_random(mixed, counts):
        return Misfit(logit.mistake_rate, None)
    expected = counts.sum(axis=1, keepdims=True) * logit.choices
    unlikely = (logit.deliberate < 0.5) & (expected > 0)
    if not unlikely.any():
        return None
    observed, expected = counts[unlikely], expected[unlikely]
    # Pairs that are equally unlikely share a band, so that the order of the states does not matter.
    level = np.unique(logit.log_policy[unlikely].round(6), return_inverse=True)[1]
    mass = np.bincount(level, expected)
    bands = (BANDS * (mass.cumsum() - mass / 2) / mass.sum()).astype(int)[level]
    sure = expected @ (logit.policy[unlikely] < IMPOSSIBLE_TOL) > expected.sum() / 2
    allowance = float(SURE_ALLOWANCE * expected.sum() * sure)
    groupings = np.nonzero(unlikely)[1], bands
    p_value = min(_p_value(x, observed, expected, allowance) for x in groupings)
    return Misfit(logit.mistake_rate, p_value) if p_value < UNEVEN else None


def _p_value(groups: Ints, observed: Floats, expected: Floats, allowance: float) -> float:
    """Of the likelihood-ratio test on the groups' totals, for the deviance beyond an allowance.

    Pearson's statistic would take one mistake in a rarely seen group for proof of misfit.
    """
    observed, expected = (np.bincount(groups, x).astype(float) for x in (observed, expected))
    used = expected > 0
    excess = deviances(observed[used], expected[used]).sum() - allowance
    return float(chdtrc(used.sum(), max(excess, 0.0)))


def deviances(observed: Floats, expected: Floats) -> Floats:
    """Poisson's, for each count."""
    return np.asarray(2 * (xlogy(observed, observed / expected) - observed + expected))
