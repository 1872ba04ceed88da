"""One solver's go at a problem, with what it claimed kept apart from what was verified."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from irl_opt.arrays import Floats
from irl_opt.compiler.compilation import Compilation
from irl_opt.compiler.duals import decode_duals
from irl_opt.deadline import Deadline
from irl_opt.errors import SolverError
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point
from irl_opt.language.sources import TOLERANCE
from irl_opt.language.units import SMALL, finer_unit
from irl_opt.lp.residuals import Residuals, residuals
from irl_opt.lp.result import RawResult, Status
from irl_opt.lp.session import CrashError, Session
from irl_opt.solving.routes import Route
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import Certificate, certify_point
from irl_opt.verify.claims import objective_at, violations

MOST_ROUNDS = 500


@dataclass(frozen=True, eq=False)
class Attempt:
    route: Route
    status: Status
    raw_status: str
    timings: dict[str, float]
    failure: str = ""
    """Why there is no solution."""
    crashed: bool = False
    solution: Solution | None = None
    # These describe a claimed optimum, whether or not it passed.
    point: Point | None = None
    objective: float | None = None
    certificate: Certificate | None = None
    residuals: Residuals | None = None
    """At unit scale."""


def attempt(problem: Declaration, route: Route, deadline: Deadline) -> Attempt:
    """Compile, solve and check, at a finer scale again if the answer turns out tiny."""
    run = Run(problem, route)
    result = run.solve(deadline)
    while result.point is not None:
        size = objective_at(problem.objective, result.point)[1] if result.failure else np.inf
        if unit := finer_unit(problem, result.point):
            run = Run(problem, route, unit)
        elif size < SMALL * run.cost_unit:
            # One huge cost, on a column that stays at 0, hid the others from the solver.
            run = Run(problem, route, result.point.unit, cost_unit=size)
        else:
            break
        spent, result = result.timings, run.solve(deadline)
        result.timings.update(summed(spent, result.timings))
    return result


def summed(*timings: Mapping[str, float]) -> dict[str, float]:
    """Seconds by stage, over several solves."""
    return {stage: sum(each.get(stage, 0.0) for each in timings) for stage in timings[-1]}


class Run:
    """A problem loaded into a solver, which can then be asked for other linear objectives."""

    def __init__(
        self,
        problem: Declaration,
        route: Route,
        unit: float | None = None,
        cost_unit: float | None = None,
    ) -> None:
        start = time.perf_counter()
        self.problem, self._route = problem, route
        self._compilation = compilation = Compilation(problem, route.form, unit)
        self.cost_unit = cost_unit or compilation.cost_unit(compilation.program.cost)
        self._session = Session(
            compilation.scaled(self.cost_unit), route.solver, route.options, tight=route.tight
        )
        self._seconds = {"compile": time.perf_counter() - start}

    def set_objective(self, objective: Expression, *, maximize: bool) -> None:
        """Replace the objective by one over columns that the program already has."""
        compilation = self._compilation
        self.problem = compilation.problem = self.problem.with_objective(
            objective, maximize=maximize
        )
        affine = compilation.existing(objective) * (-1.0 if maximize else 1.0)
        cost = affine.padded(compilation.layout.n_columns).toarray()[0]
        self.cost_unit = unit = compilation.cost_unit(cost)
        self._session.set_cost(
            cost * compilation.layout.column_units / unit, affine.constant[0] / unit
        )
        self._seconds = {"compile": 0.0}
        self._session.seconds = dict.fromkeys(self._session.seconds, 0.0)

    def solve(self, deadline: Deadline) -> Attempt:
        crashed = False
        try:
            raw = self._solve_adding_rows(deadline)
        except SolverError as error:
            raw, crashed = RawResult(Status.FAILED, str(error)), isinstance(error, CrashError)
        timings = {**self._seconds, **self._session.seconds, "check": 0.0}
        result = Attempt(self._route, raw.status, raw.raw_status, timings, crashed=crashed)
        if raw.status is not Status.OPTIMAL or raw.x is None or raw.duals is None:
            result = replace(result, failure=f"{raw.status.value} ({raw.raw_status})")
        else:
            start = time.perf_counter()
            result = self._check(result, np.asarray(raw.x, float), np.array(raw.duals, float))
            timings["check"] = time.perf_counter() - start
        timings["total"] = sum(timings.values())
        return result

    def _solve_adding_rows(self, deadline: Deadline) -> RawResult:
        for _ in range(MOST_ROUNDS):
            raw = self._session.solve(deadline)
            if raw.status is not Status.OPTIMAL or raw.x is None:
                return raw
            start = time.perf_counter()
            rows = self._compilation.missing_rows(raw.x * self._compilation.layout.column_units)
            self._seconds["compile"] += time.perf_counter() - start
            if rows is None:
                return raw
            self._session.add_rows(rows.matrix, rows.row_lower, rows.row_upper)
        return RawResult(Status.FAILED, f"rows were still missing after {MOST_ROUNDS} rounds")

    def _check(self, result: Attempt, x: Floats, duals: Floats) -> Attempt:
        compilation, program, problem = self._compilation, self._session.program, self.problem
        layout = compilation.layout
        point = compilation.decode(x * layout.column_units)
        for repair in compilation.repairs:
            repair(duals, program.reduced_costs(duals))
        measured = residuals(program, x, duals)

        # A program that lacks rows is a relaxation, so its bound holds for the whole problem too.
        objective, size = objective_at(problem.objective, point)
        bound = measured.bound * self.cost_unit * (-1.0 if problem.maximizing else 1.0)
        gap = 0.0 if problem.objective is None else abs(objective - bound) / size
        certificate = replace(certify_point(point), gap=gap)
        result = replace(
            result, point=point, objective=objective, certificate=certificate, residuals=measured
        )
        failures = violations(problem, point)
        if gap > TOLERANCE:
            failures.append(f"the objective is {objective:.9g}, but the duals allow {bound:.9g}")
        if failures:
            return replace(result, failure=f"its answer failed the check: {'; '.join(failures)}")
        prices = decode_duals(
            compilation,
            duals * self.cost_unit / layout.row_units(),
            program.reduced_costs(duals) * self.cost_unit / layout.column_units,
        )
        name = self._route.solver.name
        solution = Solution(problem, objective, name, certificate, result.timings, prices, point)
        return replace(result, solution=solution)
