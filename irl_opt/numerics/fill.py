"""How large a sparse factorisation will be, estimated from the pattern in about linear time.

The pattern is a graph. Each level of a breadth-first search separates it in two. Eliminating a
connected part beyond a level joins all of that part's nodes on the level, which makes a dense block
in the factor. The widest level of a grid holds about √n nodes, that of a random graph holds most of
them, and that of a tree falls apart into single nodes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr

DENSE_SHARE = 0.1
"""The share of the entries, or of the width, from which a matrix or its factor counts as dense."""


@dataclass(frozen=True)
class FactorSize:
    """An estimate for one triangular factor, under a good ordering.

    Attributes
    ----------
    entries : float
        Its non-zeros.
    operations : float
        The floating-point operations that compute it.
    width : float
        The side of its largest dense block: about 1 for a chain, √n for a grid, and a large share
        of n for a random pattern.
    pattern : int
        The non-zeros of the matrix itself.
    """

    entries: float
    operations: float
    width: float
    pattern: int


def factor_size(matrix: Sparse, *, square: bool = False) -> FactorSize:
    """Estimate the factor of a linear system that couples the rows and columns of `matrix`.

    Parameters
    ----------
    matrix : scipy.sparse.csr_array
        Only its pattern is read.
    square : bool, optional
        Whether the matrix is itself the system, so that row i and column i are one unknown.

    Returns
    -------
    FactorSize
        Its non-zeros, and the work to compute them.
    """
    if square and matrix.nnz > DENSE_SHARE * matrix.shape[0] ** 2:
        return dense_factor_size(matrix)
    pattern = sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    rows, columns = ~hubs(pattern), ~hubs(pattern.T)
    if square:
        rows = columns = rows & columns
    n_hubs = float((~rows).sum() + (0 if square else (~columns).sum()))
    if n_hubs:
        pattern = pattern[np.flatnonzero(rows)][:, np.flatnonzero(columns)]
    blocks = _dense_blocks(pattern, square) if pattern.nnz else np.zeros(1)
    # Hubs are eliminated last, in a dense block of their own that borders the others.
    entries = float((blocks**2).sum() / 2 + n_hubs * blocks.sum() + n_hubs**2 / 2)
    operations = (blocks**3).sum() / 3 + n_hubs * (blocks**2).sum() + n_hubs**3 / 3
    most, width = min(matrix.shape), float(blocks.max())
    # The many smaller separators add a few entries for each of the matrix's own.
    entries = min(entries, most**2 / 2) + matrix.nnz * max(0.75 * np.log2(1 + width), 1)
    if width <= DENSE_SHARE * most:
        # In three or more dimensions they are nearly as wide as the widest, and border each other.
        entries = max(entries, min(30 * width, 0.6 * most) * width)
    return FactorSize(entries, min(operations, most**3 / 3), width + n_hubs, matrix.nnz)


def dense_factor_size(matrix: Sparse) -> FactorSize:
    """The size of a dense factor, which bounds `factor_size` without a look at the pattern."""
    n = min(matrix.shape)
    return FactorSize(n**2 / 2 + matrix.nnz, n**3 / 3, n, matrix.nnz)


def is_nearly_dense(size: FactorSize, n: int) -> bool:
    """Whether a factor of n unknowns fills in, as it does for random dynamics."""
    return size.width > DENSE_SHARE * n


def hubs(matrix: Sparse | sparse.csc_array[np.float64]) -> Mask:
    """Find the rows that have far more entries than is usual, and would make a factor dense.

    Parameters
    ----------
    matrix : scipy.sparse.csr_array or csc_array
        Pass its transpose to find such columns.

    Returns
    -------
    numpy.ndarray
        A mask of the rows.
    """
    n_rows, n_columns = matrix.shape
    by_rows = matrix.format == "csr"
    degree = np.diff(matrix.indptr) if by_rows else np.bincount(matrix.indices, minlength=n_rows)
    return np.asarray(degree > 10 * matrix.nnz / max(n_rows, 1) + np.sqrt(n_columns))


def _dense_blocks(pattern: Sparse, square: bool) -> Floats:
    """The sides of the dense blocks at the widest separator."""
    if square:
        graph, sides = csr(pattern + pattern.T), [np.ones(pattern.shape[0], bool)]
    else:
        # Either the rows or the columns can be the separator. Each are on every other level.
        graph = csr(sparse.block_array([[None, pattern], [pattern.T, None]], format="csr"))
        is_row = np.arange(graph.shape[0]) < pattern.shape[0]
        sides = [is_row, ~is_row]
    degree, stride = np.diff(graph.indptr).astype(float), len(sides)
    # In a symmetric graph the strong components are the components, and need no transpose.
    roots = np.unique(connected_components(graph, connection="strong")[1], return_index=True)[1]
    level = dijkstra(graph, indices=roots, unweighted=True, min_only=True).astype(int)
    choices = []
    for side in sides:
        # Two successive levels count, since a random graph spreads most of its nodes over two.
        edges = np.bincount(level[side], degree[side], minlength=level.max() + stride + 1)
        first = (edges[:-stride] + edges[stride:]).argmax()
        beyond = np.flatnonzero(level >= first)
        part = connected_components(graph[beyond][:, beyond], connection="strong")[1]
        separating = (level[beyond] <= first + stride) & side[beyond]
        degrees = degree[beyond][separating]
        # The fewer neighbours its nodes have, the more of a separator an ordering can avoid.
        kept = max(1 - 5 * degrees.sum() / max(degrees @ degrees, 1), 0.3)
        choices.append(kept * _effective_sizes(part[separating], degrees))
    return min(choices, key=lambda blocks: float((blocks**2).sum()))


def _effective_sizes(group: Ints, degree: Floats) -> Floats:
    """The nodes in each group. One with few neighbours, such as a slack, counts for little."""
    squares = np.bincount(group, degree**2, minlength=1)
    return np.asarray(np.bincount(group, degree, minlength=1) ** 2 / np.maximum(squares, 1))
