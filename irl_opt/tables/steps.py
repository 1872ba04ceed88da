"""From a log's column of numbers or dates to the order of its rows and whole steps."""

import warnings
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from irl_opt.arrays import Floats, Ints
from irl_opt.tables.column import Column, recode
from irl_opt.tables.numbers import numbers, readings

Order: TypeAlias = Ints | slice
"""The rows in order. Most logs are sorted already, and a slice copies nothing."""

_DAY = 86_400e6  # Dates are counted in microseconds, which floats hold exactly.
_MONTH = 365.25 / 12 * _DAY
_EVERY = (
    "pass every='row' if each row follows the one before, or every= the length of a step (for "
    "dates, in days), or number the steps 0, 1, 2"
)


def ordered(
    column: Column, episode: Ints, every: float | str | None, hint: str = ""
) -> tuple[Order, Ints, Ints]:
    """The order of the rows by episode and step and, in it, the episodes and a clock of steps."""
    codes, distinct = column.distinct
    values, dated = step_values(distinct)
    moments, rank = np.unique(values, return_inverse=True)
    bits = len(moments).bit_length()
    keys: Ints = episode << bits
    keys |= recode(codes, rank)
    order, keys = sorting(keys)
    episode = episode if isinstance(order, slice) else keys >> bits
    within = episode[1:] == episode[:-1]
    keys &= (1 << bits) - 1
    gaps = np.diff(moments.take(keys))[within]

    def rows(gap: Any) -> Ints:
        """The rows before and after a gap."""
        return np.arange(len(keys))[order][np.flatnonzero(within)[gap] :][:2]

    for gap in np.flatnonzero(gaps == 0)[:1]:
        earlier, row = rows(gap)
        raise column.error(row, f"repeats the step of {column.place(earlier)}{hint}")
    if every == "row" or not len(gaps) or (every is None and not dated and (gaps == 1).all()):
        return order, episode, np.arange(len(keys))
    steps, doubtful = _steps(gaps, dated, every)
    for gap in np.flatnonzero(doubtful)[:1]:
        before = column.select(rows(gap)).values()[0]
        raise column.error(
            rows(gap)[1], f"follows {before!r}, and it is not clear by how many steps; {_EVERY}"
        )
    strides = np.zeros(len(keys), np.intp)
    strides[1:][within] = steps
    return order, episode, np.cumsum(strides)


def sorting(keys: Ints) -> tuple[Order, Ints]:
    """The stable order of keys that are not negative, and the keys in that order."""
    if (keys[1:] >= keys[:-1]).all():
        return slice(None), keys
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable"), np.sort(keys)
    # Sorting the keys with the row in their low bits is several times faster than argsort.
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & ((1 << bits) - 1), np.right_shift(packed, bits, out=packed)


def _steps(gaps: Floats, dated: bool, every: float | str | None) -> tuple[Floats, Any]:
    """How many steps each gap spans, and where that is in doubt."""
    if every is not None:
        return _multiples(gaps, float(every) * (_DAY if dated else 1))
    least = gaps.min()
    if not dated and least >= 1 and (gaps == np.rint(gaps)).all():
        # 0, 10, 20 may be three steps in a row, or a log of every tenth step.
        return gaps, (gaps > 2**53 / len(gaps)) | (least > 1)
    steps, doubtful = _multiples(gaps, least)
    # Months differ in length, and so do days where clocks are put forward.
    for unit, slack in ((_MONTH, 4 * _DAY), (_DAY, _DAY / 12)) if dated else ():
        whole = np.rint(gaps / unit)
        if doubtful.any() and whole.min() > 0 and (np.abs(gaps - whole * unit) <= slack).all():
            steps, doubtful = _multiples(whole, whole.min())
    # Irregular times are all multiples of the clock's tick, and would leave few transitions.
    return steps, doubtful | ((steps > 1) & (np.mean(steps == 1) < 0.25))


def _multiples(gaps: Floats, unit: float) -> tuple[Floats, Any]:
    steps = np.rint(gaps / unit)
    return steps, (np.abs(gaps / unit - steps) > 1e-3) | (steps < 1) | (steps > 2**53 / len(gaps))


def step_values(distinct: Column) -> tuple[Floats, bool]:
    """A number for each cell, and whether they are dates."""
    if np.isnan(np.fmin(*readings(distinct.select(np.arange(1))))).all():
        return _dates(distinct), True
    (values,) = numbers(distinct)
    for pattern, scale in (("%Y%m", 1e2), ("%Y%m%d", 1e4)):
        if ((values > 1900 * scale) & (values < 2200 * scale)).all():
            dates = _parsed(pd.Series(values).map("{:.10g}".format), pattern)
            if not np.isnan(dates).any():
                return dates, True
    return values, False


def _dates(column: Column) -> Floats:
    if (kind := column.cells.dtype.kind) in "Mm" and not pd.isna(column.cells).any():
        cells = column.cells if kind == "M" else column.cells + pd.Timestamp(0)
        return _parsed(pd.Series(cells), None)
    texts = pd.Series(list(map(str, column.values())), dtype=object)
    first = texts.iloc[0]
    patterns = ["ISO8601"]
    if np.isnan(_parsed(texts.iloc[:1], "ISO8601")).all():
        with warnings.catch_warnings(action="ignore"):  # It warns if only one order is possible.
            # Nobody writes the month first with points, as in 01.02.2024.
            orders = (True,) if first[:3].count(".") else (True, False)
            guesses = (guess_datetime_format(first, dayfirst=order) for order in orders)
            patterns = [guess for guess in guesses if guess] or ["%B %Y"]
        # "May" may be the month's full name or its short one.
        patterns += [pattern.replace("%B", "%b") for pattern in patterns if "%B" in pattern]
    dates, *others = sorted((_parsed(texts, p) for p in patterns), key=lambda x: np.isnan(x).sum())
    for row in np.flatnonzero(np.isnan(dates))[:1]:
        like = f"a date like {first!r}" if row else "a number or a date like 2024-01-31"
        raise column.error(row, f"is not {like}")
    for other in (other for other in others if not np.isnan(other).any()):
        for row in np.flatnonzero(other != dates)[:1]:
            raise column.error(
                row, "may have the day or the month first; write dates like 2024-01-31"
            )
    return dates


def _parsed(cells: Any, pattern: str | None) -> Floats:
    dates = pd.to_datetime(cells, format=pattern, errors="coerce", utc=True).dt.tz_localize(None)
    return np.asarray((dates.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "us"))
