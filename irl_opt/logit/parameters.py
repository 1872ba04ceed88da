"""The parameters of the logit model by name, and where each stands in a flat vector.

Gradients, Hessians, covariances and draws have an entry for each parameter. `Layout` says which
entry is which, so no other code depends on their order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from irl_opt.numerics.arrays import Floats

OTHER_NAMES = ("intercept", "mistake rate", "discount")
"""As users see the parameters that `Layout.others` locates."""


class Layout:
    """The position of each parameter in a flat vector. `mistakes` holds a mistake's log odds."""

    def __init__(self, n_weights: int) -> None:
        self.n_weights, self.size = n_weights, n_weights + len(OTHER_NAMES)
        self.weights, self.others = slice(n_weights), slice(n_weights, self.size)
        self.intercept, self.mistakes, self.discount = range(n_weights, self.size)

    def vector(self, default: float = 0.0, **entries: ArrayLike) -> Floats:
        """A vector with the entries that are named, and `default` in all others."""
        vector = np.full(self.size, float(default))
        for name, value in entries.items():
            vector[getattr(self, name)] = value
        return vector

    def parameters(self, vector: Floats) -> Parameters:
        """The inverse of `Parameters.vector`."""
        return Parameters(vector[self.weights].copy(), *map(float, vector[self.others]))

    def with_rates(self, vectors: Floats) -> Floats:
        """A vector, or rows of them, with the mistake rate in place of its log odds."""
        vectors = vectors.copy()
        vectors[..., self.mistakes] = expit(vectors[..., self.mistakes])
        return vectors


@dataclass(frozen=True, eq=False)
class Parameters:
    """One value of every parameter. Change some with `dataclasses.replace`."""

    weights: Floats
    intercept: float
    mistake_log_odds: float
    """−∞ for no mistakes."""
    discount: float
    """γ, which is 1 for the average too."""

    @classmethod
    def of(
        cls, weights: ArrayLike, intercept: float, mistake_rate: float, discount: float
    ) -> Parameters:
        """From the mistake rate itself."""
        return cls(np.asarray(weights, float), intercept, float(logit(mistake_rate)), discount)

    @property
    def mistake_rate(self) -> float:
        """The share of decisions that are mistakes."""
        return float(expit(self.mistake_log_odds))

    @cached_property
    def layout(self) -> Layout:
        """That of `vector`."""
        return Layout(len(self.weights))

    @cached_property
    def vector(self) -> Floats:
        """All parameters in one array, which is read-only."""
        vector = np.append(self.weights, (self.intercept, self.mistake_log_odds, self.discount))
        vector.flags.writeable = False
        return vector
