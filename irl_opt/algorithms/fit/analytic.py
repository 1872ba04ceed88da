"""Intervals and draws from the likelihood's own shape around its maximum, with no resampling."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, stdtrit

from irl_opt.algorithms.fit.covariance import Covariance, Errors, Scores
from irl_opt.algorithms.fit.diagnostics import discount_test
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.algorithms.inference.intervals import (
    TAILS,
    fieller_ratio,
    percentile_intervals,
    percentile_ratio,
)
from irl_opt.logit.moves import probabilities_of
from irl_opt.logit.parameters import Layout
from irl_opt.numerics.arrays import Floats

PROFILE_DRAWS = 4000
"""With an estimated discount, the intervals are percentiles of so many draws."""
DRAWS_AT_ONCE = 50
"""Of the transitions. It bounds the memory that drawing them takes."""


@dataclass(frozen=True, eq=False)
class Analytic:
    """Student's t around the maximum, with the covariance that the likelihood gives there.

    An estimated discount follows its profile likelihood instead, and the others move with it.
    """

    maximum: Maximum
    covariance: Covariance
    errors: Errors
    _by_point: dict[int, Covariance] = field(default_factory=dict)

    @property
    def center(self) -> Floats:
        return self.maximum.descent.logit.parameters.vector

    @property
    def layout(self) -> Layout:
        return self.maximum.fitter.layout

    def table(self) -> Floats:
        """For each parameter: the two ends of its interval, and its standard error."""
        layout = self.layout
        if self.maximum.profile is not None:
            table = percentile_intervals(layout.with_rates(self._profile_draws))
            ends = self._along_profile(self._discount_quantile(TAILS))
            table[layout.discount, :2] = ends[:, layout.discount]
            return table
        covariance, columns = self.covariance, self.covariance.scores.columns
        error, freedom = np.zeros(len(self.center)), np.full(len(self.center), np.inf)
        error[columns] = np.sqrt(covariance.matrix.diagonal())
        freedom[columns] = covariance.degrees_of_freedom(np.eye(len(columns)))
        ends = self.center[:, None] + stdtrit(freedom[:, None], TAILS) * error[:, None]
        ends[layout.weights] = self.maximum.fitter.region.clip(ends[layout.weights].T).T
        # The delta method takes the log odds of a mistake back to its rate.
        rate = expit(self.center[layout.mistakes])
        ends[layout.mistakes] = expit(ends[layout.mistakes])
        error[layout.mistakes] *= rate * (1 - rate)
        return np.column_stack([ends, error])

    def ratio(self, top: int, bottom: int) -> Floats:
        """The same for a ratio of two weights, by Fieller's method."""
        if self.maximum.profile is not None:
            return percentile_ratio(self._profile_draws[:, top], self._profile_draws[:, bottom])
        a, b = estimates = self.center[[top, bottom]]
        if b == 0:
            return np.array([-np.inf, np.inf, np.nan])
        contrast = np.zeros(len(self.center))
        np.add.at(contrast, [top, bottom], [1.0, -a / b])
        freedom = self.covariance.degrees_of_freedom(contrast[self.covariance.scores.columns, None])
        return fieller_ratio(estimates, self.covariance.root[[top, bottom]], freedom[0])

    @cached_property
    def _profile_draws(self) -> Floats:
        return self.draws(PROFILE_DRAWS, np.random.default_rng(0))

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """n rows of parameters, from Student's t around the estimate."""
        k = len(self.covariance.matrix)
        freedom = float(np.median(self.covariance.degrees_of_freedom(np.eye(k)))) if k else np.inf
        noise = rng.normal(size=(n, k))
        if np.isfinite(freedom):
            noise *= np.sqrt(freedom / rng.chisquare(freedom, (n, 1)))
        centers, roots = np.tile(self.center, (n, 1)), [self.covariance.root] * n
        if (profile := self.maximum.profile) is not None:
            distances = self._discount_quantile(rng.uniform(1e-9, 1 - 1e-9, n))
            centers = self._along_profile(distances)
            nearest = np.abs(profile.distances - distances[:, None]).argmin(axis=1)
            by_point = {i: self._covariance_at(i).root for i in set(nearest.tolist())}
            roots = [by_point[i] for i in nearest]
        region, weights, draws = self.maximum.fitter.region, self.layout.weights, []
        for center, root, z in zip(centers, roots, noise, strict=True):
            draw = center + root @ z
            if not region.contains(draw[weights]):
                draw += root @ region.nearest(draw[weights], root[weights])
                draw[weights] = region.clip(draw[weights])
            draws.append(draw)
        return np.reshape(draws, centers.shape)

    def probabilities(self, draws: Floats, rng: np.random.Generator) -> Floats:
        """For each row of parameters, a draw of the outcomes' probabilities that goes with it."""
        centers, points = np.tile(self.center, (len(draws), 1)), np.zeros(len(draws), int)
        fitted = [probabilities_of(self.maximum.descent.logit)]
        shares = np.ones((len(draws), 1))
        if (profile := self.maximum.profile) is not None:
            known, drawn = logit(profile.discounts), logit(draws[:, self.layout.discount])
            shares = np.transpose([np.interp(drawn, known, x) for x in np.eye(len(known))])
            vectors = np.nan_to_num([fit.logit.parameters.vector for fit in profile.fits], neginf=0)
            centers, points = shares @ vectors, shares.argmax(axis=1)
            fitted = [probabilities_of(fit.logit) for fit in profile.fits]
        found = shares @ np.array(fitted)
        for point in np.unique(points):
            scores = self._covariance_at(point).scores
            assert scores.coupling is not None
            rows, columns = np.flatnonzero(points == point), scores.columns
            for part in np.array_split(rows, -(-len(rows) // DRAWS_AT_ONCE)):
                moves = draws[np.ix_(part, columns)] - centers[np.ix_(part, columns)]
                steps = scores.slopes.probabilities @ moves.T
                steps += scores.coupling.errors(len(part), rng)
                for row, step in zip(part, steps.T, strict=True):
                    found[row] = scores.coupling.moves.evidence.moved(found[row], step)
        return found

    def _discount_quantile(self, probability: Floats) -> Floats:
        """The signed root of the likelihood ratio, which is the profile's distance."""
        test = discount_test(self.covariance.scores) if self.errors == "clustered" else None
        scale = np.sqrt(max(test.inflation, 1.0)) if test else 1.0
        return np.asarray(scale * stdtrit(test.degrees_of_freedom if test else np.inf, probability))

    def _along_profile(self, distances: Floats) -> Floats:
        """The best parameters at these distances from the best discount."""
        profile, discount = self.maximum.profile, self.layout.discount
        assert profile is not None
        known = np.array([fit.logit.parameters.vector for fit in profile.fits])
        known[:, discount] = logit(known[:, discount])
        found = np.tile(self.center, (len(distances), 1))
        for column in [*self.covariance.scores.columns, discount]:
            found[:, column] = np.interp(distances, profile.distances, known[:, column])
        found[:, discount] = expit(found[:, discount])
        return found

    def _covariance_at(self, point: int) -> Covariance:
        """At a point of the profile. Weights and their errors change scale with the discount."""
        if (profile := self.maximum.profile) is None:
            return self.covariance
        if point not in self._by_point:
            there, decisions = profile.fits[point].logit, self.covariance.scores.decisions
            found = Covariance.of(Scores.of(self.maximum.fitter, there, decisions), self.errors)
            alike = found and np.array_equal(found.scores.columns, self.covariance.scores.columns)
            self._by_point[point] = found if found and alike else self.covariance
        return self._by_point[point]


@dataclass(frozen=True, eq=False)
class EitherModel(Analytic):
    """For a log that suggests mistakes, but not clearly: the fit with them counts as much.

    A rate that gains little in likelihood can still move the weights by many standard errors.
    """

    erring: Analytic = field(kw_only=True)

    def table(self) -> Floats:
        return _spanning(self._plain.table(), self.erring.table())

    def ratio(self, top: int, bottom: int) -> Floats:
        return _spanning(self._plain.ratio(top, bottom), self.erring.ratio(top, bottom))

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        draws = self._plain.draws(n, rng)
        draws[1::2] = self.erring.draws(n // 2, rng)
        return draws

    def probabilities(self, draws: Floats, rng: np.random.Generator) -> Floats:
        found = np.empty((len(draws), len(probabilities_of(self.maximum.descent.logit))))
        found[::2] = self._plain.probabilities(draws[::2], rng)
        found[1::2] = self.erring.probabilities(draws[1::2], rng)
        return found

    @cached_property
    def _plain(self) -> Analytic:
        return Analytic(self.maximum, self.covariance, self.errors)


def _spanning(figures: Floats, others: Floats) -> Floats:
    """Intervals that hold both, with the standard errors of the first."""
    (low, high, error), (other_low, other_high, _) = figures.T, others.T
    return np.array([np.fmin(low, other_low), np.fmax(high, other_high), error]).T
