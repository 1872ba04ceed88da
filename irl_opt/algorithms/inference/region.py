"""The side constraints as rows over the weights, for the work that needs no linear program."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from irl_opt.language.constraint import Constraint
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr
from irl_opt.problem import Problem


@dataclass(frozen=True, eq=False)
class Region:
    """lower ≤ w ≤ upper and row_lower ≤ rows·w ≤ row_upper."""

    lower: Floats
    upper: Floats
    rows: Sparse
    row_lower: Floats
    row_upper: Floats
    complete: bool
    """False if a constraint is left out because it brings variables of its own, as `L1` does."""

    @classmethod
    def of(cls, features: Features, constraints: tuple[Constraint, ...]) -> Region:
        k, empty = len(features.names), Problem(features.mdp, features=features)
        programs = [empty.subject_to(constraint).compile() for constraint in constraints]
        linear = [program for program in programs if program.n_columns == k]
        lower = np.max([np.full(k, -np.inf), *(program.lower for program in linear)], axis=0)
        upper = np.min([np.full(k, np.inf), *(program.upper for program in linear)], axis=0)
        rows = csr(sparse.vstack([csr((0, k)), *(program.matrix for program in linear)]))
        rows.eliminate_zeros()
        low = np.concatenate([[], *(program.row_lower for program in linear)])
        high = np.concatenate([[], *(program.row_upper for program in linear)])
        entries = np.diff(rows.indptr)
        bounds, general = np.flatnonzero(entries == 1), np.flatnonzero(entries > 1)
        single = rows[bounds]
        ends = np.sort(np.array([low[bounds], high[bounds]]) / single.data, axis=0) + 0.0
        np.maximum.at(lower, single.indices, ends[0])
        np.minimum.at(upper, single.indices, ends[1])
        return cls(
            lower, upper, rows[general], low[general], high[general], len(linear) == len(programs)
        )

    @property
    def whole(self) -> Region:
        """The region of the same weights with no constraints."""
        k, none = len(self.lower), np.zeros(0)
        return Region(np.full(k, -np.inf), np.full(k, np.inf), csr((0, k)), none, none, True)

    @property
    def is_box(self) -> bool:
        """Whether each weight is limited by itself alone."""
        return self.complete and not self.rows.shape[0]

    @cached_property
    def fixed(self) -> Mask:
        return np.asarray(self.lower >= self.upper)

    @property
    def equalities(self) -> Floats:
        """The rows that are held at one value."""
        return self.rows[np.flatnonzero(self.row_lower == self.row_upper)].toarray()

    def clip(self, weights: Floats) -> Floats:
        return np.asarray(np.clip(weights, self.lower, self.upper))

    def contains(self, weights: Floats) -> bool:
        """Whether the weights are known to meet every constraint."""
        value = np.asarray(self.rows @ weights)
        slack = 1e-12 * np.asarray(abs(self.rows) @ np.abs(weights))
        inside = (value >= self.row_lower - slack) & (value <= self.row_upper + slack)
        return bool(self.complete and inside.all() and (self.clip(weights) == weights).all())

    def nearest(self, weights: Floats, directions: Floats) -> Floats:
        """The shortest z for which weights + directions·z lies in the region, given that one does.

        This is least-distance programming, whose dual is non-negative least squares.
        """
        from scipy.optimize import nnls  # It is slow to import.

        value = np.r_[weights, self.rows @ weights]
        slopes = np.vstack([directions, np.asarray(self.rows @ directions)])
        need = np.r_[
            np.r_[self.lower, self.row_lower] - value, value - np.r_[self.upper, self.row_upper]
        ]
        slopes = np.vstack([slopes, -slopes])
        lengths = np.linalg.norm(slopes, axis=1)
        uncancelled = np.asarray(abs(self.rows) @ np.abs(directions))
        gross = np.linalg.norm(np.vstack([directions, uncancelled]), axis=1)
        moving = np.isfinite(need) & (lengths > 1e-9 * np.tile(gross, 2))
        system = np.column_stack([slopes[moving], need[moving]]) / lengths[moving, None]
        if (scale := system[:, -1].max(initial=0.0)) <= 0:
            return np.zeros(directions.shape[1])
        system[:, -1] /= scale
        target = np.eye(system.shape[1])[-1]
        residual = system.T @ nnls(system.T, target)[0] - target
        return np.asarray(scale * residual[:-1] / max(-residual[-1], 1e-300))
