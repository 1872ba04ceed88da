"""Margins estimated by rollouts.

With Vᵢ the policy's value under the feature φᵢ alone,

    margin(s, a)ᵢ  =  E[Vᵢ(s′) | s, π]  −  E[Vᵢ(s′) | s, a]

All actions of a state are rolled out with common random numbers, so most of the noise cancels. Only
running sums are kept, so memory does not grow with the horizon.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from irl_opt.errors import InputError, SolverError
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.numerics.tolerances import ROLLOUT_TOL
from irl_opt.runtime.arguments import count, generator
from irl_opt.runtime.call import announce, as_call, current_call
from irl_opt.runtime.deadline import Deadline
from irl_opt.runtime.progress import Progress
from irl_opt.simulation.checked import CheckedSimulator, as_checked, as_horizon
from irl_opt.simulation.features import Basis
from irl_opt.simulation.simulator import (
    Policy,
    SimulatorFeaturesLike,
    SimulatorLike,
    SimulatorPolicyLike,
    States,
)

ROLLOUTS = 32
BATCH = 200_000
"""Feature values in one batch: many enough to hide Python's cost, few enough to stay in cache."""
MOST_ENTRIES = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class SampledMargins:
    """Estimates of how much better the policy is than each action, feature by feature.

    ``mean[i, a] @ weights`` estimates the margin of the policy over action a in ``states[i]``.

    Attributes
    ----------
    states : numpy.ndarray
        The n states.
    mean : numpy.ndarray
        n×A×k.
    standard_error : numpy.ndarray
        Of each entry of `mean`. NaN after one rollout, unless nothing was found to be random.
    deviations : numpy.ndarray of bool
        n×A: the allowed actions that the policy does not use, and that made a difference.
    rollouts : int
        How many were run for each state and action.
    horizon : int
        The most steps that one took.
    """

    states: States
    mean: Floats
    standard_error: Floats
    deviations: Mask
    rollouts: int
    horizon: int


