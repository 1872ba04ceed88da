"""A lower bound on a program's minimum that holds whatever duals the solver gave.

For any row duals y, with reduced costs z = c − Aᵀy, weak duality gives the bound

    Σᵢ min(yᵢ·row_lowerᵢ, yᵢ·row_upperᵢ) + Σⱼ min(zⱼ·lowerⱼ, zⱼ·upperⱼ) + offset.

A reduced cost that points at an infinite bound makes it −∞, however small it is. Such a column
gets a finite bound from the rows if they imply one. Otherwise the duals are corrected until what is
left of that reduced cost is rounding.

Rounding itself is subtracted in proportion to the duals, so that huge duals prove nothing.
The program must be at unit scale.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import lsqr

from irl_opt.lp.program import LinearProgram
from irl_opt.numerics.arrays import Floats, Mask, csr, entry_rows, largest
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, ROUNDING, SUM_ROUNDING

MIN_TERMS = 0.01
"""The least size of a reduced cost's terms, for a column whose duals are all rounding errors."""
DISTANT_BOUND = 100.0
"""A bound further than this from the answer multiplies a solver's errors too much."""
MAX_CORRECTIONS = 8
DENSE_UP_TO = 250_000
"""Entries, up to which a correction is found by a dense method."""


def usable_duals(program: LinearProgram, x: Floats, duals: Floats) -> Floats:
    """The duals, without those of rows that are far from binding on the side they point at."""
    slack = np.abs(np.where(duals > 0, program.row_lower, program.row_upper) - program.matrix @ x)
    harmful = (slack > DISTANT_BOUND) & (
        np.abs(duals) > FEASIBILITY_TOL / np.maximum(slack, DISTANT_BOUND)
    )
    return np.where(harmful, 0.0, duals)


def balanced_duals(program: LinearProgram, x: Floats, duals: Floats, columns: Mask) -> Floats:
    """Cancel the reduced costs of these columns that point at an infinite bound.

    Each is charged to the row with the largest dual. That is exact where no two of the columns
    share a row, as with the variables that stand for a minimum or an absolute value.
    """
    reduced = program.reduced_costs(duals)
    binding = np.where(reduced > 0, program.lower, program.upper)
    stray = np.flatnonzero(columns & np.isinf(binding) & (reduced != 0))
    entries = csr(program.matrix[:, stray].T) if len(stray) else None
    if entries is None or not entries.nnz:
        return duals
    owner = entry_rows(entries)
    order = np.lexsort((-np.abs(entries.data * duals[entries.indices]), owner))
    first = order[np.flatnonzero(np.diff(owner, prepend=-1))]
    changed = duals.copy()
    changed[entries.indices[first]] += reduced[stray[owner[first]]] / entries.data[first]
    return usable_duals(program, x, changed)


def lower_bound(
    program: LinearProgram, x: Floats, duals: Floats, enough: float, reach: Floats | float = 1.0
) -> float:
    """A number that the minimum is not below. It is −∞ if these duals prove nothing.

    `x` is the claimed optimum. Work stops once the bound is `enough`. `reach` is the size that
    each column can have at an optimum; a policy's values, for one, can reach the horizon.
    """
    at_x = _BoundAt(program, x, np.maximum(np.abs(x), reach))
    duals = usable_duals(program, x, duals)
    if (best := at_x.bound(duals)) >= enough:
        return best
    cutoff = 2 * abs(float(program.cost @ x)) + 1
    at_x = replace(at_x, program=_with_implied_bounds(program, cutoff))
    corrected = np.isinf(program.lower) & np.isinf(program.upper)
    for _ in range(MAX_CORRECTIONS):
        best = max(best, min(at_x.bound(duals), cutoff + program.offset))
        if best >= enough or not (costly := at_x.too_costly(duals)).any():
            break
        corrected |= costly
        duals = usable_duals(program, x, _corrected(program, duals, corrected))
    return best


