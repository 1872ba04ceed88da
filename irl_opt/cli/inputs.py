"""From a command's options to a model and an expert."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np

from irl_opt import examples
from irl_opt.algorithms.recover.paper import L1_SHARE, critical_l1, paper_problem
from irl_opt.cli import options
from irl_opt.errors import InputError
from irl_opt.examples import Example
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.model.route_choice import DESTINATION
from irl_opt.problem import Problem
from irl_opt.tables import read_features, read_log, read_mdp, read_network, read_policy
from irl_opt.tables.header import SharedNames, pieces
from irl_opt.tables.text import heading
from irl_opt.types import Discount, PolicyLike, StatesLike

T = TypeVar("T")
EXAMPLES: dict[str, Callable[[], Example]] = {
    "gridworld": examples.gridworld,
    "grid": examples.noisy_grid,
    "garnet": examples.garnet,
    "regions": examples.region_grid,
    "maintenance": examples.maintenance,
    "apprenticeship": examples.apprenticeship_grid,
}


@dataclass(frozen=True)
class Tables:
    """The options that say how to read a command's tables. See `options.grouped`.

    A column's name holds for each table that has it. Call `check_used` after the last is read.
    """

    state: options.StateColumn = None
    action: options.ActionColumn = None
    next_state: options.NextStateColumn = None
    probability: options.ProbabilityColumn = None
    terminal: options.Terminal = None
    horizon: options.Horizon = None
    context: options.Context = None
    destinations: options.Destinations = None
    link: options.LinkColumn = None
    directed: options.Directed = None
    zones: options.Zones = None

    @cached_property
    def _shared(self) -> dict[str, SharedNames]:
        roles = ("state", "action", "next_state", "probability", "link")
        return {role: SharedNames(getattr(self, role) or ()) for role in roles}

    def names(self, *roles: str) -> dict[str, Any]:
        """A reader's keywords for some roles."""
        return {role: self._shared[role] for role in roles}

    def mdp(self, path: Path, discount: Discount, start: "StatesLike | None" = None) -> MDP:
        """The model. `start` names states as its table has them, with no step or context."""
        self._models.append(path)
        if not self.destinations:
            stacking: dict[str, Any] = {"horizon": self.horizon, "context": self.context}
            names = stacking | self.names("state", "action", "next_state", "probability")
            return read_mdp(path, discount, start=start, terminal=self.terminal or None, **names)
        others = {"--terminal": self.terminal, "--horizon": self.horizon, "--context": self.context}
        for option, value in others.items():
            if value is not None and value != []:
                raise InputError(f"trips in a network end at --destinations, so leave out {option}")
        nodes = "all" if self.destinations == ["all"] else _nodes(self.destinations)
        names = self.names("state", "next_state", "link")
        names["directed"] = {"yes": True, "no": False}.get(self.directed or "", self.directed)
        if self.zones:
            names["zones"] = [] if self.zones == ["none"] else _nodes(self.zones)
        mdp = read_network(path, destinations=nodes, discount=discount, **names)
        if start is None:
            return mdp
        origins, node = mdp.states.part("state")
        chosen = np.isin(node, origins.positions(cast(list[str], start), "--start"))
        if not chosen.any():
            raise InputError("no route leads from --start to any of --destinations")
        return mdp.with_start(chosen / chosen.sum())

    @cached_property
    def _models(self) -> list[Path]:
        """The files that were read as models."""
        return []

    def discount(self, given: T | None) -> T | float | None:
        """The given discount, by default 1 where a horizon or a destination ends every episode."""
        episodes_end = self.horizon is not None or self.destinations
        return 1.0 if given is None and episodes_end else given

    def policy(self, path: Path, mdp: MDP) -> PolicyLike:
        return read_policy(path, mdp, **self.names(*self._shared))

    def features(self, path: Path | None, columns: list[str] | None, mdp: MDP) -> Any:
        if path is None and columns:
            raise InputError("--column chooses among the columns of --features, which is missing")
        names = self.names("state", "action", "next_state", "link")
        return path and read_features(path, mdp, columns=columns, **names)

    def check_used(self) -> None:
        """Refuse a column's name, or an option of the model's, that no table had a use for."""
        for role, shared in self._shared.items():
            for name in (x for text in shared.names for x in pieces(text, shared.seen)):
                if name != "none" and heading(name) not in shared.seen:
                    raise InputError(
                        f"--{role.replace('_', '-')} names the column {name!r}, but no table has "
                        "it, or the one that does has another for that purpose"
                    )
        for option in ("directed", "zones"):
            if getattr(self, option) and not self.destinations:
                raise InputError(f"--{option} is about a network, so give its --destinations too")
        for option in ("terminal", "horizon", "context", "destinations"):
            if getattr(self, option) not in (None, []) and not self._models:
                raise InputError(f"--{option} shapes the model of --transitions, which is missing")


