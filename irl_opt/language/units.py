"""The size of reward at which a problem is solved and judged."""

from __future__ import annotations

import numpy as np

from irl_opt.arrays import Floats, largest
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Bound
from irl_opt.language.scope import Point, Scope
from irl_opt.language.terms import L1, Box, Optimal

SMALL = 1e-3
"""An answer this much smaller than its unit has too few digits left."""


def box_of(problem: Declaration) -> Floats:
    """The tightest r_max of each weight."""
    scope = problem.scope
    boxes = [c.limits(scope) for c in problem.constraints if isinstance(c, Box)]
    return np.asarray(np.min([np.full(len(scope.names), np.inf), *boxes], axis=0))


def weight_units(scope: Scope, unit: float, box: Floats) -> Floats:
    """The amount of each weight that gives one unit of reward, or else the most that it may be."""
    return np.minimum(unit / scope.sizes, box)


def natural_units(problem: Declaration) -> list[float]:
    """The sizes of reward that the declaration mentions, from the likeliest unit downwards.

    That is the box where there is one, and otherwise the largest constant.
    """
    if fixed := [leaf.fixed_unit for leaf in problem.leaves() if leaf.fixed_unit]:
        return fixed[:1]
    scope = problem.scope
    box = box_of(problem) * scope.sizes
    sizes = set(np.unique(box[np.isfinite(box)]).tolist())
    for leaf in problem.leaves():
        if isinstance(leaf, Optimal):
            sizes.add(leaf.margin)
        elif isinstance(leaf, L1):
            sizes.add(largest(leaf.centers(scope) * scope.sizes))
    sizes.update(bound_sizes(problem))
    most = box.max() if len(box) else np.inf
    return sorted((size for size in sizes if 0 < size <= most), reverse=True) or [1.0]


def bound_sizes(problem: Declaration) -> list[float]:
    """For each side constraint with a constant, the reward that would balance it."""
    origin = problem.scope.origin
    excesses = [c.excess for c in problem.constraints if isinstance(c, Bound)]
    pairs = [
        (largest(excess.value(origin)), largest(excess.scale_at(origin))) for excess in excesses
    ]
    return [constant / scale_at for constant, scale_at in pairs if constant and scale_at]


def finer_unit(problem: Declaration, point: Point) -> float | None:
    """A smaller unit to solve at, where the answer is lost in this one.

    `Box(1e9)` beside `Optimal(margin=1)` would otherwise let the zero reward pass.
    """
    size = largest(point.weights * point.scope.sizes)
    if size >= SMALL * point.unit or not problem.scope.names:
        return None
    smaller = [unit for unit in natural_units(problem) if unit < SMALL * point.unit]
    return max(size, smaller[0]) if smaller else None
