"""The states, actions or episodes that some columns name, with near twins refused."""

import re
from collections import Counter
from collections.abc import Hashable
from decimal import Decimal

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.names import ABSENT, Labels, without_decimals
from irl_opt.model.labels.parts import joined, numbered
from irl_opt.numerics.arrays import Ints, Mask
from irl_opt.tables.column import Column, recode
from irl_opt.tables.text import likeness

_NO_DIGIT = re.compile(r"(?![-+.]\d)\D")
_NUMBER = re.compile(r"[+-]?(\d+|\d*\.\d+)(e[+-]\d{1,3})?")
_MISSING = {"na", "n/a", "nan", "null", "<na>", ""}  # A point is like an empty text.
_AS_DIGITS = str.maketrans("OoIl", "0011")


def labels_of(kind: str, *columns: Column) -> tuple[Labels, list[Ints]]:
    """The labels in some columns, and each column's codes.

    If the first column holds only numbers, they stand in numeric order, before any words.
    False stands before true, and other labels as they first appear.
    """
    for column in columns:
        _check_exact(column)
    if len(columns) == 2:
        _check_spelling(*columns)
    firsts: dict[str, tuple[Hashable, Column]] = {}
    keys = [[likeness(str(value)) for value in column.coded[1]] for column in columns]
    for column, own in zip(columns, keys, strict=True):
        for value, key in zip(column.coded[1], own, strict=True):
            twin, other = firsts.setdefault(key, (value, column))
            if str(twin) != str(value):  # 3 and "3" are one label.
                raise column.error(
                    column.holds(value).argmax(),
                    f"differs from the {kind} {twin!r} ({other.place(other.holds(twin).argmax())}) "
                    "only in letter case, width, spacing, hidden characters or a final period; "
                    f"spell them alike, or rename one if they are two {kind}s",
                )
    order = list(firsts)
    words = [key for key in order if not _NUMBER.fullmatch(key)]
    if 0 < len(words) < len(order) and {*words} <= _MISSING:
        value, column = firsts[words[0]]
        column.refuse(column.holds(value), f"is no numbered {kind}; mend it, or empty the cell")
    if missing := sorted(_MISSING.intersection(words).difference(keys[0])):
        value, column = firsts[missing[0]]
        problem = f"looks like a missing value; mend it, or rename it if it is a {kind}"
        column.refuse(column.holds(value), problem)
    if {*words}.isdisjoint(keys[0]):
        worded = set(words)
        order.sort(key=lambda key: Decimal("inf" if key in worded else key))
    elif {*order} == {"true", "false"}:
        order.sort()
    position = {key: i for i, key in enumerate(order)}
    codes = [recode(x.coded[0], [*map(position.get, keys[i])]) for i, x in enumerate(columns)]
    return Labels.distinct(kind, (firsts[key][0] for key in order)), codes


def states_of(here: list[Column], there: list[Column | None]) -> tuple[Labels, Ints, Ints]:
    """The states that a column for each part names, and each row's state and next state.

    A part whose column in `there` is None, or is its own, stays as it is. The next state is ABSENT
    where the others are empty. States with parts are sorted by the labels of each part in turn.
    """
    levels, now, then, changing = [], [], [], []
    for own, ahead in zip(here, there, strict=True):
        stays = ahead is None or ahead.title == own.title
        columns = [own.filled()] if ahead is None or stays else [own.filled(), ahead]
        level, codes = labels_of(str(own.title) if len(here) > 1 else "state", *columns)
        levels.append(level)
        now.append(codes[0])
        then.append(codes[-1])
        changing += [(columns[1], codes[1])] if len(columns) > 1 else []
    stated = np.zeros(len(now[0]), bool)
    for _, own_codes in changing:
        stated |= own_codes != ABSENT
    for column, own_codes in changing:
        column.refuse(stated & (own_codes == ABSENT), "is empty")
    if len(here) == 1:
        return levels[0], now[0], np.where(stated, then[0], ABSENT)
    both = [np.r_[x, y[stated]] for x, y in zip(now, then, strict=True)]
    numbers, firsts = numbered(both, sort=True)
    reached = np.full(len(stated), ABSENT)
    reached[stated] = numbers[len(stated) :]
    return joined(levels, [x[firsts] for x in both]), numbers[: len(stated)], reached


