"""The Newton system of an interior-point method, reduced to a small positive definite one.

    D x − Aᵀ y = f
    A x + E y  = g        D and E are positive and diagonal, and only they change.

Without y this is (D + Aᵀ E⁻¹ A) x = f + Aᵀ E⁻¹ g. The pattern of A alone shows how to shrink it:

    long rows          would make it dense. They are set aside, and return as a Schur complement.
    single columns     have one entry, and only add to the E of that row.
    local columns      have a few entries, in rows that hold no other local column. Eliminating one
                       joins each pair of its rows into a new row.

Rows and columns play the same part, so they change places if that leaves less to factorise.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from irl_opt.lp import Floats, Ints, Sparse, hubs, require_memory
from irl_opt_backends.cholesky.factor import DenseFactor, factor_for

MOST_LONG_ROWS = 100
"""Each costs a solve in every iteration."""
LOCAL = 8
"""The most entries of a local column. It leaves a row for each pair of them."""
SHIFTS = (0.0, 1e-14, 1e-12, 1e-9, 1e-6)
"""Shares of the diagonal to add to it, in turn, until rounding no longer breaks the factor."""


class NewtonSystem:
    """The whole system. `update` it with D and E, then `solve` it for any f and g.

    Attributes
    ----------
    dense : bool
        Whether the factor is dense, so that a solve costs little beside an update.
    """

    def __init__(self, matrix: Sparse) -> None:
        ways = [_without_long_rows(matrix), _without_long_rows(-matrix.T.tocsr())]
        sizes = [np.count_nonzero(_column_counts(way[0]) > 1) for way in ways]
        self._swapped = bool(sizes[1] < sizes[0])
        matrix, self._long, self._border = ways[self._swapped]
        del ways
        require_memory(32 * len(self._long) * sum(matrix.shape), "the Newton system")
        self._inner = ShortRows(matrix)
        self.dense = isinstance(self._inner.factor, DenseFactor)

    def update(self, d: Floats, e: Floats) -> None:
        """Factorise for these diagonals. Raises LinAlgError if rounding defeats every shift."""
        if self._swapped:
            d, e = e, d
        self._inner.update(d, e)
        if len(self._long):
            responses = [self._inner.solve(row, np.zeros(len(e))) for row in self._border.toarray()]
            self._x, self._y = map(np.array, zip(*responses, strict=True))
            self._y[np.arange(len(self._long)), self._long] = 1.0
            self._schur = np.diag(e[self._long]) + self._border @ self._x.T

    def solve(self, f: Floats, g: Floats) -> tuple[Floats, Floats]:
        """Solve the system for the right-hand sides f and g, and give x and y."""
        if self._swapped:
            f, g = g, f
        x, y = self._inner.solve(f, g)
        if len(self._long):
            prices = np.linalg.solve(self._schur, g[self._long] - self._border @ x)
            y[self._long] = 0.0
            x += np.dot(prices, self._x)
            y += np.dot(prices, self._y)
        return (y, x) if self._swapped else (x, y)


class ShortRows:
    """The system without its long rows, with single and local columns eliminated."""

    def __init__(self, matrix: Sparse) -> None:
        counts = _column_counts(matrix)
        single, local = counts <= 1, _local_columns(matrix, counts)
        kept = np.flatnonzero(~single & ~local)
        # Long columns go last, since CVXOPT loads a column of the triangle in quadratic time.
        kept = kept[np.argsort(hubs(matrix.T)[kept], kind="stable")]
        self._columns = [np.flatnonzero(single), np.flatnonzero(local), kept]
        by_column = matrix.tocsc()
        self._single, self._local, rest = (by_column[:, at] for at in self._columns)
        self._kept = rest.tocsr()
        self._single_squared, self._local_squared = self._single.power(2), self._local.power(2)

        # Rows i and k, with entries tᵢ and tₖ in a local column, give the row tₖ·aᵢ − tᵢ·aₖ.
        first, second, self._pair_owner = _pairs(self._local.indptr)
        rows, t = self._local.indices, self._local.data
        self._pair_rows = rows[first], rows[second]
        joined = sparse.diags_array(t[second]) @ self._kept[rows[first]]
        joined -= sparse.diags_array(t[first]) @ self._kept[rows[second]]
        self._owner = np.repeat(np.arange(self._local.shape[1]), np.diff(self._local.indptr))
        reduced = sparse.vstack([self._kept, joined], format="csr")
        reduced.sum_duplicates()
        del by_column, rest, joined, first, second  # The analysis is the peak of memory.
        self.factor = factor_for(reduced)

    def update(self, d: Floats, e: Floats) -> None:
        self._d_single, d_local, d_kept = (d[at] for at in self._columns)
        self._w = w = 1 / (e + self._single_squared @ (1 / self._d_single))
        self._pivots = d_local + w @ self._local_squared
        # In this form no weight is a difference, so none is lost to rounding.
        first, second = self._pair_rows
        weights = np.concatenate([w, w[first] * w[second] / self._pivots[self._pair_owner]])
        weights[self._local.indices] *= (d_local / self._pivots)[self._owner]
        for shift in SHIFTS[:-1]:
            with suppress(np.linalg.LinAlgError):
                return self.factor.update(d_kept, weights, shift)
        return self.factor.update(d_kept, weights, SHIFTS[-1])

    def solve(self, f: Floats, g: Floats) -> tuple[Floats, Floats]:
        (single, local, kept), w = self._columns, self._w
        x, f_single = np.empty(len(f)), f[single]
        g = g - self._single @ (f_single / self._d_single)
        x_local = (f[local] + self._local.T @ (w * g)) / self._pivots
        g -= self._local @ x_local
        x[kept] = x_kept = self.factor.solve(f[kept] + self._kept.T @ (w * g))
        moved = self._kept @ x_kept
        back = self._local.T @ (w * moved) / self._pivots
        x[local] = x_local - back
        g -= moved
        g += self._local @ back
        g *= w
        x[single] = (f_single + self._single.T @ g) / self._d_single
        return x, g


def _without_long_rows(matrix: Sparse) -> tuple[Sparse, Ints, Sparse]:
    """The matrix with its long rows emptied, their numbers, and those rows."""
    lengths = np.diff(matrix.indptr)
    long = np.flatnonzero(hubs(matrix))
    long = long[np.argsort(-lengths[long], kind="stable")[:MOST_LONG_ROWS]]
    short = matrix
    if len(long):
        short = matrix.copy()
        short.data[np.repeat(np.isin(np.arange(len(lengths)), long), lengths)] = 0
        short.eliminate_zeros()
    return short, long, matrix[long]


def _column_counts(matrix: Sparse) -> Ints:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def _local_columns(matrix: Sparse, counts: Ints) -> NDArray[np.bool_]:
    """The columns of 2 to LOCAL entries that are the shortest such column in each of their rows."""
    n = matrix.shape[1]
    eligible = (counts > 1) & (counts <= LOCAL)
    rows, columns = matrix.tocoo().coords
    rows, columns = rows[eligible[columns]], columns[eligible[columns]]
    rank = counts[columns] * n - columns
    least = np.full(matrix.shape[0], LOCAL * n)
    np.minimum.at(least, rows, rank)
    eligible[columns[rank > least[rows]]] = False
    return eligible


def _pairs(starts: Ints) -> tuple[Ints, Ints, Ints]:
    """Each pair of entries that share a column, and that column."""
    first, second = np.triu_indices(LOCAL, 1)
    column, pair = np.array(np.nonzero(second < np.diff(starts)[:, None]), starts.dtype)
    return starts[column] + first[pair], starts[column] + second[pair], column
