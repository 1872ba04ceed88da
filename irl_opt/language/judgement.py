"""Whether a reward makes a policy optimal. `certify`, `Optimal` and every certificate use this.

The verdict depends on the model, the policy and the reward alone, and not on how the reward was
found. Each entry of the reward is taken as known to `TOLERANCE` of its own size, and a comparison's
tolerance is the effect of such errors on its advantage. It is found in two steps.

1. The gross size is that of the rewards which can follow either choice (see `comparisons.py`).
   A penalty on an unused action enters only the comparison with that action.
2. An advantage below `TOLERANCE` of that size is in doubt. What both choices lead to alike, such as
   one prize or a common level of reward, cancels and must excuse nothing. So the reward is
   perturbed at random, and the tolerance shrinks to what the perturbations do to the advantage.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from irl_opt.language.comparisons import MIN_SHARE, Comparisons
from irl_opt.model.planning.chain import finest_size
from irl_opt.model.planning.cycles import paying_cycle
from irl_opt.numerics.arrays import EPSILON, Floats, Ints, Mask, largest
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import (
    CONSTANT_SHARE,
    FEASIBILITY_TOL,
    INTERIOR_POINT_TOL,
    ROUNDING,
    STRICT_MARGIN_TOL,
    SUM_ROUNDING,
    TOLERANCE,
)

ROUGH_ERROR = 1e-4
"""The error that a first, iterative solve may leave in the values of random errors of size 1."""


@dataclass(frozen=True, eq=False)
class Judgement:
    """A reward of shape S or S×A, judged against a policy. The results are S×A tables."""

    comparisons: Comparisons
    reward: Floats
    r_max: float | None = None
    """If given, every entry is known only to `TOLERANCE` of this, whatever its own size."""
    guess: Floats | None = None
    """At the policy's values. It changes only the time taken."""

    @cached_property
    def advantages(self) -> Floats:
        """Q(s, a) − V(s), or −∞ for an action that is not allowed."""
        shift = self._offset * self.comparisons.mdp.criterion.constant_worth
        guess = None if self.guess is None else self.guess - shift
        return self.comparisons.advantages(self.reward - self._offset, guess)

    @cached_property
    def gains(self) -> Floats:
        """What each action gains over the worst one that the policy uses."""
        return self.comparisons.gains(self.advantages)

    @cached_property
    def tolerances(self) -> Floats:
        """The advantage that counts as zero."""
        return self.tolerances_for(self.advantages)

    @cached_property
    def paying_cycle(self) -> int | None:
        """At γ = 1, a state on a cycle whose rewards add up to more than their errors."""
        return self.paying_cycle_for(self.advantages)

    @property
    def optimal(self) -> bool:
        """Whether no action gains more than its tolerance, and no cycle pays."""
        return not self.failing.any() and self.paying_cycle is None

    @cached_property
    def failing(self) -> Mask:
        """The actions that gain more than their tolerance.

        The gains of a right answer are tiny, and lower bounds on the tolerances cover them.
        """
        comparisons, none = self.comparisons, np.zeros(self.gains.shape, bool)
        gains = self.gains.take(comparisons.pairs)
        least = TOLERANCE * MIN_SHARE * comparisons.mdp.gamma * self._finest * comparisons.rarity
        if not len(rows := np.flatnonzero(~(gains <= least))):
            return none
        gains, gross = gains[rows], self._gross_sizes.take(comparisons.pairs[rows])
        in_doubt = self.r_max is None and (gains <= TOLERANCE * gross).all()
        if in_doubt and any((gains <= bound).all() for bound in self._net_tolerances(rows, gross)):
            return none
        return np.asarray(~(self.gains <= self.tolerances))

    def prefers_policy_to_any(self, actions: Mask) -> bool:
        """Whether any of these actions loses more than its tolerance."""
        losses = -self.advantages[actions]
        # No tolerance reaches this, so a clear preference needs none of them.
        most = STRICT_MARGIN_TOL + EPSILON * self.comparisons.chain.horizon * SCALE_GAP
        is_clear = (losses > most * max(largest(self.reward), self._finest)).any()
        return bool(is_clear or (losses > self.tolerances[actions]).any())

    def tolerances_for(self, advantages: Floats) -> Floats:
        """The tolerances, given the advantages from here or from the exact check."""
        comparisons, gross = self.comparisons, self._gross_sizes
        tolerances = TOLERANCE * gross
        if self.r_max is not None:
            return tolerances
        # However much cancels, an error this far below the smallest reward is no preference.
        least = TOLERANCE * np.minimum(MIN_SHARE * comparisons.mdp.gamma * self._finest, gross)
        limit = tolerances + 2 * EPSILON * abs(self._offset) * comparisons.chain.horizon
        in_doubt = (np.abs(advantages) > least / 2) & (np.abs(advantages) <= limit)
        # The actions that a policy mixes enter every comparison in their state.
        doubtful = np.zeros(len(in_doubt), bool)
        doubtful[np.flatnonzero(in_doubt) // comparisons.mdp.n_actions] = True
        if not len(rows := np.flatnonzero(doubtful[comparisons.states])):
            return tolerances
        pairs = comparisons.pairs[rows]
        for bound in islice(self._net_tolerances(rows, gross.take(pairs)), 1, None):
            if (bound >= tolerances.take(pairs)).all():  # Nothing cancels.
                break
        tolerances.flat[pairs] = bound
        return comparisons.with_mixed(np.maximum(tolerances, least))

    def paying_cycle_for(self, advantages: Floats) -> int | None:
        """The paying cycle, given the advantages from here or from the exact check.

        Going round for ever multiplies the least gain without limit, so a cycle is judged against
        its own rewards, and not against what follows when it is left.
        """
        comparisons = self.comparisons
        if not comparisons.mdp.criterion.must_end:
            return None
        # A cycle pays the mean of its advantages, so none does if all are clearly negative.
        noise = ROUNDING * comparisons.chain.horizon * largest(self.reward)
        if not (advantages.flat[comparisons.pairs] > -noise).any():
            return None
        errors = TOLERANCE * (self.r_max or np.abs(self.reward))
        return paying_cycle(comparisons.mdp, self.reward - errors)

    @cached_property
    def _offset(self) -> float:
        return self.comparisons.offset(self.reward)

    @cached_property
    def _finest(self) -> float:
        """The smallest reward that counts: the least entry, apart from zeros and the offset.

        It grows with the horizon, as does the effect of the probabilities below `ROUNDING`, which
        are dropped. `MIN_SHARE` of it is never more than that entry.
        """
        least = self.r_max or finest_size(self.reward - self._offset) or abs(self._offset) or 1.0
        return least * float(np.clip(self.comparisons.chain.horizon / 10, 1, 1 / MIN_SHARE))

    @cached_property
    def _gross_sizes(self) -> Floats:
        comparisons, reward = self.comparisons, self.reward
        earned, pairs, states = comparisons.chain.earned, comparisons.pairs, comparisons.states
        if self.r_max is None:
            amounts = np.abs(reward - self._offset) + CONSTANT_SHARE * abs(self._offset)
        else:
            amounts = np.full(reward.shape, self.r_max)
        collected, finest = earned(amounts), self._finest
        immediate: Floats | float = 0.0
        if reward.ndim == 2:
            differs = reward.flat[pairs] != earned(reward)[states]
            immediate = np.maximum(amounts.flat[pairs], collected[states]) * differs
        gamma, ahead = comparisons.mdp.gamma, comparisons.largest_ahead(collected, finest)
        return comparisons.sizes(gamma * ahead, immediate, gamma * finest)

    def _net_tolerances(self, rows: Ints, gross: Floats) -> Iterator[Floats]:
        """For these comparisons, the tolerance that is left when common rewards have cancelled.

        Lower bounds come first: one that takes no solve and, where solves iterate, a rough one.
        """
        comparisons, chain = self.comparisons, self.comparisons.chain
        centred = self.reward - self._offset
        collected = chain.earned(centred)
        unit, own, direct = largest(collected) or 1.0, np.zeros(len(rows)), np.zeros(len(rows))
        if centred.ndim == 2:
            own = centred.take(comparisons.pairs[rows])
            direct = np.abs(own - collected[comparisons.states[rows]])

        def tolerance(
            net: Floats, with_level: Floats, terms: Floats, absolute: Floats, remote: Floats
        ) -> Floats:
            tolerances = (
                TOLERANCE * SCALE_GAP * (net + direct)
                # A solver leaves entries that should be equal this far apart.
                + FEASIBILITY_TOL * np.minimum(with_level + np.abs(own), gross)
                # On a plateau, a solver cannot resolve the faint effect of remote rewards.
                + np.minimum(INTERIOR_POINT_TOL * with_level, SCALE_GAP * remote)
                # Rounding in the rewards that cancel, and in the values that are subtracted.
                + TOLERANCE * CONSTANT_SHARE * gross
                + SUM_ROUNDING * terms
            )
            # Each entry was rounded when the offset was added to it, and those errors add up.
            offset_rounding = abs(self._offset) * (TOLERANCE * CONSTANT_SHARE + EPSILON * absolute)
            return np.asarray(np.minimum(tolerances, TOLERANCE * gross) + offset_rounding)

        yield tolerance(*np.zeros((5, len(rows))))
        errors, moves = comparisons.random_errors, comparisons.mdp.gamma * comparisons.moves(rows)
        for within in (ROUGH_ERROR / chain.horizon, 0.0) if chain.system.solve.iterates else (0.0,):
            values = chain.solve(errors[:, :-1] * (collected / unit)[:, None], within=within)
            # The effects of relative errors, of absolute errors, and of a reward of 1 at each step.
            relative = np.asarray(moves @ values).T
            effects = np.asarray(moves @ comparisons.error_values(within)).T
            absolute, steps = effects[:-1], effects[-1]

            # A common level c accounts for c times the absolute errors' effect. Fit that c.
            squares = (absolute**2).sum(axis=0)
            level = (relative * absolute).sum(axis=0) / np.where(squares > 0, squares, 1.0)
            # Where episodes end, one choice may collect the level for longer, and then it counts.
            without_level = np.abs(relative - level * absolute).max(axis=0) + np.abs(level * steps)
            with_level = np.abs(relative).max(axis=0)
            roughness = 2 * within * chain.horizon * (1 + np.abs(level)) * abs(moves).sum(axis=1)
            remote = np.zeros(len(rows))
            if not within:
                # Errors in proportion to (reward − c)² leave out the rewards that are close to c.
                squared = chain.solve(errors[:, :-1] * (collected / unit)[:, None] ** 2)
                away = np.asarray(moves @ squared).T - 2 * level * relative + level**2 * absolute
                remote = np.abs(away).max(axis=0)
            yield tolerance(
                unit * (np.minimum(without_level, with_level) - roughness).clip(0),
                unit * (with_level - roughness).clip(0),
                unit * np.asarray(abs(moves) @ np.abs(values)).max(axis=1),
                np.abs(absolute).max(axis=0),
                unit * remote,
            )
