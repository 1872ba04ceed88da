"""What episodes do not show because they were cut off, and the model's estimate of it.

An episode of T steps lacks γᵀ of its discounted time. An apprentice who matched only what was seen
would shun whatever the expert seeks, so as to collect as little of it. At γ = 1 it lacks the
steps that were still to come. A mean per step, as under the average, lacks nothing.
"""

import numpy as np

from irl_opt.model.expectations import stated_rows
from irl_opt.model.features import Features
from irl_opt.model.logs.log import ABSENT, Log, last_rows
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.policy import policy_of, uniform_policy
from irl_opt.model.reachability import way_to
from irl_opt.numerics.arrays import Floats

EM_STEPS = 30
"""Steps of expectation-maximisation toward the likeliest policy."""


def unseen_share(mdp: MDP, log: Log, *, continued: bool = False) -> float:
    """The share of discounted time that cuts and gaps hide. An episode that ended hides none."""
    if not mdp.criterion.depends_on_start:
        return 0.0
    discount, last = mdp.gamma, last_rows(log.episode)
    weight, stated = log.weight * discount**log.time, stated_rows(log)
    if mdp.criterion.must_end:
        visits, resumed = _continued(mdp, log)[1:]
        seen, later = weight @ (1 + stated), (visits - resumed).sum()
        gaps = (weight * (log.time + 1 + stated))[last].sum() - seen
        return max(float((gaps + later * (not continued)) / (seen + gaps + later)), 0.0)
    seen = (1 - discount) * (weight.sum() + discount * weight[stated].sum())
    over = (weight * discount ** (1.0 + stated))[last & (log.terminated | continued)].sum()
    return max(float(1 - (seen + over) / log.n_episodes), 0.0)


def later_visits(features: Features, log: Log) -> Floats:
    """What the cut-off episodes would add to `seen_visits`, had they gone on as the log behaves."""
    if not features.mdp.criterion.depends_on_start:
        return np.zeros(features.matrix.shape[0])
    chain, visits, resumed = _continued(features.mdp, log)
    added = visits @ chain.mixer if features.per_action else visits - resumed
    return np.asarray(np.asarray(added) / log.n_episodes)


def _continued(mdp: MDP, log: Log) -> tuple[Chain, Floats, Floats]:
    """The log's own policy, its visits after the cuts, and those of them that the log shows."""
    acted = log.acted
    cut, weight = last_rows(log.episode) & ~log.terminated, log.weight * mdp.gamma**log.time
    stated = log.next_state != ABSENT
    # An episode goes on from its last known state, whose own features have been counted.
    known, unknown_next = cut & (stated | ~acted), cut & acted & ~stated
    last = np.where(stated, log.next_state, log.state)[known]
    resumed = np.bincount(last, (weight * mdp.gamma**stated)[known], mdp.n_states).astype(
        np.float64
    )
    moved = weight[unknown_next] @ mdp.matrix[log.pairs[unknown_next]]
    chain = Chain(mdp, policy_of(mdp, action_counts(mdp, log)))
    if (trapped := mdp.criterion.trapped(mdp, chain.matrix)).any():
        # Where the few decisions seen would never end, half of them head for an end instead.
        policy = chain.policy * np.where(trapped, 0.5, 1.0)[:, None]
        policy[trapped, way_to(mdp.matrix, mdp.terminal)[trapped]] += 0.5
        chain = Chain(mdp, policy)
    entering = resumed + mdp.gamma * moved
    return chain, chain.solve(entering, transposed=True) if entering.any() else entering, resumed


def action_counts(mdp: MDP, log: Log) -> Floats:
    """S×A: the log's counts. A move with no action is shared among those that explain it."""
    counts, no_action = log.counts().astype(float), ~log.acted & (log.next_state != ABSENT)
    if not no_action.any():
        return counts
    moves = log.state[no_action].astype(np.int64) * mdp.n_states + log.next_state[no_action]
    distinct, move = np.unique(moves, return_inverse=True)
    times = np.bincount(move, log.weight[no_action])
    state, reached = np.divmod(distinct, mdp.n_states)
    pairs = state[:, None] * mdp.n_actions + np.arange(mdp.n_actions)
    chances = mdp.matrix[pairs.ravel(), reached.repeat(mdp.n_actions)].reshape(pairs.shape)
    policy = uniform_policy(mdp)
    for _ in range(EM_STEPS):
        joint = policy[state] * chances
        shares = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300) * times[:, None]
        guessed = np.bincount(pairs.ravel(), shares.ravel(), counts.size).reshape(mdp.shape)
        policy = policy_of(mdp, counts + guessed)
    return np.asarray(counts + guessed)
