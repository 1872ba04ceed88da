import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import irl_opt as irl
from irl_opt.model.features import as_features
from irl_opt.model.planning.chain import Chain
from irl_opt.model.policy import as_policy
from tests.worlds import STAY, SWITCH, switch

LABELS = {"states": ["home", "work"], "actions": ["stay", "go"]}


@pytest.mark.parametrize(
    ("row", "shown"), [([0.5, 0.575], "1.075"), ([np.nan, 1], "nan"), ([-0.25, 1.25], "-0.25")]
)
def test_a_bad_row_is_named_with_its_value(row, shown):
    with pytest.raises(irl.InputError, match=f"state 'work', action 'go'.*{shown}"):
        irl.MDP([STAY, [[0, 1], row]], 0.9, **LABELS)


@pytest.mark.parametrize("third", [0.333, np.float32(1 / 3)])
def test_rounding_is_normalised(third):
    mdp = irl.MDP([np.full((3, 3), third)], 0.9)
    np.testing.assert_allclose(mdp.transitions[0].toarray(), 1 / 3, rtol=1e-15)


def test_an_empty_row_suggests_what_was_meant():
    with pytest.raises(irl.InputError, match=r"sum to 0.*allowed=.*terminal="):
        irl.MDP([[[0, 1], [0, 0]]], 0.9)
    assert irl.MDP([[[0, 1], [0, 0]]], 0.9, terminal=[1]).start.tolist() == [1, 0]


def test_a_cube_needs_a_layout():
    with pytest.raises(irl.InputError, match="layout="):
        irl.MDP(np.array([STAY, SWITCH]), 0.9)


@pytest.mark.parametrize(
    ("layout", "axes"),
    [
        ("action,state,next", (0, 1, 2)),
        ("state,action,next", (1, 0, 2)),
        ("state,next,action", (1, 2, 0)),
    ],
)
@pytest.mark.parametrize("n_actions", [2, 3])
def test_layouts(layout, axes, n_actions):
    p = np.random.default_rng(0).dirichlet(np.ones(3), (n_actions, 3))
    mdp = irl.MDP(p.transpose(axes), 0.9, layout=layout if n_actions == 3 else None)
    np.testing.assert_allclose([m.toarray() for m in mdp.transitions], p)


@pytest.mark.parametrize("discount", [1.01, "mean", -0.5, np.nan, "0.9", None])
def test_the_discount_says_what_to_use(discount):
    with pytest.raises(irl.InputError, match=r'from 0 to 1 or "average".*use 1 for'):
        switch(discount)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"states": ["a", "a"]}, "'a' is used twice"),
        ({"states": ["a"]}, "2 states but 1"),
        ({"allowed": [[1, 1], [0, 0]]}, "state 1 allows no action"),
        ({"terminal": [2]}, "index 2"),
        ({"start": [0.5, 0.1]}, "sum to 0.6"),
        ({"coordinates": [[0, 0]]}, "coordinates"),
    ],
)
def test_bad_options(keywords, message):
    with pytest.raises(irl.InputError, match=message):
        switch(**keywords)


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_the_callers_arrays_are_neither_changed_nor_kept(wrap):
    given, allowed = wrap(np.full((2, 2), 0.5 - 1e-7)), np.ones((2, 1), bool)
    mdp = irl.MDP([given], 0.9, allowed=allowed)
    assert given.sum() == pytest.approx(2 - 4e-7, abs=1e-12)
    given *= 7
    allowed[:] = False
    assert mdp.transitions[0].toarray().tolist() == [[0.5, 0.5]] * 2
    assert mdp.allowed.all()


def test_frames_are_aligned_by_label():
    go = pd.DataFrame([[1, 0], [1, 0]], index=["work", "home"], columns=["work", "home"])
    mdp = irl.MDP({"go": go}, 0.9, states=["home", "work"], start={"work": 1})
    assert mdp.transitions[0].toarray().tolist() == [[0, 1], [0, 1]]
    assert mdp.start.tolist() == [0, 1]
    assert pickle.loads(pickle.dumps(mdp)).states.position("work", "") == 1


