"""One source's margins as rows of a program. Each form in `forms.py` is a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

import numpy as np

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.layout import Layout
from irl_opt.language.least import Least
from irl_opt.language.sources import Sizes, Source
from irl_opt.lp.program import Block
from irl_opt.numerics.arrays import Floats, Ints, Sparse, selector


@dataclass(eq=False)
class MarginRows:
    """The rows marginⱼ − divisorⱼ·x[ownerⱼ] ≥ lowerⱼ, for the deviations of `least`."""

    title: str
    least: Least
    owners: Ints | None
    lower: Floats
    rows: Ints
    """The position of each in the program, or −1 while it has not been built."""


class MarginBlock(ABC):
    """The rows and columns that all terms about one source share, so that no row is repeated."""

    name: ClassVar[str]

    def __init__(
        self, layout: Layout, source: Source, weights: Affine, sizes: Sizes, whose: str
    ) -> None:
        """`whose` is added to titles, to tell several experts apart."""
        self.layout, self.source, self.weights = layout, source, weights
        self.sizes, self.whose = sizes, whose
        self.units = source.at_deviations(self.row_sizes())
        """The unit of each deviation's rows."""
        self._n = len(source.groups)
        self.floor = np.full(self._n, -np.inf)
        self.families: list[MarginRows] = []
        self._implied = np.full(self._n, -np.inf)
        self._ties_required = False
        self._least_columns: dict[tuple[bytes | float, ...], Ints] = {}
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Add what the form needs before any margin."""

    @abstractmethod
    def combine(self, mix: Sparse, *, ties: bool = False) -> Affine:
        """Give mix @ margins, of the deviations or the ties, as a function of the columns."""

    def row_sizes(self) -> Floats:
        """The units of the rows, in the source's own shape."""
        return self.sizes.net

    def first_rows(self, family: MarginRows) -> Ints:
        """The members of a family that are in the program from the start."""
        return np.arange(len(family.lower))

    def build_violated_rows(self, x: Floats, tolerance: float) -> None:  # noqa: B027
        """In a form that lacks rows, add those that x violates by this much at unit scale."""

    def repair(self, duals: Floats, reduced_costs: Floats) -> None:  # noqa: B027
        """Make the duals of the form's own rows exact, in place."""

    def require(self, deviations: Ints, floors: Floats) -> None:
        """Put a floor under some margins. Call this before `total`."""
        self.floor[deviations] = np.maximum(self.floor[deviations], floors)
        self._ties_required = True

    def total(self, least: Least) -> Affine:
        """Give an expression that is at most the term, and equals it when it is maximised."""
        key = least.deviations.tobytes(), least.starts.tobytes(), least.cap, np.sum(least.divisors)
        if key not in self._least_columns:
            self._least_columns[key] = self._add_least_columns(least)
        columns = self._least_columns[key]
        total = Affine.of(columns).dot(1.0)
        signed = columns[self.layout.lower[columns] < 0]
        if least.penalty > 1 and len(signed):
            block = Block("shortfall of a least margin", len(signed))
            units = self.layout.column_units[signed]
            shortfall = Affine.of(self.layout.add_columns(block, 0.0, unit=units))
            self.layout.add_rows(block, shortfall + Affine.of(signed), unit=units)
            total -= shortfall.dot(least.penalty - 1)
        return total

    def _add_least_columns(self, least: Least) -> Ints:
        # The floor becomes a bound on these columns, so that no margin needs a second row.
        at = least.deviations
        lower = np.minimum(least.minima(least.members(self.floor)), least.cap)
        self._implied[at] = np.maximum(self._implied[at], lower[least.member_of] * least.divisors)
        by_state = np.array_equal(least.groups, self.source.groups[at])
        axes = self.source.axes(at[least.starts])[:1] if by_state else ()
        block = Block(f"least margin{self.whose}", least.n_groups, axes)
        units = least.minima(least.members(self.units))
        columns = self.layout.add_columns(block, lower, least.cap, units)
        self._add_family("margin", least, columns[least.member_of], np.zeros(len(at)))
        return columns

    def finish(self) -> None:
        """Add the rows of `Optimal` that the bounds of columns do not already imply."""
        at = np.flatnonzero(self.floor > self._implied)
        self._add_family("Optimal", Least(at, self.source.groups[at]), None, self.floor[at])
        if self._ties_required and (n := self.source.n_ties):
            block = Block(f"tie{self.whose}", n, self.source.axes(np.arange(n), ties=True))
            gaps = self.combine(selector(np.arange(n), n), ties=True)
            wording = partial(_in_words, self.whose, block, None)
            units = self.source.at_deviations(self.row_sizes(), ties=True)
            self.layout.add_rows(block, gaps, 0.0, 0.0, units, claim=True, wording=wording)

    def _add_family(self, title: str, least: Least, owners: Ints | None, lower: Floats) -> None:
        family = MarginRows(title, least, owners, lower, np.full(len(lower), -1))
        self.families.append(family)
        self.build(family, self.first_rows(family))

    def build(self, family: MarginRows, members: Ints) -> None:
        """Add the rows for some members of a family to the program."""
        if not len(members):
            return
        deviations = family.least.deviations[members]
        margins = self.combine(selector(deviations, self._n))
        if family.owners is not None:
            owners = family.owners[members]
            divisors = np.broadcast_to(family.least.divisors, len(family.lower))[members]
            margins -= Affine(selector(owners, owners.max() + 1, divisors), np.zeros(len(owners)))
        block = Block(family.title + self.whose, len(members), self.source.axes(deviations))
        floors = family.lower[members]
        family.rows[members] = self.layout.add_rows(
            block,
            margins,
            floors,
            unit=self.units[deviations],
            claim=family.owners is None,
            wording=partial(_in_words, self.whose, block, floors),
        )

    def floor_duals(self, duals: Floats, reduced_costs: Floats) -> Floats:
        """How fast the minimum grows with the floor under each margin."""
        result = np.zeros(self._n)
        for family in self.families:
            price = np.where(family.rows >= 0, np.append(duals, 0.0)[family.rows], 0.0)
            if family.owners is not None:
                # A floor that became a bound has its price shared among the rows that bind.
                least = family.least
                total = np.bincount(least.member_of, price, least.n_groups)[least.member_of]
                bound = np.maximum(reduced_costs[family.owners], 0.0)
                price *= np.divide(bound, total, out=np.zeros(len(price)), where=total > 0).clip(
                    0, 1
                )
            result[family.least.deviations] += price
        return result


def _in_words(whose: str, block: Block, floors: Floats | None, i: int) -> str:
    """A row in words. Without floors it is a tie.

    As a method it would tie the layout to its block in a cycle, and keep both in memory.
    """
    state, action = block.key(i)
    relation = f"{'exactly' if floors is None else 'at least'} as good as {action!r}"
    if floors is not None and floors[i]:
        relation = f"better than {action!r} by a margin of {floors[i]:.6g}"
    expert = whose.removeprefix(" of ") or "the expert"
    return f"in state {state!r} {expert}'s choice is {relation}"


Form: TypeAlias = type[MarginBlock]
