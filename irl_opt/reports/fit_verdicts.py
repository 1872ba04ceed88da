"""What a reader must know about a fit before using its weights."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.assessment import INTERCEPT, Assessment
from irl_opt.algorithms.fit.discount import GRID
from irl_opt.algorithms.fit.estimates import Fitted
from irl_opt.algorithms.fit.validation import MODELS
from irl_opt.logit.parameters import OTHER_NAMES
from irl_opt.model.labels.links import LINK
from irl_opt.model.logs.decisions import Decisions
from irl_opt.model.logs.estimation import FEW_TRANSITIONS, EstimatedMDP
from irl_opt.model.logs.log import ABSENT
from irl_opt.reports.document import Verdict, counted, some
from irl_opt.reports.rounding import rounded, with_interval

LEAST_EXPLAINED = 0.05
"""A share of the baseline's uncertainty that is too small to call an explanation."""
FEW_RESAMPLES = 100
NAMED_MISSES = 3
HORIZON_RATIO = 10
"""An interval for the discount says little if the horizon 1 / (1 − γ) varies this much in it."""


def verdicts(assessment: Assessment) -> Iterator[Verdict]:
    """First on convergence, then on the model, and last on the weights, which rest on both."""
    fit = assessment.fit
    left = f"{fit.history['possible_gain'].iloc[-1]:.1e} per decision"
    if fit.converged:
        yield Verdict(f"The fit has settled: its last program could gain at most {left}.", True)
    else:
        yield Verdict(f"The fit was cut short while its last program could gain {left}.", False)
    if fit.separated:
        yield Verdict(
            "The data are separated: one reward explains some or all choices perfectly"
            f"{', apart from mistakes' * bool(fit.mistake_rate)}, and a larger one does better "
            f"still. The penalty (λ = {fit.l1:.3g}) or a constraint sets the size of the weights, "
            "so do not trust that. There are no intervals."
        )
    if fit.separated and fit.uncertainty.maximum.fitter.moves and not fit._better_method:
        yield Verdict(
            "Transitions that rest on few moves can be bent to explain the choices, which looks "
            "like separation too. Pool them (--pool), or take them as known with "
            'transitions="fixed" (--fixed-transitions).'
        )
    if method := fit._better_method:
        yield Verdict(
            f"This expert is consistent, and fit is made for a noisy one. Use {method} (irl-opt "
            f"recover{' --exceptions auto' * ('exceptions' in method)}), which gives the range of "
            "each weight under which the decisions are optimal."
        )
    yield from _impossible(fit.decisions)
    model = [*_prediction(assessment), *_misfit(assessment), *_assumptions(assessment)]
    yield from model
    yield from _other_parameters(assessment)
    yield from _identification(assessment)
    yield from _intervals(assessment, sound=all(verdict.good for verdict in model))
    yield from _transitions(fit)


def _transitions(fit: Fitted) -> Iterator[Verdict]:
    mdp = fit.mdp
    if not (mdp.evidence or isinstance(mdp, EstimatedMDP)):
        return
    text = "The transitions were estimated from a log, and the intervals take them as known."
    if fit.uncertainty.maximum.fitter.moves:
        text = "The transitions were fitted along with the weights, and the intervals allow for it."
    elif mdp.evidence:
        text += " Their errors can bias the weights."
    if isinstance(mdp, EstimatedMDP):
        table = mdp.coverage
        if len(weak := table[table["evidence"] < FEW_TRANSITIONS]):
            text += (
                f" {len(weak):,} of {len(table):,} pairs rest on fewer than {FEW_TRANSITIONS} "
                "transitions, and an outcome that the log never showed counts as impossible."
            )
        if (none := weak[weak["evidence"] == 0]["source"]).size:
            text += f" Those with none, {none.size:,} in all, are {none.iloc[0]}."
    yield Verdict(text)


def _impossible(decisions: Decisions) -> Iterator[Verdict]:
    """The fit ignores the log's transitions, so only this shows that they contradict the model."""
    mdp, log = decisions.mdp, decisions.log
    if log is None:
        return
    rows = np.flatnonzero(log.acted & (log.next_state != ABSENT) & (log.weight > 0))
    if not len(rows) or mdp.evidence or isinstance(mdp, EstimatedMDP):
        return
    if len(wrong := rows[mdp.matrix[log.pairs[rows], log.next_state[rows]] == 0]):
        yield Verdict(
            f"The model rules out {len(wrong):,} of the log's {counted(len(rows), 'transition')}, "
            f"first after {decisions.where(wrong[0])}. Check the transitions, and the log's "
            "episodes and steps."
        )


