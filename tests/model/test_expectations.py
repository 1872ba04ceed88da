from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import irl_opt as irl
from tests.worlds import experts, mdp_of, seeds, switch

# From a, "go" ends in win or lose, and "wait" stays.
GAME = irl.MDP(
    [np.eye(3), [[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]]],
    0.5,
    states=["a", "win", "lose"],
    actions=["wait", "go"],
    terminal=["win", "lose"],
)


def mu(mdp, expert, features=None):
    return list(irl.feature_expectations(mdp, expert, features=features))


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ([[0, 1, 1]], [1, 0.75]),
        ([[0], [0, 1]], [1, 0.25]),
        (np.array([[0, 1, 1]]), [1, 0.75]),
        (iter([[(0, 1), (1, 0), (1, 0)]]), [1, 0.75]),
        ([[0, 1], [1, 1]], [0.5, 1]),
    ],
)
def test_episodes_worked_out_on_paper(episodes, expected):
    assert mu(switch(0.5), episodes) == pytest.approx(expected)


@pytest.mark.parametrize(
    "policy", [[1, 0], (1, 0), {0: 1, 1: 0}, [[0.0, 1.0], [1.0, 0.0]], np.eye(2, dtype=bool)[::-1]]
)
def test_a_policy_is_exact(policy):
    assert mu(switch(0.5), policy) == pytest.approx([0.5, 1.5])


@pytest.mark.parametrize(
    ("expert", "message"),
    [
        ([[0, 1], [1, 0]], "could be a policy or 2 episodes"),
        (np.array([[0, 1], [1, 0]]), "could be a policy or 2 episodes"),
        ([(0, 1), (1, 0), (1, 0)], "one episode of"),
        ([0, 1, 1], "3 entries for 2 states"),
        ([[1.0, 0.0, 0.0]], "has shape"),
        ([], "empty"),
        ("log.csv", "read_log"),
        (None, "NoneType"),
    ],
)
def test_what_is_unclear_is_refused(expert, message):
    with pytest.raises(irl.InputError, match=message):
        irl.feature_expectations(switch(), expert)


def test_as_log_settles_the_doubt():
    mdp = switch(0.5)
    assert mu(mdp, irl.as_log(mdp, [[0, 1], [1, 0]])) == pytest.approx([0.75, 0.75])


def test_two_episodes_in_one_table_start_their_own_clocks():
    log = irl.read_log(pd.DataFrame({"episode": [1, 1, 2, 2], "state": [0, 1, 0, 0]}))
    assert mu(switch(0.5), log) == pytest.approx([1.25, 0.25])


def test_features_of_actions_need_actions():
    with pytest.raises(irl.InputError, match="episode 0, step 0 has none"):
        mu(switch(), [[0, 1]], np.eye(2, 2)[..., None])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"next_state": ["win"]}, [1, 0.5, 0]),
        ({"terminated": [True]}, [1, 0.125, 0.375]),
        ({}, [1, 0, 0]),
    ],
)
def test_an_ending_is_told_from_a_cut(columns, expected):
    log = irl.read_log(pd.DataFrame({"state": ["a"], "action": ["go"], **columns}))
    assert mu(GAME, log) == pytest.approx(expected)


@pytest.mark.parametrize("features", [None, np.array([0.0, 1, 2, 2, 3, 3]).reshape(3, 2, 1)])
def test_simulated_episodes_are_read_as_a_log_is(features):
    episodes = irl.simulate(GAME, [1, 0, 0], episodes=1, steps=3)
    pairs = [[(0, 1), (episodes.states[0][-1], None)]]
    assert mu(GAME, episodes, features) == mu(GAME, pairs, features)


@pytest.mark.parametrize(
    "call",
    [
        irl.feature_expectations,
        irl.apprentice,
        irl.plan,
        partial(irl.sample_log, episodes=1, steps=1),
    ],
)
def test_transitions_in_place_of_an_mdp_are_named(call):
    with pytest.raises(irl.InputError, match="takes an MDP, not a list"):
        call([np.eye(2)], [0, 0])


@given(experts(discounts=(0.1, 0.5, 0.8)), seeds)
def test_exact_and_sampled_expectations_give_the_value(expert, rng):
    world, policy = expert
    start = rng.dirichlet(np.ones(len(policy)))
    mdp = irl.MDP(
        list(world.p), world.discount, allowed=world.allowed, terminal=world.terminal, start=start
    )
    mixed = world.allowed * (rng.random(world.allowed.shape) + 0.1)
    mixed /= mixed.sum(axis=1, keepdims=True)
    log = irl.sample_log(mdp, mixed, episodes=1000, steps=30, seed=rng)
    assert np.array_equal(log.align(mdp).terminated, log.terminated)
    for reward in (rng.random(len(policy)), world.settled(rng.random(world.allowed.shape))):
        value = start @ world.values(mixed, reward)
        assert mu(mdp, mixed, {"r": reward}) == pytest.approx([value])
        # Hoeffding's bound at a chance of 1e-7.
        assert mu(mdp, log, {"r": reward}) == pytest.approx([value], abs=0.092 / (1 - mdp.discount))


@given(experts())
def test_samples_follow_the_model_and_the_seed(expert):
    mdp, policy = mdp_of(expert[0]), expert[1]
    log, again = (irl.sample_log(mdp, policy, episodes=9, steps=7, seed=3) for _ in range(2))
    assert np.array_equal(log.next_state, again.next_state)
    assert np.array_equal(log.action, policy[log.state])
    assert (expert[0].p[log.action, log.state, log.next_state] > 0).all()
    assert np.array_equal(log.terminated, mdp.terminal[log.next_state])


def test_a_log_too_large_to_hold_is_refused():
    with pytest.raises(irl.InputError, match="limit"):
        irl.sample_log(switch(), [0, 0], episodes=10**6, steps=10**6)
