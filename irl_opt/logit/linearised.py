"""A noisy expert whose action values are linear in the parameters, as they are near any fit.

It has rows only for some states and needs no solve, so a search on it costs next to nothing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irl_opt.logit.likelihood import Logit, gram
from irl_opt.logit.parameters import Parameters
from irl_opt.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class LinearisedLogit(Logit):
    """Only the weights and the intercept move its action values."""

    origin: Parameters
    logs: Floats
    """log π at the origin, with −∞ for actions that are not allowed."""
    slopes: Floats
    """Of those, in every parameter."""

    @classmethod
    def of(cls, logit: Logit, rows: Ints) -> LinearisedLogit:
        """Around this expert, in some of its rows."""
        layout = logit.layout
        slopes = np.zeros((len(rows), logit.allowed.shape[1], layout.size))
        columns = np.r_[layout.weights, layout.intercept]
        slopes[:, :, columns] = logit.advantages_in(rows, columns)
        logs = np.where(logit.allowed, logit.log_policy, -np.inf)[rows]
        return cls(logit.features, logit.parameters, logit.parameters, logs, slopes)

    def at(self, parameters: Parameters) -> Logit:
        return replace(self, parameters=parameters)

    @cached_property
    def allowed(self) -> Mask:
        return np.isfinite(self.logs)

    @cached_property
    def policy(self) -> Floats:
        return np.asarray(np.exp(self.log_policy) * self.allowed)

    @cached_property
    def log_policy(self) -> Floats:
        now, origin = self.parameters, self.origin
        step = self.layout.vector(
            weights=now.weights - origin.weights, intercept=now.intercept - origin.intercept
        )
        q = self.logs + self.slopes @ step
        q -= q.max(axis=1, keepdims=True)
        return np.where(self.allowed, q - np.log(np.exp(q).sum(axis=1, keepdims=True)), 0.0)

    def advantages(self, columns: Ints) -> Floats:
        slopes = self.slopes.take(columns, 2)
        return np.asarray(slopes - self.policy[:, None] @ slopes)

    def _reward_slopes(self, shares: Floats) -> tuple[Floats, float]:
        surplus = shares.sum(axis=1, keepdims=True) * self.policy - shares
        slopes = np.tensordot(surplus, self.slopes)
        return slopes[self.layout.weights], float(slopes[self.layout.intercept])

    def _curvature(self, columns: Ints, advantages: Floats, shares: Floats) -> Floats:
        return gram(advantages, shares.sum(axis=1, keepdims=True) * self.policy)
