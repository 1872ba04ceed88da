"""The logit (maximum causal entropy) model of a noisy expert, and how well it explains counts.

    Q = R + γPV        V(s) = log Σₐ exp Q(s, a)        π(a | s) = exp(Q(s, a) − V(s))

The reward is R = Φw, plus an intercept c in every state that is not terminal. The expert follows π,
but with the mistake rate ε chooses at random instead, so choices follow p = (1 − ε)π + ε·uniform.
With nₛₐ the share of the decisions that took a in s, the loss is −Σ nₛₐ log p(a | s).

With Ψ = (I − γP_π)⁻¹Φ_π, the slope of log π(a | s) is the advantage Aₛₐ = Φₛₐ + γPₐ(s)Ψ − Ψ(s). The
intercept acts as a feature of ones, and the discount as the feature PV. Without mistakes,

    gradient = Σ (uₛπₛₐ − nₛₐ) Φₛₐ        Hessian = Σ uₛπₛₐ AₛₐAₛₐᵀ

where u = (I − γP_π)⁻ᵀ(nₛ − γPᵀn). With mistakes, n counts only the share r = (1 − ε)π / p of each
decision that was deliberate, and the Hessian loses the missing information about which those were.

Derivatives in ε are taken in η = −log(1 − ε), which is about ε near 0. With q = uniform,

    s = ∂ log p / ∂η = (1 − ε)(q − π) / p
    ∂² loss / ∂η² = Σ n·s(s + 1)        ∂² loss / ∂η∂θ = Σ n·rA(s + 1)

Under the average, V(s) + g stands for V(s), and the linear system is that of `bellman.py`. There
and at γ = 1, some parameters give no values.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.special import logit as log_odds

from irl_opt.errors import InputError, SolverError
from irl_opt.logit.parameters import Layout, Parameters
from irl_opt.logit.stages import Stages
from irl_opt.model.criterion import discount_with
from irl_opt.model.features import Features
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain, q_values
from irl_opt.model.planning.iteration import better_policies
from irl_opt.model.policy import uniform_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask, largest
from irl_opt.numerics.tolerances import ROUNDING

MOST_SWEEPS = 200
GRAM_ROWS = 4096
"""The rows of a Gram matrix that are summed at once, so that they stay in the cache."""
CONTRACTION = 0.1
"""The share of its residual that a sweep may leave, if its factor is to serve the next one."""
FORCING = 1e-3
"""The share of its residual that an iterative solve may leave in one sweep."""


class NoValuesError(SolverError):
    """Without discounting, the noisy expert of this reward stays among some states for ever."""

    def __init__(self, mdp: MDP, reward: Floats) -> None:
        super().__init__()
        self.args = self._cause = mdp, reward

    def __str__(self) -> str:
        # Finding the state takes a solve, so it waits until somebody reads the message.
        mdp, reward = self._cause
        state = mdp.states[_most_visited_state(mdp, reward)]
        return (
            f"with discount={'1' if mdp.terminal.any() else repr(mdp.discount)} the noisy expert "
            f"has no values: it would stay around state {state!r} for ever, where choosing freely "
            "is worth more than it costs"
        )


@dataclass(frozen=True, eq=False)
class Logit(ABC):
    """The noisy expert of some parameters.

    Its tables, and the shares that it takes, have a column for each action and a row for each
    state. A model that can do so cheaply may keep rows only for the states in which decisions
    were seen.
    """

    features: Features
    parameters: Parameters

    @abstractmethod
    def at(self, parameters: Parameters) -> Logit:
        """The expert of other parameters, or a `NoValuesError`."""

    @property
    def everywhere(self) -> Logit:
        """The same expert, with a row for every state if it can have them."""
        return self

    @property
    @abstractmethod
    def allowed(self) -> Mask:
        """The actions of each row."""

    @property
    @abstractmethod
    def policy(self) -> Floats:
        """π."""

    @property
    @abstractmethod
    def log_policy(self) -> Floats:
        """log π, with 0 for actions that are not allowed."""

    @abstractmethod
    def advantages(self, columns: Ints) -> Floats:
        """A, of shape rows×A×columns. It is exactly 0 where only rounding sets actions apart."""

    def advantages_in(self, rows: Ints, columns: Ints) -> Floats:
        """Some rows of A, in their order in the table."""
        return self.advantages(columns)[rows]

    @abstractmethod
    def _reward_slopes(self, shares: Floats) -> tuple[Floats, float]:
        """The gradient without mistakes: in the weights, and in the intercept."""

    @abstractmethod
    def _curvature(self, columns: Ints, advantages: Floats, shares: Floats) -> Floats:
        """The Hessian without mistakes."""

    def with_mistake_rate(self, rate: float) -> Logit:
        """The same deliberate choices with another rate of mistakes, which needs no solve."""
        parameters = replace(self.parameters, mistake_log_odds=float(log_odds(rate)))
        return replace(self, parameters=parameters)

    def changed(self, **values: Any) -> Logit:
        """The expert that differs in the named fields of `Parameters`, or a `NoValuesError`."""
        return self.at(replace(self.parameters, **values))

    def at_vector(self, vector: Floats) -> Logit:
        """The expert of a flat vector of parameters, or a `NoValuesError`."""
        return self.at(self.layout.parameters(vector))

    @property
    def layout(self) -> Layout:
        """Where each parameter stands in a gradient, and what `columns` refer to."""
        return self.parameters.layout

    @property
    def weights(self) -> Floats:
        """The weights of the features."""
        return self.parameters.weights

    @property
    def mistake_rate(self) -> float:
        """The share of decisions that are mistakes."""
        return self.parameters.mistake_rate

    @property
    def sizes(self) -> Floats:
        """The size of each parameter's feature, and 1 for a parameter that is no weight."""
        return self.layout.vector(1.0, weights=self.features.sizes)

    @property
    def uniform(self) -> Floats:
        """The probability of each action in a mistake."""
        return np.asarray(self.allowed / self.allowed.sum(axis=1, keepdims=True).clip(1))

    @cached_property
    def log_choices(self) -> Floats:
        """log p, with 0 for actions that are not allowed."""
        if not (rate := self.mistake_rate):
            return self.log_policy
        allowed = self.allowed
        random = np.log(rate / allowed.sum(axis=1, keepdims=True).clip(1))
        logs = np.zeros(allowed.shape)
        return np.asarray(np.logaddexp(self._log_deliberate, random, out=logs, where=allowed))

    @cached_property
    def choices(self) -> Floats:
        """p."""
        if not self.mistake_rate:
            return self.policy
        return np.asarray(np.exp(self.log_choices) * self.allowed)

    @cached_property
    def deliberate(self) -> Floats:
        """r, the chance that a decision was no mistake."""
        if not self.mistake_rate:
            return np.ones(self.allowed.shape)
        return np.asarray(np.exp(self._log_deliberate - self.log_choices))

    @property
    def _log_deliberate(self) -> Floats:
        return np.asarray(self.log_policy - np.logaddexp(0.0, self.parameters.mistake_log_odds))

    def loss(self, shares: Floats) -> float:
        """The negative log-likelihood of decisions with these shares."""
        return -float(np.vdot(shares, self.log_choices))

    def gradient(self, shares: Floats) -> Floats:
        """The slope of the loss in every parameter but the discount, at the cost of one solve."""
        weights, intercept = self._reward_slopes(shares * self.deliberate)
        mistakes = -np.vdot(shares, self.rate_scores)
        return self.layout.vector(weights=weights, intercept=intercept, mistakes=mistakes)

    @cached_property
    def rate_scores(self) -> Floats:
        """s, or zeros for a model without mistakes."""
        scores = np.zeros(self.allowed.shape)
        if self.mistake_rate:
            np.divide(self.uniform - self.policy, self.choices, out=scores, where=self.allowed)
        return scores * float(expit(-self.parameters.mistake_log_odds))

    def rate_coupling(self, shares: Floats) -> Floats:
        """The weight of each advantage in the Hessian's row for η."""
        return np.asarray(shares * self.deliberate * (self.rate_scores + 1))

    def scores(self, columns: Ints, advantages: Floats) -> Floats:
        """Rows×A×columns: the slope of log p."""
        if not self.mistake_rate:
            return advantages
        scores = self.deliberate[:, :, None] * advantages
        scores[:, :, columns == self.layout.mistakes] += self.rate_scores[:, :, None]
        return scores

    def hessian(self, columns: Ints, advantages: Floats, shares: Floats) -> Floats:
        """The curvature of the loss, in any parameters but the discount."""
        r = self.deliberate
        hessian = self._curvature(columns, advantages, shares * r)
        if self.mistake_rate:
            hessian -= gram(advantages, shares * r * (1 - r))
        for i in np.flatnonzero(columns == self.layout.mistakes):
            row = np.einsum("sa,sak->k", self.rate_coupling(shares), advantages)
            row[i] = np.vdot(shares, self.rate_scores * (self.rate_scores + 1))
            hessian[i] = hessian[:, i] = row
        return hessian

    def per_log_odds(self, columns: Ints) -> Floats:
        """The factors that turn slopes in η into slopes in the log odds, which `Parameters` has."""
        return np.where(columns == self.layout.mistakes, self.mistake_rate, 1.0)


