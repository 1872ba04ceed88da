"""Ng and Russell's experiment with sampled trajectories on the continuous grid."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.sampled.trajectories import TrajectoryRecovery, recover_from_trajectories
from irl_opt.examples.continuous import continuous_grid
from irl_opt.reports.document import Report, Section, Verdict
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.call import announce
from irl_opt.simulation.episodes import simulate
from irl_opt.simulation.grid_planner import Grid
from irl_opt.simulation.simulator import Policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEPS = 30
MOST_DIFFERENT, LEAST_SHARE = 0.1, 0.98
CORNERS = np.zeros(2), np.ones(2)


def trials(seed: int, quick: bool) -> tuple[pd.DataFrame, TrajectoryRecovery]:
    """A row for each round of five seeds, or of one if `quick`, and the last seed's result."""
    seeds = range(seed, seed + (1 if quick else 5))
    runs = []
    for done, each in enumerate(seeds):
        announce(f"seed {each}", done, len(seeds))
        runs.append(_trial(each, quick))
    return pd.concat([table for table, _ in runs], ignore_index=True), runs[-1][1]


def _trial(seed: int, quick: bool) -> tuple[pd.DataFrame, TrajectoryRecovery]:
    cells, gaussians, episodes = (15, 6, 500) if quick else (50, 15, 5000)
    grid = continuous_grid(cells=cells, gaussians=gaussians, seed=seed)
    policies: list[Policy] = []

    def planner(reward: Any) -> Policy:
        policies.append(grid.planner(reward))
        return policies[-1]

    def value(policy: Policy) -> float:
        """Under the true reward, with random numbers that no round has seen."""
        run = simulate(grid.simulator, policy, episodes=episodes, steps=STEPS, seed=seed + 1)
        rewards = grid.reward(np.concatenate(run.states)).reshape(episodes, -1)
        return float(rewards.mean(axis=0) @ grid.discount ** np.arange(STEPS + 1))

    result = recover_from_trajectories(
        grid.simulator,
        simulate(grid.simulator, grid.policy, episodes=episodes, steps=STEPS, seed=seed).states,
        features=grid.features,
        discount=grid.discount,
        planner=planner,
        max_rounds=15,
        epsilon=0,
        rollouts=episodes,
        seed=seed,
    )
    square = Grid(*CORNERS, np.array([100, 100])).points
    moves, values = grid.policy(square), np.array([value(policy) for policy in policies])
    table = pd.DataFrame(
        {
            "seed": seed,
            "round": result.history["round"],
            "returned": result.history["round"] == result.round,
            "different": [np.mean(policy(square) != moves) for policy in policies],
            "value": values,
            "expert_value": value(grid.policy),
        }
    )
    return table.assign(share=table["value"] / table["expert_value"]), result


def continuous_grid_outputs(seed: int, quick: bool) -> Outputs:
    table, result = trials(seed, quick)
    answers = table[table["returned"]]
    rows = [
        ("square on which the policies differ, %", "3 to 10", 100 * answers["different"]),
        ("share of the expert's value, %", "cannot be told apart", 100 * answers["share"]),
        ("the expert's value", "near 6.65", answers["expert_value"]),
    ]
    summary = pd.DataFrame(
        [(what, paper, x.median(), x.min(), x.max()) for what, paper, x in rows],
        columns=["measure", "published", "median", "least", "most"],
    )

    def figure() -> Figure:
        from irl_opt.reports.figures import GREY, new_figure
        from irl_opt.reports.sampled_figures import draw_surface

        figure, (left, middle, right) = new_figure(3, size=(11, 3.3))
        for ax, column in ((left, "different"), (middle, "value")):
            rounds = table.groupby("round")[column].agg(["median", "min", "max"])
            ax.plot(rounds["median"], marker=".", label="median and range")
            ax.fill_between(rounds.index, rounds["min"], rounds["max"], alpha=0.2, linewidth=0)
            ax.set(xlabel="round", xticks=[1, 5, 10, 15])
        left.set(title="Where the policies differ", ylabel="share of the square", ylim=(0, None))
        middle.axhline(answers["expert_value"].median(), ls="--", color=GREY, label="expert")
        middle.set(title="Value under the true reward")
        middle.legend(frameon=False, loc="lower right")
        draw_surface(right, result.reward_at, *CORNERS)
        right.plot([0.8, 0.8, 1], [1, 0.8, 0.8], "--", color="white")
        right.set(title="Recovered reward, last seed")
        return figure

    def report() -> Report:
        different, share = answers["different"].median(), answers["share"].median()
        verdicts = [
            Verdict(
                f"The policy differs from the expert's on {different:.1%} of the square.",
                bool(different <= MOST_DIFFERENT),
            ),
            Verdict(f"It earns {share:.1%} of the expert's value.", bool(share >= LEAST_SHARE)),
        ]
        sections = [
            Section("Beside the paper", table=summary.round(2)),
            Section("Figure", figures={"Fifteen rounds": figure}, detail=True),
        ]
        return Report("Continuous grid", verdicts, sections)

    record = {"seed": seed, "quick": quick, "summary": summary, "rounds": table}
    return Outputs("continuous-grid", lambda: table, lambda: record, figure, report)
