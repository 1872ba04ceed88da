"""Where a model or a policy can lead, whatever the probabilities are.

`matrix` is an MDP's (S·A)×S matrix of transitions, and `moves` an S×S matrix such as a policy's.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, entry_rows, selector


def possible_moves(matrix: Sparse) -> Sparse:
    """S×S: the moves that some action can make."""
    n = matrix.shape[1]
    starts = matrix.indptr[:: matrix.shape[0] // n]
    moves = sparse.csr_array((matrix.data, matrix.indices, starts), (n, n), copy=True)
    moves.sum_duplicates()
    return moves


def hops_from(moves: Sparse, sources: Mask) -> Floats:
    """The fewest moves from any of the sources to each state, or ∞."""
    entries = moves.data, moves.indices.astype(np.int32), moves.indptr.astype(np.int32)
    graph = sparse.csr_array(entries, moves.shape)
    return dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)


def hops_to(moves: Sparse, targets: Mask) -> Floats:
    """The fewest moves from each state to any of the targets, or ∞."""
    return hops_from(csr(moves.T), targets)


def closed_classes(moves: Sparse) -> Ints:
    """For each state of a class that is never left, the first state of that class, and else −1.

    These are a policy's recurrent classes. A terminal state is a class of its own.
    """
    _, label = connected_components(moves, connection="strong")
    origins = label[entry_rows(moves)]
    first = np.unique(label, return_index=True)[1]
    first[origins[origins != label[moves.indices]]] = -1
    return np.asarray(first[label])


def way_to(matrix: Sparse, targets: Mask) -> Ints:
    """For each state an action that can bring the targets nearer, or 0 where there is none.

    Where every state has one, these actions reach the targets for certain.
    """
    n = matrix.shape[1]
    hops = np.minimum(hops_to(possible_moves(matrix), targets), n)
    pairs = entry_rows(matrix)
    nearer = hops[matrix.indices] < hops[pairs // (matrix.shape[0] // n)]
    useful = np.bincount(pairs, nearer, matrix.shape[0]) > 0
    return np.asarray(np.where(useful, matrix @ hops, np.inf).reshape(n, -1).argmin(axis=1))


def repeatable(matrix: Sparse, candidates: Mask) -> Mask:
    """S×A: the candidates that some policy made of candidates takes again and again for ever."""
    n_actions, kept = candidates.shape[1], candidates.copy()
    while kept.any():
        pairs = np.flatnonzero(kept)
        rows = matrix[pairs]
        owner = pairs[entry_rows(rows)]
        ends = (owner // n_actions).astype(np.int32), rows.indices.astype(np.int32)
        moves = sparse.csr_array((rows.data, ends), (len(kept), len(kept)))
        _, label = connected_components(moves, connection="strong")
        leaving = owner[label[ends[0]] != label[ends[1]]]
        if not len(leaving):
            break
        kept.flat[leaving] = False
        _drop_dead_ends(matrix, kept)
    return kept


def _drop_dead_ends(matrix: Sparse, kept: Mask) -> None:
    """Drop, in place, the pairs that can lead to a state with no pair left, until there is none."""
    # Where a state has one pair it has no choice, so one search settles most of a large model.
    n, left = len(kept), kept.sum(axis=1)
    forced = selector(np.arange(n) * kept.shape[1] + kept.argmax(axis=1), kept.size, left == 1)
    kept[np.isfinite(hops_to(csr(forced @ matrix), left == 0))] = False
    pairs, left = np.flatnonzero(kept), kept.sum(axis=1)
    into = csr(matrix[pairs].T)
    dead: list[int] = np.flatnonzero((left == 0) & (np.diff(into.indptr) > 0)).tolist()
    while dead:
        state = dead.pop()
        for pair in pairs[into.indices[into.indptr[state] : into.indptr[state + 1]]].tolist():
            origin, action = divmod(pair, kept.shape[1])
            if kept[origin, action]:
                kept[origin, action] = False
                left[origin] -= 1
                if not left[origin]:
                    dead.append(origin)
