"""Files that Stata, R, Spark and libraries for imitation learning write keep their meaning."""

import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from irl_opt import InputError, read_features, read_log, read_mdp

CHAIN = pd.DataFrame({"state": [1, 2, 3], "action": 0, "next_state": [2, 3, 1], "probability": 1.0})
NAMES = {1: "good", 2: "fair", 3: "poor"}


@pytest.fixture
def stata(tmp_path):
    def stata(frame, dates=None, **labels):
        path = tmp_path / "table.dta"
        frame.to_stata(path, write_index=False, value_labels=labels, convert_dates=dates)
        return path

    return stata


def successors(mdp):
    return dict(zip(mdp.states, mdp.states.pick(mdp.matrix.indices), strict=True))


@pytest.mark.parametrize("labelled", [["state"], ["next_state"], ["state", "next_state"]])
def test_a_state_and_its_next_state_share_their_labels(stata, labelled):
    path = stata(CHAIN, **dict.fromkeys(labelled, NAMES))
    assert successors(read_mdp(path, 0.9)) == {"good": "fair", "fair": "poor", "poor": "good"}
    assert read_log(path).states == ("good", "fair", "poor")
    if len(labelled) == 1:  # pandas itself applies them to one column only.
        for read in read_log, lambda frame: read_mdp(frame, 0.9):
            with pytest.raises(InputError, match="give both the codes, or both their labels"):
                read(pd.read_stata(path))


def test_columns_that_were_encoded_apart_keep_their_own_labels(stata):
    path = stata(CHAIN, state=NAMES, next_state={1: "fair", 2: "good", 3: "poor"})
    assert successors(read_mdp(path, 0.9)) == {"good": "good", "fair": "poor", "poor": "fair"}


def test_a_label_that_is_used_twice_or_not_at_all(stata):
    mdp = read_mdp(stata(CHAIN, state={2: "other", 3: "other"}), 0.9)
    assert successors(mdp) == {1: "other (2)", "other (2)": "other (3)", "other (3)": 1}


def test_a_labelled_number_is_still_a_number(stata):
    mdp = read_mdp(stata(CHAIN, state=NAMES), 0.9)
    table = pd.DataFrame({"state": [1, 2, 3], "children": [0, 2, 5], "owner": [1, 2, 1]})
    path = stata(table, state=NAMES, children={0: "none", 5: "5+"}, owner={1: "yes", 2: "no"})
    assert read_features(path, mdp).to_numpy().tolist() == [[0, 1], [2, 0], [5, 1]]


def test_weeks_of_stata_run_on_over_the_end_of_a_year(stata):
    days = pd.to_datetime(["2020-12-16", "2020-12-23", "2021-01-01", "2021-01-15"])
    path = stata(pd.DataFrame({"t": days, "state": [1, 2, 1, 2]}), {"t": "tw"})
    assert (
        read_log(path).time.tolist() == read_log(pd.read_stata(path)).time.tolist() == [0, 1, 2, 4]
    )


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_long_integers_beside_a_null(tmp_path, suffix):
    import pyarrow as pa
    from pyarrow import parquet

    ids = [2**59 + 1, 2**59 + 2, 2**59 + 3]
    rows = [{"state": x, "next_state": y} for x, y in zip(ids, [*ids[1:], None], strict=True)]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read_log(tmp_path / f"log.{suffix}").states == tuple(ids)
    with pytest.raises(InputError, match="was held as a float"):
        read_log(pd.DataFrame(rows))


@pytest.mark.parametrize(
    "rows",
    ["1,0\n.,0", "1,0\n.b,0", "1,0\nNA,0", '"ok","go"\nNA,"go"', "ok,go\nNA,go", "ok,go\n.,go"],
)
def test_a_missing_value_is_never_a_state(save, rows):
    mark = rows.split("\n")[1].split(",")[0]
    with pytest.raises(InputError, match=rf"line 3, column 'state'.* '{mark}'.* a missing value"):
        read_log(save(f"state,action\n{rows}"))


