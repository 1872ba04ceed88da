"""What an apprentice aims at, and the units in which it measures the way there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from irl_opt.algorithms.apprenticeship.cuts import later_visits, unseen_share
from irl_opt.arrays import Floats, csr
from irl_opt.model.behaviour import as_behaviour
from irl_opt.model.chain import Chain
from irl_opt.model.expectations import expectations, seen_visits
from irl_opt.model.features import Features, as_features
from irl_opt.model.log import Log, last_rows
from irl_opt.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Goal:
    features: Features
    shown: Floats
    """The expert's μ, as `feature_expectations` gives it."""
    expectations: Floats
    """The aim: `shown`, and what the episodes that were cut off would have added."""
    spreads: Floats
    """How much one step can change each feature's total."""
    horizon: float
    """The expert's discounted number of steps: 1 / (1 − γ) where episodes never end."""
    episodes: int | None = None
    """How many the expectations were estimated from. None where they are exact."""
    unseen: float = 0.0
    """The share of discounted time that `shown` lacks."""
    lacking: float = 0.0
    """The share that the aim still lacks."""
    misplaced: bool = False
    """Whether the episodes clearly do not start as the MDP does."""

    @classmethod
    def of(cls, mdp: MDP, expert: Any, features: Any, *, continue_episodes: bool = False) -> Goal:
        checked, behaviour = as_features(mdp, features), as_behaviour(mdp, expert)
        if isinstance(behaviour, Chain):
            mu = expectations(checked, behaviour)
            return cls(checked, mu, mu, _spreads(checked), float(behaviour.visits().sum()))
        visits = seen = seen_visits(checked, behaviour)
        if continue_episodes:
            visits = seen + later_visits(checked, behaviour)
        lacking = unseen_share(mdp, behaviour, continued=continue_episodes)
        endless = lacking < 1e-12 and not behaviour.terminated.any()
        return cls(
            checked,
            shown=np.asarray(seen @ checked.matrix),
            expectations=np.asarray(visits @ checked.matrix),
            spreads=_spreads(checked) if endless else checked.sizes,
            horizon=max(float(visits.sum()), 1.0),
            episodes=int(last_rows(behaviour.episode).sum()),
            unseen=unseen_share(mdp, behaviour),
            lacking=lacking,
            misplaced=_misplaced(mdp, behaviour),
        )

    @property
    def added(self) -> float:
        """How far continuing the episodes moved the aim."""
        return float(np.linalg.norm(self.expectations - self.shown))

    @property
    def units(self) -> Floats:
        """Differences divided by these are shares of the horizon, whatever a feature's scale."""
        return self.spreads * self.horizon

    def gaps(self, mu: Floats) -> dict[str, float]:
        return {
            "gap": float(np.linalg.norm(mu - self.shown)),
            "scaled_gap": float(np.linalg.norm((mu - self.expectations) / self.units)),
        }


def _misplaced(mdp: MDP, log: Log) -> bool:
    """By Chernoff's bound on each state's count, chance says so less than once in a million."""
    starts, seen = log.first_states, log.start()
    divergence = rel_entr(seen, mdp.start) + rel_entr(1 - seen, 1 - mdp.start)
    return bool(len(starts) * divergence.max() > np.log(2e6 * mdp.n_states))


def extremes(features: Features) -> tuple[Floats, Floats]:
    """The least and the greatest value that each feature can have in a step."""
    allowed = features.mdp.allowed.ravel()
    used = csr(features.matrix[allowed]) if features.per_action else features.matrix
    return used.min(axis=0).toarray().ravel(), used.max(axis=0).toarray().ravel()


def _spreads(features: Features) -> Floats:
    if features.mdp.terminal.any():
        return features.sizes
    # Where episodes never end, a constant that is added to a feature tells no policies apart.
    low, high = extremes(features)
    return np.where(high - low > 1e-8 * features.sizes, high - low, features.sizes)
