"""A table of decisions, to a `Log`."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from irl_opt.arrays import Ints, Mask, number
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels
from irl_opt.model.log import ABSENT, Log, elapsed, last_rows, successors
from irl_opt.tables.column import Column, recode
from irl_opt.tables.header import Schema
from irl_opt.tables.labels import labels_of
from irl_opt.tables.lookalikes import check_episodes, check_order, check_steps, check_years
from irl_opt.tables.numbers import flags
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.tables.steps import ordered, sorting

_OPTIONAL = ("episode", "step", "action", "next_state", "terminated", "truncated", "done", "year")


def read_log(
    source: Source,
    *,
    episode: Hashable = None,
    step: Hashable = None,
    state: Hashable = None,
    action: Hashable = None,
    next_state: Hashable = None,
    terminated: Hashable = None,
    every: float | str | None = None,
) -> Log:
    """A log from a table with one row for each step. The order of the rows does not matter.

    The keywords name columns. One that is left out is found by its usual name, and False says that
    there is none. Only the state is required. Without steps the rows are in order. An unmarked
    ending is a truncation.

    A step is a number or a date, and a gap makes no transition. Where the table leaves the length
    of a step open, `every` gives it (for dates, in days), or is "row" for a log without gaps.
    """
    if every is not None and every != "row":
        if isinstance(every, str):
            raise InputError(f"every must be 'row' or a number, not {every!r}")
        number(every, "every", above=0)
    names = (state, episode, step, action, next_state, terminated)
    given = dict(zip(("state", *_OPTIONAL), names, strict=False))
    named = {role: name for role, name in given.items() if name is not None and name is not False}
    optional = tuple(role for role in _OPTIONAL if given.get(role) is not False)
    sought = tuple(role for role in ("episode", "step") if role in optional)
    table = read_table(source, Schema("log", ("state",), optional, named, sought=sought))
    columns = table.columns
    here = columns["state"].filled()
    states, (visited, reached) = _coded("state", table, "state", "next_state")
    actions, (taken,) = _coded("action", table, "action")
    episodes, run = _episodes(table)

    if "episode" not in columns and episode is None:
        check_episodes(table)
    if "step" in columns:
        hint = " in the same episode" if "episode" in columns else "; name the episode column"
        order, run, clock = ordered(columns["step"], run, every, hint)
        check_years(table, order, run)
        if step is None:
            check_order(table, order, run)
    else:
        if step is None:
            check_steps(table, run)
        (order, run), clock = sorting(run), np.arange(len(run))
    line, (ended, cut) = here.line, _endings(table)
    if not isinstance(order, slice):
        line = order + line[0] if line[-1] - line[0] == len(line) - 1 else line.take(order)
        ended, cut = ended.take(order), cut.take(order)
        states, (visited, reached) = _by_appearance(states, order, visited, reached)
        actions, (taken,) = _by_appearance(actions, order, taken)
    # The flag may stand beside the last action, with the state that it led to in a row below.
    closing = np.append((taken[1:] == ABSENT) & (taken[:-1] != ABSENT), False)
    if "episode" not in columns:
        run = _split(ended | cut, closing, visited, reached)
        episodes = Labels.of("episode", None, int(run[-1]) + 1)
    last = last_rows(run)
    moved = ~last & closing & np.roll(last, -1)
    ended = (ended & ~moved) | np.roll(ended & moved, 1)
    for i in np.flatnonzero((ended | (cut & ~moved)) & ~last)[:1]:
        raise InputError(
            f"{here.source} {line[i + 1]} goes on with episode {episodes[run[i]]!r}, which "
            f"{'terminated' if ended[i] else 'was cut off'} at {here.source} {line[i]}"
        )

    time = elapsed(run, clock)
    following = successors(time, visited)
    if "next_state" in columns:
        stated = reached != ABSENT
        for i in np.flatnonzero(stated & (following != ABSENT) & (following != reached))[:1]:
            then = f"{states[following[i]]!r} ({here.source} {line[i + 1]})"
            column = columns["next_state"].select(order)
            raise column.error(i, f"is not the state of the next step, {then}")
        following = np.where(stated, reached, following)
    return Log(
        episodes,
        states,
        actions,
        run,
        visited,
        taken.astype(np.intp, copy=False),
        time,
        following,
        ended,
        line,
        here.source,
    )


def _coded(kind: str, table: Table, *roles: str) -> tuple[Labels, list[Ints]]:
    """Like `labels_of`, with ABSENT throughout for the last role if the table lacks it."""
    labels, codes = labels_of(kind, *(table.columns[r] for r in roles if r in table.columns))
    if len(codes) < len(roles):
        codes.append(np.full(len(table.columns["state"].line), ABSENT, np.int8))
    return labels, codes


def _episodes(table: Table) -> tuple[Labels, Ints]:
    """The episodes in an order that does not depend on the rows', and each row's."""
    column: Column | None = table.columns.get("episode")
    if column is None:
        return Labels.of("episode", None, 1), np.zeros(len(table.columns["state"].line), np.intp)
    codes, distinct = column.distinct
    if column.whole:  # The same order as below, without sorting text.
        order = np.argsort(np.asarray(distinct.cells))
        if distinct.cells[order[0]] >= 0:
            return Labels.distinct("episode", distinct.select(order).values()), _ranks(codes, order)
    labels, (codes,) = labels_of("episode", column.filled())
    texts = list(map(str, labels))
    if texts[codes[-1]].lower() in ("total", "totals", "sum") and (codes == codes[-1]).sum() == 1:
        raise column.error(len(codes) - 1, "looks like a row of totals; remove it")
    # Shorter first, so that 9 comes before 10.
    order = np.array(sorted(range(len(texts)), key=texts.__getitem__))
    order = order[np.argsort(np.array(list(map(len, texts)))[order], kind="stable")]
    return Labels.distinct("episode", labels.pick(order.tolist())), _ranks(codes, order)


def _ranks(codes: Ints, order: Ints) -> Ints:
    """The codes after the labels have been put in `order`."""
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return recode(codes, rank)


def _endings(table: Table) -> tuple[Mask, Mask]:
    """The rows marked as terminated, and those marked as cut off."""
    columns = table.columns
    never = np.zeros(len(columns["state"].line), bool)
    ended, cut = (flags(columns[r]) if r in columns else never for r in ("terminated", "truncated"))
    if "done" in columns and "terminated" not in columns:
        if "truncated" not in columns:
            raise InputError(
                f"{table.name} has a column {columns['done'].title!r}, which may mark real ends or "
                "time limits; rename it 'terminated' or 'truncated', whichever it means"
            )
        ended = flags(columns["done"]) & ~cut
    return ended, cut


def _split(marked: Mask, closing: Mask, visited: Ints, reached: Ints) -> Ints:
    """Episode numbers for rows that have none: a new one starts after each ending or jump."""
    moved = marked & closing
    jumps = (reached != ABSENT) & (reached != np.roll(visited, -1))
    last = (marked & ~moved) | np.roll(moved, 1) | jumps
    return np.asarray(np.cumsum(last) - last)


def _by_appearance(labels: Labels, order: Ints, *unsorted: Ints) -> tuple[Labels, list[Ints]]:
    """Sort, and renumber in the new order, so that shuffling a table changes nothing."""
    small = np.min_scalar_type(-len(labels) - 1)  # To stay in the processor's cache.
    columns = [codes.astype(small).take(order).astype(codes.dtype) for codes in unsorted]
    seen = np.empty(0, np.intp)
    for codes in (columns[0][:50_000], *columns):  # The first rows nearly always show them all.
        if len(seen) < len(labels):
            seen = pd.unique(np.append(seen, pd.factorize(codes, size_hint=len(labels))[1]))
            seen = seen[seen != ABSENT]
    return Labels.distinct(labels.kind, labels.pick(seen)), [_ranks(x, seen) for x in columns]
