"""Trips in a network: from the links or nodes that a log lists to a model's states and actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irl_opt.errors import InputError
from irl_opt.model.labels.links import Links
from irl_opt.model.labels.names import ABSENT, Labels, listing
from irl_opt.model.labels.parts import joined, numbered, parts_meant
from irl_opt.model.mdp import MDP
from irl_opt.model.route_choice import DESTINATION
from irl_opt.numerics.arrays import Ints, Mask

Cells: TypeAlias = NDArray[np.object_]
"""A label for each row of a log, or "" where it has none."""
Where: TypeAlias = Callable[[Any], str]


def link_ends(mdp: MDP, link: Cells, where: Where) -> tuple[Ints, Ints, Ints, Mask]:
    """For each named link: its tail, head and key as its row has them, and if it is one-way."""
    links, (names, codes) = _links(mdp), _link_names(mdp)
    roads = numbered([codes, *np.sort([links.tails, links.heads], axis=0)])[1]
    if (shared := np.bincount(codes[roads]) > 1).any():
        raise InputError(
            f"{where(0)} names a link without its nodes, but the network has several links called "
            f"{names[shared.argmax()]!r}; add the columns of their nodes"
        )
    at = _positions(names, link, where)
    first = roads[at]
    return links.tails[first], links.heads[first], links.keys[first], np.bincount(codes)[at] == 1


def nodes_of_links(
    mdp: MDP, link: Cells, goal: Cells | None, time: Ints, where: Where
) -> tuple[Ints, Ints]:
    """The node that each row's link leaves, and the one that it reaches.

    A two-way link is taken in the direction that joins it to its neighbours in the trip. A trip's
    destination, `goal`, settles what they leave open.
    """
    a, b, _, one_way = link_ends(mdp, link, where)
    n = len(link)
    # Each stretch of rows without a gap begins at either end of its first link. The other end of a
    # link is one end XOR both, so a running XOR walks along all stretches at once.
    begins = np.append(True, np.diff(time) != 1)
    first, stretch = np.flatnonzero(begins), np.cumsum(begins) - 1
    walked = np.bitwise_xor.accumulate(a ^ b) ^ a ^ b
    here = np.array([a, b])[:, first[stretch]] ^ walked ^ walked[first[stretch]]
    there, broken = here ^ a ^ b, (here != a) & (one_way | (here != b))
    rows = np.where(broken, np.arange(n), n)
    breaks = np.minimum.reduceat(rows, first, axis=1)
    if (i := breaks.max(axis=0).min()) < n:
        raise InputError(f"{where(i)}: the link {link[i]!r} does not go on from the one before it")
    fits, last = breaks == n, np.append(first[1:], n) - 1
    if goal is not None:
        arrives = fits & (there[:, last] == _located(_links(mdp).nodes, goal)[last])
        fits = np.where(arrives.any(axis=0), arrives, fits)
    if (unclear := fits.all(axis=0) & (a != b)[first]).any():
        i = first[unclear.argmax()]
        raise InputError(
            f"{where(i)} does not show in which direction the two-way link {link[i]!r} was taken; "
            "give the log a column of destinations, or of nodes"
        )
    chosen = fits.argmax(axis=0)[stretch], np.arange(n)
    return here[chosen], there[chosen]


def with_destinations(
    mdp: MDP, own: Labels, columns: list[Ints], goal: Cells | None, last: Ints, where: Where
) -> tuple[Labels, list[Ints]]:
    """The log's states, and each row's state and next state, with the part `destination`.

    Where the states lack it, it is `goal` or else the last node of the trip, whose final row is
    `last`.
    """
    goals = mdp.states.part(DESTINATION)[0]
    meant = parts_meant(own.parts, mdp.states.parts, mdp.stacking.added) or []
    unstated = goal is None or (goal == "").all()
    if DESTINATION in meant or "state" not in meant or (unstated and len(goals) == 1):
        return own, columns
    if goal is not None:
        if (blank := goal == "").any():
            raise InputError(
                f"{where(blank.argmax())} has no destination, and totals or trips that were cut "
                "off do not show it; give it in a column 'destination'"
            )
        at = _positions(goals, goal, where)
    else:
        nodes, codes = own.part(own.parts[meant.index("state")])
        final = codes[np.where(columns[1] == ABSENT, *columns)[last]]
        if (lost := (at := goals.locate(nodes)[final]) == ABSENT).any():
            i = lost.argmax()
            raise InputError(
                f"{where(last[i])} ends its trip at {nodes[final[i]]!r}, which is none of the "
                "network's destinations; add it to them, or give the log a column 'destination'"
            )
    levels = [Labels.distinct(part, x) for part, x in zip(meant, own.levels, strict=True)]
    return restated([goals, *levels], [[at, *(x[y] for x in own.codes)] for y in columns], columns)


def restated(
    levels: list[Labels], codes: list[list[Ints]], columns: list[Ints]
) -> tuple[Labels, list[Ints]]:
    """States from the parts' `codes` for each of `columns`, which are renumbered but for -1."""
    known = np.concatenate(columns) != ABSENT
    parts = np.hstack(codes)[:, known]
    numbers, firsts = numbered(list(parts))
    renumbered = np.full(len(known), ABSENT)
    renumbered[known] = numbers
    return joined(levels, list(parts[:, firsts])), np.split(renumbered, len(columns))


