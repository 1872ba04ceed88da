"""A state feature means the same beside action features, and an offset is no size."""

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.model.features import as_features
from tests.worlds import switch, treatment

MDP, FEATURES = treatment()
TREAT = {"ill": "treat"}


def test_an_outcome_counts_beside_an_action_cost():
    mu = irl.feature_expectations(MDP, TREAT, features=FEATURES)
    assert mu.to_dict() == pytest.approx({"alive": 0.891, "dose": 1})
    episodes = [[(0, 1), (1, None)]] * 9 + [[(0, 1), (2, None)]]
    assert irl.feature_expectations(MDP, episodes, features=FEATURES).tolist() == pytest.approx(
        [0.891, 1]
    )


def test_recover_sees_the_outcome():
    found = irl.recover(MDP, TREAT, features=FEATURES, subject_to=irl.Weight("dose") <= 0)
    assert found.weights["alive"] > 0
    table = found.to_frame().set_index(["state", "action"])["reward"]
    assert irl.plan(MDP, table).values[0] == pytest.approx(found.weights @ [0.891, 1])


@pytest.mark.parametrize("method", ["lp", "max-margin", "projection"])
def test_an_apprentice_keeps_the_outcome(method):
    features = {"alive": FEATURES["alive"], "idle": [[0, 0], [0, 0], [0, 0]]}
    found = irl.apprentice(MDP, TREAT, features=features, method=method)
    assert found.policy[0, 1] == pytest.approx(1, abs=1e-3)


def test_an_occupancy_collects_the_outcome():
    x = irl.Occupancy(MDP)
    solution = irl.Problem().maximize([1, -0.1] @ x.expectations(FEATURES)).solve()
    assert solution.objective == pytest.approx(0.791)


@pytest.mark.parametrize(
    "rows",
    [
        {("alive", "wait"): 1, ("alive", "treat"): 1},
        {("alive", "treat"): 1},
        {("alive", None): 1},
        {("alive", ""): 1},
        {"alive": 1},
    ],
    ids=str,
)
def test_ways_to_write_a_terminal_state(rows):
    reward = {("ill", "wait"): 0, ("ill", "treat"): -0.1, **rows}
    assert irl.plan(MDP, reward).values.tolist() == pytest.approx([0.791, 1, 0])


def test_a_terminal_state_cannot_pay_by_action():
    with pytest.raises(irl.InputError, match="differs by action in the terminal state 'alive'"):
        irl.plan(MDP, [[0, -0.1], [1, 0.9], [0, -0.1]])
    only_actions = pd.DataFrame({"wait": 1, "treat": 2}, index=MDP.states)
    assert irl.plan(MDP, only_actions).values.tolist() == [2, 0, 0]


def test_an_episode_that_is_cut_off_counts_its_last_state_either_way():
    episodes, by_state = [[(0, 1), (1, None)]], {"there": [0, 1]}
    for features in (by_state, {**by_state, "moves": [[0, 1], [0, 1]]}):
        assert irl.feature_expectations(switch(), episodes, features=features)["there"] == 0.9


@pytest.mark.parametrize("offset", [0, -3, 1e9])
def test_a_size_is_a_range_where_nothing_ends(offset):
    features = as_features(switch(), np.array([[-1.0], [2.0]]) + offset)
    assert features.sizes.tolist() == features.centred.sizes.tolist() == [3]
    assert np.ptp(features.centred.reward(np.ones(1))) == 3
    assert np.abs(features.centred.reward(np.ones(1))).max() <= 3
