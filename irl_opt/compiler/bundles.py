"""A margin term over very many states, as a few columns held down by cuts.

With few weights, a column and a row for each state would dwarf the rest of the program. Here each
column stands for the mean of the term over a run of groups. That mean is concave, so its tangent
at any weights bounds it from above, and the tangent at the latest answer is the next cut.
"""

import numpy as np
from scipy import sparse

from irl_opt.arrays import Floats, Ints, Sparse
from irl_opt.compiler.affine import Affine
from irl_opt.compiler.layout import Layout
from irl_opt.language.least import Least
from irl_opt.lp.program import Block

BUNDLES = 100


def worth_bundling(least: Least, n_weights: int) -> bool:
    return least.n_groups > max(5 * n_weights, 4 * BUNDLES)


class Bundles:
    def __init__(self, layout: Layout, least: Least, sizes: Floats) -> None:
        """`sizes` has the size of reward that enters each of the source's deviations."""
        self._least = least
        self._bundle_of = np.arange(least.n_groups) * BUNDLES // least.n_groups
        self._counts = np.bincount(self._bundle_of)
        self.units = np.bincount(self._bundle_of, least.minima(least.members(sizes))) / self._counts
        self.columns = layout.add_columns(Block("mean least margin", BUNDLES), unit=self.units)
        self._made: set[tuple[int, float]] = set()

    @property
    def total(self) -> Affine:
        return Affine.of(self.columns).dot(self._counts.astype(float))

    def cuts(self, margins: Floats, claimed: Floats) -> tuple[Ints, Sparse, Floats]:
        """The bundles, and their cuts column ≤ mix @ margins + constant, that `claimed` breaks."""
        least, counts = self._least, self._counts
        values = least.members(margins)
        lowest = least.argmins(values)
        chosen = least.deviations[lowest]
        slope, intercept = least.tangent(values[lowest])
        slope = slope / np.broadcast_to(least.strengths, len(values))[lowest]
        entries = slope / counts[self._bundle_of], chosen, np.append(0, counts.cumsum())
        mix = sparse.csr_array(entries, (len(counts), len(margins)))
        constant = np.bincount(self._bundle_of, intercept) / counts
        over = np.flatnonzero(claimed > mix @ margins + constant).tolist()
        # A cut that the solver already holds to its own tolerance would come back for ever.
        marks = np.bincount(self._bundle_of, np.sqrt(chosen + 2.0) * slope).tolist()
        new = np.array([b for b in over if (b, marks[b]) not in self._made], int)
        self._made.update((b, marks[b]) for b in over)
        return new, mix[new], constant[new]
