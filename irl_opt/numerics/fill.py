"""How large a sparse factorisation will be, judged from the pattern in about linear time.

The pattern is a graph of rows and columns. Each level of a breadth-first search cuts it in two.
Eliminating a connected part beyond a level joins all of that part's nodes on the level, which
makes a dense block in the factor. The widest level of a grid holds about √n nodes, that of a random
graph holds most of them, and that of a tree falls apart into single nodes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr


@dataclass(frozen=True)
class FactorSize:
    """An estimate for one triangular factor, under a good ordering.

    Attributes
    ----------
    entries : float
        Its non-zeros.
    operations : float
        The floating-point operations that compute it.
    """

    entries: float
    operations: float


def factor_size(matrix: Sparse) -> FactorSize:
    """Estimate the factor of a linear system that couples the rows and columns of `matrix`.

    Parameters
    ----------
    matrix : scipy.sparse.csr_array
        Only its pattern is read.

    Returns
    -------
    FactorSize
        Its non-zeros, and the work to compute them.
    """
    n_rows, n_columns = matrix.shape
    pattern = sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    row_hubs = _hubs(np.diff(matrix.indptr))
    column_hubs = _hubs(np.bincount(matrix.indices, minlength=n_columns))
    if row_hubs.any() or column_hubs.any():
        pattern = pattern[np.flatnonzero(~row_hubs)][:, np.flatnonzero(~column_hubs)]
    blocks = _dense_blocks(pattern) if pattern.nnz else np.zeros(1)
    # Hubs are eliminated last, in a dense block of their own that borders the others.
    hubs = float(row_hubs.sum() + column_hubs.sum())
    entries = (blocks**2).sum() / 2 + hubs * blocks.sum() + hubs**2 / 2
    operations = (blocks**3).sum() / 3 + hubs * (blocks**2).sum() + hubs**3 / 3
    most = float(min(n_rows, n_columns))
    # The many smaller cuts add a few entries for each of the matrix's own.
    return FactorSize(
        min(entries, most**2 / 2) + matrix.nnz * max(0.75 * np.log2(1 + blocks.max()), 1),
        min(operations, most**3 / 3),
    )


def _hubs(degree: Ints) -> Mask:
    """Which rows or columns have far more entries than is usual."""
    return np.asarray(degree > 10 * degree.sum() / max(len(degree), 1) + np.sqrt(len(degree)))


def _dense_blocks(pattern: Sparse) -> Floats:
    """The sizes of the blocks at the widest cut, of rows or of columns, whichever is less."""
    graph = csr(sparse.block_array([[None, pattern], [pattern.T, None]], format="csr"))
    degree = np.diff(graph.indptr).astype(float)
    # In a symmetric graph the strong components are the components, and need no transpose.
    roots = np.unique(connected_components(graph, connection="strong")[1], return_index=True)[1]
    level = dijkstra(graph, indices=roots, unweighted=True, min_only=True).astype(int)
    is_row = np.arange(len(level)) < pattern.shape[0]
    choices = []
    for side in (is_row, ~is_row):
        # A side is on every other level, and a random graph spreads its core over two of those.
        edges = np.bincount(level[side], degree[side], minlength=level.max() + 3)
        first = (edges[:-2] + edges[2:]).argmax()
        beyond = np.flatnonzero(level >= first)
        part = connected_components(graph[beyond][:, beyond], connection="strong")[1]
        in_cut = (level[beyond] <= first + 2) & side[beyond]
        cut = degree[beyond][in_cut]
        # The fewer neighbours its nodes have, the more of a cut an ordering can avoid.
        kept = max(1 - 5 * cut.sum() / max(cut @ cut, 1), 0.3)
        choices.append(kept * _widths(part[in_cut], cut))
    return min(choices, key=lambda blocks: float((blocks**2).sum()))


def _widths(group: Ints, degree: Floats) -> Floats:
    """The nodes in each group. One with few neighbours, such as a slack, counts for little."""
    squares = np.bincount(group, degree**2, minlength=1)
    return np.asarray(np.bincount(group, degree, minlength=1) ** 2 / np.maximum(squares, 1))
