"""One column of a user's table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irl_opt.errors import InputError
from irl_opt.model.labels.names import Labels
from irl_opt.model.logs.log import ABSENT
from irl_opt.numerics.arrays import Ints, Mask
from irl_opt.tables.text import tidy, unguarded

Row: TypeAlias = int | np.integer[Any]


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as they were read, with what a message needs to point at one.

    Attributes
    ----------
    cells
        An array of pandas or NumPy.
    source
        What `line` counts, such as "policy.csv, line".
    separator
        That of the text file, if the cells come from one.
    faults
        By line, what is wrong with a cell for which a spreadsheet has no value.
    blank
        What a message calls a cell with no value.
    value_labels
        Stata's names for the numbers in the cells.
    """

    title: Hashable
    cells: Any
    line: Ints
    source: str
    separator: str | None = None
    faults: Mapping[int, str] = field(default_factory=dict)
    blank: str = "empty"
    value_labels: Mapping[int, str] = field(default_factory=dict)

    def select(self, rows: Mask | Ints | slice) -> Column:
        """The same column with only these rows."""
        return replace(self, cells=self.cells[rows], line=self.line[rows])

    def in_order(self, order: Ints) -> Column:
        """All rows in this order. If they stand so already, what is known of the column is kept."""
        return self if (order[1:] > order[:-1]).all() else self.select(order)

    def place(self, row: Row) -> str:
        """The source and the line of a row, for a message."""
        return f"{self.source} {self.line[row]}"

    def where(self, row: Row) -> str:
        """The source, the line and the column of a cell, for a message."""
        return f"{self.place(row)}, column {self.title!r}"

    def error(self, row: Row, problem: str) -> InputError:
        """An error that names the file, the line, the column and the value."""
        codes, values = self.coded
        if codes[row] == ABSENT:
            return InputError(f"{self.where(row)} is {self.blank}")
        problem = self.faults.get(self.line[row], problem)
        return InputError(f"{self.where(row)}: {values[codes[row]]!r} {problem}")

    def refuse(self, rows: Mask, problem: str) -> None:
        """Raise the error of the first of `rows`, if there is one."""
        if rows.any():
            raise self.error(rows.argmax(), problem)

    @cached_property
    def distinct(self) -> tuple[Ints, Column]:
        """Each row's position among the distinct cells, and the first row that holds each."""
        try:
            cells = pd.Series(self.cells, dtype=self.cells.dtype, copy=False)
            # Text has no missing cells, and the search for them takes as long as the rest.
            codes = pd.factorize(cells, use_na_sentinel=bool(self.separator))[0]
        except TypeError:  # Lists and arrays cannot be hashed.
            codes = pd.factorize(np.array([str(_label(x)) for x in self.cells], dtype=object))[0]
        # Codes count up as cells first appear.
        return codes, self.select(np.diff(np.maximum.accumulate(codes), prepend=-1) > 0)

    def values(self) -> list[Any]:
        """The cells as Python values: text is tidied, and an empty cell is ""."""
        cells = self.cells.tolist()
        if self.separator:
            return [unguarded(tidy(text)) for text in cells]
        missing = np.asarray(pd.isna(self.cells))
        # pandas turns whole numbers into floats to make room for a missing one.
        padded = self.cells.dtype.kind == "f" and missing.any()
        if padded and all(x.is_integer() for x in self.cells[~missing].tolist()):
            cells = [0 if gone else int(x) for x, gone in zip(cells, missing, strict=True)]
        return ["" if gone else _label(x) for x, gone in zip(cells, missing, strict=True)]

    @cached_property
    def coded(self) -> tuple[Ints, list[Any]]:
        """Each row's position among the distinct values, or ABSENT, and those values in order."""
        codes, distinct = self.distinct
        values = distinct.values()
        position = {value: i for i, value in enumerate(x for x in dict.fromkeys(values) if x != "")}
        return recode(codes, [position.get(value, ABSENT) for value in values]), list(position)

    def labels(self) -> NDArray[np.object_]:
        """The `values` as an array."""
        codes, values = self.coded
        return np.fromiter((*values, ""), object, len(values) + 1)[codes]

    def holds(self, value: Hashable) -> Mask:
        """Which rows hold `value`, which is "" for an empty cell."""
        codes, values = self.coded
        return np.array([x == value for x in (*values, "")]).take(codes)

    def filled(self) -> Column:
        """This column, which must have no empty cell."""
        self.refuse(self.holds(""), "is empty")
        return self

    def find(self, known: Labels) -> Ints:
        """The position of each cell among the labels of an MDP, or ABSENT."""
        codes, values = self.coded
        found = [known.find(value) for value in values]
        # The MDP's labels may come from Python, where nothing has tidied them.
        tidied = {tidy(str(label)): at for at, label in enumerate(known)} if None in found else {}
        pairs = zip(values, found, strict=True)
        return recode(codes, [tidied.get(str(x), ABSENT) if at is None else at for x, at in pairs])

    def positions(self, known: Labels) -> Ints:
        """Like `find`, but every cell must name a label."""
        found = self.filled().find(known)
        if (rows := np.flatnonzero(found == ABSENT)).size:
            raise known.unknown(self.select(rows).values()[0], self.where(rows[0]))
        return found


def recode(codes: Ints, new: Any) -> Ints:
    """new[codes], in which ABSENT stays."""
    return np.append(np.asarray(new, np.intp), ABSENT).take(codes)


def first_repeat(keys: Ints) -> tuple[int, int] | None:
    """The first row whose key stood before, with that earlier row."""
    again = np.flatnonzero(pd.Index(keys).duplicated())
    return (int(again[0]), int(np.argmax(keys == keys[again[0]]))) if again.size else None


def _label(cell: Any) -> Any:
    if isinstance(cell, str):
        return tidy(cell)
    if isinstance(cell, list | np.ndarray):
        return tuple(map(_label, cell))
    if isinstance(cell, np.generic):
        return cell.item()
    return cell if isinstance(cell, Hashable) else str(cell)
