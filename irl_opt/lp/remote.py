"""A backend's handle in a worker process, where a solve can be stopped and can crash safely."""

import weakref
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from irl_opt.lp.backend import Backend, Handle, Settings, WarmHandle
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.result import RawResult, Status
from irl_opt.runtime.call import call_context, current_call
from irl_opt.runtime.deadline import Deadline
from irl_opt.runtime.progress import Step
from irl_opt.runtime.worker import Worker, tell_parent

GRACE = 0.25
"""Seconds past the limit, for an answer that is on its way."""

_idle: list[Worker] = []
"""In the parent: a worker whose handle is gone, kept so that a loop of LPs starts only one."""
_loaded: list[Handle] = []
"""In a worker: its handle."""


class RemoteHandle:
    """Loads a program in a worker. It raises `OverrunError` once the call's deadline has passed."""

    def __init__(self, backend: Backend, program: LinearProgram, settings: Settings) -> None:
        self._worker = _idle_worker() or Worker()
        weakref.finalize(self, _release, self._worker).atexit = False
        # The labels may be large or impossible to pickle, and no library reads them.
        unlabelled = replace(program, columns=(), rows=())
        self._warm = self._call(partial(_load, backend, unlabelled, settings))
        self._changes: list[tuple[str, tuple[Any, ...]]] = []

    def change(self, method: str, *arguments: Any) -> bool:
        """Note a call of a `WarmHandle`'s method for the next solve. False if it has none."""
        self._changes.append((method, arguments))
        return bool(self._warm)

    def solve(self) -> RawResult:
        """Make the changes that were noted, and solve."""
        changes, self._changes = self._changes, []
        call = current_call()
        result: RawResult = self._call(partial(_solve, changes, call.deadline, call.step))
        return result

    def _call(self, work: "partial[Any]") -> Any:
        call = current_call()

        def seconds_to_wait() -> float | None:
            remaining = call.deadline.remaining()
            return None if remaining is None else remaining + GRACE

        def relay(step: Step) -> float | None:
            call.progress(step)
            return seconds_to_wait()

        return self._worker.call(work, seconds_to_wait(), relay)


def _idle_worker() -> Worker | None:
    with suppress(IndexError):  # Another thread may take it first.
        worker = _idle.pop()
        return worker if worker.alive else None
    return None


def _release(worker: Worker) -> None:
    if worker.alive and not _idle:
        worker.post(_unload)
        _idle.append(worker)


def _load(backend: Backend, program: LinearProgram, settings: Settings) -> bool:
    _loaded[:] = [backend.load(program, settings)]
    return isinstance(_loaded[0], WarmHandle)


def _solve(changes: list[tuple[str, tuple[Any, ...]]], deadline: Deadline, step: Step) -> RawResult:
    for method, arguments in changes:
        getattr(_loaded[0], method)(*arguments)
    remaining = deadline.remaining()
    if remaining == 0:
        return RawResult(Status.TIME_LIMIT, "no time left")
    with call_context(time_limit=deadline, progress=tell_parent) as call:
        call.step = step
        return _loaded[0].solve(remaining)


def _unload() -> None:
    _loaded.clear()
