"""The user's names for states, actions and weights, and alignment by them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.numerics.arrays import Floats, Ints, floats

ABSENT = -1
"""The code of a label that is not known, or not given."""


class Labels(tuple[Hashable, ...]):
    """Distinct labels in array order. A label is also found by its text, so "3" finds 3.

    Where nothing is spelled exactly so, "3.0" finds 3 too, and 3 finds "3.0".
    """

    kind: str

    @classmethod
    def distinct(cls, kind: str, labels: Iterable[Hashable]) -> Labels:
        """Labels that are known to be distinct, without the cost of checking them."""
        result = cls(labels)
        result.kind = kind
        return result

    @classmethod
    def of(cls, kind: str, labels: Iterable[Any] | None, size: int | None = None) -> Labels:
        """Check a user's labels. Without any, the positions are the labels."""
        if labels is None:
            return cls.distinct(kind, range(size or 0))
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise InputError(f"the {kind} labels must be a list, not {labels!r}")
        result = cls.distinct(kind, map(_plain, labels))
        if size is not None and len(result) != size:
            raise InputError(f"there are {size} {kind}s but {len(result)} {kind} labels")
        if len(result._by_text) < len(result):
            twice = next(x for i, x in enumerate(result) if result._by_text[str(x)] != i)
            raise InputError(f"the {kind} label {twice!r} is used twice")
        return result

    @cached_property
    def _by_value(self) -> dict[Hashable, int]:
        return dict(zip(self, range(len(self)), strict=True))

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return dict(zip(map(str, self), range(len(self)), strict=True))

    @cached_property
    def _by_texts(self) -> dict[tuple[str, ...], int]:
        return {tuple(map(str, x)): at for at, x in enumerate(self) if isinstance(x, tuple)}

    @cached_property
    def _by_number(self) -> dict[str, int]:
        return {without_decimals(text): at for text, at in self._by_text.items()}

    def find(self, label: Any) -> int | None:
        """The position of `label`, or None."""
        label = _plain(label)
        found = self._by_value.get(label) if isinstance(label, Hashable) else None
        if found is None:
            found = self._by_text.get(str(label))
        if found is None and isinstance(label, tuple):
            return self._by_texts.get(tuple(map(str, label)))
        return self._by_number.get(without_decimals(str(label))) if found is None else found

    def locate(self, labels: Iterable[Any]) -> Ints:
        """The position of each label, or ABSENT."""
        return np.array([ABSENT if at is None else at for at in map(self.find, labels)], np.intp)

    def is_one(self, given: Any) -> bool:
        """Whether it is a single label, known or not, and no collection of them."""
        if isinstance(given, tuple):
            return self.find(given) is not None
        return isinstance(given, str) or not np.iterable(given)

    def position(self, label: Any, where: str) -> int:
        """The position of `label`. `where` says who named it, for the error."""
        found = self.find(label)
        if found is None:
            raise self.unknown(label, where)
        return found

    def unknown(self, label: Any, where: str) -> InputError:
        """The error for a label that is not among these, with the nearest one that is."""
        text = str(label)
        alike = [known for known in self._by_text if known.casefold() == text.casefold()]
        alike = alike or get_close_matches(text, list(self._by_text)[:5000], n=1)
        hint = f"did you mean {alike[0]!r}?" if alike else f"known: {listing(self)}"
        return InputError(f"{where} names the unknown {self.kind} {_plain(label)!r}; {hint}")

    def positions(self, labels: Iterable[Any], where: str, *, distinct: bool = False) -> Ints:
        """The position of each label."""
        found = np.fromiter((self.position(label, where) for label in labels), np.intp)
        if distinct and (repeats := np.flatnonzero(np.bincount(found) > 1)).size:
            raise InputError(f"{where} names the {self.kind} {self[repeats[0]]!r} twice")
        return found

    def vector(self, values: Any, what: str, *, missing: float | None = None) -> Floats:
        """One finite number per label, from an array or, by label, from a mapping or Series."""
        if is_labelled(values):
            keys, numbers = split(values)
            at = self.positions(keys, what, distinct=True)
            if missing is None and len(at) < len(self):
                absent = self[np.setdiff1d(np.arange(len(self)), at)[0]]
                raise InputError(f"{what} has no value for the {self.kind} {absent!r}")
            given = floats(numbers, what)
            if given.ndim != 1:
                raise InputError(f"{what} needs a single number for each {self.kind}")
            result = np.full(len(self), missing or 0.0)
            result[at] = given
        else:
            result = floats(values, what)
        if result.shape != (len(self),):
            raise InputError(
                f"{what} needs one value for each of {len(self)} {self.kind}s, "
                f"but has shape {result.shape}"
            )
        if (wrong := ~np.isfinite(result) & (result != missing)).any():
            i = wrong.argmax()
            raise InputError(f"{what} is {result[i]} for the {self.kind} {self[i]!r}")
        return result

    def pick(self, positions: Iterable[Any]) -> tuple[Hashable, ...]:
        """The labels at `positions`."""
        return tuple(self[i] for i in positions)

    @property
    def levels(self) -> tuple[Labels, ...]:
        """The values of each part of the labels. Plain labels have one part, named by `kind`."""
        return (self,)

    @property
    def codes(self) -> tuple[Ints, ...]:
        """For each part, the position of each label's value among its `levels`."""
        return (np.arange(len(self)),)

    @property
    def parts(self) -> tuple[str, ...]:
        """The name of each part."""
        return tuple(level.kind for level in self.levels)

    def part(self, name: str) -> tuple[Labels, Ints]:
        """The values of one part, and the position of each label's among them."""
        at = self.parts.index(name)
        return self.levels[at], self.codes[at]

    def columns(self, positions: Ints, prefix: str = "") -> dict[str, pd.Index[Any]]:
        """The labels at `positions`, as a table's column for each part."""
        parts = zip(self.levels, self.codes, strict=True)
        return {prefix + level.kind: level.pandas[codes[positions]] for level, codes in parts}

    @cached_property
    def pandas(self) -> pd.Index[Any]:
        """The labels as a flat index."""
        index: pd.Index[Any] = pd.Index(list(self), name=self.kind, tupleize_cols=False)
        return index


