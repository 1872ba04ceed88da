"""Closed evidence as one linear program."""

import numpy as np
import pulp
import pytest

import irl_opt as irl
from tests.worlds import SOLVERS

SHOP = irl.examples.maintenance()
YOUNG = {s: SHOP.mdp.actions[SHOP.policy[s]] for s in range(12)}


def declared(mdp=SHOP.mdp, features=SHOP.features):
    problem = irl.Problem(mdp, YOUNG, features=features).maximize(irl.Margin() - irl.L1())
    return problem.subject_to(irl.Optimal(margin=0.001), irl.Box(1))


def test_all_solvers_and_forms_give_the_margins_that_planning_gives():
    first = declared().solve()
    q = irl.plan(SHOP.mdp, first.reward).q_values[:12]
    best, second = np.sort(q, axis=1).T[:0:-1]
    assert first.value(irl.Margin()) == pytest.approx((best - second).sum() / 0.95)
    assert (q.argmax(axis=1) == SHOP.policy[:12]).all()
    price = first.duals["Optimal(margin=0.001)"].sum()
    assert price < 0
    for found in (*map(declared().solve, SOLVERS), declared().solve("glop", form="dense")):
        assert found.objective == pytest.approx(first.objective)
        assert found.duals["Optimal(margin=0.001)"].sum() == pytest.approx(price, rel=1e-4)


def test_the_order_of_the_actions_changes_nothing():
    mdp = irl.MDP(SHOP.mdp.transitions[::-1], 0.95, actions=list(SHOP.mdp.actions)[::-1])
    backwards = declared(mdp, {name: x[:, ::-1] for name, x in SHOP.features.items()})
    assert backwards.solve().objective == pytest.approx(declared().solve().objective)


def test_it_is_compared_exported_and_embedded(tmp_path):
    problem = declared()
    best = problem.solve().objective
    comparison = irl.compare(problem, ["highs"])
    assert comparison.to_frame().objective.tolist() == pytest.approx([best])
    _, names = problem.compile().write(tmp_path / "routes.lp")
    assert "Bellman inequality" in names.read_text()
    host = pulp.LpProblem("host", pulp.LpMaximize)
    embedding = problem.embed(host)
    host.setObjective(embedding.objective)
    assert embedding.solution(host.solve(pulp.HiGHS(msg=False))).objective == pytest.approx(best)


def test_a_cycle_among_unseen_states_may_not_pay():
    # The route goes 0 → 1 → end. States 2 to 8 form a ring, which it could have entered from 0.
    on, off = np.eye(10)[[1, 9, 3, 4, 5, 6, 7, 8, 2, 9]], np.eye(10)[[2, *[9] * 9]]
    mdp, states = irl.MDP([on, off], 1, terminal=[9]), np.arange(10)
    features = {"route": 1.0 * (states == 1), "ring": 1.0 * ((states > 1) & (states < 9))}
    problem = irl.Problem(mdp, {0: 0, 1: 0}, features=features).maximize(irl.Weight("ring"))
    for solver in ("auto", "glop"):
        assert problem.subject_to(irl.Optimal(), irl.Box(1)).solve(solver).objective == 0


def test_evidence_that_is_not_closed_is_sent_to_recover():
    with pytest.raises(irl.InputError, match=r"state 0, action 'run' can lead to state 1.*recover"):
        irl.Problem(SHOP.mdp, {0: "run"})
