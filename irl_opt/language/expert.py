"""The margins of an expert in an MDP.

A deviation is an allowed action a that the expert does not use in state s. With R = Φw and
V = (I − γP_π)⁻¹Φ_π w, its margin is

    (Q(s, π) − Q(s, a)) / γ  =  (P_π(s) − P_a(s)) V  +  (Φ_π(s) − Φ_a(s)) w / γ  =  D V + F w

F is zero for a reward on states, which leaves Ng and Russell's (P_π − P_a)(I − γP_π)⁻¹R.

Where the policy leaves states out, only the observed states have deviations, and π is completed by
planning under R (see `evidence.py`).

The compiler reads D and F. An answer is judged without them, in `judgement.py`.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from irl_opt.language.comparisons import Comparisons
from irl_opt.language.evidence import Evidence, EvidenceLike, as_evidence
from irl_opt.language.judgement import Judgement
from irl_opt.language.scale import MarginScale, clipped
from irl_opt.language.sources import Axes, Contrast, Sizes, Source, ValueEquations
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning.chain import Chain, changes
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, compact, csr, row_scales, selector
from irl_opt.numerics.scale import without_rounding
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.runtime.call import as_call
from irl_opt.types import FeaturesLike, MaskLike

FEW_WEIGHTS = 20
"""Up to this many, the margins are quicker as one dense matrix than as D V + F w."""
MAX_ENTRIES = 50_000_000
"""Of a dense matrix of margins."""
SAME_FOR_ALL_COMPLETIONS = {
    "deviations",
    "alternatives",
    "groups",
    "penalised",
    "_ordinary_features",
}
"""What an expert has computed that does not depend on its actions in the unseen states."""


class Expert(Source):
    """A policy in an MDP, with the features of the reward that is to explain it.

    Give it to a term as ``on=`` when several experts share one set of weights.

    Parameters
    ----------
    mdp : MDP
        The model in which the expert acts.
    policy : PolicyLike, Log or list of episodes
        What the expert does. It may leave states out if its actions never lead to them, as with
        whole routes. The expert is taken to act optimally there.
    features : FeaturesLike, optional
        The reward is their weighted sum. Without them there is one weight per state.
    name : label, optional
        What duals, ties and conflicts call this expert. By default its number in the problem.

    Raises
    ------
    InputError
        If the policy or the features do not fit the MDP, if the discount is 0, or if the policy
        has no values: it never ends at a discount of 1, or has two recurrent classes under the
        average. Also if it leads to a state that it leaves out, which is for `recover`.
    """

    @as_call
    def __init__(
        self,
        mdp: MDP,
        policy: EvidenceLike | Evidence,
        features: FeaturesLike | Features | None = None,
        *,
        name: Hashable = None,
    ) -> None:
        self.name = name
        self.mdp = as_mdp(mdp, "Expert")
        self.evidence = as_evidence(mdp, policy)
        if self.evidence is not policy:  # The package itself also judges evidence that is open.
            self.evidence.require_closed()
        self.policy, self.plans = self.evidence.policy, not self.evidence.whole
        self.policy.flags.writeable = False
        self.features: Features = as_features(mdp, features)
        mdp.criterion.require_future("explaining a policy by its margins")
        self.names, self.sizes = self.features.names, self.evidence.feature_sizes(self.features)
        self.chain = self._first_completion() if self.plans else Chain(mdp, self.policy)
        self.chain.system  # noqa: B018 (it refuses a policy that has no values)
        self._known_sizes: dict[Hashable, Sizes] = {}

    def _first_completion(self) -> Chain:
        """One that ends soon and avoids penalties, to find units in and to start planning from."""
        amounts = replace(self.features, matrix=abs(self.features.centred.matrix))
        try:
            return self.evidence.completed(-1 - amounts.reward(1 / self.sizes))
        except PayingCycleError:  # Under the average, the best one may have two recurrent classes.
            return self.evidence.uniformly_completed()

    def under(self, chain: Chain) -> Self:
        """Give this expert with another completion, under which `gradient` and sizes are found."""
        moved = copy(self)
        for name in vars(self).keys() - SAME_FOR_ALL_COMPLETIONS:
            if isinstance(getattr(Expert, name, None), cached_property):
                delattr(moved, name)
        moved.chain, moved._known_sizes = chain, {}
        return moved

    def planned(self, reward: Floats) -> Self:
        """Give this expert with the best completion for a reward, or raise `PayingCycleError`."""
        return self.under(self.evidence.completed(reward, self.chain)) if self.plans else self

    @property
    def n_states(self) -> int:
        """The states of the MDP."""
        return self.mdp.n_states

    @cached_property
    def has_outliers(self) -> bool:
        """Whether some feature has values, such as penalties, that lie beyond its size."""
        return bool((self.features.peaks > 10 * self.sizes).any())

    # The margins as D V + F w, for the compiler.

    @cached_property
    def equations(self) -> ValueEquations:
        """The margins in terms of the policy's values."""
        return ValueEquations(self.chain, self.features.centred, self.deviations, self.alternatives)

    @property
    def unused(self) -> Mask:
        """S×A: the allowed actions that the expert does not take, in the observed states."""
        return np.asarray(self.mdp.allowed & (self.policy == 0) & self.evidence.observed[:, None])

    @cached_property
    def deviations(self) -> Contrast:
        """The unused actions. A copy of a used one is left out, as its margin is always 0."""
        n_actions = self.mdp.n_actions
        pairs = np.flatnonzero(self.unused)
        states = pairs // n_actions
        contrast = self._contrast(self.chain.mixer[states], pairs)
        copies = contrast.empty
        mixed = (self.policy > 0) & (self.policy < 1)
        for action in np.flatnonzero(mixed.any(axis=0)):
            rows = np.flatnonzero(mixed[states, action])
            used = selector(states[rows] * n_actions + action, mixed.size)
            copies[rows] |= self._contrast(used, pairs[rows]).empty
        return contrast.keep(~copies)

    @cached_property
    def alternatives(self) -> Contrast:
        """Each state's likeliest action against the others that the expert uses. They must tie."""
        n_states, n_actions = self.mdp.shape
        likeliest = np.arange(n_states) * n_actions + self.policy.argmax(axis=1)
        pairs = np.flatnonzero(self.policy)
        pairs = pairs[pairs != likeliest[pairs // n_actions]]
        contrast = self._contrast(selector(likeliest[pairs // n_actions], self.policy.size), pairs)
        return contrast.keep(~contrast.empty)

    @property
    def n_ties(self) -> int:
        """How many of the actions that the expert mixes must tie with the likeliest one."""
        return len(self.alternatives.pairs)

    @cached_property
    def groups(self) -> Ints:
        """The state of each deviation, in rising order."""
        return self.deviations.pairs // self.mdp.n_actions

    @cached_property
    def penalised(self) -> Mask:
        """The deviations in which some feature has an outlier, such as a big-M penalty."""
        return row_scales(self.deviations.features, self.mdp.gamma / self.sizes) > 10

    def _contrast(self, reference: Sparse, pairs: Ints) -> Contrast:
        choices, moves = csr(reference - selector(pairs, self.policy.size)), self.mdp.matrix
        if not self.features.per_action:
            return Contrast(pairs, compact(choices), moves, csr((len(pairs), len(self.names))))
        features = without_rounding(csr(choices @ self.features.centred.matrix), self.sizes)
        features.data /= self.mdp.gamma
        return Contrast(pairs, compact(choices), moves, features)

    @cached_property
    def _feature_values(self) -> tuple[Floats, ...]:
        """Ψ with V = Ψw, in a coarse and a fine part if one array would round its differences."""
        collected = self.chain.collected(self.features.centred).toarray()
        in_parts = self.chain.nearly_singular or self.has_outliers
        if self.chain.system.solve.iterates and len(self.names) <= FEW_WEIGHTS:
            # Every check starts from Ψw, and each would have to find the last digits again.
            columns = [self.chain.precise_values(column) for column in collected.T.copy()]
            coarse, fine = map(np.column_stack, zip(*columns, strict=True))
            return (coarse, fine) if in_parts else (coarse + fine,)
        if in_parts:
            return self.chain.precise_values(collected)
        return (np.ascontiguousarray(self.chain.solve(collected)),)

    @cached_property
    def _margin_matrix(self) -> Floats | None:
        """DΨ + F for all deviations, if the weights are few."""
        contrast, n, k = self.deviations, len(self.groups), len(self.names)
        if k > FEW_WEIGHTS or n * k > MAX_ENTRIES:
            return None
        values, *fine = self._feature_values
        if fine:
            return self._substituted(selector(np.arange(n), n), contrast)
        result = np.asarray(contrast.choices @ (self.mdp.matrix @ values))
        result += contrast.features.toarray()
        return result

    def _substituted(self, mix: Sparse, contrast: Contrast) -> Floats:
        """mix @ (DΨ + F)."""
        values, *fine = self._feature_values
        if fine:
            rows = np.unique(mix.indices)
            moves, states = contrast.successors[rows], contrast.pairs[rows] // self.mdp.n_actions
            result = np.asarray(mix[:, rows] @ (changes(moves, states, values) + moves @ fine[0]))
        else:
            moves = mix @ contrast.successors
            is_dense = moves.nnz > 0.03 * moves.shape[0] * moves.shape[1]
            result = np.asarray((moves.toarray() if is_dense else moves) @ values)
        if contrast.features.nnz:
            result += (mix @ contrast.features).toarray()
        return result

    def gradient(self, mix: Sparse, *, ties: bool = False) -> Floats:
        """Give the matrix G with mix @ margins = G w, in which V has been substituted."""
        if ties or self._margin_matrix is None:
            result = self._substituted(mix, self.alternatives if ties else self.deviations)
        else:
            result = np.asarray(mix @ self._margin_matrix)
        result[np.abs(result) < ROUNDING * self.sizes] = 0.0
        return result

    def compiled_margins(self, weights: Floats) -> Floats:
        """Compute D V + F w for each deviation."""
        if self._margin_matrix is not None:
            return self._margin_matrix @ weights
        values = self._values_at(weights)
        return np.asarray(self.deviations.successors @ values + self.deviations.features @ weights)

    def _values_at(self, weights: Floats) -> Floats:
        return np.asarray(np.sum([part @ weights for part in self._feature_values], axis=0))

    def select(self, where: MaskLike | None) -> Ints:
        """Find the deviations that an S×A mask picks."""
        if where is None:
            return np.arange(len(self.groups))
        return np.flatnonzero(self.mdp.mask(where, "where").ravel()[self.deviations.pairs])

    def axes(self, rows: Ints, *, ties: bool = False) -> Axes:
        """Give the state and the action of some deviations, or of some ties."""
        return self.pair_axes((self.alternatives if ties else self.deviations).pairs[rows])

    def pair_axes(self, pairs: Ints) -> Axes:
        """Give the state and the action of some pairs, each numbered s·A + a."""
        return (self.mdp.states, pairs // self.mdp.n_actions), self.mdp.action_names(pairs)

    # The margins from the MDP itself, for judging an answer.

    @cached_property
    def comparisons(self) -> Comparisons:
        """Every action against the expert's own."""
        return Comparisons(self.chain)

    def _guess(self, weights: Floats) -> Floats | None:
        """Where iteration should start for the centred reward. The check trusts none of it."""
        is_cheap = (len(weights) <= FEW_WEIGHTS and not self.plans) or "_feature_values" in vars(
            self
        )
        helps = is_cheap and weights.any() and self.chain.system.solve.iterates
        return self._values_at(weights) if helps else None

    def evaluate(self, weights: Floats) -> Floats:
        """Compute the margin of each action, S×A, which is minus its advantage over γ."""
        if not self.plans:
            return self._under_chain(weights)
        try:
            return self.planned(self.features.centred.reward(weights))._under_chain(weights)
        except PayingCycleError:
            return np.full(self.mdp.shape, -np.inf)

    def _under_chain(self, weights: Floats) -> Floats:
        reward = self.features.centred.reward(weights)
        return -self.comparisons.advantages(reward, self._guess(weights)) / self.mdp.gamma

    def at_deviations(self, table: Floats, *, ties: bool = False) -> Floats:
        """Pick the entries of an S×A table that belong to the deviations, or to the ties."""
        return np.asarray(table.ravel()[(self.alternatives if ties else self.deviations).pairs])

    def judge(self, weights: Floats, errors: Floats) -> Judgement:
        """Judge the reward Φw of a solver's answer, whose weights are known to these errors."""
        judged = self.judgement_of(self.reward(weights, errors))
        if self.plans or (guess := self._guess(weights)) is None:
            return judged
        guess += self.features.offsets @ weights * self.mdp.criterion.constant_worth
        return replace(judged, guess=guess)

    def judgement_of(self, reward: Floats, r_max: float | None = None) -> Judgement:
        """Judge a reward, after planning afresh in any unseen states."""
        # If a cycle pays, every completion fails, so any one of them shows that.
        with suppress(PayingCycleError):
            return Judgement(self.planned(reward).comparisons, reward, r_max)
        return Judgement(self.comparisons, reward, r_max)

    def reward(self, weights: Floats, errors: Floats) -> Floats:
        """Compute Φw for weights that are known to these errors.

        An entry that is within its error of zero, or of the reward's offset, is first set to it.
        The error would otherwise be all that is left of the entry, and pass for a preference.
        """
        reward = self.features.reward(weights)
        noise = np.asarray(self._ordinary_features @ errors).reshape(reward.shape)
        if offset := self.comparisons.offset(reward):
            # The offset is itself an entry, and has that entry's error.
            distances = np.abs(reward - offset)
            reward = np.where(distances < noise + noise.flat[distances.argmin()], offset, reward)
        return np.where(np.abs(reward) < noise, 0.0, reward)

    @cached_property
    def _ordinary_features(self) -> Sparse:
        return clipped(self.features.centred.matrix, self.sizes)

    @cached_property
    def _scale(self) -> MarginScale:
        return MarginScale(self.comparisons, self.features.centred, self.sizes)

    def sizes_at(self, units: Floats, amounts: Floats) -> Sizes:
        """Find the size of each margin, as S×A tables."""
        amounts = amounts if self.has_outliers else np.zeros(len(amounts))
        if (key := (units.tobytes(), amounts.tobytes())) not in self._known_sizes:
            if len(self._known_sizes) > 3:
                self._known_sizes.clear()
            self._known_sizes[key] = self._scale.at(units, amounts, self._under_chain)
        return self._known_sizes[key]

    @cached_property
    def distinguishable(self) -> Mask:
        """S×A: the deviations whose margin is not zero under all weights."""
        mask = np.zeros(self.mdp.shape, bool)
        mask.flat[self.deviations.pairs] = True
        # A margin that is zero under one completion need not be under another.
        return mask if self.plans else np.asarray(mask & ~self.unit_sizes.always_zero)

    def __repr__(self) -> str:
        return f"Expert({self.mdp if self.name is None else self.name!r})"
