"""An answer that has passed its checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from irl_opt.compiler.duals import Duals
from irl_opt.errors import InputError
from irl_opt.language.expressions import Expression
from irl_opt.language.occupancy import Occupancy
from irl_opt.language.scope import Point
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.results import Result
from irl_opt.verify.certificate import Certificate

SolvedProblem: TypeAlias = Any
"""A `Problem`. That class stands above this layer, so it cannot be imported here."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """An answer that has passed its checks.

    Attributes
    ----------
    problem : Problem
        What was solved, to compare, export or embed.
    objective : float
        Recomputed from the weights, in the declared sense and units. 0 without an objective.
    solver : str
        What ran, as a name that ``solver=`` takes; "host" for an embedding.
    certificate : Certificate
        What the check found.
    timings : mapping
        Seconds to compile, transfer, solve and check, and in total.
    duals : Duals or None
        The price of each constraint. None for an embedding, whose duals belong to the host.
    point : Point
        The values of the weights and variables, which `weights`, `reward` and `value` read.
    """

    problem: SolvedProblem
    objective: float
    solver: str
    certificate: Certificate
    timings: Mapping[str, float]
    duals: Duals | None
    point: Point

    @property
    def weights(self) -> pd.Series[float]:
        """By the name of each feature or, without features, of each state."""
        names = self.point.scope.names.pandas.rename("name")
        return pd.Series(self.point.weights, names, name="weight", copy=True)

    @property
    def contributions(self) -> Floats:
        """Each weight times its feature's size, so that they compare whatever the units."""
        return self.point.weights * self.point.scope.sizes

    @property
    def margin_sizes(self) -> Floats:
        """As `Problem.margin_sizes`, in the units in which this answer was checked."""
        source = self.point.scope.source(None)
        return source.at_deviations(self.point.sizes(source).net)

    @property
    def features(self) -> Features:
        """The features, and through them the MDP, on which `reward` is given."""
        if self.point.scope.features is None:
            raise InputError("this problem has no reward on an MDP; see .weights and .value()")
        return self.point.scope.features

    @property
    def reward(self) -> Floats:
        """Of shape S, or S×A for state-action features."""
        return self.point.reward(self.features)

    @property
    def plans(self) -> list[Occupancy]:
        """The occupancies of a problem that has no weights, one for each MDP."""
        found = {x.mdp: x for x in self.problem.leaves() if isinstance(x, Occupancy)}
        return [] if self.point.scope.names else list(found.values())

    def value(self, expression: Expression) -> Any:
        """Compute any expression at this answer.

        Parameters
        ----------
        expression : Expression
            Such as ``Margin()``. It need not be part of the problem.

        Returns
        -------
        float or numpy.ndarray
            An array for a vector.

        Raises
        ------
        InputError
            If it names a weight or a variable that the problem does not have.
        """
        if not isinstance(expression, Expression):
            raise InputError(f"value() takes an expression such as Margin(), not {expression!r}")
        values = expression.value(self.point)
        return float(values[0]) if len(values) == 1 and not expression.per_weight else values.copy()

    def to_frame(self) -> pd.DataFrame:
        """Give the reward as a long table.

        Returns
        -------
        pandas.DataFrame
            ``state[,action],reward``. For a problem with no MDP it is ``name,weight``, and for
            a plan ``state,action,probability,occupancy``.
        """
        if self.plans:
            return _plan_frame(self)
        if self.point.scope.features is None:
            return self.weights.reset_index()
        return self.features.mdp.reward_frame(self.reward)

    def _headline(self) -> str:
        optimal = self.certificate.policy_optimal
        verdict = "" if optimal is None else f", policy_optimal={optimal}"
        name = type(self).__name__
        return f"{name}(objective={self.objective:.9g}, solver={self.solver!r}{verdict})"

    def _repr_table(self) -> pd.DataFrame:
        if self.plans:
            return self.to_frame()
        return self.weights.where(self.point.nonzero, 0.0).reset_index()


def _plan_frame(solution: Solution) -> pd.DataFrame:
    """The actions that the plans use. With several MDPs, the column `mdp` numbers them."""
    frames = []
    for occupancy in solution.plans:
        mdp, policy = occupancy.mdp, occupancy.policy(solution)
        used, visits = np.flatnonzero(policy), occupancy.value(solution.point)
        frames.append(
            mdp.pair_frame(used).assign(probability=policy.flat[used], occupancy=visits[used])
        )
    if len(frames) == 1:
        return frames[0]
    return pd.concat(dict(enumerate(frames)), names=["mdp"]).reset_index(0).reset_index(drop=True)
