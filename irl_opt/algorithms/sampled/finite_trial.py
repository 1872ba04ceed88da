"""An expert in a finite MDP, where what a policy does is computed exactly."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import rel_entr

from irl_opt.algorithms.sampled.trial import Planner, Totals, Trial, resampled
from irl_opt.errors import SolverError
from irl_opt.model.expectations import expectations, stated_rows
from irl_opt.model.features import Features
from irl_opt.model.logs.log import ABSENT, Log, last_rows
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import Plan, plan
from irl_opt.model.policy import as_policy, uniform_policy
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.simulation.exposure import COMPARED_STEPS, Exposure, SharedExposure


@dataclass(frozen=True, eq=False)
class _Episodes:
    """Where episodes start, and how much their steps count."""

    starts: Ints
    shares: Floats
    exposures: list[Exposure] | list[SharedExposure]
    """Of the states and of the actions, which an episode's last state lacks."""

    def visits(self, chain: Chain, part: int, discount: float) -> Floats:
        """Horner's rule for Σₜ (γPᵀ)ᵗ bₜ, where bₜ holds the starts whose step t counts."""
        exposure, step = self.exposures[part], discount * chain.matrix.T
        visits = np.zeros(chain.mdp.n_states)
        for time in reversed(range(exposure.steps)):
            starts = np.bincount(self.starts, self.shares * exposure.at(time), len(visits))
            visits = step @ visits + starts
        return visits


class FiniteTrial(Trial):
    """An expert in an MDP, given as a log or as a policy's chain."""

    def __init__(
        self,
        features: Features,
        expert: Log | Chain,
        sizes: Floats,
        *,
        planner: Planner | None = None,
        horizon: int | None = None,
    ) -> None:
        self.mdp = mdp = features.mdp
        self.features, self.names, self._sizes = features, features.names, sizes
        self.random, self.horizon = uniform_policy(mdp), mdp.criterion.constant_worth or 1.0
        self._expert, self._planner, self.plans_exactly = expert, planner, planner is None
        self.episodes = None if isinstance(expert, Chain) else max(round(expert.n_episodes), 1)
        # Only where it matters how long episodes were recorded are features counted in a window.
        self._windowed = isinstance(expert, Log) and mdp.criterion.depends_on_start
        if isinstance(expert, Log) and self._windowed:
            self._own = _logged(features, expert, horizon)
        else:
            self._own = _from_start(mdp, [SharedExposure(np.ones(COMPARED_STEPS + 1))] * 2)
        self.steps = self._own.exposures[0].steps - 1
        self.expert = self._shown(expert) if isinstance(expert, Log) else self.run(expert.policy)

    @property
    def sizes(self) -> Floats:
        """The size of each feature."""
        return self._sizes

    def plan(self, weights: Floats) -> Any:
        """The planner's policy for the reward with these weights."""
        reward = self.features.reward(weights)
        planned = plan(self.mdp, reward) if self._planner is None else self._planner(reward)
        return planned.policy if isinstance(planned, Plan) else planned

    def run(self, policy: Any) -> Totals:
        """What a policy does from the expert's starts."""
        return self._run(policy, self._own)

    def run_afresh(self, policy: Any) -> Totals:
        """What a policy does from the MDP's start, unless the episodes clearly began elsewhere."""
        return self._run(policy, self._fresh)

    @cached_property
    def _fresh(self) -> _Episodes:
        logged = [x for x in self._own.exposures if isinstance(x, Exposure)]
        if not logged or (isinstance(self._expert, Log) and starts_differ(self.mdp, self._expert)):
            return self._own
        return _from_start(self.mdp, [exposure.pooled() for exposure in logged])

    def _run(self, policy: Any, episodes: _Episodes) -> Totals:
        mdp = self.mdp
        chain, length, ended = Chain(mdp, as_policy(mdp, policy)), self._endless_length(), 0.0
        if mdp.terminal.any():
            visits = episodes.visits(chain, 0, 1.0)
            length, ended = float(visits.sum() - 1), float(visits @ mdp.terminal)
        return Totals(self._collected(chain, episodes)[None], np.array([length]), np.array([ended]))

    def _endless_length(self) -> float:
        return float(self.expert.length[0] if self.episodes else self.steps)

    def _collected(self, chain: Chain, episodes: _Episodes) -> Floats:
        if not self._windowed:
            with suppress(SolverError):  # The random policy may take too long to end or to settle.
                return expectations(self.features, chain)
        criterion, total = self.mdp.criterion, np.zeros(len(self.names))
        for i, part in enumerate(self.features.parts):
            visits = criterion.mean_visits(episodes.visits(chain, i, criterion.gamma), 1)
            total += np.asarray(visits @ chain.collected(part))
        return total

    def _shown(self, log: Log) -> Totals:
        episode, last = np.unique(log.episode, return_inverse=True)[1], last_rows(log.episode)
        counts = log.weight[last].clip(np.finfo(float).tiny)
        shares = resampled(counts)
        logs = (replace(log, weight=log.weight * (x / shares[0])[episode]) for x in shares)
        # A step is counted by the state that it reaches, which a last action may leave unstated.
        reached = stated_rows(log) | (log.terminated & log.acted)
        steps = (log.time <= self.steps) * 1.0 + (reached & (log.time < self.steps))
        return Totals(
            np.array([expectations(self.features, half) for half in logs]),
            shares @ np.bincount(episode, steps) - 1,
            shares @ (log.terminated & (log.time <= self.steps))[last],
        )


def _from_start(mdp: MDP, exposures: list[SharedExposure]) -> _Episodes:
    starts = np.flatnonzero(mdp.start)
    return _Episodes(starts, mdp.start[starts], exposures)


def _logged(features: Features, log: Log, horizon: int | None) -> _Episodes:
    episode, last = np.unique(log.episode, return_inverse=True)[1], last_rows(log.episode)
    ahead, counts = log.next_state != ABSENT, log.weight[last]
    states = np.append(episode, episode[ahead]), np.append(log.time, log.time[ahead] + 1)
    actions = episode[log.acted], log.time[log.acted]
    exposures = [
        Exposure(episodes, times, log.terminated[last], counts, features.mdp.gamma, horizon)
        for episodes, times in (states, actions)[: len(features.parts)]
    ]
    return _Episodes(log.first_states, counts / counts.sum(), exposures)


def starts_differ(mdp: MDP, log: Log) -> bool:
    """Whether the episodes' first states are not drawn from the model's start.

    By Chernoff's bound on each state's count, a false alarm has a chance below one in a million.
    """
    seen = log.start()
    divergence = rel_entr(seen, mdp.start) + rel_entr(1 - seen, 1 - mdp.start)
    return bool(log.n_episodes * divergence.max() > np.log(2e6 * mdp.n_states))
