"""A table of links, to an MDP of route choice."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_criterion
from irl_opt.model.labels.links import LINK, Links
from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.parts import lookup, numbered
from irl_opt.model.mdp import MDP
from irl_opt.model.route_choice import network_mdp
from irl_opt.numerics.arrays import Ints, Mask
from irl_opt.runtime.call import as_call
from irl_opt.tables.column import first_repeat
from irl_opt.tables.header import Schema
from irl_opt.tables.labels import check_typos, labels_of
from irl_opt.tables.links import ranks
from irl_opt.tables.lookalikes import check_directions, check_totals
from irl_opt.tables.numbers import flags
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.tables.text import heading
from irl_opt.types import Discount


@as_call
def read_network(
    source: Source,
    *,
    destinations: Hashable | Iterable[Hashable] | Literal["all"],
    discount: Discount = 1,
    state: Hashable = None,
    next_state: Hashable = None,
    link: Hashable = None,
    directed: Hashable = None,
    zones: Hashable | Iterable[Hashable] = None,
) -> MDP:
    """Read route choice from the table of links `state,next_state`.

    TNTP files and the link tables of GMNS and OSMnx are read as they are. Further columns are
    ignored, so the same table can hold the links' features for `read_features`.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    destinations : node, list of nodes or "all"
        Where trips end. A node may be listed more than once, as in a log's column.
    discount : float
        For each link.
    state, next_state : column name, optional
        The table's own names for the node that a link leaves and the one that it reaches.
    link : column name or False, optional
        The ids by which trips name links, and which tell parallel links apart. Its usual names are
        `link_id`, `edge_id` and `key`. Without it, trips give the number of a link's row, from 1.
    directed : column name or bool, optional
        A column that is true for one-way links; its usual names are `directed` and `oneway`. True
        makes every row one-way, as it is without such a column, and False makes every row two-way.
    zones : node or list of nodes, optional
        Nodes where trips may start and end, but which they may not pass through. By default they
        are those below a TNTP file's `<FIRST THRU NODE>`.

    Returns
    -------
    MDP
        Over (destination, state), and terminal on arrival. Its actions are each node's first,
        second, ... link. Results name them by the next node, and parallel ones by their id too. A
        node that has no route to a destination is left out for that destination. `.network` holds
        the nodes and links.

    Raises
    ------
    InputError
        If a link is repeated, a destination or zone is no node, or a column that was not named
        seems to mark two-way links.
    TooLargeError
        If the model needs more memory than the process may have.
    """
    as_criterion(discount).require_total("a trip")
    given = {"state": state, "next_state": next_state, LINK: link}
    given["directed"] = False if isinstance(directed, bool) else directed
    table = read_table(source, Schema("links", ("state", "next_state"), (LINK, "directed"), given))
    if len(table.states) > 1:
        raise InputError(f"{table.name} needs one column for the node that each link leaves")
    check_totals(table)
    here, there = (table.columns[role].filled() for role in ("state", "next_state"))
    nodes, (tails, heads) = labels_of("state", here, there)
    links, names = _links(table, nodes, tails, heads, _two_way(table, directed, tails, heads))
    everywhere: Ints = np.arange(len(nodes))
    if isinstance(destinations, str) and destinations == "all" and nodes.find("all") is None:
        goals = everywhere
    elif not (goals := _named(nodes, destinations, "destinations")).size:
        raise InputError("destinations must name at least one node")
    if zones is None:
        zones = [x for x in nodes if str(x).isdecimal() and 0 < int(str(x)) <= table.last_zone]
    left = np.isin(everywhere, links.tails)
    dead = ~left & ~np.isin(everywhere, goals)
    check_typos(there, nodes, left, dead, "If it is a dead end, remove the links into it")
    closed = np.isin(everywhere, _named(nodes, zones, "zones"))
    return network_mdp(links, names, goals, closed, discount)


def _named(nodes: Labels, labels: Any, what: str) -> Ints:
    return np.unique(nodes.positions([labels] if nodes.is_one(labels) else labels, what))


def _two_way(table: Table, directed: Hashable, tails: Ints, heads: Ints) -> Ints:
    """The rows that hold for the way back too."""
    column, both = table.columns.get("directed"), tails != heads
    if column is not None and column.coded[1]:  # Some publishers leave the whole column empty.
        if heading(column.title) == "directed":
            return np.flatnonzero(both & ~flags(column.filled()))
        both &= ~flags(column)
    elif directed is not False:
        if directed is not True:
            check_directions(table)
        return np.empty(0, np.intp)
    # OSMnx gives a two-way street a row for each direction, and says of both that it is two-way.
    listed: Mask = lookup([tails[both], heads[both]], [heads[both], tails[both]]) != ABSENT
    if 2 * listed.sum() <= len(listed):
        return np.flatnonzero(both)
    if column is not None:
        column.select(both).refuse(
            ~listed,
            "marks a two-way link, but it lacks the row for the way back that most others have; "
            "add it, or pass directed=True (--directed yes) if each row holds in its own direction",
        )
    return np.empty(0, np.intp)


def _links(
    table: Table, nodes: Labels, tails: Ints, heads: Ints, two_way: Ints
) -> tuple[Links, Labels]:
    """A link for each row and each way back, and what trips call each."""
    group, column = numbered([tails, heads])[0], table.columns.get(LINK)
    if column is None:
        ids: list[Any] = ranks(group)
        names: list[Any] = list(range(1, len(ids) + 1))
        shared = np.flatnonzero(np.bincount(group)[group] > 1)
        apart = [x.select(shared).coded[0] for x in table.rest if shared.size]
    else:
        ids = names = column.filled().labels().tolist()
        shared, apart = np.arange(len(group)), [column.coded[0]]
    if repeat := first_repeat(numbered([group[shared], *apart])[0]):
        here, (row, earlier) = table.columns["state"], shared[list(repeat)]
        raise InputError(
            f"{here.place(row)} repeats the link from {nodes[tails[row]]!r} to "
            f"{nodes[heads[row]]!r} of {here.place(earlier)}; remove one or, if they are two "
            "roads, give them different ids in a column link_id"
        )
    listed = set(zip(tails, heads, ids, strict=True))
    back = [f"{ids[i]} back" if (heads[i], tails[i], ids[i]) in listed else ids[i] for i in two_way]
    labels = Labels.distinct(LINK, dict.fromkeys(ids + back))
    reverse = np.full(len(ids) + len(back), ABSENT)
    reverse[two_way] = len(ids) + np.arange(len(back))
    ends = np.r_[tails, heads[two_way]], np.r_[heads, tails[two_way]]
    links = Links(nodes, labels, *ends, labels.locate(ids + back), reverse, np.empty(0, np.intp))
    return links, Labels.distinct("link", names + [names[i] for i in two_way])
