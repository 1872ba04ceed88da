"""Compiling a problem for one solver, solving it, and checking the answer."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from irl_opt.compiler.compilation import Compilation
from irl_opt.compiler.duals import decode_duals
from irl_opt.compiler.forms import OnDemandForm, has_few_weights
from irl_opt.errors import SolverError
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point
from irl_opt.language.units import Units
from irl_opt.lp.duality import (
    DISTANT_BOUND,
    balanced_duals,
    lower_bound,
    usable_duals,
)
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.proofs import improving_ray
from irl_opt.lp.residuals import residuals
from irl_opt.lp.result import RawResult, Status
from irl_opt.lp.session import CrashError, Session
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import CONSTANT_SHARE, FEASIBILITY_TOL, ROUNDING, TOLERANCE
from irl_opt.solving.attempt import Attempt, summed
from irl_opt.solving.polish import polished
from irl_opt.solving.routes import Route
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import certify_point
from irl_opt.verify.claims import objective_at, violations

MAX_ROUNDS = 500
"""Of adding rows on demand."""
MAX_SOLVES = 3
"""From one start on one route: the first, and the corrections to it."""


def attempt(problem: Declaration, route: Route) -> Attempt:
    """Compile, solve and check. An answer that is too rough is corrected in its own units."""
    spent: dict[str, float] = {}
    for units in Units(problem).starts():
        run = Run(problem, route, units)
        for left in reversed(range(MAX_SOLVES)):
            result = run.solve()
            result.timings.update(spent := summed(spent, result.timings))
            if result.solution or result.status is Status.TIME_LIMIT:
                return result
            if not left or (correction := run.correction(result)) is None:
                break
            run = correction
    return result


def _only_just_fails(point: Point) -> bool:
    """Whether the policy is not optimal, but would be within the tolerance of the reward's unit."""
    certificate = certify_point(point)
    worst = certificate.worst_advantage or 0.0
    return certificate.policy_optimal is False and worst <= TOLERANCE * point.unit


