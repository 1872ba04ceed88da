"""A smooth loss near some weights, as a term of a linear program.

With y = D(w − w₀) the move along the axes of the loss's curvature,

    loss(w) ≈ loss(w₀) + g·(w − w₀) + Σⱼ ½hⱼyⱼ²,        |yⱼ| ≤ reachⱼ

and each parabola is replaced by chords that grow longer away from 0. A chord is a bounded column
whose cost is its slope, so the program has one row for each axis.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from irl_opt.arrays import Floats, Sparse, largest
from irl_opt.compiler.affine import Affine
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point
from irl_opt.lp.program import Block

if TYPE_CHECKING:
    from irl_opt.compiler.compilation import Compilation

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
    def coarseness(self) -> float:
        """The most by which the shortest chords lie above the parabolas."""
        return float(self.curvature @ (KNOTS[1] * self.reach) ** 2 / 8)

    def linear(self, compilation: Compilation) -> Affine:
        layout, weights = compilation.layout, compilation.weights.affine
        lengths = np.outer(self.reach, np.tile(np.diff(KNOTS), 2))
        slopes = np.outer(self.curvature * self.reach, np.tile(KNOTS[1:] + KNOTS[:-1], 2) / 2)
        n_axes, each = lengths.shape
        chords = layout.add_columns(Block("chord", lengths.size), 0.0, lengths.ravel(), 1.0)
        signs = np.tile(np.repeat([-1.0, 1.0], each // 2), n_axes)
        width = layout.n_columns
        along = sparse.csr_array((signs, chords, each * np.arange(n_axes + 1)), (n_axes, width))
        moved = weights.mapped(self.axes) + Affine(along, -np.asarray(self.axes @ self.center))
        layout.add_rows(Block("move along an axis", n_axes), moved, 0.0, 0.0)
        level = np.array([self.level - self.slope @ self.center])
        rise = sparse.csr_array((slopes.ravel(), chords, np.array([0, lengths.size])), (1, width))
        return weights.dot(self.slope) + Affine(rise, level)

    def value(self, point: Point) -> Floats:
        move = point.weights - self.center
        share = np.abs(np.asarray(self.axes @ move)) / self.reach
        chords = np.maximum(np.interp(share, KNOTS, KNOTS**2), share**2)
        rise = (self.curvature * self.reach**2) @ chords / 2
        return np.array([self.level + self.slope @ move + rise])

    def grain(self, point: Point) -> Floats:
        return np.array([max(largest(self.slope * point.weight_units), 1.0)])

    def __str__(self) -> str:
        return f"LocalLoss(<{len(self.reach)} parabolas around the weights so far>)"
