"""Trying routes until an answer passes its checks, and saying why where none does."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import replace

from irl_opt.errors import SolverError
from irl_opt.language.declaration import Declaration
from irl_opt.lp.result import Status
from irl_opt.solving.attempt import Observer, summed
from irl_opt.solving.diagnosis import raise_if_unsolvable
from irl_opt.solving.routes import Route
from irl_opt.solving.run import attempt
from irl_opt.solving.solution import Solution


def solve(problem: Declaration, routes: Iterable[Route], observe: Observer = None) -> Solution:
    """The first verified answer. `observe` sees every attempt."""
    failures: dict[str, str] = {}
    timings: dict[str, float] = {}
    diagnosed = False
    for route in routes:
        result = attempt(problem, route)
        if observe:
            observe(result)
        timings = summed(timings, result.timings)
        if result.solution is not None:
            return replace(result.solution, timings=timings)
        if result.status is Status.TIME_LIMIT:
            raise SolverError(f"{route.solver.name} reached the time limit with no verified answer")
        if route.tentative:
            continue
        failures[route.solver.name] = result.failure
        # Solvers both miss and invent infeasibility, so look for a proof of our own.
        if not diagnosed and (route.tight or result.status is not Status.OPTIMAL):
            start = time.perf_counter()
            raise_if_unsolvable(problem)
            diagnosed = True
            for stage in ("check", "total"):
                timings[stage] += time.perf_counter() - start
    reasons = "; ".join(f"{name}: {failure}" for name, failure in failures.items())
    raise SolverError(f"no verified answer, even with tighter settings. {reasons}")


def try_once(
    problem: Declaration,
    routes: Iterable[Route],
    observe: Observer,
    *,
    effort: str,
) -> Solution | None:
    """The answer of the tentative routes, or of the first full one, as `Problem.try_solve` says."""
    for route in routes:
        if effort == "brief" and not route.tentative:
            break
        result = attempt(problem, route)
        if observe:
            observe(result)
        retry = effort == "tight" and result.status is Status.OPTIMAL and not route.tight
        if result.solution or not (route.tentative or retry):
            return result.solution
    return None
