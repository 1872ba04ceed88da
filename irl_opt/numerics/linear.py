"""Solving with a matrix such as I − γP, by the method that suits its structure.

    small, or a factor would be dense    dense LU
    no cycles, as over a horizon         substitution
    chains and planes                    sparse LU
    no cycles between costly blocks      substitution by blocks, each with its own method
    any other costly factor              BiCGSTAB, until that has cost as much as the factor

A factor is computed at most once, and serves all later solves.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import spilu, splu, spsolve_triangular

from irl_opt.numerics.arrays import (
    Floats,
    Ints,
    Mask,
    Sparse,
    compact,
    csr,
    entry_rows,
    some_entries,
)
from irl_opt.numerics.fill import FactorSize, factor_size, hubs, is_nearly_dense
from irl_opt.numerics.krylov import DEGREE, GaussSeidel, Krylov, Polynomial
from irl_opt.runtime.call import keep_pace
from irl_opt.runtime.memory import has_room, require_memory

ALWAYS_DENSE = 200
"""Up to this many unknowns, a dense factor costs less than a look at the structure."""
SMALL_BLOCK = 30
"""Strong components of up to this size are factorised together, in the order of substitution."""
COSTLY = 2000
"""A factor is put off if it costs this many products with the matrix: a few iterative solves."""
LU_BYTES = 60
"""For each entry of one triangular factor. SuperLU keeps two, and copies them as they grow."""
RESERVED_BYTES = 720
"""Of address space for each entry of the matrix, which SuperLU reserves whatever the fill."""
ORDERING = "MMD_AT_PLUS_A"

SizeBound: TypeAlias = Callable[[], FactorSize] | None
"""Gives the size of the factor for a pattern that holds the matrix's own, as an MDP's holds each
policy's. Where the matrix fills half of that pattern, it needs no estimate of its own."""


class Solve(ABC):
    """Solves with one square matrix. Make it with `factorise`."""

    iterates = False
    """Whether a guess, or a larger residual, saves time."""

    @abstractmethod
    def __call__(
        self,
        rhs: Floats,
        transposed: bool = False,
        guess: Floats | None = None,
        within: Floats | float = 0.0,
    ) -> Floats:
        """The solution for a vector, or for each column of a matrix.

        An iterative method starts from the `guess`. It stops when its true residual is rounding
        error beside the solution, or at most `within`, which may differ from column to column.
        """


def factorise(matrix: Sparse, bound: SizeBound = None) -> Solve:
    """Prepare to solve with this square matrix, which is diagonally dominant by rows.

    A solve raises a `TooLargeError` if iteration fails and there is no room for a factor.
    """
    keep_pace("evaluating a policy")
    n = matrix.shape[0]
    if n <= ALWAYS_DENSE:
        return _dense_lu(matrix)
    # SciPy numbers the strong components in reverse topological order.
    n_components, component = connected_components(matrix, connection="strong")
    if n_components == n:
        return _substitution(matrix, np.argsort(-component))
    if bound is None or (estimate := bound()).pattern > 2 * matrix.nnz:
        estimate = factor_size(matrix, square=True)
    dense = is_nearly_dense(estimate, n)
    lu, memory = (_dense_lu, 8.0 * n * n) if dense else (_sparse_lu, LU_BYTES * estimate.entries)
    budget = factor_cost(estimate, n, matrix.nnz)
    if budget < COSTLY and has_room(memory):
        return lu(matrix)
    if (sizes := np.bincount(component)).max() <= n / 2:
        return _Blocks(matrix, component)
    return _Iteration(matrix, _method(matrix, component == sizes.argmax()), lu, memory, budget)


def factor_cost(size: FactorSize, n: int, entries: float) -> float:
    """The time that a factor takes, in products of a vector and the matrix with these entries."""
    # Both are in nanoseconds, as measured on grids, queues and random models.
    factor = n**3 / 80 if is_nearly_dense(size, n) else 50 * size.entries + 12 * size.operations
    return factor / (0.55 * entries + 4000)


class _Direct(Solve):
    """Solves with a factor, given as a function of the right-hand side and `transposed`."""

    def __init__(self, solve: Callable[[Floats, bool], Floats]) -> None:
        self._solve = solve

    def __call__(self, rhs: Floats, transposed: bool = False, *_: Any, **__: Any) -> Floats:
        keep_pace("evaluating a policy")
        return self._solve(rhs, transposed)


