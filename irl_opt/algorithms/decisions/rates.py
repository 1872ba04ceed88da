"""How often a policy takes each action, and how much of each feature it collects. No discount.

Where the model has terminal states these are totals for an episode. Otherwise they are means for
a step in the long run. Both count from the model's start, so several recurrent classes are fine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import SolverError
from irl_opt.model.features import Features
from irl_opt.model.labels.names import index_of
from irl_opt.model.planning.chain import Chain
from irl_opt.model.reachability import closed_classes, hops_from
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, selector
from irl_opt.numerics.linear import factorise
from irl_opt.numerics.tolerances import VISITS_TOL

STOPPING = 1e-11
"""A chance of stopping at each step, which makes I − P regular. Iteration removes its effect."""
MOST_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class Rates:
    """The figures of any policy in the features' model: first the actions, then the features."""

    features: Features

    @property
    def per(self) -> Literal["step", "episode"]:
        """What the figures are counted over."""
        return "episode" if self.features.mdp.terminal.any() else "step"

    @cached_property
    def _actions(self) -> tuple[pd.Index[Any], Sparse]:
        """The actions' names, and the (S·A)×names matrix that counts them."""
        mdp = self.features.mdp
        pairs = np.flatnonzero(mdp.allowed)
        names, at = mdp.action_names(pairs)
        index = names.pandas.rename("name")
        if mdp.links is not None:
            nodes, tails = mdp.states.levels[-1], mdp.states.codes[-1][pairs // mdp.n_actions]
            links, at = np.unique(tails * len(names) + at, return_inverse=True)
            tails, heads = np.divmod(links, len(names))
            index = index_of({"state": nodes.pandas[tails], "next_state": names.pandas[heads]})
        return index, csr(selector(pairs, mdp.allowed.size).T @ selector(at, len(index)))

    @property
    def actions(self) -> pd.Index[Any]:
        """In a network they are the links, each named by its two nodes."""
        return self._actions[0]

    def of(self, policy: Floats) -> Floats:
        """A total is infinite if it goes on growing in episodes that never end."""
        mdp = self.features.mdp
        moves = Chain(mdp, policy).matrix
        moves.eliminate_zeros()
        reached = np.isfinite(hops_from(moves, mdp.start > 0))
        recurrent = (closed_classes(moves) >= 0) & ~mdp.terminal & reached
        visits, shares = np.zeros(mdp.n_states), np.zeros(mdp.n_states)
        if (transient := reached & ~recurrent).any():
            visits[transient] = _total_visits(_within(moves, transient), mdp.start[transient])
        if not recurrent.any():
            return self.of_visits(policy, visits)
        # An arrival that underflows must still give its class a distribution.
        arrivals = (mdp.start + visits @ moves)[recurrent].clip(np.finfo(float).tiny / STOPPING)
        shares[recurrent] = _long_run_shares(_within(moves, recurrent), arrivals)
        growth = self.of_visits(policy, shares)
        if self.per == "step":
            return growth

        # Gains and losses may cancel in the long run. The total then swings around its Cesàro
        # mean, which counts each state's visits beyond its long-run share.
        excess = np.zeros(mdp.n_states)
        excess[reached] = _resolvent(_within(moves, reached))((mdp.start - shares)[reached])
        absolute = Rates(replace(self.features, matrix=abs(self.features.matrix)))
        turnover = absolute.of_visits(policy, shares)
        return np.select(
            [turnover == 0, np.abs(growth) <= VISITS_TOL * turnover],
            [self.of_visits(policy, visits), self.of_visits(policy, excess)],
            np.copysign(np.inf, growth),
        )

    def of_visits(self, policy: Floats, visits: Floats) -> Floats:
        """The figures of a policy that visits each state so often."""
        pairs, terminal = visits[:, None] * policy, self.features.mdp.terminal
        pairs[terminal, 0] = visits[terminal]  # That entry holds a terminal state's own features.
        collected = (pairs.ravel() if self.features.per_action else visits) @ self.features.matrix
        return np.concatenate([pairs.ravel() @ self._actions[1], collected])


def _within(moves: Sparse, states: Mask) -> Sparse:
    kept = np.flatnonzero(states)
    return csr(moves[kept][:, kept])


def _resolvent(moves: Sparse) -> Callable[[Floats], Floats]:
    """The map from x to x·((1 + STOPPING)I − P)⁻¹."""
    solve = factorise(csr(sparse.eye_array(moves.shape[0]) * (1 + STOPPING) - moves))
    return lambda x: solve(x, True)


def _total_visits(moves: Sparse, start: Floats) -> Floats:
    """Σₜ start·Pᵗ over transient states, by iterative refinement."""
    solve = _resolvent(moves)
    return _fixed_point(lambda x: solve(start + STOPPING * x).clip(0), np.zeros(len(start)))


def _long_run_shares(moves: Sparse, arrivals: Floats) -> Floats:
    """The limit of the mean of arrivals·Pᵗ over recurrent states, by inverse iteration."""
    solve, classes = _resolvent(moves), np.unique(closed_classes(moves), return_inverse=True)[1]
    totals = np.bincount(classes, arrivals)

    def step(shares: Floats) -> Floats:
        shares = solve(shares).clip(0)
        return np.asarray(shares * (totals / np.bincount(classes, shares))[classes])

    return _fixed_point(step, arrivals / arrivals.sum())


def _fixed_point(step: Callable[[Floats], Floats], visits: Floats) -> Floats:
    for _ in range(MOST_ROUNDS):
        before, visits = visits, step(visits)
        if np.abs(visits - before).sum() <= VISITS_TOL * visits.sum():
            return visits
    raise SolverError(
        f"the policy takes over {1 / STOPPING:.0e} steps to end or to reach its long run, which is "
        "too long to count its actions"
    )
