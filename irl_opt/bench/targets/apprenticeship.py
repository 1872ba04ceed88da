"""Targets for apprenticeship learning, on Abbeel and Ng's grid world."""

from __future__ import annotations

from functools import partial

import numpy as np

from irl_opt.algorithms.apprenticeship.apprentice import METHODS, apprentice
from irl_opt.bench.experiments.apprenticeship import LOOPS, ROUNDS, first_rounds, worlds
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import timed
from irl_opt.examples import Example
from irl_opt.model.features import as_features
from irl_opt.model.planning.plan import plan
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce


def targets(quick: bool) -> list[Target]:
    grids = worlds(0, quick)
    distances = []
    for done, grid in enumerate(grids):
        announce("apprenticeship: 15 rounds", done, len(grids))
        distances.append(
            [first_rounds(grid, grid.policy, method, 15)[-1].distance for method in LOOPS]
        )
    medians = dict(zip(LOOPS, np.median(distances, axis=0).tolist(), strict=True))
    found = [
        Target(f"{method}: scaled distance after 15 rounds, median", median, "<=", 0.01)
        for method, median in medians.items()
    ]
    return [*found, *_round_costs(grids[0]), _race(grids[0])]


def _round_costs(grid: Example) -> list[Target]:
    found = []
    for method in LOOPS:
        announce(f"apprenticeship: timing {method} and its plans")
        ours, states = timed(partial(first_rounds, grid, grid.policy, method, ROUNDS))
        features = as_features(grid.mdp, grid.features)
        rewards = [features.reward(state.weights) for state in states[1:]]
        scratch = sum(timed(partial(plan, grid.mdp, reward))[0] for reward in rewards)
        what = f"{method}: {ROUNDS} rounds ÷ planning their rewards from scratch"
        detail = f"{seconds(ours)} against {seconds(scratch)}"
        found.append(Target(what, ours / scratch, "<=", 0.5, detail))
    return found


def _race(grid: Example) -> Target:
    """Each loop gets 1.5 times the default's time to reach the default's accuracy."""
    run = partial(apprentice, grid.mdp, grid.policy, features=grid.features)
    announce("apprenticeship: timing the default method")
    first = timed(run)
    results = {first[1].method: first}
    for method in METHODS:
        if method not in results:
            announce(f"apprenticeship: timing {method}")
            limit = 1.5 * first[0] if method in LOOPS else None
            results[method] = timed(partial(run, method=method, time_limit=limit))
    detail = "; ".join(
        f"{method} {seconds(time)} to a scaled gap of {result.scaled_gap:.1e}"
        for method, (time, result) in results.items()
    )
    other = min(time for time, result in results.values() if result is not first[1])
    what = f"the default method ({first[1].method}) ÷ the next fastest, to a scaled gap of 1e-4"
    return Target(what, first[0] / other, "<=", 1.0, detail)
