"""The summary, record and plot of a reward that was fitted to decisions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import asdict
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.assessment import Assessment
from irl_opt.algorithms.fit.estimates import Fitted
from irl_opt.algorithms.fit.result import Fit
from irl_opt.model.logs.estimation import EstimatedMDP
from irl_opt.reports.document import Report, Section, counted
from irl_opt.reports.findings import model_facts, reward_record
from irl_opt.reports.fit_verdicts import verdicts, with_links_named
from irl_opt.reports.outputs import Outputs
from irl_opt.reports.rounding import rounded_table
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 20
DRAWN_ACTIONS = 2
WORST_EPISODES = 5
METHODS = {
    "clustered": "standard errors clustered over {n} {unit}",
    "hessian": "the Hessian, which takes the decisions as independent",
    "bhhh": "the outer product of the decisions' scores (BHHH), which takes them as independent",
    "bootstrap": "{samples} resamples of {n} {unit}",
}
MEANINGS = {
    "intercept": "The intercept is paid at each step, and is part of the reward table.",
    "mistake rate": "The mistake rate is the share of decisions that are drawn at random.",
}


Ratios = Sequence[tuple[Hashable, Hashable]]


@outputs_of.register
def _of_a_fit(fit: Fit) -> Outputs:
    return fit_outputs(fit.to_frame, lambda: fit.assessment)


@outputs_of.register
def _of_an_assessment(assessment: Assessment) -> Outputs:
    return fit_outputs(assessment.to_frame, lambda: assessment)


def fit_outputs(
    table: Callable[[], pd.DataFrame], assessment: Callable[[], Assessment], ratios: Ratios = ()
) -> Outputs:
    """The table needs no assessment. `ratios` are pairs of weights to show with their intervals."""
    return Outputs(
        "fit",
        table,
        lambda: _record(assessment(), ratios),
        lambda: _weights_figure(assessment()),
        lambda: _report(assessment(), ratios),
    )


def _report(assessment: Assessment, ratios: Ratios) -> Report:
    fit = assessment.fit
    sections = [
        _weights(assessment),
        *([Section("Ratios", table=_estimates(_ratios(assessment, ratios)))] if ratios else []),
        *_other_parameters(assessment),
        *_held_out(assessment),
        _rates(assessment),
        *(
            [Section("Where the model misses", table=_rounded(assessment.misses))]
            if assessment.misfit
            else []
        ),
        Section("Worst-explained decisions", table=_rounded(assessment.worst)),
        *_episodes(assessment),
        *_coverage(fit),
        Section("How it was found", facts=_facts(fit)),
    ]
    if fit.l1_search is not None:
        table = fit.l1_search.set_axis(["λ", "held-out log-likelihood"], axis=1)
        sections.append(Section("The choice of λ", table=table, detail=True))
    sections.append(Section("The last program", code=str(fit.problem), detail=True))
    return Report("Fitted reward", list(verdicts(assessment)), sections)


def _shown(assessment: Assessment) -> pd.DataFrame:
    table = assessment.intervals
    effect = np.abs(table["weight"].to_numpy() * assessment.fit.features.sizes)
    return table if len(table) <= SHOWN else table.iloc[np.argsort(-effect, kind="stable")[:SHOWN]]


def _weights_figure(assessment: Assessment) -> Figure:
    from irl_opt.reports.fit_figures import weights_figure

    return weights_figure(_shown(assessment), len(assessment.fit.weights))


def _weights(assessment: Assessment) -> Section:
    table, total = _shown(assessment), len(assessment.fit.weights)
    text = f"The {SHOWN} of {total:,} with the largest effect. " * (total > SHOWN)
    if table["low"].notna().any():
        decisions = assessment.fit.decisions
        method = METHODS[assessment.errors].format(
            n=f"{decisions.n_clusters:,}",
            unit=decisions.unit,
            samples=f"{len(assessment.samples):,}" if assessment.resamples else "",
        )
        text += f"95% intervals from {method}."
    figures = {"The weights": partial(_weights_figure, assessment)}
    return Section("Weights", text.strip(), table=_with_notes(table), figures=figures)


def _with_notes(intervals: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that are empty throughout."""
    table = _estimates(intervals.reset_index()).dropna(axis=1, how="all")
    return table if intervals["note"].any() else table.drop(columns="note")


