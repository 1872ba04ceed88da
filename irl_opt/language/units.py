"""The units in which a problem is solved, and the finer ones in which its answer is judged.

A problem is first solved in one unit of reward, the largest that the declaration mentions. In the
answer each weight has a unit of its own: its actual size, but no less than the smallest size that
the declaration mentions. So a loose box, or one huge weight, excuses no error in the others.

A side constraint may hold a weight far from zero, as `Weight("crash") == -1e9` does. That part of
the weight is a known constant, so it widens a tolerance only by its rounding error.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Bound
from irl_opt.language.region import Region
from irl_opt.language.scope import Point
from irl_opt.language.terms import L1, Box, Optimal
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import CONSTANT_SHARE, INTERIOR_POINT_TOL, TOLERANCE


class Units:
    """What a declaration says about the sizes of its weights."""

    def __init__(self, problem: Declaration) -> None:
        self._problem, self.scope = problem, problem.scope
        boxes = [c.limits(self.scope) for c in problem.constraints if isinstance(c, Box)]
        self.box: Floats = np.min([np.full(len(self.scope.names), np.inf), *boxes], axis=0)
        """The tightest r_max of each weight."""
        self._region = Region.of(self.scope, problem.constraints)
        self._fixed = next((x.fixed_unit for x in problem.leaves() if x.fixed_unit), None)

    @cached_property
    def _nearest_zero(self) -> Floats:
        """The value nearest to zero that each weight may have."""
        return self._region.clip(np.zeros(len(self.box)))

    @cached_property
    def _stated(self) -> list[float]:
        """The sizes of reward that boxes, side constraints and the centres of L1 mention."""
        scope = self.scope
        bounds = np.r_[self.box * scope.sizes, np.abs(self._nearest_zero) * scope.sizes]
        sizes = set(np.unique(bounds).tolist())
        sizes.update(bound_sizes(self._problem))
        for leaf in self._problem.leaves():
            if isinstance(leaf, L1):
                sizes.add(largest(leaf.centers(scope) * scope.sizes))
        return [size for size in sizes if 0 < size < np.inf]

    @cached_property
    def natural(self) -> list[float]:
        """The candidates for the unit of reward, in falling order.

        The first is the box where there is one, and otherwise the largest constant.
        """
        if self._fixed:
            return [self._fixed]
        margins = (x.margin for x in self._problem.leaves() if isinstance(x, Optimal))
        most = (self.box * self.scope.sizes).max() if len(self.box) else np.inf
        sizes = {size for size in (*self._stated, *margins) if 0 < size <= most}
        return sorted(sizes, reverse=True) or [1.0]

    @cached_property
    def _finest(self) -> float:
        """The smallest size of reward that the declaration mentions."""
        return self._fixed or min(
            [self.natural[0], *(x for x in self._stated if 2 * x < self.natural[0])]
        )

    @cached_property
    def constants(self) -> Floats:
        """The part of each weight that is held far beyond the finest size, or else zero."""
        features, sizes = self.scope.features, self.scope.sizes.copy()
        if features is not None:
            order = self.scope.order(features)
            sizes[order] = np.maximum(sizes[order], features.peaks)
        return np.where(
            np.abs(self._nearest_zero) * sizes >= SCALE_GAP * self._finest, self._nearest_zero, 0.0
        )

    def uniform(self, unit: float | None = None) -> Point:
        """One unit of reward for all weights, by default the largest candidate."""
        unit = unit or self.natural[0]
        units = np.minimum(unit / self.scope.sizes, self.box)
        return Point(self.scope, units, unit, units)

    def starts(self) -> Iterator[Point]:
        """The units to solve in, in the order to try them.

        The declaration does not say whether a weight is held at a huge value, or the smallest
        constant is a rounding error. Only in the first case are the other weights small.
        """
        if self.constants.any():
            finest = self.uniform(self._finest)
            units = np.maximum(finest.weight_units, np.abs(self.constants))
            yield replace(finest, weights=units, weight_units=units)
        yield self.uniform()

    def point(
        self,
        weights: Floats,
        variables: Mapping[Hashable, tuple[Floats, Floats]] | None = None,
        unit: float | None = None,
    ) -> Point:
        """An answer with the units that it is judged in. `unit` is the coarsest allowed."""
        sizes, unit = self.scope.sizes, unit or self.natural[0]
        amounts = np.abs(weights - self.constants) * sizes
        size = largest(amounts)
        for smaller in self.natural if len(weights) else ():
            # Box(1e9) beside Optimal(margin=1) would otherwise let the zero reward pass.
            if SCALE_GAP * max(size, smaller) < unit:
                unit = max(size, smaller)
        units = np.minimum(np.clip(amounts, min(self._finest, unit), unit) / sizes, self.box)
        units = np.maximum(units, CONSTANT_SHARE * np.abs(self.constants))
        return Point(self.scope, weights, unit, units, variables, self.constants)

    def rounded(self, weights: Floats, units: Floats) -> Floats:
        """Round each weight that a solver left next to zero, or to a bound, to that value."""
        result = np.zeros(len(weights)) if largest(weights / units) <= TOLERANCE else weights
        for place in (np.zeros(len(weights)), self._region.lower, self._region.upper):
            result = np.where(np.abs(result - place) <= INTERIOR_POINT_TOL * units, place, result)
        return result


def bound_sizes(problem: Declaration) -> list[float]:
    """For each side constraint with a constant, the size of reward that equals the constant."""
    origin = problem.scope.origin
    excesses = [c.excess for c in problem.constraints if isinstance(c, Bound)]
    pairs = [(largest(e.value(origin)), largest(e.scale_at(origin))) for e in excesses]
    return [constant / scale for constant, scale in pairs if constant and scale]
