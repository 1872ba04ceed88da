import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.comparison.trial import Outcome, Trial
from irl_opt.reports.latex import latex
from irl_opt.tables import policy_frame, transitions_frame, write_table

ODD = r"<b>_50% & $x$ \input{a}|"


@cache
def family():
    shop = irl.examples.maintenance()
    forward = irl.Problem().maximize(irl.Occupancy(shop.mdp).of(shop.reward))
    problems = {ODD: irl.examples.gridworld().problem(), ("shop", 1): forward}
    return irl.compare(problems, ["highs", "piqp"], time_limit=8.9)


def with_times(times):
    """The same family with other seconds, or an outcome in place of them."""

    def changed(trial, time):
        if isinstance(time, Outcome):
            return replace(trial, outcome=time, message="so it went", point=None)
        return replace(trial, timings={"total": time})

    comparisons = {
        name: replace(x, trials=tuple(map(changed, x.trials, own)))
        for (name, x), own in zip(family().comparisons.items(), times, strict=True)
    }
    return replace(family(), comparisons=comparisons)


def written(result, path):
    result.save(path)
    return path.read_text(encoding="utf-8")


def test_problems_of_any_declaration_are_compared():
    frame = family().to_frame()
    assert family().agree and family().policy_optimal
    assert frame["problem"].tolist() == [ODD, ODD, ("shop", 1), ("shop", 1)]
    assert frame["objective"][:2].tolist() == pytest.approx([7.369210] * 2)
    assert frame["states"][0] == 25
    assert family().times().to_numpy().ravel().tolist() == frame["total"].tolist()


def test_a_failure_counts_as_the_time_limit_and_is_named(tmp_path):
    result = with_times([[0.9, 0.9], [3.9, Outcome.REFUSED]])
    figures = result.summary()[["verified", "mean_seconds"]].to_numpy()
    assert figures == pytest.approx(np.array([[1, 1.9], [0.5, 2.9]]))
    assert not result.agree
    verdicts = json.loads(written(result, tmp_path / "all.json"))["verdicts"]
    assert [x["text"] for x in verdicts if x["mark"] == "fail"] == [
        "The solvers agree on 1 of 2 problems, and not on ('shop', 1).",
        "piqp on ('shop', 1): refused; so it went",
    ]


def test_markdown_has_the_figures_as_tables(tmp_path):
    text = written(with_times([[1, 3], [2, Outcome.TIME_LIMIT]]), tmp_path / "report.md")
    growth, profile = (
        [[x.strip() for x in row.split("|")[1:-1]] for row in part.split("\n## ")[0].splitlines()]
        for part in (text.split(title)[1] for title in ("## Time against", "## Performance"))
    )
    assert ["25", "1", "3"] in growth
    assert ["piqp", "0%", "0%", "50%", "50%", "50%"] in profile


def test_problems_of_one_size_share_a_point_of_the_line():
    first, again = (with_times([[x, 3], [4, 5]]).comparisons for x in (1, 2))
    comparisons = first | {"again": again[ODD]}
    runs, line = replace(family(), comparisons=comparisons).plot().axes[0].lines[:2]
    shop = first["shop", 1].states
    assert runs.get_xydata().tolist() == [[25, 1], [shop, 4], [25, 2]]
    assert line.get_xydata().tolist() == sorted([[25, 1.5], [shop, 4]])


def test_the_profile_shows_the_share_within_each_factor():
    profile = with_times([[1, 3], [2, Outcome.TIME_LIMIT]]).plot().axes[1]
    fast, slow = (line.get_xydata().tolist() for line in profile.lines)
    assert fast == [[1, 100], [4.5, 100]]
    assert slow == [[1, 0], [3, 50], [4.5, 50]]


def test_a_family_that_nobody_solved_has_a_report(tmp_path):
    nothing = with_times([[Outcome.MISSING] * 2] * 2)
    assert "No solver gave an answer" in written(nothing, tmp_path / "report.html")


def test_names_stay_text_in_every_format(tmp_path):
    result = with_times([[0.012, 0.5], [2, Outcome.TIME_LIMIT]])
    page = written(result, tmp_path / "report.html")
    assert "&lt;b&gt;_50% &amp;" in page and "<b>_50" not in page and page.count("<img") == 2
    assert r"\<b\>\_50% \& \$x\$ \\input{a}\|" in written(result, tmp_path / "report.md")
    rows = written(result, tmp_path / "times.tex").splitlines()
    assert rows[-4] == (
        r"\textless{}b\textgreater{}\_50\% \& \$x\$ \textbackslash{}input\{a\}\textbar{} & 25 & "
        r"\textbf{0.012} & 0.500 \\"
    )
    assert rows[-3].endswith(r"\textbf{2.000} & time limit \\")


def test_latex_keeps_what_it_would_join_or_read_as_an_option():
    table = pd.DataFrame({"name": ["[a]--b", "*\n"], "weight": [-1.5, np.nan]})
    assert latex(table).splitlines()[4:6] == [
        r"{[}a]-{}-b & $-$1.5 \\",
        r"{*}\textbackslash{}n & \textendash{} \\",
    ]


@pytest.mark.parametrize(
    ("problems", "message"),
    [
        ({}, "no problem"),
        ([irl.Problem()], "mapping of names to Problems, not a list"),
        ({"a": 1}, "'a' must be a Problem"),
        ({"a": irl.Problem().maximize(irl.Margin())}, "in the problem 'a'.*expert"),
    ],
)
def test_a_faulty_family_is_refused_before_any_run(problems, message):
    with pytest.raises(irl.InputError, match=message):
        irl.compare(problems)


def test_the_command_takes_folders(cli, monkeypatch):
    untried = Trial("highs", Outcome.MISSING)
    monkeypatch.setattr("irl_opt.comparison.compare.run_trial", lambda *_, **__: untried)
    grid = irl.examples.gridworld()
    for folder in map(Path, "ab"):
        folder.mkdir()
        write_table(transitions_frame(grid.mdp), folder / "transitions.csv")
        write_table(policy_frame(grid.mdp, np.eye(4)[grid.policy]), folder / "policy.csv")
    options = ["compare", "a", "--model", "b", "--discount", 0.9, "--solvers", "highs"]
    code, out, _ = cli(*options, "--out", "runs.csv")
    assert code == 1 and "No solver gave an answer on a; b" in out
    assert pd.read_csv("runs.csv")["problem"].tolist() == ["a", "b"]
    assert "cannot write" in cli(*options, "--out", "b/policy.csv")[2]
    assert "leave out --example" in cli(*options, "--example", "grid")[2]
    Path("b/policy.csv").write_text("state,action\nr0c0,fly\n")
    assert "in the model b: " in cli(*options)[2]
