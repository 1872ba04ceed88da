"""The one call: a reward that explains a policy, with ties broken.

The sparse answer is Ng and Russell's LP:

1. λ₀, above which the answer is R = 0, is the most margin that a reward with ‖w‖₁ ≤ 1 can give.
   We use 0.9·λ₀.
2. A floor under the margins makes the expert's policy the only optimal one. A fixed floor nearly
   always serves. Where it does not, we find the ties that can be broken at all, then the largest
   margin β that all of those can have at once, and take the floor from β.

The centre (see `centre/sample.py`) is found after that, and breaks the same ties. One last LP
gives the nearest reward that meets every constraint, and so certifies it like any other answer.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from irl_opt.algorithms.recover.centre import sample
from irl_opt.algorithms.recover.consistent import fits
from irl_opt.algorithms.recover.paper import L1_SHARE, find_critical_l1
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.errors import InfeasibleError, InputError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.language.expert import Expert
from irl_opt.language.sources import RESIDUE, TOLERANCE
from irl_opt.language.terms import L1, Box, CappedMargin, LeastMargin, Margin, Optimal
from irl_opt.language.units import bound_sizes
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import Deadline, TimeLimit
from irl_opt.runtime.progress import Progress, Step, as_progress
from irl_opt.solving.attempt import summed
from irl_opt.solving.solution import Solution
from irl_opt.types import FeaturesLike, PolicyLike

Choice: TypeAlias = Literal["auto", "center", "sparse"]
FEW_FEATURES = 50
"""Up to this many features that the user chose, "auto" is the centre."""

# Margins, as shares of r_max:
FIXED_FLOOR = 1e-4
BROKEN = 10 * TOLERANCE
CAP = 1e-3
FINE = 0.01
"""A comparison that only smaller rewards than this enter has those shares taken of its own size."""


@as_call
def recover(
    mdp: MDP,
    policy: PolicyLike,
    *,
    features: FeaturesLike | None = None,
    choose: Choice = "auto",
    l1: float | Literal["auto"] = "auto",
    r_max: float = 1.0,
    break_ties: bool = True,
    subject_to: ConstraintsLike = (),
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Recovery:
    """Find a reward under which the policy is optimal and, as far as can be, nothing else is.

    Each feature counts as if its largest size were 1, so units do not change the answer. Weights
    come in the user's units.

    Parameters
    ----------
    mdp : MDP
        The model in which the expert acts.
    policy : PolicyLike
        What the expert does in each state that is not terminal.
    features : FeaturesLike, optional
        The reward is their weighted sum. Without them there is one weight per state.
    choose : {"auto", "center", "sparse"}, optional
        "center" is the mean of all the rewards that explain the policy, which predicts best where
        the features were chosen because they matter. "sparse" is Ng and Russell's LP. "auto" is
        the centre with up to 50 features, unless `l1` is given or each state has its own weight.
    l1 : float or "auto", optional
        λ of the sparse answer. "auto" is 0.9 of the one from which the answer is zero.
    r_max : float, optional
        A bound on each feature's largest contribution to the reward.
    break_ties : bool, optional
        Require a margin of every other action that can have one.
    subject_to : Constraint or list of them, optional
        Side constraints, such as ``Weight("wear") <= 0``.
    solver : str or Backend, optional
        As in `Problem.solve`.
    time_limit : float, optional
        Seconds for the whole call.
    progress : callable, optional
        Is called with a `Step` before each stage.

    Returns
    -------
    Recovery
        A checked `Solution`. The same input always gives the same one.

    Raises
    ------
    InputError
        If the policy or the features do not fit the MDP, or `l1` would give the zero reward.
    InfeasibleError
        If no reward of this form prefers the policy, or the side constraints conflict.
    SolverError
        If no answer passed the check in time.
    """
    progress = as_progress(progress)
    start = time.perf_counter()
    chosen = None if isinstance(l1, str) and l1 == "auto" else number(l1, "l1", least=0)
    mdp = as_mdp(mdp, "recover")
    problem = Problem(mdp, policy, features=features).subject_to(Optimal(), subject_to)
    r_max = number(r_max, "r_max", above=0)
    wants_centre = _wants_centre(choose, chosen, problem)
    steps = _Steps(
        problem, problem.scope.sizes, r_max, solver, Deadline.after(time_limit), progress
    )
    try:
        solution, used, critical, floor, where = _sparse(steps, chosen, break_ties)
    except InfeasibleError as error:
        if error.conflict or (sizes := _sizes_beside_rare_events(steps.expert)) is None:
            raise
        steps = replace(steps, r_max=r_max, sizes=sizes)
        solution, used, critical, floor, where = _sparse(steps, chosen, break_ties)
    centre = steps.centre(r_max, floor, where) if wants_centre else None
    if centre is not None:
        solution, floor = centre
    timings = {**steps.timings, "total": time.perf_counter() - start}
    fields: dict[str, Any] = vars(solution) | {"timings": timings}
    return Recovery(
        **fields,
        choose="center" if centre else "sparse",
        l1=None if centre else used,
        critical_l1=critical,
        floor=floor,
        r_max=r_max,
        consistent=problem,
        _given_r_max=r_max,
    )


def _wants_centre(choose: Choice, l1: float | None, problem: Problem) -> bool:
    if not isinstance(choose, str) or choose not in get_args(Choice):
        raise InputError(f"choose must be 'auto', 'center' or 'sparse', not {choose!r}")
    if choose == "center" and l1 is not None:
        raise InputError("l1 shapes the sparse answer and not the centre, so leave out one of them")
    if choose != "auto":
        return choose == "center"
    features = problem.scope.features
    assert features is not None
    return l1 is None and has_few_features(features) and fits(problem)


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


def _sparse(
    steps: _Steps, chosen: float | None, break_ties: bool
) -> tuple[Solution, float, float, float, Mask | None]:
    """The paper's LP: its answer, λ, λ₀, the floor, and the deviations that have it."""
    r_max, where = steps.r_max, None
    critical = steps.critical(None)
    if break_ties and critical > BROKEN * steps.strengths.min(initial=1.0):
        r_max = steps.fit_box(L1_SHARE * critical)
    floor = FIXED_FLOOR * r_max if break_ties else 0.0
    solution = None
    if critical > BROKEN * steps.strengths.min(initial=1.0) and not _too_large(chosen, critical):
        l1 = L1_SHARE * critical if chosen is None else chosen
        solution = steps.with_fixed_floor(l1, floor) if break_ties else steps.final(l1, floor, None)
    if solution is None:
        where = steps.breakable()
        critical = critical if where is None else steps.critical(where)
        if _too_large(chosen, critical):
            raise InputError(
                f"l1 = {chosen:g} is not below λ₀ = {critical:.7g}, so the answer would be the "
                "zero reward; choose a smaller l1, or leave it to 'auto'"
            )
        l1 = L1_SHARE * critical if chosen is None else chosen
        if break_ties:
            beta = steps.largest_floor(where)
            floor = min(beta / 2, max(0.01 * beta, BROKEN * r_max))
            floor = floor if floor > TOLERANCE * r_max / 10 else 0.0
        solution = steps.final(l1, floor, where)
    if solution.certificate.trivial:
        raise InfeasibleError(
            f"the best reward at l1 = {l1:.4g} prefers nothing; try a smaller l1, or looser "
            "side constraints"
        )
    return solution, float(l1), critical, floor, where


