"""How often a Markov chain visits each state, with no discount, and how often chains near it do."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from irl_opt.errors import SolverError
from irl_opt.model.reachability import closed_classes, hops_from
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.numerics.fixed_point import fixed_points
from irl_opt.numerics.linear import factorise
from irl_opt.numerics.tolerances import DRAW_TOL, VISITS_TOL

STOPPING = 1e-11
"""A chance of stopping at each step, which makes I − P regular. Iteration removes its effect."""
SCOUTING_STEPS = 30
"""Of the chain, to find a state of each recurrent class that is likely to be visited often."""

Difference = Callable[[Floats, Ints], Floats]
"""From visits x to x·(P′ − P), with a column for each of the other chains P′ that are named."""


class TooLongError(SolverError):
    """A chain takes too long to end or to settle for its visits to be counted."""


class Visits:
    """The visits of the chain P from a start.

    Attributes
    ----------
    totals
        The expected visits to each transient or terminal state, and 0 in the recurrent ones.
    shares
        The share of all steps in the long run that is spent in each recurrent state.
    """

    def __init__(
        self, moves: Sparse, start: Floats, terminal: Mask, guess: Floats | None = None
    ) -> None:
        """A `guess` at the shares only saves time."""
        self._moves, self._start, self._guess = moves, start, guess
        moves.eliminate_zeros()
        self._reached, classes = np.isfinite(hops_from(moves, start > 0)), closed_classes(moves)
        recurrent = (classes >= 0) & ~terminal & self._reached
        self._transient, self._recurrent = map(
            np.flatnonzero, (self._reached & ~recurrent, recurrent)
        )
        self._classes = np.unique(classes[recurrent], return_inverse=True)[1]
        self.totals, self.shares = np.zeros((2, len(start)))
        totals, shares, settled = self._iterate(1, None, VISITS_TOL)
        if not settled.all():
            raise TooLongError(
                f"the policy takes over {1 / STOPPING:.0e} steps to end or to reach its long run, "
                "which is too long to count its actions"
            )
        self.totals, self.shares = totals[:, 0], shares[:, 0]

    def nearby(self, n: int, difference: Difference) -> tuple[Floats, Floats, Mask]:
        """The totals and shares of n chains that can make the same moves, by this one's factors.

        They come with the chains for which that converged.
        """
        return self._iterate(n, difference, DRAW_TOL)

    @property
    def excess(self) -> Floats:
        """Each state's expected visits beyond its share in the long run."""
        reached, excess = np.flatnonzero(self._reached), np.zeros(len(self._start))
        excess[reached] = self._resolvent(reached, 0.0)((self._start - self.shares)[reached])
        return excess

    def _iterate(
        self, n: int, difference: Difference | None, tolerance: float
    ) -> tuple[Floats, Floats, Mask]:
        transient, recurrent, start = self._transient, self._recurrent, self._start[:, None]
        totals, shares = (np.repeat(x[:, None], n, axis=1) for x in (self.totals, self.shares))
        settled = np.ones(n, bool)

        def extra(part: Floats, states: Ints, columns: Ints) -> Floats:
            """What the stopping took away, and what the other chains move differently."""
            if difference is None:
                return STOPPING * part
            whole = np.zeros((len(start), len(columns)))
            whole[states] = part
            return np.asarray(STOPPING * part + difference(whole, columns)[states])

        def refine(x: Floats, columns: Ints) -> tuple[Floats, Floats]:
            new = self._until_leaving(start[transient] + extra(x, transient, columns), guess=x)
            return new, _distance(x, new)

        if len(transient):
            totals[transient], settled = fixed_points(refine, totals[transient], tolerance)
            totals = np.where(settled, totals, 0.0).clip(0)
        if not len(recurrent):
            return totals, shares, settled

        members = selector(self._classes, int(self._classes.max()) + 1)
        arrivals = start + self._moves.T @ totals
        if difference is not None and len(transient):
            arrivals += difference(totals, np.arange(n))
        # An arrival that underflows must still give its class a distribution.
        arrivals = arrivals[recurrent].clip(np.finfo(float).tiny / STOPPING)
        masses = np.asarray(members.T @ arrivals)

        def inverse_iteration(x: Floats, columns: Ints) -> tuple[Floats, Floats]:
            entering = self._anchors[:, None] * x + extra(x, recurrent, columns)
            new = self._until_anchor(entering, guess=x)
            new = new.clip(0) if difference is None else new
            new *= (masses[:, columns] / (members.T @ new))[self._classes]
            return new, _distance(x, new)

        first = self._anchors[:, None].astype(float) if difference is None else shares[recurrent]
        shares[recurrent], found = fixed_points(inverse_iteration, first, tolerance)
        return totals, shares.clip(0), settled & found

    @cached_property
    def _until_leaving(self) -> Callable[..., Floats]:
        return self._resolvent(self._transient, 0.0)

    @cached_property
    def _until_anchor(self) -> Callable[..., Floats]:
        """Mass leaves at the anchors, and the iteration puts it back there.

        If they are visited often, the matrix is far from singular and one solve gives the shares.
        """
        return self._resolvent(self._recurrent, self._anchors.astype(float))

    @cached_property
    def _anchors(self) -> Mask:
        """Among the recurrent states, one of each class."""
        shares = self._reached * 1.0 if self._guess is None else self._guess
        for _ in range(SCOUTING_STEPS):
            shares = shares + self._moves.T @ shares
        order = np.argsort(-shares[self._recurrent], kind="stable")
        anchors = np.zeros(len(order), bool)
        anchors[order[np.unique(self._classes[order], return_index=True)[1]]] = True
        return anchors

    def _resolvent(self, states: Ints, leaving: Floats | float) -> Callable[..., Floats]:
        """The map from x to x·(diag(1 + STOPPING + leaving) − P)⁻¹, within some states."""
        whole = len(states) == len(self._start)
        moves = self._moves if whole else self._moves[states][:, states]
        diagonal = sparse.diags_array(np.full(len(states), 1 + STOPPING) + leaving)
        solve = factorise(csr(diagonal - moves))
        return lambda x, guess=None: solve(np.nan_to_num(x), True, guess)


def _distance(old: Floats, new: Floats) -> Floats:
    return np.asarray(np.abs(new - old).sum(axis=0) / np.abs(new).sum(axis=0))
