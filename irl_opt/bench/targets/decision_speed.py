"""The time of `predict` and `improve`, after either estimate, beside scripts for the one job.

Each pair must agree on its answer. In every case one feature changes its price.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.improve import improve
from irl_opt.algorithms.decisions.predict import predict
from irl_opt.algorithms.fit.chooser import Chooser
from irl_opt.algorithms.fit.fit import fit
from irl_opt.algorithms.fit.result import Fit
from irl_opt.algorithms.recover.centre import sample
from irl_opt.algorithms.recover.recover import recover
from irl_opt.bench import decisions_by_hand as by_hand
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.errors import SolverError
from irl_opt.examples import Example, icu_sepsis, tandem_queues
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Floats, csr
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce
from irl_opt.runtime.files import PathLike

MOST_TIMES_BY_HAND = 5
AGREEMENT = 1e-3
"""The scripts stop early, and break ties in their own way."""


@dataclass(frozen=True)
class Race:
    """Two ways to the same figures."""

    what: str
    ours: Callable[[], Any]
    theirs: Callable[..., Any]
    our_draws: tuple[Floats, ...] = ()
    """When the answers are compared, the script takes these in place of draws of its own."""

    def target(self, rounds: int) -> Target:
        announce(self.what)
        one, other = self.ours(), self.theirs(*self.our_draws)
        if not np.allclose(one, other, AGREEMENT, AGREEMENT**2):
            raise SolverError(f"{self.what}: the answer is {one}, but {other} by hand")
        ours, theirs = alternately(self.ours, self.theirs, rounds=rounds)
        detail = f"{seconds(ours)} against {seconds(theirs)}"
        return Target(f"{self.what} ÷ by hand", ours / theirs, "<=", MOST_TIMES_BY_HAND, detail)


def targets(quick: bool) -> list[Target]:
    """On tandem queues."""
    races = [
        predict_after_fit(tandem_queues(3, 3 if quick else 13), 40 if quick else 200),
        predict_after_recover(tandem_queues(4, 2 if quick else 8), 5 if quick else 50),
    ]
    average = tandem_queues(3, 3 if quick else 9, discount="average")
    races += [improve_after_fit(average, binding) for binding in (False, True)]
    return [race.target(1 if quick else 3) for race in races]


def sepsis_targets(path: PathLike) -> list[Target]:
    """`improve` after `recover` on ICU-Sepsis."""
    mdp = icu_sepsis(path).mdp
    return [improve_after_recover("ICU-Sepsis", mdp, price).target(3) for price in (0.5, 0.9)]


def _fitted(example: Example, episodes: int = 200) -> Fit:
    """From episodes of 100 decisions of a logit expert."""
    features, mdp = as_features(example.mdp, example.features), example.mdp
    assert example.reward is not None
    weights = np.linalg.lstsq(features.matrix.toarray(), example.reward.ravel())[0]
    expert = Chooser(pd.Series(weights, features.names.pandas)).policy(mdp, features)
    return fit(mdp, sample_log(mdp, expert, episodes=episodes, steps=100), features=features)


def _own_draws(result: Fit, n: int) -> Floats:
    mdp, phi, log = result.mdp, result.features.matrix.toarray(), result.decisions.clusters
    return by_hand.fitted_draws(mdp.matrix, mdp.gamma, phi, np.array(result.weights, float), log, n)


def _priced(features: Features, price: float) -> Features:
    """With the last feature multiplied."""
    factors = np.append(np.ones(len(features.names) - 1), price)
    return replace(features, matrix=csr(features.matrix * factors))


def predict_after_fit(example: Example, draws: int) -> Race:
    result, mdp = _fitted(example), example.mdp
    today, changed = result.features, _priced(result.features, 2)
    rank = draws // 40

    def theirs(given: Floats | None = None) -> Floats:
        weights = np.vstack([result.weights, _own_draws(result, draws) if given is None else given])
        after, before = (
            by_hand.logit_figures(mdp.matrix, mdp.gamma, x.matrix.toarray(), weights)
            for x in (changed, today)
        )
        change = after - before
        return np.vstack([change[0], np.sort(change[1:], axis=0)[[rank - 1, -rank]]]).T

    what = f"predict, {draws} draws of a fit on 3 queues, {mdp.n_states:,} states"
    ours = (result.draws(draws).weights.to_numpy(),)
    return Race(what, lambda: predict(result, features=changed, draws=draws).change, theirs, ours)


def predict_after_recover(example: Example, draws: int) -> Race:
    mdp = example.mdp
    result = recover(mdp, example.policy, features=example.features)
    changed, drawn = _priced(result.features, 2), sample(result.consistent, None, 0)
    assert drawn is not None
    weights = np.vstack([result.weights, drawn.draws[:draws]])

    def theirs() -> Floats:
        figures = by_hand.planner_figures(mdp.matrix, mdp.gamma, changed.matrix.toarray(), weights)
        return np.transpose([figures[0], figures.min(axis=0), figures.max(axis=0)])

    def ours() -> pd.DataFrame:
        return predict(result, features=changed, draws=draws).to_frame()[["value", "low", "high"]]

    return Race(
        f"predict, {draws} draws of recover on 4 queues, {mdp.n_states:,} states", ours, theirs
    )


def improve_after_fit(example: Example, binding: bool) -> Race:
    """Over the expert's policy or, for a guarantee that binds, one that is nearly the best."""
    result = _fitted(example, 10 if binding else 200)
    mdp, changed = result.mdp, _priced(result.features, 2)
    draws, baseline = result.draws(400).weights.to_numpy(), result.policy
    if binding:
        near = changed.reward(draws[np.argsort(draws[:, -1])[0]])
        baseline = np.eye(mdp.n_actions)[plan(mdp, near).policy]

    def theirs(given: Floats | None = None) -> float:
        weights = _own_draws(result, len(draws)) if given is None else given
        return by_hand.safe_gain_for_draws(mdp.matrix, changed.matrix.toarray(), weights, baseline)

    return Race(
        f"improve after fit on 3 queues, {mdp.n_states:,} states, the average, over "
        + ("a draw's best policy" if binding else "the expert"),
        lambda: improve(result, baseline=baseline, features=changed).gain,
        theirs,
        (draws,),
    )


def improve_after_recover(name: str, mdp: MDP, price: float) -> Race:
    """With seven random features by state, and a cost that rises with the action's number."""
    rng = np.random.default_rng(0)
    table = np.repeat(rng.random((mdp.n_states, 1, 8)), mdp.n_actions, axis=1)
    table[:, :, -1] = np.linspace(0, 1, mdp.n_actions)
    table[mdp.terminal] = 0.0
    today = as_features(mdp, table)
    expert = plan(mdp, today.reward(np.append(rng.normal(size=7), -0.5))).policy
    result, changed = recover(mdp, expert, features=table), _priced(today, price)
    given = mdp.matrix, mdp.gamma, mdp.start, today.matrix.toarray(), changed.matrix.toarray()
    return Race(
        f"improve after recover on {name}, at {price:g} times a price",
        lambda: improve(result, baseline=expert, features=changed).gain,
        lambda: by_hand.safe_gain_for_a_set(*given, np.array(result.weights, float), expert),
    )