def _prediction(assessment: Assessment) -> Iterator[Verdict]:
    if assessment.fit.decisions.n_groups < 2:
        yield Verdict("No episodes could be held out or resampled, so there are no intervals.")
        return
    if assessment.held_out.empty:
        yield Verdict("The time limit was reached before the fit was scored on held-out episodes.")
        return
    scores = assessment.held_out.to_dict("index")
    fitted, overall, by_state, _ = (scores[model] for model in MODELS)
    share = overall["gain"] / max(-overall["log_likelihood"], 1e-12)
    agreement = (
        f"Its likeliest action is the one taken {fitted['agreement']:.1%} of the time, against "
        f"{overall['agreement']:.1%} for those rates."
    )
    if overall["gain"] <= 2 * overall["standard_error"]:
        worse = overall["gain"] < -2 * overall["standard_error"]
        text = (
            "These data determine little: on held-out decisions the reward is "
            f"{'clearly worse' if worse else 'not clearly better'} than the overall action rates, "
            "which ignore the state."
        )
        text += " A feature for each action would let it match them." * (
            worse and assessment.fit.mdp.links is None
        )
        yield Verdict(f"{text} {agreement}")
    else:
        text = (
            f"On held-out decisions the reward removes {share:.1%} of the uncertainty that the "
            "overall action rates leave."
        )
        if share < LEAST_EXPLAINED:
            yield Verdict(f"These data determine little. {text} {agreement}")
        else:
            yield Verdict(f"{text} {agreement}", True)
    if by_state["gain"] < -2 * by_state["standard_error"]:
        yield Verdict(
            "Each state's own action rates predict better than the reward does, so the decisions "
            "follow something that these features, or a logit choice, cannot express."
        )


def _misfit(assessment: Assessment) -> Iterator[Verdict]:
    if (misfit := assessment.misfit) is None:
        return
    text = "The model is not clearly better than choosing at random, even with a rate of mistakes."
    if misfit.p_value is not None:
        text = (
            f"The model misses some decisions. Calling {misfit.rate:.0%} of them mistakes would "
            f"fit better, but they are not spread as mistakes are ({_p(misfit.p_value)})."
        )
    misses = with_links_named(assessment.misses.head(NAMED_MISSES))
    *parts, choice = misses.columns[: list(misses).index("visits")]
    places = [
        f"{choice} {row[choice]!r} in {', '.join(f'{x} {row[x]!r}' for x in parts)} "
        f"({row['taken']:,.0f} times, expected {_amount(row['expected'])})"
        for row in misses.to_dict("records")
    ]
    yield Verdict(
        f"{text} So the weights are those of the plain logit, which misses most: "
        f"{'; '.join(places)}. Look there for a missing feature or a wrong side constraint. "
        "mistakes=True (--mistakes on) fits the rate all the same.",
        False,
    )


def _p(value: float) -> str:
    return f"p = {value:.1g}" if value >= 1e-12 else "p < 1e-12"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _assumptions(assessment: Assessment) -> Iterator[Verdict]:
    fit = assessment.fit
    if (discount := assessment.discount_test) and discount.rejects:
        expert = fit.solution.features.mdp
        other: str | int = "estimate"
        if discount.larger and expert.gamma >= GRID[-1]:  # No estimate is larger.
            other = 1 if expert.terminal.any() else "average"
        yield Verdict(
            f"The data reject the {expert.criterion} ({_p(discount.p_value)}): "
            f"a {'larger' if discount.larger else 'smaller'} discount fits better, and would "
            f"change the weights. Fit with discount={json.dumps(other)}, or --discount {other}. If "
            "you know the discount, a feature is probably missing, which shows in the same way.",
            False,
        )
    if (spread := assessment.spread_test) and spread.rejects:
        names = [*fit.features.names, *(f"the {name}" for name in OTHER_NAMES)]
        yield Verdict(
            f"The {fit.decisions.unit} do not share one reward: their scores for "
            f"{names[spread.position]} vary {spread.ratio:.1f} times as much as one reward allows "
            f"({_p(spread.p_value)}). The weights are a blend. If a column of your table tells the "
            "kinds apart, fit the rows of each as a log of its own; fit cannot find the kinds.",
            False,
        )
    if assessment.constraints_rejected:
        yield Verdict(
            "The data clearly pull against a side constraint. The weights and their intervals "
            "hold only if it is true."
        )


