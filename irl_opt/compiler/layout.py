"""The rows and columns of a program while it is being built, each with its unit.

The program is kept in the user's units, for exports and host models. Solvers get it divided by
these units, so that R_max = 1e-6 and 1e9 are the same problem to them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irl_opt.compiler.affine import Affine
from irl_opt.lp.program import Block, LinearProgram
from irl_opt.numerics.arrays import (
    Floats,
    Ints,
    Mask,
    Sparse,
    compact,
    csr,
    entry_rows,
    largest,
    row_scales,
)
from irl_opt.numerics.tolerances import FEASIBILITY_TOL

INFER = 0.0
"""In place of a unit: take it from the entries."""


@dataclass(frozen=True, eq=False)
class Rows:
    """What a block of rows means."""

    block: Block
    claim: bool
    """Whether these rows state a constraint of the user's. Other rows only define columns."""
    wording: Callable[[int], str] | None
    """For a constraint on an expert's decisions: row i in words, as a conflict lists it."""


@dataclass(frozen=True, eq=False)
class _NewRows:
    """The numbers of a block of rows, until they are put into a program."""

    meaning: Rows
    affine: Affine
    lower: Floats
    upper: Floats
    unit: Floats | float


class Layout:
    """Collects the columns and rows that the rules add, and hands them out as a program."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.lower = self.upper = self.column_units = np.zeros(0)
        self.reach = np.zeros(0)
        """A bound on each column's value, in its own unit, when each weight is at most one unit."""
        self.outlier_scales = np.zeros(0)
        """1 or, for a column with an outlier, the factor that brings it to an ordinary size."""
        self.auxiliary = np.zeros(0, bool)
        """The columns that have rows of their own, such as one for a minimum."""
        self.rows: list[Rows] = []
        self.n_rows = 0
        self.row_units = np.zeros(0)
        """The units of the rows that `take_program` has handed out."""
        self._new: list[_NewRows] = []

    @property
    def n_columns(self) -> int:
        """The number of columns so far."""
        return len(self.lower)

    @property
    def has_outliers(self) -> bool:
        """Whether some column has a coefficient that is an outlier."""
        return bool((self.outlier_scales < 1).any())

    def add_columns(
        self,
        block: Block,
        lower: Floats | float = -np.inf,
        upper: Floats | float = np.inf,
        unit: Floats | float = INFER,
        *,
        reach: float = 1.0,
        auxiliary: bool = True,
    ) -> Ints:
        """Add a block of columns with these bounds, and give their positions."""
        first = self.n_columns
        self.blocks.append(block)
        self.lower = np.append(self.lower, np.full(block.size, lower))
        self.upper = np.append(self.upper, np.full(block.size, upper))
        self.column_units = np.append(self.column_units, np.full(block.size, unit))
        self.reach = np.append(self.reach, np.full(block.size, reach))
        self.outlier_scales = np.append(self.outlier_scales, np.ones(block.size))
        self.auxiliary = np.append(self.auxiliary, np.full(block.size, auxiliary))
        return np.arange(first, self.n_columns)

    def add_rows(
        self,
        block: Block,
        affine: Affine,
        lower: Floats | float = 0.0,
        upper: Floats | float = np.inf,
        unit: Floats | float = INFER,
        *,
        claim: bool = False,
        wording: Callable[[int], str] | None = None,
    ) -> Ints:
        """Add lower ≤ affine ≤ upper, and give the rows' positions.

        `claim` marks a constraint of the user's, which a conflict then lists: by `wording` if
        that is given, and otherwise by the block's label.
        """
        shift, meaning = affine.constant, Rows(block, claim, wording)
        affine = Affine(compact(affine.matrix), shift)
        self.rows.append(meaning)
        self._new.append(_NewRows(meaning, affine, lower - shift, upper - shift, unit))
        self.n_rows += block.size
        return np.arange(self.n_rows - block.size, self.n_rows)

    @property
    def has_new_rows(self) -> bool:
        """Whether rows were added since the last `take_program`."""
        return bool(self._new)

    def take_program(self, cost: Affine, maximize: bool) -> LinearProgram:
        """A program of the rows that were added since the last one was taken."""
        rows, self._new = self._new, []
        units = np.concatenate([[], *map(self._row_units, rows)])
        self.row_units = np.append(self.row_units, np.where(units > 0, units, 1.0))
        matrices = [r.affine.padded(self.n_columns) for r in rows] or [csr((0, self.n_columns))]
        matrix: Sparse = csr(sparse.vstack(matrices, format="csr"))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        sign = -1.0 if maximize else 1.0
        return LinearProgram(
            cost=sign * cost.padded(self.n_columns).toarray()[0] + 0.0,
            offset=sign * float(cost.constant[0]) + 0.0,
            maximize=maximize,
            matrix=matrix,
            row_lower=np.concatenate([[], *(r.lower for r in rows)]),
            row_upper=np.concatenate([[], *(r.upper for r in rows)]),
            lower=self.lower,
            upper=self.upper,
            columns=tuple(self.blocks),
            rows=tuple(r.meaning.block for r in rows),
        )

    def infer_column_units(self) -> None:
        """Size each variable of the user's so that it balances the rest of its rows."""
        while not self.column_units.all():
            found = self._balancing_units(use_bounds=False)
            if not found.any():
                found = self._balancing_units(use_bounds=True)
            if not found.any():
                found = (self.column_units == INFER).astype(float)
            self.column_units = self.column_units + found

    def _balancing_units(self, *, use_bounds: bool) -> Floats:
        """For each column of unknown unit, the one that matches it to the rest of its rows."""
        rest, own = np.zeros((2, self.n_columns))
        for rows in self._new:
            matrix = rows.affine.matrix
            if self.column_units[matrix.indices].all():
                continue
            size = row_scales(matrix, self.column_units * self.outlier_scales)
            if use_bounds:
                size = np.abs(np.where(np.isfinite(rows.lower), rows.lower, rows.upper))
            size = size[entry_rows(matrix)]
            np.maximum.at(rest, matrix.indices, size)
            np.maximum.at(own, matrix.indices, np.abs(matrix.data) * (size > 0))
        unknown = (self.column_units == INFER) & (own > 0)
        return np.divide(rest, own, out=np.zeros(self.n_columns), where=unknown)

    def _row_units(self, rows: _NewRows) -> Floats:
        if np.any(rows.unit):
            return np.full(len(rows.affine), rows.unit)
        scales = row_scales(rows.affine.matrix, self.column_units)
        # The user's constant must stay well above the solver's tolerance.
        constant = largest(rows.affine.constant) if rows.meaning.claim else 0.0
        return np.clip(100 * constant, FEASIBILITY_TOL * scales, scales) if constant else scales

    def claims(self) -> Mask:
        """Which rows state a constraint of the user's, and so can be part of a conflict."""
        return np.repeat([r.claim for r in self.rows], [r.block.size for r in self.rows]) > 0
