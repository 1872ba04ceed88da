"""The speed of `fit` with its defaults: beside fits by hand, and with estimated transitions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.chooser import Chooser
from irl_opt.algorithms.fit.fit import fit
from irl_opt.bench.logit_by_hand import staged_fit, stationary_fit
from irl_opt.bench.targets.logs import bus_like_log
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.examples import tandem_queues
from irl_opt.model.exploration import from_function
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.estimation import estimate_mdp
from irl_opt.model.logs.log import Log
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.model.transformations import unroll
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce

CAREER_WEIGHTS = {
    **{"school": -1.244, "college": 0.446, "graduate": 2.731, "military": -1.163},
    **{"white": -9.285, "white school": 0.71, "white years": 0.132, "white years²": 0.053},
    **{"blue": -5.836, "blue school": 0.397, "blue years": 0.772, "blue years²": -0.04},
}
"""The plain logit's for Keane and Wolpin's (1997) panel, to age 26."""


class Case(NamedTuple):
    name: str
    features: Features
    log: Log
    by_hand: Callable[[], Floats]

    def ours(self) -> Floats:
        return np.asarray(fit(self.features.mdp, self.log, features=self.features).weights)


def targets(quick: bool) -> list[Target]:
    found, rounds = [], 1 if quick else 3
    sizes = (3, 26, 20) if quick else (8, 40, 500)
    makers: list[Callable[[int], Case]] = [queues, careers, wear]
    for make, size in zip(makers, sizes, strict=True):
        case = make(size)
        announce(f"fitting {case.name}")
        error = largest(case.ours() - (known := case.by_hand())) / largest(known)
        found.append(Target(f"fit, {case.name}: relative error of the weights", error, "<=", 1e-3))
        times = alternately(case.ours, case.by_hand, rounds=rounds)
        found.append(_ratio(f"fit, {case.name} ÷ by hand", *times))
    joint = estimated_buses()
    times = alternately(joint, partial(joint, transitions="fixed"), rounds=rounds * rounds)
    return [*found, _ratio("fit, bus engines: joint ÷ with the transitions fixed", *times)]


def _ratio(what: str, ours: float, other: float) -> Target:
    return Target(what, ours / other, "<=", 5.0, f"{seconds(ours)} against {seconds(other)}")


def queues(places: int) -> Case:
    """Four queues, and 200 episodes of 100 steps."""
    world = tandem_queues(4, places)
    features = as_features(world.mdp, world.features)
    log = _log(features, [-0.35, -0.3, -0.25, -0.2, -0.6], episodes=200, steps=100)
    mdp, counts = features.mdp, log.counts() * 1.0
    by_hand = partial(stationary_fit, mdp.matrix, mdp.gamma, _dense(features), counts)
    return Case(f"{mdp.n_states:,} states of 4 queues", features, log, by_hand)


def career_features(last_age: int) -> Features:
    """A small form of Keane and Wolpin's model, with decisions from age 16 to the last."""

    def next_year(s: Any, choice: str) -> dict[Any, float] | None:
        if s.age > last_age or (choice == "school" and s.school == 20):
            return None
        gains = (1, choice == "school", choice == "white", choice == "blue")
        return {tuple(x + gain for x, gain in zip(s, gains, strict=True)): 1}

    def pay(s: Any, choice: str) -> dict[str, float]:
        if choice in ("white", "blue"):
            own = getattr(s, choice)
            terms = {"": 1, " school": s.school, " years": own, " years²": own**2}
            return {choice + name: value for name, value in terms.items()}
        if choice == "school":
            return {"school": 1, "college": s.school >= 12, "graduate": s.school >= 16}
        return {"military": choice == "military"}

    mdp = from_function(
        next_year,
        start=[(16, school, 0, 0) for school in range(7, 12)],
        actions=["school", "home", "white", "blue", "military"],
        discount=0.95,
        parts=["age", "school", "white", "blue"],
    )
    return as_features(mdp, pay)


def careers(last_age: int) -> Case:
    """As many men as the panel has, each seen up to age 26."""
    features = career_features(last_age)
    weights = features.names.vector(CAREER_WEIGHTS, "the weights")
    if last_age > 26:  # Over a longer life, those weights would make every man a white collar.
        weights[features.names.position("white years²", "the weights")] = -0.01
    log = _log(features, weights, episodes=1373, steps=11)
    mdp, counts = features.mdp, log.counts() * 1.0
    cuts = np.flatnonzero(np.diff(mdp.states.codes[0], prepend=-1, append=-1))
    rows = cuts * mdp.n_actions
    moves = [
        mdp.matrix[rows[t] : rows[t + 1], cuts[t + 1] : cuts[t + 2]] for t in range(len(cuts) - 2)
    ]
    tables = (np.split(x, cuts[1:-1])[:-1] for x in (_dense(features), counts))
    by_hand = partial(staged_fit, moves, mdp.gamma, *tables)
    return Case(f"careers to age {last_age}", features, log, by_hand)


def wear(levels: int, steps: int = 20) -> Case:
    """A machine that can move to any higher level of wear, unless it is replaced."""
    at = np.arange(levels)
    run = np.triu(np.exp(-np.abs(at - at[:, None]) / (levels / 12)))
    run /= run.sum(axis=1, keepdims=True)
    machine = MDP({"run": run, "replace": np.eye(levels)[0 * at]}, 0.95, start=0)
    table = {"wear": np.outer(at / levels, [1, 0]), "replace": np.tile([0.0, 1], (levels, 1))}
    features = as_features(unroll(machine, steps), table)
    log = _log(features, [-3.0, -4.0], episodes=500, steps=steps)
    counts = list(log.counts().reshape(steps + 1, levels, 2)[:-1] * 1.0)
    one_step = [machine.matrix] * steps, 1.0, [_dense(as_features(machine, table))] * steps
    name = f"{levels} levels of wear over {steps} steps"
    return Case(name, features, log, partial(staged_fit, *one_step, counts))


def estimated_buses() -> Callable[..., object]:
    """The fit of a fleet like Rust's, whose model is estimated from its log."""
    features, log = bus_like_log()
    mdp = estimate_mdp(log, features.mdp.discount, pool="replace", unseen="stay")
    return partial(fit, mdp, log, features=_dense(features))


def _log(features: Features, weights: Any, **size: int) -> Log:
    chooser = Chooser(pd.Series(weights, features.names.pandas))
    return sample_log(features.mdp, chooser.logit(features).choices, **size)


def _dense(features: Features) -> Floats:
    return features.matrix.toarray().reshape(*features.mdp.shape, -1)
