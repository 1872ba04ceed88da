"""The decisions of an expert that were observed, which may leave states out.

A reward explains them if each observed action is optimal, for an expert who also acts optimally
where it was not seen. The completion of the evidence under a reward takes the observed actions, and
plans in the other states. The reward explains the evidence exactly if that policy is optimal.

Evidence is closed if the observed actions lead only to observed or terminal states. Their values
are then linear in the reward, and the rewards that explain them are a polyhedron. Otherwise those
rewards need not form a convex set.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.features import Features
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.logs.behaviour import episodes_as_log, may_be_episodes
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.logs.log import Log, as_log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain, finest_size
from irl_opt.model.planning.plan import optimal_policy
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.model.policy import as_partial_policy, policy_of
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, entry_rows, selector
from irl_opt.numerics.scale import offset_of
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, ROUNDING, TOLERANCE
from irl_opt.types import PolicyLike

EvidenceLike: TypeAlias = "PolicyLike | Log | Episodes"
"""A policy that may leave states out, a `Log`, or a list of episodes."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Observed decisions in an MDP. Make it with `as_evidence`."""

    mdp: MDP
    counts: Floats
    """S×A: how often each action was seen. For a policy, its probabilities."""
    log: Log | None = None
    """Where the counts come from, if from a log."""

    @cached_property
    def observed(self) -> Mask:
        """The states in which a decision was seen."""
        return np.asarray(self.counts.any(axis=1))

    @cached_property
    def unseen(self) -> Mask:
        """The other states that are not terminal."""
        return ~self.observed & ~self.mdp.terminal

    @property
    def whole(self) -> bool:
        """Whether no state is left out."""
        return not self.unseen.any()

    @cached_property
    def policy(self) -> Floats:
        """S×A: the share of each action, with zeros in the unseen states."""
        totals = self.counts.sum(axis=1, keepdims=True)
        return np.asarray(self.counts / np.where(totals > 0, totals, 1.0))

    @property
    def has_values(self) -> bool:
        """Whether some completion has values. Without discounting, that may fail."""
        try:
            self.uniformly_completed()
        except InputError:
            return False
        return True

    def uniformly_completed(self) -> Chain:
        """All actions alike in the unseen states. It is refused if no completion has values."""
        chain = Chain(self.mdp, policy_of(self.mdp, self.counts))
        chain.system  # noqa: B018
        return chain

    def feature_sizes(self, features: Features) -> Floats:
        """The ordinary size of each feature, without the penalties that the expert avoids."""
        used = (self.counts > 0) | self.mdp.terminal[:, None]
        return features.sizes_given(used.ravel()) if features.per_action else features.sizes

    @property
    def blank(self) -> Evidence:
        """No decisions in the same model, so that a completion is an optimal policy."""
        return Evidence(self.mdp, np.zeros(self.mdp.shape))

    def without(self, pairs: Mask) -> Evidence:
        """The evidence that is left when these S×A pairs are set aside."""
        return replace(self, counts=self.counts * ~pairs) if pairs.any() else self

    @cached_property
    def _exit(self) -> tuple[int, int] | None:
        """An observed pair, and an unseen state that it can lead to."""
        if self.whole:
            return None
        pairs = np.flatnonzero(self.counts)
        moves = self.mdp.matrix[pairs]
        if not (leaving := self.unseen[moves.indices]).any():
            return None
        first = leaving.argmax()
        return int(pairs[entry_rows(moves)[first]]), int(moves.indices[first])

    @property
    def closed(self) -> bool:
        """Whether the observed actions lead only to observed or terminal states."""
        return self._exit is None

    def require_closed(self) -> None:
        """Refuse evidence that no linear program can express."""
        if self._exit is not None:
            pair, state = self._exit
            raise InputError(
                f"these decisions make no linear program: {self.mdp.pair(pair)} can lead to "
                f"{self.mdp.state(state)}, for which no action is given. What the expert does "
                "there depends on the reward, so the rewards that explain the decisions need not "
                "be a convex set. Give that action too, or use recover, which searches"
            )

    def completed(self, reward: Floats, start: Chain | None = None) -> Chain:
        """The observed actions, with the best ones under this reward in the unseen states.

        Planning begins at the completion `start`. Without discounting it raises
        `PayingCycleError` if a cycle pays more than any completion, beyond the reward's accuracy.
        """
        mdp = self.mdp
        if self.whole:
            return start or Chain(mdp, self.policy)
        if start is not None and not mdp.terminal.any():
            reward = reward - offset_of(start.earned(reward))
        if reward.ndim == 2:
            reward = np.asarray(self._mixing @ reward.ravel()).reshape(mdp.shape)
        known = [] if start is None else [start]
        # A solver leaves a cycle that should pay nothing with a tiny gain.
        errors = np.abs(reward) + finest_size(reward)
        for share in (0.0, FEASIBILITY_TOL):
            with suppress(PayingCycleError):
                return self._planned(reward - share * (errors.T * self.unseen).T, known)
        return self._planned(reward - TOLERANCE * (errors.T * self.unseen).T, known)

    def _planned(self, reward: Floats, known: list[Chain]) -> Chain:
        try:
            chain, _ = optimal_policy(self._model, reward, known)
        except PayingCycleError as error:
            error.shares = np.asarray(error.shares.ravel() @ self._mixing).reshape(self.mdp.shape)
            raise
        return Chain(self.mdp, np.where(self.observed[:, None], self.policy, chain.policy))

    @cached_property
    def _choices(self) -> Mask:
        """S×A: all actions of the unseen states, and the likeliest of each observed state."""
        likeliest = self.policy.argmax(axis=1)[:, None] == np.arange(self.mdp.n_actions)
        return np.where(self.observed[:, None], likeliest, self.mdp.allowed)

    @cached_property
    def _mixing(self) -> Sparse:
        """Pairs×pairs: the likeliest action of an observed state stands for the expert's mix."""
        n_states, n_actions = self.mdp.shape
        shares = np.where(self.observed[:, None], self.policy, 1.0).ravel()
        pairs = np.arange(n_states * n_actions)
        states = pairs // n_actions
        likeliest = states * n_actions + self.policy.argmax(axis=1)[states]
        mixing = csr(
            selector(np.where(self.observed[states], likeliest, pairs), len(pairs), shares).T
        )
        mixing.eliminate_zeros()
        return mixing

    @cached_property
    def _model(self) -> MDP:
        """The MDP in which an observed state has one action. Its policies are the completions."""
        mdp = self.mdp
        pairs = Pairs(mdp.states, mdp.actions, self._choices, mdp.terminal)
        try:
            return MDP.assembled(pairs, csr(self._mixing @ mdp.matrix), mdp.discount, mdp.start)
        except InputError:
            self.uniformly_completed()  # It gives the same cause, in the words for a policy.
            raise


