import numpy as np
import pandas as pd
import pytest

from irl_opt import MDP, InputError
from irl_opt.model.logs.log import as_log
from irl_opt.tables import read_log

MODEL = MDP(
    [np.eye(3), np.eye(3)[[1, 2, 2]]],
    0.9,
    states=["a", "b", "end"],
    actions=["stay", "go"],
    allowed=[[1, 1], [0, 1], [1, 1]],
    terminal=["end"],
)


def test_episodes_of_states_are_neither_padded_nor_joined():
    log = as_log(MODEL, [[0], [0, 1]])
    assert (log.episode.tolist(), log.time.tolist()) == ([0, 1, 1], [0, 0, 1])
    assert log.next_state.tolist() == [-1, 1, -1]
    assert not log.terminated.any()
    assert not log.counts().any()


def test_pairs_in_a_list_and_in_an_array():
    listed = [[(0, 0), (0, 1)], [(1, 1), (2, None)]]
    for episodes in listed, np.array([[(0, 0), (0, 1)], [(1, 1), (2, -1)]], np.int8):
        log = as_log(MODEL, episodes)
        assert log.counts().tolist() == [[1, 1], [0, 1], [0, 0]]
        assert log.terminated.tolist() == [False, False, False, True]


def test_an_episode_ends_at_its_first_terminal_state():
    log = as_log(MODEL, [[(1, 1), (2, 0), (2, 0)], [(0, 0)]])
    assert (log.state.tolist(), log.action.tolist()) == ([1, 2, 0], [1, -1, 0])
    assert log.next_state.tolist() == [2, -1, -1]


def test_a_log_is_aligned_by_label():
    frame = pd.DataFrame({"state": ["b", "a"], "action": "go", "next_state": ["end", "b"]})
    log = as_log(MODEL, read_log(frame))
    assert (log.state.tolist(), log.next_state.tolist()) == ([1, 0], [2, 1])
    assert log.counts().tolist() == [[0, 1], [0, 1], [0, 0]]
    assert log.terminated.tolist() == [True, False]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("B,go", "log.csv, line 4 names the unknown state 'B'; did you mean 'b'"),
        ("b,fly", "log.csv, line 4 names the unknown action 'fly'"),
        ("b,stay", "log.csv, line 4 uses state 'b', action 'stay', which is not allowed"),
    ],
)
def test_a_row_that_the_mdp_lacks_is_named_by_its_line(tmp_path, row, message):
    (tmp_path / "log.csv").write_text(f"step,state,action\n1,a,go\n\n0,{row}\n")
    with pytest.raises(InputError, match=message):
        read_log(tmp_path / "log.csv").align(MODEL)


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "empty"),
        ([[0], []], "episode 1 .* empty"),
        ([0, 1], "single episode in a list"),
        ([["0", "1"]], "read_log for labels"),
        ([[(0, 1), 1]], "episode 0 must be"),
        ([[0], [0, 3]], "episode 1, step 1 names the unknown state 3"),
        ([[-1]], "unknown state -1"),
        ([[0.5]], "unknown state 0.5"),
        ([[(0, 2)]], "unknown action 2"),
        ([[(0, 1), (1, 0)]], "episode 0, step 1 uses state 'b', action 'stay'"),
        ([[2, 0]], "step 1 goes on after the terminal state 'end'"),
        ("log.csv", "read_log makes a Log"),
    ],
)
def test_bad_demonstrations(episodes, message):
    with pytest.raises(InputError, match=message):
        as_log(MODEL, episodes)
