"""Drawing a reward over a simulator's states, and the rounds that led to it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from irl_opt.algorithms.sampled.result import SampledRecovery
from irl_opt.algorithms.sampled.simulated_trial import SimulatedTrial
from irl_opt.algorithms.sampled.simulator import SimulatorRecovery
from irl_opt.algorithms.sampled.trajectories import TrajectoryRecovery
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.reports.figures import ORANGE, new_figure
from irl_opt.reports.reward import draw_heat_map, draw_weights, grid_cells, largest_weights
from irl_opt.simulation.simulator import States


def simulator_figure(result: SimulatorRecovery) -> Figure:
    return _figure(result, result.margins.states)


def trajectory_figure(result: TrajectoryRecovery) -> Figure:
    shown = result.demonstrations
    return _figure(result, shown.demonstrated if isinstance(shown, SimulatedTrial) else None)


def _figure(result: SampledRecovery, states: States | None) -> Figure:
    planned = result.policy is not None
    figure, axes = new_figure(2, size=(9.6, 3.8)) if planned else new_figure()
    _draw_reward(axes[0], result, states)
    if planned:
        draw_rounds(axes[1], result.history, result.round)
    return figure


def draw_rounds(ax: Axes, history: pd.DataFrame, returned: int) -> None:
    """The distance of each round's policy from the expert."""
    ax.plot(history["round"], history["distance"], marker=".")
    ax.plot(returned, history["distance"].iloc[returned - 1], "o", color=ORANGE, clip_on=False)
    ax.set_title(f"round {returned} is returned", color=ORANGE, loc="right", size="medium")
    ax.set(xlabel="round", ylabel="distance from the expert\n(random policy = 1)")
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def draw_surface(ax: Axes, reward: Callable[[Floats], Floats], low: Floats, high: Floats) -> None:
    """A function of two coordinates, as a heat map."""
    x, y = np.meshgrid(*np.linspace(low, high, 80).T)
    values = reward(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    limit = largest(values) or 1.0
    extent = low[0], high[0], low[1], high[1]
    drawn = ax.imshow(
        values, cmap="RdBu", vmin=-limit, vmax=limit, origin="lower", extent=extent, aspect="auto"
    )
    ax.figure.colorbar(drawn, ax=ax, label="reward")


def _draw_reward(ax: Axes, result: SampledRecovery, states: States | None) -> None:
    """Over the box or the grid that the states fill, or else as the largest weights."""
    if states is not None and states.dtype.kind == "f" and np.ptp(states, axis=0).all():
        shape = (-1, *states.shape[1:])
        low, high = states.min(axis=0).ravel(), states.max(axis=0).ravel()
        if len(low) == 1:
            x = np.linspace(low[0], high[0], 300)
            ax.plot(x, result.reward_at(x.reshape(shape)))
            ax.set(xlabel="state", ylabel="reward")
            return
        if len(low) == 2:
            draw_surface(ax, lambda points: result.reward_at(points.reshape(shape)), low, high)
            ax.set(xlabel="first coordinate", ylabel="second coordinate")
            return
    point = result.solution.point
    if (table := point.scope.features) and not table.per_action:
        coordinates = table.mdp.coordinates
        if coordinates is not None and grid_cells(coordinates) is not None:
            draw_heat_map(ax, table.mdp, point.reward(table))
            return
    draw_weights(ax, point, largest_weights(point.weights * result.sizes))
