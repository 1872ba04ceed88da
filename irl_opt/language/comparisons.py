"""The advantage of each action over a policy, and the size of the rewards that make it up.

An advantage is Q(s, a) − V(s), computed from the MDP. Its size counts the rewards that can follow
either choice and no others, so that a huge number elsewhere excuses no error here:

    size(s, a)  =  the mean of W over the next states in which the two choices differ

W(t) is the largest reward that the policy goes on to collect from t, times the probability of the
branches that lead to it, relative to the likeliest ones.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from irl_opt.errors import SolverError
from irl_opt.model.planning.chain import Chain, changes
from irl_opt.numerics.arrays import (
    Floats,
    Ints,
    Sparse,
    compact,
    csr,
    entry_rows,
    largest,
    row_scales,
)
from irl_opt.numerics.scale import offset_of
from irl_opt.numerics.tolerances import ROUNDING

RARE = 0.01
"""Below this distance between two next-state distributions, the size shrinks in proportion."""
MIN_RARITY = 1e-5
"""The least factor by which such a small distance multiplies the size."""
MIN_SHARE = 1e-4
"""The least factor by which unlikely branches multiply it. Below, rounding error would decide."""
RANDOM_DRAWS = 3
"""How many random rewards are tried to see whether the terms of an advantage cancel."""


class Comparisons:
    """Compares a policy with each allowed action, except one that it always takes in that state."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.mdp = chain, chain.mdp
        self.pairs = np.flatnonzero(self.mdp.allowed & (chain.policy < 1))
        self.states = self.pairs // self.mdp.n_actions

    @cached_property
    def moves(self) -> Sparse:
        """P_a − P_π, with a row for each of the `pairs`."""
        moves = csr(self.mdp.matrix[self.pairs] - (self.chain.mixer @ self.mdp.matrix)[self.states])
        moves.data[np.abs(moves.data) < ROUNDING] = 0.0
        moves.eliminate_zeros()
        return compact(moves)

    @cached_property
    def _distances(self) -> Floats:
        """For each pair, Σₜ |P_a − P_π|."""
        return np.asarray(abs(self.moves).sum(axis=1))

    @cached_property
    def rarity(self) -> Floats:
        """For each pair 1, or less where its next states are nearly those of the policy."""
        return np.asarray(np.clip(self._distances / RARE, MIN_RARITY, 1.0))

    @cached_property
    def _references(self) -> Ints:
        """For each pair, the next state in which it differs most. Values are measured from it."""
        moves, references = self.moves, self.states.copy()
        rows = entry_rows(moves)
        most = np.abs(moves.data) == row_scales(moves, np.ones(moves.shape[1]))[rows]
        references[rows[most]] = moves.indices[most]
        return references

    def offset(self, reward: Floats) -> float:
        """A constant in what the policy collects, which changes no advantage. It is often 0."""
        return 0.0 if self.mdp.terminal.any() else offset_of(self.chain.earned(reward))

    def advantages(self, reward: Floats) -> Floats:
        """S×A, for a reward of shape S or S×A. An action that is not allowed has −∞."""
        chain, mdp = self.chain, self.mdp
        table = np.where(mdp.allowed, 0.0, -np.inf)
        if not reward.any():
            return table
        collected = chain.earned(reward)
        values = chain.precise_values(collected)
        self._check_bellman_equation(collected, values[0] + values[1])
        ahead = sum(changes(self.moves, self._references, part) for part in values)
        now = 0.0 if reward.ndim == 1 else reward.flat[self.pairs] - collected[self.states]
        table.flat[self.pairs] = now + mdp.gamma * ahead
        return table

    def _check_bellman_equation(self, collected: Floats, values: Floats) -> None:
        """V is trusted only because it meets the policy's Bellman equation in the MDP itself."""
        ahead = self.chain.mixer @ (self.mdp.matrix @ values)
        earned = collected - self.chain.system.gain(values)
        if largest(earned + self.mdp.gamma * ahead - values) > ROUNDING * largest(values):
            raise SolverError(
                "the policy's values could not be computed accurately enough to check"
            )

    @cached_property
    def random_errors(self) -> tuple[Floats, Floats]:
        """Random errors by state, in columns, and their values. The last column is all ones."""
        errors = np.random.default_rng(0).normal(size=(self.mdp.n_states, RANDOM_DRAWS + 1))
        errors[:, -1] = 1.0
        return errors, self.chain.solve(errors)

    @cached_property
    def _backward_moves(self) -> Sparse:
        """The policy's moves reversed, as −log of their probability over the likeliest one's."""
        moves = self.chain.matrix.copy()
        likeliest = row_scales(moves, np.ones(moves.shape[1]))[entry_rows(moves)]
        moves.data = np.log(likeliest / moves.data)
        return csr(moves.T)

    def largest_ahead(self, collected: Floats, finest: float) -> Floats:
        """Compute W: for each state, the largest reward that the policy goes on to collect.

        `collected` is the size of what it collects in each state, and `finest` the least size of
        reward that matters.
        """
        top, floor = collected.max(), MIN_SHARE * finest
        if collected.min() == top or top <= floor:
            return np.maximum(collected, floor)
        # The largest product is a shortest path in logarithms. It is searched backwards, from an
        # extra node that is joined to each state by that state's reward.
        graph, n, paid = self._backward_moves, self.mdp.n_states, np.flatnonzero(collected > floor)
        lengths = np.r_[graph.data, np.log(top) - np.log(collected[paid])] + 1e-300
        ends, starts = np.r_[graph.indices, paid], np.r_[graph.indptr, len(lengths)]
        edges = lengths, ends.astype(np.int32), starts.astype(np.int32)
        distance = dijkstra(sparse.csr_array(edges, (n + 1, n + 1)), indices=[n], min_only=True)[:n]
        return np.asarray(np.maximum(np.exp(np.log(top) - distance), floor))

    def sizes(self, ahead: Floats, immediate: Floats | float, finest: float) -> Floats:
        """S×A, from W and from the size of the immediate rewards in which each pair differs."""
        moves, mass = abs(self.moves), self._distances
        mean = np.divide(np.asarray(moves @ ahead), mass, out=np.zeros(len(mass)), where=mass > 0)
        sizes = np.maximum(self.rarity * np.maximum(mean, MIN_SHARE * finest), immediate)
        # A copy of the policy's action has an advantage of exactly zero, so any size serves.
        table = np.full(self.mdp.shape, finest)
        table.flat[self.pairs] = np.where((mass > 0) | (immediate > 0), sizes, finest)
        return self.with_mixed(table)

    def with_mixed(self, table: Floats) -> Floats:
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
