"""The reward under which noisy decisions are likeliest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from irl_opt.algorithms.fitting.descent import MOST_ROUNDS, Fitter
from irl_opt.algorithms.fitting.result import Fit
from irl_opt.algorithms.fitting.validation import Fold, choose_l1
from irl_opt.arrays import count, generator, number
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.lp.registry import SolverLike
from irl_opt.model.decisions import as_decisions
from irl_opt.model.features import as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.problem import Problem
from irl_opt.progress import Progress, as_progress

MOST_WEIGHTS = 1000
MOST_ENTRIES = 50_000_000
"""States × actions × weights. A round holds a few dense arrays of that size."""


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
    progress: Progress | None = None,
) -> Fit:
    """Fit a reward to a log, to a list of episodes, or to a policy that may be noisy or partial.

    The expert is taken to choose by a logit of the actions' values. Each feature counts in the
    penalty as if its largest size were 1, so units do not change the answer. Without `max_rounds`,
    a fit that does not settle raises SolverError.
    """
    progress = as_progress(progress)
    mdp = as_mdp(mdp, "fit")
    chosen = None if isinstance(l1, str) and l1 == "auto" else number(l1, "l1", least=0)
    rounds = MOST_ROUNDS if max_rounds is None else count(max_rounds, "max_rounds")
    checked = as_features(mdp, features)
    most = min(MOST_WEIGHTS, MOST_ENTRIES // mdp.allowed.size)
    if len(checked.names) > most:
        raise InputError(
            f"fit takes at most {most:,} weights on {mdp!r}, not {len(checked.names):,}; give it "
            "fewer features (without any, each state has a weight)"
        )
    decisions = as_decisions(mdp, log, generator(seed))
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
    last = descent.solution
    solution = replace(last, point=replace(last.point, weights=descent.logit.weights))
    return Fit(
        solution, descent, replace(fitter, deadline=Deadline()), decisions, seed, search, folds
    )