def test_a_missing_action_is_none_and_a_quoted_one_is_a_label(save):
    log = read_log(save('"state","action"\n"EU","NA"\n"NA","go"\n"EU",NA\n'))
    assert (log.states, log.actions, log.action.tolist()) == (
        ("EU", "NA"),
        ("NA", "go"),
        [0, 1, -1],
    )
    assert read_log(save("state,action\n1,0\n2,.\n")).action.tolist() == [0, -1]
    with pytest.raises(InputError, match="'NA', a missing value"):
        read_mdp(save('state,action,next_state,prob\n"a","go",NA,1\nNA,"go","a",1\n'), 0.9)


@pytest.mark.parametrize("mark", ["NA", "."])
def test_a_saved_model_keeps_a_label_that_looks_missing(save, mark):
    text = f"state,action,next_state,probability\nok,go,{mark},1\n{mark},go,ok,1\n"
    assert read_mdp(save(text), 0.9).states == ("ok", mark)
    with pytest.raises(InputError, match="a missing value"):
        read_mdp(save(text.replace("ok", "1")), 0.9)


def test_row_names_of_r(save):
    header = '"episode"\t"state"\t"action"\n'
    log = read_log(save(header + '"4"\t7\t"good"\t"run"\n"9"\t7\t"poor"\t"fix"\n'))
    assert (log.episodes, log.states, log.actions) == (("7",), ("good", "poor"), ("run", "fix"))
    for rows in '"1"\t7\t"good"\t\n"2"\t7\t"poor"\t\n', "1\t7\tgood\trun\n2\t7\tpoor\tfix\n":
        with pytest.raises(InputError, match="R's row names"):
            read_log(save(header + rows))
    spaced = '"state" "action"\n"1" "as new" "run"\n"2" "poor" "fix"\n'  # write.table's default
    assert read_log(save(spaced, "log.txt")).states == ("as new", "poor")


def test_spaces_separate_where_nothing_else_does(save):
    text = "  state action next_state probability\n  1     0      2   1\n  2 0 1 1 \n"
    assert successors(read_mdp(save(text, "model.txt"), 0.9)) == {"1": "2", "2": "1"}
    with pytest.raises(InputError, match="line 4 has too few cells"):
        read_mdp(save(text + "3 1 1\n", "model.txt"), 0.9)
    assert read_log(save("the state of it\nstate\nas new\nworn out\n")).states[0] == "as new"


SURVEY = pd.DataFrame({"episode": [1, 1, 1, 1, 2, 2], "state": [*"aabbab"], "action": 0})


@pytest.mark.parametrize(
    ("title", "times"),
    [
        ("year", [2001, 2002, 2006, 2010, 2001, 2004]),
        ("jahr", [2001, 2003, 2008, 2019, 2001, 2008]),
        ("jahr", [2019, 2008, 2003, 2001, 2008, 2001]),
        ("elapsed", [0.1, 0.37, 2.9, 3.0, 0.0, 7.7]),
        ("survey_year", [2008, 2001, 2019, 2003, 2001, 2008]),
        ("wave", [1, 1, 2, 7, 1, 4]),
        ("year", [2001, None, 2009, 2010, 2001, 2002]),
        ("seen", pd.Timestamp("2020-01-01") + pd.to_timedelta([0, 3, 3, 40, 2, 13], "D")),
        (
            "visit_date",
            ["01/02/2020", "03/02/2020", "04/05/2020", "06/07/2020"] + ["01/01/2020"] * 2,
        ),
    ],
)
def test_time_with_gaps_is_asked_about_however_irregular(title, times):
    with pytest.raises(InputError, match=f"'{title}' looks like one, with gaps"):
        read_log(SURVEY.assign(**{title: times}))
    assert len(read_log(SURVEY.assign(**{title: times}), step=False)) == 6


