"""The table and the plot of a sweep along λ."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from irl_opt.algorithms.recover.sweep import Sweep
from irl_opt.reports.document import Report, Section, Verdict, counted
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAMED_PATHS = 5
MOST_PATHS = 300


@outputs_of.register
def sweep_outputs(sweep: Sweep) -> Outputs:
    frame = sweep.to_frame()

    def table() -> pd.DataFrame:
        weights = sweep.weights.reset_index(drop=True).rename(columns="weight {}".format)
        return pd.concat([frame, weights], axis=1)

    def report() -> Report:
        optimal = bool(frame["policy_optimal"].all())
        verdicts = [
            Verdict(
                f"The policy is optimal at each of {counted(len(frame), 'value')} of λ.", optimal
            ),
            Verdict(f"From λ₀ = {sweep.critical_l1:.7g} on, no reward beats the zero reward."),
        ]
        shown = frame[["l1", "objective", "margin", "norm", "nonzero", "ties"]]
        text = "norm is ‖w‖₁; ties counts the states where another action is as good."
        section = Section("Along λ", text, table=shown, figures={"Along λ": lambda: _figure(sweep)})
        return Report("Sweep of the L1 weight", verdicts, [section])

    record = {
        "critical_l1": sweep.critical_l1,
        "points": frame,
        "names": list(sweep.weights.columns),
        "weights": sweep.weights.to_numpy(),
    }
    return Outputs("sweep", table, lambda: record, lambda: _figure(sweep), report)


def _figure(sweep: Sweep) -> Figure:
    from irl_opt.reports.figures import BLUE, COLOURS, GREY, new_figure, plain

    frame, weights = sweep.to_frame().sort_values("l1"), sweep.weights.sort_index()
    figure, (paths, sparsity, margin) = new_figure(rows=3, size=(6.6, 6.4), sharex=True)
    lasting = np.argsort(-weights.abs().sum().to_numpy(), kind="stable")
    named, others = lasting[:NAMED_PATHS], lasting[NAMED_PATHS:MOST_PATHS]
    if len(others):
        paths.plot(weights.index, weights.iloc[:, others], color=GREY, linewidth=0.6, alpha=0.5)
    lines = [
        paths.plot(weights.index, weights.iloc[:, j], ".-", color=colour)[0]
        for j, colour in zip(named, COLOURS, strict=False)
    ]
    labels = [plain(weights.columns[j]) for j in named]
    paths.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    sparsity.plot(frame["l1"], frame["nonzero"], ".-", color=BLUE)
    margin.plot(frame["l1"], frame["margin"], ".-", color=BLUE)
    titles = ("weight", "non-zero weights", "sum of least margins")
    for ax, title in zip((paths, sparsity, margin), titles, strict=True):
        ax.axvline(sweep.critical_l1, color="#1d2433", linestyle="--", linewidth=0.9)
        ax.set_ylabel(title)
    label = f"λ₀ = {sweep.critical_l1:.4g} "
    where = margin.get_xaxis_transform()
    margin.text(sweep.critical_l1, 0.95, label, transform=where, ha="right", va="top")
    margin.set_xlabel("λ")
    return figure
