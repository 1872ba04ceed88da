"""Wider intervals where a log may hold mistakes, but too few to estimate their rate.

A handful of mistakes can be all that the log has of a rare action. The fit without mistakes then
biases that action's weight towards zero, with a small standard error. So where mistakes would move
a weight, its interval is extended on that side to the end of the profile-likelihood interval of the
model with mistakes. That profile is far from quadratic and may level off, so the end is found by
bisection and not from a standard error.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from irl_opt.algorithms.fit.covariance import Covariance
from irl_opt.algorithms.fit.descent import Descent, Fitter
from irl_opt.algorithms.fit.optimiser.objective import check_time
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.algorithms.inference.intervals import TAILS
from irl_opt.errors import SolverError
from irl_opt.logit.likelihood import Logit
from irl_opt.numerics.arrays import Floats, largest

HANDFUL = 10
"""The number of mistakes with which the sensitivity of the weights is tested."""
MOST_STRAYS = 0.02
"""The largest share of a short log that such a handful may be."""
SENSITIVE = 0.75
"""A fit is examined if a handful of mistakes shift a weight by so many standard errors."""
LEAST_SHIFT = 0.5
"""In standard errors. A smaller shift of a weight, or of its interval's end, is ignored."""
DOUBLINGS, HALVINGS = 4, 4
"""Of the step, to bracket an end and then to bisect. An end that is not bracketed is infinite."""


@dataclass(frozen=True, eq=False)
class Strays:
    """The ends of the intervals that mistakes, at a rate that the data allow, would extend."""

    weights: Floats
    """Of the fit without mistakes."""
    ends: dict[int, float]
    """By the position of a weight whose interval is widened: its new end."""

    @classmethod
    def of(cls, found: Maximum, covariance: Covariance) -> Strays | None:
        """None unless `fit` found no clear rate of mistakes, and some would widen an interval."""
        if not found.mistakes_in_doubt or found.fitter.has_many_weights:
            return None
        fitter, plain = found.fitter, found.descent.logit
        counts, columns = covariance.scores.decisions.counts(), covariance.scores.columns
        perturbed = plain.with_mistake_rate(min(HANDFUL / counts.sum(), MOST_STRAYS))
        perturbed = _refit(fitter, counts, perturbed).logit
        errors = np.sqrt(covariance.bread.diagonal())
        estimated = np.flatnonzero((columns < len(plain.weights)) & (errors > 0))
        shifts = (perturbed.weights - plain.weights)[columns[estimated]] / errors[estimated]
        if largest(shifts) < SENSITIVE:
            return None
        with_mistakes = replace(fitter, mistakes=True)
        least = min(found.descent.objective, _refit(with_mistakes, counts, perturbed).objective)
        # Dependence within episodes widens the likelihood's intervals as it does the others.
        quantiles = stdtrit(covariance.degrees_of_freedom(np.eye(len(columns))), TAILS[1])
        half_widths = quantiles * np.sqrt(covariance.matrix.diagonal())
        ends = {}
        for i, shift in zip(estimated, shifts, strict=True):
            j, critical = int(columns[i]), max(half_widths[i] / errors[i], ndtri(TAILS[1]))
            most = least + critical**2 / 2 / counts.sum()
            profile = _Profile(with_mistakes, counts, perturbed, j, most)
            center, step = plain.weights[j], np.sign(shift) * (critical + LEAST_SHIFT) * errors[i]
            if abs(shift) > LEAST_SHIFT and profile.allows(center + step):
                end = profile.end(center, step)
                ends[j] = float(np.clip(end, fitter.region.lower[j], fitter.region.upper[j]))
        return cls(plain.weights, ends) if ends else None

    def widened(self, table: Floats) -> Floats:
        """A row of (low, high, standard error) for each parameter, widened for mistakes."""
        table = table.copy()
        for j, end in self.ends.items():
            table[j, :2] = min(table[j, 0], end), max(table[j, 1], end)
        return table

    def widened_ratio(self, figures: Floats, top: int, bottom: int) -> Floats:
        """The same for a ratio of two weights, with either at its new end."""
        a, b = self.weights[[top, bottom]]
        far = np.array([self.ends.get(top, np.nan), self.ends.get(bottom, np.nan)])
        if far[1] * b <= 0:
            return np.array([-np.inf, np.inf, figures[2]])
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = np.r_[figures[:2], far[0] / b, a / far[1]]
        return np.array([np.nanmin(ends), np.nanmax(ends), figures[2]])


@dataclass(frozen=True, eq=False)
class _Profile:
    """The profile likelihood of one weight, with the rate of mistakes and the others refitted."""

    fitter: Fitter
    counts: Floats
    start: Logit
    position: int
    most_loss: float

    def end(self, center: float, step: float) -> float:
        """The furthest value that is allowed, given that center + step is."""
        for _ in range(DOUBLINGS):
            if not self.allows(center + 2 * step):
                break
            step *= 2
        else:
            return float(np.sign(step) * np.inf)
        inside = center + step
        for _ in range(HALVINGS):
            step /= 2
            inside += step * self.allows(inside + step)
        return inside + step / 2

    def allows(self, value: float) -> bool:
        """Whether the likelihood-ratio test accepts it, with no constraint but fixed weights."""
        with suppress(SolverError):  # Without discounting, such an expert may have no values.
            weights = self.start.weights.copy()
            weights[self.position] = value
            start, region = self.start.changed(weights=weights), self.fitter.region
            held = region.fixed | (np.arange(len(start.weights)) == self.position)
            lower, upper = (np.where(held, start.weights, x) for x in (-np.inf, np.inf))
            region = replace(region.whole, lower=lower, upper=upper)
            fitter = replace(self.fitter, constraints=(), region=region)
            return _refit(fitter, self.counts, start).objective <= self.most_loss
        check_time()
        return False


def _refit(fitter: Fitter, counts: Floats, start: Logit) -> Descent:
    return fitter.fit(counts, 0.0, start, rough=True, max_rounds=30)
