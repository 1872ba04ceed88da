"""A program inside a Pyomo model or block."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.expr import LinearExpression, MonomialTermExpression, identify_variables
from pyomo.repn import generate_standard_repn

from irl_opt.lp import (
    UNSOLVED,
    Embedded,
    EmbeddedScalars,
    Floats,
    InputError,
    LinearProgram,
    unshareable,
)
from irl_opt_backends.host_check import Column, Snapshot, no_solution, stale, stopped_early

# Pyomo's three solver interfaces each have their own words for why a solve ended.
OPTIMAL = {"optimal", "globallyOptimal", "locallyOptimal", "convergenceCriteriaSatisfied"}
STOPPED = {
    "feasible",
    "maxTimeLimit",
    "maxIterations",
    "maxEvaluations",
    "iterationLimit",
    "minFunctionValue",
    "objectiveLimit",
    "userInterrupt",
    "resourceInterrupt",
    "interrupted",
    # A gap or a count of solutions in SCIP, CBC and Gurobi. With no values they mean a failure.
    "other",
    "unknown",
}
UNDERSTOOD = {
    pyo.Block,
    pyo.Constraint,
    pyo.Objective,
    pyo.Var,
    pyo.Param,
    pyo.Set,
    pyo.RangeSet,
    pyo.SetOf,
    pyo.Expression,
    pyo.Suffix,
}
"""Any other component, such as a disjunction, may forbid a point that the rows allow."""


class PyomoHost:
    """Embeds in Pyomo. It solves nothing, so it is no backend."""

    def embed(
        self, program: LinearProgram, into: Any, prefix: str, shared: Mapping[int, Any]
    ) -> Embedded | None:
        """Add a block called `prefix`, with the variables `x` and constraints `rows` and `ties`."""
        if not isinstance(into, BlockData):
            return None
        if not into.parent_component().is_constructed():
            raise InputError(
                "cannot embed in an abstract model, or a block that is in no model yet; "
                "give a ConcreteModel, one of its blocks, or the result of create_instance()"
            )
        for column, value in shared.items():
            if not _is_linear_in(into.model(), value):
                raise unshareable(program, column, value)
        name, number = prefix, 1
        while hasattr(into, name):
            number += 1
            name = f"{prefix}_{number}"
        block = _block(program.uncrossed(), shared)
        into.add_component(name, block)
        x = list(block.x.values())
        idle = np.clip(0.0, program.lower, program.upper)

        def read(result: Any) -> Floats:
            _confirm(block, result)
            values = np.array([variable.value for variable in x], dtype=np.float64)
            return np.where(np.isnan(values), idle, values)

        cost, constant = program.declared_objective()
        used = np.flatnonzero(cost)
        objective = _sum(x, used.tolist(), cost[used].tolist()) + float(constant)
        variables = [shared.get(j, variable) for j, variable in enumerate(x)]
        rows = [*block.rows.values(), *block.ties.values()]
        return EmbeddedScalars(variables, objective, rows, read)


def _block(program: LinearProgram, shared: Mapping[int, Any]) -> Any:
    block = pyo.Block(concrete=True)
    bounds = list(zip(_sides(program.lower), _sides(program.upper), strict=True))
    block.x = pyo.Var(range(program.n_columns), bounds=lambda _, j: bounds[j])
    x, matrix = list(block.x.values()), program.matrix
    starts, columns, weights = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    lower, upper = _sides(program.row_lower), _sides(program.row_upper)

    def row(_: Any, i: int) -> Any:
        if lower[i] is None and upper[i] is None:
            return pyo.Constraint.Skip
        entries = slice(starts[i], starts[i + 1])
        body = _sum(x, columns[entries], weights[entries])
        return body == lower[i] if lower[i] == upper[i] else (lower[i], body, upper[i])

    block.rows = pyo.Constraint(range(program.n_rows), rule=row)
    block.ties = pyo.Constraint(list(map(int, shared)), rule=lambda _, j: x[j] == shared[j])
    return block


def _sides(bounds: Floats) -> list[float | None]:
    return [None if math.isinf(bound) else bound for bound in bounds.tolist()]


def _sum(x: list[Any], columns: list[int], weights: list[float]) -> Any:
    """A linear expression. Pyomo refuses a constraint that names no variable."""
    terms = zip(columns or [0], weights or [0.0], strict=True)
    return LinearExpression([MonomialTermExpression((weight, x[j])) for j, weight in terms])


def _is_linear_in(model: Any, value: Any) -> bool:
    if isinstance(value, Real):
        return math.isfinite(value)
    if not hasattr(value, "polynomial_degree") or not value.is_numeric_type():
        return False
    try:
        form = generate_standard_repn(value)
    except ValueError:  # A parameter or a fixed variable has no value.
        return False
    ours = all(variable.model() is model for variable in identify_variables(value))
    return bool(
        ours and form.is_linear() and np.isfinite([form.constant, *form.linear_coefs]).all()
    )


def _confirm(block: Any, result: Any) -> None:
    """Raise unless the values in the model that holds `block` are an answer to it."""
    word = _termination(result)
    if word is not None and word not in OPTIMAL | STOPPED:
        raise no_solution(f"Pyomo says {word}")
    if all(variable.value is None for variable in block.x.values()):
        if word in STOPPED:
            raise no_solution(f"Pyomo says {word}, and no values were loaded")
        raise InputError(f"{UNSOLVED}, and load its solution")
    # The user solved the outermost block that is active and has one objective.
    model = block
    while (outer := model.parent_block()) is not None and outer.active:
        if len(_active(outer, pyo.Objective)) > 1:
            break
        model = outer
    if model is block and not block.active:
        raise stale(f"{block.name} is not active")
    snapshot = _snapshot(model)
    if word in STOPPED and not snapshot.has_integers:
        raise stopped_early(f"Pyomo says {word}")
    ends = _objective_and_bound(result)
    # An incumbent may be improved up to the solver's bound. GLPK gives none, but calls a point
    # feasible only if it solves the LP of its integers.
    bounded = word not in STOPPED or word == "feasible" or ends is not None
    optimal = bounded and model.collect_ctypes(active=True) <= UNDERSTOOD
    if fault := snapshot.fault(optimal=optimal, gap=0.0 if ends is None else float(np.ptp(ends))):
        raise stale(fault)
    # CBC reports a maximum with either sign, depending on its version.
    reported = _loaded_objectives(block.model()) if ends is None else [*ends, *-ends]
    if word in STOPPED and reported and not any(map(snapshot.has_objective_value, reported)):
        raise stale("its objective is not the one that was solved")


def _loaded_objectives(model: Any) -> list[float]:
    """The objective in the solution that was loaded last, which Pyomo keeps only in private."""
    loaded = getattr(getattr(model, "solutions", None), "solutions", [])[-1:]
    entries = (getattr(solution, "_entry", {}).get("objective", {}) for solution in loaded)
    return [x["Value"] for entry in entries for _, x in entry.values() if "Value" in x]


def _termination(result: Any) -> str | None:
    if result is None:
        return None
    try:
        ending = result if hasattr(result, "termination_condition") else result.solver
        return str(ending.termination_condition.name)
    except AttributeError:
        raise InputError(
            f"pass what the Pyomo solver's solve returned, not a {type(result).__name__}"
        ) from None


def _objective_and_bound(result: Any) -> Floats | None:
    """The objective that the solver reached and its bound, in any order, where it gives them."""
    for owner, names in (
        (result, ("incumbent_objective", "objective_bound")),
        (result, ("best_feasible_objective", "best_objective_bound")),
        (getattr(result, "problem", None), ("lower_bound", "upper_bound")),
        (getattr(result, "solver", None), ("primal_bound", "dual_bound")),
    ):
        ends = np.array([getattr(owner, name, None) for name in names], dtype=np.float64)
        if np.isfinite(ends).all():
            return ends
    return None


def _active(block: Any, kind: type) -> list[Any]:
    return list(block.component_data_objects(kind, active=True))


def _snapshot(model: Any) -> Snapshot:
    snapshot = Snapshot()
    columns: dict[int, Column] = {}

    def column(variable: Any) -> Column:
        if (key := id(variable)) not in columns:
            whole = not variable.is_continuous()
            lower, upper = variable.bounds
            columns[key] = Column(key, variable.name, variable.value, lower, upper, whole)
        return columns[key]

    def linear(expression: Any) -> tuple[list[tuple[Column, float]], float]:
        """The terms and the constant. What is not linear counts as a constant, at its value."""
        form = generate_standard_repn(expression, quadratic=False)
        terms = list(zip(map(column, form.linear_vars), form.linear_coefs, strict=True))
        if form.nonlinear_expr is None:
            return terms, form.constant
        snapshot.hold(map(column, form.nonlinear_vars))
        return terms, form.constant + pyo.value(form.nonlinear_expr)

    for row in _active(model, pyo.Constraint):
        terms, constant = linear(row.body)
        lower, upper = row.lb, row.ub
        snapshot.add_row(
            row.name,
            terms,
            -math.inf if lower is None else lower - constant,
            math.inf if upper is None else upper - constant,
        )
    for objective in _active(model, pyo.Objective):
        snapshot.set_objective(*linear(objective.expr), not objective.is_minimizing())
    return snapshot
