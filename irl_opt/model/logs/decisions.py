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
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr
from irl_opt.types import PolicyLike

FEWEST_EPISODES = 5
STRETCHES = 20
"""With fewer than `FEWEST_EPISODES`, the log is cut into this many runs of consecutive rows."""
MOST_GROUPS = 1000
"""Past this many, episodes are pooled at random into this many groups, which bounds the cost."""
MOST_SHARES = 5_000_000
"""Each cluster that stands for many episodes has a share in every group. This bounds them all."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """The counts of each action in each state, from a log or a policy, as a fit uses them."""

    mdp: MDP
    states: Ints
    """The state of each row of the counts, in order: every state, or those that were seen."""
    clusters: Sparse
    """Counts by cluster and entry row·A + a. Clusters are taken to be independent of each other."""
    copies: Ints
    """How many independent and equal episodes each cluster stands for. Its counts are their sum."""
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
    def n_clusters(self) -> int:
        """The number of independent episodes or stretches."""
        return int(self.copies.sum())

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
        once = np.ones(1, int)
        decisions = Decisions(mdp, np.arange(mdp.n_states), counts, once, "policy", counts, None)
    if not decisions.counts()[mdp.allowed.sum(axis=1) > 1].any():
        raise InputError(
            "there is no decision to fit: no action is given in a state that allows more than "
            "one; in a table, name the column of actions"
        )
    return decisions


def _from_log(mdp: MDP, log: Log, rng: np.random.Generator) -> Decisions:
    rows = log.select(log.acted & (log.weight > 0))
    first = np.diff(rows.episode, prepend=-1) != 0
    cluster, unit = np.cumsum(first) - 1, "counted rows" if log.tallied else "episodes"
    # An episode with a fractional weight, or with rows of different weights, was seen once.
    repeated = log.weight.dtype.kind != "f" and log.episode_weights is not None
    copies = rows.weight[first] if repeated else np.ones(first.sum(), int)
    if copies.sum() < FEWEST_EPISODES:
        copies, unit = np.ones(max(min(STRETCHES, len(rows)), 1), int), "stretches of the log"
        cluster = np.arange(len(rows)) * len(copies) // max(len(rows), 1)
    entries = rows.weight.astype(float), (cluster, rows.pairs)
    clusters = csr(sparse.coo_array(entries, (len(copies), mdp.allowed.size)))
    groups = csr(_shares(copies, rng).T @ clusters)
    return Decisions(mdp, np.arange(mdp.n_states), clusters, copies, unit, groups, log)


def _shares(copies: Ints, rng: np.random.Generator) -> Sparse:
    """Clusters × groups: the share of a cluster's copies that falls to each group, at random."""
    n = int(copies.sum())
    if n <= max(MOST_SHARES, len(copies)):
        cluster = np.arange(len(copies)).repeat(copies)
        entries = 1 / copies[cluster], (cluster, rng.permutation(n) % MOST_GROUPS)
        return csr(sparse.coo_array(entries, (len(copies), min(n, MOST_GROUPS))))
    groups = int(np.clip(MOST_SHARES // len(copies), STRETCHES, MOST_GROUPS))
    return csr(rng.multinomial(copies, np.full(groups, 1 / groups)) / copies[:, None])
