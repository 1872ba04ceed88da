"""The tests' own mathematics, on plain dense arrays. It shares no code with the product."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import numpy as np


@dataclass(frozen=True)
class World:
    p: np.ndarray  # action, state, next state
    discount: float | str
    allowed: np.ndarray  # state, action
    terminal: np.ndarray

    @property
    def acting(self):
        return np.flatnonzero(~self.terminal)

    @property
    def gamma(self):
        return 1 if self.discount == "average" else self.discount

    def probabilities(self, policy):
        policy = np.asarray(policy)
        table = np.eye(len(self.p))[policy] if policy.ndim == 1 else policy
        return table * ~self.terminal[:, None]

    def settled(self, amounts, by_action=True):
        """Rewards or features by action, with one value throughout each terminal state."""
        if by_action:
            amounts[self.terminal] = amounts[self.terminal][:, :1]
        return amounts

    def chain(self, policy):
        return np.einsum("sa,ast->st", self.probabilities(policy), self.p)

    def values(self, policy, reward):
        table = reward.reshape(len(reward), -1)
        collected = (self.probabilities(policy) * table).sum(1) + self.terminal * table[:, 0]
        system = np.eye(len(collected)) - self.discount * self.chain(policy)
        return np.linalg.solve(system, collected)

    def limit(self, policy):
        """Row s: the share of all steps that the policy spends in each state, from s."""
        lazy = (np.eye(len(self.terminal)) + self.chain(policy) + np.diag(self.terminal)) / 2
        for _ in range(50):
            lazy = lazy @ lazy
            lazy /= lazy.sum(axis=1, keepdims=True)
        return lazy

    def gains(self, policy, reward):
        """The reward per step in the long run, from each state."""
        collected = (self.probabilities(policy) * reward.reshape(len(reward), -1)).sum(1)
        return self.limit(policy) @ collected

    def has_values(self, policy):
        """Whether it ends from every state or, under the average, has one recurrent class."""
        limit = self.limit(policy)
        unwanted = np.ptp(limit, axis=0) if self.discount == "average" else limit[:, self.acting]
        return unwanted.max() < 1e-9

    def policies(self):
        choices = [np.flatnonzero(row) for row in self.allowed]
        return product(*([0] if end else c for c, end in zip(choices, self.terminal, strict=True)))

    def undiscounted_regret(self, policy, reward):
        """The most that any policy gains per step and, of those that end, in total."""
        lost = [self.gains(other, reward) - self.gains(policy, reward) for other in self.policies()]
        if self.discount == 1:
            ending = filter(self.has_values, self.policies())
            lost += [self.values(other, reward) - self.values(policy, reward) for other in ending]
        return np.max(lost)

    def q(self, values, reward):
        q = reward.reshape(len(values), -1) + self.discount * (self.p @ values).T
        return np.where(self.allowed, q, -np.inf)

    def best_policy(self, reward):
        """By trying every policy where they are few, and otherwise by policy iteration."""
        choices = [
            [0] if end else np.flatnonzero(row)
            for row, end in zip(self.allowed, self.terminal, strict=True)
        ]
        if np.prod([float(len(c)) for c in choices]) <= 81:
            return np.array(max(product(*choices), key=lambda c: self.values(c, reward).sum()))
        policy = np.array([c[0] for c in choices])
        while True:
            values = self.values(policy, reward)
            q = self.q(values, reward)
            better = (q.max(axis=1) > values + 1e-12 * np.abs(values).max()) & ~self.terminal
            if not better.any():
                return policy
            policy = np.where(better, q.argmax(axis=1), policy)

    def regret(self, policy, reward):
        """The most that the policy loses from any state, per step."""
        lost = self.values(self.best_policy(reward), reward) - self.values(policy, reward)
        return lost.max() * (1 - self.discount)

    def margin_rows(self, policy):
        """By state, the rows (P_π − P_a)(I − γP_π)⁻¹ of the actions that differ from the used."""
        table, chain = self.probabilities(policy), self.chain(policy)
        inverse = np.linalg.inv(np.eye(len(chain)) - self.discount * chain)
        rows = {}
        for s in self.acting:
            used = self.p[table[s] > 0, s]
            for a in np.flatnonzero(self.allowed[s]):
                if np.abs(used - self.p[a, s]).max(axis=1).min() >= 1e-12:
                    rows.setdefault(s, []).append((chain[s] - self.p[a, s]) @ inverse)
        return {s: np.array(r) for s, r in rows.items()}

    def exact_advantages(self, policy, reward):
        """Q − V by state and action, in fractions, for a policy with one action per state."""
        n, exact = len(policy), np.vectorize(Fraction, otypes=[object])
        p, discount = exact(self.p), Fraction(self.gamma)
        p /= p.sum(axis=2, keepdims=True)
        reward = np.broadcast_to(exact(reward).reshape(n, -1), self.allowed.shape)
        system = np.eye(n, n + 1, dtype=int).astype(object)
        for s in range(n):
            system[s, :n] -= 0 if self.terminal[s] else discount * p[policy[s], s]
            system[s, n] = reward[s, 0 if self.terminal[s] else policy[s]]
        average = self.discount == "average"
        system[:, 0] += int(average)  # The value of state 0 is then the gain.
        for i in range(n):
            pivot = i + np.flatnonzero(system[i:, i])[0]
            system[[i, pivot]] = system[[pivot, i]]
            system[i] /= Fraction(system[i, i])
            for row in set(range(n)) - {i}:
                system[row] -= system[row, i] * system[i]
        values = system[:, n]
        advantages = reward + discount * (p @ values).T - values[:, None] - average * values[0]
        return np.where(self.allowed & ~self.terminal[:, None], advantages, 0)

    def objective(self, policy, reward, l1):
        """Ng and Russell's formula, and the size of its parts."""
        rows = self.margin_rows(policy)
        margin = sum((r @ reward).min() for r in rows.values())
        penalty = l1 * np.abs(reward).sum()
        return margin - penalty, (len(rows), margin + penalty)

    def renumbered(self, states, actions):
        return replace(
            self,
            p=self.p[actions][:, states][:, :, states],
            allowed=self.allowed[states][:, actions],
            terminal=self.terminal[states],
        )
