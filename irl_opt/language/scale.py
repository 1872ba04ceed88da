"""The units in which an expert's margins are given to a solver.

A solver's errors are absolute, so each row must be divided by the size of what is in it. With few
weights the terms of a margin may cancel whatever the weights are, which random weights reveal.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from irl_opt.language.comparisons import MIN_SHARE, RANDOM_DRAWS, Comparisons
from irl_opt.language.sources import Sizes
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import Floats, Sparse, compact, csr, row_scales, with_entries
from irl_opt.numerics.scale import SCALE_GAP, without_rounding
from irl_opt.numerics.tolerances import ROUNDING


class MarginScale:
    """Sizes the margins of one policy, for centred features of these ordinary `sizes`."""

    def __init__(self, comparisons: Comparisons, features: Features, sizes: Floats) -> None:
        self._comparisons, self._features, self._sizes = comparisons, features, sizes
        collected = comparisons.chain.collected(features)
        self._collected = self._split(collected)
        self._differences = None
        if features.per_action:
            differences = csr(features.matrix[comparisons.pairs] - collected[comparisons.states])
            self._differences = self._split(without_rounding(differences, sizes))

    def _split(self, terms: Sparse) -> tuple[Sparse, Sparse]:
        """The absolute values up to each feature's size, and what outliers have beyond it."""
        ordinary = clipped(terms, self._sizes)
        excess = with_entries(terms, np.abs(terms.data) - ordinary.data).copy()
        excess.eliminate_zeros()
        return ordinary, compact(excess)

    def at(self, units: Floats, amounts: Floats, evaluate: Callable[[Floats], Floats]) -> Sizes:
        """Find the size of each margin. `evaluate` gives the margins under some weights.

        An ordinary value of a feature counts at its weight's unit, and an outlier at the weight's
        actual size, `amounts`.
        """
        comparisons, finest = self._comparisons, float((units * self._sizes).min())
        chain, mdp = comparisons.chain, comparisons.mdp

        def largest_terms(ordinary: Sparse, excess: Sparse) -> Floats:
            return np.maximum(row_scales(ordinary, units), row_scales(excess, amounts))

        immediate = 0.0 if self._differences is None else largest_terms(*self._differences)
        ahead = comparisons.largest_ahead(largest_terms(*self._collected), finest)
        gross = comparisons.sizes(ahead, immediate, finest)
        if not self._features.per_action and len(units) >= mdp.n_states:
            return Sizes(gross, gross, ahead, np.zeros(mdp.shape, bool))

        draws = np.random.default_rng(0).normal(size=(RANDOM_DRAWS, len(units))) * units
        typical = np.max([np.abs(evaluate(weights)) for weights in draws], axis=0)
        noise = gross * ROUNDING * max(1.0, chain.horizon / 100)
        noise.flat[comparisons.pairs] /= comparisons.rarity
        always_zero = typical <= noise
        least = MIN_SHARE * np.maximum(gross, finest * (gross >= MIN_SHARE * finest))
        net = np.minimum(np.maximum(SCALE_GAP * typical, least), gross)
        return Sizes(np.where(always_zero, gross, net), gross, ahead, always_zero)


def clipped(features: Sparse, sizes: Floats) -> Sparse:
    """The absolute values, with each outlier cut down to its feature's size."""
    values = np.abs(features.data)
    return with_entries(features, np.minimum(values, sizes[features.indices], out=values))
