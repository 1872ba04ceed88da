"""Bounds on a policy's advantages, in integer arithmetic that never rounds.

The advantage of an action is A(s, a) = R(s, a) + γ P_a(s) V − V(s), where V is the policy's value.
The policy is optimal exactly if no advantage is positive.

Take any guess V̂, and let Â be the advantages under it. The policy's average of Â in each state is
the residual ρ = R_π − (I − γP_π) V̂. As V − V̂ = (I − γP_π)⁻¹ρ,

    |A − Â|  ≤  2 ‖V − V̂‖∞  ≤  2 H ‖ρ‖∞

with H = 1 / (1 − γ). At γ = 1, H is one more than the longest expected time T to the end. Under the
average, A has −g in it too; ρ moves g by at most ‖ρ‖∞ and each step to the reference state by twice
that, so H = 2T + 1 with T the longest expected time to that state.

Floating point only proposes corrections to V̂, which are repeated until each sign is known. An exact
tie has no sign, but A is a fraction whose denominator is bounded, so a small enough A is zero.

The discount, the rewards and the probabilities are taken as the binary fractions that their floats
are. Each distribution, of next states or of actions, is divided by its exact sum.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from irl_opt.errors import SolverError
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr

Integers: TypeAlias = NDArray[np.object_]
"""Python's integers, which have any size."""

CORRECTION_BITS = 60
"""The size to which the residual is scaled, so that a correction loses nothing as an integer."""
STEP_BITS = 20
"""The binary places that are kept of an expected number of steps."""
ACCURACY_BITS = 40
"""An advantage is settled when its error is this many bits smaller than itself."""
DEPTH_BITS = 100
"""Refinement always goes this far below the last bit of the rewards, if an advantage needs it."""
EFFORT = 4_000_000
"""Beyond that it stops after about this many operations, which is under a second."""
NO_PROGRESS = (
    "the discount is too close to 1 for the exact check, or the policy takes too long to end or to "
    "settle; keep the discount at least 1e-14 away from 1"
)


@dataclass(frozen=True, eq=False)
class Proof:
    """What is certain about each action's advantage. Every array is S×A.

    Attributes
    ----------
    low, high : numpy.ndarray
        Bounds on the advantage, rounded outwards. NaN for an action that is not allowed.
    sign : numpy.ndarray
        The advantage's sign: −1, 0 or 1. NaN for an action that is not allowed, and for one too
        close to a tie to be told from it with reasonable effort.
    used : numpy.ndarray
        The actions that the policy takes.
    copies : numpy.ndarray
        The unused actions with exactly the next states and the reward of a used one.
    rivals : numpy.ndarray
        All other allowed actions.
    """

    low: Floats
    high: Floats
    sign: Floats
    used: Mask
    copies: Mask
    rivals: Mask

    @property
    def optimal(self) -> bool | None:
        """Whether the policy is exactly optimal, or None if that is not known."""
        signs = self.sign[self.used | self.rivals]
        if (signs > 0).any():
            return False
        return None if np.isnan(signs).any() else True

    @property
    def strictly_optimal(self) -> bool:
        """Whether it is proved optimal, and every rival worse."""
        return bool(self.optimal and (self.sign[self.rivals] < 0).all())

    @property
    def gains(self) -> Floats:
        """S×A: at most what each action gains over the worst that the policy uses, or else 0."""
        loss = -np.min(self.low, axis=1, where=self.used, initial=0.0, keepdims=True)
        high = np.where(self.sign < 0, np.minimum(self.high, 0.0), self.high)
        total = np.where(loss > 0, np.nextafter(high + loss, np.inf), high)
        return np.asarray(np.fmax(total, 0.0))


def prove(mdp: MDP, policy: Floats, reward: Floats) -> Proof:
    """Bound the advantage of every action over a policy.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : numpy.ndarray
        S×A probabilities, as `as_policy` gives them.
    reward : numpy.ndarray
        Of shape S or S×A, as `as_reward` gives it.

    Returns
    -------
    Proof

    Raises
    ------
    SolverError
        If the discount is so close to 1 that floating point proposes no useful correction.
    """
    table = np.broadcast_to(reward.reshape(mdp.n_states, -1), mdp.shape)
    rows = _Distributions.of(mdp.matrix)
    original = _originals(mdp, policy, table, rows)
    used = policy > 0
    copies = mdp.allowed & ~used & (original >= 0)
    rivals = mdp.allowed & (original < 0)
    # Where all used actions are copies of one, its advantage is zero by definition.
    first = original == np.argmax(used, axis=1)[:, None]
    mixed = (used & ~first).any(axis=1, keepdims=True)
    unknown = rivals | (used & mixed)

    found = np.tile(np.where(mdp.allowed, 0.0, np.nan), (3, 1, 1))
    found[:, unknown] = _refine(_Advantages(mdp, policy, table, rows, np.flatnonzero(unknown)))
    found[:, copies] = found[:, np.nonzero(copies)[0], original[copies]]
    low, high, sign = found
    return Proof(low, high, sign, used, copies, rivals)


