"""What the names in a declaration refer to, and the values that they take in an answer."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from irl_opt.errors import InputError
from irl_opt.language.expert import Expert
from irl_opt.language.judgement import Judgement
from irl_opt.language.sources import Sizes, Source
from irl_opt.model.features import Features
from irl_opt.model.labels.names import Labels, listing
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.numerics.tolerances import CONSTANT_SHARE, ROUNDING, TOLERANCE


@dataclass(frozen=True, eq=False)
class Scope:
    """The weights of a problem, and the experts and samples that share them."""

    names: Labels
    features: Features | None
    """The features that give a solution's reward."""
    expert: Expert | None
    """The expert that a term refers to when it has no `on=`."""
    sources: tuple[Source, ...]
    _orders: dict[Source | Features, Ints] = field(default_factory=dict)

    @property
    def experts(self) -> list[Expert]:
        """The sources that act in an MDP, whose policies can be checked."""
        return [source for source in self.sources if isinstance(source, Expert)]

    def expert_with(self, features: Features) -> Expert | None:
        """The first expert that has these features, if any has."""
        return next((expert for expert in self.experts if expert.features is features), None)

    @cached_property
    def source_names(self) -> dict[Source, Hashable]:
        """What results call each source: its name, or its number from 1. One alone needs none."""
        if len(self.sources) < 2:
            return {}
        names = [i + 1 if x.name is None else x.name for i, x in enumerate(self.sources)]
        return dict(zip(self.sources, Labels.of("expert", names), strict=True))

    def source(self, on: Source | None) -> Source:
        source = on or self.expert
        if source is None:
            raise InputError(
                "margins need an expert: give the problem a policy, or the term "
                "on=Expert(...) or on=Samples(...)"
            )
        return source

    def order(self, owner: Source | Features) -> Ints:
        """For each of the owner's features, the position of its weight."""
        if owner not in self._orders:
            if len(owner.names) != len(self.names):
                raise InputError(
                    f"experts and samples must share their weights, but {owner!r} has "
                    f"{listing(owner.names)} and the problem has {listing(self.names)}"
                )
            same = owner.names == self.names or not getattr(owner, "named", True)
            self._orders[owner] = (
                np.arange(len(self.names))
                if same
                else self.names.positions(owner.names, repr(owner), distinct=True)
            )
        return self._orders[owner]

    @cached_property
    def sizes(self) -> Floats:
        """The size of each weight's feature: the largest over all who share that weight."""
        sizes = np.zeros(len(self.names))
        owners: list[Source | Features] = [*self.sources]
        # An expert knows its features' sizes best, since it shows which values are penalties.
        if self.features and self.features not in (getattr(x, "features", None) for x in owners):
            owners.append(self.features)
        for owner in owners:
            order = self.order(owner)
            sizes[order] = np.maximum(sizes[order], owner.sizes)
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def origin(self) -> Point:
        """The point at which everything is zero and the unit of reward is 1."""
        return Point(self, np.zeros(len(self.names)), 1.0, 1 / self.sizes)


@dataclass(frozen=True, eq=False)
class Point:
    """Values for the weights and variables, with the units in which errors are judged."""

    scope: Scope
    weights: Floats
    unit: float
    """The unit of reward."""
    weight_units: Floats
    variables: Mapping[Hashable, tuple[Floats, Floats]] | None = None
    """Values and units by key, or None at the origin."""
    constants: Floats | None = None
    """The part of each weight that side constraints hold far from zero."""
    precision: float = ROUNDING
    """The share of each weight's unit that is taken for noise when the reward is formed."""
    _evaluated: dict[Source, Floats] = field(default_factory=dict, init=False)
    _judged: dict[Expert, Judgement] = field(default_factory=dict, init=False)

    @property
    def nonzero(self) -> Mask:
        """The weights that are not zero within the tolerance."""
        return np.abs(self.weights) > TOLERANCE * self.weight_units

    @cached_property
    def varying(self) -> Point:
        """This point without its `constants`."""
        if self.constants is None or not self.constants.any():
            return self
        return replace(self, weights=self.weights - self.constants, constants=None)

    @property
    def _amounts(self) -> Floats:
        """The size of each weight, in which its constant part counts only for its rounding."""
        return np.abs(self.varying.weights) + CONSTANT_SHARE * np.abs(self.weights)

    def judgement(self, expert: Expert) -> Judgement:
        """The reward that these weights give in the expert's MDP, judged against its policy."""
        if expert not in self._judged:
            order = self.scope.order(expert)
            errors = self.precision * np.maximum(self._amounts, self.weight_units)[order]
            self._judged[expert] = expert.judge(self.weights[order], errors)
        return self._judged[expert]

    def comparisons(self, source: Source) -> Floats:
        """The margins of all the source's comparisons, in its own shape."""
        # The judged reward saves an evaluation, unless a large offset has cost it digits.
        if isinstance(source, Expert) and (np.abs(source.features.offsets) <= source.sizes).all():
            return -self.judgement(source).advantages / source.mdp.gamma
        if source not in self._evaluated:
            self._evaluated[source] = source.evaluate(self.weights[self.scope.order(source)])
        return self._evaluated[source]

    def margins(self, source: Source) -> Floats:
        """The margin of each of the source's deviations."""
        return source.at_deviations(self.comparisons(source))

    def sizes(self, source: Source) -> Sizes:
        """The size of each of the source's margins, in these units."""
        order = self.scope.order(source)
        return source.sizes_at(self.weight_units[order], self._amounts[order])

    def reward(self, features: Features) -> Floats:
        """The reward that these weights give with these features."""
        if expert := self.scope.expert_with(features):
            return self.judgement(expert).reward.copy()
        return features.reward(self.weights[self.scope.order(features)])

    def variable(self, key: Hashable, size: int, what: str) -> tuple[Floats, Floats]:
        """The values and the units of a variable."""
        if self.variables is None:
            return np.zeros(size), np.ones(size)
        if key not in self.variables or len(self.variables[key][0]) != size:
            raise InputError(f"{what} is not part of the problem that was solved")
        return self.variables[key]


class Answer(Protocol):
    """A result that holds a point, such as a `Solution`."""

    @property
    def point(self) -> Point:
        """The values of the weights and variables."""
