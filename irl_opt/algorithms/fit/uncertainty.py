"""Intervals and draws for the parameters of a fit, or the reason why no honest ones exist.

They always describe the unpenalised fit, since an interval around a shrunken estimate does not
cover. Inequalities among the side constraints do not narrow a standard error: they only cut an
interval off, and a draw beyond one is moved to the nearest point within.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, stdtrit

from irl_opt.algorithms.fit.covariance import Covariance, Errors, Scores
from irl_opt.algorithms.fit.descent import MANY_WEIGHTS
from irl_opt.algorithms.fit.diagnostics import discount_test
from irl_opt.algorithms.fit.selection import Maximum, maximise
from irl_opt.errors import SolverError
from irl_opt.logit.parameters import Layout
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats

LEVEL = 0.95
TAILS = np.array([(1 - LEVEL) / 2, (1 + LEVEL) / 2])

NO_SAMPLE = "no interval: there are no separate episodes or decisions to compare"
CUT_SHORT = "no interval: the fit was cut short"
SEPARATED = "no interval: choices are perfectly separated, so the likelihood has no maximum"
PENALISED = f"no interval: penalised, with over {MANY_WEIGHTS} weights; fit with l1=0 for one"
NO_UNPENALISED = "no interval: penalised, and the unpenalised fit did not settle"
TOO_MANY = "no interval: too many weights"
NOT_CURVED = "no interval: the likelihood is flat at its maximum"


def unpenalised(found: Maximum, decisions: Decisions) -> Maximum | str:
    """The maximum of the likelihood itself, or why there is none to give intervals for."""
    fitter, descent = found.fitter, found.descent
    if decisions.n_groups < 2:
        return NO_SAMPLE
    if not descent.converged:
        return CUT_SHORT
    if descent.separated:
        return SEPARATED
    if descent.l1 and fitter.has_many_weights:
        return PENALISED
    if not fitter.hessian_fits:
        return TOO_MANY
    if not descent.l1:
        return found
    with suppress(SolverError):
        estimate = found.profile is not None
        other = maximise(fitter, decisions.counts(), 0.0, descent.logit, discount=estimate)
        if other.descent.separated:
            return SEPARATED
        if other.descent.converged:
            return replace(other, mistakes_in_doubt=found.mistakes_in_doubt)
    return NO_UNPENALISED


@dataclass(frozen=True, eq=False)
class Analytic:
    """The uncertainty that the likelihood's own shape shows."""

    found: Maximum
    covariance: Covariance
    errors: Errors

    @property
    def center(self) -> Floats:
        return self.found.descent.logit.parameters.vector

    @property
    def layout(self) -> Layout:
        return self.found.fitter.layout

    def table(self) -> Floats:
        """For each parameter: the two ends of its interval, and its standard error."""
        layout = self.layout
        if self.found.profile is not None:
            table = percentiles(self.draws(4000, np.random.default_rng(0)), layout)
            ends = self._along_profile(self._discount_quantile(TAILS))
            table[layout.discount, :2] = ends[:, layout.discount]
            return table
        covariance, columns = self.covariance, self.covariance.scores.columns
        error, freedom = np.zeros(len(self.center)), np.full(len(self.center), np.inf)
        error[columns] = np.sqrt(covariance.matrix.diagonal())
        freedom[columns] = covariance.degrees_of_freedom(np.eye(len(columns)))
        ends = self.center[:, None] + stdtrit(freedom[:, None], TAILS) * error[:, None]
        ends[layout.weights] = self.found.fitter.region.clip(ends[layout.weights].T).T
        # The delta method takes the log odds of a mistake back to its rate.
        rate = expit(self.center[layout.mistakes])
        ends[layout.mistakes] = expit(ends[layout.mistakes])
        error[layout.mistakes] *= rate * (1 - rate)
        return np.column_stack([ends, error])

    def ratio(self, top: int, bottom: int) -> Floats:
        """The same for a ratio of two weights, by Fieller's method."""
        if self.found.profile is not None:
            return ratio_percentiles(self.draws(4000, np.random.default_rng(0)), top, bottom)
        root, (a, b) = self.covariance.root, self.center[[top, bottom]]
        if b == 0:
            return np.array([-np.inf, np.inf, np.nan])
        coefficients = np.zeros(len(self.center))
        np.add.at(coefficients, [top, bottom], [1.0, -a / b])
        estimated = coefficients[self.covariance.scores.columns, None]
        t = stdtrit(self.covariance.degrees_of_freedom(estimated)[0], TAILS[1])
        # The ratio a/b + d is in the interval where (d·b)² ≤ t²·‖gap − d·noise‖².
        gap, noise = coefficients @ root, root[bottom]
        error, lead = np.linalg.norm(gap) / abs(b), b**2 - t**2 * noise @ noise
        if lead <= 0:
            return np.array([-np.inf, np.inf, error])
        middle = -(t**2) * (gap @ noise) / lead
        half = np.sqrt(middle**2 + t**2 * (gap @ gap) / lead)
        return np.array([a / b + middle - half, a / b + middle + half, error])

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """n rows of parameters, from Student's t around the estimate."""
        k = len(self.covariance.matrix)
        freedom = float(np.median(self.covariance.degrees_of_freedom(np.eye(k)))) if k else np.inf
        noise = rng.normal(size=(n, k))
        if np.isfinite(freedom):
            noise *= np.sqrt(freedom / rng.chisquare(freedom, (n, 1)))
        centers, roots = np.tile(self.center, (n, 1)), [self.covariance.root] * n
        if (profile := self.found.profile) is not None:
            distances = self._discount_quantile(rng.uniform(1e-9, 1 - 1e-9, n))
            centers = self._along_profile(distances)
            nearest = np.abs(profile.distances - distances[:, None]).argmin(axis=1)
            by_point = {i: self._root_at(i) for i in set(nearest.tolist())}
            roots = [by_point[i] for i in nearest]
        region, weights, draws = self.found.fitter.region, self.layout.weights, []
        for center, root, z in zip(centers, roots, noise, strict=True):
            draw = center + root @ z
            if not region.contains(draw[weights]):
                draw += root @ region.nearest(draw[weights], root[weights])
                draw[weights] = region.clip(draw[weights])
            draws.append(draw)
        return np.reshape(draws, centers.shape)

    @cached_property
    def _discount_quantile(self) -> Callable[[Floats], Floats]:
        """From a probability to a distance along the profile."""
        test = discount_test(self.covariance.scores) if self.errors == "clustered" else None
        scale = np.sqrt(max(test.inflation, 1.0)) if test else 1.0
        freedom = test.degrees_of_freedom if test else np.inf
        return lambda probability: np.asarray(scale * stdtrit(freedom, probability))

    def _along_profile(self, distances: Floats) -> Floats:
        """The best parameters at these distances from the best discount."""
        profile, discount = self.found.profile, self.layout.discount
        assert profile is not None
        known = np.array([fit.logit.parameters.vector for fit in profile.fits])
        known[:, discount] = logit(known[:, discount])
        found = np.tile(self.center, (len(distances), 1))
        for column in [*self.covariance.scores.columns, discount]:
            found[:, column] = np.interp(distances, profile.distances, known[:, column])
        found[:, discount] = expit(found[:, discount])
        return found

    def _root_at(self, point: int) -> Floats:
        """Weights change their scale with the discount, and so do their errors."""
        assert self.found.profile is not None
        there, decisions = self.found.profile.fits[point].logit, self.covariance.scores.decisions
        covariance = Covariance.of(Scores.of(self.found.fitter, there, decisions), self.errors)
        return (covariance or self.covariance).root


@dataclass(frozen=True, eq=False)
class Resampled:
    """The uncertainty that a bootstrap shows."""

    rows: Floats
    layout: Layout

    def table(self) -> Floats:
        return percentiles(self.rows, self.layout)

    def ratio(self, top: int, bottom: int) -> Floats:
        return ratio_percentiles(self.rows, top, bottom)


def percentiles(draws: Floats, layout: Layout) -> Floats:
    """For each parameter: the ends of the middle 95% of the draws, and their deviation."""
    return _summary(layout.with_rates(draws))


def ratio_percentiles(draws: Floats, top: int, bottom: int) -> Floats:
    """The same for a ratio, which has no bounds if its denominator may be 0."""
    low, high = np.quantile(draws[:, bottom], TAILS)
    if low <= 0 <= high:
        return np.array([-np.inf, np.inf, np.nan])
    draws = draws[draws[:, bottom] != 0]
    return np.asarray(_summary(draws[:, [top]] / draws[:, [bottom]])[0])


def _summary(draws: Floats) -> Floats:
    return np.column_stack([*np.quantile(draws, TAILS, axis=0), draws.std(axis=0, ddof=1)])
