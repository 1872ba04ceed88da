"""Finding a cycle that pays, which at γ = 1 leaves no policy best."""

from __future__ import annotations

from collections import deque

import numpy as np
from scipy import sparse

from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import chain_of
from irl_opt.model.planning.iteration import better_policies
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.model.reachability import repeatable
from irl_opt.numerics.arrays import Floats, Mask, csr, selector


def paying_cycle(mdp: MDP, reward: Floats) -> int | None:
    """A state on a cycle whose rewards add up to more than nothing, if every policy must end.

    It plans on the cycles alone, with an action that stops at no cost, so that no reward off a
    cycle can hide what the cycle pays.
    """
    table = np.broadcast_to(reward.reshape(mdp.n_states, -1), mdp.shape)
    if not mdp.criterion.must_end or not (table[mdp.allowed] > 0).any():
        return None
    cycles = repeatable(mdp.matrix, mdp.allowed)
    if not (table[cycles] > 0).any():
        return None
    model = _with_stopping(mdp, cycles)
    stop = chain_of(model, np.full(model.n_states, mdp.n_actions))
    try:
        deque(better_policies(model, np.pad(table * cycles, (0, 1)), [stop]), maxlen=0)
    except PayingCycleError as error:
        return error.state
    return None


def _with_stopping(mdp: MDP, pairs: Mask) -> MDP:
    """The model of these S×A pairs, and of one more action that leads to a new terminal state."""
    n_states, n_actions = mdp.shape
    allowed = np.pad(np.column_stack([pairs, np.ones(n_states, bool)]), ((0, 1), (0, 0)))
    states, actions = np.nonzero(allowed)
    # The rows of the MDP, then one that stops, put in the order of the new pairs.
    rows = csr(sparse.block_diag([mdp.matrix, np.ones((1, 1))]))
    source = np.where(actions < n_actions, states * n_actions + actions, mdp.allowed.size)
    matrix = csr(selector(np.flatnonzero(allowed), allowed.size).T @ rows[source])
    labels = Labels.of("state", None, n_states + 1), Labels.of("action", None, n_actions + 1)
    extended = Pairs(*labels, allowed, np.arange(n_states + 1) == n_states)
    return MDP.assembled(extended, matrix, 1.0, np.full(n_states + 1, 1 / (n_states + 1)))
