import numpy as np
import pandas as pd
import pytest

from irl_opt import InputError
from irl_opt.tables import read_log


def steps(cells):
    return "step;state\n" + "".join(f"{cell};s{i}\n" for i, cell in enumerate(cells))


def test_the_order_of_the_rows_changes_nothing(save):
    rows = ["10,0,c,go", "9,5,a,go", "9,6,b,stay", "9,8,a,go", "9,9,c,"]
    for order in rows, rows[::-1], [*rows[1:], rows[0]]:
        path = save("\n".join(["Bus,Week,Bin,Choice", *order]))
        log = read_log(path, episode="bus", step="week", state="bin", action="choice")
        assert (log.episodes, log.states, log.actions) == (("9", "10"), (*"abc",), ("go", "stay"))
        assert log.time.tolist() == [0, 1, 3, 4, 0]
        assert log.next_state.tolist() == [1, -1, 2, -1, -1]
        assert log.counts().tolist() == [[2, 0], [0, 1], [1, 0]]
        assert log.line.tolist() == [order.index(row) + 2 for row in (*rows[1:], rows[0])]
        assert not log.terminated.any()


@pytest.mark.parametrize(
    "cells",
    [
        ["-1", "0", "2"],
        ["0.1", "0.2", "0.4"],
        ["0,5", "1", "2"],
        ["2024-01-01", "2024-02-01", "2024-04-01"],
        ["2024-01-31", "2024-02-29", "2024-04-30"],
        ["2023-12", "2024-01", "2024-03"],
        ["202312", "202401", "202403"],
        ["20231231", "20240101", "20240103"],
        ["May 2024", "Jun 2024", "Aug 2024"],
        ["2023-10-01", "2024-01-01", "2024-07-01"],
        ["2022-01-01", "2023-01-01", "2025-01-01"],
        ["2024-01-01", "2024-01-08", "2024-01-22"],
        ["11/01/2024", "12/01/2024", "14/01/2024"],
        ["01/11/2024", "01/12/2024", "01/14/2024"],
        ["01.01.2024", "01.02.2024", "01.04.2024"],
        ["30.01.24", "31.01.24", "02.02.24"],
        ["30-Jan-24", "31-Jan-24", "2-Feb-24"],
        ["1/30/24", "1/31/24", "2/2/24"],
        ["Nov-23", "Dec-23", "Feb-24"],
        ["2024/01/01", "2024/02/01", "2024/04/01"],
        ["1/30/2024 12:00 pm", "1/30/2024 1:00 pm", "1/30/2024 3:00 pm"],
        ["1/30/2024 11:00 PM", "1/31/2024 12:00 AM", "1/31/2024 2:00 AM"],
        ["1/2/2024 11:59:30 a.m.", "1/2/2024 12:00:00 p.m.", "1/2/2024 12:01:00 p.m."],
        ["2024-01-30 12pm", "2024-01-30 1pm", "2024-01-30 3pm"],
        ["Jan 30, 2024 12:00 PM", "Jan 30, 2024 1:00 PM", "Jan 30, 2024 3:00 PM"],
        ["30-Jan-24 12:00 PM", "30-Jan-24 1:00 PM", "30-Jan-24 3:00 PM"],
        ["2024-01-01 23:45", "2024-01-02 00:00", "2024-01-02 00:30"],
        ["2024-03-30T00:00+01:00", "2024-03-31T00:00+01:00", "2024-04-02T00:00+02:00"],
    ],
    ids=" ".join,
)
def test_a_step_and_then_a_gap(save, cells):
    log = read_log(save(steps(cells)))
    assert (log.time.tolist(), log.next_state.tolist()) == ([0, 1, 3], [1, -1, -1])


