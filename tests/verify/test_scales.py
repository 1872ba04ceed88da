"""Declarations that mix very different sizes. Each of these has a plausible wrong answer."""

import numpy as np
import pulp
import pytest

import irl_opt as irl
from irl_opt import L1, Box, LeastMargin, Margin, Optimal, Variable, Weight, Weights
from irl_opt.solving.diagnosis import raise_if_unsolvable
from irl_opt_backends.highs import highs_options
from tests.worlds import answers, switch

GRID, SHOP = irl.examples.gridworld(), irl.examples.maintenance()
SWITCH = irl.Problem(switch(), [1, 0])


def shop(**extra):
    problem = irl.Problem(SHOP.mdp, SHOP.policy, features={**SHOP.features, **extra})
    return problem.subject_to(Optimal())


@pytest.mark.parametrize("size", [1e-6, 1e-9])
def test_a_tiny_feature_does_not_loosen_the_objective(size):
    tiny = size * np.random.default_rng(0).random((20, 3))
    prior = L1(center=dict.fromkeys(SHOP.features, -1))
    for declare in (
        lambda p: p.minimize(prior),
        lambda p: p.maximize(Margin()).subject_to(L1() <= 1),
    ):
        expected = declare(shop()).solve().objective
        for solution in answers(declare(shop(tiny=tiny)).solve):
            assert solution.objective == pytest.approx(expected, rel=1e-5)


def test_a_ray_that_passes_a_bound_proves_nothing(monkeypatch):
    # Without its own scaling, HiGHS balances the L1 row by a size of −1e-9 for the tiny feature.
    unscaled = highs_options(tight=True) | {"simplex_scale_strategy": 0}
    monkeypatch.setattr("irl_opt_backends.highs.highs_options", lambda tight: unscaled)
    tiny = 1e-9 * np.random.default_rng(0).random((20, 3))
    assert raise_if_unsolvable(shop(tiny=tiny).maximize(Margin()).subject_to(L1() <= 1)) is None


def test_ranges_under_a_loose_box():
    free = shop().subject_to(Optimal(0.01))
    highs = (p.ranges().to_frame()["high"].tolist() for p in (free, free.subject_to(Box(1e5))))
    assert next(highs) == pytest.approx(next(highs))


def test_a_host_sets_the_scale_under_a_loose_box():
    model = pulp.LpProblem("host", pulp.LpMaximize)
    weights = [model.add_variable(f"w{i}", -1, 1) for i in range(2)]
    problem = SWITCH.maximize(Margin()).subject_to(Optimal(), Box(1e9))
    embedding = problem.embed(model, weights=weights)
    model.setObjective(embedding.objective)
    model.solve(pulp.HiGHS(msg=False))
    assert embedding.solution().reward == pytest.approx([-1, 1])


def test_small_demands_under_a_loose_box():
    strict = irl.Problem(GRID.mdp, GRID.policy).maximize(Margin())
    for solution in answers(strict.subject_to(Optimal(0.01), Box(1e6)).solve):
        assert solution.value(LeastMargin()) >= 0.005
    impossible = [
        irl.Problem(switch(), [0, 0]).maximize(Weight(0)).subject_to(Optimal(0.01), Box(1e6)),
        SWITCH.subject_to(Box(1e4), Weight(0) >= 1e-3, Weight(0) <= 0, Weight(1) == 1e4),
    ]
    for problem in impossible:
        with pytest.raises(irl.InfeasibleError):
            problem.solve()


@pytest.mark.parametrize("size", [1e-7, 1e7])
def test_a_scale_that_a_variable_sets(size):
    top = Variable("top")
    problem = SWITCH.maximize(Margin()).subject_to(Weights() >= 0, Weights() <= top, top == size)
    for solution in answers(problem.solve):
        assert solution.objective == pytest.approx(2 * size, rel=1e-5)


def test_recover_with_a_pinned_unit_ignores_a_loose_box():
    def recover(r_max):
        unit = Weight("wear") == -1
        return irl.recover(
            SHOP.mdp, SHOP.policy, features=SHOP.features, subject_to=unit, r_max=r_max
        )

    for solution in map(recover, (1e2, 1e5, 1e9)):
        assert solution.weights.tolist() == pytest.approx(recover(30).weights.tolist(), rel=1e-4)
        assert solution.certificate.ties == ()
    with pytest.raises(irl.InfeasibleError, match="raise r_max"):
        recover(1)


@pytest.mark.parametrize(
    ("given", "alike", "factor"),
    [
        (Weights() <= -1e-6, Weights() <= 0, 1),
        (Weight("r0c4") <= 1e-3, (), 1e-3),
        (Box(1e-7), (), 1e-7),
    ],
    ids=str,
)
def test_recover_finds_a_reward_and_not_its_floor(given, alike, factor):
    found, expected = (irl.recover(GRID.mdp, GRID.policy, subject_to=c) for c in (given, alike))
    assert found.reward / factor == pytest.approx(expected.reward, abs=0.01)


def test_certify_is_not_loosened_by_a_penalty_or_an_offset():
    assert not irl.certify(switch(), [0, 0], [[0, 1], [0, -1e9]]).policy_optimal
    assert not irl.certify(GRID.mdp, GRID.policy, 1e7 - GRID.reward).policy_optimal
