"""The observed moves from which a model's transition probabilities were estimated.

Pairs of state and action that share their dynamics form a pool, and a pair that shares them with
no other is a pool by itself. Each pool has one distribution p over its outcomes. An outcome is a
next state or, in a pool of shifts, a change of the state. Several changes can land on one state,
as they do at the edge of the states, so a move's probability is a sum of entries of p.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, selector


@dataclass(frozen=True, eq=False)
class MoveCounts:
    """Only pools with several outcomes are kept, since the others have nothing to estimate."""

    probabilities: Floats
    """p, by outcome."""
    pool: Ints
    """Of each outcome."""
    placing: Sparse
    """The stored entries of the model's matrix × outcomes. The row of a known entry is empty."""
    explains: Sparse
    """Kinds of observed move × the outcomes that can give them."""
    counts: Floats
    variances: Floats
    """Of each kind's count. They equal the counts, unless rows have fractional weights."""

    @cached_property
    def _members(self) -> Sparse:
        """Pools × outcomes."""
        return csr(selector(self.pool, int(self.pool.max()) + 1).T)

    def pool_sums(self, values: Floats) -> Floats:
        """For each outcome, the sum of these values over its pool."""
        return np.asarray(self._members @ values).take(self.pool, 0)

    def entries(self, matrix: Sparse, probabilities: Floats) -> Sparse:
        """The model's matrix under other probabilities of the outcomes."""
        estimated = np.asarray(self.placing @ probabilities)
        data = np.where(np.diff(self.placing.indptr), estimated, matrix.data)
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)

    def moved(self, probabilities: Floats, step: Floats) -> Floats:
        """p + step, but a probability that would fall by over half only approaches 0."""
        ratio = step / probabilities
        moved = probabilities * np.where(ratio > -0.5, 1 + ratio, -0.25 / np.minimum(ratio, -0.5))
        return np.asarray(moved / self.pool_sums(moved))

    def resampled(self, rng: np.random.Generator) -> MoveCounts:
        """With counts from the Bayesian bootstrap, under which no outcome becomes impossible."""
        scale = self.variances / self.counts
        return replace(self, counts=rng.gamma(self.counts / scale, scale))


def stacked_counts(parts: Sequence[MoveCounts | None], sizes: Sequence[int]) -> MoveCounts | None:
    """For the entries of several models in turn. Copies of one estimate share its outcomes."""
    sources = list({id(part.counts): part for part in parts if part}.values())
    if not sources:
        return None
    ends = np.cumsum([0, *(len(x.pool) for x in sources)])
    first = {id(x.counts): start for x, start in zip(sources, ends, strict=False)}
    blocks = [
        part.placing @ selector(first[id(part.counts)] + np.arange(len(part.pool)), ends[-1])
        if part
        else csr((size, ends[-1]))
        for part, size in zip(parts, sizes, strict=True)
    ]
    placing = csr(sparse.vstack(blocks))
    if len(sources) == 1:
        return replace(sources[0], placing=placing)
    pools = np.cumsum([0, *(x.pool.max() + 1 for x in sources)])
    return MoveCounts(
        np.concatenate([x.probabilities for x in sources]),
        np.concatenate([x.pool + start for x, start in zip(sources, pools, strict=False)]),
        placing,
        csr(sparse.block_diag([x.explains for x in sources])),
        np.concatenate([x.counts for x in sources]),
        np.concatenate([x.variances for x in sources]),
    )
