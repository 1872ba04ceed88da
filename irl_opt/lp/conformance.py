"""The checks that every backend must pass. They need no test framework.

Run `python -m irl_opt.lp.conformance NAME`, or call `check(solver, case)` for each of `CASES`.
"""

import io
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from irl_opt.errors import InputError, IrlError
from irl_opt.lp.backend import Settings, WarmHandle
from irl_opt.lp.capture import native_output
from irl_opt.lp.known_programs import INF, KNOWN, SENSES, Known, planted
from irl_opt.lp.registry import Solver, SolverLike, find_solver
from irl_opt.lp.residuals import residuals
from irl_opt.lp.result import RawResult, Status
from irl_opt.numerics.arrays import csr
from irl_opt.numerics.tolerances import TOLERANCE


def check(solver: SolverLike, case: str) -> None:
    """Run one case of the conformance suite.

    Parameters
    ----------
    solver : str or Backend
        The backend under test.
    case : str
        A key of `CASES`.

    Raises
    ------
    AssertionError
        If the backend is wrong, prints or warns.
    """
    found = find_solver(solver)
    text = io.StringIO()
    with native_output() as native, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with redirect_stdout(text), redirect_stderr(text):
            CASES[case](found)
        native.seek(0)
        printed = text.getvalue() + native.read().decode(errors="replace")
    _require(not printed, f"it printed {printed[:200]!r}")
    _require(not warned, f"it warned: {[str(warning.message) for warning in warned]}")


def failures(solver: SolverLike) -> dict[str, str]:
    """Run every case of the conformance suite.

    Parameters
    ----------
    solver : str or Backend
        The backend under test.

    Returns
    -------
    dict[str, str]
        What went wrong in each case that it fails. It conforms if this is empty.
    """
    found, failed = find_solver(solver), {}
    for case in CASES:
        try:
            check(found, case)
        except AssertionError as error:
            failed[case] = str(error)
        except Exception as error:
            failed[case] = f"it raised {type(error).__name__}: {error}"
    return failed


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def _check_answer(result: RawResult, known: Known) -> None:
    program, answer = known.program, known.answer
    expected = answer if isinstance(answer, Status) else Status.OPTIMAL
    _require(
        result.status is expected, f"it says {result.status} ({result.raw_status}), not {expected}"
    )
    _require(isinstance(result.raw_status, str), "raw_status is not a string")
    if isinstance(answer, Status):
        return
    x, duals = result.x, result.duals
    if x is None or duals is None or (np.shape(duals) + np.shape(x)) != program.matrix.shape:
        raise AssertionError("an optimum needs one value per column and one dual per row")
    found = residuals(program, x, duals)
    slack = TOLERANCE * max(1.0, abs(answer))
    _require(found.primal <= TOLERANCE, f"x breaks a row or a bound by {found.primal:.2g}")
    _require(
        abs(found.objective - answer) <= slack, f"the minimum is {answer}, not {found.objective}"
    )
    _require(
        found.dual <= TOLERANCE and found.gap <= slack,
        f"the duals do not prove the optimum (residual {found.dual:.2g}, gap {found.gap:.2g}); "
        "they must be ≥ 0 at a lower bound and ≤ 0 at an upper one",
    )


def _solves(known: Known, solver: Solver, tight: bool = False) -> None:
    # A copy, so that a backend that writes to it spoils no other case.
    handle = solver.backend.load(deepcopy(known.program), Settings(solver.engine, tight=tight))
    _check_answer(handle.solve(None), known)


def _gives_its_versions(solver: Solver) -> None:
    versions = solver.backend.versions(solver.engine)
    named = versions and all(isinstance(text, str) and text for text in versions.values())
    _require(named, f"versions() must map packages to their versions, not {versions!r}")


def _leaves_the_program_unchanged(solver: Solver) -> None:
    known = KNOWN["ranged rows"]
    for writeable in (True, False):
        program = deepcopy(known.program)
        matrix = program.matrix
        bounds = program.lower, program.upper, program.row_lower, program.row_upper
        arrays: list[Any] = [program.cost, *bounds, matrix.data, matrix.indices, matrix.indptr]
        before = deepcopy(arrays)
        for array in arrays:
            array.flags.writeable = writeable
        result = solver.backend.load(program, Settings(solver.engine)).solve(None)
        _require(all(map(np.array_equal, arrays, before)), "it changed the program's arrays")
        _check_answer(result, known)


def _refuses_an_unknown_option(solver: Solver) -> None:
    settings = Settings(solver.engine, {"no_such_option": 1})
    try:
        solver.backend.load(deepcopy(SENSES), settings).solve(None)
    except InputError as error:
        _require("no_such_option" in str(error), f"the error does not name the option: {error}")
    else:
        raise AssertionError("an unknown option must raise InputError")


def _reports_a_time_limit(solver: Solver) -> None:
    """A solve that is cut short is never an optimum, and does not shorten the next one."""
    known = planted(200)
    handle = solver.backend.load(deepcopy(known.program), Settings(solver.engine))
    result = handle.solve(1e-4)
    if result.status is not Status.TIME_LIMIT:
        _check_answer(result, known)
    _check_answer(handle.solve(None), known)
    _check_answer(handle.solve(60.0), known)


def _follows_changes(solver: Solver) -> None:
    program = KNOWN["ranged rows"].program
    handle = solver.backend.load(deepcopy(program), Settings(solver.engine))
    if not isinstance(handle, WarmHandle):
        return
    first = handle.solve(None)
    for cost, minimum in (([0.0, 1.0], -3.0), ([0.0, 0.0], 0.0), ([-2.0, -1.0], -8.0)):
        program = replace(program, cost=np.array(cost))
        handle.set_cost(program.cost)
        _check_answer(handle.solve(60.0), Known(program, minimum))
    steps: tuple[tuple[float, float, float | Status], ...] = (
        (-5.0, 2.0, -7.0),
        (9.0, INF, Status.INFEASIBLE),
    )
    for lower, upper, answer in steps:
        rows = csr(np.array([[1.0, -1.0]])), np.array([lower]), np.array([upper])
        program = program.with_rows(*rows)
        handle.add_rows(*rows)
        _check_answer(handle.solve(None), Known(program, answer))
    # An answer must not be a view of the library's memory.
    _check_answer(first, KNOWN["ranged rows"])


CASES: dict[str, Callable[[Solver], None]] = {
    **{name: partial(_solves, known) for name, known in KNOWN.items()},
    "tight settings": partial(_solves, KNOWN["sparse"], tight=True),
    "versions": _gives_its_versions,
    "program left alone": _leaves_the_program_unchanged,
    "unknown option": _refuses_an_unknown_option,
    "time limit": _reports_a_time_limit,
    "new cost and rows": _follows_changes,
}


def main(names: list[str]) -> int:
    """Check each named solver. Gives 0 if all conform, 1 if one does not, and 2 for a bad name."""
    try:
        solvers = [find_solver(name) for name in names]
        if not solvers:
            raise InputError("name a solver, as in: python -m irl_opt.lp.conformance glop")
    except IrlError as error:
        print(error, file=sys.stderr)
        return 2
    code = 0
    for solver in solvers:
        failed = failures(solver)
        for case, problem in failed.items():
            print(f"{solver.name} fails {case!r}: {problem}")
            code = 1
        print(f"{solver.name} passes {len(CASES) - len(failed)} of {len(CASES)} cases")
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
