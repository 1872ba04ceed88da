"""Checking an answer against the declaration, independently of the compiled program."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point
from irl_opt.language.variables import SomeWeights
from irl_opt.numerics.arrays import largest


def violations(problem: Declaration, point: Point) -> list[str]:
    """A message for each term of the declaration that the answer violates."""
    terms = dict.fromkeys([*problem.constraints, *problem.leaves()])
    return [text for term in terms if (text := term.violation(point))]


def objective_at(objective: Expression | None, point: Point) -> tuple[float, float]:
    """The objective's value, and the size of its parts, against which its errors are judged."""
    if objective is None:
        return 0.0, 1.0
    judged = point
    named = [x.positions(point.scope) for x in objective.leaves() if isinstance(x, SomeWeights)]
    if named:
        # The weight of a tiny feature has a huge unit, which counts only if the answer is as large.
        used = np.concatenate(named)
        most = max(largest(point.varying.weights[used]), point.weight_units[used].min())
        if point.weight_units[used].max() > most:
            judged = replace(point, weight_units=np.minimum(point.weight_units, most))
    size = max(largest(objective.scale_at(judged)), largest(objective.magnitude_at(point)))
    return float(objective.value(point)[0]), size or 1.0
