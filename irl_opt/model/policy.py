"""Policies as S×A probabilities: from the ways in which people state them, and from counts."""

from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.functions import tabulated_policy
from irl_opt.model.labels.names import is_labelled, listing, split
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.spreading import spread
from irl_opt.model.mdp import MDP
from irl_opt.model.probability import normalised
from irl_opt.numerics.arrays import Floats, Ints, csr

USE_FIT = "recover and fit also take a log of decisions, or a mapping that leaves states out"


def as_policy(mdp: MDP, policy: Any) -> Floats:
    """S×A probabilities whose rows are zero in terminal states.

    `policy` is one action per state, a mapping of state to action, S×A probabilities, or a function
    of the state.
    """
    table = _checked(mdp, policy, partial=False)
    if (absent := np.flatnonzero(~mdp.terminal & ~table.any(axis=1))).size:
        raise InputError(
            f"the policy has no action for state {listing(mdp.states.pick(absent))}; {USE_FIT}"
        )
    return table


def as_partial_policy(mdp: MDP, policy: Any) -> Floats:
    """Like `as_policy`, with a row of zeros for each state that is left out, or is None or NaN."""
    return _checked(mdp, policy, partial=True)


def _checked(mdp: MDP, policy: Any, *, partial: bool) -> Floats:
    policy = tabulated_policy(mdp, policy) if callable(policy) else policy
    table = spread(mdp, policy, "the policy", _probabilities, partial=partial)
    given = ~mdp.terminal & table.any(axis=1) & ~np.isnan(table).all(axis=1)
    table = normalised(
        csr(table), given, lambda s: f"the policy's probabilities in state {mdp.states[s]!r}"
    ).toarray()
    if (barred := np.flatnonzero((table > 0) & ~mdp.allowed)).size:
        raise InputError(f"the policy uses {mdp.pair(int(barred[0]))}, which is not allowed")
    return table


def uniform_policy(mdp: MDP) -> Floats:
    """Every allowed action with the same probability."""
    return np.asarray(mdp.allowed / np.maximum(mdp.allowed.sum(axis=1, keepdims=True), 1))


def policy_of(mdp: MDP, occupancy: Floats) -> Floats:
    """The policy with this S×A occupancy, or these counts. It is uniform in unvisited states."""
    visits = occupancy.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(occupancy, visits, out=uniform_policy(mdp), where=visits > 0))


def _probabilities(mdp: Pairs, policy: Any, what: str) -> Floats:
    """S×A, as they are given."""
    if isinstance(policy, pd.DataFrame) and not has_action_columns(mdp, policy):
        raise InputError(
            f"a policy's DataFrame has a column for each action, not {listing(policy)}; read a "
            "long table with read_policy, or a log with read_log"
        )
    if isinstance(policy, pd.DataFrame) or _holds_probabilities(mdp, policy):
        return mdp.table(policy, what, missing=0.0)
    choices = (_by_label if is_labelled(policy) else _by_position)(mdp, policy, what)
    return np.asarray(choices[:, None] == np.arange(mdp.n_actions), float)


def has_action_columns(mdp: Pairs, frame: pd.DataFrame) -> bool:
    """Whether it has a column for each action, as opposed to a row for each pair."""
    return any(mdp.actions.find(column) is not None for column in frame)


def _holds_probabilities(mdp: Pairs, policy: Any) -> bool:
    if is_labelled(policy):
        keys, values = split(policy)
        keyed_by_pair = all(mdp.is_pair(k) for k in keys)
        return keyed_by_pair or all(map(is_labelled, values))
    if isinstance(policy, list | tuple):
        first = policy[0] if policy else None
        return isinstance(first, list | tuple | np.ndarray) and mdp.actions.find(first) is None
    if hasattr(policy, "policy"):
        raise InputError(f"a {type(policy).__name__} is no policy; pass its .policy")
    if not hasattr(policy, "ndim") or policy.ndim == 0:
        raise InputError(
            "a policy is one action per state, a mapping of state to action, or S×A "
            f"probabilities, not a {type(policy).__name__}; {USE_FIT}"
        )
    return bool(policy.ndim > 1)


def _by_label(mdp: Pairs, policy: Any, what: str) -> Ints:
    states, actions = split(policy)
    choices = np.full(mdp.n_states, -1)
    at = mdp.states.positions(states, what, distinct=True)
    for s, action in zip(at, actions, strict=True):
        if not mdp.terminal[s] and pd.isna(action) is not True:
            choices[s] = mdp.action_position(s, action, f"{what} in state {mdp.states[s]!r}")
    return choices


def _by_position(mdp: Pairs, policy: Any, what: str) -> Ints:
    if len(policy) != mdp.n_states:
        raise InputError(f"{what} has {len(policy)} entries for {mdp.n_states} states; {USE_FIT}")
    acting = np.flatnonzero(~mdp.terminal)
    if isinstance(policy, np.ndarray) and policy.dtype.kind in "iu":
        indices = policy[acting]
    else:
        indices = pd.Series(policy).iloc[acting].infer_objects().to_numpy()
    if indices.dtype.kind not in "biuf":
        return _by_label(mdp, dict(zip(mdp.states, policy, strict=True)), what)
    given = ~np.isnan(indices)
    acting, indices = acting[given], indices[given]
    if (unknown := ~np.isin(indices, np.arange(mdp.n_actions))).any():
        i = unknown.argmax()
        raise InputError(
            f"{what} in state {mdp.states[acting[i]]!r} names the unknown action "
            f"{indices[i]:g}; a list holds indices from 0 to {mdp.n_actions - 1}"
        )
    choices = np.full(mdp.n_states, -1)
    choices[acting] = indices
    return choices
