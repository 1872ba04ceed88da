"""The linear constraints on a problem's weights, written out as bounds and rows.

This serves the work that needs no linear program: sizing a problem, projecting, and sampling.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from irl_opt.errors import TooLargeError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expert import MAX_ENTRIES
from irl_opt.language.expressions import Bound, Constant, Expression, Mapped, Scaled, Sum
from irl_opt.language.scope import Scope
from irl_opt.language.terms import Box, Optimal
from irl_opt.language.variables import SomeWeights
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, selector
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, ROUNDING

MAX_WEIGHTS = 1000
"""Margins are dense rows, so they are written out only up to this length, and `MAX_ENTRIES`."""

_Rows = tuple[Sparse, Floats, Floats]
"""A matrix, with the lower and upper bound of each row."""


@dataclass(frozen=True, eq=False)
class Region:
    """The weights w with lower ≤ w ≤ upper and row_lower ≤ rows·w ≤ row_upper."""

    lower: Floats
    upper: Floats
    rows: Sparse
    """The margins, if they were asked for, and the side constraints on several weights."""
    row_lower: Floats
    row_upper: Floats
    left_out: tuple[Constraint, ...] = ()
    """The constraints that it lacks. Those such as `L1() <= 1` need variables of their own."""

    @classmethod
    def of(
        cls, scope: Scope, constraints: Iterable[Constraint], *, margins: bool = False
    ) -> Region:
        """Write out the constraints. `Optimal` is left out unless `margins` is true."""
        k = len(scope.names)
        lower, upper = np.full(k, -np.inf), np.full(k, np.inf)
        blocks: list[_Rows] = []
        left_out = []
        for constraint in constraints:
            if isinstance(constraint, Box):
                limits = constraint.limits(scope)
                lower, upper = np.maximum(lower, -limits), np.minimum(upper, limits)
            elif (
                isinstance(constraint, Optimal)
                and margins
                and not scope.source(constraint.on).plans
            ):
                blocks.append(_margin_rows(constraint, scope))
            elif isinstance(constraint, Bound) and _is_linear_in_weights(constraint):
                rows, low, high = _bound_rows(constraint, scope)
                entries = np.diff(rows.indptr)
                single, first = entries == 1, rows.indptr[:-1][entries == 1]
                ends = np.sort(np.array([low[single], high[single]]) / rows.data[first], axis=0)
                np.maximum.at(lower, rows.indices[first], ends[0] + 0.0)
                np.minimum.at(upper, rows.indices[first], ends[1] + 0.0)
                if len(several := np.flatnonzero(entries > 1)):
                    blocks.append((rows[several], low[several], high[several]))
            else:
                left_out.append(constraint)
        return cls(lower, upper, *_stacked(blocks, k), tuple(left_out))

    @property
    def complete(self) -> bool:
        """Whether no constraint is left out."""
        return not self.left_out

    @property
    def whole(self) -> Region:
        """The region of the same weights with no constraints."""
        k = len(self.lower)
        return Region(np.full(k, -np.inf), np.full(k, np.inf), *_stacked([], k))

    @property
    def is_box(self) -> bool:
        """Whether each weight is limited by its own bounds alone."""
        return self.complete and not self.rows.shape[0]

    @property
    def is_cone(self) -> bool:
        """Whether the constraints are known to allow every positive multiple of what they allow."""
        ends = np.r_[self.lower, self.upper, self.row_lower, self.row_upper]
        homogeneous = all(isinstance(c, Optimal) and not c.margin for c in self.left_out)
        return homogeneous and not ends[np.isfinite(ends)].any()

    def inequalities(self) -> tuple[Floats, Floats]:
        """The dense G and h with G·w + h ≥ 0. They include the bounds; an equality is two rows."""
        rows = np.vstack([self.rows.toarray(), np.eye(len(self.lower))])
        low, high = np.r_[self.row_lower, self.lower], np.r_[self.row_upper, self.upper]
        below, above = np.isfinite(low), np.isfinite(high)
        return np.vstack([rows[below], -rows[above]]), np.r_[-low[below], high[above]]

    @cached_property
    def fixed(self) -> Mask:
        """The weights whose bounds leave them one value."""
        return np.asarray(self.lower >= self.upper)

    @property
    def equalities(self) -> Floats:
        """The rows that are held at one value."""
        return self.rows[np.flatnonzero(self.row_lower == self.row_upper)].toarray()

    def clip(self, weights: Floats) -> Floats:
        """The weights, each moved within its own bounds."""
        return np.asarray(np.clip(weights, self.lower, self.upper))

    def contains(self, weights: Floats) -> bool:
        """Whether the weights are known to meet every constraint."""
        in_bounds = self.complete and bool((self.clip(weights) == weights).all())
        if not (in_bounds and self.rows.shape[0]):
            return in_bounds
        value = np.asarray(self.rows @ weights)
        slack = ROUNDING * np.asarray(abs(self.rows) @ np.abs(weights))
        return bool(((value >= self.row_lower - slack) & (value <= self.row_upper + slack)).all())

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
        moving = np.isfinite(need) & (lengths > FEASIBILITY_TOL * np.tile(gross, 2))
        system = np.column_stack([slopes[moving], need[moving]]) / lengths[moving, None]
        if (scale := system[:, -1].max(initial=0.0)) <= 0:
            return np.zeros(directions.shape[1])
        system[:, -1] /= scale
        target = np.eye(system.shape[1])[-1]
        residual = system.T @ nnls(system.T, target)[0] - target
        return np.asarray(scale * residual[:-1] / max(-residual[-1], 1e-300))


def margins_fit(scope: Scope) -> bool:
    """Whether the margins are few and short enough to be written out."""
    n_rows = sum(max(len(s.groups) + s.n_ties, s.n_states) for s in scope.sources)
    return len(scope.names) <= MAX_WEIGHTS and n_rows * len(scope.names) <= MAX_ENTRIES


def _margin_rows(optimal: Optimal, scope: Scope) -> _Rows:
    """Each deviation's margin is at least its floor, and the actions that the expert mixes tie."""
    k = len(scope.names)
    if not margins_fit(scope):
        raise TooLargeError(
            f"the rewards that explain a policy can be explored with at most {MAX_WEIGHTS:,} "
            f"weights and {MAX_ENTRIES:,} weights × comparisons, and here there are {k:,} "
            "weights; give recover fewer features (without any, each state has a weight)"
        )
    source, deviations, floors = optimal.floors(scope)
    # The row of a margin that no weight changes is rounding error, and would cut at random.
    kept = source.at_deviations(source.unit_sizes.always_zero.astype(float))[deviations] == 0
    n, n_ties = int(kept.sum()), source.n_ties
    rows, order = np.zeros((n + n_ties, k)), scope.order(source)
    if n:
        rows[:n, order] = source.gradient(selector(deviations[kept], len(source.groups)))
    if n_ties:
        rows[n:, order] = source.gradient(selector(np.arange(n_ties), n_ties), ties=True)
    low, high = np.r_[floors[kept], np.zeros(n_ties)], np.repeat([np.inf, 0.0], [n, n_ties])
    nonzero = rows.any(axis=1)
    return csr(rows[nonzero]), low[nonzero], high[nonzero]


