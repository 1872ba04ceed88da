"""From a log's column of numbers or dates to the order of its rows and whole steps."""

import numpy as np

from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.tables.column import Column
from irl_opt.tables.dates import DAY, step_values

_MONTH = 365.25 / 12 * DAY
_EVERY = "pass every= the length of a step (for dates, in days), or every='row' if there is no gap"


def ordered(
    column: Column, episode: Ints, every: float | str | None, hint: str = ""
) -> tuple[Ints, Ints]:
    """The order of the rows by episode and step and, in that order, a clock of steps."""
    codes, distinct = column.distinct
    values, dated = step_values(distinct)
    order = np.lexsort((values[codes], episode))
    within = np.flatnonzero(np.diff(episode[order]) == 0)
    before, after = order[within], order[within + 1]
    gaps = values[codes[after]] - values[codes[before]]
    if (same := gaps == 0).any():
        earlier = column.place(before[same][0])
        raise column.error(after[same][0], f"repeats the step of {earlier}{hint}")
    if every == "row" or not len(gaps):
        return order, np.arange(len(order))
    for calendar in (_working_days, _weeks_of_stata) if dated and every is None else ():
        if (count := calendar(values)) is not None:
            counted_gaps = count[codes[after]] - count[codes[before]]
            gaps = counted_gaps * DAY if counted_gaps.min() == 1 else gaps
    steps, doubtful = _steps(gaps, dated, every)
    if doubtful.any():
        earlier = column.select(before[doubtful]).values()[0]
        problem = f"follows {earlier!r}, and it is not clear by how many steps; {_EVERY}"
        raise column.error(after[doubtful][0], problem)
    strides = np.zeros(len(order), np.intp)
    strides[within + 1] = steps
    return order, np.cumsum(strides)


def counted(column: Column, every: float | str | None) -> Ints | None:
    """The number of each row's step, if the column counts steps, and None for dates and times."""
    codes, distinct = column.distinct
    values, dated = step_values(distinct)
    if dated or isinstance(every, str):
        return None
    steps = values / (every or 1)
    whole = np.allclose(steps, steps.round(), 0, 1e-3) and np.abs(steps).max() < 2**53
    return steps.round().astype(np.int64)[codes] if whole else None


def _working_days(dates: Floats) -> Ints | None:
    """The dates counted in working days, if all are at about one time of day and on no weekend."""
    since = (dates - dates[0]) / DAY
    days = (dates[0] // DAY + since.round()).astype("M8[D]")
    daily = (np.abs(since - since.round()) <= 1 / 12).all() and np.is_busday(days).all()
    return np.busday_count(days.min(), days) if daily else None


def _weeks_of_stata(dates: Floats) -> Ints | None:
    """The dates counted in weeks, if all start one of Stata's: 52 a year, from 1 January."""
    days = (dates // DAY).astype("M8[D]")
    years = days.astype("M8[Y]")
    weeks, rest = np.divmod((days - years).astype(int), 7)
    starts = not (rest.any() or (dates % DAY).any()) and weeks.max() < 52
    return 52 * years.astype(int) + weeks if starts else None


def _steps(gaps: Floats, dated: bool, every: float | str | None) -> tuple[Floats, Mask]:
    """How many steps each gap spans, and where that is in doubt."""
    if every is not None:
        return _multiples(gaps, float(every) * (DAY if dated else 1))
    least = gaps.min()
    if not dated and least >= 1 and (gaps == np.rint(gaps)).all():
        # 0, 10, 20 may be three steps in a row, or a log of every tenth step.
        return gaps, (gaps > 2**53 / len(gaps)) | (least > 1)
    steps, doubtful = _multiples(gaps, least)
    # Months differ in length, and so do days where clocks are put forward.
    for unit, slack in ((_MONTH, 4 * DAY), (DAY, DAY / 12)) if dated else ():
        whole = np.rint(gaps / unit)
        if doubtful.any() and whole.min() > 0 and (np.abs(gaps - whole * unit) <= slack).all():
            steps, doubtful = _multiples(whole, whole.min())
    # Irregular times are all multiples of the clock's tick, and would leave few transitions.
    return steps, doubtful | ((steps > 1) & (np.mean(steps == 1) < 0.25))


def _multiples(gaps: Floats, unit: float) -> tuple[Floats, Mask]:
    steps = np.rint(gaps / unit)
    return steps, (np.abs(gaps / unit - steps) > 1e-3) | (steps < 1) | (steps > 2**53 / len(gaps))
