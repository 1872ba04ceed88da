"""What `fit` decides for itself: an intercept, a penalty and a rate of mistakes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.descent import CLEAR, MOST_ROUNDS, Descent, Fitter, has_ended
from irl_opt.algorithms.fit.directions import Directions
from irl_opt.algorithms.fit.discount import FIRST, Profile, profile_discount
from irl_opt.algorithms.fit.identification import (
    directions,
    features_hold_constant,
    rivals_of_intercept,
    smallest,
    undetermined,
)
from irl_opt.algorithms.fit.mistakes import PROMISING, Misfit, misfit, with_mistakes
from irl_opt.algorithms.fit.optimiser.objective import negligible
from irl_opt.algorithms.fit.programs import smallest_weights
from irl_opt.algorithms.fit.start import costly_start, valid_start
from irl_opt.algorithms.fit.validation import choose_l1, overfits
from irl_opt.language.region import Region
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.runtime.call import announce

FEW_WEIGHTS = 10
"""A penalty gains about half a unit of log-likelihood for each weight that the data leave in
doubt. So no gain is clear with this many such weights at most, and this many decisions a weight."""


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
    suspected_rate: float = 0.0
    """The rate that they then suggest, if any."""
    misfit: Misfit | None = None
    """If a rate of mistakes would fit clearly better, but the decisions do not look like strays."""
    intercept_in_doubt: bool = False
    """Whether the intercept was left to the data, and is 0 only since they do not determine it."""

    def open_directions(self, counts: Floats) -> Directions | None:
        """With those of an intercept that is in doubt. None if there are too many weights."""
        fitter, descent = self.fitter, self.descent
        if not fitter.hessian_fits:
            return None
        loose = replace(fitter, intercept=fitter.intercept or self.intercept_in_doubt)
        return directions(loose, descent.logit, counts, every_action=descent.separated)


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
    ends = bool(mdp.terminal.any())
    left_to_data = given.intercept is None and not (ends and features_hold_constant(fitter))

    def with_intercept() -> Maximum:
        # Start with an intercept that cancels the entropy of choosing at random.
        entropy = np.log(mdp.allowed.sum(axis=1)[~mdp.terminal]).mean()
        start = costly_start(fitter, replace(parameters, intercept=-entropy))
        return _select(replace(fitter, intercept=True), start, decisions, given)

    rivals: Ints | None = np.zeros(0, int)
    if left_to_data and ends:
        rivals = rivals_of_intercept(fitter, costly_start(fitter, parameters), counts)
    found = None
    if rivals is None:
        found = with_intercept()
        # The start may have reached terminal states that the fitted expert all but never does.
        rivals = rivals_of_intercept(fitter, found.descent.logit, counts)
        if found.descent.separated or rivals is None:
            return found
    plain = _select(fitter, valid_start(fitter, parameters, counts), decisions, given)
    # An inequality may keep the weights from making up for the constant.
    if len(rivals) and _may_bind(fitter.region, plain.descent.logit.weights):
        found = found or with_intercept()
        loss = plain.descent.search.loss.value
        if found.descent.search.loss.value < loss - 100 * negligible(loss):
            return found
    return replace(plain, intercept_in_doubt=left_to_data)


def _may_bind(region: Region, weights: Floats) -> bool:
    """Whether an inequality among the side constraints may hold these weights back."""
    rows = (region.row_lower < region.row_upper).any()
    at_bound = ~region.fixed & ((weights <= region.lower) | (weights >= region.upper))
    return bool(rows or at_bound.any() or not region.complete)


def _select(fitter: Fitter, start: Logit, decisions: Decisions, given: Choices) -> Maximum:
    """Choose the penalty, and then whether to estimate a rate of mistakes."""
    counts = decisions.counts()

    def best(fitter: Fitter, l1: float, start: Logit) -> Maximum:
        estimate = given.discount is None
        return maximise(fitter, counts, l1, start, discount=estimate, max_rounds=given.max_rounds)

    l1, search, folds = given.l1 or 0.0, None, list[Logit]()
    n_weights = int(np.count_nonzero(~fitter.region.fixed))
    automatic = given.l1 is None and decisions.n_groups > 1
    ample = n_weights * FEW_WEIGHTS <= counts.sum() and not fitter.has_many_weights
    few, found = n_weights <= FEW_WEIGHTS, None
    if not automatic or (ample and few):
        found = best(fitter, l1, start)
    elif ample and fitter.hessian_fits:
        unpenalised = best(fitter, 0.0, start)
        if undetermined(fitter, unpenalised.descent, counts) <= FEW_WEIGHTS:
            found = unpenalised
    # If mistakes explain a rare action, its weight diverges. A larger penalty would not mend that,
    # but only make the weight explain the action in their place.
    diverges = automatic and found and found.descent.separated and not fitter.mistakes
    if found is None or (diverges and overfits(fitter, decisions, found.descent)):
        l1, folds, search = choose_l1(fitter, decisions, start)
        found = best(fitter, l1, folds[0])
    found = replace(found, l1_search=search, folds=folds)
    if given.mistake_rate is not None:
        return found
    plain, erring = found.descent, replace(fitter, mistakes=True)
    announce("looking for mistakes")
    near, gain = with_mistakes(erring, plain, counts)
    if gain <= CLEAR:
        rate = near.mistake_rate if gain > PROMISING else 0.0
        return replace(found, mistakes_in_doubt=True, suspected_rate=rate)
    # A rough fit is enough to judge the mistakes, unless they may move the discount too.
    mixed = best(erring, plain.l1, near) if given.discount is None else None
    judged = mixed.descent if mixed else erring.fit(counts, plain.l1, near, rough=True)
    if missed := misfit(judged, counts):
        return replace(found, misfit=missed)
    mixed = mixed or best(erring, plain.l1, judged.logit)
    # Weights that grow without limit in the plain model do so with mistakes too.
    descent = replace(mixed.descent, separated=plain.separated or mixed.descent.separated)
    return replace(mixed, descent=descent, l1_search=search)
