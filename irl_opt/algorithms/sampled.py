"""What the two methods for sampled margins share: their LP, and what their results can claim.

    maximise  Σ_groups p(least margin in the group),    p(x) = min(x, penalty · x)

There is no constraint that the expert be optimal, since the true reward may lie outside the
features' span. The duals certify the LP's optimum; nothing certifies the expert's optimality.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.arrays import Floats, Ints, number
from irl_opt.builder.constraint import Constraint
from irl_opt.builder.expert import Samples
from irl_opt.builder.expressions import Expression
from irl_opt.builder.problem import Problem
from irl_opt.builder.routes import routes
from irl_opt.builder.solution import Solution
from irl_opt.builder.solving import solve
from irl_opt.builder.terms import L1, Box, SoftMargin
from irl_opt.files import PathLike
from irl_opt.lp.registry import SolverLike
from irl_opt.lp.session import Deadline
from irl_opt.model.labels import Labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from irl_opt.reports.outputs import Outputs

PULL = 1e-3


@dataclass(frozen=True)
class Agreement:
    """How often the expert's action is best under the reward, in states that the LP never saw."""

    share: float
    tied: float
    """The part of `share` in which another action is as good."""
    draws: int
    """The independent states, or episodes, behind it."""

    @property
    def standard_error(self) -> float:
        """Agresti and Coull's, which does not fall to zero at a share of 0 or 1."""
        return float(np.sqrt(self._center * (1 - self._center) / (self.draws + 4)))

    @property
    def interval(self) -> tuple[float, float]:
        """With about 95% confidence."""
        reach = 2 * self.standard_error
        return max(self._center - reach, 0.0), min(self._center + reach, 1.0)

    @property
    def _center(self) -> float:
        return (self.share * self.draws + 2) / (self.draws + 4)


class SoftProgram:
    """The LP, as far as it can be declared and checked before any margin has been sampled."""

    def __init__(
        self,
        names: Labels,
        penalty: float,
        r_max: float,
        subject_to: Constraint | Iterable[Constraint],
        solver: SolverLike,
    ) -> None:
        self._names, self._solver = names, solver
        self._penalty = SoftMargin(penalty).penalty
        self._r_max = number(r_max, "r_max", above=0)
        self._problem = Problem(features=names).subject_to(subject_to)
        next(routes(self._problem, solver, "auto"))

    def solve(
        self, margins: Floats, groups: Ints, sizes: Floats, deadline: Deadline
    ) -> tuple[Solution | None, tuple[Hashable, ...]]:
        """The answer, or None if it is no better than zero, and the weights in no margin."""
        samples = Samples(margins, groups, names=self._names)
        objective: Expression = SoftMargin(self._penalty, on=samples)
        idle = ~margins.any(axis=0)
        if idle.any():
            # A solver would leave these at a corner of the box, where they look like a finding.
            objective -= L1(scale=PULL * idle * sizes)
        limits = self._r_max / sizes
        box = Box(limits[0] if (limits == limits[0]).all() else limits)
        problem = self._problem.maximize(objective).subject_to(box)
        solution = solve(problem, routes(problem, self._solver, "auto"), deadline)
        nothing = solution.certificate.tolerance * (samples.groups[-1] + 1)
        # Side constraints that exclude zero can make the objective negative, and that is an answer.
        empty = solution.certificate.trivial or abs(solution.objective) <= nothing
        return None if empty else solution, self._names.pick(np.flatnonzero(idle))


@dataclass(frozen=True, eq=False, repr=False)
class SampledRecovery(ABC):
    """A reward that was fitted to estimated margins."""

    solution: Solution
    """Of the LP. Its certificate covers the LP's optimum, and says nothing of the policy."""
    agreement: Agreement | None
    """None where nothing was held out."""
    undetermined: tuple[Hashable, ...]
    """The features that entered no margin. Their weights are 0 for want of evidence."""
    sizes: Floats
    """The size of each feature: `r_max` bounds weight × size."""
    _reward_at: Callable[[Any, Floats], Floats]

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def weights(self) -> pd.Series[float]:
        return self.solution.weights

    def reward_at(self, states: Any) -> Floats:
        """The reward in each of a batch of states."""
        return self._reward_at(states, self.solution.point.weights)

    def to_frame(self) -> pd.DataFrame:
        """The table `name,weight`."""
        return self.solution.to_frame()

    def plot(self, path: PathLike | None = None) -> Figure:
        """The reward where states have one or two coordinates, and else the largest weights."""
        return self._outputs().plot(path)

    def save(self, path: PathLike) -> None:
        """By the suffix: the table (csv, tsv, xlsx), json, a plot (png, svg, pdf), html or md."""
        self._outputs().save(path)

    @abstractmethod
    def _outputs(self) -> Outputs: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.sizes)} weights, agreement={self.agreement})"
