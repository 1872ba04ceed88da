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
    Mask,
    Sparse,
    csr,
    entry_rows,
    largest,
    row_scales,
    with_entries,
)
from irl_opt.numerics.scale import offset_of, without_rounding
from irl_opt.numerics.tolerances import ROUNDING

RARE = 0.01
"""Below this distance between two next-state distributions, the size shrinks in proportion."""
MIN_RARITY = 1e-5
"""The least factor by which such a small distance multiplies the size."""
MIN_SHARE = 1e-4
"""The least factor by which unlikely branches multiply it. Below, rounding error would decide."""
RANDOM_DRAWS = 3
"""How many random rewards are tried to see whether the terms of an advantage cancel."""
PLAIN_SHARE = 1e-5
"""An advantage above this share of the range of the values keeps ten digits in a plain product."""
CHUNK = 150_000
"""The transitions that are subtracted at once, so that the temporary arrays stay in the cache."""


class Comparisons:
    """Compares a policy with each allowed action, except one that it always takes in that state."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.mdp = chain, chain.mdp
        self.pairs = np.flatnonzero(self.mdp.allowed & (chain.policy < 1))
        self.states = self.pairs // self.mdp.n_actions
        self._error_values: dict[float, Floats] = {}

    def moves(self, rows: Ints) -> Sparse:
        """P_a − P_π, for some of the `pairs`."""
        differences = self.mdp.matrix[self.pairs[rows]] - self._own_moves[self.states[rows]]
        return without_rounding(csr(differences), 1.0)

    @cached_property
    def _own_moves(self) -> Sparse:
        own = csr(self.chain.mixer @ self.mdp.matrix)
        own.sort_indices()  # Sorted rows are subtracted several times faster.
        return own

    @cached_property
    def _absolute_moves(self) -> list[Sparse]:
        """|P_a − P_π| for all the `pairs`, in parts. As one matrix it would take a second copy."""
        parts = np.array_split(np.arange(len(self.pairs)), 1 + self.mdp.matrix.nnz // CHUNK)
        return [with_entries(moves, np.abs(moves.data)) for moves in map(self.moves, parts)]

    def _absolute_sums(self, values: Floats) -> Floats:
        """For each pair, Σₜ |P_a − P_π|·values[t]."""
        return np.concatenate([part @ values for part in self._absolute_moves])

    @cached_property
    def _distances(self) -> Floats:
        """For each pair, Σₜ |P_a − P_π|."""
        return self._absolute_sums(np.ones(self.mdp.n_states))

    @cached_property
    def rarity(self) -> Floats:
        """For each pair 1, or less where its next states are nearly those of the policy."""
        return np.asarray(np.clip(self._distances / RARE, MIN_RARITY, 1.0))

    def offset(self, reward: Floats) -> float:
        """A constant in what the policy collects, which changes no advantage. It is often 0."""
        return 0.0 if self.mdp.terminal.any() else offset_of(self.chain.earned(reward))

    def advantages(self, reward: Floats, guess: Floats | None = None) -> Floats:
        """S×A, for a reward of shape S or S×A. An action that is not allowed has −∞.

        A `guess` at the policy's values changes only the time taken.
        """
        chain, mdp = self.chain, self.mdp
        table = np.where(mdp.allowed, 0.0, -np.inf)
        if not reward.any():
            return table
        collected = chain.earned(reward)
        coarse, fine = chain.precise_values(collected, guess)
        values = coarse - coarse.min() + fine
        ahead = np.asarray(mdp.matrix @ values)
        own = np.asarray(chain.mixer @ ahead)
        self._check_bellman_equation(collected, coarse + fine, own + coarse.min() * ~mdp.terminal)
        now = np.zeros(len(self.pairs))
        if reward.ndim == 2:
            now = reward.take(self.pairs) - collected[self.states]
        found = now + mdp.gamma * (ahead[self.pairs] - own[self.states])
        # That product has the rounding error of the values' whole range. Where it could matter,
        # the values are measured from the next state in which the two choices differ most.
        rows = np.flatnonzero(np.abs(found) < PLAIN_SHARE * largest(values))
        moves, references = self.moves(rows), self.states[rows]
        owners = entry_rows(moves)
        most = np.abs(moves.data) == row_scales(moves, np.ones(mdp.n_states))[owners]
        references[owners[most]] = moves.indices[most]
        ahead = changes(moves, references, coarse) + changes(moves, references, fine)
        found[rows] = now[rows] + mdp.gamma * ahead
        table.ravel()[self.pairs] = found
        return table

    def _check_bellman_equation(self, collected: Floats, values: Floats, ahead: Floats) -> None:
        """V is trusted only because it meets the Bellman equation, with PV from the MDP itself."""
        earned = collected - self.chain.system.gain(values)
        if largest(earned + self.mdp.gamma * ahead - values) > ROUNDING * largest(values):
            raise SolverError(
                "the policy's values could not be computed accurately enough to check"
            )

    @cached_property
    def random_errors(self) -> Floats:
        """Random errors by state, in columns. The last column is all ones."""
        errors = np.random.default_rng(0).normal(size=(self.mdp.n_states, RANDOM_DRAWS + 1))
        errors[:, -1] = 1.0
        return errors

    def error_values(self, within: float) -> Floats:
        """The values of the `random_errors`, to this residual."""
        if within not in self._error_values:
            self._error_values[within] = self.chain.solve(self.random_errors, within=within)
        return self._error_values[within]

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
        total, mass = self._absolute_sums(ahead), self._distances
        mean = np.divide(total, mass, out=np.zeros(len(mass)), where=mass > 0)
        sizes = np.maximum(self.rarity * np.maximum(mean, MIN_SHARE * finest), immediate)
        # A copy of the policy's action has an advantage of exactly zero, so any size serves.
        table = np.full(self.mdp.shape, finest)
        table.ravel()[self.pairs] = np.where((mass > 0) | (immediate > 0), sizes, finest)
        return self.with_mixed(table)

    def with_mixed(self, table: Floats) -> Floats:
        """Raise each state's sizes to those of the actions that the policy mixes there.

        Those actions are compared with their mean, so their errors enter every comparison.
        """
        if not self._mixed.any():
            return table
        return np.asarray(np.maximum(table, (table * self._mixed).max(axis=1, keepdims=True)))

    @cached_property
    def _mixed(self) -> Mask:
        return (self.chain.policy > 0) & (self.chain.policy < 1)

    def gains(self, advantages: Floats) -> Floats:
        """S×A: what each action gains over the worst one that the policy uses."""
        if not self._mixed.any():
            return advantages
        least = np.where(self.chain.policy > 0, advantages, 0.0).min(axis=1, keepdims=True)
        return np.asarray(advantages - least)
