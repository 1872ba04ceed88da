"""What a reader must know about a fit before using its weights."""

from collections.abc import Iterator

import numpy as np

from irl_opt.algorithms.fitting.assessment import Assessment
from irl_opt.algorithms.fitting.validation import MODELS
from irl_opt.model.decisions import Decisions
from irl_opt.model.estimation import EstimatedMDP
from irl_opt.model.log import ABSENT
from irl_opt.reports.document import Verdict, counted, some

LITTLE = 0.05
"""A share of the baseline's uncertainty that is too small to call an explanation."""
THIN = 5
FEW_RESAMPLES = 100


def verdicts(assessment: Assessment) -> Iterator[Verdict]:
    fit = assessment.fit
    left = f"{fit.descent.rounds[-1]['possible_gain']:.1e} per decision"
    if fit.converged:
        yield Verdict(f"The fit has settled: its last program could gain at most {left}.", True)
    else:
        yield Verdict(f"The fit was cut short while its last program could gain {left}.", False)
    if fit.separated:
        yield Verdict(
            "The data are separated: one reward explains some or all choices perfectly, and a "
            f"larger one does better still. The penalty (λ = {fit.l1:.3g}) or a constraint sets "
            "the size of the weights, so trust neither that nor the intervals."
        )
    yield from _impossible(fit.decisions)
    yield from _prediction(assessment)
    yield from _weights(assessment)
    if isinstance(mdp := fit.decisions.mdp, EstimatedMDP):
        table = mdp.coverage
        weak = table[table["evidence"] < THIN]
        text = "The transitions were estimated from a log, and the intervals take them as known."
        if len(weak):
            text += f" {len(weak):,} of {len(table):,} pairs rest on fewer than {THIN} transitions."
        if (none := weak[weak["evidence"] == 0]["source"]).size:
            text += f" Those with none, {none.size:,} in all, are {none.iloc[0]}."
        yield Verdict(text)


def _impossible(decisions: Decisions) -> Iterator[Verdict]:
    """The fit counts decisions alone, so nothing else would show a log of another world."""
    mdp, log = decisions.mdp, decisions.log
    if log is None:
        return
    rows = np.flatnonzero(log.acted & (log.next_state != ABSENT))
    if not len(rows) or isinstance(mdp, EstimatedMDP):
        return
    if len(wrong := rows[mdp.matrix[log.pairs[rows], log.next_state[rows]] == 0]):
        yield Verdict(
            f"The model rules out {len(wrong):,} of the log's {counted(len(rows), 'transition')}, "
            f"first after {decisions.where(wrong[0])}. Check the transitions, and the log's "
            "episodes and steps."
        )


def _prediction(assessment: Assessment) -> Iterator[Verdict]:
    if assessment.held_out.empty:
        yield Verdict("No episodes could be held out or resampled, so there are no intervals.")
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
        text += " A feature for each action would let it match them." * worse
        yield Verdict(f"{text} {agreement}")
    else:
        text = (
            f"On held-out decisions the reward removes {share:.1%} of the uncertainty that the "
            "overall action rates leave."
        )
        if share < LITTLE:
            yield Verdict(f"These data determine little. {text} {agreement}")
        else:
            yield Verdict(f"{text} {agreement}", True)
    if by_state["gain"] < -2 * by_state["standard_error"]:
        yield Verdict(
            "Each state's own action rates predict better than the reward does, so the decisions "
            "follow something that these features, or a logit choice, cannot express."
        )


def _weights(assessment: Assessment) -> Iterator[Verdict]:
    table = assessment.intervals
    if idle := [group[0] for group in assessment.confounded if len(group) == 1]:
        yield Verdict(
            f"No observed choice depends on {counted(len(idle), 'weight')}: {some(idle)}."
        )
    sets = [group for group in assessment.confounded if len(group) > 1]
    for group in sets[:3]:
        yield Verdict(
            f"The data cannot tell {len(group):,} weights apart: {some(group)}. They can change "
            "together without changing any observed choice, so their values and intervals hold for "
            "one of many equal answers. Drop a feature, or fix a weight."
        )
    if len(sets) > 3:
        yield Verdict(f"That also holds for {counted(len(sets) - 3, 'more set')} of weights.")
    if not assessment.confounded:
        yield Verdict("The data tell every weight from the others.", True)
    if len(assessment.samples):
        signed = int(((table["low"] > 0) | (table["high"] < 0)).sum())
        text = f"The 95% interval excludes zero for {signed:,} of {counted(len(table), 'weight')}."
        if assessment.fit.l1 and (zeros := int((table["weight"] == 0).sum())):
            text += f" The penalty holds {zeros:,} at zero, which does not show that they are."
        if few := len(assessment.samples) < FEW_RESAMPLES:
            text += (
                f" From only {len(assessment.samples)} resamples, intervals tend to be too narrow."
            )
        sure = signed == len(table) and not (few or assessment.fit.separated)
        yield Verdict(text, sure or None)
    elif not assessment.resamples and len(assessment.held_out):
        yield Verdict(
            "There are no intervals, so nothing here shows that a weight differs from zero. Ask "
            "for them with assess(resamples) or --resamples; each costs about one fit at this λ."
        )
    if lost := assessment.resamples - len(assessment.samples):
        yield Verdict(
            f"{lost:,} of {counted(assessment.resamples, 'resample')} are left out: they had no "
            "verified fit, or time ran out."
        )
