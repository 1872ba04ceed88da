"""The logit model at a discount of 0 or 1 and under the average."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import irl_opt as irl
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.loss import LogitLoss
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import as_features
from tests.worlds import loop_or_leave


def ring(discount):
    """Six states with cycles everywhere. At a discount of 1 the last one ends."""
    rng, moves = np.random.default_rng(0), [np.roll(np.eye(6), by, axis=1) for by in (-1, 0, 1)]
    p = np.array([0.9 * move + 0.1 * moves[1] for move in moves])
    mdp = irl.MDP(list(p), discount, terminal=[5] if discount == 1 else None)
    features = rng.random((6, 3, 2)) * mdp.allowed[:, :, None]
    return mdp, p, features


def soft_policy(mdp, p, reward):
    """By value iteration, which under the average is damped and relative."""
    values = np.zeros(6)
    for _ in range(1500):
        q = reward + mdp.gamma * (p @ values).T
        values = (values + logsumexp(q, axis=1) * ~mdp.terminal) / 2
        values -= values[0] * (mdp.discount == "average")
    return np.exp(q - logsumexp(q, axis=1, keepdims=True)) * mdp.allowed


@pytest.mark.parametrize(
    ("discount", "intercept", "keywords"),
    [
        (0, 0, {}),
        ("average", 0, {}),
        (1, -0.5, {}),
        (1, 0, {"intercept": False}),
        (1, 0, {"intercept": False, "subject_to": irl.Weight(0) - irl.Weight(1) == 1}),
    ],
)
def test_a_noisy_policy_gives_back_its_weights(discount, intercept, keywords):
    mdp, p, features = ring(discount)
    policy = soft_policy(mdp, p, features @ [-2, -3] + intercept)
    found = irl.fit(mdp, policy, features=features, **keywords)
    assert [*found.weights, found.intercept] == pytest.approx([-2, -3, intercept], abs=1e-3)
    assert found.policy == pytest.approx(policy, abs=1e-4)
    assert found.discount == discount
    other = irl.fit(
        mdp.with_discount(0.5), policy, features=features, discount=discount, **keywords
    )
    assert other.chooser.policy(mdp.with_discount(0.5), features) == pytest.approx(policy, abs=1e-4)


@pytest.mark.parametrize("discount", [0, 1, "average"])
def test_the_slope_and_the_curvature_are_those_of_the_loss(discount):
    mdp, _, features = ring(discount)
    shares = np.random.default_rng(1).random(mdp.shape) * mdp.allowed
    here = GeneralLogit.of(as_features(mdp, features), Parameters.of([-2, -3], -1, 0.1, mdp.gamma))
    loss, steps = LogitLoss.of(here, shares), 1e-6 * np.eye(5)[:4]
    around = [[loss.at(loss.point + sign * step) for sign in (1, -1)] for step in steps]
    slopes = [(a.value - b.value) / 2e-6 for a, b in around]
    curves = [(a.gradient - b.gradient)[:4] / 2e-6 for a, b in around]
    gradient, hessian, _ = loss.derivatives(np.arange(4))
    assert loss.gradient[:4] == pytest.approx(slopes, abs=1e-5)
    assert gradient == pytest.approx(slopes, abs=1e-5)
    assert hessian == pytest.approx(np.array(curves), abs=1e-5)


@pytest.mark.parametrize("discount", [1, "average"])
def test_a_log_has_intervals_and_draws(discount):
    mdp, p, features = ring(discount)
    log = irl.sample_log(mdp, soft_policy(mdp, p, features @ [-2, -3]), episodes=200, steps=20)
    found = irl.fit(mdp, log, features=features)
    table = found.assessment.intervals
    assert (abs(table["weight"] - [-2, -3]) < 3 * table["standard_error"]).all()
    assert not found.assessment.discount_test.rejects
    assert len(list(found.draws(5).policies(mdp, features))) == 5


def test_a_model_without_values_names_where_the_expert_would_stay():
    mdp, policy = loop_or_leave(), [[0.5, 0.5], [0, 0]]
    assert irl.fit(mdp, policy, features={"end": [0, 1]}).intercept == pytest.approx(np.log(0.5))
    with pytest.raises(irl.InputError, match="stay around state 'here' for ever"):
        irl.fit(mdp, policy, features={"end": [0, 1]}, intercept=False)


def test_rusts_myopic_model(data):
    folder = data / "bus-engines"
    table = pd.read_csv(folder / "decisions.csv").query("group == 4 and month > 0")
    log = irl.read_log(table, episode="bus", step="month", state="mileage_bin", action="decision")
    mdp = irl.read_mdp(folder / "transitions.csv", 0)
    found = irl.fit(mdp, log, features=irl.read_features(folder / "features.csv", mdp))
    assert found.weights.tolist() == pytest.approx([-7.6358, -71.513], rel=1e-4)
