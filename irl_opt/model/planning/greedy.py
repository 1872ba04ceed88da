"""The steps that policy iteration takes under every criterion."""

from collections.abc import Iterator

import numpy as np

from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain, finest_size, q_values
from irl_opt.model.reachability import hops_from, hops_to, possible_moves
from irl_opt.numerics.arrays import Floats, Ints, Mask, selector

SWEEPS = 30
"""Steps of value iteration between exact evaluations. Each carries a gain one state further, at
a small part of an evaluation's cost."""
PATIENCE = 5
"""After this many evaluations, a gain may have further to go than sweeps can carry it."""
TIE = 1e-13
"""A gain below this share of the values that are compared is rounding."""


def chain_of(mdp: MDP, policy: Ints) -> Chain:
    """The chain of one action index for each state."""
    return Chain(mdp, (policy[:, None] == np.arange(mdp.n_actions)) * mdp.allowed * 1.0)


def greedy(mdp: MDP, reward: Floats, values: Floats, policy: Ints) -> tuple[Ints, Floats]:
    """The policy with the best action wherever that gains, and the sizes of what was compared."""
    states, q = np.arange(mdp.n_states), q_values(mdp, reward, values)
    best = q.argmax(axis=1)
    ahead = (mdp.matrix @ np.abs(values)).reshape(mdp.shape)
    size = np.abs(values) + ahead[states, policy] + ahead[states, best] + finest_size(reward)
    return np.where(q[states, best] > q[states, policy] + TIE * size / 3, best, policy), size


def has_stalled(rise: Floats, size: Floats) -> bool:
    """Exact values never fall, so a rise no larger than the falls is rounding among ties."""
    shares = rise / (size + 1e-300)
    return bool(shares.max() <= -4 * shares.min())


def sweeps(mdp: MDP, reward: Floats, values: Floats) -> Iterator[Floats]:
    """Value iteration. Each A×S table of action values is overwritten by the next."""
    # Rows are actions here, since NumPy reduces along a long axis far faster than a short one.
    now = np.where(mdp.allowed, reward.reshape(mdp.n_states, -1), -np.inf)
    now[mdp.terminal, 0] = values[mdp.terminal]
    now, q = np.ascontiguousarray(now.T), np.empty(mdp.shape[::-1])
    while True:
        ahead = np.asarray(mdp.matrix @ (mdp.gamma * values))
        np.add(now, ahead.reshape(mdp.shape).T, out=q)
        yield q
        values = q.max(axis=0)


def toward(mdp: MDP, policy: Ints, improved: Mask) -> Ints:
    """The policy on the likeliest paths from `improved`, and elsewhere the shortest way there."""
    moves = chain_of(mdp, policy).matrix
    likeliest = selector(np.asarray(moves.argmax(axis=1)).ravel(), mdp.n_states, 1.0)
    likeliest.data[mdp.terminal] = 0.0
    likeliest.eliminate_zeros()
    informed = np.isfinite(hops_from(likeliest, improved))
    hops = hops_to(possible_moves(mdp.matrix), informed)
    ahead = (mdp.matrix @ np.minimum(hops, mdp.n_states)).reshape(mdp.shape)
    nearest = np.where(mdp.allowed, ahead, np.inf).argmin(axis=1)
    return np.where(informed | np.isinf(hops), policy, nearest)
