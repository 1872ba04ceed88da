"""The columns of the sheet of an xlsx workbook that holds a table."""

import re
import warnings
from collections import defaultdict
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.names import listing
from irl_opt.tables.column import Column
from irl_opt.tables.header import SEARCHED, Schema
from irl_opt.tables.text import heading, tidy

ERROR_CELL = "is a spreadsheet's error; mend the formula, or type the value"
_UNCALCULATED = "was never calculated; open the workbook in a spreadsheet program and save it"


def sheet_columns(path: Path, file: BinaryIO, schema: Schema) -> tuple[str, list[Column]]:
    """The table's name for messages, and the columns below its header as text."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):
        saved, typed = (load_workbook(file, read_only=True, data_only=x) for x in (True, False))
        for sheet in saved.worksheets + typed.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
        title, above = _header(path, saved, schema)
        stale = _asks_for_calculation(file)
        rows = []
        faults: dict[int, dict[int, str]] = defaultdict(dict)
        both = (book[title].iter_rows(min_row=above + 1) for book in (saved, typed))
        for line, (results, entries) in enumerate(zip(*both, strict=True), above + 1):
            rows.append([_text(cell.value) for cell in results])
            for i, (cell, entry) in enumerate(zip(results, entries, strict=True)):
                unsaved = cell.value is None and cell.data_type != "str"
                if cell.data_type == "e":
                    faults[i][line] = ERROR_CELL
                elif entry.data_type == "f" and (unsaved or (stale and not cell.value)):
                    rows[-1][i], faults[i][line] = _text(entry.value), _UNCALCULATED
    name, lines = f"{path}, sheet {title!r}", np.arange(1, len(rows)) + above + 1
    return name, [
        Column(tidy(cells[0]), np.array(cells[1:], object), lines, f"{name}, row", None, faults[i])
        for i, cells in enumerate(zip_longest(*rows, fillvalue=""))
    ]


def _asks_for_calculation(file: BinaryIO) -> bool:
    """Programs that cannot calculate do, and save nothing or 0 for a formula.

    openpyxl takes this setting to be true where the file does not have it.
    """
    with ZipFile(file) as archive:
        parts = ElementTree.fromstring(archive.read("_rels/.rels"))
        main = next(x for x in parts if x.attrib["Type"].endswith("/officeDocument"))
        settings = archive.read(main.attrib["Target"].lstrip("/"))
    return re.search(rb'fullCalcOnLoad="(1|true)"', settings) is not None


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _header(path: Path, book: Any, schema: Schema) -> tuple[str, int]:
    """The visible sheet that holds the table, and the number of rows above its header."""
    fits = {}
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        top = [*islice(sheet.values, SEARCHED)] or [()]
        fits[sheet.title] = [schema.fit([*map(_text, row)]) for row in top]
    whole = [title for title in fits if max(fits[title])[0]]
    whole = [title for title in whole if heading(title) == schema.kind] or whole
    if len(whole) > 1:
        how = f"{listing(whole)}; name the right one {schema.kind!r}"
        raise InputError(f"{path} has several sheets that could be the {schema.kind} table: {how}")
    title = whole[0] if whole else max(fits, key=lambda title: max(fits[title]))
    return title, fits[title].index(max(fits[title]))
