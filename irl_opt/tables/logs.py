"""A table of decisions, to a `Log`."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from irl_opt.arrays import Ints, Mask
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels
from irl_opt.model.log import ABSENT, Log, elapsed, last_rows, successors
from irl_opt.tables.column import Column, labels_of, recode, reordered
from irl_opt.tables.header import Layout
from irl_opt.tables.numbers import flags
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.tables.steps import ordered, sorting

_OPTIONAL = ("episode", "step", "action", "next_state", "terminated", "truncated", "done")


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

    The keywords name columns. One that is left out is found by its usual name, and only the state
    is required. Without steps the rows are in order. An unmarked ending is a truncation.

    A step is a number or a date, and a gap makes no transition. Where the table leaves the length
    of a step open, `every` gives it (for dates, in days), or is "row" for a log without gaps.
    """
    given = (state, episode, step, action, next_state, terminated)
    roles = zip(("state", *_OPTIONAL), given, strict=False)
    named = {role: name for role, name in roles if name is not None}
    table = read_table(source, Layout("log", ("state",), _OPTIONAL, named))
    columns = table.columns
    here = columns["state"].filled()
    states, (visited, reached) = _coded("state", table, "state", "next_state")
    actions, (taken,) = _coded("action", table, "action")
    episodes, run = _episodes(table)

    if "step" in columns:
        hint = " in the same episode" if "episode" in columns else "; name the episode column"
        order, clock = ordered(columns["step"], run, every, hint)
    else:
        order, clock = sorting(run), np.arange(len(run))
    line = here.line[order]
    run, visited, taken, reached = run[order], visited[order], taken[order], reached[order]
    if not isinstance(order, slice):
        states, (visited, reached) = _by_appearance(states, visited, reached)
        actions, (taken,) = _by_appearance(actions, taken)
    ended, cut = (mask[order] for mask in _endings(table))
    # The flag may stand beside the last action, with the state that it led to in a row below.
    closing = np.append((taken[1:] == ABSENT) & (taken[:-1] != ABSENT), False)
    if "episode" not in columns:
        run = _split(ended | cut, closing, visited, reached)
        episodes = Labels.of("episode", None, int(run[-1]) + 1)
    last = last_rows(run)
    moved = ended & ~last & closing & np.roll(last, -1)
    ended = (ended & ~moved) | np.roll(moved, 1)
    for i in np.flatnonzero(ended & ~last)[:1]:
        raise InputError(
            f"{here.source} {line[i + 1]} goes on with episode {episodes[run[i]]!r}, which "
            f"terminated at {here.source} {line[i]}"
        )

    time = elapsed(run, clock)
    following = successors(time, visited)
    if "next_state" in columns:
        stated = reached != ABSENT
        for i in np.flatnonzero(stated & (following != ABSENT) & (following != reached))[:1]:
            raise (
                columns["next_state"]
                .select(order)
                .error(
                    i,
                    f"is not the state of the next step, {states[following[i]]!r} "
                    f"({here.source} {line[i + 1]})",
                )
            )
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
    labels, (codes,) = labels_of("episode", column.filled())
    texts = list(map(str, labels))
    if texts[codes[-1]].lower() in ("total", "totals", "sum") and (codes == codes[-1]).sum() == 1:
        raise column.error(len(codes) - 1, "looks like a row of totals; remove it")
    # Shorter first, so that 9 comes before 10.
    order = np.array(sorted(range(len(texts)), key=texts.__getitem__))
    order = order[np.argsort(np.array(list(map(len, texts)))[order], kind="stable")]
    return reordered("episode", labels, order), recode(codes, np.argsort(order))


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


def _by_appearance(labels: Labels, *columns: Ints) -> tuple[Labels, list[Ints]]:
    """Renumber in the order of the sorted rows, so that shuffling a table changes nothing."""
    seen = np.empty(0, np.intp)
    for codes in columns:
        if len(seen) < len(labels):
            seen = pd.unique(np.append(seen, pd.factorize(codes, size_hint=len(labels))[1]))
            seen = seen[seen != ABSENT]
    return reordered(labels.kind, labels, seen), [recode(x, np.argsort(seen)) for x in columns]
