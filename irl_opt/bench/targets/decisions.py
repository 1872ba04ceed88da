"""Targets for the centre, the safe policy and the questions, on random models whose truth is known.

Regret is what a policy loses in the changed model under the true reward, as a share of the best
policy's lead over one that acts at random.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_opt.algorithms.decisions.improve import improve
from irl_opt.algorithms.decisions.predict import predict
from irl_opt.algorithms.decisions.prediction import Prediction
from irl_opt.algorithms.recover.explain import Choice
from irl_opt.algorithms.recover.recover import recover
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.errors import InfeasibleError
from irl_opt.examples import garnet, noisy_grid
from irl_opt.model.expectations import feature_expectations
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.model.policy import uniform_policy
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce
from irl_opt.types import PolicyLike

STATES = 30
FEATURES = (3, 6, 12)
QUESTIONS = 3
DRAWS = 100
LOSS = 1e-6
"""A smaller loss, as a share of the lead, is rounding."""


@dataclass(frozen=True, eq=False)
class Case:
    """An expert in one random model, and a second model with some of its transitions moved."""

    today: MDP
    changed: MDP
    features: Floats
    reward: Floats

    @classmethod
    def of(cls, n_features: int, seed: int, moved: float, n_states: int = STATES) -> Case:
        """Every weight is between 0.5 and 1 in size. `moved` is a share of the transition mass."""
        rng = np.random.default_rng([n_features, seed])
        today, other = (garnet(n_states, seed=int(s)).mdp for s in rng.integers(2**31, size=2))
        pairs = zip(today.transitions, other.transitions, strict=True)
        changed = MDP([(1 - moved) * old + moved * new for old, new in pairs], today.discount)
        features = rng.random((n_states, n_features))
        weights = rng.uniform(0.5, 1, n_features) * rng.choice([-1, 1], n_features)
        return cls(today, changed, features, features @ weights)

    def recovered(self, choose: Choice = "center") -> Recovery:
        return recover(self.today, self.expert, features=self.features, choose=choose)

    @cached_property
    def expert(self) -> PolicyLike:
        return plan(self.today, self.reward).policy

    @cached_property
    def best(self) -> list[int]:
        return list(map(int, plan(self.changed, self.reward).policy))

    def regret(self, policy: PolicyLike) -> float:
        best, random, own = (
            feature_expectations(self.changed, x, features=self.reward[:, None]).iloc[0]
            for x in (np.array(self.best), uniform_policy(self.changed), policy)
        )
        return float((best - own) / (best - random))


def targets(quick: bool) -> list[Target]:
    """Three of quality over 30 models for each number of features, and one of speed."""
    found = []
    for k in FEATURES[:1] if quick else FEATURES:
        seeds = range(2 if quick else 30)
        for measure in (_centre, _safe_policy, _questions):
            announce(f"decisions: {k} features")
            found += measure(f"{k} features, {len(seeds)} models", k, seeds)
    announce("decisions: the centre's time")
    return [*found, speed(100 if quick else 10_000, 1 if quick else 3)]


def _centre(name: str, k: int, seeds: range) -> list[Target]:
    cases = [Case.of(k, seed, 1.0) for seed in seeds]
    centre, sparse = (
        np.mean([c.regret(plan(c.changed, c.recovered(choose).reward).policy) for c in cases])
        for choose in ("center", "sparse")
    )
    what = f"{name}: the centre's regret ÷ the sparse answer's"
    return [
        Target(
            what,
            _ratio(float(centre), float(sparse)),
            "<=",
            0.5,
            f"{centre:.4f} against {sparse:.4f}",
        )
    ]


def _safe_policy(name: str, k: int, seeds: range) -> list[Target]:
    possible, gained = np.zeros((2, len(seeds)))
    for seed in seeds:
        case = Case.of(k, seed, 0.5)
        safe = improve(case.recovered(), case.changed, baseline=case.expert)
        possible[seed] = case.regret(case.expert)
        gained[seed] = possible[seed] - case.regret(safe.policy)
    kept = gained[possible > LOSS] / possible[possible > LOSS]
    what, detail = f"{name}: the safe policy's", f"least {kept.min():.2f}"
    return [
        Target(f"{what} median share of the gain", float(np.median(kept)), ">=", 0.8, detail),
        Target(f"{what} losses", float((gained < -LOSS).sum()), "<=", 0),
    ]


def _questions(name: str, k: int, seeds: range) -> list[Target]:
    regrets = []
    for seed in seeds:
        case = Case.of(k, seed, 1.0)
        recovery = case.recovered()
        asked: list[int] = []
        first = prediction = _answered(case, recovery, asked, None)
        while len(asked) < QUESTIONS and len(prediction.questions):
            asked.append(prediction.questions.index[0])
            prediction = _answered(case, recovery, asked, prediction)
        at_random = np.random.default_rng(seed).choice(STATES, QUESTIONS, replace=False).tolist()
        others = _answered(case, recovery, at_random, first)
        regrets.append([case.regret(x.policy) for x in (first, prediction, others)])
    before, ours, random = np.mean(regrets, axis=0)
    what = f"{name}: the regret after three of our questions ÷ after three at random"
    detail = f"{ours:.4f} against {random:.4f}, from {before:.4f}"
    return [Target(what, _ratio(ours, random), "<=", 0.5, detail)]


def _answered(
    case: Case, recovery: Recovery, states: list[int], before: Prediction | None
) -> Prediction:
    """The prediction with the true answers, or the one `before` if no draw gives them."""
    answers: dict[Hashable, Hashable] = {state: case.best[state] for state in states}
    try:
        return predict(recovery, case.changed, answers=answers, draws=DRAWS)
    except InfeasibleError:
        assert before is not None
        return before


def speed(n_states: int, rounds: int) -> Target:
    """The centre's time over the sparse answer's, on a grid with 16 random features."""
    mdp, rng = noisy_grid(n_states).mdp, np.random.default_rng(0)
    features = rng.random((mdp.n_states, 16))
    policy = plan(mdp, features @ rng.normal(size=16)).policy
    centre, sparse = alternately(
        lambda: recover(mdp, policy, features=features, choose="center"),
        lambda: recover(mdp, policy, features=features, choose="sparse"),
        rounds=rounds,
    )
    what = f"{mdp.n_states:,} states, 16 features: the centre's time ÷ the sparse answer's"
    return Target(what, centre / sparse, "<=", 3, f"{seconds(centre)} against {seconds(sparse)}")


def _ratio(ours: float, theirs: float) -> float:
    return float(ours / theirs) if ours > LOSS else 0.0
