"""The LP that the two methods for sampled margins share.

    maximise  Σ_groups p(least margin in the group),    p(x) = min(x, penalty · x)

There is no constraint that the expert be optimal, since the true reward may lie outside the
features' span. The duals certify the LP's optimum; nothing certifies the expert's optimality.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from irl_opt.language.constraint import ConstraintsLike
from irl_opt.language.expressions import Expression
from irl_opt.language.samples import Samples
from irl_opt.language.terms import L1, Box, SoftMargin
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.solving.solution import Solution

UNDETERMINED_PENALTY = 1e-3
"""The L1 penalty that keeps a weight at zero when it enters no margin."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """An answer of the LP."""

    solution: Solution
    undetermined: tuple[Hashable, ...]
    """The weights that enter no margin."""
    sizes: Floats

    @property
    def weights(self) -> Floats:
        """In the order of their names."""
        return np.asarray(self.solution.weights, float)


class SoftProgram:
    """The LP, as far as it can be declared and checked before any margin has been sampled."""

    def __init__(
        self, problem: Problem, penalty: float, r_max: float, subject_to: ConstraintsLike
    ) -> None:
        self._names = problem.weight_names
        self._penalty = SoftMargin(penalty).penalty
        self._r_max = number(r_max, "r_max", above=0)
        self._problem = problem.subject_to(subject_to)
        self._problem.first_choice()  # A misspelt solver is refused before the rollouts.
        self.constrained = bool(self._problem.constraints)

    def solve(self, margins: Floats, groups: Ints, sizes: Floats) -> Fitted | None:
        """The answer, or None if it is no better than zero."""
        samples = Samples(margins, groups, names=self._names)
        objective: Expression = SoftMargin(self._penalty, on=samples)
        undetermined = ~margins.any(axis=0)
        if undetermined.any():
            # A solver would leave these at a corner of the box, where they look like a finding.
            objective -= L1(scale=UNDETERMINED_PENALTY * undetermined * sizes)
        problem = self._problem.maximize(objective).subject_to(Box(self._r_max / sizes))
        solution = problem.solve()
        negligible = solution.certificate.tolerance * (samples.groups[-1] + 1)
        # Side constraints that exclude zero can make the objective negative, and that is an answer.
        if solution.certificate.trivial or abs(solution.objective) <= negligible:
            return None
        return Fitted(solution, self._names.pick(np.flatnonzero(undetermined)), sizes)
