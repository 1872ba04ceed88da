"""From a command's options to a model and an expert."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from irl_opt import examples
from irl_opt.algorithms.paper import L1_SHARE, critical_l1, paper_problem
from irl_opt.cli import options
from irl_opt.errors import InputError
from irl_opt.examples import Example
from irl_opt.model.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.problem import Problem
from irl_opt.tables import read_features, read_log, read_mdp, read_policy
from irl_opt.tables.header import SharedNames
from irl_opt.tables.text import heading
from irl_opt.types import PolicyLike, StatesLike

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

    @cached_property
    def _shared(self) -> dict[str, SharedNames]:
        roles = ("state", "action", "next_state", "probability")
        return {role: SharedNames(getattr(self, role) or ()) for role in roles}

    def names(self, *roles: str) -> dict[str, Any]:
        """A reader's keywords for some roles."""
        return {role: self._shared[role] for role in roles}

    def mdp(self, path: Path, discount: float, start: "StatesLike | None" = None) -> MDP:
        names = self.names(*self._shared)
        return read_mdp(path, discount, start=start, terminal=self.terminal or None, **names)

    def policy(self, path: Path, mdp: MDP) -> PolicyLike:
        return read_policy(path, mdp, **self.names("state", "action", "probability"))

    def features(self, path: Path | None, columns: list[str] | None, mdp: MDP) -> Any:
        if path is None and columns:
            raise InputError("--column chooses among the columns of --features, which is missing")
        return path and read_features(path, mdp, columns=columns, **self.names("state", "action"))

    def check_used(self) -> None:
        """Refuse a column's name, or --terminal, that no table had a use for."""
        for role, shared in self._shared.items():
            for name in shared.names:
                if name != "none" and heading(name) not in shared.seen:
                    raise InputError(
                        f"--{role.replace('_', '-')} names the column {name!r}, but no table has "
                        "it, or the one that does has another for that purpose"
                    )
        if self.terminal and not self._shared["probability"].seen:
            raise InputError("--terminal names states of --transitions, which is missing")


@dataclass(frozen=True)
class LogTables(Tables):
    """`Tables` for a command that also reads a log."""

    episode: options.EpisodeColumn = None
    step: options.StepColumn = None
    terminated: options.TerminatedColumn = None
    truncated: options.TruncatedColumn = None
    every: options.Every = None

    def log(self, path: Path) -> Log:
        length: float | str | None = self.every
        with suppress(ValueError):
            length = self.every and float(self.every)
        names = self.names("state", "action", "next_state")
        names |= {x: getattr(self, x) for x in ("episode", "step", "terminated", "truncated")}
        absent = {role: False for role in names if getattr(self, role) in ("none", ["none"])}
        return read_log(path, every=length, **names | absent)


def load(
    example: str | None,
    transitions: Path | None,
    policy: Path | None,
    features: Path | None,
    discount: float | None,
    columns: list[str] | None,
    tables: Tables,
    *,
    last: bool = True,
) -> Example:
    """A built-in example, or the user's tables in the same shape.

    Unless these are the `last` tables, the caller must call `tables.check_used` after its own.
    """
    needed = {"--transitions": transitions, "--policy": policy, "--discount": discount}
    if example is not None:
        for option, value in {**needed, "--features": features, "--column": columns}.items():
            if value is not None:
                raise InputError(f"an example brings its own model, so leave out {option}")
        if example not in EXAMPLES:
            raise InputError(f"unknown example {example!r}; choose from {', '.join(EXAMPLES)}")
        inputs = EXAMPLES[example]()
    elif transitions is None or policy is None or discount is None:
        missing = ", ".join(option for option, value in needed.items() if value is None)
        raise InputError(f"missing {missing}; or try --example gridworld")
    else:
        mdp = tables.mdp(transitions, discount)
        inputs = Example(mdp, tables.policy(policy, mdp), tables.features(features, columns, mdp))
    if last:
        tables.check_used()
    return inputs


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


def declare(inputs: Example, l1: str, r_max: float, time_limit: float | None = None) -> Problem:
    """The paper's LP, with features scaled as in `recover`, so that options mean the same."""
    problem = Problem(inputs.mdp, inputs.policy, features=inputs.features)
    weight, scale = parse_l1(l1), problem.scope.sizes
    if weight == "auto":
        weight = L1_SHARE * critical_l1(problem, scale=scale, time_limit=time_limit)
    return paper_problem(problem, weight, r_max, scale)
