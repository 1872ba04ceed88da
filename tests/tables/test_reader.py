"""Every table reads the same however it was saved, and a fault is named with its line."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from irl_opt import InputError
from irl_opt.tables import (
    read_features,
    read_log,
    read_mdp,
    read_policy,
    read_reward,
    transitions_frame,
)

HEADER = "state,action,next_state,probability\n"


def log_of(source, _):
    log = read_log(source)
    return [log.states, log.actions, *(x.tolist() for x in (log.state, log.time, log.next_state))]


TABLES = {
    "transitions": (
        HEADER + "a,go,b,0.125\na,go,a,0.875\nb,go,end,1\n",
        lambda source, _: transitions_frame(read_mdp(source, 0.9)).to_numpy().tolist(),
        [["a", "go", "a", 0.875], ["a", "go", "b", 0.125], ["b", "go", "end", 1.0]],
    ),
    "policy": (
        "state,action,probability\nb,go,1\na,go,0.125\na,stay,0.875\n",
        lambda source, mdp: read_policy(source, mdp).to_numpy().tolist(),
        [[0.125, 0.875], [1, 0]],
    ),
    "features": (
        "state,cost\nend,0.125\na,-2\nb,0.875\n",
        lambda source, mdp: read_features(source, mdp).to_numpy().tolist(),
        [[-2], [0.875], [0.125]],
    ),
    "reward": (
        "state,reward\nend,0.125\na,-2\nb,0.875\n",
        lambda source, mdp: read_reward(source, mdp).tolist(),
        [-2, 0.875, 0.125],
    ),
    "log": (
        "episode,step,state,action\nx,0.25,b,go\nx,0.125,a,go\ny,0.875,a,stay\n",
        log_of,
        [("a", "b"), ("go", "stay"), [0, 1, 0], [0, 1, 0], [1, -1, -1]],
    ),
}


def on_header(change):
    return lambda text: re.sub("^.*", lambda m: change(m[0]), text, count=1)


SAVED = {
    "clean": str,
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: re.sub(r"0\.(\d+)", r'"0,\1"', t),
    "percentages": lambda t: t.replace("0.125", "12.5%").replace("0.875", "87.5 %"),
    "byte-order mark": lambda t: "\ufeff" + t,
    "quoted, with a byte-order mark": lambda t: "\ufeff" + re.sub(r"[^,\n]+", r'"\g<0>"', t),
    "windows": lambda t: t.replace("\n", "\r\n"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "no final line end": str.rstrip,
    "empty rows": lambda t: t.replace("\n", "\n\n,\n  \n"),
    "title": lambda t: f'The "state" table; 2024, final\nExported,today\n\n{t}',
    "separator line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "header case and spaces": on_header(lambda h: h.title().replace("_", " ").replace(",", " , ")),
    "spaces around cells": lambda t: t.replace(",", " , "),
    "extra column": lambda t: t.replace("\n", ',"two\nlines"\n').replace(
        '"two\nlines"', "Notes", 1
    ),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "row numbers": lambda t: "".join(
        f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(t.splitlines())
    ),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("way", SAVED)
def test_a_text_file_as_people_save_it(kind, way, save, mdp):
    text, read, expected = TABLES[kind]
    assert read(save(SAVED[way](text)), mdp) == expected


@pytest.mark.parametrize("kind", TABLES)
def test_a_workbook_and_a_frame(kind, save, mdp, tmp_path):
    text, read, expected = TABLES[kind]
    frame = pd.read_csv(save(text))
    with pd.ExcelWriter(tmp_path / "book.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"about": ["nothing"]}).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
        book.sheets["Data"].insert_rows(5)
    assert read(tmp_path / "book.XLSX", mdp) == expected
    assert read(frame, mdp) == expected
    assert read(frame.set_index("state"), mdp) == expected


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_typed_file_is_read_by_its_suffix(kind, suffix, save, mdp, tmp_path):
    text, read, expected = TABLES[kind]
    WRITERS[suffix](pd.read_csv(save(text)), path := tmp_path / f"table.{suffix}")
    assert read(path, mdp) == expected


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_typed_file_keeps_its_labels_and_may_have_single_precision(suffix, tmp_path):
    labels = ["007", "7", "2024-01-01"]
    frame = pd.DataFrame({"state": "007", "action": 1, "next_state": labels})
    WRITERS[suffix](frame.assign(prob=np.float32(0.333)), path := tmp_path / f"table.{suffix}")
    mdp = read_mdp(path, 0.9)
    assert (mdp.states, mdp.actions) == (tuple(labels), (1,))
    np.testing.assert_allclose(mdp.matrix.data, 1 / 3)


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    def absent(_):
        raise ImportError("Unable to find a usable engine")

    pd.DataFrame({"state": [1]}).to_parquet(path := tmp_path / "log.parquet")
    monkeypatch.setattr("pandas.io.parquet.get_engine", absent)
    with pytest.raises(InputError, match="pip install pyarrow"):
        read_log(path)


def test_of_several_sheets_only_one_named_for_the_table_is_chosen(mdp, tmp_path):
    book = openpyxl.Workbook()
    for title, action in ("old", "go"), ("new", "stay"):
        sheet = book.create_sheet(title)
        for row in ("state", "action"), ("a", action), ("b", "go"):
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"several sheets.*'old', 'new'"):
        read_policy(path, mdp)
    sheet.title = "Policy"
    book.save(path)
    assert read_policy(path, mdp)["a"] == "stay"
    sheet["B3"] = "fly"
    book.save(path)
    with pytest.raises(InputError, match=r"sheet 'Policy', row 3, column 'action'.*'fly'"):
        read_policy(path, mdp)


def test_labels_survive(save):
    labels = ("NA", "007", "7", "1.0", "1", "Zürich", "null", "True", "1e3", "#x", "state")
    rows = "".join(f"{label},None,{label},1\n" for label in labels)
    mdp = read_mdp(save(HEADER + rows), 0.9)
    assert (mdp.states, mdp.actions) == (labels, ("None",))


def test_spaces_and_the_encoding_of_an_accent_make_no_new_state(save):
    assert read_mdp(save(HEADER + "Zürich,go, Zu\u0308rich ,1\n"), 0.9).states == ("Zürich",)


@pytest.mark.parametrize("length", [8, 17, 300])
def test_long_labels_far_down_are_kept_whole(save, length):
    labels = [*map(str, range(60)), "x" * length + "ä", "x" * length + "ö"]
    assert read_log(save("\n".join(["state", *labels]))).states == tuple(labels)


def test_a_frame_keeps_its_types_and_is_not_changed():
    frame = pd.DataFrame({"state": [3, 1], "action": [(0, 1), (1, 0)], "next_state": [1.0, np.nan]})
    before = frame.copy()
    log = read_log(frame)
    assert repr((log.states, log.actions)) == "((1, 3), ((0, 1), (1, 0)))"
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'state'.*empty"),
        (HEADER + "\n,,,\n", "a header but no rows"),
        (HEADER, "a header but no rows"),
        ("state,action,to,probability\n", "no column 'next_state'.*'to'"),
        ("State ," + HEADER, "more than one state column"),
        (HEADER + "a,go,a,0,5\n", "line 2 has more cells"),
        (HEADER + "a,go,a,1,2,3\n", "line 2 has more cells"),
        ("Title\n" + HEADER + "\na,go,a,1\nb,go,a,1,2,3\n", "line 5 has more cells"),
        ("Title\n" + HEADER + 'a,go,a,1\n"b,go,a,1\n', "line 4 leaves a quotation mark open"),
        ("Title\n\n" + HEADER + '"a\nb",go,a,1\n\nb,go,a,x\n', "line 7, column 'probability': 'x'"),
        (HEADER + "a,go,a,1\nTotal,,,1\n", "line 3 looks like a row of totals"),
        (HEADER + "a,go,a,1\n,,,1\n", "line 3 looks like a row of totals"),
        (HEADER + "a,go,a,1\nb,,a,1\n", "line 3, column 'action' is empty"),
        (HEADER + "a,go,a,1\na,wait,a,0\n", "line 3.*leave out the rows of an action"),
        (HEADER + "a,go,#N/A,1\n", "line 2, column 'next_state': '#N/A' is a spreadsheet's error"),
        (HEADER + "a,go,a\0b,1\n", "line 2 holds a NUL"),
        (HEADER + "ab,go,ab,1\nb,go,AB,1\n", r"line 3, .*'AB' differs from .*'ab' \(.*line 2\)"),
        (HEADER + "a b,go,a\xa0b,1\n", "differs from the state 'a b'"),
        (HEADER + "a,go,a,1\nb,go.,a,1\n", "differs from the action 'go'"),
    ],
)
def test_a_fault_is_named(save, text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_mdp(save(text), 0.9)


def test_a_source_that_cannot_be_read(save, tmp_path):
    (tmp_path / "old.csv").write_bytes((HEADER + "Zürich,go,a,1\n").encode("cp1252"))
    for source, message in [
        (tmp_path / "old.csv", "line 2 is not UTF-8"),
        (tmp_path / "absent.csv", "cannot read"),
        (tmp_path, "cannot read"),
        (save(HEADER, "text.xlsx"), "as .xlsx"),
        (save(HEADER, "text.parquet"), "as .parquet"),
        (save(HEADER, "text.dta"), "as .dta"),
        (save(HEADER, "text.jsonl"), "as .jsonl"),
        (save(HEADER, "array.npy"), r"\.csv, .*\.xlsx, .*\.parquet, \.dta, \.jsonl"),
        ([1, 2], "a path or a DataFrame"),
    ]:
        with pytest.raises(InputError, match=message):
            read_mdp(source, 0.9)
