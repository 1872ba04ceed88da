"""The equations of Gymnasium's classic-control environments, for a batch of states at once.

Each function reads its constants from the user's environment. It takes states in which an angle
is one coordinate, and the action index or the force for each. It gives the next states, and which
of them are terminal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from irl_opt.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class MountainCar:
    """Gymnasium's mountain car, stepped in batches.

    A state is (position, velocity), and the actions push left, not at all and right. It starts
    anywhere short of the goal. The names and defaults of the fields are Gymnasium's.
    """

    min_position: float = -1.2
    max_position: float = 0.6
    max_speed: float = 0.07
    goal_position: float = 0.5
    goal_velocity: float = 0.0
    force: float = 0.001
    gravity: float = 0.0025
    n_actions = 3

    @property
    def low(self) -> Floats:
        """The least position and velocity."""
        return np.array([self.min_position, -self.max_speed])

    @property
    def high(self) -> Floats:
        """The greatest position and velocity."""
        return np.array([self.max_position, self.max_speed])

    def start(self, n: int, rng: Generator) -> Floats:
        """Draw n states uniformly, short of the goal."""
        farthest = min(self.goal_position, self.max_position)
        return rng.uniform(self.low, [farthest, self.max_speed], (n, 2))

    def step(self, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
        """Give the next states, and which of them have reached the goal."""
        position, velocity = states.T
        velocity = velocity + ((actions - 1) * self.force - np.cos(3 * position) * self.gravity)
        velocity = velocity.clip(-self.max_speed, self.max_speed)
        position = (position + velocity).clip(self.min_position, self.max_position)
        velocity[(position == self.min_position) & (velocity < 0)] = 0.0
        done = (position >= self.goal_position) & (velocity >= self.goal_velocity)
        return np.column_stack([position, velocity]), done


def _car(env: Any, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
    car = MountainCar(*(getattr(env, field.name) for field in fields(MountainCar)))
    return car.step(states, actions, rng)


def _continuous_car(env: Any, states: Floats, forces: Any, rng: Generator) -> tuple[Floats, Mask]:
    track = (getattr(env, field.name) for field in fields(MountainCar)[:-2])
    pushes = forces[:, 0].clip(env.min_action, env.max_action)
    return replace(MountainCar(*track), force=env.power).step(states, pushes + 1, rng)


def _cart_pole(env: Any, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
    _, speed, angle, spin = states.T
    sin, cos, lever = np.sin(angle), np.cos(angle), env.polemass_length / env.total_mass
    push = (2 * actions - 1) * (env.force_mag / env.total_mass) + lever * spin**2 * sin
    inertia = env.length * (4 / 3 - env.masspole / env.total_mass * cos**2)
    turning = (env.gravity * sin - push * cos) / inertia
    rates = np.column_stack([speed, push - lever * turning * cos, spin, turning])
    if env.kinematics_integrator != "euler":  # Semi-implicit: positions move at the new speeds.
        rates[:, ::2] += env.tau * rates[:, 1::2]
    reached = states + env.tau * rates
    outside = np.abs(reached[:, ::2]) > (env.x_threshold, env.theta_threshold_radians)
    return reached, outside[:, 0] | outside[:, 1]


def _pendulum(env: Any, states: Floats, forces: Any, rng: Generator) -> tuple[Floats, Mask]:
    angle, spin = states.T
    torque = forces[:, 0].clip(-env.max_torque, env.max_torque)
    turning = 1.5 * env.g / env.l * np.sin(angle) + 3 * torque / (env.m * env.l**2)
    spin = (spin + env.dt * turning).clip(-env.max_speed, env.max_speed)
    return np.column_stack([angle + env.dt * spin, spin]), np.zeros(len(states), bool)


def _acrobot(env: Any, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
    torque = np.asarray(env.AVAIL_TORQUE, float)[actions]
    if env.torque_noise_max > 0:
        torque += rng.uniform(-env.torque_noise_max, env.torque_noise_max, len(torque))
    # One Runge-Kutta step of the environment's own equations of motion, which take arrays.
    rate, total = np.zeros((2, *states.T.shape))
    for ahead, weight in ((0, 1), (0.5, 2), (0.5, 2), (1, 1)):
        rate = np.array(env._dsdt([*(states.T + ahead * env.dt * rate), torque])[:4])
        total += weight * rate
    limits = np.array([np.inf, np.inf, env.MAX_VEL_1, env.MAX_VEL_2])
    reached = (states + env.dt / 6 * total.T).clip(-limits, limits)
    return reached, -np.cos(reached[:, 0]) - np.cos(reached[:, 0] + reached[:, 1]) > 1


BATCHED_STEPS: dict[str, Callable[[Any, Floats, Any, Generator], tuple[Floats, Mask]]] = {
    "MountainCarEnv": _car,
    "Continuous_MountainCarEnv": _continuous_car,
    "CartPoleEnv": _cart_pole,
    "PendulumEnv": _pendulum,
    "AcrobotEnv": _acrobot,
}
"""By the name of the environment's class."""


def to_angles(states: Floats, angles: int) -> Floats:
    """Replace each of the first so many pairs (cosine, sine) by its angle."""
    if not angles:
        return states
    cut = 2 * angles
    return np.hstack([np.arctan2(states[:, 1:cut:2], states[:, 0:cut:2]), states[:, cut:]])


def from_angles(states: Floats, angles: int) -> Floats:
    """Replace each of the first so many coordinates by its cosine and its sine."""
    if not angles:
        return states
    circles = [wave(angle) for angle in states.T[:angles] for wave in (np.cos, np.sin)]
    return np.column_stack([*circles, states[:, angles:]])
