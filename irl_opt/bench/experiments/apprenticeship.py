"""Abbeel and Ng's experiments on their grid world."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.bounds import steps_needed
from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.rounds import Mixing, Round
from irl_opt.examples import Example, apprenticeship_grid
from irl_opt.model.features import as_features
from irl_opt.model.logs.sampling import sample_log
from irl_opt.reports.document import Report, Section
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.call import announce, call_context

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOOPS = ("max-margin", "projection")
ROUNDS = 30
DISTANCE, VALUE = "distance", "value"
PUBLISHED = {DISTANCE: {5: 0.02, 10: 0.01, 30: 0.002}, VALUE: {1: 0.55, 10: 0.92, 100: 0.99}}
"""Approximate: the paper gives plots. By round, and by number of trajectories."""
AXES = {
    DISTANCE: ("rounds", "distance to the expert × (1 − γ)"),
    VALUE: ("trajectories", "best policy's value ÷ the expert's"),
}


def worlds(seed: int, quick: bool) -> list[Example]:
    side, runs = (16, 1) if quick else (128, 5)
    return [apprenticeship_grid(side, seed=each) for each in range(seed, seed + runs)]


def first_rounds(grid: Example, expert: Any, method: str, most: int) -> list[Round]:
    goal = Goal.of(grid.mdp, expert, grid.features)
    loop = Mixing(goal, np.full(len(goal.units), 1 / (1 - grid.mdp.gamma)), method, wanted=0.0)
    with call_context():
        loop.run(most)
    return loop.rounds


def trials(seed: int, quick: bool) -> pd.DataFrame:
    """One row for each point of each run: `figure`, `method`, `seed`, `x` and `y`."""
    grids, rows = worlds(seed, quick), []
    for done, grid in enumerate(grids):
        assert grid.reward is not None
        regions = as_features(grid.mdp, grid.features).matrix
        weights = np.asarray(np.asarray(grid.reward) @ regions / regions.sum(axis=0))
        best = Goal.of(grid.mdp, grid.policy, grid.features).expectations @ weights
        steps, each = steps_needed(grid.mdp.gamma, 0.1), seed + done
        for method in LOOPS:
            announce(f"seed {each}, {method}", done, len(grids))
            found = first_rounds(grid, grid.policy, method, ROUNDS)
            rows += [(DISTANCE, method, each, i, r.distance) for i, r in enumerate(found)]
        for m in (1, 10, 100) if quick else (1, 3, 10, 30, 100):
            announce(f"seed {each}, {m} trajectories", done, len(grids))
            log = sample_log(grid.mdp, grid.policy, episodes=m, steps=steps, seed=each)
            found = first_rounds(grid, log, LOOPS[0], 8 if quick else 15)
            rows.append(
                (VALUE, LOOPS[0], each, m, float(max(r.found @ weights for r in found) / best))
            )
    return pd.DataFrame(rows, columns=["figure", "method", "seed", "x", "y"])


def apprenticeship_outputs(seed: int, quick: bool) -> Outputs:
    table = trials(seed, quick)
    figure = partial(_figure, table, quick)
    means = table.groupby(["figure", "x", "method"])["y"].mean().unstack()
    comparison = pd.DataFrame(
        {"measure": f"{name}, {AXES[name][0]} = {x}", "published": y, **means.loc[name].loc[x]}
        for name, points in PUBLISHED.items()
        for x, y in points.items()
    )

    def report() -> Report:
        text = "Means of five seeds on 128×128 states."
        if quick:
            text = "One seed on 16×16 states. The published numbers are for 128×128."
        sections = [
            Section("Beside the published numbers", text, table=comparison.round(4)),
            Section("The paper's two figures", figures={"Distance and value": figure}, detail=True),
        ]
        return Report("Apprenticeship learning on the grid world", [], sections)

    record = {"comparison": comparison, "runs": table}
    return Outputs("apprenticeship", lambda: table, lambda: record, figure, report)


def _figure(table: pd.DataFrame, quick: bool) -> Figure:
    from irl_opt.reports.figures import new_figure

    figure, axes = new_figure(2, size=(9, 3.6))
    for ax, (name, points) in zip(axes, PUBLISHED.items(), strict=True):
        for method, runs in table[table["figure"] == name].groupby("method"):
            y = runs.groupby("x")["y"]
            (line,) = ax.plot(y.mean(), marker=".", label=method)
            band = y.min().index, y.min(), y.max()
            ax.fill_between(*band, color=line.get_color(), alpha=0.15, linewidth=0)
        if not quick:  # The published points are those of a world with 64 times the states.
            ax.plot(list(points), list(points.values()), "kx", label="published")
        ax.set(xlabel=AXES[name][0], ylabel=AXES[name][1])
    axes[0].set_yscale("log")
    axes[1].set(xscale="log", ylim=(0, 1.03))
    axes[0].legend(frameon=False)
    return figure
