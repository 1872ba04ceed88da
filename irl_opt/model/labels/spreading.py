"""Values that lack a part of the state, spread over all the values of that part."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import Labels, is_labelled, split
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.parts import part_called, parts_meant
from irl_opt.numerics.arrays import Floats, Ints

Convert: TypeAlias = Callable[[Pairs, Any, str], Floats]
"""Takes a model, a user's values and their name in messages. Gives a number for each state, or a
row for each state with an entry for each action, which further columns may follow."""
INSPECTED_KEYS = 200
"""So many keys of a mapping are looked at to tell which parts they hold."""


def spread(
    model: Pairs,
    values: Any,
    what: str,
    convert: Convert,
    *,
    partial: bool = False,
    whole: Callable[[Pairs, Any], bool] | None = None,
) -> Floats:
    """Convert a user's values with `convert`, and broadcast them over the parts that they lack.

    They may be an array of the original model; be labelled by only some parts; or map each context
    or step to the values of its own model. With `partial`, those that such a mapping leaves out get
    zeros. Values for which `whole` is true are converted on the full model, with no broadcasting.
    """
    if whole is not None and whole(model, values):
        return convert(model, values, what)
    if len(model.states.parts) == 1:
        return convert(model, values, what)
    if (part := member_part(model, values)) is not None:
        level = model.states.levels[0]
        if part == level.kind:
            at = level.positions(values, what, distinct=True)
            given = dict(zip(at.tolist(), values.values(), strict=True))
        else:
            given = dict.fromkeys(range(len(level)), values)
        blocks = {}
        for i, own in given.items():
            member, name = model.stacking.members[i], f"{what} in {level.kind} {level[i]!r}"
            blocks[i] = spread(member, own, name, convert, partial=partial, whole=whole)
        return _concatenated(model, blocks, what, partial)
    if is_labelled(values) or isinstance(values, pd.DataFrame):
        parts, values = _rekeyed(model, values, what)
        view, index = model.over(parts)
    else:
        view, index = by_position(model, values)
    return convert(view, values, what)[index]


def by_position(model: Pairs, values: Any) -> tuple[Pairs, Ints]:
    """The projection of the model that has a state for each row of an array. See `Pairs.over`."""
    shape = (len(values),) if isinstance(values, list | tuple) else getattr(values, "shape", ())
    parts = model.states.parts
    for dropped in range(model.stacking.repeated + 1):
        view, index = model.over(parts[dropped:])
        if shape[:1] == (view.n_states,):
            return view, index
    return model.over(parts)


def member_part(model: Pairs, values: Any) -> str | None:
    """The added part, such as the context, by whose values this mapping holds arrays or tables."""
    if not isinstance(values, Mapping) or not values:
        return None
    keys, cells = split(values)
    if any(isinstance(x, str | tuple) or not np.iterable(x) for x in cells[:INSPECTED_KEYS]):
        return None
    member = model
    while member.stacking.members:
        level, member = member.states.levels[0], member.stacking.members[0]
        if any(level.find(key) is not None for key in keys):
            # Steps and states may both be numbers. Then rows of actions belong to states.
            by_state = all(member.states.find(key) is not None for key in keys) and all(
                is_labelled(x) and all(model.actions.find(a) is not None for a in split(x)[0])
                for x in cells
            )
            if not by_state:
                return level.kind
    return None


def _concatenated(model: Pairs, blocks: dict[int, Floats], what: str, partial: bool) -> Floats:
    """Concatenate the members' values, with their actions in the order of the whole model."""
    level, members = model.states.levels[0], model.stacking.members
    others = [x.shape[1] - members[i].n_actions for i, x in blocks.items() if x.ndim == 2]
    result = np.zeros((model.n_states, model.n_actions + others[0]) if others else model.n_states)
    starts = np.searchsorted(model.states.codes[0], np.arange(len(level) + 1))
    for i, member in enumerate(members):
        rows = slice(starts[i], starts[i + 1])
        if i not in blocks:
            if not partial and not (others and model.terminal[rows].all()):
                raise InputError(f"{what} has no value for the {level.kind} {level[i]!r}")
        elif blocks[i].ndim == 2:
            actions = model.actions.positions(member.actions, what)
            result[rows, np.r_[actions, model.n_actions + np.arange(others[0])]] = blocks[i]
        else:
            result[rows] = blocks[i][:, None] if others else blocks[i]
    return result


