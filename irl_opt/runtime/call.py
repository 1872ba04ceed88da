"""What the solves of one call share: the progress callback, and the backends' caches.

Both reach a backend through a context variable, so the layers between need not pass them on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from irl_opt.runtime.progress import Progress, Step, as_progress, silent

SOLVING = Step("solving")
P = ParamSpec("P")
R = TypeVar("R")


class _ProgressError(BaseException):
    """Carries an error of the user's `progress` past the code that would blame the solver."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass(eq=False)
class Series:
    """The solves of one call.

    Attributes
    ----------
    progress : Progress
        The caller's function.
    step : Step
        What the call is doing now.
    kept : dict
        What backends keep from one solve to the next, each under its own name.
    """

    progress: Progress = silent
    step: Step = SOLVING
    kept: dict[str, Any] = field(default_factory=dict)

    def announce(self, step: Step) -> None:
        """Report a step of the call."""
        self.step = step
        self.progress(step)

    def report(self, detail: str) -> None:
        """Report how far a solver has come within that step, such as "iteration 3"."""
        self.relay(replace(self.step, message=f"{self.step.message}: {detail}"))

    def relay(self, step: Step) -> None:
        """Pass on a step from inside a solve."""
        try:
            self.progress(step)
        except Exception as error:
            raise _ProgressError(error) from None


_CURRENT: ContextVar[Series | None] = ContextVar("series", default=None)


def current_series() -> Series:
    """The series that a solve belongs to.

    Returns
    -------
    Series
        Outside `solve_series`, a new one that reports to nobody.
    """
    return _CURRENT.get() or Series()


@contextmanager
def solve_series(progress: Progress, step: Step = SOLVING) -> Iterator[Progress]:
    """Make the solves in this block, on this thread, one series.

    Parameters
    ----------
    progress : Progress
        Is called at each iteration of a solver that reports its iterations.
    step : Step, optional
        What the call is doing at first.

    Yields
    ------
    Progress
        To use in place of `progress`, so that an iteration names the step that it belongs to.
    """
    series = Series(progress, step)
    token = _CURRENT.set(series)
    try:
        yield series.announce
    except _ProgressError as carried:
        raise carried.error from None
    finally:
        series.kept.clear()
        _CURRENT.reset(token)


def as_series(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that takes `progress=`, so that its solves are one series.

    A call with no `progress` of its own joins the series that it is made in.
    """

    @wraps(function)
    def in_series(*arguments: P.args, **keywords: P.kwargs) -> R:
        given = cast("Progress | None", keywords.get("progress"))
        if given is None and _CURRENT.get() is not None:
            return function(*arguments, **keywords)
        with solve_series(as_progress(given)) as progress:
            keywords["progress"] = progress
            return function(*arguments, **keywords)

    return in_series