@pytest.mark.parametrize(
    "moments",
    [
        pd.date_range("2024", periods=4, freq="ME"),
        pd.date_range("2024-03-30", periods=4, tz="Europe/Zurich"),
        pd.period_range("2024", periods=4, freq="M"),
        pd.period_range("2024", periods=4, freq="Q"),
        pd.period_range("2024", periods=4, freq="W"),
        pd.period_range("2024", periods=4, freq="Y"),
        pd.timedelta_range(0, periods=4, freq="s"),
    ],
)
def test_times_in_a_frame(moments):
    log = read_log(pd.DataFrame({"state": [*"abc"], "date": moments[[3, 0, 1]]}))
    assert (log.states, log.time.tolist()) == ((*"bca",), [0, 1, 3])


def test_every_gives_the_length_of_a_step(save):
    path = save(steps([0, 10, 30]))
    times = [read_log(path, every=every).time.tolist() for every in (10, 1, "row")]
    assert times == [[0, 1, 3], [0, 10, 30], [0, 1, 2]]
    assert read_log(save(steps(["2024-01-01", "2024-01-15"])), every=7).time.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "episode", "next_state", "terminated"),
    [
        ("state\na\nb", [0, 0], [1, -1], [0, 0]),
        ("episode,state\n1,a\n2,b\n1,c", [0, 0, 1], [1, -1, -1], [0, 0, 0]),
        ("episode,state,terminated\n1,a,no\n1,b,YES\n2,a,", [0, 0, 1], [1, -1, -1], [0, 1, 0]),
        ("episode,state,action,terminated\n1,a,go,1\n1,b,,0", [0, 0], [1, -1], [0, 1]),
        ("state,action,terminated\na,go,1\nb,,1\na,go,0", [0, 0, 1], [1, -1, -1], [0, 1, 0]),
        ("obs,next_obs,terminated\na,b,0\nb,c,1\na,b,0", [0, 0, 1], [1, 2, 1], [0, 1, 0]),
        ("episode,state,is_terminal\n1,a,0\n1,b,1", [0, 0], [1, -1], [0, 1]),
        ("episode,state\n1,a\nepisode,state\n2,a", [0, 1], [-1, -1], [0, 0]),
        (
            "state,miles,site,reward,note\na,5,x,0,p\nb,9,x,1,q\na,2,x,0,q",
            [0] * 3,
            [1, 0, -1],
            [0] * 3,
        ),
        ("episode,week,state\n1,1,a\n1,2,b", [0, 0], [1, -1], [0, 0]),
        ("state,next_state\na,b\na,b\nb,a", [0, 1, 1], [1, 1, 0], [0, 0, 0]),
        ("state,done,truncated\na,1,1\na,1,0\na,0,0", [0, 1, 2], [-1, -1, -1], [0, 1, 0]),
    ],
)
def test_episodes_and_endings(save, text, episode, next_state, terminated):
    log = read_log(save(text))
    np.testing.assert_array_equal(
        [log.episode, log.next_state, log.terminated], [episode, next_state, terminated]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episode,t,state\n1,1,a\n2,1,a\n1,0,a\n1,1.0,b", "line 5.*repeats the step of .*line 2"),
        (steps([0, 1, 0]), "line 4.*name the episode column"),
        (steps([0, 10, 30]), "line 3, column 'step': '10' follows '0'.*every="),
        (steps([0, 0.3, 0.7]), "line 4.*not clear by how many steps"),
        (steps(f"2024-01-01 00:00:{s:02}" for s in (0, 1, 9, 15, 31, 50)), "not clear by how many"),
        (steps([0, 1, "1e300"]), "not clear by how many steps"),
        (steps(["01/02/2024", "02/02/2024"]), "line 2.*'01/02/2024' may have the day or the month"),
        (steps(["2024-01-01", "2024-02-30"]), "line 3.*'2024-02-30' is not a date like"),
        (steps(["31.12.68", "01.01.69", "02.01.69"]), "line 2.*either century"),
        (steps(["first", "second"]), "line 2.*'first' is not a number or a date"),
        (steps([0, "x"]), "line 3.*'x' is not a finite number"),
        (steps([0, ""]), "line 3, column 'step' is empty"),
        ("episode,state,terminated\n1,a,1\n1,b,0", "line 3 goes on .* terminated at .*line 2"),
        ("state,terminated\na,maybe", "line 2, column 'terminated': 'maybe'"),
        ("state,done\na,1", "'done', which may mark real ends or time limits"),
        ("episode,state,next_state\n1,a,b\n1,c,a", "line 2.*'b' is not the state of the next step"),
        ("episode,state\n1,4\n1,5\nTotal,9", "line 4.*row of totals"),
        ("truck,state\nA,a\nA,b\nB,a\nB,b", "'truck' could be one.*episode=False"),
        ("truck,state,next_state\nA,a,b\nB,b,a\nA,b,a", "'truck' could be one"),
        ("truck,t,state\nA,0,a\nB,1,b\nA,2,a", "'truck' could be one"),
        ("truck,state\nA,a\n,b\nB,a\n,b", "'truck' could be one"),
        (",state\n0,a\n1,b\n0,a\n1,b", "a column with no name could be one"),
        ("episode,week,state\n1,3,c\n1,1,a\n1,2,b", "'week' looks like one.*step=False"),
        ("episode,week,state\n1,1,a\n1,2,b\n1,4,c", "'week' looks like one"),
        ("episode,year,state\n1,2024,a\n1,2023,b", "'year' looks like one"),
        (
            "episode,year,month,state\n1,2023,12,a\n1,2024,1,b\n1,2024,2,c",
            "line 2.*after a later year",
        ),
        ("episode,state,truncated\n1,a,1\n1,b,0", "line 3 goes on .* was cut off at .*line 2"),
        ("episode,state,next_state\n1,1,2.0\n2,2,", "'2.0' is spelled '2'"),
        ("state,next_state\n1,2\n2,N/A", "line 3, column 'next_state': 'N/A' is no numbered state"),
        ("state\nhome\nHome", "line 3.*differs from the state 'home'"),
    ],
)
def test_bad_logs(save, text, message):
    with pytest.raises(InputError, match=message):
        read_log(save(text))


