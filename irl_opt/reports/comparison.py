"""The report on a comparison: the verdicts first, then the evidence."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.comparison.single import STAGES, Comparison, trial_row
from irl_opt.comparison.trial import Outcome, Trial
from irl_opt.numerics.arrays import largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.reports.document import Report, Section, Verdict, counted, seconds
from irl_opt.reports.findings import model_facts
from irl_opt.reports.latex import latex
from irl_opt.reports.machine import machine_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@outputs_of.register
def comparison_outputs(comparison: Comparison) -> Outputs:
    return Outputs(
        "comparison",
        comparison.to_frame,
        partial(_record, comparison),
        partial(_timing_figure, comparison),
        partial(_report, comparison),
        lambda: latex(_overview(comparison)),
    )


def _verdicts(comparison: Comparison) -> list[Verdict]:
    answers = comparison.answers
    n, verdicts = len(answers), []
    if comparison.objectives_agree is None:
        text = "Only one solver gave an answer, and one alone agrees with nothing."
        verdicts.append(Verdict(text if answers else "No solver gave an answer.", False))
    else:
        objectives = [t.objective or 0.0 for t in answers]
        low, high = min(objectives), max(objectives)
        evidence = f"(relative spread {comparison.objective_spread:.0e}, limit {TOLERANCE:.0e})"
        text = (
            f"The objectives agree: {n} answers reach {np.median(objectives):.8g} {evidence}."
            if comparison.objectives_agree
            else f"The objectives differ: {low:.8g} to {high:.8g} {evidence}."
        )
        verdicts.append(Verdict(text, comparison.objectives_agree))
    if comparison.policy_optimal is not None:
        wrong = [t.name for t in answers if t.certificate and not t.certificate.policy_optimal]
        text = f"The policy is not optimal under the reward from {', '.join(wrong)}."
        right = f"The policy is optimal under {'every' if n > 1 else 'the one'} reward."
        verdicts.append(Verdict(text if wrong else right, not wrong))
    if comparison.same_reward is not None:
        evidence = f"(largest difference {comparison.reward_spread:.1g} at unit scale)"
        if comparison.same_reward:
            verdicts.append(Verdict(f"The rewards are the same {evidence}.", True))
        elif comparison.agree:
            text = f"The optimum is not unique: the rewards differ {evidence}, and each is optimal."
            verdicts.append(Verdict(text))
        else:
            verdicts.append(Verdict(f"The rewards differ {evidence}."))
    if comparison.trivial:
        verdicts.append(Verdict("The reward is trivial: it prefers no action. Try a smaller λ."))
    by_cause: dict[tuple[Outcome, str], list[str]] = {}
    for trial in comparison.trials:
        if trial.outcome is not Outcome.VERIFIED:
            by_cause.setdefault((trial.outcome, trial.message), []).append(trial.name)
    for (outcome, message), names in by_cause.items():
        text = f"{', '.join(names)}: {outcome}; {message}"
        verdicts.append(Verdict(text, False if outcome.contradicts else None))
    return verdicts


def _overview(comparison: Comparison) -> pd.DataFrame:
    frame = comparison.to_frame()
    return frame[["solver", "interface", "engine", "claimed", "outcome"]].assign(
        objective=frame["objective"].map("{:.9g}".format, na_action="ignore"),
        time=frame["total"].map(seconds, na_action="ignore"),
    )


def _report(comparison: Comparison) -> Report:
    frame = comparison.to_frame()

    def shown(column: str, form: Callable[[float], str]) -> pd.Series[Any]:
        return frame[column].map(form, na_action="ignore")

    checks = ("worst_advantage", "primal_residual", "dual_residual", "gap")
    evidence = frame[["solver"]].assign(
        **{name.replace("_", " "): shown(name, "{:.1e}".format) for name in checks},
        attempts=frame["attempts"],
    )
    times = frame[["solver"]].assign(**{stage: shown(stage, seconds) for stage in STAGES})
    times = times.assign(
        median=shown("total", seconds),
        fastest=shown("fastest", seconds),
        slowest=shown("slowest", seconds),
        runs=frame["runs"],
    )
    software = frame[["solver", "form", "raw_status", "versions"]]
    timed = {"Time by stage": partial(_timing_figure, comparison)} if _timed(comparison) else {}
    method = (
        "One solver at a time, with imports left out. A short solve is repeated: the bar is the "
        "median run, and the line goes from the fastest to the slowest."
    )
    sections = [
        Section("Time", method, figures=timed, detail=True),
        *_rewards(comparison),
        Section("Solvers", table=_overview(comparison)),
        Section("Time by stage", "The stages are those of the median run.", table=times),
        Section(
            "Checks",
            "Recomputed outside the solver. A second attempt has tighter settings.",
            table=evidence,
        ),
        Section("Software", table=software.rename(columns={"raw_status": "said"}), detail=True),
        Section(
            "Machine and settings",
            facts=_settings(comparison) | machine_facts(),
            code=str(comparison.problem),
            detail=True,
        ),
    ]
    return Report(f"Comparison of {counted(len(frame), 'solver')}", _verdicts(comparison), sections)


def _rewards(comparison: Comparison) -> list[Section]:
    points = {t.name: t.point for t in comparison.trials if t.point is not None}
    if not points or not comparison.problem.weight_names:
        return []

    def draw(name: str) -> Figure:
        from irl_opt.reports.reward import side_by_side

        return side_by_side(points[name], list(points.values()))

    text = "On one scale. Where there are arrows, they show the expert's policy."
    figures = {name: partial(draw, name) for name in points}
    return [Section("Rewards", text, figures=figures, detail=True)]


def _settings(comparison: Comparison) -> dict[str, str]:
    mdp, limit = comparison.problem.mdp, comparison.time_limit
    return (model_facts(mdp) if mdp else {}) | {
        "program": f"{comparison.form} form: {comparison.size}",
        "time limit": "none" if limit is None else f"{limit:g} s for each solver",
    }


def _timed(comparison: Comparison) -> list[Trial]:
    return [trial for trial in comparison.trials if trial.timings]


def _timing_figure(comparison: Comparison) -> Figure:
    from irl_opt.reports.figures import BLUE, GREEN, GREY, ORANGE, label_rows, new_figure

    trials = _timed(comparison)
    figure, (ax,) = new_figure(size=(5.4, 1.0 + 0.32 * len(trials)))
    times = np.array([[t.timings[stage] for stage in STAGES] for t in trials]).reshape(-1, 4)
    totals = times.sum(axis=1)
    factor, unit = (1000, "milliseconds") if largest(totals) < 1 else (1, "seconds")
    left = np.zeros(len(trials))
    for stage, colour, widths in zip(STAGES, (GREY, ORANGE, BLUE, GREEN), times.T, strict=True):
        ax.barh(range(len(trials)), widths * factor, left=left, color=colour, label=stage)
        left = left + widths * factor
    fastest, slowest = (factor * np.array([t.totals[i] for t in trials]) for i in (0, -1))
    for row, trial in enumerate(trials):
        if len(trial.totals) > 1:
            ax.plot([fastest[row], slowest[row]], [row, row], "|-", color="black", linewidth=1)
        note = "" if trial.outcome is Outcome.VERIFIED else f", {trial.outcome}"
        place: dict[str, Any] = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
        text = f"{'median ' if len(trial.totals) > 1 else ''}{seconds(totals[row])}{note}"
        ax.annotate(text, (slowest[row], row), **place)
    label_rows(ax, [trial.name for trial in trials])
    verified = all(trial.outcome is Outcome.VERIFIED for trial in trials)
    repeated = any(len(trial.totals) > 1 for trial in trials)
    ax.set(
        xlabel=f"{unit}; a line spans all runs" if repeated else unit,
        xlim=(0, (1.22 if verified and not repeated else 1.5) * (largest(slowest) or 1.0)),
    )
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _record(comparison: Comparison) -> dict[str, Any]:
    verdicts = ("agree", "objectives_agree", "policy_optimal", "same_reward")
    return {
        **{name: getattr(comparison, name) for name in verdicts},
        "problem": str(comparison.problem),
        "form": comparison.form,
        "time_limit": comparison.time_limit,
        "machine": machine_facts(),
        "names": comparison.problem.weight_names,
        "solvers": [
            trial_row(t)
            | {"versions": t.versions, "totals": t.totals, "weights": t.point and t.point.weights}
            for t in comparison.trials
        ],
    }
