"""Fits whose maximum is hard to reach."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import irl_opt as irl
from irl_opt.bench.targets.logs import noisy_log
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.loss import LogitLoss
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import as_features


def noisy(seed, rate=0.0):
    """A random model with three features, and a log of its logit expert."""
    rng = np.random.default_rng(seed)
    mdp = irl.MDP(list(rng.dirichlet(np.full(5, 0.5), (4, 5))), 0.9)
    features, weights = rng.normal(size=(5, 4, 3)), pd.Series(rng.normal(size=3))
    policy = irl.Chooser(weights, 0, rate).policy(mdp, features)
    return mdp, irl.sample_log(mdp, policy, episodes=100, steps=12, seed=seed), features


def test_the_derivatives_are_those_of_the_loss():
    mdp, log, features = noisy(0)
    logit = GeneralLogit.of(as_features(mdp, features), Parameters.of([1, -2, 0], 0, 0.3, 0.9))
    here, columns = LogitLoss.of(logit, log.counts() / len(log)), np.arange(5)
    around = [[here.at(here.point + s * h) for s in (1, -1)] for h in 1e-5 * np.eye(6)[:5]]
    gradient, hessian, _ = here.derivatives(columns)
    assert gradient == pytest.approx([(a.value - b.value) / 2e-5 for a, b in around], abs=1e-6)
    assert gradient == pytest.approx(here.gradient[:5], abs=1e-9)
    curves = np.array([(a.gradient - b.gradient)[:5] / 2e-5 for a, b in around])
    assert hessian == pytest.approx(curves, abs=1e-5)


def test_a_rate_that_falls_to_nearly_zero_on_the_way_comes_back():
    mdp, log, features = noisy(3, 0.15)
    side = [irl.Weight(0) - irl.Weight(1) <= 5, irl.Weight(0) + irl.Weight(2) >= -5]
    plain, best = (
        irl.fit(mdp, log, features=features, subject_to=side, mistakes=x) for x in (False, True)
    )
    assert best.mistake_rate > 0.05
    stalled = plain._logit.with_mistake_rate(1e-8)
    resumed = best._maximum.fitter.fit(log.counts(), 0.0, stalled)
    assert resumed.logit.mistake_rate == pytest.approx(best.mistake_rate, abs=1e-4)
    assert resumed.objective == pytest.approx(best.objective, abs=1e-8)


def test_the_last_program_resumes_a_descent_that_stopped_early():
    mdp, log, features = noisy(0)
    best = irl.fit(mdp, log, features=features, mistakes=False)
    fitter, start = best._maximum.fitter, best._logit.changed(weights=np.zeros(3))
    early = fitter.fit(log.counts(), 0.0, start, rough=True, slack=1e6)
    assert early.converged and early.objective > best.objective + 1e-5
    resumed, _ = fitter.check(early, 200)
    assert resumed.converged and resumed.objective == pytest.approx(best.objective, abs=1e-8)


def test_many_weights_whose_descent_ends_while_the_last_program_shows_a_gain():
    world, log = noisy_log(12, 100, 0)
    result = irl.fit(world.mdp, log)
    assert result.converged and result.history["possible_gain"].iloc[-1] < 2e-8


@pytest.mark.parametrize("seed", [4, 9])
def test_a_policy_with_a_few_wrong_actions_has_a_fit(seed):
    world, rng = irl.examples.apprenticeship_grid(16), np.random.default_rng(seed)
    policy, states = np.array(world.policy), rng.choice(256, 3, replace=False)
    policy[states] = (policy[states] + rng.integers(1, 4, 3)) % 4
    result = irl.fit(world.mdp, policy, features=world.features)
    assert result.converged and result.separated and np.abs(result.weights).max() < 100
    assert (result.policy.argmax(axis=1) == world.policy).mean() > 0.95


def test_a_weight_that_only_traces_of_its_effect_hold_back_is_separated():
    # The last action is never taken in state 0, and is rare in state 1, where its feature is 1e-5.
    mdp = irl.MDP([np.eye(4)] * 3, 0.5)
    log = [[(0, 0), (0, 1)], [(1, 0), (1, 0), (1, 1), (1, 1), (1, 2)]]
    features = {"x": np.outer([1, 1e-5, 1, 1], [0, 0, 1]), "y": np.tile([0, 1, 0], (4, 1))}
    few, many = (irl.fit(mdp, log * n, features=features, l1=0, mistakes=False) for n in (2, 100))
    assert few.separated and -1e4 < few.weights["x"] < 0
    assert not many.separated and many.weights["x"] == pytest.approx(-1e5 * np.log(2), rel=1e-3)


def test_max_rounds_holds_while_the_discount_is_estimated():
    mdp, log, features = noisy(0)
    result = irl.fit(mdp, log, features=features, discount="estimate", max_rounds=1)
    assert not result.converged and len(result.history) == 1


@pytest.mark.parametrize("center", [0.0, 0.3])
def test_a_constraint_with_variables_of_its_own(center):
    mdp, log, features = noisy(1)
    result = irl.fit(mdp, log, features=features, subject_to=irl.L1(center) <= 0.5, mistakes=False)
    checked, shares = as_features(mdp, features), log.counts() / len(log)

    def loss(parts):
        weights = center + parts[:3] - parts[3:]
        return GeneralLogit.of(checked, Parameters.of(weights, 0, 0, 0.9)).loss(shares)

    budget = {"type": "ineq", "fun": lambda parts: 0.5 - parts.sum()}
    best = minimize(loss, np.zeros(6), bounds=[(0, None)] * 6, constraints=budget, tol=1e-12)
    assert result.objective == pytest.approx(best.fun, abs=1e-8)
    assert np.abs(result.weights - center).sum() == pytest.approx(0.5, abs=1e-8)


def test_standard_errors_where_a_constraint_binds_and_the_loss_is_not_convex():
    mdp, log, features = noisy(3, 0.2)
    result = irl.fit(mdp, log, features=features, subject_to=irl.L1(1.0) <= 0.5, mistakes=True)
    logit, counts, columns = result._logit, log.counts(), np.array([0, 1, 2, 4])
    advantages = logit.advantages(columns)
    assert np.linalg.eigvalsh(logit.hessian(columns, advantages, counts)).min() < 0
    scores = logit.scores(columns, advantages)
    information = np.einsum("s,sa,saj,sak->jk", counts.sum(axis=1), result.policy, scores, scores)
    found = result.assess(errors="hessian").intervals["standard_error"].to_numpy()
    assert found == pytest.approx(np.sqrt(np.linalg.inv(information).diagonal()[:3]))


def test_a_start_under_the_average_where_zero_weights_give_no_values():
    # At w = 0 the entropy of staying beats leaving for a state that has one action.
    stay, leave = np.eye(2), [[0, 1], [0, 1]]
    mdp = irl.MDP([stay, stay, leave], "average", allowed=np.array([[1, 1, 1], [1, 0, 0]], bool))
    policy = [[0.2, 0.2, 0.6], [1, 0, 0]]
    result = irl.fit(mdp, policy, features={"first": [1, 0]})
    assert result.weights["first"] == pytest.approx(np.log(0.2), abs=1e-4)


@pytest.mark.parametrize("weight", [-1e3, 1e6])
def test_a_huge_fixed_weight_that_the_others_must_cancel(weight):
    mdp, log, features = noisy(2)
    plain = irl.fit(mdp, log, features=features, mistakes=False)
    twins = np.concatenate([features, features[:, :, :1]], axis=2)
    result = irl.fit(mdp, log, features=twins, subject_to=irl.Weight(3) == weight, mistakes=False)
    assert result.policy == pytest.approx(plain.policy, abs=1e-4)


@pytest.mark.parametrize("size", [1e4, 1e12])
def test_a_row_with_a_huge_slack_beside_a_huge_penalty(size):
    mdp, log, features = noisy(5)
    features[:, :, 1] += size * (log.counts() == 0)
    side = [irl.Weight(0) == 1, irl.Weight(0) + irl.Weight(1) <= 1e9]
    loose, bare = (
        irl.fit(mdp, log, features=features, l1=0.01, subject_to=x) for x in (side, side[0])
    )
    assert loose.objective == pytest.approx(bare.objective, abs=1e-7)
