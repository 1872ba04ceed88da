"""How often the default 95% intervals of `fit` hold the weights that a log was simulated from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from irl_opt.algorithms.fit.fit import fit
from irl_opt.bench.targets.target import Target
from irl_opt.language.variables import Weight
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import as_features
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.runtime.call import announce

STATES, ACTIONS = 12, 3
LEAST, MOST = 0.92, 0.98


@dataclass(frozen=True)
class Design:
    """Random models with two state features, and logs of the logit expert in them."""

    weights: tuple[float, float] = (1.0, -0.5)
    correlation: float = 0.0
    episodes: int = 30
    steps: int = 10
    terminal_states: int = 0
    intercept: float = 0.0
    signed: bool = False
    """Whether the fit is told that the second weight is at most 0."""

    def covered(self, seed: int) -> list[bool]:
        """For each weight, whether it has an interval that holds it, in a new model and log."""
        rng = np.random.default_rng(seed)
        moves = rng.dirichlet(np.full(STATES, 0.3), (ACTIONS, STATES))
        mdp = MDP(list(moves), 0.9, terminal=np.arange(STATES) < self.terminal_states)
        mix = np.linalg.cholesky([[1, self.correlation], [self.correlation, 1]])
        features = as_features(mdp, rng.normal(size=(STATES, 2)) @ mix.T)
        truth = np.array(self.weights)
        expert = GeneralLogit.of(features, Parameters.of(truth, self.intercept, 0, mdp.gamma))
        log = sample_log(mdp, expert.choices, episodes=self.episodes, steps=self.steps, seed=rng)
        side = [Weight(1) <= 0] * self.signed
        table = fit(mdp, log, features=features, subject_to=side).assess().intervals
        return list((table["low"] <= truth) & (truth <= table["high"]))


DESIGNS = {
    "independent features": Design(),
    "features correlated 0.9": Design(correlation=0.9),
    "a sign constraint that binds": Design(weights=(1.0, 0.0), signed=True),
    "episodes that end": Design(episodes=60, steps=50, terminal_states=2, intercept=-0.7),
    "10 long episodes": Design(episodes=10, steps=200),
}


def coverage_targets(logs: int) -> Iterator[Target]:
    """For each design, that the share of intervals which cover is neither too low nor too high."""
    for name, design in DESIGNS.items():
        covered = []
        for seed in range(logs):
            announce(f"coverage with {name}", seed, logs)
            covered.append(design.covered(seed))
        what, share = f"fit: coverage of 95% intervals, {name}", float(np.mean(covered))
        each = " and ".join(f"{x:.3f}" for x in np.mean(covered, axis=0))
        yield Target(what, share, ">=", LEAST, f"{logs} logs; by weight {each}")
        yield Target(what, share, "<=", MOST)
