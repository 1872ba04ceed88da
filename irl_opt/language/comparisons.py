"""Each action against a policy's own, computed from the MDP, and the sizes that enter each.

An action's advantage is Q(s, a) − V(s). It is judged against the rewards that can follow either
choice, and against no others, so that a huge number elsewhere excuses no error here:

    size(s, a)  =  the mean of W over the next states in which the two choices differ

where W(t) is the largest reward that the policy goes on to collect from t. A reward that only an
unlikely branch leads to counts for that much less, and so does a difference of under 1% between
the two choices' next states.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from irl_opt.errors import SolverError
from irl_opt.model.criterion import Total
from irl_opt.model.planning.chain import Chain, changes
from irl_opt.model.planning.undiscounted import endless_states, paying_cycle
from irl_opt.numerics.arrays import (
    Floats,
    Mask,
    Sparse,
    compact,
    csr,
    entry_rows,
    largest,
    row_scales,
)
from irl_opt.numerics.tolerances import ROUNDING, TOLERANCE

RARE = 0.01
"""Two choices whose next-state distributions differ by less than this get a smaller tolerance."""
RAREST = 1e-5
"""The least factor by which such a small difference multiplies the tolerance."""
FAINTEST = 1e-4
"""The least factor by which unlikely branches multiply it. Below, rounding error would decide."""
CANCELLING = 1e-3
"""Where what enters a comparison cancels to less than this share, the tolerance shrinks too."""


class Comparisons:
    """Compares a policy with each allowed action, except one that it always takes in that state."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.mdp = chain, chain.mdp
        self.pairs = np.flatnonzero(self.mdp.allowed & (chain.policy < 1))
        self.states = self.pairs // self.mdp.n_actions

    @cached_property
    def _moves(self) -> Sparse:
        """P_a − P_π."""
        moves = csr(self.mdp.matrix[self.pairs] - (self.chain.mixer @ self.mdp.matrix)[self.states])
        moves.data[np.abs(moves.data) < ROUNDING] = 0.0
        moves.eliminate_zeros()
        return compact(moves)

    @cached_property
    def rarity(self) -> Floats:
        """For each pair 1, or less where its next states are nearly those of the policy."""
        return np.asarray(np.clip(abs(self._moves).sum(axis=1) / RARE, RAREST, 1.0))

    def advantages(self, reward: Floats) -> Floats:
        """S×A, for a reward of shape S or S×A. An action that is not allowed has −∞."""
        chain, mdp = self.chain, self.mdp
        collected = chain.earned(reward)
        values = chain.precise_values(collected)
        self._require_own_values(collected, values[0] + values[1])
        ahead = sum(changes(self._moves, self.states, part) for part in values)
        now = 0.0 if reward.ndim == 1 else reward.flat[self.pairs] - collected[self.states]
        table = np.where(mdp.allowed, 0.0, -np.inf)
        table.flat[self.pairs] = now + mdp.gamma * ahead
        return table

    def _require_own_values(self, collected: Floats, values: Floats) -> None:
        """V is trusted only because it meets the policy's Bellman equation in the MDP itself."""
        ahead = self.chain.mixer @ (self.mdp.matrix @ values)
        earned = collected - self.chain.system.gain(values)
        if largest(earned + self.mdp.gamma * ahead - values) > 1e-12 * largest(values):
            raise SolverError(
                "the policy's values could not be computed accurately enough to check"
            )

    def largest_ahead(self, collected: Floats, finest: float) -> Floats:
        """Compute W: for each state, the largest reward that the policy goes on to collect.

        `collected` is the size of what it collects in each state, and `finest` the least size of
        reward that matters.
        """
        top, floor = collected.max(), FAINTEST * finest
        if collected.min() == top or top <= floor:
            return np.maximum(collected, floor)
        # A shortest path from an extra node, in logarithms, against the direction of the moves.
        moves, n = self.chain.matrix, self.mdp.n_states
        origins, paid = entry_rows(moves), np.flatnonzero(collected > floor)
        likeliest = row_scales(moves, np.ones(n))[origins]
        lengths = np.r_[np.log(likeliest / moves.data), np.log(top) - np.log(collected[paid])]
        ends = np.r_[moves.indices, np.full(len(paid), n)], np.r_[origins, paid]
        edges = lengths + 1e-300, tuple(end.astype(np.int32) for end in ends)
        distance = dijkstra(
            csr(sparse.csr_array(edges, (n + 1, n + 1))), indices=[n], min_only=True
        )[:n]
        return np.asarray(np.maximum(np.exp(np.log(top) - distance), floor))

    def sizes(self, onward: Floats, immediate: Floats | float, finest: float) -> Floats:
        """S×A, from W and from the size of the rewards in which each pair differs at once."""
        moves = abs(self._moves)
        mass: Floats = np.asarray(moves.sum(axis=1))
        mean = np.divide(np.asarray(moves @ onward), mass, out=np.zeros(len(mass)), where=mass > 0)
        sizes = np.maximum(self.rarity * np.maximum(mean, FAINTEST * finest), immediate)
        # What differs in nothing has an advantage of exactly zero, and needs no fine scale.
        table = np.full(self.mdp.shape, finest)
        table.flat[self.pairs] = np.where((mass > 0) | (immediate > 0), sizes, finest)
        return self.shared(table)

    def shared(self, table: Floats) -> Floats:
        """Raise each state's sizes to those of the actions that the policy mixes there.

        Those actions are compared with their mean, so their errors enter every comparison.
        """
        mixed = (self.chain.policy > 0) & (self.chain.policy < 1)
        if mixed.any():
            table = np.maximum(table, (table * mixed).max(axis=1, keepdims=True))
        return table

    def gains(self, advantages: Floats) -> Floats:
        """S×A: what each action gains over the worst one that the policy uses."""
        least = np.where(self.chain.policy > 0, advantages, 0.0).min(axis=1, keepdims=True)
        return np.asarray(advantages - least)

    def paying_cycle(self, advantages: Floats, reward: Floats, amounts: Floats) -> int | None:
        """At γ = 1, a state on a cycle that pays, given the size `amounts` of each reward.

        Going round for ever multiplies the least gain without limit, so a cycle is judged against
        its own rewards, and not against what follows when it is left.
        """
        if not isinstance(self.mdp.criterion, Total):
            return None
        # A cycle pays the mean of its advantages, which may have been lost in rounding.
        noise = ROUNDING * self.chain.horizon * largest(reward)
        if not (advantages.flat[self.pairs] > -noise).any():
            return None
        return paying_cycle(self.mdp, reward - TOLERANCE * amounts)

    def endless(self, tied: Mask) -> tuple[Hashable, ...] | None:
        """At γ = 1, the states among which tied actions can keep a policy for ever."""
        if not isinstance(self.mdp.criterion, Total):
            return None
        return self.mdp.states.pick(endless_states(self.chain, tied))
