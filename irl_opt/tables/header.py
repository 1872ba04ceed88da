"""Which row of a table is its header, and which column is which."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import listing
from irl_opt.model.labels.parts import NEXT
from irl_opt.tables.text import heading

ColumnNames: TypeAlias = Hashable | list[Hashable]
"""The name of a column or, for states with parts, a list with one for each."""

SEARCHED = 50
"""The header is among this many rows at the top."""

_NODES, _LINKS = ("nodes", "node_sequence", "path", "route"), ("links", "link_sequence", "edges")
SEQUENCES = (*_NODES, *_LINKS)
"""The usual names of a column that holds a whole trip in each cell."""

# The names by which each column is found if none has the role's own, the first choice first.
NAMES = {
    "state": ("observation", "obs", "from_state", "states", "observations"),
    "action": ("decision", "actions", "acts"),
    "next_state": ("next_observation", "next_obs", "to_state", "next_states", "next_observations"),
    "probability": ("prob",),
    "episode": ("episode_id", "trajectory", "trajectory_id", "trip", "trip_id"),
    "step": ("timestep", "t", "period", "date", "timestamp", "time", "month"),
    "terminated": ("is_terminal", "terminal", "terminals", "termination", "terminations"),
    "truncated": ("truncation", "truncations", "timeout", "timeouts"),
    "done": ("dones", "is_done"),
    "count": ("frequency", "freq"),
    LINK: ("edge_id", "key"),
    "directed": ("oneway",),
}
_IN_TRIPS = {"state": ("node", "node_id", *_NODES), LINK: ("link", "edge", *_LINKS)}
"""Further names, which hold only in a log."""
_ENDS = {"init_node": "term_node", "from_node_id": "to_node_id", "from": "to", "u": "v"}
"""The nodes of a link in TNTP, in GMNS, and in OSMnx's undirected and directed graphs."""
_KEYWORDS = {"count": "weight", LINK: "link"}
"""Where a role's keyword is not its own usual name."""
NOTES = re.compile(r"(note|comment|remark|description)s?")
_WITH_PARTS = ("state", "next_state")
UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True, eq=False)
class SharedNames:
    """A command's names for one role in all its tables. Each table takes those that it has.

    Attributes
    ----------
    names
        Each is a column, or several with commas between them.
    seen
        Collects the headings that had the role, so that the command can refuse an unused name.
    parts
        For a log, the parts that the command adds to the model's states.
    """

    names: Sequence[str]
    seen: set[str] = field(default_factory=set)
    parts: tuple[str, ...] = ()

    def among(self, headings: Collection[str]) -> list[str]:
        """The names that these headings have."""
        names = [x for name in self.names for x in pieces(name, headings)]
        return list({heading(x): x for x in names if heading(x) in headings}.values())


def pieces(name: str, headings: Collection[str]) -> list[str]:
    """The columns that an option's value names. A comma may be part of a heading."""
    return [name] if heading(name) in headings else [x.strip() for x in name.split(",")]


def names_things(role: str) -> bool:
    """Whether the column of this role holds labels, and not numbers."""
    return role.split()[0] in (*_WITH_PARTS, "action", "episode", "context", "destination", LINK)


