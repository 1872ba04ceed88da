"""What it means for a change of policy to be safe: as rows of a linear program, and as a check.

With d = μ − μ_baseline the change in feature expectations, a reward w gains d·w. Where the rewards
are a set Gw + h ≥ 0, by Farkas's lemma none of them loses exactly when

    d = Gᵀy    and    h·y ≤ 0        for some y ≥ 0.

Where they are draws, the mean gain over the worst 5% of them must not be negative (Brown, Niekum
and Petrik, "Bayesian Robust Optimization for Imitation Learning", 2020). Where the expert has a
reward for each step beside the features, that must hold both with it and without it.

A draw may have transitions of its own. Its gain is then Σ x(s, a)·A(s, a), with A the advantages
over the baseline in that draw's model, and x the policy's occupancy there. The program takes x from
the one model that it plans in, which is right to first order, and the check takes each draw's own.
With P that model, and P' and V the draw's transitions and the baseline's values there, the sum is
then the change in the total of r + γ(P' − P)V. That keeps the reward's own features in the program,
whose sizes its rounding is judged against; the advantages total 0 at the baseline.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from scipy import sparse

from irl_opt.algorithms.inference.uncertainty import RewardDraws, RewardSet
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Expression
from irl_opt.language.terms import L1
from irl_opt.language.variables import Variable, Weights
from irl_opt.model.expectations import expectations
from irl_opt.model.features import Features, paying
from irl_opt.model.labels.names import Labels
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Ints, csr, largest
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, TOLERANCE
from irl_opt.runtime.call import announce, current_call
from irl_opt.runtime.memory import require_memory
from irl_opt.solving.solution import Solution
from irl_opt.verify.safety import FARTHEST, unexplained_change, worst_mean

RISK = 0.05
"""The share of the draws, the worst ones, whose mean gain must not be negative."""
EACH_STEP = "(each step)"
"""The name of the feature that counts the steps, whose weight is a fit's intercept."""
ROWS_FOR_EACH_FEATURE = 4
"""Of a set's rows, which a program that mixes policies takes on in one round."""
NEAR = 10
"""The worst reward of a set is first sought within so many times the estimate's size."""
LEAST_RESERVE = 0.02
"""The first `WorstModels.reserve`, where one is needed. It then at least doubles."""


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


@dataclass(frozen=True, eq=False)
class EveryReward:
    """No reward of a set may lose."""

    name: ClassVar[Literal["every reward"]] = "every reward"

    rewards: RewardSet
    features: Features
    weights: Floats

    def revised(self, policy: Floats, change: Floats, scale: Scale) -> EveryReward | None:
        """A stricter guarantee if a search finds another reward under which the policy loses."""
        wider = self.rewards.wider(change) if self.rewards.wider else None
        return replace(self, rewards=wider) if wider else None

    def gains(self, policy: Floats, change: Floats, scale: Scale) -> tuple[float, float]:
        """Under the estimate, and the least at the estimate's scale."""
        # Along a direction in which the set is open, the change's rounding alone would make the
        # loss unbounded. The allowance of the check outweighs it, so no bound is needed.
        allowance = L1(scale=2 * scale.tolerance * scale.units)
        problem = self.rewards.at_scale.minimize(change @ Weights() + allowance)
        # Within bounds, solvers can add the rows as they need them, which is far quicker.
        bounds = NEAR * largest(self.weights * problem.feature_sizes) / problem.feature_sizes
        worst = problem.subject_to(Weights() <= bounds, Weights() >= -bounds).solve()
        if (np.abs(worst.weights) > bounds / 2).any():
            worst = problem.solve()
        gain = float(change @ worst.weights.to_numpy())
        return float(self.weights @ change), gain if gain > worst.value(allowance) else 0.0

    def constraints(
        self, change: Expression, scale: Scale, among: Ints | None = None
    ) -> list[Constraint]:
        """Those on a `change` that is measured in the scale's units.

        With only some of the set's rows, `among`, they are stricter than they need be.
        """
        rows, offsets = (x if among is None else x[among] for x in self._rows(scale))
        multipliers = Variable("multiplier of each comparison", len(rows))
        found: list[Constraint] = [multipliers >= 0, change == rows.T @ multipliers]
        return [*found, offsets @ multipliers <= 0] if offsets.any() else found

    def wanted_rows(self, constraints: list[Constraint], found: Solution, scale: Scale) -> Ints:
        """A few rows whose multipliers would raise the gain, by the duals of `constraints`."""
        (rows, offsets), duals = self._rows(scale), found.duals
        assert duals is not None
        prices = np.atleast_1d(duals[constraints[1]])
        gains = rows @ prices - offsets * sum(duals[x] for x in constraints[2:])
        best = np.argsort(-gains)[: ROWS_FOR_EACH_FEATURE * len(prices)]
        return np.asarray(best[gains[best] > FEASIBILITY_TOL * largest(prices)])

    def _rows(self, scale: Scale) -> tuple[Floats, Floats]:
        """The set's rows in the scale's units, each of length 1, and their offsets."""
        rows = self.rewards.rows / scale.units
        lengths = np.linalg.norm(rows, axis=1)
        offsets = self.rewards.offsets / lengths / self.rewards.size
        # Loosening a far bound only adds rewards, and keeps the program well scaled.
        near = offsets <= FARTHEST
        return (rows / lengths[:, None])[near], offsets[near].clip(-FARTHEST)

    def fault(self, change: Floats, scale: Scale) -> str | None:
        """Why a change is not safe, or None once the guarantee has been proved afresh."""
        error = unexplained_change(self.rewards.declared, change, scale.units, self.rewards.size)
        if error <= scale.tolerance:
            return None
        return f"it may lose under a reward that explains the expert (off by {error:.3g})"


