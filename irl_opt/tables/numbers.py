"""Cells as numbers and as truth values, however a spreadsheet spells them."""

import re
from typing import Any

import numpy as np

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.tables.column import Column

TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INITIALS = {word[0]: value for word, value in TRUTH.items()}  # As R and PostgreSQL write them.
_AS_ASCII = str.maketrans("−－＋．，％０１２３４５６７８９", "--+.,%0123456789")
_CURRENCY = re.compile(r"(?<!\d)[$€£¥₹] *| *[$€£¥₹](?! *\d)")


def _spelling(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d*)"
    return re.compile(rf"[+-]?(?=[{mark}]?\d){whole}(?:[{mark}]\d*)?(?:e[+-]?\d+| ?%)?")


_POINT, _COMMA = _spelling(".", ","), _spelling(",", ".")
_FROM_POINT = str.maketrans({"%": "e-2"} | dict.fromkeys(", '’"))
_FROM_COMMA = str.maketrans({"%": "e-2", ",": "."} | dict.fromkeys(". '’"))


def numbers(*columns: Column, advice: str = "") -> list[Floats]:
    """Finite numbers. The columns settle together whether 1,234 has a decimal comma.

    `advice` is for a column that holds no number at all.
    """
    if columns[0].separator != ";":  # Where semicolons separate, 1.234 may be over a thousand.
        plain = [values for column in columns if (values := _plain(column.cells)) is not None]
        if len(plain) == len(columns):
            return plain
    both = [readings(column) for column in columns]
    points = any((np.isnan(comma) > np.isnan(point)).any() for point, comma in both)
    commas = any((np.isnan(point) > np.isnan(comma)).any() for point, comma in both)
    results = []
    for column, (point, comma) in zip(columns, both, strict=True):
        codes = column.filled().coded[0]
        values = np.where(np.isnan(point) | (commas & ~np.isnan(comma)), comma, point)
        words = advice if np.isnan(values).all() and not column.faults else ""
        column.refuse(~np.isfinite(values)[codes], f"is not a finite number{words}")
        if len(signs := sorted({x.strip() for x in _CURRENCY.findall(str(column.coded[1]))})) > 1:
            raise InputError(f"{column.where(0)} starts a column that mixes {' and '.join(signs)}")
        # Beside decimal commas in a workbook, 1.234 may also be a cell that holds a true number.
        settled = points != commas and (points or column.separator is not None)
        doubtful = np.abs(point) > np.abs(comma)
        if commas or column.separator == ";":
            doubtful |= np.abs(point) < np.abs(comma)
        if doubtful.any() and not settled:
            both_ways = f"may mean {point[doubtful][0]:g} or {comma[doubtful][0]:g}"
            how = "write it without a thousands separator, or with a fourth decimal"
            column.refuse(doubtful[codes], f"{both_ways}; {how}")
        results.append(values[codes])
    return results


def probabilities(column: Column) -> Floats:
    """Numbers that are not negative. None reaches a thousand, so a comma is a decimal comma."""
    if (values := _plain(column.cells)) is None:
        values = np.fmin(*readings(column))[column.filled().coded[0]]
    column.refuse(~(np.isfinite(values) & (values >= 0)), "is not a probability")
    return values


def flags(column: Column) -> Mask:
    """Truth values. An empty cell is false."""
    codes, cells = column.coded
    letters = [_INITIALS.get(str(cell).lower(), np.nan) for cell in cells]
    values = np.append(np.fmin(readings(column)[0], letters), 0)[codes]
    column.refuse((values != 0) & (values != 1), "is none of true, false, yes, no, 1 and 0")
    return np.asarray(values == 1)


def readings(column: Column) -> tuple[Floats, Floats]:
    """Each distinct value read with a decimal point and with a decimal comma; NaN if it is none."""
    point, comma = np.array([_read(value) for value in column.coded[1]]).reshape(-1, 2).T
    return point, comma


def _read(value: Any) -> tuple[float, float]:
    if not isinstance(value, str):
        return (np.nan, np.nan) if (plain := _plain([value])) is None else (plain[0], plain[0])
    text = re.sub(r"\s", " ", value).translate(_AS_ASCII).lower()
    # Accountants write a currency beside a number, and a loss in brackets or with its sign last.
    text = re.sub(r"\A\((.+)\)\Z|\A(.+)-\Z", r"-\1\2", _CURRENCY.sub("", text, count=1))
    if text in TRUTH:
        return TRUTH[text], TRUTH[text]
    point = float(text.translate(_FROM_POINT)) if _POINT.fullmatch(text) else np.nan
    return point, float(text.translate(_FROM_COMMA)) if _COMMA.fullmatch(text) else np.nan


def _plain(cells: Any) -> Floats | None:
    """The cells if all are finite numbers as Python spells them."""
    try:
        given = np.asarray(cells, dtype=object if isinstance(cells, list) else None)
        values = given.astype(float) if given.dtype.kind in "biufO" else None
    except (TypeError, ValueError, OverflowError):
        return None
    return values if values is not None and values.ndim == 1 and np.isfinite(values).all() else None