class Run:
    """A problem loaded into a solver, which can then be asked for other linear objectives."""

    def __init__(
        self,
        problem: Declaration,
        route: Route,
        scale: Point | None = None,
        objective_size: float = np.inf,
        near: Floats | None = None,
    ) -> None:
        """A correction solves for the change from the columns `near`."""
        start = time.perf_counter()
        self.problem, self._route = problem, route
        self._compilation = compilation = Compilation(problem, route.form, scale)
        largest_cost = compilation.cost_unit(compilation.program.cost)
        # One huge cost, on a column that stays at 0, hides the others from the solver.
        has_huge_cost = largest_cost > SCALE_GAP * objective_size
        self.cost_unit = objective_size if has_huge_cost else largest_cost
        self._program = compilation.scaled(self.cost_unit)
        self._near = None if near is None else near / compilation.layout.column_units
        self._load(zoom=1.0)
        self._seconds = {"compile": time.perf_counter() - start}
        self._x = np.zeros(0)
        """The last answer, in the user's units."""
        self.has_ray = False
        """Whether the objective is shown to improve along a direction that no row at all stops."""

    def _load(self, zoom: float) -> None:
        """Give the solver the program, with a correction's change magnified `zoom` times."""
        route, self._zoom = self._route, zoom
        program = self._shifted(self._program)
        self._session = Session(program, route.solver, route.options, tight=route.tight)

    def correction(self, result: Attempt) -> Run | None:
        """A run that solves for the change from a failed answer, in that answer's own units.

        If the units were right and the policy only just fails, the change is magnified instead.
        """
        if (point := result.point) is None:
            return None
        size = objective_at(self.problem.objective, point)[1]
        run = Run(self.problem, self._route, point, size, self._x)
        if largest(np.log10(run._units() / self._units())) > 1:
            return run
        if not _only_just_fails(point):
            return None
        run._load(self._zoom * SCALE_GAP)
        return run

    def _units(self) -> Floats:
        """The units of the cost, of the columns and of the margins."""
        compilation = self._compilation
        margins = (block.sizes.net.ravel() for block in compilation.margin_blocks.values())
        return np.concatenate([[self.cost_unit], compilation.layout.column_units, *margins])

    def _shifted(self, program: LinearProgram) -> LinearProgram:
        if self._near is None:
            return program
        columns, rows = (np.full(n, 1 / self._zoom) for n in (program.n_columns, program.n_rows))
        return program.scaled(columns, rows, 1 / self._zoom).around(self._near * self._zoom)

    def set_objective(self, objective: Expression, *, maximize: bool) -> None:
        """Replace the objective by one over columns that the program already has."""
        compilation = self._compilation
        self.problem = compilation.problem = self.problem.with_objective(
            objective, maximize=maximize
        )
        affine = compilation.existing(objective) * (-1.0 if maximize else 1.0)
        cost = affine.padded(compilation.layout.n_columns).toarray()[0]
        self.cost_unit = unit = compilation.cost_unit(cost)
        cost, offset = cost * compilation.layout.column_units / unit, affine.constant[0] / unit
        self._program = replace(self._program, cost=cost, offset=offset)
        self._session.set_cost(cost, offset)
        self._seconds, self.has_ray = {"compile": 0.0}, False
        self._session.seconds = dict.fromkeys(self._session.seconds, 0.0)

    def solve(self) -> Attempt:
        """Solve the program, and check the answer."""
        crashed = False
        try:
            raw = self._solve_adding_rows()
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

    def _solve_adding_rows(self) -> RawResult:
        for _ in range(MAX_ROUNDS):
            raw = self._session.solve()
            start, rows = time.perf_counter(), None
            if raw.status is Status.OPTIMAL and raw.x is not None:
                x = raw.x if self._near is None else raw.x / self._zoom + self._near
                raw, self._x = replace(raw, x=x), x * self._compilation.layout.column_units
                rows = self._compilation.missing_rows(self._x, FEASIBILITY_TOL / self._zoom)
            elif raw.status is Status.UNBOUNDED and self._route.form is OnDemandForm:
                rows = self._rows_against_a_ray()
            self._seconds["compile"] += time.perf_counter() - start
            if rows is None:
                return raw
            given = self._shifted(rows)
            self._session.add_rows(given.matrix, given.row_lower, given.row_upper)
            if self._near is None:
                self._program = self._session.program
            else:
                self._program = self._program.with_rows(rows.matrix, rows.row_lower, rows.row_upper)
        return RawResult(Status.FAILED, f"rows were still missing after {MAX_ROUNDS} rounds")

    def _rows_against_a_ray(self) -> LinearProgram | None:
        """Missing rows that stop a direction in which the present program is unbounded."""
        if (ray := improving_ray(self._program, local=False)) is None:
            return None
        # This far along it no constant counts, and any slope beyond rounding violates its row.
        far = ray * self._compilation.layout.column_units / ROUNDING
        rows = self._compilation.missing_rows(far, 1.0)
        self.has_ray = rows is None
        return rows

    def _check(self, result: Attempt, x: Floats, duals: Floats) -> Attempt:
        compilation, program, problem = self._compilation, self._program, self.problem
        layout, measured = compilation.layout, residuals(program, x, duals)
        duals = balanced_duals(program, x, usable_duals(program, x, duals), layout.auxiliary)
        for repair in compilation.repairs:
            repair(duals, program.reduced_costs(duals))

        for point in compilation.candidates(self._x):
            objective, gap, failures = self._judged(point, x, duals)
            if not failures:
                break
        if failures and gap <= TOLERANCE and (better := self._polished(point)):
            point, (objective, gap, failures) = better, self._judged(better, x, duals)
        certificate = certify_point(point, gap)
        result = replace(
            result, point=point, objective=objective, certificate=certificate, residuals=measured
        )
        if failures:
            return replace(result, failure=f"its answer failed the check: {'; '.join(failures)}")
        prices = decode_duals(
            compilation,
            duals * self.cost_unit / layout.row_units,
            program.reduced_costs(duals) * self.cost_unit / layout.column_units,
        )
        name = self._route.solver.name
        solution = Solution(problem, objective, name, certificate, result.timings, prices, point)
        return replace(result, solution=solution)

    def _judged(self, point: Point, x: Floats, duals: Floats) -> tuple[float, float, list[str]]:
        """A candidate's objective, its relative gap to the duals' bound, and what it fails."""
        objective, size = objective_at(self.problem.objective, point)
        if point.varying is not point:
            size += CONSTANT_SHARE * self._constants_priced(duals)
        failures, gap = violations(self.problem, point), 0.0
        if self.problem.objective is not None:
            bound = self._bound(x, duals, objective, size)
            if (gap := abs(objective - bound) / size) > TOLERANCE:
                allowed = f"allow {bound:.9g}" if np.isfinite(bound) else "prove no bound"
                failures.append(f"the objective is {objective:.9g}, but the duals {allowed}")
        return objective, gap, failures

    def _polished(self, point: Point) -> Point | None:
        """One more candidate, if the point's few weights only just fail and can be mended."""
        few = all(map(has_few_weights, self.problem.scope.sources))
        return polished(self.problem, point) if few and _only_just_fails(point) else None

    def _constants_priced(self, duals: Floats) -> float:
        """What the rows' huge constants add to the dual bound, in absolute value."""
        program = self._program
        sides = np.abs(np.where(duals > 0, program.row_lower, program.row_upper))
        huge = (sides > DISTANT_BOUND) & np.isfinite(sides)
        return self.cost_unit * float(np.abs(duals[huge]) @ sides[huge])

    def _bound(self, x: Floats, duals: Floats, objective: float, size: float) -> float:
        """The best objective that the duals leave possible, in the declared sense and units."""
        # A program that lacks rows is a relaxation, so its bound holds for the whole problem too.
        unit = -self.cost_unit if self.problem.maximizing else self.cost_unit
        enough = objective / unit - TOLERANCE / 10 * size / self.cost_unit
        return unit * lower_bound(self._program, x, duals, enough, self._compilation.layout.reach)
