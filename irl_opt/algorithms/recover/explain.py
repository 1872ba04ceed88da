"""A reward that explains all of some evidence, with ties broken.

The sparse answer (see `sparse.py`) comes first, and shows which ties can be broken. The centre (see
`centre.py`) breaks the same ones. It is found by sampling, so one last LP gives the nearest reward
that meets every constraint, which certifies it like any other answer.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from irl_opt.algorithms.recover.centre import sample
from irl_opt.algorithms.recover.explore import Explorer
from irl_opt.algorithms.recover.partial import FEW_TESTS
from irl_opt.algorithms.recover.rivals import require_searchable
from irl_opt.algorithms.recover.search import searched_centre, searched_sparse
from irl_opt.algorithms.recover.sparse import FLOOR_SHARE, TINY_MARGIN, Answer, SparseSearch
from irl_opt.errors import InfeasibleError
from irl_opt.language.constraint import Constraint
from irl_opt.language.evidence import Evidence
from irl_opt.language.terms import L1, Box, Optimal
from irl_opt.model.features import Features, as_features
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import ROUNDING, STRICT_MARGIN_TOL
from irl_opt.problem import Problem
from irl_opt.runtime.call import announce
from irl_opt.solving.solution import Solution

Choice: TypeAlias = Literal["auto", "center", "sparse"]
FEW_FEATURES = 50
"""Up to this many features that the user chose, "auto" is the centre."""


class Explanation(NamedTuple):
    """A checked answer, with the choices that `Recovery` reports."""

    solution: Solution
    consistent: Problem
    l1: float | None
    """None for the centre."""
    critical_l1: float
    floor: float


@dataclass(frozen=True, eq=False)
class Explainer:
    """The options of `recover`."""

    features: Features
    side: list[Constraint]
    choose: Choice
    l1: float | None
    r_max: float | None
    break_ties: bool
    timings: list[dict[str, float]] = field(default_factory=list)

    def explain(self, evidence: Evidence, start: Floats | None = None) -> Explanation:
        """Find the answer. Evidence that is not closed is searched from `start`, if it is known."""
        problem = Problem(evidence.mdp, evidence, features=self.features)
        problem = problem.subject_to(Optimal(), self.side)
        wants_centre = self.prefers_centre and (self.choose == "center" or problem.margins_fit)
        if evidence.closed:
            search, answer = self._sparse(problem)
            if wants_centre and (centre := _certified_centre(search, answer)):
                return Explanation(
                    centre.solution, problem, None, centre.critical_l1, centre.floor.value
                )
        else:
            require_searchable(self.side)
            if (
                start is not None
                and wants_centre
                and (found := searched_centre(problem, start, self.r_max))
            ):
                self.timings.append(dict(found.timings))
                return Explanation(found, problem, None, np.nan, 0.0)
            answer = searched_sparse(problem, start, lambda linear: self._sparse(linear)[1])
        return Explanation(
            answer.solution, problem, answer.l1, answer.critical_l1, answer.floor.value
        )

    @property
    def prefers_centre(self) -> bool:
        """Whether the options ask for the centre, where the model is not too large for it."""
        if self.choose != "auto":
            return self.choose == "center"
        return self.l1 is None and has_few_features(self.features)

    def _sparse(self, problem: Problem) -> tuple[SparseSearch, Answer]:
        search = SparseSearch(
            problem,
            problem.feature_sizes,
            self.l1,
            self.r_max,
            self.break_ties,
            lambda attempt: self.timings.append(attempt.timings),
        )
        try:
            return search, search.run()
        except InfeasibleError as error:
            if error.conflict or (sizes := _sizes_for_rare_events(problem)) is None:
                raise
        search = replace(search, sizes=sizes)
        return search, search.run()


def _certified_centre(search: SparseSearch, sparse: Answer) -> Answer | None:
    """The centre in place of the sparse answer, or None if the rewards are too thin to have one."""
    announce("finding the centre")
    problem, scale, floor = search.problem, sparse.scale, sparse.floor
    if problem.expert is not None and problem.expert.plans:
        start = sparse.solution.point.weights
        found = Explorer(problem).middle(start, search.r_max, 0, FEW_TESTS).drawn
    else:
        found = sample(problem, search.r_max, 0)
    if found is None:
        return None
    # The floor is there to break ties, so it must not move a centre that has none.
    margins = problem.margins(found.centre) / floor.units
    counted = True if floor.where is None else floor.where[problem.deviations]
    least = margins.min(initial=np.inf, where=counted)
    floor = replace(floor, value=min(floor.value, max(least / 2, STRICT_MARGIN_TOL * scale.size)))
    box = Box(np.maximum(scale.size / search.sizes, np.abs(found.centre)))
    nearest = problem.minimize(L1(found.centre, scale=search.sizes))
    announce("checking the centre")
    solution = nearest.subject_to(box, floor.constraints).solve(on_attempt=search.on_attempt)
    return None if solution.certificate.trivial else replace(sparse, solution=solution, floor=floor)


def _sizes_for_rare_events(problem: Problem) -> Floats | None:
    """Sizes that keep ordinary features' weights so small that a rare event can outweigh them.

    A careful action may cost 1 and avoid a crash that has the chance 1e-7. With weights of one
    size, its margin is within the tolerance of a tie. None if no feature has so small an effect.
    """
    sizes = problem.feature_sizes
    if len(sizes) > FEW_FEATURES:
        return None
    effects = np.array([largest(problem.margins(weights)) for weights in np.diag(1 / sizes)])
    rare = (effects > ROUNDING) & (effects < FLOOR_SHARE)
    if not rare.any() or effects.max() < FLOOR_SHARE:
        return None
    return np.where(rare, sizes, sizes * TINY_MARGIN / effects[rare].min())


def has_few_features(features: Features) -> bool:
    """Whether the user chose them, and they are few enough for each to be meant to matter."""
    return len(features.names) <= FEW_FEATURES and not _one_for_each_state(features)


def _one_for_each_state(features: Features) -> bool:
    """Whether they are the states' own indicators, given or not."""
    plain = as_features(features.mdp, None).matrix
    if features.matrix.shape != plain.shape or features.matrix.nnz != plain.nnz:
        return False
    (rows, columns), (states, own) = features.matrix.nonzero(), plain.nonzero()
    matched = len(set(columns)), len(set(zip(columns, own, strict=False)))
    return np.array_equal(rows, states) and matched == (plain.shape[1],) * 2
