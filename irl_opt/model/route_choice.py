"""Route choice to many destinations, as an MDP over (destination, state) that ends on arrival."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from irl_opt.errors import InputError
from irl_opt.model.labels.links import Links
from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.pairs import Pairs, Stacking
from irl_opt.model.labels.parts import joined
from irl_opt.model.mdp import MDP
from irl_opt.model.network import Network
from irl_opt.model.transformations import require_room
from irl_opt.numerics.arrays import Ints, Mask, csr
from irl_opt.types import Discount

DESTINATION = "destination"


def network_mdp(links: Links, names: Labels, goals: Ints, zones: Mask, discount: Discount) -> MDP:
    """One copy of the network for each of the nodes `goals`. No route passes through `zones`.

    A node from which no route leads to a destination has no state in that copy, and the links into
    it are not allowed there. So every state can end, and none ends anywhere but at its destination.
    """
    nodes = links.nodes
    slots = pd.Series(links.tails).groupby(links.tails).cumcount().to_numpy()
    n_actions = int(slots.max()) + 1
    what = f"the network for {len(goals):,} destinations"
    require_room(len(goals) * len(nodes), n_actions, len(goals) * len(slots), what)
    # A zone is split into a node that links only leave, and one after it that they only reach.
    arrival = np.arange(len(nodes)) + np.cumsum(zones)
    departure, original = arrival - zones, np.repeat(np.arange(len(nodes)), 1 + zones)
    tails, heads, ends = departure[links.tails], arrival[links.heads], arrival[goals]
    leads = _leads_to(len(original), tails, heads, ends)
    leads[np.arange(len(goals)), departure[goals]] = ~zones[goals]
    if (alone := leads.sum(axis=1) == 1).all():
        raise InputError(f"no link leads to the destination {nodes[goals[alone.argmax()]]!r}")
    goal, node = np.nonzero(leads)
    state_of = np.full(leads.shape, ABSENT, np.int32)
    state_of[goal, node] = np.arange(len(node))
    levels = [Labels.distinct(DESTINATION, nodes.pick(goals)), nodes]
    states = joined(levels, [goal, original[node]])

    out_links = np.full((len(original), n_actions), ABSENT, np.int32)
    out_links[tails, slots] = np.arange(len(slots))
    taken, terminal = out_links[node], node == ends[goal]
    reached = state_of[goal[:, None], heads[taken]]
    allowed = (taken != ABSENT) & (reached != ABSENT) & ~terminal[:, None]
    taken[~allowed] = ABSENT
    entries = np.ones(allowed.sum()), reached[allowed], np.append(0, np.cumsum(allowed))
    actions = Labels.distinct("action", (f"link {i + 1}" for i in range(n_actions)))
    links = replace(links, taken=taken)
    stacking = Stacking(added=1, repeated=int(len(states) == len(goals) * len(nodes)))
    split = Labels.distinct(nodes.kind, nodes.pick(original))
    return MDP.assembled(
        Pairs(states, actions, allowed, terminal, links=links, stacking=stacking),
        sparse.csr_array(entries, (allowed.size, len(states))),
        discount,
        ~terminal / np.sum(~terminal),
        Network(split, tails, heads, slots, ends, state_of, names, zones),
    )


def towards(mdp: MDP, goal: int) -> MDP:
    """The network of `mdp` with only the destination at this position."""
    links, network = mdp.links, mdp.network
    assert links is not None and network is not None
    node = links.nodes.locate([network.nodes[network.destinations[goal]]])
    return network_mdp(links, network.names, node, network.zones, mdp.discount)


def _leads_to(n_nodes: int, tails: Ints, heads: Ints, goals: Ints) -> Mask:
    """D×N: whether some route leads from the node to the destination."""
    places = heads.astype(np.int32), tails.astype(np.int32)
    backwards = csr(sparse.coo_array((np.ones(len(tails)), places), (n_nodes, n_nodes)))
    leads = np.zeros((len(goals), n_nodes), bool)
    for row, goal in zip(leads, goals, strict=True):
        row[breadth_first_order(backwards, goal, return_predecessors=False)] = True
    return leads
