"""A table of decisions, to a `Log`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import Labels
from irl_opt.model.logs.log import ABSENT, Log, elapsed, last_rows, successors
from irl_opt.numerics.arrays import Ints, Mask
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import as_call
from irl_opt.tables import lookalikes
from irl_opt.tables.column import recode
from irl_opt.tables.episodes import by_step
from irl_opt.tables.header import ColumnNames, Schema, SharedNames
from irl_opt.tables.labels import check_codes, labels_of, states_of
from irl_opt.tables.numbers import flags, numbers
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.tables.steps import counted, ordered
from irl_opt.tables.text import heading

_OPTIONAL = (
    *("episode", "step", "action", "next_state", "terminated", "truncated", "count"),
    *(LINK, "done", "year", "destination"),
)


@as_call
def read_log(
    source: Source,
    *,
    episode: Hashable = None,
    step: Hashable = None,
    state: ColumnNames = None,
    action: Hashable = None,
    next_state: ColumnNames = None,
    terminated: Hashable = None,
    truncated: Hashable = None,
    weight: Hashable = None,
    link: Hashable = None,
    every: float | str | None = None,
) -> Log:
    """Read a log from a table with a row for each step, or with lists in a row for each episode.

    Only the state is required. A column that is not named is found by its usual name, and False
    says that there is none.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    episode, state, action, next_state : column name or False, optional
        The table's own names for these columns. A list of names for `state` reads states with
        parts, whose next values are in a list for `next_state`, or in columns `next_<part>`.
        `episode="row"` says that each row is an episode, where its lists might be vectors.
    step : column name or False, optional
        Numbers or dates, by which the rows are sorted. A gap makes no transition. Without this
        column the rows are in order.
    terminated, truncated : column name or False, optional
        True in the last row of an episode that ended of itself, and of one that was cut off. An
        unmarked ending is a truncation.
    weight : column name or False, optional
        How many times each row counts. Its usual names are `count`, `frequency` and `freq`. If all
        rows of each episode agree, it is the number of such episodes. Otherwise, or without
        episodes, the rows are totals that have no order, unless a column of steps gives one.
    link : column name or False, optional
        The links that a trip in a network takes, in place of its nodes or beside them.
    every : float or "row", optional
        The length of a step (for dates, in calendar days), or "row" for a log without gaps.

    Returns
    -------
    Log
        States or actions that are all numbers stand in numeric order, and others as they
        first appear in the sorted rows.

    Raises
    ------
    InputError
        If a row is at fault, or a column that was not named looks like episodes, steps or endings.
    """
    if every is not None and every != "row":
        if isinstance(every, str):
            raise InputError(f"every must be 'row' or a number, not {every!r}")
        number(every, "every", above=0)
    names = (state, episode, step, action, next_state, terminated, truncated, weight, link)
    given = dict(zip(("state", *_OPTIONAL), names, strict=False))
    given["done"] = None if terminated is None else False
    given["episode"] = SharedNames(["row"]) if episode == "row" else episode
    table = read_table(source, Schema("log", ("state",), _OPTIONAL, given))
    in_rows = episode == "row" and all(heading(x.title) != "row" for x in table.columns.values())
    lookalikes.check_totals(table)
    if weight is None and not table.columns.keys() & {"count", "step"}:
        lookalikes.check_counts(table)
    table = by_step(table, in_rows, ask=episode is not False and step is not False)
    columns = table.columns
    episodes, run = _episodes(table, ask=episode is None)
    weights = _weights(table)
    tallied = _are_totals(table, run, weights)
    order: Ints
    clock: Ints
    if tallied:
        run = run if "episode" in columns else np.arange(len(run))
        order, clock = np.argsort(run, kind="stable"), np.zeros_like(run)
    elif "step" in columns:
        hint = " in the same episode" if "episode" in columns else "; name the episode column"
        if any(heading(x.title) in ("time", "hour") for x in table.rest):
            hint = "; join the date and the time in one column, like 2024-01-31 09:00"
            hint += "" if "episode" in columns else ", and name the episode column if there is one"
        order, clock = ordered(columns["step"], run, every, hint)
        lookalikes.check_order(table, order, run, named=step is not None)
    else:
        order, clock = np.argsort(run, kind="stable"), np.arange(len(run))

    here, run = columns["state"].filled().in_order(order), run[order]
    if not tallied:
        _check_staying(table, order, run)
    states, visited, reached = _states(table, order)
    actions, taken = _actions(table, order)
    ended, cut = (marks[order] for marks in _endings(table))
    # The flag may stand beside the last action, with the state that it led to in a row below.
    closing = np.append((taken[1:] == ABSENT) & (taken[:-1] != ABSENT), False) & (not tallied)
    if "episode" not in columns:
        run = run if tallied else _split(ended | cut, closing, visited, reached)
        episodes = Labels.of("episode", None, int(run[-1]) + 1)
    if "step" not in columns and step is None and not tallied:
        lookalikes.check_steps(table, order, run)
    last = last_rows(run) | tallied
    moved = ~last & closing & np.roll(last, -1)
    if terminated is None:
        lookalikes.check_endings(table, order, last | moved, ended | cut)
    ended = (ended & ~moved) | np.roll(ended & moved, 1)
    if (early := (ended | (cut & ~moved)) & ~last).any():
        i = early.argmax()
        raise InputError(
            f"{here.place(i + 1)} goes on with episode {episodes[run[i]]!r}, which "
            f"{'terminated' if ended[i] else 'was cut off'} at {here.place(i)}"
        )
    time = elapsed(run, clock)
    following = successors(time, visited)
    if (other := (reached != ABSENT) & (following != ABSENT) & (following != reached)).any():
        i = other.argmax()
        then = f"{states[following[i]]!r} ({here.place(i + 1)})"
        column = next(x for x in table.next_states if x is not None)
        raise column.error(order[i], f"is not the state of the next step, {then}")
    following = np.where(reached != ABSENT, reached, following)
    rows = run, visited, taken, time, following, ended, here.line, here.source, weights[order]
    steps = counted(columns["step"], every) if "step" in columns else None
    log = Log(episodes, states, actions, *rows, None if steps is None else steps[order], tallied)
    log = replace(log, **_trips(table, order, unfinished=tallied or bool(cut.any())))
    # A row that counts for nothing stays only where it keeps the rest of its episode in order.
    kept = (log.weight if tallied else np.bincount(run, log.weight)[run]) > 0
    return log if kept.all() else log.select(kept)


def _trips(table: Table, order: Ints, unfinished: bool) -> dict[str, Any]:
    """The fields of a `Log` that a network reads.

    Where trips may be `unfinished`, their destinations are blank unless a column gives them.
    """
    named = (x for x in table.columns.values() if heading(x.title) == "destination")
    columns = {"link": table.columns.get(LINK), "destination": next(named, None)}
    fields = {name: x.labels()[order] for name, x in columns.items() if x is not None}
    blank = np.full(len(order), "", object) if unfinished else None
    return {"destination": blank, **fields, "by_link": table.by_link}


def _weights(table: Table) -> NDArray[Any]:
    """How many times each row counts: as integers, if all are whole numbers."""
    if (column := table.columns.get("count")) is None:
        return np.ones(len(table.columns["state"].line), np.int64)
    advice = "; pass weight=False (--weight none) if the column does not say how often rows count"
    (weights,) = numbers(column, advice=advice)
    column.refuse(weights < 0, f"is negative{advice}")
    if not 0 < weights.sum() < 2**53:
        raise InputError(f"the counts in {table.name} add up to {weights.sum():g}{advice}")
    return weights.astype(np.int64) if (weights == np.rint(weights)).all() else weights


def _are_totals(table: Table, episode: Ints, weights: NDArray[Any]) -> bool:
    """Whether the rows are totals of decisions, and not steps that follow each other."""
    columns = table.columns
    if "count" not in columns:
        return False
    if "step" in columns:
        return "episode" not in columns and len(columns["step"].coded[1]) < len(episode)
    some = np.zeros(episode.max() + 1, weights.dtype)
    some[episode] = weights
    return "episode" not in columns or bool((some[episode] != weights).any())


def _states(table: Table, order: Ints) -> tuple[Labels, Ints, Ints]:
    """`states_of` the sorted rows."""
    there = [x and x.in_order(order) for x in table.next_states]
    for here, ahead in zip(table.states, there, strict=True):
        if ahead is not None:
            check_codes(here, ahead, "If they are outcomes, give them names of the same kind")
    return states_of([x.in_order(order) for x in table.states], there)


def _actions(table: Table, order: Ints) -> tuple[Labels, Ints]:
    if "action" not in table.columns:
        return Labels.of("action", None), np.full(len(order), ABSENT)
    labels, (codes,) = labels_of("action", table.columns["action"].in_order(order))
    return labels, codes


def _check_staying(table: Table, order: Ints, episode: Ints) -> None:
    """A part with no next value, beside parts that have one, must hold for a whole episode."""
    if not any(table.next_states):
        return
    for column, ahead in zip(table.states, table.next_states, strict=True):
        if ahead is None:
            changes = np.diff(column.coded[0][order]) != 0
            if (changes & (np.diff(episode) == 0)).any():
                raise InputError(
                    f"{table.name} has next states, but none for the part {column.title!r}, which "
                    f"changes within an episode; add the column 'next_{column.title}', or pass "
                    "next_state=False (--next-state none) to take them from the following rows"
                )


def _episodes(table: Table, ask: bool) -> tuple[Labels, Ints]:
    """The episodes in an order that does not depend on the rows', and each row's."""
    if "episode" not in table.columns:
        rows = np.arange(len(table.columns["state"].line))
        if ask:
            visited, reached = _states(table, rows)[1:]
            lookalikes.check_episodes(table, unbroken=np.array_equal(reached[:-1], visited[1:]))
        return Labels.of("episode", None, 1), np.zeros_like(rows)
    labels, (codes,) = labels_of("episode", table.columns["episode"].filled())
    # Shorter first, so that run 9 comes before run 10.
    order = sorted(range(len(labels)), key=lambda i: (len(str(labels[i])), str(labels[i])))
    return Labels.distinct("episode", labels.pick(order)), recode(codes, np.argsort(order))


def _endings(table: Table) -> tuple[Mask, Mask]:
    """The rows marked as terminated, and those marked as cut off."""
    columns = table.columns
    never = np.zeros(len(columns["state"].line), bool)
    ended, cut = (flags(columns[r]) if r in columns else never for r in ("terminated", "truncated"))
    if "done" in columns and "terminated" not in columns:
        if "truncated" not in columns:
            raise InputError(
                f"{table.name} has a column {columns['done'].title!r}, which may mark real ends or "
                "time limits; name it with terminated= (--terminated) or truncated= (--truncated)"
            )
        ended = flags(columns["done"]) & ~cut
    return ended, cut


def _split(marked: Mask, closing: Mask, visited: Ints, reached: Ints) -> Ints:
    """Episode numbers for rows that have none: a new one starts after each ending or jump."""
    moved = marked & closing
    jumps = (reached != ABSENT) & (reached != np.roll(visited, -1))
    last = (marked & ~moved) | np.roll(moved, 1) | jumps
    return np.asarray(np.cumsum(last) - last)
