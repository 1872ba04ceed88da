"""Small programs whose answers were worked out on paper, each a trap in some library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from irl_opt.lp.program import LinearProgram
from irl_opt.lp.result import Status
from irl_opt.numerics.arrays import csr

INF = np.inf
FREE = (-INF, INF)
Row = tuple[float, Sequence[float], float]


@dataclass(frozen=True)
class Known:
    """A program, and its minimum or the reason that it has none."""

    program: LinearProgram
    answer: float | Status


def small(
    cost: Sequence[float], bounds: Sequence[tuple[float, float]], *rows: Row
) -> LinearProgram:
    """A program from its rows, each (lower, coefficients, upper)."""
    matrix = np.array([row[1] for row in rows], float).reshape(len(rows), len(cost))
    row_bounds = np.array([(row[0], row[2]) for row in rows], float).reshape(-1, 2).T.copy()
    lower, upper = np.array(bounds, float).T.copy()
    return LinearProgram(
        np.array(cost, float), csr(matrix), row_bounds[0], row_bounds[1], lower, upper
    )


def planted(size: int) -> Known:
    """A sparse program that is built around its optimum, by choosing x and the duals first."""
    random = np.random.default_rng(0)
    rows = np.repeat(np.arange(size), 5)
    entries = random.normal(size=len(rows)), (rows, random.integers(size, size=len(rows)))
    matrix = csr(sparse.coo_array(entries, shape=(size, size)))
    side = random.integers(-1, 2, size)
    x = np.where(side, -side, random.uniform(-1, 1, size))
    duals = random.integers(-1, 2, size) * random.uniform(0.5, 1, size)
    cost = matrix.T @ duals + side * random.uniform(0.5, 1, size)
    activity = matrix @ x
    lower = np.where(duals > 0, activity, np.where(duals < 0, -INF, activity - 1))
    upper = np.where(duals < 0, activity, INF)
    box = np.ones(size)
    return Known(LinearProgram(cost, matrix, lower, upper, -box, box), float(cost @ x))


# x = (1, 2, 3), and the duals are (2, −1, 3).
SENSES = small([5, 2, 3], [FREE] * 3, (1, [1, 0, 0], INF), (-INF, [0, 1, 0], 2), (6, [1, 1, 1], 6))

KNOWN = {
    "duals of each sense": Known(SENSES, 18),
    "offset and declared maximum": Known(replace(SENSES, offset=7.0, maximize=True), 25),
    "ranged rows": Known(small([1, -2], [FREE] * 2, (1, [1, 0], 4), (1, [1, 1], 4)), -5),
    "no rows": Known(small([1, -1], [(-2, 3), (-2, 3)]), -5),
    "no objective": Known(small([0, 0], [(0, 1)] * 2, (1, [1, 1], INF)), 0),
    "empty rows": Known(
        small([1], [FREE], (0, [0], 0), (-1, [0], INF), (2, [1], INF), (-1, [0], 1)), 2
    ),
    "free rows": Known(small([1, 1], [(0, INF)] * 2, (-INF, [1, -1], INF), (2, [1, 2], INF)), 1),
    "fixed columns": Known(small([1, 3], [FREE, (2, 2)], (5, [1, 1], INF)), 9),
    "unused columns": Known(
        small(
            [1, 0, 0, 0, -1], [FREE, (2, 3), FREE, (-INF, -1), (0, 4)], (1, [1, 0, 0, 0, 0], INF)
        ),
        -3,
    ),
    "negative upper bound": Known(small([-1, 1], [(-INF, -2), FREE], (0, [1, 1], INF)), 4),
    "repeated rows": Known(small([1, 2], [(0, INF)] * 2, (1, [1, 1], 1), (1, [1, 1], 1)), 1),
    "many optima": Known(small([1, 1], [(0, 1)] * 2, (1, [1, 1], INF)), 1),
    "seven digits": Known(small([1], [FREE], (1, [3], INF)), 1 / 3),
    "sparse": planted(60),
    "infeasible": Known(
        small([1, 1], [(0, INF)] * 2, (-INF, [1, 1], 1), (3, [1, 2], INF)), Status.INFEASIBLE
    ),
    "infeasible empty row": Known(small([1], [(0, 1)], (1, [0], INF)), Status.INFEASIBLE),
    "infeasible with a ray": Known(
        small([-1, -1], [(0, INF)] * 2, (1, [1, -1], INF), (1, [-1, 1], INF)), Status.INFEASIBLE
    ),
    "infeasible beside a steep ray": Known(
        small([0, -1000], [FREE] * 2, (0.01, [1, 0], INF), (-INF, [1, 0], 0)), Status.INFEASIBLE
    ),
    "crossed bounds": Known(small([1], [(2, 1)], (0, [1], INF)), Status.INFEASIBLE),
    "crossed row": Known(small([1], [(0, 3)], (2, [1], 1)), Status.INFEASIBLE),
    "unbounded": Known(small([-1, 0], [(0, INF)] * 2, (-INF, [1, -1], 1)), Status.UNBOUNDED),
    "unbounded unused column": Known(
        small([1, -1], [(0, INF)] * 2, (1, [1, 0], INF)), Status.UNBOUNDED
    ),
    "unbounded with no rows": Known(small([1], [FREE]), Status.UNBOUNDED),
}
