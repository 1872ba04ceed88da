"""The unknowns that a declaration can name: weights, and variables of the user's own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point, Scope
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.runtime.arguments import count


class SomeWeights(Expression):
    """A vector of some of the weights."""

    uses_weights = True

    @abstractmethod
    def positions(self, scope: Scope) -> Ints:
        """Give the position of each among all weights."""

    def value(self, point: Point) -> Floats:
        return point.weights[self.positions(point.scope)]

    def scale_at(self, point: Point) -> Floats:
        return point.weight_units[self.positions(point.scope)]


class Weights(SomeWeights):
    """The vector of all weights, in the order of the features.

    It can be scaled, summed, multiplied by a matrix and bounded, as in ``Weights() <= 0``.
    """

    per_weight = True

    def positions(self, scope: Scope) -> Ints:
        return np.arange(len(scope.names))

    def __str__(self) -> str:
        return "Weights()"


@dataclass(frozen=True, eq=False, repr=False)
class Weight(SomeWeights):
    """One weight, to use in an objective or a constraint such as ``Weight("wear") <= 0``.

    Parameters
    ----------
    name : hashable
        The name of its feature or, without features, of its state. An unknown name is refused when
        the term joins a problem.
    """

    name: Hashable

    def positions(self, scope: Scope) -> Ints:
        return np.array([scope.names.position(self.name, str(self))])

    def __str__(self) -> str:
        return f"Weight({self.name!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Variable(Expression):
    """An unknown of the user's own, with no bounds but those that are declared.

    Parameters
    ----------
    name : str
        Variables with the same name are the same.
    size : int, optional
        The length of the vector.

    Raises
    ------
    InputError
        If the size is not a positive whole number.
    """

    name: str
    size: int = 1

    def __post_init__(self) -> None:
        count(self.size, f"the size of {self}")

    def value(self, point: Point) -> Floats:
        return point.variable(self.name, self.size, str(self))[0]

    def scale_at(self, point: Point) -> Floats:
        return point.variable(self.name, self.size, str(self))[1]

    def __str__(self) -> str:
        return f"Variable({self.name!r}{'' if self.size == 1 else f', {self.size}'})"
