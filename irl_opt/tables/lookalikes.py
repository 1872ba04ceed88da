"""Rows and columns that nobody named, and that would change a table if they are what they seem."""

import re
from contextlib import suppress

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import listing
from irl_opt.numerics.arrays import Ints, Mask
from irl_opt.tables.column import Column
from irl_opt.tables.dates import step_values
from irl_opt.tables.header import NAMES, NOTES, UNNAMED, names_things
from irl_opt.tables.numbers import flags, readings
from irl_opt.tables.reader import Table
from irl_opt.tables.steps import ordered
from irl_opt.tables.text import heading

_REWARDS = re.compile(r"r|rew|rews|(reward|cost|payoff|profit)s?")
_COUNTS = re.compile(r"n|counts|(n|num)?trips")  # dplyr calls its counts n.
_YEARS = re.compile(r"(?i)(.*[ _-])?(year|wave)s?")
_CLOCKS = re.compile(r"(?i)(.*[ _-])?(age|round|quarter|week|day)s?")  # These may start again.
_PARTS_OF_A_YEAR = ("quarter", "month", "week", "day", "period")
_NOT_ONLY_STEPS = ("time", "month", "period")  # These may be durations, or start again each year.


def check_totals(table: Table) -> None:
    """Refuse a last row that sums up the others."""
    last = {role: x.select(slice(-1, None)).values()[0] for role, x in table.columns.items()}
    cells = last.values() if "" in last.values() else [last.get("episode")]
    if last.keys() <= {"state", LINK, "count"} and "count" in last:  # No cell is left to be empty.
        cells = [last["state"]]
    words = (re.fullmatch(r"((grand|sub)?totals?|sum):?", heading(cell)) for cell in cells)
    unlabelled = not any(x != "" for role, x in last.items() if names_things(role))
    if any(words) or (unlabelled and "action" in last):
        place = table.columns["state"].place(-1)
        raise InputError(f"{place} looks like a row of totals; remove it")


def check_counts(table: Table) -> None:
    """Refuse to count each row once if a column seems to say how often it was seen."""
    for column in (x for x in table.rest if _COUNTS.fullmatch(heading(x.title))):
        values = readings(column)[0]
        if (values >= 0).all() and (values != 1).any():
            raise InputError(
                f"{table.name} has a column {column.title!r}, which may say how many times a row "
                "counts; name it with weight= (--weight), or pass weight=False (--weight none)"
            )


def check_episodes(table: Table, unbroken: bool) -> None:
    """Refuse to join all rows into one episode if some column puts them into groups.

    `unbroken` says that each row states the following row's state as its next one.
    """
    columns = _others(table)
    if "truncated" in table.columns:  # Then only a column of real endings can be wanting.
        marked = table.columns.keys() & {"terminated", "done"}
        columns = [column for column in columns if not marked and _marks(column).any()]
    if titles := [column.title for column in columns if _groups(column, unbroken)]:
        which = "a column with no name" if titles == [""] else listing(titles)
        raise InputError(
            f"{table.name} has no column of episodes by a usual name, but {which} could be one or "
            "mark their ends; name it with episode= (--episode) or terminated= (--terminated), or "
            "pass episode=False (--episode none) if the rows are one run"
        )


def check_steps(table: Table, order: Ints, episode: Ints) -> None:
    """Refuse to take the rows in `order` as steps if some column counts time otherwise."""
    places = [table.columns.get(role) for role in ("destination", LINK)]
    for column in _others(table):
        if column in places or UNNAMED.fullmatch(str(column.title)):
            continue
        known = ~column.holds("")[order]
        if known.any() and _counts_otherwise(column.select(order[known]), episode[known], known):
            raise InputError(
                f"{table.name} has no column of steps by a usual name, but {column.title!r} looks "
                "like one, with gaps or in another order than the rows; name it with step= "
                "(--step), or pass step=False (--step none) if each row follows the one before"
            )


def _counts_otherwise(column: Column, episode: Ints, known: Mask) -> bool:
    """Whether the column counts time, and does not rise by the same amount with each row.

    It counts time if it holds dates or is named so, if it only rises or only falls in each episode,
    or if its sorted values are mostly one apart. `known` marks its rows among all the log's.
    """
    within, (codes, distinct) = np.diff(episode) == 0, column.distinct
    try:
        values, dated = step_values(distinct)
    except InputError:  # It holds no numbers, or dates that cannot be read.
        return heading(column.title).endswith("date") and bool(np.diff(codes)[within].any())
    gaps = np.diff(values[codes])[within] / np.diff(np.flatnonzero(known))[within]
    rises = gaps[gaps > 0]
    if (gaps >= 0).all() and (not rises.size or np.ptp(rises) <= 1e-3 * rises.min()):
        return False
    with suppress(InputError):  # Then a value is repeated, or the gaps are irregular.
        order, clock = ordered(column, episode, None)
        steps = np.diff(clock)[within]
        if 2 * (steps == 1).sum() >= len(steps):  # Months and working days are steps of 1 too.
            return bool((steps > 1).any() or (np.diff(order) < 0).any())
    title, one_way = str(column.title), (gaps > 0).all() or (gaps < 0).all()
    named = _YEARS.fullmatch(title) or (_CLOCKS.fullmatch(title) and (gaps >= 0).all())
    return bool(dated or named or (one_way and len(gaps) > 2))


