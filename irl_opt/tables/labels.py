"""The states, actions or episodes that some columns name, with near twins refused."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.arrays import Ints
from irl_opt.model.labels import Labels
from irl_opt.tables.column import Column, recode
from irl_opt.tables.text import is_plain, likeness


def labels_of(kind: str, *columns: Column) -> tuple[Labels, list[Ints]]:
    """The labels in some columns, in order of first appearance, and each column's codes."""
    if len(columns) == 1 and is_plain(list(map(str, columns[0].coded[1]))):
        codes, values = columns[0].coded
        if len(set(map(type, values))) == 1:
            return Labels.distinct(kind, values), [codes]
    if len(columns) == 2:
        _check_spelling(*columns)
    values = list(dict.fromkeys(chain.from_iterable(column.coded[1] for column in columns)))
    texts = list(map(str, values))
    codes = pd.factorize(np.array(list(map(likeness, texts)), dtype=object))[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    for i in np.flatnonzero(firsts[codes] != np.arange(len(codes))):
        if texts[i] != texts[twin := firsts[codes[i]]]:  # 3 and "3" are one label.
            (column, row), (other, earlier) = (_first(columns, values[j]) for j in (i, twin))
            raise column.error(
                row,
                f"differs from the {kind} {values[twin]!r} ({other.place(earlier)}) only in letter "
                f"case, width, spacing, hidden characters or a final period; spell them alike, or "
                f"rename one if they are two {kind}s",
            )
    position = dict(zip(values, codes.tolist(), strict=True))
    recoded = [recode(c.coded[0], [position[x] for x in c.coded[1]]) for c in columns]
    return Labels.distinct(kind, [values[i] for i in firsts.tolist()]), recoded


def _check_spelling(here: Column, there: Column) -> None:
    """Refuse whole numbers that a program respelled in one column: all would become new states."""
    if set(there.coded[1]) <= set(here.coded[1]):
        return
    known, reached = (set(map(str, column.coded[1])) for column in (here, there))
    spellings = {_bare(text): text for text in sorted(known - reached)}
    for code, value in enumerate(there.coded[1]):
        if str(value) not in known and (twin := spellings.get(_bare(str(value)))):
            raise there.error(
                there.first(code),
                f"is spelled {twin!r} in column {here.title!r}; spell both columns alike",
            )


def _bare(text: str) -> str:
    """7 for 007 and for 7.0."""
    return re.sub(r"\A0*(-?\d+?)(?:\.0+)?\Z", r"\1", text)


def _first(columns: Sequence[Column], value: Any) -> tuple[Column, int]:
    column = next(column for column in columns if value in column.coded[1])
    return column, column.first(column.coded[1].index(value))
