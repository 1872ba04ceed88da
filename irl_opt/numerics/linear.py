"""Solving with a matrix such as I − γP, by the method that suits its structure.

    small, or a factor would be dense    dense LU
    no cycles, as over a horizon         substitution: an LU in topological order has no fill
    chains and planes                    sparse LU
    a factor would be costly             BiCGSTAB, until that has cost as much as the factor

A factor is computed at most once, and serves all later solves.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import bicgstab, splu

from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, largest
from irl_opt.numerics.fill import factor_size, hubs, is_nearly_dense
from irl_opt.numerics.tolerances import RESIDUAL_TOL
from irl_opt.runtime.memory import has_room, require_memory

Solve = Callable[[Floats, bool], Floats]
"""Takes a vector or a matrix of right-hand sides, and whether to solve with the transpose."""
ALWAYS_DENSE = 200
"""Up to this many unknowns, a dense factor costs less than a look at the structure."""
ITERATIONS = 1000
"""Of BiCGSTAB between two restarts. A factor that costs fewer is computed at once."""
LU_BYTES = 60
"""For each entry of one triangular factor. SuperLU keeps two, and copies them as they grow."""


def factorise(matrix: Sparse) -> Solve:
    """A function that solves with this square matrix, which is diagonally dominant by rows.

    It raises a `TooLargeError` if iteration fails and there is no room for a factor.
    """
    n = matrix.shape[0]
    if n <= ALWAYS_DENSE:
        return _dense_lu(matrix)
    n_components, component = connected_components(matrix, connection="strong")
    if n_components == n:  # SciPy numbers the components in reverse topological order.
        return _ordered_lu(matrix, np.argsort(component))
    size = factor_size(matrix, square=True)
    # Work is measured in the time that an iteration takes for one entry of the matrix.
    if is_nearly_dense(size, n):
        lu, memory, work = _dense_lu, 8.0 * n * n, n**3 / 135
    else:
        lu, memory, work = _sparse_lu, LU_BYTES * size.entries, 10 * size.operations
    budget = work / (matrix.nnz + 10_000) if has_room(memory) else np.inf
    return lu(matrix) if budget < ITERATIONS else _Iteration(matrix, lu, memory, budget)


def _dense_lu(matrix: Sparse) -> Solve:
    lu, pivots = lu_factor(matrix.toarray(), overwrite_a=True, check_finite=False)
    # SciPy shifts the pivots in place while it solves, so threads cannot share them.
    return lambda b, transposed: lu_solve((lu, pivots.copy()), b, 1 if transposed else 0)


def _sparse_lu(matrix: Sparse) -> Solve:
    if not (last := hubs(matrix) | hubs(matrix.T)).any():
        return _solve_with(_superlu(matrix))
    # A hub, such as the state of a new machine, makes the search for an ordering quadratic.
    rest = np.flatnonzero(~last)
    order = np.argsort(_superlu(matrix[rest][:, rest]).perm_c)
    return _ordered_lu(matrix, np.append(rest[order], np.flatnonzero(last)))


def _ordered_lu(matrix: Sparse, order: Ints) -> Solve:
    solve, back = _solve_with(_superlu(matrix[order][:, order], "NATURAL")), np.argsort(order)
    return lambda b, transposed: solve(b[order], transposed)[back]


def _superlu(matrix: Sparse, ordering: Any = "MMD_AT_PLUS_A") -> Any:
    """The factors of the transpose, which is dominant by columns and so needs no pivoting."""
    options: Any = {"SymmetricMode": True}
    return splu(matrix.T, ordering, diag_pivot_thresh=0.0, relax=4, panel_size=4, options=options)


def _solve_with(factors: Any) -> Solve:
    return lambda b, transposed: factors.solve(b, "N" if transposed else "T")


class _Iteration:
    """Solves by BiCGSTAB. It turns to the factor if that stalls, or has used up its iterations."""

    def __init__(
        self, matrix: Sparse, lu: Callable[[Sparse], Solve], memory: float, budget: float
    ) -> None:
        self._matrix, self._lu, self._memory, self._budget = matrix, lu, memory, budget
        self._factor: Solve | None = None

    def __call__(self, rhs: Floats, transposed: bool) -> Floats:
        if self._factor is None:
            matrix, columns = csr(self._matrix.T) if transposed else self._matrix, []
            for b in rhs.reshape(len(rhs), -1).T:
                if (x := self._iterate(matrix, b)) is None:
                    break
                columns.append(x)
            else:
                return np.array(columns).T.reshape(rhs.shape)
            require_memory(
                self._memory,
                f"evaluating a policy on these {len(rhs):,} states",
                "Use a smaller discount, fewer states or more memory",
            )
            self._factor = self._lu(self._matrix)
        return self._factor(rhs, transposed)

    def _iterate(self, matrix: Sparse, b: Floats) -> Floats | None:
        """The solution, judged by its true residual, or None."""
        x, residual, least, restarts = np.zeros(len(b)), b, np.inf, 0
        while not (error := largest(residual)) <= RESIDUAL_TOL * largest(x):
            # A sparse right-hand side can break the method down at first, and a restart mends that.
            least, restarts = (error, 0) if error < least / 2 else (least, restarts + 1)
            if self._budget <= 0 or restarts > 3:
                return None
            with np.errstate(all="ignore"):
                step = bicgstab(
                    matrix, residual / error, rtol=1e-8, maxiter=ITERATIONS, callback=self._spend
                )[0]
                x += error * step
            residual = b - matrix @ x
        return x

    def _spend(self, _: Floats) -> None:
        self._budget -= 1