def _check_exact(column: Column) -> None:
    """Refuse long integers that pandas made floats of, to make room for a missing one."""
    if column.cells.dtype.kind == "f" and (cells := column.distinct[1]).holds("").any():
        values = pd.Series(cells.cells).to_numpy(float, na_value=0)
        problem = "was held as a float, which drops digits; give the column the type Int64, or text"
        cells.refuse(np.abs(values) > 2**53, problem)


def check_codes(here: Column, there: Column, advice: str) -> None:
    """Refuse names in one column and only numbers in the other, as if one lacked its labels."""
    cells = [x.coded[1] for x in (here, there)]
    kinds = [{_NUMBER.fullmatch(str(value)) is None for value in x} for x in cells]
    if min(map(len, cells)) > 1 and kinds in ([{True}, {False}], [{False}, {True}]):
        raise InputError(
            f"{there.where(0)}: no next state is a state of column {here.title!r}, and only one of "
            f"the two holds numbers; give both the codes, or both their labels. {advice}"
        )


def _check_spelling(here: Column, there: Column) -> None:
    """Refuse 007 or 7.0 in one column for 7 in the other: all would become new states."""
    known, reached = (set(map(str, column.coded[1])) for column in (here, there))
    bare = {x: re.sub(r"\A0+(?=\d+\Z)", "", without_decimals(x)) for x in known | reached}
    spellings = {bare[text]: text for text in sorted(known - reached)}
    for value in there.coded[1]:
        if str(value) not in known and (twin := spellings.get(bare[str(value)])):
            problem = f"is spelled {twin!r} in column {here.title!r}; spell both columns alike"
            there.refuse(there.holds(value), problem)


def check_typos(there: Column, states: Labels, acting: Mask, ending: Mask, advice: str) -> None:
    """Refuse a next state that is `ending` for want of rows, and one slip from an `acting` one."""
    ends, others = (states.pick(np.flatnonzero(mask)) for mask in (ending, acting))
    numbers = {_NO_DIGIT.sub("", str(end)) for end in ends}  # Other digits are no typo.
    words = [text for text in map(str, others) if _NO_DIGIT.sub("", text) in numbers]
    slips = {word: _shortened(word) for word in words if sum(map(str.isalpha, word)) > 2}
    counts = Counter(slip for own in slips.values() for slip in own)
    # Where most states are a letter apart, as boards or rooms A to F are, one more is no surprise.
    codes = 2 * sum(any(counts[x] > 1 for x in own) for own in slips.values()) > len(slips)
    meant = {slip: word for word, own in slips.items() for slip in own}
    alike = {str(other).translate(_AS_DIGITS): str(other) for other in others}
    for end in map(str, ends):
        if twin := alike.get(end.translate(_AS_DIGITS)):  # The letter O for a zero.
            there.refuse(
                there.find(states) == states.find(end),
                f"has no rows; did you mean {twin!r}? {advice}",
            )
        for word in (meant[slip] for slip in _shortened(end) if slip in meant):
            if not (codes and len(word) == len(end)):
                problem = f"has no rows; did you mean {word!r}? {advice}"
                there.refuse(there.find(states) == states.find(end), problem)


def check_actions(taken: Column, actions: Labels, origin: Ints, choice: Ints) -> None:
    """Refuse an action of one state that is a slip from one which most states have."""
    pairs = np.unique(origin * len(actions) + choice)
    sizes = np.bincount(pairs % len(actions))
    for common in np.flatnonzero(sizes >= max(len(np.unique(origin)) / 2, 2)):
        word = str(actions[common])
        slips = set(_shortened(word)) if sum(map(str.isalpha, word)) > 2 else set()
        for rare in np.flatnonzero(sizes == 1):
            text = str(actions[rare])
            # East and west share a slip, and a last letter may tell to_a from to_b.
            named_apart = text[0] != word[0] or re.fullmatch(r".*[\W_].", text)
            if not named_apart and not slips.isdisjoint(_shortened(text)):
                problem = (
                    f"is an action of this state alone; did you mean {word!r}? If not, rename it"
                )
                taken.refuse((choice == rare) & ~np.isin(origin, origin[choice == common]), problem)


def _shortened(label: str) -> list[str]:
    """The label, and the label without each character that is no part of a number.

    Two labels share one of these if a letter was dropped, added, changed or moved.
    """
    text = label.casefold()
    shorter = (text[: found.start()] + text[found.end() :] for found in _NO_DIGIT.finditer(text))
    return sorted({text, *shorter})
