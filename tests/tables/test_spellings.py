"""Other programs' spellings of endings, dates and numbered labels."""

import pandas as pd
import pytest

import irl_opt as irl


@pytest.mark.parametrize(("no", "yes"), ["NY", "FT", "ft"])
def test_endings_by_their_initials(no, yes):
    rows = {"episode": [0, 0, 1, 1], "state": list("abab"), "action": "x", "over": [no, yes] * 2}
    with pytest.raises(irl.InputError, match="'over' that is true only where episodes end"):
        irl.read_log(pd.DataFrame(rows))
    assert irl.read_log(pd.DataFrame(rows), terminated="over").terminated.tolist() == [0, 1, 0, 1]


def test_a_named_end_leaves_numbered_states_in_order():
    rows = pd.DataFrame({"state": [10, 0, 2], "action": "go", "next_state": [0, 2, "end"]})
    assert irl.read_mdp(rows.assign(probability=1), 0.9).states == (0, 2, 10, "end")
    log = irl.read_log(rows.assign(episode=0, terminated=[0, 0, 1]))
    assert irl.estimate_mdp(log, 0.9).states == (0, 2, 10, "end")


def test_false_stands_before_true():
    log = irl.read_log(pd.DataFrame({"state": ["a", "b"], "action": [True, False]}))
    assert log.actions == (False, True) and log.action.tolist() == [1, 0]


@pytest.mark.parametrize(
    "dates", [["2024Q3", "2023Q4", "2024Q1"], ["02feb2024", "30jan2024", "31jan2024"]]
)
def test_quarters_and_stata_dates(dates):
    log = irl.read_log(pd.DataFrame({"date": dates, "state": list("cab"), "action": "x"}))
    assert log.states == ("a", "b", "c") and log.time.tolist() == [0, 1, 3]
