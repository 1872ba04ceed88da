"""Ng and Russell's terms.

With mⱼ(w) the margin of deviation j (see `expert.py`):

    maximise    Σ_s min_{j in s} mⱼ(w)  −  λ‖w‖₁           Margin() - λ * L1()
    subject to  mⱼ(w) ≥ 0,   |wᵢ| ≤ R_max                  Optimal(), Box(R_max)

From the weights of an answer, each term computes its own value or checks that it holds.
"""

from __future__ import annotations

from copy import copy, deepcopy
from typing import Self

import numpy as np

from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expert import Expert
from irl_opt.language.expressions import Constant, Expression
from irl_opt.language.least import Least
from irl_opt.language.scope import Point, Scope
from irl_opt.language.sources import Source, describe
from irl_opt.model.planning.recurrence import pays_for_ever
from irl_opt.numerics.arrays import Floats, Ints, largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.arguments import number
from irl_opt.types import MaskLike, VectorLike


class OnDeviations:
    """A term about the deviations of `on`, by default the problem's expert, that `where` picks."""

    def __init__(self, *, on: Source | None = None, where: MaskLike | None = None) -> None:
        if not isinstance(on, Source | None):
            raise InputError(f"on= takes an Expert or Samples, not a {type(on).__name__}")
        self.on = on
        self.where = deepcopy(where)
        self._divisors: Floats | None = None

    def relative_to(self, divisors: Floats) -> Self:
        """Measure each margin in its own unit, for margins of very different sizes.

        Parameters
        ----------
        divisors : numpy.ndarray
            What to divide the margin of each of the source's deviations by.

        Returns
        -------
        Term
            A copy of this term.
        """
        changed = copy(self)
        changed._divisors = None if (divisors == 1).all() else divisors
        return changed

    def divisors(self, deviations: Ints) -> Floats | float:
        """Give what each of these margins is divided by."""
        return 1.0 if self._divisors is None else self._divisors[deviations]

    def deviations(self, scope: Scope) -> tuple[Source, Ints]:
        """Give the source, and those of its deviations that count."""
        source = scope.source(self.on)
        return source, source.select(self.where)

    def _call(self, *arguments: str) -> str:
        on = f"on={self.on!r}" if self.on else ""
        where = "" if self.where is None else "where=<mask>"
        call = f"{type(self).__name__}({', '.join(filter(None, [*arguments, on, where]))})"
        return call if self._divisors is None else f"{call}.relative_to(<sizes>)"


class Optimal(OnDeviations, Constraint):
    """The constraint that no action is better than the expert's.

    The actions that a stochastic expert mixes in a state must also be equally good.

    Parameters
    ----------
    margin : float, optional
        By how much the expert's action must win. Above 0, no other policy is optimal.
    on : Expert or Samples, optional
        Whose margins these are. By default they are those of the problem's own policy.
    where : MaskLike, optional
        The (state, action) pairs that count, or for samples the rows. By default all do.

    Raises
    ------
    InputError
        If the margin is negative.
    """

    def __init__(
        self, margin: float = 0, *, on: Source | None = None, where: MaskLike | None = None
    ) -> None:
        super().__init__(on=on, where=where)
        self.margin = number(margin, "the margin of Optimal", least=0)

    def floors(self, scope: Scope) -> tuple[Source, Ints, Floats]:
        """Give the source, the deviations that count, and the least margin of each."""
        source, deviations = self.deviations(scope)
        floors = np.full(len(deviations), self.margin) * self.divisors(deviations)
        return source, deviations, floors

    def violation(self, point: Point) -> str | None:
        source, deviations, floors = self.floors(point.scope)
        if not self.margin and not point.weights.any():
            return None
        if isinstance(source, Expert) and (failure := self._failure(source, point)):
            return f"{self} {failure}"
        # Each row must also hold in the problem's own units. A margin that is small beside the
        # rewards that make it up must still come out positive.
        slack = TOLERANCE * source.at_deviations(point.sizes(source).net)[deviations]
        margins = point.margins(source)[deviations]
        missing = floors - (np.minimum(slack, floors / 2) if self.margin else slack) - margins
        if not (missing > 0).any():
            return None
        worst = int(missing.argmax())
        place = describe(source.axes(deviations), worst)
        return f"{self} {place} has the margin {margins[worst]:.3g}"

    def _failure(self, expert: Expert, point: Point) -> str | None:
        """Why the certificate would fail. This looks at every action, deviation or not."""
        mdp, judged = expert.mdp, point.judgement(expert)
        counted = mdp.mask(True if self.where is None else self.where, "where")
        # No action may gain in an unseen state either, which checks the planning there.
        always = (expert.policy > 0) | expert.evidence.unseen[:, None]
        failing = judged.failing & (counted | always)
        if failing.any():
            state, action = divmod(int(np.where(failing, judged.gains, 0).argmax()), mdp.n_actions)
            if expert.policy[state, action]:
                return f"fails: the expert's actions in state {mdp.states[state]!r} do not tie"
            place = describe(expert.pair_axes(np.array([state * mdp.n_actions + action])), 0)
            return f"{place} has the margin {-judged.gains[state, action] / mdp.gamma:.3g}"
        if counted.flat[expert.deviations.pairs].all() and judged.paying_cycle is not None:
            return f"fails: {pays_for_ever(mdp, judged.paying_cycle)}"
        return None

    def __str__(self) -> str:
        return self._call(f"margin={self.margin:.6g}" if self.margin else "")


