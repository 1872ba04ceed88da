"""Keeping a policy's values defined while it is improved, under the total and the average.

An improvement can close a new recurrent class. That class earns more per step than the policy
before it, which at γ = 1 earned nothing in the long run. So at γ = 1 it is a cycle that pays, and
no policy is best. Under the average, all other states are led into it; where some cannot be, the
best policy has two recurrent classes.
"""

from __future__ import annotations

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.bellman import Recurrent
from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain, chain_of
from irl_opt.model.reachability import closed_classes, hops_to, way_to
from irl_opt.numerics.arrays import Floats, Ints, Mask, csr
from irl_opt.numerics.tolerances import ROUNDING


class PayingCycleError(InputError):
    """Staying among some states for ever pays more than any policy that has values.

    `shares` is S×A: the share of all steps that each pair takes on that cycle.
    """

    def __init__(self, message: str, shares: Floats | None = None) -> None:
        super().__init__(message)
        self.shares = np.zeros((1, 1)) if shares is None else shares


def with_values(before: Chain, reward: Floats, gain: float, proposed: Ints) -> Ints:
    """As much of the proposed actions as leaves a policy that has values.

    `before` is the policy that they are to improve, and `gain` what it earns per step. A new class
    that earns no more than that keeps the actions of `before`. One that earns more, and that the
    policy cannot be led into, raises `PayingCycleError`.
    """
    mdp, criterion, actions = before.mdp, before.mdp.criterion, before.policy.argmax(axis=1)
    while not criterion.always_has_values:
        chain = chain_of(mdp, proposed)
        classes = np.where(mdp.terminal, -1, closed_classes(chain.matrix))
        if len(np.unique(classes[classes >= 0])) <= (0 if criterion.must_end else 1):
            break
        earned = chain.earned(reward)
        new = np.unique(classes[(classes >= 0) & (proposed != actions)])
        means = np.bincount(classes + 1, earned)[new + 1] / np.bincount(classes + 1)[new + 1]
        for first in new[np.argsort(-means)]:
            members = classes == first
            shares = _stationary_shares(chain, members)
            if shares @ (earned - ROUNDING * np.abs(earned)) <= gain:
                continue
            if criterion.must_end or not criterion.visitable(mdp.matrix, mdp.start)[first]:
                message = _refusal(before, int(shares.argmax()))
                raise PayingCycleError(message, shares[:, None] * chain.policy)
            arriving = np.isfinite(hops_to(chain.matrix, members))
            return np.where(arriving, proposed, way_to(mdp.matrix, members))
        proposed = np.where(classes >= 0, actions, proposed)
    return proposed


def pays_for_ever(mdp: MDP, state: int) -> str:
    """In words, that a cycle through this state pays."""
    return f"a cycle through state {mdp.states[state]!r} pays without limit"


def no_best_total(mdp: MDP, state: int) -> str:
    """In words, that at γ = 1 no policy is best, because of a cycle through this state."""
    return (
        f"with discount=1 no policy is best, since {pays_for_ever(mdp, state)}; make every cycle "
        "cost something, or use a discount below 1"
    )


def _refusal(before: Chain, state: int) -> str:
    mdp, reference = before.mdp, before.system.reference
    if reference is None:
        return no_best_total(mdp, state)
    return (
        'discount="average" needs one recurrent class, but the best policy has two: it stays '
        f"around state {mdp.states[state]!r}, which cannot be reached from state "
        f"{mdp.states[reference]!r}; use a discount below 1"
    )


def _stationary_shares(chain: Chain, members: Mask) -> Floats:
    """The share of all steps that each state has within one recurrent class."""
    mdp, at, shares = chain.mdp, np.flatnonzero(members), members.astype(np.float64)
    if len(at) > 1:
        states = Labels.distinct("state", mdp.states.pick(at))
        part = Pairs(states, mdp.actions, mdp.allowed[at], mdp.terminal[at])
        shares[at] = Recurrent(part, csr(chain.matrix[at][:, at]), members[at]).visits(shares[at])
    return shares
