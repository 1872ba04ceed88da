"""Solving with a matrix such as I − γP, by the method that suits its pattern."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import gmres, splu

from irl_opt.numerics.arrays import Floats, Sparse, csr, entry_rows
from irl_opt.numerics.fill import factor_size
from irl_opt.runtime.memory import has_room, require_memory

Solve = Callable[[Floats, bool], Floats]
"""Takes a right-hand side, and whether to solve with the transpose."""
ALWAYS_DENSE = 150
DENSE_UP_TO = 3000
WIDE = 0.12
"""The share of the columns past which a band counts as dense."""
LU_BYTES = 60
"""For each entry of one triangular factor. SuperLU keeps two, and copies them as they grow."""


def factorise(matrix: Sparse) -> Solve:
    """A function that solves with this square matrix, which is diagonally dominant by rows."""
    n = matrix.shape[0]
    if n > ALWAYS_DENSE:
        band = band_width(matrix)
        # The band bounds the factors. Where that bound is too large, a closer estimate decides.
        if band <= WIDE * n and (has_room(LU_BYTES * band * n) or has_room(_lu_bytes(matrix))):
            return _sparse_solver(matrix)
    if n <= DENSE_UP_TO:
        lu, pivots = lu_factor(matrix.toarray(), overwrite_a=True, check_finite=False)
        # SciPy shifts the pivots in place while it solves, so threads cannot share them.
        return lambda b, transposed: lu_solve((lu, pivots.copy()), b, 1 if transposed else 0)
    return _iterative_solver(matrix)


def fills_in(matrix: Sparse) -> bool:
    """Whether a sparse factorisation of this square pattern would come out nearly dense.

    Local dynamics have a narrow band once the few hubs are set aside; random ones have none.
    """
    return bool(band_width(matrix) > WIDE * matrix.shape[0])


def _lu_bytes(matrix: Sparse) -> float:
    return LU_BYTES * factor_size(matrix).entries


def band_width(matrix: Sparse) -> float:
    """The mean width of the band, with the hubs counted in."""
    n = matrix.shape[0]
    if matrix.nnz > 0.1 * n * n:
        return n
    graph = csr(abs(matrix) + abs(matrix).T)
    degree = np.diff(graph.indptr)
    hubs = degree > 10 * np.median(degree) + np.sqrt(n)
    if hubs.any():
        graph = graph[np.flatnonzero(~hubs)][:, np.flatnonzero(~hubs)]
    rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    first = rank.copy()
    np.minimum.at(first, entry_rows(graph), rank[graph.indices])
    return float(hubs.sum() + (rank - first).mean())


def _sparse_solver(matrix: Sparse) -> Solve:
    # The matrix is diagonally dominant by rows, so its transpose needs no pivoting.
    n, transpose = matrix.shape[0], matrix.T.tocsc()
    factors: Any  # SciPy's stubs lack the argument that transposes.
    hubs = np.bincount(matrix.indices, minlength=n) > 10 * matrix.nnz / n + np.sqrt(n)
    if not hubs.any():
        factors = splu(transpose, relax=4, panel_size=4)
        return lambda b, transposed: factors.solve(b, "N" if transposed else "T")
    # A state that many lead to, such as a new machine, fills the factors unless it comes last.
    rest = np.flatnonzero(~hubs)
    rest = rest[np.argsort(splu(transpose[rest][:, rest], relax=4, panel_size=4).perm_c)]
    order = np.append(rest, np.flatnonzero(hubs))
    factors = splu(transpose[order][:, order], "NATURAL", 0.0, relax=4, panel_size=4)
    back = np.argsort(order)
    return lambda b, transposed: factors.solve(b[order], "N" if transposed else "T")[back]


def _iterative_solver(matrix: Sparse) -> Solve:
    """For chains too random or too large to factor. The first mix fast, which GMRES needs."""

    def solve(rhs: Floats, transposed: bool) -> Floats:
        operator = csr(matrix.T) if transposed else matrix
        columns = []
        for b in rhs.reshape(len(rhs), -1).T:
            x = np.zeros(len(b))
            for _ in range(20):
                residual = b - operator @ x
                if np.abs(residual).max() <= 1e-14 * np.abs(x).max():
                    break
                x += gmres(operator, residual, rtol=1e-8, restart=60, maxiter=1)[0]
            else:
                require_memory(
                    _lu_bytes(matrix),
                    f"evaluating a policy on these {len(b):,} states",
                    "Use a smaller discount, fewer states or more memory",
                )
                return _sparse_solver(matrix)(rhs, transposed)
            columns.append(x)
        return np.column_stack(columns).reshape(rhs.shape)

    return solve