def _dense_lu(matrix: Sparse) -> Solve:
    lu, pivots = lu_factor(matrix.toarray(), overwrite_a=True, check_finite=False)
    # SciPy shifts the pivots in place while it solves, so threads cannot share them.
    return _Direct(lambda b, transposed: lu_solve((lu, pivots.copy()), b, 1 if transposed else 0))


def _substitution(matrix: Sparse, order: Ints) -> Solve:
    """For a matrix that is upper triangular in this order. It needs no factor."""
    upper, back = compact(matrix[order]), np.argsort(order)
    upper.indices[:] = back[upper.indices]
    upper.has_sorted_indices = False
    upper.sum_duplicates()
    diagonal = upper.diagonal()
    upper.data /= diagonal[entry_rows(upper)]
    solve: Any = partial(spsolve_triangular, overwrite_A=True, overwrite_b=True, unit_diagonal=True)

    def substitute(b: Floats, transposed: bool) -> Floats:
        if transposed:
            return np.asarray((solve(upper.T, b[order], lower=True).T / diagonal).T[back])
        return np.asarray(solve(upper, (b[order].T / diagonal).T, lower=False)[back])

    return _Direct(substitute)


def _in_order(matrix: Sparse, order: Ints | None = None) -> Solve:
    """Factors for a matrix that is upper triangular in this order, apart from small blocks.

    They take more memory than `_substitution`, and each solve a fraction of its time.
    """
    ordered = matrix if order is None else matrix[order][:, order]
    return _solve_with(_incomplete_lu(ordered, "NATURAL"), order)


def _sparse_lu(matrix: Sparse) -> Solve:
    if not (last := hubs(matrix) | hubs(matrix.T)).any():
        return _solve_with(_superlu(matrix))
    # A hub, such as the state of a new machine, makes the search for an ordering quadratic.
    rest = np.flatnonzero(~last)
    places = _incomplete_lu(matrix[rest][:, rest], ORDERING, dropped=np.inf).perm_c
    order = np.append(rest[np.argsort(places)], np.flatnonzero(last))
    return _solve_with(_superlu(matrix[order][:, order], "NATURAL"), order)


def _superlu(matrix: Sparse, ordering: Any = ORDERING) -> Any:
    # Under `ulimit -v`, its reserve could take all the room that the rest of the work needs.
    if not has_room(4 * RESERVED_BYTES * matrix.nnz):
        return _incomplete_lu(matrix, ordering)
    return _factors(partial(splu, relax=4, panel_size=4), matrix, ordering)


def _incomplete_lu(matrix: Sparse, ordering: Any, dropped: float = 0.0) -> Any:
    """With nothing dropped it is exact. It reserves little, but is slower where there is fill."""
    method = partial(spilu, drop_tol=dropped, fill_factor=2, drop_rule="basic")
    return _factors(partial(method, relax=1, panel_size=1), matrix, ordering)


def _factors(method: Callable[..., Any], matrix: Sparse, ordering: Any) -> Any:
    """Those of the transpose, which is dominant by columns and so needs no pivoting."""
    options = {"SymmetricMode": True}
    try:
        return method(matrix.T, permc_spec=ordering, diag_pivot_thresh=0.0, options=options)
    except RuntimeError as error:
        if "singular" in str(error):
            raise
        raise MemoryError(str(error).strip()) from None


def _solve_with(factors: Any, order: Ints | None = None) -> Solve:
    """From SuperLU's factors of the transpose, with its rows and columns in this order."""
    forth, back = (slice(None), slice(None)) if order is None else (order, np.argsort(order))
    return _Direct(lambda b, transposed: factors.solve(b[forth], "N" if transposed else "T")[back])


