"""Demonstrations in a simulator."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.logs.episodes import Episodes
from irl_opt.numerics.arrays import Ints, Mask, floats
from irl_opt.runtime.arguments import count, generator
from irl_opt.runtime.call import as_call
from irl_opt.simulation.checked import CheckedSimulator, as_checked
from irl_opt.simulation.rollouts import MOST_ENTRIES, walk
from irl_opt.simulation.simulator import SimulatorLike, SimulatorPolicyLike, States

REPLAYS = 4
"""How often each action is tried on an episode's last step, to guess whether it ended."""


@as_call
def simulate(
    simulator: SimulatorLike,
    policy: SimulatorPolicyLike,
    *,
    episodes: int,
    steps: int,
    seed: int = 0,
) -> Episodes:
    """Run a policy in a simulator, and record the episodes.

    Parameters
    ----------
    simulator : SimulatorLike
        A simulator or an MDP. Episodes begin at its start.
    policy : SimulatorPolicyLike
        A function from n states to n action indices or n×A probabilities.
    episodes : int
        How many to run.
    steps : int
        An episode that has not ended after this many is cut off.
    seed : int, optional
        The same seed gives the same answer.

    Returns
    -------
    Episodes
        The states and actions of each episode, and whether it ended.

    Raises
    ------
    InputError
        If the simulator or the policy gives an invalid answer, or the record would hold more than
        100 million numbers.
    """
    world, rng = as_checked(simulator), generator(seed)
    episodes, steps = count(episodes, "episodes"), count(steps, "steps")
    if episodes * steps * world.example_states[0].size > 5 * MOST_ENTRIES:
        raise InputError(
            f"episodes × steps × coordinates is past the limit of {5 * MOST_ENTRIES:,}"
        )
    first = world.start(episodes, rng)
    states = np.empty((episodes, steps + 1, *first.shape[1:]), world.example_states.dtype)
    states[:, 0] = first
    actions = np.empty((episodes, steps), np.intp)
    lengths, ended = np.full(episodes, steps), np.zeros(episodes, bool)
    for time, rows, *step in walk(world, world.policy(policy), first, lengths.copy(), rng):
        states[rows, time], actions[rows, time - 1], ended[rows] = step
        lengths[rows] = time
    return Episodes(
        [row[: n + 1] for row, n in zip(states, lengths, strict=True)],
        [row[:n] for row, n in zip(actions, lengths, strict=True)],
        ended,
    )


def as_episodes(world: CheckedSimulator, given: Any) -> Episodes:
    """Checked `Episodes`, also from a list with the states or (state, action) pairs of each."""
    given = given if isinstance(given, Episodes) else Episodes(given)
    if isinstance(given.states, str | pd.DataFrame) or not isinstance(given.states, Iterable):
        raise InputError(
            "a simulator's demonstrations are Episodes or a list of arrays of states, not a "
            f"{type(given.states).__name__}{'; a Log goes with the MDP itself' * bool(world.mdp)}"
        )
    given = replace(given, states=list(given.states))
    if given.actions is None and all(_holds_pairs(world, x) for x in given.states):
        given = Episodes(
            [[state for state, _ in x] for x in given.states],
            [[a for _, a in (x[:-1] if x[-1][1] is None else x)] for x in given.states],
            given.terminated,
        )
    states = [world.states(x, f"episode {i}") for i, x in enumerate(given.states)]
    if not states:
        raise InputError("the demonstrations are empty: there is no episode")
    ended = _ended(world, states) if given.terminated is None else np.asarray(given.terminated)
    if ended.shape not in ((), (len(states),)) or not np.isin(ended, (0, 1)).all():
        raise InputError(f"terminated is true or false, once or for each of {len(states)} episodes")
    actions = None
    if given.actions is not None:
        if len(given.actions) != len(states):
            raise InputError(f"{len(states)} episodes have {len(given.actions)} lists of actions")
        actions = [_actions(world, x, len(states[i]), i) for i, x in enumerate(given.actions)]
    return Episodes(states, actions, np.broadcast_to(ended.astype(bool), len(states)))


def _holds_pairs(world: CheckedSimulator, episode: Any) -> bool:
    """Whether an episode is a list of (state, action) pairs, and not of states.

    An array of floats with two columns is more likely to hold states of the wrong shape.
    """
    if isinstance(episode, np.ndarray) and episode.dtype.kind != "f":
        episode = episode.tolist()
    shape = world.example_states.shape[1:]
    return (
        isinstance(episode, list | tuple)
        and len(episode) > 0
        and all(isinstance(x, list | tuple) and len(x) == 2 for x in episode)
        and all(np.shape(state) == shape and not np.ndim(action) for state, action in episode)
    )


def _actions(world: CheckedSimulator, given: Any, n_states: int, episode: int) -> Ints:
    actions = floats(given, f"the actions of episode {episode}")
    if actions.shape not in ((n_states,), (n_states - 1,)):
        raise InputError(
            f"episode {episode} has {n_states} states, but actions of shape {actions.shape}"
        )
    valid = (actions >= 0) & (actions < world.n_actions) & (actions == np.floor(actions))
    if not valid.all():
        raise InputError(f"episode {episode} names the unknown action {actions[~valid][0]:g}")
    return actions.astype(np.intp)


def _ended(world: CheckedSimulator, episodes: list[States]) -> Mask:
    """Guess which episodes ended in a terminal state, where the user has not said.

    Each last step is replayed with every action, and the outcome nearest to the recorded one
    decides.
    """
    before = np.array([states[-2:][0] for states in episodes])
    last = np.array([states[-1] for states in episodes], float).reshape(len(before), -1)
    spread = np.concatenate(episodes).reshape(-1, last.shape[1]).std(axis=0)
    rng = np.random.default_rng(0)
    nearest, ended = np.full(len(last), np.inf), np.zeros(len(last), bool)
    for actions in world.every_action(before) * REPLAYS:
        reached, done = world.step(before, actions, rng)
        offsets = (reached.reshape(last.shape) - last) / np.where(spread > 0, spread, 1.0)
        distance = np.abs(offsets).sum(axis=1)
        ended, nearest = np.where(distance < nearest, done, ended), np.minimum(distance, nearest)
    return ended & [len(states) > 1 for states in episodes]
