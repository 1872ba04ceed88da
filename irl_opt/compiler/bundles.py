"""A margin term over very many states, as a few columns bounded by cutting planes.

With few weights, a column and a row for each state would dwarf the rest of the program. Here the
groups are gathered into bundles, and one column stands for the mean of the term over each bundle.
That mean is concave, so its tangent at any weights bounds it from above. The tangent at the latest
answer is the next cut.
"""

import numpy as np

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.layout import Layout
from irl_opt.language.least import Least
from irl_opt.lp.program import Block
from irl_opt.numerics.arrays import Floats, Ints, Sparse, from_rows

BUNDLES = 100


def worth_bundling(least: Least, n_weights: int) -> bool:
    """Whether the term has so many more groups than weights that bundles are faster."""
    return least.n_groups > max(5 * n_weights, 4 * BUNDLES)


class Bundles:
    """The columns of one bundled term, and a record of the cuts that it has had."""

    def __init__(self, layout: Layout, least: Least, sizes: Floats) -> None:
        """`sizes` has the size of reward that enters each of the source's deviations."""
        self._least = least
        self._bundle_of = np.arange(least.n_groups) * BUNDLES // least.n_groups
        self._counts = np.bincount(self._bundle_of)
        self.units = np.bincount(self._bundle_of, least.minima(least.members(sizes))) / self._counts
        self.columns = layout.add_columns(Block("mean least margin", BUNDLES), unit=self.units)
        self._known_cuts: set[tuple[int, float]] = set()

    @property
    def total(self) -> Affine:
        """The term's value, as a function of the columns."""
        return Affine.of(self.columns).dot(self._counts.astype(float))

    def cuts(self, margins: Floats, claimed: Floats) -> tuple[Ints, Sparse, Floats]:
        """Find the cuts, column ≤ mix @ margins + constant, that the solver's answer violates.

        `claimed` is that answer's value of each bundle's column. The result is (bundles, mix,
        constant).
        """
        least, counts = self._least, self._counts
        values = least.members(margins)
        lowest = least.argmins(values)
        chosen = least.deviations[lowest]
        slope, intercept = least.tangent(values[lowest])
        slope = slope / np.broadcast_to(least.divisors, len(values))[lowest]
        starts = np.append(0, counts.cumsum())
        mix = from_rows(slope / counts[self._bundle_of], chosen, starts, len(margins))
        constant = np.bincount(self._bundle_of, intercept) / counts
        over = np.flatnonzero(claimed > mix @ margins + constant).tolist()
        # Skip known cuts: one that is met only to the solver's tolerance would be added for ever.
        fingerprints = np.bincount(self._bundle_of, np.sqrt(chosen + 2.0) * slope).tolist()
        new = np.array([b for b in over if (b, fingerprints[b]) not in self._known_cuts], int)
        self._known_cuts.update((b, fingerprints[b]) for b in over)
        return new, mix[new], constant[new]
