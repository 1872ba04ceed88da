"""Logit fits as an expert would write them for one model: Fisher scoring, on SciPy alone.

Each takes features of shape S×A×k and S×A counts. It gives the weights, and nothing else: no search
for mistakes, no test for separation and no check of the optimum.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab

from irl_opt.numerics.arrays import Floats

Model = Callable[[Floats], tuple[Floats, Floats]]
"""From weights to log π and its slopes, in the states that were seen."""


def _scoring(model: Model, counts: Floats, k: int) -> Floats:
    weights, step, best = np.zeros(k), np.zeros(k), -np.inf
    while True:
        logs, slopes = model(weights + step)
        if (value := float(counts[counts > 0] @ logs[counts > 0])) < best:
            step /= 2
            continue
        weights, best, slopes = weights + step, value, slopes.reshape(-1, k)
        expected = (counts.sum(axis=1, keepdims=True) * np.exp(logs)).ravel()
        gradient = counts.ravel() @ slopes
        step = np.linalg.solve((slopes.T * expected) @ slopes, gradient)
        if gradient @ step < 2e-8 * counts.sum():
            return np.asarray(weights + step)


def _soft_max(q: Floats) -> Floats:
    top = q.max(axis=1)
    return np.asarray(top + np.log(np.exp(q - top[:, None]).sum(axis=1)))


def stationary_fit(matrix: Any, gamma: float, features: Floats, counts: Floats) -> Floats:
    """By soft policy iteration, with BiCGSTAB from the last values."""
    (n, actions, k), seen = features.shape, counts.any(axis=1)
    values, totals = np.zeros(n), np.zeros((k, n))
    layout = np.arange(n * actions), np.arange(n + 1) * actions

    def model(weights: Floats) -> tuple[Floats, Floats]:
        nonlocal values
        while True:
            q = features @ weights + gamma * (matrix @ values).reshape(n, actions)
            logs = q - (soft := _soft_max(q))[:, None]
            mixer = sparse.csr_array((np.exp(logs).ravel(), *layout))
            system = sparse.eye_array(n) - gamma * (mixer @ matrix)
            if np.abs(soft - values).max() < 1e-8:
                break
            values = values + bicgstab(system, soft - values, rtol=1e-3)[0]
        for total, collected in zip(totals, (mixer @ features.reshape(-1, k)).T, strict=True):
            total[:] = bicgstab(system, collected, total, rtol=1e-8)[0]
        ahead = (matrix @ totals.T).reshape(features.shape)
        return logs[seen], (features + gamma * ahead - totals.T[:, None])[seen]

    return _scoring(model, counts[seen], k)


def staged_fit(
    moves: Sequence[Any], gamma: float, features: Sequence[Floats], counts: Sequence[Floats]
) -> Floats:
    """By backward induction. Each stage has a matrix from its pairs to the next stage's states.

    An action is not allowed where its row is empty.
    """
    k, seen = features[0].shape[2], [x.any(axis=1) for x in counts]
    barred = [np.where(matrix.sum(axis=1) > 0, 0, -np.inf) for matrix in moves]

    def model(weights: Floats) -> tuple[Floats, Floats]:
        later, logs, slopes = np.zeros((moves[-1].shape[1], 1 + k)), [], []
        for t in reversed(range(len(moves))):
            own = features[t]
            ahead = (moves[t] @ (gamma * later)).reshape(*own.shape[:2], -1)
            q, dq = own @ weights + ahead[:, :, 0], own + ahead[:, :, 1:]
            q += barred[t].reshape(q.shape)
            q -= (values := _soft_max(q))[:, None]
            later = np.column_stack([values, (np.exp(q)[:, None] @ dq)[:, 0]])
            logs.append(q[seen[t]])
            slopes.append(dq[seen[t]] - later[seen[t], None, 1:])
        return np.concatenate(logs[::-1]), np.concatenate(slopes[::-1])

    return _scoring(model, np.concatenate([x[x.any(axis=1)] for x in counts]), k)
