"""The quadratic model of a loss, and the quadratic program that gives a Newton step.

With d the step in scaled entries, z the scaled point and c the scaled penalty, the program is

    minimise    g·d + ½ dᵀHd + c·t
    subject to  −(t + |z|) ≤ z + d ≤ t + |z|,    |d| ≤ radius,    and the constraints

so that t is the change in |z|. Where no penalty or constraint acts, it comes down to Hd = −g.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irl_opt.algorithms.fit.optimiser.objective import Loss, Objective, negligible
from irl_opt.language.region import Region
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, largest, row_scales, selector
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, INTERIOR_POINT_TOL, ROUNDING

RADIUS, LEAST_RADIUS = 4.0, 0.05
"""Of the first trust region and of the smallest, in scaled entries."""


@dataclass(frozen=True, eq=False)
class QuadraticModel:
    """level + gradient·d + ½ Σⱼ curvatureⱼ·(axesⱼ·d)², for a scaled step d from `center`."""

    center: Floats
    columns: Ints
    """The entries that may move."""
    scales: Floats
    level: float
    gradient: Floats
    axes: Floats
    """The eigenvectors of the Hessian, as rows."""
    curvature: Floats
    """Positive, so that the model is convex even where the loss is not."""
    exact: bool
    """False if the Hessian had to be changed for that."""

    @classmethod
    def of(cls, loss: Loss, objective: Objective) -> QuadraticModel:
        """At the loss's point. A negative eigenvalue of the Hessian counts by its size."""
        columns = objective.moving(loss)
        gradient, hessian, scales = loss.derivatives(columns)
        scales = np.maximum(scales, objective.penalty[columns])
        eigenvalues, vectors = np.linalg.eigh(hessian / np.outer(scales, scales))
        curvature = np.abs(eigenvalues).clip(ROUNDING)
        exact = bool(eigenvalues.min(initial=0.0) > -FEASIBILITY_TOL)
        return cls(
            loss.point, columns, scales, loss.value, gradient / scales, vectors.T, curvature, exact
        )

    def scaled_step(self, point: Floats) -> Floats:
        return np.asarray((point - self.center)[self.columns] * self.scales)

    def value(self, point: Floats) -> float:
        step = self.scaled_step(point)
        rise = self.curvature @ (self.axes @ step) ** 2 / 2
        return float(self.level + self.gradient @ step + rise)

    def minimiser(self, objective: Objective, radius: float) -> Floats | None:
        """Of the model plus the penalty, in the region and the radius. None if PIQP fails."""
        point, region = self.center.copy(), objective.region
        if not len(self.columns):
            return point
        if not objective.penalty[self.columns].any() and len(region.lower) == len(point):
            slopes = self.axes @ self.gradient
            step = -(slopes * (np.abs(slopes) > ROUNDING) / self.curvature) @ self.axes
            point[self.columns] += step / self.scales
            if largest(step) <= radius and region.contains(point):
                return point
        if (answer := self._solve_program(objective, radius)) is None:
            return None
        found = self.center[self.columns] + answer / self.scales
        # An interior-point method stops just short of a bound, or of the penalty's kink at zero.
        lower, upper = (bound[self.columns] for bound in objective.bounds)
        kink = np.where(objective.penalty[self.columns] > 0, 0.0, np.inf)
        for place in (kink, lower, upper):
            found = np.where(np.abs(found - place) * self.scales < INTERIOR_POINT_TOL, place, found)
        point[self.columns] = found.clip(lower, upper)
        return point

    def _solve_program(self, objective: Objective, radius: float) -> Floats | None:
        """The variables are d, then the region's auxiliary variables, then t."""
        region, n = self._scaled_region(objective.region, radius), len(self.columns)
        cost = objective.penalty[self.columns] / self.scales
        penalised = np.flatnonzero(cost)
        linear = np.r_[self.gradient, np.zeros(len(region.lower) - n), cost[penalised]]
        if len(penalised):
            z = (self.center[self.columns] * self.scales)[penalised]
            region = _with_penalty(region, penalised, z, radius)
        hessian = sparse.csc_matrix(np.triu((self.axes.T * self.curvature) @ self.axes))
        if others := len(linear) - n:
            hessian = sparse.csc_matrix(sparse.block_diag([hessian, csr((others, others))]))
        answer = _solve_by_piqp(hessian, linear, region)
        return None if answer is None else answer[:n]

    def _scaled_region(self, region: Region, radius: float) -> Region:
        """Over d and the auxiliary variables, with the largest entry of each row at 1."""
        k, n = len(self.center), len(self.columns)
        if region.is_box:
            lower, upper = (self.scaled_step(bound) for bound in (region.lower, region.upper))
            return Region(
                lower.clip(-radius), upper.clip(max=radius), csr((0, n)), *np.zeros((2, 0))
            )
        used = np.r_[self.columns, k : len(region.lower)]
        origin = np.pad(self.center, (0, len(used) - n))
        rows, at_origin = csr(region.rows[:, used]), region.rows @ origin
        low, high = region.row_lower - at_origin, region.row_upper - at_origin
        units = _column_units(rows, 1 / self.scales, np.minimum(np.abs(low), np.abs(high)))
        sizes = row_scales(rows, units)
        kept = np.flatnonzero(sizes)
        low, high = low[kept] / sizes[kept], high[kept] / sizes[kept]
        # A huge slack would cost PIQP its accuracy. So a side that no step comes near is brought
        # closer, which keeps every step feasible.
        far = 10 * len(used) * max(radius, 1.0)
        limit = np.r_[np.full(n, radius), np.full(len(used) - n, np.inf)]
        return Region(
            np.maximum((region.lower - origin)[used] / units, -limit),
            np.minimum((region.upper - origin)[used] / units, limit),
            csr(selector(kept, len(sizes), 1 / sizes[kept]) @ (rows * units)),
            np.where(np.isfinite(low) & (high > -far), low.clip(-far), low),
            np.where(np.isfinite(high) & (low < far), high.clip(max=far), high),
        )


