"""The logit (maximum causal entropy) model of a noisy expert, and how well it explains counts.

    Q = R + γPV        V(s) = log Σₐ exp Q(s, a)        π(a | s) = exp(Q(s, a) − V(s))

With R = Φw and nₛₐ the share of the decisions that took a in s, the loss is −Σ nₛₐ log π(a | s).
With Ψ = (I − γP_π)⁻¹Φ_π, the slope of log π(a | s) is the advantage Aₛₐ = Φₛₐ + γPₐ(s)Ψ − Ψ(s), and

    gradient = Σ (uₛπₛₐ − nₛₐ) Φₛₐ        Hessian = Σ uₛπₛₐ AₛₐAₛₐᵀ

where u = (I − γP_π)⁻ᵀ(nₛ − γPᵀn). With nₛ in place of uₛ the Hessian is Fisher's information.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.arrays import Floats, Ints, largest
from irl_opt.errors import SolverError
from irl_opt.model.chain import Chain, q_values
from irl_opt.model.features import Features
from irl_opt.model.policy import uniform_policy

MOST_SWEEPS = 200


@dataclass(frozen=True, eq=False)
class Logit:
    """The noisy expert of some weights."""

    features: Features
    weights: Floats
    log_policy: Floats
    """S×A, with 0 for actions that are not allowed."""
    chain: Chain

    @classmethod
    def of(cls, features: Features, weights: Floats, near: Logit | None = None) -> Logit:
        """By soft policy iteration, from the policy of `near`."""
        mdp, reward = features.mdp, features.reward(weights)
        chain = near.chain if near else Chain(mdp, uniform_policy(mdp))
        logs = near.log_policy if near else np.log(np.where(mdp.allowed, chain.policy, 1.0))
        for _ in range(MOST_SWEEPS):
            paid = np.broadcast_to(reward.reshape(mdp.n_states, -1), mdp.shape)
            collected = (chain.policy * (paid - logs)).sum(axis=1)
            values = chain.solve(collected + (0 if features.per_action else reward * mdp.terminal))
            gain = q_values(mdp, reward, values) - values[:, None]
            gain[mdp.terminal] = -np.log(mdp.n_actions)
            top = gain.max(axis=1, keepdims=True)
            residual = top + np.log(np.exp(gain - top).sum(axis=1, keepdims=True))
            logs = np.where(mdp.allowed, gain - residual, 0.0)
            chain = Chain(mdp, np.exp(logs) * mdp.allowed)
            if largest(residual) <= 1e-11 + 1e-13 * largest(values):
                return cls(features, weights, logs, chain)
        raise SolverError("the noisy expert's values did not settle; try a smaller discount")

    def loss(self, shares: Floats) -> float:
        return -float(np.vdot(shares, self.log_policy))

    def exposure(self, shares: Floats) -> Floats:
        """u: how much each state's value counts in the loss."""
        mdp = self.features.mdp
        arrivals = shares.ravel() @ mdp.matrix
        return self.chain.solve(shares.sum(axis=1) - mdp.discount * arrivals, transposed=True)

    def gradient(self, shares: Floats, exposure: Floats) -> Floats:
        if self.features.per_action:
            excess = (exposure[:, None] * self.chain.policy - shares).ravel()
        else:
            excess = exposure - shares.sum(axis=1)
        return np.asarray(excess @ self.features.matrix)

    def advantages(self, columns: Ints) -> Floats:
        """A, of shape S×A×columns, for features scaled to a largest size of 1."""
        mdp, policy = self.features.mdp, self.chain.policy
        own = self._columns(columns) / self.features.sizes[columns]
        if self.features.per_action:
            own = own.reshape(*mdp.shape, -1)
            values = self.chain.solve(np.einsum("sa,sak->sk", policy, own))
        else:
            own, values = own[:, None], self.chain.solve(own)
        q = own + mdp.discount * (mdp.matrix @ np.ascontiguousarray(values)).reshape(*mdp.shape, -1)
        # Against Q's own mean, so that the rounding in a large Ψ cancels.
        return np.asarray(q - np.einsum("sa,sak->sk", policy, q)[:, None])

    def spread(self, advantages: Floats, by_state: Floats) -> Floats:
        """The advantages' covariance, summed over states: the Hessian for u, Fisher's for nₛ."""
        flat = advantages.reshape(-1, advantages.shape[-1])
        mass = (by_state[:, None] * self.chain.policy).ravel()
        return np.asarray((flat.T * mass) @ flat)

    def _columns(self, columns: Ints) -> Floats:
        matrix = self.features.matrix
        return (matrix if len(columns) == matrix.shape[1] else matrix[:, columns]).toarray()


def favourite(policy: Floats) -> Floats:
    """The policy that takes the likeliest action, and draws lots among ties."""
    best = policy >= policy.max(axis=1, keepdims=True) * (1 - 1e-6)
    return np.asarray(best / best.sum(axis=1, keepdims=True))
