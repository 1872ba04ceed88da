"""The whole chain against the truth: simulate, estimate, fit, predict a change, and improve.

The truth comes from dense value iteration here, and shares no code with what it judges.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from irl_opt.algorithms.decisions.improve import improve
from irl_opt.algorithms.decisions.predict import predict
from irl_opt.algorithms.fit.fit import fit
from irl_opt.bench.targets.target import Target
from irl_opt.errors import SolverError
from irl_opt.language.variables import Weight
from irl_opt.model.logs.estimation import Pool, estimate_mdp
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.model.transformations import combine
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.reports.fit_verdicts import verdicts
from irl_opt.runtime.call import announce

OPTIONS = {
    "endings": 0.4,
    "constraints": 0.4,
    "pools": 0.5,
    "strays": 0.3,
    "discount": 0.15,
    "contexts": 0.3,
}
"""The chance that a world has each."""
LOGS = 200
RISE = 1.5
"""The change to predict: the second feature grows by this factor."""


@dataclass(frozen=True, eq=False)
class World:
    """A true model and its expert, with what the analyst tells `estimate_mdp` and `fit`."""

    mdp: MDP
    moves: Floats
    """A×S×S. Only the rows of terminal states are zero."""
    features: dict[str, Floats]
    """Each is S×A."""
    weights: Floats
    intercept: float = 0.0
    mistake_rate: float = 0.0
    pool: Pool = None
    keywords: dict[str, Any] = field(default_factory=dict)

    @property
    def acting(self) -> Mask:
        return np.asarray(~self.mdp.terminal)

    @property
    def reward(self) -> Floats:
        paid = np.tensordot(self.weights, list(self.features.values()), 1)
        return np.asarray(paid + self.intercept * self.acting[:, None])

    def q(self, best: Callable[..., Any]) -> Floats:
        """By value iteration, with `best` over each state's actions."""
        q, reward = np.zeros(self.mdp.shape), self.reward
        for _ in range(400):
            q = reward + self.mdp.gamma * (self.moves @ (best(q, axis=1) * self.acting)).T
        return q

    def expert(self) -> Floats:
        q = self.q(np.logaddexp.reduce)
        deliberate = np.exp(q - logsumexp(q, axis=1, keepdims=True))
        mixed = (1 - self.mistake_rate) * deliberate + self.mistake_rate / q.shape[1]
        return np.asarray(mixed * self.acting[:, None])

    def value(self, policy: Floats, start: Floats) -> float:
        system = np.eye(len(start)) - self.mdp.gamma * np.einsum("sa,ast->st", policy, self.moves)
        return float(start @ np.linalg.solve(system, (policy * self.reward).sum(axis=1)))

    def rate(self, action: int, start: Floats) -> float:
        """How often the expert takes it: in an episode if they end, or else in a step."""
        policy = self.expert()
        chain = np.einsum("sa,ast->st", policy, self.moves)
        if self.acting.all():
            return float(start @ np.linalg.matrix_power(chain, 2**16) @ policy[:, action])
        return float(start @ np.linalg.solve(np.eye(len(start)) - chain, policy[:, action]))


def _walk(n: int, down: float, up: float) -> Floats:
    at, eye = np.arange(n), np.eye(n)
    return np.asarray(
        down * eye[(at - 1).clip(0)] + up * eye[(at + 1).clip(max=n - 1)] + (1 - down - up) * eye
    )


def severity(_: np.random.Generator) -> World:
    """Ten levels of severity, which a treatment makes a little likelier to fall."""
    moves = np.array([_walk(10, 0.2, 0.35), _walk(10, 0.35, 0.2)])
    mdp = MDP(dict(zip(("wait", "treat"), moves, strict=True)), 0.95)
    features = {"severity": np.outer(np.arange(10), [1.0, 1]), "treat": np.tile([0.0, 1], (10, 1))}
    return World(mdp, moves, features, np.array([-0.6, -1.0]))


def random_model(rng: np.random.Generator) -> World:
    """15 states and 3 actions, each of which can lead anywhere, and two features of the state."""
    moves = rng.dirichlet(np.full(15, 0.3), (3, 15))
    features = {name: np.outer(rng.normal(size=15), np.ones(3)) for name in "ab"}
    return World(MDP(list(moves), 0.9), moves, features, np.array([1.0, -0.5]))


