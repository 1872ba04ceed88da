"""The columns of a CSV or TSV file."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Ints
from irl_opt.tables.column import Column
from irl_opt.tables.header import SEARCHED, Schema, names_things
from irl_opt.tables.numbers import readings
from irl_opt.tables.text import MISSING, tidy, unguarded
from irl_opt.tables.workbook import ERROR_CELL

_DEFINING = ("log", "transitions", "links")
"""The tables whose labels are not looked up in a model."""
_NOT_TEXT = 'is not UTF-8 text; save the table as "CSV UTF-8" or as .xlsx'
_TOO_LONG = "has more cells than the header; put a cell that holds the separator in quotation marks"
_TOO_SHORT = "has too few cells, and spaces cannot show which is empty; separate them by commas"
_OPEN_QUOTE = 'leaves a quotation mark open; remove it, or write a cell of one such mark as """"'
_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!")
_ROW_NAMES = (
    "has one more cell in each row than in its header. If the first is R's row names, write it "
    "with row.names = FALSE; otherwise give the header and the rows the same number of cells"
)


def text_columns(path: Path, text: str, schema: Schema) -> list[Column]:
    """The columns below the header."""
    if schema.kind in _DEFINING:  # A space, which is tidied away later, marks what was quoted.
        text = re.sub(rf'"(?<!"")({MISSING.pattern})"(?!")', r'"\1 "', text)
    top = [f"{line}\n" for line in text.split("\n", SEARCHED)[:SEARCHED]]
    # The csv module refuses a very long cell, such as a whole episode. Its row is no header.
    short = [top[0], *(x if len(x) < csv.field_size_limit() else "\n" for x in top[1:])]
    # Titles and labels hold spaces too, so those separate only where nothing else does.
    marked = re.search(r"[,;\t|]", "".join(top))
    marks = ",;\t|" if marked or any(schema.fit([x.strip('"\n')])[0] for x in short) else ", "
    rows = [
        (next(csv.reader(short[above:], delimiter=mark, skipinitialspace=True)), mark, above)
        for above, line in enumerate(short)
        for mark in marks
        if mark == "," or mark in line
    ]
    header, separator, above = max(rows, key=lambda row: schema.fit(row[0]))
    header = [unguarded(tidy(title)) for title in header if title or separator != " "]
    roles = schema.columns(header, str(path))
    frame = _parse(path, text[sum(map(len, top[:above])) :], above, separator, len(header))
    line = _lines(path, text, above, separator, frame)[1:]
    *cells, spare = (column.to_numpy()[1:] for _, column in frame.items())
    below = [row.strip(" \n") for row in short[above + 1 :] if row.strip()]
    if _has_row_names(below, separator, len(header)):
        if not (below[0].startswith('"') and (spare != "").any()):
            raise InputError(f"{path} {_ROW_NAMES}")
        cells = [*cells[1:], spare]
    elif (spare != "").any():
        raise InputError(f"{path}, line {line[np.argmax(spare != '')]} {_TOO_LONG}")
    if separator == " " and (cut := (cells[0] != "") & (cells[-1] == "")).any():
        raise InputError(f"{path}, line {line[cut.argmax()]} {_TOO_SHORT}")
    # Text has no types. A model that gives such a cell rows of its own has it for a state's name.
    states = cells[roles["state"]] if schema.kind != "log" else ()
    columns, errors = [], [x for x in _ERRORS if "#" in text and x in text and x not in states]
    for title, column in zip(header, cells, strict=True):
        faults = dict.fromkeys(line[np.isin(column, errors)], ERROR_CELL)
        columns.append(Column(title, column, line, f"{path}, line", separator, faults))
    for i in (i for role, i in roles.items() if names_things(role) and schema.kind in _DEFINING):
        columns[i] = _with_missing(columns[i], text, schema.kind)
    return columns


def _has_row_names(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line starts with a number for which the header has no cell, as R writes them."""
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    if not rows or any(len(row) != width + 1 or not row[0].isdecimal() for row in rows):
        return False
    names = [int(row[0]) for row in rows]
    quoted = lines[0].startswith('"') and len(set(names)) == len(names)
    return quoted or names == list(range(1, len(names) + 1))


def _with_missing(column: Column, text: str, kind: str) -> Column:
    """The column with R's NA and Stata's points as empty cells.

    They are missing values among numbers, and among words that stand in quotation marks. Among
    bare words they may be labels, which a log must put in quotation marks. A model keeps them,
    since `write_table` saves such labels bare, and refuses one that has no rows of its own.
    """
    codes, distinct = column.distinct
    missing = np.array([MISSING.fullmatch(cell) is not None for cell in distinct.cells], bool)
    if not missing.any():
        return column
    others = distinct.select(~missing)
    words = [x for x, y in zip(others.coded[1], readings(others)[0], strict=True) if np.isnan(y)]
    plain = [word for word in words if not re.search(r'[,;\t|"\n]', word)]
    quoted = plain and all(f'"{x}"' in text or f'"{x} "' in text for x in plain[:3])
    if quoted or not words:
        blank = f"empty or {distinct.cells[missing][0]!r}, a missing value"
        return replace(column, cells=np.where(missing[codes], "", column.cells), blank=blank)
    if kind == "log":
        problem = "may be a missing value; empty the cell, or put a label in quotation marks"
        column.refuse(missing[codes], problem)
    return column


def decoded(path: Path, content: bytes) -> str:
    """The text of a file, with its line ends as Python's."""
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line} {_NOT_TEXT}") from None
    if "\0" in text:  # pandas would cut the cell short there.
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line} holds a NUL character, so it {_NOT_TEXT}")
    return text


def _parse(path: Path, body: str, above: int, separator: str, width: int) -> pd.DataFrame:
    """The header and all rows as typed, with a spare column for a separator at a line's end."""
    as_typed: Any = {"dtype": object, "na_filter": False, "skip_blank_lines": False}
    try:
        options = {"sep": separator, "skipinitialspace": True, "names": range(width + 1)}
        return pd.DataFrame(pd.read_csv(io.StringIO(body), **options | as_typed))
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise InputError(f"{path}, line {above + int(found[1])} {_TOO_LONG}") from None
        if found := re.search(r"string starting at row (\d+)", str(error)):
            raise InputError(f"{path}, line {above + int(found[1]) + 1} {_OPEN_QUOTE}") from None
        raise


def _lines(path: Path, text: str, above: int, separator: str, frame: pd.DataFrame) -> Ints:
    """The line on which each row starts. A cell may span lines, but may not swallow rows."""
    starts = np.arange(len(frame)) + above + 1
    if text.count("\n", 0, -1) < starts[-1]:
        return starts
    lines, contents = text.split("\n"), frame.to_numpy()
    if separator == "," and ", " not in lines[above]:  # Then a comma before a space is prose.
        lines = text.replace(", ", " ").split("\n")
    breaks = np.array(["".join(cells).count("\n") for cells in contents])
    starts += np.cumsum(breaks) - breaks
    for row in np.flatnonzero(breaks):
        start, cells = starts[row], contents[row]
        # Two of its lines would each be as wide a row without the quotation marks.
        width = np.flatnonzero(cells != "")[-1]
        rows = sum(
            line.count(separator) >= width for line in lines[start - 1 : start + breaks[row]]
        )
        if rows > 1 and (separator in "".join(cells) or frame.shape[1] == 2):
            raise InputError(f"{path}, line {start} {_OPEN_QUOTE}")
    return starts
