"""Room in the intervals for stray decisions that are too few to show a rate of mistakes.

A handful of them can be all that the log has of a rare action. The fit without mistakes then puts
that action's weight too near zero, and is sure of it. So where mistakes would move a weight, its
interval also holds each value on that side which the likelihood with mistakes does not rule out.
That likelihood is far from a parabola and may level off, so it is followed and not extrapolated.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from irl_opt.algorithms.fit.covariance import Covariance
from irl_opt.algorithms.fit.descent import Fitter
from irl_opt.algorithms.fit.selection import HIGH_RATE, Maximum
from irl_opt.algorithms.fit.uncertainty import TAILS
from irl_opt.errors import SolverError
from irl_opt.logit.likelihood import Logit
from irl_opt.numerics.arrays import Floats, largest

HANDFUL = 10
FRAGILE = 0.75
"""A fit is examined if a handful of stray decisions move a weight by so many standard errors."""
MATTERS = 0.5
"""Standard errors. A smaller move of a weight, or of its interval's end, is left aside."""
DOUBLINGS, HALVINGS = 4, 4
"""Of the distance, in the search for an end. One that lies beyond all doublings is infinite."""


@dataclass(frozen=True, eq=False)
class Strays:
    """How far mistakes that the data allow would take the weights."""

    weights: Floats
    """Of the fit without mistakes."""
    ends: dict[int, float]
    """By the position of a weight whose interval is widened: its new end."""

    @classmethod
    def of(cls, found: Maximum, covariance: Covariance) -> Strays | None:
        """None unless the rate was left to the data, and their doubt about it matters."""
        if not found.mistakes_in_doubt or found.fitter.has_many_weights:
            return None
        fitter, plain = found.fitter, found.descent.logit
        counts, columns = covariance.scores.decisions.counts(), covariance.scores.columns
        few = plain.with_mistake_rate(min(HANDFUL / counts.sum(), HIGH_RATE))
        few = _refit(fitter, counts, few)
        errors = np.sqrt(covariance.bread.diagonal())
        felt = np.flatnonzero((columns < len(plain.weights)) & (errors > 0))
        moves = (few.weights - plain.weights)[columns[felt]] / errors[felt]
        if largest(moves) < FRAGILE:
            return None
        erring = replace(fitter, mistakes=True)
        least = min(plain.loss(counts), _refit(erring, counts, few).loss(counts))
        # Dependence within episodes widens the likelihood's intervals as it does the others.
        quantiles = stdtrit(covariance.degrees_of_freedom(np.eye(len(columns))), TAILS[1])
        halves = quantiles * np.sqrt(covariance.matrix.diagonal())
        ends = {}
        for i, move in zip(felt, moves, strict=True):
            j, reach = int(columns[i]), max(halves[i] / errors[i], ndtri(TAILS[1]))
            search = _Search(erring, counts, few, j, least + reach**2 / 2)
            center, step = plain.weights[j], np.sign(move) * (reach + MATTERS) * errors[i]
            if abs(move) > MATTERS and search.allows(center + step):
                end = search.end(center, step)
                ends[j] = float(np.clip(end, fitter.region.lower[j], fitter.region.upper[j]))
        return cls(plain.weights, ends) if ends else None

    def widened(self, table: Floats) -> Floats:
        """A row of (low, high, standard error) for each parameter, with room for mistakes."""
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
class _Search:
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
        """Whether the data allow it. No side constraint but a fixed weight narrows the search."""
        with suppress(SolverError):  # Without discounting, such an expert may have no values.
            weights = self.start.weights.copy()
            weights[self.position] = value
            start, region = self.start.changed(weights=weights), self.fitter.region
            held = region.fixed | (np.arange(len(start.weights)) == self.position)
            lower, upper = (np.where(held, start.weights, x) for x in (-np.inf, np.inf))
            region = replace(region.whole, lower=lower, upper=upper)
            fitter = replace(self.fitter, constraints=(), region=region)
            return _refit(fitter, self.counts, start).loss(self.counts) <= self.most_loss
        self.fitter.check_time()
        return False


def _refit(fitter: Fitter, counts: Floats, start: Logit) -> Logit:
    return fitter.fit(counts, 0.0, start, rough=True, max_rounds=30).logit