def test_columns_without_gaps_need_no_question():
    months = pd.date_range("2020-01-01", periods=6, freq="MS")
    others = {"year": [2001, 2003, 2005, 2007, 1990, 1992], "seen": months, "born_year": 1980}
    others["age"] = [3, 4, 0, 0, 7, 0]  # A machine's, which starts again when it is replaced.
    assert len(read_log(SURVEY.assign(**others, wage=[9, 30, 12, 17, 5, 80]))) == 6
    log = read_log(SURVEY.assign(year=[2001, 2002, 2006, 2007, 2001, 2004]), step="year")
    assert log.next_state.tolist() == [0, -1, 1, -1, -1, -1]


IMITATION = {
    "obs": [[0, 1, 2], [0, 0, 1, 2]],
    "acts": [[1, 1], [0, 1, 1]],
    "terminal": [True, False],
}
MINARI = {
    "id": [0, 1],
    "observations": IMITATION["obs"],
    "actions": IMITATION["acts"],
    "rewards": [[0, 1], [0, 0, 1]],
    "terminations": [[False, True], [False] * 3],
    "truncations": [[False, False], [False, False, True]],
}


@pytest.mark.parametrize("columns", [IMITATION, MINARI])
@pytest.mark.parametrize("form", ["frame", "jsonl", "parquet", "csv", "numpy"])
def test_an_episode_in_each_row(tmp_path, columns, form):
    source = frame = pd.DataFrame(columns)
    if form == "jsonl":
        frame.to_json(source := tmp_path / "log.jsonl", orient="records", lines=True)
    elif form == "parquet":
        frame.to_parquet(source := tmp_path / "log.parquet")
    elif form != "frame":
        frame = frame.map(np.array) if form == "numpy" else frame
        frame.to_csv(source := tmp_path / "log.csv", index=False)
    log = read_log(source)
    assert log.episode.tolist() == [0, 0, 0, 1, 1, 1, 1] and [*map(str, log.states)] == [*"012"]
    assert log.counts().tolist() == [[1, 2], [0, 2], [0, 0]]
    assert np.flatnonzero(log.terminated).tolist() == [2]


@pytest.mark.parametrize("name", ["log.jsonl.gz", "log.csv"])
def test_episodes_in_rows_have_counts(tmp_path, name):
    frame, path = pd.DataFrame(IMITATION).assign(count=[3, 2]), tmp_path / name
    frame.to_csv(path) if "csv" in name else frame.to_json(path, orient="records", lines=True)
    log = read_log(path)
    assert (log.n_episodes, log.counts().tolist()) == (5, [[2, 5], [0, 5], [0, 0]])


@pytest.mark.parametrize(
    "text", ["state,action,n\na,go,9\nb,go,3\n", "nodes,trips\na b,9\na c,3\n"]
)
def test_counts_by_another_name_are_asked_about(save, text):
    title = text.split("\n")[0].split(",")[-1]
    with pytest.raises(InputError, match=f"'{title}', which may say how many times"):
        read_log(save(text))
    assert read_log(save(text), weight=title).n_episodes == 12
    assert read_log(save(text), weight=False, step=False).weight.max() == 1


def test_a_total_below_counted_routes_is_no_route(save):
    with pytest.raises(InputError, match="line 4 looks like a row of totals"):
        read_log(save("nodes,count\na b,9\na c,3\nTotal,12\n"))
    with pytest.raises(InputError, match="line 3, column 'state' is empty"):
        read_log(save("episode,state,action\n1,a,go\n1,,\n"))


def test_json_lines_with_other_line_ends_and_an_array(save):
    assert read_log(save('{"state": "a"}\r{"state": "b"}\r', "log.jsonl")).states == ("a", "b")
    with pytest.raises(InputError, match="holds a JSON array"):
        read_log(save('[{"state": "a"}, {"state": "b"}]', "log.jsonl"))


def test_numbers_from_accounting_programs_and_wide_keyboards(save):
    mdp = read_mdp(CHAIN, 0.9)
    table = 'state,cost\n1,"1,200.5-"\n2,－１．５\n3,０．７\n'
    assert read_features(save(table), mdp)["cost"].tolist() == [-1200.5, -1.5, 0.7]
    for cell in "-3-", "3-4", "2²":
        with pytest.raises(InputError, match="is not a finite number"):
            read_features(save(f"state,cost\n1,{cell}\n2,0\n3,0\n"), mdp)


