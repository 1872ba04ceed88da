import numpy as np
import pandas as pd
import pytest

from irl_opt import InputError, estimate_mdp, plan, read_log
from irl_opt.model.features import as_features
from irl_opt.tables import read_features, read_reward


def column(cells, separator):
    rows = zip(("state", "a", "b", "end"), ("x", *cells), strict=True)
    return "".join(f'{state}{separator}"{cell}"\n' for state, cell in rows)


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1.234", "2", "1e-3"], [1.234, 2, 0.001]),
        (",", ["1.234", "5%", "−3"], [1.234, 0.05, -3]),
        (",", ["1,234", "0.5", "1,234,567"], [1234, 0.5, 1234567]),
        (";", ["1,234", "0,5", "1.234"], [1.234, 0.5, 1234]),
        (";", ["1.234,5", "1\u202f234,5", "1,5E3"], [1234.5, 1234.5, 1500]),
        (";", ["1.234", "0.5", "1'000"], [1.234, 0.5, 1000]),
        (",", ["$120.5", "(3200.75)", "($1,200.50)"], [120.5, -3200.75, -1200.5]),
        (",", ["-$5", "$-5", "$ (5)"], [-5, -5, -5]),
        (";", ["120,5 €", "-3.200,75 €", "0"], [120.5, -3200.75, 0]),
        (",", ["TRUE", "false", "yes"], [1, 0, 1]),
    ],
)
def test_numbers_as_spreadsheets_spell_them(save, mdp, separator, cells, expected):
    assert read_features(save(column(cells, separator)), mdp)["x"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column(["1", "1,234", "2"], ","), "line 3, column 'x': '1,234' may mean 1234 or 1.234"),
        (column(["1", "1.234", "2"], ";"), "line 3, column 'x': '1.234' may mean"),
        (column(["0,5", "1,234", "0.5"], ";"), "line 3, column 'x': '1,234' may mean"),
        (column(["$1", "2 €", "2"], ","), r"mixes \$ and €"),
        (column(["1", "(-2)", "2"], ","), "line 3.*is not a finite number"),
        (column(["1", "2$50", "2"], ","), "line 3.*is not a finite number"),
        (column(["1", "inf", "2"], ","), "line 3, column 'x': 'inf' is not a finite number"),
        (column(["1", "", "2"], ","), "line 3, column 'x' is empty"),
        (column(["grass", "sand", "ice"], ","), "line 2, column 'x': 'grass'.*columns="),
        ("state,x\na,1\nb,2\n", "no row for state 'end'"),
        ("state,x\na,1\nb,2\nend,3\na,1\n", "line 5 repeats state 'a' of .*line 2"),
        ("state,x\na,1,5\nb,2\nend,3\n", "line 2 has more cells"),
        ("state,x,\na,1,5\nb,2,\nend,3,\n", "line 2.*'5' stands in a column with no name"),
        ("state,x,x\na,1,1\nb,2,2\nend,3,3\n", "two columns called 'x'"),
        ("state,note\na,hello\n", "has no feature"),
        ("state,action,x\na,go,1\nb,go,1\n", "no row for state 'a', action 'stay'"),
    ],
)
def test_bad_features(save, mdp, text, message):
    with pytest.raises(InputError, match=message):
        read_features(save(text), mdp)


def test_one_column_settles_the_decimal_mark_of_another(save, mdp):
    features = read_features(save("state;x;y\na;1,234;0,5\nb;1;1\nend;1;1\n"), mdp)
    assert features.loc["a"].tolist() == [1.234, 0.5]


def test_a_number_in_a_workbook_is_never_taken_for_thousands(mdp, tmp_path):
    frame = pd.DataFrame({"state": ["a", "b", "end"], "x": [1.234, "0,5", 1]})
    frame.to_excel(tmp_path / "mixed.xlsx", index=False)
    with pytest.raises(InputError, match=r"row 2.*may mean"):
        read_features(tmp_path / "mixed.xlsx", mdp)


def test_which_columns_are_features(save, mdp):
    path = save("state,Comment,label,decision\na,hm,1,4\nb,,2,5\nend,7,3,6\n")
    assert list(read_features(path, mdp)) == ["label", "decision"]
    assert list(read_features(path, mdp, columns=["Decision"])) == ["decision"]


def test_pairs_that_are_not_allowed_need_no_row_and_may_have_one(save, mdp):
    rows = "state,action,reward\nb,go,3\na,stay,2\na,go,1\n"
    for path in save(rows), save(rows + "b,stay,\nend,,0\n", "more.csv"):
        expected = [[1, 2], [3, 0], [0, 0]]
        assert read_reward(path, mdp).tolist() == expected
        assert as_features(mdp, read_features(path, mdp)).reward([1.0]).tolist() == expected


@pytest.mark.parametrize(
    "final", ["end,,1,0", "end,-,1,", "end,go,1,0\nend,stay,1,0", "end,stay,1,0"]
)
def test_a_terminal_value_beside_action_features_is_collected_once(save, mdp, final):
    path = save(f"state,action,done,dose\na,go,0,1\na,stay,0,0\nb,go,0,0\n{final}\n")
    reward = as_features(mdp, read_features(path, mdp)).reward([1.0, 0.0])
    assert read_reward(path, mdp, reward="done").tolist() == reward.tolist()
    np.testing.assert_allclose(plan(mdp, reward).values, [0.9 * 0.25 * 0.9 / 0.325, 0.9, 1])


def test_a_terminal_value_that_differs_by_action_is_refused(save, mdp):
    rows = "state,action,reward\na,go,1\na,stay,0\nb,go,2\nend,go,1\n"
    with pytest.raises(InputError, match="differs by action in the terminal state 'end'"):
        read_reward(save(rows + "end,stay,5"), mdp)
    with pytest.raises(InputError, match=r"line 6 repeats state 'end', action 'go' of .*line 5"):
        read_reward(save(rows + "end,,5"), mdp)


def test_an_estimated_model_ignores_other_states_but_no_mistyped_one(save, mdp):
    estimate = estimate_mdp(read_log(save("state,action\nnew,go\nworn,go\nnew,go")), 0.9)
    for text in "state,x\nold,?\nworn,2\nnew,1", "state,action,x\nold,fly,3\nworn,go,2\nnew,go,1":
        assert read_features(save(text), estimate)["x"].tolist() == [1, 2]
    for text, model, message in [
        ("state,x\nnew,1\nwron,2", estimate, "no row for state 'worn'; it has 'wron'"),
        ("state,x\nNEW,1\nWORN,2", estimate, "no row for state 'new'.*it has 'NEW'"),
        ("state,x\nnew,1\nworn,2\nWorn,3", estimate, "differs from the state 'worn'"),
        ("state,action,x\nnew,go,1\nworn,go,2\nnew,fly,3", estimate, "unknown action 'fly'"),
        ("state,x\na,1\nb,2\nend,3\nold,4", mdp, "unknown state 'old'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_features(save(text), model)
