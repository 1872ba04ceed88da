"""Between objects, and a JSON tree whose arrays are kept beside it.

Only the listed `Kind`s are written and read, so a file can never name code to run. An object that
occurs twice is written once, and is one object again when it is read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irl_opt.errors import InputError


@dataclass(frozen=True)
class Kind:
    """How the objects of exactly one class are stored. Its name and its fields' names never change.

    `fields` gives an object's fields, and `build` takes them as keywords.
    """

    name: str
    stands_for: type
    fields: Callable[[Any], Mapping[str, Any]]
    build: Callable[..., Any]


def kind(name: str, stands_for: type, names: str, build: Callable[..., Any] | None = None) -> Kind:
    """A kind whose fields are attributes. In `names`, "stored=attribute" renames one.

    Without `build`, the class's constructor takes the attributes as keywords.
    """
    attributes = {x.partition("=")[0]: x.rpartition("=")[2] for x in names.split()}

    def fields(value: Any) -> dict[str, Any]:
        return {field: attrgetter(attribute)(value) for field, attribute in attributes.items()}

    def construct(**stored: Any) -> Any:
        return stands_for(**{attributes[field]: value for field, value in stored.items()})

    return Kind(name, stands_for, fields, build or construct)


class Writer:
    """Turns one object into a tree, and collects its `arrays` under their paths in that tree."""

    def __init__(self, kinds: Iterable[Kind]) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._kinds = {x.stands_for: x for x in kinds}
        self._written: dict[int, tuple[str, Any]] = {}
        """The path of each object, and the object itself, so that no other can take its id."""

    def tree(self, value: Any, path: str = "") -> Any:
        """Plain JSON, or an `InputError` for a value that has no kind."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"type": "float", "text": str(value)}
        if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return [self.tree(item, f"{path}/{i}") for i, item in enumerate(value)]
        if id(value) in self._written:
            return {"type": "same", "as": self._written[id(value)][0]}
        self._written[id(value)] = path, value
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            self.arrays[path] = value
            return {"type": "array"}
        if (found := self._kinds.get(type(value))) is None:
            raise InputError(
                f"it holds {value!r:.80}, and an archive has no place for a {type(value).__name__}"
            )
        fields = found.fields(value).items()
        return {"type": found.name} | {x: self.tree(item, _below(path, x)) for x, item in fields}


class Reader:
    """The inverse of `Writer`. A tree that it did not write may raise any error."""

    def __init__(self, kinds: Iterable[Kind], arrays: Mapping[str, NDArray[Any]]) -> None:
        self._kinds, self._arrays = {x.name: x for x in kinds}, arrays
        self._read: dict[str, Any] = {}

    def value(self, tree: Any, path: str = "") -> Any:
        """The object at this path."""
        if isinstance(tree, list):
            return tuple(self.value(item, f"{path}/{i}") for i, item in enumerate(tree))
        if not isinstance(tree, dict):
            return tree
        if tree["type"] == "float":
            return float(tree["text"])
        if tree["type"] == "same":
            return self._read[tree["as"]]
        if tree["type"] == "array":
            self._read[path] = self._arrays[path]
        else:
            fields = {x: self.value(tree[x], _below(path, x)) for x in tree if x != "type"}
            self._read[path] = self._kinds[tree["type"]].build(**fields)
        return self._read[path]


def _below(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name
