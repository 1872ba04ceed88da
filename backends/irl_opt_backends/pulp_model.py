"""A program inside a `pulp.LpProblem`, ours or the user's, in PuLP 3 or 4."""

import gc
import math
from collections.abc import Iterator, Mapping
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
    Sparse,
    free_prefix,
    split_rows,
    unshareable,
)
from irl_opt_backends.host_check import Column, Snapshot, no_solution, stale, stopped_early

PULP_4 = hasattr(pulp, "LpSolveStats")
HIGHS_FEASIBLE = 2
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
        _confirm(model, result)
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


def _confirm(model: Model, result: Any) -> None:
    """Raise unless the values are an answer. PuLP fills them in whatever the outcome, or not."""
    problem = model.problem
    word, found = _outcome(problem, result)
    if found is False:
        raise no_solution(word)
    if all(variable.varValue is None for variable in model.x):
        tried = PULP_4 and found is None and problem.solver is not None
        if tried and all(variable.varValue is None for variable in problem.variables()):
            raise no_solution(
                "its solver left no values, as for an infeasible model; pass what solve() "
                "returned to learn why"
            )
        raise InputError(UNSOLVED)
    snapshot = _snapshot(problem)
    stopped = found and not word.endswith(("Optimal", "GapLimit"))
    if stopped and not snapshot.has_integers:
        raise stopped_early(word)
    options = getattr(problem.solver, "optionsDict", {})
    relative, absolute = (
        getattr(problem.solver, name, None) or options.get(name) or 0.0
        for name in ("gapRel", "gapAbs")
    )
    if fault := snapshot.fault(optimal=not stopped, relative_gap=relative, gap=absolute):
        if found:
            raise stale(fault)
        raise no_solution(f"its solve failed, or it has changed since; as to its values, {fault}")


def _outcome(problem: Any, result: Any) -> tuple[str, bool | None]:
    """What is known of the last solve: its status, and whether it found a point."""
    if not PULP_4:
        if problem.sol_status == pulp.LpSolutionIntegerFeasible:
            return f"PuLP says {pulp.LpSolution[problem.sol_status]}", True
        word = f"PuLP says {pulp.LpStatus[problem.status]}"
        if problem.status == pulp.LpStatusNotSolved and not problem.solutionTime:
            return word, None
        return word, problem.sol_status == pulp.LpSolutionOptimal
    if isinstance(result, pulp.LpSolveStats):
        return f"PuLP says {result.status.name}", bool(result.has_solution)
    if isinstance(problem.solver, pulp.HiGHS) and problem.solverModel is not None:
        # PuLP 4 keeps no status, but HiGHS does.
        highs = problem.solverModel
        word = highs.getModelStatus().name.removeprefix("k")
        ended = "Infeasible" in word or "Unbounded" in word
        feasible = highs.getInfo().primal_solution_status == HIGHS_FEASIBLE
        return f"HiGHS says {word}", word == "Optimal" or (feasible and not ended)
    return "", None


def _snapshot(problem: Any) -> Snapshot:
    snapshot = Snapshot()
    columns: dict[str, Column] = {}
    relaxed = not getattr(problem.solver, "mip", True)

    def column(variable: Any) -> Column:
        if (name := variable.name) not in columns:
            whole = variable.cat != pulp.LpContinuous and not relaxed
            bounds = variable.lowBound, variable.upBound
            columns[name] = Column(name, name, variable.varValue, *bounds, whole)
        return columns[name]

    for i, row in enumerate(problem.constraints()):
        lower = -math.inf if row.sense == pulp.LpConstraintLE else -row.constant
        upper = math.inf if row.sense == pulp.LpConstraintGE else -row.constant
        terms = ((column(variable), weight) for variable, weight in row.items())
        snapshot.add_row(row.name or f"number {i + 1}", terms, lower, upper)
    if (objective := problem.objective) is not None:
        # PuLP 3 leaves a placeholder with no value in an objective that was a constant.
        terms = ((column(x), weight) for x, weight in objective.items() if x.name != "__dummy")
        snapshot.set_objective(terms, objective.constant, problem.sense == pulp.LpMaximize)
    if problem.has_sos() if PULP_4 else problem.sos1 or problem.sos2:
        # A special ordered set may forbid a point that the rows allow.
        snapshot.hold(x for x in columns.values() if x.value is not None)
    return snapshot
