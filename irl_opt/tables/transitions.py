"""The long table of transitions, in and out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.arrays import Floats, Ints, Mask, csr, entry_rows
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels, is_labelled
from irl_opt.model.mdp import MDP, as_discount
from irl_opt.model.probability import ROUNDING, normalised
from irl_opt.model.transitions import unstack
from irl_opt.tables.column import Column, repeats
from irl_opt.tables.header import Schema
from irl_opt.tables.labels import labels_of
from irl_opt.tables.numbers import probabilities
from irl_opt.tables.reader import Source, read_table

MOST_PAIRS = 50_000_000
"""States × actions. An MDP holds arrays of that size, however few pairs have a row."""


def read_mdp(source: Source, discount: float, *, start: Any = None, terminal: Any = None) -> MDP:
    """An MDP from the table `state,action,next_state,probability`.

    A state with no row of its own is terminal, and a pair with no row is not allowed. `terminal`
    names more terminal states. `start` names one state or several equally likely ones, or maps
    states to probabilities.
    """
    as_discount(discount)
    schema = Schema("transitions", ("state", "action", "next_state", "probability"))
    table = read_table(source, schema)
    here, taken, there = (table.columns[role].filled() for role in schema.required[:3])
    probability = probabilities(table.columns["probability"])
    states, (state, successor) = labels_of("state", here, there)
    actions, (action,) = labels_of("action", taken)
    n_states, n_actions = len(states), len(actions)
    if n_states * n_actions > MOST_PAIRS:
        raise InputError(
            f"{table.name} has {n_states:,} states and {n_actions:,} actions, which is more than "
            f"{MOST_PAIRS:,} pairs; use the same few action labels in every state"
        )
    pair = state * n_actions + action
    allowed = np.bincount(pair, minlength=n_states * n_actions).reshape(n_states, n_actions) > 0
    ended = np.asarray(~allowed.any(axis=1))
    ended[_named(states, terminal, "terminal")] = True
    allowed[ended] = False

    def describe(row: int) -> str:
        s, a = divmod(row, n_actions)
        return (
            f"{here.place(np.argmax(pair == row))}: the probabilities of state {states[s]!r}, "
            f"action {actions[a]!r}"
        )

    matrix = csr(sparse.coo_array((probability, (pair, successor)), (allowed.size, n_states)))
    if matrix.nnz < len(pair):
        _check_repeats(there, pair, pair * n_states + successor, probability, ended[state])
    normalised(matrix, allowed.ravel(), describe)  # As the MDP will, but this names the line.
    if start is not None and not is_labelled(start):
        chosen = np.unique(_named(states, start, "start"))
        start = {states[s]: 1 / len(chosen) for s in chosen}
    return MDP(
        unstack(matrix),
        discount,
        states=states,
        actions=actions,
        allowed=allowed,
        terminal=ended,
        start=start,
    )


def _named(states: Labels, labels: Any, what: str) -> Ints:
    """The positions of one label or of several."""
    if labels is None:
        return np.empty(0, np.intp)
    if is_labelled(labels) and all(isinstance(x, bool | np.bool_) for _, x in labels.items()):
        labels = [label for label, chosen in labels.items() if chosen]
    labels = [labels] if states.is_one(labels) else list(labels)
    if any(isinstance(label, bool | np.bool_) for label in labels):
        raise InputError(
            f"{what} must name states by their labels; a table has no order for a mask"
        )
    return states.positions(labels, what)


def _check_repeats(
    there: Column, pair: Ints, keys: Ints, probability: Floats, ignored: Mask
) -> None:
    """Two outcomes may lead to one state, but only if the pair needs both to sum to 1."""
    again = pd.Index(keys).duplicated()
    error = np.abs(np.bincount(pair, probability) - 1)
    error_without = np.abs(np.bincount(pair, probability * ~again) - 1)
    rows = np.flatnonzero(((error > ROUNDING) | (error > error_without))[pair] & ~ignored)
    for row, earlier in repeats(keys[rows]):
        raise there.error(
            rows[row],
            f"repeats the transition of {there.place(rows[earlier])}, and with both the "
            "probabilities do not sum to 1; remove one",
        )


def transitions_frame(mdp: MDP) -> pd.DataFrame:
    """The table that `read_mdp` takes. It omits a terminal state that nothing leads to."""
    frame = mdp.pair_frame(entry_rows(mdp.matrix))
    return frame.assign(
        next_state=mdp.states.pandas[mdp.matrix.indices], probability=mdp.matrix.data
    )
