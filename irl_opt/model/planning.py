"""The forward problem: an optimal policy for a known reward, by policy iteration."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from irl_opt.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.model.chain import Chain, finest_size, q_values
from irl_opt.model.features import as_reward, reward_as_feature
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import as_policy, uniform_policy

SWEEPS = 30
"""Steps of value iteration between exact evaluations. Each carries a gain one state further, at
a small part of an evaluation's cost."""
PATIENCE = 5
"""After this many evaluations, a gain may have further to go than sweeps can carry it."""
SETTLING = 100
"""Sweeps that `relative_q_values` tries before it turns to exact evaluations."""
TIE = 1e-13
"""A gain below this share of the values that are compared is rounding."""


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal policy with its values."""

    policy: Ints
    """An action index for each state; 0 in terminal states, where it has no meaning."""
    values: Floats
    q_values: Floats
    """S×A, with −∞ for actions that are not allowed."""


def plan(mdp: MDP, reward: Any, *, initial: Any = None) -> Plan:
    """Solve the MDP for a reward of shape S or S×A. `initial` is a policy to start from."""
    given = reward_as_feature(as_mdp(mdp, "plan"), reward)
    # An offset would cost digits, so it is added afterwards.
    table, base = given.centred.reward(np.ones(1)), given.offsets[0] / (1 - mdp.discount)
    # The uniform policy feels every reward from everywhere, which is a good first guess.
    first = uniform_policy(mdp) if initial is None else as_policy(mdp, initial)
    steps = improvements(mdp, table, Chain(mdp, first).values(table))
    ((chain, values),) = deque(steps, maxlen=1)
    return Plan(chain.policy.argmax(axis=1), values + base, q_values(mdp, table, values) + base)


def relative_q_values(mdp: MDP, reward: Any) -> Floats:
    """The optimal Q, up to a constant, which is all that choosing an action needs.

    Where noise makes the matrix costly to factor, it also makes the differences settle quickly.
    """
    reward = as_reward(mdp, reward)
    values = np.where(mdp.terminal, reward.reshape(mdp.n_states, -1)[:, 0], 0.0)
    for q in islice(_sweeps(mdp, reward, values), SETTLING):
        values, before = q.max(axis=0), values
        if np.ptp(values - before) <= 1e-8 * (1 - mdp.discount) * np.ptp(reward):
            return q_values(mdp, reward, values)
    return plan(mdp, reward, initial=q.argmax(axis=0)).q_values


def improvements(mdp: MDP, reward: Floats, values: Floats) -> Iterator[tuple[Chain, Floats]]:
    """Ever better deterministic policies with their values. The last one is optimal.

    `values` are those of a policy to start from, or the greatest of several policies' values.
    """
    states = np.arange(mdp.n_states)
    seen: set[int] = set()
    floor = finest_size(reward)
    while True:
        policy = next(islice(_sweeps(mdp, reward, values), SWEEPS - 1, None)).argmax(axis=0)
        chain = _chain(mdp, policy)
        before, values = values, chain.values(reward)
        yield chain, values
        q = q_values(mdp, reward, values)
        best = q.argmax(axis=1)
        ahead = (mdp.matrix @ np.abs(values)).reshape(mdp.shape)
        size = np.abs(values) + ahead[states, policy] + ahead[states, best] + floor
        gains = q[states, best] > q[states, policy] + TIE * size / 3
        # Exact values never fall, so a rise no larger than the falls is rounding among ties.
        rise = (values - before) / (size + 1e-300)
        stalled = bool(seen) and rise.max() <= -4 * rise.min()
        if not gains.any() or stalled or hash(policy.tobytes()) in seen:
            return
        seen.add(hash(policy.tobytes()))
        if len(seen) % PATIENCE == 0:
            leap = _toward(mdp, np.where(gains, best, policy), gains)
            values = np.maximum(values, _chain(mdp, leap).values(reward))


def _chain(mdp: MDP, policy: Ints) -> Chain:
    return Chain(mdp, (policy[:, None] == np.arange(mdp.n_actions)) * mdp.allowed * 1.0)


def _sweeps(mdp: MDP, reward: Floats, values: Floats) -> Iterator[Floats]:
    """Value iteration. Each A×S table of action values is overwritten by the next."""
    # Rows are actions here, since NumPy reduces along a long axis far faster than a short one.
    now = np.where(mdp.allowed, reward.reshape(mdp.n_states, -1), -np.inf)
    now[mdp.terminal, 0] = values[mdp.terminal]
    now, q = np.ascontiguousarray(now.T), np.empty(mdp.shape[::-1])
    while True:
        ahead = np.asarray(mdp.matrix @ (mdp.discount * values))
        np.add(now, ahead.reshape(mdp.shape).T, out=q)
        yield q
        values = q.max(axis=0)


def _toward(mdp: MDP, policy: Ints, improved: Mask) -> Ints:
    """The policy on the likeliest paths from `improved`, and elsewhere the shortest way there."""
    moves = _chain(mdp, policy).matrix
    likeliest = selector(np.asarray(moves.argmax(axis=1)).ravel(), mdp.n_states, 1.0)
    likeliest.data[mdp.terminal] = 0.0
    likeliest.eliminate_zeros()
    informed = np.isfinite(_hops(likeliest, improved))
    hops = _hops(csr(Chain(mdp, uniform_policy(mdp)).matrix.T), informed)
    ahead = (mdp.matrix @ np.minimum(hops, mdp.n_states)).reshape(mdp.shape)
    nearest = np.where(mdp.allowed, ahead, np.inf).argmin(axis=1)
    return np.where(informed | np.isinf(hops), policy, nearest)


def _hops(graph: Sparse, sources: Mask) -> Floats:
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    return dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
