import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.bench import benchmark, built_in, suite
from irl_opt.bench.baselines import LIBRARIES, dense_arrays, in_piqp, sparse_arrays
from irl_opt.bench.targets import finite
from irl_opt.comparison.trial import Outcome, Trial
from irl_opt.tables import policy_frame, transitions_frame, write_table


@pytest.mark.parametrize("library", [*LIBRARIES.values(), in_piqp])
@pytest.mark.parametrize("arrays", [dense_arrays, sparse_arrays])
@pytest.mark.parametrize("make", [irl.examples.gridworld, irl.examples.maintenance])
def test_the_baselines_solve_the_same_lp(library, arrays, make):
    lp = arrays(make())
    assert -lp.cost @ library(lp)() == pytest.approx(make().problem().solve().objective, rel=1e-6)


def test_the_families_start_with_solvable_cases():
    families = built_in(quick=True)
    assert {"grid", "queues", "inventory", "life-cycle", "gymnasium"} < set(families)
    for (make,) in (family.values() for family in families.values()):
        assert not make().problem().solve().certificate.trivial


def test_a_slow_solver_skips_larger_cases_and_a_low_objective_is_refused(monkeypatch):
    def run(problem, solver, *_):
        if solver == "slow":
            return Trial(solver, Outcome.TIME_LIMIT, "stopped")
        return Trial(solver, Outcome.VERIFIED, objective=len(solver), timings={"total": 1})

    monkeypatch.setattr(suite, "run_trial", run)
    family = {size: partial(irl.examples.garnet, size) for size in (10, 20)}
    runs = benchmark({"a": family, "b": family}, ["slow", "low", "highest"]).to_frame()
    assert runs["problem"].unique().tolist() == ["a 10", "a 20", "b 10", "b 20"]
    assert runs["outcome"].tolist() == ["time limit", "refused", "verified"] * 4
    assert runs["message"][::3].str.startswith("not run").tolist() == [False, True] * 2


def test_on_a_cluster(cluster):
    family = {"tiny": partial(irl.examples.garnet, 20)}
    result = benchmark(
        {"garnet": family}, ["piqp", "by-hand:scipy"], executor=cluster.get_executor()
    )
    assert result.agree
    runs = result.to_frame()
    assert runs["verified"].all() and (runs["total"] > 0).all()
    assert runs["objective"][0] == pytest.approx(runs["objective"][1])


def test_a_users_own_model(cli):
    grid, folder = irl.examples.gridworld(), Path("mine")
    folder.mkdir()
    write_table(transitions_frame(grid.mdp), folder / "transitions.csv")
    write_table(policy_frame(grid.mdp, np.eye(4)[grid.policy]), folder / "policy.xlsx")
    options = ["--families", "none", "--model", folder, "--solvers", "auto"]
    code, out, _ = cli("bench", *options, "--discount", 0.9, "--out", "raw.csv", "--json")
    assert code == 0 and json.loads(out)["summary"][0]["verified"] == 1
    assert pd.read_csv("raw.csv")[["problem", "states"]].to_numpy().tolist() == [["mine", 25]]
    assert cli("bench", *options)[0] == 2


def test_the_targets_can_be_measured():
    targets = finite.targets(True)
    assert len(targets) >= 9
    assert all(0 < target.measured < np.inf for target in targets)
