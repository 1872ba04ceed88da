"""Counts of decisions, kept apart by episode so that they can be held out and resampled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, cast

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.logs.behaviour import shows_actions
from irl_opt.model.logs.log import Log, as_log
from irl_opt.model.mdp import MDP
from irl_opt.model.policy import as_partial_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.types import PolicyLike

FEWEST_EPISODES = 5
STRETCHES = 20
"""With fewer than `FEWEST_EPISODES`, the log is cut into this many runs of consecutive rows."""
MOST_GROUPS = 1000
"""Past this many, episodes are pooled at random into this many groups, which bounds the cost."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """The counts of each action in each state, from a log or a policy, as a fit uses them."""

    mdp: MDP
    states: Ints
    """The state of each row of the counts, in order: every state, or those that were seen."""
    clusters: Sparse
    """Counts by cluster and entry row·A + a. Clusters are taken to be independent of each other."""
    unit: str
    """What the clusters are, in words: episodes, or stretches of the log."""
    groups: Sparse
    """The clusters in random order, pooled where they are very many, for folds and resamples."""
    log: Log | None
    """None for a policy, in which each state counts once and nothing was sampled."""

    @property
    def n_groups(self) -> int:
        """The number of groups of decisions."""
        return self.groups.shape[0]

    @property
    def allowed(self) -> Mask:
        """The actions of each row."""
        return np.asarray(self.mdp.allowed[self.states])

    def pairs(self, entries: Ints) -> Ints:
        """The pair s·A + a of each entry of the counts."""
        rows, actions = np.divmod(entries, self.mdp.n_actions)
        return np.asarray(self.states[rows] * self.mdp.n_actions + actions)

    def entries(self, pairs: Ints) -> Ints:
        """The entry of each pair, whose state must have a row."""
        states, actions = np.divmod(pairs, self.mdp.n_actions)
        return np.asarray(np.searchsorted(self.states, states) * self.mdp.n_actions + actions)

    def only_seen(self) -> Decisions:
        """The same, with rows only for the states in which some decision was seen."""
        seen = self.counts().any(axis=1)
        kept = np.flatnonzero(np.repeat(seen, self.mdp.n_actions))
        clusters, groups = csr(self.clusters[:, kept]), csr(self.groups[:, kept])
        return replace(self, states=self.states[seen], clusters=clusters, groups=groups)

    def where(self, row: int | np.integer[Any]) -> str:
        """The origin of a row of the log, without its folder, since reports are passed around."""
        assert self.log is not None
        return replace(self.log, source=PurePath(self.log.source).name).where(row)

    def counts(self, times: Floats | Mask | float = 1.0) -> Floats:
        """The counts, rows×A, with each group weighted by its entry of `times`."""
        flat = np.full(self.n_groups, times, float) @ self.groups
        return np.asarray(flat).reshape(-1, self.mdp.n_actions)


def as_decisions(mdp: MDP, given: Log | PolicyLike, rng: np.random.Generator) -> Decisions:
    """From a log, a list of episodes, or a policy that may leave states out."""
    if shows_actions(mdp, given):
        decisions = _from_log(mdp, as_log(mdp, cast(Any, given)).with_actions(mdp), rng)
    else:
        counts = csr(as_partial_policy(mdp, given).reshape(1, -1))
        decisions = Decisions(mdp, np.arange(mdp.n_states), counts, "policy", counts, None)
    if not decisions.counts()[mdp.allowed.sum(axis=1) > 1].any():
        raise InputError(
            "there is no decision to fit: no action is given in a state that allows more than "
            "one; in a table, name the column of actions"
        )
    return decisions


def _from_log(mdp: MDP, log: Log, rng: np.random.Generator) -> Decisions:
    acted = log.acted
    pairs, episode = log.pairs[acted], log.episode[acted]
    group, unit = np.cumsum(np.diff(episode, prepend=episode[:1]) != 0), "episodes"
    n = int(group.max(initial=0)) + 1
    if n < FEWEST_EPISODES:
        n = max(min(STRETCHES, len(pairs)), 1)
        group, unit = np.arange(len(pairs)) * n // max(len(pairs), 1), "stretches of the log"
    clusters = csr(sparse.coo_array((np.ones(len(pairs)), (group, pairs)), (n, mdp.allowed.size)))
    membership = selector(rng.permutation(n) % MOST_GROUPS, min(n, MOST_GROUPS))
    groups = csr(membership.T @ clusters)
    return Decisions(mdp, np.arange(mdp.n_states), clusters, unit, groups, log)