def _sizes_beside_rare_events(expert: Expert) -> Floats | None:
    """Sizes at which the ordinary features are no stronger than one that a rare event brings.

    A cost can then be small enough for a rare crash to outweigh it. None if there is no such event.
    """
    if len(expert.names) > FEW_FEATURES:
        return None
    alone = np.diag(1 / expert.sizes)
    effects = np.array([largest(expert.at_deviations(expert.evaluate(w))) for w in alone])
    rare = (effects > RESIDUE) & (effects < FIXED_FLOOR)
    if not rare.any() or effects.max() < FIXED_FLOOR:
        return None
    return np.where(rare, expert.sizes, expert.sizes * FINE / effects[rare].min())


def _too_large(l1: float | None, critical: float) -> bool:
    return l1 is not None and l1 >= critical * (1 - TOLERANCE)


@dataclass(eq=False)
class _Steps:
    """The LPs of `recover`. `where` is a mask of the breakable deviations, or None for all."""

    problem: Problem
    sizes: Floats
    """What each weight is multiplied by, in the box and in the penalty."""
    r_max: float
    solver: SolverLike
    deadline: Deadline
    progress: Progress
    timings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.problem.expert is None:
            raise InputError("recover needs the expert's policy")
        self.expert: Expert = self.problem.expert
        self.norm = L1(scale=self.sizes)
        self._entering_at_one = self.expert.sizes_at(1 / self.sizes, 1 / self.sizes).entering
        self._set_box(self.r_max * self._entering_at_one)

    def _set_box(self, entering: Floats) -> None:
        """`entering` has the size of the rewards that enter each comparison."""
        shares = self.expert.at_deviations(entering) / self.r_max
        self.strengths = np.where(shares < FINE, shares, 1.0)
        self.box = Box(self.r_max / self.sizes)
        self.boxed = self.problem.subject_to(self.box)

    def fit_box(self, l1: float) -> float:
        """Where side constraints set the reward's size, shrink r_max to it, for floors' sake."""
        if bound_sizes(self.problem) or any(isinstance(c, Box) for c in self.problem.constraints):
            point = self._solve("sizing the reward", self._declare(l1, 0.0, None)).point
            self.r_max = min(2 * largest(point.weights * self.sizes) or np.inf, self.r_max)
            entering = self.r_max * self._entering_at_one
            self._set_box(np.minimum(entering, 2 * point.sizes(self.expert).entering))
        return self.r_max

    def critical(self, where: Mask | None) -> float:
        self.progress(Step("choosing λ"))
        critical, timings = find_critical_l1(
            self.problem, Margin(where=where), self.norm, self.solver, self.deadline
        )
        self._count(timings)
        return critical

    def with_fixed_floor(self, l1: float, floor: float) -> Solution | None:
        """The answer under a fixed floor, unless that is infeasible or shapes the answer."""
        self.progress(Step("solving for the reward"))
        problem = self._declare(l1, floor, None)
        solution = problem.try_solve(
            self.solver, time_limit=self.deadline, on_attempt=lambda a: self._count(a.timings)
        )
        if solution is None and self._widest.min(initial=floor) >= floor:
            # The floor can be met, so it was the solver that failed.
            solution = self._solve("solving for the reward", problem)
        # With no floor, each unit of ‖w‖₁ earns at least λ of margin.
        if solution and solution.value(Margin()) >= l1 / 2 * solution.value(self.norm):
            return solution
        return None

    def final(self, l1: float, floor: float, where: Mask | None) -> Solution:
        return self._solve("solving for the reward", self._declare(l1, floor, where))

    def centre(
        self, r_max: float, floor: float, where: Mask | None
    ) -> tuple[Solution, float] | None:
        """The certified centre and its floor, or None if the rewards are too thin to have one."""
        self.progress(Step("finding the centre"))
        if (found := sample(self.problem, r_max, 0, self.deadline)) is None:
            return None
        # The floor is there to break ties. It must not move a centre that has none.
        margins = self.expert.at_deviations(self.expert.evaluate(found.centre)) / self.strengths
        least = margins[self.expert.select(where)].min(initial=np.inf)
        floor = min(floor, max(least / 2, BROKEN * self.r_max))
        box = Box(np.maximum(self.r_max / self.sizes, np.abs(found.centre)))
        nearest = self.problem.minimize(L1(found.centre, scale=self.sizes)).subject_to(box)
        solution = self._solve("checking the centre", self._strictly(nearest, floor, where))
        return None if solution.certificate.trivial else (solution, floor)

    def breakable(self) -> Mask | None:
        pairs = self.expert.deviations.pairs
        tied = np.zeros(self.expert.mdp.shape, bool)
        tied.flat[pairs] = True
        broken = np.zeros_like(tied)
        # One answer may give up a breakable tie for the sake of others, so ask about the rest.
        while tied.any():
            margins = self._capped(tied) if broken.any() else self._widest
            newly = pairs[(margins > BROKEN * self.r_max) & tied.flat[pairs]]
            if not len(newly):
                break
            tied.flat[newly], broken.flat[newly] = False, True
        if not broken.any():
            raise InfeasibleError(self._why_none())
        return broken if tied.any() else None

    @cached_property
    def _widest(self) -> Floats:
        return self._capped(None)

    def _capped(self, where: Mask | None) -> Floats:
        """The margins of a reward that makes as many of these positive as it can."""
        capped = CappedMargin(CAP * self.r_max, where=where).relative_to(self.strengths)
        problem = self.boxed.maximize(capped)
        point = self._solve("finding ties to break", problem).point
        return point.margins(self.expert) / self.strengths

    def largest_floor(self, where: Mask | None) -> float:
        problem = self.boxed.maximize(LeastMargin(where=where).relative_to(self.strengths))
        return max(self._solve("choosing a floor for the margins", problem).objective, 0.0)

    def _declare(self, l1: float, floor: float, where: Mask | None) -> Problem:
        problem = self.boxed.maximize(Margin(where=where) - l1 * self.norm)
        return self._strictly(problem, floor, where)

    def _strictly(self, problem: Problem, floor: float, where: Mask | None) -> Problem:
        strictly = Optimal(floor, where=where).relative_to(self.strengths)
        return problem.subject_to(strictly) if floor else problem

    def _why_none(self) -> str:
        if self.expert.mdp.allowed.sum(axis=1).max() < 2:
            return "no reward can prefer this policy: no state allows more than one action"
        if not len(self.expert.groups):
            return (
                "no reward can prefer this policy: in every state the expert uses all the actions "
                "that differ. For a noisy expert, use fit"
            )
        side = " that meets the side constraints" if len(self.problem.constraints) > 1 else ""
        return (
            f"no reward of this form{side} prefers the expert's action anywhere while keeping the "
            "policy optimal. Try other features, such as ones that depend on the action, or use "
            "fit if the expert is noisy"
        )

    def _solve(self, message: str, problem: Problem) -> Solution:
        self.progress(Step(message))
        try:
            solution = problem.solve(self.solver, time_limit=self.deadline)
        except InfeasibleError as error:
            if str(self.box) not in error.conflict:
                raise
            advice = f"That box is r_max = {self.r_max:g} over each feature's size; raise r_max."
            raise InfeasibleError(f"{error}\n{advice}", error.conflict) from None
        self._count(solution.timings)
        return solution

    def _count(self, timings: Mapping[str, float]) -> None:
        self.timings = summed(self.timings, timings)
