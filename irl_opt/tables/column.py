"""One column of a user's table, and its cells as labels."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from irl_opt.arrays import Ints, Mask
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels
from irl_opt.model.log import ABSENT
from irl_opt.tables.text import likeness, tidy, unguarded

Row: TypeAlias = int | np.integer[Any]


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as they were read, with what a message needs to point at one."""

    title: Hashable
    cells: pd.Series[Any]
    line: Ints
    source: str
    """What `line` counts, such as "policy.csv, line"."""
    separator: str | None = None
    """That of the text file, if the cells come from one."""

    def select(self, rows: Mask | Ints) -> Column:
        return replace(self, cells=self.cells.iloc[rows], line=self.line[rows])

    def place(self, row: Row) -> str:
        return f"{self.source} {self.line[row]}"

    def where(self, row: Row) -> str:
        return f"{self.place(row)}, column {self.title!r}"

    def error(self, row: Row, problem: str) -> InputError:
        """An error that names the file, the line, the column and the value."""
        codes, values = self.coded
        if codes[row] == ABSENT:
            return InputError(f"{self.where(row)} is empty")
        return InputError(f"{self.where(row)}: {values[codes[row]]!r} {problem}")

    @cached_property
    def coded(self) -> tuple[Ints, list[Any]]:
        """Each row's position among the distinct values, or ABSENT, and those values in order."""
        try:
            codes, distinct = pd.factorize(self.cells)
        except TypeError:  # Lists and arrays cannot be hashed.
            codes, distinct = pd.factorize(self.cells.map(_hashable))
        values = distinct.tolist()
        if self.cells.dtype.kind == "f" and (codes == ABSENT).any():
            # pandas turns whole numbers into floats to make room for a missing one.
            values = [int(x) for x in values] if all(x.is_integer() for x in values) else values
        tidied = [tidy(x) if isinstance(x, str) else x for x in values]
        if self.separator:
            tidied = [unguarded(x) for x in tidied]
        if tidied == values and "" not in tidied:
            return codes, values
        merged, distinct = pd.factorize(
            pd.Series([None if x == "" else x for x in tidied], dtype=object)
        )
        return np.append(merged, ABSENT)[codes], distinct.tolist()

    @property
    def empty(self) -> Mask:
        return np.asarray(self.coded[0] == ABSENT)

    def filled(self) -> Column:
        """This column, which must have no empty cell."""
        for row in np.flatnonzero(self.empty)[:1]:
            raise InputError(f"{self.where(row)} is empty")
        return self

    def first(self, code: Row) -> int:
        """The first row that holds a distinct value."""
        return int(np.argmax(self.coded[0] == code))

    def positions(self, known: Labels) -> Ints:
        """The position of each cell among the labels of an MDP."""
        codes, values = self.filled().coded
        found = [known.find(value) for value in values]
        if None in found:
            # The MDP's labels may come from Python, where nothing has tidied them.
            tidied = {tidy(str(label)): at for at, label in enumerate(known)}
            for code in (code for code, at in enumerate(found) if at is None):
                found[code] = tidied.get(str(values[code]))
                if found[code] is None:
                    known.position(values[code], self.where(self.first(code)))  # Raises.
        return np.array(found, np.intp)[codes]


def labels_of(kind: str, *columns: Column) -> tuple[Labels, list[Ints]]:
    """The labels in some columns, in order of first appearance, and each column's codes."""
    labels: list[Any] = []
    by_value: dict[Any, int] = {}
    by_likeness: dict[str, int] = {}
    recoded = []
    for column in columns:
        codes, values = column.coded
        for code, value in enumerate(values):
            if value in by_value:
                continue
            by_value[value] = at = by_likeness.setdefault(likeness(str(value)), len(labels))
            if at == len(labels):
                labels.append(value)
            elif str(labels[at]) != str(value):
                other = next(c for c in columns if labels[at] in c.coded[1])
                place = other.place(other.first(other.coded[1].index(labels[at])))
                raise column.error(
                    column.first(code),
                    f"differs from the {kind} {labels[at]!r} ({place}) only in letter case, "
                    f"width or spacing; spell them alike, or rename one if they are two {kind}s",
                )
        recoded.append(np.array([*map(by_value.get, values), ABSENT])[codes])
    return Labels.of(kind, labels), recoded


def repeats(keys: Ints) -> list[tuple[int, int]]:
    """The first row whose key stood before, with that earlier row; empty if there is none."""
    again = np.flatnonzero(pd.Index(keys).duplicated())[:1]
    return [(int(row), int(np.argmax(keys == keys[row]))) for row in again]


def _hashable(cell: Any) -> Any:
    if isinstance(cell, list | np.ndarray):
        return tuple(np.asarray(cell).tolist()) if np.ndim(cell) == 1 else str(cell)
    return cell if isinstance(cell, Hashable) else str(cell)
