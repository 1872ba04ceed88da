"""Backward induction, for a model whose states stand in the order of time.

After `unroll`, or with an age as the first part of the state, every move leads to a later stage.
One pass over the stages then gives the noisy expert's values, and no policy's matrix is formed.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, Sparse, csr

FEW_STAGES = 30
ENTRIES_PER_STAGE = 300
"""Beyond a few stages, smaller ones cost more in Python than substitution does in all."""


@dataclass(frozen=True, eq=False)
class Stages:
    """Runs of consecutive states, each of which leads only to later runs and to terminal states."""

    mdp: MDP
    runs: list[slice]
    blocks: list[Sparse]
    """The rows of the model's matrix for each run. They share its memory."""

    @classmethod
    def of(cls, mdp: MDP, alike: Stages | None = None) -> Stages | None:
        """None if there are none, or too many. `alike` are those of a model with the same moves."""
        if alike and alike.mdp.matrix is mdp.matrix:
            return cls(mdp, alike.runs, alike.blocks)
        runs = alike.runs if alike else _runs(mdp)
        return cls(mdp, runs, [_rows(mdp, run) for run in runs]) if runs else None

    def soft_values(self, reward: Floats) -> tuple[Floats, Floats]:
        """V and log π, of an S×A reward."""
        mdp = self.mdp
        values, logs = reward[:, 0] * mdp.terminal, np.where(mdp.allowed, reward, -np.inf)
        logs[mdp.terminal, 0] = values[mdp.terminal]
        for run, block in zip(self.runs[::-1], self.blocks[::-1], strict=True):
            q = logs[run]
            q += mdp.gamma * (block @ values).reshape(q.shape)
            q -= (top := q.max(axis=1))[:, None]
            q -= (rest := np.log(np.exp(q).sum(axis=1)))[:, None]
            values[run] = top + rest
        return values, np.where(mdp.allowed, logs, 0.0)

    def add_values(self, policy: Floats, rewards: Floats) -> Floats:
        """Turn S×A×k rewards into the policy's Q, in place, and give its V."""
        mdp = self.mdp
        values = rewards[:, 0] * mdp.terminal[:, None]
        for run, block in zip(self.runs[::-1], self.blocks[::-1], strict=True):
            q = rewards[run]
            q += mdp.gamma * np.asarray(block @ values).reshape(q.shape)
            values[run] += (policy[run, None] @ q)[:, 0]
        return values

    def visits(self, policy: Floats, starts: Floats, diverted: Floats) -> Floats:
        """The u of u = starts + γPᵀ(uπ − diverted)."""
        visits = starts.copy()
        for run, block in zip(self.runs, self.blocks, strict=True):
            flows = visits[run, None] * policy[run] - diverted[run]
            visits += np.asarray(block.T @ (self.mdp.gamma * flows.ravel()))
        return visits


def _runs(mdp: MDP) -> list[slice]:
    matrix, n = mdp.matrix, mdp.n_states
    if not mdp.terminal.any() or mdp.terminal.all():
        return []
    acting, first = np.flatnonzero(~mdp.terminal), np.full(n, n)
    reached = np.where(mdp.terminal, n, np.arange(n)).astype(np.int32)[matrix.indices]
    first[acting] = np.minimum.reduceat(reached, matrix.indptr[acting * mdp.n_actions])
    # A run that starts at s ends at the first state that s or any later state leads to.
    ends, cuts = np.minimum.accumulate(first[::-1])[::-1], [0]
    while cuts[-1] < n:
        if ends[cuts[-1]] <= cuts[-1] or len(cuts) > FEW_STAGES + matrix.nnz // ENTRIES_PER_STAGE:
            return []
        cuts.append(int(ends[cuts[-1]]))
    return [slice(*run) for run in pairwise(cuts)]


def _rows(mdp: MDP, run: slice) -> Sparse:
    matrix = mdp.matrix
    starts = matrix.indptr[run.start * mdp.n_actions : run.stop * mdp.n_actions + 1]
    entries = slice(starts[0], starts[-1])
    rows = csr((len(starts) - 1, mdp.n_states))
    # The constructor would copy so small a part of a large array.
    rows.data, rows.indices = matrix.data[entries], matrix.indices[entries]
    rows.indptr = starts - starts[0]
    return rows
