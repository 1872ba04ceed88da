"""A small algebra: vectors that add, scale and pass through matrices.

An expression computes its own value at an answer. `compiler/rules.py` turns it into rows by
separate code, so that the one is an independent check of the other.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint, Term
from irl_opt.language.scope import Point, Scope
from irl_opt.model.labels.names import is_labelled
from irl_opt.numerics.arrays import Floats, Sparse, csr, floats, largest, row_scales, selector
from irl_opt.numerics.scale import SCALE_GAP
from irl_opt.numerics.tolerances import CONSTANT_SHARE, TOLERANCE
from irl_opt.runtime.arguments import number


class Expression(Term, ABC):
    """A number or a vector that depends on the weights and on other variables."""

    # These make NumPy and pandas defer `array * expression` to this class.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    @property
    def convex(self) -> bool:
        """Whether it may be minimised. A linear expression is both convex and concave."""
        return True

    @property
    def concave(self) -> bool:
        """Whether it may be maximised."""
        return True

    @property
    def per_weight(self) -> bool:
        """Whether it has one entry for each weight, so that the weights' names label it."""
        return False

    @abstractmethod
    def value(self, point: Point) -> Floats:
        """Compute it, as a vector."""

    @abstractmethod
    def scale_at(self, point: Point) -> Floats:
        """The size of its largest term when each variable is one unit in size."""

    def magnitude_at(self, point: Point) -> Floats:
        """The sum of its terms' absolute values, with constants counted at `CONSTANT_SHARE`.

        Errors are judged against this or against `scale_at`.
        """
        whole = np.abs(self.value(point))
        if point.varying is point:
            return whole
        return np.minimum(whole, np.abs(self.value(point.varying)) + CONSTANT_SHARE * whole)

    @abstractmethod
    def __str__(self) -> str:
        """How it reads in a declaration and in messages."""

    def sum(self) -> Expression:
        """Add up the entries of a vector.

        Returns
        -------
        Expression
            A scalar.
        """
        return Summed(self)

    def __add__(self, other: Any) -> Expression:
        parts = (self, as_expression(other))
        return Sum(tuple(x for p in parts for x in (p.parts if isinstance(p, Sum) else (p,))))

    def __radd__(self, other: Any) -> Expression:
        return self if isinstance(other, int) and other == 0 else as_expression(other) + self

    def __sub__(self, other: Any) -> Expression:
        return self + -as_expression(other)

    def __rsub__(self, other: Any) -> Expression:
        return as_expression(other) - self

    def __neg__(self) -> Expression:
        return self * -1.0

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> NoReturn:
        raise InputError(f"abs({self}) is not linear; use L1(), Box() or two bounds")

    def __mul__(self, factor: Any) -> Expression:
        return Scaled(self, Constant.of(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Expression:
        if number(divisor, "a divisor") == 0:
            raise InputError(f"{self} is divided by zero")
        return self * (1 / divisor)

    def __rmatmul__(self, matrix: Any) -> Expression:
        if is_labelled(matrix):
            return Summed(self * matrix)
        return Product(self, _matrix(matrix))

    def __matmul__(self, matrix: Any) -> Expression:
        if is_labelled(matrix):
            return Summed(self * matrix)
        if isinstance(matrix, pd.DataFrame):
            return Product(self, _matrix(matrix.T), tuple(matrix.index))
        return Product(self, _matrix(matrix.T if hasattr(matrix, "T") else np.transpose(matrix)))

    def __getitem__(self, index: Any) -> Expression:
        return Item(self, index)

    def __iter__(self) -> NoReturn:
        raise InputError(f"{self} cannot be iterated over; use .sum(), an index or a matrix")

    def __le__(self, other: Any) -> Bound:
        return Bound(self, "<=", as_expression(other))

    def __ge__(self, other: Any) -> Bound:
        return Bound(self, ">=", as_expression(other))

    def __eq__(self, other: Any) -> Bound:  # type: ignore[override]
        return Bound(self, "==", as_expression(other))

    def __lt__(self, other: Any) -> NoReturn:
        raise InputError("a linear program has no strict inequality; use <= or >= with a gap")

    __gt__ = __lt__
    __hash__ = object.__hash__


def as_expression(value: Any) -> Expression:
    """Give back an expression, or make a constant one of numbers."""
    return value if isinstance(value, Expression) else Constant.of(value)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expression):
    """A number, a vector, or numbers by weight name."""

    numbers: Floats
    labels: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, value: Any, what: str = "a constant") -> Constant:
        if isinstance(value, Expression):
            raise InputError(f"{what} must be a number: a product with {value} is not linear")
        labels = tuple(value.keys()) if is_labelled(value) else None
        numbers = floats([x for _, x in value.items()] if labels is not None else value, what)
        if numbers.ndim > 1 or not np.isfinite(numbers).all():
            raise InputError(f"{what} must be a finite number or vector, not {value!r}")
        return cls(np.atleast_1d(numbers), labels)

    def resolve(self, scope: Scope, missing: float | None = None) -> Floats:
        if self.labels is None:
            return self.numbers
        by_name = dict(zip(self.labels, self.numbers, strict=True))
        return scope.names.vector(by_name, "a mapping of weights to numbers", missing=missing)

    def for_weights(self, scope: Scope, missing: float | None, what: str) -> Floats:
        """One number for each weight."""
        numbers = self.resolve(scope, missing)
        if len(numbers) not in (1, len(scope.names)):
            raise InputError(f"{what} has {len(numbers)} values for {len(scope.names)} weights")
        return np.broadcast_to(numbers, len(scope.names))

    @property
    def brief(self) -> str:
        """Its text, shortened to one number if all its entries are equal."""
        alike = self.labels is None and (self.numbers == self.numbers[:1]).all()
        return str(Constant(self.numbers[:1]) if alike else self)

    def value(self, point: Point) -> Floats:
        return self.resolve(point.scope)

    def scale_at(self, point: Point) -> Floats:
        return np.zeros(1)

    def magnitude_at(self, point: Point) -> Floats:
        return CONSTANT_SHARE * np.abs(self.value(point))

    def __neg__(self) -> Expression:
        return Constant(-self.numbers, self.labels)

    def __str__(self) -> str:
        items = [f"{x:.10g}" for x in self.numbers[:4]]
        if self.labels is not None:
            items = [f"{label!r}: {x}" for label, x in zip(self.labels, items, strict=False)]
        text = ", ".join(items) + (", …" if len(self.numbers) > 4 else "")
        if self.labels is not None:
            return f"{{{text}}}"
        return text if len(self.numbers) == 1 else f"[{text}]"


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Expression):
    """The sum of several expressions."""

    parts: tuple[Expression, ...]

    @cached_property
    def convex(self) -> bool:
        return all(part.convex for part in self.parts)

    @cached_property
    def concave(self) -> bool:
        return all(part.concave for part in self.parts)

    @cached_property
    def per_weight(self) -> bool:
        return any(part.per_weight for part in self.parts)

    def value(self, point: Point) -> Floats:
        return np.asarray(self._stack([part.value(point) for part in self.parts]).sum(axis=0))

    def scale_at(self, point: Point) -> Floats:
        return np.asarray(self._stack([part.scale_at(point) for part in self.parts]).max(axis=0))

    def magnitude_at(self, point: Point) -> Floats:
        return np.asarray(
            self._stack([part.magnitude_at(point) for part in self.parts]).sum(axis=0)
        )

    def _stack(self, vectors: list[Floats]) -> Floats:
        sizes = sorted({len(vector) for vector in vectors} - {1})
        if len(sizes) > 1:
            raise InputError(f"{self} combines vectors of sizes {sizes[0]} and {sizes[1]}")
        return np.array(np.broadcast_arrays(*vectors))

    def leaves(self) -> Iterator[Term]:
        for part in self.parts:
            yield from part.leaves()

    def __str__(self) -> str:
        first, *rest = map(str, self.parts)
        return first + "".join(f" - {x[1:]}" if x[0] == "-" else f" + {x}" for x in rest)


