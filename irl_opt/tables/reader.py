"""The one reader of tables: a file of any known suffix or a DataFrame, to columns by role."""

import json
import os
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import ZipFile

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.parts import NEXT
from irl_opt.numerics.arrays import Ints
from irl_opt.runtime.files import PathLike
from irl_opt.tables import originals, stata, tntp
from irl_opt.tables.column import Column
from irl_opt.tables.delimited import decoded, text_columns
from irl_opt.tables.header import Schema, names_things, part_role
from irl_opt.tables.workbook import sheet_columns

Source: TypeAlias = PathLike | pd.DataFrame

_TEXT, _WORKBOOKS = (".csv", ".tsv", ".txt", ".tab", ".dat", ".tntp"), (".xlsx", ".xlsm")
_SUFFIXES = (*_TEXT, *_WORKBOOKS, ".parquet", ".dta", ".jsonl")
_UNPACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstandard"}


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table, without empty ones and repeats of the header.

    `columns` holds those that have a role, and `rest` the others. In a TNTP file, the nodes up to
    `last_zone` are zones.
    """

    name: str
    columns: dict[str, Column]
    rest: list[Column]
    last_zone: int = 0

    @property
    def by_link(self) -> bool:
        """Whether the column of states is that of the links' ids."""
        return LINK in self.columns and self.columns[LINK].title == self.columns["state"].title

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
        table = _frame_table(source, f"the {schema.kind} DataFrame", 0)
    elif isinstance(source, str | os.PathLike):
        table = _file_table(Path(source), schema)
    else:
        given = type(source).__name__
        raise InputError(f"the {schema.kind} table must be a path or a DataFrame, not a {given}")
    name, columns = table.name, table.rest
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
    by_role = {role: columns[i] for role, i in roles.items()}
    by_role = {role: _labelled(role, by_role) for role in roles}
    return replace(table, columns=by_role, rest=[stata.as_numbers(columns[i]) for i in rest])


def _labelled(role: str, columns: dict[str, Column]) -> Column:
    if not names_things(role):
        return stata.as_numbers(columns[role])
    twin = role.removeprefix(NEXT) if role.startswith(NEXT) else NEXT + role
    return stata.as_names(columns[role], columns.get(twin))


def _file_table(path: Path, schema: Schema) -> Table:
    """All the columns, with no roles yet."""
    name = path.name.lower()
    packed = next((x for x in (*_UNPACKERS, ".zip") if name.endswith(x)), "")
    suffix = Path(name.removesuffix(packed)).suffix or ".csv"  # A pipe has no suffix.
    if (suffix := ".parquet" if path.is_dir() else suffix) not in _SUFFIXES:
        raise InputError(f"cannot read {path}: its name must end in one of {', '.join(_SUFFIXES)}")
    if schema.kind != "reward":  # A reward is an earlier result, which a new one may replace.
        originals.note(path, schema.kind)
    try:
        if path.is_dir():
            return _frame_table(_parquet(_parts(path)), str(path), 1)
        return _parsed(_content(path, packed), suffix, path, schema)
    except (InputError, MemoryError):
        raise
    except ImportError:
        package = "pyarrow" if suffix == ".parquet" else "zstandard"
        raise InputError(f"reading {path} needs a package: pip install {package}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # A damaged file can raise anything in these libraries.
        raise InputError(f"cannot read {path} as {suffix}{packed}: {error}") from None


def _content(path: Path, packed: str) -> bytes:
    if packed != ".zip":
        with import_module(_UNPACKERS.get(packed, "io")).open(path, "rb") as file:
            return bytes(file.read())
    with ZipFile(path) as archive:
        names = [x for x in archive.namelist() if not re.search(r"/$|^__MACOSX/", x)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files; unpack it and name the table")
        return archive.read(names[0])


def _parsed(content: bytes, suffix: str, path: Path, schema: Schema) -> Table:
    if suffix in _WORKBOOKS:
        name, columns = sheet_columns(path, BytesIO(content), schema)
        return Table(name, {}, columns)
    if suffix == ".parquet":
        return _frame_table(_parquet(BytesIO(content)), str(path), 1)
    if suffix == ".dta":
        frame, labels = stata.read_stata(BytesIO(content))
        named = zip(_frame_table(frame, str(path), 1).rest, labels, strict=True)
        return Table(str(path), {}, [replace(x, value_labels=own) for x, own in named])
    if suffix == ".jsonl":
        # read_json takes text for dates, and the keyword that stops it is deprecated.
        frame = pd.DataFrame(_objects(decoded(path, content)), dtype=object)
        return _frame_table(frame.apply(_typed), str(path), 1)
    if tntp.END in (text := decoded(path, content)):  # Older ones were published as .txt.
        columns, first_through = tntp.tntp_columns(path, text)
        return Table(str(path), {}, columns, first_through - 1)
    return Table(str(path), {}, text_columns(path, text, schema))


def _parquet(source: Any) -> pd.DataFrame:
    """With nullable types, as a float would change a long integer beside a null."""
    return pd.read_parquet(source, dtype_backend="numpy_nullable")


def _parts(folder: Path) -> list[str]:
    """A folder's Parquet files with part 9 before part 10, which is the order of their rows."""
    files = [x.relative_to(folder) for x in folder.rglob("*.parq*") if x.is_file()]
    names = [str(x) for x in files if not any(y.startswith((".", "_")) for y in x.parts)]
    if not names:
        raise InputError(f"cannot read {folder}: it is a folder, and holds no .parquet file")
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [str(folder.absolute() / name) for name in names]


def _objects(content: str) -> Iterator[dict[str, object]]:
    if content.lstrip().startswith("["):
        raise ValueError("it holds a JSON array; write one object on each line, without brackets")
    for line, text in enumerate(content.split("\n"), 1):
        try:
            yield from [json.loads(text)] if text.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line} is not JSON: {error.msg}") from None


def _typed(cells: Any) -> Any:
    """Integers beside a null stay Python's own, which are exact."""
    whole = pd.api.types.infer_dtype(cells) == "integer" and cells.isna().any()
    return cells if whole else cells.infer_objects()


def _frame_table(frame: pd.DataFrame, name: str, first: int) -> Table:
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    line = np.arange(len(frame)) + first
    columns = [Column(title, x.array, line, f"{name}, row") for title, x in frame.items()]
    return Table(name, {}, columns)


def _rows_of(columns: list[Column], value: Callable[[Column], Hashable]) -> Ints:
    """The rows in which each column holds its `value`."""
    rows = np.flatnonzero(columns[0].holds(value(columns[0])))
    for column in columns[1:]:
        rows = rows[column.select(rows).holds(value(column))]
    return rows
