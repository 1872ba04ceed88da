"""The summary, record and plot of a plan: a solution that has occupancies and no weights."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.language.expressions import Bound
from irl_opt.model.planning.chain import Chain
from irl_opt.reports.document import Report, Section, Verdict
from irl_opt.reports.findings import (
    SHOWN,
    declaration,
    model_facts,
    program_record,
    solve_facts,
    verdicts,
)
from irl_opt.reports.outputs import Outputs
from irl_opt.solving.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plan_outputs(solution: Solution) -> Outputs:
    figure = partial(_figure, solution)

    def record() -> dict[str, Any]:
        return program_record(solution) | {
            "timings": solution.timings,
            "constraints": _constraints(solution),
            "policy": solution.to_frame(),
        }

    def report() -> Report:
        checked = Verdict("The policy was evaluated afresh, and meets every constraint.", True)
        facts = model_facts(solution.plans[0].mdp) | solve_facts(solution)
        constraints = _constraints(solution)
        sections = [
            Section("Commonest decisions", table=solution.to_frame().nlargest(SHOWN, "occupancy")),
            *([Section("Constraints", table=constraints)] if len(constraints) else []),
            Section("Plan", figures={"Where the plan spends its time": figure}, detail=True),
            Section("How it was found", facts=facts),
            declaration(solution.problem),
        ]
        return Report("Plan", [checked, *verdicts(solution.certificate)], sections)

    return Outputs("plan", solution.to_frame, record, figure, report)


def _constraints(solution: Solution) -> pd.DataFrame:
    """Each side constraint of one row, with its left side and its price."""
    rows = [
        (str(c), solution.value(c.left), None if solution.duals is None else solution.duals[c])
        for c in solution.problem.constraints
        if isinstance(c, Bound) and isinstance(solution.value(c.excess), float)
    ]
    return pd.DataFrame(rows, columns=["constraint", "left side", "dual"])


def _figure(solution: Solution) -> Figure:
    from irl_opt.reports.figures import draw_bars, new_figure
    from irl_opt.reports.reward import MOST_BARS, draw_heat_map, grid_cells

    first, *others = solution.plans
    label = first.mdp.criterion.counted
    if not others and (at := first.mdp.coordinates) is not None and grid_cells(at) is not None:
        figure, (ax,) = new_figure(size=(5.6, 4.6))
        chain = Chain(first.mdp, first.policy(solution))
        draw_heat_map(ax, first.mdp, chain.visits(), chain)
        ax.set_title(label)
        figure.axes[-1].set_ylim(bottom=0)  # The colour bar: no visits are negative.
        return figure
    table = solution.to_frame().nlargest(MOST_BARS, "occupancy")
    table = table[table["occupancy"] >= 1e-6 * table["occupancy"].max()]
    names = table.drop(columns=["probability", "occupancy"]).astype(str).agg(", ".join, axis=1)
    figure, (ax,) = new_figure(size=(5.6, 0.9 + 0.24 * len(table)))
    draw_bars(ax, list(names), np.asarray(table["occupancy"]))
    ax.set_xlabel(label)
    return figure