@dataclass(frozen=True, eq=False)
class WorstDraws:
    """The worst draws may not lose on average: a bound on the conditional value at risk."""

    name: ClassVar[Literal["draws"]] = "draws"

    rewards: RewardDraws
    features: Features
    weights: Floats
    """The mean of the draws."""
    versions: Sequence[Floats]
    """The draws, and where they have a reward for each step, the same without it."""
    open_directions: Floats
    """Rows. The true reward may lie any distance along them, so they must gain exactly nothing."""

    def wanted_rows(self, constraints: list[Constraint], found: Solution, scale: Scale) -> Ints:
        """None, since the draws are few enough to be in every program."""
        return np.zeros(0, int)

    def constraints(
        self, change: Expression, scale: Scale, among: Ints | None = None
    ) -> list[Constraint]:
        """Those on a `change` that is measured in the scale's units."""
        found: list[Constraint] = []
        if len(self.open_directions):
            found.append(self._open(scale) @ change == 0)
        for draws, suffix in zip(self.versions, ("", " without the intercept"), strict=False):
            slopes = draws * scale.units
            gains = slopes / (largest(slopes) or 1.0) @ change
            level = Variable(f"gain at the edge of the worst draws{suffix}")
            shortfall = Variable(f"shortfall of each draw{suffix}", len(draws))
            tail = level - shortfall.sum() / (RISK * len(draws))
            found += [shortfall >= 0, shortfall >= level - gains, tail >= 0]
        return found

    def fault(self, change: Floats, scale: Scale) -> str | None:
        """Why a change is not safe, or None."""
        if largest(self._open(scale) @ (change / scale.units)) > scale.tolerance:
            return "its gain depends on weights that the data cannot tell apart"
        worst = _worst([draws @ change for draws in self.versions])
        return f"the worst draws lose {-worst:.3g}" if worst < -self._allowance(scale) else None

    def revised(self, policy: Floats, change: Floats, scale: Scale) -> WorstDraws | None:
        """A stricter guarantee, if this one was too weak for the policy that it gave."""
        return None

    def gains(self, policy: Floats, change: Floats, scale: Scale) -> tuple[float, float]:
        """The mean of all the draws, and of the worst ones."""
        gains = self._by_draw(policy, change)
        worst = _worst(gains)
        return float(gains[0].mean()), worst if worst > self._allowance(scale) else 0.0

    def _by_draw(self, policy: Floats, change: Floats) -> Sequence[Floats]:
        return [draws @ change for draws in self.versions]

    def _open(self, scale: Scale) -> Floats:
        rows = self.open_directions * scale.units
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    def _allowance(self, scale: Scale) -> float:
        return scale.tolerance * largest(self.versions[0] * scale.units)


