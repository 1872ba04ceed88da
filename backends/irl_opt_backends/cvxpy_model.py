"""A program as one CVXPY vector and a few matrix constraints, to solve or to hand to the user."""

from collections.abc import Callable, Mapping
from numbers import Real
from operator import eq, ge, le
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.index import index
from cvxpy.constraints.nonpos import Inequality

from irl_opt.lp import (
    Floats,
    InputError,
    Ints,
    LinearProgram,
    SolverError,
    split_rows,
    unshareable,
)
from irl_opt_backends.host_check import FEASIBILITY, OPTIMALITY, stale, stopped_early

LOOSE = 10 * FEASIBILITY
"""CVXPY's first-order solvers miss a constraint by this much."""


class Model:
    """The variable and the constraints. Not every solver can take bounds on the variable."""

    def __init__(
        self, program: LinearProgram, name: str | None = None, *, native_bounds: bool = False
    ) -> None:
        program = program.uncrossed()
        bounds = [program.lower, program.upper]
        self.x = x = cp.Variable(program.n_columns, name, bounds=bounds if native_bounds else None)
        self._blocks = _between(
            lambda at: program.matrix[at] @ x, program.row_lower, program.row_upper
        )
        box = [] if native_bounds else _between(lambda at: x[at], *bounds)
        self.constraints = [constraint for _, _, constraint in self._blocks + box]
        self._n_rows = program.n_rows

    def duals(self, by_constraint: Mapping[int, Any]) -> Floats:
        """The row duals, from those of a CVXPY solution."""
        duals = np.zeros(self._n_rows)
        for rows, sign, constraint in self._blocks:
            duals[rows] += sign * np.ravel(by_constraint[constraint.id])
        return duals


class CvxpyEmbedded:
    """The pieces from which the user builds a `cvxpy.Problem`."""

    def __init__(self, program: LinearProgram, prefix: str, shared: Mapping[int, Any]) -> None:
        self._ties = _ties(program, shared)
        self._shared = shared
        # With no model to look into, CVXPY's own counter keeps the names apart.
        model = Model(program, f"{prefix}_x{cp.Variable().id}")
        self._x = model.x
        cost, constant = program.declared_objective()
        self.objective = cost @ model.x + constant
        self.constraints = model.constraints + [model.x[at] == given for at, given in self._ties]

    @property
    def variables(self) -> "CvxpyEmbedded":
        """Scalars are made on demand, because each is a node of an expression tree."""
        return self

    def __len__(self) -> int:
        return int(self._x.size)

    def __getitem__(self, column: int) -> Any:
        return self._shared[column] if column in self._shared else self._x[int(column)]

    def vector(self, columns: Ints) -> Any:
        return self._x[np.asarray(columns)]

    def values(self, result: Any = None) -> Floats:
        if isinstance(result, cp.Problem):
            status = result.status
            failed = status is not None and status not in cp.settings.SOLUTION_PRESENT
        else:
            # A failed solve clears the values, and leaves its proof, if any, in the duals.
            status = "infeasible or unbounded"
            failed = self._x.value is None and (
                isinstance(result, Real) or any(c.dual_value is not None for c in self.constraints)
            )
        if failed:
            raise SolverError(f"the CVXPY problem has no solution: {status}")
        if self._x.value is None or any(given.value is None for _, given in self._ties):
            raise InputError(
                "no CVXPY problem that holds these constraints has been solved, or its solve found "
                "no solution; add them to your problem, solve it and check its status"
            )
        x = np.array(self._x.value, dtype=np.float64)
        if isinstance(result, cp.Problem):
            _confirm(result, self._x)
        for at, given in self._ties:
            if not np.allclose(x[at], given.value, rtol=LOOSE, atol=LOOSE):
                raise stale("a variable or parameter in weights= is no longer what was solved for")
            x[at] = given.value
        return x


def _confirm(problem: Any, x: Any) -> None:
    """Raise unless the values are those of this problem's solve.

    A problem never changes, but its parameters do, and any other problem may overwrite its values.
    """
    if problem.status is None or all(variable is not x for variable in problem.variables()):
        raise InputError(
            "this CVXPY problem has not been solved, or does not hold these constraints; add them "
            "to your problem, solve it and pass that"
        )
    whole = problem.is_mixed_integer()
    if problem.status == cp.USER_LIMIT and not whole:
        raise stopped_early(f"CVXPY says {problem.status}")
    if not np.array_equal(x.value, problem.solution.primal_vars[x.id]):
        raise stale("another solve has overwritten them")
    for leaf in (*problem.variables(), *problem.parameters()):
        if leaf.value is None:
            raise stale(f"{leaf.name()} has lost its value")
    scale = 1 + abs(problem.value)
    if abs(problem.objective.value - problem.value) > FEASIBILITY * scale:
        raise stale("its objective is not the one that was solved")
    for i, row in enumerate(problem.constraints):
        if not row.parameters() and problem.status == cp.OPTIMAL:
            continue
        sides = (side.value for side in row.args)
        size = 1 + max(np.max(abs(v)) for v in sides)
        if np.max(row.violation()) > LOOSE * size:
            raise stale(f"they break the constraint number {i + 1}")
        # A limit that held the optimum back has a price. If it is now slack, there is more to gain.
        price = None if whole else problem.solution.dual_vars.get(row.id)
        if isinstance(row, Inequality) and price is not None:
            slack = np.maximum(-row.expr.value - LOOSE * size, 0.0)
            if np.sum(np.reshape(price, row.shape) * slack) > OPTIMALITY * scale:
                raise stale(f"the constraint number {i + 1} has been loosened")


def _between(
    rows: Callable[[Ints], Any], lower: Floats, upper: Floats
) -> list[tuple[Ints, float, Any]]:
    """lower ≤ rows ≤ upper, as triples (rows, the sign that makes the dual ours, constraint)."""
    kinds = zip(
        split_rows(lower, upper),
        (eq, ge, le),
        (lower, lower, upper),
        (-1.0, 1.0, -1.0),
        strict=True,
    )
    return [(at, sign, holds(rows(at), bound[at])) for at, holds, bound, sign in kinds if len(at)]


def _ties(program: LinearProgram, shared: Mapping[int, Any]) -> list[tuple[Any, Any]]:
    """Pairs (columns, vector). Entries of one vector are tied at once, as CVXPY is slow by row."""
    groups: dict[int, tuple[Any, list[int], list[int]]] = {}
    for column, value in shared.items():
        given = cp.Constant(value) if isinstance(value, Real) and np.isfinite(value) else value  # type: ignore[call-overload]
        scalar = isinstance(given, cp.Expression) and given.size == 1
        if not (scalar and given.is_affine() and given.is_real()):
            raise unshareable(program, column, value)
        if isinstance(given, index) and given.args[0].ndim == 1:
            parent, position = given.args[0], given.key[0].start
        else:
            parent, position = cp.vec(given, order="C"), 0
        _, columns, positions = groups.setdefault(id(parent), (parent, [], []))
        columns.append(column)
        positions.append(position)
    return [(np.array(at), parent[np.array(entries)]) for parent, at, entries in groups.values()]
