"""A reward that was fitted to estimated margins, and what can be claimed for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from irl_opt.algorithms.inference.estimate import Estimate
from irl_opt.algorithms.sampled.behaviour import Behaviour
from irl_opt.algorithms.sampled.loop import Search
from irl_opt.algorithms.sampled.program import Fitted
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.simulation.policy import SimulatorPolicy


@dataclass(frozen=True)
class Agreement:
    """How often the expert's action is best under the reward, in states that the LP never saw.

    Attributes
    ----------
    share : float
        The share of held-out states in which it is best.
    tied : float
        The part of `share` in which another action is as good.
    draws : int
        The number of independent states, or episodes, behind it.
    """

    share: float
    tied: float
    draws: int

    @property
    def standard_error(self) -> float:
        """Agresti and Coull's standard error, which is not zero at a share of 0 or 1."""
        return float(np.sqrt(self._center * (1 - self._center) / (self.draws + 4)))

    @property
    def interval(self) -> tuple[float, float]:
        """A confidence interval of about 95% for the share."""
        half_width = 2 * self.standard_error
        return max(self._center - half_width, 0.0), min(self._center + half_width, 1.0)

    @property
    def _center(self) -> float:
        return (self.share * self.draws + 2) / (self.draws + 4)


@dataclass(frozen=True, eq=False, repr=False)
class SampledRecovery(Estimate):
    """A reward that was fitted to estimated margins.

    Its plot shows it where states have one or two coordinates, and else the largest weights.

    Attributes
    ----------
    agreement : Agreement or None
        How well it explains the held-out states. None where nothing was held out.
    undetermined : tuple[Hashable, ...]
        The features that entered no margin. Their weights are 0 for want of evidence.
    sizes : numpy.ndarray
        The size of each feature: `r_max` bounds weight × size.
    mdp : MDP or None
        None for a simulator.
    policy : SimulatorPolicy or numpy.ndarray or None
        The planner's policy for this reward: for an MDP an array, and for a simulator a function of
        one observation or of a batch. None where there was no planner.
    round : int
        The number of the round that gave the reward, from 1.
    history : pandas.DataFrame
        For each `round` the LP's `objective`, and of its policy the `distance`, the `advantage`,
        the share of episodes that `ended` and their mean `length`. The advantage is what that
        policy earns over the expert under that round's reward, and the distance is a share of the
        random policy's.
    converged : bool
        Whether the loop reached its goal, to within `epsilon`.
    stop_reason : str
        Why the loop ended, in words.
    """

    agreement: Agreement | None
    undetermined: tuple[Hashable, ...]
    sizes: Floats
    mdp: MDP | None
    policy: SimulatorPolicy | NDArray[Any] | None
    round: int
    history: pd.DataFrame
    converged: bool
    stop_reason: str
    _search: Search | None
    _reward_at: Callable[[Any, Floats], Floats]

    @property
    def behaviour(self) -> Behaviour | None:
        """`policy` beside the expert, from runs made at first use. None without a planner."""
        return None if self._search is None else self._search.behaviour

    @property
    def objective(self) -> float:
        """The optimal value of the linear program."""
        return self.solution.objective

    @property
    def reward(self) -> Floats | Callable[[ArrayLike], Floats]:
        """The reward: an array for an MDP, and a function of states for a simulator."""
        return self.reward_at(np.arange(self.mdp.n_states)) if self.mdp else self.reward_at

    def reward_at(self, states: ArrayLike) -> Floats:
        """Evaluate the reward in a batch of states.

        Parameters
        ----------
        states : ArrayLike
            One state to a row.

        Returns
        -------
        numpy.ndarray
            The reward in each.

        Raises
        ------
        InputError
            If they are not states of the simulator.
        """
        return self._reward_at(states, np.asarray(self.weights, float))

    def _headline(self) -> str:
        tested = "not tested" if self.behaviour is None else f"its policy is {self.behaviour}"
        return f"{type(self).__name__}({len(self.sizes)} weights: {tested})"


def loop_fields(search: Search, programs: list[Fitted]) -> dict[str, Any]:
    """The fields of a `SampledRecovery` that come from its loop, given each round's LP."""
    history, fitted = search.history(), programs[search.best]
    history.insert(1, "objective", [x.solution.objective for x in programs[: len(history)]])
    return vars(fitted) | {
        "policy": search.rounds[search.best].policy,
        "round": search.best + 1,
        "history": history,
        "converged": search.converged,
        "stop_reason": search.stop_reason,
        "_search": search,
    }
