"""One solver's go at a problem, with what it claimed kept apart from what was verified."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from irl_opt.language.scope import Point
from irl_opt.lp.residuals import Residuals
from irl_opt.lp.result import Status
from irl_opt.solving.routes import Route
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import Certificate


@dataclass(frozen=True, eq=False)
class Attempt:
    """What one solver claimed on one route, and what the check found."""

    route: Route
    status: Status
    raw_status: str
    timings: dict[str, float]
    failure: str = ""
    """Why there is no solution."""
    crashed: bool = False
    solution: Solution | None = None
    # These describe a claimed optimum, whether or not it passed.
    point: Point | None = None
    objective: float | None = None
    certificate: Certificate | None = None
    residuals: Residuals | None = None
    """At unit scale."""


Observer = Callable[[Attempt], None] | None
"""Is shown each attempt."""


def summed(*timings: Mapping[str, float]) -> dict[str, float]:
    """Seconds by stage, over several solves."""
    return {stage: sum(each.get(stage, 0.0) for each in timings) for stage in timings[-1]}
