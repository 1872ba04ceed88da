"""A search for the reward that leaves the fewest observed decisions unexplained.

The shortest such list is NP-hard to find, even for a whole policy. This is a local search:

1. Plan under the weights, which makes each margin a row (see `rivals.py`).
2. Within a trust region, solve an LP for the least total shortfall of the margins below a target.
   Keep the step if the true shortfall fell, and otherwise shrink the region.
3. Lower the target in stages. After the first, divide each shortfall by its last value, which
   drives all but a few to zero (reweighted ℓ1 minimisation). Those few are the exceptions.
4. If there are any, start again from other weights, and keep the cheapest list. Every second start
   first insists on explaining the exceptions so far.

Each row has length 1, and margins are shares of their mean size. So the zero reward explains
nothing, and neither does a feature that changes no decision. A reward can also avoid exceptions by
indifference, as when it prices only an action that is never taken. `TIE_COST` counts against that.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from irl_opt.algorithms.recover.rivals import Rivals
from irl_opt.errors import InputError, SolverError
from irl_opt.language.evidence import Evidence
from irl_opt.language.terms import L1, MarginTerm
from irl_opt.language.units import Units
from irl_opt.language.variables import Weights
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.model.policy import policy_of
from irl_opt.model.reachability import closed_classes
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import INTERIOR_POINT_TOL, STRICT_MARGIN_TOL, TOLERANCE
from irl_opt.runtime.call import announce

TARGETS = (0.3, 0.03, 0.003, 0.0003, 0.0)
"""The margin that each stage aims at."""
STEPS = 12
"""The most LPs in a stage."""
PROGRESS = 0.02
"""A stage ends when its LP promises to remove less than this share of the shortfall."""
RADIUS = 0.5
"""Of the trust region at the start of a stage, as a share of the largest contribution."""
TIE_COST = 0.2
"""Of a tied decision, beside an exception, under a reward that leaves most of them tied."""
STARTS = 6
"""The most starts. Half as many are made past `WORK`, or just one if the evidence is closed."""
WORK = 5000
"""Rows × weights."""
CYCLES = 50
"""The most paying cycles that are ruled out on the way to one start."""


@dataclass(frozen=True, eq=False)
class Audit:
    """A reward, and the observed decisions that are not optimal under it."""

    weights: Floats
    chain: Chain
    """The optimal policy."""
    unexplained: Mask
    """S×A."""


@dataclass(frozen=True, eq=False)
class _Guess:
    """Weights with their optimal policy, and the rows under it."""

    weights: Floats
    chain: Chain
    rows: Floats


class _Shortfall(MarginTerm):
    """Minus the sum over groups of how far the least margin is below zero."""

    cap = 0.0


def audit(
    evidence: Evidence, rivals: Rivals, most: float, known: Floats | None = None
) -> Audit | None:
    """The cheapest list that is found, or None if no reward seems to prefer anything.

    A decision costs its count. A list of at most `most` pairs goes before any longer one. `known`
    are weights that explain everything, but may leave most of it tied.
    """
    if not len(rivals.pairs):
        return None
    counts = evidence.counts.flat[rivals.pairs]
    search = _Search(evidence, rivals, counts, most)
    found = search.run(counts, known)
    if found is not None and 0 < most < found.unexplained.sum() and np.ptp(counts):
        return search.run(np.ones(len(counts)), None)
    return found


class _Search:
    """Remembers the best of all the guesses that it has planned for."""

    def __init__(self, evidence: Evidence, rivals: Rivals, counts: Floats, most: float) -> None:
        self._evidence, self._rivals, self._counts, self._most = evidence, rivals, counts, most
        self._planner = evidence.blank
        self._first_rows = np.flatnonzero(np.diff(rivals.owners, prepend=-1))
        self._is_cone, self._has_values = rivals.side.region().is_cone, evidence.has_values
        self._best: _Guess | None = None
        self._rank = (np.inf, np.inf)

    def run(self, costs: Floats, known: Floats | None) -> Audit | None:
        """Search with this cost for each observed pair."""
        if known is not None:
            self._guess(known, None)
        closed, work = self._evidence.closed, len(self._rivals.owners) * len(self._rivals.sizes)
        n_starts = STARTS if work <= WORK else 1 if closed else STARTS // 2
        # For closed evidence an LP has shown that some decision must go, so one is the fewest.
        enough = self._counts.min() if closed and known is None else 0.0
        starts = self._starts(costs)
        for done in range(n_starts):
            if self._rank[1] <= enough or (guess := next(starts, None)) is None:
                break
            first = costs
            if done % 2 and self._best is not None:
                first = costs * np.where(self._unexplained(self._best), 1.0, 1 / SCALE_GAP)
            self._descend(guess, first, costs)
        if (best := self._best) is None:
            return None
        return Audit(best.weights, best.chain, self._table(self._unexplained(best)))

    def _starts(self, costs: Floats) -> Iterator[_Guess]:
        """The mean row, with all actions alike in the unseen states, and then single rows."""
        rivals, mdp = self._rivals, self._evidence.mdp
        try:
            rows = rivals.rows(chain := self._evidence.uniformly_completed())
        except (InputError, SolverError):  # That policy has no values without discounting.
            rows = rivals.rows(chain := self._planner.completed(-np.ones(mdp.n_states)))
        lengths, shares = rivals.lengths(rows), costs[rivals.owners]
        units = rows[lengths > 0] / lengths[lengths > 0, None] / rivals.sizes
        shares, size = shares[lengths > 0], Units(rivals.side).natural[-1]
        for direction in [shares @ units, *units[np.argsort(-shares, kind="stable")[: 2 * STARTS]]]:
            if (length := np.abs(direction).max()) <= TOLERANCE:
                continue
            wanted = direction * size / length / rivals.sizes
            for _ in range(CYCLES):
                side, weights = rivals.side, wanted
                if side.constraints:
                    nearest = side.minimize(L1(wanted, scale=rivals.sizes)).solve()
                    weights = nearest.weights.to_numpy()
                if guess := self._guess(weights, chain):
                    yield guess
                if guess or rivals.side is side:  # Otherwise a cycle has been ruled out.
                    break

    def _descend(self, guess: _Guess, first: Floats, costs: Floats) -> None:
        """Go through the stages, unless all is explained before. The first has its own costs."""
        size = self._rivals.size
        for target in TARGETS:
            radius, softness = RADIUS, max(2 * target, STRICT_MARGIN_TOL)
            for _ in range(STEPS):
                if not self._rank[1]:
                    return
                announce("searching for a reward that explains the decisions")
                prices, before = first / first.mean(), self._shortfalls(guess, target)
                if target != TARGETS[0]:
                    prices = costs / costs.mean() * softness / (before + softness)
                if (weights := self._step(guess, prices, target, radius)) is None:
                    break
                moved = size(weights - guess.weights) / size(guess.weights)
                trial = self._guess(weights, guess.chain)
                if trial and prices @ self._shortfalls(trial, target, guess) < prices @ before:
                    guess, radius = trial, min(max(radius, 2 * moved), RADIUS)
                else:
                    radius = moved / 3

    def _step(self, guess: _Guess, prices: Floats, target: float, radius: float) -> Floats | None:
        """The weights with the least linearised shortfall nearby, or None if they gain little.

        The shortfall is a ratio to the mean margin, so this is a step of Dinkelbach's method.
        """
        rivals, weights = self._rivals, guess.weights
        if (total := prices @ self._shortfalls(guess, target)) <= 0:
            return None
        rows, mean = self._normalised(guess, guess)
        rows = rows - np.outer(self._targets(guess, target), mean)
        radius *= rivals.size(weights)
        near = rivals.can_be_negative(rows, weights, radius)
        owners = rivals.owners[near]
        source = rivals.source(rows[near] * prices[owners, None], owners)
        objective = _Shortfall(on=source) + total * mean @ Weights()
        found = rivals.within(weights, radius).maximize(objective).solve()
        promising = found.objective > PROGRESS * total * (mean @ weights)
        return found.point.weights if promising else None

    def _guess(self, weights: Floats, near: Chain | None) -> _Guess | None:
        """Plan for these weights. None if a cycle pays, or if they prefer nothing."""
        rivals = self._rivals
        if self._is_cone:
            weights = weights / (rivals.size(weights) or 1.0)
        try:
            chain = self._planner.completed(rivals.features.centred.reward(weights), near)
        except PayingCycleError as error:
            if near is not None:
                rivals.rule_out(error, near)
            return None
        guess = _Guess(weights, chain, rivals.rows(chain))
        margins = self._normalised(guess, guess)[0] @ weights
        strict = np.abs(margins) > STRICT_MARGIN_TOL * rivals.size(weights)
        if not strict.any():
            return None
        unexplained = self._unexplained(guess)
        tied = np.logical_or.reduceat(~strict & guess.rows.any(axis=1), self._first_rows)
        cost, ties = self._counts @ unexplained, self._counts @ (tied & ~unexplained)
        if 2 * ties > self._counts.sum():
            cost += TIE_COST * ties
        excess = max(unexplained.sum() - self._most, 0) if self._most else unexplained.any()
        # A reward must prefer an action that it explains, and not merely leave it tied.
        prefers = (strict & ~unexplained[rivals.owners]).any()
        if prefers and (excess, cost) < self._rank:
            self._best, self._rank = guess, (float(excess), float(cost))
        return guess

    def _normalised(self, guess: _Guess, like: _Guess) -> tuple[Floats, Floats]:
        """The rows over their lengths in `like`, and the row of the margins' mean size."""
        lengths = self._rivals.lengths(like.rows)
        rows = guess.rows / np.where(lengths > 0, lengths, lengths.max() or 1.0)[:, None]
        return rows, np.sign(rows @ guess.weights) @ rows / max(int(np.count_nonzero(lengths)), 1)

    def _targets(self, guess: _Guess, target: float) -> Floats:
        """For each row the target, or 0 if it can at best be a tie."""
        return np.asarray(target * (guess.rows.any(axis=1) & ~self._rivals.contested))

    def _shortfalls(self, guess: _Guess, target: float, like: _Guess | None = None) -> Floats:
        """For each observed pair, how far its least margin is below the target."""
        rows, mean = self._normalised(guess, like or guess)
        below = self._targets(like or guess, target) - rows @ guess.weights / (mean @ guess.weights)
        return np.asarray(np.maximum.reduceat(below, self._first_rows).clip(0))

    def _unexplained(self, guess: _Guess) -> Mask:
        """The observed pairs that lose, and those that tie but leave the expert without values.

        Without discounting, a wrong action can close a cycle that costs nothing.
        """
        evidence, pairs = self._evidence, self._rivals.pairs
        found = self._shortfalls(guess, 0.0) > INTERIOR_POINT_TOL
        while not (self._has_values or (kept := evidence.without(self._table(found))).has_values):
            moves = Chain(evidence.mdp, policy_of(evidence.mdp, kept.counts)).matrix
            strays = (closed_classes(moves) >= 0)[:, None] & (guess.chain.policy == 0)
            found[np.argmin(np.where(strays.flat[pairs] & ~found, self._counts, np.inf))] = True
        return found

    def _table(self, picked: Mask) -> Mask:
        """Some of the observed pairs as an S×A mask."""
        table = np.zeros(self._evidence.mdp.shape, bool)
        table.flat[self._rivals.pairs] = picked
        return table
