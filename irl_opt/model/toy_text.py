"""Gymnasium's tabular environments as MDPs.

In Gymnasium a transition ends the episode, and in an MDP a state does. The target of a terminating
transition becomes terminal unless episodes also go on from it. In that case the transition leads
to one added end state.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.mdp import MDP
from irl_opt.model.reachability import hops_from
from irl_opt.model.transitions import unstack
from irl_opt.numerics.arrays import Floats, Ints, Mask, floats
from irl_opt.runtime.call import as_call
from irl_opt.types import Discount

if TYPE_CHECKING:
    from gymnasium import Env

PASSIVE_WRAPPERS = (
    "Wrapper",
    "TimeLimit",
    "Autoreset",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
)
"""Gymnasium's wrappers that change no state, action, reward or termination."""


@as_call
def from_gymnasium(env: Env[Any, Any], discount: Discount) -> MDP:
    """The MDP of a tabular environment, with its own state and action numbers.

    The targets of terminating transitions are terminal. If an episode can both end in a state and
    go on from it, one end state is added after the last, and those endings lead there. An action
    that a state lacks is not allowed. A time limit is no part of the MDP.

    Parameters
    ----------
    env : gymnasium.Env
        An environment that steps by its table `env.unwrapped.P`. The start is its
        `initial_state_distrib`, or else uniform over the states that are not terminal.
    discount : float or "average"
        The discount γ.

    Returns
    -------
    MDP

    Raises
    ------
    InputError
        If there is no table, or a wrapper, subclass or option has effects that it does not hold.
    """
    table = _read(env)
    n_states, n_actions = table.shape
    matrix = sparse.csr_array(
        (table.probability, (table.pair, table.successor)), (n_states * n_actions, n_states)
    )
    return MDP(
        unstack(matrix),
        discount,
        states=table.states,
        actions=table.actions,
        allowed=table.total(np.ones(len(table.pair))) > 0,
        terminal=table.terminal,
        start=table.start,
        coordinates=_coordinates(env.unwrapped, n_states, table.has_end_state),
    )


def gymnasium_reward(env: Env[Any, Any]) -> Floats:
    """The environment's own reward, as the expected reward of each state and action.

    Parameters
    ----------
    env : gymnasium.Env
        As for `from_gymnasium`.

    Returns
    -------
    numpy.ndarray
        S×A, for the states of `from_gymnasium`. It is zero in terminal states and for actions that
        are not allowed.

    Raises
    ------
    InputError
        Where `from_gymnasium` does.
    """
    table = _read(env)
    mass = table.total(table.probability)
    expected = table.total(table.probability * table.reward) / np.where(mass > 0, mass, 1.0)
    return np.where(table.terminal[:, None], 0.0, expected)


@dataclass(frozen=True, eq=False)
class _Table:
    """A table in which episodes end in states. The first four fields have an entry per outcome."""

    pair: Ints
    successor: Ints
    probability: Floats
    reward: Floats
    states: range
    actions: range
    terminal: Mask
    start: Floats | None
    has_end_state: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.states), len(self.actions)

    def total(self, values: Floats) -> Floats:
        """The S×A sums of a number for each outcome."""
        sums = np.zeros(self.shape)
        np.add.at(sums.ravel(), self.pair, values)
        return sums


def _read(env: Any) -> _Table:
    inner = getattr(env, "unwrapped", None)
    if inner is None or getattr(inner, "P", None) is None:
        raise InputError(
            f"{env} has no transition table (env.unwrapped.P); for an environment with "
            "continuous states, use recover_from_simulator"
        )
    _refuse_hidden_effects(env)
    listed, rows = _outcomes(inner.P)
    state, action, successor = rows[:, :3].astype(np.intp).T
    probability, reward, ends = rows[:, 3], rows[:, 4], rows[:, 5] != 0
    states = _numbers(getattr(inner, "observation_space", None), np.append(listed, successor))
    actions = _numbers(getattr(inner, "action_space", None), action)
    state, successor, n = state - states.start, successor - states.start, len(states)
    targets = np.isin(np.arange(n), successor[ends])

    start = getattr(inner, "initial_state_distrib", None)
    if start is None:
        # An episode may begin anywhere, except in a final state that is absorbing and pays nothing.
        first = ~targets | np.isin(np.arange(n), state[(successor != state) | (reward != 0)])
    else:
        start = floats(start, "initial_state_distrib")
        if start.shape != (n,):
            raise InputError(f"initial_state_distrib has shape {start.shape} for {n} states")
        first = start > 0
    moves = state[~ends], successor[~ends]
    continuing = sparse.csr_array((np.ones(len(moves[0])), moves), (n, n))
    ongoing = np.isfinite(hops_from(continuing, first))
    terminal = (targets & ~ongoing) | ~np.isin(np.arange(n), state)

    misplaced = ends & ~terminal[successor]
    has_end_state = bool((misplaced & ongoing[state]).any())
    if has_end_state:
        successor = np.where(misplaced, n, successor)
        states, terminal = range(states.start, states.stop + 1), np.append(terminal, True)
        start = None if start is None else np.append(start, 0.0)
    pair = state * len(actions) + action - actions.start
    return _Table(
        pair, successor, probability, reward, states, actions, terminal, start, has_end_state
    )


