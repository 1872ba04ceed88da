"""Policy evaluation: the Markov chain of a policy π, and solves with B = I − γP_π.

    V = B⁻¹ R_π          Q(s, a) = R(s, a) + γ P_a(s) V

A terminal state has an empty row in P_π, so V there is its own reward. For B and V under the
average, see `bellman.py`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from irl_opt.errors import SolverError
from irl_opt.model.bellman import Bellman
from irl_opt.model.features import Features
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, from_rows, largest, with_entries
from irl_opt.numerics.tolerances import RESIDUAL_TOL, ROUNDING, SUM_ROUNDING

REFINEMENTS = 6
"""The most steps of iterative refinement."""
SHARED_ESTIMATE = 10
"""A model with up to this many times a policy's transitions lends it its estimate of fill."""
INACCURATE = "the policy's values could not be computed accurately enough to check"


@dataclass(frozen=True, eq=False)
class Chain:
    """An MDP under fixed S×A action probabilities. The factorisation is made once."""

    mdp: MDP
    policy: Floats

    @cached_property
    def mixer(self) -> Sparse:
        """The S×(S·A) matrix that averages over the policy's actions.

        For a terminal state it picks the first entry, which holds that state's own reward.
        """
        n_states, n_actions = self.mdp.shape
        shares = self.policy.copy()
        shares[self.mdp.terminal, 0] = 1.0
        pairs = np.flatnonzero(shares)
        starts = np.searchsorted(pairs, np.arange(n_states + 1) * n_actions)
        return from_rows(shares.ravel()[pairs], pairs, starts, n_states * n_actions)

    @cached_property
    def matrix(self) -> Sparse:
        """P_π."""
        return csr(self.mixer @ self.mdp.matrix)

    @cached_property
    def system(self) -> Bellman:
        """The equations of the values. A policy that has none under the criterion is refused."""
        mdp = self.mdp  # The system must not refer back to this chain, or both outlive their use.
        # With many actions, the model's estimate of fill costs more than each policy's own.
        is_small = mdp.matrix.nnz <= SHARED_ESTIMATE * self.matrix.nnz
        return mdp.criterion.bellman(
            mdp, self.matrix, (lambda: mdp.factor_size) if is_small else None
        )

    @property
    def bellman(self) -> Sparse:
        """B."""
        return self.system.matrix

    def solve(
        self,
        rhs: Floats,
        *,
        transposed: bool = False,
        guess: Floats | None = None,
        within: Floats | float = 0.0,
    ) -> Floats:
        """B⁻¹ rhs, for a vector or a matrix.

        Where B is solved by iteration, a `guess` saves time, and so does a residual `within` that
        is enough, for all columns or for each. A factor ignores both.
        """
        return self.system.solve(rhs, transposed, guess, within)

    @property
    def horizon(self) -> float:
        """The largest value that a reward of 1 at every step can give."""
        return self.system.horizon

    @property
    def nearly_singular(self) -> bool:
        """Whether V is so large that rounding can hide its differences, which decide the action."""
        return self.horizon > 1000

    def earned(self, reward: Floats) -> Floats:
        """R_π: what the policy collects in each state, of a reward of shape S or S×A."""
        return reward if reward.ndim == 1 else np.asarray(self.mixer @ reward.ravel())

    def values(self, reward: Floats, guess: Floats | None = None) -> Floats:
        """V under a reward of shape S or S×A, perhaps from a guess such as another policy's.

        It is refined until each state's residual is small beside the values in that state's own
        equation, so that a huge value elsewhere costs it no digits.
        """
        collected = self.earned(reward)
        values = self.solve(collected, guess=guess)
        floor = finest_size(collected)
        for _ in range(REFINEMENTS):
            residual = collected - np.asarray(self.bellman @ values)
            allowed = RESIDUAL_TOL * (np.abs(values) + self.matrix @ np.abs(values) + floor)
            if not (failing := np.abs(residual) > allowed).any():
                return values
            values = values + self.solve(residual, within=allowed[failing].min() / 4)
        if largest(residual) > ROUNDING * largest(values):
            raise SolverError(INACCURATE)
        return values

    def precise_values(
        self, collected: Floats, guess: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """V, for a vector or a matrix of what the policy collects, as a coarse and a fine part.

        Their sum has its differences right to rounding, even for a discount next to 1.
        """
        coarse, floor = self.solve(collected, guess=guess), finest_size(collected)
        error, fine = self._residual(collected, coarse), np.zeros(collected.shape)
        size, residual = np.abs(coarse) / self.horizon + np.abs(collected) + floor, error
        allowed = SUM_ROUNDING * size + np.finfo(float).tiny
        for _ in range(REFINEMENTS):
            within = np.abs(residual).max(axis=0) / (4 * np.abs(residual) / allowed).max(
                axis=0
            ).clip(1)
            fine += (step := self.solve(residual, within=within))
            if not self.system.solve.iterates and (np.abs(step) <= 1e-10 * size).all():
                return coarse, fine
            residual = self._residual(error, fine)
            if (np.abs(residual) <= allowed).all():
                return coarse, fine
        if (np.abs(residual) <= 1e-11 * (size + self.matrix @ np.abs(coarse) / self.horizon)).all():
            return coarse, fine
        raise SolverError(INACCURATE)

    def _residual(self, collected: Floats, values: Floats) -> Floats:
        """R − BV, computed from differences of V, so that a large constant in V cancels exactly."""
        ahead = changes(self.matrix, np.arange(self.mdp.n_states), values)
        return np.asarray(collected - self.system.level(values) + self.mdp.gamma * ahead)

    def collected(self, features: Features) -> Sparse:
        """Φ_π: the S×k features that the policy collects in each state."""
        return csr(self.mixer @ features.matrix) if features.per_action else features.matrix

    def visits(self) -> Floats:
        """The expected discounted number of visits to each state, from the MDP's start.

        Under the average it is each state's share of all steps in the long run.
        """
        return self._visits.copy()

    @cached_property
    def _visits(self) -> Floats:
        return self.system.visits(self.mdp.start)

    def __reduce__(self) -> tuple[Any, ...]:
        # A factorisation cannot be sent to another process.
        return Chain, (self.mdp, self.policy)


def chain_of(mdp: MDP, actions: Ints) -> Chain:
    """The chain of one action index for each state."""
    return Chain(mdp, (actions[:, None] == np.arange(mdp.n_actions)) * mdp.allowed * 1.0)


def changes(matrix: Sparse, origins: Ints, values: Floats) -> Floats:
    """Σₜ matrix[i, t]·(values[t] − values[origins[i]]) for each row i, for a vector or a matrix."""
    if values.ndim == 2:
        return np.column_stack([changes(matrix, origins, column) for column in values.T.copy()])
    terms = values.take(matrix.indices)
    terms -= np.repeat(values[origins], np.diff(matrix.indptr))
    terms *= matrix.data
    return np.asarray(with_entries(matrix, terms) @ np.ones(matrix.shape[1]))


def finest_size(reward: Floats) -> float:
    """The smallest absolute value that is not zero; 0 if there is none."""
    sizes = np.abs(reward[reward != 0])
    return float(sizes.min()) if len(sizes) else 0.0


def q_values(mdp: MDP, reward: Floats, values: Floats) -> Floats:
    """S×A: the value of one action and `values` after it; −∞ where it is not allowed."""
    q = np.asarray(mdp.matrix @ values).reshape(mdp.shape)
    q *= mdp.gamma
    q += reward.reshape(mdp.n_states, -1)
    np.copyto(q, -np.inf, where=~mdp.allowed)
    return q
