"""Targets for decision logs: the quality of `fit`, its speed, and the cost of reading."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from irl_opt.algorithms.fitting.fit import fit
from irl_opt.arrays import Floats
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately, timed
from irl_opt.examples.example import Example, planned
from irl_opt.examples.grids import grid_mdp, region_features
from irl_opt.model.chain import Chain
from irl_opt.model.features import as_features
from irl_opt.model.likelihood import Logit
from irl_opt.model.log import Log
from irl_opt.model.planning import plan
from irl_opt.model.policy import as_policy, uniform_policy
from irl_opt.model.sampling import sample_log
from irl_opt.progress import Progress, Step
from irl_opt.tables import read_log

GAINS = {10: 0.95, 100: 0.98}
"""By the number of episodes."""
L1_WEIGHT = 0.003


def targets(quick: bool, progress: Progress) -> list[Target]:
    side, seeds = (8, 1) if quick else (16, 10)
    found = []
    for episodes, goal in GAINS.items():
        gains = []
        for seed in range(seeds):
            progress(Step(f"fitting logs of {episodes} episodes", seed, seeds))
            world, log = noisy_log(side, episodes, seed)
            gains.append(gain(world, fit(world.mdp, log, features=world.features).reward))
        what = f"fit: share of the optimal gain, {side}×{side} grid, {episodes} noisy episodes"
        detail = f"mean of {seeds} seeds, least {min(gains):.3f}"
        found.append(Target(what, float(np.mean(gains)), ">=", goal, detail))
    progress(Step("fitting beside a gradient method"))
    found += _beside_gradient([noisy_log(side, n, s) for n in GAINS for s in range(min(seeds, 3))])
    progress(Step("reading a long log"))
    return [*found, *_reading(10_000 if quick else 1_000_000)]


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


def gradient_fit(world: Example, log: Log, l1: float) -> float:
    """The least penalised loss that L-BFGS-B finds, with exact gradients and warm starts."""
    from scipy.optimize import minimize

    features, counts = as_features(world.mdp, world.features), log.align(world.mdp).counts()
    shares, sizes, k = counts / counts.sum(), features.sizes, len(features.names)
    logit = None

    def objective(parts: Floats) -> tuple[float, Floats]:
        nonlocal logit
        logit = Logit.of(features, (parts[:k] - parts[k:]) / sizes, logit)
        slope = logit.gradient(shares, logit.exposure(shares)) / sizes
        return logit.loss(shares) + l1 * parts.sum(), np.r_[slope, -slope] + l1

    bounds = [(0.0, np.inf)] * (2 * k)
    return float(
        minimize(objective, np.zeros(2 * k), jac=True, method="L-BFGS-B", bounds=bounds).fun
    )


def _beside_gradient(cases: list[tuple[Example, Log]]) -> list[Target]:
    ours = theirs = difference = 0.0
    for world, log in cases:
        spent, result = timed(
            partial(fit, world.mdp, log, features=world.features, l1=L1_WEIGHT), 2
        )
        other, objective = timed(partial(gradient_fit, world, log, L1_WEIGHT), 2)
        ours, theirs = ours + spent, theirs + other
        difference = max(difference, abs(result.objective / objective - 1))
    about = f"{len(cases)} logs, λ = {L1_WEIGHT}"
    return [
        Target(
            "fit: relative difference from L-BFGS-B's penalised log-likelihood",
            difference,
            "<=",
            1e-3,
            f"largest of {about}",
        ),
        Target(
            "fit: time over L-BFGS-B's",
            ours / theirs,
            "<=",
            2.0,
            f"{ours:.2f} s against {theirs:.2f} s for {about}",
        ),
    ]


def _reading(rows: int) -> Iterator[Target]:
    """With labels of text, and with integers alone, which pandas reads fastest."""
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(rows), 100)
    state, action = rng.integers(1000, size=rows), rng.integers(3, size=rows)
    numbers = pd.DataFrame({"episode": episode, "step": step, "state": state, "action": action})
    words = numbers.assign(
        state=np.char.add("s", state.astype(str)),
        action=np.array(["run", "repair", "replace"])[action],
    )
    orders = {"sorted": np.arange(rows), "shuffled": rng.permutation(rows)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for cells, frame in ("text", words), ("integers", numbers):
            for order, positions in orders.items():
                frame.iloc[positions].to_csv(path, index=False)
                ours, theirs = alternately(
                    lambda: read_log(path).counts(), lambda: pd.read_csv(path)
                )
                what = f"read and count {rows:,} {order} rows of {cells}: time over read_csv's"
                yield Target(what, ours / theirs, "<=", 3.0, f"{ours:.2f} s against {theirs:.2f} s")
