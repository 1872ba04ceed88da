"""A log with a whole episode in each row, as lists, to one with a row for each step."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.numerics.arrays import Ints
from irl_opt.tables.column import Column
from irl_opt.tables.header import SEQUENCES
from irl_opt.tables.reader import Table
from irl_opt.tables.text import heading

Lists: TypeAlias = list[list[Any]]
_ENDINGS = ("terminated", "truncated", "done")
_MARKS = (";", ",", r"\|", "-?>", r"\s", r"(?<=\d)-")
"""What may stand between the nodes of a route, the first choice first."""


def by_step(table: Table, declared: bool, ask: bool) -> Table:
    """The table with a row for each step. `declared` says that rows are episodes.

    A list has an entry for each state, or one fewer. Any other cell holds for its whole episode.
    Lists that may be either episodes or vectors are refused with `ask`, and are vectors without.
    """
    if ask:
        _check_records(table)

    def lists_in(role: str) -> Lists | None:
        column = table.columns[role]
        named = heading(column.title) in map(heading, SEQUENCES)
        return _lists(column, named or (declared and role in ("state", "action", LINK)))

    action = table.columns.get("action")
    if not declared and action is not None and not _lists(action.select(slice(1)), False):
        return table
    if not (parts := [y for x in table.columns if x.startswith("state") and (y := lists_in(x))]):
        return table
    sizes = np.array([[len(x) for x in part] for part in parts]).max(axis=0)
    if not declared and not _holds_episodes(table, sizes, ask):
        return table
    table.columns["state"].refuse(sizes == 0, "is an episode with no state; remove it")
    rows = np.repeat(np.arange(len(sizes)), sizes)
    columns = {}
    for role, column in table.columns.items():
        if lists := lists_in(role):
            if not (fits := _fits(lists, sizes)).all():
                i = fits.argmin()
                raise InputError(
                    f"{column.where(i)} has {len(lists[i])} entries, but the episode has "
                    f"{sizes[i]} states; it needs as many, or one fewer"
                )
            columns[role] = _flat(column, lists, rows)
        elif role in _ENDINGS:
            final = [[""] * (n - 1) + [x] for n, x in zip(sizes, column.values(), strict=True)]
            columns[role] = _flat(column, final, rows)
        elif role not in ("step", "year"):  # One date is that of the whole episode.
            columns[role] = column.select(rows)
    if "episode" not in columns or len(table.columns["episode"].coded[1]) < len(sizes):
        columns["episode"] = replace(columns["state"], title="episode", cells=rows, separator=None)
    others = ((column, _lists(column, False)) for column in table.rest)
    rest = [_flat(x, lists, rows) for x, lists in others if lists and _fits(lists, sizes).all()]
    return replace(table, columns=columns, rest=rest)


def _check_records(table: Table) -> None:
    """Refuse episodes whose observations are a mapping of lists, which would pass for one state."""
    state, endings = table.columns["state"], map(table.columns.get, (*_ENDINGS, "action"))
    if isinstance(state.cells[0], dict) and any(x and _lists(x, False) for x in endings):
        raise InputError(
            f"{state.where(0)} holds a mapping; if each row is an episode, give each of its lists "
            "a column and name those with state= (--state), and otherwise pass step=False"
        )


def _holds_episodes(table: Table, sizes: Ints, ask: bool) -> bool:
    """Whether the lists in the column of states are episodes, and not states that are vectors."""
    columns = table.columns
    lists = {role: _lists(x, False) for role, x in columns.items()}
    if any(lists.get(role) for role in (*_ENDINGS, "step")):
        return True
    if actions := lists.get("action"):
        if not _fits(actions, sizes).all():  # Episodes that do not fit are refused later.
            return bool(np.ptp(sizes)) and "step" not in columns
        if np.ptp(sizes):
            return True
    if "episode" in columns:
        return len(columns["episode"].coded[1]) == len(sizes)
    if heading(columns["state"].title) in map(heading, SEQUENCES):
        return True
    if np.ptp(sizes) or (actions and heading(columns["action"].title) == "acts"):
        return "step" not in columns
    if not ask or columns.keys() & {"step", "next_state", *_ENDINGS}:
        return False
    raise InputError(
        f"{columns['state'].where(0)} holds a list, which may be one state or a whole episode; "
        "pass episode='row' (--episode row) if each row is an episode, or step=False (--step none) "
        "if it is a step"
    )


def _lists(column: Column, separated: bool) -> Lists | None:
    """Each cell as a list, if the column holds lists. With `separated`, text needs no brackets."""
    first = next(iter(column.cells[:1]))
    if isinstance(first, list | np.ndarray) or (separated and isinstance(first, tuple)):
        column.refuse(
            ~np.array([np.iterable(x) for x in column.cells]), "is no list, as others are"
        )
        return [list(cell) for cell in column.cells]
    if isinstance(first, str) and re.fullmatch(r"(?s)\s*\[.*\]\s*", first):
        return [_bracketed(str(text)) for text in column.values()]
    texts = [str(x) for x in column.values()] if separated and isinstance(first, str) else []
    mark = next((x for x in _MARKS if any(re.search(x, text) for text in texts)), None)
    return None if mark is None else [[x for x in re.split(mark, y) if x.strip()] for y in texts]


def _bracketed(text: str) -> list[Any]:
    """A list as Python or JSON writes it, or as NumPy does, without commas."""
    if "," in text:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return list(ast.literal_eval(text))
    cells = re.findall(r"""\[[^\]]*\]|'[^']*'|"[^"]*"|[^\s,]+""", text.strip()[1:-1])
    return ["" if cell == "null" else cell.strip("'\"") for cell in cells]


def _fits(lists: Lists, sizes: Ints) -> Any:
    return np.isin(sizes - [len(x) for x in lists], (0, 1))


def _flat(column: Column, lists: Lists, rows: Ints) -> Column:
    """The entries of the lists in turn. A list that is one short ends in an empty cell."""
    sizes = zip(lists, np.bincount(rows).tolist(), strict=True)
    padded = chain.from_iterable(chain(x, repeat("", n - len(x))) for x, n in sizes)
    cells = np.fromiter(padded, object, len(rows))
    flat = replace(column, cells=cells, line=column.line[rows], separator=None)
    flat.refuse(flat.holds("...") | flat.holds(...), "stands for entries that were not saved")
    return flat
