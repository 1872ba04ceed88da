"""Tables with numbers for each state, or for each state and action: features and rewards."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.arrays import Floats, Ints
from irl_opt.errors import InputError
from irl_opt.model.estimation import EstimatedMDP
from irl_opt.model.features import as_reward, paying
from irl_opt.model.labels import Labels
from irl_opt.model.log import ABSENT
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.tables.column import Column, first_repeat
from irl_opt.tables.header import NOTES, UNNAMED, Schema
from irl_opt.tables.labels import labels_of
from irl_opt.tables.numbers import numbers, readings
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.tables.text import heading

_CHOOSE = "remove the column if it is no feature, or list the features with columns= (--column)"


def read_features(
    source: Source,
    mdp: MDP,
    *,
    columns: Iterable[Hashable] | None = None,
    state: Hashable = None,
    action: Hashable = None,
) -> pd.DataFrame:
    """Read features from the table `state[,action],<one column each>`.

    A terminal state's value is collected once. In a table by state and action, its row may leave
    the action blank; without a row it is 0.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    mdp : MDP
        The model. An estimated one has only the states of its log, so rows of others are ignored.
    columns : list of column names, optional
        The features. By default every other column is one, except notes and row numbers.
    state, action : column name, optional
        The table's own names for these columns.

    Returns
    -------
    DataFrame
        A column for each feature, indexed by state or by (state, action).

    Raises
    ------
    InputError
        If a state or an allowed pair has no row or several, or a cell holds no number.
    """
    mdp = as_mdp(mdp, "read_features")
    names = [] if columns is None else Labels.of("feature", columns)
    named = {f"feature {name!r}": name for name in names}
    given = {"state": state, "action": action, **named}
    table = read_table(source, Schema("features", ("state",), ("action",), given, columns is None))
    rest = filter(_is_feature, table.rest if columns is None else ())
    if not (chosen := [*(table.columns[role] for role in named), *rest]):
        raise InputError(f"{table.name} has no feature; add a column of numbers for each")
    titles = pd.Index([column.title for column in chosen], tupleize_cols=False)
    if len(twice := titles[titles.map(str).duplicated()]):
        raise InputError(f"{table.name} has two columns called {twice[0]!r}; rename one")
    advice = f"; give each category a column of 0 and 1, {_CHOOSE}"
    return _by_key(table, mdp, chosen, advice).set_axis(titles, axis=1)


def read_reward(source: Source, mdp: MDP, **names: Hashable) -> Floats:
    """The table `state[,action],reward` as S or S×A. `names` are its own for those columns."""
    mdp = as_mdp(mdp, "read_reward")
    table = read_table(source, Schema("reward", ("state", "reward"), ("action",), names))
    values = _by_key(table, mdp, [table.columns["reward"]])[0]
    return as_reward(mdp, values, table.name) if "action" in table.columns else np.array(values)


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
    raise column.error(np.argmax(codes >= 0), f"stands in a column with no name; {_CHOOSE}")


def _by_key(table: Table, mdp: MDP, columns: list[Column], advice: str = "") -> pd.DataFrame:
    """A row of numbers for each state, or for each allowed pair and each given terminal one."""
    here = table.columns["state"]
    rows: Ints = np.arange(len(here.line))
    unseen = []
    if isinstance(mdp, EstimatedMDP):
        # Every state of the model still needs its row, so a mistyped one does not go unnoticed.
        unseen = list(map(str, labels_of("state", here.filled())[0]))
        rows = rows[here.find(mdp.states) != ABSENT]
    keys, needed = here.select(rows).positions(mdp.states), np.ones(mdp.n_states, bool)
    if per_action := "action" in table.columns:
        rows, keys = _pairs(table.columns["action"], mdp, rows, keys)
        needed = mdp.allowed.ravel()

    def describe(key: Any) -> str:
        return mdp.pair(int(key)) if per_action else f"state {mdp.states[key]!r}"

    if repeat := first_repeat(keys):
        later, earlier = (here.place(rows[i]) for i in repeat)
        how = "remove one row" + ("" if per_action else ", or name the actions with action=")
        raise InputError(f"{later} repeats {describe(keys[repeat[0]])} of {earlier}; {how}")
    if (absent := np.setdiff1d(np.flatnonzero(needed), keys)).size:
        more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
        state = str(mdp.states[absent[0] // (mdp.n_actions if per_action else 1)])
        unseen = [x for x in unseen if mdp.states.find(x) is None]
        alike = [x for x in unseen if heading(x) == heading(state)]
        if alike := alike or get_close_matches(state, unseen[:5000]):
            more += f"; it has {alike[0]!r}, which the log does not"
        raise InputError(f"{table.name} has no row for {describe(absent[0])}{more}")
    # In a terminal state's row, what only actions pay may be left empty.
    given = np.tile(needed[keys], (len(columns), 1))
    given[:, ~needed[keys]] = [~x.select(rows[~needed[keys]]).holds("") for x in columns]
    values = np.zeros((len(columns), len(rows)))
    cells = (column.select(rows[filled]) for column, filled in zip(columns, given, strict=True))
    values[given] = np.concatenate(numbers(*cells, advice=advice))
    order = np.argsort(keys)
    index: Any = mdp.states.pandas
    if per_action:
        axes: Any = [index, mdp.actions.pandas], np.divmod(keys[order], mdp.n_actions)
        index = pd.MultiIndex(axes[0], axes[1], names=["state", "action"])
    return pd.DataFrame(values.T[order], index)


def _pairs(actions: Column, mdp: MDP, rows: Ints, state: Ints) -> tuple[Ints, Ints]:
    """The rows that count, and s·A + a of each. A terminal state's with no action is for all."""
    alone = mdp.terminal[state] & (actions.find(mdp.actions)[rows] == ABSENT)
    keys = state[~alone] * mdp.n_actions + actions.select(rows[~alone]).positions(mdp.actions)
    keys = np.append(keys, state[alone, None] * mdp.n_actions + np.arange(mdp.n_actions))
    rows = np.append(rows[~alone], rows[alone].repeat(mdp.n_actions))
    counted = paying(mdp).ravel()[keys]
    return rows[counted], keys[counted]
