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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgWarning

from irl_opt.errors import SolverError
from irl_opt.model.labels.pairs import Pairs
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, largest, selector
from irl_opt.numerics.linear import SizeBound, Solve, factorise
from irl_opt.numerics.tolerances import TOLERANCE

LONGEST = 1e13
"""Expected steps, beyond which rounding leaves no digit of a policy's values."""
NEARLY_ONE = 1 - 1e-7
"""A discount that approximates γ = 1, but under which every policy has values."""
STEPS_SHARE = 1e-3
"""The relative error that an iterative solve may leave in the expected steps."""
MIXING_STEPS = 30
"""The most visited state is guessed by so many steps of the chain from all recurrent states."""
RARE_SHARE = 0.01
"""A state with a smaller share of the most visited one's visits is too rare to factorise around."""


class Bellman:
    """The system BV = R of one policy under a discount below 1. `moves` is its S×S matrix P."""

    reference: int | None = None
    """Under the average, the state whose value is the gain."""

    def __init__(self, model: Pairs, moves: Sparse, gamma: float, bound: SizeBound = None) -> None:
        self.model, self.moves, self.gamma, self._bound = model, moves, gamma, bound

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
        return factorise(self.matrix, self._bound)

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
            with _maybe_singular():
                solve = self._factorise()
                steps = np.where(self.anchors, 0.0, self._steps(solve))
        except RuntimeError:  # SuperLU finds the rounded matrix singular.
            raise self._too_long(~self.anchors) from None
        if (wrong := ~self.anchors & ~((steps > 0.5) & (steps < LONGEST))).any():
            raise self._too_long(wrong)
        return solve, steps

    def _factorise(self) -> Solve:
        return factorise(self.matrix, self._bound)

    def _steps(self, solve: Solve) -> Floats:
        return solve((~self.anchors).astype(np.float64), within=STEPS_SHARE)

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

    def __init__(
        self, model: Pairs, moves: Sparse, recurrent: Mask, bound: SizeBound = None
    ) -> None:
        super().__init__(model, moves, 1.0, bound)
        self.recurrent = recurrent
        # The reference is the most visited state. Values relative to a rare one would be huge.
        shares, backward = recurrent / recurrent.sum(), moves.T
        for _ in range(MIXING_STEPS):
            shares = backward @ shares
        self._guess = int(shares.argmax())
        self._shares, self._around_guess = self._stationary(shares)
        self.reference = int(self._shares.argmax())

    def _stationary(self, rough: Floats) -> tuple[Floats, Solve | None]:
        """Each state's share of the steps, and the solve that gave them if it can serve again."""
        matrix, within = self._matrix_around(self._guess), TOLERANCE / len(rough)
        target = 1.0 * (np.arange(len(rough)) == self._guess)
        with suppress(RuntimeError), _maybe_singular():
            solve = factorise(matrix, self._bound)
            shares = solve(target, True, rough, within) * self.recurrent
            if largest(shares @ matrix - target) <= TOLERANCE:
                return shares, solve if shares[self._guess] >= RARE_SHARE * shares.max() else None
        # Around a very rare state the factor is singular. That of a slight discount never is.
        solve = factorise(_identity_less(NEARLY_ONE * self.moves), self._bound)
        return solve((1 - NEARLY_ONE) * rough, True) * self.recurrent, None

    def _factorise(self) -> Solve:
        if self._around_guess is None:
            return super()._factorise()
        return _Shifted(self._around_guess, self._guess, self.reference)

    def _matrix_around(self, reference: int) -> Sparse:
        n = self.model.n_states
        return csr(_identity_less(self.moves) + selector(np.full(n, reference), n))

    @property
    def anchors(self) -> Mask:
        """The reference state."""
        return np.asarray(np.arange(self.model.n_states) == self.reference)

    @cached_property
    def matrix(self) -> Sparse:
        """B."""
        return self._matrix_around(self.reference)

    def _steps(self, solve: Solve) -> Floats:
        # With a reward of 1 in the reference state r alone, V(s) = g − g·(steps from s to r).
        values = solve(self.anchors.astype(np.float64), within=STEPS_SHARE * self._shares.max())
        return np.asarray(1 - values / values[self.reference])

    def level(self, values: Floats) -> Floats:
        """The gain."""
        return np.broadcast_to(values[self.reference], values.shape)

    def visits(self, start: Floats) -> Floats:
        """The share of all steps that is spent in each state, whatever the start."""
        shares = self.solve(self.anchors.astype(np.float64), True, self._shares)
        return np.asarray(shares * self.recurrent)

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


class _Shifted(Solve):
    """Solves the average's equations around one reference state, by those around an `other`.

    The two solutions have the same differences and the same gain, so they differ by a constant.
    """

    def __init__(self, solve: Solve, other: int, reference: int) -> None:
        self._solve, self._other, self._reference = solve, other, reference
        self.iterates = solve.iterates

    def __call__(
        self,
        rhs: Floats,
        transposed: bool = False,
        guess: Floats | None = None,
        within: Floats | float = 0.0,
    ) -> Floats:
        other, reference = self._other, self._reference
        if other == reference:
            return self._solve(rhs, transposed, guess, within)
        if transposed:
            rhs, total = rhs.astype(float), rhs.sum(axis=0)
            rhs[other] += total
            rhs[reference] -= total
            return self._solve(rhs, True, guess, within)
        guess = None if guess is None else guess - guess[other] + guess[reference]
        values = self._solve(rhs, False, guess, within)
        return np.asarray(values - values[reference] + values[other])


@contextmanager
def _maybe_singular() -> Iterator[None]:
    """Silence the warnings of a solve whose result is then checked."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", LinAlgWarning)
        yield


def _identity_less(matrix: Sparse) -> Sparse:
    n = matrix.shape[0]
    return csr(selector(np.arange(n), n) - matrix)
