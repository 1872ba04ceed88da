"""Which parameters the observed choices cannot tell apart, and the smallest of the equal fits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from irl_opt.algorithms.fit.descent import Descent, Fitter
from irl_opt.algorithms.fit.directions import Directions
from irl_opt.algorithms.fit.optimiser.objective import negligible
from irl_opt.logit.likelihood import Logit, NoValuesError
from irl_opt.numerics.arrays import EPSILON, Floats, Ints, csr, largest
from irl_opt.numerics.tolerances import IMPOSSIBLE_TOL, ROUNDING, TOLERANCE


def directions(
    fitter: Fitter, logit: Logit, counts: Floats, *, every_action: bool = False
) -> Directions:
    """For the observed states. With `every_action`, those of negligible probability count too."""
    columns = np.flatnonzero(fitter.free)
    seen, scores = counts.any(axis=1), np.zeros((*counts.shape, len(columns)))
    scores[seen] = logit.advantages_in(np.flatnonzero(seen), columns)
    if logit.mistake_rate:
        scores = logit.scores(columns, scores) * logit.per_log_odds(columns)
    possible = (counts > 0) | (logit.choices > IMPOSSIBLE_TOL) | every_action
    return Directions.of(logit, columns, scores, fitter.region, possible & np.c_[seen])


def features_hold_constant(fitter: Fitter) -> bool:
    """Whether some move of the weights, which the equalities allow, pays 1 more at each step."""
    features, region = fitter.features, fitter.region
    mdp = features.mdp
    ones = (mdp.allowed.ravel() if features.per_action else ~mdp.terminal) * 1.0
    units = ~region.fixed / features.sizes
    ties = region.equalities * units
    ties /= np.abs(ties).max(axis=1, keepdims=True).clip(1e-300)
    # Least squares by the normal equations, which are small even where the states are many.
    matrix, scale = features.matrix, sparse.diags_array(units)
    normal = scale @ (matrix.T @ matrix) @ scale + csr(ties).T @ csr(ties)
    wanted = units * (ones @ matrix)
    move = lsqr(normal, wanted, atol=0, btol=EPSILON, conlim=0, iter_lim=10 * len(units) + 100)[0]
    return max(largest(matrix @ (units * move) - ones), largest(ties @ move)) <= TOLERANCE


def rivals_of_intercept(fitter: Fitter, logit: Logit, counts: Floats) -> Ints | None:
    """The weights that can make up for a constant at each step, or None if none can.

    The result is empty if the constant changes no observed choice.
    """
    if not fitter.hessian_fits:
        return None
    loose, position = replace(fitter, intercept=True, mistakes=False), logit.layout.intercept
    groups = directions(loose, logit, counts).confounded
    return next((group[group != position] for group in groups if position in group), None)


def undetermined(fitter: Fitter, descent: Descent, counts: Floats) -> int:
    """How many weights an unpenalised fit leaves in doubt.

    Such a weight is within three standard errors of 0, and one of them changes the log odds of the
    choices by over 0.1.
    """
    columns = np.flatnonzero(fitter.free)
    if descent.separated or not descent.converged:
        return len(columns)
    loss = descent.search.loss
    _, hessian, scales = loss.derivatives(columns)
    values, vectors = np.linalg.eigh(hessian * counts.sum() / np.outer(scales, scales))
    errors = np.sqrt(vectors**2 @ (1 / values.clip(ROUNDING)))
    doubtful = errors > np.maximum(np.abs(loss.point[columns]) * scales / 3, 0.1)
    return int(np.count_nonzero(doubtful[columns < fitter.layout.n_weights]))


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
            other = fitter.at(counts, 0.0, descent.logit.at_vector(parameters))
        except NoValuesError:
            break
        # Under constraints a descent can drift back along the equal fits, so it runs only if due.
        if other.objective > (most := descent.objective + negligible(descent.objective)):
            other = fitter.fit(counts, 0.0, other.logit)
        norms = [
            np.linalg.norm((x.logit.parameters.vector * sizes)[columns]) for x in (other, descent)
        ]
        if other.l1 or not other.converged or other.objective > most or norms[0] >= norms[1]:
            break
        descent = replace(other, search=replace(other.search, rounds=descent.search.rounds))
    return descent
