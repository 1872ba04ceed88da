"""The long table of transitions, in and out."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_discount
from irl_opt.model.labels.names import Labels, is_labelled
from irl_opt.model.labels.parts import NEXT, STEP, joined
from irl_opt.model.mdp import MDP
from irl_opt.model.probability import normalised
from irl_opt.model.transformations import combine, unroll
from irl_opt.model.transitions import unstack
from irl_opt.numerics.arrays import Floats, Ints, Mask, entry_rows
from irl_opt.numerics.tolerances import PROBABILITY_SUM_TOL
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import as_call
from irl_opt.tables.column import Column, first_repeat
from irl_opt.tables.header import ColumnNames, Schema, SharedNames
from irl_opt.tables.labels import check_actions, check_codes, check_typos, labels_of, states_of
from irl_opt.tables.lookalikes import check_arrivals, check_totals
from irl_opt.tables.numbers import numbers, probabilities
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.types import Discount, StatesLike

MOST_PAIRS = 50_000_000
"""States × actions. An MDP holds arrays of that size, however few pairs have a row."""


@as_call
def read_mdp(
    source: Source,
    discount: Discount,
    *,
    start: StatesLike | None = None,
    terminal: StatesLike | None = None,
    horizon: int | None = None,
    context: Hashable = None,
    state: ColumnNames = None,
    action: Hashable = None,
    next_state: ColumnNames = None,
    probability: Hashable = None,
) -> MDP:
    """Read an MDP from the table `state,action,next_state,probability`.

    A state with no row of its own is terminal, and a pair with no row is not allowed.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    discount : float or "average"
        As for `MDP`.
    start : StatesLike, optional
        One state, several equally likely ones, or a mapping of states to probabilities.
    terminal : StatesLike, optional
        States that are terminal whether or not they have rows.
    horizon : int, optional
        `unroll` the model over so many decisions. A column `step`, from 0, then gives the
        transitions of each step.
    context : column name, optional
        `combine` the models that this column tells apart. `start` and `terminal` hold in each.
    state, action, next_state, probability : column name, optional
        The table's own names for these columns. A list for `state` reads states with parts, whose
        next values are in a list for `next_state`, or in columns `next_<part>`.

    Returns
    -------
    MDP
        States or actions that are all numbers stand in numeric order, and others as they
        first appear.

    Raises
    ------
    InputError
        With the line, if probabilities miss 1 by more than their rounding, a terminal state looks
        mistyped, or the table is at fault in another way.
    """
    as_discount(discount)
    given = {"state": state, "action": action, "next_state": next_state, "probability": probability}
    names = given | {"context": context, STEP: None if horizon is None else SharedNames([STEP])}
    table = read_table(source, Schema("transitions", tuple(given), (), names))
    check_totals(table)
    rows = _Rows.of(table, terminal)
    if horizon is None:
        return rows.model(np.ones(len(rows.origin), bool), discount, start)
    # The discount of the models of single steps is not used, and with this one any model is valid.
    models = [rows.model(own, 0.5, start) for own in _by_step(table, count(horizon, "horizon"))]
    return unroll(models if STEP in table.columns else models[0], horizon, discount=discount)


def _by_step(table: Table, horizon: int) -> list[Mask]:
    """The rows of each step, or all rows once if the table has no steps."""
    if (column := table.columns.get(STEP)) is None:
        return [np.ones(len(table.columns["state"].line), bool)]
    (step,) = numbers(column)
    wrong = (step < 0) | (step >= horizon) | (step != step.round())
    column.refuse(wrong, f"is no step from 0 to {horizon - 1}, as a horizon of {horizon} has them")
    if len(given := np.unique(step)) < horizon:
        absent = np.argmin(np.append(given == np.arange(len(given)), False))
        raise InputError(f"{table.name} has no row for step {absent} of the horizon of {horizon}")
    return [step == x for x in given]


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of a table of transitions, as positions among its labels."""

    table: Table
    states: Labels
    actions: Labels
    origin: Ints
    choice: Ints
    successor: Ints
    chance: Floats
    named: Mask
    """The states that the user says are terminal."""

    @classmethod
    def of(cls, table: Table, terminal: StatesLike | None) -> _Rows:
        there = [x.filled() for x in table.next_states if x is not None]
        taken = table.columns["action"].filled()
        chance = probabilities(table.columns["probability"])
        states, origin, successor = states_of(table.states, [*there])
        actions, (choice,) = labels_of("action", taken)
        if len(states) * len(actions) > MOST_PAIRS:
            raise InputError(
                f"{table.name} has {len(states):,} states and {len(actions):,} actions, which is "
                f"more than {MOST_PAIRS:,} pairs; use the same few action labels in every state"
            )
        check_actions(taken, actions, origin, choice)
        everywhere = np.arange(len(states))
        acting = np.isin(everywhere, origin)
        named = np.isin(everywhere, _named(states, terminal, "terminal"))
        for column, level, codes in zip(there, states.levels, states.codes, strict=True):
            used, meant = (np.isin(np.arange(len(level)), codes[x]) for x in (acting, named))
            advice = "If it is terminal, name it with terminal= (--terminal)"
            check_typos(column, level, used, ~used & ~meant, advice)
        if terminal is None:
            for here, column in zip(table.states, there, strict=True):
                check_codes(here, column, "If they end the episode, name them with terminal=")
            check_arrivals(table, ~acting[successor])
        return cls(table, states, actions, origin, choice, successor, chance, named)

    def model(self, chosen: Mask, discount: Discount, start: StatesLike | None) -> MDP:
        """The MDP of some rows. Each context has the states that any of its rows names."""
        if (column := self.table.columns.get("context")) is None:
            everywhere = np.arange(len(self.states))
            return self._single(np.flatnonzero(chosen), everywhere, discount, start)
        contexts, (codes,) = labels_of(str(column.title), column.filled())
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        models = {}
        for name, rows in zip(contexts, groups, strict=True):
            own = np.union1d(self.origin[rows], self.successor[rows])
            models[name] = self._single(rows[chosen[rows]], own, discount, start)
        return combine(models, part=contexts.kind)

    def _single(self, rows: Ints, own: Ints, discount: Discount, start: StatesLike | None) -> MDP:
        """The MDP of these rows, over the states at the sorted positions `own`."""
        states, actions = self.states, self.actions
        if len(own) < len(states):
            states = joined(states.levels, [codes[own] for codes in states.codes])
        n_states, n_actions = len(states), len(actions)
        origin, successor = (np.searchsorted(own, x[rows]) for x in (self.origin, self.successor))
        pair, chance = origin * n_actions + self.choice[rows], self.chance[rows]
        sizes = np.bincount(pair, minlength=n_states * n_actions)
        allowed = (sizes.reshape(n_states, n_actions) > 0) & ~self.named[own, None]
        ended = np.asarray(~allowed.any(axis=1))
        there = self.table.columns["next_state"].select(rows)

        def describe(row: int) -> str:
            s, a = divmod(row, n_actions)
            place = there.place(np.argmax(pair == row))
            return f"{place}: the probabilities of state {states[s]!r}, action {actions[a]!r}"

        _check_repeats(there, pair, pair * n_states + successor, chance, ended[origin])
        # One entry for each row, zeros and repeats included, since each may have been rounded.
        order = np.argsort(pair, kind="stable")
        entries = chance[order], successor[order], np.append(0, np.cumsum(sizes))
        written = sparse.csr_array(entries, (sizes.size, n_states))
        advice = "; leave out the rows of an action that is not allowed"
        matrix = normalised(written, allowed.ravel(), describe, advice)
        if start is not None and not is_labelled(start):
            first = np.unique(_named(states, start, "start"))
            start = {states[s]: 1 / len(first) for s in first}
        parts: dict[str, Any] = {"allowed": allowed, "terminal": ended, "start": start}
        return MDP(unstack(matrix), discount, states=states, actions=actions, **parts)


