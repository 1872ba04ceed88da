"""What an apprentice aims at, and the units in which it measures the way there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from irl_opt.arrays import Floats, csr
from irl_opt.model.chain import Chain
from irl_opt.model.expectations import as_behaviour, continuation, expectations, unseen_share
from irl_opt.model.features import Features, as_features
from irl_opt.model.log import Log, last_rows
from irl_opt.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Goal:
    features: Features
    expectations: Floats
    spreads: Floats
    """How much one step can change each feature's total."""
    horizon: float
    """The expert's discounted number of steps: 1 / (1 − γ) where episodes never end."""
    episodes: int | None = None
    """How many the expectations were estimated from. None where they are exact."""
    unseen: float = 0.0
    misplaced: bool = False
    """Whether the episodes clearly do not start as the MDP does."""

    @classmethod
    def of(cls, mdp: MDP, expert: Any, features: Any, *, continue_episodes: bool = False) -> Goal:
        checked, behaviour = as_features(mdp, features), as_behaviour(mdp, expert)
        mu = expectations(checked, behaviour)
        if isinstance(behaviour, Chain):
            return cls(checked, mu, _spreads(checked), float(behaviour.visits().sum()))
        episodes = int(last_rows(behaviour.episode).sum())
        horizon = float((mdp.discount**behaviour.time).sum() / episodes)
        if continue_episodes:
            mu = mu + continuation(checked, behaviour)
        unseen = unseen_share(mdp, behaviour, continued=continue_episodes)
        return cls(
            checked, mu, checked.sizes, horizon, episodes, unseen, _misplaced(mdp, behaviour)
        )

    @property
    def units(self) -> Floats:
        """Differences divided by these are shares of the horizon, whatever a feature's scale."""
        return self.spreads * self.horizon

    def gaps(self, mu: Floats) -> dict[str, float]:
        difference = mu - self.expectations
        return {
            "gap": float(np.linalg.norm(difference)),
            "scaled_gap": float(np.linalg.norm(difference / self.units)),
        }


def _misplaced(mdp: MDP, log: Log) -> bool:
    """By Chernoff's bound on each state's count, chance says so less than once in a million."""
    starts = log.state[np.roll(last_rows(log.episode), 1)]
    seen = np.bincount(starts, minlength=mdp.n_states) / len(starts)
    divergence = rel_entr(seen, mdp.start) + rel_entr(1 - seen, 1 - mdp.start)
    return bool(len(starts) * divergence.max() > np.log(2e6 * mdp.n_states))


def _spreads(features: Features) -> Floats:
    mdp = features.mdp
    if mdp.terminal.any():
        return features.sizes
    # Where episodes never end, a constant that is added to a feature tells no policies apart.
    used = csr(features.matrix[mdp.allowed.ravel()]) if features.per_action else features.matrix
    spreads = (used.max(axis=0) - used.min(axis=0)).toarray().ravel()
    return np.where(spreads > 1e-8 * features.sizes, spreads, features.sizes)