def test_long_episodes_of_one_person_in_text(save):
    steps = [10_000_000_000_000_000] * 8000
    log = read_log(save(f'who,obs,acts\n1,"{steps}","{steps}"\n1,[0 1],[0]\n'), episode="who")
    assert np.bincount(log.episode).tolist() == [8000, 2]


def test_lists_may_be_vectors_or_episodes():
    frame = pd.DataFrame({"obs": [[0, 1], [1, 1], [1, 0]]})
    with pytest.raises(InputError, match="one state or a whole episode"):
        read_log(frame)
    assert (len(read_log(frame, step=False)), len(read_log(frame, episode="row"))) == (3, 6)
    for more in {"action": 0}, {"episode": 0}, {"t": range(3), "action": [[0], [1], [0]]}:
        assert read_log(frame.assign(**more)).states[0] == (0, 1)
    buses = pd.DataFrame({"route": ["north road", "ring road"], "action": 0})
    assert read_log(buses, state="route").states == ("north road", "ring road")
    grid = pd.DataFrame({"obs": [[[0, 0], [0, 1]]] * 2, "acts": [[3]] * 2})
    assert read_log(grid).states == ((0, 0), (0, 1))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"acts": [[1, 1], [0]]}, "row 1, column 'acts' has 1 entries, but the episode has 4"),
        ({"acts": [[1, 1], None]}, "row 1, column 'acts' is empty"),
        ({"obs": ["[0 1 2]", "[0 ... 1 2]"]}, "entries that were not saved"),
        ({"obs": [{"x": [0, 1, 2]}] * 2}, "holds a mapping"),
        ({"years": [[1, 2, 7], [1, 4, 5, 9]]}, "'years' looks like one, with gaps"),
    ],
)
def test_episodes_that_do_not_fit(columns, message):
    with pytest.raises(InputError, match=message):
        read_log(pd.DataFrame(IMITATION | columns))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.tsv.bz2", "a.csv.xz", "a.zip", "A.CSV.GZ"])
def test_compressed_text(tmp_path, name):
    CHAIN.to_csv(tmp_path / name, index=False)
    assert successors(read_mdp(tmp_path / name, 0.9)) == {"1": "2", "2": "3", "3": "1"}
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:40])
    with pytest.raises(InputError, match="cannot read"):
        read_mdp(tmp_path / name, 0.9)


def test_a_zip_file_holds_one_table(tmp_path):
    with ZipFile(tmp_path / "log.zip", "w") as archive:  # As macOS packs a folder.
        for name in "logs/", "logs/log.csv", "__MACOSX/logs/._log.csv":
            archive.writestr(name, "state\na\n")
    assert read_log(tmp_path / "log.zip").states == ("a",)
    with ZipFile(tmp_path / "log.zip", "a") as archive:
        archive.writestr("other.csv", "state\nb\n")
    with pytest.raises(InputError, match="holds 2 files"):
        read_log(tmp_path / "log.zip")


def test_a_parquet_folder_keeps_the_order_of_its_rows(tmp_path):
    with pytest.raises(InputError, match=r"holds no \.parquet file"):
        read_log(tmp_path)
    for i in range(12):
        pd.DataFrame({"state": [i]}).to_parquet(tmp_path / f"part.{i}.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.0.parquet.crc").touch()
    assert read_log(tmp_path).state.tolist() == list(range(12))
    SURVEY.to_parquet(tmp_path / "by.parquet", partition_cols=["episode"])
    assert read_log(tmp_path / "by.parquet").episode.tolist() == [0, 0, 0, 0, 1, 1]


def test_a_workbook_whose_main_part_has_another_name(tmp_path):
    CHAIN.to_excel(tmp_path / "usual.xlsx", index=False)
    with ZipFile(tmp_path / "usual.xlsx") as old, ZipFile(tmp_path / "other.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"workbook.xml", b"book2.xml")
            new.writestr(name.replace("workbook.xml", "book2.xml"), content)
    assert read_mdp(tmp_path / "other.xlsx", 0.9).states == ("1", "2", "3")
