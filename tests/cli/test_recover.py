"""Partial policies, logs and exceptions on the command line and in reports."""

import json
from pathlib import Path

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.tables import policy_frame, transitions_frame

SHOP = irl.examples.maintenance()
GIVEN = "--example", "maintenance", "--log", "log.csv"


@pytest.fixture
def log(cli):
    rows = [f"{s},{SHOP.mdp.actions[SHOP.policy[s]]},10" for s in range(12)]
    Path("log.csv").write_text("\n".join(["state,action,count", *rows, "2,replace,1"]))


def test_a_slip_is_named_set_aside_and_verified(cli, log):
    code, _, error = cli("recover", *GIVEN)
    assert code == 1 and "state 2, action 'replace'" in error and "--exceptions 1" in error
    code, out, _ = cli("recover", *GIVEN, "--exceptions", "auto", "--out", "r.json")
    out = " ".join(out.split())
    assert code == 0 and "12 of 20 states were observed" in out and "2 replace 1 run" in out
    assert "shortest list that a search found" in out and "come from a search" in out
    record = json.loads(Path("r.json").read_text())
    assert record["exact"] is False and record["exceptions"][0]["better"] == "run"

    code, out, _ = cli("verify", *GIVEN, "--reward", "r.json")
    assert code == 1 and "in state 2, action run gains" in " ".join(out.split())
    code, out, _ = cli("verify", *GIVEN, "--reward", "r.json", "--exceptions", "1", "--strict")
    assert code == 0 and "without its exceptions is strictly optimal" in out


def test_a_lost_row_is_noticed_and_decisions_take_exceptions(cli, log):
    transitions_frame(SHOP.mdp).to_csv("t.csv", index=False)
    policy_frame(SHOP.mdp, SHOP.policy).drop(7).to_csv("p.csv", index=False)
    model = "--transitions", "t.csv", "--discount", "0.95"
    code, out, _ = cli("recover", *model, "--policy", "p.csv")
    assert code == 0 and "19 of 20 states were observed" in out and "others: 7." in out
    features = SHOP.mdp.pair_frame(np.arange(60))
    features.assign(**{k: x.ravel() for k, x in SHOP.features.items()}).to_csv("f.csv", index=False)
    given = *model, "--features", "f.csv", "--log", "log.csv", "--exceptions", "1"
    code, out, _ = cli("improve", *given, "--scale", "replace=0.2", "--json")
    assert code == 0 and json.loads(out)["guarantee"] == "every reward"
    assert json.loads(out)["proved"] is False


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*GIVEN, "--exceptions", "some"), "whole number such as 2, or auto"),
        (("--log", "log.csv", "--discount", "0.9"), "missing --transitions"),
        (("--log", "log.csv", "--policy", "log.csv"), "one of --log and --policy"),
        (("--example", "maintenance", "--episode", "id"), "about --log"),
    ],
)
def test_bad_options(cli, log, arguments, message):
    code, _, error = cli("recover", *arguments)
    assert code == 2 and message in " ".join(error.split())


def test_the_picture_of_a_grid_marks_the_exceptions():
    grid = irl.examples.gridworld()
    best = irl.plan(grid.mdp, grid.reward).policy
    policy = {grid.mdp.states[s]: grid.mdp.actions[best[s]] for s in range(24)}
    features = {"goal": grid.reward, "x": grid.mdp.coordinates[:, 0]}
    found = irl.recover(grid.mdp, policy | {"r2c1": "left"}, features=features, exceptions=1)
    figure = found.plot()
    (frame,) = figure.axes[0].patches
    assert frame.get_center().tolist() == [1, 2]
    assert [x.get_text() for x in figure.legends[0].texts] == ["observed", "planned", "exception"]
