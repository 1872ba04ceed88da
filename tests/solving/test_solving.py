"""Nothing that a solver says is taken on trust."""

import gc
import tracemalloc

import numpy as np
import pytest

import irl_opt as irl
from irl_opt import L1, Box, LeastMargin, Margin, Optimal, SoftMargin, Weight, Weights
from irl_opt.compiler.layout import Layout
from irl_opt.language.terms import CappedMargin
from irl_opt.runtime.call import call_context
from irl_opt.solving.routes import routes
from tests import liars
from tests.worlds import SOLVERS, paper_lp, switch

GRID = irl.examples.gridworld()


@pytest.mark.parametrize(
    ("liar", "message"),
    [
        (liars.Zeros, "duals allow"),
        (liars.Halved, "duals allow"),
        (liars.Perturbed, "failed the check"),
        (liars.Infeasible, "infeasible"),
        (liars.Unbounded, "unbounded"),
        (liars.NotANumber, "missing"),
        (liars.Raises, "out of cheese"),
    ],
)
@pytest.mark.parametrize("form", ["sparse", "dense"])
def test_a_wrong_answer_is_refused(liar, message, form):
    with pytest.raises(irl.SolverError, match=message):
        GRID.problem().solve(liar(), form=form)


def test_a_failed_check_gets_one_tighter_try():
    assert GRID.problem().solve(liars.RightWhenTight()).objective == pytest.approx(7.369210)
    with call_context("glop"):
        ways = list(routes(GRID.problem()))
    assert [(r.solver.name, r.tight) for r in ways] == [
        ("glop", False),
        ("glop", True),
    ]


def test_auto_moves_on_and_says_who_answered(monkeypatch):
    monkeypatch.setattr("irl_opt_backends.highs.HighsHandle.solve", lambda *_: 1 / 0)
    assert GRID.problem().solve().solver == "piqp"


def test_on_a_large_model_another_interior_point_method_follows_the_first(monkeypatch):
    monkeypatch.setattr("irl_opt_backends.piqp.PiqpHandle.solve", lambda *_: 1 / 0)
    assert irl.examples.noisy_grid(625).problem().solve().solver == "cvxpy:clarabel"


@pytest.mark.parametrize(
    ("example", "solver", "form"),
    [
        (lambda: GRID, "highs:simplex", "sparse"),
        (lambda: irl.examples.noisy_grid(900), "piqp", "sparse"),
        (lambda: irl.examples.garnet(900), "cholesky", "sparse"),
        (lambda: irl.examples.noisy_grid(3600), "cholesky", "sparse"),
        (lambda: irl.examples.garnet(250, branching=100), "highs:simplex", "lazy"),
        (lambda: irl.examples.region_grid(900), "highs:simplex", "lazy"),
    ],
)
def test_auto_follows_the_structure(example, solver, form):
    route = next(routes(example().problem()))
    assert (route.solver.name, route.form.name) == (solver, form)


@pytest.mark.parametrize(
    ("objective", "constraints"),
    [
        (Margin() - 3 * L1(), [Optimal()]),
        (SoftMargin(3) - L1(), [Weight(0) >= 0.5, Weight(5) <= -0.5]),
        (LeastMargin(), [Optimal()]),
        (CappedMargin(0.01), [Optimal()]),
        (-L1(), [Optimal(), Margin() >= 10]),
    ],
    ids=str,
)
@pytest.mark.parametrize("side", [12, 24])
def test_lazy_rows_reach_the_whole_programs_answer(objective, constraints, side):
    mdp, features = irl.examples.grid_mdp(side, 0.95), irl.examples.region_features(side, 3)
    policy = irl.plan(mdp, features @ np.random.default_rng(1).normal(size=9)).policy
    problem = irl.Problem(mdp, policy, features=features).maximize(objective)
    problem = problem.subject_to(Box(1), constraints)
    assert next(routes(problem)).form.name == "lazy"
    lazy, whole = problem.solve(), problem.solve("highs:ipm")
    assert lazy.objective == pytest.approx(whole.objective, rel=1e-6, abs=1e-7)


