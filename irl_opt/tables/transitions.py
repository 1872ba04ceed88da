"""The long table of transitions, in and out."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.arrays import Floats, Ints, Mask, entry_rows
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels, is_labelled
from irl_opt.model.mdp import MDP, as_discount
from irl_opt.model.probability import ROUNDING, normalised
from irl_opt.model.transitions import unstack
from irl_opt.tables.column import Column, first_repeat
from irl_opt.tables.header import Schema
from irl_opt.tables.labels import check_typos, labels_of
from irl_opt.tables.lookalikes import check_arrivals, check_totals
from irl_opt.tables.numbers import probabilities
from irl_opt.tables.reader import Source, read_table
from irl_opt.types import StatesLike

MOST_PAIRS = 50_000_000
"""States × actions. An MDP holds arrays of that size, however few pairs have a row."""


def read_mdp(
    source: Source,
    discount: float,
    *,
    start: StatesLike | None = None,
    terminal: StatesLike | None = None,
    state: Hashable = None,
    action: Hashable = None,
    next_state: Hashable = None,
    probability: Hashable = None,
) -> MDP:
    """Read an MDP from the table `state,action,next_state,probability`.

    A state with no row of its own is terminal, and a pair with no row is not allowed.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    discount : float
        As for `MDP`.
    start : StatesLike, optional
        One state, several equally likely ones, or a mapping of states to probabilities.
    terminal : StatesLike, optional
        States that are terminal whether or not they have rows.
    state, action, next_state, probability : column name, optional
        The table's own names for these columns.

    Returns
    -------
    MDP
        States or actions that are all whole numbers stand in numeric order, and others as they
        first appear.

    Raises
    ------
    InputError
        With the line, if probabilities miss 1 by more than their rounding, a terminal state looks
        mistyped, or the table is at fault in another way.
    """
    as_discount(discount)
    given = {"state": state, "action": action, "next_state": next_state, "probability": probability}
    table = read_table(source, Schema("transitions", tuple(given), (), given))
    check_totals(table)
    here, taken, there = (table.columns[role].filled() for role in list(given)[:3])
    chance = probabilities(table.columns["probability"])
    states, (origin, successor) = labels_of("state", here, there)
    actions, (choice,) = labels_of("action", taken)
    n_states, n_actions = len(states), len(actions)
    if n_states * n_actions > MOST_PAIRS:
        raise InputError(
            f"{table.name} has {n_states:,} states and {n_actions:,} actions, which is more than "
            f"{MOST_PAIRS:,} pairs; use the same few action labels in every state"
        )
    pair = origin * n_actions + choice
    sizes = np.bincount(pair, minlength=n_states * n_actions)
    allowed = sizes.reshape(n_states, n_actions) > 0
    acting = np.asarray(allowed.any(axis=1))
    named = np.isin(np.arange(n_states), _named(states, terminal, "terminal"))
    check_typos(there, states, acting, ~acting & ~named)
    ended = ~acting | named
    allowed[ended] = False
    if terminal is None:
        check_arrivals(table, ended[successor])

    def describe(row: int) -> str:
        s, a = divmod(row, n_actions)
        place = here.place(np.argmax(pair == row))
        return f"{place}: the probabilities of state {states[s]!r}, action {actions[a]!r}"

    _check_repeats(there, pair, pair * n_states + successor, chance, ended[origin])
    # One entry for each row, zeros and repeats included, since each of them may have been rounded.
    order = np.argsort(pair, kind="stable")
    entries = chance[order], successor[order], np.append(0, np.cumsum(sizes))
    written = sparse.csr_array(entries, (sizes.size, n_states))
    advice = "; leave out the rows of an action that is not allowed"
    matrix = normalised(written, allowed.ravel(), describe, advice)
    if start is not None and not is_labelled(start):
        chosen = np.unique(_named(states, start, "start"))
        start = {states[s]: 1 / len(chosen) for s in chosen}
    parts: dict[str, Any] = {"allowed": allowed, "terminal": ended, "start": start}
    return MDP(unstack(matrix), discount, states=states, actions=actions, **parts)


def _named(states: Labels, labels: Any, what: str) -> Ints:
    """The positions of one label or of several."""
    if is_labelled(labels) and all(isinstance(x, bool | np.bool_) for _, x in labels.items()):
        labels = [label for label, chosen in labels.items() if chosen]
    labels = [] if labels is None else [labels] if states.is_one(labels) else list(labels)
    if any(isinstance(label, bool | np.bool_) for label in labels):
        raise InputError(f"{what} must name states by their labels, not by a mask")
    return states.positions(labels, what)


def _check_repeats(there: Column, pair: Ints, keys: Ints, chance: Floats, ignored: Mask) -> None:
    """Two outcomes may lead to one state, but only if the pair needs both to sum to 1."""
    again = pd.Index(keys).duplicated()
    error = np.abs(np.bincount(pair, chance) - 1)
    error_without = np.abs(np.bincount(pair, chance * ~again) - 1)
    rows = np.flatnonzero(((error > ROUNDING) | (error > error_without))[pair] & ~ignored)
    if repeat := first_repeat(keys[rows]):
        row, earlier = rows[list(repeat)]
        problem = "with both the probabilities do not sum to 1; remove one"
        raise there.error(row, f"repeats the transition of {there.place(earlier)}, and {problem}")


def transitions_frame(mdp: MDP) -> pd.DataFrame:
    """The table that `read_mdp` takes.

    Parameters
    ----------
    mdp : MDP
        The model.

    Returns
    -------
    DataFrame
        `state,action,next_state,probability`. It omits a terminal state that nothing leads to.
    """
    frame, successor = mdp.pair_frame(entry_rows(mdp.matrix)), mdp.matrix.indices
    return frame.assign(next_state=mdp.states.pandas[successor], probability=mdp.matrix.data)
