"""`recover`: a reward that explains an expert's decisions, or all but a few of them.

Closed evidence, such as a whole policy, takes linear programs alone (see `explain.py`). Where those
find no reward, or the evidence is not closed, a search finds weights that leave few decisions
unexplained (see `audit.py`). Those are set aside, and the rest are explained from there.
"""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any, Literal, get_args

import numpy as np

from irl_opt.algorithms.recover.audit import Audit, audit
from irl_opt.algorithms.recover.exceptions import exceptions_table, in_words
from irl_opt.algorithms.recover.explain import Choice, Explainer, Explanation, has_few_features
from irl_opt.algorithms.recover.paper import DEFAULT_R_MAX
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.algorithms.recover.rivals import Rivals, require_searchable
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.comparisons import Comparisons
from irl_opt.language.constraint import ConstraintsLike, as_constraints
from irl_opt.language.evidence import Evidence, EvidenceLike, as_evidence
from irl_opt.language.judgement import Judgement
from irl_opt.language.terms import Box
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.runtime.arguments import count, number
from irl_opt.runtime.call import OutOfTimeError, as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.solving.attempt import summed
from irl_opt.types import FeaturesLike

QUICK_AUDIT = 100
"""Up to this many weights, the search is also made where there is an answer or a refusal."""


@as_call
def recover(
    mdp: MDP,
    policy: EvidenceLike,
    *,
    features: FeaturesLike | None = None,
    exceptions: int | Literal["auto"] = 0,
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
    policy : PolicyLike, Log or list of episodes
        What the expert does, in all states or in some. Where it was not seen, the expert is taken
        to act optimally too. Several actions in one state must be equally good.
    features : FeaturesLike, optional
        The reward is their weighted sum. Without them there is one weight per state.
    exceptions : int or "auto", optional
        The most (state, action) pairs that may be set aside as wrong; "auto" is as many as it
        takes. A search sets aside as few decisions as it can, so a frequent one is dearer.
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
        If no reward of this form prefers the policy, or the side constraints conflict. Its
        `exceptions` are a few decisions that stand in the way.
    SolverError
        If no answer passed the check in time.
    """
    start = time.perf_counter()
    given_l1 = None if isinstance(l1, str) and l1 == "auto" else number(l1, "l1", least=0)
    r_max = None if r_max is None else number(r_max, "r_max", above=0)
    is_auto = isinstance(exceptions, str) and exceptions == "auto"
    if not is_auto and isinstance(exceptions, bool | str):
        raise InputError(f'exceptions must be a number of decisions or "auto", not {exceptions!r}')
    most = np.inf if is_auto else count(exceptions, "exceptions", least=0)
    if not isinstance(choose, str) or choose not in get_args(Choice):
        raise InputError(f"choose must be 'auto', 'center' or 'sparse', not {choose!r}")
    if choose == "center" and given_l1 is not None:
        raise InputError("l1 shapes the sparse answer and not the centre, so leave out one of them")
    mdp = as_mdp(mdp, "recover")
    if policy is None:
        raise InputError("recover needs the expert's policy")
    evidence, side = as_evidence(mdp, policy), as_constraints(subject_to)
    mdp.criterion.require_future("explaining a policy by its margins")
    explainer = Explainer(as_features(mdp, features), side, choose, given_l1, r_max, break_ties)
    found, set_aside = _explained(explainer, evidence, most)

    total = {**summed(*explainer.timings), "total": time.perf_counter() - start}
    fields: dict[str, Any] = vars(found.solution) | {"timings": total}
    return Recovery(
        **fields,
        choose="center" if found.l1 is None else "sparse",
        l1=found.l1,
        critical_l1=found.critical_l1,
        floor=found.floor,
        r_max=r_max or max(DEFAULT_R_MAX, round(largest(found.solution.contributions), 9)),
        consistent=found.consistent,
        counts=evidence.counts,
        set_aside=set_aside,
        _given_r_max=r_max,
    )


def _explained(explainer: Explainer, evidence: Evidence, most: float) -> tuple[Explanation, Mask]:
    """The answer, and the S×A pairs that it sets aside."""
    answer, refusal = _directly(explainer, evidence, most)
    if answer is not None and not most:
        return answer, np.zeros(evidence.mdp.shape, bool)
    found, proved = None, refusal if evidence.closed else None
    if answer is None and (most or proved is None):
        found = _audit(explainer, evidence, most, None)
    elif len(explainer.features.names) <= QUICK_AUDIT:
        # There is an answer or a proved refusal already, so this search may fail.
        known = None if answer is None else answer.solution.point.weights
        with suppress(InputError, InfeasibleError, SolverError, OutOfTimeError):
            found = _audit(explainer, evidence, most, known)

    n = 0 if found is None else found.unexplained.sum()
    if answer is not None and not 0 < n <= most:
        return answer, np.zeros(evidence.mdp.shape, bool)
    if found is None or (proved is not None and not n):
        raise refusal or InfeasibleError(
            "the search found no reward of this form that prefers any of these decisions; try "
            "other features, such as ones that depend on the action, or looser side constraints"
        )
    if n > most:
        raise _unexplained(explainer, evidence, found, most, proved)
    return _without(explainer, evidence, found.unexplained, found.weights)


def _directly(
    explainer: Explainer, evidence: Evidence, most: float
) -> tuple[Explanation | None, InfeasibleError | None]:
    """The answer with no exception or the reason for none, unless finding them takes the audit."""
    # For many weights, the search for the sparse answer needs no start.
    needs_start = explainer.prefers_centre or has_few_features(explainer.features)
    if (needs_start and not evidence.closed) or (most and not evidence.has_values):
        return None, None
    try:
        return explainer.explain(evidence), None
    except InfeasibleError as error:
        return None, error
    except InputError as error:
        if evidence.has_values:
            raise
        raise InputError(f"{error}. If an action is wrong, exceptions= sets it aside") from None


def _audit(
    explainer: Explainer, evidence: Evidence, most: float, known: Floats | None
) -> Audit | None:
    require_searchable(explainer.side)
    rivals = Rivals(evidence, explainer.features, explainer.side)
    if explainer.r_max is not None and not rivals.side.region().is_cone:
        rivals.side = rivals.side.subject_to(Box(explainer.r_max / rivals.sizes))
    return audit(evidence, rivals, most, known)


def _without(
    explainer: Explainer, evidence: Evidence, set_aside: Mask, weights: Floats
) -> tuple[Explanation, Mask]:
    """The answer without these pairs, from weights that explain the others."""
    while True:
        answer = explainer.explain(evidence.without(set_aside), weights)
        assert answer.consistent.expert is not None
        judged = answer.solution.point.judgement(answer.consistent.expert)
        # The answer is another reward than the search's, and may happen to explain more.
        losing = set_aside & (-judged.advantages > judged.tolerances)
        if (losing == set_aside).all() or not evidence.without(losing).has_values:
            return answer, set_aside
        set_aside, weights = losing, answer.solution.point.weights


def _unexplained(
    explainer: Explainer,
    evidence: Evidence,
    found: Audit,
    most: float,
    refusal: InfeasibleError | None,
) -> InfeasibleError:
    """The error that names the decisions which stand in the way. `refusal` is the LPs' own."""
    reward = explainer.features.centred.reward(found.weights)
    judged = Judgement(Comparisons(found.chain), reward)
    table = exceptions_table(evidence.counts, found.unexplained, judged)
    n, them = len(table), "it" if len(table) == 1 else "them"
    if most:
        cause = f"no reward was found that needs at most {most:.0f} of these decisions set aside"
    elif refusal is None:
        cause = "the search found no reward of this form that explains all the decisions"
    elif refusal.conflict:
        cause = f"{refusal}\nSo no reward explains all the decisions"
    else:
        cause = "no reward of this form explains all the decisions and prefers any of them"
    message = (
        f"{cause}. One explains all but {'this one' if n == 1 else f'these {n:,}'}, the shortest "
        f"list that was found:{in_words(table)}\nCorrect {them}, set {them} aside with "
        f"exceptions={n} (--exceptions {n}), or try other features. For a noisy expert, use fit"
    )
    return InfeasibleError(message, refusal.conflict if refusal else (), table)
