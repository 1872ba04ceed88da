"""What has been verified about a reward, from the MDP and the reward alone.

A certificate shows that the reward explains the policy, not that it is the true one.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from irl_opt.arrays import Floats, largest, number
from irl_opt.errors import SolverError
from irl_opt.language.expert import Expert
from irl_opt.language.scope import Point
from irl_opt.language.sources import RESIDUE, TOLERANCE
from irl_opt.model.features import as_reward
from irl_opt.model.labels import listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.verify.exact import prove


@dataclass(frozen=True, repr=False)
class Certificate:
    """A field that does not apply is None. With several experts, each field covers them all."""

    policy_optimal: bool | None = None
    worst_advantage: float | None = None
    """The most that any action gains over one that the expert uses, in the reward's units."""
    ties: tuple[Hashable, ...] | None = None
    """States where another action, not an indistinguishable one, is as good as the expert's."""
    indistinguishable: tuple[tuple[Hashable, Hashable], ...] | None = None
    """The (state, action) pairs that no reward of this form can tell from the expert's action."""
    trivial: bool | None = None
    """Whether the reward prefers nothing: every margin is zero."""
    gap: float | None = None
    """From the objective to the duals' bound on it, as a share of the size of its parts."""
    tolerance: float = TOLERANCE
    """The advantage or margin that counts as zero, in the reward's units."""
    proved: bool | None = None
    """With `exact=True`: whether the policy is proved strictly optimal, with no tolerance."""
    exactly_optimal: bool | None = None
    """With `exact=True`: whether no action gains anything at all; None if that was not decided."""
    least_loss: float | None = None
    """Where `proved`: a lower bound on what any other action loses, in the reward's units."""
    best_deviation: tuple[Hashable, Hashable] | None = None
    """Where `exactly_optimal` is false: the (state, action) that gains most."""

    def __repr__(self) -> str:
        fields = {
            name: f"({listing(value, 3)})" if isinstance(value, tuple) else repr(value)
            for name, value in vars(self).items()
            if value is not None
        }
        return f"Certificate({', '.join(f'{name}={text}' for name, text in fields.items())})"


def certify(
    mdp: MDP, policy: Any, reward: Any, *, r_max: float | None = None, exact: bool = False
) -> Certificate:
    """Check any reward, of shape S or S×A, at the scale `r_max` or else at the reward's own.

    With `exact`, nothing is rounded: `worst_advantage` is a rigorous upper bound, `ties` and
    `indistinguishable` use no tolerance, and `proved` says if the policy is strictly optimal.
    """
    expert, reward = Expert(as_mdp(mdp, "certify"), policy), as_reward(mdp, reward)
    unit = _scale_of(expert, reward) if r_max is None else number(r_max, "r_max", above=0)
    if exact:
        return _certify_exactly(mdp, expert.policy, reward, TOLERANCE * unit)
    return _certify(expert, reward, TOLERANCE * unit, free=reward.ndim == 2)


def _certify_exactly(mdp: MDP, policy: Floats, reward: Floats, tolerance: float) -> Certificate:
    proof = prove(mdp, policy, reward)
    gains, worse = proof.gains, proof.sign < 0
    optimal = bool((gains <= tolerance).all())
    s, a = np.unravel_index(np.argmax(np.where(proof.sign > 0, gains, 0.0)), mdp.shape)
    has_loss = proof.strictly_optimal and proof.rivals.any()
    return Certificate(
        policy_optimal=optimal,
        worst_advantage=float(gains.max()),
        ties=mdp.states.pick(np.flatnonzero((proof.rivals & ~worse).any(axis=1))),
        indistinguishable=tuple(
            (mdp.states[s], mdp.actions[a]) for s, a in np.argwhere(proof.copies)
        ),
        trivial=optimal and not (proof.rivals & worse).any(),
        tolerance=tolerance,
        proved=proof.strictly_optimal,
        exactly_optimal=proof.optimal,
        least_loss=max(0.0, -float(proof.high[proof.rivals].max())) if has_loss else None,
        best_deviation=(mdp.states[s], mdp.actions[a]) if proof.optimal is False else None,
    )


def _scale_of(expert: Expert, reward: Floats) -> float:
    """Neither a large offset nor a large penalty that the expert avoids may loosen the check."""
    if reward.ndim == 2:
        reward = np.append(reward[expert.policy > 0], reward.max())
    size = largest(reward)
    return float(np.clip(np.ptp(reward), 1e-3 * size, size)) or 1.0


def certify_point(point: Point) -> Certificate:
    """Check an answer against every expert of its problem."""
    sources, experts = point.scope.sources, point.scope.experts
    parts = [_certify(e, point.reward(e.features), point.tolerance) for e in experts]
    sampled = [largest(point.margins(s)) <= point.tolerance for s in sources if s not in experts]
    trivial = all([*sampled, *(part.trivial for part in parts)]) if sources else None
    certificate = Certificate(trivial=trivial, tolerance=point.tolerance)
    if not parts:
        return certificate
    return replace(
        certificate,
        policy_optimal=all(part.policy_optimal for part in parts),
        worst_advantage=max(part.worst_advantage or 0.0 for part in parts),
        ties=tuple(dict.fromkeys(chain(*(part.ties or () for part in parts)))),
        indistinguishable=tuple(dict.fromkeys(chain(*(p.indistinguishable or () for p in parts)))),
    )


def _certify(expert: Expert, reward: Floats, tolerance: float, free: bool = False) -> Certificate:
    """`free` says that the reward could be anything on (state, action) pairs."""
    mdp, used = expert.mdp, expert.policy > 0
    values, q = expert.evaluate(reward)
    # V is trusted only because it meets the policy's own Bellman equation.
    own = (expert.policy * np.where(used, q, 0.0)).sum(axis=1)
    if largest((own - values)[~mdp.terminal]) > max(tolerance, 1e-12 * largest(values)) / 10:
        raise SolverError("the policy's values could not be computed accurately enough to check")
    least_used = np.where(used, q, np.inf).min(axis=1)
    advantage = float(np.max(q.max(axis=1) - least_used, initial=0.0))

    others = mdp.allowed & ~used
    distinct = others if free else _distinguishable(expert)
    margins = np.where(distinct, values[:, None] - q, np.nan) / mdp.discount
    return Certificate(
        policy_optimal=advantage <= tolerance,
        worst_advantage=advantage,
        ties=mdp.states.pick(np.flatnonzero((margins <= tolerance).any(axis=1))),
        indistinguishable=tuple(
            (mdp.states[s], mdp.actions[a]) for s, a in np.argwhere(others & ~distinct)
        ),
        trivial=advantage <= tolerance and not (margins > tolerance).any(),
        tolerance=tolerance,
    )


def _distinguishable(expert: Expert) -> Any:
    """The deviations whose margin is not zero for all weights. Two random weights show which."""
    pairs = expert.deviations.pairs
    if len(expert.names) < expert.mdp.n_states or expert.features.per_action:
        probes = np.random.default_rng(0).normal(size=(2, len(expert.names))) / expert.sizes
        felt = np.max([np.abs(expert.margins(weights)) for weights in probes], axis=0)
        pairs = pairs[felt > RESIDUE / (1 - expert.mdp.discount)]
    mask = np.zeros(expert.policy.size, bool)
    mask[pairs] = True
    return mask.reshape(expert.mdp.shape)