def _named(states: Labels, labels: Any, what: str) -> Ints:
    """The positions of one label or of several."""
    if is_labelled(labels) and all(isinstance(x, bool | np.bool_) for _, x in labels.items()):
        labels = [label for label, chosen in labels.items() if chosen]
    labels = [] if labels is None else [labels] if states.is_one(labels) else list(labels)
    if any(isinstance(label, bool | np.bool_) for label in labels):
        raise InputError(f"{what} must name states by their labels, not by a mask")
    return states.positions(labels, what)


def _check_repeats(there: Column, pair: Ints, keys: Ints, chance: Floats, ignored: Mask) -> None:
    """Two outcomes may lead to one state, but only if the pair needs both to sum to 1."""
    again = pd.Index(keys).duplicated()
    error = np.abs(np.bincount(pair, chance) - 1)
    error_without = np.abs(np.bincount(pair, chance * ~again) - 1)
    rows = np.flatnonzero(
        ((error > PROBABILITY_SUM_TOL) | (error > error_without))[pair] & ~ignored
    )
    if repeat := first_repeat(keys[rows]):
        row, earlier = rows[list(repeat)]
        problem = (
            "with both the probabilities do not sum to 1; remove one or, if another column tells "
            "them apart, see state=, context= and horizon="
        )
        raise there.error(row, f"repeats the transition of {there.place(earlier)}, and {problem}")


def transitions_frame(mdp: MDP) -> pd.DataFrame:
    """The table that `read_mdp` takes.

    Parameters
    ----------
    mdp : MDP
        The model.

    Returns
    -------
    DataFrame
        `state,action,next_state,probability`. It omits a terminal state that nothing leads to.
        States with parts have the columns `<part>` and `next_<part>` for each.
    """
    state, action = np.divmod(entry_rows(mdp.matrix), mdp.n_actions)
    columns = mdp.states.columns(state) | mdp.actions.columns(action)
    columns |= mdp.states.columns(mdp.matrix.indices, NEXT)
    return pd.DataFrame(columns).assign(probability=mdp.matrix.data)
