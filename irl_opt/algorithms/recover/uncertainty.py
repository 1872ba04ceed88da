"""What a policy leaves open: the set of rewards that explain it, and how their planners behave."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, tee
from typing import NamedTuple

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
from irl_opt.language.evidence import Evidence
from irl_opt.language.expert import Expert
from irl_opt.language.scope import Point
from irl_opt.language.units import bound_sizes
from irl_opt.language.variables import Weight
from irl_opt.model.features import Features
from irl_opt.model.labels.names import is_labelled
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.call import current_call
from irl_opt.solving.ranges import Ranges
from irl_opt.solving.solution import Solution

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
    """Completed under the estimate, where the evidence leaves states out."""
    r_max: float | None
    """The user's bound on the draws."""
    has_exceptions: bool
    """Whether a search chose decisions to set aside."""

    @property
    def evidence(self) -> Evidence:
        """The decisions that the rewards explain."""
        assert self.problem.expert is not None
        return self.problem.expert.evidence

    @property
    def log(self) -> Log | None:
        """The data, if they are a log."""
        return self.evidence.log

    @property
    def unseen(self) -> Mask:
        """The states with a choice, in which no decision was seen or all were set aside."""
        return np.asarray(self.evidence.unseen & (self.evidence.mdp.allowed.sum(axis=1) > 1))

    @cached_property
    def held(self) -> Hashable | None:
        """The weight that contributes most, or None if side constraints set the scale."""
        if bound_sizes(self.problem) and _sets_scale(self._linear):
            return None
        return self.features.names[self._contributions.round(9).argmax()]

    @property
    def _linear(self) -> Problem:
        """The set as a linear program or, if it is none, one that is like it near the estimate."""
        return self.problem

    @property
    def _scale(self) -> Constraint | None:
        if self.held is None:
            return None
        value = self.estimate.weights[self.features.names.position(self.held, "held")]
        return Weight(self.held) == float(value)

    @property
    def at_scale(self) -> Problem:
        """The rewards of the set that have the scale of the estimate."""
        return self.problem if self.held is None else self.problem.subject_to(self._scale)

    @property
    def _contributions(self) -> Floats:
        return np.abs(self.estimate.weights * self.problem.feature_sizes)

    def ranges(self, answer: Solution) -> Ranges:
        """Those of the weights, at the scale of the estimate, which is the point of `answer`."""
        return self.at_scale.ranges()

    def rewards(
        self, features: Features, n: int, seed: int, constraints: list[Constraint]
    ) -> RewardSet:
        """The whole set, so `n` does not matter."""
        declared = self.problem.subject_to(constraints)
        point = replace(self.estimate, scope=declared.scope)
        if broken := [text for c in constraints if (text := c.violation(point))]:
            raise InputError(
                f"the recovered reward breaks a constraint ({broken[0]}), so give it to recover"
            )
        return self._reward_set(declared, self.at_scale.subject_to(constraints), seed)

    def _reward_set(self, declared: Problem, at_scale: Problem, seed: int) -> RewardSet:
        region, caveat = declared.region(margins=True), ""
        if left_out := region.left_out:
            caveat = f"it also holds for rewards that break {left_out[0]}, so may be too cautious"
        size = float(np.quantile(self._contributions[self.estimate.nonzero], 0.5, method="lower"))
        weights, proved = self.estimate.weights, not self.has_exceptions
        return RewardSet(weights, *region.inequalities(), declared, at_scale, size, caveat, proved)

    def _draws(self, seed: int) -> Floats | None:
        """Rewards that may explain the evidence, or None if the set is too thin to draw from."""
        found = sample(self.problem, self.r_max, seed)
        return None if found is None else found.draws

    def forecast(self, features: Features, n: int, seed: int, answers: Answers | None) -> Forecast:
        """With `answers`, only the draws that give them count, and the estimate is their mean."""
        answered = _answered_pairs(features.mdp, answers)
        experts, weights, caveat = _Experts(self, features, answered), self.estimate.weights, ""
        if (pool := self._draws(seed)) is None:
            pool, caveat = weights[None], "the policy fixes the weights, so all draws are alike"
        pool = pool[: TRIES * n]
        drawn = islice(experts.agreeing(pool), n)
        if not len(answered):
            # In today's model the certificate has already shown the policy to be optimal.
            policy = self.policy if features is self.features else experts.changed.policy(weights)
            assert policy is not None
            estimate = _Acting(weights, policy, self.policy)
            return experts.forecast(estimate, chain([next(drawn, estimate)], drawn), caveat)

        agreeing = list(drawn)
        if not agreeing:
            raise InfeasibleError(
                f"none of {len(pool):,} rewards that explain today's policy gives these answers; "
                "check them, or try more draws or other features"
            )
        if len(agreeing) < min(n, len(pool)):
            caveat = f"only {len(agreeing):,} draws give the answers"
        kept = np.array([each.weights for each in agreeing])
        # The rewards that give an answer need not be a convex set, so their mean may not give it.
        distances = np.linalg.norm((kept - kept.mean(axis=0)) * self.problem.feature_sizes, axis=1)
        estimate = next(experts.agreeing(kept.mean(axis=0)[None]), agreeing[distances.argmin()])
        return experts.forecast(estimate, agreeing, caveat)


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


