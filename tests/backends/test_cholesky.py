"""The backend "cholesky", beyond the conformance suite of test_backends.py."""

import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
from cvxopt import cholmod
from scipy import sparse

import irl_opt as irl
from irl_opt.bench.targets import large
from irl_opt.examples.example import planned
from irl_opt.examples.grids import grid_mdp
from irl_opt.lp import Footprint, Settings, Status, factor_size, registry
from irl_opt.lp.residuals import residuals
from irl_opt.numerics.arrays import csr, selector
from irl_opt.solving import routes
from irl_opt_backends.cholesky import CholeskyBackend, factor
from irl_opt_backends.cholesky.form import StandardForm
from irl_opt_backends.cholesky.system import NewtonSystem

GRID = irl.examples.noisy_grid(400)


def chain(n, discount, hub=False):
    left, right = (selector((np.arange(n) + step).clip(0, n - 1), n) for step in (-1, 1))
    moves = [0.9 * left + 0.1 * right, 0.9 * right + 0.1 * left]
    if hub:  # Every state can go to state 0, which can go anywhere.
        moves.append(sparse.vstack([np.full((1, n), 1 / n), selector(np.zeros(n - 1, int), n)]))
    return planned(irl.MDP(moves, discount), np.random.default_rng(0), share=0.02)


def tied_grid(stochastic):
    mdp = grid_mdp(16, 0.95, noise=0)
    plan = irl.plan(mdp, np.isin(np.arange(256), [3, 200]) * 1.0)
    q = (mdp.matrix @ plan.values).reshape(-1, 4)
    best = q > q.max(axis=1, keepdims=True) - 1e-9
    return irl.examples.Example(
        mdp, best / best.sum(axis=1)[:, None] if stochastic else plan.policy
    )


MODELS = {
    "ties": lambda: tied_grid(False),
    "stochastic expert": lambda: tied_grid(True),
    "discount near 1": lambda: irl.examples.noisy_grid(256, discount=0.999),
    "chain": lambda: chain(500, 0.999),
    "hub": lambda: chain(300, 0.95, hub=True),
    "random": lambda: irl.examples.garnet(60),
    "features": lambda: irl.examples.maintenance(40),
}


@pytest.mark.parametrize("name", MODELS)
def test_recover_agrees_with_the_simplex_method(name):
    example = MODELS[name]()
    ours, theirs = (
        irl.recover(
            example.mdp, example.policy, features=example.features, choose="sparse", solver=solver
        )
        for solver in ("cholesky", "highs")
    )
    assert ours.critical_l1 == pytest.approx(theirs.critical_l1, rel=1e-5)
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-4)


def budgeted_plan():
    x, random = irl.Occupancy(GRID.mdp), np.random.default_rng(0)
    gain, cost = random.random((2, *GRID.mdp.shape))
    return irl.Problem().maximize(x.of(gain)).subject_to(x.of(cost) <= 7)


