"""Predictions and safe policies as an expert would script them in SciPy for one model.

They check nothing, and are given the estimate. `p` is the (S·A)×S matrix of
transitions, and `phi` the (S·A)×k features. Every action is allowed wherever one is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import bicgstab, splu
from scipy.special import log_softmax

from irl_opt.numerics.arrays import Floats, Ints

Pricer = Callable[[Floats], Floats]
"""From weights to the change in the feature expectations that their best policy makes."""


def _mixed(p: Any, policy: Floats) -> Any:
    n = p.shape[1]
    entries = policy.ravel(), np.arange(policy.size), np.arange(n + 1) * policy.shape[1]
    return sparse.csr_array(entries, (n, policy.size)) @ p


def _factor(matrix: Any) -> Any:
    options: Any = {"SymmetricMode": True}
    return splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0.0, 4, 4, options)


def _pinned(moves: Any) -> Any:
    """I − P, with state 0 absorbing, which is regular."""
    n = moves.shape[0]
    return sparse.eye_array(n) - moves + sparse.csr_array(([1.0], ([0], [0])), (n, n))


def _solver(moves: Any, gamma: float) -> Callable[[Floats, bool], Floats]:
    """With I − γP. Under the average, a column of ones makes state 0 hold the gain."""
    n = moves.shape[0]
    ones = sparse.csr_array((np.full(n, gamma // 1), (np.arange(n), np.zeros(n, int))), (n, n))
    matrix = sparse.csc_array(sparse.eye_array(n) - gamma * moves + ones)
    lu: Any = _factor(matrix) if gamma < 1 else splu(matrix, "MMD_AT_PLUS_A")
    return lambda b, transposed: lu.solve(b, "T" if transposed else "N")


def fitted_draws(p: Any, gamma: float, phi: Floats, w: Floats, log: Any, m: int) -> Floats:
    """m draws of a logit's weights, with errors clustered by the episodes × pairs of the log."""
    n, reward = p.shape[1], phi @ w
    values, before = np.zeros(n), np.arange(n) * 1.0
    while np.ptp(values - before) > 1e-6:
        logs = log_softmax((reward + gamma * (p @ values)).reshape(n, -1), axis=1)
        solve = _solver(_mixed(p, policy := np.exp(logs)), gamma)
        earned = (policy * (reward.reshape(n, -1) - logs)).sum(axis=1)
        before, values = values, solve(earned, False)
    slopes = solve(np.einsum("sa,sak->sk", policy, phi.reshape(n, -1, len(w))), False)
    q = (phi + gamma * (p @ slopes)).reshape(n, -1, len(w))
    scores = (q - np.einsum("sa,sak->sk", policy, q)[:, None]).reshape(phi.shape)
    influence = log @ scores @ np.linalg.inv(scores.T * log.sum(axis=0) @ scores)
    return np.random.default_rng(0).multivariate_normal(w, influence.T @ influence, m)


def logit_figures(p: Any, gamma: float, phi: Floats, weights: Floats) -> Floats:
    """Long-run actions and features for each row of weights, with the first's factors as chords."""
    n, m = p.shape[1], len(weights)
    reward, values = (phi @ weights.T).reshape(n, -1, m), np.zeros((n, m))

    def soft(values: Floats) -> tuple[Floats, Floats]:
        q = reward[:, :, : values.shape[1]] + gamma * (p @ values).reshape(n, -1, values.shape[1])
        top = q.max(axis=1)
        odds = np.exp(q - top[:, None])
        total = odds.sum(axis=1)
        return odds / total[:, None], top + np.log(total) - values

    step = np.array([0.0, 1.0])
    while np.ptp(step) > 1e-7:
        policy, residual = soft(values[:, :1])
        moves = _mixed(p, policy[:, :, 0])
        lu = _factor(sparse.eye_array(n) - gamma * moves)
        values += (step := lu.solve(residual))
    for _ in range(100):
        policy, residual = soft(values)
        values += (step := lu.solve(residual))
        if np.ptp(step, axis=0).max() < 1e-5:
            break
    lu = _factor(_pinned(moves))
    shares = np.repeat(lu.solve(np.eye(n, 1), "T"), m, axis=1)
    for _ in range(100):
        shares /= shares.sum(axis=0)
        pairs = (policy * shares[:, None]).reshape(-1, m)
        shares += (step := lu.solve(p.T @ pairs - shares, "T"))
        if np.abs(step).sum(axis=0).max() < 1e-5:
            break
    return np.vstack([pairs.reshape(n, -1, m).sum(axis=0), phi.T @ pairs]).T


