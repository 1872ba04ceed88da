"""Running a policy in a finite MDP."""

from collections.abc import Callable
from typing import Any

import numpy as np

from irl_opt.arrays import Ints, Sparse, count, csr
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels
from irl_opt.model.log import ABSENT, Log
from irl_opt.model.mdp import MDP
from irl_opt.model.policy import as_policy

MOST_ROWS = 50_000_000


def sample_log(
    mdp: MDP, policy: Any, *, episodes: int, steps: int, seed: int | np.random.Generator = 0
) -> Log:
    """Episodes from the MDP's start. Each ends in a terminal state or is cut off after `steps`.

    There is one row for each decision, with the state that it led to.
    """
    episodes, steps = count(episodes, "episodes"), count(steps, "steps")
    if (episodes if mdp.terminal.any() else episodes * steps) > MOST_ROWS:
        raise _too_many(episodes, steps)
    if not isinstance(seed, np.random.Generator):
        seed = count(seed, "the seed", least=0)
    rng = np.random.default_rng(seed)
    act, move = _drawer(csr(as_policy(mdp, policy)), rng), _drawer(mdp.matrix, rng)
    episode = np.arange(episodes)
    state = _drawer(csr(mdp.start[None]), rng)(np.zeros(episodes, np.intp))
    over = mdp.terminal[state]
    absent = np.full(over.sum(), ABSENT)
    parts = [(episode[over], np.zeros_like(absent), state[over], absent, absent)]
    n_rows = 0
    for time in range(steps):
        going = ~mdp.terminal[state]
        episode, state = episode[going], state[going]
        if not len(state):
            break
        if (n_rows := n_rows + len(state)) > MOST_ROWS:
            raise _too_many(episodes, steps)
        action = act(state)
        reached = move(state * mdp.n_actions + action)
        parts.append((episode, np.full(len(state), time), state, action, reached))
        state = reached
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    episode, clock, state, action, reached = (column[order] for column in columns)
    return Log(
        Labels.of("episode", None, episodes),
        mdp.states,
        mdp.actions,
        episode,
        state,
        action,
        clock,
        next_state=reached,
        terminated=(reached == ABSENT) | mdp.terminal[reached],
        line=np.arange(len(state)),
        source="",
    )


def _drawer(table: Sparse, rng: np.random.Generator) -> Callable[[Ints], Ints]:
    """A function that draws one column from each of the given rows of probabilities."""
    edges = np.append(0.0, table.data.cumsum())

    def draw(rows: Ints) -> Ints:
        first, end = table.indptr[rows], table.indptr[rows + 1]
        entry = np.searchsorted(edges, edges[first] + rng.random(len(rows)), side="right") - 1
        return np.asarray(table.indices[np.minimum(entry, end - 1)], np.intp)

    return draw


def _too_many(episodes: int, steps: int) -> InputError:
    return InputError(
        f"{episodes:,} episodes of {steps:,} steps pass the limit of {MOST_ROWS:,} rows in a log"
    )
