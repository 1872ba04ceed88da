"""The result of `recover`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from irl_opt.algorithms.inference.uncertainty import Inference
from irl_opt.algorithms.recover.uncertainty import ConsistentRewards
from irl_opt.lp.registry import SolverLike
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.call import current_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.solving.ranges import Ranges
from irl_opt.solving.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Solution, Inference):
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
        As given. Otherwise it bounds nothing, and is 1 or the largest contribution if that is more.
    consistent : Problem
        `Optimal()` and the side constraints alone: all the rewards that explain the policy.
    """

    choose: Literal["center", "sparse"]
    l1: float | None
    critical_l1: float
    floor: float
    r_max: float
    consistent: Problem
    _given_r_max: float | None
    _solver: SolverLike = field(default_factory=lambda: current_call().solver)

    @property
    def policy(self) -> Floats:
        """S×A: the expert's policy."""
        assert self.consistent.expert is not None
        return np.array(self.consistent.expert.policy)

    @cached_property
    def uncertainty(self) -> ConsistentRewards:
        """The rewards that explain the policy, as `predict` and `improve` read them."""
        return ConsistentRewards(
            self._solver, self.consistent, self.point, self.features, self.policy, self._given_r_max
        )

    @property
    def held(self) -> Hashable | None:
        """The weight that `ranges` holds at its value, or None if side constraints set the scale.

        It is the one that contributes most.
        """
        with self.uncertainty.call():
            return self.uncertainty.held

    @property
    def at_scale(self) -> Problem:
        """The rewards that explain the policy and have the scale of this one."""
        with self.uncertainty.call():
            return self.uncertainty.at_scale

    def ranges(
        self,
        *,
        solver: SolverLike = "auto",
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> Ranges:
        """Find how far each weight could lie, among all the rewards that explain the policy.

        Every multiple of a reward explains it too, so the weight `held` keeps its value.

        Parameters
        ----------
        solver : str or Backend, optional
            By default the one that `recover` was given.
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
        with self.uncertainty.call(solver, time_limit, progress):
            return self.uncertainty.at_scale.ranges(progress=progress)