def with_options(rng: np.random.Generator, **forced: bool) -> World:
    """A machine with six levels of wear, and the `OPTIONS` that are drawn or `forced`."""
    has = {name: rng.random() < chance for name, chance in OPTIONS.items()} | forced
    levels, n = 6, 6 + has["endings"]
    actions = ["run", "repair", "renew", "quit"][: 3 + has["endings"]]
    sites = np.zeros((1 + has["contexts"], len(actions), n, n))
    for site in sites:
        site[0, :levels, :levels] = _walk(levels, rng.uniform(0.05, 0.15), rng.uniform(0.4, 0.6))
        site[1, :levels, :levels] = _walk(levels, rng.uniform(0.4, 0.6), rng.uniform(0.05, 0.15))
        site[2, :levels, :2] = rng.dirichlet([6, 3])
        site[3:, :levels, -1] = 1.0
    terminal = np.arange(n) >= levels
    models = [MDP(dict(zip(actions, x, strict=True)), 0.9, terminal=terminal) for x in sites]
    acting, taken = np.tile(~terminal, len(sites)), np.eye(len(actions))
    features = {
        "wear": np.outer(np.tile(np.arange(n), len(sites)) * acting, 1 - taken[3:].sum(axis=0)),
        "repair": np.outer(acting, taken[1]),
        "renew": np.outer(acting, taken[2]),
    }
    weights = np.array([-0.6, -1.2, -4.0]) * rng.uniform(0.8, 1.2, 3)
    keywords: dict[str, Any] = {"discount": "estimate"} if has["discount"] else {}
    if has["constraints"]:
        known = [Weight("renew") == weights[2], Weight("renew") <= Weight("repair")]
        keywords["subject_to"] = [Weight("wear") <= 0, known[rng.integers(2)]]
    # The analyst knows that quitting ends an episode, even where nobody was seen to quit.
    alike = ["renew"] * has["pools"] + actions[3:]
    pool: Pool = dict.fromkeys(actions[:2] * has["pools"], "shift") | dict.fromkeys(
        alike, "anywhere"
    )
    if has["contexts"]:
        pool = partial(_by_site, alike)
    return World(
        combine(dict(enumerate(models)), part="site") if has["contexts"] else models[0],
        np.array([block_diag(*sites[:, a]) for a in range(len(actions))]),
        features,
        weights,
        intercept=0.9 * has["endings"],
        mistake_rate=0.1 * has["strays"],
        pool=pool,
        keywords=keywords,
    )


def _by_site(alike: list[str], state: Any, action: str) -> Any:
    return (state[0], action) if action in alike else None


class Outcome(NamedTuple):
    """Of one log."""

    weights_covered: float
    """The share of the estimated weights whose intervals hold the truth."""
    change_covered: bool
    false_alarm: bool
    """Whether a verdict failed, or the fit has a mistake rate and the expert none."""
    improved: bool
    lost: bool
    """Whether the safe policy is truly worse than its baseline."""
    refused: bool
    """Whether `improve` found no answer that passed its checks."""


def trial(world: World, rng: np.random.Generator, *, estimated: bool, draws: int = 200) -> Outcome:
    """On 200 episodes of up to 20 steps. The baseline is the expert, or the truly best policy."""
    mdp, expert = world.mdp, world.expert()
    log = sample_log(mdp, expert, episodes=200, steps=20, seed=rng)
    if estimated:
        mdp = estimate_mdp(log, mdp.discount, pool=world.pool, unseen="stay")
    result = fit(mdp, log, features=world.features, **world.keywords)
    assessment = result.assess()
    table, free = assessment.intervals, ~result.uncertainty.maximum.fitter.region.fixed
    covered = ((table["low"] <= world.weights) & (world.weights <= table["high"]))[free]

    name, start = list(world.features)[1], log.start()
    changed = replace(world, features=world.features | {name: RISE * world.features[name]})
    prediction = predict(result, features=changed.features, draws=draws)
    _, low, high = prediction.change.to_numpy()[1]
    change = changed.rate(1, start) - world.rate(1, start)

    best = np.eye(mdp.n_actions)[world.q(np.max).argmax(axis=1)] * world.acting[:, None]
    baseline = best if rng.random() < 0.5 else expert
    try:
        safe = improve(result, baseline=baseline, draws=2 * draws)
    except SolverError:
        safe = None
    policy, start = (safe.policy, safe.mdp.start) if safe else (baseline, start)
    gain = world.value(policy, start) - world.value(baseline, start)

    failed = any(verdict.good is False for verdict in verdicts(assessment))
    failed |= bool(prediction.undetermined or len(prediction.unseen))
    invented = result.mistake_rate > 0 and not world.mistake_rate
    return Outcome(
        float(covered.mean()),
        low <= change <= high,
        failed or invented,
        bool(safe and safe.improved),
        gain < -TOLERANCE,
        safe is None,
    )


SETTINGS: dict[str, tuple[Callable[[np.random.Generator], World], bool]] = {
    "options at random, known transitions": (with_options, False),
    "options at random, estimated transitions": (with_options, True),
    "the severity chain, estimated transitions": (severity, True),
    "random models, estimated transitions": (random_model, True),
}


def outcomes(setting: str, seeds: range) -> Iterator[Outcome]:
    make, estimated = SETTINGS[setting]
    for done, seed in enumerate(seeds):
        announce(setting, done, len(seeds))
        rng = np.random.default_rng(seed)
        yield trial(make(rng), rng, estimated=estimated)


def targets(quick: bool) -> list[Target]:
    found, logs = [], 1 if quick else LOGS
    for setting in SETTINGS:
        shares = np.mean(list(outcomes(setting, range(logs))), axis=0).tolist()
        weights, change, alarms, improved, lost, refused = shares
        target = partial(Target, detail=f"{logs} logs")
        for what, share in ("weights", weights), ("change", change):
            found.append(target(f"{setting}: {what} covered", share, ">=", 0.9))
            found.append(target(f"{setting}: {what} covered", share, "<=", 0.98))
        found.append(target(f"{setting}: false mistake rate or verdict", alarms, "<=", 0.05))
        detail = f"{logs} logs; {improved:.0%} changed the baseline"
        found.append(Target(f"{setting}: safe policy loses", lost, "<=", 0.05, detail))
        found.append(target(f"{setting}: improve gives no answer", refused, "<=", 0.0))
    return found
