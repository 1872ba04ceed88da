"""Which parameters the observed choices cannot tell apart, and the smallest of the equal fits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr

from irl_opt.algorithms.fit.descent import SETTLED, Descent, Fitter
from irl_opt.logit.likelihood import Logit, NoValuesError
from irl_opt.numerics.arrays import Floats, Ints, largest

FLAT = 1e-10
"""An eigenvalue of the advantages' correlation matrix that counts as zero."""
POSSIBLE = 1e-12
"""A less likely action says nothing about the parameters, as long as it was never taken."""


@dataclass(frozen=True, eq=False)
class Directions:
    """The moves that the equalities among the side constraints allow, as orthonormal columns."""

    columns: Ints
    """The parameters that are estimated. Each has a row."""
    units: Floats
    """The moves are in parameters × units."""
    felt: Floats
    flat: Floats
    """Those that change no observed choice."""

    @property
    def confounded(self) -> list[Ints]:
        """The sets of parameters that can change together."""
        linked = np.abs(self.flat @ self.flat.T) > 1e-8
        loose = np.flatnonzero(linked.diagonal())
        n, group = connected_components(linked[np.ix_(loose, loose)], directed=False)
        return [self.columns[loose[group == g]] for g in range(n)]


def directions(
    fitter: Fitter, logit: Logit, counts: Floats, *, every_action: bool = False
) -> Directions:
    """With `every_action`, those that the expert all but rules out count too."""
    columns = np.flatnonzero(fitter.free)
    scores = logit.scores(columns, logit.advantages(columns))
    # Every action counts alike, so that a sure choice is not taken for no information.
    gaps = scores - scores[np.arange(len(scores)), logit.choices.argmax(axis=1)][:, None]
    possible = (counts > 0) | (logit.choices > POSSIBLE) | every_action
    rows = gaps[logit.allowed & possible & counts.any(axis=1, keepdims=True)]
    units = np.linalg.norm(rows, axis=0)
    units = np.where(
        units > 0, units, fitter.layout.vector(1.0, weights=fitter.features.sizes)[columns]
    )
    equalities = np.zeros((len(fitter.region.equalities), fitter.layout.size))
    equalities[:, fitter.layout.weights] = fitter.region.equalities
    equalities = equalities[:, columns] / units
    lengths = np.linalg.norm(equalities, axis=1, keepdims=True)
    allowed = np.eye(len(columns))
    if lengths.any():
        allowed = null_space(equalities / np.where(lengths > 0, lengths, 1.0))
    rows = rows / units @ allowed
    values, vectors = np.linalg.eigh(rows.T @ rows)
    moves = allowed @ vectors
    moves[np.abs(moves) < 1e-10] = 0.0
    return Directions(columns, units, moves[:, values >= FLAT], moves[:, values < FLAT])


def intercept_matters(fitter: Fitter, logit: Logit, counts: Floats) -> bool:
    """Whether a constant for each step changes choices in a way that no feature can.

    That holds whatever the side constraints say: a feature keeps its effect even if it is fixed.
    """
    features, mdp = logit.features, logit.features.mdp
    if not mdp.terminal.any():
        return False
    ones = (mdp.allowed.ravel() if features.per_action else ~mdp.terminal) * 1.0
    if fitter.has_many_weights or not fitter.hessian_fits:
        # The usual case with many weights needs no dense matrix: the features add up to a constant.
        matrix = features.matrix * (1 / features.sizes)
        missed = largest(matrix @ lsqr(matrix, ones, atol=1e-12, btol=1e-12)[0] - ones) > 1e-6
        if not (missed and fitter.hessian_fits):
            return missed
    loose = replace(fitter, region=fitter.region.whole, intercept=True, mistakes=False)
    position = logit.layout.intercept
    return not any(position in group for group in directions(loose, logit, counts).confounded)


def smallest(fitter: Fitter, descent: Descent, counts: Floats) -> Descent:
    """Of the unpenalised fits that are as likely as this one, that with the least Σ (sizeᵢ·wᵢ)²."""
    if descent.l1 or not (descent.converged and fitter.hessian_fits and fitter.region.complete):
        return descent
    sizes = fitter.layout.vector(1.0, weights=fitter.features.sizes)
    weights = fitter.layout.weights
    # Where few states were seen, the equal fits form a curve, which takes several moves to follow.
    for _ in range(30):
        found, parameters = (
            directions(fitter, descent.logit, counts),
            descent.logit.parameters.vector,
        )
        if not found.flat.size:
            break
        columns, move = found.columns, np.zeros(len(sizes))
        basis = np.zeros((len(sizes), found.flat.shape[1]))
        basis[columns] = np.linalg.qr(found.flat * (sizes[columns] / found.units)[:, None])[0]
        basis[np.abs(basis) < 1e-12] = 0.0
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
        worse = other.objective > descent.objective + SETTLED * max(descent.objective, 1.0)
        norms = [
            np.linalg.norm((x.logit.parameters.vector * sizes)[columns]) for x in (other, descent)
        ]
        if other.l1 or not other.converged or worse or norms[0] >= norms[1]:
            break
        descent = replace(other, rounds=descent.rounds)
    return descent
