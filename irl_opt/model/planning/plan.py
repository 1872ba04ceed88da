"""The forward problem: an optimal policy for a known reward, by policy iteration."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from irl_opt.errors import InputError, SolverError
from irl_opt.model.criterion import Total
from irl_opt.model.features import as_reward, reward_as_feature
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning import undiscounted
from irl_opt.model.planning.chain import Chain, q_values
from irl_opt.model.planning.greedy import (
    PATIENCE,
    SWEEPS,
    chain_of,
    greedy,
    has_stalled,
    sweeps,
    toward,
)
from irl_opt.model.policy import as_policy, uniform_policy
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.types import PolicyLike, RewardLike

SLOW = 1e8
"""Steps to end or to settle, beyond which a policy's values are too rough to start from."""
SETTLING = 100
"""Sweeps that `relative_q_values` tries before it turns to exact evaluations."""


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal policy with its values.

    Attributes
    ----------
    policy : numpy.ndarray
        An action index for each state; 0 in terminal states, where it has no meaning.
    values : numpy.ndarray
        By state. Under the average they are relative values: what starting there earns beyond the
        gain, compared with starting in the policy's most visited state.
    q_values : numpy.ndarray
        S×A, with −∞ for actions that are not allowed. Each state's largest is its value.
    gain : float or None
        Under the average, the reward per step in the long run.
    endless : tuple
        With a discount of 1, the states among which a policy could stay for ever and lose nothing
        per step. The plan is the best of the policies that end.
    """

    policy: Ints
    values: Floats
    q_values: Floats
    gain: float | None = None
    endless: tuple[Hashable, ...] = ()


def plan(mdp: MDP, reward: RewardLike, *, initial: PolicyLike | None = None) -> Plan:
    """Find an optimal policy for a known reward.

    Parameters
    ----------
    mdp : MDP
        The model.
    reward : RewardLike
        By state, or by state and action.
    initial : PolicyLike, optional
        A policy to start from. It changes only the time taken, and the choice among ties.

    Returns
    -------
    Plan

    Raises
    ------
    InputError
        If the reward does not fit the MDP; if the discount is 1 and a cycle pays; or if under the
        average the best policy has several recurrent classes.
    """
    given = reward_as_feature(as_mdp(mdp, "plan"), reward)
    # An offset would cost digits, so it is added afterwards.
    table, base = given.centred.reward(np.ones(1)), given.offsets[0] * mdp.criterion.constant_worth
    known = [] if initial is None else [Chain(mdp, as_policy(mdp, initial))]
    if isinstance(mdp.criterion, Total):
        undiscounted.refuse_paying_cycle(mdp, table)
    ((chain, values),) = deque(better_policies(mdp, table, known), maxlen=1)
    policy = chain.policy.argmax(axis=1)
    if chain.system.reference is not None:
        gain = chain.system.gain(values)
        relative = values - gain
        return Plan(policy, relative, q_values(mdp, table - gain, relative), float(gain + base))
    q = q_values(mdp, table, values)
    if not isinstance(mdp.criterion, Total):
        return Plan(policy, values + base, q + base)
    tied = q >= (values - undiscounted.ROUNDING * np.abs(values))[:, None]
    endless = undiscounted.endless_states(chain, tied)
    return Plan(policy, values, q, endless=mdp.states.pick(endless))


def better_policies(mdp: MDP, reward: Floats, known: list[Chain]) -> Iterator[tuple[Chain, Floats]]:
    """Ever better deterministic policies with their values. The last one is optimal.

    The search starts from the `known` policies, if there are any.
    """
    if mdp.gamma < 1:
        # The uniform policy feels every reward from everywhere, which is a good first guess.
        chains = known or [Chain(mdp, uniform_policy(mdp))]
        return improvements(mdp, reward, np.maximum.reduce([x.values(reward) for x in chains]))
    for chain in reversed(known):
        policy = chain.policy.argmax(axis=1)
        with suppress(InputError, SolverError):
            if chain_of(mdp, policy).horizon < SLOW:
                return undiscounted.improvements(mdp, reward, policy)
    return undiscounted.improvements(mdp, reward, undiscounted.first_policy(mdp, reward))


def within_reach(mdp: MDP, reward: Floats) -> Floats:
    """The reward, with nothing to gain in the states that no policy's occupancy can hold."""
    beyond = ~mdp.criterion.visitable(mdp.matrix, mdp.start)
    return np.where(beyond, reward.min(initial=0.0), reward.T).T if beyond.any() else reward


def relative_q_values(mdp: MDP, reward: RewardLike) -> Floats:
    """The optimal Q, up to a constant, which is all that choosing an action needs.

    Where noise makes the matrix costly to factor, it also makes the differences settle quickly.
    """
    reward = as_reward(mdp, reward)
    values = np.where(mdp.terminal, reward.reshape(mdp.n_states, -1)[:, 0], 0.0)
    for q in islice(sweeps(mdp, reward, values), SETTLING):
        values, before = q.max(axis=0), values
        if np.ptp(values - before) <= 1e-8 * np.ptp(reward) / mdp.criterion.constant_worth:
            return q_values(mdp, reward, values)
    return plan(mdp, reward, initial=q.argmax(axis=0)).q_values


def improvements(mdp: MDP, reward: Floats, values: Floats) -> Iterator[tuple[Chain, Floats]]:
    """`better_policies` for a discount below 1.

    `values` are those of a policy to start from, or the greatest of several policies' values.
    """
    seen: set[int] = set()
    while True:
        policy = next(islice(sweeps(mdp, reward, values), SWEEPS - 1, None)).argmax(axis=0)
        chain = chain_of(mdp, policy)
        before, values = values, chain.values(reward)
        yield chain, values
        better, size = greedy(mdp, reward, values, policy)
        stalled = bool(seen) and has_stalled(values - before, size)
        if np.array_equal(better, policy) or stalled or hash(policy.tobytes()) in seen:
            return
        seen.add(hash(policy.tobytes()))
        if len(seen) % PATIENCE == 0:
            leap = toward(mdp, better, better != policy)
            values = np.maximum(values, chain_of(mdp, leap).values(reward))