def part_role(role: str, from_last: int) -> str:
    """The role of one of several columns of states, or of next states, counted from the last."""
    return f"{role} {from_last}" if from_last else role


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table, by the role that each plays.

    Attributes
    ----------
    given
        By role, the user's name for a column, which is then required; None for the usual names;
        False for no column; or `SharedNames`. States and next states may have a list of names.
    rest
        Whether the other columns are data too. A role then has no usual name but its own.
    parts
        Those of the model's states. A column with the name of one holds it.
    """

    kind: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    given: Mapping[str, ColumnNames]
    rest: bool = False
    parts: tuple[str, ...] = ()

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
        if "state 1" in named:  # A part of the state may count the steps as well.
            free |= at.keys() & {"step"}
        for role in self.required + self.optional:
            if role not in named and self.given.get(role) is not False:
                found[role] = next((at[name] for name in self._usual(role, free)), [])
        return {role: columns for role, columns in found.items() if columns}

    def _usual(self, role: str, headings: Collection[str]) -> list[str]:
        """The role's usual names that are among the headings."""
        names = [role, *(() if self.rest and role != LINK else NAMES.get(role, ()))]
        names += _IN_TRIPS.get(role, ()) if self.kind == "log" else ()
        return [name for name in map(heading, names) if name in headings]

    def _named(self, headings: Collection[str]) -> dict[str, Hashable]:
        """By role, the columns that the user or the model names."""
        # Beside a log, a model or features that are in our own names keep those.
        ours = self.kind != "log" and all(heading(role) in headings for role in self.required)
        chosen: dict[str, list[Hashable]] = {}
        for role, name in self.given.items():
            if isinstance(name, SharedNames):
                names = name.among(headings)
                if ours and heading(role) in headings and heading(role) not in map(heading, names):
                    names = [role]
                chosen[role] = list(names if role in _WITH_PARTS else names[:1])
            elif isinstance(name, list) and (role not in _WITH_PARTS or not name):
                raise InputError(f"{role}= must name one column, not {name!r}")
            elif name is not None and name is not False:
                chosen[role] = name if isinstance(name, list) else [name]
        states, ahead = (chosen.pop(role, []) for role in _WITH_PARTS)
        free = set(headings) - {heading(x) for names in chosen.values() for x in names}
        if not states and not ahead and not self._usual("state", free):
            states, ahead = self._as_links(free, chosen)
        states = self._with_parts(states, set(headings) - set(map(heading, ahead)))[::-1]
        named = {part_role("state", i): name for i, name in enumerate(states)}
        following = self._following(states, ahead[::-1], headings)
        named |= {part_role("next_state", i): name for i, name in following.items()}
        return named | {role: names[0] for role, names in chosen.items() if names}

    def _as_links(
        self, headings: Collection[str], chosen: dict[str, list[Hashable]]
    ) -> tuple[list[Hashable], list[Hashable]]:
        """The columns of states and next states in a table whose rows are links.

        They are the links' nodes. Without those the link's id is the state, and joins `chosen`.
        """
        if LINK not in self.optional:
            return [], []
        for tail, head in _ENDS.items():
            if heading(tail) in headings and heading(head) in headings:
                return [tail], [] if self.given.get("next_state") is False else [head]
        if "next_state" in self.required or self.given.get(LINK) is False:
            return [], []
        chosen[LINK] = chosen.get(LINK) or [x for x in self._usual(LINK, headings) if x != "key"]
        return chosen[LINK][:1], []

    def _with_parts(self, states: list[Hashable], headings: Collection[str]) -> list[Hashable]:
        """The named columns of states, after those that have the names of other parts."""
        shared = self.given.get("state")
        added = shared.parts if isinstance(shared, SharedNames) else ()
        parts = (*added, "state") if added else self.parts
        if len(parts) < 2 or len(states) >= len(self.parts) > 0:
            return states
        free = set(headings) - set(map(heading, states))
        found: list[Hashable] = [x for x in parts if x != "state" and heading(x) in free]
        if not states and "state" in parts:
            return [*found, *self._usual("state", free)[:1]]
        return found + states

    def _following(
        self, states: list[Hashable], ahead: list[Hashable], headings: Collection[str]
    ) -> dict[int, Hashable]:
        """The column with the next value of each of `states` that has one. Both go last first."""
        if "next_state" not in self.required + self.optional:
            return {}
        if self.given.get("next_state") is False or (len(states) < 2 and len(self.parts) < 2):
            return dict(enumerate(ahead))
        found: dict[int, Hashable] = {}
        for i, state in enumerate(states):
            own = heading(state), heading(f"{NEXT}{state}")
            if matching := [name for name in ahead if heading(name) in own]:
                found[i] = matching[0]
        free = (i for i in count() if i not in found)
        found |= {next(free): name for name in ahead if name not in found.values()}
        for i, state in enumerate(states):
            # Only a table of transitions must say how every part changes.
            needed = self.kind == "transitions"
            if i not in found and (needed or heading(f"{NEXT}{state}") in headings):
                found[i] = f"{NEXT}{state}"
        return found

    def _missing(self, header: Sequence[Any], found: Collection[str]) -> dict[str, Hashable]:
        """The name of each needed column that is not among those found, by role."""
        named = self._named(set(map(heading, header)))
        return {x: named.get(x, x) for x in (*named, *self.required) if x not in found}

    def fit(self, row: Sequence[Any]) -> tuple[bool, int, int]:
        """How much a row looks like the header; more is better."""
        found = self.candidates(row)
        return not self._missing(row, found), len(found), len(row)

    def columns(self, header: Sequence[Any], name: str) -> dict[str, int]:
        """The column of each role, in the table called `name`."""
        found = self.candidates(header)
        if missing := self._missing(header, found):
            titles = listing((title for title in header if title != ""), most=12)
            role, wanted = next(iter(missing.items()))
            role = role.split()[0]
            key = _KEYWORDS.get(role, role)
            how = f"; name it with {key}= (--{key.replace('_', '-')})" if role in NAMES else ""
            if role == "state" and len(self.parts) > 1:
                how += f", or give it a column for each of {listing(self.parts)}"
            raise InputError(
                f"{name} has no column {wanted!r}, which the {self.kind} "
                f"table needs; {f'its columns are {titles}{how}' if titles else 'it is empty'}"
            )
        for role, columns in found.items():
            titles = listing(header[i] for i in columns)
            if len(columns) > 1:
                raise InputError(f"{name} has more than one {role} column: {titles}; rename one")
            if role.startswith("next_state") and role.removeprefix(NEXT) not in found:
                raise InputError(f"{name} has more columns of next states than of states")
            twins = [other for other in found if other != role and found[other] == columns]
            has_parts = "state 1" in found or len(self.parts) > 1
            by_link = {role, *twins} == {"state", LINK}
            if twins and not by_link and not (has_parts and _may_share(role, *twins)):
                raise InputError(f"{name} has one column, {titles}, for both {role} and {twins[0]}")
            if isinstance(shared := self.given.get(role.split()[0]), SharedNames):
                shared.seen.add(heading(header[columns[0]]))
        return {role: columns[0] for role, columns in found.items()}


def _may_share(*roles: str) -> bool:
    """A part of the state may also be its own next value, the step, the episode or a feature."""
    kinds = [role.split()[0] for role in roles]
    others = set(kinds) - {"state", "next_state", "step", "episode", "feature"}
    return kinds.count("state") == 1 and not others
