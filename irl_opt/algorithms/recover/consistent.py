"""The rewards that explain a policy, as rows over the weights: Gw ≥ 0 and the side constraints."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from irl_opt.errors import TooLargeError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound, Constant
from irl_opt.language.region import Region
from irl_opt.language.scope import Scope
from irl_opt.language.terms import Box, Optimal
from irl_opt.language.variables import SomeWeights
from irl_opt.numerics.arrays import Floats, Mask, csr
from irl_opt.problem import Problem

MOST_WEIGHTS = 1000
MOST_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False)
class Polytope:
    """The weights w with rows·w + offsets ≥ 0. An equality stands as two rows."""

    rows: Floats
    offsets: Floats
    idle: Mask
    """The weights that no margin feels, and that no side constraint ties to another."""
    left_out: tuple[Constraint, ...]
    """Side constraints that need variables beside the weights, as `L1() <= 1` does."""

    @classmethod
    def of(cls, problem: Problem) -> Polytope:
        """The weights that meet a problem's constraints, but for those that are `left_out`."""
        scope = problem.scope
        if not fits(problem):
            raise TooLargeError(
                f"the rewards that explain a policy can be explored with at most {MOST_WEIGHTS:,} "
                f"weights and {MOST_ENTRIES:,} weights × comparisons, and here there are "
                f"{len(scope.names):,} weights; give recover fewer features (without any, each "
                "state has a weight)"
            )
        optimal = [c for c in problem.constraints if isinstance(c, Optimal)]
        linear = [c for c in problem.constraints if _is_linear(c)]
        margins, side = [_margins(c, scope) for c in optimal], _side_rows(linear, scope)
        tying = side[0][np.count_nonzero(side[0], axis=1) > 1]
        idle = ~np.any([rows.any(axis=0) for rows in (tying, *(m[0] for m in margins))], axis=0)
        rows, offsets = (np.concatenate(parts) for parts in zip(*margins, side, strict=True))
        kept = np.isfinite(offsets) & rows.any(axis=1)
        left_out = tuple(c for c in problem.constraints if c not in [*optimal, *linear])
        return cls(rows[kept], offsets[kept], idle, left_out)

    @property
    def is_cone(self) -> bool:
        """Whether every multiple of a reward in it is in it too."""
        return not self.offsets.any() and not self.left_out

    def cut(self, rows: Floats, offsets: Floats) -> Polytope:
        """With further rows."""
        return replace(
            self, rows=np.vstack([self.rows, rows]), offsets=np.r_[self.offsets, offsets]
        )


def fits(problem: Problem) -> bool:
    """Whether its rows are few and short enough to be written out."""
    scope = problem.scope
    n_rows = sum(max(len(s.groups) + s.n_ties, s.n_states) for s in scope.sources)
    return len(scope.names) <= MOST_WEIGHTS and n_rows * len(scope.names) <= MOST_ENTRIES


def _is_linear(constraint: Constraint) -> bool:
    if isinstance(constraint, Bound):
        return all(isinstance(leaf, SomeWeights | Constant) for leaf in constraint.leaves())
    return isinstance(constraint, Box)


def _margins(optimal: Optimal, scope: Scope) -> tuple[Floats, Floats]:
    source, deviations, floors = optimal.floors(scope)
    # A row that is nothing but rounding would cut the polytope at random.
    unfelt = source.unit_sizes.unfelt
    felt = source.at_deviations(unfelt.astype(float))[deviations] == 0
    every = csr(sparse.eye_array(len(source.groups)))
    gradient = source.gradient(every[deviations[felt]]) if felt.any() else _no_rows(scope)
    ties = _no_rows(scope)
    if source.n_ties:
        ties = source.gradient(csr(sparse.eye_array(source.n_ties)), ties=True)
    rows = np.zeros((len(gradient) + 2 * len(ties), len(scope.names)))
    rows[:, scope.order(source)] = np.vstack([gradient, ties, -ties])
    return rows, np.r_[-floors[felt], np.zeros(2 * len(ties))]


def _side_rows(constraints: list[Constraint], scope: Scope) -> tuple[Floats, Floats]:
    if not constraints:
        return _no_rows(scope), np.zeros(0)
    assert scope.features is not None
    region = Region.of(scope, constraints)
    rows = np.vstack([np.eye(len(scope.names)), region.rows.toarray()])
    offsets = np.r_[-region.lower, -region.row_lower, region.upper, region.row_upper]
    return np.vstack([rows, -rows]), offsets


def _no_rows(scope: Scope) -> Floats:
    return np.zeros((0, len(scope.names)))