@dataclass(frozen=True, eq=False)
class _Distributions:
    """A sparse matrix of probabilities, each of them its count over its row's total."""

    starts: Ints
    columns: Ints
    counts: Integers
    """In lowest terms, so equal distributions have equal counts."""
    totals: Integers
    """1 for an empty row."""

    @classmethod
    def of(cls, matrix: Sparse) -> _Distributions:
        matrix = matrix.sorted_indices()
        starts, lengths = matrix.indptr, np.diff(matrix.indptr)
        digits, exponents = _binary(matrix.data)
        least = np.repeat(_by_row(np.minimum, exponents, starts, 0), lengths)
        counts = digits << (exponents - least).astype(object)
        counts //= np.repeat(_by_row(np.gcd, counts, starts, 1), lengths)
        return cls(starts, matrix.indices, counts, _by_row(np.add, counts, starts, 1))

    def take(self, rows: Ints) -> _Distributions:
        lengths = np.diff(self.starts)[rows]
        starts = np.append(0, np.cumsum(lengths))
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return _Distributions(
            starts, self.columns[entries], self.counts[entries], self.totals[rows]
        )

    def times(self, values: Integers) -> Integers:
        """Each row's expectation of `values`, times its total."""
        return _by_row(np.add, self.counts * values[self.columns], self.starts, 0)

    def equal(self, these: Ints, those: Ints) -> Mask:
        """Which of these rows are the same distribution as those."""
        lengths = np.diff(self.starts)
        same = lengths[these] == lengths[those]
        left, right = self.take(these[same]), self.take(those[same])
        entries = (left.columns == right.columns) & (left.counts == right.counts)
        same[same] = _by_row(np.logical_and, entries, left.starts, True)
        return np.asarray(same)


def _originals(mdp: MDP, policy: Floats, reward: Floats, rows: _Distributions) -> Ints:
    """S×A: the first used action with the same reward and next states, or −1."""
    original = np.full(mdp.shape, -1)
    successors = _by_row(np.add, rows.columns.astype(np.int64), rows.starts, 0).reshape(mdp.shape)
    for b in range(mdp.n_actions):
        # Comparing the sums of the next states' numbers first spares most comparisons of rows.
        alike = (reward == reward[:, [b]]) & (successors == successors[:, [b]])
        s, a = np.nonzero(alike & mdp.allowed & (original < 0) & (policy[:, [b]] > 0))
        same = rows.equal(s * mdp.n_actions + a, s * mdp.n_actions + b)
        original[s[same], a[same]] = b
    return original