@dataclass(frozen=True, eq=False)
class _BoundAt:
    """Computes the bound that any duals give, for one program and its claimed optimum."""

    program: LinearProgram
    x: Floats
    sizes: Floats
    """Of each column, for the charge on rounding."""

    def bound(self, duals: Floats) -> float:
        program = self.program
        reduced, parts, rounding = self._reduced_costs(duals)
        rows = np.where(duals == 0, 0.0, np.where(duals > 0, program.row_lower, program.row_upper))
        columns = np.where(rounding, self.x, np.where(reduced > 0, program.lower, program.upper))
        if np.isinf(columns).any():
            return -np.inf
        errors = SUM_ROUNDING * parts + np.abs(reduced) * rounding
        inequalities = program.row_lower < program.row_upper
        charge = errors @ np.where(rounding, self.sizes, np.abs(columns))
        charge += ROUNDING * np.abs(duals[inequalities]).sum()
        return float(duals @ rows + reduced @ columns + program.offset - charge)

    def too_costly(self, duals: Floats) -> Mask:
        """The columns whose reduced cost points at a bound that is far away."""
        reduced, _, rounding = self._reduced_costs(duals)
        binding = np.where(reduced > 0, self.program.lower, self.program.upper)
        return np.asarray(~rounding & (np.abs(binding - self.x) > DISTANT_BOUND))

    def _reduced_costs(self, duals: Floats) -> tuple[Floats, Floats, Mask]:
        """The reduced costs, the sizes of their terms, and which are only rounding error."""
        program = self.program
        reduced = program.reduced_costs(duals)
        parts = np.asarray(np.abs(program.cost) + np.abs(duals) @ abs(program.matrix))
        far = np.abs(np.where(reduced > 0, program.lower, program.upper) - self.x) > DISTANT_BOUND
        # A small reduced cost that points at a near bound is charged in full, if its sign is sure.
        limit = np.where(far, ROUNDING * (parts + MIN_TERMS), SUM_ROUNDING * parts)
        return reduced, parts, np.abs(reduced) <= limit


def _with_implied_bounds(program: LinearProgram, cutoff: float) -> LinearProgram:
    """With the bounds on its columns that single rows imply, where the cost is at most `cutoff`."""
    limited = program.with_rows(csr(program.cost[None]), np.array([-np.inf]), np.array([cutoff]))
    matrix, lower, upper = limited.matrix, program.lower.copy(), program.upper.copy()
    kept = matrix.data != 0
    rows, columns = entry_rows(matrix)[kept], matrix.indices[kept]
    for _ in range(2):
        for sign, limits in ((1.0, limited.row_upper), (-1.0, -limited.row_lower)):
            # In a row Σ aⱼxⱼ ≤ limit, no term is more than the limit less the least of the others.
            a = sign * matrix.data[kept]
            least = a * np.where(a > 0, lower[columns], upper[columns])
            infinite = np.isinf(least)
            least[infinite] = 0.0
            total, size, n_infinite = (
                np.bincount(rows, terms, len(limits))[rows]
                for terms in (least, np.abs(least), infinite)
            )
            most = limits[rows] - (total - least) + ROUNDING * size
            implied = np.where(n_infinite > infinite, np.inf, most) / a
            np.minimum.at(upper, columns[a > 0], implied[a > 0])
            np.maximum.at(lower, columns[a < 0], implied[a < 0])
    return replace(program, lower=lower, upper=upper)


def _corrected(program: LinearProgram, duals: Floats, columns: Mask) -> Floats:
    """The nearest duals under which these columns have no reduced cost.

    An inequality's dual changes in proportion to its size, which keeps its sign.
    """
    equal = program.row_lower == program.row_upper
    freedom = np.sqrt(np.where(equal, largest(duals) or 1.0, np.abs(duals)))
    rows = np.flatnonzero(freedom)
    system = csr(program.matrix[rows][:, np.flatnonzero(columns)].T * freedom[rows])
    target = program.reduced_costs(duals)[columns]
    if system.shape[0] * system.shape[1] <= DENSE_UP_TO:
        step = np.linalg.lstsq(system.toarray(), target)[0]
    else:
        step = lsqr(system, target, atol=1e-12, btol=1e-12, conlim=0, iter_lim=2000)[0]
    changed = duals.copy()
    changed[rows] += freedom[rows] * step
    return changed