def _estimates(table: pd.DataFrame) -> pd.DataFrame:
    """With each row's figures rounded to what its interval supports."""
    return _rounded(rounded_table(table, table.columns[1], "standard_error"))


def _ratios(assessment: Assessment, ratios: Ratios) -> pd.DataFrame:
    rows = [assessment.ratio(*pair) for pair in ratios]
    return pd.DataFrame(rows).rename_axis("name").reset_index()


def _other_parameters(assessment: Assessment) -> Iterator[Section]:
    if (table := assessment.other_parameters).empty:
        return
    fit, figures = assessment.fit, {}
    if (profile := fit.discount_profile) is not None:

        def figure() -> Figure:
            from irl_opt.reports.fit_figures import profile_figure

            return profile_figure(profile, fit.decisions.counts().sum(), table.iloc[-1])

        figures["The likelihood of each discount"] = figure
    text = " ".join(MEANINGS[name] for name in table.index if name in MEANINGS)
    shown = _with_notes(table.drop(columns="identified"))
    yield Section("Other parameters", text, table=shown, figures=figures)


def _episodes(assessment: Assessment) -> Iterator[Section]:
    if len(table := assessment.episodes) > 1:
        worst = _rounded(table.nsmallest(WORST_EPISODES, "per_decision").reset_index())
        differ = assessment.spread_test is not None and assessment.spread_test.rejects
        text = f"The whole log has {assessment.fit.log_likelihood:.4g} per decision."
        yield Section("Worst-explained episodes", text, table=worst, detail=not differ)


def _held_out(assessment: Assessment) -> Iterator[Section]:
    if len(assessment.held_out):
        text = (
            "Per decision, each model fitted to the other episodes. Gain is the fitted reward's "
            "lead in log-likelihood."
        )
        if assessment.fit.l1_search is not None and assessment.fit.l1:
            text += " λ was chosen on the same episodes, which flatters the reward a little."
        table = assessment.held_out.reset_index()
        # One precision for all rows, so that they can be compared: that of the surest gain.
        errors = table["standard_error"]
        table = table.assign(low=0.0, high=4 * errors[errors > 0].min())
        table = rounded_table(table, "log_likelihood", "gain", "standard_error")
        yield Section(
            "Held-out decisions", text, table=_rounded(table.drop(columns=["low", "high"]))
        )


def _rates(assessment: Assessment) -> Section:
    rates = with_links_named(assessment.rates)
    *parts, choice = rates.columns[: list(rates).index("visits")]
    if len(parts) > 1:
        named = rates[parts].astype(str).to_numpy()
        rates = rates.assign(state=[", ".join(state) for state in named])
    if choice != "action":
        rates = rates.assign(action=[f"going to {node}" for node in rates[choice]])
    weighted = rates[["observed", "fitted"]].mul(rates["visits"], axis=0)
    totals = weighted.groupby(rates["action"], sort=False).sum() / weighted["observed"].sum()
    totals = totals.nlargest(SHOWN, "observed")

    def of(action: Any) -> pd.DataFrame:
        return rates[[x == action for x in rates["action"]]]

    def figure(action: Any = None) -> Figure:
        from irl_opt.reports.fit_figures import by_state_figure, calibration_figure

        if action is None:
            return calibration_figure(of(drawn[0]) if len(totals) == 2 else rates)
        return by_state_figure(of(action))

    # Of two actions, the rates of the rarer one imply the other's.
    drawn = totals.index[1:] if len(totals) == 2 else totals.index[:DRAWN_ACTIONS]
    figures = {f"Action {action}, by state": partial(figure, action) for action in drawn}
    table = _rounded(totals.reset_index())
    return Section("Action rates", table=table, figures=figures | {"Calibration": partial(figure)})


