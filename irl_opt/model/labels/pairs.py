"""The pairs of state and action of a model, and the way from labels to them and back."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.links import Links
from irl_opt.model.labels.names import ABSENT, Labels, is_labelled, listing, split
from irl_opt.model.labels.parts import project
from irl_opt.numerics.arrays import Floats, Ints, Mask, floats


@dataclass(frozen=True, eq=False)
class Stacking:
    """How `unroll`, `combine` or `read_network` made a model. The default is for any other."""

    added: int = 0
    """How many of the states' first parts were added to those of the original model."""
    repeated: int = 0
    """How many of those parts have the same states and actions, in the same order, for each of
    their values. An array for the original model is repeated along these parts."""
    members: tuple[Pairs, ...] = ()
    """The model for each value of the first part, if any. Its states stay adjacent and in order."""


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """An MDP's states and actions, without dynamics. The pair (s, a) has the number s·A + a."""

    states: Labels
    actions: Labels
    allowed: Mask
    """S×A. No action is allowed in a terminal state."""
    terminal: Mask
    links: Links | None = field(default=None, kw_only=True)
    stacking: Stacking = field(default=Stacking(), kw_only=True)

    @property
    def n_states(self) -> int:
        """The number of states, S."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """The number of actions, A."""
        return len(self.actions)

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return self.n_states, self.n_actions

    @property
    def terminal_states(self) -> tuple[Hashable, ...]:
        """The labels of the terminal states."""
        return self.states.pick(np.flatnonzero(self.terminal))

    def over(self, parts: Sequence[str]) -> tuple[Pairs, Ints]:
        """Project the states onto some of their parts, and give each state's new position.

        States that differ only in other parts are merged. A merged state allows the actions that
        any of them allows, and is terminal if all of them are.
        """
        key = tuple(part for part in self.states.parts if part in parts)
        if key == self.states.parts:
            return self, np.arange(self.n_states)
        if key not in self._views:
            states, index = project(self.states, key)
            s, a = np.nonzero(self.allowed)
            allowed = np.zeros((len(states), self.n_actions), bool)
            allowed[index[s], a] = True
            links = None
            if self.links is not None:
                taken, names = np.full(allowed.shape, ABSENT), self.links.names[1]
                taken[index[s], a] = self.links.taken[s, a]
                if np.array_equal(names[taken[index[s], a]], names[self.links.taken[s, a]]):
                    links = replace(self.links, taken=taken)
            terminal = np.asarray(~allowed.any(axis=1))
            view = Pairs(states, self.actions, allowed, terminal, links=links)
            self._views[key] = view, index
        return self._views[key]

    @cached_property
    def _views(self) -> dict[tuple[str, ...], tuple[Pairs, Ints]]:
        return {}

    def action_names(self, rows: Ints) -> tuple[Labels, Ints]:
        """The labels of actions in results, and the position among them of each pair's action."""
        if self.links is None:
            return self.actions, rows % self.n_actions
        names, at = self.links.names
        return names, at[self.links.taken.flat[rows]]

    def locate_actions(self, other: Pairs, rows: Ints) -> Ints:
        """For some pairs of another model, the action's position in our `action_names`, or -1."""
        if self.links is not None and other.links is not None:
            return self.links.names[1][self.links.counterparts(other.links)][
                other.links.taken.flat[rows]
            ]
        names, at = other.action_names(rows)
        return self.action_names(rows[:0])[0].locate(names)[at]

    def pair_labels(self, rows: Ints) -> tuple[tuple[Hashable, Hashable], ...]:
        """The (state, action) of some pairs. A link's action is the node that it leads to."""
        names, at = self.action_names(rows)
        return tuple(zip(self.states.pick(rows // self.n_actions), names.pick(at), strict=True))

    def state(self, position: int) -> str:
        """A state, for a message."""
        return f"{self.states.kind} {self.states[position]!r}"

    def pair(self, row: int) -> str:
        """The state and action of a pair, for a message."""
        s, a = divmod(row, self.n_actions)
        state = self.state(s)
        if self.links is not None and (link := self.links.taken[s, a]) != ABSENT:
            which = f", link {self.links.ids[self.links.keys[link]]!r}"
            head = self.links.nodes[self.links.heads[link]]
            return f"{state}, next state {head!r}{which if self.links.parallel[link] else ''}"
        return f"{state}, action {self.actions[a]!r}"

    def pair_frame(self, rows: Ints) -> pd.DataFrame:
        """Some pairs, as a column for each part of the state and `action`, or `next_state`."""
        names, at = self.action_names(rows)
        return pd.DataFrame(self.states.columns(rows // self.n_actions) | names.columns(at))

    def reward_frame(self, reward: Floats) -> pd.DataFrame:
        """A reward of shape S or S×A, as the table that `read_reward` takes."""
        if reward.ndim == 1:
            return pd.DataFrame({**self.states.columns(np.arange(len(reward))), "reward": reward})
        # A terminal state that pays keeps its rows, so that the table reads back as this reward.
        shown = self.allowed | (reward != 0)
        if self.links is not None:
            shown[self.terminal, 1:] = False
        return self.pair_frame(np.flatnonzero(shown)).assign(reward=reward[shown])

    def find_action(self, state: int, label: Any) -> int | None:
        """The position of an action, which for a link may be named by its next state; or None."""
        if (links := self.links) is not None:
            by_id = isinstance(label, tuple) and len(label) == 2 and links.nodes.find(label) is None
            head, key = label if by_id else (label, "")
            if (node := links.nodes.find(head)) is not None:
                leading = np.flatnonzero(links.leading(*np.c_[[state, node, links.key_of(key)]]))
                return int(leading[0]) if leading.size == 1 else None
        return self.actions.find(label)

    def action_position(self, state: int, label: Any, where: str) -> int:
        """Like `find_action`, with an error that says `where` an unknown action was named."""
        if (found := self.find_action(state, label)) is not None:
            return found
        if self.links is None:
            raise self.actions.unknown(label, where)
        names, at = self.action_names(state * self.n_actions + np.flatnonzero(self.allowed[state]))
        raise InputError(
            f"{where} names the next state {label!r}, but from {self.states[state]!r} links lead "
            f"to {listing(names.pick(at)) or 'none'}"
        )

    def is_pair(self, key: Any) -> bool:
        """Whether a mapping's key is a (state, action), and no state that is itself a tuple."""
        return isinstance(key, tuple) and self.states.find(key) is None

    def table(self, values: Any, what: str, *, missing: float = np.nan) -> Floats:
        """An S×A array, from an array or by label.

        Labelled values are a DataFrame of states by actions, a mapping of state to a mapping of
        action to value, or a mapping or Series keyed by (state, action).
        """
        result = np.full(self.shape, missing)
        if isinstance(values, pd.DataFrame):
            rows = self.states.positions(values.index, what, distinct=True)
            columns = self.actions.positions(values.columns, what, distinct=True)
            result[np.ix_(rows, columns)] = floats(values, what)
        elif is_labelled(values):
            keys, cells = _by_pair(values, what)
            rows = self.states.positions((s for s, _ in keys), what)
            named = zip(rows, keys, strict=True)
            columns = np.array([self.action_position(s, a, what) for s, (_, a) in named], np.intp)
            if (twice := np.flatnonzero(np.bincount(rows * self.n_actions + columns) > 1)).size:
                raise InputError(f"{what} names {self.pair(int(twice[0]))} twice")
            result[rows, columns] = floats(cells, what)
        else:
            result = floats(values, what)
        if result.shape != self.shape:
            raise InputError(f"{what} has shape {result.shape}, but states×actions is {self.shape}")
        return result


def _by_pair(values: Any, what: str) -> tuple[list[Any], list[Any]]:
    keys, cells = split(values)
    if all(map(is_labelled, cells)):
        pairs = [((s, a), x) for s, row in zip(keys, cells, strict=True) for a, x in row.items()]
        return [key for key, _ in pairs], [x for _, x in pairs]
    for key in keys:
        if not isinstance(key, tuple) or len(key) != 2:
            raise InputError(f"{what} must be keyed by (state, action), not by {key!r}")
    return keys, cells