@as_call
def sample_margins(
    simulator: SimulatorLike,
    policy: SimulatorPolicyLike,
    states: ArrayLike,
    *,
    features: SimulatorFeaturesLike | None = None,
    discount: float | None = None,
    rollouts: int | None = None,
    horizon: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> SampledMargins:
    """Estimate by rollouts how much better a policy is than each other action.

    Parameters
    ----------
    simulator : SimulatorLike
        A simulator or an MDP.
    policy : SimulatorPolicyLike
        A function from n states to n action indices or n×A probabilities.
    states : ArrayLike
        Where to estimate the margins, one state to a row.
    features : SimulatorFeaturesLike, optional
        A function from n states to an n×k array. For an MDP, by default one feature per state.
    discount : float, optional
        By default the simulator's own.
    rollouts : int, optional
        For each state and action. By default 32, or 1 where nothing is random.
    horizon : int, optional
        The steps in a rollout. By default the least H with γᴴ ≤ 0.001.
    seed : int, optional
        The same seed gives the same answer.
    progress : callable, optional
        Is called with a `Step` as the work goes on.

    Returns
    -------
    SampledMargins
        The estimates, with their standard errors.

    Raises
    ------
    InputError
        If the simulator, the policy or the features give an invalid answer, or states × actions ×
        features is more than 20 million.
    """
    world = as_checked(simulator)
    runs = Rollouts.of(world, policy, Basis(world, features), discount, horizon)
    return runs.margins(world.states(states, "states"), rollouts, generator(seed))


@dataclass(frozen=True, eq=False)
class Rollouts:
    """A policy in a simulator, and the features that it collects."""

    world: CheckedSimulator
    policy: Policy
    basis: Basis
    discount: float
    horizon: int

    @classmethod
    def of(
        cls,
        world: CheckedSimulator,
        policy: Any,
        basis: Basis,
        discount: float | None,
        horizon: int | None,
    ) -> Rollouts:
        """Check the user's policy, discount and horizon, and fill in the defaults."""
        discount = world.discount(discount)
        return cls(world, world.policy(policy), basis, discount, as_horizon(horizon, discount))

    def check_size(self, n: int) -> None:
        """Refuse a number of states whose margins would take too much memory."""
        if (entries := n * self.world.n_actions * len(self.basis.names)) > MOST_ENTRIES:
            raise InputError(
                f"states × actions × features is {entries:,}, past the limit of {MOST_ENTRIES:,}; "
                "use fewer states or fewer features"
            )

    def draw(self, n: int, rng: Generator) -> States:
        """Draw n states: half are start states, and half are states that the policy visits."""
        self.check_size(n)
        states = self.world.start(n, rng).astype(self.world.example_states.dtype)
        moving = np.arange(1, n, 2)
        stops = rng.geometric(1 - self.discount, len(moving))
        for time, rows, reached, _, done in walk(
            self.world, self.policy, states[moving], np.minimum(stops, self.horizon), rng
        ):
            # An episode may end before its stopping time. Reservoir sampling picks uniformly among
            # the states before its end, so that samples do not pile up in front of the goal.
            taken = ~done & (rng.random(len(rows)) * time < 1)
            states[moving[rows[taken]]] = reached[taken]
        return states

    def margins(self, states: States, rollouts: int | None, rng: Generator) -> SampledMargins:
        """Estimate the margins. Without `rollouts`, one is enough if nothing proves random."""
        self.check_size(len(states))
        if rollouts is None and self._deterministic(states[:: max(len(states) // 32, 1)], rng):
            once, used_rng = self._estimate(states, 1, rng)
            if not used_rng:
                return replace(once, standard_error=np.zeros(once.mean.shape))
        repeats = ROLLOUTS if rollouts is None else count(rollouts, "rollouts")
        return self._estimate(states, repeats, rng)[0]

    def _estimate(
        self, states: States, repeats: int, rng: Generator
    ) -> tuple[SampledMargins, bool]:
        n, k = len(states), len(self.basis.names)
        probabilities, random = self.world.probabilities(self.policy, states), False
        total, squares = np.zeros((2, n, self.world.n_actions, k))
        size = max(BATCH // k, 256)
        for first in range(0, n * repeats, size):
            announce("rolling out", first, n * repeats)
            owner = np.arange(first, min(first + size, n * repeats)) // repeats
            values, used_rng = self._action_values(states[owner], rng)
            random |= used_rng
            gaps = np.einsum("na,nak->nk", probabilities[owner], values)[:, None] - values
            owners, starts = np.unique(owner, return_index=True)
            total[owners] += np.add.reduceat(gaps, starts)
            squares[owners] += np.add.reduceat(gaps**2, starts)
        mean = total / repeats
        error = np.full(mean.shape, np.nan)
        if repeats > 1:
            error = np.sqrt(np.maximum(squares / repeats - mean**2, 0.0) / (repeats - 1))
        mean[np.abs(mean) < ROLLOUT_TOL * self.basis.sizes] = 0.0
        deviations = self.world.allowed(states) & (probabilities == 0)
        # An action with the same effect as the policy's would hold its state's margin at zero.
        for used in np.flatnonzero(probabilities.any(axis=0)):
            differs = (np.abs(mean - mean[:, [used]]) > ROLLOUT_TOL * self.basis.sizes).any(axis=2)
            deviations &= differs | (probabilities[:, [used]] == 0)
        return SampledMargins(states, mean, error, deviations, repeats, self.horizon), random

    def _deterministic(self, states: States, rng: Generator) -> bool:
        """A trial run twice, which also catches a simulator with a generator of its own."""
        values, used_rng = self._action_values(np.concatenate([states, states]), rng)
        once, again = np.split(values, 2)
        return not used_rng and bool(np.allclose(once, again, rtol=ROLLOUT_TOL, atol=0))

    def _action_values(self, states: States, rng: Generator) -> tuple[Floats, bool]:
        """n×A×k: one draw of V(s′) after each action, and whether a random number was used."""
        world, every = self.world, range(self.world.n_actions)
        first, used_rng = world.every_action(states), False
        result = np.zeros((len(every), len(states), len(self.basis.names)))
        sums, live = result.copy(), np.ones(result.shape[:2], bool)
        rows, branches = np.arange(len(states)), [states for _ in every]
        deadline, scratch = current_call().deadline, result[0].copy()
        for time in range(self.horizon):
            _check_deadline(deadline)
            shared = np.random.default_rng(rng.integers(2**63))
            unused = shared.bit_generator.state
            for a, now in enumerate(branches):
                shared.bit_generator.state = unused
                actions = world.act(self.policy, now, shared) if time else first[a]
                reached, done = world.step(now, actions, shared)
                used_rng = used_rng or shared.bit_generator.state != unused
                weight = self.discount**time * (1.0 if live[a].all() else live[a, :, None])
                sums[a] += np.multiply(self.basis(reached), weight, out=scratch[: len(rows)])
                live[a] &= ~done
                # A branch that has ended keeps its row, or the others' random numbers would
                # shift. It waits in its last live state, from which it is safe to step.
                ended = np.flatnonzero(~live[a])
                reached[ended] = now[ended]
                branches[a] = reached
            # Branches that have met share their future, which therefore cancels.
            same = np.logical_and.reduce([x == branches[0] for x in branches])
            met = same.reshape(len(rows), -1).T.copy().all(axis=0)
            over = ~live.any(axis=0) | (met & live.all(axis=0)) | (time == self.horizon - 1)
            if over.any():
                result[:, rows[over]] = sums[:, over]
                rows, sums, live = rows[~over], sums[:, ~over], live[:, ~over]
                branches = [branch[~over] for branch in branches]
            if not len(rows):
                break
        return result.transpose(1, 0, 2), used_rng


def walk(
    world: CheckedSimulator, policy: Policy, states: States, steps: Ints, rng: Generator
) -> Iterator[tuple[int, Ints, States, Ints, Mask]]:
    """Follow a policy from each state, until it is done or has taken its number of `steps`.

    After each step this gives the time, and for those that moved their rows, where they are, what
    they did and whether they are done.
    """
    rows, done = np.arange(len(states)), np.zeros(len(states), bool)
    deadline = current_call().deadline
    for time in range(1, steps.max(initial=0) + 1):
        going = ~done & (steps[rows] >= time)
        if not going.any():
            return
        _check_deadline(deadline)
        rows, states = rows[going], states[going]
        actions = world.act(policy, states, rng)
        states, done = world.step(states, actions, rng)
        yield time, rows, states, actions, done


def _check_deadline(deadline: Deadline) -> None:
    if deadline.passed:
        raise SolverError("the time limit passed during the rollouts")
