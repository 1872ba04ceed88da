"""A reward from a simulator and a policy: Ng and Russell's section 4.

With R = Σ wᵢφᵢ, over a sample S₀ of states,

    maximise    Σ_{s in S₀} min_a p(E[V(s′) | s, π(s)] − E[V(s′) | s, a])
    subject to  |wᵢ| · size(φᵢ) ≤ r_max

That looks only one step away from the expert's states, so its reward can pay for a cycle that the
expert never enters. The loop of `loop.py` therefore plans for the reward. While that policy beats
the expert, its row (μ_expert − μ)·w joins the margins, and the LP is solved again.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike

from irl_opt.algorithms.sampled.finite_trial import FiniteTrial
from irl_opt.algorithms.sampled.loop import Round, Search
from irl_opt.algorithms.sampled.program import Fitted, SoftProgram
from irl_opt.algorithms.sampled.result import Agreement, SampledRecovery, loop_fields
from irl_opt.algorithms.sampled.simulated_trial import RUNS, NoPlannerError, SimulatedTrial
from irl_opt.algorithms.sampled.trial import Planner, Trial, as_planner
from irl_opt.errors import InfeasibleError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.lp.registry import SolverLike
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, generator, number
from irl_opt.runtime.call import announce, as_call, until_time_limit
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
    planner: Planner | Literal[False] | None = None,
    max_rounds: int = 30,
    epsilon: float = 0.001,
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

    It then plans for that reward, and corrects it for as long as the planned policy earns more than
    the expert does.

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
    planner : callable or False, optional
        A function from a reward to a policy. By default `plan` for an MDP, and a `GridPlanner` for
        a simulator. With False, or where no grid serves, one LP is solved and its reward is not
        tested.
    max_rounds : int, optional
        The most rounds.
    epsilon : float, optional
        Stop at a policy that beats the expert by at most this share of the expert's lead over a
        random policy.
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
        The reward, the policy that was planned for it, and how that policy behaves.

    Raises
    ------
    InputError
        If the simulator, the policy or the features give an invalid answer.
    InfeasibleError
        If no reward does better than zero, or the side constraints conflict.
    SolverError
        If an answer fails its check, or the time limit passes before the first LP is solved.
    """
    world = as_checked(simulator)
    basis = Basis(world, features, scale)
    runs = Rollouts.of(world, policy, basis, discount, horizon)
    program = SoftProgram(Problem(features=basis.names), penalty, r_max, subject_to)
    max_rounds, epsilon = count(max_rounds, "max_rounds"), number(epsilon, "epsilon", least=0)
    own_planner = None if planner is False else as_planner(planner)
    fitting, testing = generator(seed).spawn(2)
    states = _states(runs, samples, "samples", 1, fitting)
    unseen = _states(runs, held_out, "held_out", 0, testing)
    margins = runs.margins(states, rollouts, fitting)
    first = _first_reward(program, margins, basis.sizes)
    tests = runs.margins(unseen, margins.rollouts, testing) if len(unseen) else None
    mdp = simulator if isinstance(simulator, MDP) else None
    fields = _untested(first, "planner=False was given")
    if planner is not False:
        fields = _untested(first, "it reached the time limit")
        try:
            with until_time_limit():
                trial = _trial(runs, mdp, own_planner, horizon, seed)
                search = _NoBetterPolicy(trial, program, margins, first, epsilon)
                search.run(max_rounds)
                fields = loop_fields(search, search.programs)
        except NoPlannerError as error:
            fields = _untested(first, str(error))
    agreement = None if tests is None else _agreement(tests, fields["solution"])
    return SimulatorRecovery(
        **fields, agreement=agreement, mdp=mdp, _reward_at=basis.reward, margins=margins
    )


def _first_reward(program: SoftProgram, margins: SampledMargins, sizes: Floats) -> Fitted:
    """The answer of the paper's LP."""
    if not margins.deviations.any():
        raise InfeasibleError(
            "in no sampled state does an action that the expert leaves unused change the features "
            "that are collected, so every reward explains the policy; try other features or "
            "samples, or recover_from_trajectories for an expert who uses every action"
        )
    announce("solving for the reward")
    fitted = program.solve(margins.mean[margins.deviations], margins.deviations.nonzero()[0], sizes)
    if fitted is None:
        noise = "more rollouts, " if margins.standard_error.any() else ""
        raise InfeasibleError(
            "no reward of this form does better than the zero reward, which prefers nothing. Try "
            f"{noise}other features, a smaller penalty, or recover_from_trajectories"
        )
    return fitted


def _untested(fitted: Fitted, reason: str) -> dict[str, Any]:
    """The fields of a result for which nothing was planned."""
    return vars(fitted) | {
        "policy": None,
        "round": 1,
        "history": pd.DataFrame({"round": [1], "objective": [fitted.solution.objective]}),
        "converged": False,
        "stop_reason": reason,
        "_search": None,
    }


def _trial(
    runs: Rollouts, mdp: MDP | None, planner: Planner | None, horizon: int | None, seed: int
) -> Trial:
    world, basis = runs.world, runs.basis
    if mdp is None:
        options: dict[str, Any] = {"rollouts": RUNS, "horizon": horizon, "seed": seed}
        return SimulatedTrial(world, runs.policy, basis, runs.discount, planner=planner, **options)
    acting, table = np.flatnonzero(~mdp.terminal), np.zeros(mdp.shape)
    table[acting] = world.probabilities(runs.policy, acting)
    return FiniteTrial(basis.tabulated(mdp), Chain(mdp, table), basis.sizes, planner=planner)


class _NoBetterPolicy(Search):
    """Each reward is fitted to the sampled margins, and to the policies that beat the expert."""

    def __init__(
        self,
        trial: Trial,
        program: SoftProgram,
        margins: SampledMargins,
        first: Fitted,
        epsilon: float,
    ) -> None:
        super().__init__(trial, constrained=program.constrained)
        self._program, self._margins, self._epsilon = program, margins, epsilon
        self.programs = [first]

    def reward_step(self) -> Floats | None:
        if self.rounds:
            margins, gaps = self._margins, self.gaps()[1:]
            n, states = len(margins.states), margins.deviations.nonzero()[0]
            # Each policy counts as much as all the states. As a mere constraint it would end in a
            # tie with the expert, and the planner could choose either.
            rows = np.vstack([margins.mean[margins.deviations], n * gaps])
            groups = np.append(states, n + np.arange(len(gaps)))
            fitted = self._program.solve(rows, groups, self.trial.sizes)
            if fitted is None:
                self.stop_reason = "no reward sets the expert above the policies found"
                return None
            self.programs.append(fitted)
        return self.programs[-1].weights

    def goal_met(self, last: Round) -> str | None:
        beaten = self.advantages(last)[0] > self._epsilon * self.lead(last.weights)
        return None if beaten else "the planned policy does not beat the expert"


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
