"""One program on one solver, solved again as its objective or its rows change."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from irl_opt.arrays import Floats, Sparse
from irl_opt.deadline import Deadline
from irl_opt.errors import IrlError, SolverError
from irl_opt.lp.backend import Handle, Settings, WarmHandle
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.registry import Solver
from irl_opt.lp.result import RawResult, Status

T = TypeVar("T")


class CrashError(SolverError):
    """A library raised an exception of its own."""


class Session:
    """Keeps the library's state where the backend can, and loads afresh where it cannot."""

    def __init__(
        self,
        program: LinearProgram,
        solver: Solver,
        options: Mapping[str, Any] | None = None,
        *,
        tight: bool = False,
    ) -> None:
        self.program = program
        self.solver = solver
        self.seconds = {"transfer": 0.0, "solve": 0.0}
        self._settings = Settings(solver.engine, dict(options or {}), tight)
        self._handle: Handle | None = None

    def set_cost(self, cost: Floats, offset: float = 0.0) -> None:
        """Replace the objective."""
        self.program = replace(self.program, cost=cost, offset=offset)
        if isinstance(self._handle, WarmHandle):
            self._call("transfer", self._handle.set_cost, cost)
        else:
            self._handle = None

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        """Append rows."""
        self.program = self.program.with_rows(matrix, lower, upper)
        if isinstance(self._handle, WarmHandle):
            self._call("transfer", self._handle.add_rows, matrix, lower, upper)
        else:
            self._handle = None

    def solve(self, deadline: Deadline) -> RawResult:
        """The solver's claim. An optimum comes with finite `x` and `duals` of the right size."""
        if self._handle is None:
            load = self.solver.backend.load
            self._handle = self._call("transfer", load, self.program, self._settings)
        remaining = deadline.remaining()
        if remaining == 0:
            return RawResult(Status.TIME_LIMIT, "no time left")
        result = self._call("solve", self._handle.solve, remaining)
        sizes = ((result.x, self.program.n_columns), (result.duals, self.program.n_rows))
        if result.status is Status.OPTIMAL and not all(
            v is not None and np.shape(v) == (n,) and np.isfinite(v).all() for v, n in sizes
        ):
            return RawResult(Status.FAILED, f"{result.raw_status}, but values or duals are missing")
        return result

    def _call(self, stage: str, function: Callable[..., T], *arguments: Any) -> T:
        start = time.perf_counter()
        try:
            return function(*arguments)
        except IrlError:
            raise
        except Exception as error:
            message = f"{self.solver.name} crashed: {type(error).__name__}: {error}"
            raise CrashError(message) from error
        finally:
            self.seconds[stage] += time.perf_counter() - start