def index_of(columns: Mapping[str, Any]) -> pd.Index[Any]:
    """An index with a level for each of these columns."""
    levels = [pd.Index(x, name=name, tupleize_cols=False) for name, x in columns.items()]
    if len(levels) == 1:
        return cast("pd.Index[Any]", levels[0])
    if not any(x.dtype == object and tuple in map(type, x.unique()) for x in levels):
        return pd.MultiIndex.from_arrays(levels)
    # That would sort each level, and tuples beside other labels have no order.
    coded: list[Any] = [level.factorize() for level in levels]
    codes, labels = zip(*coded, strict=True)
    return pd.MultiIndex(labels, codes, names=list(columns))


def is_labelled(values: Any) -> bool:
    """Whether `values` is aligned by label and not by position."""
    return isinstance(values, Mapping | pd.Series)


def split(values: Any) -> tuple[list[Any], list[Any]]:
    """The keys and the values of a mapping or Series."""
    return list(values.keys()), list(values.values() if isinstance(values, Mapping) else values)


def listing(labels: Iterable[Any], most: int = 6) -> str:
    """The first few labels, for a message."""
    items = list(labels)
    text = ", ".join(repr(label) for label in items[:most])
    return text if len(items) <= most else f"{text} and {len(items) - most:,} more"


def without_decimals(text: str) -> str:
    """7 for 7.0, as programs write a whole number that they held as a float."""
    return re.sub(r"\A([+-]?\d+)\.0+\Z", r"\1", text) if "." in text else text


def _plain(label: Any) -> Any:
    if isinstance(label, list | np.ndarray):
        return tuple(map(_plain, label))
    return label.item() if isinstance(label, np.generic) else label
