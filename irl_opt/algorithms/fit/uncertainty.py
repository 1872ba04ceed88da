"""Intervals and draws for the parameters of a fit, or the reason why no honest ones exist.

They always describe the unpenalised fit, since an interval around a shrunken estimate does not
cover. Inequalities among the side constraints do not narrow a standard error: they only cut an
interval off, and a draw beyond one is moved to the nearest point within.
"""

from __future__ import annotations

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, stdtrit

from irl_opt.algorithms.fit.bootstrap import bootstrap
from irl_opt.algorithms.fit.covariance import Covariance, Errors, Scores
from irl_opt.algorithms.fit.descent import MANY_WEIGHTS
from irl_opt.algorithms.fit.diagnostics import discount_test
from irl_opt.algorithms.fit.mistakes import may_be_random
from irl_opt.algorithms.fit.selection import Maximum, maximise
from irl_opt.algorithms.fit.strays import Strays
from irl_opt.algorithms.inference.intervals import (
    TAILS,
    fieller_ratio,
    percentile_intervals,
    percentile_ratio,
)
from irl_opt.errors import SolverError
from irl_opt.logit.moves import probabilities_of
from irl_opt.logit.parameters import Layout
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import current_call

RESAMPLES = {20: 200, 100: 50, np.inf: 20}
"""The bootstrap's default, by the most weights for which it holds."""
PROFILE_DRAWS = 4000
"""With an estimated discount, the intervals are percentiles of so many draws."""
DRAWS_AT_ONCE = 50
"""Of the transitions. It bounds the memory that drawing them takes."""

NO_SAMPLE = "no interval: there are no separate episodes or decisions to compare"
CUT_SHORT = "no interval: the fit was cut short"
SEPARATED = "no interval: choices are perfectly separated, so the likelihood has no maximum"
ALL_MISTAKES = "no interval: all decisions may be mistakes, and any weights then fit"
PENALISED = f"no interval: penalised, with over {MANY_WEIGHTS} weights; fit with l1=0 for one"
NO_UNPENALISED = "no interval: penalised, and the unpenalised fit did not settle"
TOO_MANY = "no interval: too many weights"
NOT_CURVED = "no interval: the likelihood is flat at its maximum"
NO_RESAMPLES = "no interval: the bootstrap has fewer than two resamples"
OUT_OF_TIME = "no interval: the time limit was reached"


