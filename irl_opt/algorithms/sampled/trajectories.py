"""A reward from demonstrations alone: Ng and Russell's section 5.

With μ the feature expectations, and π₀ the random policy, round i solves

    maximise    Σ_{j < i} p((μ_expert − μ_πⱼ) · w)
    subject to  |wₖ| · size(φₖ) ≤ r_max

and plans πᵢ for that reward. The rounds do not improve steadily, so the answer is the one whose
policy came nearest to the expert, by the distance (1 − γ) Σₖ |μ_expert − μ_π|ₖ / size(φₖ). That is
the most that the two differ per step in value, under any reward with r_max = 1.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irl_opt.algorithms.sampled.demonstrations import FiniteDemonstrations, SimulatedDemonstrations
from irl_opt.algorithms.sampled.program import SoftProgram
from irl_opt.algorithms.sampled.result import SampledRecovery
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.lp.registry import SolverLike
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import ROLLOUT_TOL
from irl_opt.runtime.arguments import count, number
from irl_opt.runtime.call import announce, as_call, current_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.simulation.checked import as_checked
from irl_opt.simulation.features import Basis
from irl_opt.simulation.simulator import SimulatorFeaturesLike, SimulatorLike, SimulatorPolicyLike
from irl_opt.solving.solution import Solution
from irl_opt.types import VectorLike

Demonstrations = FiniteDemonstrations | SimulatedDemonstrations


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryRecovery(SampledRecovery):
    """The result of `recover_from_trajectories`: the round that came nearest to the expert.

    Attributes
    ----------
    round : int
        That round's number, from 1.
    policy : SimulatorPolicyLike
        The planner's policy for this reward.
    history : pandas.DataFrame
        For each round the LP's `objective`, and the `distance` and `advantage` of its policy. The
        advantage is what that policy earns over the demonstrations under that round's reward, and
        the distance is a share of the random policy's.
    converged : bool
        Whether that policy came within `epsilon`.
    stop_reason : str
        Why the loop ended, in words.
    demonstrations : Demonstrations
        The checked demonstrations.
    """

    round: int
    policy: SimulatorPolicyLike
    history: pd.DataFrame
    converged: bool
    stop_reason: str
    demonstrations: Demonstrations


@as_call
def recover_from_trajectories(
    world: SimulatorLike,
    trajectories: Episodes | Log | Iterable[ArrayLike],
    *,
    features: SimulatorFeaturesLike | None = None,
    discount: float | None = None,
    planner: Callable[[Any], Any] | None = None,
    max_rounds: int = 30,
    epsilon: float = 0.01,
    held_out: int | None = None,
    rollouts: int = 2000,
    horizon: int | None = None,
    penalty: float = 2.0,
    r_max: float = 1.0,
    scale: VectorLike | None = None,
    subject_to: ConstraintsLike = (),
    seed: int = 0,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> TrajectoryRecovery:
    """Find a reward whose optimal policy behaves like the demonstrations.

    Each round finds the reward that sets the demonstrations furthest above the policies so far, and
    plans a new policy for it. The loop stops when a policy is near enough, when the LP finds
    nothing better than zero, at `max_rounds`, or at `time_limit`.

    Parameters
    ----------
    world : SimulatorLike
        A simulator or an MDP.
    trajectories : Episodes or Log or Iterable[ArrayLike]
        The demonstrations. A list holds the states, or the (state, action) pairs, of each episode.
        A `Log` goes with an MDP.
    features : SimulatorFeaturesLike, optional
        A function from n states to an n×k array, such as a `GaussianBasis`. The reward is their
        weighted sum. For an MDP, by default one feature per state.
    discount : float, optional
        By default the simulator's own.
    planner : callable, optional
        A function from a reward to a policy. By default `plan` for an MDP, and a `GridPlanner` for
        a simulator.
    max_rounds : int, optional
        The most rounds.
    epsilon : float, optional
        Stop at a policy whose distance from the demonstrations is at most this share of the random
        policy's.
    held_out : int, optional
        How many episodes test the result. By default a tenth, if there are 50 or more with actions.
    rollouts : int, optional
        The least number of runs that estimate a policy's value in a simulator.
    horizon : int, optional
        The steps in such a run, where the demonstrations do not limit them. By default the least H
        with γᴴ ≤ 0.001.
    penalty : float, optional
        How many times a negative margin counts.
    r_max : float, optional
        A bound on each weight times its feature's `scale`.
    scale : VectorLike, optional
        The size of each feature. By default its largest absolute value, so that units do not change
        the answer.
    subject_to : ConstraintsLike, optional
        Side constraints on the weights, such as ``Weight(name) <= 0``.
    seed : int, optional
        The same seed gives the same answer.
    solver : str or Backend, optional
        As in `Problem.solve`.
    time_limit : float, optional
        Seconds for the whole call.
    progress : callable, optional
        Is called with a `Step` as the work goes on.

    Returns
    -------
    TrajectoryRecovery
        The reward and the policy of the best round, and the history of all rounds.

    Raises
    ------
    InputError
        If the demonstrations or the features do not fit the simulator.
    InfeasibleError
        If no reward sets the demonstrations above random behaviour.
    SolverError
        If an answer fails its check, or the time limit passes before the first round ends.
    """
    checked = as_checked(world)
    discount = checked.discount(discount)
    max_rounds, epsilon = count(max_rounds, "max_rounds"), number(epsilon, "epsilon", least=0)
    if planner is not None and not callable(planner):
        raise InputError(f"a planner is a function from a reward to a policy, not {planner!r}")
    observed: Demonstrations
    if isinstance(world, MDP):
        observed = FiniteDemonstrations(
            world, trajectories, features, scale, held_out, horizon, seed
        )
    else:
        basis = Basis(checked, features, scale)
        observed = SimulatedDemonstrations(
            checked, trajectories, basis, discount, rollouts, held_out, horizon, seed
        )
    program = SoftProgram(observed.problem, penalty, r_max, subject_to)
    planner = observed.planner() if planner is None else planner

    def gap(policy: Any) -> Floats:
        difference = observed.expert - observed.expectations(policy)
        negligible = np.abs(difference) * (1 - discount) < ROLLOUT_TOL * observed.sizes
        return np.where(negligible, 0, difference)

    gaps = [gap(observed.random)]
    rounds: list[tuple[Solution, tuple[Hashable, ...], Floats, Any]] = []
    stop_reason = f"it reached max_rounds = {max_rounds}"
    for done in range(max_rounds):
        announce(f"round {done + 1}", done, max_rounds)
        sizes = observed.sizes
        try:
            solution, undetermined = program.solve(np.array(gaps), np.arange(len(gaps)), sizes)
        except SolverError:
            if not rounds or not current_call().deadline.passed:
                raise
            stop_reason = "it reached the time limit"
            break
        if solution is None:
            if not rounds:
                raise InfeasibleError(
                    "no reward of this form sets the demonstrations above random behaviour; try "
                    "longer episodes or other features"
                )
            stop_reason = "no reward sets the demonstrations above the policies found"
            break
        policy = observed.policy(planner(observed.reward(np.asarray(solution.weights, float))))
        gaps.append(gap(policy))
        rounds.append((solution, undetermined, sizes, policy))
        distances = (1 - discount) * np.abs(gaps) @ (1 / observed.sizes)
        if converged := bool(distances[-1] <= epsilon * distances[0]):
            stop_reason = "the planned policy matches the demonstrations"
            break

    solutions = [solution for solution, *_ in rounds]
    history = pd.DataFrame(
        {
            "round": np.arange(1, len(rounds) + 1),
            "objective": [solution.objective for solution in solutions],
            "distance": distances[1:] / (distances[0] or 1.0),
            "advantage": -np.einsum("rk,rk->r", gaps[1:], [s.weights for s in solutions]),
        }
    )
    best = int(distances[1:].argmin())
    solution, undetermined, sizes, policy = rounds[best]
    agreement = observed.agreement(np.asarray(solution.weights, float), policy)
    return TrajectoryRecovery(
        solution,
        agreement,
        undetermined,
        sizes,
        observed.problem.mdp,
        observed.reward_at,
        best + 1,
        policy,
        history,
        converged,
        stop_reason,
        observed,
    )
