"""The base of the results that wrap the `Solution` of their last linear program."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from irl_opt.problem import Problem
from irl_opt.runtime.results import Result
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import Certificate


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """Weights from a linear program that does not require the expert to be optimal.

    Attributes
    ----------
    solution : Solution
        The checked answer of that program.
    """

    solution: Solution

    @property
    def weights(self) -> pd.Series[float]:
        """The weight of each feature, by name."""
        return self.solution.weights

    @property
    def problem(self) -> Problem:
        """The linear program that gave the weights."""
        problem: Problem = self.solution.problem
        return problem

    @property
    def solver(self) -> str:
        """The name of the solver that answered."""
        return self.solution.solver

    @property
    def certificate(self) -> Certificate:
        """The check of the program's optimum. It says nothing of the policy."""
        return self.solution.certificate

    def to_frame(self) -> pd.DataFrame:
        """Give the reward as a table.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state[,action],reward`` or, for a simulator, ``name,weight``.
        """
        return self.solution.to_frame()

    def _repr_table(self) -> pd.DataFrame:
        return self.weights.reset_index()
