"""Abbeel and Ng's loop in a finite MDP, where a mixture of policies is one stationary policy.

The reward step is in `mixture.py`. Its guarantee needs only w·μ ≥ w·μ_E, so planning stops at the
first policy that has it. If even the optimal policy falls short, then none comes nearer to μ_E than
w·(μ_E − μ) / ‖w‖₂.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.mixture import LeastSumMixture, Mixture
from irl_opt.algorithms.sampled.loop import Loop
from irl_opt.model.expectations import expectations, occupancy_of
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.iteration import better_policies
from irl_opt.model.planning.plan import within_reach
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.model.policy import policy_of, uniform_policy
from irl_opt.numerics.arrays import Floats, csr
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, TOLERANCE

STALLED = "rounding allows no progress"
RECENT_POLICIES = 4
"""How many are kept, with their factorisations, to give the next plan its starting values."""
DISAGREEMENT_TOL = 0.02
"""How far above the least a policy's disagreement may stay, as a share of the expert's steps."""


@dataclass(frozen=True, eq=False)
class Round:
    """The state of the loop after one round."""

    mixture: Floats
    """μ̄."""
    found: Floats
    """μ of this round's policy."""
    weights: Floats
    """What that policy was planned for."""
    distance: float
    clock: float


class Mixing(Loop):
    """Brings the distance, which is taken in `units`, down to `wanted` or as far as it goes.

    Round 0 is the uniform policy. The method "lp" solves the program of `program.py`: it begins
    with the policy nearest to the expert's actions, and disagreement is one more feature, whose
    goal is 0.
    """

    has_policy = True

    def __init__(self, goal: Goal, units: Floats, method: str, wanted: float) -> None:
        self._goal, self._units, self.method, self._wanted = goal, units, method, wanted
        mdp = goal.features.mdp
        self._uniform, self._floor = Chain(mdp, uniform_policy(mdp)), 0.0
        self._recent: deque[Chain] = deque(maxlen=RECENT_POLICIES)
        first, costs = self._uniform, None
        if method == "lp":
            first, costs = goal.imitation.nearest
            self._recent.append(first)
            # To disagree at every step is a distance of 1.
            self._axes = np.append(1 / (goal.spreads * goal.price(wanted, units)), 1) / goal.horizon
        else:
            self._axes = np.append(1 / units, 0.0)
        found, point = self._point(first, costs)
        self.mixture = LeastSumMixture(point) if method == "lp" else Mixture(point, method)
        self._occupancies = [csr(occupancy_of(first))]
        self.rounds: list[Round] = []
        self._record(found, np.zeros(len(units)))

    def reward_step(self) -> Floats:
        """The weights, and last that of a step of disagreement."""
        return np.asarray(self.mixture.direction * self._axes)

    def policy_step(self, weights: Floats) -> None:
        """Plan until the policy is good enough for this round, and mix it in."""
        goal, mixture, (weights, (penalty,)) = self._goal, self.mixture, np.split(weights, [-1])
        reward = goal.features.reward(weights)
        if penalty:
            reward = reward.reshape(len(reward), -1) + penalty * goal.imitation.costs
        # Where no policy matches the expert, a policy that closes half of the gap between the
        # distance and its lower bound is good enough for this round.
        enough = (mixture.distance + self._floor) / 2 if self._floor else 0.0
        target = float(weights @ goal.expectations)
        chain, shortfall = _plan(reward, target, enough, [self._uniform, *self._recent])
        if shortfall > enough:
            noise = FEASIBILITY_TOL * float(np.abs(weights) @ np.abs(goal.expectations))
            self._floor = max(self._floor, shortfall - noise)
        self._recent.append(chain)
        found, point = self._point(chain, chain.earned(goal.imitation.costs) if penalty else None)
        if mixture.add(point):
            self._occupancies.append(csr(occupancy_of(chain)))
        else:
            self.stop_reason = STALLED
        if self.method == "projection":  # It never weighs the earlier policies afresh.
            self._occupancies = [csr(self.occupancy())]
            self.mixture = Mixture(mixture.offset, self.method)
        self._record(found, weights)

    def describe(self, number: int) -> str:
        """The progress message of a round."""
        return f"round {number}: gap {self._goal.gaps(self.rounds[-1].mixture)['gap']:.4g}"

    def expected_rounds(self, max_rounds: int) -> None:
        """None, since the loop seldom comes near its limit."""

    def occupancy(self) -> Floats:
        """S×A, of the mixture."""
        shares = self.mixture.shares
        parts = [x * share for x, share in zip(self._occupancies, shares, strict=True) if share]
        return np.asarray(sum(parts[1:], parts[0]).toarray())

    def _point(self, chain: Chain, costs: Floats | None) -> tuple[Floats, Floats]:
        """A policy's μ, and its place in the mixture, given its disagreement in each state."""
        found = expectations(self._goal.features, chain)
        disagreement = 0.0 if costs is None else chain.visits() @ costs
        return found, np.append(found - self._goal.expectations, disagreement) * self._axes

    def _record(self, found: Floats, weights: Floats) -> None:
        difference = self.mixture.offset[:-1] / self._axes[:-1]
        distance = float(np.linalg.norm(difference / self._units))
        mixed = self._goal.expectations + difference
        self.rounds.append(Round(mixed, found, weights, distance, perf_counter()))
        to_gain = self.mixture.distance - self._floor
        if self.method == "lp":
            if to_gain <= DISAGREEMENT_TOL + TOLERANCE * self._floor:
                self.stop_reason = "no policy has a smaller sum of differences from the expert"
        elif distance <= 0.999 * self._wanted:
            self.stop_reason = "rounding keeps the policy from the mixture's gap"
        elif self._floor > 0 and to_gain <= self._wanted:
            self.stop_reason = (
                "no policy reaches the expert's feature expectations, and none comes much nearer"
            )


def _plan(reward: Floats, target: float, enough: float, known: list[Chain]) -> tuple[Chain, float]:
    """The first policy whose value is at most `enough` short of the target, or else the best.

    It comes with its shortfall. The first of the `known` policies is the uniform one.
    """
    uniform, mdp = known[0], known[0].mdp
    reward = within_reach(mdp, reward)
    try:
        for chain, values in better_policies(mdp, reward, known):
            if (shortfall := target - chain.system.worth(values, mdp.start)) <= enough:
                break
    except PayingCycleError as cycle:
        # No policy is best, but the uniform one reaches any target with enough extra laps.
        missing = target - float(mdp.start @ uniform.values(reward))
        pay = float((cycle.shares * reward.reshape(mdp.n_states, -1)).sum())
        occupancy = occupancy_of(uniform) + cycle.shares * max(2 * missing / pay, 1.0)
        return Chain(mdp, policy_of(mdp, occupancy)), 0.0
    return chain, shortfall
