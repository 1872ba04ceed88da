"""States with named parts, such as (age, school), held as one column of codes for each part."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.names import ABSENT, Labels, listing
from irl_opt.numerics.arrays import Ints

STEP = "step"
"""The part that `unroll` adds, and that a log's steps supply."""
NEXT = "next_"
"""Before a part's name, it names that part of the next state."""
_RESERVED = ("action", "probability", "reward")


class CodedLabels(Labels):
    """Labels that a table shows in several columns."""

    _levels: tuple[Labels, ...]
    _codes: tuple[Ints, ...]

    @property
    def levels(self) -> tuple[Labels, ...]:
        """The values that each part can take."""
        return self._levels

    @property
    def codes(self) -> tuple[Ints, ...]:
        """For each part, the position of each label's value in `levels`."""
        return self._codes


class PartLabels(CodedLabels):
    """Labels that are tuples with named parts. Each part is looked up like a plain label."""

    def find(self, label: Any) -> int | None:
        """The position of a tuple, of its text, or of its parts joined by commas; or None."""
        if isinstance(label, str):
            if label.startswith("(") and label in self._by_text:
                return self._by_text[label]
            label = [part.strip() for part in label.split(",")]
        if not isinstance(label, tuple | list | np.ndarray) or len(label) != len(self.levels):
            return None
        spelled = []
        for level, part in zip(self.levels, label, strict=True):
            if (at := level.find(part)) is None:
                return None
            spelled.append(level[at])
        return self._by_value.get(tuple(spelled))

    def unknown(self, label: Any, where: str) -> InputError:
        """The error for a label that is not among these. It names the part that is at fault."""
        if isinstance(label, tuple) and len(label) == len(self.levels):
            for level, part in zip(self.levels, label, strict=True):
                if level.find(part) is None:
                    return level.unknown(part, where)
        return InputError(
            f"{where} names the unknown state {label!r}; the model's states are "
            f"({', '.join(self.parts)}), such as {self[0]!r}"
        )


def joined(levels: Sequence[Labels], codes: Sequence[Ints]) -> Labels:
    """States from the values of their parts, each named by its `kind`, and distinct rows of codes.

    A single part gives plain labels.
    """
    names = [level.kind for level in levels]
    if len(levels) == 1:
        return Labels.distinct(names[0], levels[0].pick(codes[0]))
    for name in names:
        if sum(_folded(name) == _folded(other) for other in names) > 1:
            raise InputError(f"the states would have two parts called {name!r}; rename one")
        if name in _RESERVED or name.removeprefix(NEXT) in set(names) - {name}:
            raise InputError(f"{name!r} is a column of our tables, so call that part otherwise")
    columns = (
        np.fromiter(level, object, len(level))[own].tolist()
        for level, own in zip(levels, codes, strict=True)
    )
    result = PartLabels(zip(*columns, strict=True))
    result.kind, result._levels, result._codes = "state", tuple(levels), tuple(codes)
    return result


def as_states(labels: Iterable[Any] | None, size: int) -> Labels:
    """Check a user's states. A MultiIndex whose levels all have names gives states with parts."""
    if isinstance(labels, Labels) and labels.kind == "state" and len(labels) == size:
        return labels
    checked = Labels.of("state", labels, size)
    if not isinstance(labels, pd.MultiIndex) or labels.nlevels == 1 or None in labels.names:
        return checked
    levels, codes = [], []
    for name, column in zip(labels.names, zip(*checked, strict=True), strict=True):
        levels.append(Labels.of(str(name), dict.fromkeys(column)))
        codes.append(levels[-1].positions(column, "states"))
    return joined(levels, codes)


def numbered(columns: Sequence[Ints], *, sort: bool = False) -> tuple[Ints, Ints]:
    """A number for each row of codes, the same for equal rows, and the first row with each number.

    The numbers rise as the rows first appear or, with `sort`, in the order of their codes.
    """
    numbers: Ints = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        width = int(column.max(initial=0)) + 2
        if (int(numbers.max(initial=0)) + 2) * width >= 2**63:
            numbers = pd.factorize(numbers, sort=sort)[0]
        numbers = numbers * width + column + 1
    numbers = pd.factorize(numbers, sort=sort)[0]
    firsts = np.empty(numbers.max(initial=-1) + 1, np.intp)
    firsts[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return numbers, firsts


def lookup(known: Sequence[Ints], asked: Sequence[Ints]) -> Ints:
    """For each row of the columns `asked`, the first equal row of `known`, or ABSENT."""
    numbers, firsts = numbered([np.r_[x, y] for x, y in zip(known, asked, strict=True)])
    found = firsts[numbers[len(known[0]) :]]
    return np.where(found < len(known[0]), found, ABSENT)


def project(states: Labels, parts: Sequence[str]) -> tuple[Labels, Ints]:
    """The states with only these parts, as they first appear, and where each state is in them."""
    levels, codes = zip(*map(states.part, parts), strict=True)
    numbers, firsts = numbered(codes)
    return joined(levels, [own[firsts] for own in codes]), numbers


def prefixed(first: Labels, blocks: Sequence[Labels]) -> Labels:
    """The states of each block in turn, with the block's value of `first` as a new first part."""
    levels, codes = [first], [np.repeat(np.arange(len(first)), [len(x) for x in blocks])]
    for name in blocks[0].parts:
        own = [block.part(name) for block in blocks]
        level, positions = union([values for values, _ in own])
        levels.append(level)
        codes.append(np.concatenate([at[x] for at, (_, x) in zip(positions, own, strict=True)]))
    return joined(levels, codes)


def union(lists: Sequence[Labels]) -> tuple[Labels, list[Ints]]:
    """All the labels as they first appear, and where those of each list stand among them."""
    result = lists[0]
    positions: list[Ints] = []
    for labels in lists:
        if labels is result or labels == result:
            positions.append(np.arange(len(labels)))
            continue
        found = result.locate(labels)
        if (new := np.flatnonzero(found == ABSENT)).size:
            found[new] = len(result) + np.arange(len(new))
            result = Labels.distinct(result.kind, (*result, *labels.pick(new)))
        if len(set(found)) < len(found):
            raise InputError(f"the models spell the {result.kind} {listing(labels)} differently")
        positions.append(found)
    return result, positions


def part_called(name: Hashable, parts: Iterable[str]) -> str | None:
    """The part with this name, whatever its letter case and spacing."""
    return next((part for part in parts if _folded(part) == _folded(name)), None)


def parts_meant(names: Sequence[Hashable], parts: Sequence[str], added: int) -> list[str] | None:
    """The part that each column stands for, or None if that is not clear.

    Columns are matched by name first. The other columns take the remaining parts in order. If they
    are too few, the first parts go without a column, provided that they are `added` ones.
    """
    found = [part_called(name, parts) for name in names]
    free = [part for part in parts if part not in found]
    spare = len(free) - found.count(None)
    if None in found and (spare < 0 or not set(free[:spare]) <= set(parts[:added])):
        return None
    rest = iter(free[spare:])
    result = [part or next(rest) for part in found]
    return result if len(set(result)) == len(result) else None


def _folded(name: Hashable) -> str:
    return re.sub(r"[ _-]", "", str(name).casefold())
