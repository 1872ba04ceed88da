import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

TRANSITIONS = """state,action,next_state,probability
home,stay,home,1
home,go,work,1
work,stay,work,1
work,go,home,1
"""
FILES = ["--transitions", "t.csv", "--policy", "p.csv", "--discount", 0.9]


@pytest.fixture
def files(cli):
    Path("t.csv").write_text(TRANSITIONS)
    Path("p.csv").write_text("state,action\nhome,go\nwork,stay\n")
    return FILES


def test_recover(cli, files):
    code, out, _ = cli("recover", *files, "--out", "r.csv", "--plot", "r.png")
    assert code == 0
    assert all(part in out for part in ("PASS The policy is optimal", "No ties", "highs", "time"))
    assert pd.read_csv("r.csv").to_numpy().tolist() == [["home", -1], ["work", 1]]
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")
    record = json.loads(cli("recover", *files, "--json", "--l1", 0.5, "--r-max", 2)[1])
    assert record["objective"] == pytest.approx(6) and record["certificate"]["policy_optimal"]


def test_a_state_with_no_row_is_named_as_terminal(cli, files):
    Path("t.csv").write_text(TRANSITIONS + "work,quit,beach,1\n")
    assert "terminal states  beach" in cli("recover", *files)[1]


@pytest.mark.parametrize("solver", ["auto", "cvxpy", "pulp", "glop"])
def test_taxi(cli, data, solver):
    tables = ["--transitions", data / "taxi/transitions.csv", "--policy", data / "taxi/policy.csv"]
    code, out, _ = cli("recover", *tables, "--discount", 0.9, "--solver", solver, "--out", "r.csv")
    assert code == 0 and "PASS The policy is optimal" in out
    reward = pd.read_csv("r.csv", index_col="state")["reward"]
    delivered = reward[reward.abs() >= 0.1]
    assert delivered.tolist() == pytest.approx([1] * 4)
    assert all(state.split()[1] == state.split()[3] for state in delivered.index)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--discount", 1], "every episode must be able to end"),
        (["--solver", "[bold]"], "unknown solver '[bold]'"),
        (["--l1", "lots"], "--l1 must be"),
        (["--l1", 5], "λ₀ = 2"),
        (["--log", "p.csv"], "one of --log and --policy"),
        (["--r-max", "nan"], "r_max"),
        (["--features", "nowhere.csv"], "nowhere.csv"),
        (["--out", "./p.csv"], "also an input"),
        (["--out", "a.html", "--report", "a.html"], "another output"),
        (["--out", "no/r.csv"], "no folder"),
        (["--plot", "r.csv"], "must end in"),
        (["--example", "gridworld"], "leave out --transitions"),
    ],
)
def test_bad_input_is_exit_2_and_writes_nothing(cli, files, extra, message):
    code, out, err = cli("recover", *files, *extra)
    assert (code, out) == (2, "") and message in err
    assert sorted(path.name for path in Path().iterdir()) == ["p.csv", "t.csv"]


def test_no_answer_is_exit_1(cli, files):
    Path("p.csv").write_text("state,action\nhome,stay\nwork,stay\n")
    code, _, err = cli("recover", *files, "--out", "r.csv")
    assert code == 1 and "no reward" in err and not Path("r.csv").exists()


def test_compare_without_agreement_is_exit_1_and_still_reports(cli, files):
    code, out, _ = cli("compare", *files, "--solvers", "highs", "--report", "r.md", "--l1", 0)
    assert code == 1 and "agrees with nothing" in out
    assert "| highs " in Path("r.md").read_text(encoding="utf-8")


def test_sweep_and_export(cli, files):
    record = json.loads(cli("sweep", *files, "--l1", 0, "--l1", 1.5, "--json")[1])
    assert [point["objective"] for point in record["points"]] == pytest.approx([4, 1])
    assert cli("export", *files, "--out", "m.mps")[0] == 0
    assert (
        "margin [home, stay]" in json.loads(Path("m.mps.names.json").read_text())["rows"].values()
    )


def test_solvers(cli):
    rows = {row["solver"]: row for row in json.loads(cli("solvers", "--json")[1])["solvers"]}
    assert {"cvxpy", "pulp", "glop", "highs", "piqp"} <= set(rows)
    assert "clarabel" in cli("solvers")[1]


def test_help_loads_no_solver():
    command = [sys.executable, "-X", "importtime", "-m", "irl_opt", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded and "recover" in done.stdout
    solvers = {"cvxpy", "pulp", "ortools", "highspy", "piqp", "scipy.optimize", "matplotlib"}
    assert not loaded & solvers


def test_a_file_option_is_given_once(cli, tmp_path):
    (tmp_path / "jan.csv").write_text("kept")
    code, _, error = cli("fit", "--log", "jan.csv", "--log=feb.csv", "--out", "jan.csv")
    assert (code, error) == (2, "error: --log takes one file, but is given 2 times\n")
    assert (tmp_path / "jan.csv").read_text() == "kept"
