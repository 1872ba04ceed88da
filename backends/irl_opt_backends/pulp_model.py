"""A program inside a `pulp.LpProblem`, ours or the user's, in PuLP 3 or 4."""

import gc
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np
import pulp

from irl_opt.lp import (
    UNSOLVED,
    Embedded,
    EmbeddedScalars,
    Floats,
    InputError,
    LinearProgram,
    SolverError,
    Sparse,
    free_prefix,
    split_rows,
    unshareable,
)

PULP_4 = hasattr(pulp, "LpSolveStats")
SENSES = ((pulp.LpConstraintEQ, ""), (pulp.LpConstraintGE, "lo"), (pulp.LpConstraintLE, "hi"))
expression = pulp.LpAffineExpression.from_list if PULP_4 else pulp.LpAffineExpression


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the collector, which would scan the growing model again and again and free nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Model:
    """One program's variables and rows in a problem. With no prefix, PuLP names the rows."""

    def __init__(self, program: LinearProgram, problem: Any, prefix: str = "") -> None:
        program = program.uncrossed()
        self.problem, self._prefix = problem, prefix
        self.constraints: list[Any] = []
        self._rows: list[int] = []
        self._n_rows = 0
        self._idle = np.clip(0.0, program.lower, program.upper)
        with _no_collection():
            self.x = _variables(problem, prefix or "own", program.lower, program.upper)
        self.add_rows(program.matrix, program.row_lower, program.row_upper)

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        starts, weights = matrix.indptr.tolist(), matrix.data.tolist()
        x = self.x
        variables = [x[j] for j in matrix.indices.tolist()]
        kinds = zip(split_rows(lower, upper), (lower, lower, upper), SENSES, strict=True)
        with _no_collection():
            for rows, bounds, (sense, side) in kinds:
                for i, bound in zip(rows.tolist(), bounds[rows].tolist(), strict=True):
                    start, end = starts[i], starts[i + 1]
                    terms = zip(variables[start:end], weights[start:end], strict=False)
                    self.add(expression(terms, -bound), sense, f"r{self._n_rows + i}{side}")
                self._rows += (rows + self._n_rows).tolist()
        self._n_rows += len(lower)

    def add(self, left: Any, sense: int, name: str) -> None:
        """Add `left` (sense) 0. The comparison operators would copy it."""
        name = self._prefix and f"{self._prefix}_{name}"
        if PULP_4:
            left.sense = sense
            row = self.problem.addConstraint(left, name)
        else:
            row = pulp.LpConstraint(left, sense, name or None)
            self.problem.addConstraint(row)
        self.constraints.append(row)

    def values(self) -> Floats:
        """x. PuLP gives no value to a variable that nothing uses, so any within its bounds does."""
        x = np.array([variable.varValue for variable in self.x], dtype=np.float64)
        return np.where(np.isnan(x), self._idle, x)

    def duals(self) -> Floats:
        duals = np.zeros(self._n_rows)
        np.add.at(duals, self._rows, [row.pi or 0.0 for row in self.constraints])
        return duals


def _variables(problem: Any, prefix: str, lower: Floats, upper: Floats) -> list[Any]:
    """New variables. PuLP 4 makes a run of them with the same bounds in one call."""
    bounds = ([None if math.isinf(b) else b for b in side.tolist()] for side in (lower, upper))
    x: list[Any] = []
    for (low, high), run in groupby(zip(*bounds, strict=True)):
        columns = range(len(x), len(x) + len(list(run)))
        if PULP_4:
            x += problem.add_variable_matrix(f"{prefix}_x%s", columns, low, high)
        else:
            x += [problem.add_variable(f"{prefix}_x{j}", low, high) for j in columns]
    return x


