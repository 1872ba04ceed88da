"""The summary, record and plot of a reward that was fitted to decisions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.fitting.assessment import Assessment
from irl_opt.algorithms.fitting.result import Fit
from irl_opt.model.estimation import EstimatedMDP
from irl_opt.reports.document import Report, Section, counted
from irl_opt.reports.findings import (
    model_facts,
    reward_record,
)
from irl_opt.reports.fit_verdicts import verdicts
from irl_opt.reports.outputs import Outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 20
DRAWN_ACTIONS = 2


def fit_outputs(table: Callable[[], pd.DataFrame], assessment: Callable[[], Assessment]) -> Outputs:
    """The table needs no assessment, which may take long."""
    return Outputs(
        "fit",
        table,
        lambda: _record(assessment()),
        lambda: _weights_figure(assessment()),
        lambda: _report(assessment()),
    )


def _report(assessment: Assessment) -> Report:
    fit = assessment.fit
    sections = [
        _weights(assessment),
        *_held_out(assessment),
        _rates(assessment),
        Section("Worst-explained decisions", table=_rounded(assessment.worst)),
        *_coverage(fit),
        Section("How it was found", facts=_facts(fit)),
    ]
    if fit.l1_search is not None and len(fit.l1_search):
        table = fit.l1_search.set_axis(["λ", "held-out log-likelihood"], axis=1)
        sections.append(Section("The choice of λ", table=table, detail=True))
    sections.append(Section("The last program", code=str(fit.problem), detail=True))
    return Report("Fitted reward", list(verdicts(assessment)), sections)


def _shown(assessment: Assessment) -> pd.DataFrame:
    table = assessment.intervals
    effect = np.abs(table["weight"].to_numpy() * assessment.fit.fitter.features.sizes)
    return table if len(table) <= SHOWN else table.iloc[np.argsort(-effect, kind="stable")[:SHOWN]]


def _weights_figure(assessment: Assessment) -> Figure:
    from irl_opt.reports.fit_figures import weights_figure

    return weights_figure(_shown(assessment), len(assessment.fit.weights))


def _weights(assessment: Assessment) -> Section:
    table, total = _shown(assessment), len(assessment.fit.weights)
    text = f"The {SHOWN} of {total:,} with the largest effect. " * (total > SHOWN)
    if len(assessment.samples):
        text += (
            f"95% intervals from {len(assessment.samples):,} resamples of "
            f"{assessment.fit.decisions.n_groups:,} {assessment.fit.decisions.unit}."
        )
    else:
        table = table[["weight", "identified"]]
    figures = {"The weights": partial(_weights_figure, assessment)}
    return Section("Weights", text.strip(), table=_rounded(table.reset_index()), figures=figures)


def _held_out(assessment: Assessment) -> Iterator[Section]:
    if len(assessment.held_out):
        text = (
            "Per decision, each model fitted to the other episodes. Gain is the fitted reward's "
            "lead in log-likelihood."
        )
        if assessment.fit.l1_search is not None:
            text += " λ was chosen on the same episodes, which flatters the reward a little."
        yield Section("Held-out decisions", text, table=_rounded(assessment.held_out.reset_index()))


def _rates(assessment: Assessment) -> Section:
    rates = assessment.rates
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

    # Of two actions the rarer says all.
    drawn = totals.index[1:] if len(totals) == 2 else totals.index[:DRAWN_ACTIONS]
    figures = {f"Action {action}, by state": partial(figure, action) for action in drawn}
    table = _rounded(totals.reset_index())
    return Section("Action rates", table=table, figures=figures | {"Calibration": partial(figure)})


def _coverage(fit: Fit) -> Iterator[Section]:
    if isinstance(mdp := fit.decisions.mdp, EstimatedMDP):
        table = mdp.coverage.groupby(["action", "source"], sort=False).agg(
            states=("state", "size"),
            transitions=("transitions", "sum"),
            least_evidence=("evidence", "min"),
        )
        text = "Evidence is the number of transitions behind a pair's dynamics, after pooling."
        shown = table.sort_values("least_evidence", kind="stable").head(SHOWN).reset_index()
        yield Section("Coverage of the estimated model", text, table=_rounded(shown))


def _facts(fit: Fit) -> dict[str, Any]:
    mdp, counts, log = fit.decisions.mdp, fit.decisions.counts(), fit.decisions.log
    data = "a policy"
    if log is not None:
        data = (
            f"{counted(int(counts.sum()), 'decision')} of {counted(len(log.episodes), 'episode')}"
        )
    seen = f"{counts.any(axis=1).sum():,} of {counted(int((~mdp.terminal).sum()), 'state')}"
    facts: dict[str, Any] = {**model_facts(mdp), "data": f"{data}, in {seen}"}
    if fit.problem.constraints:
        facts["side constraints"] = "; ".join(map(str, fit.problem.constraints))
    searched = fit.l1_search is not None and len(fit.l1_search)
    return facts | {
        "L1 weight": f"{fit.l1:.3g}" + " (chosen on held-out episodes)" * bool(searched),
        "log-likelihood": f"{fit.log_likelihood:.6g} per decision",
        "rounds": len(fit.history),
        "solver": fit.solver,
    }


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Four digits, which is more than sampled data support."""
    figures = [
        name for name in table.select_dtypes(float) if name not in ("name", "state", "action")
    ]
    table = table.assign(**{str(x): table[x].map(lambda v: float(f"{v:.4g}")) for x in figures})
    return table.rename(columns=lambda name: name.replace("_", " "))


def _record(assessment: Assessment) -> dict[str, Any]:
    fit, mdp = assessment.fit, assessment.fit.decisions.mdp
    fields = (
        "converged",
        "separated",
        "stop_reason",
        "l1",
        "log_likelihood",
        "objective",
    )
    return reward_record(fit.solution) | {
        **{name: getattr(fit, name) for name in fields},
        "weights": assessment.to_frame(),
        "resamples": len(assessment.samples),
        "confounded": assessment.confounded,
        "held_out": assessment.held_out.reset_index(),
        "l1_search": fit.l1_search,
        "worst": assessment.worst,
        "rates": assessment.rates,
        "coverage": mdp.coverage if isinstance(mdp, EstimatedMDP) else None,
        "history": fit.history,
    }
