"""Timing work on a machine whose speed varies."""

import time
from collections.abc import Callable
from statistics import median
from typing import TypeVar

from irl_opt.comparison.trial import Trial, run_trial
from irl_opt.errors import SolverError
from irl_opt.examples import Example
from irl_opt.runtime.call import outside_call

T = TypeVar("T")


@outside_call()
def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The shortest time of several runs, and the last result.

    Each run is a call of its own, so it draws no progress bar and reuses no factorisation.
    """
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def alternately(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """The median time of each. They take turns, so that a slow spell of the machine hits all."""
    times = [[timed(work)[0] for work in works] for _ in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]


def solved_alone(example: Example, solver: str) -> Trial:
    """The times and the peak memory of the paper's LP, in a process that does nothing else."""
    trial = run_trial(example.problem(), solver, "auto", None)
    if trial.message:
        raise SolverError(trial.message)
    return trial
