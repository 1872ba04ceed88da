"""What it means for a change of policy to be safe: as rows of a linear program, and as a check.

With d = μ − μ_baseline the change in feature expectations, a reward w gains d·w. Where the rewards
are a set Gw + h ≥ 0, by Farkas's lemma none of them loses exactly when

    d = Gᵀy    and    h·y ≤ 0        for some y ≥ 0.

Where they are draws, the mean gain over the worst 5% of them must not be negative (Brown, Niekum
and Petrik, "Bayesian Robust Optimization for Imitation Learning", 2020).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final, TypeAlias

import numpy as np

from irl_opt.algorithms.inference.uncertainty import RewardDraws, RewardSet
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Expression
from irl_opt.language.terms import L1
from irl_opt.language.variables import Variable, Weights
from irl_opt.model.expectations import expectations
from irl_opt.model.features import Features
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.verify.safety import FARTHEST, unexplained_change, worst_mean

RISK = 0.05
"""The share of the draws, the worst ones, whose mean gain must not be negative."""


@dataclass(frozen=True, eq=False)
class Scale:
    """The sizes against which a change in each feature is judged."""

    collected: Floats
    """The expectation of its absolute value, under whichever of some policies has the most."""
    units: Floats
    """Its size, or less for a feature that only rare events bring about."""

    @classmethod
    def of(cls, features: Features, *chains: Chain) -> Scale:
        """For changes between policies that are like these."""
        amounts = replace(features, matrix=abs(features.matrix))
        by_chain = np.array([expectations(amounts, chain) for chain in chains], dtype=np.float64)
        collected = by_chain.max(axis=0)
        finer = np.clip(1000 * collected, TOLERANCE * features.sizes, features.sizes)
        return cls(collected, np.where(collected > 0, finer, features.sizes))

    @property
    def tolerance(self) -> float:
        """For a change that is measured in `units`."""
        return TOLERANCE * max(largest(self.collected / self.units), 1.0)


class EveryReward:
    """No reward of a set may lose."""

    name: Final = "every reward"

    def __init__(self, rewards: RewardSet) -> None:
        self._rewards, self.weights, self.caveat = rewards, rewards.weights, rewards.caveat
        self.proved = rewards.proved

    def constraints(self, change: Expression, scale: Scale) -> list[Constraint]:
        """Those on a `change` that is measured in the scale's units."""
        rows = self._rewards.rows / scale.units
        lengths = np.linalg.norm(rows, axis=1)
        rows = rows / lengths[:, None]
        offsets = self._rewards.offsets / lengths / self._rewards.size
        # Loosening a far bound only adds rewards, and keeps the program well scaled.
        near = offsets <= FARTHEST
        rows, offsets = rows[near], offsets[near].clip(-FARTHEST)
        multipliers = Variable("multiplier of each comparison", len(rows))
        found: list[Constraint] = [multipliers >= 0, change == rows.T @ multipliers]
        return [*found, offsets @ multipliers <= 0] if offsets.any() else found

    def worst_gain(self, change: Floats, scale: Scale) -> float:
        """The least gain at the estimate's scale, once the guarantee has been proved afresh."""
        rewards = self._rewards
        error = unexplained_change(rewards.declared, change, scale.units, rewards.size)
        if error > scale.tolerance:
            raise SolverError(
                "the solver's policy failed the check: it may lose under a reward that explains "
                f"the expert (off by {error:.3g}); try another solver"
            )
        # Along a direction in which the set is open, the change's rounding alone would make the
        # loss unbounded. The allowance of the check outweighs it, so no bound is needed.
        allowance = L1(scale=2 * scale.tolerance * scale.units)
        worst = rewards.at_scale.minimize(change @ Weights() + allowance).solve()
        gain = float(change @ worst.weights.to_numpy())
        return gain if gain > worst.value(allowance) else 0.0


class WorstDraws:
    """The worst draws may not lose on average: a bound on the conditional value at risk."""

    name: Final = "draws"

    def __init__(self, rewards: RewardDraws) -> None:
        self._draws, self.caveat, self.proved = rewards.draws, rewards.caveat, rewards.proved
        self.weights: Floats = rewards.draws.mean(axis=0)

    def constraints(self, change: Expression, scale: Scale) -> list[Constraint]:
        """Those on a `change` that is measured in the scale's units."""
        slopes = self._draws * scale.units
        gains = slopes / (largest(slopes) or 1.0) @ change
        level = Variable("gain at the edge of the worst draws")
        shortfall = Variable("shortfall of each draw", len(self._draws))
        tail = level - shortfall.sum() / (RISK * len(self._draws))
        return [shortfall >= 0, shortfall >= level - gains, tail >= 0]

    def worst_gain(self, change: Floats, scale: Scale) -> float:
        """The mean gain of the worst draws, computed afresh."""
        worst = worst_mean(self._draws @ change, RISK)
        allowance = scale.tolerance * largest(self._draws * scale.units)
        if worst < -allowance:
            raise SolverError(
                f"the solver's policy failed the check: the worst draws lose {-worst:.3g}; try "
                "another solver"
            )
        return worst if worst > allowance else 0.0


Guarantee: TypeAlias = EveryReward | WorstDraws


def guarantee_for(rewards: RewardSet | RewardDraws, n_draws: int) -> Guarantee:
    """The strongest one that can be given for these rewards, of which `n_draws` were asked for."""
    if isinstance(rewards, RewardSet):
        return EveryReward(rewards)
    if n_draws * RISK < 1:
        raise InputError(
            f"the worst {RISK:.0%} of the draws takes {1 / RISK:.0f} draws or more, not {n_draws}"
        )
    return WorstDraws(rewards)
