"""A smooth loss near some weights, as a term of a linear program.

With y = D(w − w₀) the move along the axes of the loss's curvature,

    loss(w) ≈ loss(w₀) + g·(w − w₀) + Σⱼ ½hⱼyⱼ²,        |yⱼ| ≤ reachⱼ

Each term ½hⱼyⱼ² is replaced by its piecewise-linear interpolation, whose chords grow longer away
from 0.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point
from irl_opt.numerics.arrays import Floats, Sparse, largest

KNOTS = np.r_[0.0, 1.5 ** np.arange(-15, 1)]
"""Where the chords meet, as shares of the reach."""


@dataclass(frozen=True, eq=False, repr=False)
class LocalLoss(Expression):
    """Its unit of reward is 1, which is the size of the noise in a logit model."""

    center: Floats
    """w₀."""
    level: float
    slope: Floats
    axes: Sparse
    """D."""
    curvature: Floats
    reach: Floats

    concave = False
    uses_weights = True
    fixed_unit = 1.0

    @property
    def chord_error(self) -> float:
        """The most by which the shortest chords lie above the parabolas."""
        return float(self.curvature @ (KNOTS[1] * self.reach) ** 2 / 8)

    def value(self, point: Point) -> Floats:
        move = point.weights - self.center
        share = np.abs(np.asarray(self.axes @ move)) / self.reach
        chords = np.maximum(np.interp(share, KNOTS, KNOTS**2), share**2)
        rise = (self.curvature * self.reach**2) @ chords / 2
        return np.array([self.level + self.slope @ move + rise])

    def scale_at(self, point: Point) -> Floats:
        return np.array([max(largest(self.slope * point.weight_units), 1.0)])

    def __str__(self) -> str:
        return f"LocalLoss(<{len(self.reach)} piecewise-linear terms around the fitted weights>)"
