"""Demonstrations that are kept from the loop, to test the actions of its answer."""

from __future__ import annotations

from itertools import compress

import numpy as np

from irl_opt.algorithms.sampled.result import Agreement
from irl_opt.errors import InputError
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Floats, Ints, Mask, largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.arguments import count, generator
from irl_opt.runtime.call import outside_call
from irl_opt.simulation.checked import CheckedSimulator
from irl_opt.simulation.simulator import Policy

HOLD_OUT_FROM = 50
"""From this many episodes with actions, a tenth are held out."""


def split_log(log: Log, held_out: int | None, seed: int) -> tuple[Log, Log]:
    """The episodes to learn from, and the decisions of the others."""
    episode = np.unique(log.episode, return_inverse=True)[1]
    chosen = _choose(episode[-1] + 1, held_out, log.acted.any(), seed)[episode]
    return log.select(~chosen), log.select(chosen & log.acted)


def split_episodes(given: Episodes, held_out: int | None, seed: int) -> tuple[Episodes, Episodes]:
    """The episodes to learn from, and the others."""
    chosen = _choose(len(given.states), held_out, given.actions is not None, seed)

    def select(mask: Mask) -> Episodes:
        actions = given.actions and list(compress(given.actions, mask))
        ended = np.asarray(given.terminated)[mask]
        return Episodes(list(compress(given.states, mask)), actions, ended)

    return select(~chosen), select(chosen)


def log_agreement(mdp: MDP, log: Log, reward: Floats) -> Agreement | None:
    """How often the held-out actions are best under the reward."""
    log = log.select(mdp.allowed.sum(axis=1)[log.state] > 1)
    if not len(log):
        return None
    with outside_call():  # A loop that ended at the time limit still gives its result.
        q = plan(mdp, reward).q_values
    best = (q >= q.max(axis=1, keepdims=True) - TOLERANCE * largest(reward))[log.state]
    right = best[np.arange(len(log)), log.action]
    return _by_episode(log.episode, right, right & (best.sum(axis=1) > 1))


def episode_agreement(world: CheckedSimulator, shown: Episodes, policy: Policy) -> Agreement | None:
    """How often the policy takes the held-out actions."""
    if not shown.actions or not sum(lengths := list(map(len, shown.actions))):
        return None
    states = np.concatenate([x[:n] for x, n in zip(shown.states, lengths, strict=True)])
    chance = world.probabilities(policy, states)[np.arange(len(states)), np.hstack(shown.actions)]
    episode = np.repeat(np.arange(len(lengths)), lengths)
    return _by_episode(episode, chance > 0, (chance > 0) & (chance < 1))


def _choose(n: int, held_out: int | None, has_actions: bool | np.bool_, seed: int) -> Mask:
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
