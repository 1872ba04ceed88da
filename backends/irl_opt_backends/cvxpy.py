"""CVXPY, with any of its installed solvers that takes linear programs."""

import logging
import multiprocessing
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers import defines

from irl_opt.lp import (
    Deadline,
    Embedded,
    Footprint,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    Status,
    diagnose,
)
from irl_opt_backends.cvxpy_model import CvxpyEmbedded, Model
from irl_opt_backends.cvxpy_options import CLOCKS, engine_footprint, engine_options
from irl_opt_backends.highs import own_threads

PREFERRED = ("clarabel", "scs", "highs")
# These give no duals, or are no solvers in their own right. OSQP stalls short of our accuracy,
# and CVXOPT refuses a program whose rows or columns are not independent.
UNSUPPORTED = {"glpk_mi", "ecos_bb", "cbc", "diffcp", "osqp", "cvxopt"}
SCS_INTERRUPTED = -5
PACKAGES = {
    "highs": "highspy",
    "glop": "ortools",
    "pdlp": "ortools",
    "gurobi": "gurobipy",
    "glpk": "cvxopt",
}
NATIVE_BOUNDS = {"highs", "glop", "piqp", "scipy"}
STATUSES = {
    cp.OPTIMAL: Status.OPTIMAL,
    # Every answer is checked afterwards, so an inaccurate optimum is passed on too.
    cp.OPTIMAL_INACCURATE: Status.OPTIMAL,
    cp.INFEASIBLE: Status.INFEASIBLE,
    cp.UNBOUNDED: Status.UNBOUNDED,
}
# CVXPY logs GLOP's time limit as an unknown status, which Python prints for want of a handler.
logging.getLogger("cvxpy.reductions.solvers.conic_solvers.glop_conif").addHandler(
    logging.NullHandler()
)


class CvxpyBackend:
    """CVXPY, with Clarabel as its default engine."""

    def engines(self) -> tuple[str, ...]:
        linear = {*defines.CONIC_SOLVERS, *defines.QP_SOLVERS}
        names = {name.lower() for name in defines.INSTALLED_SOLVERS if name in linear} - UNSUPPORTED
        return (
            *(name for name in PREFERRED if name in names),
            *sorted(names.difference(PREFERRED)),
        )

    def versions(self, engine: str) -> dict[str, str]:
        versions = {"cvxpy": cp.__version__}
        package = PACKAGES.get(engine, engine)
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
        return versions

    def footprint(self, program: LinearProgram, settings: Settings) -> Footprint:
        return engine_footprint(program, settings)

    def load(self, program: LinearProgram, settings: Settings) -> "CvxpyHandle":
        return CvxpyHandle(program, settings)

    def embed(
        self, program: LinearProgram, into: Any, prefix: str, shared: Mapping[int, Any]
    ) -> Embedded | None:
        return CvxpyEmbedded(program, prefix, shared) if isinstance(into, str) else None


class CvxpyHandle:
    """Takes the three steps of `Problem.solve` apart, so that the first counts as transfer."""

    def __init__(self, program: LinearProgram, settings: Settings) -> None:
        self._program, self._settings = program, settings
        self._model = model = Model(program, native_bounds=settings.engine in NATIVE_BOUNDS)
        # SCS refuses a problem with no constraint.
        constraints = model.constraints or [0 * model.x[0] <= 1]
        self._problem = cp.Problem(cp.Minimize(program.cost @ model.x), constraints)
        self._data, self._chain, self._inverse = self._problem.get_problem_data(
            settings.engine.upper(), solver_opts={}
        )

    def solve(self, time_limit: float | None) -> RawResult:
        deadline = Deadline.after(time_limit)
        claim = self._run(time_limit)
        # Clarabel calls some infeasible programs unbounded, and GLOP's presolve does the reverse.
        doubted = claim.raw_status in cp.settings.INF_OR_UNB and (
            claim.status is not Status.INFEASIBLE or self._settings.engine == "glop"
        )
        if not doubted:
            return claim
        return diagnose(
            self._program,
            claim,
            lambda lp, left: CvxpyHandle(lp, self._settings)._run(left),
            deadline,
        )

    def _run(self, time_limit: float | None) -> RawResult:
        engine, given = self._settings.engine, self._settings.options
        options = engine_options(self._program, self._settings)
        if engine == "clarabel" and multiprocessing.parent_process():
            # A forked child inherits Clarabel's pool without its threads, and would wait for ever.
            options.setdefault("max_threads", 1)
        if time_limit is not None and engine in CLOCKS:
            options |= CLOCKS[engine](options, time_limit)
        # GLOP stops as soon as one more step might overrun.
        deadline = Deadline.after(time_limit and time_limit / (2 if engine == "glop" else 1))
        try:
            with own_threads(options if engine == "highs" else {}):
                # A copy, since some engines convert the data in place and could not run twice.
                data = dict(self._data)
                answer = self._chain.solve_via_data(self._problem, data, False, False, options)
        except Exception as error:
            # Most engines read their options only here, and some have an error class of their own.
            named = any(name in str(error) for name in given)
            if not (named or (given and isinstance(error, TypeError | ValueError))):
                raise
            raise InputError(
                f"{engine} does not accept the options {dict(given)}: {error}"
            ) from None
        if engine == "scs" and answer["info"]["status_val"] == SCS_INTERRUPTED:
            raise KeyboardInterrupt  # SCS takes Ctrl-C for itself.
        late = deadline.passed
        solution = self._chain.invert(answer, self._inverse)
        word = solution.status
        # CVXPY has no word for a time limit: SCS's comes back as an inaccurate optimum.
        if late and word not in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
            return RawResult(Status.TIME_LIMIT, "time limit")
        status = STATUSES.get(word, Status.FAILED)
        if status is not Status.OPTIMAL:
            return RawResult(status, word)
        x = np.array(solution.primal_vars[self._model.x.id], dtype=np.float64)
        return RawResult(status, word, x, self._model.duals(solution.dual_vars))