class _Blocks(Solve):
    """Substitution over the strong components, each after those that it leads to."""

    def __init__(self, matrix: Sparse, component: Ints) -> None:
        self._order, sizes = np.argsort(component, kind="stable"), np.bincount(component)
        matrix, large = csr(matrix[self._order][:, self._order]), sizes > SMALL_BLOCK
        ends = sizes.cumsum()
        cuts = np.unique(np.r_[0, (ends - sizes)[large], ends[large], ends[-1]])
        self._blocks: list[tuple[slice, Solve, slice, Sparse]] = []
        for first, end in pairwise(cuts.tolist()):
            rows = matrix[first:end]
            own, earlier = slice(first, end), slice(int(rows.indices.min()), first)
            if large[component[self._order[first]]]:
                solve = factorise(rows[:, own])
            else:
                solve = _in_order(rows[:, own])
            self._blocks.append((own, solve, earlier, rows[:, earlier]))
        self.iterates = any(block[1].iterates for block in self._blocks)

    def __call__(
        self,
        rhs: Floats,
        transposed: bool = False,
        guess: Floats | None = None,
        within: Floats | float = 0.0,
    ) -> Floats:
        x, result = rhs[self._order].astype(float), np.empty(rhs.shape)
        for own, solve, earlier, links in self._blocks[:: -1 if transposed else 1]:
            start = None if guess is None else guess[self._order[own]]
            if transposed:
                x[own] = solve(x[own], True, start, within)
                x[earlier] -= links.T @ x[own]
            else:
                x[own] = solve(x[own] - links @ x[earlier], False, start, within)
        result[self._order] = x
        return result


def _method(matrix: Sparse, main: Mask) -> Callable[[bool], Krylov]:
    """The iteration for a matrix whose largest strong component is `main`, or for its transpose.

    A periodic chain, as over the weeks of a year, has its eigenvalues on a circle, where no short
    polynomial is small. One sweep backwards through its phases covers the whole period.
    """
    if (matrix.diagonal()[main] < 1).any():  # A state that can stay rules out a period.
        return partial(Polynomial, matrix)
    rows, columns, moves = entry_rows(matrix), matrix.indices, matrix.data < 0
    backward = compact(csr(some_entries(matrix, moves).T))
    hops = dijkstra(abs(backward), indices=[int(main.argmax())], unweighted=True, min_only=True)
    hops, inside = np.where(np.isinf(hops), 0, hops).astype(int), moves & main[rows] & main[columns]
    period = np.gcd.reduce(hops[columns[inside]] + 1 - hops[rows[inside]])
    if period <= DEGREE:
        return partial(Polynomial, matrix)
    phase = hops % period
    triangle = some_entries(matrix, (phase[columns] < phase[rows]) & moves | (rows == columns))
    return partial(GaussSeidel, matrix, substitution=_in_order(triangle, np.argsort(-phase)))


class _Iteration(Solve):
    """Iterates, and turns to the factor if that stalls or would cost more than the factor does."""

    iterates = True

    def __init__(
        self,
        matrix: Sparse,
        method: Callable[[bool], Krylov],
        lu: Callable[[Sparse], Solve],
        memory: float,
        budget: float,
    ) -> None:
        self._matrix, self._lu, self._memory, self._budget = matrix, lu, memory, budget
        self._method = cache(method)
        self._factor: Solve | None = None

    def __call__(
        self,
        rhs: Floats,
        transposed: bool = False,
        guess: Floats | None = None,
        within: Floats | float = 0.0,
    ) -> Floats:
        if self._factor is None:
            columns = rhs.reshape(len(rhs), -1).T
            x = np.zeros(columns.shape) if guess is None else guess.reshape(len(rhs), -1).T.copy()
            iterate = partial(
                self._iterate, columns, x, transposed, np.broadcast_to(within, len(x))
            )
            if not (solved := iterate()) and self._budget < np.inf and not has_room(self._memory):
                self._budget = np.inf  # With no factor to turn to, only a stall ends iteration.
                solved = iterate()
            if solved:
                return x.T.reshape(rhs.shape)
            require_memory(
                self._memory,
                f"evaluating a policy on these {len(rhs):,} states",
                "Use a smaller discount, fewer states or more memory",
            )
            self._factor, self.iterates = self._lu(self._matrix), False
        return self._factor(rhs, transposed)

    def _iterate(self, columns: Floats, x: Floats, transposed: bool, within: Floats) -> bool:
        """Improve each row of x, in place, and say whether all are solved."""
        for i, b in enumerate(columns):
            products = self._method(transposed).solve(b, x[i], within[i], self._budget)
            if products is None:
                return False
            self._budget -= products
            if products * (len(x) - 1 - i) > max(self._budget, 0):
                return False
        return True
