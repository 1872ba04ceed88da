"""Starting a command from a saved result, in place of the tables that gave it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NoReturn

import numpy as np
from typer import Option

from irl_opt.algorithms.fit.result import Fit
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.cli.inputs import Tables
from irl_opt.errors import InputError
from irl_opt.language.evidence import Evidence, as_evidence
from irl_opt.model.labels.names import ABSENT
from irl_opt.model.labels.parts import STEP
from irl_opt.model.mdp import MDP

Saved = Annotated[
    Path | None,
    Option(
        "--from",
        help="A result that --save wrote. It brings the model, the expert and the reward.",
    ),
]


def refuse_beside_saved(given: Mapping[str, Any]) -> None:
    """Refuse those of these options that are set, since the saved result has settled them."""
    for name in (name for name, value in given.items() if value):
        option = f"--{name.replace('_', '-')}"
        raise InputError(f"--from brings its own model and estimate, so leave out {option}")


def saved_evidence(result: Recovery | Fit) -> Evidence:
    """All the decisions that it was given, in the model in which its expert plans."""
    if isinstance(result, Recovery):
        return Evidence(result.mdp, result.counts)
    decisions = result.decisions
    given = decisions.counts() if decisions.log is None else decisions.log
    return as_evidence(result.mdp.with_discount(result.discount), given)


def starting_in(mdp: MDP, names: list[str]) -> MDP:
    """With a start in these states, which are named without a step, context or destination."""
    added = mdp.states.parts[: mdp.stacking.added]
    original, index = mdp.over(mdp.states.parts[len(added) :])
    chosen = np.isin(index, original.states.positions(names, "--start"))
    if STEP in added:
        chosen &= mdp.states.part(STEP)[1] == 0
    return mdp.with_start(chosen / chosen.sum())


def check_shaped_alike(saved: MDP, changed: MDP, tables: Tables) -> None:
    """Refuse a changed model that differs only since an option of the saved one was forgotten."""

    def refuse(fact: str, option: str) -> NoReturn:
        raise InputError(
            f"the saved model {fact}, and that of --new-transitions does not; give {option} again"
        )

    for part in saved.states.parts[: saved.stacking.added]:
        if part not in changed.states.parts:
            other = "--destinations" if saved.links else "--context"
            refuse(f"has a {part} in each state", "--horizon" if part == STEP else other)
    if saved.network and changed.network:
        if saved.network.zones.any() and not (tables.zones or changed.network.zones.any()):
            refuse("has zones", "--zones")
        if _has_two_way_links(saved) and not (tables.directed or _has_two_way_links(changed)):
            refuse("has two-way links", "--directed")
    elif not tables.terminal:
        before, after = (x.over(x.states.parts[x.stacking.added :])[0] for x in (saved, changed))
        ends = after.states.locate(before.terminal_states)
        if (going_on := ends[(ends != ABSENT) & ~after.terminal[ends]]).size:
            refuse(f"ends in {after.state(going_on[0])}", "--terminal")


def _has_two_way_links(mdp: MDP) -> bool:
    return mdp.links is not None and bool((mdp.links.reverse != ABSENT).any())
