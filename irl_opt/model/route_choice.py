"""Route choice to many destinations, as an MDP over (destination, state) that ends on arrival."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from irl_opt.errors import InputError
from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.pairs import Links, Pairs, Stacking
from irl_opt.model.labels.parts import joined
from irl_opt.model.mdp import MDP
from irl_opt.model.network import Network
from irl_opt.model.transformations import require_room
from irl_opt.numerics.arrays import Ints, Mask, csr
from irl_opt.types import Discount

DESTINATION = "destination"


def network_mdp(nodes: Labels, tails: Ints, heads: Ints, goals: Ints, discount: Discount) -> MDP:
    """One copy of the network for each of the nodes `goals`. No two links join the same nodes.

    A node from which no route leads to a destination has no state in that copy, and the links into
    it are not allowed there. So every state can end, and none ends anywhere but at its destination.
    """
    slots = pd.Series(tails).groupby(tails).cumcount().to_numpy()
    n_actions = int(slots.max()) + 1
    what = f"the network for {len(goals):,} destinations"
    require_room(len(goals) * len(nodes), n_actions, len(goals) * len(tails), what)
    leads = _leads_to(len(nodes), tails, heads, goals)
    if (alone := leads.sum(axis=1) == 1).all():
        raise InputError(f"no link leads to the destination {nodes[goals[alone.argmax()]]!r}")
    goal, node = np.nonzero(leads)
    state_of = np.full(leads.shape, ABSENT, np.int32)
    state_of[goal, node] = np.arange(len(node))
    states = joined([Labels.distinct(DESTINATION, nodes.pick(goals)), nodes], [goal, node])

    out_links = np.full((len(nodes), n_actions), ABSENT, np.int32)
    out_links[tails, slots] = heads
    ahead, terminal = out_links[node], node == goals[goal]
    reached = state_of[goal[:, None], ahead]
    allowed = (ahead != ABSENT) & (reached != ABSENT) & ~terminal[:, None]
    ahead[~allowed] = ABSENT
    entries = np.ones(allowed.sum()), reached[allowed], np.append(0, np.cumsum(allowed))
    actions = Labels.distinct("action", (f"link {i + 1}" for i in range(n_actions)))
    stacking = Stacking(added=1, repeated=int(leads.all()))
    return MDP.assembled(
        Pairs(states, actions, allowed, terminal, links=Links(nodes, ahead), stacking=stacking),
        sparse.csr_array(entries, (allowed.size, len(states))),
        discount,
        ~terminal / np.sum(~terminal),
        Network(nodes, tails, heads, slots, goals, state_of),
    )


def _leads_to(n_nodes: int, tails: Ints, heads: Ints, goals: Ints) -> Mask:
    """D×N: whether some route leads from the node to the destination."""
    places = heads.astype(np.int32), tails.astype(np.int32)
    backwards = csr(sparse.coo_array((np.ones(len(tails)), places), (n_nodes, n_nodes)))
    leads = np.zeros((len(goals), n_nodes), bool)
    for row, goal in zip(leads, goals, strict=True):
        row[breadth_first_order(backwards, goal, return_predecessors=False)] = True
    return leads
