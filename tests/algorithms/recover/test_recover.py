import numpy as np
import pytest

import irl_opt as irl
from irl_opt import Weight, Weights
from irl_opt.algorithms.recover.ties import proves_no_preference
from irl_opt.solving import solve
from tests import liars
from tests.worlds import SOLVERS, paper_lp, switch

GRID = irl.examples.gridworld()


@pytest.mark.parametrize("solver", [*SOLVERS, "auto"])
def test_the_papers_grid(solver):
    steps = []
    solution = irl.recover(GRID.mdp, GRID.policy, solver=solver, progress=steps.append)
    assert solution.critical_l1 == pytest.approx(5.630274, abs=1e-6)
    assert solution.l1 == pytest.approx(0.9 * 5.630274, abs=1e-6)
    assert np.corrcoef(solution.reward, GRID.reward)[0, 1] > 0.985
    assert solution.certificate.ties == ()
    assert (np.delete(irl.plan(GRID.mdp, solution.reward).policy - GRID.policy, 4) == 0).all()
    assert solution.problem.solve("highs").objective == pytest.approx(solution.objective, abs=1e-6)
    assert len(steps) == 2


def test_without_breaking_ties_it_is_the_papers_lp():
    solution = irl.recover(GRID.mdp, GRID.policy, l1=1.05, break_ties=False)
    assert solution.objective == pytest.approx(7.369210)
    assert solution.certificate.ties


@pytest.mark.parametrize("policy", [[0, 0], [1, 1]])
@pytest.mark.parametrize("break_ties", [True, False])
def test_it_says_why_no_reward_prefers_the_policy(policy, break_ties):
    with pytest.raises(irl.InfeasibleError, match=r"other features.*fit"):
        irl.recover(switch(), policy, break_ties=break_ties)


@pytest.mark.parametrize("l1", [2, 2.5])
def test_an_l1_that_gives_zero_is_refused(l1):
    with pytest.raises(irl.InputError, match="λ₀ = 2,"):
        irl.recover(switch(), [1, 0], l1=l1)


def test_a_tie_that_cannot_be_broken_is_kept_and_reported():
    # States 0 and 1 each prefer themselves to the other, so they tie; both beat state 2.
    p = [np.eye(3), np.eye(3)[[1, 0, 0]], np.eye(3)[[2, 2, 2]]]
    solution = irl.recover(irl.MDP(p, 0.9), [0, 0, 1])
    assert solution.certificate.ties == (0, 1)
    assert solution.reward[0] == pytest.approx(solution.reward[1], abs=1e-6)
    assert solution.reward[0] - solution.reward[2] > 0.9


def test_a_floor_that_cannot_be_had_is_lowered():
    # The two weights must nearly cancel, so no margin can reach the fixed floor everywhere.
    features = np.array([[[0, 0], [1, -1]], [[0, 0], [-1, 1 + 1e-4]], [[0, 0], [1, 1]]])
    solution = irl.recover(irl.MDP([np.eye(3)] * 2, 0.9), [1, 1, 1], features=features)
    assert 1e-6 < solution.floor < 1e-4
    assert solution.certificate.ties == ()


def test_side_constraints():
    positive = irl.recover(GRID.mdp, GRID.policy, subject_to=Weights() >= 0)
    assert positive.reward.min() >= -1e-9 and positive.reward.argmax() == 4
    pinned = irl.recover(GRID.mdp, GRID.policy, subject_to=[Weight("r0c4") == 0.5])
    assert pinned.weights["r0c4"] == pytest.approx(0.5)
    assert pinned.critical_l1 == pytest.approx(5.630274)
    with pytest.raises(irl.InfeasibleError, match=r"Weight\(0\) >= Weight\(1\) \+ 1"):
        irl.recover(switch(), [1, 0], subject_to=Weight(0) >= Weight(1) + 1)


def test_taxi(data):
    mdp = irl.read_mdp(data / "taxi/transitions.csv", 0.9)
    policy = irl.read_policy(data / "taxi/policy.csv", mdp)
    for l1, objective in [(0, 319.583781), (1, 19.766699)]:
        assert paper_lp(mdp, policy, l1).solve().objective == pytest.approx(objective, abs=1e-5)
    assert irl.critical_l1(irl.Problem(mdp, policy)) == pytest.approx(3.639607, abs=1e-6)


def test_icu_sepsis(data):
    example = irl.examples.icu_sepsis(data / "icu-sepsis/dynamics.npz")
    solution = irl.recover(example.mdp, example.policy)
    assert solution.critical_l1 == pytest.approx(4.02, abs=0.005)
    assert solution.reward == pytest.approx(example.reward, abs=0.01)


