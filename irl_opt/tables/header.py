"""Which row of a table is its header, and which column is which."""

from collections.abc import Hashable, Mapping, Sequence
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
}


@dataclass(frozen=True)
class Layout:
    """The columns of one kind of table, by the role that each plays."""

    kind: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: Mapping[str, Hashable] = field(default_factory=dict)
    """The user's own names for some roles. Those columns are required."""
    rest: bool = False
    """Whether the other columns are data too. A role is then found by its own name alone."""

    def candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """For each role that the header has, the columns that answer to its name."""
        keys = [heading(title) for title in header]
        found = {
            role: [i for i, title in enumerate(header) if title == name]
            or [i for i, key in enumerate(keys) if key == heading(name)]
            for role, name in self.named.items()
        }
        taken = {i for columns in found.values() for i in columns}
        for role in (role for role in self.required + self.optional if role not in found):
            names = map(heading, (role,) if self.rest else NAMES.get(role, (role,)))
            free = [
                [i for i, key in enumerate(keys) if key == name and i not in taken]
                for name in names
            ]
            found[role] = next(filter(None, free), [])
        return {role: columns for role, columns in found.items() if columns}

    def missing(self, header: Sequence[Any]) -> list[str]:
        """The required roles that the header lacks."""
        found = self.candidates(header)
        return [role for role in (*self.required, *self.named) if role not in found]

    def fit(self, row: Sequence[Any]) -> tuple[bool, int, int]:
        """How much a row looks like the header; more is better."""
        return not self.missing(row), len(self.candidates(row)), len(row)

    def columns(self, header: Sequence[Any], name: str) -> dict[str, int]:
        """The column of each role, in the table called `name`."""
        for role in self.missing(header)[:1]:
            titles = listing((title for title in header if title != ""), most=12)
            raise InputError(
                f"{name} has no column {self.named.get(role, role)!r}, which the {self.kind} "
                f"table needs; {f'its columns are {titles}' if titles else 'it is empty'}"
            )
        found = self.candidates(header)
        for role, columns in found.items():
            if len(columns) > 1:
                raise InputError(
                    f"{name} has more than one {role} column: "
                    f"{listing(header[i] for i in columns)}; rename all but one"
                )
        return {role: columns[0] for role, columns in found.items()}
