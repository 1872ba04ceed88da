"""What several solvers made of one problem, and whether they agree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.comparison.trial import Outcome, Trial
from irl_opt.compiler.forms import choose_form
from irl_opt.language.scope import Point
from irl_opt.numerics.arrays import largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.results import Result
from irl_opt.verify.claims import objective_at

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
    nonzeros : int
        Of that program.
    time_limit : float or None
        Seconds for one run of one solver.
    """

    problem: Problem
    trials: tuple[Trial, ...]
    form: str
    size: str
    nonzeros: int
    time_limit: float | None

    @property
    def states(self) -> int:
        """The number of states of all the problem's models."""
        return sum(mdp.n_states for mdp in set(self.problem.models))

    @property
    def agree(self) -> bool:
        """Two or more solvers reached the same verified objective, and none contradicted them."""
        verified = [t for t in self.trials if t.outcome is Outcome.VERIFIED]
        contradicted = any(t.outcome.contradicts for t in self.trials)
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

    @property
    def trivial(self) -> bool:
        """Whether there are certified answers, and the reward of each prefers no action."""
        found = [t.certificate.trivial for t in self.answers if t.certificate]
        return bool(found) and all(found)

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


def untried(problem: Problem, form: str, time_limit: float | None) -> Comparison:
    """A comparison with no trials yet. It raises a declaration's error, which is no solver's."""
    whole = choose_form(form, problem.scope.sources).name
    program = problem.compile(whole)
    return Comparison(problem, (), whole, program.size, program.matrix.nnz, time_limit)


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
