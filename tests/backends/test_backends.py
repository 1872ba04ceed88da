import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from irl_opt.lp import InputError, Settings, Status, WarmHandle, conformance
from irl_opt.lp.known_programs import KNOWN, SENSES, planted
from irl_opt.lp.registry import find_solver
from irl_opt.lp.residuals import residuals
from irl_opt.numerics.arrays import csr
from irl_opt_backends.cvxpy_options import CLOCKS, engine_options

SOLVERS = [
    f"{interface}:{engine}"
    for interface in ("cvxpy", "pulp", "ortools", "highs", "piqp", "cholesky")
    for engine in find_solver(interface).backend.engines()
]
WITH_A_CLOCK = [
    name
    for name in SOLVERS
    if name.startswith(("pulp", "ortools", "highs", "cholesky"))
    or name.removeprefix("cvxpy:") in CLOCKS
]


def load(name, program, **options):
    solver = find_solver(name)
    return solver.backend.load(program, Settings(solver.engine, options))


@pytest.mark.parametrize("name", SOLVERS)
def test_conforms(name):
    assert conformance.failures(name) == {}


def test_default_engines():
    names = [find_solver(name).name for name in ("cvxpy", "pulp", "glop", "ortools")]
    assert names == ["cvxpy:clarabel", "pulp:highs", "glop", "ortools:glop"]


@pytest.mark.parametrize("name", SOLVERS)
def test_duals_are_finite_differences(name):
    result = load(name, SENSES).solve(None)
    for i, step in enumerate(0.25 * np.eye(SENSES.n_rows)):
        moved = replace(
            SENSES, row_lower=SENSES.row_lower + step, row_upper=SENSES.row_upper + step
        )
        slope = SENSES.cost @ (load(name, moved).solve(None).x - result.x) / 0.25
        assert result.duals[i] == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("name", WITH_A_CLOCK)
def test_stops_at_the_time_limit(name):
    assert load(name, planted(3000).program).solve(1e-3).status is Status.TIME_LIMIT


def test_a_time_limit_among_the_options_of_highs_holds():
    handle = load("highs", planted(3000).program, time_limit=1e-3)
    assert handle.solve(None).status is handle.solve(60.0).status is Status.TIME_LIMIT


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cvxpy:clarabel", {"max_iter": 1}),
        ("cvxpy:highs", {"simplex_iteration_limit": 1}),
        ("cvxpy:scipy", {"maxiter": 1}),
        ("pulp:highs", {"simplex_iteration_limit": 1}),
        ("glop", {"max_number_of_iterations": 1}),
        ("ortools:pdlp", {"termination_criteria": {"iteration_limit": 1}}),
    ],
)
def test_options_reach_the_engine(name, options):
    result = load(name, KNOWN["sparse"].program, **options).solve(60.0)
    assert result.status is not Status.TIME_LIMIT
    if result.status is Status.OPTIMAL:
        assert residuals(KNOWN["sparse"].program, result.x, result.duals).gap > 1e-3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cvxpy:clarabel", {"max_iter": "many"}),
        ("cvxpy:scs", {"eps_abs": -1.0}),
        ("pulp:highs", {"presolve": "perhaps"}),
        ("glop", {"use_preprocessing": "perhaps"}),
        ("glop", {"primal_feasibility_tolerance": -1.0}),
    ],
)
def test_a_bad_value_of_an_option_is_named(name, options):
    with pytest.raises(InputError, match=next(iter(options))):
        load(name, SENSES, **options).solve(None)


@pytest.mark.parametrize("name", ["glop", "pulp", "highs"])
def test_a_warm_handle_agrees_with_a_fresh_one(name):
    program = KNOWN["sparse"].program
    handle = load(name, program)
    assert isinstance(handle, WarmHandle)
    for cost in np.random.default_rng(0).normal(size=(3, program.n_columns)):
        handle.set_cost(cost)
        fresh = load("piqp", replace(program, cost=cost)).solve(None)
        assert cost @ handle.solve(None).x == pytest.approx(cost @ fresh.x, abs=1e-6)


def test_glop_keeps_its_basis():
    program = planted(300).program
    handle, steps = load("glop", program), []
    for scale in (2.0, 3.0):
        handle.set_cost(scale * program.cost)
        assert handle.solve(None).status is Status.OPTIMAL
        steps.append(handle._solver.iterations())
    assert steps[1] < steps[0] / 10


def test_clarabel_factors_only_local_programs_with_qdldl():
    random = planted(6400).program
    line = sparse.diags_array([1.0, 1.0], offsets=[0, 1], shape=(80, 80))
    order = np.random.default_rng(0).permutation(6400)
    grid = replace(random, matrix=csr(sparse.kronsum(line, line))[order])
    budget = grid.with_rows(csr(np.ones((1, 6400))), np.zeros(1), np.ones(1))
    methods = [
        engine_options(program, Settings("clarabel")).get("direct_solve_method")
        for program in (grid, budget, random)
    ]
    assert methods == ["qdldl", "qdldl", None]


def test_a_host_imports_no_other_library():
    script = """
import sys
sys.modules["pytest"] = None  # The suite must import without it.
from irl_opt.lp.conformance import SENSES
from irl_opt.lp.embedding import embed_program
libraries = {"cvxpy", "pulp", "ortools", "highspy", "piqp"}
assert not libraries & set(sys.modules)
from ortools.linear_solver import pywraplp
embed_program(SENSES, pywraplp.Solver.CreateSolver("GLOP"))
assert libraries & set(sys.modules) == {"ortools"}
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
