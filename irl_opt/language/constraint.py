"""What a declaration is made of: expressions and constraints, whose leaves are terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TypeAlias

from irl_opt.errors import InputError
from irl_opt.language.scope import Point


class Term:
    """What expressions and constraints have in common."""

    uses_weights = False
    fixed_unit: float | None = None
    """The unit of reward, where the term itself sets it, as a likelihood does."""

    def leaves(self) -> Iterator[Term]:
        """The simplest terms that it is made of."""
        yield self

    def violation(self, point: Point) -> str | None:
        """A message that says how an answer violates this term, or None."""
        return None

    def __repr__(self) -> str:
        return str(self)


class Constraint(Term, ABC):
    """Something that an answer must satisfy."""

    uses_weights = True

    @abstractmethod
    def violation(self, point: Point) -> str | None:
        """A message that says how an answer violates it, or None."""

    def __bool__(self) -> NoReturn:
        raise InputError(
            f"{self} is a constraint and has no truth value; write a <= x <= b as two constraints"
        )


ConstraintsLike: TypeAlias = Constraint | Iterable[Any] | None
"""One constraint, or lists of them."""


def as_constraints(given: ConstraintsLike) -> list[Constraint]:
    """A flat list, from a constraint or from lists of them."""
    if isinstance(given, Constraint):
        return [given]
    if given is None:
        return []
    if isinstance(given, Term | str) or not isinstance(given, Iterable):
        raise InputError(
            f"{given!r} is no constraint; use Optimal(), Box(1) or a comparison such as L1() <= 1"
        )
    return [constraint for item in given for constraint in as_constraints(item)]
