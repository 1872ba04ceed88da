from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import irl_opt as irl


def optimal(name):
    env = gymnasium.make(name)
    mdp = irl.from_gymnasium(env, 0.9)
    return mdp, irl.plan(mdp, irl.gymnasium_reward(env))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.068891),
        ("CliffWalking-v1", -7.458134),
        ("CliffWalkingSlippery-v1", -9.936417),
        ("Taxi-v4", -1.263323),
    ],
)
def test_start_values(name, value):
    mdp, best = optimal(name)
    assert mdp.start @ best.values == pytest.approx(value, abs=1e-6)


def test_no_state_reward_tells_the_cliff_from_a_wall():
    mdp, best = optimal("CliffWalkingSlippery-v1")
    certificate = irl.recover(mdp, best.policy).certificate
    assert certificate.policy_optimal
    assert certificate.indistinguishable
    for state, action in certificate.indistinguishable:
        rows = [mdp.transitions[a][[state]].toarray() for a in (action, best.policy[state])]
        assert rows[0] == pytest.approx(rows[1])


def test_an_environment_without_a_table():
    with pytest.raises(irl.InputError, match="recover_from_simulator"):
        irl.from_gymnasium(gymnasium.make("CartPole-v1"), 0.9)


class Tabular(gymnasium.Env):
    def __init__(self, table, start=None):
        self.P = table
        if start is not None:
            self.initial_state_distrib = start


def values(env):
    mdp = irl.from_gymnasium(env, 0.9)
    return mdp, irl.plan(mdp, irl.gymnasium_reward(env)).values


CHAIN = {
    0: {0: [(1.0, 1, 0, False)]},
    1: {0: [(1.0, 2, 0, False)], 1: [(1.0, 1, 2, True)]},
    2: {0: [(1.0, 3, 10, True)]},
    3: {0: [(1.0, 3, 0, True)]},
}


@pytest.mark.parametrize("start", [None, [1, 0, 0, 0]])
def test_termination_belongs_to_a_transition(start):
    mdp, found = values(Tabular(CHAIN, start))
    assert found == pytest.approx([8.1, 9, 10, 0, 0])
    assert mdp.terminal_states == (3, 4)
    assert mdp.allowed[:3].tolist() == [[True, False], [True, True], [True, False]]


def test_an_end_state_is_added_only_for_a_conflict_that_can_be_reached():
    mdp, found = values(Tabular(CHAIN, [0, 0, 1, 0]))
    assert (mdp.n_states, found[2]) == (4, pytest.approx(10))
    for name, size, endings in [("Taxi-v4", 500, 4), ("CliffWalking-v1", 48, 1)]:
        env = gymnasium.make(name)
        mdp = irl.from_gymnasium(env, 0.9)
        assert (mdp.n_states, mdp.terminal.sum()) == (size, endings)
        assert not irl.gymnasium_reward(env)[mdp.terminal].any()


@pytest.mark.parametrize("start", [None, [1, 0]])
def test_an_ending_that_returns_to_the_start(start):
    table = [[[(1.0, 1, 1, False)]], [[(1.0, 0, 10, True)]]]
    assert values(Tabular(table, start))[1] == pytest.approx([10, 10, 0])


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_against_value_iteration(seed):
    rng = np.random.default_rng(seed)

    def outcomes():
        return [(p, rng.integers(6), rng.normal(), rng.random() < 0.3) for p in (0.25, 0.75)]

    table = {s: {a: outcomes() for a in rng.permutation(3)[: rng.integers(1, 3)]} for s in range(6)}
    v = np.zeros(6)
    for _ in range(250):
        v = [
            max(sum(p * (r + 0.9 * v[t] * (not end)) for p, t, r, end in o) for o in row.values())
            for row in table.values()
        ]
    assert values(Tabular(table, np.eye(6)[0]))[1][0] == pytest.approx(v[0])
    assert values(Tabular(table))[1][:6] == pytest.approx(v)


def test_numbers_that_start_at_one():
    env = Tabular({1: {1: [(1.0, 2, 5, True)], 2: []}, 2: {}})
    env.observation_space = env.action_space = gymnasium.spaces.Discrete(2, start=1)
    mdp, found = values(env)
    assert (mdp.states, mdp.actions, found.tolist()) == ((1, 2), (1, 2), [5, 0])


class Windy(FrozenLakeEnv):
    def step(self, a):
        return super().step(0)


class RecordAndReverse(wrappers.RecordEpisodeStatistics):
    def step(self, action):
        return super().step(3 - action)


def lake():
    return gymnasium.make("FrozenLake-v1")


@pytest.mark.parametrize("read", [partial(irl.from_gymnasium, discount=0.9), irl.gymnasium_reward])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: wrappers.TransformAction(lake(), lambda a: 3 - a, None), "TransformAction"),
        (lambda: wrappers.TimeLimit(wrappers.StickyAction(lake(), 0.5), 9), "StickyAction"),
        (lambda: wrappers.TransformReward(lake(), lambda r: -r), "TransformReward"),
        (lambda: wrappers.FlattenObservation(lake()), "FlattenObservation"),
        (lambda: RecordAndReverse(lake()), "RecordAndReverse"),
        (Windy, "Windy"),
    ],
)
def test_effects_that_the_table_does_not_hold(read, make, cause):
    with pytest.raises(irl.InputError, match=f"does not hold the effects of .*{cause}"):
        read(make())


def test_wrappers_that_only_watch():
    env = gymnasium.Wrapper(wrappers.RecordEpisodeStatistics(lake()))
    assert values(env)[1] == pytest.approx(values(lake())[1])


@pytest.mark.parametrize(
    ("table", "start", "message"),
    [
        ({0: {0: [(1.0, 0, 0)]}}, None, "must list"),
        ({"a": {0: [(1.0, "a", 0, False)]}}, None, "whole numbers"),
        ({}, None, "no transition"),
        ({0: {0: [(1.5, 0, 0, False), (-0.5, 1, 0, True)]}}, None, "no probability"),
        (CHAIN, [1, 0], "initial_state_distrib"),
    ],
)
def test_a_bad_table(table, start, message):
    with pytest.raises(irl.InputError, match=message):
        irl.from_gymnasium(Tabular(table, start), 0.9)
