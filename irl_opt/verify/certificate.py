"""What has been verified about a reward, from the MDP and the reward alone.

A certificate shows that the reward explains the policy, not that it is the true one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from irl_opt.language.evidence import Evidence, EvidenceLike, as_evidence
from irl_opt.language.expert import Expert
from irl_opt.language.judgement import Judgement
from irl_opt.language.scope import Point
from irl_opt.model.labels.names import listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.rewards import as_reward
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import as_call
from irl_opt.types import RewardLike
from irl_opt.verify.unseen import prove_observed

T = TypeVar("T")


class _OnDemand(Generic[T]):
    """A field that may be given as a function, which is called when the field is first read."""

    def __init__(self, default: T) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            return self._default
        if callable(value := vars(instance)[self._name]):
            vars(instance)[self._name] = value = value()
        return cast("T", value)

    def __set__(self, instance: object, value: T | Callable[[], T]) -> None:
        vars(instance)[self._name] = value


@dataclass(frozen=True, repr=False)
class Certificate:
    """What the check of a reward found.

    A field that does not apply is None. With several experts, each field covers them all. A state
    is then an (expert, state), with the expert's name or else its number from 1.

    Attributes
    ----------
    policy_optimal : bool or None
        Whether no action gains more than the tolerance over the expert's.
    worst_advantage : float or None
        The most that any action gains over one that the expert uses, in the reward's units.
    ties : tuple or None
        States where another action, not an indistinguishable one, is as good as the expert's.
    indistinguishable : tuple or None
        The (state, action) pairs that no reward of this form can tell from the expert's action.
    trivial : bool or None
        Whether the reward prefers nothing: every margin is zero.
    gap : float or None
        From the objective to the duals' bound on it, as a share of the size of its parts.
    tolerance : float
        The advantage that counts as zero, in the reward's units, in the comparison that decided.
    proved : bool or None
        With ``exact=True``: whether the policy is proved strictly optimal, with no tolerance.
    exactly_optimal : bool or None
        With ``exact=True``: whether no action gains anything at all; None if that was not decided.
    least_loss : float or None
        Where `proved`: a lower bound on what any other action loses, in the reward's units.
    best_deviation : tuple or None
        Where `exactly_optimal` is false: the (state, action) that gains most.
    endless : tuple or None
        With a discount of 1: the states among which tied actions could keep a policy for ever. The
        expert is compared only with policies that end.
    paying_cycle : tuple or None
        With a discount of 1: a state on a cycle that pays, if any. No policy is optimal then.
    observed : int or None
        Where the evidence leaves states out, how many it has. The others were planned afresh, and
        the fields above are about the observed decisions.
    """

    policy_optimal: bool | None = None
    worst_advantage: float | None = None
    # The verdict needs no field that is on demand, and most answers within a method go unread.
    ties: _OnDemand[tuple[Hashable, ...] | None] = _OnDemand(None)
    indistinguishable: _OnDemand[tuple[tuple[Hashable, Hashable], ...] | None] = _OnDemand(None)
    trivial: bool | None = None
    gap: float | None = None
    tolerance: _OnDemand[float] = _OnDemand(TOLERANCE)
    proved: bool | None = None
    exactly_optimal: bool | None = None
    least_loss: float | None = None
    best_deviation: tuple[Hashable, Hashable] | None = None
    endless: _OnDemand[tuple[Hashable, ...] | None] = _OnDemand(None)
    paying_cycle: tuple[Hashable, ...] | None = None
    observed: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        texts = {
            name: f"({listing(value, 3)})" if isinstance(value, tuple) else repr(value)
            for name, value in self.__getstate__().items()
            if value is not None
        }
        return f"Certificate({', '.join(f'{name}={text}' for name, text in texts.items())})"


@as_call
def certify(
    mdp: MDP,
    policy: EvidenceLike | Evidence,
    reward: RewardLike,
    *,
    r_max: float | None = None,
    exact: bool = False,
) -> Certificate:
    """Check whether a policy is optimal under a reward from anywhere.

    Each action is judged against the rewards that can follow it or the expert's action, so an
    offset, or a huge penalty elsewhere, changes no verdict.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : PolicyLike, Log or list of episodes
        The decisions to check. In any states that they leave out, the best actions are planned.
    reward : RewardLike
        By state, or by state and action.
    r_max : float, optional
        Take every entry of the reward as known only to a millionth of this, as for the answer of
        a solver under ``Box(r_max)``.
    exact : bool, optional
        Round nothing. `worst_advantage` is then a rigorous upper bound, `ties` and
        `indistinguishable` use no tolerance, and `proved` says if the policy is strictly optimal.

    Returns
    -------
    Certificate
        The verdict is its `policy_optimal`.

    Raises
    ------
    InputError
        If the policy or the reward does not fit the MDP, if the discount is 0, or if the policy has
        no values: it never ends at a discount of 1, or has two recurrent classes under the average.
    SolverError
        If the discount is so close to 1 that the policy's values cannot be computed.
    """
    expert, table = Expert(as_mdp(mdp, "certify"), as_evidence(mdp, policy)), as_reward(mdp, reward)
    r_max = None if r_max is None else number(r_max, "r_max", above=0)
    judged = expert.judgement_of(table, r_max)
    if exact:
        return _certify_exactly(expert, judged)
    # Some reward by state and action can tell any two actions apart.
    distinct = expert.unused if table.ndim == 2 else expert.distinguishable
    return replace(_certify(expert, judged, distinct))  # The copy is whole, and holds no model.


def certify_point(point: Point, gap: float | None = None) -> Certificate:
    """Check the reward of an answer against every expert of its problem, as `certify` does."""
    sources, experts = point.scope.sources, point.scope.experts
    parts = [_certify(x, point.judgement(x), x.distinguishable) for x in experts]
    sampled = [
        (np.abs(point.comparisons(source)) <= TOLERANCE * point.sizes(source).net).all()
        for source in sources
        if source not in experts
    ]
    trivial = all([*sampled, *(part.trivial for part in parts)]) if sources else None
    if not parts:
        return Certificate(trivial=trivial, gap=gap, tolerance=TOLERANCE * point.unit)

    def whose(expert: Expert, state: Hashable) -> Hashable:
        return state if len(experts) == 1 else (point.scope.source_names[expert], state)

    def gathered(states: list[tuple[Hashable, ...] | None]) -> tuple[Hashable, ...] | None:
        if all(each is None for each in states):
            return None
        return tuple(
            whose(x, s) for x, each in zip(experts, states, strict=True) for s in each or ()
        )

    by_expert = list(zip(experts, parts, strict=True))
    worst = max(parts, key=lambda part: (not part.policy_optimal, part.worst_advantage))
    return Certificate(
        policy_optimal=worst.policy_optimal,
        worst_advantage=max(part.worst_advantage or 0.0 for part in parts),
        ties=lambda: gathered([part.ties for part in parts]),
        indistinguishable=lambda: tuple(
            (whose(x, s), a) for x, part in by_expert for s, a in part.indistinguishable or ()
        ),
        trivial=trivial,
        gap=gap,
        tolerance=lambda: worst.tolerance,
        endless=lambda: gathered([part.endless for part in parts]),
        paying_cycle=gathered([part.paying_cycle for part in parts]),
        observed=_observed(*experts),
    )


def _certify(expert: Expert, judged: Judgement, distinct: Mask) -> Certificate:
    """`distinct` has the unused actions that some reward can tell from the used ones."""
    mdp, optimal = expert.mdp, judged.optimal

    def tied() -> Mask:
        return np.asarray(-judged.advantages <= judged.tolerances)

    return Certificate(
        policy_optimal=optimal,
        worst_advantage=float(judged.gains.max(initial=0.0)) + 0.0,
        ties=lambda: mdp.states.pick(np.flatnonzero((distinct & tied()).any(axis=1))),
        indistinguishable=lambda: _pairs(mdp, expert.unused & ~distinct),
        trivial=optimal and not judged.prefers_policy_to_any(distinct),
        tolerance=lambda: _deciding_tolerance(judged.gains, judged.tolerances),
        endless=lambda: _endless(judged, tied()),
        paying_cycle=_cycle_state(mdp, judged.paying_cycle),
        observed=_observed(expert),
    )


def _certify_exactly(expert: Expert, judged: Judgement) -> Certificate:
    mdp, policy = expert.mdp, judged.comparisons.chain.policy
    proof = prove_observed(mdp, policy, judged.reward, expert.evidence.unseen)
    tolerances = judged.tolerances_for(proof.high)
    cycle = None if proof.optimal else judged.paying_cycle_for(proof.high)
    gains, worse = proof.gains, proof.sign < 0
    optimal = bool((gains <= tolerances).all()) and cycle is None
    best = np.array([np.argmax(np.where(proof.sign > 0, gains, 0.0))])
    has_loss = proof.strictly_optimal and proof.rivals.any()
    return Certificate(
        policy_optimal=optimal,
        worst_advantage=float(gains.max()),
        ties=mdp.states.pick(np.flatnonzero((proof.rivals & ~worse).any(axis=1))),
        indistinguishable=_pairs(mdp, proof.copies),
        trivial=optimal and not (proof.rivals & worse).any(),
        tolerance=_deciding_tolerance(gains, tolerances),
        proved=proof.strictly_optimal,
        exactly_optimal=proof.optimal,
        least_loss=max(0.0, -float(proof.high[proof.rivals].max())) if has_loss else None,
        best_deviation=mdp.pair_labels(best)[0] if proof.optimal is False else None,
        endless=_endless(judged, ~worse),
        paying_cycle=_cycle_state(mdp, cycle),
        observed=_observed(expert),
    )


def _observed(*experts: Expert) -> int | None:
    counts = (int(expert.evidence.observed.sum()) for expert in experts)
    return None if all(expert.evidence.whole for expert in experts) else sum(counts)


def _endless(judged: Judgement, tied: Mask) -> tuple[Hashable, ...] | None:
    """At γ = 1, the states among which tied actions can keep a policy for ever."""
    mdp, policy = judged.comparisons.mdp, judged.comparisons.chain.policy
    return mdp.criterion.endless(mdp, mdp.matrix, (tied & mdp.allowed) | (policy > 0))


def _cycle_state(mdp: MDP, cycle: int | None) -> tuple[Hashable, ...] | None:
    return None if cycle is None else (mdp.states[cycle],)


def _deciding_tolerance(gains: Floats, tolerances: Floats) -> float:
    """That of the largest gain that fails, or else of the largest gain, or else the median."""
    for deciding in (gains > tolerances, gains > 0):
        if deciding.any():
            return float(tolerances.flat[np.where(deciding, gains, 0.0).argmax()])
    return float(np.quantile(tolerances, 0.5, method="lower"))


def _pairs(mdp: MDP, mask: Mask) -> tuple[tuple[Hashable, Hashable], ...]:
    return mdp.pair_labels(np.flatnonzero(mask))
