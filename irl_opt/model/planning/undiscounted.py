"""Policy iteration for the total and the average, where not every policy has values.

A greedy step can close a new recurrent class. That class then earns more per step than the policy
before it, which at γ = 1 earned nothing in the long run. So at γ = 1 it is a cycle that pays, and
no policy is best. Under the average, all other states are led into it; where some cannot be, the
best policy has two recurrent classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError, SolverError
from irl_opt.model.criterion import Recurrent
from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.greedy import (
    PATIENCE,
    SWEEPS,
    TIE,
    chain_of,
    greedy,
    has_stalled,
    sweeps,
    toward,
)
from irl_opt.model.reachability import closed_classes, hops_to, repeatable, way_to
from irl_opt.numerics.arrays import Floats, Ints, Mask, csr, selector

ROUNDING = 1e-12
"""The share of a cycle's own rewards below which what it pays is rounding."""


class PayingCycleError(InputError):
    """Staying among some states for ever pays more than any policy that has values.

    Attributes
    ----------
    shares : numpy.ndarray
        S×A: the share of all steps that each pair takes on that cycle.
    """

    def __init__(self, message: str, shares: Floats | None = None) -> None:
        super().__init__(message)
        self.shares = np.zeros((1, 1)) if shares is None else shares

    @property
    def state(self) -> int:
        """The position of the cycle's most visited state."""
        return int(self.shares.sum(axis=1).argmax())


def first_policy(mdp: MDP, reward: Floats) -> Ints:
    """A policy that has values: it heads for the end, or else for the best lasting reward."""
    if mdp.terminal.any():
        return way_to(mdp.matrix, mdp.terminal)
    lasting = mdp.criterion.visitable(mdp.matrix, mdp.start)
    table = np.where(mdp.allowed & lasting[:, None], reward.reshape(mdp.n_states, -1), -np.inf)
    state, action = divmod(int(table.argmax()), mdp.n_actions)
    policy = way_to(mdp.matrix, np.arange(mdp.n_states) == state)
    policy[state] = action
    return policy


def improvements(mdp: MDP, reward: Floats, policy: Ints) -> Iterator[tuple[Chain, Floats]]:
    """Ever better deterministic policies with their values, from one that has values.

    Raises
    ------
    PayingCycleError
        If no policy that has values is optimal.
    """
    here, seen = _Policy(mdp, reward, policy), set[int]()
    hasty = may_hurry = True
    finished = False
    for evaluations in count(1):
        yield here.chain, here.values
        proposed, size = greedy(mdp, reward, here.values, here.actions)
        step, unreached = here.mended(proposed)
        if hash(here.actions.tobytes()) in seen:
            finished |= not may_hurry
            hasty, may_hurry, seen = False, False, set()
        if finished or np.array_equal(step, here.actions):
            if unreached:
                raise unreached
            return
        seen.add(hash(here.actions.tobytes()))
        # Sweeps save evaluations, but only the plain step is sure to improve.
        ahead = here.hurried(step, SWEEPS, leap=evaluations % PATIENCE == 0) if hasty else None
        before, here = here, ahead or here.stepped(step)
        stalled = here.is_like(before, size)
        finished, hasty = stalled and ahead is None, may_hurry and not stalled


def paying_cycle(mdp: MDP, reward: Floats) -> int | None:
    """A state on a cycle whose rewards add up to more than nothing, or None if there is none.

    The cycles are planned for apart, with leave to stop anywhere, so that no reward off a cycle can
    hide what it pays.
    """
    table = np.broadcast_to(reward.reshape(mdp.n_states, -1), mdp.shape)
    if not (table[mdp.allowed] > 0).any():
        return None
    cycles = repeatable(mdp.matrix, mdp.allowed)
    if not (table[cycles] > 0).any():
        return None
    n_states, n_actions = mdp.shape
    allowed = np.pad(np.column_stack([cycles, np.ones(n_states, bool)]), ((0, 1), (0, 0)))
    states, actions = np.nonzero(allowed)
    # The rows of the MDP, then one that stops, put in the order of the new pairs.
    rows = csr(sparse.block_diag([mdp.matrix, np.ones((1, 1))]))
    source = np.where(actions < n_actions, states * n_actions + actions, mdp.allowed.size)
    matrix = csr(selector(np.flatnonzero(allowed), allowed.size).T @ rows[source])
    labels = Labels.of("state", None, n_states + 1), Labels.of("action", None, n_actions + 1)
    pairs = Pairs(*labels, allowed, np.arange(n_states + 1) == n_states)
    stopping = MDP.assembled(pairs, matrix, 1.0, np.full(n_states + 1, 1 / (n_states + 1)))
    try:
        for _ in improvements(
            stopping, np.pad(table * cycles, (0, 1)), np.full(n_states + 1, n_actions)
        ):
            pass
    except PayingCycleError as error:
        return error.state
    return None


def refuse_paying_cycle(mdp: MDP, reward: Floats) -> None:
    """Raise an `InputError` if a cycle pays."""
    if (state := paying_cycle(mdp, reward)) is not None:
        raise InputError(_no_best_policy(mdp, state))


def endless_states(chain: Chain, tied: Mask) -> Ints:
    """The states among which the policy's actions and the S×A `tied` ones can stay for ever."""
    good = (tied & chain.mdp.allowed) | (chain.policy > 0)
    if not (good & (chain.policy < 1)).any():
        return np.zeros(0, int)
    return np.flatnonzero(repeatable(chain.mdp.matrix, good).any(axis=1))


