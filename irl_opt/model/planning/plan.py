"""The forward problem: an optimal policy for a known reward, by policy iteration."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning.chain import Chain, q_values
from irl_opt.model.planning.cycles import paying_cycle, with_better_class
from irl_opt.model.planning.iteration import better_policies, sweeps
from irl_opt.model.planning.recurrence import no_best_total
from irl_opt.model.policy import as_policy
from irl_opt.model.rewards import as_reward
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.numerics.scale import offset_of
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.memory import require_memory
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.types import PolicyLike, RewardLike

SETTLING = 100
"""Sweeps that `relative_q_values` tries before it turns to exact evaluations."""
STATE_BYTES, PAIR_BYTES = 250, 50
"""The least that planning takes at its peak, as measured on a deterministic model."""


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result):
    """An optimal policy with its values.

    Attributes
    ----------
    mdp : MDP
        The model.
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

    mdp: MDP
    policy: Ints
    values: Floats
    q_values: Floats
    gain: float | None = None
    endless: tuple[Hashable, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Give the policy and its values as a table.

        Returns
        -------
        pandas.DataFrame
            ``state,action,value`` for each state that is not terminal, which `read_policy` reads.
        """
        states = np.flatnonzero(~self.mdp.terminal)
        frame = self.mdp.pair_frame(states * self.mdp.n_actions + self.policy[states])
        frame.insert(frame.shape[1], "value", self.values[states], allow_duplicates=True)
        return frame

    def _headline(self) -> str:
        if self.gain is not None:
            return f"Plan(gain={self.gain:.9g})"
        return f"Plan(value from the start={self.mdp.start @ self.values:.9g})"


@as_call
def plan(
    mdp: MDP,
    reward: RewardLike,
    *,
    initial: PolicyLike | None = None,
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Plan:
    """Find an optimal policy for a known reward.

    Parameters
    ----------
    mdp : MDP
        The model.
    reward : RewardLike
        By state, or by state and action.
    initial : PolicyLike, optional
        A policy to start from. It changes only the time taken, and the choice among ties.
    time_limit : float, optional
        Seconds for the whole call.
    progress : callable, optional
        In long work, is called with a `Step` every few seconds.

    Returns
    -------
    Plan

    Raises
    ------
    InputError
        If the reward does not fit the MDP; if the discount is 1 and a cycle pays; or if under the
        average the best policy has several recurrent classes.
    SolverError
        If the time limit is reached or, without discounting, a policy takes too long to end or to
        settle to be evaluated.
    TooLargeError
        If planning needs more memory than the process may have.
    """
    mdp = as_mdp(mdp, "plan")
    require_memory(
        STATE_BYTES * mdp.n_states + PAIR_BYTES * mdp.allowed.size,
        f"planning on {mdp.n_states:,} states with {mdp.n_actions:,} actions",
        "Use a smaller model, or more memory",
    )
    table = as_reward(mdp, reward)
    known = [] if initial is None else [Chain(mdp, as_policy(mdp, initial))]
    if (state := paying_cycle(mdp, table)) is not None:
        raise InputError(no_best_total(mdp, state))
    offset = _offset(mdp, table)
    chain, values = optimal_policy(mdp, table - offset, known)
    gain, base = chain.system.gain(values), offset * mdp.criterion.constant_worth
    q = q_values(mdp, table - offset - gain, values - gain)
    tied = q >= (values - ROUNDING * np.abs(values))[:, None]
    endless = mdp.criterion.endless(mdp, mdp.matrix, tied | (chain.policy > 0)) or ()
    # The offset returns in the gain if there is one, and otherwise in the values.
    reported = mdp.criterion.reported_gain(gain + base)
    shift = base if reported is None else 0.0
    policy = chain.policy.argmax(axis=1)
    return Plan(mdp, policy, values - gain + shift, q + shift, reported, endless)


def optimal_policy(mdp: MDP, reward: Floats, known: list[Chain]) -> tuple[Chain, Floats]:
    """An optimal policy with its values."""
    chain, values = _last(better_policies(mdp, reward, known))
    while start := with_better_class(chain, reward, values):
        other, its_values = _last(better_policies(mdp, reward, [start]))
        if other.system.gain(its_values) <= chain.system.gain(values):
            break
        chain, values = other, its_values
    return chain, values


def _last(policies: Iterator[tuple[Chain, Floats]]) -> tuple[Chain, Floats]:
    return deque(policies, maxlen=1)[0]


def _offset(mdp: MDP, reward: Floats) -> float:
    """A constant that changes no choice, and that would cost digits if it were left in the reward.

    It is taken from the best reward of each state, so penalties that can be avoided play no part.
    """
    if mdp.terminal.any():
        return 0.0
    best = np.where(mdp.allowed, reward.reshape(mdp.n_states, -1), -np.inf).max(axis=1)
    return offset_of(best)


def within_reach(mdp: MDP, reward: Floats) -> Floats:
    """The reward, with its least value in the states that no occupancy covers."""
    beyond = ~mdp.criterion.visitable(mdp.matrix, mdp.start)
    return np.where(beyond, reward.min(initial=0.0), reward.T).T if beyond.any() else reward


def relative_q_values(mdp: MDP, reward: RewardLike) -> Floats:
    """The optimal Q, up to a constant, which is all that choosing an action needs.

    Where noise makes the matrix costly to factor, it also makes the differences settle quickly.
    """
    reward = as_reward(mdp, reward)
    values = np.where(mdp.terminal, reward.reshape(mdp.n_states, -1)[:, 0], 0.0)
    for q, best in islice(sweeps(mdp, reward, values), SETTLING):  # noqa: B007
        values, before = best, values
        if np.ptp(values - before) <= 1e-8 * np.ptp(reward) / mdp.criterion.constant_worth:
            return q_values(mdp, reward, values)
    return plan(mdp, reward, initial=q.argmax(axis=0)).q_values