def cycle_row(chain: Chain, features: Features, shares: Floats) -> Floats:
    """The row r with r·w ≥ 0 if a cycle pays no more for each step than the chain does.

    `shares` is S×A: the share of the cycle's steps that each pair takes.
    """
    paid = (shares.ravel() if features.per_action else shares.sum(axis=1)) @ features.matrix
    gain = chain.solve(chain.system.gain_gradient, transposed=True) @ chain.collected(features)
    row = np.asarray(gain - paid)
    return np.where(np.abs(row) < ROUNDING * features.sizes, 0.0, row)


def as_evidence(mdp: MDP, given: Any) -> Evidence:
    """Check a user's policy, whole or partial, or their log or episodes."""
    if isinstance(given, Evidence):
        return given
    read = _policy_or_log(mdp, list(given) if isinstance(given, tuple) else given)
    if isinstance(read, Log):
        log = read.with_actions(mdp)
        found = Evidence(mdp, log.counts().astype(np.float64), log)
    else:
        found = Evidence(mdp, read)
    if not found.observed.any() and not found.whole:
        raise InputError("no decision was observed: no action is given in any state")
    return found


def _policy_or_log(mdp: MDP, given: Any) -> Floats | Log:
    """Lists of whole numbers are episodes, unless they can be read as a policy."""
    if isinstance(given, Log | Episodes | str | os.PathLike):
        return as_log(mdp, cast(Any, given))  # For a path, its error names read_log.
    try:
        return as_partial_policy(mdp, given)
    except InputError:
        if not may_be_episodes(given):
            raise
    return episodes_as_log(mdp, given)
