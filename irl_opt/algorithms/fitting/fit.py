"""The reward under which noisy decisions are likeliest."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.fitting.assessment import Assessment, assess
from irl_opt.algorithms.fitting.descent import MOST_ROUNDS, Descent, Fitter
from irl_opt.algorithms.fitting.validation import Fold, choose_l1
from irl_opt.arrays import Floats, count, number
from irl_opt.builder.constraint import Constraint
from irl_opt.builder.problem import Problem
from irl_opt.builder.solution import Solution
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.errors import InputError, SolverError
from irl_opt.files import PathLike
from irl_opt.lp.registry import SolverLike
from irl_opt.model.decisions import Decisions, as_decisions
from irl_opt.model.features import as_features
from irl_opt.model.mdp import MDP
from irl_opt.progress import Progress, silent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_WEIGHTS = 1000
MOST_ENTRIES = 50_000_000
"""States × actions × weights. A round holds a few dense arrays of that size."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Weights of penalised maximum likelihood. `assess` says how far to trust them."""

    descent: Descent
    fitter: Fitter
    decisions: Decisions
    seed: int
    l1_search: pd.DataFrame | None
    """The held-out log-likelihood of each λ that was tried, unless λ was given."""
    folds: list[Fold]

    @cached_property
    def _solution(self) -> Solution:
        solution = self.descent.solution
        return replace(solution, point=replace(solution.point, weights=self.descent.logit.weights))

    @property
    def weights(self) -> pd.Series[float]:
        return self._solution.weights

    @property
    def reward(self) -> Floats:
        """Of shape S, or S×A for state-action features."""
        return self._solution.reward

    @property
    def policy(self) -> Floats:
        """S×A: the probability of each action under the fitted model."""
        return self.descent.logit.chain.policy.copy()

    @property
    def problem(self) -> Problem:
        """The last round's linear program, whose answer the weights are."""
        return self._solution.problem

    @property
    def solver(self) -> str:
        return self._solution.solver

    @property
    def l1(self) -> float:
        """λ, for features scaled to a largest size of 1."""
        return self.descent.l1

    @property
    def log_likelihood(self) -> float:
        """Per decision."""
        return self.descent.rounds[-1]["log_likelihood"]

    @property
    def objective(self) -> float:
        """What was minimised: the penalty less the log-likelihood."""
        return self.descent.rounds[-1]["objective"]

    @property
    def converged(self) -> bool:
        """False only where `max_rounds` cut the fit short."""
        return self.descent.converged

    @property
    def separated(self) -> bool:
        """Whether a reward explains some choices perfectly, so that no size is the likeliest."""
        return self.descent.separated

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.descent.rounds)

    @property
    def stop_reason(self) -> str:
        if not self.converged:
            return "reached max_rounds before the likelihood settled"
        kept = "; the data are separated, so only the penalty or a constraint keeps weights finite"
        return "no step improves the penalised likelihood" + kept * self.separated

    def assess(
        self,
        resamples: int | None = None,
        *,
        executor: Executor | None = None,
        time_limit: TimeLimit = None,
        progress: Progress = silent,
    ) -> Assessment:
        """Intervals from a bootstrap over episodes, held-out scores, and what is left unexplained.

        By default there are 200 resamples, and fewer or none with many weights. The executor, such
        as a process pool, does not change the result. Resampling stops at `time_limit`.
        """
        return assess(self, resamples, executor, Deadline.after(time_limit), progress)

    @cached_property
    def assessment(self) -> Assessment:
        """`assess()`, run when a plot or a report first needs it."""
        return self.assess()

    def to_frame(self) -> pd.DataFrame:
        """The long table `state[,action],reward`."""
        return self._solution.to_frame()

    def plot(self, path: PathLike | None = None) -> Figure:
        """The weights with their intervals."""
        return self.assessment.plot(path)

    def save(self, path: PathLike) -> None:
        """By the suffix: the table (csv, tsv, xlsx), json, a plot (png, svg, pdf), html or md."""
        from irl_opt.reports.fit import fit_outputs

        fit_outputs(self, lambda: self.assessment).save(path)

    def __repr__(self) -> str:
        return (
            f"Fit(log_likelihood={self.log_likelihood:.6g}, l1={self.l1:.3g}, {self.stop_reason})"
        )


def fit(
    mdp: MDP,
    log: Any,
    *,
    features: Any = None,
    l1: float | Literal["auto"] = "auto",
    subject_to: Constraint | Iterable[Constraint] = (),
    solver: SolverLike = "auto",
    seed: int = 0,
    max_rounds: int | None = None,
    time_limit: TimeLimit = None,
    progress: Progress = silent,
) -> Fit:
    """Fit a reward to a log, to a list of episodes, or to a policy that may be noisy or partial.

    The expert is taken to choose by a logit of the actions' values. Each feature counts in the
    penalty as if its largest size were 1, so units do not change the answer. Without `max_rounds`,
    a fit that does not settle raises SolverError.
    """
    if not isinstance(mdp, MDP):
        raise InputError(
            f"fit's first argument is an MDP, not a {type(mdp).__name__}; estimate_mdp makes one"
        )
    chosen = None if isinstance(l1, str) and l1 == "auto" else number(l1, "l1", least=0)
    rounds = MOST_ROUNDS if max_rounds is None else count(max_rounds, "max_rounds")
    checked = as_features(mdp, features)
    most = min(MOST_WEIGHTS, MOST_ENTRIES // mdp.allowed.size)
    if len(checked.names) > most:
        raise InputError(
            f"fit takes at most {most:,} weights on {mdp!r}, not {len(checked.names):,}; give it "
            "fewer features (without any, each state has a weight)"
        )
    decisions = as_decisions(mdp, log, np.random.default_rng(count(seed, "seed", least=0)))
    problem = Problem(mdp, features=checked).subject_to(subject_to)
    fitter = Fitter(checked, problem, solver, Deadline.after(time_limit))
    start, search = fitter.start(), None
    folds: list[Fold] = []
    if chosen is None:
        chosen, folds, search = choose_l1(fitter, decisions, start, progress)
        start = folds[0].logit if folds else start
    descent = fitter.fit(decisions.counts(), chosen, start, max_rounds=rounds, progress=progress)
    if not descent.converged and max_rounds is None:
        raise SolverError(
            f"the likelihood did not settle in {rounds} rounds; try a larger l1 or fewer features"
        )
    return Fit(descent, replace(fitter, deadline=Deadline()), decisions, seed, search, folds)
