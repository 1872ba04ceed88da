"""One source's margins as rows of a program, in any form. Terms never know which.

sparse   V stays a variable, with (I − γP_π)V = Φ_π w. Nothing is inverted.
dense    V is substituted, which leaves the paper's matrix (P_π − P_a)(I − γP_π)⁻¹Φ.
lazy     The dense form, with each row built only once an answer violates it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irl_opt.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.builder.affine import Affine
from irl_opt.builder.expert import Contrast, Expert, Source
from irl_opt.builder.forms import bundle_count, check_dense_size
from irl_opt.builder.layout import Layout
from irl_opt.builder.least import Least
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


@dataclass(eq=False)
class Bundles:
    """Columns that each stand for a term's mean over a run of groups, held down by cuts."""

    least: Least
    columns: Ints
    bundle_of: Ints
    built: set[tuple[int, int]]


class MarginBlock:
    def __init__(
        self, layout: Layout, source: Source, weights: Affine, form: str, unit: float
    ) -> None:
        self.source, self.form = source, form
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
        columns = self._layout.add_columns(Block("value", n, axes), unit=self._unit)
        bellman = Affine.of(columns).mapped(expert.chain.bellman)
        reward = self._weights.mapped(expert.chain.collected(expert.features))
        block = Block("Bellman equation", n, axes)
        return columns, self._layout.add_rows(block, bellman - reward, 0.0, 0.0, self._unit)

    def _affine(self, mix: Sparse, contrast: Contrast | None = None) -> Affine:
        """mix @ margins, as a function of the program's columns."""
        source = self.source
        if not isinstance(source, Expert):
            return self._weights.mapped(csr(source.gradient(mix)))
        if self._values is None:
            return self._weights.mapped(csr(source.gradient(mix, contrast)))
        contrast = contrast or source.deviations
        result = Affine.of(self._values[0]).mapped(mix @ contrast.successors)
        if contrast.features.nnz:
            result += self._weights.mapped(mix @ contrast.features)
        return result

    def require(self, deviations: Ints, margin: float) -> None:
        """Put a floor under some margins. Call this before `total`."""
        self.floor[deviations] = np.maximum(self.floor[deviations], margin)
        self._must_tie = True

    def total(self, least: Least) -> Affine:
        """A lower bound on the term that the program can make exact."""
        if self.form == "lazy" and (n := bundle_count(least.n_groups, len(self._weights))):
            return self._add_bundles(least, n)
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
        block = Block("least margin", least.n_groups, axes)
        columns = self._layout.add_columns(block, lower, least.cap, self._unit)
        self._add_family("margin", least, columns[least.member_of], np.zeros(len(at)))
        return columns

    def _add_bundles(self, least: Least, n: int) -> Affine:
        columns = self._layout.add_columns(Block("mean least margin", n), unit=self._unit)
        bundle_of = np.arange(least.n_groups) * n // least.n_groups
        self._bundles.append(Bundles(least, columns, bundle_of, set()))
        self._cut(self._bundles[-1], np.zeros(self._n), np.full(n, np.inf))
        return Affine.of(columns).dot(np.bincount(bundle_of).astype(float))

    def finish(self) -> None:
        """Add the rows of `Optimal` that no bound stands for."""
        at = np.flatnonzero(self.floor > self._implied)
        self._add_family("Optimal", Least(at, self.source.groups[at]), None, self.floor[at])
        expert = self.source
        if self._must_tie and isinstance(expert, Expert) and len(expert.alternatives.pairs):
            every = np.arange(len(expert.alternatives.pairs))
            block = Block("tie", len(every), expert.axes(every, expert.alternatives))
            gaps = self._affine(selector(every, len(every)), expert.alternatives)
            self._layout.add_rows(block, gaps, 0.0, 0.0, self._unit, claim=True)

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
        family.rows[members] = self._layout.add_rows(
            Block(family.title, len(members), self.source.axes(deviations)),
            margins,
            family.lower[members],
            unit=self._unit,
            claim=family.owners is None,
        )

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
        least, bundle_of = bundles.least, bundles.bundle_of
        chosen = least.deviations[least.argmins(margins[least.deviations])]
        slope, intercept = least.tangent(margins[chosen])
        counts = np.bincount(bundle_of)
        entries = slope / counts[bundle_of], chosen, np.append(0, counts.cumsum())
        mix = sparse.csr_array(entries, (len(counts), self._n))
        constant = np.bincount(bundle_of, intercept) / counts
        over = claimed > mix @ margins + constant + VIOLATED * self._unit
        # A cut that the solver already holds to its own tolerance would come back for ever.
        marks = np.bincount(bundle_of, np.sqrt(chosen + 2.0) * slope)
        new = [b for b in np.flatnonzero(over).tolist() if (b, hash(marks[b])) not in bundles.built]
        if new:
            bundles.built.update((b, hash(marks[b])) for b in new)
            at = np.array(new)
            cuts = self._affine(mix[at]) - Affine.of(bundles.columns[at])
            self._layout.add_rows(Block("cut", len(at)), cuts, -constant[at], unit=self._unit / 10)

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
