"""One solver's row in a comparison."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

from irl_opt.errors import InfeasibleError, IrlError, UnboundedError
from irl_opt.language.scope import Point, Scope
from irl_opt.language.terms import L1
from irl_opt.language.variables import Weights
from irl_opt.lp.registry import SolverLike
from irl_opt.lp.residuals import Residuals
from irl_opt.lp.result import Status
from irl_opt.problem import Problem
from irl_opt.runtime.worker import LostWorkerError, OverrunError, Worker, tell_parent
from irl_opt.solving.attempt import Attempt, summed
from irl_opt.solving.routes import Route
from irl_opt.verify.certificate import Certificate

MOST_RUNS = 9
REPEAT_FOR = 0.5
"""Seconds of solving, after which no more runs are added."""
STARTUP = 300.0
"""Seconds for a worker's imports, before it first starts its clock."""
GRACE = 1.0
"""Seconds past the limit, for an answer that is on its way."""


class Outcome(StrEnum):
    """What we established, whatever the solver said."""

    VERIFIED = "verified"
    REFUSED = "refused"
    """Its answer, or its claim that there is none, failed the check."""
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    TIME_LIMIT = "time limit"
    FAILED = "failed"
    CRASHED = "crashed"
    MISSING = "missing"

    @property
    def contradicts(self) -> bool:
        """Whether it speaks against a verified optimum, as the lack of an answer does not."""
        return self in (Outcome.REFUSED, Outcome.INFEASIBLE, Outcome.UNBOUNDED)


@dataclass(frozen=True, eq=False)
class Trial:
    """What one solver claimed, what was verified, and how long it took."""

    name: str
    """As it was asked for."""
    outcome: Outcome
    message: str = ""
    interface: str | None = None
    engine: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    form: str | None = None
    attempts: int = 0
    claimed: Status | None = None
    raw_status: str | None = None
    # These describe a claimed optimum, whether or not it passed.
    objective: float | None = None
    certificate: Certificate | None = None
    residuals: Residuals | None = None
    point: Point | None = None
    timings: Mapping[str, float] = field(default_factory=dict)
    """Seconds by stage, of the run with the median total."""
    totals: tuple[float, ...] = ()
    """The seconds of each timed run, from the fastest to the slowest."""
    peak_megabytes: float | None = None


def run_trial(
    problem: Problem,
    solver: SolverLike,
    form: str,
    time_limit: float | None,
    *,
    repeat: bool = False,
) -> Trial:
    """Solve in a process of its own. Whatever happens there becomes the row.

    With `repeat`, a short solve that is verified is timed several times.
    """
    name = solver if isinstance(solver, str) else getattr(solver, "name", type(solver).__name__)
    trial = isolated_trial(partial(_trial, problem, solver, name, form, repeat), name, time_limit)
    mdps = dict(enumerate(problem.models))
    return replace(
        trial, point=trial.point and _with_variable_keys(trial.point, problem.scope, mdps)
    )


def _with_variable_keys(point: Point, scope: Scope, keys: Mapping[Any, Any]) -> Point:
    """Replace the keys of a point's variables, to send it to another process or to receive it.

    An occupancy's key is its MDP, and a pickled copy would be a different key. So numbers stand for
    the MDPs on the way.
    """
    variables = {keys.get(key, key): x for key, x in (point.variables or {}).items()}
    return replace(point, scope=scope, variables=variables)


def start_clock(trial: Trial) -> None:
    """Within `isolated_trial`, start the time limit afresh. `trial` is the row if the work dies."""
    tell_parent(trial)


