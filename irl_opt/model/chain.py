"""Policy evaluation: the Markov chain of a policy π, and solves with I − γP_π.

    V = (I − γP_π)⁻¹ R_π          Q(s, a) = R(s, a) + γ P_a(s) V

A terminal state has an empty row in P_π, so V there is its state reward, or 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import gmres, splu

from irl_opt.arrays import Floats, Sparse, csr, entry_rows
from irl_opt.model.features import Features
from irl_opt.model.mdp import MDP

Solve = Callable[[Floats, bool], Floats]
ALWAYS_DENSE = 150
DENSE_UP_TO = 3000


@dataclass(frozen=True, eq=False)
class Chain:
    """An MDP under fixed S×A action probabilities. The factorisation is made once."""

    mdp: MDP
    policy: Floats

    @cached_property
    def mixer(self) -> Sparse:
        """The S×(S·A) matrix that averages over the policy's actions."""
        n_states, n_actions = self.mdp.shape
        pairs = np.flatnonzero(self.policy)
        starts = np.searchsorted(pairs, np.arange(n_states + 1) * n_actions)
        return sparse.csr_array(
            (self.policy.ravel()[pairs], pairs, starts), (n_states, n_states * n_actions)
        )

    @cached_property
    def matrix(self) -> Sparse:
        """P_π."""
        return csr(self.mixer @ self.mdp.matrix)

    @cached_property
    def bellman(self) -> Sparse:
        """I − γP_π."""
        identity = sparse.eye_array(self.mdp.n_states, format="csr")
        return csr(identity - self.mdp.discount * self.matrix)

    @cached_property
    def _solve(self) -> Solve:
        n = self.mdp.n_states
        if n > ALWAYS_DENSE and not fills_in(self.bellman):
            return _sparse_solver(self.bellman)
        if n <= DENSE_UP_TO:
            factors = lu_factor(self.bellman.toarray(), overwrite_a=True, check_finite=False)
            return lambda b, transposed: lu_solve(factors, b, 1 if transposed else 0)
        return _iterative_solver(self.bellman)

    def solve(self, rhs: Floats, *, transposed: bool = False) -> Floats:
        """(I − γP_π)⁻¹ rhs, for a vector or a matrix."""
        return self._solve(rhs, transposed)

    def values(self, reward: Floats) -> Floats:
        """V under a reward of shape S or S×A."""
        return self.solve(reward if reward.ndim == 1 else self.mixer @ reward.ravel())

    def collected(self, features: Features) -> Sparse:
        """Φ_π: the S×k features that the policy collects in each state."""
        return csr(self.mixer @ features.matrix) if features.per_action else features.matrix

    def feature_values(self, features: Features) -> Floats:
        """The S×k matrix Ψ with V = Ψw."""
        return self.solve(self.collected(features).toarray())

    def visits(self) -> Floats:
        """The expected discounted number of visits to each state, from the MDP's start."""
        return self.solve(np.array(self.mdp.start), transposed=True)

    def __reduce__(self) -> tuple[Any, ...]:
        # A factorisation cannot be sent to another process.
        return Chain, (self.mdp, self.policy)


def q_values(mdp: MDP, reward: Floats, values: Floats) -> Floats:
    """S×A: the value of one action and `values` after it; −∞ where it is not allowed."""
    ahead = (mdp.matrix @ values).reshape(mdp.shape)
    now = reward.reshape(mdp.n_states, -1)
    return np.where(mdp.allowed, now + mdp.discount * ahead, -np.inf)


def fills_in(matrix: Sparse) -> bool:
    """Whether a sparse factorisation of this square pattern would come out nearly dense.

    Local dynamics have a narrow band once the few hubs are set aside; random ones have none.
    """
    n = matrix.shape[0]
    if matrix.nnz > 0.1 * n * n:
        return True
    graph = csr(abs(matrix) + abs(matrix).T)
    degree = np.diff(graph.indptr)
    hubs = degree > 10 * np.median(degree) + np.sqrt(n)
    if hubs.any():
        graph = graph[np.flatnonzero(~hubs)][:, np.flatnonzero(~hubs)]
    rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    first = rank.copy()
    np.minimum.at(first, entry_rows(graph), rank[graph.indices])
    return bool(hubs.sum() + (rank - first).mean() > 0.12 * n)


def _sparse_solver(matrix: Sparse) -> Solve:
    # The matrix is diagonally dominant by rows, so its transpose needs no pivoting.
    factors = splu(matrix.T.tocsc(), relax=4, panel_size=4)
    return lambda b, transposed: factors.solve(b, "N" if transposed else "T")


def _iterative_solver(matrix: Sparse) -> Solve:
    """For chains too entangled to factor. They mix fast, which is what GMRES needs."""

    def solve(rhs: Floats, transposed: bool) -> Floats:
        operator = csr(matrix.T) if transposed else matrix
        columns = []
        for b in rhs.reshape(len(rhs), -1).T:
            x = np.zeros(len(b))
            for _ in range(20):
                residual = b - operator @ x
                if np.abs(residual).max() <= 1e-14 * np.abs(x).max():
                    break
                x += gmres(operator, residual, rtol=1e-8, restart=60, maxiter=1)[0]
            else:
                return _sparse_solver(matrix)(rhs, transposed)
            columns.append(x)
        return np.column_stack(columns).reshape(rhs.shape)

    return solve
