"""What an analyst asks of a fit: how sure the weights are, and how much they explain."""

from __future__ import annotations

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from irl_opt.algorithms.fitting.bootstrap import bootstrap
from irl_opt.algorithms.fitting.validation import held_out_scores, new_folds, refit
from irl_opt.arrays import Floats, count
from irl_opt.deadline import Deadline
from irl_opt.errors import InputError
from irl_opt.progress import Progress, Step
from irl_opt.results import Result

if TYPE_CHECKING:
    from irl_opt.algorithms.fitting.result import Fit
    from irl_opt.reports.outputs import Outputs

RESAMPLES = {20: 200, 100: 50, np.inf: 20}
"""The default, by the most weights for which it holds."""
MOST_ACTIVE = 100
"""Weights that are not zero. With more, a round takes seconds, so resamples must be asked for."""
LEVEL = 0.95
FLAT = 1e-5
"""An eigenvalue of the information's correlation matrix that counts as zero."""
WORST = 10


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    fit: Fit
    samples: pd.DataFrame
    """The weights of each resample whose fit settled. Empty for a policy."""
    resamples: int
    """How many were drawn."""
    held_out: pd.DataFrame
    """Per decision, by model: `log_likelihood`, the fit's `gain` over it with its `standard_error`,
    and `agreement`, the share of decisions that were its likeliest action. Empty for a policy."""
    confounded: tuple[tuple[Hashable, ...], ...]
    """Sets of weights that can change together without changing a choice in any observed state.
    A weight that stands alone has no effect."""

    @property
    def intervals(self) -> pd.DataFrame:
        """By name: `weight`, `low` and `high` (95%), `standard_error`, and `identified`."""
        weights, samples = self.fit.weights, self.samples
        low, high = samples.quantile([(1 - LEVEL) / 2, (1 + LEVEL) / 2]).to_numpy()
        unclear = {name for group in self.confounded for name in group}
        return weights.to_frame().assign(
            low=low,
            high=high,
            standard_error=samples.std().to_numpy(),
            identified=[name not in unclear for name in weights.index],
        )

    @property
    def rates(self) -> pd.DataFrame:
        """For each allowed action of each observed state: the `observed` and the `fitted` rate."""
        mdp, counts = self.fit.decisions.mdp, self.fit.decisions.counts()
        visits = counts.sum(axis=1)
        s, a = np.nonzero(shown := mdp.allowed & (visits > 0)[:, None])
        return mdp.pair_frame(np.flatnonzero(shown)).assign(
            visits=visits[s].round().astype(int),
            observed=counts[s, a] / visits[s],
            fitted=self.fit.policy[s, a],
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
        rows = [
            np.argmax((log.state == log.states.find(s)) & (log.action == log.actions.find(a)))
            for s, a in zip(worst["state"], worst["action"], strict=True)
        ]
        times = (worst["observed"] * worst["visits"]).round().astype(int)
        first = list(map(self.fit.decisions.where, rows))
        worst = worst.assign(times=times, first=first).reset_index()
        return worst[["state", "action", "fitted", "times", "visits", "first"]]

    def to_frame(self) -> pd.DataFrame:
        """The intervals, with the names as a column."""
        return self.intervals.reset_index()

    def outputs(self) -> Outputs:
        """Those of the fit, with the intervals as the table."""
        from irl_opt.reports.fit import fit_outputs

        return fit_outputs(self.to_frame, lambda: self)

    def __repr__(self) -> str:
        return f"Assessment({len(self.samples)} resamples)\n{self.intervals}"


def assess(
    fit: Fit,
    resamples: int | None,
    executor: Executor | None,
    deadline: Deadline,
    progress: Progress,
) -> Assessment:
    decisions, logit = fit.decisions, fit.descent.logit
    if resamples is None:
        resamples = next(n for most, n in RESAMPLES.items() if len(logit.weights) <= most)
        resamples = resamples if np.count_nonzero(logit.weights) <= MOST_ACTIVE else 0
    if count(resamples, "the number of resamples", least=0) == 1:
        raise InputError("one resample gives no interval; ask for more, or for 0")
    resamples = resamples if decisions.n_groups > 1 else 0
    progress(Step("scoring on held-out episodes"))
    folds = fit.folds or refit(
        fit.fitter, decisions, new_folds(decisions, fit.fitter.start()), fit.l1
    )
    fitter = replace(fit.fitter, deadline=deadline)
    drawn = bootstrap(fitter, decisions, fit.descent, resamples, fit.seed, executor, progress)
    samples = pd.DataFrame(drawn, columns=fit.weights.index)
    return Assessment(fit, samples, resamples, held_out_scores(decisions, folds), _confounded(fit))


def _confounded(fit: Fit) -> tuple[tuple[Hashable, ...], ...]:
    logit, counts = fit.descent.logit, fit.decisions.counts()
    mdp, names = fit.decisions.mdp, logit.features.names
    seen = counts.sum(axis=1) > 0
    # Every action counts alike here, so that a sure choice is not taken for no information.
    rows: Floats = logit.advantages(np.arange(len(names)))[mdp.allowed & seen[:, None]]
    information = rows.T @ rows / len(rows)
    spread = np.sqrt(information.diagonal())
    felt = spread > 1e-12 / (1 - mdp.discount)
    scale = np.divide(1, spread, out=np.zeros(len(names)), where=felt)
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    flat = vectors[:, values < FLAT]
    # A direction that is only nearly flat has traces of the other weights in it.
    linked = np.abs(flat @ flat.T) > 10 * values[values < FLAT].max(initial=1e-13)
    loose = np.flatnonzero(linked.diagonal())
    n, group = connected_components(linked[np.ix_(loose, loose)], directed=False)
    return tuple(names.pick(loose[group == g]) for g in range(n))
