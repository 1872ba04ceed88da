"""Which parameters the observed choices cannot tell apart, and the smallest of the equal fits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import lsqr

from irl_opt.algorithms.fit.descent import Descent, Fitter
from irl_opt.algorithms.fit.directions import Directions
from irl_opt.algorithms.fit.optimiser.objective import negligible
from irl_opt.logit.likelihood import Logit, NoValuesError
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import IMPOSSIBLE_TOL, ROUNDING


def directions(
    fitter: Fitter, logit: Logit, counts: Floats, *, every_action: bool = False
) -> Directions:
    """For the observed states. With `every_action`, those of negligible probability count too."""
    columns = np.flatnonzero(fitter.free)
    scores = logit.scores(columns, logit.advantages(columns))
    possible = (counts > 0) | (logit.choices > IMPOSSIBLE_TOL) | every_action
    seen = counts.any(axis=1, keepdims=True)
    return Directions.of(logit, columns, scores, fitter.region, possible & seen)


def intercept_matters(fitter: Fitter, logit: Logit, counts: Floats) -> bool:
    """Whether a constant for each step changes choices in a way that no feature can.

    The side constraints are ignored, so a feature counts even if its weight is fixed.
    """
    features, mdp = logit.features, logit.features.mdp
    if not mdp.terminal.any():
        return False
    ones = (mdp.allowed.ravel() if features.per_action else ~mdp.terminal) * 1.0
    if fitter.has_many_weights or not fitter.hessian_fits:
        # The usual case with many weights needs no dense matrix: the features add up to a constant.
        matrix = features.matrix * (1 / features.sizes)
        missed = largest(matrix @ lsqr(matrix, ones, atol=ROUNDING, btol=ROUNDING)[0] - ones) > 1e-6
        if not (missed and fitter.hessian_fits):
            return missed
    loose = replace(fitter, region=fitter.region.whole, intercept=True, mistakes=False)
    position = logit.layout.intercept
    return not any(position in group for group in directions(loose, logit, counts).confounded)


def smallest(fitter: Fitter, descent: Descent, counts: Floats) -> Descent:
    """Of the unpenalised fits that are as likely as this one, that with the least Σ (sizeᵢ·wᵢ)²."""
    if descent.l1 or not (descent.converged and fitter.hessian_fits and fitter.region.complete):
        return descent
    sizes, weights = descent.logit.sizes, fitter.layout.weights
    # Where few states were seen, the equal fits form a curve, which takes several moves to follow.
    for _ in range(30):
        found = directions(fitter, descent.logit, counts)
        parameters = descent.logit.parameters.vector
        if not found.flat.size:
            break
        columns, move = found.columns, np.zeros(len(sizes))
        basis = np.zeros((len(sizes), found.flat.shape[1]))
        basis[columns] = np.linalg.qr(found.flat * (sizes[columns] / found.units)[:, None])[0]
        basis[np.abs(basis) < ROUNDING] = 0.0
        move -= basis @ (basis[columns].T @ (parameters * sizes)[columns]) / sizes
        basis /= sizes[:, None]
        move += basis @ fitter.region.nearest((parameters + move)[weights], basis[weights])
        if largest(move * sizes) < 1e-6:
            break
        parameters = parameters + move
        parameters[weights] = fitter.region.clip(parameters[weights])
        try:
            other = fitter.fit(counts, 0.0, descent.logit.at_vector(parameters))
        except NoValuesError:
            break
        worse = other.objective > descent.objective + negligible(descent.objective)
        norms = [
            np.linalg.norm((x.logit.parameters.vector * sizes)[columns]) for x in (other, descent)
        ]
        if other.l1 or not other.converged or worse or norms[0] >= norms[1]:
            break
        descent = replace(other, search=replace(other.search, rounds=descent.search.rounds))
    return descent
