"""The forward problem: an optimal policy for a known reward, by policy iteration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from irl_opt.arrays import Floats, Ints, largest
from irl_opt.model.chain import Chain, q_values
from irl_opt.model.features import as_reward
from irl_opt.model.mdp import MDP
from irl_opt.model.policy import as_policy

SWEEPS = 30
"""Steps of value iteration between exact evaluations. Each carries news one state further, at a
small part of an evaluation's cost."""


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
    reward = as_reward(mdp, reward)
    states = np.arange(mdp.n_states)
    # The uniform policy feels every reward from everywhere, which is a good first guess.
    first = uniform_policy(mdp) if initial is None else as_policy(mdp, initial)
    values = Chain(mdp, first).values(reward)
    seen = set()
    while True:
        policy = _look_ahead(mdp, reward, values)
        values = Chain(mdp, np.eye(mdp.n_actions)[policy] * mdp.allowed).values(reward)
        q = q_values(mdp, reward, values)
        # A gain within rounding is a tie, and only ties can lead back to an earlier policy.
        settled = (q.max(axis=1) <= q[states, policy] + 1e-13 * largest(values)).all()
        if settled or hash(policy.tobytes()) in seen:
            return Plan(policy, values, q)
        seen.add(hash(policy.tobytes()))


def uniform_policy(mdp: MDP) -> Floats:
    """Every allowed action with the same probability."""
    return np.asarray(mdp.allowed / np.maximum(mdp.allowed.sum(axis=1, keepdims=True), 1))


def _look_ahead(mdp: MDP, reward: Floats, values: Floats) -> Ints:
    for _ in range(SWEEPS):
        q = q_values(mdp, reward, values)
        # NumPy reduces along a long axis far faster than along a short one.
        values = np.where(mdp.terminal, values, np.ascontiguousarray(q.T).max(axis=0))
    return np.asarray(q.argmax(axis=1))