def _coverage(fit: Fitted) -> Iterator[Section]:
    if isinstance(mdp := fit.mdp, EstimatedMDP):
        table = mdp.coverage.groupby(["action", "source"], sort=False).agg(
            states=("decisions", "size"),
            transitions=("transitions", "sum"),
            least_evidence=("evidence", "min"),
        )
        text = "Evidence is the number of transitions behind a pair's dynamics, after pooling."
        shown = table.sort_values("least_evidence", kind="stable").head(SHOWN).reset_index()
        yield Section("Coverage of the estimated model", text, table=_rounded(shown))


def _facts(fit: Fitted) -> dict[str, Any]:
    mdp, counts, log = fit.mdp, fit.decisions.counts(), fit.decisions.log
    data = "a policy"
    if log is not None:
        data = counted(round(counts.sum()), "decision")
        data += "" if log.tallied else f" of {counted(round(log.n_episodes), 'episode')}"
        data += f", counted from {counted(len(log), 'row')}" * bool((log.weight != 1).any())
    seen = f"{counts.any(axis=1).sum():,} of {counted(int((~mdp.terminal).sum()), 'state')}"
    facts: dict[str, Any] = {**model_facts(fit.solution.features.mdp), "data": f"{data}, in {seen}"}
    if fit.problem.constraints:
        facts["side constraints"] = "; ".join(map(str, fit.problem.constraints))
    searched, maximum = fit.l1_search is not None, fit.uncertainty.maximum
    in_doubt = maximum.intercept_in_doubt and mdp.terminal.any()
    none = "0, since the data do not determine it" if in_doubt else "none"
    if mdp.evidence:
        facts["transitions"] = "fitted with the weights" if maximum.fitter.moves else "fixed"
    return facts | {
        "intercept": f"{fit.intercept:.3g} for each step" if fit.intercept else none,
        "mistake rate": f"{fit.mistake_rate:.2g}" if fit.mistake_rate else "none",
        "L1 weight": f"{fit.l1:.3g}" + " (chosen on held-out episodes)" * searched,
        "log-likelihood": f"{fit.log_likelihood:.6g} per decision",
        "rounds": len(fit.history),
        "solver": fit.solver,
    }


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Three digits, for figures that have no interval."""
    labels = ("name", "state", "action", "episode")
    figures = [name for name in table.select_dtypes(float) if name not in labels]
    table = table.assign(**{str(x): table[x].map(_three_digits) for x in figures})
    return table.rename(columns=lambda name: name.replace("_", " "))


def _three_digits(value: float) -> Decimal | float:
    """A Decimal keeps its last zeros, as in 0.250. Whole numbers keep all their digits."""
    if np.isfinite(value) and (abs(value) >= 100 or value == round(value)):
        return Decimal(round(value))
    return Decimal(f"{value:#.3g}") if 1e-4 <= abs(value) < 100 else float(f"{value:.2g}")


def _record(assessment: Assessment, ratios: Ratios) -> dict[str, Any]:
    fit, mdp = assessment.fit, assessment.fit.mdp
    tests = {name: getattr(assessment, name) for name in ("discount_test", "spread_test", "misfit")}
    estimates = ("l1", "intercept", "mistake_rate", "discount", "log_likelihood", "objective")
    fields = ("converged", "separated", "stop_reason", *estimates)
    return reward_record(fit.solution, fit.to_frame()) | {
        **{name: getattr(fit, name) for name in fields},
        "weights": assessment.intervals.reset_index(),
        "other_parameters": assessment.other_parameters.reset_index(),
        "ratios": _ratios(assessment, ratios),
        "errors": assessment.errors,
        "resamples": len(assessment.samples) if assessment.resamples else 0,
        **{name: test and asdict(test) for name, test in tests.items()},
        "discount_profile": fit.discount_profile,
        "episodes": assessment.episodes.reset_index(),
        "confounded": assessment.confounded,
        "held_out": assessment.held_out.reset_index(),
        "l1_search": fit.l1_search,
        "worst": assessment.worst,
        "misses": assessment.misses,
        "rates": assessment.rates,
        "transitions": "fitted" if fit.uncertainty.maximum.fitter.moves else "fixed",
        "coverage": mdp.coverage if isinstance(mdp, EstimatedMDP) else None,
        "history": fit.history,
    }
