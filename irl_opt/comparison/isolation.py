"""Timed work in a fresh process, under a time limit that leaves its imports out."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from irl_opt.errors import SolverError
from irl_opt.runtime.worker import LostWorkerError, OverrunError, Worker, tell_parent

T = TypeVar("T")
StartClock = Callable[[Any], None]
"""Starts the child's clock. Its argument is what the parent reports if the child then dies."""
STARTUP = 300.0
"""Seconds for imports, before the child first starts its clock."""
GRACE = 1.0
"""Seconds past the limit, for an answer that is on its way."""


class LostChildError(SolverError):
    """The child died or, if `overran`, was stopped. `note` is from its last `start_clock`."""

    def __init__(self, message: str, note: Any, *, overran: bool = False) -> None:
        super().__init__(message)
        self.note, self.overran = note, overran


def isolated(work: Callable[[StartClock], T], time_limit: float | None) -> T:
    """Run work(start_clock) in a child, for `time_limit` seconds from its last `start_clock`."""
    last_note = None

    def restart_clock(note: Any) -> float | None:
        nonlocal last_note
        last_note = note
        return time_limit and time_limit + GRACE

    worker = Worker()
    try:
        return worker.call(partial(work, tell_parent), STARTUP, restart_clock)
    except LostWorkerError as error:
        overran = isinstance(error, OverrunError)
        raise LostChildError(str(error), last_note, overran=overran) from None
    finally:
        worker.stop()
