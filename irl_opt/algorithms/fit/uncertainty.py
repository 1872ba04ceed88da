"""Intervals and draws for the parameters of a fit, or the reason why no honest ones exist.

They always describe the unpenalised fit, since an interval around a shrunken estimate does not
cover. Inequalities among the side constraints do not narrow a standard error: they only cut an
interval off, and a draw beyond one is moved to the nearest point within.
"""

from __future__ import annotations

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from irl_opt.algorithms.fit.analytic import Analytic, EitherModel
from irl_opt.algorithms.fit.bootstrap import bootstrap
from irl_opt.algorithms.fit.covariance import Covariance, Errors, Scores
from irl_opt.algorithms.fit.descent import MANY_WEIGHTS
from irl_opt.algorithms.fit.mistakes import may_be_random
from irl_opt.algorithms.fit.selection import Maximum, maximise
from irl_opt.algorithms.fit.strays import Strays
from irl_opt.algorithms.inference.intervals import (
    percentile_intervals,
    percentile_ratio,
)
from irl_opt.errors import SolverError
from irl_opt.logit.parameters import Layout
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import current_call, until_time_limit

RESAMPLES = {20: 200, 100: 50, np.inf: 20}
"""The bootstrap's default, by the most weights for which it holds."""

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
        in_time = False
        with until_time_limit():
            strays = Strays.of(maximum, covariance) if covariance else None
            if method and maximum.suspected_rate and errors != "bootstrap":
                method = _with_suspected_mistakes(method)
            in_time = True
        if not in_time:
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
    with suppress(SolverError), until_time_limit():
        estimate = found.profile is not None
        other = maximise(fitter, decisions.counts(), 0.0, descent.logit, discount=estimate)
        if other.descent.separated:
            return SEPARATED
        if other.descent.converged:
            return replace(found, descent=other.descent, profile=other.profile)
    return OUT_OF_TIME if current_call().deadline.passed else NO_UNPENALISED


def _with_suspected_mistakes(plain: Analytic) -> Analytic:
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
    return EitherModel(
        found, plain.covariance, plain.errors, erring=Analytic(mixed, covariance, plain.errors)
    )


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