def test_a_failed_first_solve_does_not_change_the_floor():
    honest = irl.recover(GRID.mdp, GRID.policy)
    solution = irl.recover(GRID.mdp, GRID.policy, solver=liars.RightWhenTight())
    assert solution.floor == honest.floor == 1e-4
    assert solution.objective == pytest.approx(honest.objective)


def with_wrong_actions():
    grid = irl.examples.apprenticeship_grid(16)
    policy = np.array(grid.policy)
    policy[[193, 116, 212]] = 2, 1, 1
    return grid.mdp, policy, grid.features


@pytest.mark.parametrize("solver", ["auto", "glop"])
def test_three_wrong_actions_are_refused_without_trying_every_solver(solver, monkeypatch):
    # Only the zero reward explains them, and no solver can verify an optimum on that one point.
    mdp, policy, features = with_wrong_actions()
    tried, attempt = [], solve.attempt
    monkeypatch.setattr(solve, "attempt", lambda *given: tried.append(given) or attempt(*given))
    with pytest.raises(irl.InfeasibleError, match="no reward of this form") as error:
        irl.recover(mdp, policy, features=features, solver=solver)
    assert sum(problem.expert is not None for problem, _ in tried) == 1
    assert set(error.value.exceptions.state) == {116, 193, 212}


def test_wrong_actions_under_a_side_constraint_and_in_critical_l1():
    mdp, policy, features = with_wrong_actions()
    assert irl.critical_l1(irl.Problem(mdp, policy, features=features)) == 0
    with pytest.raises(irl.InfeasibleError):
        irl.recover(mdp, policy, features=features, subject_to=Weights()[63] == 1)
    shop = irl.examples.maintenance()
    policy = np.where(np.arange(20) == 1, 2, shop.policy)
    with pytest.raises(irl.InfeasibleError) as error:
        irl.recover(shop.mdp, policy, features=shop.features, subject_to=Weight("wear") == -1)
    assert any("in state 1 " in item for item in error.value.conflict)


def test_a_narrow_cone_is_not_taken_for_an_empty_one():
    grid = irl.examples.apprenticeship_grid(64)
    assert not proves_no_preference(irl.Problem(grid.mdp, grid.policy, features=grid.features))


def test_a_very_thin_set_of_rewards_has_a_certified_answer():
    # Far from the few regions that pay, margins fall below 1e-10, so the rewards that explain this
    # policy leave a solver almost no room.
    grid = irl.examples.region_grid(10_000, seed=4)
    solution = irl.recover(grid.mdp, grid.policy, features=grid.features)
    certificate = irl.certify(grid.mdp, grid.policy, solution.reward)
    assert certificate.policy_optimal
    assert len(certificate.ties) < 0.02 * grid.mdp.n_states


def test_a_thin_set_of_rewards_is_not_taken_for_none():
    grid = irl.examples.region_grid(10_000, seed=5)
    problem = irl.Problem(grid.mdp, grid.policy, features=grid.features)
    assert not proves_no_preference(problem.subject_to(irl.Optimal()))


def test_a_margin_of_the_size_of_rounding_proves_nothing():
    # Scaled to a length of 1, the last state's row would rule out all that the others allow.
    feature = np.c_[[1, 1, 1, -1.5e-12], np.zeros(4)]
    mdp, policy = irl.MDP([np.eye(4)] * 2, 0.5), np.zeros(4, int)
    problem = irl.Problem(mdp, policy, features={"x": feature}).subject_to(irl.Optimal())
    assert not proves_no_preference(problem)


def test_a_large_grid_on_which_the_simplex_method_breaks_down_has_an_answer():
    grid = irl.examples.region_grid(40_000, seed=25)
    solution = irl.recover(grid.mdp, grid.policy, features=grid.features, time_limit=60)
    assert irl.certify(grid.mdp, grid.policy, solution.reward).policy_optimal


def test_ties_are_broken_where_no_optimum_under_a_floor_is_verified(monkeypatch):
    try_solve = irl.Problem.try_solve

    def fails_under_a_floor(problem, **options):
        floored = any(getattr(constraint, "margin", 0) for constraint in problem.constraints)
        return None if floored else try_solve(problem, **options)

    grid = irl.examples.gridworld()
    assert irl.recover(grid.mdp, grid.policy, break_ties=False).certificate.ties
    monkeypatch.setattr(irl.Problem, "try_solve", fails_under_a_floor)
    solution = irl.recover(grid.mdp, grid.policy)
    assert solution.floor == 0
    assert solution.certificate.ties == ()
    assert (irl.plan(grid.mdp, solution.reward).policy == grid.policy).all()
