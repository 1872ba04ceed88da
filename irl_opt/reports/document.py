"""What a report says, apart from how it is shown: in a terminal, as HTML or as Markdown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Verdict:
    """One finding. `good` is None for one that is neither a pass nor a failure."""

    text: str
    good: bool | None = None

    @property
    def mark(self) -> str:
        return {True: "pass", False: "fail", None: "note"}[self.good]


@dataclass(frozen=True, eq=False)
class Section:
    """Its parts are shown in this order. All text is plain text."""

    title: str
    text: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    table: pd.DataFrame | None = None
    """Shown without its index."""
    figures: Mapping[str, Callable[[], Figure]] = field(default_factory=dict)
    """By caption. They are drawn only for HTML."""
    code: str = ""
    detail: bool = False
    """Whether the terminal leaves it out."""


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    verdicts: Sequence[Verdict]
    sections: Sequence[Section]


def cell(value: Any) -> str:
    """A value as a reader should see it. Control characters are spelled out."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value)):
        return "–"
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.6g}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:,.2f} s"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(labels: Iterable[Any], most: int = 4) -> str:
    """The first few labels, as typed."""
    items = list(labels)
    more = f"; and {len(items) - most:,} more" if len(items) > most else ""
    return "; ".join(map(str, items[:most])) + more


def numeric_columns(table: pd.DataFrame) -> list[bool]:
    """Which columns read best aligned to the right."""
    return [
        column.dtype.kind in "iuf" or any(isinstance(x, Decimal) for x in column)
        for _, column in table.items()
    ]
