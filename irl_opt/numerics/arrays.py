"""Names for array types, and the checks that turn a user's numbers into them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from irl_opt.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = "sparse.csr_array[np.float64]"

EPSILON = float(np.finfo(np.float64).eps)
"""The distance from 1 to the next floating-point number."""


def floats(values: Any, what: str) -> Floats:
    """A private copy of `values` as floats."""
    if callable(values):
        raise InputError(f"{what} must be numbers here, not a function")
    try:
        return np.array(csr(values).toarray() if sparse.issparse(values) else values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a regular array of numbers: {error}") from None


def csr(matrix: Any) -> Sparse:
    """`matrix` in the one sparse format that we use. It may share memory with its argument."""
    if type(matrix) is sparse.csr_array and matrix.dtype == np.float64:
        return matrix  # Building one again costs more than most of what we do with small ones.
    return sparse.csr_array(matrix, dtype=np.float64)


def compact(matrix: Sparse) -> Sparse:
    """A copy with no spare room and narrow indices, for a large matrix that lives long."""
    result = matrix.copy()
    result.indices, result.indptr = sparse.safely_cast_index_arrays(result)
    return result


def selector(columns: Ints, width: int, values: Floats | Mask | float = 1.0) -> Sparse:
    """The matrix whose row i holds values[i] in column columns[i]."""
    n = len(columns)
    return from_rows(np.full(n, values, float), columns, np.arange(n + 1), width)


def from_rows(entries: Floats, columns: Ints, starts: Ints, width: int) -> Sparse:
    """A matrix with narrow indices. One with wide ones would widen all that is computed from it."""
    index = np.int32 if max(len(entries), len(starts), width) < 2**31 else np.int64
    arrays: Any = entries, np.asarray(columns, index), np.asarray(starts, index)
    return sparse.csr_array(arrays, (len(starts) - 1, width))


def entry_rows(matrix: Sparse) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_entries(matrix: Sparse, entries: Floats) -> Sparse:
    """The matrix with other stored entries. The two share their pattern, so change neither."""
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)


def some_entries(matrix: Sparse, kept: Mask) -> Sparse:
    """A copy with only some of the stored entries."""
    result = matrix.copy()
    result.data[~kept] = 0.0
    result.eliminate_zeros()
    return result


def row_scales(matrix: Sparse, units: Floats) -> Floats:
    """The largest |entry| × the unit of its column, in each row."""
    result = np.zeros(matrix.shape[0])
    np.maximum.at(result, entry_rows(matrix), np.abs(matrix.data) * units[matrix.indices])
    return result


def largest(values: Any) -> float:
    """The largest absolute value, or 0 where there is none."""
    return float(np.max(np.abs(values), initial=0.0))
