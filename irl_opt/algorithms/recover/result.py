"""The result of `recover`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.inference.uncertainty import Inference
from irl_opt.algorithms.recover.exceptions import exceptions_table
from irl_opt.algorithms.recover.partial import ClosedRewards, SearchedRewards
from irl_opt.algorithms.recover.uncertainty import ConsistentRewards
from irl_opt.language.expert import Expert
from irl_opt.lp.registry import SolverLike
from irl_opt.model.policy import policy_of
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.scale import SCALE_GAP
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
        λ₀, from which the sparse answer is zero. NaN for a centre that a search found.
    floor : float
        The least margin that was required of every deviation that can have one.
    r_max : float
        As given. Otherwise it bounds nothing, and is 1 or the largest contribution if that is more.
    consistent : Problem
        `Optimal()` and the side constraints alone: all the rewards that explain the decisions,
        apart from the exceptions. It can be solved only if those decisions are closed.
    counts : numpy.ndarray
        S×A: how often each action was seen, exceptions included. For a policy, its probabilities.
    set_aside : numpy.ndarray
        S×A: the mask of the `exceptions`.
    """

    choose: Literal["center", "sparse"]
    l1: float | None
    critical_l1: float
    floor: float
    r_max: float
    consistent: Problem
    counts: Floats
    set_aside: Mask
    _given_r_max: float | None
    _solver: SolverLike = field(default_factory=lambda: current_call().solver)

    @property
    def policy(self) -> Floats:
        """S×A: the expert's policy, with the best actions where none was seen or it was set aside.

        Where several are best, it takes all alike.
        """
        expert = self._expert
        if expert.evidence.whole:
            return np.array(expert.policy)
        judged = self.point.judgement(expert)
        # Far inside the check's tolerance, so that the mixture passes the check too.
        best = judged.advantages >= -judged.tolerances / SCALE_GAP
        counts = np.where(expert.evidence.unseen[:, None], best, expert.policy)
        return policy_of(expert.mdp, counts)

    @property
    def observed(self) -> Mask:
        """The states in which a decision was seen, whether or not it was set aside."""
        return np.asarray(self.counts.any(axis=1))

    @property
    def exceptions(self) -> pd.DataFrame:
        """The decisions that were set aside: the shortest list found, not the shortest possible.

        The columns are `state`, `action`, `count`, the `better` action, and the `loss` against it
        each time, in the reward's units. The largest total loss comes first.
        """
        judged = self.point.judgement(self._expert)
        return exceptions_table(self.counts, self.set_aside, judged)

    def _headline(self) -> str:
        seen, n = int(self.observed.sum()), int((~self.mdp.terminal).sum())
        notes = f", observed {seen:,} of {n:,} states" if seen < n else ""
        notes += f", exceptions={self.set_aside.sum():,}" if self.set_aside.any() else ""
        return f"{super()._headline()[:-1]}{notes})"

    @property
    def _expert(self) -> Expert:
        assert self.consistent.expert is not None
        return self.consistent.expert

    @cached_property
    def uncertainty(self) -> ConsistentRewards:
        """The rewards that explain the policy, as `predict` and `improve` read them."""
        evidence = self._expert.evidence
        kind = ClosedRewards if evidence.closed else SearchedRewards
        return (ConsistentRewards if evidence.whole else kind)(
            self._solver,
            self.consistent,
            self.point,
            self.features,
            self.policy,
            self._given_r_max,
            bool(self.set_aside.any()),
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
            `r_max` does not limit them, so an end may be infinite. They are `exact` unless
            there are exceptions, or the decisions lead to states that were not observed.

        Raises
        ------
        SolverError
            If an end could not be verified in time.
        """
        with self.uncertainty.call(solver, time_limit, progress):
            found = self.uncertainty.ranges(self)
        if not self.set_aside.any():
            return found
        note = "They take the exceptions to be the wrong decisions, which a search chose."
        return replace(found, notes=(*found.notes, note), exact=False)
