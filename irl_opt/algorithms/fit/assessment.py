"""What an analyst asks of a fit: how sure the weights are, and how much they explain."""

from __future__ import annotations

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.analytic import Analytic
from irl_opt.algorithms.fit.covariance import NO_MISTAKE, Errors
from irl_opt.algorithms.fit.diagnostics import (
    DiscountTest,
    SpreadTest,
    constraints_are_rejected,
    discount_test,
    spread_test,
)
from irl_opt.algorithms.fit.estimates import Fitted
from irl_opt.algorithms.fit.mistakes import Misfit, deviances
from irl_opt.algorithms.fit.uncertainty import (
    ALL_MISTAKES,
    SEPARATED,
    Resampled,
    SamplingDistribution,
)
from irl_opt.algorithms.fit.validation import held_out_scores, new_folds, refit
from irl_opt.errors import InputError
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.parameters import OTHER_NAMES
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import announce, until_time_limit
from irl_opt.runtime.results import Result

SAMPLES = 1000
"""The rows of `samples`, where there is no bootstrap."""
WORST = 10
"""The rows of `worst`."""
INTERCEPT = "(intercept)"
"""Its name among those of the weights."""
FIXED = "fixed by the side constraints"
WIDENED = "widened: some of the decisions may be mistakes"
ANY_DISCOUNT = "every discount fits"
OPEN_ENDED = "it reaches the end of the range that was searched"


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """How far to trust a fit. `Fit.assess` makes it.

    Attributes
    ----------
    fit
        What was assessed.
    errors
        How the intervals were found: "clustered", "hessian", "bhhh" or "bootstrap".
    resamples
        How many the bootstrap drew, or 0.
    no_intervals
        Why no weight has an interval, or "".
    held_out
        Per decision, by model: `log_likelihood`, the fit's `gain` over it with its
        `standard_error`, and `agreement`, the share of decisions that were its likeliest action.
        Empty for a policy, and where the time limit came first.
    discount_test, spread_test
        Whether the data reject the given discount, and one reward for all episodes. None where
        there is nothing to test.
    constraints_rejected
        Whether the likelihood clearly rises beyond an inequality among the side constraints.
    """

    fit: Fitted
    errors: Errors
    resamples: int
    no_intervals: str
    held_out: pd.DataFrame
    discount_test: DiscountTest | None
    spread_test: SpreadTest | None
    constraints_rejected: bool
    _distribution: SamplingDistribution
    _confounded: list[Ints]

    @property
    def _logit(self) -> Logit:
        return self.fit.uncertainty.logit

    @property
    def intervals(self) -> pd.DataFrame:
        """By name: `weight`, `low` and `high` (95%), `standard_error`, `identified` and a `note`.

        Where no honest interval exists, the three figures are NaN and the note says why.
        """
        return self._table.iloc[self._logit.layout.weights].set_axis(self.fit.weights.index)

    @property
    def other_parameters(self) -> pd.DataFrame:
        """The same for the intercept, the mistake rate and the discount, where estimated.

        An intercept that is confounded with some weights is listed too.
        """
        found, others = self._distribution.maximum, self._logit.layout.others
        intercept = found.fitter.intercept or any(INTERCEPT in x for x in self.confounded)
        estimated = [intercept, found.fitter.mistakes, found.profile is not None]
        table = self._table.iloc[others].set_axis(pd.Index(OTHER_NAMES, name="name"))
        return table[estimated].rename(columns={"weight": "value"})

    def ratio(self, numerator: Hashable, denominator: Hashable) -> pd.Series[float]:
        """One weight in units of another, such as a cost in money.

        Parameters
        ----------
        numerator, denominator
            Names of features.

        Returns
        -------
        pandas.Series
            `value`, `low` and `high` (95%), and `standard_error`. The ends are infinite where the
            denominator may be 0, and NaN where either weight has no honest interval.

        Raises
        ------
        InputError
            If a name is unknown.
        """
        names, weights = self.fit.features.names, self._logit.weights
        top, bottom = (names.position(name, "the ratio") for name in (numerator, denominator))
        rows = self._table.iloc[[top, bottom]]
        known = (rows["low"].notna() | (rows["note"] == FIXED)).all()
        figures = self._distribution.ratio(top, bottom) if known else np.full(3, np.nan)
        value = weights[top] / weights[bottom] if weights[bottom] else np.nan
        index = ["value", "low", "high", "standard_error"]
        return pd.Series([value, *figures], index, name=f"{numerator} / {denominator}")

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Draws of the weights: the bootstrap's, or else 1,000 that match the standard errors."""
        method, rows = self._distribution.method, np.zeros((0, self._logit.layout.size))
        if isinstance(method, Resampled):
            rows = method.rows
        elif method:
            rows = method.draws(SAMPLES, np.random.default_rng([self.fit.seed, 2]))
        return pd.DataFrame(rows[:, self._logit.layout.weights], columns=self.fit.weights.index)

    @property
    def confounded(self) -> tuple[tuple[Hashable, ...], ...]:
        """Sets of weights that can change together without changing an observed choice.

        A weight that stands alone has no effect. A set may hold "(intercept)". With over 1,000
        weights this is not examined.
        """
        names = [*self.fit.features.names, *(f"({name})" for name in OTHER_NAMES)]
        sets = (group for group in self._confounded if group.min() < len(self.fit.weights))
        return tuple(tuple(names[i] for i in group) for group in sets)

    @property
    def misfit(self) -> Misfit | None:
        """The rate of mistakes that `fit` declined, because the decisions are not like strays."""
        return self.fit.uncertainty.maximum.misfit

    @property
    def misses(self) -> pd.DataFrame:
        """The ten pairs that were `taken` most clearly more often than the fit `expected`."""
        rates = self.rates
        visits = self.fit.decisions.counts().sum(axis=1)[np.nonzero(self._observed)[0]]
        taken, expected = (rates[name].to_numpy() * visits for name in ("observed", "fitted"))
        excess = pd.Series(deviances(taken, expected.clip(1e-300)))[taken > expected]
        figures = {"taken": taken.round(9), "expected": expected}
        table = rates.drop(columns=["observed", "fitted"]).assign(**figures)
        return table.take(excess.nlargest(WORST).index.to_list()).reset_index(drop=True)

    @property
    def episodes(self) -> pd.DataFrame:
        """By episode: its number of `decisions`, its `log_likelihood`, and that `per_decision`."""
        log, columns = self.fit.decisions.log, ["decisions", "log_likelihood", "per_decision"]
        if log is None:
            return pd.DataFrame(columns=columns, index=pd.Index([], name="episode"), dtype=float)
        rows, n = log.select(log.acted & (log.weight > 0)), len(log.episodes)
        entries = self.fit.decisions.entries(rows.pairs)
        sums = np.bincount(rows.episode, rows.weight * self._logit.log_choices.ravel()[entries], n)
        sizes = np.bincount(rows.episode, rows.weight, n).astype(rows.weight.dtype)
        figures = dict(zip(columns, (sizes, sums, sums / (sizes + (sizes == 0))), strict=True))
        return pd.DataFrame(figures, log.episodes.pandas.rename("episode"))[sizes > 0]

    @property
    def rates(self) -> pd.DataFrame:
        """For each allowed action of each observed state: the `observed` and the `fitted` rate."""
        decisions, counts = self.fit.decisions, self.fit.decisions.counts()
        visits = counts.sum(axis=1)
        s, a = np.nonzero(shown := self._observed)
        return decisions.mdp.pair_frame(decisions.pairs(np.flatnonzero(shown))).assign(
            visits=visits[s].round().astype(int),
            observed=counts[s, a] / visits[s],
            fitted=self._logit.choices[s, a],
        )

    @property
    def worst(self) -> pd.DataFrame:
        """The decisions that the fit finds least likely, and where each first stands in the log.

        For a policy, they are the actions whose probability it misses by most.
        """
        rates, log = self.rates, self.fit.decisions.log
        if log is None:
            missed = (rates["observed"] - rates["fitted"]).abs().nlargest(WORST).index
            return rates.loc[missed].drop(columns="visits").reset_index(drop=True)
        worst = rates[rates["observed"] > 0].nsmallest(WORST, "fitted")
        pairs = self.fit.decisions.pairs(np.flatnonzero(self._observed)[worst.index])
        rows = [np.argmax(log.acted * log.weight * (log.pairs == pair) > 0) for pair in pairs]
        times = (worst["observed"] * worst["visits"]).round().astype(int)
        first = list(map(self.fit.decisions.where, rows))
        figures = {"fitted": worst["fitted"], "times": times, "visits": worst["visits"]}
        labels = worst.drop(columns=["visits", "observed", "fitted"])
        return labels.assign(**figures, first=first).reset_index(drop=True)

    @property
    def _observed(self) -> Mask:
        """Among the counts: the allowed actions of the states in which some decision was seen."""
        decisions = self.fit.decisions
        return np.asarray(decisions.allowed & decisions.counts().any(axis=1, keepdims=True))

    def to_frame(self) -> pd.DataFrame:
        """Give the intervals as one table.

        Returns
        -------
        pandas.DataFrame
            With the names as a column. The parameters that are no weights follow, in brackets.
        """
        table, others = self.intervals.reset_index(), self.other_parameters.reset_index()
        others = others.assign(name=[f"({name})" for name in others["name"]])
        others = others.rename(columns={"value": "weight"})
        return pd.concat([table, others], ignore_index=True) if len(others) else table

    @cached_property
    def _table(self) -> pd.DataFrame:
        """A row for every parameter."""
        layout = self._logit.layout
        values = layout.with_rates(self._logit.parameters.vector)
        figures = self._distribution.table()
        notes, identified = self._notes(figures), np.ones(len(values), bool)
        examined = self._distribution.maximum.fitter.hessian_fits
        if self.no_intervals in (SEPARATED, ALL_MISTAKES) or not examined:
            identified[:] = False
        for group in self._confounded:
            identified[group] = False
        identified[[note == FIXED for note in notes]] = True
        identified[layout.discount] &= notes[layout.discount] != ANY_DISCOUNT
        figures[[note == FIXED or note.startswith("no interval") for note in notes]] = np.nan
        low, high, error = figures.T
        columns = {"weight": values, "low": low, "high": high, "standard_error": error}
        return pd.DataFrame(columns | {"identified": identified, "note": notes})

    def _notes(self, figures: Floats) -> list[str]:
        fit, layout, (low, high, _) = self.fit, self._logit.layout, figures.T
        distribution, fitted = self._distribution, fit.uncertainty.maximum
        names = [*map(str, fit.features.names), *(f"the {name}" for name in OTHER_NAMES)]
        notes = np.full(len(names), self.no_intervals, object)
        if not self.no_intervals and fit.l1:
            centers = layout.with_rates(distribution.maximum.descent.logit.parameters.vector)
            notes[:] = [f"around the unpenalised {x:.4g}" for x in centers]
        if isinstance(distribution.method, Analytic):
            covariance = distribution.method.covariance
            if self.errors == "clustered":
                alike = covariance.scores.columns[~covariance.clustered]
                notes[alike] = "from the Hessian: the episodes are too few or alike to cluster"
            notes[low >= high] = FIXED
            if fitted.profile is not None:
                searched = fitted.profile.discounts[[0, -1]]
                at_end = np.isclose(figures[layout.discount, :2], searched, rtol=1e-9)
                if at_end.any():
                    notes[layout.discount] = ANY_DISCOUNT if at_end.all() else OPEN_ENDED
            if fit.mistake_rate * fit.decisions.counts().sum() < NO_MISTAKE:
                notes[layout.mistakes] = "no interval: the rate is 0, at the end of its range"
        else:
            notes[low >= high] = "no interval: every resample gives this value"
        if not self.no_intervals:
            notes[[i for i in distribution.widened if notes[i] != FIXED]] = WIDENED
        for group in self._confounded:
            for i, position in enumerate(group):
                others = [names[j] for j in np.delete(group, i)[:3]]
                why = f"confounded with {', '.join(others)}{' and more' * (len(group) > 4)}"
                why = why if others else "no observed choice depends on it"
                notes[position] = self.no_intervals or f"no interval: {why}"
        notes[np.flatnonzero(fitted.fitter.region.fixed)] = FIXED
        return list(notes)

    def __repr__(self) -> str:
        return f"Assessment(errors={self.errors!r})\n{self.to_frame().to_string(max_rows=60)}"


