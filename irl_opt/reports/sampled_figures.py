"""Drawing a reward over a simulator's states, and the rounds that led to it."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from irl_opt.algorithms.sampled.demonstrations import SimulatedDemonstrations
from irl_opt.algorithms.sampled.result import SampledRecovery
from irl_opt.algorithms.sampled.simulator import SimulatorRecovery
from irl_opt.algorithms.sampled.trajectories import TrajectoryRecovery
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.reports.figures import ORANGE, new_figure
from irl_opt.reports.reward import draw_heat_map, draw_weights, grid_cells, largest_weights
from irl_opt.simulation.simulator import States


def simulator_figure(result: SimulatorRecovery) -> Figure:
    figure, (ax,) = new_figure()
    _draw_reward(ax, result, result.margins.states)
    return figure


def trajectory_figure(result: TrajectoryRecovery) -> Figure:
    figure, (left, right) = new_figure(2, size=(9.6, 3.8))
    shown, history = result.demonstrations, result.history
    _draw_reward(left, result, shown.states if isinstance(shown, SimulatedDemonstrations) else None)
    right.plot(history["round"], history["distance"], marker=".")
    chosen = history["distance"].iloc[result.round - 1]
    right.plot(result.round, chosen, "o", color=ORANGE, clip_on=False)
    right.set_title(f"round {result.round} is returned", color=ORANGE, loc="right", size="medium")
    right.set(xlabel="round", ylabel="distance from the demonstrations\n(random policy = 1)")
    right.set_ylim(bottom=0)
    right.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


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
