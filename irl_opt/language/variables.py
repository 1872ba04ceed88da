"""The unknowns that a declaration can name: weights, and variables of the user's own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from irl_opt.arrays import Floats, Ints, count
from irl_opt.compiler.affine import Affine
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point, Scope
from irl_opt.lp.program import Block

if TYPE_CHECKING:
    from irl_opt.compiler.compilation import Compilation


class _SomeWeights(Expression):
    uses_weights = True

    @abstractmethod
    def _positions(self, scope: Scope) -> Ints: ...

    def linear(self, compilation: Compilation) -> Affine:
        return compilation.weights.affine[self._positions(compilation.scope)]

    def value(self, point: Point) -> Floats:
        return point.weights[self._positions(point.scope)]

    def grain(self, point: Point) -> Floats:
        return point.weight_units[self._positions(point.scope)]


class Weights(_SomeWeights):
    """The vector of all weights, in the order of the features."""

    per_weight = True

    def _positions(self, scope: Scope) -> Ints:
        return np.arange(len(scope.names))

    def __str__(self) -> str:
        return "Weights()"


@dataclass(frozen=True, eq=False, repr=False)
class Weight(_SomeWeights):
    """One weight, by the name of its feature or, without features, of its state."""

    name: Hashable

    def _positions(self, scope: Scope) -> Ints:
        return np.array([scope.names.position(self.name, str(self))])

    def __str__(self) -> str:
        return f"Weight({self.name!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Variable(Expression):
    """A free vector of the user's own. Variables with the same name are the same."""

    name: str
    size: int = 1

    def __post_init__(self) -> None:
        count(self.size, f"the size of {self}")

    def linear(self, compilation: Compilation) -> Affine:
        return Affine.of(compilation.variable(self.name, Block(str(self), self.size)))

    def value(self, point: Point) -> Floats:
        return point.variable(self.name, self.size, str(self))[0]

    def grain(self, point: Point) -> Floats:
        return point.variable(self.name, self.size, str(self))[1]

    def __str__(self) -> str:
        return f"Variable({self.name!r}{'' if self.size == 1 else f', {self.size}'})"