@dataclass(frozen=True, eq=False)
class GeneralLogit(Logit):
    """The noisy expert in any MDP, with a row for every state."""

    values: Floats
    """V, for the features less their offsets."""
    logs: Floats
    """S×A: log π."""
    chain: Chain
    """Of π."""
    stages: Stages | None = None
    _solved: dict[int, Floats] = field(default_factory=dict)
    """Ψ by column, and u under the key −1: of this expert, or else of the last one that had them.
    Iterative solves start there."""

    @classmethod
    def of(
        cls, features: Features, parameters: Parameters, near: GeneralLogit | None = None
    ) -> GeneralLogit:
        """By soft policy iteration from the policy of `near`. It may raise a `NoValuesError`."""
        features = with_discount(features, parameters.discount)
        mdp = features.mdp
        reward = features.centred.reward(parameters.weights).reshape(mdp.n_states, -1)
        reward = np.broadcast_to(reward + parameters.intercept * ~mdp.terminal[:, None], mdp.shape)
        alike = near.stages if near else None
        if (alike or not near) and (stages := Stages.of(mdp, alike)):
            values, logs = stages.soft_values(reward)
            chain = Chain(mdp, np.exp(logs) * mdp.allowed)
            return cls(features, parameters, values, logs, chain, stages)
        chain, logs = (near.chain, near.logs) if near else _random_choice(mdp)
        if chain.mdp is not mdp:
            chain = Chain(mdp, chain.policy)
        iterate = (
            _soft_policy_iteration if mdp.criterion.always_has_values else _undiscounted_iteration
        )
        found = iterate(reward, chain, logs, near._extrapolated(parameters) if near else None)
        return cls(features, parameters, *found, _solved=dict(near._solved) if near else {})

    def _extrapolated(self, parameters: Parameters) -> Floats:
        """A guess at V under other parameters."""
        now, then, solved = self.parameters.vector, parameters.vector, self._solved
        known = (i for i in solved if 0 <= i <= self.layout.intercept)
        return sum(((then[i] - now[i]) * solved[i] for i in known), self.values)

    def at(self, parameters: Parameters) -> Logit:
        return GeneralLogit.of(self.features, parameters, self)

    @property
    def allowed(self) -> Mask:
        return self.features.mdp.allowed

    @property
    def policy(self) -> Floats:
        return self.chain.policy

    @property
    def log_policy(self) -> Floats:
        return self.logs

    def advantages(self, columns: Ints) -> Floats:
        return self.advantages_in(np.arange(len(self.values)), columns)

    def advantages_in(self, rows: Ints, columns: Ints) -> Floats:
        values, q = self._feature_values(columns)
        policy, q = self.policy[rows], q if len(rows) == len(q) else q[rows]
        best = policy.argmax(axis=1)
        q -= (top := q[np.arange(len(rows)), best])[:, None]
        q[~self.allowed[rows]] = 0.0
        self._clear_rounding(q, rows, best, top, np.abs(values))
        q -= policy[:, None] @ q
        return q

    def _clear_rounding(
        self, gaps: Floats, states: Ints, best: Ints, top: Floats, sizes: Floats
    ) -> None:
        """Set to 0 the gaps to the `best` action's `top` that are rounding in a Ψ of such sizes."""
        mdp, share = self.features.mdp, ROUNDING
        if not (mdp.criterion.always_has_values or self.stages):
            share *= max(1.0, self.chain.horizon / 100)
        # Few gaps are small enough to need a look at the values that their own pair leads to.
        limit = 3 * share * (largest(top) + sizes.max(initial=0.0))
        small = np.flatnonzero((gaps <= limit) & (gaps >= -limit) & (gaps != 0))
        if not len(small):
            return
        rows = np.flatnonzero(np.bincount(small // gaps[0].size))
        pairs = (states[rows, None] * mdp.n_actions + np.arange(mdp.n_actions)).ravel()
        ahead = np.asarray(mdp.matrix[pairs] @ sizes).reshape(len(rows), *gaps.shape[1:])
        noise = share * (ahead + np.abs(top[rows, None])) + ROUNDING**2 * sizes.max(axis=0)
        noise = noise + noise[np.arange(len(rows)), best[rows]][:, None]
        gaps[rows] *= np.abs(gaps[rows]) > noise

    def _feature_values(self, columns: Ints) -> tuple[Floats, Floats]:
        """Ψ, and the slope Φ + γPΨ of Q."""
        mdp, chain, q = self.features.mdp, self.chain, self.direct_effects(columns)
        if self.stages:
            return self.stages.add_values(chain.policy, q), q
        collected = np.asarray(chain.mixer @ q.reshape(mdp.allowed.size, -1))
        guess = np.zeros(collected.shape)
        for i, column in enumerate(columns.tolist()):
            guess[:, i] = self._solved.get(column, 0.0)
        values = chain.solve(collected, guess=guess)
        if chain.system.solve.iterates:
            self._solved.update(zip(columns.tolist(), values.T, strict=True))
        else:  # Refine once, since pivoting spreads the rounding of huge values to all states.
            values = values + chain.solve(collected - chain.bellman @ values)
        values = np.ascontiguousarray(values)
        q += np.asarray(mdp.matrix @ (mdp.gamma * values)).reshape(q.shape)
        return values, q

    def _reward_slopes(self, shares: Floats) -> tuple[Floats, float]:
        features, mdp = self.features.centred, self.features.mdp
        adjoint = self.adjoint(shares)
        by_state = adjoint - shares.sum(axis=1)
        by_pair = adjoint @ self.chain.mixer - shares.ravel()
        weights = (by_pair if features.per_action else by_state) @ features.matrix
        return weights, float(by_state @ ~mdp.terminal)

    def _curvature(self, columns: Ints, advantages: Floats, shares: Floats) -> Floats:
        return gram(advantages, self.adjoint(shares)[:, None] * self.policy)

    def adjoint(self, shares: Floats) -> Floats:
        """u: how much each state's value counts in the loss."""
        mdp = self.features.mdp
        if self.stages:
            return self.stages.visits(self.policy, shares.sum(axis=1), shares)
        arrivals = shares.ravel() @ mdp.matrix
        direct = shares.sum(axis=1) - mdp.gamma * arrivals
        # Under the average every decision also pays the gain.
        direct += shares.sum() * self.chain.system.gain_gradient
        self._solved[-1] = self.chain.solve(direct, transposed=True, guess=self._solved.get(-1))
        return self._solved[-1]

    def direct_effects(self, columns: Ints) -> Floats:
        """S×A×columns: what a unit of each parameter adds to Q while V stays as it is."""
        features, mdp = self.features.centred, self.features.mdp
        chosen = np.arange(self.layout.n_weights)[:, None] == columns
        own = np.asarray(features.matrix @ chosen.astype(float))
        own = own if features.per_action else own.repeat(mdp.n_actions, axis=0)
        own = own.reshape(*mdp.shape, len(columns))
        for i in np.flatnonzero(columns == self.layout.intercept):
            own[:, :, i] = ~mdp.terminal[:, None]
        if (discount := columns == self.layout.discount).any():
            own[:, :, discount] = np.asarray(mdp.matrix @ self.values).reshape(*mdp.shape, 1)
        return own


def with_discount(features: Features, gamma: float) -> Features:
    """The same features, in an MDP that differs only in its discount.

    A γ of 1 stands for the total where episodes end, and otherwise for the average.
    """
    if gamma == features.mdp.gamma:
        return features
    return replace(features, mdp=features.mdp.with_discount(discount_with(gamma, features.mdp)))


def _random_choice(mdp: MDP) -> tuple[Chain, Floats]:
    """The chain of the uniform policy, and the logarithms of its choices."""
    policy = uniform_policy(mdp)
    return Chain(mdp, policy), np.log(np.where(mdp.allowed, policy, 1.0))


def _soft_policy_iteration(
    reward: Floats, chain: Chain, logs: Floats, guess: Floats | None = None
) -> tuple[Floats, Floats, Chain]:
    """V, log π and the chain of π, from a policy's chain and the logarithms of its choices.

    With a `guess` at V, that policy is near the answer, and a factor serves as long as the residual
    falls fast. Otherwise each policy has its own, so that the values rise in every sweep.
    """
    mdp, earned = chain.mdp, chain.earned(reward - logs)
    values = chain.solve(earned, guess=guess, within=FORCING**2 * largest(earned))
    system, error = chain.system, np.inf
    for _ in range(MOST_SWEEPS):
        gain = system.gain(values)
        excess = q_values(mdp, reward, values) - values[:, None]
        excess[mdp.terminal, 0] = (reward[:, 0] - values)[mdp.terminal]
        top = excess.max(axis=1)
        excess -= top[:, None]
        rest = np.log(np.exp(excess).sum(axis=1))
        logs = np.where(mdp.allowed, excess - rest[:, None], 0.0)
        chain, residual = Chain(mdp, np.exp(logs) * mdp.allowed), top + rest - gain
        # A state's tolerance grows only with the values that its policy can lead to, so a huge cost
        # that is avoided loosens nothing.
        ahead = chain.policy * (mdp.matrix @ np.abs(values)).reshape(mdp.shape)
        tolerance = _tolerance(np.abs(values) + ahead.sum(axis=1))
        if (np.abs(residual) <= tolerance).all():
            return chain.system.with_gain(values, gain), logs, chain
        before, error, share = error, largest(residual), FORCING
        if guess is None or not error < CONTRACTION * before:
            system, share = chain.system, min(FORCING, error)
            values = system.with_gain(values, gain)
        within = max(share * error, tolerance.min() / 4)
        values = values + system.solve(residual, within=within)
    raise SolverError("the noisy expert's values did not settle; try a smaller discount")


def _undiscounted_iteration(
    reward: Floats, chain: Chain, logs: Floats, guess: Floats | None
) -> tuple[Floats, Floats, Chain]:
    """Soft policy iteration where an iterate may have no values although the answer has.

    From the optimal policy of the reward, the values rise to the answer if there is one.
    """
    mdp = chain.mdp
    with suppress(InputError, SolverError):
        if _is_finite(found := _soft_policy_iteration(reward, chain, logs, guess)):
            return found
    with suppress(InputError, SolverError):
        ((best, _),) = deque(better_policies(mdp, reward, []), maxlen=1)
        if _is_finite(found := _soft_policy_iteration(reward, best, np.zeros(mdp.shape))):
            return found
    raise NoValuesError(mdp, reward)


def _tolerance(sizes: Floats) -> Floats:
    """The residual that counts as none, beside values of these sizes."""
    return np.asarray(1e-11 + 1e-14 * sizes)


def _is_finite(found: tuple[Floats, Floats, Chain]) -> bool:
    """Whether the values truly converged.

    Values that grow without limit also have a small residual, once the chance of ending is tiny.
    So the residual times the expected number of steps must be small too.
    """
    values, _, chain = found
    steps = chain.system.steps
    return bool(((steps < 100) | (steps * _tolerance(2 * np.abs(values)) < 0.1)).all())


def _most_visited_state(mdp: MDP, reward: Floats) -> int:
    """Where the noisy expert of a discount just below 1 is most often, before any end."""
    *_, chain = _soft_policy_iteration(reward, *_random_choice(mdp.with_discount(1 - 1e-4)))
    return int((chain.solve(np.ones(mdp.n_states), transposed=True) * ~mdp.terminal).argmax())


def gram(rows: Floats, mass: Floats) -> Floats:
    """Σ massₛₐ·rowsₛₐrowsₛₐᵀ."""
    used, flat = np.flatnonzero(mass != 0), rows.reshape(mass.size, rows.shape[-1])
    total = np.zeros((flat.shape[1],) * 2)
    for first in range(0, len(used), GRAM_ROWS):
        part = flat.take(at := used[first : first + GRAM_ROWS], 0)
        total += (part.T * mass.take(at)) @ part
    return total


def likeliest(policy: Floats) -> Floats:
    """The policy that takes the likeliest action, and mixes ties evenly."""
    best = policy >= policy.max(axis=1, keepdims=True) * (1 - 1e-6)
    return np.asarray(best / best.sum(axis=1, keepdims=True))
