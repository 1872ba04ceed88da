"""A reward from a simulator and a policy: Ng and Russell's section 4.

With R = Σ wᵢφᵢ, over a sample S₀ of states,

    maximise    Σ_{s in S₀} min_a p(E[V(s′) | s, π(s)] − E[V(s′) | s, a])
    subject to  |wᵢ| · size(φᵢ) ≤ r_max
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from irl_opt.algorithms.sampled.program import SoftProgram
from irl_opt.algorithms.sampled.result import Agreement, SampledRecovery
from irl_opt.errors import InfeasibleError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.lp.registry import SolverLike
from irl_opt.model.mdp import MDP
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, generator
from irl_opt.runtime.call import announce, as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.simulation.checked import as_checked
from irl_opt.simulation.features import Basis
from irl_opt.simulation.rollouts import Rollouts, SampledMargins
from irl_opt.simulation.simulator import (
    SimulatorFeaturesLike,
    SimulatorLike,
    SimulatorPolicyLike,
    States,
)
from irl_opt.solving.solution import Solution
from irl_opt.types import VectorLike


@dataclass(frozen=True, eq=False, repr=False)
class SimulatorRecovery(SampledRecovery):
    """The result of `recover_from_simulator`.

    Attributes
    ----------
    margins : SampledMargins
        The estimated margins that the LP was fitted to.
    """

    margins: SampledMargins


@as_call
def recover_from_simulator(
    simulator: SimulatorLike,
    policy: SimulatorPolicyLike,
    *,
    features: SimulatorFeaturesLike | None = None,
    discount: float | None = None,
    samples: int | ArrayLike = 1000,
    held_out: int | ArrayLike = 500,
    rollouts: int | None = None,
    horizon: int | None = None,
    penalty: float = 2.0,
    r_max: float = 1.0,
    scale: VectorLike | None = None,
    subject_to: ConstraintsLike = (),
    seed: int = 0,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> SimulatorRecovery:
    """Find a reward under which a policy beats the other actions by the most, from rollouts.

    Parameters
    ----------
    simulator : SimulatorLike
        A simulator or an MDP.
    policy : SimulatorPolicyLike
        The expert: a function from n states to n action indices or n×A probabilities.
    features : SimulatorFeaturesLike, optional
        A function from n states to an n×k array, such as a `GaussianBasis`. The reward is their
        weighted sum. For an MDP, by default one feature per state.
    discount : float, optional
        By default the simulator's own.
    samples : int or ArrayLike, optional
        The states to fit, or how many to draw.
    held_out : int or ArrayLike, optional
        The states that test the result, or how many to draw.
    rollouts : int, optional
        For each state and action. By default 32, or 1 where nothing is random.
    horizon : int, optional
        The steps in a rollout. By default the least H with γᴴ ≤ 0.001.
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
    SimulatorRecovery
        The weights, and how often they explain the expert's action in the held-out states.

    Raises
    ------
    InputError
        If the simulator, the policy or the features give an invalid answer.
    InfeasibleError
        If no reward does better than zero, or the side constraints conflict.
    SolverError
        If the time limit passes, or no answer passed the check.
    """
    world = as_checked(simulator)
    basis = Basis(world, features, scale)
    runs = Rollouts.of(world, policy, basis, discount, horizon)
    program = SoftProgram(Problem(features=basis.names), penalty, r_max, subject_to)
    fitting, testing = generator(seed).spawn(2)
    states = _states(runs, samples, "samples", 1, fitting)
    unseen = _states(runs, held_out, "held_out", 0, testing)
    margins = runs.margins(states, rollouts, fitting)
    if not margins.deviations.any():
        raise InfeasibleError(
            "in no sampled state does an action that the expert leaves unused change the features "
            "that are collected, so every reward explains the policy; try other features or "
            "samples, or recover_from_trajectories for an expert who uses every action"
        )
    announce("solving for the reward")
    sizes, (rows, actions) = basis.sizes, np.nonzero(margins.deviations)
    solution, undetermined = program.solve(margins.mean[rows, actions], rows, sizes)
    if solution is None:
        noise = "more rollouts, " if margins.standard_error.any() else ""
        raise InfeasibleError(
            "no reward of this form does better than the zero reward, which prefers nothing. Try "
            f"{noise}other features, a smaller penalty, or recover_from_trajectories"
        )
    agreement = None
    if len(unseen):
        agreement = _agreement(runs.margins(unseen, margins.rollouts, testing), solution)
    mdp = simulator if isinstance(simulator, MDP) else None
    return SimulatorRecovery(solution, agreement, undetermined, sizes, mdp, basis.reward, margins)


def _states(runs: Rollouts, given: Any, what: str, least: int, rng: Generator) -> States:
    if not np.isscalar(given):
        return runs.world.states(given, what)
    n = count(given, what, least=least)
    return runs.draw(n, rng) if n else np.empty(0)


def _agreement(margins: SampledMargins, solution: Solution) -> Agreement | None:
    """Over the states that offer a choice: elsewhere any reward would be right."""
    gaps = np.where(margins.deviations, margins.mean @ solution.weights.to_numpy(), np.inf)
    least = gaps.min(axis=1)[margins.deviations.any(axis=1)]
    if not len(least):
        return None
    tolerance = solution.certificate.tolerance
    best, tied = np.mean(least >= -tolerance), np.mean(np.abs(least) <= tolerance)
    return Agreement(float(best), float(tied), len(least))
