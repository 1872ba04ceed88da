"""The margins of observed decisions as rows over the weights, for the searches.

A rival of an observed action is any other action that its state allows. Under a fixed policy for
the later steps, the margin over each rival is linear in the weights. By the envelope theorem those
rows are right to first order around any weights for which that policy is the best.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from irl_opt.errors import InputError, SolverError, TooLargeError
from irl_opt.language.constraint import Constraint
from irl_opt.language.evidence import Evidence, cycle_row
from irl_opt.language.expert import MAX_ENTRIES
from irl_opt.language.region import MAX_WEIGHTS
from irl_opt.language.samples import Samples
from irl_opt.language.terms import OnDeviations
from irl_opt.language.variables import Weights
from irl_opt.model.features import Features
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.numerics.arrays import Floats, Ints, Mask, csr, largest, selector
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.problem import Problem
from irl_opt.runtime.call import current_call


class Rivals:
    """Each observed pair against each of its rivals, and the side constraints on the weights."""

    def __init__(self, evidence: Evidence, features: Features, side: Iterable[Constraint]) -> None:
        mdp, self.features = evidence.mdp, features
        self.sizes = evidence.feature_sizes(features)
        self.pairs = np.flatnonzero((evidence.counts > 0) & (mdp.allowed.sum(axis=1) > 1)[:, None])
        """The observed pairs that have a rival."""
        states, actions = np.divmod(self.pairs, mdp.n_actions)
        rivals = mdp.allowed[states] & (actions[:, None] != np.arange(mdp.n_actions))
        self.owners, others = np.nonzero(rivals)
        """For each row, its position among the `pairs`."""
        others = states[self.owners] * mdp.n_actions + others
        self.contested = evidence.counts.flat[others] > 0
        """The rows whose rival was observed too. Both are optimal only if they tie."""
        _require_room(max(len(others), mdp.n_states), len(self.sizes))

        n = evidence.counts.size
        choices = csr(selector(self.pairs[self.owners], n) - selector(others, n))
        self._moves = mdp.gamma * (choices @ mdp.matrix)
        self._now = (choices @ features.centred.matrix).toarray() if features.per_action else 0.0
        self.side = Problem(mdp, features=features).subject_to(side)
        """The side constraints, and one for each cycle that has been found to pay."""

    def rows(self, chain: Chain) -> Floats:
        """The matrix G whose G·w are the margins, if the chain's policy is followed afterwards."""
        values = chain.solve(chain.collected(self.features.centred).toarray())
        rows = np.asarray(np.asarray(self._moves @ values) + self._now)
        rows[np.abs(rows) < ROUNDING * chain.horizon * self.sizes] = 0.0
        return rows

    def lengths(self, rows: Floats) -> Floats:
        """Of each row, with each weight measured by its contribution to the reward."""
        return np.asarray(np.linalg.norm(rows / self.sizes, axis=1))

    def size(self, weights: Floats) -> float:
        """The largest contribution to the reward."""
        return largest(weights * self.sizes)

    def source(self, rows: Floats, groups: Ints | None = None) -> Samples:
        """These rows, for a term to take as ``on=``."""
        return _Rows(rows if len(rows) else np.zeros((1, len(self.sizes))), groups, self)

    def within(self, weights: Floats, radius: float) -> Problem:
        """The side constraints, with a trust region around these weights."""
        if current_call().deadline.passed:
            raise SolverError("the time limit was reached while searching the rewards")
        reach = radius / self.sizes
        return self.side.subject_to(Weights() >= weights - reach, Weights() <= weights + reach)

    def can_be_negative(self, rows: Floats, weights: Floats, radius: float) -> Mask:
        """The rows that matter within that trust region."""
        return np.asarray(rows @ weights < radius * np.abs(rows / self.sizes).sum(axis=1))

    def rule_out(self, error: PayingCycleError, chain: Chain) -> None:
        """Require from now on that this cycle pays no more than the chain's policy."""
        row = cycle_row(chain, self.features.centred, error.shares)
        self.side = self.side.subject_to(row @ Weights() >= 0)


class _Rows(Samples):
    """Samples whose weights keep the sizes of their features."""

    def __init__(self, rows: Floats, groups: Ints | None, rivals: Rivals) -> None:
        super().__init__(rows, groups, names=rivals.features.names)
        self.features, self.sizes = rivals.features, rivals.sizes


def is_on_margins(constraint: Constraint) -> bool:
    """Whether it speaks of the margins of the problem's own expert."""
    return any(isinstance(x, OnDeviations) and x.on is None for x in constraint.leaves())


def require_searchable(side: Iterable[Constraint]) -> None:
    """Refuse the side constraints that only a linear program can hold."""
    for constraint in filter(is_on_margins, side):
        raise InputError(
            f"{constraint} needs decisions that make one linear program, and these take a search; "
            "set the scale with a weight instead, as Weight(name) == -1 does"
        )


def _require_room(n_rows: int, n_weights: int) -> None:
    if n_weights > MAX_WEIGHTS or n_rows * n_weights > MAX_ENTRIES:
        raise TooLargeError(
            f"a search among the rewards takes at most {MAX_WEIGHTS:,} weights and "
            f"{MAX_ENTRIES:,} weights × comparisons, and here there are {n_weights:,} weights; "
            "give recover fewer features (without any, each state has a weight)"
        )
