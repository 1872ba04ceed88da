"""OR-Tools: GLOP, a simplex solver, and PDLP, a first-order one."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
from google.protobuf import json_format, text_format
from ortools.glop.parameters_pb2 import GlopParameters
from ortools.linear_solver import pywraplp
from ortools.linear_solver.python import model_builder_helper as builder
from ortools.pdlp import solve_log_pb2
from ortools.pdlp.solvers_pb2 import PrimalDualHybridGradientParams
from scipy import sparse

from irl_opt.lp import (
    Deadline,
    Embedded,
    Floats,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    Sparse,
    Status,
    diagnose,
)
from irl_opt_backends.ortools_hosts import add_solver_rows, embed, last_response

STATUSES = {
    "OPTIMAL": Status.OPTIMAL,
    "INFEASIBLE": Status.INFEASIBLE,
    "UNBOUNDED": Status.UNBOUNDED,
    "DUAL_INFEASIBLE": Status.UNBOUNDED,
}


def parameters(program: LinearProgram, settings: Settings) -> Any:
    """The engine's parameter message: our settings, then the user's."""
    if settings.engine == "pdlp":
        message = PrimalDualHybridGradientParams()
        message.presolve_options.use_glop = False  # It cannot tell infeasible from unbounded.
        criteria = message.termination_criteria
        # The default norm grows with the program, and the checker goes by the largest entry.
        criteria.optimality_norm = "OPTIMALITY_NORM_L_INF"
        accuracy = criteria.simple_optimality_criteria
        accuracy.eps_optimal_absolute = 1e-11 if settings.tight else 1e-9
        accuracy.eps_optimal_relative = accuracy.eps_optimal_absolute
        # Without a limit it can iterate for ever.
        criteria.iteration_limit = 10_000_000 if settings.tight else 1_000_000
    else:
        message = GlopParameters()
        # With entries near 1e-12 it can cycle for ever. A sound solve takes far fewer pivots.
        message.max_number_of_iterations = 1000 + 100 * (program.n_rows + program.n_columns)
        if settings.tight:
            message.primal_feasibility_tolerance = message.dual_feasibility_tolerance = 1e-10
            message.use_preprocessing = False
    try:
        return json_format.ParseDict(dict(settings.options), message)
    except (json_format.ParseError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{settings.engine.upper()} does not accept an option: {cause}") from None


class OrtoolsBackend:
    def engines(self) -> tuple[str, ...]:
        return ("glop", "pdlp")

    def versions(self, engine: str) -> dict[str, str]:
        return {"ortools": version("ortools")}

    def load(self, program: LinearProgram, settings: Settings) -> "OrtoolsHandle":
        return (GlopHandle if settings.engine == "glop" else OrtoolsHandle)(program, settings)

    def embed(
        self, program: LinearProgram, into: Any, prefix: str, shared: Mapping[int, Any]
    ) -> Embedded | None:
        return embed(program.uncrossed(), into, prefix, shared)


class OrtoolsHandle:
    """The model builder, which takes whole arrays and keeps nothing between solves."""

    def __init__(self, program: LinearProgram, settings: Settings) -> None:
        self._program, self._settings = program, settings
        self._parameters = parameters(program, settings)
        self._model = _model(program)

    def solve(self, time_limit: float | None) -> RawResult:
        deadline = Deadline.after(time_limit)
        claim = self._run(time_limit)
        # OR-Tools has no word for a time limit, and GLOP stops when one more step might overrun.
        late = time_limit is not None and (deadline.remaining() or 0) < time_limit / 2
        if late and claim.status is Status.FAILED:
            return RawResult(Status.TIME_LIMIT, claim.raw_status)
        if claim.status not in (Status.INFEASIBLE, Status.UNBOUNDED):
            return claim
        # GLOP's presolve calls an unbounded program infeasible, and PDLP can do the reverse.
        return diagnose(
            self._program,
            claim,
            lambda lp, left: OrtoolsHandle(lp, self._settings)._run(left),
            deadline,
        )

    def _run(self, time_limit: float | None) -> RawResult:
        solver = builder.ModelSolverHelper(self._settings.engine)
        solver.set_solver_specific_parameters(text_format.MessageToString(self._parameters))
        if time_limit is not None:
            solver.set_time_limit_in_seconds(time_limit)
        solver.solve(self._model)
        word = solver.status().name
        if word == "INVALID_SOLVER_PARAMETERS":
            raise InputError(f"OR-Tools does not accept an option: {solver.status_string()}")
        if word == "NOT_SOLVED" and self._settings.engine == "pdlp":
            log = solve_log_pb2.SolveLog.FromString(solver.response().solver_specific_info)
            word = solve_log_pb2.TerminationReason.Name(log.termination_reason)
            word = word.removeprefix("TERMINATION_REASON_")
        status = STATUSES.get(word, Status.FAILED)
        if status is not Status.OPTIMAL:
            return RawResult(status, word)
        return RawResult(status, word, solver.variable_values(), solver.dual_values())


class GlopHandle(OrtoolsHandle):
    """Moves to `pywraplp` at the first change. That loads slower, but keeps GLOP's basis."""

    _solver: Any = None

    def set_cost(self, cost: Floats) -> None:
        solver = self._warm()
        objective = solver.Objective()
        for j in np.flatnonzero(cost != self._program.cost).tolist():
            objective.SetCoefficient(self._variables[j], float(cost[j]))
        self._program = replace(self._program, cost=cost.copy())

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        add_solver_rows(self._warm(), self._variables, matrix, lower, upper)
        self._program = self._program.with_rows(matrix, lower, upper)

    def _warm(self) -> Any:
        if self._solver is None:
            self._solver = pywraplp.Solver.CreateSolver("GLOP")
            self._solver.LoadModelFromProto(builder.to_mpmodel_proto(self._model))
            self._variables = self._solver.variables()
            # Presolve makes another program each time, which the last basis does not fit.
            message = GlopParameters(use_preprocessing=False)
            message.MergeFrom(self._parameters)
            self._solver.SetSolverSpecificParametersAsString(text_format.MessageToString(message))
        return self._solver

    def _run(self, time_limit: float | None) -> RawResult:
        if self._solver is None:
            return super()._run(time_limit)
        # Whole milliseconds, and 0 for no limit.
        self._solver.SetTimeLimit(0 if time_limit is None else int(min(time_limit, 1e9) * 1000) + 1)
        self._solver.Solve()
        word, response = last_response(self._solver)
        status = STATUSES.get(word, Status.FAILED)
        if status is not Status.OPTIMAL:
            return RawResult(status, word)
        return RawResult(
            status, word, np.array(response.variable_value), np.array(response.dual_value)
        )


def _model(program: LinearProgram) -> Any:
    program = program.uncrossed()
    vectors = program.lower, program.upper, program.cost, program.row_lower, program.row_upper
    model = builder.ModelBuilderHelper()
    # Copies, because it refuses read-only arrays.
    matrix = sparse.csr_matrix(program.matrix, copy=True)
    model.fill_model_from_sparse_data(*map(np.array, vectors), matrix)
    return model
