"""Gymnasium's classic-control environments as simulators."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Floats, Ints, Mask, floats
from irl_opt.simulation.physics import BATCHED_STEPS, from_angles, to_angles
from irl_opt.types import GymnasiumEnv

SUPPORTED = "MountainCar, MountainCarContinuous, CartPole, Acrobot and Pendulum"


class GymnasiumSimulator:
    """One of Gymnasium's classic-control environments as a `Simulator`.

    Its observations are the states, and its time limit ends no episode. It steps in batches, except
    for a subclass of the environment, whose own `step` is called for one state at a time.

    Parameters
    ----------
    env : GymnasiumEnv
        MountainCar, MountainCarContinuous, CartPole, Acrobot or Pendulum, from ``gymnasium.make``.
        It is left unchanged.
    actions : ArrayLike, optional
        The forces to choose among, for an environment whose actions are continuous.

    Attributes
    ----------
    actions : numpy.ndarray
        For each action index, what the environment's `step` takes.
    angles : int
        How many angles an observation begins with, each as its cosine and its sine.
    episode_steps : int
        The environment's time limit, or 0. A policy is judged beside the expert's over so many
        steps.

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
        name = family[0].__name__
        # A subclass may have its own physics, which only its own step knows.
        self._step = BATCHED_STEPS.get(name, _step_each) if type(inner) is family[0] else _step_each
        self.angles = {"AcrobotEnv": 2, "PendulumEnv": 1}.get(name, 0)
        self.episode_steps = getattr(getattr(env, "spec", None), "max_episode_steps", None) or 0
        space, seen = self._env.action_space, self._env.observation_space
        if hasattr(space, "n") != (actions is None):
            raise InputError(
                "actions= lists the forces to choose among, such as [-1, 0, 1]. An environment "
                f"with continuous actions needs it and no other takes it; this one has {space}"
            )
        self.actions: NDArray[Any] = (
            np.arange(space.n) if actions is None else floats(actions, "actions")[..., None]
        )
        if actions is not None and np.ndim(actions) != 1:
            raise InputError(f"actions must be a list of forces, not {actions!r}")
        self.n_actions = len(self.actions)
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
        inner = to_angles(states, self.angles)
        reached, done = self._step(self._env, inner, self.actions[actions], rng)
        return from_angles(reached, self.angles), done


def _step_each(env: Any, states: Floats, actions: Any, rng: Generator) -> tuple[Floats, Mask]:
    """Call the environment's own step, for one state at a time."""
    reached, done = np.empty(states.shape), np.empty(len(states), bool)
    env.np_random = rng
    for i, action in enumerate(actions):
        env.state, env.steps_beyond_terminated = states[i].copy(), None
        done[i] = env.step(action)[2]
        reached[i] = env.state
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
