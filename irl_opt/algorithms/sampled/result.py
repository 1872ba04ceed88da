"""A reward that was fitted to estimated margins, and what can be claimed for it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.arrays import Floats
from irl_opt.builder.problem import Problem
from irl_opt.builder.solution import Solution
from irl_opt.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from irl_opt.reports.outputs import Outputs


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

    @property
    def objective(self) -> float:
        return self.solution.objective

    @property
    def solver(self) -> str:
        return self.solution.solver

    def reward_at(self, states: Any) -> Floats:
        """The reward in each of a batch of states."""
        return self._reward_at(states, self.solution.point.weights)

    def to_frame(self) -> pd.DataFrame:
        """The table `name,weight` or, from trajectories in an MDP, `state[,action],reward`."""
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
