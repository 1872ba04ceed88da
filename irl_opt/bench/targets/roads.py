"""The target for route choice, on a road network whose tables the user has."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import splu

from irl_opt.algorithms.fitting.fit import fit
from irl_opt.arrays import Floats
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.comparison.isolation import StartClock, isolated
from irl_opt.comparison.trial import peak_megabytes
from irl_opt.reports.document import seconds
from irl_opt.tables import read_features, read_log, read_network

FEATURES = ["time", "delay", "link"]


def targets(links: Path, trips: Path) -> list[Target]:
    """Reading and fitting with default options, against a recursive logit in SciPy.

    `links` has the columns state, next_state and `FEATURES`, and `trips` has trip, destination and
    state. Nodes are numbered from 1.
    """
    weights, peak = isolated(partial(_alone, links, trips), None)
    baselines = {
        "a plain recursive logit in SciPy": partial(in_scipy, links, trips),
        "the same with an exact gradient": partial(in_scipy, links, trips, exact=True),
    }
    ours, *others = alternately(partial(read_and_fit, links, trips), *baselines.values())
    found = []
    for name, theirs in zip(baselines, others, strict=True):
        what, detail = (
            f"Reading and fitting roads ÷ {name}",
            f"{seconds(ours)} against {seconds(theirs)}",
        )
        found.append(Target(what, ours / theirs, "<=", 5, detail))
    gap = float(np.abs(weights - in_scipy(links, trips)).max())
    found.append(Target("The most by which the weights differ from SciPy's", gap, "<=", 1e-3))
    if peak is not None:
        found.append(Target("Peak gigabytes for the road network", peak / 1024, "<=", 2))
    return found


def read_and_fit(links: Path, trips: Path) -> Floats:
    """The weights, as a user would find them."""
    log = read_log(trips, episode="trip", state=["destination", "state"])
    roads = read_network(links, destinations=log.states.part("destination")[0])
    return fit(
        roads, log, features=read_features(links, roads, columns=FEATURES)
    ).weights.to_numpy()


def in_scipy(links: Path, trips: Path, *, exact: bool = False) -> Floats:
    """The same by BFGS, with one factorisation for each trial. It finds the weights alone.

    SciPy takes finite differences unless the gradient is `exact`, which costs a second solve.
    """
    network, rows = pd.read_csv(links), pd.read_csv(trips)
    tails, heads = network["state"].to_numpy() - 1, network["next_state"].to_numpy() - 1
    features, n = network[FEATURES].to_numpy(float), max(tails.max(), heads.max()) + 1
    moves = rows.assign(next_state=rows.groupby("trip")["state"].shift(-1)).dropna().astype(int)
    collected = moves.merge(network, on=["state", "next_state"])[FEATURES].to_numpy().sum(axis=0)
    first = rows.groupby("trip").first() - 1
    origin = first["state"].to_numpy()
    ends, goal = np.unique(first["destination"], return_inverse=True)
    arrivals = np.eye(n)[:, ends]

    def loss(weights: Floats) -> Any:
        m = np.exp(features @ weights)
        factors = splu(
            sparse.csc_array(sparse.eye_array(n) - sparse.coo_array((m, (tails, heads)), (n, n)))
        )
        z = factors.solve(arrivals)
        at_start, at_end = z[origin, goal], z[ends[goal], goal]
        if z.min() < 0 or at_start.min() <= 0:
            return (1e10, np.zeros(len(weights))) if exact else 1e10
        value = (np.log(at_start / at_end).sum() - collected @ weights) / len(moves)
        if not exact:
            return value
        pulls = np.zeros(z.shape)
        np.add.at(pulls, (origin, goal), 1 / at_start)
        np.add.at(pulls, (ends[goal], goal), -1 / at_end)
        flows = m * (factors.solve(pulls, "T")[tails] * z[heads]).sum(axis=1)
        return value, (flows @ features - collected) / len(moves)

    return np.asarray(minimize(loss, np.full(len(FEATURES), -1.0), jac=exact, method="BFGS").x)


def _alone(links: Path, trips: Path, start_clock: StartClock) -> tuple[Floats, float | None]:
    """The weights and the peak memory, of a process that does nothing else."""
    start_clock(None)
    return read_and_fit(links, trips), peak_megabytes()
