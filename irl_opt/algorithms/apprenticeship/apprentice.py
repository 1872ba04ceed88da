"""A policy whose feature expectations are near the expert's, and so is its value for any weights.

"max-margin" and "projection" are Abbeel and Ng's loops (see `rounds.py`). "lp" is one program
over occupancies (see `program.py`).
"""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.program import solve_program
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.algorithms.apprenticeship.rounds import quadratic_mixer, rounds
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint, ConstraintsLike, as_constraints
from irl_opt.language.occupancy import Occupancy
from irl_opt.lp.registry import SolverLike, find_solver
from irl_opt.model.expectations import by_name, chain_with, expectations
from irl_opt.model.logs.behaviour import BehaviourLike
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.iteration import SLOW
from irl_opt.model.policy import uniform_policy
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, number
from irl_opt.runtime.call import announce, as_call, current_call, is_auto
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.types import FeaturesLike

METHODS = ("max-margin", "projection", "lp")
SCALED_GAP = 1e-4
"""The scaled gap to reach where the user gives no epsilon."""
NOTABLE_UNSEEN_SHARE = 0.01
"""Where cut-off episodes hide more of the expert's time than this, the result says so."""
LONG_HORIZON_RATIO = 1e5
"""If a policy's horizon is this many times the expert's, its expectations rest on rare events."""
MANY_FEATURES = 200
MANY_RANDOM_STATES = 300
MANY_STATES = 10_000


