import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MODEL = ["--transitions", "t.csv", "--features", "f.csv", "--discount", 0.9]
LOG = ["--log", "log.csv", "--episode", "unit", "--step", "day", "--state", "s", "--action", "did"]
QUICK = ["--l1", 0, "--resamples", 4]
NAME = "<script>$x^$[bold]"


@pytest.fixture(autouse=True)
def files(cli):
    days = enumerate(["wait", "act", "act", "act"])
    rows = [(unit, day, "here", did) for day, did in days for unit in range(6)]
    pd.DataFrame(rows, columns=["unit", "day", "s", "did"]).to_csv("log.csv", index=False)
    Path("t.csv").write_text(
        "state,action,next_state,probability\nhere,wait,here,1\nhere,act,here,1\n"
    )
    Path("f.csv").write_text(f"state,action,{NAME}\nhere,wait,0\nhere,act,1\n")


def weights(cli, *arguments):
    code, out, err = cli("fit", *arguments, "--json")
    assert code == 0, err
    return [row["weight"] for row in json.loads(out)["weights"]]


def test_the_summary_and_the_files(cli):
    code, out, _ = cli("fit", *LOG, *MODEL, *QUICK, "--out", "r.csv", "--report", "r.html")
    assert code == 0
    for part in (NAME, "1.099", "Held-out decisions", "Action rates", "log.csv, line 2"):
        assert part in out
    assert pd.read_csv("r.csv")["reward"].tolist() == pytest.approx([0, np.log(3)], abs=1e-4)
    page = Path("r.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("<img") == 3


@pytest.mark.parametrize(("text", "weight"), [(f"{NAME} <= 0.5", 0.5), ("*>=2", 2), ("* = -1", -1)])
def test_side_constraints(cli, text, weight):
    assert weights(cli, *LOG, *MODEL, *QUICK, "--require", text) == pytest.approx([weight])


def test_a_policy_of_probabilities(cli):
    Path("p.csv").write_text("state,action,probability\nhere,wait,0.2\nhere,act,0.8\n")
    assert weights(cli, "--policy", "p.csv", *MODEL) == pytest.approx([np.log(4)], abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (MODEL, "either --log"),
        (LOG, "missing --discount"),
        ([*LOG, *MODEL, "--require", "x < 0"], "--require compares"),
        ([*LOG, *MODEL, "--require", "x <= 0"], "unknown weight 'x'"),
        ([*LOG, *MODEL, "--pool", "act"], "leave out --transitions"),
        ([*LOG, *MODEL[2:], "--pool", "Act=shift"], "did you mean 'act'"),
        ([*LOG, *MODEL, "--out", "log.csv"], "also an input"),
    ],
)
def test_bad_input(cli, arguments, message):
    code, out, err = cli("fit", *arguments)
    assert (code, out) == (2, "") and message in err


def test_bus_engines_with_an_estimated_model(cli, data):
    folder = data / "bus-engines"
    arguments = [
        *("--log", folder / "decisions.csv", "--features", folder / "features.csv"),
        *("--episode", "bus", "--step", "month", "--state", "mileage_bin", "--action", "decision"),
        *("--discount", 0.9999, "--l1", 0, "--resamples", 0),
    ]
    code, _, err = cli("fit", *arguments)
    assert code == 2 and "no outcome for 40" in err
    found = weights(cli, *arguments, "--pool", "replace", "--pool", "keep=shift")
    assert (np.abs(np.subtract(found, [-9.7558, -2.6275])) < [1.227, 0.618]).all()


def test_every_option_that_an_error_suggests_is_there(cli):
    Path("f.csv").write_text("state,action,x,owner\nhere,wait,0,Al\nhere,act,1,Bo\n")
    Path("p.csv").write_text("state,action\nhere,act\n")
    for command in ("recover", "--policy", "p.csv"), ("fit", *LOG, *QUICK):
        code, _, err = cli(*command, *MODEL)
        assert code == 2 and "--column" in err
        assert cli(*command, *MODEL, "--column", "x")[0] == 0
    arguments = ["--log", "log.csv", "--state", "s", "--action", "did", "--column", "x", *MODEL]
    code, _, err = cli("fit", *arguments)
    assert code == 2 and "--episode none" in err
    found = weights(cli, *arguments, *QUICK, "--episode", "none", "--step", "none")
    assert found == pytest.approx([np.log(3)], abs=1e-4)
