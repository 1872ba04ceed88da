"""One source's margins as rows of a program, in any form. Terms never know which.

sparse   V stays a variable, with (I − γP_π)V = Φ_π w. Nothing is inverted.
dense    V is substituted, which leaves the paper's matrix (P_π − P_a)(I − γP_π)⁻¹Φ.
lazy     The dense form, with each row built only once an answer violates it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from irl_opt.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.compiler.affine import Affine
from irl_opt.compiler.bundles import BUNDLES, Bundles, worth_bundling
from irl_opt.language.expert import Contrast, Expert
from irl_opt.compiler.forms import check_dense_size
from irl_opt.compiler.layout import Layout
from irl_opt.language.least import Least
from irl_opt.language.scope import Source
from irl_opt.lp.program import Block

VIOLATED = 1e-9
"""At unit scale. A lazy row is built when an answer misses it by more."""


@dataclass(eq=False)
class MarginRows:
    """The rows marginⱼ − x[ownerⱼ] ≥ lowerⱼ, for the deviations of `least`."""

    title: str
    least: Least
    owners: Ints | None
    lower: Floats
    rows: Ints
    """Where each stands in the program, or −1 while it has not been built."""


class MarginBlock:
    def __init__(
        self, layout: Layout, source: Source, weights: Affine, form: str, unit: float, whose: str
    ) -> None:
        """`whose` is added to titles, to tell several experts apart."""
        self.source, self.form, self._whose = source, form, whose
        self._layout, self._weights, self._unit = layout, weights, unit
        self._n = len(source.groups)
        self.floor = np.full(self._n, -np.inf)
        self._implied = np.full(self._n, -np.inf)
        self._must_tie = False
        self._least_columns: dict[tuple[bytes, bytes, float], Ints] = {}
        self._families: list[MarginRows] = []
        self._bundles: list[Bundles] = []
        self._values: tuple[Ints, Ints] | None = None
        if form == "sparse" and isinstance(source, Expert):
            self._values = self._add_values(source)
        elif isinstance(source, Expert):
            check_dense_size(source, form)

    def _add_values(self, expert: Expert) -> tuple[Ints, Ints]:
        n = expert.mdp.n_states
        axes = ((expert.mdp.states, np.arange(n)),)
        columns = self._layout.add_columns(Block(f"value{self._whose}", n, axes), unit=self._unit)
        bellman = Affine.on(columns, expert.chain.bellman)
        reward = self._weights.mapped(expert.chain.collected(expert.features))
        block = Block(f"Bellman equation{self._whose}", n, axes)
        return columns, self._layout.add_rows(block, bellman - reward, 0.0, 0.0, self._unit)

    def _affine(self, mix: Sparse, contrast: Contrast | None = None) -> Affine:
        """mix @ margins, as a function of the program's columns."""
        source = self.source
        if not isinstance(source, Expert):
            return self._weights.mapped(csr(source.gradient(mix)))
        if self._values is None:
            return self._weights.mapped(csr(source.gradient(mix, contrast)))
        contrast = contrast or source.deviations
        result = Affine.on(self._values[0], mix @ contrast.successors)
        if contrast.features.nnz:
            result += self._weights.mapped(mix @ contrast.features)
        return result

    def require(self, deviations: Ints, margin: float) -> None:
        """Put a floor under some margins. Call this before `total`."""
        self.floor[deviations] = np.maximum(self.floor[deviations], margin)
        self._must_tie = True

    def total(self, least: Least) -> Affine:
        """A lower bound on the term that the program can make exact."""
        if self.form == "lazy" and worth_bundling(least, len(self._weights)):
            return self._add_bundles(least)
        key = least.deviations.tobytes(), least.starts.tobytes(), least.cap
        if key not in self._least_columns:
            self._least_columns[key] = self._add_least_columns(least)
        columns = self._least_columns[key]
        total = Affine.of(columns).dot(1.0)
        signed = columns[self._layout.lower[columns] < 0]
        if least.penalty > 1 and len(signed):
            block = Block("shortfall of a least margin", len(signed))
            shortfall = Affine.of(self._layout.add_columns(block, 0.0, unit=self._unit))
            self._layout.add_rows(block, shortfall + Affine.of(signed), unit=self._unit)
            total -= shortfall.dot(least.penalty - 1)
        return total

    def _add_least_columns(self, least: Least) -> Ints:
        # The floor becomes a bound on these columns, so that no margin needs a second row.
        at = least.deviations
        lower = np.minimum(least.minima(self.floor[at]), least.cap)
        self._implied[at] = np.maximum(self._implied[at], lower[least.member_of])
        by_state = np.array_equal(least.groups, self.source.groups[at])
        axes = self.source.axes(at[least.starts])[:1] if by_state else ()
        block = Block(f"least margin{self._whose}", least.n_groups, axes)
        columns = self._layout.add_columns(block, lower, least.cap, self._unit)
        self._add_family("margin", least, columns[least.member_of], np.zeros(len(at)))
        return columns

    def _add_bundles(self, least: Least) -> Affine:
        columns = self._layout.add_columns(Block("mean least margin", BUNDLES), unit=self._unit)
        self._bundles.append(bundles := Bundles(least, columns))
        self._cut(bundles, np.zeros(self._n), np.full(BUNDLES, np.inf))
        return bundles.total

    def finish(self) -> None:
        """Add the rows of `Optimal` that no bound stands for."""
        at = np.flatnonzero(self.floor > self._implied)
        self._add_family("Optimal", Least(at, self.source.groups[at]), None, self.floor[at])
        expert = self.source
        if self._must_tie and isinstance(expert, Expert) and len(expert.alternatives.pairs):
            every = np.arange(len(expert.alternatives.pairs))
            block = Block(f"tie{self._whose}", len(every), expert.axes(every, expert.alternatives))
            gaps = self._affine(selector(every, len(every)), expert.alternatives)
            wording = partial(self._demand, block, None)
            self._layout.add_rows(block, gaps, 0.0, 0.0, self._unit, claim=True, wording=wording)

    def _add_family(self, title: str, least: Least, owners: Ints | None, lower: Floats) -> None:
        family = MarginRows(title, least, owners, lower, np.full(len(lower), -1))
        self._families.append(family)
        if self.form != "lazy":
            self._build(family, np.arange(len(lower)))
        elif owners is not None and np.isinf(least.cap):
            # One row for each column keeps the first program bounded.
            self._build(family, least.starts)

    def _build(self, family: MarginRows, members: Ints) -> None:
        if not len(members):
            return
        deviations = family.least.deviations[members]
        margins = self._affine(selector(deviations, self._n))
        if family.owners is not None:
            margins -= Affine.of(family.owners[members])
        block = Block(family.title + self._whose, len(members), self.source.axes(deviations))
        floors = family.lower[members]
        family.rows[members] = self._layout.add_rows(
            block,
            margins,
            floors,
            unit=self._unit,
            claim=family.owners is None,
            wording=partial(self._demand, block, floors),
        )

    def _demand(self, block: Block, floors: Floats | None, i: int) -> str:
        """A row in words. Without floors it is a tie."""
        state, action = block.key(i)
        relation = f"{'exactly' if floors is None else 'at least'} as good as {action!r}"
        if floors is not None and floors[i]:
            relation = f"better than {action!r} by a margin of {floors[i]:.6g}"
        expert = self._whose.removeprefix(" of ") or "the expert"
        return f"in state {state!r} {expert}'s choice is {relation}"

    def refine(self, x: Floats) -> None:
        """Build the lazy rows that x violates most."""
        margins = self.source.margins(self._weights.at(x))
        for family in self._families:
            slack = margins[family.least.deviations] - family.lower
            if family.owners is not None:
                slack -= x[family.owners]
            slack[family.rows >= 0] = np.inf
            worst = family.least.argmins(slack)
            worst = worst[slack[worst] < -VIOLATED * self._unit]
            most = max(2 * len(self._weights), 100)
            if len(worst) > most:
                # Neighbours have nearly the same row, so take the worst of each stretch.
                stretches = Least(worst, np.arange(len(worst)) * most // len(worst))
                worst = worst[stretches.argmins(slack[worst])]
            self._build(family, worst)
        for bundles in self._bundles:
            self._cut(bundles, margins, x[bundles.columns])

    def _cut(self, bundles: Bundles, margins: Floats, claimed: Floats) -> None:
        columns, mix, constant = bundles.cuts(margins, claimed - VIOLATED * self._unit)
        if len(columns):
            # A cut's error counts once for each of its states, so it gets a finer unit.
            cuts = self._affine(mix) - Affine.of(columns)
            self._layout.add_rows(Block("cut", len(columns)), cuts, -constant, unit=self._unit / 10)

    def repair(self, duals: Floats, reduced_costs: Floats) -> None:
        """Make the Bellman rows' duals exact, since an error there is multiplied by 1/(1 − γ)."""
        if self._values is not None and isinstance(self.source, Expert):
            columns, rows = self._values
            duals[rows] += self.source.chain.solve(reduced_costs[columns], transposed=True)

    def floor_duals(self, duals: Floats, reduced_costs: Floats) -> Floats:
        """How fast the minimum grows with the floor under each margin."""
        result = np.zeros(self._n)
        for family in self._families:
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
