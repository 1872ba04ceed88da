"""`recover`: a reward that explains a policy, with ties broken.

The sparse answer (see `sparse.py`) comes first, and shows which ties can be broken. The centre (see
`centre.py`) breaks the same ones. It is found by sampling, so one last LP gives the nearest reward
that meets every constraint, which certifies it like any other answer.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from irl_opt.algorithms.recover.centre import sample
from irl_opt.algorithms.recover.paper import DEFAULT_R_MAX
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.algorithms.recover.sparse import FLOOR_SHARE, TINY_MARGIN, Answer, SparseSearch
from irl_opt.errors import InfeasibleError, InputError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.language.terms import L1, Box, Optimal
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import ROUNDING, STRICT_MARGIN_TOL
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import announce, as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.solving.attempt import summed
from irl_opt.types import FeaturesLike, PolicyLike

Choice: TypeAlias = Literal["auto", "center", "sparse"]
FEW_FEATURES = 50
"""Up to this many features that the user chose, "auto" is the centre."""


@as_call
def recover(
    mdp: MDP,
    policy: PolicyLike,
    *,
    features: FeaturesLike | None = None,
    choose: Choice = "auto",
    l1: float | Literal["auto"] = "auto",
    r_max: float | None = None,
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
        A bound on each feature's largest contribution to the reward. By default there is none:
        side constraints set the reward's scale, or else the largest contribution is 1.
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
    start = time.perf_counter()
    given_l1 = None if isinstance(l1, str) and l1 == "auto" else number(l1, "l1", least=0)
    r_max = None if r_max is None else number(r_max, "r_max", above=0)
    problem = Problem(as_mdp(mdp, "recover"), policy, features=features)
    if problem.expert is None:
        raise InputError("recover needs the expert's policy")
    problem = problem.subject_to(Optimal(), subject_to)
    wants_centre = _wants_centre(choose, given_l1, problem)

    timings: list[dict[str, float]] = []
    search = SparseSearch(
        problem,
        problem.feature_sizes,
        given_l1,
        r_max,
        break_ties,
        lambda a: timings.append(a.timings),
    )
    try:
        sparse = search.run()
    except InfeasibleError as error:
        if error.conflict or (sizes := _sizes_for_rare_events(problem)) is None:
            raise
        search = replace(search, sizes=sizes)
        sparse = search.run()
    centre = _certified_centre(search, sparse) if wants_centre else None
    answer = centre or sparse

    total = {**summed(*timings), "total": time.perf_counter() - start}
    fields: dict[str, Any] = vars(answer.solution) | {"timings": total}
    return Recovery(
        **fields,
        choose="center" if centre else "sparse",
        l1=None if centre else answer.l1,
        critical_l1=answer.critical_l1,
        floor=answer.floor.value,
        r_max=r_max or max(DEFAULT_R_MAX, round(largest(answer.solution.contributions), 9)),
        consistent=problem,
        _given_r_max=r_max,
    )


def _certified_centre(search: SparseSearch, sparse: Answer) -> Answer | None:
    """The centre in place of the sparse answer, or None if the rewards are too thin to have one."""
    announce("finding the centre")
    problem, scale, floor = search.problem, sparse.scale, sparse.floor
    if (found := sample(problem, search.r_max, 0)) is None:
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


def _wants_centre(choose: Choice, l1: float | None, problem: Problem) -> bool:
    if not isinstance(choose, str) or choose not in get_args(Choice):
        raise InputError(f"choose must be 'auto', 'center' or 'sparse', not {choose!r}")
    if choose == "center" and l1 is not None:
        raise InputError("l1 shapes the sparse answer and not the centre, so leave out one of them")
    if choose != "auto":
        return choose == "center"
    return l1 is None and has_few_features(problem.features) and problem.margins_fit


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
