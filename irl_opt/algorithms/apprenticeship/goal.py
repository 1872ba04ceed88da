"""The feature expectations that an apprentice is to match, and the units of its gap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from irl_opt.algorithms.apprenticeship.cuts import later_visits, unseen_share
from irl_opt.algorithms.apprenticeship.imitation import Imitation
from irl_opt.algorithms.sampled.finite_trial import starts_differ
from irl_opt.language.comparisons import RARE
from irl_opt.language.occupancy import origins
from irl_opt.model.expectations import expectations, seen_visits
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.behaviour import as_behaviour
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, csr, row_scales


@dataclass(frozen=True, eq=False)
class Goal:
    """The expert's feature expectations μ, which the apprentice is to match."""

    given: Features
    imitation: Imitation
    base: Floats
    """What the features' offsets add to every policy's μ. The two fields below leave it out."""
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
    starts_differ: bool = False
    """Whether the episodes clearly do not start as the MDP does."""

    @classmethod
    def of(cls, mdp: MDP, expert: Any, features: Any, *, continue_episodes: bool = False) -> Goal:
        """Compute them from a policy, or estimate them from episodes."""
        given, behaviour = as_features(mdp, features), as_behaviour(mdp, expert)
        centred, base = given.centred, given.offsets * mdp.criterion.constant_worth
        imitation = Imitation(mdp, behaviour)
        if isinstance(behaviour, Chain):
            mu, horizon = expectations(centred, behaviour), float(behaviour.visits().sum())
            return cls(given, imitation, base, mu, mu, _spreads(given, given.sizes), horizon)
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
            given,
            imitation,
            base,
            shown=total(given, seen) - base,
            expectations=total(centred, visits) if whole else total(given, visits) - base,
            spreads=_spreads(given, given.sizes + (0 if whole else np.abs(given.offsets))),
            horizon=max(float(visits[-1].sum()), 1.0),
            episodes=max(round(behaviour.n_episodes), 1),
            unseen=unseen_share(mdp, behaviour),
            lacking=lacking,
            starts_differ=mdp.criterion.depends_on_start and starts_differ(mdp, behaviour),
        )

    @property
    def features(self) -> Features:
        """Without their offsets, which would cost digits and tell no policies apart."""
        return self.given.centred

    @property
    def added(self) -> float:
        """How far continuing the episodes moved the aim."""
        return float(np.linalg.norm(self.expectations - self.shown))

    @property
    def units(self) -> Floats:
        """Differences divided by these are shares of the horizon, whatever a feature's scale."""
        return self.spreads * self.horizon

    def price(self, wanted: float, units: Floats) -> float:
        """Of disagreement in the linear program, at which it costs at most half of `wanted`."""
        return wanted * float((units / self.units).min()) / 2

    def gaps(self, mu: Floats) -> dict[str, float]:
        """The `gap` and the `scaled_gap` of a policy with these feature expectations."""
        return {
            "gap": float(np.linalg.norm(mu - self.shown)),
            "scaled_gap": float(np.linalg.norm((mu - self.expectations) / self.units)),
        }


def _spreads(features: Features, sizes: Floats) -> Floats:
    """The `sizes`, but less for a feature whose large values only a rare event leads to."""
    mdp, matrix = features.mdp, features.centred.matrix
    if mdp.matrix.data.min(initial=1.0) >= RARE or mdp.start.all():
        return sizes
    # The chance of the likeliest way from the start to each state, counting rare moves only.
    # The graph's nodes are the states and then the pairs of state and action.
    lengths, n = mdp.matrix.copy(), mdp.n_states
    lengths.data = np.where(lengths.data < RARE, -np.log(lengths.data), 1e-300)
    choices = csr(origins(mdp).T * 1e-300)
    graph = csr(sparse.block_array([[None, choices], [lengths, None]], format="csr"))
    chance = np.exp(-dijkstra(graph, indices=np.flatnonzero(mdp.start), min_only=True)[:n])
    if features.per_action:
        chance = chance.repeat(mdp.n_actions)
    expected = row_scales(csr(matrix.T), chance)
    return np.where((expected > 1e-12 * sizes) & (expected < RARE * sizes), expected, sizes)
