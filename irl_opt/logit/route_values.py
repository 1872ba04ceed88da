"""The values of a noisy driver in a network without discounting, by linear algebra alone.

With M = exp R on the links, z = exp V solves (I − M)z = e_d for the destination d. That counts
trips which pass through d too, but those only scale z, so z / z_d makes a trip end on arrival. One
factorisation therefore serves every destination. The policy is P = Z⁻¹MZ, so the same factors solve
with I − P as well.

Two things rule that out for a destination: z underflows on a long trip, or a cycle that its trips
can never complete pays too much. It then gets a factorisation of its own, with only its own links,
and with each reward measured against the best route.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import NegativeCycleError, shortest_path
from scipy.sparse.linalg import splu

from irl_opt.model.labels.names import ABSENT
from irl_opt.model.labels.parts import numbered
from irl_opt.model.network import Network
from irl_opt.numerics.arrays import Floats, Ints, Sparse

SMALLEST, LARGEST = 1e-200, 1e40
"""While z stays between these, what underflows on the way to it is far below its rounding."""
MOST_RETURNS = 1e3
"""Expected returns to a node. With more, dividing out the trips that pass through their
destination would lose too many digits."""
LEAST_PIVOT = 1e-9
"""A smaller pivot means that a trip circles over a billion times, which counts as for ever."""
CHUNK = 50_000
"""Links × destinations that are worked on at once, so that they stay in the processor's cache."""


class EndlessTripsError(Exception):
    """The trips to one destination, whose position this carries, have no values."""


@dataclass(frozen=True, eq=False)
class Block:
    """Some destinations that share a factorisation. Arrays are nodes × these destinations."""

    network: Network
    goals: Ints
    """Positions among the network's destinations."""
    weights: Floats
    """The entry of M for each link, and 0 for one that is not used."""
    factors: Any
    z: Floats
    """0 where no route leads to the destination."""
    scale: Floats | float
    """V = log z + scale."""

    @cached_property
    def values(self) -> Floats:
        """V, which is 0 at the destination."""
        return np.asarray(np.log(np.where(self.z > 0, self.z, 1.0)) + self.scale)

    def totals(self, by_link: Floats, by_head: Floats | None) -> Floats:
        """The expected by_link × by_head of the rest of a trip, up to a constant by column."""
        ahead = self.z if by_head is None else self.z * by_head
        collected = _matrix(self.network, self.weights * by_link) @ ahead
        return np.asarray(np.multiply(self._inverse, self.factors.solve(collected), order="C"))

    def potentials(self, net_starts: Floats) -> Floats:
        """y, where y[tail]·weight·z[head] is a link's flow. Each column of starts sums to 0."""
        y = np.ascontiguousarray(self.factors.solve(net_starts * self._inverse, "T"))
        y[self.network.destinations[self.goals], np.arange(len(self.goals))] = 0.0
        return y

    def flows(self, potentials: Floats, links: Ints) -> Floats:
        """Some links × destinations: how often each is taken."""
        tails, heads = self.network.tails[links], self.network.heads[links]
        return np.asarray(potentials[tails] * (self.weights[links, None] * self.z[heads]))

    @cached_property
    def chunks(self) -> list[Ints]:
        """The links that are used, a few at a time."""
        used = np.flatnonzero(self.weights)
        return np.array_split(used, 1 + len(used) * len(self.goals) // CHUNK)

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.divide(1.0, self.z, out=np.zeros(self.z.shape), where=self.z > 0))


def solve_network(network: Network, rewards: Floats) -> list[Block]:
    """Blocks that hold each destination once, or an `EndlessTripsError`.

    A link that no trip can take has the reward −∞.
    """
    shared = _shared_block(network, rewards)
    rest = np.setdiff1d(np.arange(len(network.destinations)), [x.goals for x in shared])
    return shared + [_separate_block(network, rewards, int(goal)) for goal in rest]


def _shared_block(network: Network, rewards: Floats) -> list[Block]:
    """The destinations that the factors of the whole network serve, if there are any."""
    weights = np.exp(rewards.clip(max=2 * np.log(LARGEST)))
    factors = _factorise(network, weights, 1 / MOST_RETURNS)
    if factors is None or not factors.solve(np.ones(len(network.nodes))).max() < LARGEST:
        return []
    z = factors.solve(_arrivals(network, network.destinations))
    returns = z[network.destinations, np.arange(z.shape[1])]
    accurate = ((z > SMALLEST) | (network.states.T == ABSENT)).all(axis=0) & (
        returns < MOST_RETURNS
    )
    if not accurate.any():
        return []
    z = np.ascontiguousarray(z[:, accurate] / returns[accurate])
    return [Block(network, np.flatnonzero(accurate), weights, factors, z, 0.0)]


def _separate_block(network: Network, rewards: Floats, goal: int) -> Block:
    node, n = network.destinations[goal], len(network.nodes)
    used = (network.states[goal, network.heads] != ABSENT) & (network.tails != node)
    tails, heads = network.tails[used].astype(np.int32), network.heads[used].astype(np.int32)
    # A matrix would add up parallel links, so each pair of nodes gets only its best one.
    order = np.argsort(-rewards[used])
    kept = order[numbered([tails[order], heads[order]])[1]]
    backwards = sparse.csr_array((-rewards[used][kept], (heads[kept], tails[kept])), (n, n))
    try:
        best = -shortest_path(backwards, "BF" if (rewards[used] > 0).any() else "D", indices=node)
    except NegativeCycleError:
        raise EndlessTripsError(goal) from None
    best[np.isinf(best)] = 0.0
    weights = np.zeros(len(rewards))
    weights[used] = np.exp(rewards[used] + best[heads] - best[tails])
    if (factors := _factorise(network, weights, LEAST_PIVOT)) is not None:
        z = factors.solve(_arrivals(network, np.array([node])))
        if np.isfinite(z).all():
            return Block(network, np.array([goal]), weights, factors, z, best[:, None])
    raise EndlessTripsError(goal)


def _factorise(network: Network, weights: Floats, least_pivot: float) -> Any:
    """The factors of I − M, or None unless ΣMᵗ converges, which is when all pivots are positive.

    Without row exchanges a solve adds only terms of one sign, so even a tiny z has all its digits.
    """
    matrix = sparse.eye_array(len(network.nodes)) - _matrix(network, weights)
    try:
        factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:  # It is exactly singular.
        return None
    return factors if (factors.U.diagonal() > least_pivot).all() else None


def _matrix(network: Network, by_link: Floats) -> Sparse:
    n = len(network.nodes)
    places = network.tails.astype(np.int32), network.heads.astype(np.int32)
    return sparse.csr_array((by_link, places), (n, n))


def _arrivals(network: Network, nodes: Ints) -> Floats:
    return np.asarray(np.arange(len(network.nodes)) == nodes[:, None], float).T
