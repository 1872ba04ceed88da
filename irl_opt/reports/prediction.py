"""The summary, record and plot of a prediction."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.prediction import Prediction, link_name
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.reports.document import Report, Section, Verdict, counted, some
from irl_opt.reports.findings import model_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.reports.rounding import alone, rounded_table, with_interval
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ROWS = 12
MOST_QUESTIONS = 5
PER = {"step": "per step in the long run", "episode": "per episode"}
STARTS = {
    "given": "as the model gives it",
    "log": "where the log's episodes start",
    "totals": "where the log's decisions were made",
    "default": "all states alike",
}


@outputs_of.register
def prediction_outputs(prediction: Prediction) -> Outputs:
    """The report leads with the change. The table and the plot have each figure beside today's."""
    figure = partial(_figure, prediction)

    def report() -> Report:
        per = PER[prediction.per]
        facts = model_facts(prediction.mdp) | {"start": STARTS[prediction.start]}
        sections = [
            *_change(prediction),
            _section(prediction, "action", f"How often each is taken, {per}."),
            _section(prediction, "feature", f"How much of each accrues, {per}."),
            Section("Beside today", figures={"Today and predicted": figure}, detail=True),
            *_unseen(prediction),
            _questions(prediction),
            Section("The model of the prediction", facts=facts),
        ]
        return Report("Prediction", list(_verdicts(prediction)), sections)

    return Outputs("prediction", prediction.to_frame, lambda: _record(prediction), figure, report)


def _verdicts(prediction: Prediction) -> Iterator[Verdict]:
    yield from _headline(prediction)
    if names := prediction.undetermined:
        yield Verdict(
            f"The prediction is not determined: it depends on what the data cannot tell apart "
            f"({some(names, 6)}). If you know one of the weights, fix it with subject_to= "
            "(--require) and fit again. If you know the intercept, give it as intercept= "
            "(--intercept).",
            False,
        )
    if prediction.objections:
        yield Verdict(
            f"The log rejects the model behind these figures: {'; '.join(prediction.objections)}. "
            "The report of the fit (irl-opt fit) says what to do.",
            False,
        )
    if len(unseen := prediction.unseen):
        yield Verdict(
            f"The expert would spend {unseen['share'].sum():.0%} of the time in states that the "
            f"log hardly saw: {some(unseen.index)}. The figures then rest on what the model "
            "assumes there, such as where its range of states ends. Check that, or predict a "
            "smaller change.",
            False,
        )
    draws = counted(prediction.n_draws, "draw")
    if prediction.features["low"].isna().all():
        yield Verdict("Low and high are empty, since a single draw has no spread.")
    elif prediction.intervals == "statistical":
        yield Verdict(
            f"Low and high are statistical: 95% intervals, from {draws} of the fit. They take the "
            "form of the model as right."
        )
    else:
        yield Verdict(
            f"Low and high are not statistical: they are the spread over {draws} of the rewards "
            "that are consistent with the expert. Others may lie outside it."
        )
    if prediction.caveat:
        yield Verdict(f"Read them with care: {prediction.caveat}.")
    if prediction.per == "episode" and prediction.start in ("totals", "default"):
        yield Verdict(
            f"Nothing says where episodes start, so the figures count from "
            f"{STARTS[prediction.start]}. If you know the start, give it by with_start (--start)."
        )
    table = prediction.to_frame()
    if np.isinf(table["value"]).any() or (np.isinf(table["low"]) != np.isinf(table["high"])).any():
        yield Verdict("An infinite total belongs to episodes that never end.")
    if prediction.today.empty:
        yield Verdict("Today has no figures to compare: episodes end in only one model.")
    elif not prediction.same_start:
        yield Verdict(
            "Today's figures count from another start, since the two models do not have the same "
            "start states. To compare like with like, start both in states that they share."
        )


def _named(prediction: Prediction) -> pd.DataFrame:
    """The changes, with their kinds and names in columns."""
    table = prediction.change.reset_index()
    if prediction.mdp.links is not None:
        is_link = table["kind"] == "action"
        table["name"] = table["name"].mask(is_link, table["name"].map(link_name))
    return table


