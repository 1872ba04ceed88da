"""Gymnasium's classic-control tasks, each with an expert and features, scored by its own return."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from irl_opt.model.logs.episodes import Episodes
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.simulation.bases import GaussianBasis
from irl_opt.simulation.classic_control import GymnasiumSimulator
from irl_opt.simulation.simulator import Policy

DISCOUNT = 0.99


@dataclass(frozen=True)
class Task:
    environment: str
    expert: Callable[[Floats], Ints]
    features: GaussianBasis
    forces: tuple[float, ...] | None = None

    def make(self) -> Any:
        import gymnasium

        return gymnasium.make(self.environment, disable_env_checker=True)

    def simulator(self) -> GymnasiumSimulator:
        return GymnasiumSimulator(self.make(), actions=self.forces)

    def play(self, policy: Policy, episodes: int, seed: int) -> tuple[Episodes, float]:
        """Episodes in the real environment, within its time limit, and their mean return."""
        envs, actions = [self.make() for _ in range(episodes)], self.simulator().actions
        states = [[env.reset(seed=seed * episodes + i)[0]] for i, env in enumerate(envs)]
        taken: list[list[int]] = [[] for _ in envs]
        going, ended, total = list(range(episodes)), np.zeros(episodes, bool), 0.0
        while going:
            chosen = policy(np.array([states[i][-1] for i in going], float))
            for i, action in zip(list(going), chosen, strict=True):
                state, reward, ended[i], cut_off, _ = envs[i].step(actions[action])
                states[i].append(state)
                taken[i].append(action)
                total += reward
                if ended[i] or cut_off:
                    going.remove(i)
        return Episodes(list(map(np.array, states)), taken, ended), float(total / episodes)


def cloned(shown: Episodes) -> Policy:
    """The baseline: the action of the nearest demonstrated state, in standardised coordinates."""
    assert shown.actions is not None
    states, actions = np.concatenate([x[:-1] for x in shown.states]), np.hstack(shown.actions)
    spread = states.std(axis=0)
    tree = KDTree(states / spread)
    return lambda batch: actions[tree.query(batch / spread)[1]]


def push_along(states: Floats) -> Ints:
    """Push the car the way that it moves."""
    return np.where(states[:, 1] >= 0, 2, 0)


def balance(states: Floats) -> Ints:
    """A linear controller that holds the pole up and the cart near the middle."""
    return np.where(states @ [0.1, 0.5, 10, 2] > 0, 1, 0)


def swing_up(states: Floats) -> Ints:
    """Pump the energy to that of the upright pendulum, and near the top hold it there."""
    cos, sin, spin = states.T
    lacking = 15 * (1 - cos) - spin**2 / 2
    torque = np.where(cos > 0.9, -10 * sin - 2 * spin, lacking * np.where(spin < 0, -1, 1))
    return np.asarray(np.digitize(torque, [-1, 1]))


def pump(states: Floats) -> Ints:
    """Turn the elbow the way that it moves against the shoulder."""
    return np.where(states[:, 5] > 2 * states[:, 4], 2, 0)


def mountain_car(gaussians: int) -> Task:
    return Task("MountainCar-v0", push_along, GaussianBasis([-1.2, -0.07], [0.6, 0.07], gaussians))


_POLE, _PENDULUM = np.array([2.4, 2, 0.21, 2]), np.array([1, 1, 8])
_ACROBOT = np.array([1, 1, 6, 12])
TASKS = {
    **{f"MountainCar {n}×{n}": mountain_car(n) for n in (6, 8, 10)},
    "CartPole": Task("CartPole-v1", balance, GaussianBasis(-_POLE, _POLE, 3)),
    "Pendulum": Task("Pendulum-v1", swing_up, GaussianBasis(-_PENDULUM, _PENDULUM, 5), (-2, 0, 2)),
    "Acrobot": Task(
        "Acrobot-v1", pump, GaussianBasis(-_ACROBOT, _ACROBOT, 3, dimensions=[0, 2, 4, 5])
    ),
}
