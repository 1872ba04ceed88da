"""Every solver and baseline on every model, each run in a process of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.bench.baselines import LIBRARIES, dense_arrays
from irl_opt.bench.families import Family, built_in
from irl_opt.bench.timing import timed
from irl_opt.comparison.compare import trial_row
from irl_opt.comparison.trial import (
    Outcome,
    Trial,
    isolated_trial,
    peak_megabytes,
    run_trial,
    start_clock,
)
from irl_opt.errors import InputError
from irl_opt.examples import Example, gridworld
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import call_context, spread
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.verify.claims import objective_at, violations

BASELINE = "by-hand:"
SOLVERS = ("auto", "cvxpy", "pulp", "glop", "highs", "highs:ipm", "piqp", "cholesky")
DEFAULT_SOLVERS = (*SOLVERS, *(BASELINE + library for library in LIBRARIES))
DEFAULT_TIME_LIMIT = 20.0
SHIFT = 0.1
"""Seconds added before a geometric mean, so that the smallest cases do not dominate it."""


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Result):
    runs: pd.DataFrame
    time_limit: float

    def to_frame(self) -> pd.DataFrame:
        """The raw figures: one row for each case and solver."""
        return self.runs.copy()

    def times(self, unsolved: float = np.inf) -> pd.DataFrame:
        """Seconds by case and solver, with `unsolved` where there was no verified answer."""
        runs = self.runs.assign(seconds=self.runs["total"].where(self.runs["verified"], unsolved))
        return runs.pivot_table("seconds", ["family", "case"], "solver", sort=False)

    def summary(self) -> pd.DataFrame:
        """By solver. A run with no verified answer counts as the time limit."""
        by_solver = self.runs.groupby("solver", sort=False)
        means = shifted_geometric_mean(self.times(self.time_limit))
        columns = {
            "verified": by_solver["verified"].mean(),
            "mean_seconds": means,
            "against_best": means / means.min(),
            "peak_megabytes": by_solver["peak_megabytes"].max(),
        }
        return pd.DataFrame(columns).sort_values("mean_seconds").rename_axis("solver").reset_index()

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)


def shifted_geometric_mean(times: pd.DataFrame) -> pd.Series[float]:
    return pd.Series(np.exp(np.log(times.to_numpy() + SHIFT).mean(axis=0)) - SHIFT, times.columns)


def benchmark(
    families: Mapping[str, Family] | None = None,
    solvers: Iterable[str] = DEFAULT_SOLVERS,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Benchmark:
    """Solve the paper's LP on each case. A family maps names to functions that give an `Example`.

    Runs go one at a time unless there is an `executor`, which should have one worker a machine.
    """
    time_limit = number(time_limit, "time_limit", above=0)
    families = built_in() if families is None else families
    jobs = [(name, families[name], s) for name in families for s in dict.fromkeys(solvers)]
    if not jobs:
        raise InputError("the benchmark needs at least one family and one solver")
    with call_context(progress=progress):  # The time limit is for each run.
        done = spread(partial(_run_family, time_limit), jobs, executor, "benchmarking")
    runs = pd.DataFrame([row for rows in done for row in rows])
    # A baseline gives no duals, so it is held to the best objective that anyone reached.
    best = runs["objective"].where(runs["verified"]).groupby([runs["family"], runs["case"]])
    short = runs["verified"] & (
        best.transform("max") - runs["objective"] > TOLERANCE * runs["size"]
    )
    runs.loc[short, "verified"] = False
    runs.loc[short, "outcome"] = Outcome.REFUSED.value
    runs.loc[short, "message"] = "its objective is below the optimum"
    return Benchmark(runs.drop(columns="size"), time_limit)


def _run_family(time_limit: float, job: tuple[str, Family, str]) -> list[dict[str, Any]]:
    family, cases, solver = job
    rows, overran = [], False
    for case, make in cases.items():
        example = make()
        problem = example.problem()
        if overran:
            trial = Trial(solver, Outcome.TIME_LIMIT, "not run: a smaller case took too long")
        elif solver.startswith(BASELINE):
            trial = _run_baseline(example, solver, time_limit)
        else:
            trial = run_trial(problem, solver, "auto", time_limit)
        overran = trial.outcome is Outcome.TIME_LIMIT
        size = objective_at(problem.objective, problem.scope.origin)[1]
        about = {"family": family, "case": case, "states": example.mdp.n_states}
        rows.append(about | trial_row(trial) | {"size": max(size, abs(trial.objective or 0.0))})
    return rows


def _run_baseline(example: Example, name: str, time_limit: float) -> Trial:
    if name.removeprefix(BASELINE) not in LIBRARIES:
        return Trial(name, Outcome.MISSING, f"baselines exist for {', '.join(LIBRARIES)}")
    return isolated_trial(partial(_baseline, example, name), name, time_limit)


def _baseline(example: Example, name: str) -> Trial:
    def weights_of(example: Example) -> Any:
        arrays = dense_arrays(example)
        return arrays.pick @ LIBRARIES[name.removeprefix(BASELINE)](arrays)()

    weights_of(gridworld())  # Imports are not timed.
    start_clock(Trial(name, Outcome.FAILED))
    seconds, weights = timed(lambda: weights_of(example))
    peak, problem = peak_megabytes(), example.problem()
    start_clock(Trial(name, Outcome.FAILED))
    point = replace(problem.scope.origin, weights=weights)
    failures = violations(problem, point)
    return Trial(
        name,
        Outcome.REFUSED if failures else Outcome.VERIFIED,
        "; ".join(failures),
        form="dense",
        attempts=1,
        objective=objective_at(problem.objective, point)[0],
        timings={"total": seconds},
        peak_megabytes=peak,
    )
