"""The report on a comparison over a family of problems."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.comparison.family import SHIFT, FamilyComparison, mean_seconds
from irl_opt.comparison.single import Comparison
from irl_opt.comparison.trial import Outcome, Trial
from irl_opt.reports.document import Report, Section, Verdict, counted, some
from irl_opt.reports.latex import latex
from irl_opt.reports.machine import machine_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TIMES = "Seconds to a verified answer, with the compiling and the check. Otherwise the outcome."
PROFILE_FACTORS = (1, 2, 5, 10, 100)


@outputs_of.register
def family_outputs(family: FamilyComparison) -> Outputs:
    return Outputs(
        "benchmark" if family.groups else "family comparison",
        family.to_frame,
        partial(_record, family),
        partial(_figure, family, "overview"),
        partial(_report, family),
        partial(_latex, family),
    )


def _figure(family: FamilyComparison, name: str) -> Figure:
    from irl_opt.reports import family_figures

    figure: Figure = getattr(family_figures, name)(family)
    return figure


def _verdicts(family: FamilyComparison) -> list[Verdict]:
    def problems(holds: Callable[[Comparison], object]) -> list[Hashable]:
        return [name for name, comparison in family.comparisons.items() if holds(comparison)]

    verdicts, n = [], len(family.comparisons)
    if family.agree:
        verdicts.append(
            Verdict(f"The solvers agree on {'every' if n > 1 else 'the'} problem.", True)
        )
    elif len(family.solvers) > 1:
        others = problems(lambda x: not x.agree)
        text = f"The solvers agree on {n - len(others)} of {counted(n, 'problem')}"
        verdicts.append(Verdict(f"{text}, and not on {some(others)}.", False))
    findings: list[tuple[str, Callable[[Comparison], object], bool | None]] = [
        ("No solver gave an answer", lambda x: not x.answers, False),
        (
            "Only one solver or engine answered, which agrees with nothing,",
            lambda x: x.answers and x.objectives_agree is None,
            None,
        ),
        ("The objectives differ", lambda x: x.objectives_agree is False, False),
        ("The policy is not optimal under some reward", lambda x: x.policy_optimal is False, False),
        ("The optimum is not unique", lambda x: x.agree and x.same_reward is False, None),
        ("The reward is trivial, so try a smaller λ,", lambda x: x.trivial, None),
    ]
    for text, holds, good in findings:
        if names := problems(holds):
            verdicts.append(Verdict(f"{text} on {some(names)}.", good))
    if family.policy_optimal:
        verdicts.append(Verdict("Each policy is optimal under every reward for it.", True))
    by_cause: dict[tuple[str, Outcome], dict[Hashable, str]] = {}
    for name, comparison in family.comparisons.items():
        for trial in comparison.trials:
            if trial.outcome is not Outcome.VERIFIED:
                by_cause.setdefault((trial.name, trial.outcome), {})[name] = trial.message
    for (solver, outcome), messages in by_cause.items():
        text = f"{solver} on {some(messages)}: {outcome}; {next(iter(messages.values()))}"
        verdicts.append(Verdict(text, False if outcome.contradicts else None))
    if (best := family.summary().iloc[0])["verified"] and len(family.solvers) > 1:
        text = f"Fastest overall: {best['solver']}, with {best['verified']:.0%} verified."
        verdicts.append(Verdict(text))
    return verdicts


def _times(family: FamilyComparison) -> pd.DataFrame:
    """Problems by solvers, with the outcome in place of a time where there is none."""
    shortest = np.fmin.reduce(family.times().to_numpy(), None, initial=1.0)
    decimals = 1 - int(np.floor(np.log10(shortest)))  # It gets two significant digits.

    def shown(trial: Trial) -> Decimal | str:
        verified = trial.outcome is Outcome.VERIFIED
        return round(Decimal(trial.timings["total"]), decimals) if verified else trial.outcome.value

    rows = [
        [name, x.states or None, *map(shown, x.trials)] for name, x in family.comparisons.items()
    ]
    table = pd.DataFrame(rows, columns=["problem", "states", *family.solvers], dtype=object)
    return table.astype({"states": "Int64"})


def _by_size(family: FamilyComparison) -> pd.DataFrame:
    """The median time of each solver, for each size in each kind of problem."""
    problems = family.to_frame()[:: len(family.solvers)]
    measure = "states" if 0 < problems["states"].min() < problems["states"].max() else "nonzeros"
    sizes = problems[["family", measure] if family.groups else [measure]]
    times = family.times().set_axis(pd.MultiIndex.from_frame(sizes))
    medians = times.groupby(level=list(sizes)).median().map(lambda x: float(f"{x:.3g}"))
    return medians.reset_index()


def _profile(family: FamilyComparison) -> pd.DataFrame:
    ratios = family._over_fastest()
    shares = {f"{x}×": (ratios <= x).mean().map("{:.0%}".format) for x in PROFILE_FACTORS}
    return pd.DataFrame(shares).reset_index()


def _latex(family: FamilyComparison) -> str:
    times = family.times()
    fastest = np.pad(times.eq(times.min(axis=1), axis=0).to_numpy(), ((0, 0), (2, 0)))
    notes = [f"{name}: {value}" for name, value in _settings(family).items()]
    return latex(_times(family), fastest, (f"{TIMES} The fastest is bold.", *notes))


def _settings(family: FamilyComparison) -> dict[str, str]:
    trials = [trial for x in family.comparisons.values() for trial in x.trials]
    versions = {f"{name} {version}": None for t in trials for name, version in t.versions.items()}
    limit = "none" if family.time_limit is None else f"{family.time_limit:g} s for each run"
    return {"time limit": limit, **machine_facts(), "solvers": ", ".join(versions)}


def _report(family: FamilyComparison) -> Report:
    summary = family.summary()
    shown = pd.DataFrame(
        {
            "solver": summary["solver"],
            "verified": summary["verified"].map("{:.0%}".format),
            "mean seconds": summary["mean_seconds"].map(lambda x: float(f"{x:.3g}")),
            "against best": summary["against_best"].round(2),
            "peak megabytes": summary["peak_megabytes"].round(),
        }
    )
    method = (
        f"Means are geometric, and shifted by {SHIFT:g} s. A run with no verified answer counts as "
        "the time limit, unless no solver has one for that problem."
    )
    growth = "Median seconds for each size. Runs with no verified answer are left out."
    profile = (
        "The share of problems that a solver verified within so many times the fastest run. Higher "
        "is better."
    )
    problems = pd.DataFrame(
        {
            "problem": name,
            "objective": next(
                (t.objective for t in x.trials if t.outcome is Outcome.VERIFIED), None
            ),
            "agree": x.agree,
            "policy optimal": x.policy_optimal,
            "same reward": x.same_reward,
            "form": x.form,
            "program": x.size,
        }
        for name, x in family.comparisons.items()
    )

    def drawn(title: str, text: str, name: str, table: pd.DataFrame) -> Section:
        """The table says what the figure does, for Markdown has no figures."""
        figures = {title: partial(_figure, family, name)}
        return Section(title, text, table=table, figures=figures, detail=True)

    sections = [
        Section("Problems by solvers", TIMES, table=_times(family)),
        Section("Solvers", method, table=shown),
        drawn("Time against size", growth, "growth", _by_size(family)),
        drawn("Performance profile", profile, "profile", _profile(family)),
        *_automatic_choice(family),
        Section("Problems", table=problems, detail=True),
        Section("Machine and settings", facts=_settings(family), detail=True),
    ]
    sizes = counted(len(family.solvers), "solver"), counted(len(family.comparisons), "problem")
    return Report("Comparison of {} on {}".format(*sizes), _verdicts(family), sections)


def _automatic_choice(family: FamilyComparison) -> list[Section]:
    """For the benchmark: in each group, "auto" against the fastest of our named solvers."""
    times = family.times().dropna(how="all")
    named = [name for name in family.solvers if name != "auto" and not name.startswith("by-hand")]
    if not (family.groups and "auto" in times and named and len(times)):
        return []
    rows = []
    for group, own in times.groupby(family.groups.__getitem__, sort=False):
        means, charged = (
            mean_seconds(own, family.time_limit),
            own.fillna(family.time_limit or np.inf),
        )
        worst = (charged["auto"] / charged[named].min(axis=1)).max()
        ratios = {"auto over it": means["auto"] / means[named].min(), "in the worst case": worst}
        rows.append({"family": group, "fastest named": means[named].idxmin(), **ratios})
    return [Section("The automatic choice", table=pd.DataFrame(rows).round(2))]


def _record(family: FamilyComparison) -> dict[str, Any]:
    verdicts = ("agree", "objectives_agree", "policy_optimal", "same_reward")
    return {
        **{name: getattr(family, name) for name in verdicts},
        "time_limit": family.time_limit,
        "machine": machine_facts(),
        "problems": [
            {"name": name, "problem": str(x.problem)} | {v: getattr(x, v) for v in verdicts}
            for name, x in family.comparisons.items()
        ],
        "summary": family.summary(),
        "runs": family.to_frame(),
    }