class _Advantages:
    """Â under a guess V̂ that starts at zero: `numerators / denominators`, in units of 2^−`bits`.

    The pairs are the used ones, then those whose advantage is still sought. A terminal state counts
    as a used pair that leads nowhere.
    """

    def __init__(
        self, mdp: MDP, policy: Floats, reward: Floats, rows: _Distributions, sought: Ints
    ) -> None:
        self._chain = Chain(mdp, policy)
        self._discount, self._reference = Fraction(mdp.gamma), self._chain.system.reference
        shares = policy.copy()
        shares[mdp.terminal, 0] = 1.0
        mixing = _Distributions.of(csr(shares))
        self._starts, self.n_used = mixing.starts, len(mixing.counts)
        pairs = np.append(np.flatnonzero(shares), sought)
        self._states, self._rows = pairs // mdp.n_actions, rows.take(pairs)

        digits, exponents = _binary(reward.ravel()[pairs])
        self.bits = self.reward_bits = -int(exponents.min(initial=0))
        self.denominators = self._discount.denominator * self._rows.totals
        self.numerators = (digits << (exponents + self.bits).astype(object)) * self.denominators

        # ρ(s) = Σ weight × numerator / scale(s), over the used pairs of s.
        own = self.denominators[: self.n_used]
        common = _by_row(np.lcm, own, self._starts, 1)
        self._weights = mixing.counts * (common[self._states[: self.n_used]] // own)
        self._scales = mixing.totals * common
        # Times these scales, I − γP_π is an M-matrix of integers. Its determinant, which is a
        # denominator of V, is at most the product of its diagonal.
        self.determinant_bits = sum(scale.bit_length() for scale in self._scales)
        if self._reference is not None:
            # Under the average it is a sum of S such determinants, one for each state left out.
            self.determinant_bits += mdp.n_states.bit_length()
        self._horizon = self._find_horizon()
        self._find_residual()

    def _find_horizon(self) -> Fraction:
        """H, from expected steps that floating point proposes and that are checked exactly."""
        system = self._chain.system
        if self._chain.mdp.criterion.always_has_values:
            return 1 / (1 - self._discount)
        steps = np.array([int(x) for x in np.ldexp(system.steps, STEP_BITS).tolist()], dtype=object)
        falls = self._mixed(self.denominators * steps[self._states] - self._rows.times(steps))
        # If a step lowers the proposal by at least c on average, none is below c times the truth.
        least = min((falls // self._scales)[~system.anchors], default=1)
        if least <= 0:
            raise SolverError(NO_PROGRESS)
        longest = Fraction(steps.max(), least)
        return longest + 1 if self._reference is None else 2 * longest + 1

    def _mixed(self, numerators: Integers) -> Integers:
        """The policy's mean in each state, times that state's scale."""
        return np.add.reduceat(self._weights * numerators[: self.n_used], self._starts[:-1])

    def _find_residual(self) -> None:
        self._residual = self._mixed(self.numerators)
        self._norm: int = -(-np.abs(self._residual) // self._scales).min()

    @property
    def error(self) -> int:
        """A bound on |A − Â|, in the current unit."""
        return math.ceil(2 * self._norm * self._horizon)

    @property
    def cost(self) -> int:
        """Roughly the number of operations in a correction."""
        return len(self._rows.counts) + 4 * len(self._states) + 1000

    def correct(self) -> None:
        """Add to V̂ what floating point finds for (I − γP_π)⁻¹ρ, in a finer unit if need be."""
        excess = self._norm.bit_length() - CORRECTION_BITS
        finer, coarser = max(-excess, 0), max(excess, 0)
        residual = (self._residual << finer) / (self._scales << coarser)
        try:
            guess = np.nan_to_num(self._chain.solve(residual.astype(float)))
        except RuntimeError:  # SuperLU finds the rounded matrix singular.
            raise SolverError(NO_PROGRESS) from None
        step = np.array([int(x) << coarser for x in guess.tolist()], dtype=object)
        gain = 0 if self._reference is None else step[self._reference]
        self.bits += finer
        self.numerators = (
            (self.numerators << finer)
            + self._discount.numerator * self._rows.times(step)
            - self.denominators * (step[self._states] + gain)
        )
        self._find_residual()

    def keep(self, sought: Mask) -> None:
        """Stop following the other sought pairs."""
        kept = np.flatnonzero(np.append(np.ones(self.n_used, bool), sought))
        self._states, self._rows = self._states[kept], self._rows.take(kept)
        self.numerators, self.denominators = self.numerators[kept], self.denominators[kept]


def _refine(advantages: _Advantages) -> Floats:
    """Three rows, for the sought pairs: a lower bound, an upper bound and the sign."""
    sought = slice(advantages.n_used, None)
    found = np.zeros((3, len(advantages.numerators[sought])))
    pending = np.arange(found.shape[1])
    effort, stalls, best = 0, 0, math.inf
    while len(pending):
        advantages.correct()
        effort += advantages.cost
        numerators, denominators = advantages.numerators[sought], advantages.denominators[sought]
        sizes, errors = np.abs(numerators), advantages.error * denominators
        refined = advantages.bits - advantages.reward_bits
        depth = refined - advantages.error.bit_length()

        stalls, best = (0, -depth) if -depth < best else (stalls + 1, best)
        if stalls > 8:
            raise SolverError(NO_PROGRESS)
        # Once one action is known to gain, telling ties from near ties changes no verdict.
        last = depth > DEPTH_BITS and (effort > EFFORT or (found[2] > 0).any())
        done = (sizes >= errors << ACCURACY_BITS) | last
        if (spare := refined - advantages.determinant_bits) > 0:
            # An advantage that is not zero has a numerator of at least 2^spare.
            tied = (sizes + errors) >> spare == 0
            numerators, errors = np.where(tied, 0, numerators), np.where(tied, 0, errors)
            done |= tied
        if done.any():
            found[:, pending[done]] = _enclosure(
                numerators[done], errors[done], denominators[done] << advantages.bits
            )
            pending = pending[~done]
            advantages.keep(~done)
    return found


def _enclosure(numerators: Integers, errors: Integers, denominators: Integers) -> Floats:
    """Floats below and above (numerator ± error) / denominator, and its sign if that is certain."""
    low, high = numerators - errors, numerators + errors
    zero = (low == 0) & (high == 0)
    sign = np.select([low > 0, high < 0, zero], [1.0, -1.0, 0.0], np.nan)
    # Python divides integers with correct rounding, and raises where a float would be infinite.
    limit = int(sys.float_info.max) * denominators
    ends = (np.clip(np.array([low, high]), -limit, limit) / denominators).astype(float)
    with np.errstate(over="ignore", under="ignore"):
        outward = np.nextafter(ends, [[-np.inf], [np.inf]])
    return np.vstack([np.where(zero, 0.0, outward), sign])


def _binary(values: Floats) -> tuple[Integers, Ints]:
    """Integers m and e with value = m × 2^e, and m odd or both zero."""
    fractions, exponents = np.frexp(values)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    zeros = np.where(digits == 0, 0, np.bitwise_count((digits & -digits) - 1))
    return (digits >> zeros).astype(object), np.where(digits == 0, 0, exponents + zeros - 53)


def _by_row(operation: np.ufunc, entries: NDArray[Any], starts: Ints, empty: int) -> NDArray[Any]:
    """Reduce the entries of each row of a sparse matrix."""
    filled = np.diff(starts) > 0
    result = np.full(len(filled), empty, entries.dtype)
    result[filled] = operation.reduceat(entries, starts[:-1][filled])
    return result
