"""The context of one call: its solver, its deadline and where its progress goes.

A public function opens it with `as_call`, and the code below reads it with `current_call`. So no
function in between passes these on, and none can forget to.
"""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

from irl_opt.errors import InputError, SolverError, TooLargeError
from irl_opt.runtime.deadline import Deadline, TimeLimit
from irl_opt.runtime.memory import is_out_of_memory
from irl_opt.runtime.progress import Progress, Step

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
FIRST_STEP = Step("solving")
"""The step of a call that has announced none."""
GRACE = 0.5
"""Seconds past the deadline, in which work may still end by itself before it is broken off."""
SILENCE = 2.0
"""The most seconds for which long work goes on without reporting progress."""


class OutOfTimeError(Exception):
    """Breaks off work at the time limit. The call turns it into a `SolverError`.

    It is none itself, so that no code on the way takes it for a policy that has no values.
    """


class _ProgressError(BaseException):
    """Carries an error of the user's `progress` past the code that would blame a solver for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass(eq=False)
class Call:
    """What all the work of one call shares.

    Attributes
    ----------
    solver : str or Backend
        As the user gave it. Every linear program of the call goes to it.
    deadline : Deadline
        When the call must end.
    progress : callable
        Is given each `Step`.
    step : Step
        What the call is doing now.
    kept : dict
        What backends keep from one solve to the next, each under its own name.
    """

    solver: Any = "auto"
    deadline: Deadline = field(default_factory=Deadline)
    progress: Progress = field(default=lambda step: None)
    step: Step = FIRST_STEP
    kept: dict[str, Any] = field(default_factory=dict)
    _reported: float = field(default_factory=time.monotonic)
    _finishing: bool = False
    """Whether it has a partial result, whose last steps must not be broken off."""

    def report(self, detail: str) -> None:
        """Report how far the work has come within the current step, such as "iteration 3"."""
        self._reported = time.monotonic()
        message = f"{self.step.message}: {detail}" if self.step.message else detail
        self.progress(replace(self.step, message=message))


_CURRENT: ContextVar[Call | None] = ContextVar("call", default=None)


def current_call() -> Call:
    """Give the context of the call that is being served.

    Returns
    -------
    Call
        Outside any call, a new one with no time limit that reports to nobody.
    """
    return _CURRENT.get() or Call()


def announce(message: str, done: int = 0, total: int | None = None) -> None:
    """Report the next step of the current call."""
    call = current_call()
    call.step, call._reported = Step(message, done, total), time.monotonic()
    call.progress(call.step)


def keep_pace(doing: str) -> None:
    """Often within long work: break it off past the time limit, and end a long silence."""
    call, now = current_call(), time.monotonic()
    if call.deadline.passed and now > (call.deadline.end or now) + GRACE and not call._finishing:
        raise OutOfTimeError(f"the time limit was reached while {doing}")
    if now > call._reported + SILENCE:
        call.report(doing)


@contextmanager
def until_time_limit() -> Iterator[None]:
    """Work that the call can do without. It ends quietly at the limit, and the rest runs on."""
    call = current_call()
    call._finishing = False
    try:
        yield
    except (SolverError, OutOfTimeError):
        if not call.deadline.passed:
            raise
    finally:
        call._finishing = True


def is_auto(solver: object) -> bool:
    """Whether the choice of solver is left to irl-opt."""
    return isinstance(solver, str) and solver.strip().lower() == "auto"


@contextmanager
def call_context(
    solver: Any = "auto", time_limit: TimeLimit = None, progress: Progress | None = None
) -> Iterator[Call]:
    """Make the work in this block, on this thread, one call.

    Inside another call it keeps the earlier of the two deadlines, and takes that call's solver in
    place of "auto". With no `progress` of its own, its steps are details of the step that the
    outer call announced, if it did. The outermost call turns an allocation that failed, though no
    estimate foresaw it, into a `TooLargeError`.
    """
    if progress is not None and not callable(progress):
        raise InputError(
            f"progress takes a function of one Step, not {progress!r}; for a bar, write "
            "`with irl_opt.progress_bar() as progress:`"
        )
    outer = _CURRENT.get()
    call = Call(solver, Deadline.after(time_limit))
    if outer is not None:
        call.solver = outer.solver if is_auto(solver) else solver
        call.deadline, call.kept = call.deadline.earlier(outer.deadline), outer.kept
        call._reported, call._finishing = outer._reported, outer._finishing
    if progress is not None:
        call.progress = partial(_show, progress)
    elif outer is not None and outer.step is FIRST_STEP:
        call.progress = outer.progress
    elif outer is not None:
        call.progress, call.step = lambda step: outer.report(step.message), Step("")
    token = _CURRENT.set(call)
    try:
        yield call
    except _ProgressError as carried:
        if progress is None:
            raise
        raise carried.error from None
    except OutOfTimeError as error:
        raise SolverError(str(error)) from None
    except Exception as error:
        if outer is not None or not is_out_of_memory(error):
            raise
        detail = f" ({error})" if str(error) else ""
        raise TooLargeError(
            f"this process ran out of memory{detail}. Use a smaller model, or more memory"
        ) from None
    finally:
        _CURRENT.reset(token)
        if outer is None:
            call.kept.clear()
        else:
            outer._reported = call._reported


@contextmanager
def outside_call() -> Iterator[None]:
    """Run a block as if no call were open: it inherits no solver, deadline, progress or cache."""
    token = _CURRENT.set(None)
    try:
        yield
    finally:
        _CURRENT.reset(token)


@outside_call()
def _show(progress: Progress, step: Step) -> None:
    """Call the user's function, which may use irl-opt itself."""
    try:
        progress(step)
    except Exception as error:
        raise _ProgressError(error) from None


def as_call(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function, so that its `solver`, `time_limit` and `progress` open a call."""
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def in_call(*arguments: P.args, **keywords: P.kwargs) -> R:
        given: dict[str, Any] = dict(zip(names, arguments, strict=False)) | keywords
        shared = {key: given[key] for key in ("solver", "time_limit", "progress") if key in given}
        with call_context(**shared):
            return function(*arguments, **keywords)

    return in_call


def spread(
    work: Callable[[T], R], items: Sequence[T], executor: Executor | None, message: str
) -> list[R]:
    """Map `work` over the items in order, here or on the executor, within the current call."""
    if hasattr(executor, "get_executor"):  # The `map` of a Dask client gives futures.
        executor = cast(Any, executor).get_executor()
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    call = current_call()
    in_call = partial(_run_in_call, work, call.solver, call.deadline)
    results: list[R] = []
    announce(message, 0, len(items))
    for result in executor.map(in_call, items) if executor else map(in_call, items):
        results.append(result)
        announce(message, len(results), len(items))
    return results


def _run_in_call(work: Callable[[T], R], solver: Any, deadline: Deadline, item: T) -> R:
    with call_context(solver, deadline):
        return work(item)
