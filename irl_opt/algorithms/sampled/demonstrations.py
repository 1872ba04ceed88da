"""Demonstrations in an MDP or in a simulator, as the loop over policies needs them.

A policy is evaluated from the demonstrations' own first states and over the steps that they show
(see `Exposure`). Otherwise a cut-off expert would lose to any policy on a positive reward.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from irl_opt.algorithms.sampled.result import Agreement
from irl_opt.errors import InputError
from irl_opt.model.expectations import expectations
from irl_opt.model.features import as_features
from irl_opt.model.logs.log import ABSENT, as_log, last_rows, written_out
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import Plan, plan
from irl_opt.model.policy import as_policy, uniform_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask, largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, generator
from irl_opt.simulation.checked import CheckedSimulator, as_checked
from irl_opt.simulation.episodes import as_episodes
from irl_opt.simulation.exposure import Exposure
from irl_opt.simulation.features import Basis, as_scale
from irl_opt.simulation.grid_planner import GridPlanner
from irl_opt.simulation.rollouts import BATCH, MOST_ENTRIES, walk
from irl_opt.simulation.simulator import Policy, States

HOLD_OUT_FROM = 50
"""From this many episodes with actions, a tenth are held out."""


class FiniteDemonstrations:
    """Demonstrations in an MDP, where a policy's feature expectations are exact."""

    def __init__(
        self,
        mdp: MDP,
        given: Any,
        features: Any,
        scale: Any,
        held_out: int | None,
        horizon: int | None,
        seed: int,
    ) -> None:
        if callable(features):
            basis = Basis(as_checked(mdp), features)
            features = dict(zip(basis.names, basis(np.arange(mdp.n_states)).T, strict=True))
        self.mdp, self.features = mdp, as_features(mdp, features)
        log = written_out(as_log(mdp, given))
        self.problem = Problem(mdp, features=self.features)
        stated = as_scale(self.features.names, scale)
        self.sizes = self.features.magnitudes if stated is None else stated
        self.random = uniform_policy(mdp)
        episode = np.unique(log.episode, return_inverse=True)[1]
        is_held_out = _choose_held_out(episode[-1] + 1, held_out, log.acted.any(), seed)[episode]
        self._held_out, log = log.select(is_held_out & log.acted), log.select(~is_held_out)
        self.expert = expectations(self.features, log)

        episode, last = np.unique(log.episode, return_inverse=True)[1], last_rows(log.episode)
        self._starts = log.first_states
        ahead = log.next_state != ABSENT
        states = np.append(episode, episode[ahead]), np.append(log.time, log.time[ahead] + 1)
        actions = episode[log.acted], log.time[log.acted]
        self._exposures = [
            Exposure(episodes, times, log.terminated[last], mdp.gamma, horizon)
            for episodes, times in (states, actions)[: len(self.features.parts)]
        ]
        self.exposure = self._exposures[-1]

    def reward(self, weights: Floats) -> Floats:
        """The reward with these weights, as an array."""
        return self.features.reward(weights)

    def reward_at(self, states: Any, weights: Floats) -> Floats:
        """The reward with these weights, in some states."""
        return np.asarray(self.reward(weights)[as_checked(self.mdp).states(states, "states")])

    def planner(self) -> Callable[[Any], Any]:
        """The default planner, which is exact."""
        return lambda reward: plan(self.mdp, reward)

    def policy(self, planned: Any) -> Any:
        """The policy in what a planner returned."""
        return planned.policy if isinstance(planned, Plan) else planned

    def expectations(self, policy: Any) -> Floats:
        """A policy's feature expectations, over the steps that the demonstrations show."""
        chain = Chain(self.mdp, as_policy(self.mdp, policy))
        discounted_step = self.mdp.gamma * chain.matrix.T
        total = np.zeros(len(self.features.names))
        for part, exposure in zip(self.features.parts, self._exposures, strict=True):
            # Horner's rule for Σₜ (γPᵀ)ᵗ bₜ, where bₜ holds the starts whose step t counts.
            visits = np.zeros(self.mdp.n_states)
            for time in reversed(range(exposure.steps)):
                starts = np.bincount(self._starts, exposure.at(time), len(visits))
                visits = discounted_step @ visits + starts
            total += np.asarray((visits / len(self._starts)) @ chain.collected(part))
        return total

    def agreement(self, weights: Floats, policy: Any) -> Agreement | None:
        """How often the held-out actions are best under these weights."""
        log, reward = self._held_out, self.reward(weights)
        log = log.select(self.mdp.allowed.sum(axis=1)[log.state] > 1)
        if not len(log):
            return None
        q = plan(self.mdp, reward).q_values
        best = (q >= q.max(axis=1, keepdims=True) - TOLERANCE * largest(reward))[log.state]
        right = best[np.arange(len(log)), log.action]
        return _by_episode(log.episode, right, right & (best.sum(axis=1) > 1))


