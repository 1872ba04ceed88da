"""Mehrotra's predictor-corrector method, with Gondzio's corrections, on a `StandardForm`.

With duals z, each direction solves

    C dx − ds + δ dz = rhs + s − C x
    Cᵀ dz − ρ dx     = cost − Cᵀ z
    z ds + s dz      = target            in the rows that are inequalities.

The small δ and ρ keep the system definite. They damp the step, and do not move the optimum.
"""

from typing import NamedTuple

import numpy as np

from irl_opt.lp import Floats, Status
from irl_opt_backends.cholesky.form import StandardForm
from irl_opt_backends.cholesky.system import NewtonSystem

DELTA = 1e-10
"""The first value of δ, which then moves between 1e-14 and 1e-6."""
DELTA_RHO = 1e-21
"""δρ, which stays fixed."""
TO_BOUNDARY = 0.99
"""The share of the longest step that is taken."""


class Direction(NamedTuple):
    """Changes, and the longest steps, up to 1, that keep s and z positive."""

    x: Floats
    s: Floats
    z: Floats
    primal: float
    dual: float


class InteriorPoint:
    """The iterate.

    Attributes
    ----------
    x, z : Floats
        The columns, and a dual for each row of the form.
    error : float
        The largest of the primal residual, the dual residual and a tenth of the relative gap.
    """

    def __init__(self, form: StandardForm) -> None:
        self._form, self._system = form, NewtonSystem(form.matrix())
        self._m, self._k = form.n_rows, form.n_equal
        self._corrections = 5 if self._system.dense else 2
        # At unit scale this start takes fewer steps than Mehrotra's, and needs no factor. Small
        # slacks cost tiny steps at first. But where x = 0 is infeasible, as under a floor on the
        # margins, large ones cost more later on.
        self.x = np.zeros(len(form.cost))
        self._s = np.maximum(-form.rhs[self._k :], 0) + (0.15 if (form.rhs > 0).any() else 1.0)
        self.z = np.concatenate([np.zeros(self._k), 10 / np.maximum(self._s / 2, 1)])
        self._delta = DELTA
        self._violations: list[float] = []
        self._measure()

    def step(self) -> Status | None:
        """Take one step. Gives INFEASIBLE or UNBOUNDED if the iterates are running away."""
        self._factorise()
        d = self._corrected_direction()
        self.x += TO_BOUNDARY * d.primal * d.x
        self._s += TO_BOUNDARY * d.primal * d.s
        self.z += TO_BOUNDARY * d.dual * d.z
        primal, dual = self._primal, self._dual
        # An exact Newton step would shrink each residual by its length.
        primal *= 1 - TO_BOUNDARY * d.primal
        dual *= 1 - TO_BOUNDARY * d.dual
        dx = d.x
        del d
        self._measure()
        self._balance(self._primal - primal, self._dual - dual)
        if self._is_infeasible():
            return Status.INFEASIBLE
        return Status.UNBOUNDED if self._is_ray(dx) else None

    def _factorise(self) -> None:
        spread = np.full(len(self.z), self._delta)
        spread[self._k :] += self._s / self.z[self._k :]
        # The rows that are bounds fold into the diagonal.
        self._bound_weights = 1 / spread[self._m :]
        diagonal = np.bincount(self._form.bounds.indices, self._bound_weights, len(self.x))
        self._system.update(
            np.asarray(diagonal + DELTA_RHO / self._delta, float), spread[: self._m]
        )

    def _corrected_direction(self) -> Direction:
        target = -self._s * self.z[self._k :]
        d = self._direction(target)
        if not len(target):
            return d
        mean = -target.mean()
        # A blocked predictor would ask for centring alone, which stalls on a thin feasible set.
        centre = mean * min(self._products(d, d.primal, d.dual).mean() / mean, 0.5) ** 4
        target += centre - d.s * d.z[self._k :]
        del d  # Each such vector takes 70 MB at a million states.
        d = self._direction(target)
        for _ in range(self._corrections):
            if min(d.primal, d.dual) > 0.9:
                break
            # Aim further, and pull the products that would then stray back towards the centre.
            products = self._products(d, *(min(1.5 * a + 0.1, 1) for a in (d.primal, d.dual)))
            target += (products.clip(centre / 3, 10 * centre) - products).clip(-10 * centre)
            del products
            better = self._direction(target)
            if better.primal + better.dual < 1.01 * (d.primal + d.dual):
                break
            d = better
        return d

    def _direction(self, target: Floats) -> Direction:
        k, m, bounds = self._k, self._m, self._form.bounds
        ds, dz = target / self.z[k:], self._primal.copy()
        dz[k:] += ds
        f = bounds.T @ (self._bound_weights * dz[m:]) - self._dual
        dx, dz[:m] = self._system.solve(f, dz[:m])
        dz[m:] -= bounds @ dx
        dz[m:] *= self._bound_weights
        share = dz[k:] / self.z[k:]
        dual = -1 / share.min(initial=-1.0)
        ds -= np.multiply(share, self._s, out=share)
        primal = -1 / np.divide(ds, self._s, out=share).min(initial=-1.0)
        return Direction(dx, ds, dz, primal, dual)

    def _products(self, d: Direction, primal: float, dual: float) -> Floats:
        """s·z after steps of these lengths."""
        return np.asarray((primal * d.s + self._s) * (dual * d.z[self._k :] + self.z[self._k :]))

    def _measure(self) -> None:
        form = self._form
        self._primal = form.rhs - form.times(self.x)
        self._primal[self._k :] += self._s
        self._dual = form.cost - form.transposed_times(self.z)
        self._objective, self._bound = _dot(form.cost, self.x), _dot(form.rhs, self.z)
        gap = max(_dot(self._s, self.z[self._k :]), abs(self._objective - self._bound))
        gap /= max(1.0, abs(self._objective))
        self._violations.append(_largest(self._primal / (1 + np.abs(form.rhs))))
        self.error = float(max(self._violations[-1], _largest(self._dual), gap / 10))

    def _balance(self, primal: Floats, dual: Floats) -> None:
        """Move δ against the larger of the two errors that the step left in its equations.

        A large δ leaves a primal error. A small one leaves a dual error, by rounding and by ρ.
        """
        size = 10 * max(1.0, abs(self._objective))
        primal_error = max(_largest(primal), abs(_dot(primal, self.z)) / size)
        dual_error = max(_largest(dual), abs(_dot(dual, self.x)) / size)
        if primal_error > max(10 * dual_error, 1e-3 * self.error):
            self._delta = max(self._delta / 4, 1e-14)
        elif dual_error > max(10 * primal_error, 1e-3 * self.error):
            self._delta = min(self._delta * 4, 1e-6)

    def _is_infeasible(self) -> bool:
        """Whether the violation has stopped falling, while the duals' bound runs far ahead."""
        recent = self._violations[-5:]
        stuck = len(recent) == 5 and recent[-1] > max(0.8 * recent[0], 1e-8)
        return stuck and self._bound - self._objective > 10 * (1 + abs(self._objective))

    def _is_ray(self, dx: Floats) -> bool:
        """Whether the cost falls along dx, and no row stops it."""
        descent = -_dot(self._form.cost, dx)
        if descent <= 1e-9 * _largest(dx):
            return False
        moved = self._form.times(dx)
        moved[self._k :] = moved[self._k :].clip(max=0)
        return bool(_largest(moved) < 1e-9 * min(descent, _largest(dx)))


def _largest(values: Floats) -> float:
    return float(max(values.max(initial=0.0), -values.min(initial=0.0)))


def _dot(a: Floats, b: Floats) -> float:
    # NumPy's BLAS would leave threads spinning, against those of CHOLMOD's own BLAS.
    return float(np.einsum("i,i", a, b))
