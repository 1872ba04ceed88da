"""The Cholesky factor of diag(d) + Gᵀ diag(w) G, for one sparse G and many d and w."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxopt
import numpy as np
from cvxopt import cholmod
from scipy import sparse
from scipy.linalg import blas, cho_factor

from irl_opt.lp import Floats, Sparse, current_series, factor_size, require_memory

SMALL = 200
"""Up to this many columns, a dense factor is cheaper than analysing the pattern."""
FULL = 0.05
"""The share of non-zeros from which G itself is multiplied as a dense matrix."""
MOST_PRODUCTS = 500
"""For each column. With more products of two entries, a list of them takes too much memory."""
MOST_KEPT = 300_000
"""Columns up to which an analysis is kept for the next program. It keeps the factor alive too."""


class DenseFactor:
    """A dense factor, computed by LAPACK."""

    def __init__(self, matrix: Sparse) -> None:
        (m, n), full = matrix.shape, _is_full(matrix)
        require_memory(8 * n * (1.25 * n + 2 * m * full), "the dense Cholesky factor")
        self._matrix: Any = matrix.toarray() if full else matrix
        self._lower = np.zeros((n, n), order="F")

    def update(self, d: Floats, w: Floats, shift: float) -> None:
        """Factorise, with the diagonal raised by the share `shift`. May raise LinAlgError."""
        rows: Any = sparse.diags_array(np.sqrt(w)) @ self._matrix
        if not isinstance(rows, np.ndarray):
            (rows.T @ rows).toarray(out=self._lower)
        else:
            np.matmul(rows.T, rows, out=self._lower.T)
        np.fill_diagonal(self._lower, (self._lower.diagonal() + d) * (1 + shift))
        self._lower = cho_factor(self._lower, lower=True, overwrite_a=True, check_finite=False)[0]

    def solve(self, rhs: Floats) -> Floats:
        if not len(rhs):
            return rhs
        half = blas.dtrsv(self._lower, rhs, lower=1)
        return np.asarray(blas.dtrsv(self._lower, half, lower=1, trans=1))


class Analysis:
    """CHOLMOD's ordering and symbolic factor of a pattern, given as its upper triangle by rows."""

    def __init__(self, upper: Sparse) -> None:
        self.upper = upper
        columns, rows = (cvxopt.matrix(index.astype(np.intp)) for index in upper.tocoo().coords)
        self.lower = cvxopt.spmatrix(1.0, rows, columns)
        self.factor = cholmod.symbolic(self.lower)


class SparseFactor:
    """A sparse factor, computed by CHOLMOD."""

    def __init__(self, matrix: Sparse, analysis: Analysis) -> None:
        self._analysis, self._assemble = analysis, _assembler(matrix, analysis.upper)

    def update(self, d: Floats, w: Floats, shift: float) -> None:
        """Factorise, with the diagonal raised by the share `shift`. May raise LinAlgError."""
        values, diagonal = self._assemble(w), self._analysis.upper.indptr[:-1]
        values[diagonal] = (values[diagonal] + d) * (1 + shift)
        self._analysis.lower.V = cvxopt.matrix(values)
        del values  # The factorisation is the peak of memory.
        try:
            cholmod.numeric(self._analysis.lower, self._analysis.factor)
        except ArithmeticError as error:
            raise np.linalg.LinAlgError("the matrix is not positive definite") from error

    def solve(self, rhs: Floats) -> Floats:
        solution = cvxopt.matrix(rhs)
        cholmod.solve(self._analysis.factor, solution)
        return np.asarray(solution)[:, 0]


def factor_for(matrix: Sparse) -> DenseFactor | SparseFactor:
    """The faster kind of factor for this G. Raises TooLargeError if it would not fit in memory."""
    n = matrix.shape[1]
    if n <= SMALL or _is_full(matrix):
        return DenseFactor(matrix)
    analysis = _analyse(matrix)
    return DenseFactor(matrix) if analysis is None else SparseFactor(matrix, analysis)


def _is_full(matrix: Sparse) -> bool:
    return bool(matrix.nnz > FULL * matrix.shape[0] * matrix.shape[1])


def _analyse(matrix: Sparse) -> Analysis | None:
    """The analysis of GᵀG, or None if its factor would be nearly dense.

    It is that of the call's last program if the pattern is the same.
    """
    n, pattern = matrix.shape[1], matrix.astype(bool)
    require_memory(20 * min(_n_products(matrix), n * n / 2), "the pattern of the Cholesky factor")
    upper: Any = sparse.triu(pattern.T @ pattern + sparse.eye_array(n, dtype=bool), format="csr")
    upper.sort_indices()
    kept = current_series().kept
    last: Analysis | None = kept.pop("cholesky", None)
    if last is None or last.upper.shape != upper.shape or (last.upper != upper).nnz:
        del last  # Frees its factor before the next is made.
        size = factor_size(upper, square=True)
        if size.operations > 0.6 * n**3 / 3:
            return None
        # Supernodes store some zeros, and the estimate of a grid's factor can be half too low.
        require_memory(28 * size.entries + 80 * upper.nnz, "the Cholesky factor")
        last = Analysis(upper)
    if n <= MOST_KEPT:
        kept["cholesky"] = last
    return last


def _n_products(matrix: Sparse) -> float:
    lengths = np.diff(matrix.indptr).astype(float)
    return float(lengths @ (lengths + 1) / 2)


def _assembler(matrix: Sparse, upper: Sparse) -> Callable[[Floats], Floats]:
    """The linear map from w to those entries of Gᵀ diag(w) G that `upper` has, in their order."""
    count = _n_products(matrix)
    if count > MOST_PRODUCTS * matrix.shape[1]:
        return partial(_multiplied, matrix, upper.tocoo().coords)
    require_memory(32 * count, "the Newton system")
    index = sparse.get_index_dtype(maxval=count + upper.nnz)
    # Each entry is multiplied by itself and by those after it in its row.
    entries = np.arange(matrix.nnz, dtype=index)
    partners = np.repeat(matrix.indptr[1:], np.diff(matrix.indptr)) - entries
    starts = np.append(0, np.cumsum(partners)).astype(index)
    second = np.arange(starts[-1], dtype=index) - np.repeat(starts[:-1] - entries, partners)
    numbers = sparse.csr_array((np.arange(upper.nnz, dtype=index), upper.indices, upper.indptr))
    places = numbers[np.repeat(matrix.indices, partners), matrix.indices[second]]
    products = np.repeat(matrix.data, partners) * matrix.data[second]
    shape = upper.nnz, matrix.shape[0]
    linear_map = sparse.csc_array((products, places, starts[matrix.indptr]), shape)
    return lambda w: linear_map @ w


def _multiplied(matrix: Sparse, where: Any, w: Floats) -> Floats:
    product = matrix.T @ (sparse.diags_array(w) @ matrix)
    product.sum_duplicates()  # Sorts it, for the search.
    return np.asarray(product[where])
