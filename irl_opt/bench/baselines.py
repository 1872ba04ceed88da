"""Ng and Russell's LP as a practised user would write it, with none of our builder.

These are yardsticks, and so the one place where the mathematics stands a second time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError, SolverError
from irl_opt.examples import Example
from irl_opt.model.features import as_features
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Floats, Sparse, csr, selector

Solve = Callable[[], Floats]
MOST_DENSE_ENTRIES = 20_000_000


@dataclass(frozen=True, eq=False)
class Arrays:
    """Minimise cost · x with above @ x ≥ 0, equal @ x = 0 and bounds. The weights are pick @ x."""

    cost: Floats
    above: Sparse
    equal: Sparse
    lower: Floats
    upper: Floats
    pick: Sparse


def _parts(example: Example) -> tuple[Any, Any, Any, Any, Any]:
    """I − γP_π, Φ_π, P_π − P_a, (Φ_π − Φ_a)/γ, and the state of each deviation as a matrix."""
    mdp, (n, m) = example.mdp, example.mdp.shape
    policy, features = as_policy(mdp, example.policy), as_features(mdp, example.features)
    if ((policy > 0).sum(axis=1) > 1).any() or mdp.discount == "average":
        raise InputError("the baselines are for a deterministic expert and a discount")
    chosen = np.arange(n) * m + policy.argmax(axis=1)
    pairs = np.flatnonzero(mdp.allowed & (policy == 0))
    p, phi = mdp.matrix, features.matrix
    successors = p[chosen[pairs // m]] - p[pairs]
    successors.data[np.abs(successors.data) < 1e-12] = 0
    successors.eliminate_zeros()
    direct = csr((len(pairs), phi.shape[1]))
    if features.per_action:
        phi, direct = phi[chosen], csr((phi[chosen[pairs // m]] - phi[pairs]) / mdp.gamma)
    distinct = np.flatnonzero(np.diff(successors.indptr + direct.indptr))
    states, owner = np.unique(pairs[distinct] // m, return_inverse=True)
    bellman = sparse.eye_array(n, format="csr") - mdp.gamma * p[chosen]
    return bellman, phi, successors[distinct], direct[distinct], selector(owner, len(states))


def dense_arrays(example: Example) -> Arrays:
    """The paper's literal LP, over the weights, their absolute values and the least margins."""
    n = example.mdp.n_states
    if n * n > MOST_DENSE_ENTRIES:
        raise InputError(f"a dense inverse of {n:,} states is too large")
    bellman, phi, successors, direct, owner = _parts(example)
    margins = successors @ np.linalg.solve(bellman.toarray(), phi.toarray()) + direct.toarray()
    margins = csr(np.where(np.abs(margins) < 1e-12, 0, margins))
    k, t = phi.shape[1], owner.shape[1]
    eye = sparse.eye_array(k)
    rows: Any = [[margins, None, -owner], [margins, None, None]]
    rows += [[eye, eye, None], [-eye, eye, None]]
    return Arrays(
        np.repeat([0.0, example.l1, -1.0], [k, k, t]),
        csr(sparse.block_array(rows, format="csr")),
        csr((0, 2 * k + t)),
        np.repeat([-1.0, 0.0, -np.inf], [k, k, t]),
        np.repeat([1.0, np.inf, np.inf], [k, k, t]),
        selector(np.arange(k), 2 * k + t),
    )


def sparse_arrays(example: Example) -> Arrays:
    """The sparse form that we compile to, over w⁺, w⁻, V and the least margins."""
    bellman, phi, successors, direct, owner = _parts(example)
    (n, k), t = phi.shape, owner.shape[1]
    sizes = [2 * k, n, t]
    return Arrays(
        np.repeat([example.l1, 0.0, -1.0], sizes),
        csr(sparse.hstack([direct, -direct, successors, -owner], format="csr")),
        csr(sparse.hstack([-phi, phi, bellman, csr((n, t))], format="csr")),
        np.repeat([0.0, -np.inf, 0.0], sizes),
        np.repeat([1.0, np.inf, np.inf], sizes),
        selector(np.arange(k), sum(sizes)) - selector(k + np.arange(k), sum(sizes)),
    )


