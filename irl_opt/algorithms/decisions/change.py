"""What carries over from the model of an estimate to a changed one. Labels match the two."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.fit import Fit
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.errors import InputError
from irl_opt.model.features import Features, as_features, paying
from irl_opt.model.labels.names import ABSENT, Labels, listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.types import FeaturesLike, PolicyLike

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


def baseline_policy(result: Estimated, baseline: PolicyLike | Estimated, mdp: MDP) -> Floats:
    """S×A: the policy to beat in the changed model. A result stands for its expert's policy."""
    if isinstance(baseline, Recovery | Fit):
        policy = carried_policy(_model(baseline), todays_policy(baseline), mdp)
        if (lost := ~mdp.terminal & ~policy.any(axis=1)).any():
            raise InputError(
                f"today's policy has no allowed action in {mdp.state(int(lost.argmax()))} of the "
                "changed model; give the policy to beat as baseline= (--baseline)"
            )
        return policy
    if isinstance(baseline, np.ndarray | list | tuple) and mdp is not _model(result):
        old, today = _model(result), todays_policy(result)
        if (
            _reads_as(old, baseline, today)
            and _reordered(old, mdp)
            and not _reads_as(mdp, baseline, carried_policy(old, today, mdp))
        ):
            raise InputError(
                "the baseline is today's policy by position, but the changed model has its states "
                "or actions in other places; give the baseline by label, or pass the result "
                "itself as baseline= for today's policy"
            )
    return as_policy(mdp, baseline)


def _model(result: Estimated) -> MDP:
    return todays_features(result, "improve").mdp


def _reads_as(mdp: MDP, given: PolicyLike, policy: Floats) -> bool:
    try:
        return np.allclose(as_policy(mdp, given), policy)
    except InputError:
        return False


def _reordered(old: MDP, new: MDP) -> bool:
    """Whether some pair of today's has another position in the changed model."""
    pairs = _old_pairs(old, new)
    states, actions = np.nonzero(pairs != ABSENT)
    return bool((pairs[states, actions] != states * old.n_actions + actions).any())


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
    """Each state, pair and ending of the changed model with the values that it has today."""
    before, matrix = old.mdp, old.matrix
    first = np.arange(before.n_states)
    of_state = np.array([name in old.by_state or not old.per_action for name in old.names])
    if old.per_action:
        first = first * before.n_actions + paying(before).argmax(axis=1)
    by_state = csr(matrix[first] * of_state)
    states, _ = _same_rows(by_state, _Rows.of_states(before), _Rows.of_states(mdp))
    if (states == ABSENT).any():
        raise _unknown(mdp.state(int(states.argmin())))
    if not old.per_action:
        return Features(mdp, csr(by_state[states]), old.names, per_action=False)

    by_action = csr(matrix * ~of_state)
    by_pair, pairs = csr(by_action[np.flatnonzero(before.allowed)]), np.flatnonzero(mdp.allowed)
    found, _ = _same_rows(by_pair, _Rows.of_pairs(before, before), _Rows.of_pairs(mdp, before))
    if (found == ABSENT).any():
        raise _unknown(mdp.pair(int(pairs[found.argmin()])))
    at_states = by_state[states] + _on_arrival(old, csr(by_action[first]), of_state, mdp, states)
    matrix = csr(_at_pairs(mdp) @ at_states + selector(pairs, mdp.allowed.size).T @ by_pair[found])
    matrix.eliminate_zeros()
    return Features(mdp, matrix, old.names, per_action=True)


def _on_arrival(old: Features, paid: Sparse, of_state: Mask, mdp: MDP, states: Ints) -> Sparse:
    """S×k: what the features by action pay in the terminal states, wherever the horizon now is."""
    ends = np.flatnonzero(mdp.terminal)
    paid = csr(paid[np.flatnonzero(old.mdp.terminal)])
    today, changed = (_Rows.of_states(model, model.terminal) for model in (old.mdp, mdp))
    found, matched = _same_rows(paid, today, changed)
    if (unclear := matched & (found == ABSENT)).any():
        raise _unknown(mdp.state(int(ends[unclear.argmax()])))
    values = selector(ends[matched], mdp.n_states).T @ paid[found[matched]]
    if mdp.links is not None:
        return csr(values)
    # A state that has become terminal, and not only at a horizon, keeps what all its actions paid.
    original, index = mdp.over(mdp.states.parts[mdp.stacking.added :])
    ended = ends[~matched & original.terminal[index[ends]]]
    shared = csr(old.parts[0].matrix * ~of_state)[states[ended]]
    return csr(values + selector(ended, mdp.n_states).T @ shared)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some states or pairs of a model. An action is numbered as today's model names it."""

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
        names, at = mdp.action_names(pairs)
        return cls(mdp, pairs // mdp.n_actions, today.action_names(pairs[:0])[0].locate(names)[at])


def _same_rows(values: Sparse, old: _Rows, new: _Rows) -> tuple[Ints, Mask]:
    """For each new row, the row of today's `values` or ABSENT; and whether any row matches it.

    A row whose step, context or destination is new takes the values on which today's all agree.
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
    """Each state's group in both models: by its whole label, then with ever fewer added parts."""
    yield np.arange(old.n_states), _old_states(old, new)
    added, own = old.states.parts[: old.stacking.added], old.states.parts[old.stacking.added :]
    for size in reversed(range(len(added))):
        for kept in combinations(added, size):
            if {*kept, *own} <= set(new.states.parts):
                (today, groups), (changed, index) = (x.over([*kept, *own]) for x in (old, new))
                yield groups, _located(today.states, changed.states)[index]


def _unknown(place: str) -> InputError:
    return InputError(
        f"the changed model has {place}, for which today's has no features; give the features "
        "of the changed model"
    )


def _old_states(old: MDP, new: MDP) -> Ints:
    """The old position of each state, or ABSENT. Steps or contexts that are new share a state."""
    surplus = len(new.states.parts) - len(old.states.parts)
    view, index = new.over(new.states.parts[int(np.clip(surplus, 0, new.stacking.added)) :])
    return np.asarray(_located(old.states, view.states)[index])


def _located(old: Labels, new: Labels) -> Ints:
    """The old position of each label, in whatever order its parts stand."""
    if new.parts != old.parts and set(new.parts) == set(old.parts):
        columns = new.columns(np.arange(len(new)))
        return old.locate(zip(*(columns[part] for part in old.parts), strict=True))
    return old.locate(new)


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
