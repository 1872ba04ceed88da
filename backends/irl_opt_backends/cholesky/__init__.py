"""Our own interior-point method, for very large programs. It needs the extra `large`.

form      the program as equalities and inequalities, scaled
method    the iteration
system    its Newton system, reduced to a small positive definite one
factor    the Cholesky factor of that, by CHOLMOD or LAPACK
"""

from importlib.metadata import version
from importlib.util import find_spec
from numbers import Real

import numpy as np

from irl_opt.lp import (
    Deadline,
    Footprint,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    Status,
    current_series,
    diagnose,
    factorising,
    require_memory,
)

if not find_spec("cvxopt"):
    raise ImportError("it needs the extra `large`: pip install cvxopt")

from irl_opt_backends.cholesky.form import StandardForm
from irl_opt_backends.cholesky.method import InteriorPoint

DEFAULT = {"tolerance": 1e-8, "max_iterations": 200}
TIGHT = {"tolerance": 1e-11, "max_iterations": 300}
NEARLY = 1e-6
"""Where rounding stops all progress short of the tolerance, an error this small is accepted."""
PATIENCE = 8
"""Once there is an answer, stop after this many iterations without a better one."""
RATE = 1.5e10
"""Floating-point operations a second, in a supernodal factorisation."""


class CholeskyBackend:
    """The backend "cholesky". Its options are `tolerance` and `max_iterations`."""

    def engines(self) -> tuple[str, ...]:
        return ("cholesky",)

    def versions(self, engine: str) -> dict[str, str]:
        return {name: version(name) for name in ("cvxopt", "scipy")}

    def footprint(self, program: LinearProgram, settings: Settings) -> Footprint:
        """No memory is declared, since the factor is sized once the system is reduced."""
        return factorising(program, rate=RATE) if settings.timed else Footprint()

    def load(self, program: LinearProgram, settings: Settings) -> "CholeskyHandle":
        return CholeskyHandle(program, settings)


class CholeskyHandle:
    """A program and its options. The factor lives only as long as a solve, or its series."""

    def __init__(self, program: LinearProgram, settings: Settings) -> None:
        for name, value in settings.options.items():
            if name not in DEFAULT or not isinstance(value, Real) or not 0 < float(value) < np.inf:
                raise InputError(
                    f"cholesky does not accept the option {name}={value!r}; it takes a positive "
                    f"{' and '.join(DEFAULT)}"
                )
        self._program = program
        self._options = {**(TIGHT if settings.tight else DEFAULT), **settings.options}

    def solve(self, time_limit: float | None) -> RawResult:
        deadline = Deadline.after(time_limit)
        claim = self._run(self._program, deadline)
        if claim.status is not Status.UNBOUNDED:
            return claim
        # A ray shows that the dual is infeasible, which the program may be too.
        return diagnose(self._program, claim, lambda lp, _: self._run(lp, deadline), deadline)

    def _run(self, program: LinearProgram, deadline: Deadline) -> RawResult:
        size = 100 * program.matrix.nnz + 150 * (program.n_rows + program.n_columns)
        require_memory(size, "the Newton system")
        form, series = StandardForm(program.uncrossed()), current_series()
        point = InteriorPoint(form)
        tolerance = self._options["tolerance"]
        best, least, waited = RawResult(Status.FAILED, "no convergence"), max(NEARLY, tolerance), 0
        for iteration in range(1, int(self._options["max_iterations"]) + 1):
            if deadline.passed:
                return RawResult(Status.TIME_LIMIT, "time limit")
            try:
                with np.errstate(over="raise", divide="raise", invalid="raise"):
                    verdict = point.step()
            except (FloatingPointError, np.linalg.LinAlgError):
                break
            series.report(f"iteration {iteration}, error {point.error:.0e}")
            if point.error <= least:
                word = "solved" if point.error <= tolerance else "nearly solved"
                best = RawResult(Status.OPTIMAL, word, *form.answer(point.x, point.z))
                least, waited = point.error, 0
            elif best.status is Status.OPTIMAL:
                waited += 1
            elif verdict:
                return RawResult(verdict, f"diverged in iteration {iteration}")
            if (least <= tolerance and best.status is Status.OPTIMAL) or waited == PATIENCE:
                break
        return best
