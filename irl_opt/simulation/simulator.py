"""The simulator protocol, and a finite MDP that follows it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from irl_opt.arrays import Ints, Mask
from irl_opt.errors import InputError
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.sampling import Lottery

States: TypeAlias = NDArray[Any]
Policy: TypeAlias = Callable[[States], Any]
"""From n states to n action indices, or to n×A probabilities."""


class Simulator(Protocol):
    """All its randomness comes from `rng`, and a state holds all that the future depends on.

    It may also have a `discount`, the corners `low` and `high` of a box that holds its states,
    and `allowed(states)`, which gives an n×A mask.
    """

    @property
    def n_actions(self) -> int: ...

    def start(self, n: int, rng: Generator) -> States:
        """n first states."""

    def step(self, states: States, actions: Ints, rng: Generator) -> tuple[States, Mask]:
        """The next states, and which are terminal. A terminal state's reward is collected once."""


class MDPSimulator:
    """A finite MDP as a simulator, whose states are indices."""

    def __init__(self, mdp: MDP) -> None:
        if as_mdp(mdp, "MDPSimulator").terminal.all():
            raise InputError("every state of the MDP is terminal, so there is nothing to simulate")
        self.mdp, self.n_actions, self.discount = mdp, mdp.n_actions, mdp.discount
        self.low, self.high = 0, mdp.n_states - 1
        self._moves = Lottery(mdp.matrix)

    def start(self, n: int, rng: Generator) -> Ints:
        return rng.choice(self.mdp.n_states, n, p=self.mdp.start)

    def step(self, states: Ints, actions: Ints, rng: Generator) -> tuple[Ints, Mask]:
        drawn = self._moves.draw(states * self.n_actions + actions, rng)
        reached = np.where(self.mdp.terminal[states], states, drawn)
        return reached, self.mdp.terminal[reached]

    def allowed(self, states: Ints) -> Mask:
        """In a terminal state every action is, and changes nothing."""
        return self.mdp.allowed[states] | self.mdp.terminal[states, None]
