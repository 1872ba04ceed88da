"""One LP over occupancies x, after Syed, Bowling and Schapire.

With gᵢ = (μᵢ(x) − μᵢ(expert)) / spreadᵢ,

    minimise  Σ |gᵢ|  +  price · disagreement(x)

The small price decides among the policies that match equally well (see `imitation.py`). The paper
assumes that no weight is negative, and maximises the least gᵢ. So does `nonnegative`, as long as
that is at least 0. Otherwise it minimises the sum of the shortfalls, since the least gᵢ alone would
leave all the others loose.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.imitation import Imitation
from irl_opt.algorithms.apprenticeship.mixture import net_prices
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound, Expression
from irl_opt.language.occupancy import Occupancy
from irl_opt.language.variables import Variable
from irl_opt.numerics.arrays import Floats, selector
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.solving.solution import Solution


@dataclass(frozen=True, eq=False)
class Program:
    """The LP, with the rows whose duals are the weights under which the apprentice does worst."""

    problem: Problem
    goal: Goal
    sides: list[Bound]

    @classmethod
    def of(
        cls, goal: Goal, price: float, *, nonnegative: bool, constraints: list[Constraint]
    ) -> Program:
        """Declare it, with this price for each step of disagreement."""
        mdp = goal.features.mdp
        gain = (Occupancy(mdp).expectations(goal.features) - goal.expectations) * (1 / goal.spreads)
        miss = Variable("difference", len(goal.spreads))
        disagreement, rows = _disagreement(goal.imitation)
        loss: Expression = miss.sum() + price * disagreement
        sides = [-miss <= gain, -miss <= -gain]
        if nonnegative:
            least = Variable("least gain")
            # At twice the price of the least gain, no shortfall is taken on for its sake.
            loss, sides = loss + miss.sum() - least, [least - miss <= gain]
            rows += [least >= 0, miss >= 0]
        return cls(Problem(mdp).minimize(loss).subject_to(sides, rows, constraints), goal, sides)

    def weights(self, solution: Solution) -> Floats:
        """Read them from the duals."""
        weights = net_prices(solution, self.sides)
        return np.where(np.abs(weights) > TOLERANCE, weights, 0.0) / self.goal.spreads


def _disagreement(imitation: Imitation) -> tuple[Expression, list[Constraint]]:
    """Where the expert mixes its actions, the visits that copy that mixture cost nothing."""
    mdp, chances = imitation.mdp, imitation.probabilities
    x = Occupancy(mdp)
    total = x.of(imitation.costs, "disagreement")
    mixed = imitation.seen & (np.count_nonzero(chances, axis=1) > 1)
    if not mixed.any():
        return total, []
    copies = Variable("visits that copy the expert", int(mixed.sum()))
    pairs = np.flatnonzero(chances * mixed[:, None])
    copied = selector(
        (mixed.cumsum() - 1)[pairs // mdp.n_actions], copies.size, chances.flat[pairs]
    )
    saved = (chances * imitation.costs).sum(axis=1)[mixed]
    return total - saved @ copies, [copied @ copies <= x[pairs]]