def planner_figures(p: Any, gamma: float, phi: Floats, weights: Floats) -> Floats:
    """The same for optimal planners: modified policy iteration and BiCGSTAB, from the last draw."""
    n, figures = p.shape[1], []
    first, values, visits = np.arange(n) * (p.shape[0] // n), np.zeros(n), np.ones(n)
    for w in weights:
        reward = phi @ w
        while True:
            q = (reward + gamma * (p @ values)).reshape(n, -1)
            pairs = first + q.argmax(axis=1)
            change, moves = q.ravel()[pairs] - values, p[pairs]
            if np.ptp(change) < 1e-6 * (1 - gamma) * np.ptp(reward):
                break
            values, earned = values + change, reward[pairs]
            for _ in range(30):
                values = earned + gamma * (moves @ values)
        system = sparse.csr_array(_pinned(moves).T)
        visits = bicgstab(system, np.eye(n, 1).ravel(), visits, rtol=1e-8)[0]
        shares = visits / visits.sum()
        figures.append(np.r_[np.bincount(pairs - first, shares, q.shape[1]), shares @ phi[pairs]])
    return np.array(figures)


def _best_actions(
    p: Any, gamma: float, reward: Floats, actions: Ints, solver: Callable[[Ints], Any]
) -> tuple[Ints, Any]:
    """Policy iteration. It gives the chosen pairs, and their solver."""
    first = np.arange(len(actions)) * (len(reward) // len(actions))
    while True:
        solve = solver(pairs := first + actions)
        q = (reward + gamma * (p @ solve(reward[pairs], False))).reshape(len(actions), -1)
        better = q.max(axis=1) > q.ravel()[pairs] + 1e-10 * np.abs(q).max()
        if not better.any():
            return pairs, solve
        actions[better] = q.argmax(axis=1)[better]


def _columns(
    price: Pricer, weights: Floats, first: Floats, rows: Floats, own: Any, free: int
) -> float:
    """The best safe gain, by mixing planned policies.

    The guarantee is rows·x = 0 and own·x ≤ 0. After the change, x has `free` entries of any sign.
    """
    from scipy.optimize import linprog  # It is slow to import.

    columns, k, m = [first], len(weights), rows.shape[1]
    while True:
        n = len(columns)
        # The variables are the change, the guarantee's own, and the policies' shares.
        equal = [[np.eye(k), None, -np.transpose(columns)], [rows[:, :k], rows[:, k:], None]]
        blocks: Any = [[x if x is None else sparse.coo_array(x) for x in row] for row in equal]
        less: Any = sparse.block_diag([own, sparse.coo_array(np.ones((1, n)))])
        equalities: Any = sparse.block_array(blocks)
        found: Any = linprog(
            np.r_[-weights, np.zeros(m - k + n)],
            less,
            np.r_[np.zeros(own.shape[0]), 1.0],
            equalities,
            np.zeros(k + len(rows)),
            [(None, None)] * (k + free) + [(0, None)] * (m - k - free + n),
        )
        prices = -found.eqlin.marginals[:k]
        columns.append(price(prices))
        if prices @ columns[-1] + found.fun <= 1e-6 * max(abs(float(weights @ first)), 1e-3):
            return float(-found.fun)


def safe_gain_for_a_set(
    p: Any, gamma: float, start: Floats, phi: Floats, new: Floats, w: Floats, expert: Ints
) -> float:
    """Over the expert's policy when the features become `new`, in a dense model."""
    from scipy.optimize import nnls  # It is slow to import.

    n = len(start)

    def solver(pairs: Ints) -> Any:
        lu = lu_factor(np.eye(n) - gamma * p[pairs].toarray())
        return lambda b, transposed: lu_solve(lu, b, 1 if transposed else 0)

    own, actions = np.arange(n) * (len(phi) // n) + expert, expert.copy()
    solve = solver(own)
    q = (phi + gamma * (p @ solve(phi[own], False))).reshape(n, -1, len(w))
    margins = (q[np.arange(n), expert][:, None] - q).reshape(-1, len(w))
    lengths = np.linalg.norm(margins, axis=1)
    margins = margins[lengths > 1e-9] / lengths[lengths > 1e-9, None]
    base = solve(start, True) @ new[own]

    def price(weights: Floats) -> Floats:
        pairs, solve = _best_actions(p, gamma, new @ weights, actions, solver)
        return np.asarray(solve(start, True) @ new[pairs] - base)

    if nnls(margins.T, change := price(w))[1] < 1e-7:
        return float(w @ change)
    rows = np.hstack([np.eye(len(w)), -margins.T])
    return _columns(price, w, change, rows, np.zeros((1, rows.shape[1])), free=0)


def safe_gain_for_draws(p: Any, phi: Floats, draws: Floats, baseline: Floats) -> float:
    """Under the average, where the worst 5% of the draws may not lose."""
    n, (m, k) = p.shape[1], draws.shape
    shares = _solver(_mixed(p, baseline), 1.0)(np.eye(n, 1), True)
    base, actions = (shares * baseline).ravel() @ phi, baseline.argmax(axis=1)

    def price(weights: Floats) -> Floats:
        pairs, solve = _best_actions(p, 1.0, phi @ weights, actions, lambda x: _solver(p[x], 1.0))
        return np.asarray(solve(np.eye(n, 1).ravel(), True) @ phi[pairs] - base)

    w = draws.mean(axis=0)
    if np.sort(draws @ (change := price(w)))[: m // 20].mean() >= -1e-9:
        return float(w @ change)
    # The guarantee's variables are the edge of the worst draws, and each draw's shortfall.
    shortfalls = np.hstack([-draws, np.ones((m, 1)), -np.eye(m)])
    tail = np.r_[np.zeros(k), -1.0, np.full(m, 20 / m)][None]
    less = sparse.coo_array(np.vstack([shortfalls, tail]))
    return _columns(price, w, change, np.zeros((1, k + 1 + m)), less, free=1)
