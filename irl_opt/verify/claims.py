"""Judging an answer by the declaration alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.arrays import largest
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Bound, Expression
from irl_opt.language.scope import Point
from irl_opt.language.units import SMALL, bound_sizes
from irl_opt.language.variables import Weight


def violations(problem: Declaration, point: Point) -> list[str]:
    """Every claim of the declaration that the answer breaks."""
    # Under a loose box, slack in one side constraint must not undo the constant of another.
    finest = min(bound_sizes(problem), default=np.inf) / SMALL
    share = finest / point.unit if finest < point.unit else 1.0
    strict = replace(point, unit=point.unit * share, weight_units=point.weight_units * share)
    claims = dict.fromkeys([*problem.constraints, *problem.leaves()])
    found = (
        claim.violation(strict if isinstance(claim, Bound) and share < 1 else point)
        for claim in claims
    )
    return [text for text in found if text]


def objective_at(objective: Expression | None, point: Point) -> tuple[float, float]:
    """The objective's value, and the size of its parts, against which its errors are judged."""
    if objective is None:
        return 0.0, 1.0
    coarse, units = point, point.weight_units
    if isinstance(objective, Weight) and not point.weights.any():
        units = objective.scale_at(point)  # It stands alone, so it has no other weight to hide.
    # The weight of a tiny feature has a huge unit, which counts only if the answer is as large.
    if len(units) and units.max() > (most := max(largest(point.weights), units.min())):
        coarse = replace(point, weight_units=np.minimum(units, most))
    size = max(largest(objective.scale_at(coarse)), largest(objective.magnitude_at(point)))
    return float(objective.value(point)[0]), size or 1.0