class SimulatedDemonstrations:
    """Demonstrations in a simulator, where a policy's feature expectations are estimated."""

    def __init__(
        self,
        world: CheckedSimulator,
        given: Any,
        basis: Basis,
        discount: float,
        rollouts: int,
        held_out: int | None,
        horizon: int | None,
        seed: int,
    ) -> None:
        self.world, self.basis, self.discount, self._seed = world, basis, discount, seed
        self.problem = Problem(features=basis.names)
        self.random, self.reward_at = world.uniform, basis.reward
        self._all = as_episodes(world, given)
        is_held_out = _choose_held_out(
            len(self._all.states), held_out, self._all.actions is not None, seed
        )
        self._held_out = np.flatnonzero(is_held_out).tolist()
        episodes = [self._all.states[i] for i in np.flatnonzero(~is_held_out).tolist()]
        self.states, self._starts = np.concatenate(episodes), np.array([x[0] for x in episodes])
        episode = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
        time = np.concatenate([np.arange(len(x)) for x in episodes])
        self.expert = self._sum(self.states, discount**time) / len(episodes)
        self.exposure = Exposure(
            episode, time, np.asarray(self._all.terminated)[~is_held_out], discount, horizon
        )
        if count(rollouts, "rollouts") > MOST_ENTRIES:
            raise InputError(f"{rollouts:,} rollouts are past the limit of {MOST_ENTRIES:,}")
        repeats = -(-rollouts // len(episodes))
        self._episode_of_rollout = np.tile(np.arange(len(episodes)), repeats)

    @property
    def sizes(self) -> Floats:
        """The size of each feature."""
        return self.basis.sizes

    def reward(self, weights: Floats) -> Callable[[States], Floats]:
        """The reward with these weights, as a function of states."""
        return lambda states: self.reward_at(states, weights)

    def planner(self) -> Callable[[Any], Any]:
        """A grid planner on the simulator's box, or else on the box that episodes fill."""
        world, low, high = self.world, None, None
        if not hasattr(world.simulator, "low"):
            low, high = self.states.min(axis=0), self.states.max(axis=0)
            for _, _, states, _, _ in self._walk(self.random):
                low = np.minimum(low, states.min(axis=0))
                high = np.maximum(high, states.max(axis=0))
            if world.example_states.dtype.kind == "f":
                low, high = low - 0.5 * (low == high), high + 0.5 * (low == high)
        return GridPlanner(world, self.discount, low=low, high=high, seed=self._seed)

    def policy(self, planned: Any) -> Policy:
        """The policy in what a planner returned."""
        return self.world.policy(planned)

    def expectations(self, policy: Policy) -> Floats:
        """A policy's feature expectations, over the steps that the demonstrations show."""
        owner = self._episode_of_rollout
        total = self._sum(self._starts[owner], np.ones(len(owner)))
        for time, rows, states, _, _ in self._walk(policy):
            total += self._sum(states, self.discount**time * self.exposure.at(time)[owner[rows]])
        return total / len(owner)

    def agreement(self, weights: Floats, policy: Policy) -> Agreement | None:
        """How often the planned policy takes the held-out actions."""
        if self._all.actions is None or not len(self._held_out):
            return None
        actions = [self._all.actions[i] for i in self._held_out]
        episode = np.repeat(self._held_out, list(map(len, actions)))
        if not len(episode):
            return None
        states = [
            self._all.states[i][: len(x)] for i, x in zip(self._held_out, actions, strict=True)
        ]
        probabilities = self.world.probabilities(policy, np.concatenate(states))
        probability = probabilities[np.arange(len(probabilities)), np.concatenate(actions)]
        return _by_episode(episode, probability > 0, (probability > 0) & (probability < 1))

    def _walk(self, policy: Policy) -> Any:
        # With common random numbers, a policy that is found twice has the same value both times.
        starts = self._starts[self._episode_of_rollout]
        steps = self.exposure.limits[self._episode_of_rollout] - 1
        return walk(self.world, policy, starts, steps, generator(self._seed).spawn(1)[0])

    def _sum(self, states: States, weights: Floats) -> Floats:
        total = np.zeros(len(self.basis.names))
        size = max(BATCH // len(total), 256)
        for first in range(0, len(states), size):
            total += weights[first : first + size] @ self.basis(states[first : first + size])
        return total


def _choose_held_out(n: int, held_out: int | None, has_actions: bool | np.bool_, seed: int) -> Mask:
    """Which of n episodes are held out."""
    if held_out is None:
        held_out = n // 10 if has_actions and n >= HOLD_OUT_FROM else 0
    if count(held_out, "held_out", least=0) >= n:
        raise InputError(f"held_out = {held_out} leaves none of the {n} episodes to learn from")
    if held_out and not has_actions:
        raise InputError("held-out episodes test the expert's actions, but these have only states")
    return np.asarray(generator(seed).permutation(n) < held_out)


def _by_episode(episode: Ints, right: Mask, tied: Mask) -> Agreement:
    """Average within episodes first: their steps are correlated, so each counts as one draw."""
    _, episode, steps = np.unique(episode, return_inverse=True, return_counts=True)
    share, ties = (float(np.mean(np.bincount(episode, x) / steps)) for x in (right, tied))
    return Agreement(share, ties, len(steps))
