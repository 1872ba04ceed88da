"""How often a policy takes each action, and how much of each feature it collects. No discount.

Where the model has terminal states these are totals for an episode. Otherwise they are means for
a step in the long run. Both count from the model's start, so several recurrent classes are fine.
"""

from __future__ import annotations

from dataclasses import dataclass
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

LEAK = 1e-11
"""The chance of stopping at each step that makes I − P regular. Iteration removes its effect."""
SETTLED = 1e-9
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
        passing, lasting = _visits(moves, mdp.start, reached & ~recurrent, recurrent)
        growth = self.of_visits(policy, lasting)
        if self.per == "step":
            return growth
        return np.where(growth == 0, self.of_visits(policy, passing), np.copysign(np.inf, growth))

    def of_visits(self, policy: Floats, visits: Floats) -> Floats:
        """The figures of so many visits to each state."""
        pairs, terminal = visits[:, None] * policy, self.features.mdp.terminal
        pairs[terminal, 0] = visits[terminal]  # That entry holds a terminal state's own features.
        collected = (pairs.ravel() if self.features.per_action else visits) @ self.features.matrix
        return np.concatenate([pairs.ravel() @ self._actions[1], collected])


def _visits(
    moves: Sparse, start: Floats, transient: Mask, recurrent: Mask
) -> tuple[Floats, Floats]:
    """The expected visits to the transient states, and the long-run shares of the recurrent."""
    passing, lasting = np.zeros(len(start)), np.zeros(len(start))
    if transient.any():
        passing[transient] = _settle(_within(moves, transient), start[transient], lasting=False)
    if recurrent.any():
        arriving = (start + passing @ moves)[recurrent].clip(1e-300)
        lasting[recurrent] = _settle(_within(moves, recurrent), arriving, lasting=True)
    return passing, lasting


def _within(moves: Sparse, states: Mask) -> Sparse:
    kept = np.flatnonzero(states)
    return csr(moves[kept][:, kept])


def _settle(moves: Sparse, start: Floats, *, lasting: bool) -> Floats:
    """Σₜ start·Pᵗ or, if `lasting`, the limit of its mean."""
    solve = factorise(csr(sparse.eye_array(len(start)) * (1 + LEAK) - moves))
    if lasting:
        classes = np.unique(closed_classes(moves), return_inverse=True)[1]
        shares = np.bincount(classes, start)
    visits = start / start.sum() if lasting else np.zeros(len(start))
    for _ in range(MOST_ROUNDS):
        before = visits
        if lasting:
            visits = solve(visits, True).clip(0)
            visits *= (shares / np.bincount(classes, visits))[classes]
        else:
            visits = solve(start + LEAK * visits, True).clip(0)
        if np.abs(visits - before).sum() <= SETTLED * visits.sum():
            return visits
    raise SolverError(
        f"the policy takes over {1 / LEAK:.0e} steps to end or to settle, which is too long to "
        "count its actions"
    )
