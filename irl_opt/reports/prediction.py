"""The summary, record and plot of a prediction."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.predict import Prediction
from irl_opt.reports.document import Report, Section, Verdict, counted
from irl_opt.reports.findings import model_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ROWS = 12
MOST_QUESTIONS = 5
PER = {"step": "per step in the long run", "episode": "per episode"}


@outputs_of.register
def prediction_outputs(prediction: Prediction) -> Outputs:
    """The table has each figure beside today's, and the plot shows the two with the interval."""
    figure = partial(_figure, prediction)

    def report() -> Report:
        per, facts = PER[prediction.per], model_facts(prediction.mdp)
        sections = [
            _section(prediction, "action", f"How often each is taken, {per}."),
            _section(prediction, "feature", f"How much of each accrues, {per}."),
            Section("Beside today", figures={"Today and predicted": figure}, detail=True),
            _questions(prediction),
            Section("The model of the prediction", facts=facts),
        ]
        return Report("Prediction", _verdicts(prediction), sections)

    return Outputs("prediction", prediction.to_frame, lambda: _record(prediction), figure, report)


def _verdicts(prediction: Prediction) -> list[Verdict]:
    draws = counted(prediction.n_draws, "draw")
    text = {
        "statistical": f"Low and high are statistical: 95% intervals, from {draws} of the fit. "
        "They take the model and its dynamics as right.",
        "spread": f"Low and high are not statistical: they are the spread over {draws} of the "
        "rewards that are consistent with the expert. Others may lie outside it.",
    }
    found = [Verdict(text[prediction.intervals])]
    if prediction.features["low"].isna().all():
        found = [Verdict("Low and high are empty, since a single draw has no spread.")]
    if prediction.caveat:
        found.append(Verdict(f"Read them with care: {prediction.caveat}."))
    if np.isinf(prediction.to_frame()[["value", "low", "high"]].to_numpy()).any():
        found.append(Verdict("An infinite total belongs to episodes that never end."))
    if prediction.today.empty:
        found.append(Verdict("Today has no figures to compare: episodes end in only one model."))
    return found


def _rows(prediction: Prediction, kind: str) -> tuple[pd.DataFrame, int]:
    """The rows of one kind, cut to those that change most, and their number before the cut."""
    table = prediction.to_frame()
    table = table[table["kind"] == kind].drop(columns="kind")
    table = table.rename(columns={"name": kind, "value": "predicted"})
    if len(table) <= MOST_ROWS:
        return table, len(table)
    change = (table["predicted"] - table["today"].fillna(0.0)).abs()
    ranked = table.assign(change=change).sort_values(["change", "predicted"], ascending=False)
    return table.loc[ranked.index[:MOST_ROWS]], len(table)


def _section(prediction: Prediction, kind: str, text: str) -> Section:
    table, total = _rows(prediction, kind)
    if len(table) < total:
        text += f" These are the {len(table)} of {total:,} that change most."
    return Section(f"{kind.capitalize()}s", text, table=table)


def _questions(prediction: Prediction) -> Section:
    title, questions = "What to ask the expert", prediction.questions
    if questions.empty:
        return Section(title, "Nothing: the draws agree in every state.")
    text = (
        f"The draws disagree in {counted(len(questions), 'state')}, and most in these. The share "
        "is how often they take the predicted action."
    )
    return Section(title, text, table=questions.head(MOST_QUESTIONS).reset_index())


def _record(prediction: Prediction) -> dict[str, Any]:
    policy, used = prediction.policy, np.flatnonzero(prediction.policy)
    return {
        **{name: getattr(prediction, name) for name in ("per", "intervals", "n_draws", "caveat")},
        "weights": prediction.weights.reset_index(),
        "figures": prediction.to_frame(),
        "questions": prediction.questions.reset_index(),
        "policy": prediction.mdp.pair_frame(used).assign(probability=policy.flat[used]),
    }


def _figure(prediction: Prediction) -> Figure:
    """Each figure has an axis of its own, since their units and sizes differ."""
    from irl_opt.reports.figures import new_figure, plain

    rows = [
        (f"{kind} {plain(name)}", values)
        for kind in ("action", "feature")
        for name, *values in _rows(prediction, kind)[0].itertuples(index=False)
    ]
    figure, axes = new_figure(1, len(rows), size=(6.4, 0.8 + 0.55 * len(rows)))
    interval = "95% interval" if prediction.intervals == "statistical" else "spread of the draws"
    for ax, (label, values) in zip(axes, rows, strict=True):
        _draw(ax, values, interval)
        ax.set_yticks([0], [label])
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.legends[0].set_frame_on(False)
    axes[-1].set_xlabel(PER[prediction.per])
    return figure


def _draw(ax: Axes, values: list[float], interval: str) -> None:
    from irl_opt.reports.figures import BLUE, ORANGE

    finite = [0.0, *filter(np.isfinite, values)]
    left, right = min(finite), max(finite) if any(finite) else 1.0
    left, right = left - 0.03 * (right - left), right + 0.03 * (right - left)
    today, value, low, high = np.clip(values, left, right)
    ax.plot(today, 0, "D", color=ORANGE, fillstyle="none", markersize=9, label="today", zorder=3)
    marker = {np.inf: ">", -np.inf: "<"}.get(values[1], "o")
    ax.plot(value, 0, marker, color=BLUE, label="predicted", zorder=4, clip_on=False)
    ax.hlines(0, low, high, color=BLUE, alpha=0.35, linewidth=8, label=interval)
    ax.set(xlim=(left, right), ylim=(-1, 1))
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="x", labelsize=8)
    ax.tick_params(axis="y", length=0)
