"""The sparse answer: Ng and Russell's LP, with λ chosen and ties broken.

1. λ is 0.9·λ₀, unless the user gave it (see `paper.py`).
2. The reward's size is `r_max` or, where side constraints set it, that of the LP's answer.
3. A floor under the margins, a small share of that size, makes the policy the only optimal one.

That nearly always works with a floor under every margin. Where it does not, further LPs find the
ties that can be broken, and weights that break them all at once. Their margins set the floor.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irl_opt.algorithms.recover.paper import DEFAULT_R_MAX, L1_SHARE, ROOM, find_critical_l1
from irl_opt.algorithms.recover.ties import Floor, proves_no_preference, why_no_preference
from irl_opt.errors import InfeasibleError, InputError, UnboundedError
from irl_opt.language.terms import L1, Box, CappedMargin, Margin, Optimal
from irl_opt.language.variables import Weights
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.numerics.tolerances import STRICT_MARGIN_TOL, TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.call import announce
from irl_opt.solving.attempt import Observer
from irl_opt.solving.solution import Solution

FLOOR_SHARE = 1e-4
"""The usual floor under the margins, as a share of the reward's size."""
TINY_MARGIN = 0.01
"""A margin that cannot reach this share of the reward's size is measured against its own size."""


@dataclass(frozen=True, eq=False)
class Scale:
    """How large the reward and its margins are."""

    size: float
    """A bound on each weight's contribution."""
    box: Box
    """That bound as a constraint."""
    margin_units: Floats
    """For each deviation 1 or, for a tiny or a penalised one, its margin's size over `size`."""


@dataclass(frozen=True, eq=False)
class Answer:
    """A checked answer, with the choices that led to it."""

    solution: Solution
    l1: float
    critical_l1: float
    scale: Scale
    floor: Floor


