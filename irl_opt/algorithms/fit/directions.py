"""The directions of the parameters that some choices identify, and those that they do not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from irl_opt.language.region import Region
from irl_opt.logit.likelihood import Logit
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.numerics.tolerances import RANK_TOL


@dataclass(frozen=True, eq=False)
class Directions:
    """The moves that the equalities among the side constraints allow, as orthonormal columns."""

    columns: Ints
    """The parameters that are estimated. Each has a row."""
    units: Floats
    """The moves are in parameters × units."""
    identified: Floats
    flat: Floats
    """Those that change the odds of none of the choices."""

    @classmethod
    def of(
        cls, logit: Logit, columns: Ints, scores: Floats, region: Region, pairs: Mask
    ) -> Directions:
        """From the `scores` of the parameters in `columns`, for the choices among some pairs."""
        # Every pair counts alike, so that a nearly certain choice still identifies.
        states, actions = np.nonzero(pairs & logit.allowed)
        rows = scores[states, actions] - scores[states, logit.choices.argmax(axis=1)[states]]
        units = np.linalg.norm(rows, axis=0)
        units = np.where(units > 0, units, logit.sizes[columns])
        equalities = np.zeros((len(region.equalities), logit.layout.size))
        equalities[:, logit.layout.weights] = region.equalities
        equalities = equalities[:, columns] / units
        lengths = np.linalg.norm(equalities, axis=1, keepdims=True)
        allowed = np.eye(len(columns))
        if lengths.any():
            allowed = null_space(equalities / np.where(lengths > 0, lengths, 1.0))
        rows = rows / units @ allowed
        values, vectors = np.linalg.eigh(rows.T @ rows)
        moves = allowed @ vectors
        moves[np.abs(moves) < RANK_TOL] = 0.0
        return cls(columns, units, moves[:, values >= RANK_TOL], moves[:, values < RANK_TOL])

    @property
    def confounded(self) -> list[Ints]:
        """The sets of parameters that can change together."""
        linked = np.abs(self.flat @ self.flat.T) > 1e-8
        loose = np.flatnonzero(linked.diagonal())
        n, group = connected_components(linked[np.ix_(loose, loose)], directed=False)
        return [self.columns[loose[group == g]] for g in range(n)]
