"""An MDP from the transitions in a log, with the number of observations behind each row."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_discount
from irl_opt.model.labels.names import Labels, listing
from irl_opt.model.labels.parts import joined
from irl_opt.model.logs.log import ABSENT, Log
from irl_opt.model.mdp import MDP
from irl_opt.model.transitions import unstack
from irl_opt.numerics.arrays import Ints, Mask, Sparse, csr, entry_rows, selector
from irl_opt.runtime.memory import require_memory
from irl_opt.types import Discount

Pool: TypeAlias = (
    Mapping[Any, str] | Callable[[Any, Any], Hashable] | Iterable[Hashable] | Hashable | None
)
END = "(end)"
"""The terminal state of episodes that ended in no state, or in one where others went on."""
UNSEEN = {"error": "unseen", "disallow": "disallowed", "stay": "assumed to stay"}
MOST_SHIFTS = 5_000_000
"""The most transitions that an action may get when its changes are pooled over all states."""
BYTES_PER_TRANSITION = 100
"""At the peak, while an MDP is made from the counts and checked."""


class EstimatedMDP(MDP):
    """An MDP that records how many observations each of its rows was estimated from."""

    coverage: pd.DataFrame
    """See `coverage`."""


@dataclass(frozen=True, eq=False)
class _Tally:
    states: Labels
    actions: Labels
    terminal: Mask
    outcomes: Sparse
    """Counts of next states for each pair, after pooling."""
    table: pd.DataFrame
    """Indexed by s·A + a."""


def coverage(log: Log, *, pool: Pool = None) -> pd.DataFrame:
    """How much the log shows of each state and action.

    Parameters
    ----------
    log : Log
        The observed decisions and transitions.
    pool : optional
        As in `estimate_mdp`.

    Returns
    -------
    DataFrame
        For each state and action: its `decisions`, the `transitions` seen after them, the
        `evidence` (transitions after pooling), and the `source` of its dynamics: "observed",
        "pooled" or "unseen".
    """
    return _tally(log, pool).table.reset_index(drop=True)


def estimate_mdp(
    log: Log,
    discount: Discount,
    *,
    pool: Pool = None,
    unseen: str = "error",
) -> EstimatedMDP:
    """Transition probabilities as observed frequencies, over the states and actions of the log.

    Parameters
    ----------
    log : Log
        The observed decisions and transitions.
    discount : float or "average"
        As in `MDP`.
    pool : optional
        Which pairs share their dynamics. It names actions that lead to the same states from
        anywhere; or maps actions to "anywhere" or "shift" (the same change in a numbered state); or
        is a function of (state, action) whose equal values mark a pool, with None for no pool.
    unseen : {"error", "disallow", "stay"}
        What becomes of a pair that has no transition even after pooling.

    Returns
    -------
    EstimatedMDP
        An `MDP` that also has the table of `coverage`, as ``.coverage``.

    Raises
    ------
    InputError
        If a pair has no transition and `unseen` does not settle it.
    TooLargeError
        If the pooled model needs more memory than the process may have.
    """
    as_discount(discount)
    if unseen not in list(UNSEEN):
        raise InputError(f"unseen must be one of {', '.join(map(repr, UNSEEN))}, not {unseen!r}")
    tally = _tally(log, pool)
    table, n_states, n_actions = tally.table, len(tally.states), len(tally.actions)
    empty = table.index[table["evidence"] == 0].to_numpy()
    allowed = np.repeat(~tally.terminal[:, None], n_actions, axis=1)
    if unseen == "error" and len(empty):
        _refuse(tally, empty, "disallow or stay")
    elif unseen == "disallow":
        allowed.flat[empty] = False
        needed = (table.loc[empty, "decisions"] > 0) | ~allowed[empty // n_actions].any(axis=1)
        if needed.any():
            _refuse(tally, empty[needed], "stay (they were taken, or their state has no other)")
    staying = sparse.coo_array(
        (np.ones(len(empty)), (empty, empty // n_actions)), tally.outcomes.shape
    )
    matrix = csr(tally.outcomes + staying)
    matrix.data /= matrix.sum(axis=1)[entry_rows(matrix)]
    mdp = EstimatedMDP(
        unstack(matrix),
        discount,
        states=tally.states,
        actions=tally.actions,
        allowed=allowed,
        terminal=tally.terminal,
        start=np.pad(log.start(), (0, n_states - len(log.states))),
    )
    table.loc[empty, "source"] = UNSEEN[unseen]
    mdp._set(coverage=table.reset_index(drop=True))
    return mdp


def _refuse(tally: _Tally, pairs: Ints, choices: str) -> None:
    lines = []
    state, action = np.divmod(pairs, len(tally.actions))
    for a in pd.unique(action)[:6]:
        states = listing(tally.states.pick(state[action == a]))
        lines.append(f"\n  - {tally.actions[a]!r} in state {states}")
    raise InputError(
        f"the log shows no outcome for {len(pairs):,} of its pairs of state and action:"
        f"{''.join(lines)}\nUse pool to say which pairs share their dynamics, such as an action "
        f"that leads to the same states from anywhere, or set unseen to {choices}"
    )


def _tally(log: Log, pool: Pool) -> _Tally:
    if not isinstance(log, Log):
        raise InputError(f"this takes a Log, not a {type(log).__name__}; read_log makes one")
    taken = log.counts()
    if not taken.any():
        raise InputError("the log has no actions; name the column that holds them")
    states, terminal, reached = _endings(log, taken.sum(axis=1) > 0)
    n_states, n_actions = len(states), len(log.actions)
    n_pairs = n_states * n_actions
    known = log.acted & (reached != ABSENT) & (log.weight > 0)
    pair, reached = log.pairs[known], reached[known]
    times = log.weight[known].astype(float)
    seen = csr(sparse.coo_array((times, (pair, reached)), (n_pairs, n_states)))

    acting = np.flatnonzero(np.repeat(~terminal, n_actions))
    group, shifting = _pools(pool, states, log.actions, acting)
    members = selector(group, int(group.max()) + 1)
    pooled = csr(members.T @ seen)
    # Every member of a pool gets a row with all of the pool's next states.
    entries = int(np.diff(pooled.indptr)[group].sum(dtype=np.int64))
    require_memory(
        BYTES_PER_TRANSITION * entries,
        f"the pooled model, with {entries:,} transition probabilities,",
        "Make the pools smaller, put the states into wider bins, or use more memory",
    )
    outcomes = csr(members @ pooled)
    for action in shifting:
        outcomes = _shifted(outcomes, action, states, terminal, log.actions)
    own, evidence = (
        np.asarray(m.sum(axis=1)).round(9).astype(taken.dtype)[acting] for m in (seen, outcomes)
    )
    s, a = np.divmod(acting, n_actions)
    columns = {
        **states.columns(s),
        "action": log.actions.pandas[a],
        "decisions": taken[s, a],
        "transitions": own,
        "evidence": evidence,
        "source": np.select([evidence == 0, evidence > own], ["unseen", "pooled"], "observed"),
    }
    return _Tally(states, log.actions, terminal, outcomes, pd.DataFrame(columns, acting))


def _endings(log: Log, acted: Mask) -> tuple[Labels, Mask, Ints]:
    """The states, which of them are terminal, and each row's next state.

    A state is terminal if an episode ended there and nobody `acted` in it. A transition that ended
    its episode in any other state, or in an unknown one, leads to the added state `END`.
    """
    final = log.terminated & ~log.acted
    before_final = np.roll(final, -1) & (np.roll(log.time, -1) == log.time + 1)
    ending = (log.terminated & log.acted) | before_final
    terminal = np.zeros(len(log.states), bool)
    terminal[log.state[final]] = True
    terminal[log.next_state[ending & (log.next_state != ABSENT)]] = True
    terminal &= ~acted
    to_end = ending & ((log.next_state == ABSENT) | ~terminal[log.next_state])
    if not to_end.any():
        return log.states, terminal, log.next_state
    levels = [Labels.of(level.kind, [*level, END]) for level in log.states.levels]
    codes = [
        np.append(x, len(level) - 1) for level, x in zip(levels, log.states.codes, strict=True)
    ]
    states = joined(levels, codes)
    return states, np.append(terminal, True), np.where(to_end, len(terminal), log.next_state)


def _pools(pool: Pool, states: Labels, actions: Labels, acting: Ints) -> tuple[Ints, list[int]]:
    """A number for each pair, equal within a pool, and the actions that shift."""
    n_pairs = len(states) * len(actions)
    group, (s, a) = np.arange(n_pairs), np.divmod(acting, len(actions))
    if callable(pool):
        keys = pd.Series(list(map(pool, states.pick(s), actions.pick(a))), dtype=object)
        codes = pd.factorize(keys)[0]
        group[acting[codes >= 0]] = n_pairs + codes[codes >= 0]
        return group, []
    if not isinstance(pool, Mapping):
        named: Any = [] if pool is None else [pool] if actions.is_one(pool) else pool
        pool = {actions[i]: "anywhere" for i in actions.positions(named, "pool")}
    shifting = []
    for i, rule in zip(actions.positions(pool, "pool", distinct=True), pool.values(), strict=True):
        if rule == "anywhere":
            group[acting[a == i]] = n_pairs + i
        elif rule == "shift":
            shifting.append(int(i))
        else:
            raise InputError(f"pool {actions[i]!r} by 'anywhere' or by 'shift', not by {rule!r}")
    return group, shifting


def _shifted(
    outcomes: Sparse, action: int, states: Labels, terminal: Mask, actions: Labels
) -> Sparse:
    """Apply each change that the action made anywhere to every state, rounded to the nearest."""
    live = np.flatnonzero(~terminal)
    level = np.zeros(len(states))
    level[live] = pd.to_numeric(pd.Series(states.pick(live)).astype(str), errors="coerce")
    if not np.isfinite(level).all():
        s = np.flatnonzero(~np.isfinite(level))[0]
        raise InputError(
            f"to pool {actions[action]!r} by 'shift', states must be numbers, but one is "
            f"{states[s]!r}"
        )
    live = live[np.argsort(level[live])]
    entries = outcomes.tocoo()
    own = entries.row % len(actions) == action
    source, target = entries.row[own] // len(actions), entries.col[own]
    # A move to a terminal state is not shifted: it has the same target from every state.
    change = np.where(terminal[target], 0.0, level[target] - level[source]).round(9)
    kinds = np.column_stack([change, np.where(terminal[target], target, ABSENT)])
    kinds, kind = np.unique(kinds, axis=0, return_inverse=True)
    if len(kinds) * len(live) > MOST_SHIFTS:
        raise InputError(
            f"{actions[action]!r} changes {len(live):,} states in {len(kinds):,} different ways, "
            "which is too many to pool by 'shift'; put the states into wider bins"
        )
    midpoints = (level[live][1:] + level[live][:-1]) / 2
    landing = live[np.searchsorted(midpoints, level[live, None] + kinds[:, 0])]
    landing = np.where(kinds[:, 1] == ABSENT, landing, kinds[:, 1].astype(int))
    rows = np.r_[entries.row[~own], np.repeat(live * len(actions) + action, len(kinds))]
    counts = np.r_[
        entries.data[~own], np.tile(np.bincount(kind.ravel(), entries.data[own]), len(live))
    ]
    return csr(
        sparse.coo_array(
            (counts, (rows, np.r_[entries.col[~own], landing.ravel()])), outcomes.shape
        )
    )
