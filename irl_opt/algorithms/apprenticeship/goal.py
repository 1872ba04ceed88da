"""What an apprentice aims at, and the units in which it measures the way there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from irl_opt.algorithms.apprenticeship.cuts import later_visits, unseen_share
from irl_opt.arrays import Floats
from irl_opt.model.behaviour import as_behaviour
from irl_opt.model.chain import Chain
from irl_opt.model.criterion import Average
from irl_opt.model.expectations import expectations, seen_visits
from irl_opt.model.features import Features, as_features
from irl_opt.model.log import Log, last_rows
from irl_opt.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Goal:
    """The expert's feature expectations μ, which the apprentice is to match."""

    features: Features
    """Without their offsets, which would cost digits and tell no policies apart."""
    base: Floats
    """What those offsets add to every policy's μ. It is left out of the two fields below."""
    shown: Floats
    """The expert's μ, as far as it was seen."""
    expectations: Floats
    """The aim: `shown`, and what the episodes that were cut off would have added."""
    spreads: Floats
    """How much one step can change each feature's total."""
    horizon: float
    """The expert's discounted number of steps, or 1 under the average."""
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
        """Compute them from a policy, or estimate them from episodes."""
        given, behaviour = as_features(mdp, features), as_behaviour(mdp, expert)
        centred, base = given.centred, given.offsets * mdp.criterion.constant_worth
        if isinstance(behaviour, Chain):
            mu = expectations(centred, behaviour)
            return cls(centred, base, mu, mu, given.sizes, float(behaviour.visits().sum()))
        visits = seen = [seen_visits(part, behaviour) for part in given.parts]
        if continue_episodes:
            later = [later_visits(part, behaviour) for part in given.parts]
            visits = [before + after for before, after in zip(seen, later, strict=True)]
        lacking = unseen_share(mdp, behaviour, continued=continue_episodes)
        whole = lacking < 1e-12 and not behaviour.terminated.any()

        def total(features: Features, visits: list[Floats]) -> Floats:
            parts = zip(visits, features.parts, strict=False)
            return np.asarray(sum(np.asarray(times @ part.matrix) for times, part in parts))

        return cls(
            centred,
            base,
            shown=total(given, seen) - base,
            expectations=total(centred, visits) if whole else total(given, visits) - base,
            spreads=given.sizes if whole else given.magnitudes,
            horizon=max(float(visits[-1].sum()), 1.0),
            episodes=int(last_rows(behaviour.episode).sum()),
            unseen=unseen_share(mdp, behaviour),
            lacking=lacking,
            misplaced=not isinstance(mdp.criterion, Average) and _misplaced(mdp, behaviour),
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
        """The `gap` and the `scaled_gap` of a policy with these feature expectations."""
        return {
            "gap": float(np.linalg.norm(mu - self.shown)),
            "scaled_gap": float(np.linalg.norm((mu - self.expectations) / self.units)),
        }


def _misplaced(mdp: MDP, log: Log) -> bool:
    """By Chernoff's bound on each state's count, chance says so less than once in a million."""
    starts, seen = log.first_states, log.start()
    divergence = rel_entr(seen, mdp.start) + rel_entr(1 - seen, 1 - mdp.start)
    return bool(len(starts) * divergence.max() > np.log(2e6 * mdp.n_states))
