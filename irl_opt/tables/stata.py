"""Stata's files, whose numbers may have value labels."""

from collections import Counter
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from irl_opt.tables.column import Column
from irl_opt.tables.numbers import readings
from irl_opt.tables.text import likeness


def read_stata(file: BinaryIO) -> tuple[pd.DataFrame, list[dict[int, str]]]:
    """The table with its numbers, and the value labels of each column."""
    reader: Any
    with pd.read_stata(file, convert_categoricals=False, iterator=True) as reader:
        frame, sets = reader.read(), reader.value_labels()
        # pandas has no public way to say which column uses which set of labels.
        labels = [sets.get(name, {}) for name in reader._lbllist]
    # A missing number that was turned into text is a point.
    return frame.mask(frame.isin(["."])), [{int(k): x for k, x in y.items()} for y in labels]


def as_names(column: Column, twin: Column | None) -> Column:
    """A column of states or the like, with its labels in place of its codes.

    A state and its next state, the `twin`, share their labels unless those contradict each other.
    Codes with the same label stay apart, as "other (8)" and "other (9)".
    """
    names, more = dict(column.value_labels), twin.value_labels if twin else {}
    if all(names.get(code, name) == name for code, name in more.items()):
        names |= more
    uses = Counter(map(likeness, names.values()))
    return _with(
        column, {k: x if uses[likeness(x)] == 1 else f"{x} ({k})" for k, x in names.items()}
    )


def as_numbers(column: Column) -> Column:
    """Any other column. It keeps its codes, unless all are labelled as numbers, or yes and no."""
    labelled = _with(column, dict(column.value_labels))
    if labelled is column or not set(column.coded[1]) <= set(column.value_labels):
        return column
    return column if np.isnan(readings(labelled)[0]).any() else labelled


def _with(column: Column, names: dict[int, str]) -> Column:
    if not names:
        return column
    codes, values = column.coded
    cells = [names.get(x, int(x) if float(x).is_integer() else x) for x in values]
    return replace(column, cells=np.array([*cells, None], object)[codes])
