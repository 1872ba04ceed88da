"""What a certificate may and may not pass under the total and the average."""

import numpy as np
import pulp
import pytest

import irl_opt as irl
from irl_opt.algorithms.apprenticeship.bounds import rounds_needed
from irl_opt.lp.registry import is_installed
from irl_opt.reports.findings import verdicts
from tests.worlds import FORMS, SOLVERS, STAY, SWITCH, four_by_three, loop_or_leave, paper_lp

LEAVE = [1, 0]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("pay", [1.0, 1e-9, 1e-30])
def test_a_cycle_that_pays_fails_however_little_it_pays(pay, exact):
    found = irl.certify(loop_or_leave(), LEAVE, [pay, 1e6], exact=exact)
    assert (found.policy_optimal, found.paying_cycle) == (False, ("here",))


@pytest.mark.parametrize("exact", [False, True])
def test_a_tie_with_never_ending_is_reported(exact):
    tied, strict = (irl.certify(loop_or_leave(), LEAVE, [x, -1], exact=exact) for x in (0, -1))
    assert (tied.policy_optimal, tied.endless, tied.paying_cycle) == (True, ("here",), None)
    assert not tied.proved
    assert (strict.policy_optimal, strict.endless) == (True, ())


def test_a_solved_reward_has_no_cycle_that_pays():
    problem = irl.Problem(loop_or_leave(), LEAVE).subject_to(irl.Optimal(), irl.Box(1))
    solution = problem.maximize(irl.Weight("here")).solve()
    assert (solution.objective, solution.certificate.endless) == (0, ("here",))
    assert any("never ends" in verdict.text for verdict in verdicts(solution.certificate))
    with pytest.raises((irl.InfeasibleError, irl.SolverError)):
        problem.subject_to(irl.Weight("here") == 1e-13, irl.Weight("end") == 1).solve()


def test_an_unbounded_plan_names_its_cycle():
    mdp = loop_or_leave()
    with pytest.raises(irl.UnboundedError, match="cycle through state 'here'"):
        irl.Problem(mdp).maximize(irl.Occupancy(mdp).of([1, 0])).solve()


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("pit", [-10, -1e12])
def test_choices_count_in_states_that_the_average_leaves_for_good(pit, offset):
    """From the start, one way costs 1 and one costs 2. Both settle in the same state."""
    to = np.eye(5)
    mdp = irl.MDP([to[[a, 4, 4, 4, 4]] for a in (1, 2, 3)], "average")
    reward = np.array([0, -1, -2, pit, 0]) + offset
    assert irl.certify(mdp, [0] * 5, reward).policy_optimal
    wrong = irl.certify(mdp, [1, 0, 0, 0, 0], reward)
    assert (wrong.policy_optimal, wrong.worst_advantage) == (False, pytest.approx(1))


def test_a_better_policy_with_two_recurrent_classes_counts():
    mdp = irl.MDP([STAY, [[0, 1], [0, 1]]], "average")
    assert not irl.certify(mdp, [1, 0], [2, 1]).policy_optimal
    assert irl.certify(mdp, [1, 0], [1, 2], exact=True).proved


def test_a_periodic_expert_is_explained():
    mdp, features = irl.MDP([STAY, SWITCH], "average"), {"move": [[0, 1], [0, 1]], "first": [1, 0]}
    problem = irl.Problem(mdp, [1, 1], features=features)
    found = problem.subject_to(irl.Optimal(), irl.Weight("move") == 1).ranges("first").to_frame()
    assert found.loc["first"].tolist() == pytest.approx([-2, 2])


@pytest.mark.parametrize("discount", [1, "average"])
def test_every_backend_and_form_agrees(discount):
    if discount == 1:
        mdp, features = four_by_three()
        reward = features["exit"] - 0.04 * features["step"]
    else:
        example = irl.examples.maintenance(12, discount=discount)
        mdp, reward = example.mdp, example.reward
    policy = irl.plan(mdp, reward).policy
    problem = paper_lp(mdp, policy, 0.1)
    solvers = SOLVERS + ["cholesky"] * is_installed("cholesky")
    found = [problem.solve(solver, form=form).objective for solver in solvers for form in FORMS]
    assert found == pytest.approx([found[0]] * len(found), rel=1e-5)
    assert irl.certify(mdp, policy, irl.recover(mdp, policy).reward, exact=True).policy_optimal
    assert len(irl.sweep(mdp, policy).to_frame()) > 1

    host = pulp.LpProblem("host", pulp.LpMaximize)
    embedding = problem.embed(host)
    host.setObjective(embedding.objective)
    host.solve(pulp.HiGHS(msg=False))
    assert embedding.solution().objective == pytest.approx(found[0], rel=1e-5)


@pytest.mark.parametrize("discount", [0, 1, "average"])
def test_what_needs_a_discount_says_so(discount):
    with pytest.raises(irl.InputError, match="bounds needs a discount strictly between"):
        rounds_needed(3, discount, 0.1)
    mdp = loop_or_leave() if discount == 1 else irl.MDP([STAY, SWITCH], discount)
    for method, expert in [
        (irl.recover_from_simulator, LEAVE),
        (irl.recover_from_trajectories, [[0, 1]]),
    ]:
        with pytest.raises(irl.InputError, match="needs a discount strictly between"):
            method(mdp, expert)
