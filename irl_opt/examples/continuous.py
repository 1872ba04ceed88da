"""Ng and Russell's worlds with continuous states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from irl_opt.arrays import Floats, Ints, Mask
from irl_opt.errors import InputError
from irl_opt.simulation.bases import GaussianBasis
from irl_opt.simulation.classic_control import MountainCar
from irl_opt.simulation.grid_planner import GridPlanner
from irl_opt.simulation.simulator import Policy, Simulator

TOP = 0.5
PARKING = (-0.72, -0.32)
MOVES = 0.2 * np.array([(0, 1), (0, -1), (-1, 0), (1, 0)])


@dataclass(frozen=True, eq=False)
class SimulatorExample:
    """A simulator, the true reward, the expert that `planner` made, and the paper's basis."""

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
        return rng.random((n, 2))

    def step(self, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
        moved = states + MOVES[actions] + rng.uniform(-0.1, 0.1, states.shape)
        return moved.clip(0, 1), np.zeros(len(states), bool)


def mountain_car(
    task: Literal["goal", "parking"] = "goal", *, cells: int = 120
) -> SimulatorExample:
    """A reward of −1 a step until the goal, or of 1 for standing at the bottom of the hill."""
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
    """A reward of 1 on [0.8, 1]², with `gaussians` features along each axis."""

    def reward(states: Floats) -> Floats:
        return np.where((states >= 0.8).all(axis=1), 1.0, 0.0)

    square = ContinuousGrid()
    basis = GaussianBasis(square.low, square.high, gaussians)
    planner = GridPlanner(square, 0.9, cells=cells, seed=seed)
    return SimulatorExample(square, planner(reward), basis, 0.9, reward, planner)
