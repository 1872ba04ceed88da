"""What most backends need in order to fit a library to the protocol."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from irl_opt.lp.program import LinearProgram
from irl_opt.lp.result import RawResult, Status
from irl_opt.numerics.arrays import Floats, Ints, largest
from irl_opt.runtime.deadline import Deadline

DESCENT = 1e-6
"""The least slope, relative to the largest cost, that counts as a direction of descent."""


def split_rows(lower: Floats, upper: Floats) -> tuple[Ints, Ints, Ints]:
    """Sort rows by their kind of bound, for a library that has no ranged rows.

    A ranged row is in both of the last two, and its dual is the sum of theirs. A free row is in
    none.

    Parameters
    ----------
    lower, upper : numpy.ndarray
        The bounds of the rows.

    Returns
    -------
    equal, at_least, at_most
        numpy.ndarray of int: The rows to state with =, with ≥ and with ≤.
    """
    equal = lower == upper
    return (
        np.flatnonzero(equal),
        np.flatnonzero(~equal & np.isfinite(lower)),
        np.flatnonzero(~equal & np.isfinite(upper)),
    )


def diagnose(
    program: LinearProgram,
    claim: RawResult,
    run: Callable[[LinearProgram, float | None], RawResult],
    deadline: Deadline,
) -> RawResult:
    """Tell infeasible from unbounded, for a library that claims one when it means either.

    Parameters
    ----------
    program : LinearProgram
        The program that had no optimum.
    claim : RawResult
        What the library said of it.
    run : callable
        Solves a program afresh within a time limit. It gets this one without its objective, which
        cannot be unbounded, and then the search for a ray, which always has an optimum.
    deadline : Deadline
        When to give up.

    Returns
    -------
    RawResult
        Infeasible or unbounded. Where neither is shown, a time limit or a failure.
    """

    def attempt(variant: LinearProgram) -> RawResult:
        left = deadline.remaining()
        return RawResult(Status.TIME_LIMIT, "") if left == 0 else run(variant, left)

    last = attempt(replace(program, cost=np.zeros(program.n_columns)))
    if last.status is Status.INFEASIBLE:
        return RawResult(Status.INFEASIBLE, claim.raw_status)
    if last.status is Status.OPTIMAL:
        last = attempt(program.rays())
        if last.x is not None and program.cost @ last.x < -DESCENT * largest(program.cost):
            return RawResult(Status.UNBOUNDED, claim.raw_status)
    late = last.status is Status.TIME_LIMIT
    return RawResult(Status.TIME_LIMIT if late else Status.FAILED, claim.raw_status)
