"""A reward from a simulator and a policy: Ng and Russell's section 4.

With R = Σ wᵢφᵢ, over a sample S₀ of states,

    maximise    Σ_{s in S₀} min_a p(E[V(s′) | s, π(s)] − E[V(s′) | s, a])
    subject to  |wᵢ| · size(φᵢ) ≤ r_max
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from irl_opt.algorithms.sampled.program import SoftProgram
from irl_opt.algorithms.sampled.result import Agreement, SampledRecovery
from irl_opt.arrays import count, generator
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.errors import InfeasibleError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.lp.registry import SolverLike
from irl_opt.model.mdp import MDP
from irl_opt.problem import Problem
from irl_opt.progress import Progress, Step, as_progress
from irl_opt.simulation.features import Basis
from irl_opt.simulation.rollouts import Rollouts, SampledMargins
from irl_opt.simulation.simulator import States
from irl_opt.simulation.world import as_world
from irl_opt.solving.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class SimulatorRecovery(SampledRecovery):
    margins: SampledMargins
    """What the LP was fitted to."""


def recover_from_simulator(
    simulator: Any,
    policy: Any,
    *,
    features: Any = None,
    discount: float | None = None,
    samples: Any = 1000,
    held_out: Any = 500,
    rollouts: int | None = None,
    horizon: int | None = None,
    penalty: float = 2.0,
    r_max: float = 1.0,
    scale: Any = None,
    subject_to: Constraint | Iterable[Constraint] = (),
    seed: int = 0,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> SimulatorRecovery:
    """A reward, linear in the features, under which the policy beats other actions by the most.

    `samples` and `held_out` are each an array of states, or how many to draw. The first are fitted
    and the second measure the result. `r_max` bounds weight × `scale`, which is by default each
    feature's largest size, so units do not change the answer.
    """
    progress = as_progress(progress)
    deadline, world = Deadline.after(time_limit), as_world(simulator)
    basis = Basis(world, features, scale)
    runs = Rollouts.of(world, policy, basis, discount, horizon)
    program = SoftProgram(Problem(features=basis.names), penalty, r_max, subject_to, solver)
    fitting, testing = generator(seed).spawn(2)
    states = _states(runs, samples, "samples", 1, fitting)
    unseen = _states(runs, held_out, "held_out", 0, testing)

    def in_time(step: Step) -> None:
        if deadline.passed:
            raise SolverError("the time limit passed during the rollouts; use fewer samples")
        progress(step)

    margins = runs.margins(states, rollouts, fitting, in_time)
    if not margins.deviations.any():
        raise InfeasibleError(
            "in no sampled state does an action that the expert leaves unused change the features "
            "that are collected, so every reward explains the policy; try other features or "
            "samples, or recover_from_trajectories for an expert who uses every action"
        )
    progress(Step("solving for the reward"))
    sizes, (rows, actions) = basis.sizes, np.nonzero(margins.deviations)
    solution, idle = program.solve(margins.mean[rows, actions], rows, sizes, deadline)
    if solution is None:
        noise = "more rollouts, " if margins.standard_error.any() else ""
        raise InfeasibleError(
            "no reward of this form does better than the zero reward, which prefers nothing. Try "
            f"{noise}other features, a smaller penalty, or recover_from_trajectories"
        )
    agreement = None
    if len(unseen):
        agreement = _agreement(runs.margins(unseen, margins.rollouts, testing, in_time), solution)
    mdp = simulator if isinstance(simulator, MDP) else None
    return SimulatorRecovery(solution, agreement, idle, sizes, mdp, basis.reward, margins)


def _states(runs: Rollouts, given: Any, what: str, least: int, rng: Generator) -> States:
    if not np.isscalar(given):
        return runs.world.states(given, what)
    n = count(given, what, least=least)
    return runs.draw(n, rng) if n else np.empty(0)


def _agreement(margins: SampledMargins, solution: Solution) -> Agreement | None:
    """Over the states that offer a choice: elsewhere any reward would be right."""
    gaps = np.where(margins.deviations, margins.mean @ solution.point.weights, np.inf)
    least = gaps.min(axis=1)[margins.deviations.any(axis=1)]
    if not len(least):
        return None
    tolerance = solution.certificate.tolerance
    best, tied = np.mean(least >= -tolerance), np.mean(np.abs(least) <= tolerance)
    return Agreement(float(best), float(tied), len(least))