def in_scipy(lp: Arrays, method: Any = "highs") -> Solve:
    from scipy.optimize import linprog

    def solve() -> Floats:
        rows = -lp.above, np.zeros(lp.above.shape[0]), lp.equal, np.zeros(lp.equal.shape[0])
        result = linprog(lp.cost, *rows, np.column_stack([lp.lower, lp.upper]), method=method)  # type: ignore[call-overload, unused-ignore]
        return _answer(result.x if result.success else None, result.message)

    return solve


def in_piqp(lp: Arrays) -> Solve:
    import piqp

    solver, n = piqp.SparseSolver(), len(lp.cost)
    equal = sparse.csc_matrix(lp.equal), np.zeros(lp.equal.shape[0])
    above = sparse.csc_matrix(lp.above), np.zeros(lp.above.shape[0]), None
    solver.setup(sparse.csc_matrix((n, n)), lp.cost, *equal, *above, lp.lower, lp.upper)

    def solve() -> Floats:
        status = solver.solve().name
        return _answer(solver.result.x if status == "PIQP_SOLVED" else None, status)

    return solve


def in_cvxpy(lp: Arrays) -> Solve:
    import cvxpy as cp

    x = cp.Variable(len(lp.cost), bounds=[lp.lower, lp.upper])
    constraints = [lp.above @ x >= 0] + ([lp.equal @ x == 0] if lp.equal.shape[0] else [])
    problem = cp.Problem(cp.Minimize(lp.cost @ x), constraints)
    problem.get_problem_data(cp.CLARABEL)

    def solve() -> Floats:
        problem.solve(cp.CLARABEL)
        return _answer(x.value, problem.status)

    return solve


def in_pulp(lp: Arrays) -> Solve:
    import pulp

    model = pulp.LpProblem("irl")
    x = [
        model.add_variable(f"x{j}", *(b if np.isfinite(b) else None for b in bounds))
        for j, bounds in enumerate(zip(lp.lower.tolist(), lp.upper.tolist(), strict=True))
    ]
    model += pulp.lpSum(c * x[j] for j, c in _rows(csr(lp.cost[None]))[0])
    for row in _rows(lp.above):
        model += pulp.lpSum(c * x[j] for j, c in row) >= 0
    for row in _rows(lp.equal):
        model += pulp.lpSum(c * x[j] for j, c in row) == 0

    def solve() -> Floats:
        model.solve(pulp.HiGHS(msg=False))
        return _answer([variable.value() or 0.0 for variable in x], "")

    return solve


def in_ortools(lp: Arrays) -> Solve:
    from ortools.linear_solver import pywraplp

    solver = pywraplp.Solver.CreateSolver("GLOP")
    x = [solver.NumVar(*b, "") for b in zip(lp.lower.tolist(), lp.upper.tolist(), strict=True)]
    for j, c in _rows(csr(lp.cost[None]))[0]:
        solver.Objective().SetCoefficient(x[j], c)
    for matrix, upper in ((lp.above, solver.infinity()), (lp.equal, 0.0)):
        for row in _rows(matrix):
            constraint = solver.Constraint(0.0, upper)
            for j, c in row:
                constraint.SetCoefficient(x[j], c)

    def solve() -> Floats:
        status = solver.Solve()
        return _answer(
            [v.solution_value() for v in x] if status == solver.OPTIMAL else None, status
        )

    return solve


LIBRARIES: dict[str, Callable[[Arrays], Solve]] = {
    "scipy": in_scipy,
    "cvxpy": in_cvxpy,
    "pulp": in_pulp,
    "ortools": in_ortools,
}


def _rows(matrix: Sparse) -> list[list[tuple[int, float]]]:
    entries = list(zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True))
    return [entries[a:b] for a, b in zip(matrix.indptr, matrix.indptr[1:], strict=False)]


def _answer(x: Any, status: Any) -> Floats:
    if x is None:
        raise SolverError(f"no answer: {status}")
    return np.array(x, dtype=float)