class OptimalRows(Optimal):
    """`Optimal` for a program of which only the objective is used, and never the reward.

    Its rows are checked in the problem's own units, and the reward needs no certificate.
    """

    def _failure(self, expert: Expert, point: Point) -> None:
        return None


class MarginTerm(OnDeviations, Expression):
    """A sum, over groups of deviations, of a concave function of each group's least margin."""

    convex = False
    penalty = 1.0
    cap = np.inf

    def _groups(self, source: Source, deviations: Ints) -> Ints:
        return source.groups[deviations]

    def least(self, scope: Scope) -> tuple[Source, Least]:
        """Give the source, and the groups of its deviations that this term sums over."""
        source, deviations = self.deviations(scope)
        groups, divisors = self._groups(source, deviations), self.divisors(deviations)
        return source, Least(deviations, groups, self.penalty, self.cap, divisors)

    def value(self, point: Point) -> Floats:
        source, least = self.least(point.scope)
        return np.array([least.total(point.margins(source))])

    def scale_at(self, point: Point) -> Floats:
        source, least = self.least(point.scope)
        sizes = least.members(source.at_deviations(point.sizes(source).gross))
        return np.array([least.minima(sizes).sum()])

    def __str__(self) -> str:
        return self._call()


class Margin(MarginTerm):
    """The sum over states of the amount by which the expert's action beats the next best.

    This is Ng and Russell's objective. It can be maximised, or bounded from below.

    Parameters
    ----------
    on : Expert or Samples, optional
        Whose margins these are. By default they are those of the problem's own policy.
    where : MaskLike, optional
        The (state, action) pairs that count, or for samples the rows. By default all do.

    Raises
    ------
    InputError
        If `on` is no expert or samples.
    """


class LeastMargin(MarginTerm):
    """The smallest amount by which the expert's action wins anywhere; 0 with no deviation.

    Parameters
    ----------
    on : Expert or Samples, optional
        Whose margins these are. By default they are those of the problem's own policy.
    where : MaskLike, optional
        The (state, action) pairs that count, or for samples the rows. By default all do.

    Raises
    ------
    InputError
        If `on` is no expert or samples.
    """

    def _groups(self, source: Source, deviations: Ints) -> Ints:
        return np.zeros(len(deviations), int)


