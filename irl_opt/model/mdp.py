"""A finite Markov decision process without a reward."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.arrays import Floats, Ints, Mask, Sparse, csr, floats
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels, is_labelled, split
from irl_opt.model.linear import fills_in
from irl_opt.model.probability import normalised
from irl_opt.model.transitions import stack, unstack


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MDP:
    """States, actions, transition probabilities and a discount. It never changes.

    `transitions` is a list of S×S matrices, one per action, dense or sparse, or a 3-D array;
    `layout` names the array's axes where its shape leaves them open. `allowed` is an S×A mask,
    `terminal` a mask, a list or one state, `start` a distribution or one state, and `coordinates`
    an (x, y) for each state, with y upwards, for plots.

    No action is taken in a terminal state: its reward is collected once, on arrival.
    """

    matrix: Sparse
    """Row s·A + a is P(· | s, a). It is empty where `allowed[s, a]` is false."""
    discount: float
    states: Labels
    actions: Labels
    allowed: Mask
    """S×A. No action is allowed in a terminal state."""
    terminal: Mask
    start: Floats
    coordinates: Floats | None

    def __init__(
        self,
        transitions: Any,
        discount: float,
        *,
        layout: str | None = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        allowed: Any = None,
        terminal: Any = None,
        start: Any = None,
        coordinates: Any = None,
    ) -> None:
        self._set(discount=as_discount(discount))
        matrix, states, actions = stack(transitions, layout, states, actions)
        self._set(states=states, actions=actions, terminal=_terminal(terminal, states))
        acting = ~self.terminal[:, None]
        self._set(allowed=acting & self.mask(True if allowed is None else allowed, "allowed"))
        for s in np.flatnonzero(~self.terminal & ~self.allowed.any(axis=1))[:1]:
            raise InputError(f"state {states[s]!r} allows no action; allow one or make it terminal")
        self._set(
            matrix=normalised(
                matrix,
                self.allowed.ravel(),
                lambda row: f"the transition probabilities of {self.pair(row)}",
                advice="; use allowed= to rule the action out, or terminal= to end there",
            ),
            start=_start(start, states, self.terminal),
            coordinates=None if coordinates is None else _coordinates(coordinates, states),
        )

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return self.n_states, self.n_actions

    @property
    def terminal_states(self) -> tuple[Hashable, ...]:
        return self.states.pick(np.flatnonzero(self.terminal))

    @property
    def transitions(self) -> list[Sparse]:
        """One sparse S×S matrix per action."""
        return unstack(self.matrix)

    @cached_property
    def fills_in(self) -> bool:
        """Whether a factorisation would come out nearly dense, as random dynamics make it."""
        m, n = self.matrix, self.n_states
        graph = sparse.csr_array(
            (m.data, m.indices, m.indptr[:: self.n_actions]), (n, n), copy=True
        )
        graph.sum_duplicates()
        return fills_in(graph)

    def pair(self, row: int) -> str:
        """The state and action of a row of `matrix`, for a message."""
        s, a = divmod(row, self.n_actions)
        return f"state {self.states[s]!r}, action {self.actions[a]!r}"

    def pair_frame(self, rows: Ints) -> pd.DataFrame:
        """The columns `state` and `action` of some rows of `matrix`."""
        s, a = np.divmod(rows, self.n_actions)
        return pd.DataFrame({"state": self.states.pandas[s], "action": self.actions.pandas[a]})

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
            columns = self.actions.positions((a for _, a in keys), what)
            for row in np.flatnonzero(np.bincount(rows * self.n_actions + columns) > 1)[:1]:
                raise InputError(f"{what} names {self.pair(int(row))} twice")
            result[rows, columns] = floats(cells, what)
        else:
            result = floats(values, what)
        if result.shape != self.shape:
            raise InputError(f"{what} has shape {result.shape}, but states×actions is {self.shape}")
        return result

    def mask(self, values: Any, what: str) -> Mask:
        """An S×A mask, from what `table` takes or from one truth value."""
        if isinstance(values, bool):
            return np.full(self.shape, values)
        table = self.table(values, what, missing=0.0)
        for row in np.flatnonzero((table != 0) & (table != 1))[:1]:
            raise InputError(
                f"{what} must be true or false, but is {table.flat[row]:g} "
                f"for {self.pair(int(row))}"
            )
        return np.asarray(table == 1)

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, discount={self.discount:g})"


def as_discount(discount: Any) -> float:
    """A discount strictly between 0 and 1."""
    if not isinstance(discount, Real) or not 0 < float(discount) < 1:
        raise InputError(
            f"the discount must lie strictly between 0 and 1, not {discount!r}; use 0.999 for a "
            "nearly undiscounted task, or 0.01 for a short-sighted expert"
        )
    return float(discount)


def _by_pair(values: Any, what: str) -> tuple[list[Any], list[Any]]:
    keys, cells = split(values)
    if all(map(is_labelled, cells)):
        pairs = [((s, a), x) for s, row in zip(keys, cells, strict=True) for a, x in row.items()]
        return [key for key, _ in pairs], [x for _, x in pairs]
    for key in keys:
        if not isinstance(key, tuple) or len(key) != 2:
            raise InputError(f"{what} must be keyed by (state, action), not by {key!r}")
    return keys, cells


def _terminal(terminal: Any, states: Labels) -> Mask:
    mask = np.zeros(len(states), bool)
    if terminal is None:
        return mask
    if is_labelled(terminal):
        return np.asarray(states.vector(terminal, "terminal", missing=0.0) != 0)
    if states.is_one(terminal):
        terminal = {terminal}
    items = list(terminal)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return np.asarray(states.vector(items, "the terminal mask") != 0)
    if isinstance(terminal, Set) or not all(isinstance(item, int | np.integer) for item in items):
        mask[states.positions(items, "terminal")] = True
        return mask
    for item in items:
        if not 0 <= item < len(states):
            raise InputError(f"terminal holds the index {item}, but there are {len(states)} states")
        if mask[item]:
            raise InputError(f"terminal holds the index {item} twice; a mask must hold booleans")
        mask[item] = True
    return mask


def _start(start: Any, states: Labels, terminal: Mask) -> Floats:
    if start is None:
        chosen = terminal if terminal.all() else ~terminal
        return np.asarray(chosen / chosen.sum())
    if states.is_one(start):
        start = {start: 1.0}
    row = csr(states.vector(start, "start", missing=0.0)[None])
    return normalised(row, np.ones(1, bool), lambda _: "the start probabilities").toarray().ravel()


def _coordinates(coordinates: Any, states: Labels) -> Floats:
    if isinstance(coordinates, Mapping):
        coordinates = pd.DataFrame(list(coordinates.values()), index=list(coordinates))
    if isinstance(coordinates, pd.DataFrame):
        columns = [states.vector(column, "coordinates") for _, column in coordinates.items()]
        coordinates = np.column_stack(columns)
    points = floats(coordinates, "coordinates")
    if points.shape in ((len(states),), (len(states), 1)):
        points = np.column_stack([points, np.zeros(len(states))])
    if points.shape != (len(states), 2) or not np.isfinite(points).all():
        raise InputError(f"coordinates must be a finite (x, y) for each of {len(states)} states")
    return points


def as_mdp(given: Any, caller: str) -> MDP:
    if not isinstance(given, MDP):
        raise InputError(
            f"{caller} takes an MDP, not a {type(given).__name__}; make one with "
            "MDP(transitions, discount), read_mdp or, from a log, estimate_mdp"
        )
    return given
