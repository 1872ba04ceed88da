import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# HYPOTHESIS_EXAMPLES=5000 makes every property a long search.
settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", "40")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Many tests start a Python of their own, which would otherwise compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The workers of `pytest -n` fill the cores already, and idle BLAS threads would spin beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def data():
    """The folder of real data sets, which the project does not hold."""
    folder = os.environ.get("IRL_OPT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("IRL_OPT_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run `irl-opt` in a scratch folder, and give its exit code, output and errors."""
    from irl_opt.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def cluster():
    """The client of a local Dask cluster with a worker in another process."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client
