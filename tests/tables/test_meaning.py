"""Nothing that changes a model or a log passes in silence."""

from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt import InputError, read_features, read_log, read_mdp

HEADER = "state,action,next_state,probability\n"


@pytest.mark.parametrize("spell", [str, "{}.0".format, "{:03}".format])
def test_whole_numbers_stand_in_numeric_order(save, spell):
    rows = [(10, 1, -1), (2, 0, 10), (10, 0, 2), (2, 1, 2)]
    text = HEADER + "".join(",".join(map(spell, row)) + ",1\n" for row in rows)
    expected = tuple(map(spell, (-1, 2, 10))), tuple(map(spell, (0, 1)))
    for found in read_mdp(save(text), 0.9), read_log(save(text), episode=False, step=False):
        assert (found.states, found.actions) == expected


def test_an_array_feature_means_the_numbered_states_of_a_log(save):
    steps = "2,go 0,stay 0,stay 0,stay 0,go 1,go 2,stay 2,go 0,stay 0,go 1,stay 1,go 2,go 0,stay"
    log = read_log(save("\n".join(["state,action", *steps.split()])))
    mdp = irl.estimate_mdp(log, 0.9)
    array, labelled = (
        irl.fit(mdp, log, features={"home": home}, l1=0).weights["home"]
        for home in ([1, 0, 0], {"0": 1, "1": 0, "2": 0})
    )
    assert array == pytest.approx(labelled) and array > 0


def test_a_whole_number_with_decimals_is_the_models_unless_it_has_both(save):
    log = read_log(save("id,step,state,action\n1.0,0.0,10.0,go\n1.0,1.0,1.0,go\n"))
    for other, expected in ("2", ("10", "1")), ("1.0", ("10", "1.0")):
        mdp = read_mdp(save(HEADER + f"1,go,10,1\n10,go,1,1\n{other},go,1,1\n"), 0.9)
        assert mdp.states.pick(log.align(mdp).state) == expected


def endings(title, marks="0101"):
    rows = zip("1122", "abab", marks, strict=True)
    return f"episode_id,observations,actions,{title}\n" + "".join(
        f"{episode},{state},walk,{mark == '1'}\n" for episode, state, mark in rows
    )


@pytest.mark.parametrize("title", ["terminations", "terminals", "dones", "is_done"])
def test_endings_by_the_names_of_common_libraries(save, title):
    frame = pd.read_csv(save(endings(title))).assign(truncations=False)
    log = read_log(frame)
    assert (log.actions, log.terminated.tolist()) == (("walk",), [False, True, False, True])


@pytest.mark.parametrize("title", ["dones", "is_done", "died"])
def test_an_unused_column_of_endings_is_asked_about(save, title):
    path = save(endings(title, "0001"))
    with pytest.raises(InputError, match=f"'{title}'.*terminated=.*truncated="):
        read_log(path)
    assert read_log(path, terminated=title).terminated.tolist() == [False, False, False, True]
    assert not read_log(path, truncated=title).terminated.any()
    assert not read_log(path, terminated=False).terminated.any()


def test_columns_that_mark_no_new_ending_need_no_question(save):
    frame = pd.read_csv(save(endings("terminated", "0100")))
    frame = frame.assign(won=[0, 1, 0, 0], rainy=[1, 1, 0, 1], reward=[0, 0, 0, 1], never=False)
    assert read_log(frame).terminated.sum() == 1


def test_endings_in_a_log_without_episodes(save):
    text = (
        "observation,action,terminal,timeout\n0,1,0,0\n2,0,0,1\n0,1,0,0\n2,1,1,0\n1,0,0,1\n2,1,1,0"
    )
    log = read_log(save(text))
    assert (log.episode.tolist(), log.terminated.sum()) == ([0, 0, 1, 1, 2, 3], 2)
    with pytest.raises(InputError, match=r"'crashed' could be one or mark their ends"):
        read_log(save(text.replace("terminal", "crashed")))


@pytest.mark.parametrize("title", ["r", "bonus"])
def test_a_reward_is_no_episode_number(save, title):
    path = save(f"s,a,{title},sp\n0,0,0,0\n0,1,0,1\n1,0,10,1\n1,1,10,0\n0,0,0,0\n")
    assert len(read_log(path, state="s", action="a", next_state="sp").episodes) == 1


def test_endings_in_a_transitions_table(save):
    path = save(HEADER.replace("\n", ",done\n") + "ice,go,hole,1,True\nhole,go,hole,1,True\n")
    with pytest.raises(InputError, match=r"line 2.*'hole' has rows.*'done'.*terminal="):
        read_mdp(path, 0.9)
    assert read_mdp(path, 0.9, terminal="hole").terminal_states == ("hole",)


@pytest.mark.parametrize(
    ("notes", "line"),
    [
        (['"worn', "ok", 'said "fine" today', ""], 2),
        (["worn", '"', '"', ""], 3),
        (["worn", '"', "", '"'], 3),
        (["", "", "", '"worn'], 5),
    ],
)
@pytest.mark.parametrize("layout", ["{},x,{}", "{};x;{}", "{1},{0},x"])
def test_a_stray_quotation_mark_swallows_no_row(save, notes, line, layout):
    rows = [layout.format(*row) for row in zip("abcd", notes, strict=True)]
    header = layout.replace("x", "action").format("state", "note")
    with pytest.raises(InputError, match=f"line {line} leaves a quotation mark open"):
        read_log(save("\n".join([header, *rows])))


