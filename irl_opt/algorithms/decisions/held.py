"""The pairs in which a safe policy keeps the baseline's probabilities.

An outcome that a log never showed is impossible in the estimated model and in all its draws, so no
guarantee over them covers a pair with few observed moves. The policy may neither take up such a
pair nor give it up (Laroche, Trichelair and Tachet des Combes, "Safe Policy Improvement with
Baseline Bootstrapping", 2019).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse

from irl_opt.algorithms.inference.matching import shared_entries
from irl_opt.language.constraint import Constraint
from irl_opt.language.occupancy import Occupancy, Total, origins
from irl_opt.model.logs.estimation import EstimatedMDP
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import optimal_policy
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, entry_rows

ENOUGH_MOVES = 20
"""So many show an outcome whose chance is 15% in over 95% of logs."""


def held_pairs(today: Sequence[MDP], new: MDP) -> Mask:
    """S×A, in the changed model. `today` has the fitted model and the one that was given."""
    held = _hardly_seen(new)
    if (before := _hardly_seen(today[0])).any():
        entries, sources = shared_entries(today, new)
        held.flat[entry_rows(new.matrix)[entries]] |= before.flat[
            entry_rows(today[0].matrix)[sources]
        ]
    return np.asarray(held & (new.allowed.sum(axis=1, keepdims=True) > 1))


def _hardly_seen(mdp: MDP) -> Mask:
    """S×A: the pairs whose transitions were estimated from too few moves, after pooling."""
    few, first = np.zeros(mdp.shape, bool), 0
    if isinstance(mdp, EstimatedMDP):
        moves = mdp.coverage["evidence"].to_numpy(float).reshape(-1, mdp.n_actions)
        if mdp.evidence:  # Fractional weights of the log's rows are no numbers of moves.
            moves = moves * (mdp.evidence.counts.sum() / mdp.evidence.variances.sum())
        few[~mdp.terminal] = moves.round() < ENOUGH_MOVES
    by_member = {x: _hardly_seen(cast(MDP, x)) for x in set(mdp.stacking.members)}
    for member in mdp.stacking.members:
        if by_member[member].any():
            actions = mdp.actions.locate(member.actions)
            few[first : first + member.n_states, actions] = by_member[member]
        first += member.n_states
    return few & mdp.allowed


@dataclass(frozen=True, eq=False)
class Held:
    """The policies that have the baseline's probabilities in some pairs."""

    baseline: Chain
    pairs: Mask

    def nearest(self, policy: Floats) -> Floats:
        """One of them, which shares out what is left as `policy` does."""
        baseline, free = self.baseline.policy, np.where(self.pairs, 0.0, policy)
        total = free.sum(axis=1, keepdims=True)
        shared = baseline * self.pairs + self._left * free / np.where(total > 0, total, 1.0)
        inside = np.where(total > 0, shared, baseline)
        return np.where(self.pairs.any(axis=1, keepdims=True), inside, policy)

    def best(self, reward: Floats, known: Chain) -> Chain:
        """The best of them for a reward, by planning from a `known` policy."""
        mdp = self.baseline.mdp
        if not self.pairs.any():
            return optimal_policy(mdp, reward, [known])[0]
        if reward.ndim > 1:
            reward = np.asarray(self._mixing @ reward.ravel()).reshape(mdp.shape)
        chosen = optimal_policy(self.model, reward, [Chain(self.model, known.policy)])[0].policy
        return Chain(mdp, np.asarray(chosen.ravel() @ self._mixing).reshape(mdp.shape))

    def constraints(self) -> list[Constraint]:
        """x(s, a) = π(a | s) Σ x(s, ·) in each held pair, for the baseline π."""
        if not len(pairs := np.flatnonzero(self.pairs)):
            return []
        mdp, ones = self.baseline.mdp, np.ones(len(pairs))
        shares = _diagonal(self.baseline.policy) @ origins(mdp)
        excess = _diagonal(self.pairs)[pairs] - csr(shares)[pairs] @ origins(mdp).T
        return [Total(Occupancy(mdp), csr(excess), 0 * ones, ones, "change_in_held_pairs") == 0]

    @cached_property
    def model(self) -> MDP:
        """The model in which these are all the policies."""
        mdp = self.baseline.mdp
        if not self.pairs.any():
            return mdp
        return MDP.assembled(mdp, csr(self._mixing @ mdp.matrix), mdp.discount, mdp.start)

    @cached_property
    def _left(self) -> Floats:
        """S×1: the probability that is not held."""
        left = (self.baseline.policy * ~self.pairs).sum(axis=1, keepdims=True)
        return np.where(self.pairs.any(axis=1, keepdims=True), left, 1.0)

    @cached_property
    def _mixing(self) -> Sparse:
        """Pairs × pairs: the probabilities that each action of `model` stands for.

        A free action takes all that is not held, and a held one stands for the baseline.
        """
        mdp, policy = self.baseline.mdp, self.baseline.policy
        states = origins(mdp)
        held = _diagonal(mdp.allowed) @ states @ (states.T @ _diagonal(policy * self.pairs))
        rest = _diagonal(self.pairs) @ states @ (states.T @ _diagonal(policy * ~self.pairs))
        mixing = csr(held + rest + _diagonal(self._left * ~self.pairs))
        mixing.eliminate_zeros()
        return mixing


def _diagonal(table: Floats | Mask) -> Sparse:
    diagonal = csr(sparse.diags_array(table.ravel().astype(float)))
    diagonal.eliminate_zeros()
    return diagonal