def _outcomes(table: Any) -> tuple[list[int], Floats]:
    """The states listed, and rows of state, action, next state, probability, reward, terminated."""

    def entries(items: Any) -> Iterable[tuple[Any, Any]]:
        return items.items() if isinstance(items, Mapping) else enumerate(items)

    try:
        rows = [
            (index(s), index(a), index(successor), float(p), float(reward), bool(terminated))
            for s, choices in entries(table)
            for a, outcomes in entries(choices)
            for p, successor, reward, terminated in outcomes
            if p != 0
        ]
        listed = [index(s) for s, _ in entries(table)]
    except (TypeError, ValueError) as error:
        raise InputError(
            "env.unwrapped.P[state][action] must list (probability, next state, reward, "
            f"terminated), with whole numbers for states and actions: {error}"
        ) from None
    if not rows:
        raise InputError("env.unwrapped.P lists no transition")
    return listed, np.array(rows, dtype=float)


def _numbers(space: Any, used: Ints) -> range:
    """The numbers of a Discrete space, widened to those that the table uses."""
    first = int(getattr(space, "start", 0))
    stop = first + int(getattr(space, "n", 0))
    return range(min(first, int(used.min())), max(stop, int(used.max()) + 1))


def _refuse_hidden_effects(env: Any) -> None:
    """Refuse a wrapper, subclass or option that makes the environment differ from its table."""
    inner = env.unwrapped
    while env is not inner and hasattr(env, "env"):
        for owner in _owners(env):
            if not owner.__module__.startswith("gym") or owner.__name__ not in PASSIVE_WRAPPERS:
                raise InputError(
                    f"the transition table does not hold the effects of the wrapper "
                    f"{type(env).__name__}; pass the environment without it, or build the MDP "
                    "and the reward that it leads to yourself"
                )
        env = env.env
    built_in = [kind for kind in type(inner).__mro__ if ".envs.toy_text." in kind.__module__]
    for owner in _owners(inner):
        if built_in and owner not in built_in:
            raise InputError(
                f"the transition table does not hold the effects of {owner.__name__}, which "
                f"replaces the step or reset of {built_in[0].__name__}; put them into P and "
                "initial_state_distrib, or build the MDP yourself"
            )
    if getattr(inner, "fickle_passenger", False) and getattr(inner, "fickle_probability", 1) > 0:
        raise InputError(
            "the transition table does not hold the effects of fickle_passenger=True, which "
            "depend on the episode's past; make the environment without it"
        )


def _owners(env: Any) -> list[type]:
    """The classes whose `step` and `reset` an environment runs."""
    return [
        next((kind for kind in type(env).__mro__ if method in vars(kind)), type(env))
        for method in ("step", "reset")
    ]


def _coordinates(inner: Any, n_states: int, has_end_state: bool) -> Floats | None:
    """The cells of a grid world. An end state stands to the right of the bottom row."""
    grid: Any = (inner.nrow, inner.ncol) if hasattr(inner, "ncol") else getattr(inner, "shape", ())
    if len(grid) != 2 or grid[0] * grid[1] != n_states - has_end_state:
        return None
    rows, columns = np.divmod(np.arange(grid[0] * grid[1]), grid[1])
    cells = np.column_stack([columns, grid[0] - 1 - rows]).astype(float)
    return np.vstack([cells, [grid[1], 0]]) if has_end_state else cells
