"""The default in a finite model: no difference left loose, and the expert's actions among ties."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest

import irl_opt as irl
from irl_opt.algorithms.apprenticeship.mixture import nearest_mixture
from tests.worlds import SOLVERS, switch

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


@cache
def toy(name, **options):
    """The model, the expert, and the true value of a policy."""
    env = gym.make(name, **options)
    mdp, reward = irl.from_gymnasium(env, discount=0.99), irl.gymnasium_reward(env)

    def value(policy):
        return irl.feature_expectations(mdp, policy, features={"reward": reward})["reward"]

    return mdp, irl.plan(mdp, reward).policy, value


@pytest.mark.parametrize("seed", range(3))
def test_twenty_taxi_rides_give_a_driver_who_delivers(seed):
    mdp, expert, value = toy(TAXI)
    log = irl.sample_log(mdp, expert, episodes=20, steps=200, seed=seed)
    result = irl.apprentice(mdp, log)
    assert value(result.policy) > -8  # The largest difference alone gave −62 and less.
    assert value(irl.apprentice(mdp, log, solver="glop").policy) > -8
    assert (result.behaviour.differs, result.behaviour.cause) == (("length",), "demonstrations")


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_the_cliff_that_no_feature_shows_is_avoided_as_the_expert_does(solver):
    mdp, expert, value = toy("CliffWalking-v1", is_slippery=True)
    assert value(expert) == pytest.approx(-46.35, abs=0.01)
    result = irl.apprentice(mdp, expert, solver=solver)
    assert value(result.policy) == pytest.approx(value(expert), abs=0.01)
    assert result.behaviour.like_expert


def test_from_a_log_of_the_cliff_the_default_is_the_best_of_the_methods():
    mdp, expert, value = toy("CliffWalking-v1", is_slippery=True)
    log = irl.sample_log(mdp, expert, episodes=20, steps=500)
    default, *others = (
        value(irl.apprentice(mdp, log, method=method, max_rounds=100).policy)
        for method in ("auto", "lp", "max-margin", "projection")
    )
    assert default >= max(*others, -55) - 0.01


def test_with_many_features_and_random_dynamics_the_default_avoids_hidden_costs_as_the_lp_does():
    mdp, rng = irl.examples.garnet(400).mdp, np.random.default_rng(0)
    features = np.eye(20)[rng.integers(20, size=400)]
    reward = (features @ rng.normal(size=20))[:, None] - 3 * (rng.random(mdp.shape) < 0.3)
    log = irl.sample_log(mdp, irl.plan(mdp, reward).policy, episodes=100, steps=60)
    policies = (
        irl.apprentice(mdp, log, features=features, method=method).policy
        for method in ("auto", "lp", "max-margin")
    )
    default, lp, margin = (
        irl.feature_expectations(mdp, x, features={"reward": reward}).item() for x in policies
    )
    assert default == pytest.approx(lp, abs=0.01)
    assert default > margin + 1


def test_where_the_whole_program_runs_out_of_time_the_default_imitates():
    mdp, expert, value = toy("CliffWalking-v1", is_slippery=True)
    log = irl.sample_log(mdp, expert, episodes=20, steps=500)
    result = irl.apprentice(mdp, log, time_limit=1e-9)
    assert "time limit" in result.stop_reason
    assert not result.converged
    assert value(result.policy) == pytest.approx(value(expert), abs=0.01)


@pytest.mark.parametrize("discount", [0.9, "average"])
@pytest.mark.parametrize("seed", range(4))
def test_planning_reaches_the_optimum_of_the_whole_program(discount, seed):
    rng = np.random.default_rng(seed)
    mdp = irl.MDP(list(rng.dirichlet(np.full(8, 0.3), (3, 8))), discount)
    features = rng.normal(size=(8, 3, 4)) * 10.0 ** rng.integers(-5, 5, 4)
    log = irl.sample_log(mdp, rng.integers(3, size=8), episodes=3, steps=12, seed=seed)
    planned, whole = (irl.apprentice(mdp, log, features=features, method=x) for x in ("auto", "lp"))
    assert len(planned.history) > 1
    ours, theirs = (
        (np.abs(x.feature_expectations - x.aim) / x.goal.units).sum() for x in (planned, whole)
    )
    assert ours == pytest.approx(theirs, abs=1e-5)
    costs = {"disagreement": whole.goal.imitation.costs / whole.goal.horizon}
    ours, theirs = (
        irl.feature_expectations(mdp, x.policy, features=costs) for x in (planned, whole)
    )
    assert ours.item() == pytest.approx(theirs.item(), abs=0.02)


def test_where_mixing_fails_the_whole_program_answers(monkeypatch):
    # Each plan repeats the first policy, as rounding can make it at a discount of 1.
    monkeypatch.setattr(
        "irl_opt.algorithms.apprenticeship.rounds._plan", lambda *given: (given[-1][1], 0.0)
    )
    result = irl.apprentice(switch(0.5, start=0), [[0, 1] + [0] * 40], features={"f": [0, 1]})
    assert result.converged
    assert result.history["round"].tolist() == [1]


@pytest.mark.parametrize("options", [{}, {"method": "lp"}, {"solver": "glop"}])
def test_a_random_expert_is_copied_where_the_features_say_nothing(options):
    expert = np.array([[0.3, 0.7], [0.9, 0.1]])
    result = irl.apprentice(switch(), expert, features={"constant": [1, 1]}, **options)
    assert result.policy == pytest.approx(expert, abs=1e-5)
    assert result.behaviour.like_expert is None


def test_with_known_signs_a_feature_out_of_reach_leaves_the_others_tight():
    mdp = irl.MDP([np.eye(1)] * 3, 0.5)
    features = dict(zip("abc", np.eye(3)[:, None], strict=True))
    never = irl.Occupancy(mdp).of(features["a"]) <= 0
    result = irl.apprentice(
        mdp, [[0.6, 0.1, 0.3]], features=features, nonnegative=True, subject_to=never
    )
    assert (result.policy[0] >= [0, 0.1 - 1e-6, 0.3 - 1e-6]).all()
    assert result.behaviour.cause == "constraints"


def test_where_it_never_goes_the_policy_is_the_experts():
    result = irl.apprentice(switch(start=0), [0, 1], method="lp", solver="highs")
    assert result.policy.tolist() == [[1, 0], [0, 1]]


def test_the_nearest_mixture_is_exact():
    points = np.array([[1.0, 2], [1, -1], [3, 0], [1, 5]])
    assert nearest_mixture(points) @ points == pytest.approx([1, 0], abs=1e-14)
    around = np.array([[1e6, 1], [-1, 1], [0, -2]])
    assert nearest_mixture(around) @ around == pytest.approx([0, 0], abs=1e-9)
