"""Embedding in the two modelling interfaces of OR-Tools, `pywraplp` and MathOpt."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from ortools.linear_solver import linear_solver_pb2, pywraplp
from ortools.linear_solver.python import linear_solver_natural_api as natural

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
    native_output,
    unshareable,
)
from irl_opt_backends.host_check import Column, Snapshot, no_solution, stale, stopped_early


def embed(
    program: LinearProgram, into: Any, prefix: str, shared: Mapping[int, Any]
) -> Embedded | None:
    if isinstance(into, pywraplp.Solver):
        return _in_solver(program, into, prefix, shared)
    # MathOpt is slow to import, and whoever has one of its models has imported it.
    models = sys.modules.get("ortools.math_opt.python.model")
    if models and isinstance(into, models.Model):
        return _in_mathopt(program, into, prefix, shared)
    return None


def add_solver_rows(
    solver: Any, x: list[Any], matrix: Sparse, lower: Floats, upper: Floats, prefix: str = ""
) -> list[Any]:
    """Append rows to a `pywraplp.Solver`, which names them itself where there is no prefix."""
    rows = [
        solver.RowConstraint(low, high, prefix and f"{prefix}_r{i}")
        for i, (low, high) in enumerate(zip(lower.tolist(), upper.tolist(), strict=True))
    ]
    for i, j, value in _entries(matrix):
        rows[i].SetCoefficient(x[j], value)
    return rows


def last_response(solver: Any) -> tuple[str, Any]:
    """What a `pywraplp.Solver` says of its last solve, and its message with the values."""
    response = linear_solver_pb2.MPSolutionResponse()
    solver.FillSolutionResponseProto(response)
    word = linear_solver_pb2.MPSolverResponseStatus.Name(response.status)
    return word.removeprefix("MPSOLVER_"), response


def _in_solver(
    program: LinearProgram, solver: Any, prefix: str, shared: Mapping[int, Any]
) -> Embedded:
    if solver.SolverVersion().startswith(("CP-SAT", "Bop")):
        raise InputError(
            f"{solver.SolverVersion()} solves over whole numbers only; "
            'create the solver with "GLOP", or with "SCIP" for a mixed-integer model'
        )
    own = solver.variables()
    for column, value in shared.items():
        if not isinstance(value, Real | pywraplp.Variable | natural.LinearExpr):
            raise unshareable(program, column, value)
        for variable, weight in solver.Sum([value]).GetCoeffs().items():
            # The natural API would take another solver's variable for the one with its index.
            known = variable is natural.OFFSET_KEY or (
                variable.index() < len(own) and own[variable.index()].this == variable.this
            )
            if not known or not math.isfinite(weight):
                raise unshareable(program, column, value)
    prefix = free_prefix(prefix, (item.name() for item in (*own, *solver.constraints())))
    x = [solver.NumVar(low, high, name) for name, low, high in _columns(program, prefix)]
    rows = add_solver_rows(solver, x, program.matrix, program.row_lower, program.row_upper, prefix)
    rows += [solver.Add(x[j] == value, f"{prefix}_s{j}") for j, value in shared.items()]
    if not rows:
        # Only through its rows does a solver tell whether it has changed since its solve.
        rows.append(solver.RowConstraint(-math.inf, math.inf, f"{prefix}_r"))
    terms, constant = _objective(program, x)

    def read(result: Any) -> Floats:
        # OR-Tools logs an error and answers 0 for each value that it does not have.
        with native_output():
            word, response = last_response(solver)
            current = len(solver.ComputeConstraintActivities()) == solver.NumConstraints()
        if word not in ("OPTIMAL", "FEASIBLE", "NOT_SOLVED"):
            raise no_solution(f"OR-Tools says {word}")
        if word == "NOT_SOLVED" or not current:
            raise InputError(f"{UNSOLVED}, and again after any change")
        if word == "FEASIBLE" and not any(variable.integer() for variable in solver.variables()):
            raise stopped_early(f"OR-Tools says {word}")
        return np.array(response.variable_value)[len(own) : len(own) + len(x)]

    variables = [shared.get(j, variable) for j, variable in enumerate(x)]
    return EmbeddedScalars(variables, solver.Sum([*terms, constant]), rows, read)


def _in_mathopt(
    program: LinearProgram, model: Any, prefix: str, shared: Mapping[int, Any]
) -> Embedded:
    from ortools.math_opt.python import mathopt

    for column, value in shared.items():
        try:
            flat = mathopt.as_flat_linear_expression(value)
            for variable in flat.terms:
                model.check_compatible(variable)
        except (TypeError, ValueError, AttributeError):
            raise unshareable(program, column, value) from None
        if not np.isfinite([flat.offset, *flat.terms.values()]).all():
            raise unshareable(program, column, value)
    names = (item.name for item in (*model.variables(), *model.linear_constraints()))
    prefix = free_prefix(prefix, names)
    x = [model.add_variable(lb=lb, ub=ub, name=name) for name, lb, ub in _columns(program, prefix)]
    bounds = zip(program.row_lower.tolist(), program.row_upper.tolist(), strict=True)
    rows = [
        model.add_linear_constraint(lb=low, ub=high, name=f"{prefix}_r{i}")
        for i, (low, high) in enumerate(bounds)
    ]
    for i, j, weight in _entries(program.matrix):
        rows[i].set_coefficient(x[j], weight)
    for j, value in shared.items():
        rows.append(
            model.add_linear_constraint(expr=x[j] - value, lb=0, ub=0, name=f"{prefix}_s{j}")
        )
    terms, constant = _objective(program, x)

    def read(result: Any) -> Floats:
        if not isinstance(result, mathopt.SolveResult):
            raise InputError(
                "a MathOpt model does not keep its solution; solve it with mathopt.solve, "
                "and pass the result of that"
            )
        word = result.termination.reason.name
        if word not in ("OPTIMAL", "FEASIBLE"):
            raise no_solution(f"MathOpt says {word}")
        try:
            values = np.array(result.variable_values(x))
        except KeyError:
            raise InputError(f"this result is of another model, or {UNSOLVED}") from None
        _confirm_mathopt(model, result)
        return values

    variables = [shared.get(j, variable) for j, variable in enumerate(x)]
    return EmbeddedScalars(variables, mathopt.fast_sum([*terms, constant]), rows, read)


def _confirm_mathopt(model: Any, result: Any) -> None:
    """Raise unless a result with a solution is an answer to the model as it stands."""
    snapshot, termination = _mathopt_snapshot(model, result.variable_values()), result.termination
    optimal = termination.reason.name == "OPTIMAL"
    if not optimal and not snapshot.has_integers:
        raise stopped_early(f"MathOpt says {termination.reason.name}")
    if fault := snapshot.fault(optimal=False):
        raise stale(fault)
    if not snapshot.has_objective_value(result.objective_value()):
        raise stale("its objective is not the one that was solved")
    bounds = termination.objective_bounds
    gap = abs(bounds.primal_bound - bounds.dual_bound)
    # An incumbent may be improved up to the solver's bound.
    optimal = (optimal or math.isfinite(gap)) and not model.num_auxiliary_objectives()
    if fault := snapshot.fault(optimal=optimal, gap=gap if math.isfinite(gap) else 0.0):
        # A result does not name its solver, and CP-SAT calls the best point of a grid optimal.
        raise SolverError(
            f"the host's values are not optimal: {fault}. Solve it again after any change, and "
            "not with CP-SAT, which rounds continuous variables; GSCIP and HIGHS do not"
        )


def _mathopt_snapshot(model: Any, values: Mapping[Any, float]) -> Snapshot:
    snapshot = Snapshot()
    columns = {
        x.id: Column(x.id, x.name or str(x), values.get(x), x.lower_bound, x.upper_bound, x.integer)
        for x in model.variables()
    }

    def linear(terms: Iterable[Any]) -> list[tuple[Column, float]]:
        return [(columns[term.variable.id], term.coefficient) for term in terms]

    def quadratic(terms: Iterable[Any]) -> float:
        """Their value. They count as a constant."""
        total = 0.0
        for term in terms:
            pair = columns[term.key.first_var.id], columns[term.key.second_var.id]
            snapshot.hold(pair)
            total += term.coefficient * math.prod(column.value or 0.0 for column in pair)
        return total

    def add(row: Any, terms: Iterable[Any], constant: float = 0.0) -> None:
        bounds = row.lower_bound - constant, row.upper_bound - constant
        snapshot.add_row(row.name or f"number {row.id + 1}", linear(terms), *bounds)

    for row in model.linear_constraints():
        add(row, row.terms())
    for row in model.get_quadratic_constraints():
        add(row, row.linear_terms(), quadratic(row.quadratic_terms()))
    for row in model.get_indicator_constraints():
        if row.indicator_variable is not None:
            switch = columns[row.indicator_variable.id]
            snapshot.hold([switch])
            if bool(round(switch.value or 0.0)) != row.activate_on_zero:
                add(row, row.terms())
    objective = model.objective
    constant = objective.offset + quadratic(objective.quadratic_terms())
    snapshot.set_objective(linear(objective.linear_terms()), constant, objective.is_maximize)
    return snapshot


def _columns(program: LinearProgram, prefix: str) -> Iterator[tuple[str, float, float]]:
    names = (f"{prefix}_x{j}" for j in range(program.n_columns))
    return zip(names, program.lower.tolist(), program.upper.tolist(), strict=True)


def _entries(matrix: Sparse) -> Iterator[tuple[int, int, float]]:
    entries = matrix.tocoo()
    return zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True)


def _objective(program: LinearProgram, x: list[Any]) -> tuple[list[Any], float]:
    cost, constant = program.declared_objective()
    terms = [weight * variable for variable, weight in zip(x, cost.tolist(), strict=True) if weight]
    return terms, float(constant)
