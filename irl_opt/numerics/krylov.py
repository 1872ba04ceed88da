"""BiCGSTAB for a matrix such as B = I − γP. Only the true residual b − Bx is trusted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab

from irl_opt.numerics.arrays import (
    EPSILON,
    Floats,
    Sparse,
    csr,
    entry_rows,
    largest,
    selector,
    with_entries,
)
from irl_opt.numerics.fill import hubs
from irl_opt.numerics.tolerances import RESIDUAL_TOL, ROUNDING
from irl_opt.runtime.call import keep_pace

DEGREE = 6
"""The k of the polynomial preconditioner."""
DAMPING = 0.9
"""Its ω. Below 1, it keeps the eigenvalues of short cycles away from the k-th roots of unity."""
RESTART = 3000
"""The most products between two looks at the true residual."""
STALLS = 3
"""So many restarts in a row may fail to halve the residual, as after a sparse right-hand side."""


class Krylov(ABC):
    """Solves with a matrix, or with its transpose. Each preconditioner is a subclass."""

    def __init__(self, matrix: Sparse, transposed: bool) -> None:
        self._matrix: Any = matrix.T if transposed else matrix
        self._long = np.flatnonzero(hubs(self._matrix))
        self._long_rows = abs(self._matrix[self._long]) if len(self._long) else None

    def _residual(self, b: Floats, x: Floats) -> Floats:
        """b − Bx, without what is only the rounding error of a very long row's sum."""
        residual = np.asarray(b - self._matrix @ x)
        if self._long_rows is not None:
            rounding = EPSILON * np.sqrt(len(x)) * (self._long_rows @ np.abs(x))
            residual[self._long[np.abs(residual[self._long]) <= rounding]] = 0.0
        return residual

    @property
    @abstractmethod
    def _cost(self) -> int:
        """Of `_preconditioned`, in products with the matrix."""

    @abstractmethod
    def _preconditioned(self, y: Floats) -> Floats:
        """BMy, for an approximate inverse M."""

    @abstractmethod
    def _inverse(self, y: Floats) -> Floats:
        """My."""

    def solve(self, b: Floats, x: Floats, within: float, budget: float) -> int | None:
        """Improve x in place, until the residual is rounding error or at most `within`.

        The result is the number of products taken, or None if the method stalled or ran out of its
        `budget` of them.
        """
        products, least, stalls = 0, np.inf, 0

        def apply(y: Floats) -> Floats:
            nonlocal products
            products += self._cost
            keep_pace("evaluating a policy")
            return self._preconditioned(y)

        operator: Any = LinearOperator(self._matrix.shape, matvec=apply, dtype=np.float64)
        while True:
            residual = self._residual(b, x)
            error, enough = largest(residual), max(RESIDUAL_TOL * largest(x), within)
            if error <= enough:
                return products
            least, stalls = (error, 0) if error < least / 2 else (least, stalls + 1)
            if products >= budget or stalls > STALLS or not np.isfinite(error):
                return None
            reduction = max(enough / error / 4, 10 * RESIDUAL_TOL)
            steps = 1 + int(min(RESTART, budget - products)) // (2 * self._cost)
            with np.errstate(all="ignore"):
                y = bicgstab(operator, residual / error, rtol=reduction, maxiter=steps)[0]
                x += error * self._inverse(y)


class Polynomial(Krylov):
    """With the Jacobi splitting ωBD⁻¹ = I − N, it takes M = ωD⁻¹(I + N + … + Nᵏ⁻¹), so BM = I − Nᵏ.

    That needs about as many products as plain BiCGSTAB, but only a k-th of its work on vectors,
    which costs more than the products do.
    """

    _cost = DEGREE

    def __init__(self, matrix: Sparse, transposed: bool) -> None:
        super().__init__(matrix, transposed)
        n, diagonal = matrix.shape[0], matrix.diagonal()
        # Without dominance, as under the average, scaling could give N an eigenvalue beyond 1.
        sums = np.asarray(with_entries(matrix, np.abs(matrix.data)) @ np.ones(n))
        dominant = (sums <= 2 * diagonal + ROUNDING).all() and diagonal.all()
        self._scale = DAMPING / diagonal if dominant else np.full(n, DAMPING)
        rows = csr(self._matrix)
        scaled = with_entries(rows, rows.data * self._scale[rows.indices])
        self._step = _for_products(csr(selector(np.arange(n), n) - scaled))

    def _preconditioned(self, y: Floats) -> Floats:
        power = y
        for _ in range(DEGREE):
            power = self._step @ power
        return np.subtract(y, power, out=power)

    def _inverse(self, y: Floats) -> Floats:
        total = y
        for _ in range(DEGREE - 1):
            total = y + self._step @ total
        return np.asarray(self._scale * total)


class GaussSeidel(Krylov):
    """M is a `substitution` with the matrix's triangular part, given as a function."""

    _cost = 12

    def __init__(
        self, matrix: Sparse, transposed: bool, substitution: Callable[[Floats, bool], Floats]
    ) -> None:
        super().__init__(matrix, transposed)
        self._substitution, self._transposed = substitution, transposed

    def _preconditioned(self, y: Floats) -> Floats:
        return np.asarray(self._matrix @ self._inverse(y))

    def _inverse(self, y: Floats) -> Floats:
        return self._substitution(y, self._transposed)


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
