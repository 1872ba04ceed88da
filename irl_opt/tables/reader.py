"""The one reader of tables: a text file, a workbook or a DataFrame, to columns."""

import csv
import os
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from irl_opt.arrays import Ints
from irl_opt.errors import InputError
from irl_opt.files import PathLike
from irl_opt.model.labels import listing
from irl_opt.tables import originals
from irl_opt.tables.column import Column
from irl_opt.tables.delimited import text_columns
from irl_opt.tables.header import SEARCHED, Schema
from irl_opt.tables.text import heading, tidy

Source: TypeAlias = PathLike | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table, without empty ones and repeats of the header."""

    name: str
    columns: dict[str, Column]
    """By role."""
    rest: list[Column]
    """The other columns, if the schema asks for them."""


def read_table(source: Source, schema: Schema) -> Table:
    """The columns of `schema`, from a CSV, TSV or xlsx file or from a DataFrame."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, schema)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"the {schema.kind} table must be a path or a DataFrame, not a {type(source).__name__}"
        )
    path = Path(source)
    if schema.kind != "reward":  # A reward is an earlier result, which a new one may replace.
        originals.note(path, schema.kind)
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _from_workbook(path, schema)
        return _table(str(path), text_columns(path, schema), schema)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except csv.Error as error:
        raise InputError(f"cannot read {path} as a table: {error}") from None


def _from_frame(frame: pd.DataFrame, schema: Schema) -> Table:
    name = f"the {schema.kind} DataFrame"
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    line = np.arange(len(frame))
    columns = [Column(title, cells.array, line, f"{name}, row") for title, cells in frame.items()]
    return _table(name, columns, schema)


def _from_workbook(path: Path, schema: Schema) -> Table:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            tops = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
                if sheet.sheet_state == "visible":
                    tops[sheet.title] = [*map(_cells, islice(sheet.values, SEARCHED))] or [[]]
            title = _sheet(path, tops, schema)
            above = tops[title].index(max(tops[title], key=schema.fit))
            rows = [_cells(row) for row in islice(book[title].values, above, None)]
        except InputError:
            raise
        except Exception as error:  # A damaged workbook can raise anything in openpyxl.
            raise InputError(f"cannot read {path} as an xlsx workbook: {error}") from None
    name = f"{path}, sheet {title!r}"
    line = np.arange(1, len(rows)) + above + 1
    columns = [
        Column(tidy(cells[0]), np.array(cells[1:], dtype=object), line, f"{name}, row")
        for cells in zip_longest(*rows, fillvalue="")
    ]
    return _table(name, columns, schema)


def _cells(row: tuple[Any, ...]) -> list[str]:
    """A sheet's row as the text that a CSV file would hold."""
    return ["" if cell is None else str(cell) for cell in row]


def _sheet(path: Path, tops: dict[str, list[list[str]]], schema: Schema) -> str:
    """The sheet that holds the table."""
    fits = {title: max(map(schema.fit, rows)) for title, rows in tops.items()}
    whole = [title for title, fit in fits.items() if fit[0]]
    whole = [title for title in whole if heading(title) == schema.kind] or whole
    if len(whole) > 1:
        raise InputError(
            f"{path} has several sheets that could be the {schema.kind} table: {listing(whole)}; "
            f"name the right one {schema.kind!r}"
        )
    return whole[0] if whole else max(fits, key=fits.__getitem__)


def _table(name: str, columns: list[Column], schema: Schema) -> Table:
    roles = schema.columns([column.title for column in columns], name)
    rest = schema.others(roles, len(columns))
    used = [columns[roles["state"]], *(columns[i] for r, i in roles.items() if r != "state")]
    idle = _rows_of(used + [columns[i] for i in rest if schema.rest], lambda _: "")
    if len(used) > 1:  # Files that were joined end to end repeat their header.
        idle = np.append(idle, _rows_of(used, lambda column: column.title))
    if len(idle) == len(columns[0].line):
        raise InputError(f"{name} has a header but no rows")
    if len(idle):
        kept = np.delete(np.arange(len(columns[0].line)), idle)
        columns = [column.select(kept) for column in columns]
    return Table(name, {role: columns[i] for role, i in roles.items()}, [columns[i] for i in rest])


def _rows_of(columns: list[Column], value: Callable[[Column], Hashable]) -> Ints:
    """The rows in which each column holds its `value`."""
    rows = np.flatnonzero(columns[0].holds(value(columns[0])))
    for column in columns[1:]:
        rows = rows[column.select(rows).holds(value(column))]
    return rows
