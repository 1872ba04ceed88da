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

from irl_opt.algorithms.sampled.demonstrations import FiniteDemonstrations, SimulatedDemonstrations
from irl_opt.algorithms.sampled.program import SoftProgram
from irl_opt.algorithms.sampled.result import SampledRecovery
from irl_opt.arrays import Floats, count, number
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.lp.registry import SolverLike
from irl_opt.model.mdp import MDP
from irl_opt.progress import Progress, Step, as_progress
from irl_opt.simulation.features import Basis
from irl_opt.simulation.rollouts import ROUNDING
from irl_opt.simulation.world import as_world
from irl_opt.solving.solution import Solution

Demonstrations = FiniteDemonstrations | SimulatedDemonstrations


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryRecovery(SampledRecovery):
    """The reward of the round whose policy came nearest to the demonstrations."""

    round: int
    policy: Any
    """The planner's, for this reward."""
    history: pd.DataFrame
    """For each round the LP's `objective`, and the `distance` and `advantage` of its policy. The
    advantage is what that policy earns over the demonstrations under that round's reward, and the
    distance is a share of the random policy's."""
    converged: bool
    """Whether that policy came within `epsilon`."""
    stop_reason: str
    demonstrations: Demonstrations


def recover_from_trajectories(
    world: Any,
    trajectories: Any,
    *,
    features: Any = None,
    discount: float | None = None,
    planner: Callable[[Any], Any] | None = None,
    max_rounds: int = 30,
    epsilon: float = 0.01,
    held_out: int | None = None,
    rollouts: int = 2000,
    horizon: int | None = None,
    penalty: float = 2.0,
    r_max: float = 1.0,
    scale: Any = None,
    subject_to: Constraint | Iterable[Constraint] = (),
    seed: int = 0,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> TrajectoryRecovery:
    """A reward, linear in the features, whose optimal policy behaves like the demonstrations.

    `world` is an MDP or a simulator, and `planner` maps a reward to a policy. The loop stops when
    a policy's distance from the demonstrations is at most `epsilon` times the random policy's,
    when the LP finds nothing better than zero, at `max_rounds`, or at `time_limit`.
    """
    progress = as_progress(progress)
    deadline, checked = Deadline.after(time_limit), as_world(world)
    discount = checked.discount(discount)
    max_rounds, epsilon = count(max_rounds, "max_rounds"), number(epsilon, "epsilon", least=0)
    if planner is not None and not callable(planner):
        raise InputError(f"a planner is a function from a reward to a policy, not {planner!r}")
    shown: Demonstrations
    if isinstance(world, MDP):
        shown = FiniteDemonstrations(world, trajectories, features, scale, held_out, horizon, seed)
    else:
        basis = Basis(checked, features, scale)
        shown = SimulatedDemonstrations(
            checked, trajectories, basis, discount, rollouts, held_out, horizon, seed
        )
    program = SoftProgram(shown.problem, penalty, r_max, subject_to, solver)
    planner = shown.planner() if planner is None else planner

    def gap(policy: Any) -> Floats:
        difference = shown.expert - shown.expectations(policy)
        return np.where(np.abs(difference) * (1 - discount) < ROUNDING * shown.sizes, 0, difference)

    gaps = [gap(shown.random)]
    rounds: list[tuple[Solution, tuple[Hashable, ...], Floats, Any]] = []
    stop_reason = f"it reached max_rounds = {max_rounds}"
    for done in range(max_rounds):
        progress(Step(f"round {done + 1}", done, max_rounds))
        sizes = shown.sizes
        try:
            solution, idle = program.solve(np.array(gaps), np.arange(len(gaps)), sizes, deadline)
        except SolverError:
            if not rounds or not deadline.passed:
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
        policy = shown.policy(planner(shown.reward(solution.point.weights)))
        gaps.append(gap(policy))
        rounds.append((solution, idle, sizes, policy))
        distances = (1 - discount) * np.abs(gaps) @ (1 / shown.sizes)
        if converged := bool(distances[-1] <= epsilon * distances[0]):
            stop_reason = "the planned policy matches the demonstrations"
            break

    solutions = [solution for solution, *_ in rounds]
    history = pd.DataFrame(
        {
            "round": np.arange(1, len(rounds) + 1),
            "objective": [solution.objective for solution in solutions],
            "distance": distances[1:] / (distances[0] or 1.0),
            "advantage": [-x @ s.point.weights for x, s in zip(gaps[1:], solutions, strict=True)],
        }
    )
    best = int(distances[1:].argmin())
    solution, idle, sizes, policy = rounds[best]
    agreement = shown.agreement(solution.point.weights, policy)
    return TrajectoryRecovery(
        solution,
        agreement,
        idle,
        sizes,
        shown.problem.mdp,
        shown.reward_at,
        best + 1,
        policy,
        history,
        converged,
        stop_reason,
        shown,
    )
