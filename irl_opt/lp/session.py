"""One program on one solver, solved again as its objective or its rows change.

A program that needs more memory than the process may have is refused. One whose solve could
overrun its time limit, or exhaust the memory after all, runs in a worker. The rest run here.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from irl_opt.errors import IrlError, SolverError, TooLargeError
from irl_opt.lp.backend import Handle, Settings, WarmHandle
from irl_opt.lp.footprint import TOLERATED_OVERRUN, Footprint, factorising
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.registry import Solver
from irl_opt.lp.remote import RemoteHandle
from irl_opt.lp.result import RawResult, Status
from irl_opt.numerics.arrays import Floats, Sparse
from irl_opt.runtime.call import current_call
from irl_opt.runtime.memory import NEGLIGIBLE, has_room, require_memory
from irl_opt.runtime.worker import LostWorkerError, OverrunError, UnsendableError, in_worker

FEW_NONZEROS = 3000
"""Non-zeros, below which no footprint is estimated."""
MEMORY_MARGIN = 4.0
"""How many times too low an estimate may be. Some libraries abort when an allocation fails."""
THREADS = 400e6
"""Bytes of address space that a library's threads may reserve."""
OUT_OF_MEMORY = re.compile(r"MemoryError|bad_alloc|memory allocation|allocate memory|code -9\b")
"""How Python, C++, Rust, the C library and the kernel end a process that has no memory left."""
WAY_OUT = (
    "Describe the reward by features, far fewer than the states, and leave the solver to 'auto'; "
    "or use fewer states or more memory. The solvers 'highs' and 'ortools:pdlp' need less memory, "
    "but can take far longer"
)


class CrashError(SolverError):
    """A library raised an exception of its own, or ended its process."""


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
        self._handle: Handle | RemoteHandle | None = None

    def set_cost(self, cost: Floats, offset: float = 0.0) -> None:
        """Replace the objective."""
        self.program = replace(self.program, cost=cost, offset=offset)
        self._change("set_cost", cost)

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        """Append rows."""
        self.program = self.program.with_rows(matrix, lower, upper)
        self._change("add_rows", matrix, lower, upper)

    def solve(self) -> RawResult:
        """The solver's claim. An optimum comes with finite `x` and `duals` of the right size.

        Too little memory is a `TooLargeError`, and a library's own exception is a `CrashError`.
        """
        try:
            result = self._solve()
        except OverrunError as error:
            return RawResult(Status.TIME_LIMIT, str(error))
        sizes = ((result.x, self.program.n_columns), (result.duals, self.program.n_rows))
        if result.status is Status.OPTIMAL and not all(
            v is not None and np.shape(v) == (n,) and np.isfinite(v).all() for v, n in sizes
        ):
            return RawResult(Status.FAILED, f"{result.raw_status}, but values or duals are missing")
        return result

    def _solve(self) -> RawResult:
        deadline = current_call().deadline
        if self._handle is None and not deadline.passed:
            with self._stage("transfer"):
                self._handle = self._load(timed=deadline.end is not None)
        remaining = deadline.remaining()
        if self._handle is None or remaining == 0:
            return RawResult(Status.TIME_LIMIT, "no time left")
        with self._stage("solve"):
            if isinstance(self._handle, RemoteHandle):
                return self._handle.solve()
            return self._handle.solve(remaining)

    def _load(self, *, timed: bool) -> Handle | RemoteHandle:
        backend, footprint = self.solver.backend, self._footprint(timed)
        require_memory(footprint.memory, "the factorisation")
        must_stop = timed or footprint.takes_ctrl_c
        may_overrun = must_stop and footprint.overrun > TOLERATED_OVERRUN
        may_abort = footprint.memory > NEGLIGIBLE and not has_room(
            MEMORY_MARGIN * footprint.memory + THREADS
        )
        if (may_overrun or may_abort) and not in_worker():
            # A backend whose class is defined in a script or a notebook can run only here.
            with suppress(UnsendableError):
                return RemoteHandle(backend, self.program, self._settings)
        return backend.load(self.program, self._settings)

    def _footprint(self, timed: bool) -> Footprint:
        if self.program.matrix.nnz < FEW_NONZEROS:
            return Footprint()
        settings = replace(self._settings, timed=timed)
        if estimate := getattr(self.solver.backend, "footprint", None):
            footprint: Footprint = estimate(self.program, settings)
            return footprint
        # Even a simplex method factorises its basis between two looks at the clock.
        return factorising(self.program) if settings.timed else Footprint()

    def _change(self, method: str, *arguments: Any) -> None:
        handle = self._handle
        if isinstance(handle, WarmHandle):
            with self._stage("transfer"):
                getattr(handle, method)(*arguments)
        elif not (isinstance(handle, RemoteHandle) and handle.change(method, *arguments)):
            self._handle = None

    @contextmanager
    def _stage(self, stage: str) -> Iterator[None]:
        """Time a call of the backend, and turn what goes wrong in it into one of our errors."""
        start, name = time.perf_counter(), self.solver.name
        try:
            yield
        except TooLargeError as error:
            raise self._too_large(str(error)) from None
        except BaseException as error:
            if isinstance(self._handle, RemoteHandle):
                self._handle = None  # Its worker may be gone.
            lost = isinstance(error, LostWorkerError) and not isinstance(error, OverrunError)
            if isinstance(error, MemoryError) or (lost and OUT_OF_MEMORY.search(str(error))):
                raise self._too_large("it ran out of memory") from error
            if lost or (isinstance(error, Exception) and not isinstance(error, IrlError)):
                raise CrashError(f"{name} crashed: {type(error).__name__}: {error}") from error
            raise
        finally:
            self.seconds[stage] += time.perf_counter() - start

    def _too_large(self, cause: str) -> TooLargeError:
        subject = f"a program of {self.program.size} is too large for {self.solver.name}"
        return TooLargeError(f"{subject}: {cause}. {WAY_OUT}")
