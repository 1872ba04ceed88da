"""BiCGSTAB for a matrix such as B = I − γP, with a polynomial preconditioner.

With the Jacobi splitting ωD⁻¹B = I − N, the method solves (I − Nᵏ)y = ωD⁻¹b, and then
x = (I + N + … + Nᵏ⁻¹)y. That takes about as many products as plain BiCGSTAB, but only a k-th of its
work on vectors, which costs more than the products do. Only the true residual b − Bx is trusted.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab

from irl_opt.numerics.arrays import Floats, Sparse, csr, entry_rows, largest, selector
from irl_opt.numerics.tolerances import RESIDUAL_TOL, ROUNDING

DEGREE = 6
"""k."""
DAMPING = 0.9
"""ω. Below 1, it moves the eigenvalues of a periodic chain away from the k-th roots of unity."""
RESTART = 3000
"""The most products between two looks at the true residual."""
STALLS = 3
"""So many restarts in a row may fail to halve the residual, as after a sparse right-hand side."""


class Krylov:
    """Solves with a matrix, or with its transpose."""

    def __init__(self, matrix: Sparse, transposed: bool) -> None:
        n, diagonal = matrix.shape[0], matrix.diagonal()
        # Without dominance, as under the average, scaling could give N an eigenvalue beyond 1.
        dominant = (abs(matrix) @ np.ones(n) <= 2 * diagonal + ROUNDING).all()
        self._scale = DAMPING / diagonal if dominant and diagonal.all() else np.full(n, DAMPING)
        self._matrix: Any = matrix.T if transposed else matrix
        scaled = csr(self._matrix).copy()
        scaled.data *= self._scale[entry_rows(scaled)]
        self._step = _for_products(csr(selector(np.arange(n), n) - scaled))

    def solve(self, b: Floats, x: Floats, within: float, budget: float) -> int | None:
        """Improve x in place, until the residual is rounding error or at most `within`.

        The result is the number of products taken, or None if the method stalled or ran out of its
        `budget` of them.
        """
        products, least, stalls = 0, np.inf, 0

        def apply(y: Floats) -> Floats:
            nonlocal products
            products, power = products + DEGREE, y
            for _ in range(DEGREE):
                power = self._step @ power
            return np.subtract(y, power, out=power)

        operator: Any = LinearOperator(self._matrix.shape, matvec=apply, dtype=np.float64)
        while True:
            residual = b - self._matrix @ x
            error, enough = largest(residual), max(RESIDUAL_TOL * largest(x), within)
            if error <= enough:
                return products
            least, stalls = (error, 0) if error < least / 2 else (least, stalls + 1)
            if products >= budget or stalls > STALLS or not np.isfinite(error):
                return None
            reduction = max(enough / error / 4, 10 * RESIDUAL_TOL)
            steps = 1 + int(min(RESTART, budget - products)) // (2 * DEGREE)
            with np.errstate(all="ignore"):
                y = bicgstab(
                    operator, residual / error * self._scale, rtol=reduction, maxiter=steps
                )
                step = y[0]
                for _ in range(DEGREE - 1):
                    step = y[0] + self._step @ step
                x += error * step


def _for_products(matrix: Sparse) -> Any:
    """The matrix by diagonals if it has few, as on a lattice. Products then take half the time."""
    n = matrix.shape[0]
    offsets = matrix.indices - entry_rows(matrix) + n
    present = np.bincount(offsets) > 0
    if present.sum() * n > 2 * matrix.nnz:
        return matrix
    diagonals = np.zeros((present.sum(), n))
    diagonals[(present.cumsum() - 1)[offsets], matrix.indices] = matrix.data
    return sparse.dia_array((diagonals, np.flatnonzero(present) - n), (n, n))
