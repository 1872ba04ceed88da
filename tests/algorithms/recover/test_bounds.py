"""A bound that the user did not give cuts neither the centre, nor the draws, nor an answer."""

import numpy as np
import pytest

import irl_opt as irl
from irl_opt import L1, Box, Margin, Optimal, Weight, Weights
from irl_opt.algorithms.recover.centre import sample
from irl_opt.solving import solve

SHOP = irl.examples.maintenance()
UNIT = Weight("wear") == -1


def shop(wear=1.0, **options):
    features = {**SHOP.features, "wear": wear * SHOP.features["wear"]}
    return irl.recover(SHOP.mdp, SHOP.policy, features=features, **options)


def verdicts(found):
    return " ".join(verdict.text for verdict in found.outputs().report().verdicts)


def choice(*options, **keywords):
    """One state, whose actions have these features. The expert takes the first."""
    mdp = irl.MDP([np.eye(1)] * len(options), 0.5)
    return irl.recover(mdp, [0], features=np.array([options], float), **keywords)


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_the_centre_is_in_the_unit_that_a_side_constraint_sets(unit):
    found = shop(0.25, subject_to=Weight("wear") == -unit)
    assert (found.weights / unit).tolist() == pytest.approx([-1, -0.55, -1.73], abs=0.01)
    assert found.certificate.ties == ()
    assert found.r_max == pytest.approx(max(1, abs(found.contributions).max()))
    assert "r_max" not in verdicts(found)


def test_a_given_r_max_is_obeyed_and_reported():
    found = shop(0.25, subject_to=UNIT, r_max=1)
    assert found.r_max == 1
    assert np.abs(sample(found.consistent, 1, 0).draws[:, 2]).max() <= 1
    assert found.weights["replace"] >= -1
    assert "r_max cuts off" in verdicts(found)


@pytest.mark.parametrize("break_ties", [True, False])
def test_the_sparse_answer_is_that_of_the_lp_with_no_box(break_ties):
    # 0 ≤ w₁ ≤ 500, and every unit of it earns margin.
    known = [Weight(0) == 1, Weight(1) <= 500]
    found = choice([0, 1], [0, 0], [-1, 0], subject_to=known, l1=0.1, break_ties=break_ties)
    assert found.weights.tolist() == pytest.approx([1, 500])
    unboxed = found.consistent.maximize(Margin() - 0.1 * L1()).solve()
    assert found.objective == pytest.approx(unboxed.objective)


@pytest.mark.parametrize("choose", ["center", "sparse"])
@pytest.mark.parametrize(
    "large", [Weight("replace") <= -1e4, Optimal(margin=50), L1([-2e3, -3e3, -1e4]) <= 2e3], ids=str
)
def test_side_constraints_may_need_large_weights(large, choose):
    found = shop(subject_to=large, choose=choose)
    assert found.choose == choose and found.certificate.ties == ()
    assert found.weights["replace"] < -100
    assert (irl.plan(SHOP.mdp, found.reward).policy == SHOP.policy).all()


def test_a_penalty_fixed_far_above_the_unit_leaves_no_ties():
    penalty = np.zeros(SHOP.mdp.shape)
    penalty[0, SHOP.policy[0] + 1] = 1
    known = [UNIT, Weight("penalty") == -1e9]
    features = {**SHOP.features, "penalty": penalty}
    found = irl.recover(SHOP.mdp, SHOP.policy, features=features, subject_to=known, choose="sparse")
    assert found.certificate.ties == ()
    assert irl.critical_l1(found.consistent) > 0


def test_the_users_own_box_is_the_only_one():
    assert abs(shop(subject_to=Box(100), choose="sparse").weights).max() == pytest.approx(100)


def test_a_long_finite_range_is_drawn_from_end_to_end():
    # w₀ = 1 and 0 ≤ w₁ ≤ 100,000.
    found = choice([0, 0], [0, -1], [-1, 1e-5], subject_to=Weight(0) == 1)
    assert found.weights[1] == pytest.approx(5e4, rel=0.01)


def test_draws_from_an_unbounded_set_have_no_end():
    # The expert pays 1 to avoid a loss, which may then be of any size above 1.
    found = choice([1, 0], [0, 1], subject_to=Weight(0) == -1)
    losses = -sample(found.consistent, None, 0).draws[:, 1]
    assert 1 <= losses.min() < 1.1 and losses.max() > 100
    rarer = irl.predict(found, features=np.array([[[1, 0], [0, 0.05]]]))
    assert rarer.actions.loc[0, ["low", "high"]].tolist() == pytest.approx([0, 1])
    assert -sample(found.consistent, 30, 0).draws[:, 1].min() <= 30


def test_an_unbounded_lp_is_recognised_without_being_solved(monkeypatch):
    monkeypatch.setattr(solve, "raise_if_unsolvable", lambda _: pytest.fail("an LP had no optimum"))
    found = choice([1, 0], [0, 1], subject_to=Weight(0) == -1, l1=0.1)
    assert found.weights.tolist() == pytest.approx([-1, -10])


@pytest.mark.parametrize("slope", [1e-3, 1e-5, 1e-7])
def test_a_distant_optimum_is_not_taken_for_a_ray(slope):
    # w₀ = 1 and 0 ≤ w₁ ≤ 1 / slope, and every unit of w₁ earns margin.
    features = np.array([[[0, 0], [0, -1]], [[0, 0], [-1, slope]]])
    given = {"features": features, "subject_to": Weight(0) == 1, "l1": 0.1, "break_ties": False}
    found = irl.recover(irl.MDP([np.eye(2)] * 2, 0.5), [0, 0], **given)
    assert found.weights.tolist() == pytest.approx([1, 1 / slope])


def test_a_sweep_is_not_cut_either():
    features = {**SHOP.features, "wear": SHOP.features["wear"] / 4}
    given = {"features": features, "subject_to": UNIT, "points": 3}
    free, loose = (irl.sweep(SHOP.mdp, SHOP.policy, r_max=r, **given) for r in (None, 100))
    assert free.weights.to_numpy() == pytest.approx(loose.weights.to_numpy())
    assert free.weights["replace"].min() < -1


def test_a_free_scale_is_one():
    for known in ((), Weights() <= 0):
        found = shop(subject_to=known)
        assert found.r_max == 1
        assert abs(found.contributions).max() == pytest.approx(1)
