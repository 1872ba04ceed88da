"""Targets for `recover` on a part of a policy, and on a policy with wrong actions.

Each model is a random one of 150 states, with random features and weights.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from irl_opt.algorithms.decisions.improve import improve
from irl_opt.algorithms.recover.recover import recover
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.bench.targets.decisions import FEATURES, LOSS, Case
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce

STATES = 150
WRONG = 0.05
"""The share of the observed actions that are replaced by another."""


def observed(case: Case, share: float, wrong: float, seed: int) -> Floats:
    """S×A: the expert's actions in a random share of the states, some of them wrong."""
    rng, (n, n_actions) = np.random.default_rng(seed), case.today.shape
    states = rng.permutation(n)[: round(share * n)]
    actions = np.asarray(case.expert)[states]
    slips = round(wrong * len(states))
    actions[:slips] = (actions[:slips] + rng.integers(1, n_actions, slips)) % n_actions
    table = np.zeros((n, n_actions))
    table[states, actions] = 1.0
    return table


def targets(quick: bool) -> list[Target]:
    """Those of quality, over 30 models for each number of features."""
    found = []
    for k in FEATURES[:1] if quick else FEATURES:
        n = 1 if quick else 30
        announce(f"demonstrations: {k} features")
        cases = [Case.of(k, seed, 0.5, STATES) for seed in range(n)]
        name = f"{k} features, {n} models"
        found += _partial(name, cases) + _wrong(name, cases)
    return found


def _partial(name: str, cases: list[Case]) -> list[Target]:
    right, gains = 0, []
    for seed, case in enumerate(cases):
        seen = observed(case, 0.2, 0.0, seed)
        result = recover(case.today, seen, features=case.features, exceptions="auto")
        right += result.exceptions.empty and _holds_the_truth(case, result)
        gains.append(_safe_gain(case, result))
    what = f"{name}, a fifth of the states"
    return [
        Target(f"{what}: none blamed, truth in the ranges", right, ">=", len(cases) * 29 / 30),
        _losses(what, np.array(gains)),
    ]


def _wrong(name: str, cases: list[Case]) -> list[Target]:
    """The models take turns at having all states observed, and two fifths."""
    short, caught, wrong, gains = 0, 0, 0, []
    for seed, case in enumerate(cases):
        seen = observed(case, 0.4 if seed % 2 else 1.0, WRONG, seed)
        result = recover(case.today, seen, features=case.features, exceptions="auto")
        slips = seen > np.eye(case.today.n_actions)[np.asarray(case.expert)]
        short += len(result.exceptions) <= slips.sum()
        caught, wrong = caught + (result.set_aside & slips).sum(), wrong + slips.sum()
        gains.append(_safe_gain(case, result))
    what, detail = f"{name}, {WRONG:.0%} wrong", f"{caught} of {wrong} wrong actions were named"
    goal = len(cases) * 27 / 30
    return [
        Target(f"{what}: no more exceptions than the truth needs", short, ">=", goal, detail),
        _losses(what, np.array(gains)),
    ]


def _holds_the_truth(case: Case, result: Recovery) -> bool:
    truth = np.linalg.lstsq(case.features, case.reward)[0]
    held = result.weights.index.get_loc(result.held)
    factor = result.weights.to_numpy()[held] / truth[held]
    low, high = result.ranges().to_frame().to_numpy().T
    inside = (low - TOLERANCE <= factor * truth) & (factor * truth <= high + TOLERANCE)
    return bool(factor > 0 and inside.all())


def _safe_gain(case: Case, result: Recovery) -> tuple[float, float]:
    """What the safe policy gains over the true expert's in the changed model, and the most."""
    safe = improve(result, case.changed, baseline=case.expert)
    possible = case.regret(case.expert)
    return possible - case.regret(safe.policy), possible


def _losses(what: str, gains: Floats) -> Target:
    gained, possible = gains.T
    detail = f"it keeps a median of {np.median(gained / possible):.0%} of the possible gain"
    return Target(f"{what}: the safe policy's losses", (gained < -LOSS).sum(), "<=", 0, detail)


def speed_targets(quick: bool) -> list[Target]:
    """The time for a tenth of a policy, as a multiple of that for the whole."""
    n = 200 if quick else 10_000
    case = Case.of(8, 0, 0.0, n)
    given = np.asarray(case.expert), observed(case, 0.1, 0.0, 0)

    def work(policy: Floats) -> None:
        # A model of its own, so that neither run finds the other's analysis done.
        recover(case.today.with_discount(case.today.discount), policy, features=case.features)

    whole, tenth = alternately(*(partial(work, x) for x in given), rounds=1 if quick else 3)
    what = f"{n:,} states, 8 features: a tenth of the policy ÷ the whole"
    return [Target(what, tenth / whole, "<=", 20, f"{seconds(tenth)} against {seconds(whole)}")]
