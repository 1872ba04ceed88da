"""Every page and plot, with labels that other programs would read as markup."""

import base64
import json
import re
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import irl_opt as irl
from irl_opt.reports.solution import solution_outputs
from irl_opt.reports.terminal import show
from irl_opt.tables import policy_frame, read_reward
from tests.worlds import switch

NASTY = ["<script>alert(1)</script>", "=1+1", "$x^$", "[bold]", "a|b", "_Zürich", "007", "NA"]
RING = irl.MDP(
    [np.eye(8), np.roll(np.eye(8), 1, axis=1)], 0.9, states=NASTY, actions=["[/]", "<b>"]
)
POLICY = [1] * 7 + [0]


@pytest.fixture(scope="module")
def results():
    solution = irl.recover(RING, POLICY)
    return {
        "solution": solution,
        "ranges": solution.problem.ranges(),
        "sweep": irl.sweep(RING, POLICY, points=3),
        "comparison": irl.compare(solution.problem, ["highs", "piqp"]),
    }


def svg_texts(content):
    return {"".join(node.itertext()) for node in ElementTree.fromstring(content).iter()}


@pytest.mark.parametrize("kind", ["solution", "ranges", "sweep", "comparison"])
def test_every_format(results, kind, tmp_path):
    for suffix in ("csv", "xlsx", "json", "png", "md", "html"):
        results[kind].save(tmp_path / f"out.{suffix}")
    assert len(list(tmp_path.iterdir())) == 6
    record = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert (record["version"], record["kind"]) == (1, kind)
    assert len(pd.read_csv(tmp_path / "out.csv")) == len(results[kind].to_frame())
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert not re.search(r"(?<!\\)<script", (tmp_path / "out.md").read_text(encoding="utf-8"))
    images = [base64.b64decode(image) for image in re.findall('base64,([^"]+)', page)]
    shown = set(NASTY) & set().union(*map(svg_texts, images))
    assert len(shown) == (5 if kind == "sweep" else 8)


def test_the_terminal_shows_labels_as_typed(results, capsys):
    show(solution_outputs(results["solution"]).report())
    out = capsys.readouterr().out
    assert all(label in out for label in NASTY)
    escape = irl.MDP([np.eye(2), np.eye(2)[::-1]], 0.9, states=["\x1b[2J", "two\nlines"])
    show(solution_outputs(irl.recover(escape, [1, 0])).report())
    assert r"\x1b[2J" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_we_read_our_own_table_back(results, tmp_path, suffix):
    results["solution"].save(tmp_path / f"reward.{suffix}")
    reward = read_reward(tmp_path / f"reward.{suffix}", RING)
    assert np.asarray(reward) == pytest.approx(results["solution"].reward, rel=1e-15)


def test_a_failed_save_leaves_the_old_file(results, tmp_path, monkeypatch):
    def fail(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.json").write_text("old")
    monkeypatch.setattr("pathlib.Path.write_bytes", fail)
    with pytest.raises(irl.WriteError, match="No space left"):
        results["solution"].save(tmp_path / "out.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(irl.InputError, match="must end in"):
        results["solution"].save(tmp_path / "out.docx")


def test_a_grid_is_a_heat_map_with_the_policys_arrows():
    grid = irl.examples.gridworld()
    ax = irl.recover(grid.mdp, grid.policy).plot().axes[0]
    assert ax.images[0].get_array()[4, 4] == pytest.approx(1)  # The goal is at the top right.
    arrows = ax.collections[-1]
    moves = np.array([(0, 1), (0, -1), (-1, 0), (1, 0)])[np.delete(grid.policy, 4)]
    assert np.column_stack([arrows.U, arrows.V]).tolist() == moves.tolist()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the path")
def test_the_report_in_a_browser(results, tmp_path):
    path = tmp_path / "report.html"
    results["comparison"].save(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for width in (1280, 375):
            page, events = browser.new_page(viewport={"width": width, "height": 700}), []
            page.on("request", lambda request, events=events: events.append(request.url))
            page.on("dialog", lambda dialog, events=events: events.append(dialog.dismiss()))
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            verdict = page.locator(".verdicts li").first
            assert "The objectives agree" in verdict.inner_text()
            assert verdict.bounding_box()["y"] < 200
            assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
            left, right = (image.bounding_box() for image in page.locator(".many img").all())
            assert (left["y"] == right["y"]) == (width > 1000)
        browser.close()


def test_a_result_is_not_saved_over_a_table_that_was_read(tmp_path):
    grid, path = irl.examples.gridworld(), tmp_path / "policy.csv"
    policy_frame(grid.mdp, grid.policy).to_csv(path, index=False)
    (tmp_path / "link.csv").symlink_to(path)
    before = path.read_text()
    result = irl.apprentice(grid.mdp, irl.read_policy(path, grid.mdp))
    for name in ("policy.csv", "link.csv"):
        with pytest.raises(irl.InputError, match="also an input, the policy table"):
            result.save(tmp_path / name)
    assert path.read_text() == before
    for _ in range(2):  # Our own output may be read back and then replaced.
        result.save(tmp_path / "found.csv")
        irl.read_policy(tmp_path / "found.csv", grid.mdp)


def test_a_label_in_another_script_finds_a_font_or_warns(tmp_path):
    # Of the fonts that come with Matplotlib, STIX has this character and DejaVu does not.
    figure = irl.recover(switch(states=["の", "b"]), [1, 0]).plot(tmp_path / "plot.png")
    figure.savefig(tmp_path / "again.png")  # Matplotlib would warn of a missing glyph.
    solution = irl.recover(switch(states=["\U00016f00", "\U00016f01"]), [1, 0])
    solution.save(tmp_path / "plot.svg")
    with pytest.warns(match="missing from font"):
        solution.save(tmp_path / "plot.png")


def test_progress_in_a_notebook_without_widgets_is_lines(monkeypatch):
    shown = []
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr("rich.jupyter.display", lambda _, text: shown.append(text))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr("irl_opt.reports.progress.SECONDS_BETWEEN_LINES", -1)
    with irl.progress_bar() as progress:
        progress(irl.Step("solving", 1, 3))
    assert shown == ["solving (1/3)\n"]
