"""The one reader of tables: a text file, a workbook or a DataFrame, to columns."""

import csv
import io
import os
import re
import warnings
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.files import PathLike
from irl_opt.model.labels import listing
from irl_opt.tables.column import Column
from irl_opt.tables.header import SEARCHED, Layout
from irl_opt.tables.numbers import Exact
from irl_opt.tables.text import heading, tidy, unguarded

Source: TypeAlias = PathLike | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table that are not empty."""

    name: str
    columns: dict[str, Column]
    """By role."""
    rest: list[Column]
    """The other columns, if the layout asks for them."""


def read_table(source: Source, layout: Layout) -> Table:
    """The columns of `layout`, from a CSV, TSV or xlsx file or from a DataFrame."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, layout)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"the {layout.kind} table must be a path or a DataFrame, not a {type(source).__name__}"
        )
    path = Path(source)
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _from_workbook(path, layout)
        return _from_text(path.read_text(encoding="utf-8-sig"), str(path), layout)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line} {_NOT_TEXT}") from None
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}; is a quotation mark left open?") from None


_NOT_TEXT = 'is not UTF-8 text; save the table as "CSV UTF-8" or as .xlsx'


def _from_frame(frame: pd.DataFrame, layout: Layout) -> Table:
    name = f"the {layout.kind} DataFrame"
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    line = np.arange(len(frame))
    columns = [Column(title, cells, line, f"{name}, row") for title, cells in frame.items()]
    return _table(name, columns, layout)


def _from_text(text: str, name: str, layout: Layout) -> Table:
    if "\0" in text:  # pandas would cut the cell short there.
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{name}, line {line} holds a NUL character, so it {_NOT_TEXT}")
    lines = text.split("\n", SEARCHED)
    rows = [
        (next(csv.reader([line], delimiter=separator, skipinitialspace=True)), separator, above)
        for above, line in enumerate(lines[:SEARCHED])
        for separator in ",;\t|"
    ]
    header, separator, above = max(rows, key=lambda row: layout.fit(row[0]))
    header = [unguarded(tidy(title)) for title in header]
    roles = {i: role for role, i in layout.columns(header, name).items()}
    body = "\n".join(lines[above + 1 :]).rstrip("\n")
    frame = _parse(body, separator, _types(len(header), roles, layout), name, above + 1)
    line = np.arange(len(frame))
    if '"' in body and body.count("\n") >= len(frame):  # Some cell spans lines.
        records = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
        line = np.array([0, *(records.line_num for _ in records)])[: len(frame)]
    line += above + 2
    columns = [
        Column(title, frame[i], line, f"{name}, line", separator)
        for i, title in enumerate([*header, ""])
    ]
    for row in np.flatnonzero(~columns[-1].empty)[:1]:
        raise InputError(f"{columns[-1].place(row)} {_TOO_LONG}")
    return _table(name, columns[:-1], layout)


_TOO_LONG = "has more cells than the header; put a cell that holds the separator in quotation marks"


def _types(width: int, roles: dict[int, str], layout: Layout) -> list[str]:
    """How pandas is to hold each column, and a spare one that shows cells beyond the header."""
    # Categories are the fastest way to keep text, unless most cells differ. A column that we ignore
    # is cut to one byte, since `usecols` would also let rows pass that are too long.
    other = "object" if layout.rest else "S1"
    varied = ("probability", "reward")
    return [
        other if i not in roles else "object" if roles[i] in varied else "category"
        for i in range(width)
    ] + ["category"]


def _parse(body: str, separator: str, types: list[str], name: str, above: int) -> pd.DataFrame:
    # The first row fixes the width, and pandas would take a longer one to start with an index.
    first = separator * (len(types) - 1)
    try:
        return pd.read_csv(
            io.BytesIO(f"{first}\n{body}\n".encode()),
            sep=separator,
            header=None,
            dtype=dict(enumerate(types)),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise InputError(f"{name}, line {above + int(found[1]) - 1} {_TOO_LONG}") from None
        if found := re.search(r"string starting at row (\d+)", str(error)):
            line = above + int(found[1])
            raise InputError(f"{name}, line {line} leaves a quotation mark open") from None
        raise InputError(f"cannot read {name}: {error}") from None


def _from_workbook(path: Path, layout: Layout) -> Table:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            tops = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
                if sheet.sheet_state == "visible":
                    tops[sheet.title] = [_cells(row) for row in islice(sheet.values, SEARCHED)] or [
                        []
                    ]
            title = _sheet(path, tops, layout)
            above = tops[title].index(max(tops[title], key=layout.fit))
            rows = [_cells(row) for row in islice(book[title].values, above, None)]
        except InputError:
            raise
        except Exception as error:  # A damaged workbook can raise anything in openpyxl.
            raise InputError(f"cannot read {path} as an xlsx workbook: {error}") from None
    name = f"{path}, sheet {title!r}"
    frame = pd.DataFrame(rows[1:], dtype=object).reindex(
        columns=range(max(map(len, rows), default=0))
    )
    titles = dict(enumerate(rows[0] if rows else []))
    line = np.arange(len(frame)) + above + 2
    columns = [
        Column(tidy(str(titles.get(i, ""))), frame[i], line, f"{name}, row") for i in frame.columns
    ]
    return _table(name, columns, layout)


def _cells(row: tuple[Any, ...]) -> list[str]:
    """A sheet's row as the text that a CSV file would hold."""
    return [
        "" if cell is None else Exact(cell) if isinstance(cell, float) else str(cell)
        for cell in row
    ]


def _sheet(path: Path, tops: dict[str, list[list[str]]], layout: Layout) -> str:
    """The sheet that holds the table."""
    fits = {title: max(map(layout.fit, rows)) for title, rows in tops.items()}
    whole = [title for title, fit in fits.items() if fit[0]]
    whole = [title for title in whole if heading(title) == layout.kind] or whole
    if len(whole) > 1:
        raise InputError(
            f"{path} has several sheets that could be the {layout.kind} table: {listing(whole)}; "
            f"name the right one {layout.kind!r}"
        )
    return whole[0] if whole else max(fits, key=fits.__getitem__)


def _table(name: str, columns: list[Column], layout: Layout) -> Table:
    roles = layout.columns([column.title for column in columns], name)
    rest = [i for i in range(len(columns)) if layout.rest and i not in roles.values()]
    empty = np.flatnonzero(columns[roles["state"]].empty)
    for i in [*roles.values(), *rest]:
        empty = empty[columns[i].select(empty).empty]
    if len(empty) == len(columns[0].line):
        raise InputError(f"{name} has a header but no rows")
    if len(empty):
        kept = np.delete(np.arange(len(columns[0].line)), empty)
        columns = [column.select(kept) for column in columns]
    return Table(name, {role: columns[i] for role, i in roles.items()}, [columns[i] for i in rest])