def links_taken(mdp: MDP, state: Ints, next_state: Ints, link: Cells | None, where: Where) -> Ints:
    """The action of each row whose next state is known, and -1 in the others."""
    links, rows = _links(mdp), np.flatnonzero(next_state != ABSENT)
    heads = mdp.states.codes[-1][next_state[rows]]
    possible = links.leading(state[rows], heads, np.full(len(rows), ABSENT))
    fitting: Mask = possible
    if (parallel := possible.sum(axis=1) > 1).any() and link is not None:
        names, codes = _link_names(mdp)
        named = codes[links.taken[state[rows]]] == _located(names, link[rows])[:, None]
        fitting = possible & (named | ~parallel[:, None])
    # Dropping the moves that are not clear would bias a fit against parallel links.
    if (unclear := fitting.sum(axis=1) != 1).any():
        j = int(unclear.argmax())
        here, there = state[rows[j]], next_state[rows[j]]
        move = f"{where(rows[j])} moves from {mdp.states[here]!r} to {mdp.states[there]!r}"
        if parallel[j]:
            names, codes = _link_names(mdp)
            ids = listing(names.pick(codes[links.taken[here, possible[j]]]))
            raise InputError(
                f"{move}, and its nodes cannot tell apart the parallel links {ids}; give the log a "
                "column link_id, or link= (--link), that names one of them, or keep only one in "
                "the network"
            )
        zone = mdp.network is not None and mdp.network.zones[heads[j]]
        why = "; a trip may not pass through that zone" if zone and not mdp.terminal[there] else ""
        raise InputError(f"{move}, which no link does{why}")
    action = np.full(len(state), ABSENT)
    action[rows] = fitting.argmax(axis=1)
    return action


def _links(mdp: MDP) -> Links:
    assert mdp.links is not None
    return mdp.links


def _link_names(mdp: MDP) -> tuple[Labels, Ints]:
    """The distinct names by which trips give links, and the position of each link's."""
    links = _links(mdp)
    each = links.ids.pick(links.keys) if mdp.network is None else mdp.network.names
    names = Labels.distinct("link", dict.fromkeys(each))
    return names, names.locate(each)


def _located(labels: Labels, cells: Cells) -> Ints:
    codes, values = pd.factorize(cells)
    return np.asarray(labels.locate(values)[codes])


def _positions(labels: Labels, cells: Cells, where: Where) -> Ints:
    if (unknown := (at := _located(labels, cells)) == ABSENT).any():
        raise labels.unknown(cells[unknown.argmax()], where(unknown.argmax()))
    return at
