"""A starting point for a fit, where the logit model has no values at the smallest weights.

At γ = 1 the logit model has no values unless every cycle costs more than the entropy of its
choices, so it has none at w = 0. A high enough cost for each step always gives values. That cost is
the intercept if there is one, and otherwise must come from the features.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import lsqr

from irl_opt.algorithms.fit.descent import Fitter
from irl_opt.errors import InputError
from irl_opt.logit.likelihood import Logit, NoValuesError
from irl_opt.logit.parameters import Parameters
from irl_opt.numerics.arrays import Floats, Sparse

STAGES = 15
"""The most fits over which an artificial cost for each step is withdrawn."""
DISCOUNTS = (0.9, 0.99, 0.999, 0.9999)
"""Under the average, fits at these discounts in turn provide a start."""


def costly_start(fitter: Fitter, parameters: Parameters) -> Logit:
    """The expert of these parameters or, if that has no values, one whose steps cost enough."""
    try:
        return fitter.logit(parameters)
    except NoValuesError:
        if not fitter.features.mdp.terminal.any():
            raise
    best = np.asarray(_steps(fitter) @ parameters.weights).max()
    return fitter.logit(replace(parameters, intercept=-best - _step_cost(fitter)))


def valid_start(fitter: Fitter, parameters: Parameters, counts: Floats) -> Logit:
    """An expert with values, whose parameters differ from these in the weights alone."""
    mdp = fitter.features.mdp
    try:
        return fitter.logit(parameters)
    except NoValuesError as error:
        reason = error
    search = _by_cost if mdp.terminal.any() else _by_discount
    plain = replace(fitter, intercept=False, mistakes=False, moves=None)
    if found := search(plain, parameters, counts):
        return found
    raise InputError(
        f"no weights were found to start the fit from, since {reason}. Leave the intercept to the "
        "fit, add a feature that every step has, loosen the side constraints, or use a discount "
        "below 1"
    )


def _by_cost(fitter: Fitter, parameters: Parameters, counts: Floats) -> Logit | None:
    region, steps = fitter.region, _steps(fitter)
    # Least squares finds weights that pay about 1 at every step. A negative multiple is a cost.
    scale = ~region.fixed / fitter.features.sizes
    constant = scale * lsqr(steps * scale, np.ones(steps.shape[0]))[0]
    weights = region.clip(parameters.weights - _step_cost(fitter) * constant)
    if region.contains(weights):
        with suppress(NoValuesError):
            return fitter.logit(replace(parameters, weights=weights))
    # Otherwise fit with an extra cost, which the weights take over as it is withdrawn.
    logit, wanted = costly_start(fitter, parameters), parameters.intercept
    for _ in range(STAGES):
        logit = fitter.fit(counts, 0.0, logit, rough=True, max_rounds=10).logit
        extra = logit.parameters.intercept - wanted
        for kept in 1 - 0.5 ** np.arange(8):
            with suppress(NoValuesError):
                logit = logit.changed(intercept=wanted + kept * extra)
                break
        else:
            return None
        if not kept:
            return logit
    return None


def _by_discount(fitter: Fitter, parameters: Parameters, counts: Floats) -> Logit | None:
    for discount in DISCOUNTS:
        trial = replace(parameters, discount=discount)
        logit = fitter.fit(counts, 0.0, fitter.logit(trial), rough=True).logit
        with suppress(NoValuesError):
            return logit.changed(discount=1.0)
        parameters = logit.parameters
    return None


def _steps(fitter: Fitter) -> Sparse:
    """The features of each step that can be taken."""
    features, mdp = fitter.features, fitter.features.mdp
    if fitter.routes:
        return fitter.routes.by_link[np.flatnonzero(fitter.routes.used)]
    return features.matrix[np.flatnonzero(mdp.allowed if features.per_action else ~mdp.terminal)]


def _step_cost(fitter: Fitter) -> float:
    """A cost above the entropy of any state's choice."""
    return float(np.log(fitter.features.mdp.allowed.sum(axis=1).max()) + 1)
