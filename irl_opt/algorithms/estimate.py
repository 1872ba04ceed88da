"""What the results of the methods that estimate a reward have in common."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from irl_opt.problem import Problem
from irl_opt.results import Result
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import Certificate


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """Weights that are the answer of a linear program, under which the expert may still err."""

    solution: Solution

    @property
    def weights(self) -> pd.Series[float]:
        return self.solution.weights

    @property
    def problem(self) -> Problem:
        """That linear program."""
        return self.solution.problem

    @property
    def solver(self) -> str:
        return self.solution.solver

    @property
    def certificate(self) -> Certificate:
        """It covers the program's optimum, and says nothing of the policy."""
        return self.solution.certificate

    def to_frame(self) -> pd.DataFrame:
        """The long table `state[,action],reward` or, for a simulator, `name,weight`."""
        return self.solution.to_frame()
