"""Gymnasium's classic-control environments as simulators."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Floats, Ints, Mask, floats
from irl_opt.types import GymnasiumEnv

SUPPORTED = "MountainCar, MountainCarContinuous, CartPole, Acrobot and Pendulum"
POLES_AT_ONCE = 1024
POLE_PHYSICS = (
    *("gravity", "masscart", "masspole", "total_mass", "length", "polemass_length", "force_mag"),
    *("tau", "kinematics_integrator", "theta_threshold_radians", "x_threshold"),
)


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


class GymnasiumSimulator:
    """One of Gymnasium's classic-control environments as a `Simulator`.

    Its observations are the states, and its time limit does not apply. MountainCar and CartPole
    step in batches, the others one state at a time.

    Parameters
    ----------
    env : GymnasiumEnv
        MountainCar, MountainCarContinuous, CartPole, Acrobot or Pendulum, from ``gymnasium.make``.
        It is left unchanged.
    actions : ArrayLike, optional
        The forces to choose among, for an environment whose actions are continuous.

    Raises
    ------
    InputError
        If the environment is another, a wrapper could change its observations or actions, or
        `actions` does not suit it.
    """

    def __init__(self, env: GymnasiumEnv, *, actions: ArrayLike | None = None) -> None:
        inner: Any = getattr(env, "unwrapped", None)
        family = [kind for kind in type(inner).__mro__ if ".classic_control." in kind.__module__]
        if not family or hasattr(inner, "num_envs"):
            raise InputError(
                f"{env} is not one of gymnasium.make's {SUPPORTED}; for a tabular environment "
                "use from_gymnasium, and for any other write a simulator"
            )
        _check_wrappers(env)
        self._env: Any = copy(inner)
        self._env.render_mode = None
        self._name = family[0].__name__
        # A subclass may have its own physics, which only its own step knows.
        self._batched = self._name if type(inner) is family[0] else None
        self._angles = {"AcrobotEnv": 2, "PendulumEnv": 1}.get(self._name, 0)
        space, seen = self._env.action_space, self._env.observation_space
        if hasattr(space, "n") != (actions is None):
            raise InputError(
                "actions= lists the forces to choose among, such as [-1, 0, 1]. An environment "
                f"with continuous actions needs it and no other takes it; this one has {space}"
            )
        self._actions = range(space.n) if actions is None else floats(actions, "actions")[..., None]
        if actions is not None and np.ndim(actions) != 1:
            raise InputError(f"actions must be a list of forces, not {actions!r}")
        self.n_actions = len(self._actions)
        if seen.is_bounded():
            self.low, self.high = seen.low.astype(float), seen.high.astype(float)

    def start(self, n: int, rng: Generator) -> Floats:
        """Reset the environment n times.

        Parameters
        ----------
        n : int
            How many states to draw.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        numpy.ndarray
            The first observations, one to a row.
        """
        self._env.np_random = rng
        return np.array([self._env.reset()[0] for _ in range(n)], float)

    def step(self, states: Floats, actions: Ints, rng: Generator) -> tuple[Floats, Mask]:
        """Take one action in each of a batch of states.

        Parameters
        ----------
        states : numpy.ndarray
            n observations, one to a row.
        actions : numpy.ndarray of int
            The index of the action to take in each.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        next_states
            numpy.ndarray
        terminal
            numpy.ndarray of bool
        """
        env = self._env
        if self._batched == "MountainCarEnv":
            car = MountainCar(*(getattr(env, field.name) for field in fields(MountainCar)))
            return car.step(states, actions, rng)
        if self._batched == "CartPoleEnv":
            return self._step_poles(states, actions)
        # An angle is observed as its cosine and its sine.
        cut = 2 * self._angles
        angles = np.arctan2(states[:, 1:cut:2], states[:, 0:cut:2])
        inner, done = np.hstack([angles, states[:, cut:]]), np.empty(len(states), bool)
        env.np_random = rng
        for i, action in enumerate(actions.tolist()):
            env.state, env.steps_beyond_terminated = inner[i].copy(), None
            done[i] = env.step(self._actions[action])[2]
            inner[i] = env.state
        angles = inner[:, : self._angles]
        circles = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(states), cut)
        return np.hstack([circles, inner[:, self._angles :]]), done

    @cached_property
    def _poles(self) -> Any:
        """Gymnasium's own batch of cart poles, with the physics of the user's environment."""
        from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

        poles = CartPoleVectorEnv(POLES_AT_ONCE)
        for name in POLE_PHYSICS:
            setattr(poles, name, getattr(self._env, name))
        return poles

    def _step_poles(self, states: Floats, actions: Ints) -> tuple[Floats, Mask]:
        poles, n = self._poles, len(states)
        reached, done = np.empty(states.shape), np.empty(n, bool)
        for first in range(0, n, POLES_AT_ONCE):
            # The last batch is filled up with copies of the last state.
            rows = np.arange(first, first + POLES_AT_ONCE).clip(max=n - 1)
            poles.reset(seed=0)
            poles.state = states[rows].T
            done[rows] = poles.step(actions[rows])[2]
            reached[rows] = poles.state.T
        return reached, done


def _check_wrappers(env: Any) -> None:
    """We step the bare environment, so a wrapper that changes what it does would be ignored."""
    harmless = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Record", "Render", "Human")
    while env is not env.unwrapped:
        if not (name := type(env).__name__).startswith(harmless) and "Reward" not in name:
            raise InputError(
                f"the wrapper {name} cannot be applied to a state of our choosing; pass the "
                "environment without it, and transform states in the policy and the features"
            )
        env = env.env
