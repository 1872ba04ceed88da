"""The weights' columns.

With an L1 term they are split as w = center + w⁺ − w⁻. The term is then a sum of columns and the
box a bound on them, so neither needs a row.
"""

from __future__ import annotations

import numpy as np

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.layout import Layout
from irl_opt.lp.program import Block
from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Floats, Ints


class WeightColumns:
    """The columns that hold the weights. `affine` gives the weights in terms of them."""

    def __init__(
        self, layout: Layout, names: Labels, box: Floats, units: Floats, center: Floats | None
    ) -> None:
        self._layout, self._names, self._center = layout, names, center
        self._distances: dict[bytes, Affine] = {}
        self.box, self.units = box, units
        if center is None:
            self._columns = [self._add("weight", -box, box)]
            self.affine = Affine.of(self._columns[0])
            return
        self._columns = [
            self._add(title, np.maximum(-box - c, 0), np.maximum(box - c, 0))
            for title, c in (("weight, part above", center), ("weight, part below", -center))
        ]
        above, below = map(Affine.of, self._columns)
        self.affine = above - below + Affine.fixed(np.array(center))
        self._distances[(center + 0.0).tobytes()] = above + below

    def _add(self, title: str, lower: Floats, upper: Floats) -> Ints:
        block = self._block(title)
        return self._layout.add_columns(block, lower, upper, self.units, auxiliary=False)

    def _block(self, title: str) -> Block:
        return Block(title, len(self._names), ((self._names, np.arange(len(self._names))),))

    def distance(self, center: Floats) -> Affine:
        """Give an expression that is at least |w − center|, and equals it when it is minimised."""
        key = (center + 0.0).tobytes()
        if key not in self._distances:
            block = self._block("distance of a weight from its center")
            distance = Affine.of(self._layout.add_columns(block, 0.0, unit=self.units))
            for sign in (1.0, -1.0):
                offset = self.affine - Affine.fixed(np.array(center))
                self._layout.add_rows(block, distance + offset * sign)
            self._distances[key] = distance
        return self._distances[key]

    def plain_columns(self) -> Ints:
        """Give one column for each weight, unsplit, so that a host model can refer to it."""
        if self._center is None:
            return self._columns[0]
        columns = self._add("weight", -self.box, self.box)
        self._layout.add_rows(self._block("weight"), Affine.of(columns) - self.affine, 0.0, 0.0)
        self.affine = Affine.of(columns)
        return columns

    def decode(self, x: Floats) -> Floats:
        """Read the weights from x."""
        return np.asarray(np.clip(self.affine.at(x), -self.box, self.box) + 0.0)

    def box_duals(self, reduced_costs: Floats) -> Floats:
        """How fast the minimum grows with each weight's r_max."""
        if self._center is None:
            return np.where(np.isfinite(self.box), -np.abs(reduced_costs[self._columns[0]]), 0.0)
        duals = np.zeros(len(self.box))
        for columns, c in zip(self._columns, (self._center, -self._center), strict=True):
            z = reduced_costs[columns]
            duals -= np.abs(z) * np.where(z < 0, self.box >= c, -self.box > c)
        return np.where(np.isfinite(self.box), duals, 0.0)
