"""A table of features, and which of its columns they are."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.names import Labels
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.runtime.call import as_call
from irl_opt.tables.column import Column
from irl_opt.tables.header import NOTES, UNNAMED, ColumnNames, Schema
from irl_opt.tables.keys import link_role
from irl_opt.tables.numbers import readings
from irl_opt.tables.reader import Source, read_table
from irl_opt.tables.text import heading
from irl_opt.tables.values import values_by_key

_CHOOSE = "remove the column if it is no feature, or list the features with columns= (--column)"


@as_call
def read_features(
    source: Source,
    mdp: MDP,
    *,
    columns: Iterable[Hashable] | None = None,
    state: ColumnNames = None,
    action: Hashable = None,
    next_state: ColumnNames = None,
    link: Hashable = None,
) -> pd.DataFrame:
    """Read features from the table `state[,action][,next_state],<one column each>`.

    A terminal state's value is collected once. In a table by state and action, its row may leave
    the action blank; without a row it is 0. Features that depend on the next state are averaged
    over the model's transitions where they are used. States with parts have a column for each, and
    a table that lacks one holds for all its values.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    mdp : MDP
        The model. An estimated one has only the states of its log, so rows of others are ignored.
    columns : list of column names, optional
        The features. By default every other column is one, except notes and row numbers.
    state, action, next_state : column name, optional
        The table's own names for these columns, with a list for states that have parts.
    link : column name, optional
        In a network, the ids that tell parallel links apart.

    Returns
    -------
    DataFrame
        A column for each feature, indexed by the table's parts of the state, its action and
        its parts of the next state, and by `link_id` where links are parallel.

    Raises
    ------
    InputError
        If a state, an allowed pair or a transition has no row or several, or a cell holds no
        number.
    """
    mdp = as_mdp(mdp, "read_features")
    names = [] if columns is None else Labels.of("feature", columns)
    named = {f"feature {name!r}": name for name in names}
    keys = {"action": action, "next_state": next_state, **link_role(mdp, link)}
    given = {"state": state, **keys, **named}
    schema = Schema("features", ("state",), (*keys,), given, columns is None, mdp.states.parts)
    table = read_table(source, schema)
    rest = [x for x in table.rest if mdp.links is None or heading(x.title) != "directed"]
    rest = list(filter(_is_feature, rest if columns is None else ()))
    if not (chosen := [*(table.columns[role] for role in named), *rest]):
        raise InputError(f"{table.name} has no feature; add a column of numbers for each")
    titles = pd.Index([column.title for column in chosen], tupleize_cols=False)
    if len(twice := titles[titles.map(str).duplicated()]):
        raise InputError(f"{table.name} has two columns called {twice[0]!r}; rename one")
    advice = f"; give each category a column of 0 and 1, {_CHOOSE}"
    return values_by_key(table, mdp, chosen, advice).set_axis(titles, axis=1)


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
