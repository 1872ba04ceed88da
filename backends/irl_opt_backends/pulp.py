"""PuLP 3 and 4, with HiGHS, and with CBC where that is installed."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import highspy
import pulp

from irl_opt.lp import (
    Deadline,
    Embedded,
    Floats,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    Sparse,
    Status,
    diagnose,
)
from irl_opt_backends.highs import STATUSES, highs_options, own_threads, set_options
from irl_opt_backends.pulp_model import PULP_4, Model, embed, expression

CBC_STATUSES = {1: Status.OPTIMAL, -1: Status.INFEASIBLE, -2: Status.UNBOUNDED}


class PulpBackend:
    """PuLP. Of its engines, these two are the ones whose statuses and duals we have adapted."""

    def engines(self) -> tuple[str, ...]:
        return ("highs", "cbc") if _cbc_path() else ("highs",)

    def versions(self, engine: str) -> dict[str, str]:
        if engine == "highs":
            return {"pulp": version("pulp"), "highspy": version("highspy")}
        banner = subprocess.run([_cbc_path() or "cbc", "-quit"], capture_output=True, text=True)
        found = re.search(r"Version: (\S+)", banner.stdout)
        return {"pulp": version("pulp"), "cbc": found[1] if found else "unknown"}

    def load(self, program: LinearProgram, settings: Settings) -> "PulpHandle":
        return PulpHandle(program, settings)

    def embed(
        self, program: LinearProgram, into: Any, prefix: str, shared: Mapping[int, Any]
    ) -> Embedded | None:
        return embed(program, into, prefix, shared) if isinstance(into, pulp.LpProblem) else None


class PulpHandle:
    """Keeps the PuLP model across changes, and with PuLP 4 also HiGHS's basis.

    PuLP passes its model on to the engine inside `solve`, so that step is timed as solving.
    """

    def __init__(self, program: LinearProgram, settings: Settings) -> None:
        self._program, self._settings = program, settings
        self._solver = _highs(settings) if settings.engine == "highs" else _cbc(settings)
        self._own_limit = self._solver.timeLimit
        self._model = Model(program, pulp.LpProblem())
        if settings.engine == "cbc":
            # The CBC that PuLP 3 ships crashes on an unbounded program whose rows are all empty.
            problem = self._model.problem
            problem.addConstraint(problem.add_variable("spare", 0, 1) <= 1, "spare")
        self.set_cost(program.cost)

    def set_cost(self, cost: Floats) -> None:
        # Zeros too: once a variable has left the objective, PuLP 3 writes a file that CBC refuses.
        terms = zip(self._model.x, cost.tolist(), strict=True)
        self._model.problem.setObjective(expression(terms))
        self._program = replace(self._program, cost=cost)

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        self._model.add_rows(matrix, lower, upper)
        self._program = self._program.with_rows(matrix, lower, upper)

    def solve(self, time_limit: float | None) -> RawResult:
        deadline = Deadline.after(time_limit)
        claim = self._run(time_limit)
        # CBC's presolve has one word for both, and HiGHS sometimes says that it cannot tell.
        neither = claim.status in (Status.INFEASIBLE, Status.UNBOUNDED)
        if not ((neither and self._settings.engine == "cbc") or "or unbounded" in claim.raw_status):
            return claim
        return diagnose(
            self._program,
            claim,
            lambda lp, left: PulpHandle(lp, self._settings)._run(left),
            deadline,
        )

    def _run(self, time_limit: float | None) -> RawResult:
        limit = time_limit or self._own_limit
        run = self._run_highs if self._settings.engine == "highs" else self._run_cbc
        with own_threads(self._settings.options):
            status, word = run(limit)
        if status is not Status.OPTIMAL:
            return RawResult(status, word)
        return RawResult(status, word, self._model.values(), self._model.duals())

    def _run_highs(self, limit: float | None) -> tuple[Status, str]:
        problem = self._model.problem
        self._solver.timeLimit = limit or highspy.kHighsInf
        if PULP_4 and problem.solverModel is not None:
            # The limit counts across the runs of one instance.
            self._solver.timeLimit += problem.solverModel.getRunTime()
            problem.resolve(self._solver)
        else:
            problem.solve(self._solver)
        # PuLP 3 says "Optimal" after a time limit, and "Infeasible" for "or unbounded".
        raw = problem.solverModel.getModelStatus()
        return STATUSES.get(raw, Status.FAILED), problem.solverModel.modelStatusToString(raw)

    def _run_cbc(self, limit: float | None) -> tuple[Status, str]:
        problem = self._model.problem
        self._solver.timeLimit = limit
        outcome = problem.solve(self._solver)
        if PULP_4:
            code, word = int(outcome.status), outcome.status.name
        elif problem.sol_status == pulp.LpSolutionIntegerFeasible or outcome == 0:
            code, word = 0, "Stopped"
        else:
            code, word = outcome, pulp.LpStatus[outcome]
        stopped = limit is not None and word in ("Stopped", "TimeLimit")
        return Status.TIME_LIMIT if stopped else CBC_STATUSES.get(code, Status.FAILED), word


def _highs(settings: Settings) -> Any:
    """Options are HiGHS's own, or the keywords of `pulp.HiGHS`."""
    options = {"msg": False, **highs_options(settings.tight), **settings.options}
    solver = pulp.HiGHS(**options)
    # PuLP 3 passes over an option that HiGHS refuses.
    native = solver.optionsDict.keys() - {"logPath", "warmStart"}
    given = {name: value for name, value in settings.options.items() if name in native}
    set_options(highspy.Highs(), {"output_flag": False, **given})
    return solver


def _cbc(settings: Settings) -> Any:
    """Options are the keywords of `pulp.COIN_CMD`."""
    accuracy = 1e-10 if settings.tight else 1e-9
    flags = [f"primalTolerance {accuracy}", f"dualTolerance {accuracy}"]
    options = {"msg": False, "mip": False, "path": _cbc_path(), **settings.options}
    if settings.tight:
        options.setdefault("presolve", False)
    try:
        return pulp.COIN_CMD(**{**options, "options": [*flags, *options.get("options", ())]})
    except TypeError as error:
        raise InputError(f"PuLP's CBC does not accept an option: {error}") from None


def _cbc_path() -> str | None:
    """The CBC that PuLP finds by itself, or else the one that PuLP 3 ships."""
    shipped = getattr(getattr(pulp, "PULP_CBC_CMD", None), "pulp_cbc_path", "cbc")
    return shutil.which(pulp.COIN_CMD().path) or shutil.which(shipped)
