"""How long work reports on itself: every algorithm takes `progress=`, a function of one `Step`."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TypeVar

from irl_opt.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Step:
    """What is being done now and, where they are known, how many steps of how many are over."""

    message: str
    done: int = 0
    total: int | None = None


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Shows nothing."""


def as_progress(given: Progress | None) -> Progress:
    if given is not None and not callable(given):
        raise InputError(
            f"progress takes a function of one Step, not {given!r}; for a bar, write "
            "`with irl_opt.progress_bar() as progress:`"
        )
    return given or silent


def spread(
    work: Callable[[T], R],
    items: Sequence[T],
    executor: Executor | None,
    progress: Progress,
    message: str,
) -> list[R]:
    """work(item) for each item, in order: on the executor if there is one, and otherwise here."""
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    results: list[R] = []
    progress(Step(message, 0, len(items)))
    for result in (executor.map if executor else map)(work, items):
        results.append(result)
        progress(Step(message, len(results), len(items)))
    return results