def _rekeyed(model: Pairs, values: Any, what: str) -> tuple[Sequence[str], Any]:
    """The parts that the keys hold, and the values keyed by state or by (state, action)."""
    if isinstance(values, Mapping) or (found := _by_level_names(model, values.index)) is None:
        keys = list(values if isinstance(values, Mapping) else values.index)
        parts = _parts_in(model, keys)
        keys = [_nested(key, len(parts)) for key in keys]
    else:
        parts, keys = found
    states = model.over(parts)[0].states
    for key in keys if len(parts) > 1 else ():
        # An unknown state of two parts would pass for a state and an action.
        plain = isinstance(key, tuple) and not isinstance(key[0], tuple)
        if plain and states.find(key) is None and states.find(key[0]) is None:
            raise states.unknown(key, what)
    if isinstance(values, Mapping):
        return parts, dict(zip(keys, values.values(), strict=True))
    return parts, values.set_axis(pd.Index(keys, dtype=object, tupleize_cols=False))


def _by_level_names(model: Pairs, index: pd.Index[Any]) -> tuple[tuple[str, ...], list[Any]] | None:
    """The parts and the keys of an index whose levels are named after parts, in any order."""
    own, roles = model.states.parts, ["action", "next_state"] if model.links else ["action"]
    columns = {name: index.get_level_values(i).tolist() for i, name in enumerate(index.names)}
    actions = next((columns.pop(name) for name in list(columns) if part_called(name, roles)), None)
    if model.links and actions is not None and LINK in columns:
        actions = list(zip(actions, columns.pop(LINK), strict=True))
    if None in columns or not any(part_called(name, own) for name in columns):
        return None
    if any(isinstance(x, tuple) for column in columns.values() for x in column[:1]):
        return None  # One level holds whole states.
    if (meant := parts_meant(list(columns), own, model.stacking.added)) is None:
        return None
    by_part = dict(zip(meant, columns.values(), strict=True))
    parts = tuple(part for part in own if part in by_part)
    rows = zip(*(by_part[part] for part in parts), strict=True)
    states = list(rows) if len(parts) > 1 else by_part[parts[0]]
    return parts, states if actions is None else list(zip(states, actions, strict=True))


def _parts_in(model: Pairs, keys: list[Any]) -> tuple[str, ...]:
    """The parts that the keys hold: all of the model's, or those of a model it was stacked from.

    The choice that matches most keys wins. A tie goes to one under which every state has a key.
    """

    def fit(parts: tuple[str, ...]) -> int:
        view = model.over(parts)[0]
        return sum(_state_in(view, key) is not None for key in keys[:INSPECTED_KEYS])

    def covers(parts: tuple[str, ...]) -> bool:
        view = model.over(parts)[0]
        named = {_state_in(view, key) for key in keys}
        return named.issuperset(np.flatnonzero(~view.terminal).tolist())

    choices = [model.states.parts[i:] for i in range(model.stacking.added + 1)]
    fits = list(map(fit, choices))
    best = [parts for parts, count in zip(choices, fits, strict=True) if count == max(fits)]
    return best[0] if len(best) == 1 else next(filter(covers, best), best[0])


def _state_in(view: Pairs, key: Hashable) -> int | None:
    """The state that a key names, alone or before an action."""
    states: Labels = view.states
    key = _nested(key, len(states.parts))
    if (found := states.find(key)) is not None or not isinstance(key, tuple) or len(key) != 2:
        return found
    found = states.find(key[0])
    return None if found is None or view.find_action(found, key[1]) is None else found


def _nested(key: Hashable, n_parts: int) -> Hashable:
    """((step, state), action) for (step, state, action)."""
    if isinstance(key, tuple) and n_parts > 1 and len(key) == n_parts + 1:
        return key[:-1], key[-1]
    return key
