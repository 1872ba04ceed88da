"""The margins of an expert in an MDP.

A deviation is an allowed action a that the expert does not use in state s. With R = Φw and
V = (I − γP_π)⁻¹Φ_π w, its margin is

    (Q(s, π) − Q(s, a)) / γ  =  (P_π(s) − P_a(s)) V  +  (Φ_π(s) − Φ_a(s)) w / γ  =  D V + F w

F is zero for a reward on states, which leaves Ng and Russell's (P_π − P_a)(I − γP_π)⁻¹R.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from irl_opt.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.language.sources import RESIDUE, Axes, Contrast, Source, ValueEquations
from irl_opt.model.chain import Chain, q_values
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import as_policy


class Expert(Source):
    """A policy in an MDP, with the features of the reward that is to explain it."""

    def __init__(self, mdp: MDP, policy: Any, features: Any = None) -> None:
        self.mdp = as_mdp(mdp, "Expert")
        self.policy = as_policy(mdp, policy)
        self.policy.flags.writeable = False
        self.features: Features = as_features(mdp, features)
        self.chain = Chain(mdp, self.policy)
        self.names, self.sizes = self.features.names, self.features.sizes

    @cached_property
    def equations(self) -> ValueEquations:
        return ValueEquations(self.chain, self.features, self.deviations, self.alternatives)

    @property
    def n_states(self) -> int:
        return self.mdp.n_states

    @property
    def n_ties(self) -> int:
        return len(self.alternatives.pairs)

    @cached_property
    def deviations(self) -> Contrast:
        """Without those that copy an action of the expert's: they would erase a state's margin."""
        n_actions = self.mdp.n_actions
        pairs = np.flatnonzero(self.mdp.allowed & (self.policy == 0))
        states = pairs // n_actions
        contrast = self._contrast(self.chain.mixer[states], pairs)
        copies = contrast.empty
        mixed = (self.policy > 0) & (self.policy < 1)
        for action in np.flatnonzero(mixed.any(axis=0)):
            rows = np.flatnonzero(mixed[states, action])
            used = selector(states[rows] * n_actions + action, mixed.size)
            copies[rows] |= self._contrast(used, pairs[rows]).empty
        return contrast.keep(~copies)

    @cached_property
    def alternatives(self) -> Contrast:
        """Each state's likeliest action against the others that the expert uses. They must tie."""
        n_states, n_actions = self.mdp.shape
        likeliest = np.arange(n_states) * n_actions + self.policy.argmax(axis=1)
        pairs = np.flatnonzero(self.policy)
        pairs = pairs[pairs != likeliest[pairs // n_actions]]
        contrast = self._contrast(selector(likeliest[pairs // n_actions], self.policy.size), pairs)
        return contrast.keep(~contrast.empty)

    def _contrast(self, reference: Sparse, pairs: Ints) -> Contrast:
        difference = reference - selector(pairs, self.policy.size)
        successors = _without_residue(csr(difference @ self.mdp.matrix), 1.0)
        if not self.features.per_action:
            return Contrast(pairs, successors, csr((len(pairs), len(self.names))))
        features = _without_residue(csr(difference @ self.features.matrix), self.sizes)
        return Contrast(pairs, successors, csr(features / self.mdp.discount))

    @cached_property
    def groups(self) -> Ints:
        """The state of each deviation, in rising order."""
        return self.deviations.pairs // self.mdp.n_actions

    @cached_property
    def _feature_values(self) -> Floats:
        return np.ascontiguousarray(self.chain.feature_values(self.features))

    def gradient(self, mix: Sparse, *, ties: bool = False) -> Floats:
        """The matrix G with mix @ margins = G w, in which V has been substituted."""
        contrast = self.alternatives if ties else self.deviations
        successors = mix @ contrast.successors
        crowded = successors.nnz > 0.03 * successors.shape[0] * successors.shape[1]
        result = np.asarray(
            (successors.toarray() if crowded else successors) @ self._feature_values
        )
        if contrast.features.nnz:
            result += (mix @ contrast.features).toarray()
        result[np.abs(result) < RESIDUE * self.sizes] = 0.0
        return result

    def evaluate(self, reward: Floats) -> tuple[Floats, Floats]:
        """The policy's V and Q under a reward, from the MDP itself and not from D and F."""
        values = self.chain.values(reward)
        return values, q_values(self.mdp, reward, values)

    def margins(self, weights: Floats) -> Floats:
        """The margin of each deviation."""
        if not weights.any():
            return np.zeros(len(self.groups))
        values, q = self.evaluate(self.features.reward(weights))
        return (values[self.groups] - q.ravel()[self.deviations.pairs]) / self.mdp.discount

    def select(self, where: Any) -> Ints:
        """The deviations that an S×A mask picks."""
        if where is None:
            return np.arange(len(self.groups))
        return np.flatnonzero(self.mdp.mask(where, "where").ravel()[self.deviations.pairs])

    def axes(self, rows: Ints, *, ties: bool = False) -> Axes:
        """The state and the action of each deviation."""
        pairs = (self.alternatives if ties else self.deviations).pairs[rows]
        states, actions = np.divmod(pairs, self.mdp.n_actions)
        return (self.mdp.states, states), (self.mdp.actions, actions)

    def broken_tie(self, weights: Floats, tolerance: float) -> str | None:
        if not self.n_ties or not weights.any():
            return None
        values, q = self.evaluate(self.features.reward(weights))
        spread = np.where(self.policy > 0, np.abs(q - values[:, None]), 0.0).max(axis=1)
        if spread.max() <= tolerance / 2:
            return None
        return f"the expert's actions in state {self.mdp.states[spread.argmax()]!r} do not tie"

    def __repr__(self) -> str:
        return f"Expert({self.mdp!r})"


def _without_residue(matrix: Sparse, sizes: Floats | float) -> Sparse:
    limit = RESIDUE * (sizes[matrix.indices] if isinstance(sizes, np.ndarray) else sizes)
    matrix.data[np.abs(matrix.data) < limit] = 0.0
    matrix.eliminate_zeros()
    return matrix
