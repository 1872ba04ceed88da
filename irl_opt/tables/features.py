"""Tables with numbers for each state, or for each state and action: features and rewards."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.arrays import Floats, Ints
from irl_opt.errors import InputError
from irl_opt.model.estimation import EstimatedMDP
from irl_opt.model.labels import Labels
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.tables.column import Column, repeats
from irl_opt.tables.header import NOTES, UNNAMED, Schema
from irl_opt.tables.labels import labels_of
from irl_opt.tables.numbers import numbers, readings
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.tables.text import heading

_CHOOSE = "remove the column if it is no feature, or list the features with columns= (--column)"


def read_features(
    source: Source, mdp: MDP, *, columns: Iterable[Hashable] | None = None
) -> pd.DataFrame:
    """Features from the table `state[,action],<one column each>`, by state or (state, action).

    Every other column is a feature, except notes and row numbers, unless `columns` lists them.
    An estimated MDP has only the states of its log, so there the rows of others are ignored.
    """
    mdp = as_mdp(mdp, "read_features")
    names = [] if columns is None else Labels.of("feature", columns)
    named = {f"feature {name!r}": name for name in names}
    table = read_table(source, Schema("features", ("state",), ("action",), named, columns is None))
    chosen = [table.columns[role] for role in named] or list(filter(_is_feature, table.rest))
    if not chosen:
        raise InputError(f"{table.name} has no feature; add a column of numbers for each")
    titles = [column.title for column in chosen]
    for i in np.flatnonzero(pd.Index(map(str, titles)).duplicated())[:1]:
        raise InputError(f"{table.name} has two columns called {titles[i]!r}; rename one")
    advice = f"; give each category a column of 0 and 1, {_CHOOSE}"
    keys, values = _by_key(table, mdp, chosen, advice)
    index = mdp.states.pandas
    if "action" in table.columns:
        index = pd.MultiIndex.from_frame(mdp.pair_frame(keys))
    return pd.DataFrame(values, index, pd.Index(titles, tupleize_cols=False))


def read_reward(source: Source, mdp: MDP) -> Floats:
    """The table `state[,action],reward` as an array of shape S or S×A, in the MDP's order."""
    mdp = as_mdp(mdp, "read_reward")
    table = read_table(source, Schema("reward", ("state", "reward"), ("action",)))
    keys, values = _by_key(table, mdp, [table.columns["reward"]])
    reward = np.zeros(mdp.shape if "action" in table.columns else mdp.n_states)
    reward.flat[keys] = values[:, 0]
    return reward


def _is_feature(column: Column) -> bool:
    title = heading(column.title)
    if NOTES.fullmatch(title) or title in ("name", "names", "label", "labels"):
        numeric = column.coded[1] and not np.isnan(np.fmin(*readings(column))).any()
        # Notes have gaps. A gap among numbers called "label" is more likely a mistake.
        return bool(numeric and not (NOTES.fullmatch(title) and column.holds("").any()))
    if not UNNAMED.fullmatch(str(column.title)):
        return True
    codes, values = column.coded
    counted = [str(values[code]) for code in codes[codes >= 0]]
    if any(counted == [str(n + first) for n in range(len(counted))] for first in (0, 1)):
        return False  # Empty, or the row numbers that pandas and R write.
    raise column.error(column.first(0), f"stands in a column with no name; name it, {_CHOOSE}")


def _by_key(table: Table, mdp: MDP, columns: list[Column], advice: str = "") -> tuple[Ints, Floats]:
    """The states, or the allowed pairs s·A + a, in order, and a row of numbers for each."""
    here = table.columns["state"]
    rows, unseen = np.arange(len(here.line)), []
    if isinstance(mdp, EstimatedMDP):
        # Every state of the model still needs its row, so a mistyped one does not go unnoticed.
        labels, (codes,) = labels_of("state", here.filled())
        seen = np.array([mdp.states.find(label) is not None for label in labels])
        rows, unseen = rows[seen[codes]], list(map(str, labels.pick(np.flatnonzero(~seen))))
    keys, needed = here.select(rows).positions(mdp.states), np.ones(mdp.n_states, bool)
    if per_action := "action" in table.columns:
        rows, keys = rows[~mdp.terminal[keys]], keys[~mdp.terminal[keys]]
        action = table.columns["action"].select(rows).positions(mdp.actions)
        keys, needed = keys * mdp.n_actions + action, mdp.allowed.ravel()
        rows, keys = rows[needed[keys]], keys[needed[keys]]

    def describe(key: Any) -> str:
        return mdp.pair(int(key)) if per_action else f"state {mdp.states[key]!r}"

    for row, earlier in repeats(keys):
        raise InputError(
            f"{here.place(rows[row])} repeats {describe(keys[row])} of "
            f"{here.place(rows[earlier])}; remove one row"
            + ("" if per_action else ", or call the column of actions 'action'")
        )
    if (absent := np.setdiff1d(np.flatnonzero(needed), keys)).size:
        more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
        state = str(mdp.states[absent[0] // (mdp.n_actions if per_action else 1)])
        alike = [x for x in unseen if heading(x) == heading(state)]
        for other in (alike or get_close_matches(state, unseen[:5000]))[:1]:
            more += f"; it has {other!r}, which the log does not"
        raise InputError(f"{table.name} has no row for {describe(absent[0])}{more}")
    values = np.column_stack(numbers(*(column.select(rows) for column in columns), advice=advice))
    order = np.argsort(keys)
    return keys[order], values[order]
