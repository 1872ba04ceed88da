"""What a constraint is, and the kind that a comparison of two expressions makes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from irl_opt.arrays import largest
from irl_opt.language.scope import TOLERANCE, Point
from irl_opt.errors import InputError
from irl_opt.lp.program import Block

if TYPE_CHECKING:
    from irl_opt.compiler.compilation import Compilation
    from irl_opt.language.expressions import Expression


class Constraint(ABC):
    """Something that an answer must satisfy."""

    uses_weights = True
    fixed_unit: float | None = None

    def leaves(self) -> Iterator[Expression | Constraint]:
        yield self

    @abstractmethod
    def impose(self, compilation: Compilation) -> None:
        """Make the program enforce it."""

    @abstractmethod
    def violation(self, point: Point) -> str | None:
        """How an answer breaks it, or None."""

    def __bool__(self) -> NoReturn:
        raise InputError(
            f"{self} is a constraint and has no truth value; write a <= x <= b as two constraints"
        )

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Constraint):
    """left <= right, left >= right or left == right, entry by entry."""

    left: Expression
    sense: str
    right: Expression

    def __post_init__(self) -> None:
        excess = self.excess
        if (self.sense != ">=" and not excess.convex) or (
            self.sense != "<=" and not excess.concave
        ):
            raise InputError(
                f"{self} is no linear constraint: margins can be bounded only from below, "
                "and L1 only from above"
            )

    @cached_property
    def excess(self) -> Expression:
        return self.left - self.right

    def leaves(self) -> Iterator[Expression | Constraint]:
        return self.excess.leaves()

    def impose(self, compilation: Compilation) -> None:
        excess = self.excess.linear(compilation)
        names = compilation.scope.names
        axes = ((names, np.arange(len(names))),) if self.excess.per_weight else ()
        compilation.side_rows[self] = compilation.layout.add_rows(
            Block(str(self), len(excess), axes),
            excess,
            -np.inf if self.sense == "<=" else 0.0,
            np.inf if self.sense == ">=" else 0.0,
            claim=True,
        )

    def violation(self, point: Point) -> str | None:
        excess = self.excess
        value, bulk = excess.value(point), excess.bulk(point)
        error = {"<=": value, ">=": -value, "==": np.abs(value)}[self.sense]
        allowance = TOLERANCE * excess.grain(point)
        # A constant that is small beside the box is still honoured, to a thousandth.
        if constant := largest(excess.value(point.scope.origin)):
            allowance = np.minimum(allowance, 1e-3 * constant)
        broken = error > np.maximum(allowance, TOLERANCE * bulk)
        return f"{self} is off by {error[broken].max():.3g}" if broken.any() else None

    def __str__(self) -> str:
        return f"{self.left} {self.sense} {self.right}"
