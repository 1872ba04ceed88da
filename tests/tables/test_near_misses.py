"""Tables that could be misread without a sign of it."""

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.tables import read_reward
from tests.worlds import switch

HEADER = "state,action,next_state,probability\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("title", ["month", "Time", "period"])
def test_rows_are_not_reordered_on_a_guess(file, title):
    path = file(f"episode,state,{title}\n1,a,11\n1,b,12\n1,c,1\n1,d,2\n")
    with pytest.raises(
        irl.InputError, match=f"line 5, column '{title}': '2' is less .* step=False"
    ):
        irl.read_log(path)
    assert irl.read_log(path, step=False).states == tuple("abcd")
    assert irl.read_log(path, step=title).states == tuple("cdab")


def test_dates_and_interleaved_episodes_need_no_question(file):
    assert irl.read_log(file("state,month\na,2024-01\nb,2023-12\n")).states == ("b", "a")
    log = irl.read_log(file("episode,state,time\n2,a,0\n1,b,0\n2,c,1\n1,d,1\n"))
    assert log.states == tuple("bdac")


def test_leading_zeros_that_one_column_lost(file):
    with pytest.raises(irl.InputError, match="'9' is spelled '09' in column 'state'"):
        irl.read_mdp(file(HEADER + "09,go,10,1\n10,go,9,1\n"), 0.9)
    mdp = irl.read_mdp(file(HEADER + "007,go,7,1\n7,go,007,0.5\n7,go,7.0,0.5\n"), 0.9)
    assert mdp.states == ("007", "7", "7.0")


def test_hidden_characters(file):
    joined = HEADER + "a,go,b\u200b,1\n\ufeff" + HEADER + "b,go,a,1\n"
    assert irl.read_mdp(file(joined), 0.9).states == ("a", "b")
    with pytest.raises(irl.InputError, match=r"bro\\xadken.*hidden characters"):
        irl.read_mdp(file(HEADER + "broken,go,bro\u00adken,1\n"), 0.9)


def test_a_gap_does_not_drop_a_feature(file):
    with pytest.raises(irl.InputError, match="line 3, column 'label' is empty"):
        irl.read_features(file("state,x,label\n0,1,1\n1,0,\n"), switch())
    assert list(irl.read_features(file("state,x,note,name\n0,1,1,\n1,0,,\n"), switch())) == ["x"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_dates_as_states_come_back(tmp_path, suffix):
    mdp = switch(states=pd.date_range("2024-01-01", periods=2))
    irl.recover(mdp, [1, 0]).save(tmp_path / f"reward.{suffix}")
    assert np.allclose(read_reward(tmp_path / f"reward.{suffix}", mdp), [-1, 1])
