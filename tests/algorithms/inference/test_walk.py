"""The walk looks at few of a body's rows, and must stay inside all of them."""

import tracemalloc

import numpy as np

from irl_opt.algorithms.inference.walk import CHAINS, Body, walk


def test_a_thin_cone_of_many_rows_is_walked_inside_and_in_little_memory():
    rng, n = np.random.default_rng(0), 30_000
    # Nearly all rows lie on one side, so the barrier's axes make the cone look long.
    angles = np.r_[rng.normal(0, 1e-3, n - 60), np.linspace(0, 2 * np.pi, 60)]
    reach = 1 + rng.random(n) ** 2
    rows = np.column_stack([np.cos(angles) / 1e-3, np.sin(angles) / 0.3, reach])
    rows = rows @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    body = Body.of_cone(rows, np.eye(3))
    tracemalloc.start()
    points = walk(body, rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert min((rows @ part.T).min() for part in np.split(points, 64)) > 0
    assert len(np.unique(points, axis=0)) > 0.9 * len(points)
    assert peak < 8 * n * CHAINS / 4