@dataclass(frozen=True, eq=False)
class WorstModels(WorstDraws):
    """For draws with their own transitions. Each draw's correction is one more feature."""

    baseline_worth: Floats
    """Versions × draws."""
    reserve: float = 0.0
    """The share of the mean gain that the worst draws must keep, to make up for the first order."""
    _exact: dict[bytes, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, plain: WorstDraws, baseline: Floats) -> WorstModels:
        """From the guarantee that takes the transitions as known."""
        known, mdp, n = plain.features, plain.features.mdp, len(plain.rewards.draws)
        extra = n * len(plain.versions)
        require_memory(
            extra * (100.0 * mdp.allowed.size + 50.0 * extra),
            f"a guarantee over {n:,} models of {mdp.n_states:,} states",
            'Ask for fewer draws, or fit with transitions="fixed" to take the model as known',
        )
        columns, worths = [], []
        for chain, rewards, values in _evaluated(plain.rewards, baseline):
            further = np.asarray((chain.mdp.matrix - mdp.matrix) @ values).reshape(*mdp.shape, -1)
            columns.append(rewards + mdp.gamma * further * mdp.allowed[:, :, None])
            worths.append([chain.system.worth(x, mdp.start) for x in values.T])
        drawn = np.stack(columns, axis=-1).reshape(mdp.allowed.size, extra)
        rows = np.arange(mdp.allowed.size) // (1 if known.per_action else mdp.n_actions)
        by_pair = csr(known.matrix[rows] * paying(mdp).reshape(-1, 1))
        corrections = drawn - by_pair @ (draws := np.vstack(plain.versions)).T
        matrix = csr(sparse.hstack([by_pair, csr(corrections)]))
        names = Labels.of("weight", [*known.names, *(f"(draw {i})" for i in range(extra))])
        picks = np.hstack([draws, np.eye(extra)]).reshape(-1, n, len(names))
        directions = np.pad(plain.open_directions, ((0, 0), (0, extra)))
        features = Features(mdp, matrix, names, per_action=True)
        weights = picks[0].mean(axis=0)
        return cls(plain.rewards, features, weights, list(picks), directions, np.transpose(worths))

    def revised(self, policy: Floats, change: Floats, scale: Scale) -> WorstDraws | None:
        """One with more in reserve, if the worst draws lose in their own models."""
        loss = -_worst(self._by_draw(policy, change))
        if loss <= self._allowance(scale):
            return None
        if self.reserve >= 1:
            raise SolverError(f"no policy passed the check: the worst draws lose {loss:.3g}")
        more = max(
            1.5 * loss / max(float(self.weights @ change), loss), self.reserve, LEAST_RESERVE
        )
        more = min(more, 1 - self.reserve)
        versions = [draws - more * self.weights for draws in self.versions]
        return replace(self, versions=versions, reserve=self.reserve + more)

    def _by_draw(self, policy: Floats, change: Floats) -> Sequence[Floats]:
        """In each draw's own model."""
        if (key := policy.tobytes()) not in self._exact:
            worths = [
                [chain.system.worth(x, chain.mdp.start) for x in values.T]
                for chain, _, values in _evaluated(self.rewards, policy)
            ]
            self._exact[key] = np.transpose(worths) - self.baseline_worth
        return list(self._exact[key])


def _evaluated(rewards: RewardDraws, policy: Floats) -> Iterator[tuple[Chain, Floats, Floats]]:
    """A policy in each draw's model, with the S×A×versions rewards and the S×versions values."""
    assert rewards.models is not None
    for done, (model, drawn) in enumerate(zip(rewards.models, rewards.draws, strict=True)):
        if current_call().deadline.passed:
            raise SolverError("the time limit was reached while evaluating the draws")
        announce("evaluating a policy in each draw's model", done, len(rewards.draws))
        mdp, chain = model.mdp, Chain(model.mdp, policy)
        reward = model.reward(drawn[: len(model.names)]).reshape(mdp.n_states, -1) * paying(mdp)
        versions = [reward + drawn[-1] * mdp.allowed] * rewards.constant + [reward]
        values = chain.solve(np.column_stack([chain.earned(x) for x in versions]))
        yield chain, np.stack(versions, axis=-1), values


def _worst(gains: Sequence[Floats]) -> float:
    return min(worst_mean(version, RISK) for version in gains)


Guarantee: TypeAlias = EveryReward | WorstDraws


def guarantee_for(
    rewards: RewardSet | RewardDraws, features: Features, baseline: Floats, n_draws: int
) -> Guarantee:
    """The strongest one that can be given for these rewards, of which `n_draws` were asked for."""
    if isinstance(rewards, RewardSet):
        return EveryReward(rewards, features, rewards.weights)
    if n_draws * RISK < 1:
        raise InputError(
            f"the worst {RISK:.0%} of the draws takes {1 / RISK:.0f} draws or more, not {n_draws}"
        )
    draws, k = rewards.draws, rewards.draws.shape[1]
    versions = [draws]
    if rewards.constant:
        mdp = features.mdp
        steps = (mdp.allowed.ravel() if features.per_action else ~mdp.terminal)[:, None] * 1.0
        names = Labels.of("weight", [*features.names, EACH_STEP])
        matrix = csr(sparse.hstack([features.matrix, csr(steps)]))
        features = Features(mdp, matrix, names, features.per_action)
        versions.append(draws * (np.arange(k) < k - 1))
    directions = np.zeros((0, k)) if rewards.open_directions is None else rewards.open_directions.T
    alike = largest(np.ptp(draws, axis=0) * features.sizes) <= TOLERANCE * largest(
        draws * features.sizes
    )
    if alike and rewards.models is None:  # Such draws say nothing of how wrong they may be.
        caveat = "the draws have no spread, so they show no change to be safe"
        rewards = replace(rewards, caveat="; ".join(filter(None, [caveat, rewards.caveat])))
        directions = np.eye(k)
    plain = WorstDraws(rewards, features, draws.mean(axis=0), versions, directions)
    return plain if rewards.models is None else WorstModels.of(plain, baseline)
