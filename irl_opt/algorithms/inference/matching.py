"""Where the states and actions of a changed model stand in today's. Labels match the two."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, Ints, entry_rows
from irl_opt.numerics.tolerances import ROUNDING


def carried_policy(old: MDP, policy: Floats, new: MDP) -> Floats:
    """S×A: a policy in the changed model. A state where it has no allowed action gets zeros."""
    if new is old:
        return policy
    pairs = old_pairs(old, new)
    table = np.where(new.allowed & (pairs != ABSENT), policy.ravel()[pairs], 0.0)
    total = table.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(table, total, out=table, where=total > 0))


def old_states(old: MDP, new: MDP) -> Ints:
    """The old position of each state, or ABSENT. A part that today's states lack is ignored."""
    surplus = len(new.states.parts) - len(old.states.parts)
    view, index = new.over(new.states.parts[int(np.clip(surplus, 0, new.stacking.added)) :])
    return np.asarray(located(old.states, view.states)[index])


def located(old: Labels, new: Labels) -> Ints:
    """The old position of each label, in whatever order its parts stand."""
    if new.parts != old.parts and set(new.parts) == set(old.parts):
        columns = new.columns(np.arange(len(new)))
        return old.locate(zip(*(columns[part] for part in old.parts), strict=True))
    return old.locate(new)


def old_pairs(old: MDP, new: MDP) -> Ints:
    """S×A: the old number of each allowed pair, or ABSENT."""
    pairs = np.flatnonzero(new.allowed)
    states = old_states(old, new)[pairs // new.n_actions]
    actions = old.locate_actions(new, pairs)
    if old.links is not None:
        names = old.links.names[1][old.links.taken[states]]
        leads = (names == actions[:, None]) & old.allowed[states]
        actions = np.where(leads.any(axis=1), leads.argmax(axis=1), ABSENT)
    table = np.full(new.shape, ABSENT)
    known = (states != ABSENT) & (actions != ABSENT)
    table.flat[pairs[known]] = (states * old.n_actions + actions)[known]
    return table


def shared_entries(today: Sequence[MDP], new: MDP) -> tuple[Ints, Ints]:
    """The stored entries of the rows that did not change, and their positions in today's model.

    `today` has versions of one model that differ only in their probabilities. Any of them counts.
    """
    old, rows = today[0], entry_rows(new.matrix)
    pairs, states = old_pairs(old, new).ravel()[rows], old_states(old, new)[new.matrix.indices]
    numbers = np.arange(1, old.matrix.nnz + 1), old.matrix.indices, old.matrix.indptr
    sources = np.asarray(sparse.csr_array(numbers, old.matrix.shape)[pairs, states]) - 1
    sources[(pairs == ABSENT) | (states == ABSENT)] = ABSENT
    same = np.zeros(new.allowed.size, bool)
    for model in today:
        differs = np.abs(model.matrix.data[sources] - new.matrix.data) > ROUNDING
        same |= np.bincount(rows, differs | (sources == ABSENT), len(same)) == 0
    entries = np.flatnonzero(same[rows])
    return entries, sources[entries]
