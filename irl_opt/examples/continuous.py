"""Ng and Russell's worlds with continuous states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.simulation.bases import GaussianBasis
from irl_opt.simulation.grid_planner import GridPlanner
from irl_opt.simulation.physics import MountainCar
from irl_opt.simulation.simulator import Policy, Simulator

TOP = 0.5
PARKING = (-0.72, -0.32)
MOVES = 0.2 * np.array([(0, 1), (0, -1), (-1, 0), (1, 0)])


@dataclass(frozen=True, eq=False)
class SimulatorExample:
    """A simulator with a known reward, and an expert who is optimal for it.

    Attributes
    ----------
    simulator : Simulator
        The world.
    policy : callable
        The expert, a function of states.
    features : GaussianBasis
        The paper's basis.
    discount : float
        The paper's γ.
    reward : callable
        The true reward, a function of states.
    planner : GridPlanner
        The planner that made the expert.
    """

    simulator: Simulator
    policy: Policy
    features: GaussianBasis
    discount: float
    reward: Callable[[Floats], Floats]
    planner: GridPlanner


class ContinuousGrid:
    """The unit square. Up, down, left and right move by 0.2, give or take 0.1 on each axis."""

    n_actions = 4
    low, high = (0.0, 0.0), (1.0, 1.0)

    def start(self, n: int, rng: Generator) -> Floats:
        """Draw n states uniformly."""
        return rng.random((n, 2))

    def step(self, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
        """Give the next states, none of which is terminal."""
        moved = states + MOVES[actions] + rng.uniform(-0.1, 0.1, states.shape)
        return moved.clip(0, 1), np.zeros(len(states), bool)


def mountain_car(
    task: Literal["goal", "parking"] = "goal", *, cells: int = 120
) -> SimulatorExample:
    """Make Ng and Russell's mountain car, with 26 Gaussians of position as features.

    Parameters
    ----------
    task : {"goal", "parking"}, optional
        A reward of −1 a step until the goal, or of 1 for standing at the bottom of the hill.
    cells : int, optional
        Along each axis of the grid on which the expert is planned.

    Returns
    -------
    SimulatorExample
        With γ = 0.99.

    Raises
    ------
    InputError
        If the task is another.
    """
    if task not in ("goal", "parking"):
        raise InputError(f"the mountain car's task is 'goal' or 'parking', not {task!r}")
    # Parking has no goal to leave by. With one, the recovered reward rises to 0 at that end of the
    # track, unlike the paper's.
    car = MountainCar() if task == "goal" else MountainCar(max_position=TOP, goal_position=np.inf)

    def reward(states: Floats) -> Floats:
        position = states[:, 0]
        if task == "goal":
            return np.where(position < TOP, -1.0, 0.0)
        return np.where((position >= PARKING[0]) & (position <= PARKING[1]), 1.0, 0.0)

    # Three centers past each end let the Gaussians sum to a constant all along the track.
    past = 3 * (TOP - car.min_position) / 19
    basis = GaussianBasis(car.min_position - past, TOP + past, 26, dimensions=0)
    planner = GridPlanner(car, 0.99, cells=cells)
    return SimulatorExample(car, planner(reward), basis, 0.99, reward, planner)


def continuous_grid(*, cells: int = 50, gaussians: int = 15, seed: int = 0) -> SimulatorExample:
    """Make Ng and Russell's unit square, with a reward of 1 on [0.8, 1]².

    Parameters
    ----------
    cells : int, optional
        Along each axis of the grid on which the expert is planned.
    gaussians : int, optional
        The number of features along each axis.
    seed : int, optional
        The same seed gives the same answer.

    Returns
    -------
    SimulatorExample
        With γ = 0.9.
    """

    def reward(states: Floats) -> Floats:
        return np.where((states >= 0.8).all(axis=1), 1.0, 0.0)

    square = ContinuousGrid()
    basis = GaussianBasis(square.low, square.high, gaussians)
    planner = GridPlanner(square, 0.9, cells=cells, seed=seed)
    return SimulatorExample(square, planner(reward), basis, 0.9, reward, planner)