def isolated_trial(work: Callable[[], Trial], name: str, time_limit: float | None) -> Trial:
    """Run a trial in a worker, which is stopped `time_limit` seconds after its `start_clock`."""
    worker, unfinished = Worker(), Trial(name, Outcome.FAILED)

    def restart_clock(note: Trial) -> float | None:
        nonlocal unfinished
        unfinished = note
        return time_limit and time_limit + GRACE

    try:
        trial = worker.call(work, STARTUP, restart_clock)
    except LostWorkerError as error:
        outcome = Outcome.TIME_LIMIT if isinstance(error, OverrunError) else Outcome.CRASHED
        return replace(unfinished, outcome=outcome, message=str(error))
    except IrlError as error:
        return Trial(name, Outcome.FAILED, str(error))
    finally:
        worker.stop()
    if time_limit is not None and trial.timings.get("total", 0.0) > time_limit:
        unanswered: dict[str, Any] = dict.fromkeys(("objective", "certificate", "point"))
        message = "it finished after the time limit"
        return replace(trial, outcome=Outcome.TIME_LIMIT, message=message, **unanswered)
    return trial


def _trial(problem: Problem, solver: SolverLike, name: str, form: str, repeat: bool) -> Trial:
    # Each run starts from a copy, so that none finds what another has cached.
    untouched = pickle.dumps(problem) if repeat else b""
    try:
        first = problem.first_choice(solver, form=form)
    except IrlError as error:
        return Trial(name, Outcome.MISSING, str(error))
    about = _empty_trial(name, first)
    # Libraries finish importing on their first solve, which must not be timed.
    start_clock(about)
    Problem(features=["w"]).minimize(L1()).subject_to(Weights() >= 1).try_solve(first.solver)
    start_clock(about)

    attempts: list[Attempt] = []
    outcome, message = Outcome.VERIFIED, ""
    try:
        problem.solve(solver, form=form, on_attempt=attempts.append)
    except IrlError as error:
        if not attempts:
            raise
        outcome, message = _outcome(error, attempts[-1])
    runs, peak = [summed(*(a.timings for a in attempts))], peak_megabytes()
    while repeat and outcome is Outcome.VERIFIED and _worth_two_more(runs):
        for _ in range(2):  # An odd number of runs has one in the middle.
            start_clock(about)
            runs.append(_timings(pickle.loads(untouched), solver, form))
    runs.sort(key=lambda timings: timings["total"])
    last, numbers = attempts[-1], {mdp: i for i, mdp in enumerate(problem.models)}
    return replace(
        _empty_trial(name, last.route),
        outcome=outcome,
        message=message,
        attempts=len(attempts),
        claimed=last.status,
        raw_status=last.raw_status,
        objective=last.objective,
        certificate=last.certificate,
        residuals=last.residuals,
        point=last.point and _with_variable_keys(last.point, Problem().scope, numbers),
        timings=runs[len(runs) // 2],
        totals=tuple(timings["total"] for timings in runs),
        peak_megabytes=peak,
    )


def _worth_two_more(runs: list[dict[str, float]]) -> bool:
    return len(runs) < MOST_RUNS and sum(timings["total"] for timings in runs) < REPEAT_FOR


def _timings(problem: Problem, solver: SolverLike, form: str) -> dict[str, float]:
    attempts: list[Attempt] = []
    problem.solve(solver, form=form, on_attempt=attempts.append)
    return summed(*(a.timings for a in attempts))


def _empty_trial(name: str, route: Route) -> Trial:
    solver = route.solver
    versions = solver.backend.versions(solver.engine)
    return Trial(
        name, Outcome.FAILED, "", solver.interface, solver.engine, versions, route.form.name
    )


def _outcome(error: IrlError, last: Attempt) -> tuple[Outcome, str]:
    if isinstance(error, InfeasibleError | UnboundedError):
        infeasible = isinstance(error, InfeasibleError)
        return Outcome.INFEASIBLE if infeasible else Outcome.UNBOUNDED, " ".join(str(error).split())
    if last.status is Status.TIME_LIMIT:
        return Outcome.TIME_LIMIT, "stopped at the time limit"
    if last.status is Status.FAILED:
        return Outcome.CRASHED if last.crashed else Outcome.FAILED, last.raw_status
    if last.status is Status.OPTIMAL:
        return Outcome.REFUSED, last.failure
    return Outcome.REFUSED, f"it calls the problem {last.status}, and no proof of that was found"


def peak_megabytes() -> float | None:
    """Of this process, on Linux. `getrusage` would report the parent's peak if that is larger."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else None
