"""The columns of a CSV or TSV file."""

import csv
import io
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.arrays import Ints
from irl_opt.errors import InputError
from irl_opt.tables.column import Column
from irl_opt.tables.header import SEARCHED, Schema
from irl_opt.tables.text import tidy, unguarded

_NOT_TEXT = 'is not UTF-8 text; save the table as "CSV UTF-8" or as .xlsx'
_TOO_LONG = "has more cells than the header; put a cell that holds the separator in quotation marks"
_WIDEST = 128


def text_columns(path: Path, schema: Schema) -> list[Column]:
    """The columns below the header. Those that `schema` does not ask for hold no usable cells."""
    text = _decode(path)
    lines = text.split("\n", SEARCHED)[:SEARCHED]
    rows = [
        (_record(lines[above:], separator), separator, above)
        for above, line in enumerate(lines)
        for separator in ",;\t|"
        if separator == "," or separator in line
    ]
    header, separator, above = max(rows, key=lambda row: schema.fit(row[0]))
    header = [unguarded(tidy(title)) for title in header]
    roles = schema.columns(header, str(path))
    wanted = [*roles.values(), *schema.others(roles, len(header))]
    sample = [row for row, used, number in rows if used == separator and number > above]
    body = text[sum(map(len, lines[:above])) + above :]
    parse = partial(_parse, path, body, above, separator)
    cells = None
    if sample and all(len(row) == len(header) and "".join(row).isdecimal() for row in sample):
        cells = _whole_numbers(parse, body, len(header))
    if cells is None:
        # Bytes of a fixed width are the fastest way for pandas to keep cells as typed. A column
        # that we ignore is cut to one byte, since `usecols` would let rows pass that are too long.
        types = {i: _type(sample, i) if i in wanted else "S1" for i in range(len(header))}
        cells = _texts(parse, types | {len(header): "S1"})
    line = _lines(body, separator, len(cells[0])) + above
    for spare in cells[len(header) :]:
        for row in np.flatnonzero(spare.view(np.uint8))[:1]:
            raise InputError(f"{path}, line {line[row]} {_TOO_LONG}")
    return [
        Column(title, column, line, f"{path}, line", separator)
        for title, column in zip(header, cells, strict=False)
    ]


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


def _record(lines: list[str], separator: str) -> list[str]:
    ended = (f"{line}\n" for line in lines)
    return next(csv.reader(ended, delimiter=separator, skipinitialspace=True))


def _type(sample: list[list[str]], column: int) -> str:
    """Room for the longest cell of the sample and a little more, in whole words of 8 bytes."""
    longest = max((len(row[column].encode()) for row in sample if column < len(row)), default=0)
    width = (longest * 5 // 4 + 1) // 8 * 8 + 8
    return f"S{width}" if width <= _WIDEST else "O"


def _texts(parse: Callable[..., pd.DataFrame], types: dict[int, str]) -> list[Any]:
    """The cells as typed. A column in which one may have been cut short is read again."""
    frame = parse(header=None, names=list(types), dtype=types)
    cells = [np.ascontiguousarray(frame[i].to_numpy(), kind)[1:] for i, kind in types.items()]
    widths = {i: cells[i].itemsize for i, kind in types.items() if kind not in ("S1", "O")}
    cut = {i: "O" for i, n in widths.items() if cells[i].view(np.uint8)[n - 1 :: n].any()}
    return _texts(parse, types | cut) if cut else cells


def _whole_numbers(parse: Callable[..., pd.DataFrame], body: str, width: int) -> list[Any] | None:
    """The cells as integers, which is faster, if none is spelled like 007 or +7."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = [column.to_numpy() for _, column in parse(header=0).items()]
    if len(cells) != width or any(column.dtype != np.int64 for column in cells):
        return None
    # Every other spelling is longer, so the length of the text proves it.
    length = 2 * width * len(cells[0]) + sum(
        np.count_nonzero(column >= 10**power)
        for column in cells
        for power in range(1, len(str(column.max())))
    )
    return cells if length == len(body) - body.index("\n") - body.endswith("\n") else None


def _parse(path: Path, body: str, above: int, separator: str, **options: Any) -> pd.DataFrame:
    try:
        frame: pd.DataFrame = pd.read_csv(
            # pandas uses several cores only for a file that it opens itself.
            path.resolve() if path.is_file() and not above else io.BytesIO(body.encode()),
            sep=separator,
            compression=None,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **options,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise InputError(f"{path}, line {above + int(found[1])} {_TOO_LONG}") from None
        if found := re.search(r"string starting at row (\d+)", str(error)):
            line = above + int(found[1]) + 1
            raise InputError(f"{path}, line {line} leaves a quotation mark open") from None
        raise InputError(f"cannot read {path}: {error}") from None
    return frame


def _lines(body: str, separator: str, rows: int) -> Ints:
    """The line on which each row starts, the header's being 1."""
    if '"' in body and body.count("\n", 0, -1) > rows:  # Some cell spans lines.
        records = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
        return np.array([records.line_num + 1 for _ in records])[:rows]
    return np.arange(2, rows + 2)
