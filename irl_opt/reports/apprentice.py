"""The summary, record and plot of an apprentice."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.behaviour import behaviour_record, behaviour_sections, behaviour_verdict
from irl_opt.reports.document import Report, Section, Verdict, counted, seconds
from irl_opt.reports.findings import SHOWN, declaration, model_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@outputs_of.register
def apprentice_outputs(result: Apprentice) -> Outputs:
    goal = result.goal
    figure = partial(_simulated_figure, result) if goal is None else partial(_figure, result, goal)

    def record() -> dict[str, Any]:
        names = ("method", "solver", "gap", "scaled_gap", "converged", "stop_reason", "unseen")
        found = {name: getattr(result, name) for name in names} | {
            "behaviour": behaviour_record(result.behaviour),
            "problem": result.problem,
            "features": _features(result).assign(weight=result.weights.to_numpy()),
            "history": result.history,
        }
        if goal is not None:
            found |= {"terminal": goal.features.mdp.terminal_states, "policy": result.to_frame()}
        return found

    def report() -> Report:
        sections = [
            *behaviour_sections(result.behaviour),
            Section("Convergence", figures={"The gap by round": figure}, detail=True),
            Section("How it was found", facts=_facts(result)),
        ]
        if result.problem is not None:
            sections.append(declaration(result.problem))
        return Report("Apprentice policy", _verdicts(result), sections)

    return Outputs("apprentice", result.to_frame, record, figure, report)


def _verdicts(result: Apprentice) -> list[Verdict]:
    goal, behaves = result.goal, behaviour_verdict(result.behaviour)
    if goal is None:
        rounds = (
            f"The policy is that of round {result.round} of {len(result.history)}. The loop "
            f"stopped because {result.stop_reason}."
        )
        gap = f"The gap to the expert is {result.gap:.3g}, as estimated by runs from its starts."
        return [behaves, Verdict(rounds), Verdict(gap)]
    whose = "the expert's" if goal.episodes is None else "the episodes' mean"
    reason, *doubts = (text[0].upper() + text[1:] + "." for text in result.stop_reason.split("; "))
    bound = (
        f"The gap is {result.gap:.3g}: under any weights w, the policy's value is within "
        f"{result.gap:.3g}·‖w‖₂ of {whose}."
    )
    reached = Verdict(reason, (result.converged and behaves.good) or None)
    return [behaves, reached, Verdict(bound), *map(Verdict, doubts)]


def _features(result: Apprentice) -> pd.DataFrame:
    columns = {"expert": result.expert_expectations, "apprentice": result.feature_expectations}
    if result.goal is not None and result.goal.added:
        columns["aim"] = result.aim
    return pd.DataFrame(columns).rename_axis("feature").reset_index()


def _facts(result: Apprentice) -> dict[str, Any]:
    facts, last = {}, result.history.iloc[-1]
    if (goal := result.goal) is not None:
        facts = model_facts(goal.features.mdp) | {
            "start": f"spread over {counted(int((goal.features.mdp.start > 0).sum()), 'state')}",
            "expert": "a policy" if goal.episodes is None else counted(goal.episodes, "episode"),
        }
    return facts | {
        "method": f"{result.method}, {counted(int(last['round']), 'round')}",
        "solver": result.solver or "none",
        "scaled gap": f"{result.scaled_gap:.3g}",
        "time": seconds(last["seconds"]),
    }


def _simulated_figure(result: Apprentice) -> Figure:
    from irl_opt.reports.figures import new_figure
    from irl_opt.reports.sampled_figures import draw_rounds

    figure, (left, right) = new_figure(2, size=(9, 3.6))
    draw_rounds(left, result.history, result.round)
    _draw_features(right, _features(result), result.behaviour.sizes, "expert")
    right.set(xlabel="discounted total ÷ the feature's size")
    return figure


def _figure(result: Apprentice, goal: Goal) -> Figure:
    from matplotlib.ticker import MaxNLocator

    from irl_opt.reports.figures import new_figure

    history = result.history
    figure, axes = new_figure(1 + (len(history) > 1), size=(9 if len(history) > 1 else 5.6, 3.6))
    if len(history) > 1:
        gaps = history["scaled_gap" if goal.added else "gap"]
        axes[0].plot(history["round"], gaps, marker="." if len(history) < 60 else "")
        axes[0].set(xlabel="round", ylabel="scaled gap" if goal.added else "gap to the expert")
        axes[0].set_yscale("log" if 0 < gaps.min() < gaps.max() / 20 else "linear")
        axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    table = _features(result).assign(expert=result.aim.to_numpy())
    sizes = goal.features.magnitudes * goal.horizon + np.abs(goal.base)
    _draw_features(axes[-1], table, sizes, "expert, continued" if goal.added else "expert")
    axes[-1].set(xlabel="mean per step ÷ largest value")
    return figure


def _draw_features(ax: Axes, table: pd.DataFrame, sizes: Floats, expert: str) -> None:
    """The largest features of the expert and the apprentice, as shares of their sizes."""
    from irl_opt.reports.figures import BLUE, GREY, label_rows

    shares = table[["expert", "apprentice"]].div(sizes, axis=0)
    shown = shares.abs().max(axis=1).nlargest(SHOWN).index
    for name, shift, colour in (("expert", -0.2, GREY), ("apprentice", 0.2, BLUE)):
        label = expert if name == "expert" else name
        ax.barh(np.arange(len(shown)) + shift, shares[name][shown], 0.4, color=colour, label=label)
    label_rows(ax, list(table["feature"][shown]))
    ax.set(ylabel="feature")
    ax.figure.legend(frameon=False, loc="outside upper right", ncols=2)
