"""A reward from demonstrations alone: Ng and Russell's section 5.

With μ the feature expectations, and π₀ the random policy, round i solves

    maximise    Σ_{j < i} p((μ_expert − μ_πⱼ) · w)
    subject to  |wₖ| · size(φₖ) ≤ r_max

and plans πᵢ for that reward, in the loop of `loop.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irl_opt.algorithms.sampled.behaviour import relative_distance
from irl_opt.algorithms.sampled.finite_trial import FiniteTrial
from irl_opt.algorithms.sampled.held_out import (
    episode_agreement,
    log_agreement,
    split_episodes,
    split_log,
)
from irl_opt.algorithms.sampled.loop import Round, Search
from irl_opt.algorithms.sampled.program import Fitted, SoftProgram
from irl_opt.algorithms.sampled.result import SampledRecovery, loop_fields
from irl_opt.algorithms.sampled.simulated_trial import SimulatedTrial
from irl_opt.algorithms.sampled.trial import Planner, Trial, as_planner
from irl_opt.errors import InfeasibleError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.logs.log import Log, as_log, written_out
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, number
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.simulation.checked import as_checked
from irl_opt.simulation.episodes import as_episodes
from irl_opt.simulation.features import Basis, as_scale
from irl_opt.simulation.simulator import SimulatorFeaturesLike, SimulatorLike
from irl_opt.types import VectorLike


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryRecovery(SampledRecovery):
    """The result of `recover_from_trajectories`: the round that came nearest to the expert.

    Attributes
    ----------
    demonstrations : Trial
        The checked demonstrations.
    """

    demonstrations: Trial


@as_call
def recover_from_trajectories(
    world: SimulatorLike,
    trajectories: Episodes | Log | Iterable[ArrayLike],
    *,
    features: SimulatorFeaturesLike | None = None,
    discount: float | None = None,
    planner: Planner | None = None,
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
        The least number of runs that estimate a policy's value in a simulator, if anything in them
        is random. Otherwise each demonstration's start is run once.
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
        The reward and the policy of the best round, and how that policy behaves.

    Raises
    ------
    InputError
        If the demonstrations or the features do not fit the simulator, or it needs a `planner`.
    InfeasibleError
        If no reward sets the demonstrations above random behaviour.
    SolverError
        If an answer fails its check, or the time limit passes before the first round ends.
    """
    checked = as_checked(world)
    discount = checked.discount(discount)
    max_rounds, epsilon = count(max_rounds, "max_rounds"), number(epsilon, "epsilon", least=0)
    planner = as_planner(planner)
    if isinstance(world, MDP):
        log, unseen = split_log(written_out(as_log(world, trajectories)), held_out, seed)
        given = Basis(checked, features).tabulated(world) if callable(features) else features
        table = as_features(world, given)
        sizes = table.magnitudes if (stated := as_scale(table.names, scale)) is None else stated
        trial: Trial = FiniteTrial(table, log, sizes, planner=planner, horizon=horizon)
        problem = Problem(world, features=table)

        reward_at: Callable[[Any, Floats], Floats] = partial(_reward_in, table)
    else:
        basis = Basis(checked, features, scale)
        shown, others = split_episodes(as_episodes(checked, trajectories), held_out, seed)
        options: dict[str, Any] = {"rollouts": rollouts, "horizon": horizon, "seed": seed}
        trial = SimulatedTrial(checked, shown, basis, discount, planner=planner, **options)
        problem, reward_at = Problem(features=basis.names), basis.reward
    search = _AboveAllPolicies(trial, SoftProgram(problem, penalty, r_max, subject_to), epsilon)
    search.run(max_rounds)
    best = search.rounds[search.best]
    if isinstance(world, MDP):
        agreement = log_agreement(world, unseen, table.reward(best.weights))
    else:
        agreement = episode_agreement(checked, others, best.policy)
    return TrajectoryRecovery(
        **loop_fields(search, search.programs),
        agreement=agreement,
        mdp=problem.mdp,
        _reward_at=reward_at,
        demonstrations=trial,
    )


def _reward_in(features: Features, states: Any, weights: Floats) -> Floats:
    return np.asarray(features.reward(weights)[as_checked(features.mdp).states(states, "states")])


class _AboveAllPolicies(Search):
    """Each reward sets the demonstrations furthest above the policies so far."""

    def __init__(self, trial: Trial, program: SoftProgram, epsilon: float) -> None:
        super().__init__(trial, constrained=program.constrained)
        self._program, self._epsilon = program, epsilon
        self.programs: list[Fitted] = []

    def reward_step(self) -> Floats | None:
        gaps = self.gaps()
        if fitted := self._program.solve(gaps, np.arange(len(gaps)), self.trial.sizes):
            self.programs.append(fitted)
            return fitted.weights
        if not self.rounds:
            raise InfeasibleError(
                "no reward of this form sets the demonstrations above random behaviour; try "
                "longer episodes or other features"
            )
        self.stop_reason = "no reward sets the demonstrations above the policies found"
        return None

    def goal_met(self, last: Round) -> str | None:
        near = relative_distance(self.trial, last.totals) <= self._epsilon
        return "the planned policy matches the demonstrations" if near else None