@dataclass(frozen=True, eq=False)
class SamplingDistribution:
    """That of a fit's parameters. `assess` and the draws both come from it."""

    maximum: Maximum
    """The unpenalised one, if there is one, and otherwise the fit's own."""
    scores: Scores | None
    """At the unpenalised maximum."""
    strays: Strays | None
    method: Analytic | Resampled | None
    no_intervals: str
    """Why it gives no honest interval, or ""."""

    @classmethod
    def of(
        cls,
        fitted: Maximum,
        decisions: Decisions,
        errors: Errors | None,
        resamples: int | None,
        seed: int,
        executor: Executor | None = None,
    ) -> SamplingDistribution:
        """With no `errors`, it is analytic and clustered where that exists, and else resampled."""
        found = _unpenalised(fitted, decisions)
        maximum, reason = (fitted, found) if isinstance(found, str) else (found, "")
        logit = maximum.descent.logit
        scores = None if reason else Scores.of(maximum.fitter, logit, decisions)
        analytic_errors = "clustered" if errors is None or errors == "bootstrap" else errors
        covariance, strays = Covariance.of(scores, analytic_errors) if scores else None, None
        method = Analytic(maximum, covariance, analytic_errors) if covariance else None
        try:
            strays = Strays.of(maximum, covariance) if covariance else None
            if method and maximum.suspected_rate and errors != "bootstrap":
                method = EitherModel.of(method)
        except SolverError:
            if not current_call().deadline.passed:
                raise
            method, reason = None, OUT_OF_TIME

        if method and errors != "bootstrap":
            return cls(maximum, scores, strays, method, "")
        if errors != "bootstrap":
            reason = reason or NOT_CURVED
        if errors not in (None, "bootstrap") or decisions.n_groups < 2:
            return cls(maximum, scores, strays, None, reason)
        if resamples is None:
            resamples = next(n for most, n in RESAMPLES.items() if len(logit.weights) <= most)
        rows, probabilities = bootstrap(maximum, decisions, resamples, seed, executor)
        reason = reason or (NO_RESAMPLES if len(rows) < 2 else "")
        resampled = Resampled(rows, probabilities, logit.layout, resamples)
        return cls(maximum, scores, strays, resampled, reason)

    def table(self) -> Floats:
        """For each parameter: the two ends of its interval and its standard error, or NaN."""
        if self.method is None or self.no_intervals:
            return np.full((self.maximum.fitter.layout.size, 3), np.nan)
        table = self.method.table()
        return self.strays.widened(table) if self.strays else table

    def ratio(self, top: int, bottom: int) -> Floats:
        """The same for a ratio of two weights."""
        if self.method is None or self.no_intervals:
            return np.full(3, np.nan)
        figures = self.method.ratio(top, bottom)
        return self.strays.widened_ratio(figures, top, bottom) if self.strays else figures

    @property
    def widened(self) -> list[int]:
        """The parameters whose intervals allow for mistakes that the fit does not have."""
        if isinstance(self.method, EitherModel):
            return list(self.method.covariance.scores.columns)
        return list(self.strays.ends) if self.strays else []

    @property
    def caveat(self) -> str:
        """Why the spread of its draws is no statistical interval, or "" if it is one."""
        if self.no_intervals:
            return f"they are resamples of a fit that has {self.no_intervals}"
        if not self.maximum.fitter.region.complete:
            return "the draws ignore side constraints that have variables of their own"
        if self.strays:
            return "some decisions may be mistakes, for which the draws leave no room"
        return ""


def _unpenalised(found: Maximum, decisions: Decisions) -> Maximum | str:
    """The maximum of the likelihood itself, or why there is none to give intervals for."""
    fitter, descent = found.fitter, found.descent
    if decisions.n_groups < 2:
        return NO_SAMPLE
    if not descent.converged:
        return CUT_SHORT
    if descent.separated:
        return SEPARATED
    if fitter.mistakes and may_be_random(descent, decisions.counts()):
        return ALL_MISTAKES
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
            return replace(found, descent=other.descent, profile=other.profile)
    return OUT_OF_TIME if current_call().deadline.passed else NO_UNPENALISED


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

    @classmethod
    def of(cls, plain: Analytic) -> Analytic:
        """`plain` itself, if the fit with mistakes has no standard errors."""
        found, decisions = plain.maximum, plain.covariance.scores.decisions
        fitter, estimate = replace(found.fitter, mistakes=True), found.profile is not None
        start = found.descent.logit.with_mistake_rate(found.suspected_rate)
        mixed = maximise(fitter, decisions.counts(), 0.0, start, discount=estimate)
        if isinstance(_unpenalised(mixed, decisions), str):
            return plain
        covariance = Covariance.of(Scores.of(fitter, mixed.descent.logit, decisions), plain.errors)
        if (
            covariance is None
            or covariance.scores.directions.flat.shape[1]
            > plain.covariance.scores.directions.flat.shape[1]
        ):
            return plain
        return cls(
            found, plain.covariance, plain.errors, erring=Analytic(mixed, covariance, plain.errors)
        )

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


@dataclass(frozen=True, eq=False)
class Resampled:
    """The bootstrap's distribution."""

    rows: Floats
    """The parameters of each resample whose fit converged in time."""
    probabilities: Floats
    """Those of the outcomes, for each row."""
    layout: Layout
    resamples: int
    """How many were drawn."""

    def table(self) -> Floats:
        return percentile_intervals(self.layout.with_rates(self.rows))

    def ratio(self, top: int, bottom: int) -> Floats:
        return percentile_ratio(self.rows[:, top], self.rows[:, bottom])
