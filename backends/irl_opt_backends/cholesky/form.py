"""A program in the form that the method works on, and the way back."""

import numpy as np
from scipy import sparse

from irl_opt.lp import Floats, LinearProgram, Sparse, split_rows


class StandardForm:
    """Minimise cost · x subject to C x − s = rhs, with s = 0 in the first rows and s ≥ 0 after.

    C is `matrix()` above a row ±xⱼ for each finite bound. Fixed columns are gone, and the rows and
    columns of `matrix()` are scaled so that their largest entries are near 1.
    """

    def __init__(self, program: LinearProgram) -> None:
        self._program = program
        equal, above, below = split_rows(program.row_lower, program.row_upper)
        self._rows = np.concatenate([equal, above, below])
        self._free = program.lower < program.upper
        self._fixed = np.where(self._free, 0.0, program.lower)
        sign = np.repeat([1.0, -1.0], [len(equal) + len(above), len(below)])
        rhs = np.where(sign > 0, program.row_lower[self._rows], program.row_upper[self._rows])
        rhs -= (program.matrix @ self._fixed)[self._rows]

        row_scale, self._column_scale = _equilibrate(self._unscaled())
        self._row_scale = sign * row_scale

        lower = program.lower[self._free] / self._column_scale
        upper = program.upper[self._free] / self._column_scale
        low, high = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper))
        identity = sparse.eye_array(len(lower), format="csr")
        self.n_rows, self.n_equal = len(self._rows), len(equal)
        self.bounds = sparse.vstack([identity[low], -identity[high]], format="csr")
        self.bounds.indices, self.bounds.indptr = sparse.safely_cast_index_arrays(self.bounds)
        self.rhs = np.concatenate([rhs * self._row_scale, lower[low], -upper[high]])
        self.cost = program.cost[self._free] * self._column_scale
        self._unit = np.abs(self.cost).max(initial=0.0) or 1.0
        self.cost /= self._unit

    def _unscaled(self) -> Sparse:
        matrix = self._program.matrix[self._rows]
        matrix = matrix if self._free.all() else matrix[:, self._free]
        matrix.eliminate_zeros()
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return matrix

    def matrix(self) -> Sparse:
        """The rows of C that are no bounds. They are not kept: products use the program's own."""
        matrix = self._unscaled()
        matrix.data *= np.repeat(self._row_scale, np.diff(matrix.indptr))
        matrix.data *= self._column_scale[matrix.indices]
        return matrix

    def times(self, x: Floats) -> Floats:
        """C x."""
        columns = np.zeros(len(self._free))
        columns[self._free] = x * self._column_scale
        rows = np.asarray(self._program.matrix @ columns)[self._rows] * self._row_scale
        return np.concatenate([rows, self.bounds @ x])

    def transposed_times(self, z: Floats) -> Floats:
        """Cᵀ z."""
        columns = np.asarray(self._prices(z) @ self._program.matrix)[self._free]
        return np.asarray(columns * self._column_scale + z[self.n_rows :] @ self.bounds)

    def _prices(self, z: Floats) -> Floats:
        prices = z[: self.n_rows] * self._row_scale
        return np.asarray(np.bincount(self._rows, prices, self._program.n_rows), float)

    def answer(self, x: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The program's own columns and row duals."""
        columns = self._fixed.copy()
        columns[self._free] = x * self._column_scale
        return columns, self._prices(z) * self._unit


def _equilibrate(matrix: Sparse) -> tuple[Floats, Floats]:
    """Factors for the rows, then the columns, that make the largest entry of each 1."""
    entries, factors = abs(matrix).tocoo(), []
    for index, size in zip(entries.coords, matrix.shape, strict=True):
        largest = np.zeros(size)
        np.maximum.at(largest, index, entries.data)
        factors.append(1 / np.where(largest > 0, largest, 1.0))
        entries.data *= factors[-1][index]
    return factors[0], factors[1]
