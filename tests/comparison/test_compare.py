import json
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import irl_opt as irl
from irl_opt.comparison.trial import Outcome
from tests import liars
from tests.worlds import paper_lp, switch

GRID = irl.examples.gridworld().problem()


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def gone(pid_file):
    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_until(lambda: all(ended(int(pid)) for pid in pid_file.read_text().split()))


def summary(comparison, tmp_path):
    comparison.save(tmp_path / "report.json")
    verdicts = json.loads((tmp_path / "report.json").read_text())["verdicts"]
    return " ".join(verdict["text"] for verdict in verdicts)


def test_the_default_solvers_agree():
    comparison = irl.compare(GRID, time_limit=1e10)
    frame = comparison.to_frame()
    assert frame["solver"].tolist() == ["cvxpy", "pulp", "glop", "auto"]
    assert frame["engine"].tolist() == ["clarabel", "highs", "glop", "simplex"]
    assert frame["objective"].tolist() == pytest.approx([7.369210] * 4)
    assert (frame[["transfer", "solve", "check"]] > 0).all(axis=None)
    assert (frame[["primal_residual", "dual_residual", "gap"]] < 1e-6).all(axis=None)
    assert comparison.agree and comparison.policy_optimal and comparison.same_reward
    assert frame["runs"].max() > 1
    for trial, (_, row) in zip(comparison.trials, frame.iterrows(), strict=True):
        assert row["total"] == statistics.median(trial.totals)
        assert row["total"] == pytest.approx(row[["compile", "transfer", "solve", "check"]].sum())
        assert (row["fastest"], row["slowest"]) == (min(trial.totals), max(trial.totals))


def test_different_optimal_rewards_are_no_disagreement(tmp_path):
    comparison = irl.compare(paper_lp(switch(), [1, 0], 2), ["highs", "piqp"])
    assert comparison.agree and comparison.same_reward is False
    assert "The optimum is not unique" in summary(comparison, tmp_path)


def test_one_answer_agrees_with_nothing(tmp_path):
    comparison = irl.compare(GRID, ["glop", "ortools", "gurobbi"])
    assert comparison.to_frame()["outcome"].tolist() == ["verified", "verified", "missing"]
    assert comparison.agree is False and comparison.objectives_agree is None
    assert "agrees with nothing" in summary(comparison, tmp_path)


def test_every_failure_is_a_row_and_the_others_still_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pids"))
    bad = [liars.Halved(), liars.Infeasible(), liars.Raises(), liars.Dies(), liars.Hangs()]
    comparison = irl.compare(GRID, ["highs", *bad, "piqp"], time_limit=1)
    rows = comparison.to_frame().set_index("solver")
    assert rows["outcome"].tolist() == [
        *["verified", "refused", "refused", "crashed", "crashed", "time limit", "verified"]
    ]
    assert rows.loc[["Halved", "Infeasible"], "claimed"].tolist() == ["optimal", "infeasible"]
    assert "out of cheese" in rows.loc["Raises", "message"]
    assert "code 7: last words" in rows.loc["Dies", "message"]
    assert rows.loc["Hangs", "versions"] == "fake 1"
    assert gone(tmp_path / "pids")
    assert not comparison.agree and comparison.objectives_agree is False
    comparison.save(tmp_path / "report.html")
    honest = tuple(t for t in comparison.trials if t.outcome is not Outcome.REFUSED)
    assert replace(comparison, trials=honest).agree


def test_an_infeasible_problem(tmp_path):
    comparison = irl.compare(GRID.subject_to(irl.Weight("r0c4") >= 2), ["piqp"])
    assert not comparison.agree
    assert "piqp: infeasible; these constraints" in summary(comparison, tmp_path)
    for name in ("report.html", "report.png"):
        comparison.save(tmp_path / name)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_stopping_an_unguarded_script_leaves_no_process(tmp_path, how):
    script, pids = tmp_path / "script.py", tmp_path / "pids"
    script.write_text(
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import irl_opt as irl\n"
        "from tests.liars import Hangs\n"
        "irl.compare(irl.examples.gridworld().problem(), [Hangs()])\n"
    )
    root = str(Path(__file__).parents[2])
    environment = {**os.environ, "PID_FILE": str(pids), "PYTHONPATH": root}
    with subprocess.Popen([sys.executable, script], env=environment) as parent:
        started = wait_until(lambda: pids.exists() and pids.read_text())
        parent.send_signal(getattr(signal, how))
    assert started and gone(pids)


def test_a_wrong_declaration_is_an_error_and_no_row():
    with pytest.raises(irl.InputError, match="need an expert"):
        irl.compare(irl.Problem(switch()).maximize(irl.Margin()))
    with pytest.raises(irl.InputError, match="at least one"):
        irl.compare(GRID, [])


def test_a_forward_problem(tmp_path):
    shop = irl.examples.maintenance()
    x, slack = irl.Occupancy(shop.mdp), irl.Variable("slack")
    problem = irl.Problem().maximize(x.of(shop.reward) - slack).subject_to(slack >= 1)
    comparison = irl.compare(problem, ["highs", "glop"])
    best = irl.plan(shop.mdp, shop.reward).values[0] - 1
    assert comparison.agree and comparison.same_reward is None
    assert comparison.to_frame()["objective"].tolist() == pytest.approx([best, best])
    assert "The objectives agree" in summary(comparison, tmp_path)
