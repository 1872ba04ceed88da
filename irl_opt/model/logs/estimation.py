"""An MDP from the transitions in a log, with the number of observations behind each row."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_discount
from irl_opt.model.evidence import MoveCounts
from irl_opt.model.labels.names import Labels, listing
from irl_opt.model.labels.parts import joined
from irl_opt.model.logs.log import ABSENT, Log
from irl_opt.model.mdp import MDP
from irl_opt.model.transitions import unstack
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, entry_rows, selector
from irl_opt.runtime.call import as_call
from irl_opt.runtime.memory import require_memory
from irl_opt.types import Discount

Pool: TypeAlias = (
    Mapping[Any, str] | Callable[[Any, Any], Hashable] | Iterable[Hashable] | Hashable | None
)
END = "(end)"
"""The terminal state of episodes that ended in no state, or in one where others went on."""
UNSEEN = {"error": "unseen", "disallow": "disallowed", "stay": "assumed to stay"}
FEW_TRANSITIONS = 5
"""A pair that rests on fewer has probably not shown all its outcomes."""
MOST_SHIFTS = 5_000_000
"""The most transitions that an action may get when its changes are pooled over all states."""
BYTES_PER_TRANSITION = 160
"""At the peak, while an MDP is made from the counts and checked."""


@dataclass(frozen=True, eq=False, init=False, repr=False)
class EstimatedMDP(MDP):
    """An MDP that records how many observations each of its rows was estimated from."""

    coverage: pd.DataFrame = field(kw_only=True)
    """See `coverage`."""


class _Outcomes(NamedTuple):
    """The outcomes of some pools, and the moves that each stands for in every pair of its pool."""

    counts: Floats
    pool: Ints
    outcome: Ints
    """Of each move, whose pair and next state follow."""
    pair: Ints
    reached: Ints

    def joined(self, other: _Outcomes) -> _Outcomes:
        other = other._replace(outcome=other.outcome + len(self.counts))
        return _Outcomes(*(np.r_[x, y] for x, y in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class _Tally:
    states: Labels
    actions: Labels
    terminal: Mask
    seen: Sparse
    """Counts of next states for each pair."""
    variances: Sparse
    """Of those counts."""
    outcomes: _Outcomes
    pooled: Sparse
    """The counts after pooling."""
    table: pd.DataFrame
    """Indexed by s·A + a."""


@as_call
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


@as_call
def estimate_mdp(
    log: Log,
    discount: Discount,
    *,
    pool: Pool = None,
    unseen: str = "error",
) -> EstimatedMDP:
    """Transition probabilities as observed frequencies, over the states and actions of the log.

    The model keeps the counts, from which `fit` estimates its transitions along with the weights.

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
        (np.ones(len(empty)), (empty, empty // n_actions)), tally.pooled.shape
    )
    matrix = csr(tally.pooled + staying)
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
    mdp._set(coverage=table.reset_index(drop=True), evidence=_evidence(tally, mdp.matrix))
    return mdp


def _evidence(tally: _Tally, matrix: Sparse) -> MoveCounts | None:
    """The counts of the pools with several outcomes, placed in the model's matrix."""
    found, n_states, rows = tally.outcomes, matrix.shape[1], entry_rows(matrix)
    if not len(kept := np.flatnonzero(np.bincount(found.pool)[found.pool] > 1)):
        return None
    keys = found.pair.astype(np.int64) * n_states + found.reached
    entry = np.searchsorted(rows * n_states + matrix.indices, keys)
    moves = np.ones(len(entry)), (entry, found.outcome)
    placing = csr(csr(sparse.coo_array(moves, (matrix.nnz, len(found.pool))))[:, kept])
    seen = np.column_stack([x[rows, matrix.indices] for x in (tally.seen, tally.variances)])
    causes = np.diff(placing.indptr)
    own = placing.T @ (seen * (causes == 1)[:, None])
    # A shift that shows only where others land on the same state gets half a move of its own, so
    # that its likeliest probability is above 0.
    least = seen[seen[:, 0] > 0].min(axis=0)
    own[own[:, 0] == 0] = least / 2
    shared = np.flatnonzero((causes > 1) & (seen[:, 0] > 0))
    explains = csr(sparse.vstack([sparse.eye_array(len(kept)), placing[shared]]))
    pool, counts = np.unique(found.pool[kept], return_inverse=True)[1], found.counts[kept]
    frequencies = counts / np.bincount(pool, counts)[pool]
    return MoveCounts(frequencies, pool, placing, explains, *np.vstack([own, seen[shared]]).T)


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
    # A whole weight counts repeats, and a fractional one multiplies a single observation.
    seen, variances = (
        csr(sparse.coo_array((x, (pair, reached)), (n_pairs, n_states)))
        for x in (times, times**2 if log.weight.dtype.kind == "f" else times)
    )

    acting = np.flatnonzero(np.repeat(~terminal, n_actions))
    group, shifting = _pools(pool, states, log.actions, acting)
    by_state = ~np.isin(np.arange(n_pairs) % n_actions, shifting)
    pooled = csr(selector(group, int(group.max()) + 1, by_state).T @ seen)
    pooled.eliminate_zeros()
    # Every member of a pool gets a row with all of the pool's next states.
    entries = int(np.diff(pooled.indptr)[group].sum(dtype=np.int64))
    require_memory(
        BYTES_PER_TRANSITION * entries,
        f"the pooled model, with {entries:,} transition probabilities,",
        "Make the pools smaller, put the states into wider bins, or use more memory",
    )
    numbered = sparse.csr_array(
        (np.arange(pooled.nnz), pooled.indices, pooled.indptr), pooled.shape
    )
    moves = numbered[group].tocoo()
    outcomes = _Outcomes(pooled.data, entry_rows(pooled), moves.data, moves.row, moves.col)
    for action in shifting:
        outcomes = outcomes.joined(_shifts(seen, action, states, terminal, log.actions))
    places = outcomes.pair, outcomes.reached
    pooled = csr(sparse.coo_array((outcomes.counts[outcomes.outcome], places), seen.shape))
    own, evidence = (
        np.asarray(m.sum(axis=1)).round(9).astype(taken.dtype)[acting] for m in (seen, pooled)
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
    table = pd.DataFrame(columns, acting)
    return _Tally(states, log.actions, terminal, seen, variances, outcomes, pooled, table)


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


def _shifts(
    seen: Sparse, action: int, states: Labels, terminal: Mask, actions: Labels
) -> _Outcomes:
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
    entries = seen.tocoo()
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
    return _Outcomes(
        np.bincount(kind.ravel(), entries.data[own]).astype(float),
        np.full(len(kinds), seen.shape[0] + action),
        np.tile(np.arange(len(kinds)), len(live)),
        np.repeat(live * len(actions) + action, len(kinds)),
        landing.ravel(),
    )
