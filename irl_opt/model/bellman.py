"""The linear equations of one policy's values, under each criterion of time.

    discount     a policy's values solve                    if
    0 ≤ γ < 1    V = R + γPV                                always
    1            V = R + PV                                 it ends from every state
    "average"    g + h = R + Ph, with h = 0 in one state    it has one recurrent class

Each is one square system BV = R. Under the average V = h + g, so the gain g is V in the reference
state r where h is zero, and B = I − P + 1eᵣᵀ. Two actions are compared through differences of V
alone, so a margin is the same expression under every criterion.
"""

from __future__ import annotations

import warnings
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgWarning

from irl_opt.errors import SolverError
from irl_opt.model.labels.pairs import Pairs
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, selector
from irl_opt.numerics.linear import Solve, factorise

LONGEST = 1e13
"""Expected steps, beyond which rounding leaves no digit of a policy's values."""
NEARLY_ONE = 1 - 1e-7
"""A discount that approximates γ = 1, but under which every policy has values."""


class Bellman:
    """The system BV = R of one policy under a discount below 1. `moves` is its S×S matrix P."""

    reference: int | None = None
    """Under the average, the state whose value is the gain."""

    def __init__(self, model: Pairs, moves: Sparse, gamma: float) -> None:
        self.model, self.moves, self.gamma = model, moves, gamma

    @property
    def anchors(self) -> Mask:
        """The terminal states, or the reference state. Without discounting, all lead to them."""
        return self.model.terminal

    @cached_property
    def matrix(self) -> Sparse:
        """B."""
        return _identity_less(self.gamma * self.moves)

    @cached_property
    def solve(self) -> Solve:
        """Solves with B or with its transpose."""
        return factorise(self.matrix)

    @property
    def horizon(self) -> float:
        """The largest value that a reward of 1 at every step can give."""
        return 1 / (1 - self.gamma)

    def level(self, values: Floats) -> Floats:
        """BV − γ(V − PV): the part of BV that depends on more than the differences of V."""
        return np.asarray((np.where(self.model.terminal, 1.0, 1 - self.gamma) * values.T).T)

    def visits(self, start: Floats) -> Floats:
        """The expected discounted number of visits to each state."""
        return self.solve(np.array(start), True)

    def worth(self, values: Floats, start: Floats) -> float:
        """The objective of the criterion: the expected value at the start."""
        return float(start @ values)

    def gain(self, values: Floats) -> float:
        """The g of the average, and otherwise 0."""
        return 0.0

    @property
    def gain_gradient(self) -> Floats:
        """The slope of `gain` in each state's value."""
        return np.zeros(self.model.n_states)

    def with_gain(self, values: Floats, gain: float) -> Floats:
        """The values with the same differences and this gain. Only the average shifts them."""
        return values

    @property
    def steps(self) -> Floats:
        """From each state, the expected number of steps whose rewards count. Here it is a bound."""
        return np.full(self.model.n_states, self.horizon)


class Undiscounted(Bellman):
    """The system of a policy that ends from every state, at γ = 1."""

    _destination = "end"

    @property
    def solve(self) -> Solve:
        """Solves with B or with its transpose."""
        return self._factorised[0]

    @property
    def steps(self) -> Floats:
        """The expected number of steps from each state to an anchor."""
        return self._factorised[1]

    @property
    def horizon(self) -> float:
        """The largest value that a reward of 1 at every step can give."""
        return float(self.steps.max()) + 1

    @cached_property
    def _factorised(self) -> tuple[Solve, Floats]:
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore", LinAlgWarning)
                solve = factorise(self.matrix)
                steps = np.where(self.anchors, 0.0, self._steps(solve))
        except RuntimeError:  # SuperLU finds the rounded matrix singular.
            raise self._too_long(~self.anchors) from None
        if (wrong := ~self.anchors & ~((steps > 0.5) & (steps < LONGEST))).any():
            raise self._too_long(wrong)
        return solve, steps

    def _steps(self, solve: Solve) -> Floats:
        return solve((~self.anchors).astype(np.float64), False)

    def _too_long(self, states: Mask) -> SolverError:
        return SolverError(
            f"from state {self.model.states[states.argmax()]!r} the policy takes over "
            f"{LONGEST:.0e} steps to {self._destination}, which is too long to compute its values; "
            "use a discount below 1"
        )


class Recurrent(Undiscounted):
    """The system of a policy with one recurrent class, which holds the states `recurrent`."""

    reference: int
    _destination = "settle"

    def __init__(self, model: Pairs, moves: Sparse, recurrent: Mask) -> None:
        super().__init__(model, moves, 1.0)
        self.recurrent = recurrent
        # The reference is the most visited state. Values relative to a rare one would be huge.
        members = np.flatnonzero(recurrent)
        solve = factorise(_identity_less(NEARLY_ONE * csr(moves[members][:, members])))
        self.reference = int(members[solve(np.ones(len(members)), True).argmax()])

    @property
    def anchors(self) -> Mask:
        """The reference state."""
        return np.asarray(np.arange(self.model.n_states) == self.reference)

    @cached_property
    def matrix(self) -> Sparse:
        """B."""
        n = self.model.n_states
        return csr(_identity_less(self.moves) + selector(np.full(n, self.reference), n))

    def _steps(self, solve: Solve) -> Floats:
        # With a reward of 1 in the reference state r alone, V(s) = g − g·(steps from s to r).
        values = solve(self.anchors.astype(np.float64), False)
        return np.asarray(1 - values / values[self.reference])

    def level(self, values: Floats) -> Floats:
        """The gain."""
        return np.broadcast_to(values[self.reference], values.shape)

    def visits(self, start: Floats) -> Floats:
        """The share of all steps that is spent in each state, whatever the start."""
        return np.asarray(self.solve(self.anchors.astype(np.float64), True) * self.recurrent)

    def worth(self, values: Floats, start: Floats) -> float:
        """The gain."""
        return self.gain(values)

    def gain(self, values: Floats) -> float:
        """The reward per step in the long run."""
        return float(values[self.reference])

    @property
    def gain_gradient(self) -> Floats:
        """1 in the reference state."""
        return self.anchors.astype(np.float64)

    def with_gain(self, values: Floats, gain: float) -> Floats:
        """The values, shifted so that the reference state has this one."""
        return np.asarray(values + (gain - values[self.reference]))


def _identity_less(matrix: Sparse) -> Sparse:
    n = matrix.shape[0]
    return csr(selector(np.arange(n), n) - matrix)