def test_the_sparse_path_holds_nothing_dense():
    mdp = irl.examples.grid_mdp(150, 0.95)
    problem = paper_lp(mdp, np.arange(mdp.n_states) % 4, 0.5)
    tracemalloc.start()
    program = problem.compile()
    irl.certify(mdp, problem.expert.policy, np.ones(mdp.n_states))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * mdp.n_states
    # No row stands twice: one for each state, and one for each deviation.
    assert program.n_rows == mdp.n_states + len(problem.expert.groups)


@pytest.mark.parametrize("solver", SOLVERS)
def test_unbounded(solver):
    with pytest.raises(irl.UnboundedError, match="Box"):
        irl.Problem(switch(), [1, 0]).maximize(Margin()).subject_to(Optimal()).solve(solver)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_conflict_is_given_in_the_users_words(solver):
    mdp = switch(states=["home", "work"], actions=["stay", "go"])
    problem = paper_lp(mdp, [1, 0], 0).subject_to(
        Weight("work") <= 0.9, Weight("home") >= Weight("work") + 0.1
    )
    with pytest.raises(irl.InfeasibleError, match="cannot hold together") as error:
        problem.solve(solver)
    side, decision = error.value.conflict
    assert side == "Weight('home') >= Weight('work') + 0.1"
    assert decision in (
        "in state 'home' the expert's choice is at least as good as 'stay'",
        "in state 'work' the expert's choice is at least as good as 'go'",
    )


def test_the_shorter_of_two_conflicts_is_given():
    problem = GRID.problem().subject_to(
        Optimal(0.5), Weights() >= -0.6, Weight("r0c0") >= 0.5, Weight("r0c0") <= 0.499
    )
    with pytest.raises(irl.InfeasibleError) as error:
        problem.solve()
    assert error.value.conflict == ("Weight('r0c0') >= 0.5", "Weight('r0c0') <= 0.499")


def test_a_conflict_with_the_box():
    with pytest.raises(irl.InfeasibleError) as error:
        GRID.problem().subject_to(Weight("r0c4") >= 2).solve()
    assert error.value.conflict == ("Weight('r0c4') >= 2", "Box(1)")


def test_a_conflict_in_a_large_model():
    example = irl.examples.noisy_grid(1200)
    problem = example.problem().subject_to(Weight(3) >= Weight(4) + 1, Weight(4) >= Weight(3))
    with pytest.raises(irl.InfeasibleError) as error:
        problem.solve()
    assert len(error.value.conflict) == 2


@pytest.mark.parametrize("solver", [*SOLVERS, "auto"])
def test_the_time_limit(solver):
    with pytest.raises(irl.SolverError, match="time limit"):
        irl.examples.garnet(600).problem().solve(solver, time_limit=0.05)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"solver": "gurobbi"}, "unknown solver.*glop"),
        ({"solver": "cvxpy:abacus"}, "cannot run 'abacus'"),
        ({"form": "lazy"}, "form must be"),
        ({"time_limit": -1}, "time_limit"),
        ({"options": {"presolve": "off"}}, "name that solver"),
        ({"solver": "highs", "options": {"presolve": "maybe"}}, "presolve"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(irl.InputError, match=message):
        GRID.problem().solve(**keywords)


def test_certify_judges_any_reward():
    mdp = switch(states=["home", "work"])
    good, bad, flat = (irl.certify(mdp, [1, 0], r) for r in ([-1, 1], [1, -1], [3, 3]))
    assert (good.policy_optimal, good.ties, good.trivial, good.gap) == (True, (), False, None)
    assert (bad.policy_optimal, bad.trivial) == (False, False)
    assert bad.worst_advantage == pytest.approx(1.8)
    assert (flat.policy_optimal, flat.ties, flat.trivial) == (True, ("home", "work"), True)
    assert not irl.certify(mdp, [1, 0], [1e-9, -1e-9]).policy_optimal
    assert not irl.certify(mdp, [[1e-9, 1], [1, 0]], [-1, 1]).policy_optimal


def test_a_solve_frees_its_program_without_the_garbage_collector():
    example = irl.examples.maintenance()
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(x, Layout) for x in gc.get_objects())
        example.problem().solve()
        assert sum(isinstance(x, Layout) for x in gc.get_objects()) == before
    finally:
        gc.enable()
