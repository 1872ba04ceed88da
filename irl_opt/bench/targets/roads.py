"""The targets for route choice, on a road network whose tables the user has."""

from __future__ import annotations

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from irl_opt.algorithms.fit.fit import fit
from irl_opt.bench import recursive_logit
from irl_opt.bench.recursive_logit import FEATURES, in_scipy
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.comparison.trial import peak_megabytes
from irl_opt.model.logs.log import Log
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import seconds
from irl_opt.runtime.worker import Worker
from irl_opt.tables import read_features, read_log, read_network


def road_targets(links: Path, trips: Path, quick: bool) -> list[Target]:
    """Reading and fitting with default options, against a plain recursive logit in SciPy.

    `links` has the columns state, next_state and `FEATURES`, and `trips` has trip, destination and
    state. Nodes are numbered from 1. `quick` leaves out the command line.
    """
    weights, peak = Worker().call(partial(_alone, links, trips), None)
    gap = float(np.abs(weights - in_scipy(links, trips)).max())
    found = [Target("The most by which the roads' weights differ from SciPy's", gap, "<=", 1e-3)]
    if peak is not None:
        found.append(
            Target("Peak gigabytes of reading and fitting the roads", peak / 1024, "<=", 2)
        )
    times = {
        "Reading and fitting the roads ÷ a plain recursive logit in SciPy": alternately(
            partial(read_and_fit, links, trips), partial(in_scipy, links, trips)
        )
    }
    if not quick:
        destinations = ",".join(map(str, _trips(trips).states.part("destination")[0]))
        command = ["-m", "irl_opt", "fit", "--transitions", links, "--destinations", destinations]
        command += ["--features", links, "--log", trips, "--episode", "trip"]
        times["irl-opt fit, which also assesses and reports, ÷ that logit as a script"] = (
            alternately(
                partial(_python, *command), partial(_python, recursive_logit.__file__, links, trips)
            )
        )
    for what, (ours, theirs) in times.items():
        detail = f"{seconds(ours)} against {seconds(theirs)}"
        found.append(Target(what, ours / theirs, "<=", 5, detail))
    return found


def read_and_fit(links: Path, trips: Path) -> Floats:
    """The weights, as a user would find them."""
    log = _trips(trips)
    roads = read_network(links, destinations=log.states.part("destination")[0])
    features = read_features(links, roads, columns=FEATURES)
    return np.asarray(fit(roads, log, features=features).weights)


def _trips(path: Path) -> Log:
    return read_log(path, episode="trip", state=["destination", "state"])


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, "-P", *map(str, arguments)], check=True, capture_output=True)


def _alone(links: Path, trips: Path) -> tuple[Floats, float | None]:
    """The weights and the peak memory, of a process that does nothing else."""
    return read_and_fit(links, trips), peak_megabytes()
