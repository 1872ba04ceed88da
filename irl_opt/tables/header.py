"""Which row of a table is its header, and which column is which."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from irl_opt.errors import InputError
from irl_opt.model.labels import listing
from irl_opt.tables.text import heading

SEARCHED = 50
"""The header is among this many rows at the top."""

# The names by which each column is found if none has the role's own, the first choice first.
NAMES = {
    "state": ("observation", "obs", "from_state", "states", "observations"),
    "action": ("decision", "actions"),
    "next_state": ("next_observation", "next_obs", "to_state", "next_states", "next_observations"),
    "probability": ("prob",),
    "episode": ("episode_id", "trajectory", "trajectory_id"),
    "step": ("timestep", "t", "period", "date", "timestamp", "time", "month"),
    "terminated": ("is_terminal", "terminal", "terminals", "termination", "terminations"),
    "truncated": ("truncation", "truncations", "timeout", "timeouts"),
    "done": ("dones", "is_done"),
}
NOTES = re.compile(r"(note|comment|remark|description)s?")
UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True, eq=False)
class SharedNames:
    """A command's names for one role in all its tables. Each table takes the first that it has.

    `seen` collects the headings that had the role, so that the command can refuse an unused name.
    """

    names: Sequence[str]
    seen: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table, by the role that each plays.

    Attributes
    ----------
    given
        By role, the user's name for a column, which is then required; None for the usual names;
        False for no column; or `SharedNames`.
    rest
        Whether the other columns are data too. A role then has no usual name but its own.
    """

    kind: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    given: Mapping[str, Hashable]
    rest: bool = False

    def candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """For each role that the header has, the columns that answer to its name."""
        at: dict[str, list[int]] = {}
        for i, title in enumerate(header):
            at.setdefault(heading(title), []).append(i)
        named = self._named(at)
        found = {role: at.get(heading(name), []) for role, name in named.items()}
        for role, columns in found.items():  # Of `x` and `X`, the one that is spelled as named.
            found[role] = [i for i in columns if header[i] == named[role]] or columns
        free = at.keys() - map(heading, named.values())
        for role in self.required + self.optional:
            if role not in named and self.given.get(role) is not False:
                usual = map(heading, (role, *(() if self.rest else NAMES.get(role, ()))))
                found[role] = next((at[name] for name in usual if name in free), [])
        return {role: columns for role, columns in found.items() if columns}

    def _named(self, headings: Collection[str]) -> dict[str, Hashable]:
        # Beside a log, a model or features that are in our own names keep those.
        ours = self.kind != "log" and all(heading(role) in headings for role in self.required)
        named = {}
        for role, name in self.given.items():
            if isinstance(name, SharedNames):
                choices = (role, *name.names) if ours else name.names
                name = next((choice for choice in choices if heading(choice) in headings), None)
            if name is not None and name is not False:
                named[role] = name
        return named

    def missing(self, found: Collection[str]) -> list[str]:
        """The required roles that are not among those found."""
        return [role for role in (*self._named(()), *self.required) if role not in found]

    def fit(self, row: Sequence[Any]) -> tuple[bool, int, int]:
        """How much a row looks like the header; more is better."""
        found = self.candidates(row)
        return not self.missing(found), len(found), len(row)

    def columns(self, header: Sequence[Any], name: str) -> dict[str, int]:
        """The column of each role, in the table called `name`."""
        found = self.candidates(header)
        if missing := self.missing(found):
            role, titles = missing[0], listing((title for title in header if title != ""), most=12)
            how = f"; name it with {role}= (--{role.replace('_', '-')})" if role in NAMES else ""
            raise InputError(
                f"{name} has no column {self._named(()).get(role, role)!r}, which the {self.kind} "
                f"table needs; {f'its columns are {titles}{how}' if titles else 'it is empty'}"
            )
        for role, columns in found.items():
            titles = listing(header[i] for i in columns)
            if len(columns) > 1:
                raise InputError(f"{name} has more than one {role} column: {titles}; rename one")
            if twins := [other for other in found if other != role and found[other] == columns]:
                raise InputError(f"{name} has one column, {titles}, for both {role} and {twins[0]}")
            if isinstance(shared := self.given.get(role), SharedNames):
                shared.seen.add(heading(header[columns[0]]))
        return {role: columns[0] for role, columns in found.items()}
