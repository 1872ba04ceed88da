"""The summary, record and plot of an apprentice."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.reports.document import Report, Section, Verdict, counted, seconds
from irl_opt.reports.findings import SHOWN, declaration, model_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of
from irl_opt.tables.policies import policy_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@outputs_of.register
def apprentice_outputs(result: Apprentice) -> Outputs:
    figure = partial(_figure, result)
    mdp = result.goal.features.mdp

    def table() -> pd.DataFrame:
        return policy_frame(mdp, result.policy)

    def record() -> dict[str, Any]:
        names = ("method", "solver", "gap", "scaled_gap", "converged", "stop_reason", "unseen")
        return {name: getattr(result, name) for name in names} | {
            "problem": result.problem,
            "terminal": mdp.terminal_states,
            "features": _features(result).assign(weight=result.weights.to_numpy()),
            "history": result.history,
            "policy": table(),
        }

    def report() -> Report:
        shown, total = _furthest(result), len(result.weights)
        text = f"The {len(shown)} of {total:,} that differ most." if len(shown) < total else ""
        sections = [
            Section("Feature expectations", text, table=shown),
            Section("Convergence", figures={"The gap by round": figure}, detail=True),
            Section("How it was found", facts=_facts(result)),
        ]
        if result.problem is not None:
            sections.append(declaration(result.problem))
        return Report("Apprentice policy", _verdicts(result), sections)

    return Outputs("apprentice", table, record, figure, report)


def _verdicts(result: Apprentice) -> list[Verdict]:
    whose = "the expert's" if result.goal.episodes is None else "the episodes' mean"
    reason, *doubts = (text[0].upper() + text[1:] + "." for text in result.stop_reason.split("; "))
    bound = (
        f"The gap is {result.gap:.3g}: under any weights w, the policy's value is within "
        f"{result.gap:.3g}·‖w‖₂ of {whose}."
    )
    return [
        Verdict(reason, result.converged or None),
        Verdict(bound),
        *(Verdict(doubt) for doubt in doubts),
    ]


def _features(result: Apprentice) -> pd.DataFrame:
    columns = {"expert": result.expert_expectations, "apprentice": result.feature_expectations}
    if result.goal.added:
        columns["aim"] = result.aim
    return pd.DataFrame(columns).rename_axis("feature").reset_index()


def _furthest(result: Apprentice) -> pd.DataFrame:
    table = _features(result)
    differences = np.abs(table["apprentice"] - result.aim.to_numpy()) / result.goal.units
    return table.loc[differences.nlargest(SHOWN).index] if len(table) > SHOWN else table


def _facts(result: Apprentice) -> dict[str, Any]:
    goal, last = result.goal, result.history.iloc[-1]
    facts: dict[str, Any] = {
        **model_facts(goal.features.mdp),
        "start": f"spread over {counted(int((goal.features.mdp.start > 0).sum()), 'state')}",
        "expert": "a policy" if goal.episodes is None else counted(goal.episodes, "episode"),
        "method": f"{result.method}, {counted(int(last['round']), 'round')}",
        "solver": result.solver or "none",
        "scaled gap": f"{result.scaled_gap:.3g}",
    }
    return facts | {"time": seconds(last["seconds"])}


def _figure(result: Apprentice) -> Figure:
    from matplotlib.ticker import MaxNLocator

    from irl_opt.reports.figures import BLUE, GREY, label_rows, new_figure

    history, goal = result.history, result.goal
    figure, axes = new_figure(1 + (len(history) > 1), size=(9 if len(history) > 1 else 5.6, 3.6))
    if len(history) > 1:
        gaps = history["scaled_gap" if goal.added else "gap"]
        axes[0].plot(history["round"], gaps, marker="." if len(history) < 60 else "")
        axes[0].set(xlabel="round", ylabel="scaled gap" if goal.added else "gap to the expert")
        axes[0].set_yscale("log" if 0 < gaps.min() < gaps.max() / 20 else "linear")
        axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    table = _features(result).assign(expert=result.aim.to_numpy())
    table[["expert", "apprentice"]] /= (
        goal.features.magnitudes * goal.horizon + np.abs(goal.base)
    )[:, None]
    table = table.loc[table[["expert", "apprentice"]].abs().max(axis=1).nlargest(SHOWN).index]
    for name, shift, colour in (("expert", -0.2, GREY), ("apprentice", 0.2, BLUE)):
        label = "expert, continued" if goal.added and name == "expert" else name
        axes[-1].barh(np.arange(len(table)) + shift, table[name], 0.4, color=colour, label=label)
    label_rows(axes[-1], list(table["feature"]))
    axes[-1].set(xlabel="mean per step ÷ largest value", ylabel="feature")
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    return figure
