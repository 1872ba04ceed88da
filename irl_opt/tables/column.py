"""One column of a user's table."""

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
from irl_opt.tables.text import is_plain, tidy, unguarded

Row: TypeAlias = int | np.integer[Any]


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as they were read, with what a message needs to point at one."""

    title: Hashable
    cells: Any
    """An array of pandas or NumPy. From a text file, bytes and integers stand for text."""
    line: Ints
    source: str
    """What `line` counts, such as "policy.csv, line"."""
    separator: str | None = None
    """That of the text file, if the cells come from one."""

    def select(self, rows: Mask | Ints | slice) -> Column:
        return replace(self, cells=self.cells[rows], line=self.line[rows])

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

    @property
    def whole(self) -> bool:
        """Whether all cells are integers, which need no tidying."""
        return bool(self.cells.dtype.name == "int64")

    @cached_property
    def distinct(self) -> tuple[Ints, Column]:
        """Each row's position among the distinct cells, and the first row that holds each."""
        if self.cells.dtype.kind == "S":
            codes = _byte_codes(self.cells)
        elif self.whole:
            codes = pd.factorize(np.asarray(self.cells), size_hint=1024)[0]
        else:
            try:
                cells = pd.Series(self.cells, copy=False)  # pandas 2 warns of a bare array.
                codes = pd.factorize(cells, use_na_sentinel=False)[0]
            except TypeError:  # Lists and arrays cannot be hashed.
                codes = pd.factorize(np.array([str(x) for x in self.cells], dtype=object))[0]
        if not len(codes):
            return codes, self
        # Codes rise in order of first appearance, so the rows after the last new one add nothing.
        highest = np.maximum.accumulate(codes[: codes.argmax() + 1])
        return codes, self.select(np.searchsorted(highest, np.arange(highest[-1] + 1)))

    def values(self) -> list[Any]:
        """The cells as Python values: text is tidied, and an empty cell is ""."""
        if self.whole:
            return list(map(str if self.separator else int, np.asarray(self.cells).tolist()))
        cells = self.cells.tolist()
        if self.separator:
            texts = list(map(bytes.decode, cells)) if self.cells.dtype.kind == "S" else cells
            return texts if is_plain(texts) else [unguarded(tidy(text)) for text in texts]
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
        if self.whole:
            return codes, values
        merged = dict.fromkeys(values)
        merged.pop("", None)
        if len(merged) < len(values):
            position = {value: code for code, value in enumerate(merged)}
            codes = recode(codes, [position.get(value, ABSENT) for value in values])
        return codes, list(merged)

    def holds(self, value: Hashable) -> Mask:
        """Which rows hold `value`, which is "" for an empty cell."""
        codes, values = self.coded
        if value == "":
            return np.asarray(codes == ABSENT)
        return np.asarray(codes == (values.index(value) if value in values else len(values)))

    def filled(self) -> Column:
        """This column, which must have no empty cell."""
        for row in np.flatnonzero(self.holds(""))[:1]:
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
        return recode(codes, found)


def recode(codes: Ints, new: Any) -> Ints:
    """new[codes], in which ABSENT stays."""
    table = np.append(np.asarray(new, np.intp), ABSENT)
    return codes if (table[:-1] == np.arange(len(new))).all() else table.take(codes)


def repeats(keys: Ints) -> list[tuple[int, int]]:
    """The first row whose key stood before, with that earlier row; empty if there is none."""
    again = np.flatnonzero(pd.Index(keys).duplicated())[:1]
    return [(int(row), int(np.argmax(keys == keys[row]))) for row in again]


def _byte_codes(cells: Any) -> Ints:
    """Factorise bytes eight at a time, as integers, so that no row becomes a Python object."""
    words = np.ascontiguousarray(cells).view(np.uint64).reshape(len(cells), cells.itemsize // 8).T
    codes: Ints = pd.factorize(words[0], size_hint=1024)[0]
    for word in (word for word in words[1:] if word.any()):
        more, seen = pd.factorize(word, size_hint=1024)
        codes = pd.factorize(codes * len(seen) + more, size_hint=1024)[0]
    return codes


def _label(cell: Any) -> Any:
    if isinstance(cell, str):
        return tidy(cell)
    if isinstance(cell, list | np.ndarray):
        return tuple(map(_label, cell))
    if isinstance(cell, np.generic):
        return cell.item()
    return cell if isinstance(cell, Hashable) else str(cell)
