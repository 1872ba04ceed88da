"""Planning and ranges as an expert would write them for one job, in a few lines of SciPy.

They are yardsticks. They check no input and no answer, and know no terminal states.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, splu

from irl_opt.examples import Example
from irl_opt.model.features import as_features
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse


@dataclass(frozen=True, eq=False)
class Model:
    """The arrays that a script starts from. A row of `moves` or `features` is a pair s·A + a."""

    moves: Sparse
    allowed: Mask
    gamma: float
    features: Floats
    reward: Floats
    """S×A, with −∞ where an action is not allowed."""
    policy: Ints

    @classmethod
    def of(cls, example: Example) -> Model:
        """The arrays of an example with features by state and action."""
        mdp = example.mdp
        features = as_features(mdp, example.features).matrix.toarray()
        reward = np.where(mdp.allowed, np.asarray(example.reward), -np.inf)
        return cls(mdp.matrix, mdp.allowed, mdp.gamma, features, reward, np.asarray(example.policy))


def modified_policy_iteration(model: Model, sweeps: int = 20, span: float = 1e-6) -> Ints:
    """The greedy policy, once a Bellman update moves all values alike to within `span`."""
    n, m = model.reward.shape
    values, first = np.zeros(n), np.arange(n) * m
    while True:
        q = model.reward + model.gamma * np.asarray(model.moves @ values).reshape(n, m)
        policy: Ints = q.argmax(axis=1)
        values, before = q.ravel()[first + policy], values
        if np.ptp(values - before) < span:
            return policy
        moves, earned = (
            model.gamma * model.moves[first + policy],
            model.reward.ravel()[first + policy],
        )
        for _ in range(sweeps):
            values = earned + moves @ values
        values -= values[0]


def by_iteration(matrix: Any, columns: Floats) -> Floats:
    """Solve with BiCGSTAB, as suits queues."""
    return np.column_stack([bicgstab(matrix, b, rtol=1e-11)[0] for b in columns.T])


def by_factor(matrix: Any, columns: Floats) -> Floats:
    """Solve with a sparse LU, as suits an inventory."""
    return np.asarray(splu(matrix.tocsc()).solve(columns))


def weight_ranges(model: Model, solve: Callable[[Any, Floats], Floats]) -> Floats:
    """The least and greatest value of each weight after the first, which is held at −1."""
    from scipy.optimize import linprog

    (n, m), k = model.allowed.shape, model.features.shape[1]
    chosen = np.arange(n) * m + model.policy
    system = sparse.eye_array(n, format="csr") - model.gamma * model.moves[chosen]
    q = model.features + model.gamma * (model.moves @ solve(system, model.features[chosen]))
    gains = (q.reshape(n, m, k) - q[chosen, None])[model.allowed]
    bounds, rows, ends = [(-1.0, -1.0), *(k - 1) * [(-1e3, 1e3)]], np.zeros((1, k)), []
    for cost in np.kron(np.eye(k)[1:], [[1.0], [-1.0]]):
        # Constraint generation: the most violated rows join, until none is left.
        while True:
            weights = linprog(cost, rows, np.zeros(len(rows)), bounds=bounds).x
            assert weights is not None
            violated = np.flatnonzero((excess := gains @ weights) > 1e-6)
            if not len(violated):
                break
            worst = np.argpartition(-excess[violated], min(50, len(violated) - 1))[:50]
            rows = np.vstack([rows, gains[violated[worst]]])
        ends.append(np.abs(cost) @ weights)
    return np.reshape(ends, (-1, 2))
