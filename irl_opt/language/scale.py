"""The units in which an expert's margins are given to a solver.

A solver's errors are absolute, so each row must be divided by the size of what is in it. With few
weights the terms of a margin may cancel whatever the weights are, which random weights reveal.
"""

from __future__ import annotations

import numpy as np

from irl_opt.language.comparisons import MIN_SHARE, RANDOM_DRAWS, Comparisons
from irl_opt.language.sources import Sizes
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import Floats, Sparse, compact, csr, row_scales
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import ROUNDING


def margin_sizes(
    comparisons: Comparisons, features: Features, sizes: Floats, units: Floats, amounts: Floats
) -> Sizes:
    """Find the size of each margin, for centred features of these ordinary `sizes`.

    An ordinary value of a feature counts at its weight's unit, and an outlier at the weight's
    actual size, `amounts`.
    """
    chain, mdp = comparisons.chain, comparisons.mdp
    finest = float((units * sizes).min())

    def largest_terms(matrix: Sparse) -> Floats:
        ordinary = clipped(matrix, sizes)
        excess = csr(abs(matrix) - ordinary)
        return np.maximum(row_scales(ordinary, units), row_scales(excess, amounts))

    collected = chain.collected(features)
    immediate: Floats | float = 0.0
    if features.per_action:
        differences = csr(features.matrix[comparisons.pairs] - collected[comparisons.states])
        immediate = largest_terms(without_rounding(differences, sizes))
    ahead = comparisons.largest_ahead(largest_terms(collected), finest)
    gross = comparisons.sizes(ahead, immediate, finest)
    if not features.per_action and len(sizes) >= mdp.n_states:
        return Sizes(gross, gross, ahead, np.zeros(mdp.shape, bool))

    draws = np.random.default_rng(0).normal(size=(RANDOM_DRAWS, len(units))) * units
    advantages = [np.abs(comparisons.advantages(features.reward(weights))) for weights in draws]
    typical = np.max(advantages, axis=0) / mdp.gamma
    noise = gross * ROUNDING * max(1.0, chain.horizon / 100)
    noise.flat[comparisons.pairs] /= comparisons.rarity
    always_zero = typical <= noise
    least = MIN_SHARE * np.maximum(gross, finest * (gross >= MIN_SHARE * finest))
    net = np.minimum(np.maximum(SCALE_GAP * typical, least), gross)
    return Sizes(np.where(always_zero, gross, net), gross, ahead, always_zero)


def clipped(features: Sparse, sizes: Floats) -> Sparse:
    """The absolute values, with each outlier cut down to its feature's size."""
    values = abs(features)
    values.data = np.minimum(values.data, sizes[values.indices])
    return values


def without_rounding(differences: Sparse, sizes: Floats | float) -> Sparse:
    """Drop the entries that are rounding error beside their column's size.

    Left in, they make solvers call tiny programs infeasible.
    """
    limit = ROUNDING * (sizes[differences.indices] if isinstance(sizes, np.ndarray) else sizes)
    differences.data[np.abs(differences.data) < limit] = 0.0
    differences.eliminate_zeros()
    return compact(differences)
