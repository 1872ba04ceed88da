"""Targets for the three methods on Gymnasium's classic control, by the environment's own return."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.apprentice import apprentice
from irl_opt.algorithms.sampled.simulator import recover_from_simulator
from irl_opt.algorithms.sampled.trajectories import recover_from_trajectories
from irl_opt.bench.targets.target import Target
from irl_opt.bench.tasks import DISCOUNT, TASKS, Task, cloned
from irl_opt.runtime.call import announce
from irl_opt.simulation.bases import GaussianBasis

METHODS: dict[str, Any] = {
    method.__name__: method
    for method in (recover_from_simulator, recover_from_trajectories, apprentice)
}
BLIND = "apprentice with features of the last coordinate alone"
"""These often fail at the task, and so test the verdict."""
SEEDS, DEMONSTRATIONS = 5, 20
SCORED = 50
"""Episodes in the real environment behind each return. They start where no demonstration did."""
LEAST_SHARE, POOR_SHARE = 0.9, 0.75
"""Of the gap between a random policy's return and the expert's."""
MOST_SECONDS = 60


def targets(quick: bool) -> list[Target]:
    names, seeds = (["CartPole"], 1) if quick else (list(TASKS), SEEDS)
    tables = []
    for done, name in enumerate(names):
        announce(f"control: {name}", done, len(names))
        tables.append(trials(TASKS[name], seeds, quick).assign(task=name))
    return summarised(pd.concat(tables))


def trials(task: Task, seeds: int, quick: bool) -> pd.DataFrame:
    """A row for each method and seed, beside the returns of the expert, cloning and chance."""
    simulator, rng, rows = task.simulator(), np.random.default_rng(0), []

    def score(policy: Any) -> float:
        return task.play(policy, 2 if quick else SCORED, seed=1000)[1]

    expert = score(task.expert)
    random = score(lambda states: rng.integers(simulator.n_actions, size=len(states)))
    box = task.features.low[-1], task.features.high[-1]
    blind = GaussianBasis(*box, 5, dimensions=len(simulator.start(1, rng)[0]) - 1)
    variants = [(name, method, task.features) for name, method in METHODS.items()][quick:]
    for seed in range(seeds):
        shown, _ = task.play(task.expert, 4 if quick else DEMONSTRATIONS, seed)
        baselines = {"expert": expert, "random": random, "cloning": score(cloned(shown))}
        for name, method, features in [*variants, (BLIND, apprentice, blind)]:
            given = task.expert if method is recover_from_simulator else shown
            start = time.perf_counter()
            found = method(simulator, given, features=features, discount=DISCOUNT, seed=seed)
            outcome: dict[str, float] = {"passed": found.behaviour.like_expert is not False}
            outcome |= {"seconds": time.perf_counter() - start, "return": score(found.policy)}
            rows.append({"method": name, "seed": seed, **outcome, **baselines})
    table = pd.DataFrame(rows)
    return table.assign(share=(table["return"] - random) / (expert - random))


def summarised(table: pd.DataFrame) -> list[Target]:
    found, promised = [], []
    for (task, method), runs in table.groupby(["task", "method"], sort=False):
        median = runs.median(numeric_only=True)
        detail = (
            f"return {median['return']:.0f} ({runs['return'].min():.0f} to "
            f"{runs['return'].max():.0f}); expert {median['expert']:.0f}, cloning "
            f"{median['cloning']:.0f}, random {median['random']:.0f}; {runs['passed'].sum()} of "
            f"{len(runs)} pass their verdict; {median['seconds']:.1f} s"
        )
        goal = -np.inf  # The others are reported as they come out.
        exempt = [BLIND] if "MountainCar" in str(task) else [BLIND, "recover_from_simulator"]
        if task != "Acrobot" and method not in exempt:
            goal = LEAST_SHARE
            promised.append(runs["seconds"].max())
        what = f"{task}, {method}: share of the gap from random to the expert, median"
        found.append(Target(what, median["share"], ">=", goal, detail))
    poor = table[table["share"] < POOR_SHARE]
    what = f"runs that close under {POOR_SHARE:.0%} of the gap and do not fail their verdict"
    return [
        *found,
        Target(what, int(poor["passed"].sum()), "<=", 0, f"of {len(poor)} such runs"),
        Target("seconds of the slowest run that has a goal", max(promised), "<=", MOST_SECONDS),
    ]
