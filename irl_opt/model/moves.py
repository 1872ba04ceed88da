"""Values that depend on the next state, averaged over a model's transitions.

f(s, a) = Σ P(s′ | s, a) f(s, a, s′)
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import ABSENT, Labels, index_of, listing
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.parts import NEXT, lookup, numbered, part_called, parts_meant
from irl_opt.model.mdp import MDP
from irl_opt.model.transitions import LAYOUTS, unboxed
from irl_opt.numerics.arrays import Ints, Sparse, csr, entry_rows, floats

USE_ALLOWED = "; to rule an action out, pass allowed= to MDP in place of a reward of -inf"


def by_next_state(mdp: Pairs, values: Any) -> pd.DataFrame | None:
    """The values as a frame if they are labelled by the next state too, and otherwise None."""
    original = mdp.states.parts[mdp.stacking.added :]
    keys = values if isinstance(values, Mapping) and original == ("state",) else ()
    if keys and all(_is_transition(mdp, key) for key in keys):
        values = pd.Series(values).rename_axis(["state", "action", "next_state"])
    if not isinstance(values, pd.Series | pd.DataFrame):
        return None
    ahead = [NEXT + part for part in mdp.states.parts]
    return pd.DataFrame(values) if any(part_called(x, ahead) for x in values.index.names) else None


def _is_transition(mdp: Pairs, key: Hashable) -> bool:
    if not isinstance(key, tuple) or len(key) != 3:
        return False
    states = mdp.states.levels[-1]
    known = zip((states, mdp.actions, states), key, strict=True)
    return all(x.find(y) is not None for x, y in known) and mdp.is_pair(key)


def from_matrices(mdp: MDP, values: Any, what: str) -> Any:
    """An S×S matrix for each action, as a Series by transition. Anything else stays as it is.

    The matrices are a list or a 3-D array, as transitions are. For a model with steps or contexts
    they are those of the original one.
    """
    values = unboxed(values)
    listed = isinstance(values, list | tuple) and len(values) and np.ndim(values[0]) == 2
    if not listed and not (isinstance(values, np.ndarray) and values.ndim == 3):
        return values
    view, index = mdp.over(mdp.states.parts[mdp.stacking.repeated :])
    n, n_actions = view.shape
    if not listed:
        fits = [x for x in LAYOUTS.values() if np.transpose(values, x).shape == (n, n_actions, n)]
        if len(fits) > 1 and n > 1:
            raise InputError(
                f"{what} has as many actions as states, so its axes are ambiguous; give a list "
                "with an S×S matrix for each action"
            )
        values = np.transpose(values, fits[0]).swapaxes(0, 1) if fits else values
    matrices = [csr(x) if sparse.issparse(x) else floats(x, what) for x in values]
    if [x.shape for x in matrices] != [(n, n)] * n_actions:
        raise InputError(
            f"{what} by transition needs {n_actions} matrices of shape {(n, n)}, one for each "
            f"action, not {len(matrices)} of shape {listing({x.shape for x in matrices})}"
        )
    state, action = np.divmod(entry_rows(mdp.matrix), n_actions)
    moves = np.array([index[state], action, index[mdp.matrix.indices]])
    state, action, ahead = moves[:, numbered(list(moves))[1]]
    numbers = np.zeros(len(state))
    for a in np.unique(action):
        numbers[action == a] = matrices[a][state[action == a], ahead[action == a]]
    columns = view.states.columns(state) | view.actions.columns(action)
    return pd.Series(numbers, index_of(columns | view.states.columns(ahead, NEXT)))


def averaged(mdp: MDP, frame: pd.DataFrame, what: str) -> Sparse:
    """The expected value of each column after each pair: a row for each s·A + a.

    The index holds parts of the state, perhaps the action or a link's id, and parts of the next
    state. Rows for moves that cannot happen are ignored. A row with no next state is what a
    terminal state pays.
    """
    pairs, ends = entry_rows(mdp.matrix), np.flatnonzero(mdp.terminal)
    (state, action), blank = np.divmod(pairs, mdp.n_actions), np.full(len(ends), ABSENT)
    given, needed = [], []
    names = [name for name in frame.index.names if name != LINK or mdp.links is None]
    roles = _roles(mdp, names, what)
    for name, (role, part) in zip(names, roles, strict=True):
        level = frame.index.names.index(name)
        if role == "action":
            labels, wanted = mdp.actions, np.r_[action, blank]
        elif role == "state":
            labels, codes = mdp.states.part(part)
            wanted = codes[np.r_[state, ends]]
        else:
            labels, codes = mdp.states.part(part)
            wanted = np.r_[codes[mdp.matrix.indices], blank]
        given.append(_positions(labels, frame.index.get_level_values(level), what))
        needed.append(wanted)
    ahead = [x for x, (role, _) in zip(given, roles, strict=True) if role == "next"]
    if ("action", "") in roles:  # A row with no next state has no action either.
        given[roles.index(("action", ""))][np.all(np.array(ahead) == ABSENT, axis=0)] = ABSENT
    ids = frame.index.get_level_values(LINK) if len(names) < frame.index.nlevels else None
    distinct = numbered(given if ids is None else [*given, pd.factorize(ids)[0]])[0]
    if (twice := np.flatnonzero(pd.Index(distinct).duplicated())).size:
        raise InputError(f"{what} names {frame.index[twice[0]]!r} twice")
    rows, final = np.split(lookup(given, needed), [len(pairs)])
    if ids is not None and (links := mdp.links) is not None:
        # A link takes the row with its own id, or else the one with none.
        given.append(np.array([links.key_of(x) for x in ids.fillna("")]))
        keys = np.r_[links.keys[links.taken.flat[pairs]], blank]
        own, unnamed = (lookup(given, [*needed, x]) for x in (keys, np.full_like(keys, ABSENT)))
        rows = np.where(own == ABSENT, unnamed, own)[: len(pairs)]
    values = floats(frame, what)
    finite = np.append(np.isfinite(values).all(axis=1), False)
    if not finite[rows].all():
        i = int(finite[rows].argmin())
        reached = "" if mdp.links else f", next state {mdp.states[mdp.matrix.indices[i]]!r}"
        problem = "no value" if rows[i] == ABSENT else "no finite number"
        advice = USE_ALLOWED if rows[i] != ABSENT and -np.inf in values[rows[i]] else ""
        raise InputError(f"{what} has {problem} for {mdp.pair(int(pairs[i]))}{reached}{advice}")
    shape = mdp.allowed.size, len(frame)
    shares = sparse.csr_array((mdp.matrix.data, rows, mdp.matrix.indptr), shape)
    if (paid := final != ABSENT).any():
        entries = (ends[paid, None] * mdp.n_actions + np.arange(mdp.n_actions)).ravel()
        places = entries, final[paid].repeat(mdp.n_actions)
        shares = csr(shares + sparse.coo_array((np.ones(len(entries)), places), shape))
    return csr(shares @ csr(np.where(np.isnan(values), 0.0, values)))


def _roles(mdp: MDP, names: list[Hashable], what: str) -> list[tuple[str, str]]:
    """For each level of an index: "state", "action" or "next", and its part of the state."""
    parts = mdp.states.parts
    roles = {}
    for name in names:
        if ahead := part_called(name, [NEXT + part for part in parts]):
            roles[name] = "next", ahead.removeprefix(NEXT)
        elif part_called(name, ["action"]):
            roles[name] = "action", ""
    here = [name for name in names if name not in roles]
    if (meant := parts_meant(here, parts, mdp.stacking.added)) is None:
        raise InputError(
            f"{what} is indexed by {names}, but the model's states are ({', '.join(parts)})"
        )
    roles |= {name: ("state", part) for name, part in zip(here, meant, strict=True)}
    return [roles[name] for name in names]


def _positions(labels: Labels, cells: pd.Index[Any], what: str) -> Ints:
    """The position of each cell among the labels, or ABSENT for a blank cell."""
    codes, values = pd.factorize(cells)
    found = [ABSENT if x == "" else labels.position(x, what) for x in values]
    return np.array([*found, ABSENT])[codes]
