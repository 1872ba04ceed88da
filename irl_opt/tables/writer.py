"""Writing a table whole or not at all, so that its text stays text in a spreadsheet."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.runtime.files import PathLike, replacing, suffix_of
from irl_opt.tables.text import guarded

TABLES = (".csv", ".tsv", ".xlsx")
_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767  # The limits of a sheet.


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table to a file, whole or not at all.

    Parameters
    ----------
    frame : pandas.DataFrame
        Its columns are written, and its index is not.
    path : str or path
        It ends in .csv, .tsv or .xlsx.

    Raises
    ------
    InputError
        If the suffix is another, or the table does not fit in a sheet.
    WriteError
        If the file cannot be written.
    """
    suffix = suffix_of(path, TABLES)
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            _write_workbook(frame, scratch, path)
        else:
            _write_text(frame, scratch, "," if suffix == ".csv" else "\t")


def _write_text(frame: pd.DataFrame, scratch: Path, separator: str) -> None:
    safe = pd.DataFrame({i: _guard(cells) for i, (_, cells) in enumerate(frame.items())})
    header = [guarded(str(title)) for title in frame.columns]
    for ending in ("\n", "\r\n"):
        text = safe.to_csv(sep=separator, header=header, index=False, lineterminator=ending)
        if "\r" not in text:  # A cell that holds one is quoted only if lines end with one.
            break
    # Excel needs the byte-order mark to show Zürich. Other programs are better off without it.
    scratch.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _guard(cells: Any) -> Any:
    if cells.dtype.kind in "biuf":
        return cells.array
    codes, texts = pd.factorize(cells.astype(object).map(str, na_action="ignore"))
    return np.array([*map(guarded, texts), ""], dtype=object)[codes]


def _write_workbook(frame: pd.DataFrame, scratch: Path, path: PathLike) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(frame) >= _ROWS or frame.shape[1] > _COLUMNS:
        raise InputError(
            f"cannot write {path}: a sheet holds {_ROWS - 1:,} rows and {_COLUMNS:,} columns, and "
            f"the table has {len(frame):,} and {frame.shape[1]:,}; write a .csv file"
        )
    rows = [[str(title) for title in frame.columns], *frame.to_numpy(dtype=object).tolist()]
    for text in {value for row in rows for value in row if isinstance(value, str)}:
        if len(text) > _CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(
                f"cannot write {path}: {text[:80]!r} has a control character or is too long for "
                "a cell; write a .csv file"
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(list(_cells(sheet, row)))
    book.save(scratch)


def _cells(sheet: Any, row: list[Any]) -> Iterable[Any]:
    from openpyxl.cell import WriteOnlyCell

    for given in row:
        value = given.item() if isinstance(given, np.generic) else given
        if isinstance(value, bool):
            yield value
        elif pd.isna(given) is True:
            yield None
        else:
            # Left to itself, openpyxl rounds a float to 16 digits and takes =1+1 for a formula.
            cell = WriteOnlyCell(sheet, str(value))
            numeric = isinstance(value, int | float) and math.isfinite(value)
            cell.data_type = "n" if numeric else "s"
            if not numeric:
                cell.number_format = "@"  # It stays text when someone edits it.
            yield cell
