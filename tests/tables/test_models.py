import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irl_opt import MDP, InputError
from irl_opt.model.features import as_features
from irl_opt.model.policy import as_policy
from irl_opt.tables import (
    policy_frame,
    read_features,
    read_log,
    read_mdp,
    read_policy,
    transitions_frame,
)

HEADER = "state,action,next_state,probability\n"


def test_order_terminal_states_and_allowed_pairs(save):
    mdp = read_mdp(save(HEADER + "z,up,end,1\na,down,z,1\nz,down,a,1\n"), 0.9)
    assert (mdp.states, mdp.actions) == (("z", "a", "end"), ("up", "down"))
    assert mdp.terminal.tolist() == [False, False, True]
    assert mdp.allowed.tolist() == [[True, True], [False, True], [False, False]]


def test_start_and_terminal_are_labels_even_if_they_are_numbers(save):
    path = save(HEADER + "2,go,1,1\n1,go,0,1\n0,go,0,1\n")
    mdp = read_mdp(path, 0.9, start=2, terminal=[0])
    assert (mdp.start.tolist(), mdp.terminal.tolist()) == ([0, 0, 1], [True, False, False])
    assert read_mdp(path, 0.9, start=["1", "2"]).start.tolist() == [0, 0.5, 0.5]
    assert read_mdp(path, 0.9, start={"0": 0.25, 2: 0.75}).start.tolist() == [0.25, 0, 0.75]
    with pytest.raises(InputError, match="terminal names the unknown state 'goal'"):
        read_mdp(path, 0.9, terminal="goal")
    with pytest.raises(InputError, match="by their labels"):
        read_mdp(path, 0.9, terminal=[True, False, False])


def test_rounding_is_normalised_and_outcomes_that_meet_are_summed(save):
    mdp = read_mdp(save(HEADER + "a,go,a,0.333\na,go,b,0.333\na,go,a,0.333\n"), 0.9)
    np.testing.assert_allclose(mdp.matrix.toarray()[0], [2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,go,a,1\nb,go,a,0.5\nb,go,b,0.575", "line 3: .*state 'b', action 'go' sum to 1.075"),
        ("a,go,a,1.5\na,go,b,-0.5", "line 3, column 'probability': '-0.5'"),
        ("a,go,a,NaN", "line 2, column 'probability': 'NaN'"),
        ("a,go,a,", "line 2, column 'probability' is empty"),
        ("a,go,b,1\nb,go,b,1\na,go,b,1", "line 4.* repeats the transition of .*line 2"),
        ("a,go,a,0.999\na,go,b,0.001\na,go,b,0.001", "line 4.* repeats the transition"),
        ("0,go,1.0,1\n1,go,0.0,1", "line 2.*'1.0' is spelled '1' in column 'state'"),
        ("\n".join(f"s{i},a{i},s0,1" for i in range(7100)), "7,100 states and 7,100 actions"),
    ],
    ids=range(8),
)
def test_bad_transitions(save, rows, message):
    with pytest.raises(InputError, match=message):
        read_mdp(save(HEADER + rows), 0.9)


def test_a_policy_is_aligned_by_label_and_ignores_terminal_states(save, mdp):
    policy = read_policy(save("state,action\nend,-\nb,go\na,stay\n"), mdp)
    assert policy.to_dict() == {"a": "stay", "b": "go"}
    assert as_policy(mdp, policy).tolist() == [[0, 1], [1, 0], [0, 0]]


def test_a_policy_may_leave_states_out(save, mdp):
    assert read_policy(save("state,action\nb,go\n"), mdp).to_dict() == {"b": "go"}
    mixed = read_policy(save("state,action,probability\na,go,0.25\na,stay,0.75\n"), mdp)
    assert mixed.to_dict("index") == {"a": {"go": 0.25, "stay": 0.75}}


def test_a_file_finds_the_labels_of_an_mdp_from_python(save):
    mdp = MDP([np.eye(2), np.eye(2)], 0.9, states=[(0, 1), " padded"])
    policy = read_policy(save('state,action\n"(0, 1)",1\npadded,0\n'), mdp)
    assert as_policy(mdp, policy).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nend,go", "no action for any state"),
        ("\na,go\nB,go", "line 3, column 'state' names the unknown state 'B'; did you mean 'b'"),
        ("\na,go\nb,stay", "line 3 uses state 'b', action 'stay', which is not allowed"),
        ("\na,go\nb,go\na,stay", "line 4 repeats state 'a' of .*line 2.*fit"),
        (",probability\nb,go,1\na,go,0.5", "line 3: .*state 'a' sum to 0.5"),
        (",probability\na,go,.5\na,go,.5\nb,go,1", "line 3 repeats state 'a', action 'go'"),
    ],
)
def test_bad_policies(save, mdp, text, message):
    with pytest.raises(InputError, match=message):
        read_policy(save("state,action" + text), mdp)


@pytest.mark.parametrize("policy", [[[0, 1], [1, 0], [0, 0]], [[0.25, 0.75], [1, 0], [0, 0]]])
def test_our_frames_are_read_back(mdp, policy):
    again = read_mdp(transitions_frame(mdp), 0.9)
    assert again.states == mdp.states
    assert (again.matrix != mdp.matrix).nnz == 0
    assert as_policy(mdp, read_policy(policy_frame(mdp, policy), mdp)).tolist() == policy


def test_a_long_chain_stays_sparse():
    n = 100_000
    frame = pd.DataFrame({"state": range(n), "action": 0, "next_state": range(1, n + 1), "prob": 1})
    mdp = read_mdp(frame, 0.9)
    assert (mdp.shape, mdp.matrix.nnz) == ((n + 1, 1), n)


@pytest.mark.skipif("IRL_OPT_DATA" not in os.environ, reason="IRL_OPT_DATA is not set")
def test_real_tables():
    taxi, bus = (Path(os.environ["IRL_OPT_DATA"], name) for name in ("taxi", "bus-engines"))
    mdp = read_mdp(taxi / "transitions.csv", 0.9)
    assert (mdp.shape, mdp.terminal.sum()) == ((500, 6), 4)
    assert as_policy(mdp, read_policy(taxi / "policy.csv", mdp)).sum() == 496
    mdp = read_mdp(bus / "transitions.csv", 0.9999)
    features = as_features(mdp, read_features(bus / "features.csv", mdp))
    assert features.names == ("replacement", "wear")
    log = read_log(bus / "decisions.csv", episode="bus", state="mileage_bin")
    assert (len(log.episodes), len(log.states)) == (104, 78)
    assert log.align(mdp).counts().sum(axis=0).tolist() == [8200, 60]
