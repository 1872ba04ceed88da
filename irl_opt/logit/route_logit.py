"""The logit model of `likelihood.py` for route choice, known there as the recursive logit.

It applies to a network without discounting whose features are the same for every destination. It
then works on the network's own nodes and links, and makes its tables only for the states asked for.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.logit.likelihood import GeneralLogit, Logit, NoValuesError, with_discount
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_values import Block, EndlessTripsError, solve_network
from irl_opt.model.features import Features
from irl_opt.model.labels.names import ABSENT
from irl_opt.model.network import Network
from irl_opt.model.route_choice import towards
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.numerics.tolerances import ROUNDING


@dataclass(frozen=True, eq=False)
class Routes:
    """Features by link, and the states for which tables are wanted."""

    features: Features
    network: Network
    by_link: Sparse
    """Links × features."""
    used: Mask
    """The links that a trip to some destination can take."""
    on_arrival: Sparse
    """Destinations × features."""
    states: Ints
    """The state of each row of a table."""

    @classmethod
    def of(cls, features: Features) -> Routes | None:
        """For every state. None without a network, or if features differ by destination."""
        if (network := features.mdp.network) is None:
            return None
        features = with_discount(features, 1.0)
        mdp, matrix = features.mdp, features.matrix
        origins = network.states[:, network.tails]
        taken = (origins != ABSENT) & mdp.allowed[origins, network.slots]
        ends = network.states[np.arange(len(origins)), network.destinations]
        if features.per_action:
            origins, ends = origins * mdp.n_actions + network.slots, ends * mdp.n_actions
        used, links = taken.any(axis=0), np.arange(len(network.tails))
        first = origins[taken.argmax(axis=0), links] * used
        by_link = csr(selector(links, len(links), used * 1.0) @ matrix[first])
        if (matrix[origins[taken]] != by_link[np.nonzero(taken)[1]]).nnz:
            return None
        return cls(features, network, by_link, used, matrix[ends], np.arange(mdp.n_states))

    @cached_property
    def allowed(self) -> Mask:
        """Rows × actions."""
        return np.asarray(self.features.mdp.allowed[self.states])

    @cached_property
    def pairs(self) -> tuple[Ints, Ints, Ints]:
        """For each allowed entry of a table: its link, and its places before and after the link.

        A place is a position in an array of nodes × destinations.
        """
        network, n_goals = self.network, len(self.network.destinations)
        link_at = np.zeros((len(network.nodes), self.allowed.shape[1]), int)
        link_at[network.tails, network.slots] = np.arange(len(network.tails))
        goal, node = (x[self.states] for x in np.nonzero(network.states != ABSENT))
        row, action = np.nonzero(self.allowed)
        links, goal = link_at[node[row], action], goal[row]
        return links, node[row] * n_goals + goal, network.heads[links] * n_goals + goal

    @cached_property
    def entries(self) -> Ints:
        """The positions in a table that are allowed."""
        return np.flatnonzero(self.allowed)

    @cached_property
    def by_feature(self) -> Sparse:
        """Features × links."""
        return csr(self.by_link.T)

    def table(self, values: Floats) -> Floats:
        """Rows × actions, from the values of the allowed entries. The others are 0."""
        table = np.zeros(self.allowed.size)
        table[self.entries] = values
        return table.reshape(self.allowed.shape)

    def reward_frame(self, weights: Floats) -> pd.DataFrame | None:
        """The table `state,next_state,reward`, or None if nodes pay, or arriving does."""
        if not self.features.per_action or self.on_arrival.count_nonzero():
            return None
        links, used = self.features.mdp.links, np.flatnonzero(self.used)
        assert links is not None
        names, at = links.names
        frame = pd.DataFrame(links.nodes.columns(links.tails[used]) | names.columns(at[used]))
        return frame.assign(reward=np.asarray(self.by_link @ weights)[used])

    def logit(self, parameters: Parameters) -> RouteLogit:
        """The driver of these parameters, whose discount is 1, or a `NoValuesError`."""
        rewards = np.asarray(self.by_link @ parameters.weights) + parameters.intercept
        try:
            blocks = solve_network(self.network, np.where(self.used, rewards, -np.inf))
        except EndlessTripsError as error:
            raise self._no_values(rewards, *error.args) from None
        return RouteLogit(self.features, parameters, self, rewards, blocks)

    def _no_values(self, rewards: Floats, goal: int) -> NoValuesError:
        """The error, with a model of this one destination, so that it finds its state quickly."""
        mdp = towards(self.features.mdp, goal)
        assert mdp.links is not None
        return NoValuesError(mdp, rewards[mdp.links.taken] * mdp.allowed)


@dataclass(frozen=True, eq=False)
class RouteLogit(Logit):
    """The noisy driver of some parameters. `Routes.logit` makes it."""

    routes: Routes
    rewards: Floats
    """By link."""
    blocks: list[Block]
    _known_slopes: dict[int, Floats] = field(default_factory=dict)
    """A cache for `_slopes`, which `with_mistake_rate` shares."""

    def at(self, parameters: Parameters) -> Logit:
        return self.routes.logit(parameters)

    @property
    def everywhere(self) -> Logit:
        if len(self.routes.states) == (n := self.features.mdp.n_states):
            return self
        return replace(self, routes=replace(self.routes, states=np.arange(n)))

    @property
    def allowed(self) -> Mask:
        return self.routes.allowed

    @cached_property
    def log_policy(self) -> Floats:
        return self.routes.table(self._logs)

    @cached_property
    def _logs(self) -> Floats:
        """log π for each allowed entry."""
        links, here, there = self.routes.pairs
        values = self._joined([block.values for block in self.blocks]).ravel()
        logs = self.rewards[links] + values[there] - values[here]
        # Normalise again, or the loss of a nearly certain choice would be only the rounding of V.
        return np.asarray(logs - np.log(np.bincount(here, np.exp(logs))[here]))

    @cached_property
    def policy(self) -> Floats:
        return self.routes.table(np.exp(self._logs))

    def advantages(self, columns: Ints) -> Floats:
        links, _, there = self.routes.pairs
        entries, chances = self.routes.entries, self.policy.take(self.routes.entries)
        n_rows, n_actions = self.allowed.shape
        rows = entries // n_actions
        best = np.searchsorted(entries, np.arange(n_rows) * n_actions + self.policy.argmax(axis=1))
        best, table = best[rows], np.zeros((self.allowed.size, len(columns)))
        for i, column in enumerate(columns):
            by_link, by_head = self._direct_effects(column)
            own = by_link[links] * (1.0 if by_head is None else by_head.take(there))
            ahead = self._slopes(column).take(there)
            q, noise = own + ahead, ROUNDING * (np.abs(own) + np.abs(ahead))
            q -= q[best]
            q *= np.abs(q) > noise + noise[best]
            table[entries, i] = q - np.bincount(rows, chances * q)[rows]
        return table.reshape(n_rows, n_actions, len(columns))

    def visits(self, start: Floats) -> Floats:
        """The expected visits to every state from a start, if no decision is a mistake."""
        network = self.routes.network
        known = network.states != ABSENT
        starts = np.where(known, start[network.states], 0.0).T
        ends, trips = (network.destinations, np.arange(len(known))), starts.sum(axis=0)
        starts[ends] -= trips
        visits = self._joined([x.z * x.potentials(starts[:, x.goals]) for x in self.blocks])
        visits[ends] = trips
        return np.asarray(visits.T[known].clip(0))

    def _reward_slopes(self, shares: Floats) -> tuple[Floats, float]:
        links, seen = self.routes.pairs[0], shares.take(self.routes.entries)
        surplus = -np.bincount(links, seen, len(self.rewards))
        for block, potentials in self._potentials(shares):
            for chunk in block.chunks:
                surplus[chunk] += block.flows(potentials, chunk).sum(axis=1)
        return surplus @ self.routes.by_link, float(surplus.sum())

    def _curvature(self, columns: Ints, advantages: Floats, shares: Floats) -> Floats:
        network, k = self.routes.network, len(columns)
        total = np.zeros((k, k))
        if not k:
            return total
        own = np.array([self._direct_effects(column)[0] for column in columns])
        for block, potentials in self._potentials(shares):
            slopes = np.array([self._slopes(column).take(block.goals, 1) for column in columns])
            for chunk in block.chunks:
                gains = slopes.take(network.heads[chunk], 1)
                gains -= slopes.take(network.tails[chunk], 1)
                gains += own[:, chunk, None]
                flat = gains.reshape(k, -1)
                total += (flat * block.flows(potentials, chunk).ravel()) @ flat.T
        return total

    def _potentials(self, shares: Floats) -> Iterator[tuple[Block, Floats]]:
        """For the flows uπ: each decision starts a trip at its node, and ends one at the next."""
        _, here, there = self.routes.pairs
        seen, shape = shares.take(self.routes.entries), self.routes.network.states.T.shape
        size = shape[0] * shape[1]
        starts = (np.bincount(here, seen, size) - np.bincount(there, seen, size)).reshape(shape)
        for block in self.blocks:
            yield block, block.potentials(np.asarray(starts[:, block.goals], float))

    @cached_property
    def _values(self) -> Floats:
        """Nodes × destinations: V, with what arriving pays."""
        values = self._joined([block.values for block in self.blocks])
        return np.asarray(values + self.routes.on_arrival @ self.weights)

    def _direct_effects(self, column: int) -> tuple[Floats, Floats | None]:
        """What a unit of a parameter adds to Q: a factor by link, and perhaps one by its head."""
        layout = self.layout
        if column < layout.n_weights:
            return self.routes.by_feature[column : column + 1].toarray().ravel(), None
        by_link = np.full(len(self.rewards), float(column in (layout.intercept, layout.discount)))
        return by_link, self._values if column == layout.discount else None

    def _slopes(self, column: int) -> Floats:
        """Nodes × destinations: Ψ, up to a constant for each destination."""
        if column not in self._known_slopes:
            by_link, by_head = self._direct_effects(column)
            totals = [
                block.totals(by_link, None if by_head is None else by_head[:, block.goals])
                if by_link.any()
                else np.zeros(block.z.shape)
                for block in self.blocks
            ]
            self._known_slopes[column] = self._joined(totals)
        return self._known_slopes[column]

    def _joined(self, by_block: list[Floats]) -> Floats:
        """Nodes × all destinations."""
        if len(by_block) == 1:
            return np.ascontiguousarray(by_block[0])
        order = np.argsort(np.concatenate([block.goals for block in self.blocks]))
        return np.hstack(by_block).take(order, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        # A factorisation cannot be sent to another process.
        return self.routes.logit, (self.parameters,)


def logit_of(features: Features, parameters: Parameters, near: Logit | None = None) -> Logit:
    """The noisy expert in every state, by the fastest model that applies.

    A similar expert in the same MDP, `near`, saves time.
    """
    if parameters.discount == 1:
        if isinstance(near, RouteLogit) and near.features is features:
            return near.everywhere.at(parameters)
        if routes := Routes.of(features):
            return routes.logit(parameters)
    return GeneralLogit.of(features, parameters, near if isinstance(near, GeneralLogit) else None)
