"""Putting one problem to several solvers, and judging whether they agree."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.comparison.trial import Outcome, Trial, run_trial
from irl_opt.compiler.forms import choose_form
from irl_opt.errors import InputError
from irl_opt.language.scope import Point
from irl_opt.lp.registry import SolverLike
from irl_opt.numerics.arrays import largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import announce, call_context
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.verify.claims import objective_at

DEFAULT_SOLVERS = ("cvxpy", "pulp", "glop", "auto")
DEFAULT_TIME_LIMIT = 300.0
SAME_REWARD = 1e-4
"""At unit scale. An objective that is right to 1e-6 fixes the weights less well than that."""
STAGES = ("compile", "transfer", "solve", "check")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Three separate verdicts. Each is None where there are too few answers to give it.

    Attributes
    ----------
    problem : Problem
        What the solvers were given.
    trials : tuple of Trial
        One for each solver, in the order given.
    form, size : str
        Of the program that every named solver got.
    time_limit : float or None
        Seconds for one run of one solver.
    """

    problem: Problem
    trials: tuple[Trial, ...]
    form: str
    size: str
    time_limit: float | None

    @property
    def agree(self) -> bool:
        """Two or more solvers reached the same verified objective, and none contradicted them."""
        verified = [t for t in self.trials if t.outcome is Outcome.VERIFIED]
        against = (Outcome.REFUSED, Outcome.INFEASIBLE, Outcome.UNBOUNDED)
        contradicted = any(t.outcome in against for t in self.trials)
        return _independent(verified) and bool(self.objectives_agree) and not contradicted

    @property
    def answers(self) -> list[Trial]:
        """The trials that claimed an optimum, rightly or not."""
        return [t for t in self.trials if t.point is not None]

    @property
    def objective_spread(self) -> float | None:
        """From the lowest recomputed objective to the highest, as a share of their parts' size."""
        if not _independent(self.answers):
            return None
        values, sizes = zip(
            *(objective_at(self.problem.objective, p) for p in self._points()), strict=True
        )
        return float(np.ptp(values) / max(sizes))

    @property
    def reward_spread(self) -> float | None:
        """The largest difference between two answers' weights, at unit scale."""
        points = self._points()
        if not _independent(self.answers) or not self.problem.weight_names:
            return None
        units = np.max([point.weight_units for point in points], axis=0)
        return largest(np.ptp([point.weights for point in points], axis=0) / units)

    @property
    def objectives_agree(self) -> bool | None:
        """Whether the recomputed objectives are the same within the tolerance."""
        return None if (spread := self.objective_spread) is None else spread <= TOLERANCE

    @property
    def policy_optimal(self) -> bool | None:
        """Whether the policy is optimal under every reward that a solver returned."""
        found = [t.certificate.policy_optimal for t in self.trials if t.certificate]
        return all(found) if found and None not in found else None

    @property
    def same_reward(self) -> bool | None:
        """Whether the weights agree. If only the objectives do, the optimum is not unique."""
        return None if (spread := self.reward_spread) is None else spread <= SAME_REWARD

    def _points(self) -> list[Point]:
        return [t.point for t in self.trials if t.point is not None]

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each solver.

        Returns
        -------
        pandas.DataFrame
            Residuals and the gap are at unit scale. Times are in seconds: the stages and `total` of
            the median run, and the `fastest` and the `slowest` total of all its `runs`.
        """
        return pd.DataFrame(map(trial_row, self.trials))

    def __repr__(self) -> str:
        columns = ["solver", "engine", "claimed", "outcome", "objective"]
        table = self.to_frame()[[*columns, "total", "fastest", "slowest", "runs"]]
        verdicts = ("agree", "objectives_agree", "policy_optimal", "same_reward")
        head = ", ".join(f"{name}={getattr(self, name)}" for name in verdicts)
        return f"Comparison({head})\n{table.to_string(index=False)}"


def compare(
    problem: Problem,
    solvers: Iterable[SolverLike] | None = None,
    *,
    form: str = "auto",
    time_limit: float | None = DEFAULT_TIME_LIMIT,
    progress: Progress | None = None,
) -> Comparison:
    """Run each solver in turn, in a process of its own and for at most `time_limit` seconds.

    Every named solver gets the same whole program. "auto" may build only the rows that it needs.
    A short solve is repeated, and its time is the median.

    Parameters
    ----------
    problem : Problem
        What to solve.
    solvers : iterable of str or Backend, optional
        Or their names with commas between. By default CVXPY, PuLP, GLOP and "auto".
    form : {"auto", "sparse", "dense"}
        How the problem becomes a program.
    time_limit : float or None
        Seconds for one run of one solver.
    progress : callable, optional
        Gets a `Step` before each solver.

    Returns
    -------
    Comparison
        A solver that fails, crashes or is missing is a row of it, and no error.

    Raises
    ------
    InputError
        If the problem is declared wrongly, or no solver is named.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"compare takes a Problem, not a {type(problem).__name__}")
    if isinstance(solvers, str):
        solvers = filter(None, (name.strip() for name in solvers.split(",")))
    if not isinstance(solvers, Iterable | None):
        raise InputError(f"solvers must be a list of names or backends, not {solvers!r}")
    chosen = list(dict.fromkeys(DEFAULT_SOLVERS if solvers is None else solvers))
    if not chosen:
        raise InputError("name at least one solver to compare")
    if time_limit is not None:
        time_limit = number(time_limit, "time_limit", above=0)
    whole = choose_form(form, problem.scope.sources).name
    # An error in the declaration is raised here, and not reported as each solver's failure.
    size = problem.compile(whole).size
    trials: list[Trial] = []
    with call_context(progress=progress):  # The time limit is for each run.
        for solver in chosen:
            announce(f"solving with {solver}", len(trials), len(chosen))
            trials.append(run_trial(problem, solver, form, time_limit, repeat=True))
    return Comparison(problem, tuple(trials), whole, size, time_limit)


def trial_row(trial: Trial) -> dict[str, Any]:
    """A trial as a row of a table."""
    certificate, residuals = trial.certificate, trial.residuals
    numbers = {
        "objective": trial.objective,
        "worst_advantage": certificate and certificate.worst_advantage,
        "primal_residual": residuals and residuals.primal,
        "dual_residual": residuals and residuals.dual,
        "gap": certificate and certificate.gap,
        **{stage: trial.timings.get(stage) for stage in (*STAGES, "total")},
        "fastest": min(trial.totals, default=None),
        "slowest": max(trial.totals, default=None),
        "peak_megabytes": trial.peak_megabytes,
    }
    return {
        "solver": trial.name,
        "interface": trial.interface,
        "engine": trial.engine,
        "versions": ", ".join(f"{name} {version}" for name, version in trial.versions.items()),
        "form": trial.form,
        "attempts": trial.attempts,
        "runs": len(trial.totals),
        "claimed": trial.claimed and trial.claimed.value,
        "raw_status": trial.raw_status,
        "outcome": trial.outcome.value,
        "verified": trial.outcome is Outcome.VERIFIED,
        "policy_optimal": certificate and certificate.policy_optimal,
        **{name: np.nan if value is None else value for name, value in numbers.items()},
        "message": trial.message,
    }


def _independent(trials: list[Trial]) -> bool:
    """Whether two different solvers answered. "glop" and "ortools" are one under two names."""
    interfaces = {"glop": "ortools"}
    return len({(interfaces.get(t.interface or "", t.interface), t.engine) for t in trials}) > 1
