"""Targets for apprenticeship learning, on Abbeel and Ng's grid world and on an inventory."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from irl_opt.algorithms.apprenticeship.apprentice import METHODS, apprentice
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.bench.experiments.apprenticeship import LOOPS, ROUNDS, first_rounds, worlds
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately, timed
from irl_opt.examples import Example, inventory
from irl_opt.model.features import as_features
from irl_opt.model.logs.log import Log
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.model.policy import policy_of
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce


def targets(quick: bool) -> list[Target]:
    grids = worlds(0, quick)
    distances = []
    for done, grid in enumerate(grids):
        announce("apprenticeship: 15 rounds", done, len(grids))
        distances.append(
            [first_rounds(grid, grid.policy, method, 15)[-1].distance for method in LOOPS]
        )
    medians = dict(zip(LOOPS, np.median(distances, axis=0).tolist(), strict=True))
    found = [
        Target(f"{method}: scaled distance after 15 rounds, median", median, "<=", 0.01)
        for method, median in medians.items()
    ]
    return [*found, *_round_costs(grids[0]), _race(grids[0])]


def _round_costs(grid: Example) -> list[Target]:
    found = []
    for method in LOOPS:
        announce(f"apprenticeship: timing {method} and its plans")
        ours, states = timed(partial(first_rounds, grid, grid.policy, method, ROUNDS))
        features = as_features(grid.mdp, grid.features)
        rewards = [features.reward(state.weights) for state in states[1:]]
        scratch = sum(timed(partial(plan, grid.mdp, reward))[0] for reward in rewards)
        what = f"{method}: {ROUNDS} rounds ÷ planning their rewards from scratch"
        detail = f"{seconds(ours)} against {seconds(scratch)}"
        found.append(Target(what, ours / scratch, "<=", 0.5, detail))
    return found


def _race(grid: Example) -> Target:
    """Projection gets 1.5 times max-margin's time to reach the same accuracy."""
    run = partial(apprentice, grid.mdp, grid.policy, features=grid.features)
    results: dict[str, tuple[float, Apprentice]] = {}
    for method in (*METHODS, "auto"):
        announce(f"apprenticeship: timing {method}")
        limit = 1.5 * results["max-margin"][0] if method == "projection" else None
        results[method] = timed(partial(run, method=method, time_limit=limit))
    detail = "; ".join(
        f"{method} {seconds(time)} to a scaled gap of {result.scaled_gap:.1e}"
        for method, (time, result) in results.items()
    )
    ratio = results["auto"][0] / min(results[method][0] for method in METHODS)
    what = "the default ÷ the fastest named method, to a scaled gap of 1e-4"
    return Target(what, ratio, "<=", 1.0, detail)


def inventory_targets(quick: bool) -> list[Target]:
    """From the expert's policy, which is its own best imitation, and from a log, which is not."""
    shop = inventory(20 if quick else 250)
    log = sample_log(shop.mdp, shop.policy, episodes=20, steps=300)
    given: Any = shop.features
    features, found = np.stack(list(given.values()), axis=-1), []
    for name, expert in (("its policy", shop.policy), ("20 episodes", log)):
        announce(f"apprenticeship: timing the inventory from {name}")
        ours, theirs = alternately(
            partial(apprentice, shop.mdp, expert, features=shop.features),
            partial(by_hand, shop.mdp, features, expert),
            rounds=1 if quick else 5,
        )
        what = f"apprentice ÷ by hand, inventory of {shop.mdp.n_states} levels, from {name}"
        found.append(Target(what, ours / theirs, "<=", 5, f"{seconds(ours)} ÷ {seconds(theirs)}"))
    return found


def by_hand(mdp: MDP, features: Floats, expert: Any) -> Floats:
    """The baseline: max-margin with policy iteration, to a scaled gap of 1e-4."""
    from scipy.optimize import nnls  # It is slow to import.

    (n, m), gamma, states = mdp.shape, mdp.gamma, np.arange(mdp.n_states)

    def evaluate(actions: Ints) -> tuple[Floats, Floats]:
        factor = lu_factor(np.eye(n) - gamma * mdp.matrix[states * m + actions].toarray())
        return lu_solve(factor, features[states, actions]), lu_solve(factor, mdp.start, trans=1)

    if isinstance(expert, Log):
        goal = gamma**expert.time @ features[expert.state, expert.action] / expert.n_episodes
    else:
        goal = mdp.start @ evaluate(expert)[0]
    units = np.ptp(features[mdp.allowed], axis=0) / (1 - gamma)
    actions = mdp.allowed.argmax(axis=1)
    values, visits = evaluate(actions)
    points, occupancies, distance = [], [], np.inf
    while True:
        points.append((mdp.start @ values - goal) / units)
        occupancies.append(np.eye(m)[actions] * visits[:, None])
        matrix = np.vstack([np.transpose(points), np.ones(len(points))])
        shares = nnls(matrix, np.eye(len(matrix))[-1])[0]
        offset = shares @ points / shares.sum()
        before, distance = distance, float(np.linalg.norm(offset))
        if distance <= 1e-4 or distance >= before:
            return policy_of(mdp, np.tensordot(shares, occupancies, 1))
        weights = -offset / distance / units
        reward = np.where(mdp.allowed, features @ weights, -np.inf)
        while True:
            q = reward + gamma * (mdp.matrix @ (values @ weights)).reshape(n, m)
            if (q.max(axis=1) <= q[states, actions] + 1e-12).all():
                break
            actions = q.argmax(axis=1)
            values, visits = evaluate(actions)
