"""Each method of solving is chosen for its structure, and gives the same answers."""

import numpy as np
import pytest
from scipy import sparse

from irl_opt.errors import TooLargeError
from irl_opt.numerics import krylov, linear
from irl_opt.numerics.arrays import csr, selector
from irl_opt.numerics.fill import factor_size, hubs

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


def lattice(dimensions, side, **options):
    at = np.arange(side**dimensions)
    steps = [(side**i, at // side**i % side) for i in range(dimensions)]
    return system(
        *(at + k * ((x + d).clip(0, side - 1) - x) for k, x in steps for d in (-1, 1)), **options
    )


def blocks():
    """Random blocks of 5 states and then of 150, each of which also leads to any later state."""
    at = np.arange(3600)
    size = np.where(at < 600, 5, 150)
    first = at // size * size
    within = [first + (at + 1) % size, *(first + RANDOM.integers(size, size=(2, 3600)))]
    return system(*within, *RANDOM.integers(at, 3600, (2, 3600)))


def seasons(discount):
    """Forty phases in a ring, with random moves from each to the next."""
    return system(
        *((np.arange(4000) // 100 + 1) % 40 * 100 + RANDOM.integers(100, size=(9, 4000))),
        discount=discount,
    )


SYSTEMS = {
    "periodic": (shuffled(seasons(0.9999)), ["spilu", "bicgstab"]),
    "small and random": (system(*RANDOM.integers(400, size=(5, 400))), ["lu_factor"]),
    "large and random": (system(*RANDOM.integers(N, size=(5, N))), ["bicgstab"]),
    "no cycles": (
        shuffled(system(*(AT + RANDOM.integers(1, 900, (5, N))))),
        ["spsolve_triangular"],
    ),
    "four dimensions": (shuffled(lattice(4, 8)), ["bicgstab"]),
    "four dimensions, by diagonals": (lattice(4, 8, discount=0.9999), ["bicgstab"]),
    "blocks with cycles": (shuffled(blocks()), ["lu_factor", "spilu"]),
    "grid": (shuffled(system(AT - 1, AT + 1, AT - 50, AT + 50)), ["splu"]),
    "chain with a hub": (system(AT + 1, 0 * AT), ["spilu", "splu"]),
}


@pytest.fixture
def used(monkeypatch):
    """The results of each library call, by its name."""
    results = {}
    for name in ("lu_factor", "splu", "spilu", "spsolve_triangular", "bicgstab"):
        module = krylov if name == "bicgstab" else linear

        def spy(*arguments, name=name, real=getattr(module, name), **keywords):  # noqa: B008
            results.setdefault(name, []).append(real(*arguments, **keywords))
            return results[name][-1]

        monkeypatch.setattr(module, name, spy)
    return results


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_method_suits_the_structure_and_leaves_no_residual(name, used):
    matrix, methods = SYSTEMS[name]
    solve, n = linear.factorise(matrix), matrix.shape[0]
    rhs = np.column_stack([RANDOM.normal(size=n), np.arange(n) == 7, np.zeros(n)])
    for scale, transposed in ((1e-200, False), (1e200, False), (1, True)):
        x = solve(scale * rhs, transposed) / scale
        residual = (matrix.T if transposed else matrix) @ x - rhs
        assert (np.abs(residual) <= 2e-14 * np.abs(x).max(axis=0)).all()
    assert list(used) == methods


def test_a_guess_saves_work_and_is_not_trusted(used):
    matrix = SYSTEMS["four dimensions"][0]
    solve, rhs = linear.factorise(matrix), RANDOM.normal(size=matrix.shape[0])
    rough = solve(rhs, within=1e-4)
    assert 1e-12 < np.abs(matrix @ rough - rhs).max() <= 1e-4
    exact = solve(rhs, guess=rough)
    assert solve(rhs, guess=1e6 * rough) == pytest.approx(exact, abs=1e-12)
    used.clear()
    assert (solve(rhs, guess=exact) == exact).all() and not used


@pytest.mark.parametrize(("dimensions", "side"), [(2, 60), (3, 15), (4, 7)])
def test_the_fill_is_estimated_in_any_dimension(dimensions, side):
    matrix = lattice(dimensions, side)
    assert 0.6 < factor_size(matrix, square=True).entries / linear._superlu(matrix).L.nnz < 1.6


def test_many_solves_turn_to_one_factor(used):
    matrix = system(*RANDOM.integers(1500, size=(5, 1500)))
    solve, rhs = linear.factorise(matrix), RANDOM.normal(size=(1500, 200))
    for _ in range(2):
        assert np.abs(matrix @ solve(rhs, False) - rhs).max() < 1e-12
    assert 0 < len(used["bicgstab"]) < 4 and len(used["lu_factor"]) == 1


def test_iteration_that_stalls_with_no_room_for_a_factor_is_refused(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1e3)
    monkeypatch.setattr(krylov, "RESTART", 40)
    solve = linear.factorise(system(AT, (AT + 1) % N, discount=1 - 1e-9))
    with pytest.raises(TooLargeError, match="these 2,500 states"):
        solve(RANDOM.normal(size=N), False)


def test_a_factor_takes_a_small_reserve_where_room_is_short(monkeypatch, used):
    matrix, rhs = SYSTEMS["grid"][0], RANDOM.normal(size=N)
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1000.0 * matrix.nnz)
    assert np.abs(matrix @ linear.factorise(matrix)(rhs) - rhs).max() < 1e-12
    assert list(used) == ["spilu"]


def test_iteration_outlasts_its_budget_where_a_factor_has_no_room(monkeypatch, used):
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1e3)
    matrix, rhs = SYSTEMS["grid"][0], RANDOM.normal(size=(N, 8))
    assert np.abs(matrix @ linear.factorise(matrix)(rhs) - rhs).max() < 1e-12
    assert list(used) == ["bicgstab"]


def test_a_failed_allocation_in_superlu_is_not_taken_for_a_singular_matrix(monkeypatch):
    def exhausted(*_, **__):
        raise RuntimeError("SUPERLU_MALLOC fails for buf in intMalloc()")

    monkeypatch.setattr(linear, "splu", exhausted)
    with pytest.raises(MemoryError):
        linear.factorise(SYSTEMS["grid"][0])


def test_hubs_are_found_in_rows_and_in_columns():
    matrix = SYSTEMS["chain with a hub"][0]
    assert not hubs(matrix).any()
    assert np.flatnonzero(hubs(matrix.T)).tolist() == [0]
    assert np.flatnonzero(hubs(csr(matrix.T))).tolist() == [0]
