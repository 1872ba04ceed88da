"""Figures rounded to what their intervals support: to two digits of the interval's width."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal

import numpy as np
import pandas as pd

from irl_opt.numerics.tolerances import TOLERANCE

DIGITS = 2
"""Of an interval's width."""
DIGITS_ALONE = 4
"""Of a figure that has no interval, or one of no width or of no end."""
MOST_DIGITS = 6


def rounded(figures: Sequence[float], low: float, high: float) -> list[Decimal | float]:
    """Figures that share the interval from `low` to `high`, all to one decimal place.

    A `Decimal` keeps its trailing zeros when it is printed. Infinity and NaN stay as they are.
    """
    size = max((abs(x) for x in figures if np.isfinite(x)), default=0.0)
    if not size:
        return [x + 0.0 for x in figures]
    width = float(high) - float(low)
    place = _last_place(size, DIGITS_ALONE)
    if TOLERANCE * size < width < np.inf:
        place = max(_last_place(width, DIGITS), _last_place(size, MOST_DIGITS))
    # Whole numbers are written out, unless they are very long.
    unit = Decimal(1).scaleb(min(place, 0) if size < 10**MOST_DIGITS else place)
    context = Context(rounding=ROUND_HALF_EVEN)
    return [
        context.plus(Decimal(round(float(x), -place)).quantize(unit, context=context))
        if np.isfinite(x)
        else x
        for x in figures
    ]


def _last_place(value: float, digits: int) -> int:
    """The power of ten of the last of so many significant digits."""
    return Decimal(f"{value:.{digits - 1}e}").adjusted() - digits + 1


def alone(figures: Iterable[float]) -> list[float]:
    """Figures that have no intervals, each to a few digits."""
    return [float(f"{x:.{DIGITS_ALONE}g}") for x in figures]


def with_interval(value: float, low: float, high: float) -> str:
    """As in "0.69 (0.61 to 0.80)"."""
    shown, *ends = rounded([value, low, high], low, high)
    return f"{shown}" if np.isnan(low) else f"{shown} ({ends[0]} to {ends[1]})"


def rounded_table(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The table with `low`, `high` and these columns rounded to each row's interval."""
    names = [*columns, "low", "high"]
    rows = [rounded(row, *row[-2:]) for row in table[names].to_numpy(float).tolist()]
    figures = pd.DataFrame(rows, table.index, names, object)
    return table.assign(**{name: figures[name] for name in names})
