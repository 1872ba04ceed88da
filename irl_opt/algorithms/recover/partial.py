"""What partial evidence leaves open. Its rewards are explored by planning (see `explore.py`)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from irl_opt.algorithms.inference.uncertainty import RewardSet
from irl_opt.algorithms.recover.explore import Explorer, Probe
from irl_opt.algorithms.recover.search import checked
from irl_opt.algorithms.recover.uncertainty import ConsistentRewards
from irl_opt.errors import SolverError
from irl_opt.language.units import Units
from irl_opt.language.variables import Weight, Weights
from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.call import OutOfTimeError, announce
from irl_opt.solving.ranges import ENDS, Ranges, unfinished
from irl_opt.solving.solution import Solution

FEW_TESTS, MANY_TESTS = 16, 200
"""Draws that must all explain closed evidence before its rows are taken to be complete: for draws
that are tested anyway, and for a guarantee, which a missing row makes too cautious."""
WIDENINGS = 10
"""After so many rewards under which a policy loses, only the side constraints are relied on."""
SEARCHED = (
    "These ranges come from a search, since the decisions lead to states that were not observed. "
    "A reward that explains them reaches each finite end, but others may lie beyond it."
)


@dataclass(frozen=True, eq=False)
class ClosedRewards(ConsistentRewards):
    """The rewards of closed evidence: a polyhedron, whose rows are found as they are needed."""

    def _draws(self, seed: int) -> Floats | None:
        weights = self.estimate.weights
        drawn = Explorer(self.problem).middle(weights, self.r_max, seed, FEW_TESTS).drawn
        return None if drawn is None else drawn.draws

    def _reward_set(self, declared: Problem, at_scale: Problem, seed: int) -> RewardSet:
        """Rows that hold for all the rewards, so a policy that is safe under them is proved so."""
        explorer = Explorer(declared)
        rows = explorer.middle(self.estimate.weights, None, seed, MANY_TESTS).rows
        return super()._reward_set(explorer.polyhedron(rows), at_scale, seed)


@dataclass(frozen=True, eq=False)
class SearchedRewards(ClosedRewards):
    """The rewards of evidence that is not closed. A search may miss some of them."""

    @cached_property
    def _linear(self) -> Problem:
        explorer = Explorer(self.problem)
        return explorer.polyhedron(explorer.probe(self.estimate.weights).rows)

    def ranges(self, answer: Solution) -> Ranges:
        """Climb to each end, and again if the way to another end has gone past it."""
        explorer, names = Explorer(self.problem), Labels.of("name", self.features.names)
        known, eye = [explorer.probe(self.estimate.weights)], np.eye(len(names))
        witnesses: dict[tuple[int, str], Solution | None] = {}
        size, far = self._contributions.max(), list[Probe]()
        for sign, end in 2 * list(zip((-1.0, 1.0), ENDS, strict=True)):
            for i, name in enumerate(names):
                best = max(known, key=lambda probe: sign * probe.weights[i])
                if (i, end) in witnesses:
                    if any(self._goes_past(x, witnesses[i, end], i, sign) for x in far):
                        witnesses[i, end] = None
                    if not self._goes_past(best, witnesses[i, end], i, sign):
                        continue
                announce(f"the {end} end of {name}", len(witnesses), 2 * len(names))
                try:
                    endless = False
                    if name != self.held:
                        best, endless = explorer.climb(best, sign * eye[i], self._scale, size)
                    witnesses[i, end] = None if endless else self._witness(answer, best, i, sign)
                except (SolverError, OutOfTimeError) as error:
                    raise unfinished(error, Ranges(names, witnesses, (), exact=False)) from None
                (far if endless else known).append(best)
        return Ranges(names, witnesses, (SEARCHED,), exact=False)

    def _goes_past(self, probe: Probe, end: Solution | None, i: int, sign: float) -> bool:
        sizes = self.problem.feature_sizes
        allowance = TOLERANCE * largest(probe.weights * sizes) / sizes[i]
        return end is not None and bool(sign * (probe.weights[i] - end.objective) > allowance)

    def _witness(self, answer: Solution, found: Probe, i: int, sign: float) -> Solution:
        objective = Weight(self.features.names[i])
        problem = self.at_scale.with_objective(objective, maximize=sign > 0)
        point = Units(problem).point(found.weights)
        certificate = replace(answer.certificate, gap=None)
        value = float(found.weights[i])
        unchecked = Solution(
            problem, value, answer.solver, certificate, {"total": 0.0}, None, point
        )
        return checked(problem, unchecked, point)

    def _reward_set(self, declared: Problem, at_scale: Problem, seed: int) -> RewardSet:
        explorer = Explorer(declared)
        start = explorer.probe(self.estimate.weights)
        return self._around(explorer, [start], start.rows)

    def _around(self, explorer: Explorer, known: list[Probe], rows: Floats) -> RewardSet:
        """The rewards that meet these rows, which hold for the `known` ones."""
        declared = explorer.polyhedron(rows)
        found = ConsistentRewards._reward_set(self, declared, declared.subject_to(self._scale), 0)
        wider = partial(self._wider, explorer, known, rows) if len(rows) else None
        return replace(found, proved=False, wider=wider)

    def _wider(
        self, explorer: Explorer, known: list[Probe], rows: Floats, change: Floats
    ) -> RewardSet | None:
        """Climb to the reward that gains least. If it loses, tilt the rows outwards past it."""
        announce("searching for a reward under which the policy loses")
        if not change.any():
            return None
        rivals, estimate = explorer.rivals, self.estimate.weights
        # Unlike the weight that is held, this plane leaves every sign open.
        axis = estimate * rivals.sizes**2 / np.sum((estimate * rivals.sizes) ** 2)
        scale = axis @ Weights() == 1 if self.held is not None else None
        for start in dict.fromkeys([known[-1], known[0]]):
            worst = explorer.climb(start, -change, scale, rivals.size(estimate))[0]
            if change @ worst.weights < -TOLERANCE * np.abs(change) @ np.abs(worst.weights):
                break
        else:
            return None
        margins, mean = rows @ worst.weights, rows.mean(axis=0)
        if len(known) > WIDENINGS or mean @ worst.weights <= 0:
            rows = rows[:0] if len(known) > WIDENINGS else rows[margins >= 0]
        else:
            rows = rows + np.outer(2 * (-margins).clip(0) / (mean @ worst.weights), mean)
        return self._around(explorer, [*known, worst], rows)
