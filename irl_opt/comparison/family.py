"""The comparisons of the same solvers on each of several problems, taken together."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from irl_opt.comparison.single import Comparison, trial_row
from irl_opt.comparison.trial import Outcome
from irl_opt.model.labels.names import Labels
from irl_opt.runtime.results import Result

SHIFT = 0.1
"""Seconds added before a geometric mean, so that the smallest problems do not dominate it."""


@dataclass(frozen=True, eq=False, repr=False)
class FamilyComparison(Result):
    """What `compare` gives for a family of problems. Each verdict is that of all of them.

    Attributes
    ----------
    comparisons : mapping of name to Comparison
        One for each problem, in the order given.
    time_limit : float or None
        Seconds for one run of one solver.
    groups : mapping of name to str
        In the benchmark, the kind of model that each problem is. Otherwise it is empty.
    """

    comparisons: Mapping[Hashable, Comparison]
    time_limit: float | None
    groups: Mapping[Hashable, str] = field(default_factory=dict)

    @property
    def solvers(self) -> list[str]:
        """Their names, in the order given."""
        return [trial.name for trial in next(iter(self.comparisons.values())).trials]

    @property
    def agree(self) -> bool:
        """Whether the solvers agree on every problem."""
        return all(comparison.agree for comparison in self.comparisons.values())

    @property
    def objectives_agree(self) -> bool | None:
        """Whether the objectives are the same on every problem that has two answers."""
        return self._all("objectives_agree")

    @property
    def policy_optimal(self) -> bool | None:
        """Whether each policy is optimal under every reward that was returned for it."""
        return self._all("policy_optimal")

    @property
    def same_reward(self) -> bool | None:
        """Whether the weights are the same on every problem that has two answers."""
        return self._all("same_reward")

    def _all(self, verdict: str) -> bool | None:
        found = {getattr(comparison, verdict) for comparison in self.comparisons.values()} - {None}
        return all(found) if found else None

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each problem and solver.

        Returns
        -------
        pandas.DataFrame
            The `problem`, its `states`, the `nonzeros` of its program, and the columns of
            `Comparison.to_frame`.
        """
        return pd.DataFrame(
            ({"family": self.groups[name]} if self.groups else {})
            | {"problem": name, "states": comparison.states, "nonzeros": comparison.nonzeros}
            | trial_row(trial)
            for name, comparison in self.comparisons.items()
            for trial in comparison.trials
        )

    def times(self) -> pd.DataFrame:
        """Give the table of problems by solvers.

        Returns
        -------
        pandas.DataFrame
            The seconds of the median run, or NaN where the solver gave no verified answer.
        """
        seconds = [
            [t.timings["total"] if t.outcome is Outcome.VERIFIED else np.nan for t in x.trials]
            for x in self.comparisons.values()
        ]
        problems = Labels.distinct("problem", self.comparisons).pandas
        return pd.DataFrame(seconds, problems, pd.Index(self.solvers, name="solver"))

    def _over_fastest(self) -> pd.DataFrame:
        """Each time divided by the shortest for its problem."""
        times = self.times()
        return times.div(times.min(axis=1), axis=0)

    def summary(self) -> pd.DataFrame:
        """Give a row for each solver, from the fastest down.

        Returns
        -------
        pandas.DataFrame
            The share of problems `verified`, the `mean_seconds`, that mean `against_best`, and the
            largest `peak_megabytes`. The mean is geometric, and shifted by 0.1 s. A run with no
            verified answer counts as the time limit, unless no solver has one for that problem.
        """
        times = self.times()
        means = mean_seconds(times, self.time_limit)
        peaks = [[t.peak_megabytes for t in x.trials] for x in self.comparisons.values()]
        columns = {
            "solver": self.solvers,
            "verified": times.notna().mean().to_numpy(),
            "mean_seconds": means.to_numpy(),
            "against_best": (means / means.min()).to_numpy(),
            "peak_megabytes": np.fmax.reduce(np.array(peaks, float)),
        }
        return pd.DataFrame(columns).sort_values("mean_seconds", kind="stable", ignore_index=True)

    def __repr__(self) -> str:
        head = f"FamilyComparison({len(self.comparisons)} problems, agree={self.agree})"
        return f"{head}\n{self.summary().to_string(index=False)}"


def mean_seconds(times: pd.DataFrame, time_limit: float | None) -> pd.Series[float]:
    """Each solver's shifted geometric mean, over the problems that some solver solved."""
    charged = times.dropna(how="all").fillna(time_limit or np.inf)
    return (charged + SHIFT).map(np.log).mean().astype(float).map(np.exp) - SHIFT
