import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.bench.targets import proofs
from irl_opt.tables import policy_frame, transitions_frame, write_table
from irl_opt.tables.rewards import read_reward

MODEL = ("--transitions", "model.csv", "--policy", "policy.csv", "--discount", 0.9)


@pytest.fixture
def verify(cli):
    """From `start`, the actions `left` and `right` lead to the terminal states `a` and `b`."""

    def run(a, b, *options, policy="state,action\nstart,left\n"):
        Path("model.csv").write_text(
            "state,action,next_state,probability\nstart,left,a,1\nstart,right,b,1\n"
        )
        Path("policy.csv").write_text(policy)
        Path("reward.csv").write_text(f"state,reward\nstart,0\na,{a!r}\nb,{b!r}\n")
        return cli("verify", *MODEL, "--reward", "reward.csv", *options)

    return run


@pytest.mark.parametrize(
    ("b", "codes", "words"),
    [
        (0.0, (0, 0, 0), "strictly optimal. Any other action loses at least 0.899"),
        (1.0, (0, 0, 1), "No action gains anything"),
        (1 + 1e-12, (0, 1, 1), "within the tolerance: no action gains more than 9.01e-13"),
        (2.0, (1, 1, 1), "not optimal; in state start, action right gains up to 0.901"),
    ],
)
def test_exit_codes(verify, b, codes, words):
    runs = [verify(1.0, b, *options) for options in ((), ("--tolerance", 0), ("--strict",))]
    assert tuple(code for code, _, _ in runs) == codes
    assert words in runs[0][1]
    assert all(("FAIL" in out) == bool(code) for code, out, _ in runs)


def test_a_stochastic_expert_whose_tie_a_solver_missed(verify):
    policy = "state,action,probability\nstart,left,0.3\nstart,right,0.7\n"
    code, out, _ = verify(1.0, 1 - 1e-12, "--json", policy=policy)
    record = json.loads(out)
    assert (code, record["version"], record["kind"]) == (0, 1, "verification")
    assert record["certificate"]["exactly_optimal"] is False
    assert record["certificate"]["best_deviation"] == ["start", "left"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json"])
@pytest.mark.parametrize("by_action", [False, True])
@pytest.mark.parametrize("states", [range(6), [(0, 1), "=A1", "007", "1e3", "é", "a,b"]])
def test_a_saved_reward_keeps_every_digit(cli, suffix, by_action, states):
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(6), size=(2, 6))
    mdp = irl.MDP(list(moves), 0.9, states=states, terminal=[5])
    features = rng.normal(size=(6, 2, 12) if by_action else (6, 12))
    features[5] = features[5, 0] if by_action else features[5]
    features[1] *= 1e-9
    policy = [0, 1, 1, 0, 1, 0]
    solution = irl.recover(mdp, policy, features=features)
    solution.save(f"reward.{suffix}")
    assert read_reward(f"reward.{suffix}", mdp).tolist() == solution.reward.tolist()
    write_table(transitions_frame(mdp), "model.csv")
    write_table(policy_frame(mdp, policy), "policy.csv")
    code, out, _ = cli("verify", *MODEL, "--reward", f"reward.{suffix}", "--strict")
    assert code == 0, out


def test_columns_with_other_names(cli):
    Path("model.csv").write_text("site,action,next_state,probability\ns,l,a,1\ns,r,b,1\n")
    Path("policy.csv").write_text("site,action\ns,l\n")
    for column in ("site", "state"):
        Path("reward.csv").write_text(f"{column},reward\ns,0\na,1\nb,0\n")
        assert (
            cli("verify", *MODEL, "--state", "site", "--reward", "reward.csv", "--strict")[0] == 0
        )


def test_the_record_of_a_fit(tmp_path):
    grid = irl.examples.gridworld()
    log = irl.sample_log(grid.mdp, 0.8 * np.eye(4)[grid.policy] + 0.05, episodes=10, steps=20)
    found = irl.fit(grid.mdp, log, features={"goal": grid.reward}, l1=0)
    found.assess(2).save(tmp_path / "fit.json")
    assert read_reward(tmp_path / "fit.json", grid.mdp).tolist() == found.reward.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_of_version_1_has_no_rows_for_terminal_states(tmp_path, encoding):
    mdp = irl.MDP([np.eye(2)[[1, 1]]] * 2, 0.9, terminal=[1])
    rows = pd.DataFrame({"state": 0, "action": [0, 1], "reward": [0.1, -2.0]}).to_dict("records")
    record = {"version": 1, "kind": "solution", "terminal": [1], "reward": rows}
    (tmp_path / "old.json").write_text(json.dumps(record), encoding)
    assert read_reward(tmp_path / "old.json", mdp).tolist() == [[0.1, -2], [0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1, "rew', "as JSON"),
        ("[1, 2, 3]", "no result that irl-opt saved"),
        ('{"version": 99, "reward": []}', "version 99"),
        ('{"version": 1, "kind": "sweep"}', "'sweep', with no reward"),
        ('{"version": 1, "reward": [{"state": "r9c9", "reward": 1}]}', "unknown state 'r9c9'"),
        ('{"version": 1, "reward": [{"state": "r0c0", "reward": 1}]}', "no row for state 'r0c1'"),
        (None, "cannot read"),
    ],
)
def test_a_bad_record(cli, text, message):
    if text:
        Path("bad.json").write_text(text)
    code, _, error = cli("verify", "--example", "gridworld", "--reward", "bad.json")
    assert code == 2 and message in error and "bad.json" in error


@pytest.mark.parametrize("solver", ["auto", "cvxpy", "pulp", "glop"])
def test_taxi_is_proved(cli, data, solver):
    model = ["--discount", 0.9]
    for table in ("transitions", "policy"):
        model += [f"--{table}", data / "taxi" / f"{table}.csv"]
    assert cli("recover", *model, "--solver", solver, "--out", "reward.csv")[0] == 0
    code, out, _ = cli("verify", *model, "--reward", "reward.csv")
    assert code == 0 and "strictly optimal" in out


def test_the_benchmark_times_real_proofs():
    found = proofs.targets(True)
    assert [target.detail.endswith("proved strictly optimal") for target in found] == [True, True]