def check_order(table: Table, order: Ints, episode: Ints, named: bool) -> None:
    """Refuse to sort by steps that start again each year, or whose usual name is no proof."""
    column, within = table.columns["step"], np.diff(episode[order]) == 0
    if "year" in table.columns and heading(column.title) in _PARTS_OF_A_YEAR:
        year = table.columns["year"].select(order)
        years = np.append(readings(year)[0], np.nan)[year.coded[0]]
        year.refuse(
            np.append(False, (np.diff(years) < 0) & within),
            f"comes after a later year when the rows are put in order of {column.title!r}; join "
            "the two columns into dates like 2024-01",
        )
    if re.match(r"(?i)\d\d?(:| ?[ap]\.?m\b)", str(column.select(slice(1)).values()[0])):
        problem = "is earlier than a row above it, so it may be on another day; join it to its date"
        column.select(order).refuse((np.diff(order) < 0) & within, problem)
    guessed = not named and heading(column.title) in _NOT_ONLY_STEPS
    if guessed and not step_values(column.distinct[1])[1]:
        column.select(order).refuse(
            (np.diff(order) < 0) & within,
            "is less than in an earlier row of its episode, so the column may not count steps; "
            f"pass step={column.title!r} (--step) to sort the rows by it, or step=False "
            "(--step none) if each row follows the one before",
        )


def check_endings(table: Table, order: Ints, final: Mask, marked: Mask) -> None:
    """Refuse to ignore a column that is true only in `final` rows, not all of them `marked`."""
    for column in _others(table):
        true = _marks(column)[order]
        if (true & ~marked).any() and final[true].all() and not final.all():
            raise InputError(
                f"{table.name} has a column {column.title!r} that is true only where episodes end; "
                "name it with terminated= (--terminated) if they ended of themselves or truncated= "
                "(--truncated) if they were cut off, or pass terminated=False (--terminated none)"
            )


def check_arrivals(table: Table, terminal: Mask) -> None:
    """Refuse a transitions table that marks endings in rows that lead to no `terminal` state."""
    names = {heading(x) for role in ("terminated", "done") for x in (role, *NAMES[role])}
    for column in (column for column in table.rest if heading(column.title) in names):
        table.columns["next_state"].refuse(
            _marks(column) & ~terminal,
            f"has rows of its own, though {column.title!r} marks an ending here; name the terminal "
            "states with terminal= (--terminal), or remove that column",
        )


def check_directions(table: Table) -> None:
    """Refuse to take every link as one-way if a column seems to mark two-way ones."""
    for column in table.rest:
        title = heading(column.title)
        # Where a column gives the direction as 1 or -1, 0 is both.
        both = title in ("dirflag", "direction", "dir") and 0 in readings(column)[0]
        if both or (title in ("twoway", "bidirectional", "undirected") and _marks(column).any()):
            raise InputError(
                f"{table.name} has a column {column.title!r}, which may mark two-way links; name "
                "one that is true for one-way links with directed= (--directed), or pass "
                "directed=True (--directed yes) if each row holds in its own direction only"
            )


def _others(table: Table) -> list[Column]:
    columns = [*table.rest, *filter(None, map(table.columns.get, ("year", "destination", LINK)))]
    columns = [x for x in columns if x.title != table.columns["state"].title]
    return [x for x in columns if not any(y.fullmatch(heading(x.title)) for y in (NOTES, _REWARDS))]


def _marks(column: Column) -> Mask:
    """The true rows of a column of truth values, and none of another column."""
    with suppress(InputError):
        if len(column.distinct[1].line) < 10:
            return flags(column)
    return np.zeros(len(column.line), bool)


def _groups(column: Column, unbroken: bool) -> bool:
    """Whether it has several values, and repeats some or leaves cells empty below them."""
    codes, values = column.coded
    # A column that returns to earlier values holds no episodes: they would break the chain.
    returns = unbroken and (np.diff(codes[codes >= 0]) < 0).any()
    return 1 < len(values) < len(codes) and not returns
