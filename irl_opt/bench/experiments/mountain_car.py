"""Ng and Russell's mountain car experiment, with both rewards."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.sampled.simulator import SimulatorRecovery, recover_from_simulator
from irl_opt.examples.continuous import PARKING, mountain_car
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import Report, Section, Verdict
from irl_opt.reports.outputs import Outputs
from irl_opt.reports.sampled import agreement_text
from irl_opt.runtime.arguments import generator
from irl_opt.runtime.call import announce

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRACK = np.linspace(-1.2, 0.5, 171).round(2)
INSIDE = (PARKING[0] <= TRACK) & (PARKING[1] >= TRACK)
FAR = np.abs(TRACK - np.mean(PARKING)).round(2) >= np.ptp(PARKING) / 2 + 0.2 - 1e-9


def recovered(
    task: Literal["goal", "parking"], seed: int, quick: bool
) -> tuple[SimulatorRecovery, Floats, Floats]:
    """The result, with the recovered and the true reward along the track."""
    announce(f"planning the {task} expert")
    car = mountain_car(task, cells=40 if quick else 120)
    states = car.simulator.start(350 if quick else 6000, generator(seed))
    fitted = 300 if quick else 5000
    result = recover_from_simulator(
        car.simulator,
        car.policy,
        features=car.features,
        discount=car.discount,
        planner=False,  # The paper solves one LP.
        samples=states[:fitted],
        held_out=states[fitted:],
        rollouts=1,
        horizon=200 if quick else None,
        seed=seed,
    )
    at_rest = np.column_stack([TRACK, np.zeros(len(TRACK))])
    return result, result.reward_at(at_rest), car.reward(at_rest)


def mountain_car_outputs(seed: int, quick: bool) -> Outputs:
    runs = {task: recovered(task, seed, quick) for task in ("goal", "parking")}
    goal, parking = runs["goal"][1], runs["parking"][1]
    table = pd.DataFrame({"position": TRACK, "goal": goal, "parking": parking})
    rows = [
        ("goal: along the track", "almost constant near -2.5", goal),
        ("parking: inside [-0.72, -0.32]", "near +2.5", parking[INSIDE]),
        ("parking: 0.2 or more outside", "near -2.5", parking[FAR]),
    ]
    summary = pd.DataFrame(
        [(where, paper, np.median(x), x.min(), x.max()) for where, paper, x in rows],
        columns=["reward", "published", "median", "least", "most"],
    )
    shares = {task: result.agreement for task, (result, _, _) in runs.items()}
    found = bool(parking[INSIDE].min() > 0 > parking[FAR].max())

    def figure() -> Figure:
        from irl_opt.reports.figures import GREY, new_figure

        figure, axes = new_figure(2, size=(9, 3.4), sharey=True)
        titles = "Reach the goal", "Park at the bottom"
        for ax, title, (_, reward, truth) in zip(axes, titles, runs.values(), strict=True):
            ax.plot(TRACK, truth, "--", color=GREY, label="true", drawstyle="steps-mid")
            ax.plot(TRACK, reward, label="recovered")
            ax.set(title=title, xlabel="position")
        axes[0].set_ylabel("reward")
        axes[0].legend(frameon=False)
        return figure

    def report() -> Report:
        text = "The parking reward is positive inside the bay, and negative 0.2 or more outside it."
        verdicts = [Verdict(text, found)] + [
            Verdict(f"{task}: the expert's action is best in {agreement_text(x)} of unseen states.")
            for task, x in shares.items()
            if x
        ]
        sections = [
            Section("Beside the paper", table=summary.round(2)),
            Section("Figure", figures={"The recovered rewards": figure}, detail=True),
        ]
        return Report("Mountain car", verdicts, sections)

    record = {
        "seed": seed,
        "quick": quick,
        "summary": summary,
        "agreement": {task: x and vars(x) for task, x in shares.items()},
        "reward": table,
    }
    return Outputs("mountain-car", lambda: table, lambda: record, figure, report)
