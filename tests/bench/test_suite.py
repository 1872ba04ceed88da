import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.bench import Benchmark, benchmark, built_in
from irl_opt.bench.baselines import LIBRARIES, dense_arrays, in_piqp, sparse_arrays
from irl_opt.bench.targets import finite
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


def test_the_summary_counts_a_failure_as_the_time_limit(tmp_path):
    runs = pd.DataFrame(
        {
            "family": "f",
            "case": ["small", "large"] * 2,
            "solver": ["auto", "auto", "glop", "glop"],
            "total": [0.9, 3.9, 0.9, 0.1],
            "verified": [True, True, True, False],
            "outcome": ["verified"] * 3 + ["refused"],
            "message": "",
            "peak_megabytes": [1.0, 2, 3, 4],
        }
    )
    result = Benchmark(runs, time_limit=8.9)
    figures = result.summary()[["verified", "mean_seconds", "peak_megabytes"]].to_numpy()
    assert figures == pytest.approx(np.array([[1, 1.9, 2], [0.5, 2.9, 4]]))
    result.save(tmp_path / "report.html")
    assert "glop on large was refused" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_on_a_cluster(cluster):
    family = {"tiny": partial(irl.examples.garnet, 20)}
    runs = benchmark({"garnet": family}, ["piqp", "by-hand:scipy"], executor=cluster).to_frame()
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
    assert pd.read_csv("raw.csv")[["case", "states"]].to_numpy().tolist() == [["mine", 25]]
    assert cli("bench", *options)[0] == 2


def test_the_targets_can_be_measured():
    targets = finite.targets(True)
    assert len(targets) >= 9
    assert all(0 < target.measured < np.inf for target in targets)
