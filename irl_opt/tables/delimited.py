"""The columns of a CSV or TSV file."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Ints
from irl_opt.tables.column import Column
from irl_opt.tables.header import SEARCHED, Schema
from irl_opt.tables.text import tidy, unguarded
from irl_opt.tables.workbook import ERROR_CELL

_NOT_TEXT = 'is not UTF-8 text; save the table as "CSV UTF-8" or as .xlsx'
_TOO_LONG = "has more cells than the header; put a cell that holds the separator in quotation marks"
_OPEN_QUOTE = 'leaves a quotation mark open; remove it, or write a cell of one such mark as """"'
_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!")


def text_columns(path: Path, schema: Schema) -> tuple[str, list[Column]]:
    """The table's name for messages, and the columns below its header."""
    text = _decode(path)
    top = [f"{line}\n" for line in text.split("\n", SEARCHED)[:SEARCHED]]
    rows = [
        (next(csv.reader(top[above:], delimiter=mark, skipinitialspace=True)), mark, above)
        for above, line in enumerate(top)
        for mark in ",;\t|"
        if mark == "," or mark in line
    ]
    header, separator, above = max(rows, key=lambda row: schema.fit(row[0]))
    header = [unguarded(tidy(title)) for title in header]
    roles = schema.columns(header, str(path))
    frame = _parse(path, text[sum(map(len, top[:above])) :], above, separator, len(header))
    line = _lines(path, text, above, separator, frame)[1:]
    *cells, spare = (column.to_numpy()[1:] for _, column in frame.items())
    if (spare != "").any():
        raise InputError(f"{path}, line {line[np.argmax(spare != '')]} {_TOO_LONG}")
    # Text has no types. A model that gives such a cell rows of its own has it for a state's name.
    states = cells[roles["state"]] if schema.kind != "log" else ()
    columns, errors = [], [error for error in _ERRORS if error in text and error not in states]
    for title, column in zip(header, cells, strict=True):
        faults = dict.fromkeys(line[np.isin(column, errors)], ERROR_CELL)
        columns.append(Column(title, column, line, f"{path}, line", separator, faults))
    return str(path), columns


def _decode(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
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
