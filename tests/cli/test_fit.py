import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MODEL = ["--transitions", "t.csv", "--features", "f.csv", "--discount", 0.9]
LOG = ["--log", "log.csv", "--episode", "unit", "--step", "day", "--state", "s", "--action", "did"]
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
    code, out, _ = cli("fit", *LOG, *MODEL, "--out", "r.csv", "--report", "r.html")
    assert code == 0
    for part in (NAME, " 1.1 ", "Held-out decisions", "Action rates", "log.csv, line 2"):
        assert part in out
    assert pd.read_csv("r.csv")["reward"].tolist() == pytest.approx([0, np.log(3)], abs=1e-4)
    page = Path("r.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("<img") == 3


@pytest.mark.parametrize(("text", "weight"), [(f"{NAME} <= 0.5", 0.5), ("*>=2", 2), ("* = -1", -1)])
def test_side_constraints(cli, text, weight):
    assert weights(cli, *LOG, *MODEL, "--require", text) == pytest.approx([weight])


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
        ([*LOG, *MODEL, "--errors", "robust"], "'clustered', 'hessian'"),
        ([*LOG, *MODEL, "--errors", "bhhh", "--resamples", 5], "for the bootstrap"),
        ([*LOG, *MODEL, "--ratio", "x/y"], "unknown weight 'x'"),
        ([*LOG, *MODEL, "--mistakes", "5%"], "auto, on, off or a number"),
        ([*LOG, *MODEL[:4], "--discount", "0,9"], "or estimate"),
        ([*LOG, *MODEL, "--intervals", "log.csv"], "also an input"),
        ([*LOG, *MODEL, "--pool", "act"], "leave out --transitions"),
        ([*LOG, *MODEL[2:], "--pool", "Act=shift"], "did you mean 'act'"),
        ([*LOG, *MODEL, "--out", "log.csv"], "also an input"),
    ],
)
def test_bad_input(cli, arguments, message):
    code, out, err = cli("fit", *arguments)
    assert (code, out) == (2, "") and message in err


def test_the_table_and_the_csv_say_why_there_is_no_interval(cli):
    Path("log.csv").write_text(Path("log.csv").read_text().replace("wait", "act"))
    code, out, _ = cli("fit", *LOG, *MODEL, "--l1", 0, "--intervals", "i.csv")
    row = pd.read_csv("i.csv").iloc[0]
    assert code == 0 and np.isnan(row["low"]) and not row["identified"]
    assert "perfectly separated" in row["note"] and row["note"] in out


def test_the_options_of_the_model_and_a_ratio(cli):
    Path("f.csv").write_text("state,action,a/b,c\nhere,wait,0,1\nhere,act,1,0\n")
    options = ["--require", "c = 2", "--ratio", "a/b / c", "--errors", "hessian", "--mistakes", 0.1]
    code, out, err = cli("fit", *LOG, *MODEL[:4], "--discount", "estimate", *options, "--json")
    record = json.loads(out)
    assert code == 0 and record["mistake_rate"] == pytest.approx(0.1), err
    assert record["ratios"][0]["value"] == pytest.approx((2 + np.log(0.7 / 0.2)) / 2, abs=1e-4)
    (discount,) = record["other_parameters"]
    assert [discount["low"], discount["high"]] == pytest.approx([0.001, 0.9999])


def test_bus_engines_with_no_option_but_the_columns_and_the_discount(cli, data):
    folder = data / "bus-engines"
    code, out, _ = cli(
        *("fit", "--log", folder / "decisions.csv", "--features", folder / "features.csv"),
        *("--episode", "bus", "--step", "month", "--state", "mileage_bin", "--action", "decision"),
        *("--transitions", folder / "transitions.csv", "--discount", 0.9999),
    )
    assert code == 0 and all(x in out for x in (" -9.8 ", " -2.6 ", " 0.7 ", " 0.4 "))


def test_bus_engines_with_an_estimated_model(cli, data):
    folder = data / "bus-engines"
    arguments = [
        *("--log", folder / "decisions.csv", "--features", folder / "features.csv"),
        *("--episode", "bus", "--step", "month", "--state", "mileage_bin", "--action", "decision"),
        *("--discount", 0.9999),
    ]
    code, _, err = cli("fit", *arguments)
    assert code == 2 and "no outcome for 40" in err
    found = weights(cli, *arguments, "--pool", "replace", "--pool", "keep=shift")
    assert (np.abs(np.subtract(found, [-9.7558, -2.6275])) < [1.227, 0.618]).all()


def test_every_option_that_an_error_suggests_is_there(cli):
    Path("f.csv").write_text("state,action,x,owner\nhere,wait,0,Al\nhere,act,1,Bo\n")
    Path("p.csv").write_text("state,action\nhere,act\n")
    for command in ("recover", "--policy", "p.csv"), ("fit", *LOG):
        code, _, err = cli(*command, *MODEL)
        assert code == 2 and "--column" in err
        assert cli(*command, *MODEL, "--column", "x")[0] == 0
    arguments = ["--log", "log.csv", "--state", "s", "--action", "did", "--column", "x", *MODEL]
    code, _, err = cli("fit", *arguments)
    assert code == 2 and "--episode none" in err
    found = weights(cli, *arguments, "--episode", "none", "--step", "none")
    assert found == pytest.approx([np.log(3)], abs=1e-4)
