"""Gymnasium's tabular environments as MDPs."""

from typing import Any

import numpy as np
from scipy import sparse

from irl_opt.arrays import Floats
from irl_opt.errors import InputError
from irl_opt.model.mdp import MDP
from irl_opt.model.transitions import unstack


def from_gymnasium(env: Any, discount: float) -> MDP:
    """The MDP of a tabular environment, with its own state numbers.

    The targets of terminating transitions are terminal.
    """
    (n_states, n_actions), table = _table(env)
    state, action, probability, successor, _, terminated = table[table[:, 2] > 0].T
    pairs = (state * n_actions + action).astype(int)
    matrix = sparse.csr_array(
        (probability, (pairs, successor.astype(int))), (n_states * n_actions, n_states)
    )
    inner = env.unwrapped
    grid = (inner.nrow, inner.ncol) if hasattr(inner, "nrow") else getattr(inner, "shape", (0, 0))
    coordinates = None
    if len(grid) == 2 and grid[0] * grid[1] == n_states:
        rows, columns = np.divmod(np.arange(n_states), grid[1])
        coordinates = np.column_stack([columns, grid[0] - 1 - rows])
    return MDP(
        unstack(matrix),
        discount,
        terminal=np.isin(np.arange(n_states), successor[terminated > 0]),
        start=getattr(inner, "initial_state_distrib", None),
        coordinates=coordinates,
    )


def gymnasium_reward(env: Any) -> Floats:
    """The environment's own reward, as the expected reward of each state and action."""
    shape, table = _table(env)
    state, action, probability, _, reward, _ = table.T
    expected = np.zeros(shape)
    np.add.at(expected, (state.astype(int), action.astype(int)), probability * reward)
    return expected


def _table(env: Any) -> tuple[tuple[int, int], Floats]:
    """(S, A), and rows of state, action, probability, next state, reward and terminated."""
    outcomes = getattr(getattr(env, "unwrapped", None), "P", None)
    if outcomes is None:
        raise InputError(
            f"{env} has no transition table (env.unwrapped.P); for an environment with "
            "continuous states, use recover_from_simulator"
        )
    shape = len(outcomes), len(outcomes[0])
    rows = [(s, a, *outcome) for s, a in np.ndindex(shape) for outcome in outcomes[s][a]]
    return shape, np.array(rows, dtype=float)
