"""Which of a network's links each row of a table describes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irl_opt.model.labels.links import LINK, Links
from irl_opt.model.labels.names import ABSENT
from irl_opt.model.labels.parts import lookup, numbered
from irl_opt.model.logs.trips import link_ends
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Ints
from irl_opt.tables.column import Column
from irl_opt.tables.reader import Table


def ranks(group: Ints) -> list[str]:
    """Ids for links that have none, such as "2 of 3", among the rows with the same `group`.

    They hold the count, so that none of them names another link once one of the group is removed.
    """
    places, sizes = pd.Series(group).groupby(group).cumcount() + 1, np.bincount(group)[group]
    return [f"{place} of {size}" for place, size in zip(places, sizes, strict=True)]


def keys_in(column: Column, links: Links) -> Ints:
    """`Links.key_of` each cell."""
    codes, values = column.coded
    return np.array([*map(links.key_of, values), ABSENT])[codes]


def with_nodes(table: Table, mdp: MDP) -> Table:
    """The table with columns for the nodes, if it names links by their ids alone."""
    if mdp.links is None or not table.by_link:
        return table
    ids = table.columns[LINK].filled()
    tails, heads, keys, _ = link_ends(mdp, ids.labels(), ids.where)
    named = {"state": (mdp.links.nodes, tails), "next_state": (mdp.links.nodes, heads)}
    columns = {
        role: replace(ids, title=role, cells=labels.pandas[at].to_numpy(object), separator=None)
        for role, (labels, at) in (named | {LINK: (mdp.links.ids, keys)}).items()
    }
    return replace(table, columns=table.columns | columns)


def link_rows(
    table: Table, links: Links, codes: dict[str, Ints]
) -> tuple[Ints, dict[str, Ints], NDArray[Any]]:
    """Match a table of values by link, whose parts of the state and next state are `codes`.

    The row of a two-way link is repeated for the way back, unless that has one of its own. This
    gives the rows, their codes, and an id for each that is blank where the nodes suffice.
    """
    tails, heads = codes["state"], codes["next_state"]
    group = numbered(list(codes.values()))[0]
    alone = np.bincount(group)[group] == 1
    if (column := table.columns.get(LINK)) is None:
        ids, keys = np.full(len(group), "", object), links.ids.locate(ranks(group))
    else:
        ids, keys = column.labels(), keys_in(column, links)
    link = links.find(tails, heads, keys, alone)
    # A row with another id is no row for the way back along a two-way link.
    link[(ids != "") & np.isin(link, links.reverse) & (links.keys[link] != keys)] = ABSENT
    back = np.append(links.reverse, ABSENT)[link]
    others = [x for part, x in codes.items() if part not in ("state", "next_state")]
    twins = np.flatnonzero((back != ABSENT) & (lookup([*others, link], [*others, back]) == ABSENT))
    rows, link = np.r_[np.arange(len(link)), twins], np.r_[link, back[twins]]
    ends = {"state": np.r_[tails, heads[twins]], "next_state": np.r_[heads, tails[twins]]}
    own = np.where(links.parallel, links.ids.pandas[links.keys].to_numpy(object), "")
    ids = np.where(link == ABSENT, ids[rows], own[link])
    return rows, {part: x[rows] for part, x in codes.items()} | ends, ids
