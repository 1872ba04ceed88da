"""Checking that a change of policy is safe, from the MDP and the declaration alone.

A change d in the feature expectations gains d·w. Each constraint on the weights says that some
aⱼ·w + hⱼ is not negative. If d·w is a sum of those with multipliers that are not negative, plus a
constant that is not negative either, then no reward that meets the constraints can lose.

The aⱼ come from evaluating each constraint at one weight at a time, and the multipliers from
least squares, so nothing of the program that found the policy is used.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from irl_opt.language.constraint import Constraint
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Bound, Constant
from irl_opt.language.scope import Point, Scope
from irl_opt.language.terms import Box, Optimal
from irl_opt.language.variables import SomeWeights
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import ROUNDING

FARTHEST = 1e5
"""A bound beyond this many times the reward's size is loosened, which only adds rewards."""


def unexplained_change(rewards: Declaration, change: Floats, units: Floats, size: float) -> float:
    """The part of a change, in `units`, that the constraints do not prove harmless.

    No reward that meets them loses more than this times (Σ|wᵢ|·unitsᵢ + size).
    """
    from scipy.optimize import nnls  # It is slow to import.

    scope = rewards.scope
    parts = [part for c in rewards.constraints for part in _inequalities(c, scope)]
    slopes, levels = (np.concatenate(x) for x in zip(*parts, strict=True))
    lengths = np.linalg.norm(slopes / units, axis=1)
    kept = (lengths > 0) & (levels <= FARTHEST * size * lengths)
    levels = np.maximum(levels[kept] / (size * lengths[kept]), -FARTHEST)
    generators = np.column_stack([slopes[kept] / units / lengths[kept, None], levels])
    generators = np.vstack([generators, np.eye(len(units) + 1)[-1]]).T
    target = np.append(change / units, 0.0)
    return largest(
        generators @ nnls(generators, target, maxiter=100 * sum(generators.shape))[0] - target
    )


def _inequalities(constraint: Constraint, scope: Scope) -> Iterator[tuple[Floats, Floats]]:
    """The slopes and constants of what a constraint keeps at or above zero, if that is linear."""
    eye = np.eye(len(scope.names))

    def probes(size: float) -> Iterator[Point]:
        return (replace(scope.origin, weights=size * row / scope.sizes) for row in eye)

    if isinstance(constraint, Box):
        yield np.vstack([eye, -eye]), np.tile(constraint.limits(scope), 2)
    elif isinstance(constraint, Optimal):
        source, deviations, floors = constraint.floors(scope)
        tables = [point.comparisons(source) for point in probes(1.0)]
        always_zero = source.unit_sizes.always_zero

        def slopes(picked: list[Floats]) -> Floats:
            matrix = np.column_stack(picked)
            return np.asarray(np.where(np.abs(matrix) < ROUNDING, 0.0, matrix) * scope.sizes)

        changing = [source.at_deviations(np.where(always_zero, 0.0, table)) for table in tables]
        yield slopes(changing)[deviations], -floors
        if source.n_ties:
            ties = slopes(
                [source.at_deviations(np.where(always_zero, 0.0, t), ties=True) for t in tables]
            )
            yield np.vstack([ties, -ties]), np.zeros(2 * len(ties))
    elif isinstance(constraint, Bound) and all(
        isinstance(leaf, SomeWeights | Constant) for leaf in constraint.leaves()
    ):
        # A huge step, so that a large constant takes no digits from the slope.
        excess, step = constraint.excess, 2.0**200
        level = excess.value(scope.origin)
        rises = np.column_stack([excess.value(point) - level for point in probes(step)])
        for sign in {">=": [1], "<=": [-1], "==": [1, -1]}[constraint.sense]:
            yield sign * rises / step * scope.sizes, sign * level


def worst_mean(values: Floats, share: float) -> float:
    """The mean of the lowest `share` of some values. The last one may count in part."""
    counted = np.clip(share * len(values) - np.arange(len(values)), 0.0, 1.0)
    return float(np.sort(values) @ counted / counted.sum())
