"""Work that is too large is refused, and work that is cut short keeps what it has."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

import irl_opt as irl
from irl_opt.numerics.arrays import csr
from irl_opt.numerics.fill import factor_size
from irl_opt.numerics.linear import factorise
from irl_opt.runtime.deadline import Deadline
from irl_opt.runtime.memory import _control_group_room

RANDOM = np.random.default_rng(0)


def linked(n, *targets):
    """I − 0.9·P, where each of `targets` gives every state one next state."""
    rows = np.tile(np.arange(n), len(targets))
    moves = sparse.coo_array((np.ones(len(rows)), (rows, np.concatenate(targets))), (n, n))
    return csr(sparse.eye_array(n) - 0.9 / len(targets) * moves)


def torus(side):
    s = np.arange(side**2).reshape(side, side)
    return linked(side**2, *(np.roll(s, d, axis).ravel() for d in (-1, 1) for axis in (0, 1)))


STATES = np.arange(4000)
PATTERNS = {
    "random": linked(800, *RANDOM.integers(800, size=(8, 800))),
    "grid": torus(50),
    "tree": linked(4000, STATES // 2),
    "chain with a hub": linked(4000, np.minimum(STATES + 1, 3999), 0 * STATES),
    "separate parts": csr(sparse.block_diag([torus(10)] * 30)),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_the_estimate_is_near_a_real_factor_in_any_order(name):
    matrix = PATTERNS[name]
    system = sparse.block_array([[None, matrix], [matrix.T, None]])
    system = (system + 100 * sparse.eye_array(system.shape[0])).tocsc()
    real = splu(system, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).L.nnz
    rows, columns = (RANDOM.permutation(matrix.shape[0]) for _ in range(2))
    for pattern in (matrix, csr(matrix[rows][:, columns])):
        assert real / 4 < factor_size(pattern).entries < 3 * real


@pytest.mark.skipif(sys.platform != "linux", reason="it sets a Linux resource limit")
def test_random_dynamics_under_ulimit():
    script = """
import resource, psutil, irl_opt as irl
from irl_opt.lp.registry import find_solver
example, _ = irl.examples.garnet(20_000), find_solver("cvxpy")
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    irl.recover(example.mdp, example.policy)
except irl.TooLargeError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "GB of memory" in done.stdout and "features" in done.stdout


TABLE = pd.DataFrame({"episode": 0, "state": 0, "action": [0, 0], "next_state": 0})
ONE = irl.MDP([np.eye(2)], 0.9)


@pytest.mark.parametrize(
    "work",
    [
        lambda: irl.MDP([np.eye(2)], 0.9),
        lambda: irl.combine({"a": ONE, "b": ONE}),
        lambda: irl.unroll(ONE, 2),
        lambda: irl.read_log(TABLE),
        lambda: irl.read_mdp(TABLE.iloc[:1, 1:].assign(probability=1), 0.9),
        lambda: irl.sample_log(ONE, [0, 0], episodes=1, steps=1),
        lambda: irl.Problem(ONE, [0, 0]),
    ],
)
@pytest.mark.parametrize("error", [MemoryError(), ImportError("failed to map segment")])
def test_a_failed_allocation_is_refused_in_builders_and_readers_too(work, error, monkeypatch):
    def exhausted(*_, **__):
        raise error

    for name in ("zeros", "arange"):
        monkeypatch.setattr(np, name, exhausted)
    with pytest.raises(irl.TooLargeError, match="ran out of memory"):
        work()


def test_a_combination_or_a_log_with_no_room_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1e3)
    with pytest.raises(irl.TooLargeError, match="combining 50 models"):
        irl.combine(dict.fromkeys(range(50), ONE))
    with pytest.raises(irl.TooLargeError, match="a log of 1,000 rows"):
        irl.sample_log(ONE, [0, 0], episodes=10, steps=100)


def test_the_limits_of_a_container_or_a_batch_job(tmp_path):
    (tmp_path / "groups").write_text("0::/job/step\n4:memory:/old\n3:cpu:/job\n")
    files = {
        "job/step/memory.max": "max",
        "job/memory.max": 4000,
        "job/memory.current": 3900,  # Most of it is that of other processes.
        "memory/old/memory.limit_in_bytes": 900,
        "memory/old/memory.usage_in_bytes": 900,
        "memory/old/memory.stat": "inactive_file 7\ntotal_active_file 20\ntotal_inactive_file 30",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert list(_control_group_room(tmp_path / "groups", tmp_path)) == [100, 50]


def test_a_chain_with_no_room_for_its_factors_is_solved_without_them(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1e5)
    monkeypatch.setattr("irl_opt.numerics.linear.splu", None)
    assert factorise(torus(60))(np.ones(3600), False) == pytest.approx(np.full(3600, 10))


def test_a_pooled_model_that_is_too_large(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 6e9)
    states = np.arange(20_000)
    steps = {"episode": states, "state": states, "action": "reset", "next_state": states[::-1]}
    log = irl.read_log(pd.DataFrame(steps), episode="episode")
    with pytest.raises(irl.TooLargeError, match=r"400,000,000 transition.* GB .*pools smaller"):
        irl.estimate_mdp(log, 0.9, pool="reset")


def test_ranges_that_run_out_of_time_keep_their_finished_ends(monkeypatch, tmp_path):
    problem = irl.examples.gridworld().problem()
    whole = problem.ranges().to_frame()

    def progress(step):
        if step.done == 30:
            monkeypatch.setattr(Deadline, "remaining", lambda _: 0.0)

    with pytest.raises(irl.SolverError, match=r"time limit.*30 of 50 ends") as caught:
        problem.ranges(time_limit=60, progress=progress)
    partial = caught.value.partial
    found = partial.to_frame()
    assert found.count().tolist() == [25, 5]
    assert found.fillna(whole).to_numpy() == pytest.approx(whole.to_numpy())
    with pytest.raises(irl.InputError, match="not finished"):
        partial.witness(found.index[-1], "high")
    partial.save(tmp_path / "partial.png")
