"""Tables that could be read as something else, and ordinary ones that look faulty."""

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl


def log_of(steps, **more):
    return irl.read_log(pd.DataFrame({"date": steps, "state": "a", "action": "x", **more}))


def mdp_of(states, actions, reached, **options):
    rows = {"state": states, "action": actions, "next_state": reached, "probability": 1}
    return irl.read_mdp(pd.DataFrame(rows), 0.9, **options)


@pytest.mark.parametrize("mark", "/.")
def test_dates_that_may_have_the_year_first(mark):
    with pytest.raises(irl.InputError, match="or the year"):
        log_of([x.replace("/", mark) for x in ("24/01/30", "24/01/31", "24/02/01")])


@pytest.mark.parametrize(
    "steps",
    [
        ["30/01/24", "31/01/24", "01/02/24", "03/02/24"],
        [202351, 202352, 202401, 202403],
        [202052, 202053, 202101, 202103],
        [202311, 202312, 202401, 202403],
        [200098, 200099, 200100, 200102],
        ["09:00", "09:30", "10:00", "11:00"],
        ["11:00 AM", "12:00 PM", "1:00 PM", "3:00 PM"],
    ],
)
def test_steps_in_a_row_and_one_gap(steps):
    assert log_of(steps).time.tolist() == [0, 1, 2, 4]


def test_times_that_need_their_dates():
    with pytest.raises(irl.InputError, match="another day"):
        log_of(["22:00", "23:00", "00:00"])
    with pytest.raises(irl.InputError, match="join the date and the time"):
        log_of(["2024-01-31"] * 2, time=["09:00", "10:00"])


@pytest.mark.parametrize(
    ("end", "words"), [("nan", "missing value"), ("NULL", "missing value"), ("s1O", "mean 's10'")]
)
def test_a_slip_is_no_terminal_state(end, words):
    with pytest.raises(irl.InputError, match=words):
        mdp_of(["s9", "s10"], "go", [end, "s9"])


def test_a_slip_is_no_new_action():
    states = list("abc")
    with pytest.raises(irl.InputError, match=r"row 2.*'repiar'.*mean 'repair'"):
        mdp_of(states, ["repair", "repair", "repiar"], states)
    for common, rare in (("east", "west"), ("move_a", "move_b"), ("order1", "order2")):
        assert mdp_of(states, [common, common, rare], states).actions == (common, rare)


@pytest.mark.parametrize("kind", [float, str])
def test_fractions_stand_in_numeric_order(kind):
    states = [kind(x) for x in (2, 0.5, 10, -1.5, 1e-5)]
    assert list(mdp_of(states, "go", states).states) == sorted(states, key=float)


def test_a_note_with_commas_on_two_lines(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text('state,action,note\na,x,"hot, loud\nthen slow, cold, wet"\nb,y,\n')
    assert irl.read_log(path).states == ("a", "b")


def test_a_bad_line_of_json_is_named(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"state": 1}\n\n{"state": \n{"state": 1}\n')
    with pytest.raises(irl.InputError, match="line 3 is not JSON"):
        irl.read_log(path)


def test_a_list_of_one_start():
    with pytest.raises(irl.InputError, match="pass start=10"):
        irl.MDP([np.eye(12)], 0.9, start=[10])
