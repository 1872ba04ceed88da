"""The form that all margin terms have: a sum over groups of deviations.

Σ_groups f(least margin in the group),    f(t) = min(t, penalty·t, cap)
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_opt.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Least:
    """A margin term over some deviations of one source. `groups` has each one's group, in order."""

    deviations: Ints
    groups: Ints
    penalty: float = 1.0
    cap: float = np.inf
    divisors: Floats | float = 1.0
    """What each margin is divided by, so that a tiny or a huge one counts like the others."""

    @cached_property
    def starts(self) -> Ints:
        """The position of each group's first member."""
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    @cached_property
    def member_of(self) -> Ints:
        """For each deviation its group, counted from 0."""
        return np.asarray(np.cumsum(np.diff(self.groups, prepend=-1) != 0) - 1)

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return len(self.starts)

    def members(self, margins: Floats) -> Floats:
        """One value for each member, from one for each of the source's deviations."""
        return margins[self.deviations] / self.divisors

    def minima(self, values: Floats) -> Floats:
        """The least in each group, of one value per member."""
        return np.minimum.reduceat(values, self.starts) if self.n_groups else values

    def argmins(self, values: Floats) -> Ints:
        """For each group, the first member that has its least value."""
        lowest = np.flatnonzero(values == self.minima(values)[self.member_of])
        return lowest[np.flatnonzero(np.diff(self.member_of[lowest], prepend=-1))]

    def tangent(self, t: Floats) -> tuple[Floats, Floats]:
        """The slope and the intercept of f at each t."""
        capped = t > self.cap
        slope = np.where(capped, 0.0, np.where(t < 0, self.penalty, 1.0))
        return slope, np.where(capped, self.cap, 0.0)

    def total(self, margins: Floats) -> float:
        """The term's value, from the margins of all the source's deviations."""
        t = self.minima(self.members(margins))
        slope, intercept = self.tangent(t)
        return float(np.sum(slope * t + intercept))
