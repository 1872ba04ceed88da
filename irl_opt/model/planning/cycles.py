"""Finding a cycle that pays, judged by its own rewards.

Policy iteration can miss one whose states have huge values, such as that of a penalty on the only
way out. So these functions plan on the cycles alone, with an action that stops at no cost.
"""

from __future__ import annotations

from collections import deque

import numpy as np
from scipy import sparse

from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain, chain_of, finest_size
from irl_opt.model.planning.iteration import better_policies
from irl_opt.model.planning.recurrence import PayingCycleError, with_values
from irl_opt.model.reachability import closed_classes, repeatable
from irl_opt.numerics.arrays import Floats, Mask, csr, largest, selector
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import ROUNDING


def paying_cycle(mdp: MDP, reward: Floats) -> int | None:
    """A state on a cycle whose rewards add up to more than nothing, if every policy must end."""
    shares = _paying_shares(mdp, reward) if mdp.criterion.must_end else None
    return None if shares is None else int(shares.sum(axis=1).argmax())


def with_better_class(chain: Chain, reward: Floats, values: Floats) -> Chain | None:
    """Under the average, a policy with a higher gain that these values are too large to show."""
    mdp, gain = chain.mdp, chain.system.gain(values)
    if mdp.criterion.depends_on_start:
        return None
    recurrent = largest(chain.earned(reward)[closed_classes(chain.matrix) >= 0])
    if largest(values) <= SCALE_GAP * chain.horizon * (recurrent + finest_size(reward)):
        return None
    if (shares := _paying_shares(mdp, reward - gain - ROUNDING * recurrent)) is None:
        return None
    actions = np.where(shares.any(axis=1), shares.argmax(axis=1), chain.policy.argmax(axis=1))
    return chain_of(mdp, with_values(chain, reward, gain, actions))


def _paying_shares(mdp: MDP, reward: Floats) -> Floats | None:
    """S×A: the share of all steps that each pair takes on some cycle that pays, or None."""
    table = np.broadcast_to(reward.reshape(mdp.n_states, -1), mdp.shape)
    if not (table[mdp.allowed] > 0).any():
        return None
    cycles = repeatable(mdp.matrix, mdp.allowed)
    if not (table[cycles] > 0).any():
        return None
    model = _with_stopping(mdp, cycles)
    stop = chain_of(model, np.full(model.n_states, mdp.n_actions))
    try:
        deque(better_policies(model, np.pad(table * cycles, (0, 1)), [stop]), maxlen=0)
    except PayingCycleError as error:
        return error.shares[:-1, :-1]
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
