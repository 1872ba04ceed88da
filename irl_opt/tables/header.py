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

# The names by which each column is found, the first choice first.
NAMES = {
    "state": ("state", "observation", "obs", "from_state"),
    "action": ("action", "decision"),
    "next_state": ("next_state", "next_observation", "next_obs", "to_state"),
    "probability": ("probability", "prob"),
    "episode": ("episode", "episode_id", "trajectory", "trajectory_id"),
    "step": ("step", "timestep", "t", "period", "date", "timestamp", "time", "month"),
    "terminated": ("terminated", "is_terminal", "terminal"),
}
NOTES = re.compile(r"(note|comment|remark|description)s?")
UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table, by the role that each plays."""

    kind: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: Mapping[str, Hashable] = field(default_factory=dict)
    """The user's own names for some roles. Those columns are required."""
    rest: bool = False
    """Whether the other columns are data too. A role is then found by its own name alone."""
    sought: tuple[str, ...] = ()
    """Roles that may go by an unusual name. Without one of them, the other columns are kept."""

    def others(self, roles: Mapping[str, int], width: int) -> list[int]:
        """The columns that have no role and are read all the same."""
        kept = self.rest or any(role not in roles for role in self.sought)
        return [i for i in range(width) if kept and i not in roles.values()]

    def candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """For each role that the header has, the columns that answer to its name."""
        by_heading: dict[str, list[int]] = {}
        for i, title in enumerate(header):
            by_heading.setdefault(heading(title), []).append(i)
        found = {
            role: [i for i in by_heading.get(heading(name), []) if header[i] == name]
            or by_heading.get(heading(name), [])
            for role, name in self.named.items()
        }
        taken = {heading(name) for name in self.named.values()}
        for role in (role for role in self.required + self.optional if role not in found):
            names = map(heading, (role,) if self.rest else NAMES.get(role, (role,)))
            found[role] = next(
                (by_heading[x] for x in names if x in by_heading and x not in taken), []
            )
        return {role: columns for role, columns in found.items() if columns}

    def missing(self, found: Collection[str]) -> list[str]:
        """The required roles that are not among those found."""
        return [role for role in (*self.required, *self.named) if role not in found]

    def fit(self, row: Sequence[Any]) -> tuple[bool, int, int]:
        """How much a row looks like the header; more is better."""
        found = self.candidates(row)
        return not self.missing(found), len(found), len(row)

    def columns(self, header: Sequence[Any], name: str) -> dict[str, int]:
        """The column of each role, in the table called `name`."""
        found = self.candidates(header)
        for role in self.missing(found)[:1]:
            titles = listing((title for title in header if title != ""), most=12)
            raise InputError(
                f"{name} has no column {self.named.get(role, role)!r}, which the {self.kind} "
                f"table needs; {f'its columns are {titles}' if titles else 'it is empty'}"
            )
        for role, columns in found.items():
            if len(columns) > 1:
                raise InputError(
                    f"{name} has more than one {role} column: "
                    f"{listing(header[i] for i in columns)}; rename all but one"
                )
            if twins := [other for other in found if other != role and found[other] == columns]:
                raise InputError(
                    f"{name} has one column, {header[columns[0]]!r}, for both {role} and {twins[0]}"
                )
        return {role: columns[0] for role, columns in found.items()}
