"""The summary, record and plot of a safe policy."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.guarantees import RISK
from irl_opt.algorithms.decisions.held import ENOUGH_MOVES
from irl_opt.algorithms.decisions.improve import Improvement
from irl_opt.reports.document import Report, Section, Verdict, counted
from irl_opt.reports.findings import SHOWN, declaration, model_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.reports.prediction import STARTS
from irl_opt.reports.rounding import alone, rounded
from irl_opt.runtime.results import outputs_of
from irl_opt.verify.certificate import Certificate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAME = 1e-6
"""Probabilities that differ by less are not shown as a change."""


@outputs_of.register
def improvement_outputs(found: Improvement) -> Outputs:
    """The table is the policy. The plot has its gains, and the features that they come from."""
    figure = partial(_figure, found)

    def report() -> Report:
        start = STARTS["given" if found.mdp.start_is_given else "default"]
        facts = model_facts(found.mdp) | {"start": start, "solver": found.solver}
        span = found.mdp.criterion.span
        sections = [
            Section("Gain over the baseline", f"In the reward's units, {span}.", _shown(found)),
            *([_changes(found), _features(found)] if found.improved else []),
            Section("Where it comes from", figures={"Gains and features": figure}, detail=True),
            Section("How it was found", facts=facts),
            declaration(found.problem),
        ]
        return Report("Safe policy", _verdicts(found), sections)

    return Outputs("improvement", found.to_frame, lambda: _record(found), figure, report)


def _verdicts(found: Improvement) -> list[Verdict]:
    if not found.improved:
        verdicts = [Verdict("Nothing is safely better than the baseline, so this is the baseline.")]
    elif not found.proved and found.guarantee == "draws":
        text = (
            f"Not proved: on average it loses nothing in the fit's worst {RISK:.0%} of draws, but "
            "the draws may miss the truth."
        )
        verdicts = [Verdict(text)]
    elif not found.proved:
        text = (
            "Not proved: it is no worse than the baseline under the rewards that were found to "
            "explain the expert, but the decisions that were seen may leave more open."
        )
        verdicts = [Verdict(text)]
    elif found.guarantee == "draws":
        text = (
            f"Checked afresh: on average it loses nothing in the fit's worst {RISK:.0%} of draws."
        )
        verdicts = [Verdict(text, True)]
    else:
        text = (
            "Checked afresh: no reward that explains the expert makes it worse than the baseline."
        )
        verdicts = [Verdict(text, True)]
    if found.improved and found.possible_gain > 0:
        share = min(found.gain / found.possible_gain, 1.0)
        verdicts.append(Verdict(f"It keeps {share:.0%} of what planning with no guarantee gains."))
    if len(held := np.flatnonzero(found.held)):
        text = (
            f"It is held to the baseline in {counted(len(held), 'pair')} whose transitions rest on "
            f"fewer than {ENOUGH_MOVES} moves, first {found.mdp.pair(int(held[0]))}. To free them, "
            "pool them in estimate_mdp, or use a longer log."
        )
        verdicts.append(Verdict(text))
    return verdicts + [Verdict(f"About the guarantee: {found.caveat}.")] * bool(found.caveat)


def _gains(found: Improvement) -> dict[str, float]:
    if found.guarantee == "draws":
        worst, typical = f"in the worst {RISK:.0%} of draws", "mean over the draws"
    else:
        worst, typical = "under the worst reward", "under the recovered reward"
    return {worst: found.worst_gain, typical: found.gain, "with no guarantee": found.possible_gain}


def _shown(found: Improvement) -> dict[str, Any]:
    """The gains, to the digits that the distance from the worst to the typical one supports."""
    gains = _gains(found)
    figures = rounded(list(gains.values()), found.worst_gain, found.gain)
    return dict(zip(gains, figures, strict=True))


def _changes(found: Improvement) -> Section:
    differs = np.abs(found.policy - found.baseline) > SAME
    pairs = np.flatnonzero(differs & (found.policy > found.baseline))
    table = found.mdp.pair_frame(pairs[: 2 * SHOWN]).assign(
        baseline=alone(found.baseline.flat[pairs[: 2 * SHOWN]]),
        probability=alone(found.policy.flat[pairs[: 2 * SHOWN]]),
    )
    text = (
        f"The policy changes in {differs.any(axis=1).sum():,} of "
        f"{counted(found.mdp.n_states, 'state')}. These actions are taken more often"
    )
    if len(pairs) > len(table):
        text += f"; the table of the policy has {len(pairs) - len(table):,} more"
    return Section("What changes", f"{text}.", table=table)


def _by_feature(found: Improvement) -> pd.DataFrame:
    """The features that add most to the gain, or take most from it."""
    table = pd.DataFrame({"feature": found.changes.index, "change": found.changes.to_numpy()})
    table["gain"] = (found.changes * found.weights).to_numpy()
    return table.sort_values("gain", key=abs, ascending=False, kind="stable").head(SHOWN)


def _features(found: Improvement) -> Section:
    text = "The change in each feature's expectation, and what that is worth."
    if not np.isclose(found.weights @ found.changes, found.gain, rtol=0.01):
        text += " These are for one estimate of the transitions, and the gain for all their draws."
    table = _by_feature(found)
    table = table.assign(change=alone(table["change"]), gain=alone(table["gain"]))
    return Section("Features", text, table=table)


def _record(found: Improvement) -> dict[str, Any]:
    names = ("improved", "gain", "worst_gain", "possible_gain", "guarantee", "proved", "caveat")
    return {
        **{name: getattr(found, name) for name in names},
        "problem": str(found.problem),
        "objective": found.gain,
        "solver": found.solver,
        "certificate": asdict(Certificate(gap=found.gap)),
        "weights": found.weights.reset_index(),
        "changes": found.changes.reset_index(),
        "policy": found.to_frame(),
        "held": found.mdp.pair_frame(np.flatnonzero(found.held)),
    }


def _figure(found: Improvement) -> Figure:
    from irl_opt.reports.figures import draw_bars, new_figure

    gains, table = _gains(found), _by_feature(found)
    heights = [len(gains), max(len(table), 2)] if found.improved else [len(gains)]
    size = 6.4, 0.7 * len(heights) + 0.3 * sum(heights)
    figure, axes = new_figure(1, len(heights), size=size, height_ratios=heights)
    draw_bars(axes[0], list(gains), np.array(list(gains.values())))
    axes[0].set_xlabel("gain over the baseline")
    if found.improved:
        draw_bars(axes[1], table["feature"].tolist(), table["gain"].to_numpy())
        axes[1].set_xlabel("each feature's part in the safe policy's gain")
    for ax in axes:
        ax.locator_params(axis="x", nbins=5)
    return figure