def assess(
    fit: Fitted, errors: Errors, resamples: int | None, executor: Executor | None
) -> Assessment:
    """See `Fit.assess`."""
    errors, resamples = check_method(errors, resamples)
    fitted, decisions = fit.uncertainty.maximum, fit.decisions
    fitter, logit, folds = fitted.fitter, fitted.descent.logit, fitted.folds
    announce("scoring on held-out episodes")
    with until_time_limit():
        folds = folds or refit(fitter, decisions, new_folds(decisions, logit), fit.l1)
    found = SamplingDistribution.of(fitted, decisions, errors, resamples, fit.seed, executor)
    scores, confounded = found.scores, []
    if scores:
        confounded = scores.directions.confounded
    if not scores or (fitted.intercept_in_doubt and decisions.mdp.terminal.any()):
        directions = found.maximum.open_directions(decisions.counts())
        confounded = directions.confounded if directions else []
    return Assessment(
        fit,
        errors,
        found.method.resamples if isinstance(found.method, Resampled) else 0,
        found.no_intervals,
        held_out_scores(decisions, folds),
        discount_test(scores) if scores and fitted.profile is None else None,
        spread_test(scores) if scores else None,
        bool(scores and fitter.constraints and constraints_are_rejected(scores)),
        found,
        confounded,
    )


def check_method(errors: Errors, resamples: int | None) -> tuple[Errors, int | None]:
    """The way to find standard errors. A number of resamples means the bootstrap."""
    if errors not in get_args(Errors):
        known = ", ".join(map(repr, get_args(Errors)))
        raise InputError(f"errors must be one of {known}, not {errors!r}")
    if resamples is None:
        return errors, None
    if count(resamples, "the number of resamples", least=0) == 1:
        raise InputError("one resample gives no interval; ask for more, or for 0")
    if errors in ("hessian", "bhhh"):
        raise InputError(f"resamples are for the bootstrap, and not for errors={errors!r}")
    return "bootstrap", resamples
