"""What is minimised, and the record of a search for its minimum.

minimise    loss(x) + Σᵢ penaltyᵢ·|xᵢ|    over the free entries of x, within a region
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from irl_opt.errors import SolverError
from irl_opt.language.region import Region
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.numerics.tolerances import OBJECTIVE_TOL
from irl_opt.runtime.call import current_call


class Loss(Protocol):
    """A smooth function, evaluated at one point."""

    @property
    def point(self) -> Floats: ...

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Floats: ...

    def at(self, point: Floats) -> Self | None:
        """The same function at another point, or None outside its domain."""

    def derivatives(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        """The gradient, the Hessian and the scales of some entries.

        A step of 1 / scale in an entry changes the loss moderately, whatever the entry's units.
        """

    def rough_scales(self) -> Floats:
        """About the root of the Hessian's diagonal, at the cost of a few gradients."""


L = TypeVar("L", bound=Loss)


@dataclass(frozen=True, eq=False)
class Objective:
    """All of the problem but the loss."""

    penalty: Floats
    free: Mask
    region: Region
    """Its first columns are x. Any others are auxiliary variables, as ‖x‖₁ ≤ 1 needs."""
    slack: float = 0.0
    """For a rough minimum: the gain that may be left, for each entry that is free and not zero."""

    def value(self, loss: Loss) -> float:
        return loss.value + float(self.penalty @ np.abs(loss.point))

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        n = len(self.free)
        return self.region.lower[:n], self.region.upper[:n]

    def tolerance(self, loss: Loss) -> float:
        """The gain that is not worth another round."""
        n_used = int(np.count_nonzero(loss.point[self.free]))
        return max(negligible(self.value(loss)), self.slack * n_used)

    def moving(self, loss: Loss) -> Ints:
        """The free entries, less those that a bound or the penalty holds where they are."""
        x, (lower, upper) = loss.point, self.bounds
        if not ((x <= lower) | (x >= upper) | (x == 0) & (self.penalty > 0))[self.free].any():
            return np.flatnonzero(self.free)
        # The slope of the objective as each entry rises, and as it falls.
        up = loss.gradient + np.where(x < 0, -self.penalty, self.penalty)
        down = np.where(x > 0, -self.penalty, self.penalty) - loss.gradient
        held = ((x >= upper) | (up > 0)) & ((x <= lower) | (down > 0))
        # An entry that shares a row with others may have to move for their sake.
        in_rows = np.isin(np.arange(len(x)), self.region.rows.indices)
        return np.flatnonzero(self.free & (in_rows | ~held))


class Round(NamedTuple):
    """One step of a search, with the objective and the loss after it."""

    objective: float
    loss: float
    possible_gain: float
    step: float
    """The share of the proposed step that was taken."""


@dataclass(frozen=True, eq=False)
class Search(Generic[L]):
    """How far a minimisation has come."""

    loss: L
    rounds: tuple[Round, ...] = ()
    converged: bool = False
    previous: L | None = None
    """Where the last round started."""

    @property
    def stalled(self) -> bool:
        """Whether three rounds in a row found no better point, although they predicted one."""
        return [row.step for row in self.rounds[-3:]] == [0, 0, 0]

    def begin_round(self) -> None:
        """Report progress, and raise `SolverError` at the time limit."""
        check_time()
        current_call().report(f"round {len(self.rounds) + 1}")

    def after(
        self, objective: Objective, loss: L, gain: float, step: float, converged: bool
    ) -> Search[L]:
        """This search with one more round, which ended at `loss`."""
        row = Round(objective.value(loss), loss.value, gain, step)
        return Search(loss, (*self.rounds, row), converged, self.loss)


def negligible(value: float) -> float:
    """The change in an objective of this value that counts as none."""
    return OBJECTIVE_TOL * max(value, 1.0)


def check_time() -> None:
    """Raise `SolverError` at the call's time limit."""
    if current_call().deadline.passed:
        raise SolverError("the fit reached the time limit with no verified answer")
