"""A policy whose feature expectations are near the expert's, as then is its value."""

from __future__ import annotations

from typing import Any

from irl_opt.algorithms.apprenticeship.finite import FiniteApprenticeship
from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.algorithms.apprenticeship.simulated import SimulatedApprenticeship
from irl_opt.algorithms.sampled.simulated_trial import RUNS, SimulatedTrial
from irl_opt.algorithms.sampled.trial import Planner, as_planner
from irl_opt.errors import InputError
from irl_opt.language.constraint import ConstraintsLike, as_constraints
from irl_opt.lp.registry import SolverLike, find_solver
from irl_opt.model.logs.behaviour import BehaviourLike, as_behaviour
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning.chain import Chain
from irl_opt.runtime.arguments import count, number
from irl_opt.runtime.call import as_call, current_call, is_auto
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.simulation.checked import CheckedSimulator, as_checked
from irl_opt.simulation.episodes import as_episodes
from irl_opt.simulation.features import Basis
from irl_opt.simulation.simulator import Policy, SimulatorFeaturesLike, SimulatorLike

METHODS = ("max-margin", "projection", "lp")
FINITE_ROUNDS, SIMULATED_ROUNDS = 10_000, 50


@as_call
def apprentice(
    mdp: SimulatorLike,
    expert: BehaviourLike | Policy,
    *,
    features: SimulatorFeaturesLike | None = None,
    discount: float | None = None,
    planner: Planner | None = None,
    method: str = "auto",
    epsilon: float | None = None,
    continue_episodes: bool = True,
    nonnegative: bool = False,
    subject_to: ConstraintsLike = (),
    solver: SolverLike = "auto",
    max_rounds: int | None = None,
    rollouts: int = RUNS,
    horizon: int | None = None,
    seed: int = 0,
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Apprentice:
    """Find one stationary policy that does as well as the expert, whatever the weights are.

    It matches the expert's feature expectations, and does not estimate the reward.

    Parameters
    ----------
    mdp : SimulatorLike
        An MDP or a simulator. In an MDP the apprentice begins at its start.
    expert : BehaviourLike or callable
        A policy, or episodes. In a simulator a policy is a function from n states to n action
        indices or n×A probabilities.
    features : SimulatorFeaturesLike, optional
        The reward is taken to be their weighted sum. For an MDP, by default one per state. For a
        simulator, a function from n states to an n×k array, such as a `GaussianBasis`.
    discount : float, optional
        For a simulator, by default its own.
    planner : callable, optional
        For a simulator, a function from a reward to a policy. By default a `GridPlanner`.
    method : {"auto", "lp", "max-margin", "projection"}, optional
        One linear program, which needs an MDP, or one of Abbeel and Ng's loops. In an MDP, "auto"
        and "lp" take the policy nearest to the expert's actions among those that match.
    epsilon : float, optional
        The gap to reach, in the features' own units. Without it, every feature counts alike
        whatever its scale. The scaled gap then goes down to 1e-4 in an MDP, and in a simulator the
        distance to 1% of a random policy's.
    continue_episodes : bool, optional
        Let episodes that were cut off go on in an MDP, as the log behaves.
    nonnegative : bool, optional
        Assume that more of each feature is better, so that the policy may beat the expert. Only
        "lp" takes it.
    subject_to : ConstraintsLike, optional
        Constraints on ``Occupancy(mdp)``. Only "lp" takes them.
    solver : str or Backend, optional
        For "lp", which "auto" then takes in an MDP. The loops need none.
    max_rounds : int, optional
        A loop then ends with the policy that it has. By default 10,000, or 50 in a simulator.
    rollouts : int, optional
        The least number of runs that estimate a policy's value in a simulator, if anything in them
        is random.
    horizon : int, optional
        The steps in such a run, where no demonstrations limit them. By default the least H with
        γᴴ ≤ 0.001.
    seed : int, optional
        The same seed gives the same answer.
    time_limit : float, optional
        Seconds for the whole call. A loop, or "auto", then ends with the policy that it has.
    progress : callable, optional
        Is called with a `Step` after each round.

    Returns
    -------
    Apprentice
        The policy, its gap to the expert, and how it behaves.

    Raises
    ------
    InputError
        If the expert or the features do not fit the model, or an option does not suit the method.
    InfeasibleError
        If no policy meets the constraints.
    SolverError
        If the linear program has no verified answer, or the time limit passes before there is a
        policy.
    """
    if method not in ("auto", *METHODS):
        raise InputError(f"method must be 'auto', {', '.join(map(repr, METHODS))}, not {method!r}")
    if not is_auto(solver := current_call().solver):
        find_solver(solver)  # A loop needs none, but a misspelt name should not pass.
    epsilon = None if epsilon is None else number(epsilon, "epsilon", above=0)
    max_rounds = None if max_rounds is None else count(max_rounds, "max_rounds")
    constraints = as_constraints(subject_to)
    needs_program = "subject_to" if constraints else "nonnegative" if nonnegative else None

    if not isinstance(mdp, MDP) and hasattr(mdp, "step"):
        if needs_program or method == "lp":
            option = needs_program or "the method 'lp'"
            raise InputError(f"{option} needs an MDP, whose occupancies are known, not a simulator")
        world = as_checked(mdp)
        trial = SimulatedTrial(
            world,
            _simulated_expert(world, expert),
            Basis(world, features),
            world.discount(discount),
            planner=as_planner(planner),
            rollouts=rollouts,
            horizon=horizon,
            seed=seed,
        )
        work = SimulatedApprenticeship(trial, "max-margin" if method == "auto" else method, epsilon)
        return work.solve(max_rounds or SIMULATED_ROUNDS)

    mdp = as_mdp(mdp, "apprentice")
    mdp.criterion.require_future("apprentice")
    if needs_program and method not in ("lp", "auto"):
        raise InputError(f"{needs_program} needs the method 'lp'")
    if discount not in (None, mdp.discount):
        raise InputError(f"discount is {discount!r}, but the MDP's own is {mdp.discount!r}")
    if planner is not None or horizon is not None:
        raise InputError(
            "planner and horizon are for a simulator, and an MDP is planned exactly; to use them, "
            "pass MDPSimulator(mdp)"
        )
    goal = Goal.of(mdp, expert, features, continue_episodes=continue_episodes)
    finite = FiniteApprenticeship(goal, epsilon, nonnegative, constraints)
    return finite.solve(method, max_rounds or FINITE_ROUNDS)


def _simulated_expert(world: CheckedSimulator, expert: Any) -> Episodes | Policy:
    """A policy or checked episodes. An MDP's simulator also takes that MDP's kinds of policy."""
    if callable(expert) or (world.mdp and isinstance(as_behaviour(world.mdp, expert), Chain)):
        return world.policy(expert)
    return as_episodes(world, expert)