PROBLEMS = {
    "paper": GRID.problem,
    "side constraints": lambda: GRID.problem().subject_to(irl.L1() <= 3, irl.Weight(7) == 0.01),
    "least margin": lambda: GRID.problem().maximize(irl.LeastMargin()),
    "hub": lambda: chain(400, 0.95, hub=True).problem(),
    "occupancy": budgeted_plan,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_system_has_about_a_row_for_each_state_and_is_solved_exactly(name):
    matrix = StandardForm(PROBLEMS[name]().compile()).matrix()
    (m, n), random, system = matrix.shape, np.random.default_rng(0), NewtonSystem(matrix)
    assert not system.dense and system._inner.factor._analysis.upper.shape[0] < 410
    d, e, f, g = (random.uniform(0.1, 10, size) for size in (n, m, n, m))
    system.update(d, e)
    x, y = system.solve(f, g)
    assert d * x - matrix.T @ y == pytest.approx(f, abs=1e-9)
    assert matrix @ x + e * y == pytest.approx(g, abs=1e-9)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_order_and_the_units_of_rows_and_columns_do_not_matter(name):
    problem, random = PROBLEMS[name](), np.random.default_rng(0)
    lp = problem.compile()
    rows, columns = map(random.permutation, lp.matrix.shape)
    lp = replace(
        lp,
        matrix=csr(lp.matrix[rows][:, columns]),
        **{name: getattr(lp, name)[rows] for name in ("row_lower", "row_upper")},
        **{name: getattr(lp, name)[columns] for name in ("cost", "lower", "upper")},
    ).scaled(*(10 ** random.uniform(-1, 1, len(index)) for index in (columns, rows)), 1.0)
    result = CholeskyBackend().load(lp, Settings("cholesky")).solve(None)
    found = residuals(lp, result.x, result.duals)
    assert -found.objective == pytest.approx(problem.solve("highs").objective, rel=1e-6)
    assert found.primal < 1e-6 and found.dual < 1e-6


def test_a_floor_under_ties_is_soon_called_infeasible():
    lp = tied_grid(False).problem().subject_to(irl.Optimal(1e-4)).compile()
    handle = CholeskyBackend().load(lp, Settings("cholesky", {"max_iterations": 20}))
    assert handle.solve(None).status is Status.INFEASIBLE


@pytest.mark.parametrize("products", [0, factor.MOST_PRODUCTS])
def test_the_sparse_factor_and_the_size_that_was_estimated(products, monkeypatch):
    monkeypatch.setattr(factor, "MOST_PRODUCTS", products)
    matrix, random = GRID.mdp.matrix, np.random.default_rng(0)
    w, b, found = random.random(1600), random.random(400), factor.factor_for(matrix)
    found.update(np.ones(400), w, 0.0)
    x = found.solve(b)
    assert x + matrix.T @ (w * (matrix @ x)) == pytest.approx(b)
    stored = np.array(cholmod.getfactor(found._analysis.factor).V)
    assert 0.5 < factor_size(found._analysis.upper, square=True).entries / len(stored) < 2


def test_recover_analyses_once_and_reports_each_iteration(monkeypatch):
    analysed, symbolic, steps = [], cholmod.symbolic, []
    monkeypatch.setattr(cholmod, "symbolic", lambda lower: analysed.append(1) or symbolic(lower))
    irl.recover(GRID.mdp, GRID.policy, solver="cholesky", progress=steps.append)
    assert len(analysed) == 1
    messages = {step.message.partition(",")[0] for step in steps}
    assert {"choosing λ: iteration 1", "solving for the reward: iteration 5"} <= messages


def test_iterations_are_reported_from_a_worker_too(monkeypatch):
    monkeypatch.setattr(CholeskyBackend, "footprint", lambda *_: Footprint(overrun=9))
    monkeypatch.setattr(factor, "Analysis", None)  # So that it cannot have run here.
    steps = []
    GRID.problem().solve("cholesky", time_limit=60, progress=steps.append)
    assert steps[2].message.startswith("solving: iteration 3")


@pytest.mark.parametrize(
    ("stop", "error"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
)
def test_ctrl_c_or_an_error_in_progress_ends_the_solve(stop, error, request):
    # A test run started in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    steps = []
    with pytest.raises(error):
        GRID.problem().solve("cholesky", progress=lambda step: (steps.append(step), stop()))
    assert len(steps) == 1


def test_a_factor_that_would_not_fit_is_refused_before_it_is_computed(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    problem = irl.examples.garnet(3000, branching=2).problem()
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 2e7)
    monkeypatch.setattr(cholmod, "numeric", None)
    with pytest.raises(irl.TooLargeError, match=r"cholesky: the (dense )?Cholesky factor needs"):
        problem.solve("cholesky")


@pytest.mark.parametrize("options", [{"tolerance": -1}, {"max_iterations": "many"}])
def test_a_bad_option(options):
    with pytest.raises(irl.InputError, match="takes a positive"):
        GRID.problem().solve("cholesky", options=options)


@pytest.fixture
def eager(monkeypatch):
    """Has "auto" treat GRID as a large model."""
    for limits in (routes.CHOLESKY, routes.SLOW):
        monkeypatch.setitem(limits, "local", 300)


def test_auto_falls_back_where_it_fails(eager, monkeypatch):
    assert GRID.problem().solve().solver == "cholesky"
    monkeypatch.setattr(NewtonSystem, "update", lambda *_: np.linalg.cholesky([[-1]]))
    assert GRID.problem().solve().solver == "piqp"


def test_without_the_extra(eager, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cvxopt", None)
    monkeypatch.delitem(sys.modules, "irl_opt_backends.cholesky")
    registry._named.cache_clear()
    routes._suggest_the_extra.cache_clear()
    irl.examples.noisy_grid(100).problem().solve()
    assert not caplog.text
    assert [GRID.problem().solve().solver for _ in range(2)] == ["piqp"] * 2
    assert caplog.text.count("pip install cvxopt") == 1
    with pytest.raises(irl.SolverError, match="pip install cvxopt"):
        GRID.problem().solve("cholesky")


def test_the_targets_can_be_measured():
    found = [target for topic in large.TOPICS.values() for target in topic(True)]
    assert len(found) >= 5 and all(0 < target.measured < np.inf for target in found)
