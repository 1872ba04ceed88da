"""Running a policy in a finite MDP."""

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.names import Labels
from irl_opt.model.logs.log import ABSENT, MOST_ROWS, Log
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Ints, Sparse, csr
from irl_opt.runtime.arguments import count, generator
from irl_opt.runtime.call import as_call
from irl_opt.runtime.memory import require_memory
from irl_opt.types import PolicyLike

ROW_BYTES = 130
"""What drawing takes at its peak: each column in parts, joined, and in order."""


@as_call
def sample_log(
    mdp: MDP, policy: PolicyLike, *, episodes: int, steps: int, seed: int | np.random.Generator = 0
) -> Log:
    """Run a policy in an MDP, and record its decisions.

    Parameters
    ----------
    mdp : MDP
        The model. Episodes begin at its start.
    policy : PolicyLike
        What is done in each state.
    episodes : int
        How many to run.
    steps : int
        An episode that has not reached a terminal state after this many is cut off.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same answer.

    Returns
    -------
    Log
        With a row for each decision, and the state that it led to.

    Raises
    ------
    InputError
        If the policy does not fit the MDP, or the log would have more than 50 million rows.
    """
    mdp = as_mdp(mdp, "sample_log")
    episodes, steps = count(episodes, "episodes"), count(steps, "steps")
    if (least := episodes if mdp.terminal.any() else episodes * steps) > MOST_ROWS:
        raise _too_many(episodes, steps)
    require_memory(ROW_BYTES * least, f"a log of {least:,} rows", "Draw fewer episodes or steps")
    rng = seed if isinstance(seed, np.random.Generator) else generator(seed)
    act, move = Lottery(csr(as_policy(mdp, policy))), Lottery(mdp.matrix)
    episode = np.arange(episodes)
    state = Lottery(csr(mdp.start[None])).draw(np.zeros(episodes, np.intp), rng)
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
        action = act.draw(state, rng)
        reached = move.draw(state * mdp.n_actions + action, rng)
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
        weight=np.ones_like(state),
    )


class Lottery:
    """Draws one column from each of some rows of a table of probabilities."""

    def __init__(self, table: Sparse) -> None:
        self._table, self._edges = table, np.append(0.0, table.data.cumsum())

    def draw(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """Draw a column for each of these rows."""
        first, end = self._table.indptr[rows], self._table.indptr[rows + 1]
        marks = self._edges[first] + rng.random(len(rows))
        entries = np.minimum(np.searchsorted(self._edges, marks, side="right"), end) - 1
        return np.asarray(self._table.indices[entries], np.intp)


def _too_many(episodes: int, steps: int) -> InputError:
    return InputError(
        f"{episodes:,} episodes of {steps:,} steps pass the limit of {MOST_ROWS:,} rows in a log"
    )