@dataclass(frozen=True, eq=False, repr=False)
class Unary(Expression):
    """A linear function of one expression. The signs of its coefficients decide its curvature."""

    inner: Expression

    @cached_property
    def convex(self) -> bool:
        return self._keeps(self.inner.convex, self.inner.concave)

    @cached_property
    def concave(self) -> bool:
        return self._keeps(self.inner.concave, self.inner.convex)

    def _keeps(self, same: bool, opposite: bool) -> bool:
        """A positive coefficient keeps the inner curvature, and a negative one reverses it."""
        signs = self._signs()
        return (same or not (signs > 0).any()) and (opposite or not (signs < 0).any())

    def _signs(self) -> Floats:
        return np.ones(1)

    def leaves(self) -> Iterator[Term]:
        return self.inner.leaves()

    def _operand(self) -> str:
        return f"({self.inner})" if isinstance(self.inner, Sum | Scaled) else str(self.inner)


@dataclass(frozen=True, eq=False, repr=False)
class Scaled(Unary):
    """An expression times a constant, entry by entry."""

    factor: Constant

    @cached_property
    def per_weight(self) -> bool:
        return self.inner.per_weight

    def __post_init__(self) -> None:
        if self.factor.labels is not None and not self.per_weight:
            raise InputError(f"numbers by name multiply Weights(), and not {self.inner}")

    def _signs(self) -> Floats:
        return self.factor.numbers

    def factors(self, size: int, scope: Scope) -> Floats:
        factor = self.factor.resolve(scope, 0.0)
        if size != len(factor) and 1 not in (size, len(factor)):
            raise InputError(f"{self} multiplies vectors of sizes {len(factor)} and {size}")
        return factor

    def value(self, point: Point) -> Floats:
        inner = self.inner.value(point)
        return self.factors(len(inner), point.scope) * inner

    def scale_at(self, point: Point) -> Floats:
        return np.abs(self.factor.resolve(point.scope, 0.0)) * self.inner.scale_at(point)

    def magnitude_at(self, point: Point) -> Floats:
        return np.abs(self.factor.resolve(point.scope, 0.0)) * self.inner.magnitude_at(point)

    def __neg__(self) -> Expression:
        return Scaled(self.inner, Constant(-self.factor.numbers, self.factor.labels))

    def __str__(self) -> str:
        factor = str(self.factor)
        return {"1": "", "-1": "-"}.get(factor, f"{factor} * ") + self._operand()