def test_a_note_may_span_lines_and_hold_quotation_marks(save):
    text = 'state,action,note\na,x,"worn, bent,\nand, alas, wet"\nb,y,5" pipe\nc,y,""""\n'
    assert read_log(save(text.replace(", alas,", ","))).states == tuple("abc")


def workbook(path, rows, *edits):
    """A workbook, with edits to its XML that make it look saved by another program."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with ZipFile(path) as file:
        parts = {name: file.read(name).decode() for name in file.namelist()}
    with ZipFile(path, "w") as file:
        for name, text in parts.items():
            text = text.replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            for old, new in edits:
                text = text.replace(old, new)
            file.writestr(name, text)
    return path


def test_an_error_cell_is_named_unless_its_column_is_unused(tmp_path):
    header, path = [*HEADER.strip().split(","), "note"], tmp_path / "book.xlsx"
    with pytest.raises(InputError, match="row 2, column 'next_state': '#N/A' is a spreadsheet's"):
        read_mdp(workbook(path, [header, ["a", "go", "#N/A", 1]]), 0.9)
    assert read_mdp(workbook(path, [header, ["a", "go", "a", 1, "#REF!"]]), 0.9).states == ("a",)


def test_formulas_count_only_if_they_were_calculated(tmp_path, mdp):
    path = tmp_path / "book.xlsx"
    rows = [["state", "terminated"], ["a", 0], ["b", 0], ["end", "=1-1"]]
    zero, calculated = ("<v></v>", "<v>0</v>"), ('fullCalcOnLoad="1"', "")
    for edits in [], [zero], [calculated]:
        for read in read_log, lambda path: read_features(path, mdp):
            with pytest.raises(InputError, match=r"row 4.*never calculated; open .* and save"):
                read(workbook(path, rows, *edits))
    assert read_features(workbook(path, rows, zero, calculated), mdp).to_numpy().sum() == 0
    empty_text = ('<c r="B4">', '<c r="B4" t="str">')
    assert not read_log(workbook(path, rows, empty_text, calculated)).terminated.any()


@pytest.mark.parametrize("typo", ["brokn", "brokken", "borken", "broten", "Brokn", "bro ken"])
def test_a_mistyped_state_does_not_become_terminal(save, typo):
    path = save(HEADER + f"new,run,broken,1\nworn,run,{typo},1\nbroken,run,new,1\n")
    with pytest.raises(InputError, match=f"line 3.*'{typo}'.*did you mean 'broken'"):
        read_mdp(path, 0.9)
    assert read_mdp(path, 0.9, terminal=typo).terminal_states == (typo,)


@pytest.mark.parametrize(
    "chain",
    [
        ["level 1", "level 2", "level 12"],
        ["row 1 col 2", "row 2 col 1"],
        ["stock 1", "stock -1"],
        ["room A", "room B", "room C"],
        ["a", "b"],
        ["active", "inactive"],
    ],
)
def test_numbered_and_lettered_states_are_no_typos(chain):
    frame = pd.DataFrame({"state": chain[:-1], "action": 0, "next_state": chain[1:], "prob": 1})
    assert read_mdp(frame, 0.9).terminal_states == (chain[-1],)


def outcomes(chances):
    return HEADER + "".join(f"s,go,{i},{chance}\n" for i, chance in enumerate(chances.split()))


@pytest.mark.parametrize(
    "chances",
    [
        "0.996",
        "99.6%",
        "0.9999999",
        "0.5 0.496",
        "0.7 0.299",
        "0.996 0.0012",
        "0.5 0.504",
        ".3 .3 .3",
    ],
)
def test_a_lost_row_is_not_normalised_away(save, chances):
    with pytest.raises(InputError, match=r"line 2: .* not 1, which is more than rounding"):
        read_mdp(save(outcomes(chances)), 0.9)


@pytest.mark.parametrize(
    "chances",
    ["0.333 0.333 0.333", "33.3% 33.3% 33.3%", "0.063 0.938", "0.333 0.667 0.000123", "0.999 0 0"],
)
def test_rounding_is_normalised(save, chances):
    assert read_mdp(save(outcomes(chances)), 0.9).matrix.sum() == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("style", ["%.4f", "%.3g", "%.6e", "single"])
def test_every_rounded_distribution_is_accepted(save, style):
    chances = np.random.default_rng(0).dirichlet(np.full(6, 0.3), 300)
    frame = pd.DataFrame({"state": np.repeat(range(300), 6), "action": 0})
    frame = frame.assign(next_state=np.tile(range(6), 300), probability=chances.ravel())
    if style == "single":
        frame, style = frame.astype({"probability": np.float32}), None
    mdp = read_mdp(save(frame.to_csv(index=False, float_format=style)), 0.9)
    np.testing.assert_allclose(mdp.matrix.toarray()[:, :6], chances, atol=2e-3)


@pytest.mark.parametrize("zone", [None, "Europe/Zurich", "America/Chicago", "Asia/Tokyo"])
@pytest.mark.parametrize("hour", [0, 23])
def test_working_days_follow_each_other(zone, hour):
    days = (pd.bdate_range("2023-01-02", periods=400) + pd.Timedelta(hours=hour)).tz_localize(zone)
    frame = pd.DataFrame({"date": days, "state": 0})

    def transitions(frame, **options):
        return (read_log(frame, **options).next_state >= 0).sum()

    assert transitions(frame) == 399
    assert transitions(frame.drop(2)) == 397  # A holiday is a gap.
    if zone is None:
        assert transitions(frame, every=1) == 320
        saturday = pd.DataFrame({"date": [days[4] + pd.Timedelta(days=1)], "state": 0})
        assert transitions(pd.concat([frame, saturday])) == 321