def _with_penalty(region: Region, penalised: Ints, z: Floats, radius: float) -> Region:
    """The region with a column t and two rows for each penalised entry, whose value is z."""
    width, size = len(region.lower), len(region.lower) + len(z)
    # No step reaches a kink that lies beyond the radius, so it may as well lie at the radius.
    z = z.clip(-radius, radius)
    d, t = selector(penalised, size), selector(np.arange(width, size), size)
    # |t| ≤ radius at the optimum. Without a bound, a t that costs little would drift far off.
    limit, unbounded = np.full(len(z), 2 * radius), np.full(len(z), np.inf)
    return Region(
        np.r_[region.lower, -unbounded],
        np.r_[region.upper, limit],
        csr(sparse.vstack([region.rows @ selector(np.arange(width), size), t - d, t + d])),
        np.r_[region.row_lower, z - np.abs(z), -z - np.abs(z)],
        np.r_[region.row_upper, unbounded, unbounded],
    )


def _column_units(rows: Sparse, first: Floats, sides: Floats) -> Floats:
    """The units of the first columns, and then one for each auxiliary variable.

    That is the least with which the variable balances one of its rows: the row's side, or its
    entries whose units are known.
    """
    units = np.pad(first, (0, rows.shape[1] - len(first)))
    while not units.all():
        sizes = row_scales(rows, units)
        sizes = np.where(sizes > 0, np.maximum(sizes, sides), np.inf)
        inverse = row_scales(csr(rows.T), 1 / sizes) * (units == 0)
        if not inverse.any():
            return np.where(units > 0, units, 1.0)
        units[inverse > 0] = 1 / inverse[inverse > 0]
    return units


def _solve_by_piqp(
    hessian: sparse.csc_matrix[np.float64], linear: Floats, region: Region
) -> Floats | None:
    """Minimise linear·x + ½ xᵀHx in the region, given the upper triangle of H."""
    import piqp  # Only a fit with a penalty, a constraint or a long step needs it.

    solver = piqp.SparseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = ROUNDING
    solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = ROUNDING
    # Without this it stalls where many rows bind at once, as those of `Optimal` do.
    solver.settings.iterative_refinement_always_enabled = True
    equal = region.row_lower == region.row_upper
    solver.setup(
        hessian,
        linear,
        sparse.csc_matrix(region.rows[equal]),
        region.row_lower[equal],
        sparse.csc_matrix(region.rows[~equal]),
        region.row_lower[~equal],
        region.row_upper[~equal],
        region.lower,
        region.upper,
    )
    solved = solver.solve() == piqp.PIQP_SOLVED
    # It may stop short of the accuracy that was asked for, and still have enough.
    info, answer = solver.result.info, np.array(solver.result.x)
    feasible = max(info.primal_res, info.dual_res) <= FEASIBILITY_TOL
    accurate = feasible and info.duality_gap <= negligible(abs(info.primal_obj))
    return answer if solved or accurate else None
