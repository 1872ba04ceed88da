import numpy as np
import openpyxl
import pandas as pd
import pytest

from irl_opt import MDP, InputError
from irl_opt.tables import read_features, read_mdp, read_reward, transitions_frame, write_table

LABELS = (
    *("=1+1", "+x", "@a", "-1", "-1+2", "-", "'x", "'=x", "''=x", "'-1", "007", "1.0", "NA"),
    *("#N/A", "Zürich", "<script>", 'a "b", c; d', "two\nlines", "a\tb", "TRUE"),
)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_labels_and_floats_come_back(tmp_path, suffix):
    mdp = MDP([np.eye(len(LABELS))], 0.9, states=LABELS, actions=["=go"])
    write_table(transitions_frame(mdp), path := tmp_path / f"table{suffix}")
    again = read_mdp(path, 0.9)
    assert (again.states, again.actions) == (LABELS, ("=go",))
    reward = np.random.default_rng(0).normal(size=len(LABELS)) * np.logspace(-30, 30, len(LABELS))
    write_table(pd.DataFrame({"state": LABELS, "reward": reward, "=x\ny": 1}), path)
    assert read_reward(path, mdp).tolist() == reward.tolist()
    assert list(read_features(path, mdp)) == ["reward", "=x\ny"]


def test_only_formulas_are_guarded_in_a_text_file(tmp_path):
    frame = pd.DataFrame({"@s": ["=1+1", "-1", "+x", "'x", "007", None], "r": -0.5}, range(5, 11))
    write_table(frame, tmp_path / "out.csv")
    cells = ["'=1+1", "-1", "'+x", "'x", "007", ""]
    assert (tmp_path / "out.csv").read_text() == "'@s,r\n" + "".join(f"{x},-0.5\n" for x in cells)


def test_a_carriage_return_cannot_start_a_row_with_a_formula(tmp_path):
    write_table(pd.DataFrame({"state": ["a\r=1+1"], "reward": 1}), tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 1


def test_text_is_text_and_numbers_are_numbers_in_a_workbook(tmp_path):
    write_table(pd.DataFrame({"state": LABELS, "n": 3, "x": np.nan}), tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active)[1:]
    assert [(row[0].value, row[0].data_type) for row in rows] == [(x, "s") for x in LABELS]
    assert {(row[1].value, row[2].value) for row in rows} == {(3, None)}


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("out.xlsx", ["\x1b[0m"], "control character"),
        ("out.xlsx", ["x" * 40_000], "too long"),
        ("out.xlsx", range(2**20), "a sheet holds"),
        ("out.txt", [1], "must end in"),
    ],
)
def test_a_refusal_leaves_the_old_file(save, tmp_path, name, cells, message):
    path = save("old", name)
    with pytest.raises(InputError, match=message):
        write_table(pd.DataFrame({"state": cells}), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