def test_a_column_that_is_named_must_be_there(save):
    with pytest.raises(InputError, match="no column 'choice'"):
        read_log(save("state,action\na,go"), action="choice")


def test_false_says_that_there_is_no_such_column(save):
    path = save("shift,week,state,terminal\nA,3,a,T1\nA,1,b,T2\nB,2,c,T1")
    log = read_log(path, episode=False, step=False, terminated=False)
    assert (log.states, log.next_state.tolist()) == ((*"abc",), [1, 2, -1])


def test_keywords_that_make_no_sense(save):
    path = save("x,y\na,b")
    with pytest.raises(InputError, match="one column, 'x', for both state and action"):
        read_log(path, state="x", action="x")
    with pytest.raises(InputError, match="every must be"):
        read_log(path, state="x", every="week")


@pytest.mark.parametrize("last", ["7", "007", "+7", "-7", "7.0", "1e3", "x", "9" * 30])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_table_of_integers_keeps_its_labels(save, last, shuffled):
    rows = [(str(i // 10), str(i % 10), str(i % 140), "1") for i in range(300)]
    rows = [rows[i] for i in (np.random.default_rng(0).permutation if shuffled else range)(300)]
    frame = pd.DataFrame([*rows, ("30", "0", last, "0")], columns=["episode", "t", "obs", "action"])
    log, expected = read_log(save(frame.to_csv(index=False))), read_log(frame)
    assert log.episodes == tuple(map(str, range(31)))
    assert log.states == expected.states and log.states[log.state[-1]] == last
    assert log.next_state.tolist() == expected.next_state.tolist()
    assert [frame["obs"][line - 2] for line in log.line] == list(log.states.pick(log.state))
