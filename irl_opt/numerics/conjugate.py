"""Conjugate gradients for several right-hand sides at once, as a Newton step needs them.

SciPy's takes one side at a time, and does not notice a direction of negative curvature.
"""

from collections.abc import Callable

import numpy as np

from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import OBJECTIVE_TOL

MOST_ITERATIONS = 500


Product = Callable[[Floats], Floats]


def conjugate_gradients(
    product: Product, preconditioner: Product, right: Floats, negligible: float
) -> tuple[Floats, Floats]:
    """For each column b, minimise ½ xᵀHx − bᵀx. It gives the solutions and their residuals.

    A column is done once what it can still gain is `negligible`, or a tiny share of what it has
    gained. It also stops where H is not positive, and is then still a direction of descent.
    """
    solution, residual = np.zeros(right.shape), right.copy()
    direction = preconditioner(residual)
    left = _dots(residual, direction)
    going = left > negligible
    for iteration in range(MOST_ITERATIONS):
        if not going.any():
            break
        image = product(direction)
        curvature = _dots(direction, image)
        if not iteration:
            curvature = np.where(curvature > 0, curvature, left)
        going &= curvature > 0
        length = np.divide(left, curvature, out=np.zeros(len(left)), where=going)
        solution += length * direction
        residual -= length * image
        scaled = preconditioner(residual)
        before, left = left, _dots(residual, scaled)
        going &= left > np.maximum(negligible, OBJECTIVE_TOL * _dots(solution, right))
        direction = scaled + np.divide(left, before, out=0 * left, where=going) * direction
    return solution, residual


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ik,ik->k", a, b))
