"""The one reader of tables: a file of any known suffix or a DataFrame, to columns by role."""

import json
import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Ints
from irl_opt.runtime.files import PathLike
from irl_opt.tables import originals
from irl_opt.tables.column import Column
from irl_opt.tables.delimited import text_columns
from irl_opt.tables.header import Schema, part_role
from irl_opt.tables.workbook import sheet_columns

Source: TypeAlias = PathLike | pd.DataFrame

_TEXT, _WORKBOOKS = (".csv", ".tsv", ".txt", ".tab", ".dat"), (".xlsx", ".xlsm")
_FRAMES: dict[str, Callable[..., pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".dta": pd.read_stata,
    # read_json takes text for dates, and the keyword that stops it is deprecated.
    ".jsonl": lambda file: pd.DataFrame(_objects(file)),
}


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table, without empty ones and repeats of the header.

    `columns` holds those that have a role, and `rest` the others.
    """

    name: str
    columns: dict[str, Column]
    rest: list[Column]

    @property
    def states(self) -> list[Column]:
        """The column of states, or one for each of their parts."""
        return [self.columns[part_role("state", i)] for i in self._from_last]

    @property
    def next_states(self) -> list[Column | None]:
        """For each of `states`, the column of its next value, if it has one."""
        return [self.columns.get(part_role("next_state", i)) for i in self._from_last]

    @property
    def _from_last(self) -> range:
        return range(sum(role.split()[0] == "state" for role in self.columns))[::-1]


def read_table(source: Source, schema: Schema) -> Table:
    """The columns of `schema`."""
    if isinstance(source, pd.DataFrame):
        name, columns = _frame_columns(source, f"the {schema.kind} DataFrame", 0)
    elif isinstance(source, str | os.PathLike):
        name, columns = _file_columns(Path(source), schema)
    else:
        given = type(source).__name__
        raise InputError(f"the {schema.kind} table must be a path or a DataFrame, not a {given}")
    roles = schema.columns([column.title for column in columns], name)
    rest = [i for i in range(len(columns)) if i not in roles.values()]
    used = [columns[roles["state"]], *(columns[i] for r, i in roles.items() if r != "state")]
    for column in (columns[i] for role, i in roles.items() if not role.startswith("feature")):
        column.refuse(np.isin(column.line, list(column.faults)), "has no value")
    idle = _rows_of(used + [columns[i] for i in rest if schema.rest], lambda _: "")
    if len(used) > 1:  # Files that were joined end to end repeat their header.
        idle = np.append(idle, _rows_of(used, lambda column: column.title))
    if len(idle) == len(columns[0].line):
        raise InputError(f"{name} has a header but no rows")
    kept = np.delete(np.arange(len(columns[0].line)), idle)
    columns = [column.select(kept) for column in columns] if len(idle) else columns
    return Table(name, {role: columns[i] for role, i in roles.items()}, [columns[i] for i in rest])


def _file_columns(path: Path, schema: Schema) -> tuple[str, list[Column]]:
    known = (*_TEXT, *_WORKBOOKS, *_FRAMES)
    if (suffix := path.suffix.lower() or ".csv") not in known:  # A pipe has no suffix.
        raise InputError(f"cannot read {path}: its name must end in one of {', '.join(known)}")
    if schema.kind != "reward":  # A reward is an earlier result, which a new one may replace.
        originals.note(path, schema.kind)
    try:
        if suffix not in _FRAMES:
            return (text_columns if suffix in _TEXT else sheet_columns)(path, schema)
        with path.open("rb") as file:
            return _frame_columns(_FRAMES[suffix](file), str(path), 1)
    except (InputError, MemoryError):
        raise
    except ImportError:
        raise InputError(f"reading {path} needs a package: pip install pyarrow") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # A damaged file can raise anything in these libraries.
        raise InputError(f"cannot read {path} as {suffix}: {error}") from None


def _objects(file: BinaryIO) -> Iterator[dict[str, object]]:
    for line, text in enumerate(file, 1):
        try:
            yield from [json.loads(text)] if text.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line} is not JSON: {error.msg}") from None


def _frame_columns(frame: pd.DataFrame, name: str, first: int) -> tuple[str, list[Column]]:
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    line = np.arange(len(frame)) + first
    return name, [Column(title, x.array, line, f"{name}, row") for title, x in frame.items()]


def _rows_of(columns: list[Column], value: Callable[[Column], Hashable]) -> Ints:
    """The rows in which each column holds its `value`."""
    rows = np.flatnonzero(columns[0].holds(value(columns[0])))
    for column in columns[1:]:
        rows = rows[column.select(rows).holds(value(column))]
    return rows
