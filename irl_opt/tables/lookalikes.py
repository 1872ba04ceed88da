"""Columns of a log that nobody named, and that would change it if they mean what they seem to."""

from contextlib import suppress

import numpy as np

from irl_opt.arrays import Ints
from irl_opt.errors import InputError
from irl_opt.model.labels import listing
from irl_opt.tables.column import Column
from irl_opt.tables.header import NOTES, UNNAMED
from irl_opt.tables.numbers import readings
from irl_opt.tables.reader import Table
from irl_opt.tables.steps import Order, ordered, step_values
from irl_opt.tables.text import heading

_PARTS_OF_A_YEAR = ("quarter", "month", "week", "day", "period")
_NOT_ONLY_STEPS = ("time", "month", "period")
"""Numbers under these names may be durations, or start again each year."""


def check_episodes(table: Table) -> None:
    """Refuse to join all rows into one episode if some column puts them into groups."""
    if "truncated" in table.columns:
        return  # Every ending is marked.
    if titles := [column.title for column in _others(table) if _groups(column)]:
        which = "a column with no name" if titles == [""] else listing(titles)
        raise InputError(
            f"{table.name} has no column of episodes by a usual name, but {which} could be one or "
            "show that there are several; name it with episode= (--episode), or pass "
            "episode=False (--episode none) if the rows are one run"
        )


def check_steps(table: Table, episode: Ints) -> None:
    """Refuse to take the rows as they stand if some column counts steps, and counts otherwise."""
    for column in (x for x in _others(table) if not UNNAMED.fullmatch(str(x.title))):
        with suppress(InputError):  # Then it holds no steps.
            order, run, clock = ordered(column, episode, None)
            within = run[1:] == run[:-1]
            steps, rows = (np.diff(x)[within] for x in (clock, column.line[order]))
            if (steps == 1).sum() * 2 >= len(steps) and ((steps > 1) | (rows < 0)).any():
                break
    else:
        return
    raise InputError(
        f"{table.name} has no column of steps by a usual name, but {column.title!r} looks like "
        "one, with gaps or in another order than the rows; name it with step= (--step), or pass "
        "step=False (--step none) if each row follows the one before"
    )


def check_order(table: Table, order: Order, episode: Ints) -> None:
    """Refuse to reorder rows by a column that was not named, and whose name is no proof."""
    column = table.columns["step"]
    if isinstance(order, slice) or heading(column.title) not in _NOT_ONLY_STEPS:
        return
    moved = (np.diff(order) < 0) & (np.diff(episode) == 0)
    if moved.any() and not step_values(column.distinct[1])[1]:
        raise column.error(
            order[moved.argmax()],
            "is less than in an earlier row of its episode, so the column may not count steps; "
            f"pass step={column.title!r} (--step) to sort the rows by it, or step=False "
            "(--step none) if each row follows the one before",
        )


def check_years(table: Table, order: Order, episode: Ints) -> None:
    """Refuse steps such as months that start again with each year."""
    if "year" in table.columns and heading(table.columns["step"].title) in _PARTS_OF_A_YEAR:
        column = table.columns["year"].select(order)
        years = np.append(readings(column)[0], np.nan)[column.coded[0]]
        for row in np.flatnonzero((np.diff(years) < 0) & (np.diff(episode) == 0))[:1]:
            raise column.error(
                row + 1,
                f"comes after a later year when the rows are put in order of "
                f"{table.columns['step'].title!r}; join the two columns into dates like 2024-01",
            )


def _others(table: Table) -> list[Column]:
    return [
        column
        for column in [*table.rest, *filter(None, [table.columns.get("year")])]
        if not NOTES.fullmatch(heading(column.title))
        and heading(column.title) not in ("reward", "rewards")
    ]


def _groups(column: Column) -> bool:
    """Whether it has several values, and repeats some or leaves cells empty below them."""
    return 1 < len(column.coded[1]) < len(column.line)
