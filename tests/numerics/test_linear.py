"""Each method of solving is chosen for its structure, and gives the same answers."""

import numpy as np
import pytest
from scipy import sparse

from irl_opt.errors import TooLargeError
from irl_opt.numerics import linear
from irl_opt.numerics.arrays import csr, selector
from irl_opt.numerics.fill import hubs

N = 2500
AT, RANDOM = np.arange(N), np.random.default_rng(0)


def system(*targets, discount=0.95):
    """I − γP, where each of `targets` gives every state one next state."""
    n = len(targets[0])
    moves = sum(selector(to.clip(0, n - 1), n, to < n) for to in targets)
    moves.eliminate_zeros()
    return csr(sparse.eye_array(n) - discount / len(targets) * moves)


def shuffled(matrix):
    order = RANDOM.permutation(matrix.shape[0])
    return csr(matrix[order][:, order])


SYSTEMS = {
    "small and random": (system(*RANDOM.integers(400, size=(5, 400))), ["lu_factor"]),
    "large and random": (system(*RANDOM.integers(N, size=(5, N))), ["bicgstab"]),
    "no cycles": (shuffled(system(*(AT + RANDOM.integers(1, 900, (5, N))))), ["splu"]),
    "grid": (shuffled(system(AT - 1, AT + 1, AT - 50, AT + 50)), ["splu"]),
    "chain with a hub": (system(AT + 1, 0 * AT), ["splu"]),
}


@pytest.fixture
def used(monkeypatch):
    """The results of each library call, by its name."""
    results = {}
    for name in ("lu_factor", "splu", "bicgstab"):

        def spy(*arguments, name=name, real=getattr(linear, name), **keywords):  # noqa: B008
            results.setdefault(name, []).append(real(*arguments, **keywords))
            return results[name][-1]

        monkeypatch.setattr(linear, name, spy)
    return results


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_method_suits_the_structure_and_leaves_no_residual(name, used):
    matrix, methods = SYSTEMS[name]
    solve, n = linear.factorise(matrix), matrix.shape[0]
    rhs = np.column_stack([RANDOM.normal(size=n), np.arange(n) == 7, np.zeros(n)])
    for scale in (1e-200, 1e200):
        assert np.abs(matrix @ solve(scale * rhs, False) / scale - rhs).max() < 1e-12
    assert np.abs(matrix.T @ solve(rhs[:, 1], True) - rhs[:, 1]).max() < 1e-12
    assert list(used) == methods


def test_without_cycles_there_is_no_fill(used):
    linear.factorise(matrix := SYSTEMS["no cycles"][0])
    (factors,) = used["splu"]
    assert factors.L.count_nonzero() + factors.U.count_nonzero() == matrix.nnz + N


def test_many_solves_turn_to_one_factor(used):
    matrix = system(*RANDOM.integers(1500, size=(5, 1500)))
    solve, rhs = linear.factorise(matrix), RANDOM.normal(size=(1500, 200))
    for _ in range(2):
        assert np.abs(matrix @ solve(rhs, False) - rhs).max() < 1e-12
    assert 0 < len(used["bicgstab"]) < 200 and len(used["lu_factor"]) == 1


def test_iteration_that_stalls_with_no_room_for_a_factor_is_refused(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1e3)
    monkeypatch.setattr(linear, "ITERATIONS", 20)
    solve = linear.factorise(system((AT + 1) % N, discount=1 - 1e-9))
    with pytest.raises(TooLargeError, match="these 2,500 states"):
        solve(RANDOM.normal(size=N), False)


def test_hubs_are_found_in_rows_and_in_columns():
    matrix = SYSTEMS["chain with a hub"][0]
    assert not hubs(matrix).any()
    assert np.flatnonzero(hubs(matrix.T)).tolist() == [0]
    assert np.flatnonzero(hubs(csr(matrix.T))).tolist() == [0]
