"""What a policy leaves open: the set of rewards that explain it, and how their planners behave."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from irl_opt.algorithms.inference.matching import carried_policy
from irl_opt.algorithms.inference.uncertainty import (
    Answers,
    Behaviour,
    Forecast,
    RewardSet,
    Uncertainty,
)
from irl_opt.algorithms.recover.centre import sample
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expert import Expert
from irl_opt.language.scope import Point
from irl_opt.language.units import bound_sizes
from irl_opt.language.variables import Weight
from irl_opt.model.features import Features
from irl_opt.model.labels.names import is_labelled
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.call import current_call

TRIES = 10
"""For each draw that is wanted, how many are tried against the expert's answers."""


@dataclass(frozen=True, eq=False)
class ConsistentRewards(Uncertainty):
    """All the rewards that explain a policy. The expert of each plans optimally."""

    kind = "set"

    problem: Problem
    """Its constraints declare the set."""
    estimate: Point
    features: Features
    policy: Floats
    r_max: float | None
    """The user's bound on the draws."""

    @cached_property
    def held(self) -> Hashable | None:
        """The weight that contributes most, or None if side constraints set the scale."""
        if bound_sizes(self.problem) and _sets_scale(self.problem):
            return None
        return self.features.names[self._contributions.round(9).argmax()]

    @property
    def at_scale(self) -> Problem:
        """The rewards of the set that have the scale of the estimate."""
        if self.held is None:
            return self.problem
        value = self.estimate.weights[self.features.names.position(self.held, "held")]
        return self.problem.subject_to(Weight(self.held) == value)

    @property
    def _contributions(self) -> Floats:
        return np.abs(self.estimate.weights * self.problem.feature_sizes)

    def rewards(
        self, features: Features, n: int, seed: int, constraints: list[Constraint]
    ) -> RewardSet:
        """The whole set, so `n` and `seed` do not matter."""
        declared = self.problem.subject_to(constraints)
        point = replace(self.estimate, scope=declared.scope)
        if broken := [text for c in constraints if (text := c.violation(point))]:
            raise InputError(
                f"the recovered reward breaks a constraint ({broken[0]}), so give it to recover"
            )
        region, caveat = declared.region(margins=True), ""
        if left_out := region.left_out:
            caveat = f"it also holds for rewards that break {left_out[0]}, so may be too cautious"
        size = float(np.quantile(self._contributions[self.estimate.nonzero], 0.5, method="lower"))
        at_scale = self.at_scale.subject_to(constraints)
        return RewardSet(point.weights, *region.inequalities(), declared, at_scale, size, caveat)

    def forecast(self, features: Features, n: int, seed: int, answers: Answers | None) -> Forecast:
        """With `answers`, only the draws that give them count, and the estimate is their mean."""
        planner = _Planner(self, features, _answered_pairs(features.mdp, answers))
        weights, caveat = self.estimate.weights, ""
        if (found := sample(self.problem, self.r_max, seed)) is None:
            pool, caveat = weights[None], "the policy fixes the weights, so all draws are alike"
        else:
            pool = found.draws[: TRIES * n]
        drawn = islice(planner.agreeing(pool), n)
        if not len(planner.answered):
            # In today's model the certificate has already shown the policy to be optimal.
            policy = self.policy if features is self.features else planner.policy(weights)
            assert policy is not None
            return Forecast(weights, policy, (Behaviour(each) for _, each in drawn), caveat)

        agreeing = list(drawn)
        if not agreeing:
            raise InfeasibleError(
                f"none of {len(pool):,} rewards that explain today's policy gives these answers; "
                "check them, or try more draws or other features"
            )
        if len(agreeing) < min(n, len(pool)):
            caveat = f"only {len(agreeing):,} draws give the answers"
        kept = np.array([each for each, _ in agreeing])
        weights = kept.mean(axis=0)
        if (policy := planner.policy(weights)) is None:
            # The rewards that give an answer need not be a convex set, so their mean may not.
            distances = np.linalg.norm((kept - weights) * self.problem.feature_sizes, axis=1)
            weights, policy = agreeing[distances.argmin()]
        return Forecast(weights, policy, [Behaviour(each) for _, each in agreeing], caveat)


def _sets_scale(problem: Problem) -> bool:
    """Whether the side constraints keep some weight away from both zero and infinity."""
    low, high = problem.ranges().to_frame().to_numpy().T
    return bool((np.isfinite(low) & np.isfinite(high) & (np.sign(low) * np.sign(high) > 0)).any())


def _answered_pairs(mdp: MDP, answers: Answers | None) -> Ints:
    if answers is None:
        return np.zeros(0, int)
    if not is_labelled(answers):
        raise InputError(f"answers must map each state to the expert's action, not {answers!r}")
    pairs = []
    for state, action in answers.items():
        s = mdp.states.position(state, "answers")
        pairs.append(s * mdp.n_actions + mdp.action_position(s, action, "answers"))
        if not mdp.allowed.flat[pairs[-1]]:
            raise InputError(f"answers names {mdp.pair(pairs[-1])}, which is not allowed")
    return np.array(pairs, int)


class _Planner:
    """An optimal expert in a changed model, who must give the `answered` pairs."""

    def __init__(self, rewards: ConsistentRewards, features: Features, answered: Ints) -> None:
        self._estimate, self._features, self._mdp = rewards.estimate, features, features.mdp
        self.answered = answered
        self._today = carried_policy(rewards.features.mdp, rewards.policy, self._mdp)
        self._initial = plan(self._mdp, features.centred.reward(self._estimate.weights)).policy

    def agreeing(self, draws: Floats) -> Iterator[tuple[Floats, Floats]]:
        """The draws under which the answered pairs are optimal, each with its policy."""
        for weights in draws:
            if current_call().deadline.passed:
                raise SolverError("the time limit was reached while planning for the draws")
            try:
                policy = self.policy(weights)
            except InputError:
                continue  # With no discount, a reward that makes a cycle pay has no best policy.
            if policy is not None:
                yield weights, policy

    def policy(self, weights: Floats) -> Floats | None:
        """An optimal policy, or None if none gives the answers.

        Among a state's optimal actions it takes the answer, or else today's, or else all alike.
        """
        reward = self._features.centred.reward(weights)
        q = plan(self._mdp, reward, initial=self._initial).q_values
        best = np.where(self._mdp.terminal, 0.0, q.max(axis=1))[:, None]
        optimal = best - q <= self._tie_tolerance
        if not optimal.flat[self.answered].all():
            return None
        kept = self._today * optimal
        table = np.where(kept.any(axis=1, keepdims=True), kept, optimal)
        table[self.answered // self._mdp.n_actions] = 0.0
        table.flat[self.answered] = 1.0
        total = table.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(table, total, out=table, where=total > 0))

    @cached_property
    def _tie_tolerance(self) -> Floats:
        """S×A: the loss that counts as none, as in the certificate."""
        expert = Expert(self._mdp, self._initial, self._features)
        return TOLERANCE * self._estimate.sizes(expert).net
