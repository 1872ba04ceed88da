"""The network that a model of route choice was stacked from."""

from __future__ import annotations

from dataclasses import dataclass

from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class Network:
    """The N nodes and L links from which an MDP over (destination, state) was stacked.

    Link i towards destination d is the pair `states[d, tails[i]], slots[i]`. It is allowed if both
    its ends have a state, and it does not leave the destination.
    """

    nodes: Labels
    """A zone stands twice in a row: as the node that links leave, and as the one they reach."""
    tails: Ints
    """The node that each link leaves, as in the table. The ways back along two-way links follow."""
    heads: Ints
    slots: Ints
    """The action that takes each link. A node's links are its actions 0, 1, and so on."""
    destinations: Ints
    """The node of each of the D destinations."""
    states: Ints
    """D×N: the state of each destination and node, or -1 where no route joins them."""
    names: Labels
    """What trips call each link: its id or, if the table has none, the number of its row from 1."""
    zones: Mask
    """Which of the model's nodes, each counted once, no trip may pass through."""
