"""What carries over from the model of an estimate to a changed one. Labels match the two."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from irl_opt.algorithms.fitting.fit import Fit
from irl_opt.algorithms.recover import Recovery
from irl_opt.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.errors import InputError
from irl_opt.model.features import Features, as_features, paying
from irl_opt.model.labels import ABSENT, listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.types import FeaturesLike

Estimated: TypeAlias = Recovery | Fit
"""A result whose weights come with draws."""


def todays_features(result: Estimated, caller: str) -> Features:
    """The features, and through them the MDP, on which the weights were estimated."""
    if not isinstance(result, Recovery | Fit):
        raise InputError(
            f"{caller} takes a result of recover or fit, not a {type(result).__name__}; for a "
            "reward that you know, use plan"
        )
    return (result if isinstance(result, Recovery) else result.solution).features


def todays_policy(result: Estimated) -> Floats:
    """S×A: the expert's policy, or the fitted one."""
    if isinstance(result, Fit):
        return result.policy
    return np.array(result.point.scope.experts[0].policy)


def changed_features(
    old: Features, mdp: MDP | None, features: FeaturesLike | Features | None, caller: str
) -> Features:
    """The features of the changed model, in the order of the weights."""
    mdp = old.mdp if mdp is None else as_mdp(mdp, caller)
    if features is None:
        return old if mdp is old.mdp else _carried_features(old, mdp)
    new = as_features(mdp, features)
    if new.names == old.names:
        return new
    if len(new.names) != len(old.names):
        raise InputError(
            f"the features are {listing(new.names)}, but the weights are for "
            f"{listing(old.names)}; give every feature, changed or not"
        )
    unnamed = new.names == tuple(range(len(new.names))) and set(new.names) != set(old.names)
    names = old.names if unnamed else new.names
    order = np.argsort(old.names.positions(names, "features", distinct=True))
    return replace(new, matrix=csr(new.matrix[:, order]), names=old.names)


def carried_policy(old: MDP, policy: Floats, new: MDP) -> Floats:
    """S×A: a policy in the changed model. A state where it has no allowed action gets zeros."""
    if new is old:
        return policy
    pairs = _old_pairs(old, new)
    table = np.where(new.allowed & (pairs != ABSENT), policy.ravel()[pairs], 0.0)
    total = table.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(table, total, out=table, where=total > 0))


def _carried_features(old: Features, mdp: MDP) -> Features:
    """Today's values, with those that depend on the next state averaged over the new moves."""
    if not old.by_move or mdp.links is not None:  # A link has only one next state.
        return _same_values(old, mdp)
    moving = as_features(mdp, old.by_move)
    placing = selector(old.names.positions(moving.names, "features"), len(old.names))
    matrix = moving.matrix @ placing
    if len(moving.names) < len(old.names):
        others = csr(old.matrix * (placing.sum(axis=0) == 0))
        rest = _same_values(replace(old, matrix=others), mdp)
        matrix = matrix + (rest.matrix if rest.per_action else _at_pairs(mdp) @ rest.matrix)
    return Features(mdp, csr(matrix), old.names, per_action=True)


def _at_pairs(mdp: MDP) -> Sparse:
    """(S·A)×S: it writes a value by state into each of the state's pairs that pay."""
    return selector(np.arange(mdp.allowed.size) // mdp.n_actions, mdp.n_states, paying(mdp).ravel())


def _same_values(old: Features, mdp: MDP) -> Features:
    states = _old_states(old.mdp, mdp)
    if (states == ABSENT).any():
        raise _unknown(f"state {mdp.states[states.argmin()]!r}")
    by_state, *by_action = (part.matrix for part in old.parts)
    if not by_action:
        return Features(mdp, csr(by_state[states]), old.names, per_action=False)
    pairs, allowed = _old_pairs(old.mdp, mdp).ravel(), mdp.allowed.ravel()
    if (new := allowed & ((pairs == ABSENT) | ~old.mdp.allowed.ravel()[pairs])).any():
        raise _unknown(mdp.pair(int(new.argmax())))
    of_pair = selector(pairs.clip(0), old.mdp.allowed.size, allowed)
    matrix = csr(_at_pairs(mdp) @ by_state[states] + of_pair @ by_action[0])
    matrix.eliminate_zeros()
    return Features(mdp, matrix, old.names, per_action=True)


def _unknown(place: str) -> InputError:
    return InputError(
        f"the changed model has {place}, for which today's has no features; give the features "
        "of the changed model"
    )


def _old_states(old: MDP, new: MDP) -> Ints:
    """The old position of each state, or ABSENT. Steps or contexts that are new share a state."""
    surplus = len(new.states.parts) - len(old.states.parts)
    view, index = new.over(new.states.parts[int(np.clip(surplus, 0, new.stacking.added)) :])
    parts = view.states.parts
    if parts != old.states.parts and set(parts) == set(old.states.parts):
        columns = view.states.columns(np.arange(view.n_states))
        labels = zip(*(columns[part] for part in old.states.parts), strict=True)
        return np.asarray(old.states.locate(labels)[index])
    return np.asarray(old.states.locate(view.states)[index])


def _old_pairs(old: MDP, new: MDP) -> Ints:
    """S×A: the old number of each allowed pair, or ABSENT."""
    pairs = np.flatnonzero(new.allowed)
    states = _old_states(old, new)[pairs // new.n_actions]
    names, at = new.action_names(pairs)
    if old.links is None:
        actions = old.actions.locate(names)[at]
    else:
        heads = old.links.nodes.locate(names)[at]
        leads = (old.links.heads[states] == heads[:, None]) & old.allowed[states]
        actions = np.where(leads.any(axis=1), leads.argmax(axis=1), ABSENT)
    table = np.full(new.shape, ABSENT)
    known = (states != ABSENT) & (actions != ABSENT)
    table.flat[pairs[known]] = (states * old.n_actions + actions)[known]
    return table
