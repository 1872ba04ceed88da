"""Cells as dates and times of day, however a spreadsheet spells them."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from irl_opt.numerics.arrays import Floats
from irl_opt.tables.column import Column
from irl_opt.tables.numbers import numbers, readings

DAY = 86_400e6
"""Dates are counted in microseconds, which floats hold exactly."""

# What pandas does not guess, mostly for the year's two digits.
_DATES = ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d-%b-%y"]
_DATES += ["%d %b %y", "%b-%y", "%b %Y", "%B %Y", "%d%b%Y"]
_YEAR_FIRST = ("%y/%m/%d", "%y.%m.%d")
_QUARTER = re.compile(r"(?i)\A(\d{4})[- ]?Q([1-4])\Z")
_HALF_DAY = re.compile(r"(?i)(?<![^\sT])(\d\d?)(?:[:.](\d\d[\d:.]*))?\s*([ap])\.?\s?m\b\.?")


def step_values(distinct: Column) -> tuple[Floats, bool]:
    """A number for each cell, and whether they are dates."""
    if np.isnan(np.fmin(*readings(distinct.filled().select(slice(1))))).all():
        return _dates(distinct), True
    (values,) = numbers(distinct)
    forms = [("%Y%m", 1e2, ""), ("%Y%m%d", 1e4, "")]
    # Weeks, each as its Monday. Within one year they count as they stand.
    forms += [("%G%V %u", 1e2, " 1")] * bool(np.ptp(values // 100))
    for pattern, scale, day in forms:
        if ((values > 1900 * scale) & (values < 2200 * scale)).all():
            dates = _parsed(pd.Series(values).map("{:.10g}".format) + day, pattern)
            if not np.isnan(dates).any():
                return dates, True
    return values, False


def _dates(column: Column) -> Floats:
    cells = column.cells.to_timestamp() if hasattr(column.cells, "to_timestamp") else column.cells
    if (kind := cells.dtype.kind) in "Mm":
        return _parsed(pd.Series(cells if kind == "M" else cells + pd.Timestamp(0)), None)
    spelled = (_QUARTER.sub(_first_month, str(x)) for x in column.values())
    texts = pd.Series([_HALF_DAY.sub(_full_day, text) for text in spelled], dtype=object)
    candidates: list[Floats] = []
    for pattern in _patterns(texts.iloc[:1]):
        dates = _parsed(texts, pattern)
        # Nearly every 30/01/24 could have the year first too, but days would then lie years apart.
        if not (
            pattern.startswith(_YEAR_FIRST) and any(np.ptp(x) < np.ptp(dates) for x in candidates)
        ):
            candidates.append(dates)
    dates, *others = sorted(candidates, key=lambda x: np.isnan(x).sum()) or [np.full(1, np.nan)]
    column.refuse(np.isnan(dates[:1]), "is not a number or a date like 2024-01-31")
    column.refuse(np.isnan(dates), f"is not a date like {column.select(slice(1)).values()[0]!r}")
    advice = "write dates like 2024-01-31"
    for other in (other for other in others if np.ptp(other - dates) > 0):
        column.refuse(other != dates, f"may have the day or the month first, or the year; {advice}")
    if not re.search(r"\d{4}", texts[0]):
        column.refuse(dates > dates.min() + 18_262 * DAY, f"may be in either century; {advice}")
    return dates


def _first_month(quarter: re.Match[str]) -> str:
    """2024-04 for 2024Q2."""
    return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"


def _full_day(time: re.Match[str]) -> str:
    """13:00 for 1 pm."""
    return f"{int(time[1]) % 12 + 12 * (time[3] in 'pP'):02}:{time[2] or '00'}"


def _patterns(first: Any) -> list[str]:
    """The formats that fit the first cell."""
    if not np.isnan(_parsed(first, "ISO8601")[0]):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # It warns if only one order is possible.
        guesses = [guess_datetime_format(first[0], dayfirst) or "" for dayfirst in (True, False)]
    # Nobody writes the month first with points, as in 01.02.2024, or the day after the year.
    patterns = [guess for guess in guesses if guess and not re.match(r"%m\.%d|%Y.?%d", guess)]
    # "May" may be the month's full name or its short one.
    patterns += [pattern.replace("%B", "%b") for pattern in patterns if "%B" in pattern]
    patterns += [
        date + time for date in (*_DATES, *_YEAR_FIRST) for time in ("", " %H:%M", " %H:%M:%S")
    ]
    patterns += ["%H:%M", "%H:%M:%S"]
    return [pattern for pattern in patterns if not np.isnan(_parsed(first, pattern)[0])]


def _parsed(cells: Any, pattern: str | None) -> Floats:
    """Microseconds since 1970 in the time zone of the first cell, or NaN."""
    dates = pd.to_datetime(cells, format=pattern, errors="coerce", utc=True).dt.tz_localize(None)
    if (zone := pd.to_datetime(cells[:1], format=pattern, errors="coerce")[0]).tzinfo:
        dates += zone.utcoffset()
    return np.asarray((dates.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "us"))