@pytest.mark.parametrize(
    "policy",
    [
        [1, 0],
        np.array([1.0, 0.0]),
        ["go", "stay"],
        {"work": "stay", "home": "go"},
        pd.Series({"work": "stay", "home": "go"}),
        [[0, 1], [1, 0]],
        {"home": {"go": 1}, "work": {"stay": 1}},
        pd.DataFrame({"go": [0, 1], "stay": [1, 0]}, index=["work", "home"]),
    ],
)
def test_ways_to_state_a_policy(policy):
    assert as_policy(switch(**LABELS), policy).tolist() == [[0, 1], [1, 0]]


def test_lists_hold_indices_and_mappings_labels():
    mdp = switch(states=[1, 0], actions=[1, 0])
    assert as_policy(mdp, [1, 0]).argmax(axis=1).tolist() == [1, 0]
    assert as_policy(mdp, {1: 1, 0: 0}).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("entry", [None, -1, np.nan, 1])
def test_a_terminal_states_entry_is_ignored(entry):
    assert as_policy(switch(terminal=[1]), [1, entry]).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"home": "go"}, "no action for state 'work'.*fit"),
        ({"home": "Go", "work": "stay"}, "state 'home'.*unknown action 'Go'; did you mean 'go'"),
        ({"home": "go", "work": "stay", "gym": "go"}, "unknown state 'gym'"),
        ([1, 2], "state 'work'.*unknown action 2"),
        ([0.5, 0], "unknown action 0.5"),
        ([1], "1 entries for 2 states"),
        ([1, 1], "state 'work', action 'go', which is not allowed"),
        ([[0.5, 0.2], [1, 0]], "state 'home' sum to 0.7"),
        (pd.DataFrame({"state": ["home"], "action": ["go"]}), "read_policy.*read_log"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(irl.InputError, match=message):
        as_policy(switch(**LABELS, allowed=[[1, 1], [1, 0]]), policy)


def test_features_by_name_mix_states_and_actions():
    mdp = switch(**LABELS)
    features = as_features(mdp, {"pay": {"work": 3, "home": 0}, "trip": [[0, 1], [0, 1]]})
    assert features.names == ("pay", "trip")
    assert features.reward(np.array([1.0, -1.0])).tolist() == [[0, -1], [3, 2]]
    with pytest.raises(irl.InputError, match="feature 1 is nan in state 'work'"):
        as_features(mdp, [[0, 0], [0, np.nan]])
    with pytest.raises(irl.InputError, match=r"shape \(3, 1\)"):
        as_features(mdp, np.ones((3, 1)))


@pytest.mark.parametrize(
    ("make", "fills_in"),
    [(irl.examples.noisy_grid, False), (irl.examples.garnet, True)],
)
def test_values_solve_the_bellman_equation_by_every_method(make, fills_in):
    example = make(3600)
    chain = Chain(example.mdp, as_policy(example.mdp, example.policy))
    assert example.mdp.fills_in is fills_in
    values, visits = chain.values(example.reward), chain.visits()
    np.testing.assert_allclose(chain.bellman @ values, example.reward, atol=1e-12)
    assert visits @ example.reward == pytest.approx(example.mdp.start @ values, rel=1e-10)


def test_threads_can_share_a_factorisation():
    example = irl.examples.garnet(100)
    chain = Chain(example.mdp, as_policy(example.mdp, example.policy))
    expected = chain.values(example.reward)
    with ThreadPoolExecutor(4) as executor:
        found = executor.map(chain.values, [example.reward] * 2000)
        assert all(np.allclose(values, expected) for values in found)


@pytest.mark.parametrize("states", [[1, 2, 3], [(0, 0), (1, 0), (0, 1)], ["a", "bc", "d"]])
def test_one_state_is_a_label_for_terminal_as_for_start(states):
    mdp = irl.MDP([np.eye(3)], 0.9, states=states, terminal=states[1], start=states[1])
    assert mdp.terminal.tolist() == (mdp.start == 1).tolist() == [False, True, False]


def test_nothing_to_simulate():
    with pytest.raises(irl.InputError, match="every state of the MDP is terminal"):
        irl.simulate(irl.MDP([np.eye(2)], 0.9, terminal=[0, 1]), [0, 0], episodes=1, steps=1)
