"""The simulator protocol, and a finite MDP that follows it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from irl_opt.errors import InputError
from irl_opt.model.logs.sampling import Lottery
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Ints, Mask
from irl_opt.types import FeaturesLike, PolicyLike

States: TypeAlias = NDArray[Any]
"""A batch of states, one to a row."""
Policy: TypeAlias = Callable[[States], Any]
"""From n states to n action indices, or to n×A probabilities."""
SimulatorPolicyLike: TypeAlias = "Policy | PolicyLike"
"""A function of states. For a finite MDP, also any `PolicyLike`."""
SimulatorFeaturesLike: TypeAlias = "Callable[[States], ArrayLike] | FeaturesLike"
"""A function from n states to an n×k array. For a finite MDP, also any `FeaturesLike`."""


class Simulator(Protocol):
    """What a simulator must offer. Any object with these members is one.

    It works on batches of states. All its randomness comes from `rng`, and a state holds all that
    the future depends on. It may also have a `discount`, the corners `low` and `high` of a box that
    holds its states, and ``allowed(states)``, which gives an n×A mask.
    """

    @property
    def n_actions(self) -> int:
        """The number of actions, which are numbered from 0."""

    def start(self, n: int, rng: Generator) -> States:
        """Draw the first states of some episodes.

        Parameters
        ----------
        n : int
            How many.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        numpy.ndarray
            The states, one to a row.
        """

    def step(self, states: States, actions: Ints, rng: Generator) -> tuple[States, Mask]:
        """Take one action in each of a batch of states.

        Parameters
        ----------
        states : numpy.ndarray
            n states, one to a row.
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


SimulatorLike: TypeAlias = Simulator | MDP
"""A simulator, or a finite MDP to be run as one."""


class MDPSimulator:
    """A finite MDP as a `Simulator`, whose states are indices.

    Parameters
    ----------
    mdp : MDP
        The model to draw from.

    Raises
    ------
    InputError
        If every state is terminal.
    """

    def __init__(self, mdp: MDP) -> None:
        if as_mdp(mdp, "MDPSimulator").terminal.all():
            raise InputError("every state of the MDP is terminal, so there is nothing to simulate")
        self.mdp, self.n_actions, self.discount = mdp, mdp.n_actions, mdp.discount
        self.low, self.high = 0, mdp.n_states - 1
        self._moves = Lottery(mdp.matrix)

    def start(self, n: int, rng: Generator) -> Ints:
        """Draw states from the MDP's start distribution.

        Parameters
        ----------
        n : int
            How many.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        numpy.ndarray of int
            Their indices.
        """
        return rng.choice(self.mdp.n_states, n, p=self.mdp.start)

    def step(self, states: Ints, actions: Ints, rng: Generator) -> tuple[Ints, Mask]:
        """Take one action in each of a batch of states. A terminal state stays as it is.

        Parameters
        ----------
        states, actions : numpy.ndarray of int
            n indices each.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        next_states
            numpy.ndarray of int
        terminal
            numpy.ndarray of bool
        """
        drawn = self._moves.draw(states * self.n_actions + actions, rng)
        reached = np.where(self.mdp.terminal[states], states, drawn)
        return reached, self.mdp.terminal[reached]

    def allowed(self, states: Ints) -> Mask:
        """Say which actions may be taken in each of a batch of states.

        Parameters
        ----------
        states : numpy.ndarray of int
            n indices.

        Returns
        -------
        numpy.ndarray of bool
            n×A. In a terminal state every action is allowed, and changes nothing.
        """
        return self.mdp.allowed[states] | self.mdp.terminal[states, None]
