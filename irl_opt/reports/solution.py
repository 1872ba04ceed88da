"""The summary, record and plot of a solution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from irl_opt.algorithms.recover import Recovery
from irl_opt.reports.document import Report, Section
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
from irl_opt.results import outputs_of
from irl_opt.solving.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@outputs_of.register
def solution_outputs(solution: Solution) -> Outputs:
    if solution.plans:
        return plan_outputs(solution)

    def figure() -> Figure:
        from irl_opt.reports.reward import reward_figure

        return reward_figure(solution.point)

    def report() -> Report:
        sections = [
            _largest(solution),
            Section("Reward", figures={"The recovered reward": figure}, detail=True),
            Section("How it was found", facts=_facts(solution)),
            declaration(solution.problem),
        ]
        return Report("Recovered reward", verdicts(solution.certificate), sections)

    return Outputs("solution", solution.to_frame, lambda: _record(solution), figure, report)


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
        facts["L1 weight"] = f"{solution.l1:.6g} (all zero from {solution.critical_l1:.6g})"
        facts["margin floor"] = solution.floor
    return facts | solve_facts(solution)


def _record(solution: Solution) -> dict[str, Any]:
    choices = ("l1", "critical_l1", "floor") if isinstance(solution, Recovery) else ()
    record = {name: getattr(solution, name) for name in (*choices, "timings")}
    return record | reward_record(solution)
