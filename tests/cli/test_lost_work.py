"""Failed writes, permissions and Ctrl-C."""

import json
import os
import signal
import stat
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

import irl_opt as irl
from irl_opt.runtime.files import replacing
from irl_opt.tables.policies import policy_frame
from tests.comparison.test_compare import gone, wait_until

RECOVER = ("recover", "--example", "gridworld")
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs POSIX limits and signals")


def full_disk(*_, **__):
    raise OSError(28, "No space left on device")


def test_version(cli):
    assert cli("--version") == (0, f"irl-opt {version('irl-opt')}\n", "")


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_full_disk_loses_no_result(cli, tmp_path, monkeypatch, everywhere):
    expected = json.loads(cli(*RECOVER, "--json")[1])["weights"]
    (tmp_path / "reward.csv").write_text("old")
    monkeypatch.setattr("irl_opt.tables.writer._write_text", full_disk)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if everywhere:
        monkeypatch.setattr(tempfile, "mkstemp", full_disk)
    code, out, err = cli(*RECOVER, "--out", "reward.csv", "--report", "report.md")
    assert code == 3 and "PASS" in out and "reward.csv: No space left" in err
    assert (tmp_path / "reward.csv").read_text() == "old" and "wrote report.md" in err
    text = err[err.index("{") :] if everywhere else Path(err.split()[-1]).read_text()
    assert json.JSONDecoder().raw_decode(text)[0]["weights"] == expected
    assert not list(tmp_path.glob(".irl-opt*"))


@linux
@pytest.mark.parametrize(
    ("flags", "arguments"), [(["-u"], [*RECOVER, "--json"]), ([], ["--version"])]
)
def test_standard_output_on_a_full_disk(tmp_path, flags, arguments):
    script = (
        "import resource; from irl_opt.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)); main()"
    )
    command = [sys.executable, "-B", *flags, "-c", script, *arguments]
    with (tmp_path / "out").open("wb") as out:
        done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 3 and "cannot write the standard output" in done.stderr
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr


@linux
@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_a_reader_that_wants_no_more(tmp_path, unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "irl_opt", *RECOVER, "--out", tmp_path / "reward.csv"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=environment)
    os.close(writing)
    assert (done.returncode, done.stderr) == (3, b"") and (tmp_path / "reward.csv").exists()


@linux
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_overwritten_file_keeps_its_permissions_and_its_link(cli, tmp_path, mode):
    (tmp_path / "usual").touch()
    for command, name in (("recover", "a.csv"), ("recover", "a.json"), ("export", "a.MPS")):
        real, link = tmp_path / f"real-{name}", tmp_path / name
        link.symlink_to(real)
        assert cli(command, "--example", "gridworld", "--out", name)[0] == 0
        assert real.stat().st_mode == (tmp_path / "usual").stat().st_mode
        real.write_text("old")
        real.chmod(mode)
        os.utime(real, (0, 0))
        assert cli(command, "--example", "gridworld", "--out", name)[0] == 0
        assert stat.S_IMODE(real.stat().st_mode) == mode and real.stat().st_mtime > 0
        assert link.is_symlink() and real.read_text() != "old"


@linux
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    with os.fdopen(os.open(tmp_path / "pipe.csv", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(tmp_path / "pipe.csv") as scratch:
            scratch.write_text("state")
        assert reader.read() == b"state"


def test_a_folder_that_may_not_be_written_is_refused_before_the_work(cli, monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.files.os.access", lambda *_: False)
    code, out, err = cli(*RECOVER, "--out", "reward.csv")
    assert (code, out) == (2, "") and "its folder is read-only" in err


def test_no_kind_of_output_replaces_an_input(tmp_path):
    grid, path = irl.examples.gridworld(), tmp_path / "policy.csv"
    policy_frame(grid.mdp, grid.policy).to_csv(path, index=False)
    result = irl.recover(grid.mdp, irl.read_policy(path, grid.mdp))
    (tmp_path / "link.json").symlink_to(path)
    with pytest.raises(irl.InputError, match="also an input"):
        result.save(tmp_path / "link.json")
    assert path.read_text().startswith("state")


@linux
@pytest.mark.parametrize("in_a_worker", [False, True])
def test_ctrl_c_stops_a_native_solve(tmp_path, in_a_worker):
    script = f"""
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
from irl_opt.cli import main
from irl_opt.runtime.worker import Worker
from irl_opt_backends.highs import HighsHandle
from tests.lp.stubborn import hang
HighsHandle.solve = lambda *_: Worker().call(hang, None) if {in_a_worker} else hang()
main()
"""
    pids = tmp_path / "pids"
    environment = {**os.environ, "PID_FILE": str(pids)}
    command = [sys.executable, "-c", script, *RECOVER, "--solver", "highs"]
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2]) as process:
        try:
            assert wait_until(lambda: pids.exists() and pids.read_text())
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == -signal.SIGINT
        finally:
            process.kill()
    assert gone(pids)
