"""The network that a model of route choice was stacked from."""

from __future__ import annotations

from dataclasses import dataclass

from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Ints


@dataclass(frozen=True, eq=False)
class Network:
    """The N nodes and L links from which an MDP over (destination, state) was stacked.

    Attributes
    ----------
    nodes : Labels
    tails, heads : array of int
        For each link, in the order of its table, the node that it leaves and the one it reaches.
    slots : array of int
        For each link, the action that takes it. A node's links fill the actions from the first.
    destinations : array of int
        The node that each of the D destinations is.
    states : array of int
        D×N: the MDP's state for each destination and node, or -1 where no route leads from the
        node to the destination. Link i towards destination d is the pair
        `states[d, tails[i]], slots[i]`. It is allowed if both its ends have a state, and it does
        not leave the destination.
    """

    nodes: Labels
    tails: Ints
    heads: Ints
    slots: Ints
    destinations: Ints
    states: Ints