@dataclass(frozen=True)
class LogTables(Tables):
    """`Tables` for a command that also reads a log."""

    episode: options.EpisodeColumn = None
    step: options.StepColumn = None
    terminated: options.TerminatedColumn = None
    truncated: options.TruncatedColumn = None
    weight: options.WeightColumn = None
    every: options.Every = None

    def check_no_log(self) -> None:
        """Refuse the options that are about a log, where there is none."""
        for name in ("episode", "step", "terminated", "truncated", "every", "weight"):
            if getattr(self, name) is not None:
                raise InputError(f"--{name} is about --log, which is missing")

    def log(self, path: Path) -> Log:
        length: float | str | None = self.every
        with suppress(ValueError):
            length = self.every and float(self.every)
        names = self.names("state", "action", "next_state", "link")
        added = [DESTINATION] if self.destinations else filter(None, [self.context])
        names["state"] = replace(names["state"], parts=tuple(added))
        own = "episode", "step", "terminated", "truncated", "weight"
        names |= {role: getattr(self, role) for role in own}
        absent = {role: False for role in names if getattr(self, role) in ("none", ["none"])}
        return read_log(path, every=length, **names | absent)


def _nodes(texts: list[str]) -> Iterator[str | int]:
    """The nodes of lists such as `a,b` or `1-387`."""
    for name in (name.strip() for text in texts for name in text.split(",")):
        span = re.fullmatch(r"(\d+) *(?:-|\.\.) *(\d+)", name)
        yield from range(int(span[1]), int(span[2]) + 1) if span else [name]


@dataclass(frozen=True)
class Sources:
    """The options that give a model, a policy and features. See `options.grouped`."""

    transitions: options.Transitions = None
    policy: options.Policy = None
    discount: options.Discount = None
    features: options.Features = None
    column: options.FeatureColumns = None
    example: options.ExampleName = None

    @property
    def files(self) -> list[Path | None]:
        """The files that are read."""
        return [self.transitions, self.policy, self.features]

    def load(self, tables: Tables) -> Example:
        """`read`, for a command that has no other table."""
        inputs = self.read(tables)
        tables.check_used()
        return inputs

    def read(self, tables: Tables, start: "StatesLike | None" = None) -> Example:
        """A built-in example, or the user's tables in the same shape."""
        if self.example is not None:
            inputs = self._built_in(self.example)
            return inputs if start is None else replace(inputs, mdp=inputs.mdp.with_start(start))
        discount = tables.discount(self.discount)
        if self.transitions is None or self.policy is None or discount is None:
            needed = {"transitions": self.transitions, "policy": self.policy, "discount": discount}
            missing = ", ".join(f"--{option}" for option, value in needed.items() if value is None)
            raise InputError(f"missing {missing}; or try --example gridworld")
        mdp = tables.mdp(self.transitions, discount, start)
        policy = tables.policy(self.policy, mdp)
        return Example(mdp, policy, tables.features(self.features, self.column, mdp))

    def _built_in(self, name: str) -> Example:
        for option in ("transitions", "policy", "discount", "features", "column"):
            if getattr(self, option) is not None:
                raise InputError(f"an example brings its own model, so leave out --{option}")
        if name not in EXAMPLES:
            raise InputError(f"unknown example {name!r}; choose from {', '.join(EXAMPLES)}")
        return EXAMPLES[name]()


def choose(text: str, known: Mapping[str, T], kind: str) -> dict[str, T]:
    """The entries that "all", "none" or a list with commas names."""
    names = [name.strip() for name in text.lower().split(",")]
    if names in (["all"], ["none"]):
        return dict(known) if names == ["all"] else {}
    for name in names:
        if name not in known:
            raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return {name: known[name] for name in names}


def parse_l1(text: str) -> float | Literal["auto"]:
    if text.strip().lower() == "auto":
        return "auto"
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--l1 must be a number such as 0.5, or auto, not {text!r}") from None


def declare(inputs: Example, l1: str, r_max: float) -> Problem:
    """The paper's LP, with features scaled as in `recover`, so that options mean the same."""
    problem = Problem(inputs.mdp, inputs.policy, features=inputs.features)
    weight, scale = parse_l1(l1), problem.feature_sizes
    if weight == "auto":
        weight = L1_SHARE * critical_l1(problem, scale=scale)
    return paper_problem(problem, weight, r_max, scale)
