"""A table of links, to an MDP of route choice."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_criterion
from irl_opt.model.mdp import MDP
from irl_opt.model.route_choice import network_mdp
from irl_opt.tables.column import first_repeat
from irl_opt.tables.header import Schema
from irl_opt.tables.labels import check_typos, labels_of
from irl_opt.tables.lookalikes import check_totals
from irl_opt.tables.reader import Source, read_table
from irl_opt.types import Discount


def read_network(
    source: Source,
    *,
    destinations: Hashable | Iterable[Hashable] | Literal["all"],
    discount: Discount = 1,
    state: Hashable = None,
    next_state: Hashable = None,
) -> MDP:
    """Read route choice from the table of links `state,next_state`.

    Each row is a link in one direction. Further columns are ignored, so the same table can hold the
    links' features for `read_features`.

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

    Returns
    -------
    MDP
        Over (destination, state), and terminal on arrival. Its actions are each node's first,
        second, ... link, and results name them by the next node. A node that has no route to a
        destination is left out for that destination. `.network` holds the nodes and links.

    Raises
    ------
    InputError
        If two rows join the same nodes in the same direction, or a destination is no node.
    TooLargeError
        If the model needs more memory than the process may have.
    """
    as_criterion(discount).require_total("a trip")
    given = {"state": state, "next_state": next_state}
    table = read_table(source, Schema("links", tuple(given), (), given))
    if len(table.states) > 1:
        raise InputError(f"{table.name} needs one column for the node that each link leaves")
    check_totals(table)
    here, there = (table.columns[role].filled() for role in given)
    nodes, (tails, heads) = labels_of("state", here, there)
    if repeat := first_repeat(tails * len(nodes) + heads):
        row, earlier = repeat
        raise InputError(
            f"{here.place(row)} repeats the link from {nodes[tails[row]]!r} to "
            f"{nodes[heads[row]]!r} of {here.place(earlier)}; remove one or, if they are two "
            "roads, put a node halfway along one"
        )
    if isinstance(destinations, str) and destinations == "all" and nodes.find("all") is None:
        goals = np.arange(len(nodes))
    else:
        named: Any = [destinations] if nodes.is_one(destinations) else destinations
        goals = np.unique(nodes.positions(named, "destinations"))
    if not goals.size:
        raise InputError("destinations must name at least one node")
    left = np.isin(np.arange(len(nodes)), tails)
    dead = ~left & ~np.isin(np.arange(len(nodes)), goals)
    check_typos(there, nodes, left, dead, "If it is a dead end, remove the links into it")
    return network_mdp(nodes, tails, heads, goals, discount)