def _other_parameters(assessment: Assessment) -> Iterator[Verdict]:
    table, fit = assessment.other_parameters, assessment.fit
    if "mistake rate" in table.index:
        value, low, high = 100 * table.loc[["mistake rate"], ["value", "low", "high"]].to_numpy()[0]
        share = f"{value:.2g}" if np.isnan(low) else rounded([value], low, high)[0]
        yield Verdict(
            f"The fit takes {share}% of the decisions as mistakes, which are drawn at random and "
            "do not count in the weights."
        )
    if "discount" in table.index:
        low, high = (float(table[end]["discount"]) for end in ("low", "high"))
        text = f"The discount is estimated as {with_interval(float(fit.discount), low, high)}."
        if not table.loc["discount", "identified"]:
            text = (
                f"The data do not determine the discount. The weights are for {fit.discount:.4g}."
            )
        if (1 - low) / (1 - high) > HORIZON_RATIO:
            text += f" The likelihood is flat in it: any from {low:.4g} to {high:.4g} fits."
        yield Verdict(text)


def _identification(assessment: Assessment) -> Iterator[Verdict]:
    if idle := [group[0] for group in assessment.confounded if len(group) == 1]:
        yield Verdict(
            f"No observed choice depends on {counted(len(idle), 'weight')}: {some(idle)}."
        )
    sets = [group for group in assessment.confounded if len(group) > 1]
    for group in sets[:3]:
        if len(rivals := [name for name in group if name != INTERCEPT]) < len(group):
            yield Verdict(
                f"The data cannot tell a constant for each step from {some(rivals)}. Those "
                f"weights are for a constant of {assessment.fit.intercept:.3g}, and have no "
                "intervals. If you know the constant, give it as intercept= (--intercept); or fix "
                "one of them with a side constraint."
            )
            continue
        yield Verdict(
            f"The data cannot tell {len(group):,} weights apart: {some(group)}. They can change "
            "together without changing any observed choice, so their values are one of many equal "
            "answers, and have no intervals. Fix one with a side constraint, or drop a feature."
        )
    if len(sets) > 3:
        yield Verdict(f"That also holds for {counted(len(sets) - 3, 'more set')} of weights.")
    if assessment.to_frame()["identified"].all():
        yield Verdict("The data tell every weight from the others.", True)


def _intervals(assessment: Assessment, *, sound: bool) -> Iterator[Verdict]:
    """An interval that excludes zero is a pass only in a model that nothing speaks against."""
    fit = assessment.fit
    table = assessment.intervals[~fit.uncertainty.maximum.fitter.region.fixed]
    if table["low"].notna().any():
        signed = int(((table["low"] > 0) | (table["high"] < 0)).sum())
        text = f"The 95% interval excludes zero for {signed:,} of {counted(len(table), 'weight')}."
        if fit.l1:
            text += " The weights are penalised, and the intervals those of the unpenalised fit."
        if few := bool(assessment.resamples) and len(assessment.samples) < FEW_RESAMPLES:
            text += (
                f" From only {len(assessment.samples)} resamples, intervals tend to be too narrow."
            )
        if signed and not sound:
            text += " That holds only as far as the model does: see above."
        yield Verdict(text, (signed == len(table) and sound and not few) or None)
    elif assessment.no_intervals and fit.decisions.n_groups > 1 and not fit.separated:
        yield Verdict(
            f"Nothing shows that a weight differs from zero. There is {assessment.no_intervals}."
        )
    if assessment.resamples and (lost := assessment.resamples - len(assessment.samples)):
        yield Verdict(
            f"{lost:,} of {counted(assessment.resamples, 'resample')} are left out: they had no "
            "verified fit, or time ran out."
        )


def with_links_named(table: pd.DataFrame) -> pd.DataFrame:
    """A table of pairs in which a parallel link's id has joined its next state."""
    if LINK not in table or "next_state" not in table:
        return table
    links = zip(table["next_state"], table[LINK], strict=True)
    named = [node if key == "" else f"{node} by {key}" for node, key in links]
    return table.assign(next_state=named).drop(columns=LINK)
