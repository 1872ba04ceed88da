"""Labels, containers, matrices and tables."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.archive.tree import Kind, kind
from irl_opt.model.labels.links import LinkLabels
from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.parts import PartLabels, joined
from irl_opt.numerics.arrays import Sparse


def _as_text(name: str, stands_for: type, parse: Any) -> Kind:
    return Kind(name, stands_for, lambda x: {"text": str(x)}, lambda text: parse(text))


def _as_items(name: str, stands_for: type, items: Any = tuple) -> Kind:
    return Kind(name, stands_for, lambda x: {"items": items(x)}, lambda items: stands_for(items))


def _matrix(shape: tuple[int, int], data: Any, indices: Any, indptr: Any) -> Sparse:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()  # SciPy's compiled code trusts the indices.
    return matrix


def _link_labels(name: str, items: Any, levels: Any, codes: Any) -> Labels:
    labels = LinkLabels(items)
    labels.kind, labels._levels, labels._codes = name, levels, codes
    return labels


def _cells(column: Any) -> Any:
    """Numbers as an array, and anything else as a tuple."""
    values = np.asarray(column)
    return values if values.dtype.kind in "biuf" else tuple(column)


def _column(cells: Any, name: Any = None) -> Any:
    return pd.Index(
        list(cells) if isinstance(cells, tuple) else cells, name=name, tupleize_cols=False
    )


def _keys(index: Any) -> tuple[Any, ...]:
    """For each level: its name, its distinct values, and the position of each key among them."""
    levels = (index.get_level_values(i) for i in range(index.nlevels))
    coded = ((level.name, *level.factorize(use_na_sentinel=False)) for level in levels)
    return tuple((name, _cells(values), codes) for name, codes, values in coded)


def _index(keys: Any) -> Any:
    names, values, codes = zip(*keys, strict=True)
    if len(keys) == 1:
        return _column(values[0], names[0])[codes[0]]
    return pd.MultiIndex([_column(x) for x in values], codes, names=names)


def _table_fields(table: pd.DataFrame) -> dict[str, Any]:
    columns = tuple(_cells(column) for _, column in table.items())
    return {"keys": _keys(table.index), "names": tuple(table.columns), "columns": columns}


def _table(keys: Any, names: Any, columns: Any) -> pd.DataFrame:
    table = pd.DataFrame(dict(enumerate(map(_column, columns))))
    return table.set_axis(_index(keys)).set_axis(_column(names), axis=1)


KINDS = [
    _as_text("decimal", Decimal, Decimal),
    _as_text("date", date, date.fromisoformat),
    _as_text("time", time, time.fromisoformat),
    _as_text("datetime", datetime, datetime.fromisoformat),
    _as_text("timestamp", pd.Timestamp, pd.Timestamp),
    _as_text("duration", pd.Timedelta, pd.Timedelta),
    kind("timedelta", timedelta, "days seconds microseconds"),
    kind("interval", pd.Interval, "left right closed"),
    kind("period", pd.Period, "ordinal freq=freqstr", pd.Period),
    kind("slice", slice, "start stop step", lambda start, stop, step: slice(start, stop, step)),
    _as_items("list", list),
    _as_items("set", frozenset),
    _as_items("mapping", dict, lambda x: tuple(x.items())),
    kind("sparse", sparse.csr_array, "shape data indices indptr", _matrix),
    Kind(
        "labels",
        Labels,
        lambda x: {"name": x.kind, "items": tuple(x)},
        lambda name, items: Labels.distinct(name, items),
    ),
    kind("labels with parts", PartLabels, "levels codes", joined),
    Kind(
        "link labels",
        LinkLabels,
        lambda x: {"name": x.kind, "items": tuple(x), "levels": x.levels, "codes": x.codes},
        _link_labels,
    ),
    Kind(
        "series",
        pd.Series,
        lambda x: {"keys": _keys(x.index), "name": x.name, "values": _cells(x)},
        lambda keys, name, values: pd.Series(_column(values).array, _index(keys), name=name),
    ),
    Kind("table", pd.DataFrame, _table_fields, _table),
]