@as_call
def apprentice(
    mdp: MDP,
    expert: BehaviourLike,
    *,
    features: FeaturesLike | None = None,
    method: str = "auto",
    epsilon: float | None = None,
    continue_episodes: bool = True,
    nonnegative: bool = False,
    subject_to: ConstraintsLike = (),
    solver: SolverLike = "auto",
    max_rounds: int = 10_000,
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Apprentice:
    """Find one stationary policy that does as well as the expert, whatever the weights are.

    It matches the expert's feature expectations, and does not estimate the reward.

    Parameters
    ----------
    mdp : MDP
        The model. The apprentice begins at its start.
    expert : BehaviourLike
        A policy, or episodes.
    features : FeaturesLike, optional
        The reward is taken to be their weighted sum. By default one per state.
    method : {"auto", "lp", "max-margin", "projection"}, optional
        One linear program, or one of Abbeel and Ng's loops. "auto" takes the fastest for the case.
    epsilon : float, optional
        The gap to reach, in the features' own units. Without it, every feature counts alike
        whatever its scale, and the scaled gap goes down to 1e-4.
    continue_episodes : bool, optional
        Let episodes that were cut off go on in the model, as the log behaves.
    nonnegative : bool, optional
        Assume that more of each feature is better, so that the policy may beat the expert. Only
        "lp" takes it.
    subject_to : ConstraintsLike, optional
        Constraints on ``Occupancy(mdp)``. Only "lp" takes them.
    solver : str or Backend, optional
        Any for "lp", and one of CVXPY's for "max-margin". "projection" needs none.
    max_rounds : int, optional
        A loop then ends with the policy that it has.
    time_limit : float, optional
        Seconds for the whole call. A loop then ends with the policy that it has.
    progress : callable, optional
        Is called with a `Step` after each round.

    Returns
    -------
    Apprentice
        The policy, and its gap to the expert.

    Raises
    ------
    InputError
        If the expert or the features do not fit the MDP, or an option does not suit the method.
    InfeasibleError
        If no policy meets the constraints.
    SolverError
        If the linear program has no verified answer in time.
    """
    solver = current_call().solver
    mdp = as_mdp(mdp, "apprentice")
    mdp.criterion.require_future("apprentice")
    if method not in ("auto", *METHODS):
        raise InputError(f"method must be 'auto', {', '.join(map(repr, METHODS))}, not {method!r}")
    constraints = as_constraints(subject_to)
    if method not in ("lp", "auto") and (constraints or nonnegative):
        raise InputError(f"{'subject_to' if constraints else 'nonnegative'} needs the method 'lp'")
    if not is_auto(solver) and method == "projection":
        find_solver(solver)  # It needs none, but a misspelt name should not pass.
    epsilon = None if epsilon is None else number(epsilon, "epsilon", above=0)
    max_rounds = count(max_rounds, "max_rounds")
    goal = Goal.of(mdp, expert, features, continue_episodes=continue_episodes)
    if method == "auto":
        method = (
            "lp" if constraints or nonnegative or not is_auto(solver) else _fastest(goal, epsilon)
        )
    work = _Work(goal, method, epsilon)
    if method == "lp":
        return work.program(nonnegative, constraints)
    return work.loop(max_rounds)


def _fastest(goal: Goal, epsilon: float | None) -> str:
    """Choose the method that reaches the accuracy needed soonest.

    The program is the faster to full accuracy, unless its factors fill in. The loop is the faster
    to a rough answer, which is all that episodes support, but needs more rounds the more features
    there are.
    """
    mdp = goal.features.mdp
    if epsilon is not None and epsilon < TOLERANCE * goal.units.max():
        # So small a gap can be lost in the rounding of the loops.
        return "lp"
    if not mdp.criterion.always_has_values and not _uniform_policy_mixes(mdp):
        return "lp"
    if mdp.criterion.must_end and len(goal.units) <= MANY_FEATURES:
        # The LP may put occupancy on a cycle that the policy read from it hardly ever enters.
        return "max-margin"
    rough = epsilon is not None or goal.episodes is not None
    fills_in = mdp.n_states > (MANY_RANDOM_STATES if mdp.fills_in else MANY_STATES)
    return "max-margin" if (rough or fills_in) and len(goal.units) <= MANY_FEATURES else "lp"


def _uniform_policy_mixes(mdp: MDP) -> bool:
    """Whether the uniform policy, at which the loops start, has a short enough horizon."""
    with suppress(SolverError):
        return Chain(mdp, uniform_policy(mdp)).horizon < SLOW
    return False


@dataclass(eq=False)
class _Work:
    """One run of a method, with the history that it records."""

    goal: Goal
    method: str
    epsilon: float | None
    history: list[dict[str, float]] = field(default_factory=list)
    start: float = field(default_factory=time.perf_counter)

    def loop(self, max_rounds: int) -> Apprentice:
        goal, wanted, call = self.goal, SCALED_GAP, current_call()
        if self.epsilon:
            # The loop measures the gap to the continued episodes, and epsilon that to the observed
            # ones, so leave room for the difference.
            wanted = max(self.epsilon - goal.added, self.epsilon / 2)
        mixer, name = quadratic_mixer(call.solver) if self.method == "max-margin" else (None, None)
        units = goal.units if self.epsilon is None else np.ones(len(goal.units))
        for i, state in enumerate(rounds(goal, units, mixer)):
            self._record(i, state.mixture)
            announce(f"round {i}: gap {self.history[-1]['gap']:.4g}", i)
            reasons = {
                "rounding keeps the policy from the mixture's gap": state.distance
                <= 0.999 * wanted,
                "no policy reaches the expert's feature expectations, and none comes much nearer": (
                    0 < state.floor >= state.distance - wanted
                ),
                f"it reached max_rounds = {max_rounds:,}": i >= max_rounds,
                "it reached the time limit": call.deadline.passed,
            }
            if reason := next((text for text, holds in reasons.items() if holds), ""):
                break
        policy = chain_with(goal.features.mdp, state.occupancy(), TOLERANCE).policy
        return self._result(policy, state.weights, reason or "rounding allows no progress", name)

    def program(self, nonnegative: bool, constraints: list[Constraint]) -> Apprentice:
        announce("solving for the occupancy")
        goal, occupancy = self.goal, Occupancy(self.goal.features.mdp)
        solution, weights = solve_program(goal, nonnegative, constraints)
        self._record(1, solution.value(occupancy.expectations(goal.features)))
        within = " within the constraints" if constraints else ""
        reason = f"no policy{within} has a smaller largest difference from the expert"
        if nonnegative:
            reason = f"no policy{within} has a larger least gain than {solution.objective:.4g}"
        elif goal.episodes is None and not constraints:
            reason = "the solver's tolerance allows no smaller gap"
        policy = occupancy.policy(solution)
        return self._result(policy, weights, reason, solution.solver, solution.problem, nonnegative)

    def _record(self, index: int, mu: Floats) -> None:
        seconds = time.perf_counter() - self.start
        self.history.append({"round": index, **self.goal.gaps(mu), "seconds": seconds})

    def _result(
        self,
        policy: Floats,
        weights: Floats,
        reason: str,
        solver: str | None,
        problem: Problem | None = None,
        nonnegative: bool = False,
    ) -> Apprentice:
        """`reason` is why the gap was not reached, in case it was not."""
        goal, features = self.goal, self.goal.features
        chain = Chain(features.mdp, policy)
        mu = expectations(features, chain)
        measure, wanted = ("gap", self.epsilon) if self.epsilon else ("scaled_gap", SCALED_GAP)
        mark = goal.shown if self.epsilon else goal.expectations
        judged = goal.gaps(np.minimum(mu, mark) if nonnegative else mu)
        if converged := judged[measure] <= wanted:
            what = "shortfall" if nonnegative else measure.replace("_", " ")
            reason = f"the {what} is at most {wanted:g}"
        elif self.epsilon and goal.added and np.linalg.norm(mu - goal.expectations) <= wanted:
            reason = f"the policy is within {wanted:g} only of the episodes as they were continued"
        if goal.lacking > NOTABLE_UNSEEN_SHARE:
            reason += (
                f"; cuts or gaps in the episodes hide {goal.lacking:.0%} of the expert's time, so "
                "the apprentice aims too low"
            )
        if (filled := goal.unseen - goal.lacking) > NOTABLE_UNSEEN_SHARE:
            reason += (
                f"; cuts hide {filled:.0%} of the expert's time, which the model filled in: the "
                "policy aims at the whole, but the gap is to the part that was seen"
            )
        long_horizon = LONG_HORIZON_RATIO * max(goal.horizon, len(policy) / 100)
        if not features.mdp.criterion.always_has_values and chain.horizon > long_horizon:
            reason += (
                f"; the policy can stay in some states for {chain.horizon:.0e} steps, so only very "
                "long runs show its expectations"
            )
        if goal.starts_differ:
            reason += "; the episodes do not start as the MDP does: give the MDP their start"
        return Apprentice(
            policy=policy,
            feature_expectations=by_name(features, mu + goal.base),
            **goal.gaps(mu),
            weights=by_name(features, weights / (np.linalg.norm(weights) or 1.0) + 0.0, "weight"),
            history=pd.DataFrame(self.history),
            converged=converged,
            stop_reason=reason,
            method=self.method,
            solver=solver,
            problem=problem,
            goal=goal,
        )
