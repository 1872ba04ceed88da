import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt.model.policy import as_policy
from tests.worlds import SOLVERS, answers, mdp_of, seeds, switch, worlds

SWITCHING = np.array([[0.0, 1.0], [0.0, 1.0]])


def budgeted(budget=0.25):
    """Switching once earns 9 in state 1. With probability p a step it costs p / (0.1 + 0.9p)."""
    mdp = switch(start=[1, 0], states=["<b>$x^$", "=1+1"])
    x = irl.Occupancy(mdp)
    limit = irl.Occupancy(mdp).of(SWITCHING, "cost") <= budget
    return x, limit, irl.Problem(mdp).maximize(x.of([0, 1])).subject_to(limit)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_budget_worked_out_on_paper(solver):
    x, limit, problem = budgeted()
    solution = problem.solve(solver)
    assert problem.compile().matrix.shape == (3, 4)
    assert solution.objective == pytest.approx(2.25)
    assert solution.duals[limit] == pytest.approx(9)
    assert x.policy(solution) == pytest.approx(np.array([[30 / 31, 1 / 31], [1, 0]]), abs=1e-6)
    assert solution.value(np.ones(4) @ x) == pytest.approx(10)


@given(worlds(discounts=(0.01, 0.9, 0.999, 0.99999)), seeds, st.sampled_from([1e-6, 1, 1e9]))
def test_every_backend_agrees_with_the_judge(world, rng, scale):
    mdp = irl.MDP(
        list(world.p),
        world.discount,
        allowed=world.allowed,
        terminal=world.terminal,
        start=rng.dirichlet(np.ones(len(world.terminal))),
    )
    reward = scale * rng.normal(size=mdp.shape[: rng.integers(1, 3)])
    reward = world.settled(reward, reward.ndim == 2)
    best = mdp.start @ world.values(world.best_policy(reward), reward)
    x = irl.Occupancy(mdp)
    solve = irl.Problem().maximize(x.of(reward)).solve
    for solution in answers(solve) if world.discount > 0.999 else map(solve, SOLVERS):
        earned = mdp.start @ world.values(x.policy(solution), reward)
        assert [solution.objective, earned] == pytest.approx([best] * 2, rel=1e-5, abs=1e-5 * scale)


@given(worlds(), seeds)
def test_the_policy_keeps_its_budget(world, rng):
    mdp = mdp_of(world)
    x, (reward, cost) = irl.Occupancy(mdp), map(world.settled, rng.random((2, *mdp.shape)))
    ends = [mdp.start @ world.values(world.best_policy(r), cost) for r in (reward, -cost)]
    problem = irl.Problem().maximize(x.of(reward)).subject_to(x.of(cost) <= np.mean(ends))
    solutions = [problem.solve(solver) for solver in SOLVERS]
    for solution in solutions:
        assert mdp.start @ world.values(x.policy(solution), cost) <= np.mean(ends) * (1 + 1e-5)
        assert solution.objective == pytest.approx(solutions[0].objective, rel=1e-5)


def test_a_grid_goes_to_an_interior_point_solver():
    grid = irl.examples.region_grid(900)
    solution = irl.Problem().maximize(irl.Occupancy(grid.mdp).of(grid.reward)).solve()
    assert solution.solver == "piqp"
    assert solution.objective == pytest.approx(irl.plan(grid.mdp, grid.reward).values.mean())


def test_a_broken_flow_is_caught():
    x, _, problem = budgeted()
    point = problem.solve().point
    values, units = point.variables[x.mdp]
    forged = replace(point, variables={x.mdp: (values + np.array([0, 0, 0.01, 0]), units)})
    assert x.violation(point) is None
    assert "'=1+1' is off by 0.01" in x.violation(forged)


def test_a_budget_that_cannot_be_kept_is_named():
    with pytest.raises(irl.InfeasibleError, match=r"of\(cost\) <= -1"):
        budgeted(-1)[2].solve()


def test_a_plan_is_saved_as_a_policy(tmp_path):
    x, _, problem = budgeted()
    solution = problem.solve()
    for suffix in ("csv", "json", "html", "md", "svg"):
        solution.save(tmp_path / f"plan.{suffix}")
    saved = irl.read_policy(tmp_path / "plan.csv", x.mdp)
    assert as_policy(x.mdp, saved) == pytest.approx(x.policy(solution))
    record = json.loads((tmp_path / "plan.json").read_text())
    assert record["constraints"][0]["dual"] == pytest.approx(9)
    assert "<b>$" not in (tmp_path / "plan.html").read_text()


def test_two_mdps_share_a_budget():
    a, b = irl.Occupancy(switch(start=0)), irl.Occupancy(switch(0.5, start=0))
    problem = irl.Problem().maximize(a.of([0, 1]) + b.of([0, 1]))
    solution = problem.subject_to(a.of(SWITCHING) + b.of(SWITCHING) <= 1.5).solve()
    assert solution.objective == pytest.approx(9.5)
    assert list(solution.to_frame().groupby("mdp")["occupancy"].sum()) == pytest.approx([10, 2])
