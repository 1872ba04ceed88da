"""The margins of an expert in an MDP.

A deviation is an allowed action a that the expert does not use in state s. With R = Φw and
V = (I − γP_π)⁻¹Φ_π w, its margin is

    (Q(s, π) − Q(s, a)) / γ  =  (P_π(s) − P_a(s)) V  +  (Φ_π(s) − Φ_a(s)) w / γ  =  D V + F w

F is zero for a reward on states, which leaves Ng and Russell's (P_π − P_a)(I − γP_π)⁻¹R.

The compiler reads D and F. An answer is judged without them, through `comparisons.py`.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from irl_opt.language.comparisons import CANCELLING, FAINTEST, Comparisons
from irl_opt.language.sources import Axes, Contrast, Sizes, Source, ValueEquations, describe
from irl_opt.model.criterion import Total
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning.chain import Chain, changes
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, compact, csr, row_scales, selector
from irl_opt.numerics.tolerances import ROUNDING, TOLERANCE
from irl_opt.types import FeaturesLike, MaskLike, PolicyLike

PROBES = 3
"""Random weights that show how strongly each margin depends on the weights."""


class Expert(Source):
    """A policy in an MDP, with the features of the reward that is to explain it.

    Give it to a term as ``on=`` when several experts share one set of weights.

    Parameters
    ----------
    mdp : MDP
        The model in which the expert acts.
    policy : PolicyLike
        What the expert does in each state that is not terminal.
    features : FeaturesLike, optional
        The reward is their weighted sum. Without them there is one weight per state.
    name : label, optional
        What duals, ties and conflicts call this expert. By default its number in the problem.

    Raises
    ------
    InputError
        If the policy or the features do not fit the MDP, if the discount is 0, or if the policy
        has no values: it never ends at a discount of 1, or has two recurrent classes under the
        average.
    """

    def __init__(
        self,
        mdp: MDP,
        policy: PolicyLike,
        features: FeaturesLike | Features | None = None,
        *,
        name: Hashable = None,
    ) -> None:
        self.name = name
        self.mdp = as_mdp(mdp, "Expert")
        self.policy = as_policy(mdp, policy)
        self.policy.flags.writeable = False
        self.features: Features = as_features(mdp, features)
        mdp.criterion.require_future("explaining a policy by its margins")
        self.chain = Chain(mdp, self.policy)
        self.chain.system  # noqa: B018 (it refuses a policy that has no values)
        self.names, self.sizes = self.features.names, self.features.sizes
        self._known_sizes: dict[Hashable, Sizes] = {}

    @property
    def n_states(self) -> int:
        """The states of the MDP."""
        return self.mdp.n_states

    # The margins as D V + F w, for the compiler.

    @cached_property
    def equations(self) -> ValueEquations:
        """The margins in terms of the policy's values."""
        return ValueEquations(self.chain, self.features.centred, self.deviations, self.alternatives)

    @cached_property
    def deviations(self) -> Contrast:
        """Without those that copy an action of the expert's: they would erase a state's margin."""
        n_actions = self.mdp.n_actions
        pairs = np.flatnonzero(self.mdp.allowed & (self.policy == 0))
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

    def _contrast(self, reference: Sparse, pairs: Ints) -> Contrast:
        difference = reference - selector(pairs, self.policy.size)
        successors = _without_residue(csr(difference @ self.mdp.matrix), 1.0)
        if not self.features.per_action:
            return Contrast(pairs, successors, csr((len(pairs), len(self.names))))
        features = _without_residue(csr(difference @ self.features.centred.matrix), self.sizes)
        return Contrast(pairs, successors, csr(features / self.mdp.gamma))

    @cached_property
    def _feature_values(self) -> tuple[Floats, ...]:
        """Ψ with V = Ψw, as a sum of two parts where one would lose its differences."""
        collected = self.chain.collected(self.features.centred).toarray()
        if self.chain.nearly_singular or self.features.has_outliers:
            return self.chain.precise_values(collected)
        return (np.ascontiguousarray(self.chain.solve(collected)),)

    def gradient(self, mix: Sparse, *, ties: bool = False) -> Floats:
        """Give the matrix G with mix @ margins = G w, in which V has been substituted."""
        contrast = self.alternatives if ties else self.deviations
        values, *fine = self._feature_values
        if fine:
            rows = np.unique(mix.indices)
            moves, states = contrast.successors[rows], contrast.pairs[rows] // self.mdp.n_actions
            result = np.asarray(mix[:, rows] @ (changes(moves, states, values) + moves @ fine[0]))
        else:
            moves = mix @ contrast.successors
            crowded = moves.nnz > 0.03 * moves.shape[0] * moves.shape[1]
            result = np.asarray((moves.toarray() if crowded else moves) @ values)
        if contrast.features.nnz:
            result += (mix @ contrast.features).toarray()
        result[np.abs(result) < ROUNDING * self.sizes] = 0.0
        return result

    def compiled_margins(self, weights: Floats) -> Floats:
        """Compute D V + F w for each deviation."""
        values = np.sum([part @ weights for part in self._feature_values], axis=0)
        return np.asarray(self.deviations.successors @ values + self.deviations.features @ weights)

    def select(self, where: MaskLike | None) -> Ints:
        """Find the deviations that an S×A mask picks."""
        if where is None:
            return np.arange(len(self.groups))
        return np.flatnonzero(self.mdp.mask(where, "where").ravel()[self.deviations.pairs])

    def axes(self, rows: Ints, *, ties: bool = False) -> Axes:
        """Give the state and the action of some deviations, or of some ties."""
        return self._axes((self.alternatives if ties else self.deviations).pairs[rows])

    def _axes(self, pairs: Ints) -> Axes:
        return (self.mdp.states, pairs // self.mdp.n_actions), self.mdp.action_names(pairs)

    # The margins from the MDP itself, for judging an answer.

    @cached_property
    def comparisons(self) -> Comparisons:
        """Every action against the expert's own."""
        return Comparisons(self.chain)

    def evaluate(self, weights: Floats) -> Floats:
        """Compute the advantage of each action, S×A, over γ and with the sign of a margin."""
        if not weights.any():
            return np.where(self.mdp.allowed, 0.0, np.inf)
        reward = self.features.centred.reward(weights)
        return -self.comparisons.advantages(reward) / self.mdp.gamma

    def at_deviations(self, table: Floats, *, ties: bool = False) -> Floats:
        """Pick the entries of an S×A table that belong to the deviations, or to the ties."""
        return np.asarray(table.ravel()[(self.alternatives if ties else self.deviations).pairs])

    def shortfall(self, margins: Floats, sizes: Sizes, where: MaskLike | None) -> str | None:
        """Name an action that beats the expert's, whether or not it is among the deviations."""
        gains = self.comparisons.gains(-margins)
        counted = self.mdp.mask(True if where is None else where, "where") | (self.policy > 0)
        excess = np.where(counted, gains / (TOLERANCE * sizes.entering + 1e-300), 0.0)
        if excess.max() <= 1:
            return None
        worst = np.array([excess.argmax()])
        if self.policy.flat[worst[0]]:
            state = self.mdp.states[worst[0] // self.mdp.n_actions]
            return f"fails: the expert's actions in state {state!r} do not tie"
        return f"{describe(self._axes(worst), 0)} has the margin {-gains.flat[worst[0]]:.3g}"

    def paying_cycle(self, weights: Floats, margins: Floats) -> int | None:
        """At γ = 1, a state on a cycle that pays, given what `evaluate` gave for the weights."""
        if not isinstance(self.mdp.criterion, Total):
            return None
        reward = self.features.reward(weights)
        amounts = (abs(self.features.matrix) @ np.abs(weights)).reshape(reward.shape)
        return self.comparisons.paying_cycle(-margins, reward, amounts)

    def sizes_at(self, units: Floats, amounts: Floats) -> Sizes:
        """Find the sizes of reward that enter each comparison, as S×A tables."""
        key = units.tobytes(), amounts.tobytes() if self.features.has_outliers else None
        if key not in self._known_sizes:
            if len(self._known_sizes) > 3:
                self._known_sizes.clear()
            self._known_sizes[key] = self._sizes_at(units, amounts)
        return self._known_sizes[key]

    def _sizes_at(self, units: Floats, amounts: Floats) -> Sizes:
        features, comparisons = self.features.centred, self.comparisons
        finest = float((units * self.sizes).min())

        def entering(matrix: Sparse) -> Floats:
            # An outlier among a feature's values counts at the weight that it really has.
            usual = abs(matrix)
            usual.data = np.minimum(usual.data, self.sizes[usual.indices])
            sizes = row_scales(usual, units)
            return (
                np.maximum(sizes, row_scales(matrix, amounts)) if features.has_outliers else sizes
            )

        collected = self.chain.collected(features)
        immediate: Floats | float = 0.0
        if features.per_action:
            differences = csr(features.matrix[comparisons.pairs] - collected[comparisons.states])
            immediate = entering(_without_residue(differences, self.sizes))
        onward = comparisons.largest_ahead(entering(collected), finest)
        coarse = comparisons.sizes(onward, immediate, finest)
        if not features.per_action and len(self.names) >= self.mdp.n_states:
            return Sizes(coarse, coarse, onward, np.zeros(self.mdp.shape, bool))

        # With few weights, what enters a comparison may cancel whatever the weights are.
        probes = np.random.default_rng(0).normal(size=(PROBES, len(units))) * units
        felt = np.max([np.abs(self.evaluate(weights)) for weights in probes], axis=0)
        noise = coarse * ROUNDING * max(1.0, self.chain.horizon / 100)
        noise.flat[comparisons.pairs] /= comparisons.rarity
        unfelt = felt <= noise
        floor = np.minimum(
            FAINTEST * np.maximum(coarse, finest * (coarse >= FAINTEST * finest)), coarse
        )
        fine = np.where(unfelt, coarse, np.clip(felt / CANCELLING, floor, coarse))
        return Sizes(fine, coarse, onward, unfelt)

    @cached_property
    def distinguishable(self) -> Mask:
        """S×A: the deviations whose margin is not zero under all weights."""
        mask = np.zeros(self.mdp.shape, bool)
        mask.flat[self.deviations.pairs] = True
        return np.asarray(mask & ~self.unit_sizes.unfelt)

    def __repr__(self) -> str:
        return f"Expert({self.mdp if self.name is None else self.name!r})"


def _without_residue(matrix: Sparse, sizes: Floats | float) -> Sparse:
    limit = ROUNDING * (sizes[matrix.indices] if isinstance(sizes, np.ndarray) else sizes)
    matrix.data[np.abs(matrix.data) < limit] = 0.0
    matrix.eliminate_zeros()
    return compact(matrix)