@dataclass(frozen=True, eq=False)
class SparseSearch:
    """The LPs that find the sparse answer. `where` masks the deviations that count; None is all."""

    problem: Problem
    """`Optimal()` and the side constraints."""
    sizes: Floats
    """What each weight is multiplied by, in the box and in the penalty."""
    l1: float | None
    r_max: float | None
    break_ties: bool
    on_attempt: Observer

    def run(self) -> Answer:
        """Find the answer, or raise an error that says why there is none."""
        if self.problem.penalised.any():
            # If a penalty's weight can only be 0, no solver can verify an objective that has it.
            return self._with_some_ties_broken(None, None)
        critical, scale = self._critical(None, positive=False), None
        if critical > STRICT_MARGIN_TOL * self._scale(1.0).margin_units.min(initial=1.0):
            l1 = L1_SHARE * critical if self.l1 is None else self.l1
            if _gives_a_reward(l1, critical):
                scale = self.scale_for(l1, None)
                if answer := self._with_all_ties_broken(l1, critical, scale):
                    return answer
        return self._with_some_ties_broken(critical, scale)

    def _with_all_ties_broken(self, l1: float, critical: float, scale: Scale) -> Answer | None:
        """The answer under the usual floor, or None if that is infeasible or distorts it."""
        floor = Floor(FLOOR_SHARE * scale.size * self.break_ties, None, scale.margin_units)
        problem = self._paper(l1, None).subject_to(scale.box, floor.constraints)
        found = self._try("solving for the reward", problem)
        if found is None or found.certificate.trivial:
            return None
        # With no floor, each unit of ‖w‖₁ earns at least λ of margin.
        if self.break_ties and found.value(Margin()) < l1 / 2 * found.value(self._norm):
            return None
        return Answer(found, l1, critical, scale, floor)

    def _with_some_ties_broken(self, critical: float | None, scale: Scale | None) -> Answer:
        if not critical and proves_no_preference(self.problem):
            if not self._scale_is_free:
                # If the side constraints rule out the zero reward too, this names the conflict.
                self._solve("looking for a conflict", self.problem)
            raise InfeasibleError(why_no_preference(self.problem))
        where, tie_breaker = self._breakable(scale)
        if critical is None or where is not None:
            critical = self._critical(where, positive=True)
        l1 = L1_SHARE * critical if self.l1 is None else self.l1
        if self.l1 is not None and not _gives_a_reward(l1, critical):
            raise InputError(
                f"l1 = {l1:g} is not below λ₀ = {critical:.7g}, so the answer would be the zero "
                "reward; choose a smaller l1, or leave it to 'auto'"
            )
        scale = self.scale_for(l1, where)
        found, floor = self._break_ties(self._paper(l1, where), scale, where, tie_breaker)
        if found.certificate.trivial:
            raise InfeasibleError(
                f"the best reward at l1 = {l1:.4g} prefers nothing; try a smaller l1, or looser "
                "side constraints"
            )
        return Answer(found, l1, critical, scale, floor)

    # The objective.

    @cached_property
    def _norm(self) -> L1:
        return L1(scale=self.sizes)

    def _paper(self, l1: float, where: Mask | None) -> Problem:
        return self.problem.maximize(Margin(where=where) - l1 * self._norm)

    def _critical(self, where: Mask | None, *, positive: bool) -> float:
        announce("choosing λ")
        margin = Margin(where=where)
        return find_critical_l1(self.problem, margin, self._norm, self.on_attempt, positive)

    # The reward's size.

    @cached_property
    def _scale_is_free(self) -> bool:
        """Whether the side constraints allow every multiple of a reward that they allow."""
        return self.problem.region().is_cone

    @cached_property
    def _smallest_size(self) -> float:
        """The size of a smallest reward that meets the constraints."""
        if self._scale_is_free:
            return 0.0
        return self._size(self._solve("sizing the reward", self.problem.minimize(self._norm)))

    @cached_property
    def _bound(self) -> float:
        """The user's `r_max`, or else a bound for the LPs that would be unbounded without one."""
        if self.r_max is not None:
            return self.r_max
        region = self.problem.region()
        has_unit = region.lower[region.fixed].any()
        return max(ROOM * self._smallest_size, 0.0 if has_unit else DEFAULT_R_MAX)

    def scale_for(self, l1: float, where: Mask | None) -> Scale:
        """Twice the size of the answer without a floor, so that the floor is small beside it."""
        if self._scale_is_free:
            return self._scale(self._bound)
        paper = self._paper(l1, where)
        found = self._solve("sizing the reward", paper.subject_to(self._box(self._bound)))
        size = min(2 * self._size(found) or np.inf, self._bound)
        reaches_bound = 2 * self._size(found) > self._bound
        if self.r_max is None and reaches_bound and not self._improves_along_a_ray(paper):
            # That bound is not the user's, so it stays only if the LP has no optimum without it.
            with suppress(UnboundedError):
                found = self._solve("sizing the reward", paper)
                size = 2 * self._size(found)
        return self._scale(size, 2 * found.margin_sizes)

    def _improves_along_a_ray(self, paper: Problem) -> bool:
        """Whether one bounded LP proves this one unbounded. Solvers are slow to find that out.

        It is tried only where the side constraints are bounds on single weights.
        """
        region = paper.region()
        low, high = np.isinf([region.lower, region.upper]) * [[-1], [1]] / self.sizes
        if len(region.left_out) > 1 or region.rows.shape[0] or (low == high).all():
            return False
        rays = paper.without(*paper.constraints)
        rays = rays.subject_to(Optimal(), Weights() >= low, Weights() <= high)
        found = rays.try_solve(on_attempt=self.on_attempt)
        if found is None or found.certificate.trivial or found.objective <= STRICT_MARGIN_TOL:
            return False
        # The check lets a weight pass its bound a little, but along a ray that error grows.
        ray = found.weights.to_numpy().clip(low, high)
        allowance = TOLERANCE * self.problem.margin_sizes(np.abs(ray))
        return bool((self.problem.margins(ray) >= -allowance).all())

    def _scale(self, size: float, margin_sizes: Floats | float = np.inf) -> Scale:
        shares = np.minimum(self._unit_margins, margin_sizes / size)
        units = np.where((shares < TINY_MARGIN) | self.problem.penalised, shares, 1.0)
        return Scale(size, self._box(size), units)

    @cached_property
    def _unit_margins(self) -> Floats:
        """The size of each margin under a reward of size 1."""
        return self.problem.margin_sizes(1 / self.sizes)

    def _box(self, size: float) -> Box:
        return Box(size / self.sizes)

    def _size(self, solution: Solution) -> float:
        return largest(solution.weights.to_numpy() * self.sizes)

    # Ties.

    def _breakable(self, scale: Scale | None) -> tuple[Mask | None, Floats]:
        """The deviations that can have a margin, or None if all can, and weights that give it."""
        scale = scale or self._scale(min(ROOM * self._smallest_size or np.inf, self._bound))
        deviations, least = self.problem.deviations, STRICT_MARGIN_TOL * scale.size
        tied, breakers = deviations.copy(), list[Floats]()
        # One answer may leave a breakable tie for the sake of others, so ask again about the rest.
        while tied.any():
            capped = CappedMargin(100 * least, where=tied).relative_to(scale.margin_units)
            problem = self.problem.maximize(capped).subject_to(scale.box)
            found = self._try("finding ties to break", problem)
            if found is None and breakers:
                break  # Ties that are too slight for a solver stay, and the certificate lists them.
            if found is None:
                # The plain sum of margins for a sparse reward breaks fewer ties, but is easier.
                plain = problem.maximize(Margin(where=tied))
                sparse = [self._norm <= scale.size] if self._scale_is_free else []
                found = self._solve("finding ties to break", plain.subject_to(sparse))
            weights = found.point.weights
            broken = self.problem.margins(weights) > least * scale.margin_units
            if not (broken & tied[deviations]).any():
                break
            tied[deviations] &= ~broken
            breakers.append(weights)
        if not breakers:
            raise InfeasibleError(why_no_preference(self.problem))
        return deviations & ~tied if tied.any() else None, np.mean(breakers, axis=0)

    def _break_ties(
        self, paper: Problem, scale: Scale, where: Mask | None, tie_breaker: Floats
    ) -> tuple[Solution, Floor]:
        """The answer under a floor that the weights `tie_breaker` show to be feasible."""
        margins = self.problem.margins(tie_breaker) / scale.margin_units
        most = margins.min() if where is None else margins[where[self.problem.deviations]].min()
        usual = np.clip(most / 10, STRICT_MARGIN_TOL * scale.size, FLOOR_SHARE * scale.size)
        floor = Floor(max(min(float(usual), most / 2), 0.0), where, scale.margin_units)
        paper = paper.subject_to(scale.box)
        if self.break_ties and (
            found := self._try("solving for the reward", paper.subject_to(floor.constraints))
        ):
            return found, floor
        found = self._solve("solving for the reward", paper)
        if self.break_ties:
            # The rewards that explain the policy can form so thin a set that no solver verifies an
            # optimum under a floor. The set is convex, so a step to the tie breaker stays in it.
            mixture = 0.9 * found.weights.to_numpy() + 0.1 * tie_breaker
            nearest = self.problem.minimize(L1(mixture, scale=self.sizes))
            found = self._try("breaking ties", nearest) or found
        return found, replace(floor, value=0.0)

    def _try(self, message: str, problem: Problem) -> Solution | None:
        announce(message)
        return problem.try_solve(effort="tight", on_attempt=self.on_attempt)

    def _solve(self, message: str, problem: Problem) -> Solution:
        announce(message)
        try:
            return problem.solve(on_attempt=self.on_attempt)
        except InfeasibleError as error:
            ours = [str(c) for c in problem.constraints if c not in self.problem.constraints]
            if self.r_max is None or not set(ours) & set(error.conflict):
                raise
            advice = f"That box is r_max = {self.r_max:g} over each feature's size; raise r_max."
            raise InfeasibleError(f"{error}\n{advice}", error.conflict) from None


def _gives_a_reward(l1: float, critical: float) -> bool:
    return l1 < critical * (1 - TOLERANCE)
