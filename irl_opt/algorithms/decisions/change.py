"""The features and the baseline in a changed model: as given, or carried over from today's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.inference.matching import carried_policy, located, old_pairs, old_states
from irl_opt.algorithms.inference.uncertainty import Inference
from irl_opt.errors import InputError
from irl_opt.model.features import Features, as_features, paying, reward_as_feature
from irl_opt.model.labels.names import ABSENT, listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.types import FeaturesLike, PolicyLike


def changed_features(
    old: Features, mdp: MDP | None, features: FeaturesLike | Features | None, caller: str
) -> Features:
    """The features of the changed model, in the order of the weights."""
    mdp = old.mdp if mdp is None else as_mdp(mdp, caller)
    if features is None:
        return old if mdp is old.mdp else _carried_features(old, mdp)
    new = _read_unambiguously(features, as_features, old.mdp, mdp, "the features")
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


def baseline_policy(old: MDP, baseline: PolicyLike | Inference, new: MDP) -> Floats:
    """S×A: the policy to beat in the changed model. A result stands for its expert's policy."""
    if not isinstance(baseline, Inference):
        read = _read_unambiguously(baseline, _policy_as_feature, old, new, "the baseline")
        return read.matrix.toarray().reshape(new.shape)
    policy = carried_policy(baseline.mdp, baseline.policy, new)
    if (lost := ~new.terminal & ~policy.any(axis=1)).any():
        raise InputError(
            f"today's policy has no allowed action in {new.state(int(lost.argmax()))} of the "
            "changed model; give the policy to beat as baseline= (--baseline)"
        )
    return policy


def _policy_as_feature(mdp: MDP, policy: PolicyLike) -> Features:
    return reward_as_feature(mdp, as_policy(mdp, policy))


