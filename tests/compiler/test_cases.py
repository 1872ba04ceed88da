"""Small inputs whose answers were worked out on paper, on every backend and in both forms."""

import numpy as np
import pytest

import irl_opt as irl
from tests.worlds import FORMS, SOLVERS, STAY, SWITCH, paper_lp, switch


@pytest.fixture(params=[(s, f) for s in [*SOLVERS, "auto"] for f in FORMS], ids="-".join)
def solve(request):
    solver, form = request.param
    return lambda *arguments, **keywords: paper_lp(*arguments, **keywords).solve(solver, form=form)


def assert_answer(solution, reward, objective):
    assert solution.reward == pytest.approx(np.array(reward), abs=1e-6)
    assert solution.objective == pytest.approx(objective, abs=1e-6)
    assert solution.certificate.policy_optimal


def test_switch(solve):
    for l1, objective in [(0, 4), (0.5, 3), (1.5, 1)]:
        assert_answer(solve(switch(), [1, 0], l1), [-1, 1], objective)
    assert_answer(solve(switch(), [0, 1], 0), [1, -1], 4)


def test_switch_at_and_past_the_critical_l1(solve):
    assert solve(switch(), [1, 0], 2).objective == pytest.approx(0, abs=1e-6)
    past = solve(switch(), [1, 0], 2.5)
    assert past.reward.tolist() == [0, 0]
    assert past.certificate.trivial


@pytest.mark.parametrize("policy", [[0, 0], [1, 1]])
def test_a_policy_that_no_state_reward_prefers(solve, policy):
    solution = solve(switch(), policy, 0)
    assert solution.objective == pytest.approx(0, abs=1e-6)
    assert solution.certificate.trivial


def test_a_copied_action_keeps_the_margin_and_is_reported(solve):
    solution = solve(irl.MDP([STAY, SWITCH, STAY], 0.9), [1, 0], 0)
    assert_answer(solution, [-1, 1], 4)
    assert solution.certificate.indistinguishable == ((1, 2),)
    assert solution.certificate.ties == ()


def test_a_disallowed_action_is_no_deviation(solve):
    assert_answer(solve(switch(allowed=[[1, 1], [1, 0]]), [1, 0], 0), [-1, 1], 2)


def test_three_states(solve):
    mdp = irl.MDP(np.eye(3)[[[1, 2], [2, 1], [1, 0]]], 0.9)
    assert_answer(solve(mdp, [1, 0, 0], 0), [-1, -1, 1], 2.105263)


def test_the_papers_grid(solve):
    grid = irl.examples.gridworld()
    for l1, objective in [(0, 20.182447), (1.05, 7.369210)]:
        assert solve(grid.mdp, grid.policy, l1).objective == pytest.approx(objective, abs=1e-6)


def test_a_terminal_reward_is_collected_once(solve):
    # Staying earns R₀/(1 − γ) and leaving R₀ + γR₁, so the margin is R₁ − V₀ = 0.1·R₁ − R₀.
    assert_answer(solve(switch(terminal=[1]), [1, 0], 0), [-1, 1], 1.1)


def test_state_action_features(solve):
    # With R(a) = w·[a = 1] in one state, the margin is w/γ.
    mdp = irl.MDP([[[1]], [[1]]], 0.5)
    assert_answer(solve(mdp, [1], 0, features=[[[0], [1]]]), [[0, 1]], 2)


def test_a_stochastic_experts_actions_tie(solve):
    # From state 0 the actions lead to the absorbing states 1, 2 and 3.
    p = np.tile(np.eye(4), (3, 1, 1))
    p[:, 0] = np.eye(4)[1:]
    policy = [[0.999, 0.001, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0]]
    solution = solve(irl.MDP(list(p), 0.5), policy, 0.1)
    assert_answer(solution, [0, 1, 1, -1], 4 - 0.3)
