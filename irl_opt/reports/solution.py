"""The summary, record and plot of a solution."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.recover.explain import has_few_features
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.errors import SolverError
from irl_opt.reports.document import Report, Section, Verdict, some
from irl_opt.reports.findings import (
    SHOWN,
    declaration,
    model_facts,
    reward_record,
    solve_facts,
    verdicts,
)
from irl_opt.reports.occupancy import plan_outputs
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of
from irl_opt.solving.ranges import Ranges
from irl_opt.solving.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@outputs_of.register
def solution_outputs(solution: Solution) -> Outputs:
    if solution.plans:
        return plan_outputs(solution)

    ends = cache(lambda: _ends(solution))

    def figure() -> Figure:
        from irl_opt.reports.reward import reward_figure

        return reward_figure(solution.point)

    def report() -> Report:
        sections = [
            _largest(solution) if ends() is None else _with_ends(solution, ends()),
            Section("Reward", figures={"The recovered reward": figure}, detail=True),
            Section("How it was found", facts=_facts(solution)),
            declaration(solution.problem),
        ]
        found = [*verdicts(solution.certificate), *_choice(solution, ends())]
        return Report("Recovered reward", found, sections)

    return Outputs("solution", solution.to_frame, lambda: _record(solution, ends()), figure, report)


def _ends(solution: Solution) -> pd.DataFrame | None:
    """How far each weight could lie, where `recover` had few features."""
    if not isinstance(solution, Recovery) or not has_few_features(solution.features):
        return None
    try:
        return solution.ranges().to_frame()
    except SolverError as error:
        # An end that could not be verified must not cost the summary.
        return error.partial.to_frame() if isinstance(error.partial, Ranges) else None


def _with_ends(solution: Solution, ends: pd.DataFrame | None) -> Section:
    assert isinstance(solution, Recovery) and ends is not None
    point = solution.point
    table = pd.DataFrame(
        {"feature": ends.index, "weight": np.where(point.nonzero, point.weights, 0)}
    )
    for end in ("low", "high"):
        table[end] = ends[end].to_numpy()
    scale = "" if solution.held is None else f", with {solution.held} held to set the scale"
    text = f"Low and high are how far each could lie and still explain the policy{scale}."
    return Section("Weights", text, table=table)


def _choice(solution: Solution, ends: pd.DataFrame | None) -> list[Verdict]:
    if not isinstance(solution, Recovery):
        return []
    if solution.choose == "sparse":
        return [
            Verdict("This is the sparse answer: a corner of the rewards that explain the policy.")
        ]
    found = [Verdict("This is the centre of the rewards that explain the policy.")]
    r_max = solution.uncertainty.r_max
    if ends is not None and r_max is not None and solution.held is None:
        reach = ends.abs().max(axis=1) * solution.consistent.feature_sizes
        if len(cut := ends.index[np.isfinite(reach) & (reach > r_max * 1.001)]):
            text = f"r_max cuts off a part of the range of {some(cut)}; raise it to count all."
            found.append(Verdict(text))
    return found


def _largest(solution: Solution) -> Section:
    point = solution.point
    names = point.scope.names
    by_state = point.scope.features is not None and names == solution.features.mdp.states
    size = np.abs(point.weights * point.scope.sizes)
    order = np.argsort(-size.round(9), kind="stable")
    nonzero = order[point.nonzero[order]]
    shown = order if len(order) <= SHOWN else nonzero[:SHOWN]
    table = solution.weights.where(point.nonzero, 0.0).iloc[shown].reset_index()
    table.columns = ["state", "reward"] if by_state else ["feature", "weight"]
    text = f"{len(nonzero):,} of {len(names):,} are not zero."
    return Section("Largest rewards" if by_state else "Largest weights", text, table=table)


def _facts(solution: Solution) -> dict[str, Any]:
    features = solution.point.scope.features
    facts: dict[str, Any] = {**model_facts(features.mdp)} if features else {}
    if isinstance(solution, Recovery):
        if solution.l1 is not None:
            facts["L1 weight"] = f"{solution.l1:.6g} (all zero from {solution.critical_l1:.6g})"
        facts["margin floor"] = solution.floor
    return facts | solve_facts(solution)


def _record(solution: Solution, ends: pd.DataFrame | None) -> dict[str, Any]:
    choices = ("choose", "l1", "critical_l1", "floor") if isinstance(solution, Recovery) else ()
    record = {name: getattr(solution, name) for name in (*choices, "timings")}
    if isinstance(solution, Recovery) and ends is not None:
        record |= {"held": solution.held, "ranges": ends.reset_index()}
    return record | reward_record(solution)