def embed(program: LinearProgram, problem: Any, prefix: str, shared: Mapping[int, Any]) -> Embedded:
    ties = {column: _checked(program, problem, column, value) for column, value in shared.items()}
    # In PuLP 3, variables() would register the objective's variables for good.
    known = problem.variables() if PULP_4 else problem.copy().variables()
    mentioned = (variable for tie in ties.values() for variable in tie.keys())  # noqa: SIM118
    names = (item.name for item in (*known, *mentioned, *problem.constraints()))
    model = Model(program, problem, free_prefix(prefix, names))
    for j, tie in ties.items():
        model.add(model.x[j] - tie, pulp.LpConstraintEQ, f"s{j}")
    if not model.constraints:
        # PuLP 3 knows a variable only through a row, and a later embedding must find the prefix.
        model.add(expression([(model.x[0], 0.0)]), pulp.LpConstraintEQ, "r")

    def read(result: Any) -> Floats:
        if all(variable.varValue is None for variable in model.x):
            raise InputError(UNSOLVED)
        if failure := _failure(problem, result):
            raise SolverError(f"the host model has no solution: {failure}")
        return model.values()

    variables = [shared.get(j, variable) for j, variable in enumerate(model.x)]
    cost, constant = program.declared_objective()
    terms = [term for term in zip(model.x, cost.tolist(), strict=True) if term[1]]
    objective = expression(terms, float(constant))
    return EmbeddedScalars(variables, objective, model.constraints, read)


def _checked(program: LinearProgram, problem: Any, column: int, value: Any) -> Any:
    """`value` as an expression that is sure to go into a row of `problem`."""
    linear = isinstance(value, pulp.LpVariable | pulp.LpAffineExpression)
    number = isinstance(value, Real) and math.isfinite(value)
    if not (linear or number) or getattr(value, "sense", None) is not None:
        raise unshareable(program, column, value)
    try:
        tie = pulp.lpSum([value])
        terms = list(tie.items())
    except (pulp.PulpError, ValueError, RuntimeError):
        raise unshareable(program, column, value) from None
    # PuLP 4 has no public way to ask for a variable's model, short of adding a row.
    foreign = PULP_4 and not all(
        problem.numVariables()
        and variable._var.model_identity() == problem._model.get_variable(0).model_identity()
        for variable, _ in terms
    )
    if foreign or not np.isfinite([tie.constant, *(weight for _, weight in terms)]).all():
        raise unshareable(program, column, value)
    return tie


def _failure(problem: Any, result: Any) -> str | None:
    """Why the values in `problem` are no solution. PuLP fills them in whatever the outcome."""
    if not PULP_4:
        if problem.sol_status not in (pulp.LpSolutionOptimal, pulp.LpSolutionIntegerFeasible):
            return f"PuLP says {pulp.LpStatus[problem.status]}"
        if problem.sol_status == pulp.LpSolutionOptimal:
            return None
    elif isinstance(result, pulp.LpSolveStats):
        if not result.has_solution:
            return f"PuLP says {result.status.name}"
    elif isinstance(problem.solver, pulp.HiGHS):
        # PuLP 4 keeps no status, but HiGHS does.
        word = problem.solverModel.getModelStatus().name.removeprefix("k")
        if "Infeasible" in word or "Unbounded" in word:
            return f"HiGHS says {word}"
    return next((f"its values break {name}" for name in _broken(problem)), None)


def _broken(problem: Any, tolerance: float = 1e-4) -> Iterable[str]:
    """The rows and variables that the values clearly violate, each judged at its own scale."""
    for row in problem.constraints():
        terms = [weight * (variable.varValue or 0.0) for variable, weight in row.items()]
        excess = sum(terms) + row.constant
        excess = -row.sense * excess if row.sense else abs(excess)
        if excess > tolerance * (1 + sum(map(abs, terms))):
            yield f"the constraint {row.name}"
    whole = getattr(problem.solver, "mip", True)
    for variable in problem.variables():
        value = variable.varValue
        if value is not None and abs(variable.infeasibilityGap(whole)) > tolerance * (
            1 + abs(value)
        ):
            yield f"the bounds or the type of {variable.name}"
