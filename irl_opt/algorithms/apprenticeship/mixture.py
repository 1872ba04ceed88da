"""Abbeel and Ng's reward step.

With μ̄ the feature expectations of a mixture of the policies so far, the weights w = μ_E − μ̄ are
those under which the expert beats that mixture by the most. After each new policy, μ̄ moves to the
point nearest μ_E: on the segment from μ̄ to that policy's μ ("projection"), or among all mixtures
("max-margin", whose quadratic program is the dual of the paper's).
"""

from contextlib import suppress

import numpy as np

from irl_opt.language.expressions import Bound
from irl_opt.language.variables import Variable
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, SUM_ROUNDING, TOLERANCE
from irl_opt.problem import Problem
from irl_opt.solving.solution import Solution


class Mixture:
    """A mixture of points, each the μ − μ_E of a policy, that comes ever nearer to the origin."""

    solver: str | None = None

    def __init__(self, first: Floats, method: str) -> None:
        self.points, self.shares, self.offset = first[None], np.ones(1), first
        self._method = method

    @property
    def distance(self) -> float:
        """From the origin."""
        return float(np.linalg.norm(self.offset))

    @property
    def direction(self) -> Floats:
        """Toward the origin, at length 1, or zeros at the origin."""
        return -self.offset / (self.distance or 1.0)

    def add(self, point: Floats) -> bool:
        """Mix in one more point if that comes nearer, and say whether it does."""
        before, way = self.distance, point - self.offset
        step = float(np.clip(-self.offset @ way / (way @ way), 0, 1)) if way.any() else 0.0
        points = np.vstack([self.points, point])
        candidates = [np.append(self.shares * (1 - step), step)]
        if self._method == "max-margin" and before:
            unit = max(before, FEASIBILITY_TOL * largest(points))
            with suppress(RuntimeError):  # If rounding makes it cycle, the projection's step holds.
                candidates.append(nearest_mixture(points / unit))
        shares = min(candidates, key=lambda shares: np.linalg.norm(shares @ points))
        if np.linalg.norm(shares @ points) >= before * (1 - SUM_ROUNDING):
            return False
        self.points, self.shares, self.offset = points, shares, shares @ points
        return True


def nearest_mixture(points: Floats) -> Floats:
    """The shares of the points, one in each row, whose mixture is nearest to the origin.

    For u = c·shares, ‖uP‖² + (Σu − 1)² is at best d² / (1 + d²), where d is the mixture's distance.
    That rises with d, so non-negative least squares finds the shares, exactly.
    """
    from scipy.optimize import nnls  # It is slow to import.

    matrix = np.vstack([points.T, np.ones(len(points))])
    u, _ = nnls(matrix, np.append(np.zeros(points.shape[1]), 1.0))
    return np.asarray(u / u.sum())


class LeastSumMixture(Mixture):
    """The mixture with the least sum of absolute entries, of which the last is never negative.

    This is the master program of Dantzig and Wolfe's column generation, for the LP of `program.py`.
    Its duals are the direction.
    """

    def __init__(self, first: Floats) -> None:
        super().__init__(first, "lp")
        self._direction = np.append(-np.sign(first[:-1]), -1.0)

    @property
    def distance(self) -> float:
        """From the origin."""
        return float(np.abs(self.offset).sum())

    @property
    def direction(self) -> Floats:
        """With entries from −1 to 1. Along it no point so far is nearer than the mixture."""
        return self._direction

    def add(self, point: Floats) -> bool:
        """Mix in one more point, unless it cannot help or rounding keeps it from helping."""
        if self._direction @ point <= (self.points @ self._direction).max():
            return False
        points = np.vstack([self.points, point])
        shares, miss = Variable("shares", len(points)), Variable("difference", len(point) - 1)
        offset = points[:, :-1].T @ shares
        sides = [-miss <= offset, -miss <= -offset]
        problem = Problem().minimize(miss.sum() + points[:, -1] @ shares)
        solution = problem.subject_to(sides, shares >= 0, shares.sum() == 1).solve()
        found = solution.value(shares).clip(0)
        found /= found.sum()
        if np.abs(found @ points).sum() > self.distance + TOLERANCE * largest(self.points[0]):
            return False  # The point is so far off that its share is lost in the tolerance.
        self.points, self.shares, self.offset = points, found, found @ points
        self._direction, self.solver = np.append(net_prices(solution, sides), -1.0), solution.solver
        return True


def net_prices(solution: Solution, sides: list[Bound]) -> Floats:
    """The duals of the rows that hold features up, less those of any that hold them down."""
    assert solution.duals is not None
    prices = [np.abs(np.atleast_1d(solution.duals[side])) for side in sides]
    return np.asarray(prices[0] - sum(prices[1:]))