class Mapped(Unary):
    """A matrix times an expression. The matrix may depend on the expression's size."""

    @abstractmethod
    def matrix(self, size: int, scope: Scope) -> Sparse: ...

    def value(self, point: Point) -> Floats:
        inner = self.inner.value(point)
        return np.asarray(self.matrix(len(inner), point.scope) @ inner)

    def scale_at(self, point: Point) -> Floats:
        size = len(self.inner.value(point))
        inner = np.broadcast_to(self.inner.scale_at(point), size)
        return row_scales(self.matrix(size, point.scope), inner)

    def magnitude_at(self, point: Point) -> Floats:
        inner = self.inner.magnitude_at(point)
        return np.asarray(abs(self.matrix(len(inner), point.scope)) @ inner)


@dataclass(frozen=True, eq=False, repr=False)
class Product(Mapped):
    """A matrix times an expression."""

    coefficients: Sparse
    labels: tuple[Any, ...] | None = None
    """The weight that each column of coefficients is for, where they came with names."""

    def _signs(self) -> Floats:
        return self.coefficients.data

    def matrix(self, size: int, scope: Scope) -> Sparse:
        matrix = self.coefficients
        if self.labels is not None:
            at = scope.names.positions(self.labels, str(self), distinct=True)
            matrix = matrix @ selector(at, len(scope.names))
        if matrix.shape[1] != size:
            raise InputError(f"in {self}, the expression has {size} entries")
        return matrix

    def __str__(self) -> str:
        return "<{}×{} matrix> @ {}".format(*self.coefficients.shape, self._operand())


@dataclass(frozen=True, eq=False, repr=False)
class Item(Mapped):
    """Some entries of an expression, picked by an index."""

    index: Any

    def matrix(self, size: int, scope: Scope) -> Sparse:
        try:
            return selector(np.arange(size)[self.index].ravel(), size)
        except (IndexError, TypeError):
            raise InputError(
                f"{self} is no position among {size}; for a weight by name, use Weight(name)"
            ) from None

    def __str__(self) -> str:
        return f"{self._operand()}[{self.index!r}]"


class Summed(Mapped):
    """The sum of an expression's entries."""

    def matrix(self, size: int, scope: Scope) -> Sparse:
        return csr(np.ones((1, size)))

    def __str__(self) -> str:
        return f"{self._operand()}.sum()"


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

    def leaves(self) -> Iterator[Term]:
        return self.excess.leaves()

    def violation(self, point: Point) -> str | None:
        excess = self.excess
        value, magnitude = excess.value(point), excess.magnitude_at(point)
        error = {"<=": value, ">=": -value, "==": np.abs(value)}[self.sense]
        allowance = TOLERANCE * excess.scale_at(point)
        # A constant that is small beside the box must still be met, to a thousandth of itself.
        if constant := largest(excess.value(point.scope.origin)):
            allowance = np.minimum(allowance, constant / SCALE_GAP)
        broken = error > np.maximum(allowance, TOLERANCE * magnitude)
        return f"{self} is off by {error[broken].max():.3g}" if broken.any() else None

    def __str__(self) -> str:
        return f"{self.left} {self.sense} {self.right}"


def _matrix(matrix: Any) -> Sparse:
    if isinstance(matrix, Expression):
        raise InputError(f"a product with {matrix} is not linear")
    array: Any = matrix if sparse.issparse(matrix) else floats(matrix, "a matrix")
    if array.ndim not in (1, 2):
        raise InputError(f"@ needs a vector or a matrix, not the shape {array.shape}")
    result = csr(array.reshape(1, -1) if array.ndim == 1 else array).copy()
    if not np.isfinite(result.data).all():
        raise InputError("a matrix in an expression holds NaN or an infinite number")
    return result