def _no_best_policy(mdp: MDP, state: int) -> str:
    return (
        f"with discount=1 no policy is best, since {pays_for_ever(mdp, state)}; make every cycle "
        "cost something, or use a discount below 1"
    )


def pays_for_ever(mdp: MDP, state: int) -> str:
    """In words, that a cycle through this state pays."""
    return f"a cycle through state {mdp.states[state]!r} pays without limit"


@dataclass(frozen=True, eq=False)
class _Policy:
    """One action for each state, under which the policy has values."""

    mdp: MDP
    reward: Floats
    actions: Ints

    @cached_property
    def chain(self) -> Chain:
        return chain_of(self.mdp, self.actions)

    @cached_property
    def values(self) -> Floats:
        return self.chain.values(self.reward)

    @property
    def gain(self) -> float:
        return self.chain.system.gain(self.values)

    def _other(self, actions: Ints) -> _Policy:
        return _Policy(self.mdp, self.reward, actions)

    def is_like(self, before: _Policy, size: Floats) -> bool:
        """Whether it is better than the policy before by no more than rounding."""
        rise, reference = self.values - before.values, self.chain.system.reference
        if reference is None:
            return has_stalled(rise, size)
        gained = self.gain - before.gain > TIE * size[reference]
        return not gained and has_stalled(rise - rise[reference], size)

    def stepped(self, step: Ints) -> _Policy:
        """The policy `step` or, if its values cannot be computed, one that looks further ahead."""
        try:
            (after := self._other(step)).values  # noqa: B018
        except SolverError:
            for n_sweeps in (10 * SWEEPS, 100 * SWEEPS):
                if ahead := self.hurried(step, n_sweeps, leap=False):
                    return ahead
            raise
        return after

    def hurried(self, step: Ints, n_sweeps: int, *, leap: bool) -> _Policy | None:
        """The policy after sweeps of value iteration, if it is new and no worse than this one."""
        mdp, values, gain = self.mdp, self.values, self.gain
        with suppress(SolverError):
            if leap:
                far = self._other(self.mended(toward(mdp, step, step != self.actions))[0])
                if mdp.terminal.any():
                    values = np.maximum(values, far.values)
                elif far.gain > gain:
                    return far
        reward = self.reward - gain
        values = next(islice(sweeps(mdp, reward, values), n_sweeps - 1, None)).max(axis=0)
        with suppress(SolverError):
            ahead = self._other(self.mended(greedy(mdp, reward, values, step)[0])[0])
            if not np.array_equal(ahead.actions, self.actions) and ahead._is_no_worse(self):
                return ahead
        return None

    def _is_no_worse(self, other: _Policy) -> bool:
        if self.mdp.terminal.any():
            return bool((self.values >= other.values - 1e-9 * np.abs(other.values).max()).all())
        return self.gain >= other.gain - ROUNDING * abs(other.gain)

    def mended(self, proposed: Ints) -> tuple[Ints, PayingCycleError | None]:
        """As much of the proposal as leaves a policy that has values.

        Under the average, the error tells of a better class that some states cannot reach.
        """
        mdp, unreached = self.mdp, None
        while True:
            chain = chain_of(mdp, proposed)
            classes = np.where(mdp.terminal, -1, closed_classes(chain.matrix))
            if len(np.unique(classes[classes >= 0])) <= (0 if mdp.terminal.any() else 1):
                return proposed, unreached
            collected = chain.earned(self.reward)
            new = np.unique(classes[(classes >= 0) & (proposed != self.actions)])
            means = np.bincount(classes + 1, collected)[new + 1] / np.bincount(classes + 1)[new + 1]
            for first in new[np.argsort(-means)]:
                members = classes == first
                if mdp.terminal.any() or self._lasting[first] or not unreached:
                    shares = _shares(chain, members)
                    if shares @ (collected - ROUNDING * np.abs(collected)) > self.gain:
                        if not mdp.terminal.any() and self._lasting[first]:
                            arriving = np.isfinite(hops_to(chain.matrix, members))
                            return np.where(arriving, proposed, way_to(mdp.matrix, members)), None
                        unreached = self._refusal(shares[:, None] * chain.policy)
                        if mdp.terminal.any():
                            raise unreached
            proposed = np.where(classes >= 0, self.actions, proposed)

    @cached_property
    def _lasting(self) -> Mask:
        return self.mdp.criterion.visitable(self.mdp.matrix, self.mdp.start)

    def _refusal(self, shares: Floats) -> PayingCycleError:
        mdp, state = self.mdp, int(shares.sum(axis=1).argmax())
        if (reference := self.chain.system.reference) is None:
            message = _no_best_policy(mdp, state)
        else:
            message = (
                'discount="average" needs one recurrent class, but the best policy has two: it '
                f"stays around state {mdp.states[state]!r}, which cannot be reached from state "
                f"{mdp.states[reference]!r}; use a discount below 1"
            )
        return PayingCycleError(message, shares)


def _shares(chain: Chain, members: Mask) -> Floats:
    """The share of all steps that each state has within one recurrent class."""
    mdp, at, shares = chain.mdp, np.flatnonzero(members), members.astype(np.float64)
    if len(at) > 1:
        states = Labels.distinct("state", mdp.states.pick(at))
        part = Pairs(states, mdp.actions, mdp.allowed[at], mdp.terminal[at])
        shares[at] = Recurrent(part, csr(chain.matrix[at][:, at]), members[at]).visits(shares[at])
    return shares