def _is_linear_in_weights(bound: Bound) -> bool:
    return all(isinstance(leaf, SomeWeights | Constant) for leaf in bound.leaves())


def _bound_rows(bound: Bound, scope: Scope) -> _Rows:
    side = -bound.excess.value(scope.origin)
    rows = _jacobian(bound.excess, scope)
    rows.eliminate_zeros()
    low = np.full(len(side), -np.inf) if bound.sense == "<=" else side
    high = np.full(len(side), np.inf) if bound.sense == ">=" else side
    return rows, low, high


def _jacobian(expression: Expression, scope: Scope) -> Sparse:
    """The coefficients of the weights in an expression of weights and constants."""
    if isinstance(expression, SomeWeights):
        return selector(expression.positions(scope), len(scope.names))
    if isinstance(expression, Mapped):
        inner = _jacobian(expression.inner, scope)
        return csr(expression.matrix(inner.shape[0], scope) @ inner)
    size = len(expression.value(scope.origin))

    def broadcast(part: Expression) -> Sparse:
        rows = _jacobian(part, scope)
        return rows if rows.shape[0] == size else rows[np.zeros(size, int)]

    if isinstance(expression, Scaled):
        factors = np.broadcast_to(expression.factors(size, scope), size)
        return csr(selector(np.arange(size), size, factors) @ broadcast(expression.inner))
    parts = expression.parts if isinstance(expression, Sum) else ()
    terms = [broadcast(part) for part in parts if not isinstance(part, Constant)]
    return csr(sum(terms[1:], terms[0])) if terms else csr((size, len(scope.names)))


def _stacked(blocks: list[_Rows], n_weights: int) -> _Rows:
    if not blocks:
        return csr((0, n_weights)), np.zeros(0), np.zeros(0)
    rows, low, high = zip(*blocks, strict=True)
    return csr(sparse.vstack(rows, format="csr")), np.concatenate(low), np.concatenate(high)
