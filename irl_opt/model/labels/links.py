"""Actions that are the links of a network, and how they are named.

A link is named by its two nodes. Its id is read and shown only where several links are parallel,
which is to say that they join the same nodes in the same direction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.parts import CodedLabels, lookup, numbered, union
from irl_opt.numerics.arrays import Ints, Mask

LINK = "link_id"
"""The column that tells parallel links apart."""


class LinkLabels(CodedLabels):
    """Next nodes and, for parallel links, pairs of next node and id.

    Its levels are the nodes and the ids, each with a blank at the end.
    """


@dataclass(frozen=True, eq=False)
class Links:
    """L directed links, and the one that each action takes.

    Attributes
    ----------
    nodes, ids : Labels
    tails, heads : array of int
        The node that each link leaves, and the one that it reaches.
    keys : array of int
        The position of each link's id. Parallel links have different ids.
    reverse : array of int
        For a row of the table that holds in both directions, the link that runs back; else -1.
    taken : array of int
        S×A: the link that each action takes, or -1 where it is not allowed.
    """

    nodes: Labels
    ids: Labels
    tails: Ints
    heads: Ints
    keys: Ints
    reverse: Ints
    taken: Ints

    @cached_property
    def parallel(self) -> Mask:
        """Which links share their nodes and direction with another."""
        group = numbered([self.tails, self.heads])[0]
        return np.asarray(np.bincount(group)[group] > 1)

    @cached_property
    def names(self) -> tuple[Labels, Ints]:
        """What results call the links that leave a node, and the position of each link's name.

        Both end in a blank, which the link -1 of a terminal state finds.
        """
        nodes, at = Labels.distinct("next_state", (*self.nodes, "")), np.append(self.heads, ABSENT)
        if not (links := np.flatnonzero(self.parallel)).size:
            return nodes, at
        numbers, firsts = numbered([self.heads[links], self.keys[links]])
        at[links] = len(self.nodes) + numbers
        heads, keys = self.heads[links[firsts]], self.keys[links[firsts]]
        pairs = zip(nodes.pick(heads), self.ids.pick(keys), strict=True)
        names = LinkLabels((*self.nodes, *pairs, ""))
        names.kind, names._levels = nodes.kind, (nodes, Labels.distinct(LINK, (*self.ids, "")))
        plain = np.arange(len(self.nodes))
        names._codes = np.r_[plain, heads, ABSENT], np.r_[np.full_like(plain, ABSENT), keys, ABSENT]
        return names, at

    def leading(self, states: Ints, heads: Ints, keys: Ints) -> Mask:
        """Rows × A: the actions that lead from each state to a node, by the id if there is one."""
        links = self.taken[states]
        named = (keys == ABSENT)[:, None] | (self.keys[links] == keys[:, None])
        reached = (links != ABSENT) & (self.heads[links] == heads[:, None])
        return np.asarray(reached & (named | ~self.parallel[links]))

    def key_of(self, label: Any) -> int:
        """The position of an id: -1 for a blank, and one that no link has for an unknown id."""
        found = ABSENT if label == "" else self.ids.find(label)
        return len(self.ids) if found is None else found

    def find(self, tails: Ints, heads: Ints, keys: Ints, alone: Mask) -> Ints:
        """The link with these nodes and this id, or -1.

        The id need not agree where the link is not parallel, and the one asked for is `alone` too.
        """
        exact = lookup([self.tails, self.heads, self.keys], [tails, heads, keys])
        by_nodes = lookup([self.tails, self.heads], [tails, heads])
        return np.where((exact == ABSENT) & alone & ~self.parallel[by_nodes], by_nodes, exact)

    def counterparts(self, other: Links) -> Ints:
        """For each link of another network, the same link in this one, or -1."""
        nodes, keys = self.nodes.locate(other.nodes), self.ids.locate(other.ids)[other.keys]
        return self.find(nodes[other.tails], nodes[other.heads], keys, ~other.parallel)


def merged(nodes: Labels, members: Sequence[Links], pairs: Ints, shape: tuple[int, int]) -> Links:
    """The links of a stacked model, in which the members' allowed pairs in turn are `pairs`."""
    ids, keys = union([x.ids for x in members])
    offsets = np.cumsum([0, *(len(x.tails) for x in members)])
    columns, taken = [], []
    for member, own, offset in zip(members, keys, offsets, strict=False):
        at = nodes.locate(member.nodes)
        reverse = np.where(member.reverse == ABSENT, ABSENT, member.reverse + offset)
        columns.append([at[member.tails], at[member.heads], own[member.keys], reverse])
        taken.append(member.taken[member.taken != ABSENT] + offset)
    tails, heads, codes, reverse = np.hstack(columns)
    numbers, firsts = numbered([tails, heads, codes])
    table = np.full(shape, ABSENT, np.int32)
    table.flat[pairs] = numbers[np.concatenate(taken)]
    reverse = np.append(numbers, ABSENT)[reverse[firsts]]
    return Links(nodes, ids, tails[firsts], heads[firsts], codes[firsts], reverse, table)
