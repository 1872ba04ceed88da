"""A recursive logit as a practised user would write it in SciPy, as a yardstick.

It imports nothing of ours, so that it can also be timed as a script of its own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

FEATURES = ["time", "delay", "link"]
NO_VALUES = 1e10
"""The loss of weights under which trips would never end."""


def in_scipy(links: Path, trips: Path) -> NDArray[np.float64]:
    """The weights, by BFGS with one factorisation for each trial. Nodes are numbered from 1."""
    from scipy.optimize import minimize  # It is slow to import.

    network, rows = pd.read_csv(links), pd.read_csv(trips)
    tails, heads = network["state"].to_numpy() - 1, network["next_state"].to_numpy() - 1
    features, n = network[FEATURES].to_numpy(float), max(tails.max(), heads.max()) + 1
    moves = rows.assign(next_state=rows.groupby("trip")["state"].shift(-1)).dropna().astype(int)
    collected = moves.merge(network, on=["state", "next_state"])[FEATURES].to_numpy().sum(axis=0)
    first = rows.groupby("trip").first() - 1
    origin = first["state"].to_numpy()
    ends, goal = np.unique(first["destination"], return_inverse=True)
    arrivals = np.eye(n)[:, ends]

    def loss(weights: NDArray[np.float64]) -> float:
        m = sparse.csc_array((np.exp(features @ weights), (tails, heads)), (n, n))
        z = splu(sparse.csc_array(sparse.eye_array(n) - m)).solve(arrivals)
        if z.min() < 0 or z[origin, goal].min() == 0:
            return NO_VALUES
        values = np.log(z[origin, goal] / z[ends[goal], goal])
        return float((values.sum() - collected @ weights) / len(moves))

    return np.asarray(minimize(loss, np.full(len(FEATURES), -1.0), method="BFGS").x)


if __name__ == "__main__":
    sys.stdout.write(f"{in_scipy(*map(Path, sys.argv[1:]))}\n")