class _Acting(NamedTuple):
    """What the expert of some weights does in the changed model, and in today's."""

    weights: Floats
    policy: Floats
    today: Floats


class _Experts:
    """Plans for draws in a changed model. For partial evidence it first tests them in today's."""

    def __init__(self, rewards: ConsistentRewards, features: Features, answered: Ints) -> None:
        self._rewards, none = rewards, np.zeros(0, int)
        observed = none if rewards.evidence.whole else np.flatnonzero(rewards.evidence.counts)
        self._today = None
        if len(observed) and features is not rewards.features:
            self._today, observed = _Planner(rewards, rewards.features, none, observed), none
        self.changed = _Planner(rewards, features, answered, observed)

    def agreeing(self, draws: Floats) -> Iterator[_Acting]:
        """The draws under which the observed and the answered pairs are optimal."""
        for weights in draws:
            if current_call().deadline.passed:
                raise SolverError("the time limit was reached while planning for the draws")
            # With no discount, a reward that makes a cycle pay has no best policy.
            with suppress(InputError):
                today = self._today.policy(weights) if self._today else self._rewards.policy
                if today is not None and (policy := self.changed.policy(weights)) is not None:
                    yield _Acting(weights, policy, today)

    def forecast(self, estimate: _Acting, draws: Iterable[_Acting], caveat: str) -> Forecast:
        """That of these experts, with what they do today where they may differ in it."""
        today = None
        if self._today:
            draws, again = tee(draws)
            today = Forecast(estimate.weights, estimate.today, (Behaviour(x.today) for x in again))
        behaviours = (Behaviour(each.policy) for each in draws)
        return Forecast(estimate.weights, estimate.policy, behaviours, caveat, today)


class _Planner:
    """An optimal expert in a model, who takes the `answered` pairs and may take the `observed`."""

    def __init__(
        self, rewards: ConsistentRewards, features: Features, answered: Ints, observed: Ints
    ) -> None:
        self._estimate, self._features, self._mdp = rewards.estimate, features, features.mdp
        self.answered, self._required = answered, np.r_[answered, observed]
        self._today = carried_policy(rewards.features.mdp, rewards.evidence.policy, self._mdp)
        self._initial = plan(self._mdp, features.centred.reward(self._estimate.weights)).policy

    def policy(self, weights: Floats) -> Floats | None:
        """An optimal policy, or None if an answered or observed pair is not optimal.

        Among a state's optimal actions it takes the answer, or else today's, or else all alike.
        """
        reward = self._features.centred.reward(weights)
        q = plan(self._mdp, reward, initial=self._initial).q_values
        best = np.where(self._mdp.terminal, 0.0, q.max(axis=1))[:, None]
        optimal = best - q <= self._tie_tolerance
        if not optimal.flat[self._required].all():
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
