"""From a command's options to a model and an expert."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from irl_opt import examples
from irl_opt.algorithms.paper import L1_SHARE, critical_l1, paper_problem
from irl_opt.builder.problem import Problem
from irl_opt.errors import InputError
from irl_opt.examples import Example
from irl_opt.model.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.tables import read_features, read_log, read_mdp, read_policy

T = TypeVar("T")
EXAMPLES: dict[str, Callable[[], Example]] = {
    "gridworld": examples.gridworld,
    "grid": examples.noisy_grid,
    "garnet": examples.garnet,
    "regions": examples.region_grid,
    "maintenance": examples.maintenance,
    "apprenticeship": examples.apprenticeship_grid,
}


def load(
    example: str | None,
    transitions: Path | None,
    policy: Path | None,
    features: Path | None,
    discount: float | None,
    columns: list[str] | None = None,
) -> Example:
    """A built-in example, or the user's tables in the same shape."""
    needed = {"--transitions": transitions, "--policy": policy, "--discount": discount}
    if example is not None:
        for option, value in {**needed, "--features": features, "--column": columns}.items():
            if value is not None:
                raise InputError(f"an example brings its own model, so leave out {option}")
        if example not in EXAMPLES:
            raise InputError(f"unknown example {example!r}; choose from {', '.join(EXAMPLES)}")
        return EXAMPLES[example]()
    if transitions is None or policy is None or discount is None:
        missing = ", ".join(option for option, value in needed.items() if value is None)
        raise InputError(f"missing {missing}; or try --example gridworld")
    mdp = read_mdp(transitions, discount)
    return Example(mdp, read_policy(policy, mdp), load_features(features, columns, mdp))


def load_features(path: Path | None, columns: list[str] | None, mdp: MDP) -> Any:
    if path is None and columns:
        raise InputError("--column chooses among the columns of --features, which is missing")
    return path and read_features(path, mdp, columns=columns)


def load_log(path: Path, every: str | None, **columns: str | None) -> Log:
    length: float | str | None = every
    with suppress(ValueError):
        length = every and float(every)
    names = {role: False if name == "none" else name for role, name in columns.items()}
    return read_log(path, every=length, **names)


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
