"""An expert in a model or a simulator, against which other policies are tried.

A policy is run from the expert's own first states and over the steps that its episodes show (see
`Exposure`). Otherwise a cut-off expert would lose to any policy on a positive reward.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import ROLLOUT_TOL

Planner = Callable[[Any], Any]
"""From a reward to a policy: arrays for an MDP, and functions of states for a simulator."""
RESAMPLES = 20
"""The largest of so many resampled errors is about their 95th percentile."""


@dataclass(frozen=True, eq=False)
class Totals:
    """What a policy does in an episode. Row 0 is the mean, and any other row a resampled mean."""

    features: Floats
    """The discounted total of each feature."""
    length: Floats
    ended: Floats
    """The share of the episodes that reach a terminal state."""
    coordinates: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    """In a simulator, the mean of each coordinate of the state over the discounted steps."""
    spreads: Floats = field(default_factory=lambda: np.zeros(0))
    """Their standard deviations."""

    @property
    def mu(self) -> Floats:
        """The feature expectations."""
        return np.asarray(self.features[0])

    @property
    def outcome(self) -> tuple[float, float]:
        """The share of the episodes that end, and their mean length."""
        return float(self.ended[0]), float(self.length[0])


def resampled(counts: Floats) -> Floats:
    """Each episode's share of all, and in further rows its share of a random half.

    The mean of a half differs from the whole's by as much as the whole's does from the truth. An
    episode that stands for several moves by the square root of their number.
    """
    signs = np.tile(np.resize([1.0, -1.0], len(counts)), (RESAMPLES, 1))
    signs = np.random.default_rng(0).permuted(signs, axis=1)
    weights = np.vstack([counts, counts * (1 + signs / np.sqrt(np.maximum(counts, 1)))])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def as_planner(planner: Any) -> Planner | None:
    """The user's planner, or None for the default one."""
    if planner is not None and not callable(planner):
        raise InputError(f"a planner is a function from a reward to a policy, not {planner!r}")
    return planner  # type: ignore[no-any-return]


class Trial(ABC):
    """An expert, with the means to plan other policies and to run them as the expert ran."""

    names: Labels
    expert: Totals
    episodes: int | None
    """How many demonstrations there are. None if the expert is a policy."""
    random: Any
    """The policy that takes each allowed action with the same probability."""
    steps: int
    """The most steps in a fresh run."""
    unseen = 0.0
    """The share of discounted time that comes after the longest demonstration was cut off."""
    horizon: float
    """The discounted number of steps in a run that does not end."""
    plans_exactly = False

    @property
    @abstractmethod
    def sizes(self) -> Floats:
        """The size of each feature."""

    @abstractmethod
    def plan(self, weights: Floats) -> Any:
        """The planner's policy for the reward with these weights."""

    @abstractmethod
    def run(self, policy: Any) -> Totals:
        """What a policy does from the expert's starts. The same policy gives the same totals."""

    @abstractmethod
    def run_afresh(self, policy: Any) -> Totals:
        """What a policy does from the world's own starts, with random numbers not used before."""

    def expert_afresh(self) -> Totals:
        """What `run_afresh` is compared with."""
        return self.expert

    @cached_property
    def baseline(self) -> Totals:
        """What the random policy does from the expert's starts."""
        return self.run(self.random)

    @property
    def units(self) -> Floats:
        """Differences in μ divided by these are shares of the horizon, whatever the scales."""
        return self.sizes * self.horizon

    def distance(self, differences: Floats) -> Floats:
        """The most that they change the value per step, under any reward with r_max = 1."""
        return np.asarray(np.abs(self.rounded(differences)) @ (1 / self.units))

    def rounded(self, differences: Floats) -> Floats:
        """Differences in μ, with zeros for those that are rounding errors."""
        return np.where(np.abs(differences) < ROLLOUT_TOL * self.units, 0.0, differences)