def _changes(prediction: Prediction) -> pd.DataFrame:
    """The figures that may change, actions first, and those that change most where many do."""
    table = _named(prediction).rename(columns={"value": "change"})
    today: dict[Any, float] = prediction.today.abs().to_dict()
    noise = TOLERANCE * np.nan_to_num(
        [today.get(x, 0.0) for x in prediction.change.index], posinf=0
    )
    is_action = table["kind"] == "action"
    table = table[table[["change", "low", "high"]].abs().max(axis=1) > noise]
    largest = table["change"].abs().groupby(is_action).rank(method="first", ascending=False)
    return pd.DataFrame(table[largest <= MOST_ROWS])


def _headline(prediction: Prediction) -> Iterator[Verdict]:
    table = _changes(prediction)
    actions = table[(table["kind"] == "action") & (table["high"] - table["low"] != np.inf)]
    if len(actions):
        # Of two actions that trade places, the one that is taken more often.
        row = actions.iloc[int((actions["change"].abs() + TOLERANCE * actions["change"]).argmax())]
        figure = with_interval(*row[["change", "low", "high"]].to_numpy(float))
        what = "action" if prediction.mdp.links is None else "link"
        yield Verdict(
            f"The {what} that changes most is {row['name']}: by {figure} {PER[prediction.per]}."
        )


def _change(prediction: Prediction) -> Iterator[Section]:
    if prediction.today.empty:
        return
    title, table = "Change from today", _changes(prediction)
    if table.empty:
        yield Section(title, "None.")
        return
    text = f"Predicted less today, {PER[prediction.per]}. Each draw is compared with itself."
    if len(table) < len(prediction.change):
        text += f" These are the {len(table)} of {len(prediction.change):,} that change most."
    yield Section(title, text, table=_shown(table, "change"))


def _shown(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Rounded, and with no value where the data do not determine one."""
    is_open = (table["low"] == -np.inf) & (table["high"] == np.inf)
    shown = rounded_table(table, *columns)
    shown.loc[is_open, [columns[-1], "low", "high"]] = "not determined", None, None
    return shown


def _rows(prediction: Prediction, kind: str) -> tuple[pd.DataFrame, int]:
    """The rows of one kind, cut to those that change most, and their number before the cut."""
    table = prediction.to_frame()
    table = table.loc[table["kind"] == kind, ["name", "today", "value", "low", "high"]]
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
    return Section(f"{kind.capitalize()}s", text, table=_shown(table, "today", "predicted"))


def _unseen(prediction: Prediction) -> Iterator[Section]:
    if len(unseen := prediction.unseen):
        text = "The share of the expert's time in each, and how many decisions the log has there."
        table = unseen.head(MOST_QUESTIONS).round(3).reset_index()
        yield Section("States that the log hardly saw", text, table=table)


def _questions(prediction: Prediction) -> Section:
    title, questions = "What to ask the expert", prediction.questions
    if questions.empty:
        return Section(title, "Nothing: the draws agree in every state.")
    text = (
        f"The draws disagree in {counted(len(questions), 'state')}, and most in these. The share "
        "is how often they take the predicted action."
    )
    table = questions.head(MOST_QUESTIONS)
    table = table.assign(disagreement=alone(table["disagreement"]), share=alone(table["share"]))
    return Section(title, text, table=table.reset_index())


def _record(prediction: Prediction) -> dict[str, Any]:
    policy, used = prediction.policy, np.flatnonzero(prediction.policy)
    names = "per", "intervals", "n_draws", "caveat", "start", "same_start"
    return {
        **{name: getattr(prediction, name) for name in names},
        "undetermined": list(prediction.undetermined),
        "objections": list(prediction.objections),
        "change": _named(prediction),
        "unseen": prediction.unseen.reset_index(),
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
    if values[2:] == [-np.inf, np.inf]:
        ax.text(0.5, 0.8, "not determined", transform=ax.transAxes, ha="center", fontsize=8)
        value = np.nan
    ax.plot(value, 0, marker, color=BLUE, label="predicted", zorder=4, clip_on=False)
    ax.hlines(0, low, high, color=BLUE, alpha=0.35, linewidth=8, label=interval)
    ax.set(xlim=(left, right), ylim=(-1, 1))
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="x", labelsize=8)
    ax.tick_params(axis="y", length=0)
