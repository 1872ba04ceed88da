"""Columns of numbers by state, by state and action, or by transition: features and rewards."""

from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import ABSENT, Labels, index_of
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.parts import NEXT, numbered
from irl_opt.model.logs.estimation import EstimatedMDP
from irl_opt.model.mdp import MDP
from irl_opt.model.moves import averaged
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.tables.column import Column, first_repeat
from irl_opt.tables.keys import lacking, parts_of, states_in
from irl_opt.tables.labels import labels_of, states_of
from irl_opt.tables.links import link_rows, with_nodes
from irl_opt.tables.numbers import numbers
from irl_opt.tables.reader import Table
from irl_opt.tables.text import heading


def values_by_key(table: Table, mdp: MDP, columns: list[Column], advice: str = "") -> pd.DataFrame:
    """The numbers in `columns`, indexed by the model's labels for the table's own keys.

    An estimated model has only the states of its log, so rows of other states are ignored. Each of
    its own still needs a row, so a mistyped one does not go unnoticed.
    """
    table = with_nodes(table, mdp)
    strict = not isinstance(mdp, EstimatedMDP)
    if not strict:
        states_of(table.states, table.next_states)  # It refuses near twins of a label.
    if any(table.next_states):
        return _by_transition(table, mdp, columns, advice, strict)
    view, state = states_in(table, mdp, strict=strict)
    rows: Ints = np.flatnonzero(state != ABSENT)
    state, action, needed = state[rows], np.zeros_like(rows), np.ones((view.n_states, 1), bool)
    if per_action := "action" in table.columns:
        rows, state, action = _pairs(table, mdp, view, rows, state)
        needed = np.column_stack([view.allowed, np.zeros(view.n_states, bool)])
    keys = state * needed.shape[1] + action

    def describe(key: Any) -> str:
        s, a = divmod(int(key), needed.shape[1])
        return (
            view.pair(s * view.n_actions + a)
            if per_action and a < view.n_actions
            else view.state(s)
        )

    if repeat := first_repeat(keys):
        later, earlier = (table.columns["state"].place(rows[i]) for i in repeat)
        how = "remove one row" + ("" if per_action else ", or name the actions with action=")
        how += lacking(view, mdp)
        raise InputError(f"{later} repeats {describe(keys[repeat[0]])} of {earlier}; {how}")
    if (absent := np.setdiff1d(np.flatnonzero(needed), keys)).size:
        more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
        more += "" if strict else _near_miss(table, view, absent[0] // needed.shape[1])
        raise InputError(f"{table.name} has no row for {describe(absent[0])}{more}")
    values, order = _numbers(columns, rows, needed.ravel()[keys], advice), np.argsort(keys)
    levels = view.states.columns(state[order])
    if per_action:
        levels |= _or_blank(view.actions).columns(action[order])
    return pd.DataFrame(values[order], index_of(levels))


def _pairs(table: Table, mdp: MDP, view: Pairs, rows: Ints, state: Ints) -> tuple[Ints, Ints, Ints]:
    """The rows that count, with the state and the action of each.

    A terminal state's row with no action is for all of them. Where only some of the states that a
    row stands for are terminal, it keeps the action A, which is none.
    """
    actions, n = table.columns["action"].select(rows), view.n_actions
    may_end = np.zeros(view.n_states, bool)
    may_end[mdp.over(view.states.parts)[1][mdp.terminal]] = True
    alone = view.terminal[state] & (actions.find(view.actions) == ABSENT)
    final = may_end[state] & ~view.terminal[state] & actions.holds("")
    named = ~alone & ~final
    action = actions.select(named).positions(view.actions)
    counted = view.allowed[state[named], action] | view.terminal[state[named]]
    at = np.r_[
        np.flatnonzero(named)[counted], np.flatnonzero(final), np.flatnonzero(alone).repeat(n)
    ]
    action = np.r_[action[counted], np.full(final.sum(), n), np.tile(np.arange(n), alone.sum())]
    return rows[at], state[at], action


def _by_transition(
    table: Table, mdp: MDP, columns: list[Column], advice: str, strict: bool
) -> pd.DataFrame:
    if (parts := parts_of(table, mdp)) is None:
        raise InputError(f"{table.name} has next states, so it needs a column for each part")
    levels = [mdp.states.part(part)[0] for part in parts]
    keys = {x.kind: (x, own.filled()) for x, own in zip(levels, table.states, strict=True)}
    if "action" in table.columns:
        keys["action"] = mdp.actions, table.columns["action"]
    ahead = zip(levels, table.next_states, strict=True)
    keys |= {NEXT + x.kind: (x, own) for x, own in ahead if own is not None}
    # A row with no next state is what a terminal state pays.
    moving = ~np.all([own.holds("") for own in table.next_states if own is not None], axis=0)
    known, codes = np.ones(len(moving), bool), {}
    for name, (labels, column) in keys.items():
        given = moving | ~column.holds("")
        if strict:
            column.select(given).positions(labels)
        codes[name] = column.find(labels)
        known &= (codes[name] != ABSENT) | ~given
    if mdp.links is not None and "action" not in keys and "next_state" in keys:
        rows, codes, ids = link_rows(table, mdp.links, codes)
    else:
        rows = np.flatnonzero(known)
        codes, ids = {name: x[rows] for name, x in codes.items()}, np.full(len(rows), "")
    if repeat := first_repeat(numbered([*codes.values(), pd.factorize(ids)[0]])[0]):
        later, earlier = (table.columns["state"].place(rows[i]) for i in repeat)
        apart = "the actions with action=" if mdp.links is None else "the links' ids with link="
        how = "remove one row" + ("" if "action" in keys else f", or name {apart}")
        how += lacking(mdp.over(parts)[0], mdp)
        raise InputError(f"{later} repeats the transition of {earlier}; {how}")
    index: dict[str, Any] = {name: _or_blank(keys[name][0]).pandas[x] for name, x in codes.items()}
    index |= {LINK: ids} if (ids != "").any() else {}
    frame = pd.DataFrame(_numbers(columns, rows, moving[rows], advice), index_of(index))
    averaged(mdp, frame.iloc[:, :0], table.name)  # It refuses a transition that has no row.
    return frame


def _numbers(columns: list[Column], rows: Ints, needed: Mask, advice: str) -> Floats:
    """A row for each of `rows`. Where one is not `needed`, as in a terminal state, empty is 0."""
    given = np.tile(needed, (len(columns), 1))
    given[:, ~needed] = [~x.select(rows[~needed]).holds("") for x in columns]
    values = np.zeros((len(columns), len(rows)))
    cells = (column.select(rows[filled]) for column, filled in zip(columns, given, strict=True))
    values[given] = np.concatenate(numbers(*cells, advice=advice))
    return values.T


def _or_blank(labels: Labels) -> Labels:
    return Labels.distinct(labels.kind, (*labels, ""))


def _near_miss(table: Table, view: Pairs, absent: int) -> str:
    """For a message: a label that the table has and the model lacks, like the `absent` state."""
    if len(table.states) > 1:
        return ""
    state = str(view.states[absent])
    unseen = [str(x) for x in labels_of("state", *table.states)[0] if view.states.find(x) is None]
    alike = [x for x in unseen if heading(x) == heading(state)]
    alike = alike or get_close_matches(state, unseen[:5000])
    return f"; it has {alike[0]!r}, which the log does not" if alike else ""