class SoftMargin(MarginTerm):
    """`Margin` for an expert who may err: a state in which the expert loses counts more.

    Use it without `Optimal`.

    Parameters
    ----------
    penalty : float, optional
        How many times a negative least margin is counted.
    on : Expert or Samples, optional
        Whose margins these are. By default they are those of the problem's own policy.
    where : MaskLike, optional
        The (state, action) pairs that count, or for samples the rows. By default all do.

    Raises
    ------
    InputError
        If the penalty is below 1.
    """

    def __init__(
        self, penalty: float = 2, *, on: Source | None = None, where: MaskLike | None = None
    ) -> None:
        super().__init__(on=on, where=where)
        self.penalty = number(penalty, "the penalty of SoftMargin", least=1)

    def __str__(self) -> str:
        return self._call(f"penalty={self.penalty:g}")


class CappedMargin(MarginTerm):
    """The sum over all deviations of min(margin, cap). It makes many margins positive at once."""

    def __init__(
        self, cap: float, *, on: Source | None = None, where: MaskLike | None = None
    ) -> None:
        super().__init__(on=on, where=where)
        self.cap = number(cap, "the cap of CappedMargin", above=0)

    def _groups(self, source: Source, deviations: Ints) -> Ints:
        return deviations

    def __str__(self) -> str:
        return self._call(f"{self.cap:g}")


class Box(Constraint):
    """The constraint that no weight is larger in size than `r_max`.

    Parameters
    ----------
    r_max : VectorLike, optional
        One number, or one for each weight by position or by name. A weight that a mapping leaves
        out is free.

    Raises
    ------
    InputError
        If a limit is not positive and finite.
    """

    def __init__(self, r_max: VectorLike = 1.0) -> None:
        self.r_max = Constant.of(r_max, "r_max")
        number(self.r_max.numbers.min(initial=1.0), "r_max", above=0)

    def limits(self, scope: Scope) -> Floats:
        """Give the limit of each weight."""
        return self.r_max.for_weights(scope, np.inf, "r_max")

    def violation(self, point: Point) -> str | None:
        share = np.abs(point.weights) / self.limits(point.scope)
        if largest(share) > 1 + TOLERANCE:
            i = share.argmax()
            return f"the weight {point.scope.names[i]!r} is {point.weights[i]:g}, outside {self}"
        return None

    def __str__(self) -> str:
        return f"Box({self.r_max.brief})"


class L1(Expression):
    """The penalty Σᵢ scaleᵢ·|wᵢ − centerᵢ|, which favours rewards with few weights.

    It can be minimised, or bounded from above.

    Parameters
    ----------
    center : VectorLike, optional
        A prior guess at the weights: one number, or one for each by position or by name.
    scale : VectorLike, optional
        How much each weight counts, given in the same ways.

    Raises
    ------
    InputError
        If a scale is negative, or a number is not finite.
    """

    concave = False
    uses_weights = True

    def __init__(self, center: VectorLike = 0, *, scale: VectorLike = 1) -> None:
        self.center = Constant.of(center, "the center of L1")
        self.scale = Constant.of(scale, "the scale of L1")
        number(self.scale.numbers.min(initial=0.0), "the scale of L1", least=0)

    def centers(self, scope: Scope) -> Floats:
        """Give the center for each weight."""
        return self.center.for_weights(scope, 0.0, "the center of L1")

    def scales(self, scope: Scope) -> Floats:
        """Give the scale of each weight."""
        return self.scale.for_weights(scope, 1.0, "the scale of L1")

    def value(self, point: Point) -> Floats:
        distance = np.abs(point.weights - self.centers(point.scope))
        return np.array([self.scales(point.scope) @ distance])

    def scale_at(self, point: Point) -> Floats:
        # Take the smallest part. A tiny feature's weight has a huge unit, which would otherwise
        # excuse errors in all the other weights.
        parts = self.scales(point.scope) * point.weight_units
        return np.array([parts[parts > 0].min() if parts.any() else 0.0])

    def __str__(self) -> str:
        center = f"center={self.center.brief}" if self.center.numbers.any() else ""
        scale = f"scale={self.scale.brief}" if (self.scale.numbers != 1).any() else ""
        return f"L1({', '.join(filter(None, [center, scale]))})"
