"""The policies that results hold, which act on one observation or on a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irl_opt.errors import InputError
from irl_opt.simulation.checked import CheckedSimulator
from irl_opt.simulation.classic_control import GymnasiumSimulator
from irl_opt.simulation.simulator import Policy


class SimulatorPolicy:
    """A policy in a simulator. Call it with one observation, or with a batch of them.

    For one observation it gives one action, ready for ``env.step``: the action's index or, where a
    `GymnasiumSimulator` was given `actions`, the force. If the policy is random, the action is
    drawn. For n observations it gives n action indices, or n×A probabilities.

    Parameters
    ----------
    world : CheckedSimulator
        The simulator whose states it takes.
    batched : callable
        The policy as a function of a batch of states.
    """

    def __init__(self, world: CheckedSimulator, batched: Policy) -> None:
        self._world, self._rng = world, np.random.default_rng(0)
        self.batched: Policy = batched.batched if isinstance(batched, SimulatorPolicy) else batched

    def __call__(self, observations: ArrayLike) -> Any:
        """Give the action for one observation, or the choice for each of a batch."""
        world = self._world
        if isinstance(observations, tuple) and isinstance(observations[-1], dict):
            raise InputError("env.reset() gives (observation, info); pass the observation alone")
        given: Any = observations
        if np.shape(given) != world.example_states.shape[1:]:
            return self.batched(world.states(given, "the batch of observations"))
        (index,) = world.act(self.batched, world.states([given], "the observation"), self._rng)
        if isinstance(world.simulator, GymnasiumSimulator) and world.simulator.actions.ndim > 1:
            return world.simulator.actions[index].astype(np.float32)
        return int(index)

    def __repr__(self) -> str:
        return f"SimulatorPolicy({self._world.n_actions} actions)"
