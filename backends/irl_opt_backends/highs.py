"""HiGHS, directly through highspy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import highspy
import numpy as np

from irl_opt.lp import (
    Floats,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    SolverError,
    Sparse,
    Status,
)

STATUSES = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnbounded: Status.UNBOUNDED,
    highspy.HighsModelStatus.kTimeLimit: Status.TIME_LIMIT,
}
NEARLY_FEASIBLE = 1e-6


def highs_options(tight: bool) -> dict[str, Any]:
    """Our settings for HiGHS, through whichever library it runs."""
    # By default HiGHS drops entries below 1e-9, which a discount near 1 makes matter.
    options: dict[str, Any] = {"small_matrix_value": 1e-12}
    if tight:
        options |= {
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "presolve": "off",
        }
    return options


def set_options(highs: Any, options: Mapping[str, Any]) -> None:
    """Set each option, and raise `InputError` for one that HiGHS refuses."""
    for name, value in options.items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise InputError(f"HiGHS does not accept the option {name}={value!r}")


@contextmanager
def own_threads(options: Mapping[str, Any]) -> Iterator[None]:
    """Let a run have the `threads` that it asks for. HiGHS keeps those of its first run."""
    if "threads" not in options:
        yield
        return
    highspy.Highs.resetGlobalScheduler(True)
    try:
        yield
    finally:
        highspy.Highs.resetGlobalScheduler(True)


class HighsBackend:
    """Simplex, which keeps its basis between solves, or interior point with crossover."""

    def engines(self) -> tuple[str, ...]:
        return ("simplex", "ipm")

    def versions(self, engine: str) -> dict[str, str]:
        return {"highspy": version("highspy")}

    def load(self, program: LinearProgram, settings: Settings) -> "HighsHandle":
        return HighsHandle(program, settings)


class HighsHandle:
    """One program in HiGHS, which keeps its basis across changes."""

    def __init__(self, program: LinearProgram, settings: Settings) -> None:
        self._highs = highspy.Highs()
        self._options = settings.options
        ours = {"output_flag": False, "solver": settings.engine, **highs_options(settings.tight)}
        set_options(self._highs, {**ours, **settings.options})
        self._own_limit = self._highs.getOptions().time_limit
        _check(self._highs.addVars(program.n_columns, program.lower, program.upper))
        self.set_cost(program.cost)
        self.add_rows(program.matrix, program.row_lower, program.row_upper)

    def set_cost(self, cost: Floats) -> None:
        _check(self._highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost))

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        _check(self._highs.addRows(len(lower), lower, upper, *entries))

    def solve(self, time_limit: float | None) -> RawResult:
        highs = self._highs
        # The limit counts across the runs of one instance.
        limit = min(self._own_limit, np.inf if time_limit is None else time_limit)
        highs.setOptionValue("time_limit", highs.getRunTime() + limit)
        with own_threads(self._options):
            highs.run()
        raw = highs.getModelStatus()
        if raw == highspy.HighsModelStatus.kMemoryLimit:
            raise MemoryError
        status, word = STATUSES.get(raw, Status.FAILED), highs.modelStatusToString(raw)
        # On a very thin set it may end at a feasible point whose optimality it cannot confirm. Rows
        # on demand can go on from there, and our own check has the last word.
        unsure = raw == highspy.HighsModelStatus.kUnknown
        if unsure and 0 <= highs.getInfo().max_primal_infeasibility < NEARLY_FEASIBLE:
            status = Status.OPTIMAL
        if status is not Status.OPTIMAL:
            return RawResult(status, word)
        solution = highs.getSolution()
        return RawResult(status, word, np.array(solution.col_value), np.array(solution.row_dual))


def _check(status: Any) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS refused the program; a coefficient may be too large")
