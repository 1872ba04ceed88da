"""A vector of affine functions of a program's columns, which is what an expression compiles to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, entry_rows, selector


@dataclass(frozen=True, eq=False)
class Affine:
    """matrix @ x + constant. Columns that were made later than the matrix count as zero."""

    matrix: Sparse
    constant: Floats

    @classmethod
    def of(cls, columns: Ints) -> Affine:
        """The functions x[j], for each of these columns."""
        return cls(selector(columns, int(columns.max(initial=-1)) + 1), np.zeros(len(columns)))

    @classmethod
    def fixed(cls, constant: Floats) -> Affine:
        """Constant functions."""
        return cls(csr((len(constant), 0)), constant)

    @classmethod
    def on(cls, columns: Ints, matrix: Sparse) -> Affine:
        """matrix @ x[columns], where the columns are in increasing order."""
        entries = matrix.data, columns[matrix.indices], matrix.indptr
        shape = matrix.shape[0], int(columns.max(initial=-1)) + 1
        return cls(sparse.csr_array(entries, shape), np.zeros(shape[0]))

    def __len__(self) -> int:
        return len(self.constant)

    def padded(self, width: int) -> Sparse:
        """The matrix with `width` columns."""
        m = self.matrix
        if m.shape[1] == width:
            return m
        return sparse.csr_array((m.data, m.indices, m.indptr), (len(self), width))

    def __getitem__(self, rows: Ints) -> Affine:
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return Affine(self.matrix[rows], self.constant[rows])

    def __add__(self, other: Affine) -> Affine:
        if len(self) != len(other):
            one, many = (self, other) if len(self) == 1 else (other, self)
            return one[np.zeros(len(many), int)] + many
        constant = self.constant + other.constant
        if not other.matrix.nnz or not self.matrix.nnz:
            return Affine(self.matrix if self.matrix.nnz else other.matrix, constant)
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        return Affine(csr(self.padded(width) + other.padded(width)), constant)

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -1.0

    def __mul__(self, factor: float) -> Affine:
        return Affine(self.matrix * factor, self.constant * factor)

    def mapped(self, matrix: Sparse) -> Affine:
        """matrix @ self."""
        return Affine(matrix @ self.matrix, np.asarray(matrix @ self.constant))

    def dot(self, coefficients: Floats | float) -> Affine:
        """The weighted sum of the entries."""
        m, weights = self.matrix, np.full(len(self), coefficients, float)
        sums = np.bincount(m.indices, m.data * weights[entry_rows(m)], m.shape[1]).astype(float)
        used = np.flatnonzero(sums)
        row = sparse.csr_array((sums[used], used, np.array([0, len(used)])), (1, m.shape[1]))
        return Affine(row, np.array([weights @ self.constant]))

    def at(self, x: Floats) -> Floats:
        """The values at x."""
        return np.asarray(self.matrix @ x[: self.matrix.shape[1]] + self.constant)
