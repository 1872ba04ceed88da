"""What a solver claims, before anyone has checked it."""

from dataclasses import dataclass
from enum import StrEnum

from irl_opt.numerics.arrays import Floats


class Status(StrEnum):
    """Why a solver stopped, in terms that all solvers share."""

    OPTIMAL = "optimal"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    TIME_LIMIT = "time limit"
    FAILED = "failed"


@dataclass(frozen=True, eq=False)
class RawResult:
    """A solver's claim. `x` and `duals` must be there when it claims an optimum.

    Parameters
    ----------
    status : Status
        Why the solver stopped.
    raw_status : str
        The library's own word for that.
    x : numpy.ndarray or None
        The value of each column.
    duals : numpy.ndarray or None
        For each row, how fast the minimum grows as the row's binding bound is raised: ≥ 0 at a
        lower bound and ≤ 0 at an upper one.
    """

    status: Status
    raw_status: str
    x: Floats | None = None
    duals: Floats | None = None
