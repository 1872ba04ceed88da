"""The result of `recover`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from irl_opt.language.units import bound_sizes
from irl_opt.language.variables import Weight
from irl_opt.problem import Problem
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.solving.ranges import Ranges
from irl_opt.solving.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Solution):
    """A `Solution`, with the choices that `recover` made. Its timings cover all its work.

    Attributes
    ----------
    choose : {"center", "sparse"}
        Which of the rewards that explain the policy this is.
    l1 : float or None
        λ of the sparse answer, and None for the centre.
    critical_l1 : float
        λ₀, from which the sparse answer is zero.
    floor : float
        The least margin that was required of every deviation that can have one.
    r_max : float
        As given.
    consistent : Problem
        `Optimal()` and the side constraints alone: all the rewards that explain the policy.
    """

    choose: Literal["center", "sparse"]
    l1: float | None
    critical_l1: float
    floor: float
    r_max: float
    consistent: Problem

    @cached_property
    def held(self) -> Hashable | None:
        """The weight that `ranges` holds at its value, or None if side constraints set the scale.

        It is the one that contributes most.
        """
        if bound_sizes(self.consistent) and _sets_scale(self.consistent):
            return None
        point = self.point
        return point.scope.names[np.abs(point.weights * point.scope.sizes).round(9).argmax()]

    @property
    def at_scale(self) -> Problem:
        """The rewards that explain the policy and have the scale of this one."""
        if self.held is None:
            return self.consistent
        value = self.point.weights[self.point.scope.names.position(self.held, "held")]
        return self.consistent.subject_to(Weight(self.held) == value)

    def ranges(self, *, time_limit: TimeLimit = None, progress: Progress | None = None) -> Ranges:
        """Find how far each weight could lie, among all the rewards that explain the policy.

        Every multiple of a reward explains it too, so the weight `held` keeps its value.

        Parameters
        ----------
        time_limit : float, optional
            Seconds for the whole call.
        progress : callable, optional
            Is called with a `Step` before each end.

        Returns
        -------
        Ranges
            `r_max` does not limit them, so an end may be infinite.

        Raises
        ------
        SolverError
            If an end could not be verified in time.
        """
        return self.at_scale.ranges(time_limit=time_limit, progress=progress)


def _sets_scale(problem: Problem) -> bool:
    """Whether the side constraints keep some weight away from both zero and infinity."""
    low, high = problem.ranges().to_frame().to_numpy().T
    return bool((np.isfinite(low) & np.isfinite(high) & (np.sign(low) * np.sign(high) > 0)).any())
