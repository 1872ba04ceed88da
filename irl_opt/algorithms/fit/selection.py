"""What `fit` decides for itself: an intercept, a penalty and a rate of mistakes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.descent import MOST_ROUNDS, ROUGH, Descent, Fitter, has_ended
from irl_opt.algorithms.fit.discount import FIRST, Profile, profile_discount
from irl_opt.algorithms.fit.identification import intercept_matters, smallest
from irl_opt.algorithms.fit.programs import smallest_weights
from irl_opt.algorithms.fit.start import costly_start, valid_start
from irl_opt.algorithms.fit.validation import CLEAR, choose_l1
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import announce

FEW_WEIGHTS = 10
"""Overfitting costs about half a unit of log-likelihood for each weight. So with this many weights
at most, and this many decisions for each, no penalty can gain what is `CLEAR`."""
HIGH_RATE = 0.1
"""A rate of mistakes to start from, well away from a local maximum of the likelihood at 0."""


@dataclass(frozen=True, eq=False)
class Choices:
    """The arguments of `fit` that choose its model. None leaves the choice to the data."""

    l1: float | None
    intercept: float | None
    mistake_rate: float | None
    """Where the fit starts, if the fitter estimates it in any case."""
    discount: float | None
    """γ, which is 1 for the average too."""
    max_rounds: int


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best fit of one model."""

    fitter: Fitter
    descent: Descent
    profile: Profile | None = None
    """If the discount was estimated."""
    l1_search: pd.DataFrame | None = None
    folds: list[Logit] = field(default_factory=list)
    mistakes_in_doubt: bool = False
    """Whether a rate of mistakes was left to the data, and they did not clearly show one."""


def maximise(
    fitter: Fitter,
    counts: Floats,
    l1: float,
    start: Logit,
    *,
    discount: bool,
    max_rounds: int = MOST_ROUNDS,
) -> Maximum:
    """Over the fitter's free parameters, and over the discount if that is asked for."""
    profile = None
    if discount:
        profile = profile_discount(fitter, counts, l1, start, max_rounds, fine=True)
        descent = profile.best
        # Fits that were cut short cannot be compared, so the best discount is then in doubt.
        if not all(has_ended(fit.search) for fit in profile.fits):
            descent = replace(descent, search=replace(descent.search, converged=False))
    else:
        announce("fitting")
        descent = fitter.fit(counts, l1, start, max_rounds=max_rounds)
    return Maximum(fitter, smallest(fitter, descent, counts), profile)


def select(fitter: Fitter, decisions: Decisions, given: Choices) -> Maximum:
    """The fit with what is given, and with whatever else the data clearly call for."""
    counts, mdp = decisions.counts(), decisions.mdp
    parameters = Parameters.of(
        smallest_weights(fitter.features, fitter.constraints, fitter.region),
        given.intercept or 0.0,
        given.mistake_rate or 0.0,
        FIRST if given.discount is None else given.discount,
    )
    may_have_intercept = given.intercept is None and mdp.terminal.any()
    if may_have_intercept and intercept_matters(fitter, costly_start(fitter, parameters), counts):
        # Start with an intercept that cancels the entropy of choosing at random.
        entropy = np.log(mdp.allowed.sum(axis=1)[~mdp.terminal]).mean()
        start = costly_start(fitter, replace(parameters, intercept=-entropy))
        found = _select(replace(fitter, intercept=True), start, decisions, given)
        # The start may have reached terminal states that the fitted expert all but never does.
        if found.descent.separated or intercept_matters(fitter, found.descent.logit, counts):
            return found
    start = valid_start(fitter, parameters, counts)
    return _select(fitter, start, decisions, given)


def _select(fitter: Fitter, start: Logit, decisions: Decisions, given: Choices) -> Maximum:
    """Choose the penalty, and then whether to estimate a rate of mistakes."""
    counts = decisions.counts()

    def best(fitter: Fitter, l1: float, start: Logit) -> Maximum:
        estimate = given.discount is None
        return maximise(fitter, counts, l1, start, discount=estimate, max_rounds=given.max_rounds)

    l1, search, folds = given.l1 or 0.0, None, list[Logit]()
    n_weights = int(np.count_nonzero(~fitter.region.fixed))
    automatic = given.l1 is None and decisions.n_groups > 1
    few = n_weights <= min(FEW_WEIGHTS, counts.sum() / FEW_WEIGHTS)
    found = best(fitter, l1, start) if few or not automatic else None
    # If mistakes explain a rare action, its weight diverges. A larger penalty would not mend that,
    # but only make the weight explain the action in their place.
    if found is None or (automatic and found.descent.separated and not fitter.mistakes):
        l1, folds, search = choose_l1(fitter, decisions, start)
        found = best(fitter, l1, folds[0])
    if given.mistake_rate is None and found.descent.converged:
        announce("looking for mistakes")
        erring = replace(fitter, mistakes=True)
        if near := _with_clear_mistakes(erring, found.descent, counts):
            plain, found, folds = found.descent, best(erring, found.descent.l1, near), []
            # Weights that grow without limit in the plain model do so with mistakes too.
            separated = plain.separated or found.descent.separated
            found = replace(found, descent=replace(found.descent, separated=separated))
    in_doubt = given.mistake_rate is None and not found.fitter.mistakes
    return replace(found, l1_search=search, folds=folds, mistakes_in_doubt=in_doubt)


def _with_clear_mistakes(fitter: Fitter, plain: Descent, counts: Floats) -> Logit | None:
    """An expert who makes mistakes and explains the decisions clearly better, if one is found."""
    if plain.separated and (fitter.has_many_weights or fitter.is_perfect(plain.logit, counts)):
        return None
    starts = [plain.logit.with_mistake_rate(rate) for rate in (0.003, 0.03, HIGH_RATE, 0.3)]
    start = min(starts, key=lambda start: start.loss(counts))
    if plain.logit.loss(counts) - start.loss(counts) > CLEAR:
        return start
    # Many weights can fit noise by making some choices sure and calling the rest mistakes.
    if fitter.has_many_weights:
        return None
    # Mistakes shrink the weights of the plain fit, and at those weights the best rate may be 0. So
    # refit the weights at a high rate, and only then free the rate. Rough fits show a clear gain.
    slack = max(ROUGH, CLEAR / 10 / len(plain.logit.weights))
    start = plain.logit.with_mistake_rate(HIGH_RATE)
    for stage in (replace(fitter, mistakes=False), fitter):
        trial = stage.fit(counts, plain.l1, start, rough=True, slack=slack, max_rounds=30)
        start = trial.logit
    gain = (plain.objective - trial.objective) * counts.sum()
    return trial.logit if gain > CLEAR else None
