"""Targets for decision logs: the quality of `fit`, the coverage of its intervals, and its speed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from irl_opt.algorithms.fit.fit import fit
from irl_opt.bench.targets.coverage import coverage_targets
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately, timed
from irl_opt.examples.example import Example, planned
from irl_opt.examples.grids import grid_mdp, region_features
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.log import Log
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import plan
from irl_opt.model.policy import as_policy, uniform_policy
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import announce

GAINS = {10: 0.95, 100: 0.98}
"""By the number of episodes."""
L1_WEIGHT = 0.003
STATE_WEIGHTS = {20: (200, 3e-4), 50: (1000, 5e-5)}
"""By the side of a grid with a weight for each state: the number of episodes, and λ."""


def targets(quick: bool) -> list[Target]:
    side, seeds = (8, 1) if quick else (16, 10)
    found = []
    for episodes, goal in list(GAINS.items())[: 1 if quick else None]:
        gains = []
        for seed in range(seeds):
            announce(f"fitting logs of {episodes} episodes", seed, seeds)
            world, log = noisy_log(side, episodes, seed)
            gains.append(gain(world, fit(world.mdp, log, features=world.features).reward))
        what = f"fit: share of the optimal gain, {side}×{side} grid, {episodes} noisy episodes"
        detail = f"mean of {seeds} seeds, least {min(gains):.3f}"
        found.append(Target(what, float(np.mean(gains)), ">=", goal, detail))
    announce("fitting beside a gradient method")
    logs = [noisy_log(side, n, s) for n in GAINS for s in range(min(seeds, 3))]
    cases = [(as_features(world.mdp, world.features), log) for world, log in logs]
    found += _beside_gradient("16 regions", cases, L1_WEIGHT)
    for side, (episodes, l1) in ({11: (60, 1e-3)} if quick else STATE_WEIGHTS).items():
        found += state_weights(side, episodes, l1)
    announce("assessing beside a bootstrap")
    found.append(beside_bootstrap(4 if quick else 200))
    return [*found, *coverage_targets(1 if quick else 200)]


def noisy_log(side: int, episodes: int, seed: int) -> tuple[Example, Log]:
    """A grid of 16 regions, and episodes of an expert who acts at random 30% of the time."""
    rng = np.random.default_rng(seed)
    world = planned(grid_mdp(side, 0.95), rng, share=0.2, features=region_features(side, 4))
    noisy = 0.7 * as_policy(world.mdp, world.policy) + 0.3 * uniform_policy(world.mdp)
    return world, sample_log(world.mdp, noisy, episodes=episodes, steps=30, seed=rng)


def gain(world: Example, reward: Floats) -> float:
    """What planning for `reward` truly earns, from 0 for a random policy to 1 for the best."""
    mdp = world.mdp
    assert world.reward is not None
    found, best, random = (
        mdp.start @ Chain(mdp, as_policy(mdp, policy)).values(world.reward)
        for policy in (plan(mdp, reward).policy, world.policy, uniform_policy(mdp))
    )
    return float((found - random) / (best - random))


def gradient_fit(features: Features, log: Log, l1: float) -> float:
    """The least penalised loss that L-BFGS-B finds, with exact gradients and warm starts."""
    from scipy.optimize import minimize

    counts = log.align(features.mdp).counts()
    shares, sizes, k = counts / counts.sum(), features.sizes, len(features.names)
    logit = None

    def objective(parts: Floats) -> tuple[float, Floats]:
        nonlocal logit
        parameters = Parameters.of((parts[:k] - parts[k:]) / sizes, 0, 0, features.mdp.gamma)
        logit = GeneralLogit.of(features, parameters, logit)
        slope = logit.gradient(shares)[:k] / sizes
        return logit.loss(shares) + l1 * parts.sum(), np.r_[slope, -slope] + l1

    bounds = [(0.0, np.inf)] * (2 * k)
    return float(
        minimize(objective, np.zeros(2 * k), jac=True, method="L-BFGS-B", bounds=bounds).fun
    )


def state_weights(side: int, episodes: int, l1: float) -> Iterator[Target]:
    """`fit` beside L-BFGS-B on a grid with a weight for each state."""
    world, log = noisy_log(side, episodes, 0)
    return _beside_gradient(f"{side**2:,} weights", [(as_features(world.mdp, None), log)], l1)


def _beside_gradient(name: str, cases: list[tuple[Features, Log]], l1: float) -> Iterator[Target]:
    """Without mistakes, so that both sides have the same likelihood."""
    ours = theirs = 0.0
    excess, active = -np.inf, 0
    for features, log in cases:
        repeats = 2 if len(features.names) < 1000 else 1
        work = partial(fit, features.mdp, log, features=features, l1=l1, mistakes=False)
        spent, result = timed(work, repeats)
        other, objective = timed(partial(gradient_fit, features, log, l1), repeats)
        ours, theirs = ours + spent, theirs + other
        excess = max(excess, result.objective / objective - 1)
        active = max(active, int(np.count_nonzero(result.weights)))
    about = f"{len(cases)} log(s), λ = {l1}, up to {active:,} weights not zero"
    what = f"fit, {name}: relative excess over L-BFGS-B's penalised loss"
    yield Target(what, excess, "<=", 1e-6, about)
    detail = f"{ours:.2f} s against {theirs:.2f} s for {about}"
    yield Target(f"fit, {name}: time over L-BFGS-B's", ours / theirs, "<=", 2.0, detail)


def bus_like_log() -> tuple[Features, Log]:
    """Rust's model of bus engines with his estimates, and a simulated fleet of the size of his."""
    bins = np.arange(90)
    steps = enumerate([0.3489, 0.6394, 0.0117])
    keep = np.sum([p * np.eye(90)[(bins + step).clip(max=89)] for step, p in steps], axis=0)
    mdp = MDP({"keep": keep, "replace": keep[0 * bins]}, 0.9999, start=0)
    features = as_features(
        mdp, {"replacement": np.tile([0, 1], (90, 1)), "wear": np.outer(bins / 1000, [1, 0])}
    )
    expert = GeneralLogit.of(features, Parameters.of(np.array([-9.7558, -2.6275]), 0, 0, mdp.gamma))
    return features, sample_log(mdp, expert.choices, episodes=104, steps=80)


def beside_bootstrap(resamples: int) -> Target:
    """A fit with its default assessment, beside the same with a bootstrap."""
    features, log = bus_like_log()
    work = partial(fit, features.mdp, log, features=features)
    ours, theirs = alternately(
        lambda: work().assess().intervals, lambda: work().assess(resamples).intervals, rounds=2
    )
    what = f"fit and assess, bus engines: time over that with {resamples} resamples"
    return Target(what, ours / theirs, "<=", 1 / 3, f"{ours:.2f} s against {theirs:.2f} s")