def _read_unambiguously(
    given: Any, read: Callable[[MDP, Any], Features], old: MDP, new: MDP, what: str
) -> Features:
    """Read values for the changed model, unless they fit today's too and mean something else there.

    An array has no labels, so nothing tells which model's order it was written in.
    """
    changed = read(new, given)
    if new is old or isinstance(given, Features | pd.Series | pd.DataFrame):
        return changed
    try:
        today = read(old, given)
    except InputError:
        return changed
    if (today.names, today.per_action) != (changed.names, changed.per_action):
        return changed
    before = _old_entries(old, new).ravel() if changed.per_action else old_states(old, new)
    shared = np.flatnonzero(before != ABSENT)
    # A feature by next state is labelled, and differs only because the dynamics do.
    compared = np.array([name not in changed.by_move for name in changed.names], float)
    differs = abs(changed.matrix[shared] - today.matrix[before[shared]]) @ compared > 0
    if differs.any():
        row = int(shared[differs.argmax()])
        state = new.state(row // new.n_actions if changed.per_action else row)
        raise InputError(
            f"the changed model has its states or actions in another order than today's, so an "
            f"array is ambiguous: the two orders read {what} differently in {state}. Give "
            f"{what} by label, as in a mapping, Series or DataFrame"
        )
    return changed


def _old_entries(old: MDP, new: MDP) -> Ints:
    """S×A: the old number of each pair that both models allow, and of each end that both have."""
    entries, states = old_pairs(old, new), old_states(old, new)
    entries[~old.allowed.ravel()[entries]] = ABSENT
    ends = new.terminal & (states != ABSENT) & old.terminal[states]
    entries[ends, 0] = states[ends] * old.n_actions
    return entries


def _carried_features(old: Features, mdp: MDP) -> Features:
    """Today's values, with those that depend on the next state averaged over the new moves."""
    if not old.by_move or mdp.links is not None:  # A link has only one next state.
        return _copied_features(old, mdp)
    try:
        moving = as_features(mdp, old.by_move)
    except InputError as error:
        raise InputError(f"{error}; give the features of the changed model") from None
    placing = selector(old.names.positions(moving.names, "features"), len(old.names))
    matrix = moving.matrix @ placing
    if len(moving.names) < len(old.names):
        others = csr(old.matrix * (placing.sum(axis=0) == 0))
        rest = _copied_features(replace(old, matrix=others), mdp)
        matrix = matrix + (rest.matrix if rest.per_action else _at_pairs(mdp) @ rest.matrix)
    return Features(mdp, csr(matrix), old.names, per_action=True)


def _at_pairs(mdp: MDP) -> Sparse:
    """(S·A)×S: it turns a feature by state into one by state and action."""
    return selector(np.arange(mdp.allowed.size) // mdp.n_actions, mdp.n_states, paying(mdp).ravel())


def _copied_features(old: Features, mdp: MDP) -> Features:
    """Today's values, copied by label to each state and pair of the changed model."""
    before, matrix = old.mdp, old.matrix
    first = np.arange(before.n_states)  # For each state, a row of the matrix that has its values.
    of_state = np.array([name in old.by_state or not old.per_action for name in old.names])
    if old.per_action:
        first = first * before.n_actions + paying(before).argmax(axis=1)
    by_state = csr(matrix[first] * of_state)
    states, _ = _matching_rows(by_state, _Rows.of_states(before), _Rows.of_states(mdp))
    if (states == ABSENT).any():
        raise _unknown(mdp.state(int(states.argmin())))
    if not old.per_action:
        return Features(mdp, csr(by_state[states]), old.names, per_action=False)

    by_action = csr(matrix * ~of_state)
    by_pair, pairs = csr(by_action[np.flatnonzero(before.allowed)]), np.flatnonzero(mdp.allowed)
    found, _ = _matching_rows(by_pair, _Rows.of_pairs(before, before), _Rows.of_pairs(mdp, before))
    if (found == ABSENT).any():
        raise _unknown(mdp.pair(int(pairs[found.argmin()])))
    at_states = by_state[states] + _terminal_values(
        old, csr(by_action[first]), of_state, mdp, states
    )
    matrix = csr(_at_pairs(mdp) @ at_states + selector(pairs, mdp.allowed.size).T @ by_pair[found])
    matrix.eliminate_zeros()
    return Features(mdp, matrix, old.names, per_action=True)


def _terminal_values(old: Features, paid: Sparse, of_state: Mask, mdp: MDP, states: Ints) -> Sparse:
    """S×k: what the features by action pay in the changed model's terminal states.

    `paid` has today's values by state, and `states` the row of it for each new state.
    """
    ends = np.flatnonzero(mdp.terminal)
    paid = csr(paid[np.flatnonzero(old.mdp.terminal)])
    today, changed = (_Rows.of_states(model, model.terminal) for model in (old.mdp, mdp))
    found, matched = _matching_rows(paid, today, changed)
    if (unclear := matched & (found == ABSENT)).any():
        raise _unknown(mdp.state(int(ends[unclear.argmax()])))
    values = selector(ends[matched], mdp.n_states).T @ paid[found[matched]]
    if mdp.links is not None:
        return csr(values)
    # A state that is newly terminal, other than at a horizon, pays what all its actions had in
    # common.
    original, index = mdp.over(mdp.states.parts[mdp.stacking.added :])
    ended = ends[~matched & original.terminal[index[ends]]]
    shared = csr(old.parts[0].matrix * ~of_state)[states[ended]]
    return csr(values + selector(ended, mdp.n_states).T @ shared)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some states or pairs of a model. Actions have the positions of their names in today's."""

    mdp: MDP
    states: Ints
    actions: Ints

    @classmethod
    def of_states(cls, mdp: MDP, chosen: Mask | None = None) -> _Rows:
        states = np.arange(mdp.n_states) if chosen is None else np.flatnonzero(chosen)
        return cls(mdp, states, np.zeros_like(states))

    @classmethod
    def of_pairs(cls, mdp: MDP, today: MDP) -> _Rows:
        pairs = np.flatnonzero(mdp.allowed)
        return cls(mdp, pairs // mdp.n_actions, today.locate_actions(mdp, pairs))


def _matching_rows(values: Sparse, old: _Rows, new: _Rows) -> tuple[Ints, Mask]:
    """For each new row, the row of today's `values` to copy, or ABSENT; and whether any matches.

    A row whose step, context or destination is new matches today's rows for all the others. It has
    one to copy only if those all hold the same values.
    """
    found, matched = np.full(len(new.states), ABSENT), np.zeros(len(new.states), bool)
    for old_groups, new_groups in _groupings(old.mdp, new.mdp):
        keys = old.actions * old.mdp.n_states + old_groups[old.states]
        keys, first, group = np.unique(keys, return_index=True, return_inverse=True)
        first[group[abs(values - values[first[group]]).sum(axis=1) > 0]] = ABSENT
        groups = new_groups[new.states]
        at = pd.Index(keys).get_indexer(pd.Index(new.actions * old.mdp.n_states + groups))
        at[groups == ABSENT] = ABSENT
        found = np.where(found == ABSENT, np.append(first, ABSENT)[at], found)
        matched |= at != ABSENT
        if (found != ABSENT).all():
            break
    return found, matched


def _groupings(old: MDP, new: MDP) -> Iterator[tuple[Ints, Ints]]:
    """A group for each state of both models: by its whole label, then by ever fewer of its parts.

    Only a step, a context or a destination is left out.
    """
    yield np.arange(old.n_states), old_states(old, new)
    added, own = old.states.parts[: old.stacking.added], old.states.parts[old.stacking.added :]
    for size in reversed(range(len(added))):
        for kept in combinations(added, size):
            if {*kept, *own} <= set(new.states.parts):
                (today, groups), (changed, index) = (x.over([*kept, *own]) for x in (old, new))
                yield groups, located(today.states, changed.states)[index]


def _unknown(place: str) -> InputError:
    return InputError(
        f"the changed model has {place}, for which today's has no features; give the features "
        "of the changed model"
    )
