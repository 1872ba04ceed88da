"""The total and the average on tiny random models, judged by trying every policy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt.verify.exact import prove
from tests.worlds import FORMS, mdp_of, paper_lp, seeds, worlds

tiny = worlds(discounts=(1, "average"), most=(4, 3))
few = settings(max_examples=max(settings().max_examples // 4, 8))


def some_reward(world, rng):
    """Small whole numbers make ties, and cycles that pay nothing, likely."""
    shape = world.allowed.shape[: rng.integers(1, 3)]
    reward = rng.integers(-2, 2, shape) if rng.random() < 0.5 else rng.normal(-0.7, 1, shape)
    return world.settled(1.0 * reward, len(shape) == 2)


def some_policy(world, rng):
    return np.array(rng.choice(list(filter(world.has_values, world.policies()))))


@given(tiny, seeds)
def test_a_plan_is_optimal_and_is_refused_only_if_none_is(world, rng):
    reward = some_reward(world, rng)
    try:
        best = irl.plan(mdp_of(world), reward)
    except irl.InputError:
        valued = filter(world.has_values, world.policies())
        assert min(world.undiscounted_regret(policy, reward) for policy in valued) > 1e-9
        return
    assert world.has_values(best.policy)
    assert world.undiscounted_regret(best.policy, reward) <= 1e-9
    assert irl.certify(mdp_of(world), best.policy, reward).policy_optimal
    if world.discount == 1:
        assert best.values == pytest.approx(world.values(best.policy, reward))
    else:
        assert world.gains(best.policy, reward) == pytest.approx(best.gain)


@given(tiny, seeds)
def test_the_checks_agree_with_exact_advantages(world, rng):
    mdp, reward, policy = mdp_of(world), some_reward(world, rng), some_policy(world, rng)
    exact = world.exact_advantages(policy, reward)
    proof = prove(mdp, world.probabilities(policy), reward)
    low, high, sign, true = (x[mdp.allowed] for x in (proof.low, proof.high, proof.sign, exact))
    assert ((low <= true) & (true <= high) & ((sign == np.sign(true)) | np.isnan(sign))).all()
    assert proof.optimal == (exact.max() <= 0)
    certificate = irl.certify(mdp, policy, reward)
    assert certificate.worst_advantage == pytest.approx(float(exact.max()), abs=1e-9)
    if certificate.policy_optimal:
        assert world.undiscounted_regret(policy, reward) <= 1e-5
    if certificate.policy_optimal and world.discount == 1:
        never_ending = [other for other in world.policies() if not world.has_values(other)]
        circling = (world.limit(other)[:, world.acting].sum(axis=1) for other in never_ending)
        free = [
            ((world.gains(other, reward) > -1e-9) & (share > 1e-9)).any()
            for other, share in zip(never_ending, circling, strict=True)
        ]
        assert bool(certificate.endless) == any(free)


@few
@given(tiny, seeds, st.sampled_from(FORMS))
def test_the_policy_is_optimal_under_each_recovered_reward(world, rng, form):
    mdp, policy = mdp_of(world), some_policy(world, rng)
    features = world.settled(rng.normal(size=(*mdp.shape, 3))) if rng.random() < 0.5 else None
    problem = paper_lp(mdp, policy, 0.1, features=features)
    found = [problem.solve(solver, form=form) for solver in ("cvxpy", "pulp", "glop")]
    assert [x.objective for x in found] == pytest.approx([found[0].objective] * 3, 1e-5, 1e-5)
    try:
        found.append(irl.recover(mdp, policy, features=features))
    except irl.InfeasibleError:
        assert found[0].objective <= 1e-5
    for solution in found:
        assert solution.certificate.policy_optimal
        assert world.undiscounted_regret(policy, solution.reward) <= 1e-5


@few
@given(tiny, seeds, st.sampled_from(["cvxpy", "pulp", "glop"]))
def test_an_occupancy_earns_what_a_plan_does(world, rng, solver):
    mdp, reward = mdp_of(world), some_reward(world, rng)
    try:
        best = irl.plan(mdp, reward)
    except irl.InputError:
        assume(False)
    x = irl.Occupancy(mdp)
    solution = irl.Problem(mdp).maximize(x.of(reward)).solve(solver)
    judge = world.values if world.discount == 1 else world.gains
    worth = mdp.start @ judge(best.policy, reward)
    assert solution.objective == pytest.approx(worth, 1e-5, 1e-5)
    assert mdp.start @ judge(x.policy(solution), reward) == pytest.approx(worth, 1e-5, 1e-5)


@few
@given(tiny, seeds, st.sampled_from(["lp", "max-margin"]))
def test_an_apprentice_earns_what_the_expert_does(world, rng, method):
    mdp, features = mdp_of(world), rng.normal(size=(len(world.terminal), 2))
    expert = (world.probabilities(some_policy(world, rng)) + mdp.allowed * rng.integers(2)).T
    expert = (expert / expert.sum(axis=0).clip(1)).T
    found = irl.apprentice(mdp, expert, features=features, method=method, epsilon=1e-3)
    judge = world.values if world.discount == 1 else world.gains
    assert found.converged
    for feature, mu in zip(features.T, found.feature_expectations, strict=True):
        assert mdp.start @ judge(found.policy, feature) == pytest.approx(mu, abs=1e-5)
        assert mdp.start @ judge(expert, feature) == pytest.approx(mu, abs=1e-3)
