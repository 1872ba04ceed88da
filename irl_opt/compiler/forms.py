"""The forms that margins can take in a program, and the choice among them.

sparse     V stays a variable, with (I − γP_π)V = Φ_π w. Nothing is inverted.
dense      V is substituted, which leaves the paper's matrix (P_π − P_a)(I − γP_π)⁻¹Φ.
on demand  The dense form, with each row built only once an answer violates it.
"""

from __future__ import annotations

import numpy as np

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.bundles import BUNDLES, Bundles, worth_bundling
from irl_opt.compiler.margins import Form, MarginBlock, MarginRows
from irl_opt.errors import InputError
from irl_opt.language.least import Least
from irl_opt.language.sources import Source
from irl_opt.lp.program import Block
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr
from irl_opt.numerics.tolerances import FEASIBILITY_TOL


class DenseForm(MarginBlock):
    """Each margin is a row over the weights."""

    name = "dense"
    limit = 20_000_000
    """Entries of the margin matrix. Solvers hold several copies, at about 100 bytes an entry."""

    @classmethod
    def entries(cls, source: Source) -> int:
        """The size of the largest dense matrix that must be computed."""
        if not source.n_states:
            return 0
        return max(len(source.groups) + source.n_ties, source.n_states) * len(source.names)

    @classmethod
    def fits(cls, source: Source) -> bool:
        """Whether the source is small enough for this form."""
        return cls.entries(source) <= cls.limit

    def prepare(self) -> None:
        """Refuse a source that is too large."""
        if not self.fits(source := self.source):
            raise InputError(
                f"the dense form of {source.n_states:,} states and {len(source.names):,} weights "
                f"has {self.entries(source):,} entries, past its limit of {self.limit:,}; "
                "use the sparse form, or fewer features"
            )

    def combine(self, mix: Sparse, *, ties: bool = False) -> Affine:
        """Mix the margins, with V substituted."""
        return self.weights.mapped(csr(self.source.gradient(mix, ties=ties)))


class SparseForm(DenseForm):
    """The policy's values are columns. Samples have none, so their rows stay dense."""

    name = "sparse"

    def prepare(self) -> None:
        """Add the values and the Bellman equation that ties them to the weights."""
        if (equations := self.source.equations) is None:
            return
        chain, n, layout = equations.chain, self.source.n_states, self.layout
        axes = ((chain.mdp.states, np.arange(n)),)
        units, block = self.sizes.values, Block(f"value{self.whose}", n, axes)
        self._values = layout.add_columns(block, unit=units, reach=chain.horizon, auxiliary=False)
        left = Affine.on(self._values, chain.bellman)
        reward = self.weights.mapped(chain.collected(equations.features))
        block = Block(f"Bellman equation{self.whose}", n, axes)
        self._bellman_rows = layout.add_rows(block, left - reward, 0.0, 0.0, units)

    def row_sizes(self) -> Floats:
        """A row over the values is only as accurate as they are, however much of them cancels."""
        return self.sizes.gross

    def combine(self, mix: Sparse, *, ties: bool = False) -> Affine:
        """Mix the margins D V + F w."""
        if (equations := self.source.equations) is None:
            return super().combine(mix, ties=ties)
        contrast = equations.ties if ties else equations.deviations
        result = Affine.on(self._values, mix @ contrast.successors)
        if contrast.features.nnz:
            result += self.weights.mapped(mix @ contrast.features)
        return result

    def repair(self, duals: Floats, reduced_costs: Floats) -> None:
        """Make the Bellman rows' duals exact, since an error there is multiplied by 1/(1 − γ)."""
        if (equations := self.source.equations) is not None:
            error = reduced_costs[self._values]
            duals[self._bellman_rows] += equations.chain.solve(error, transposed=True)


class OnDemandForm(DenseForm):
    """The program starts with few rows, and gains those that its answers violate."""

    name = "lazy"
    limit = 100_000_000
    """Entries of the states×weights matrix of feature values, at 16 bytes each."""

    @classmethod
    def entries(cls, source: Source) -> int:
        """The size of the largest dense matrix that must be computed."""
        return source.n_states * len(source.names)

    def prepare(self) -> None:
        """Refuse a source that is too large."""
        super().prepare()
        self._bundles: list[Bundles] = []

    def total(self, least: Least) -> Affine:
        """Replace a term over very many states by a few columns bounded by cutting planes."""
        if not worth_bundling(least, len(self.weights)):
            return super().total(least)
        self._bundles.append(bundles := Bundles(self.layout, least, self.units))
        self._cut(bundles, np.zeros(len(self.floor)), np.full(BUNDLES, np.inf))
        return bundles.total

    def first_rows(self, family: MarginRows) -> Ints:
        """One row for each column keeps the first program bounded."""
        needed = family.owners is not None and np.isinf(family.least.cap)
        return family.least.starts if needed else np.zeros(0, int)

    def build_violated_rows(self, x: Floats, tolerance: float) -> None:
        """Add the rows that x violates most."""
        margins = self.source.compiled_margins(self.weights.at(x))
        for family in self.families:
            slack = margins[family.least.deviations] - family.lower
            if family.owners is not None:
                slack -= x[family.owners] * family.least.divisors
            slack /= self.units[family.least.deviations]
            slack[family.rows >= 0] = np.inf
            worst = np.flatnonzero(slack < -tolerance)
            worst = worst[Least(worst, family.least.member_of[worst]).argmins(slack[worst])]
            most = max(2 * len(self.weights), 100)
            if len(worst) > most:
                # Neighbours have nearly the same row, so take the worst of each run of states.
                stretches = Least(worst, np.arange(len(worst)) * most // len(worst))
                worst = worst[stretches.argmins(slack[worst])]
            self.build(family, worst)
        for bundles in self._bundles:
            self._cut(bundles, margins, x[bundles.columns])

    def _cut(self, bundles: Bundles, margins: Floats, claimed: Floats) -> None:
        at, mix, constant = bundles.cuts(margins, claimed - FEASIBILITY_TOL * bundles.units)
        if len(at):
            # A cut's error counts once for each of its states, so it gets a finer unit.
            cuts = self.combine(mix) - Affine.of(bundles.columns[at])
            self.layout.add_rows(
                Block("cut", len(at)), cuts, -constant, unit=bundles.units[at] / 10
            )


FORMS: dict[str, Form] = {form.name: form for form in (SparseForm, DenseForm)}
"""Those that a user can ask for."""


def has_few_weights(source: Source) -> bool:
    """Whether substituting V leaves a much smaller program."""
    return not source.n_states or 4 * len(source.names) <= source.n_states


def choose_form(form: str, sources: tuple[Source, ...]) -> Form:
    """The form for a whole program. It does not depend on the solver, so all get the same one."""
    if form not in (names := ("auto", *FORMS)):
        raise InputError(f"form must be one of {', '.join(map(repr, names))}, not {form!r}")
    if form != "auto":
        return FORMS[form]
    verdicts = [_prefers_dense(source) for source in sources if source.n_states]
    return DenseForm if verdicts and all(verdicts) else SparseForm


def _prefers_dense(source: Source) -> bool:
    # The differences of V are tiny beside V itself near γ = 1, and where values nearly cancel.
    # A solver cannot resolve them, so V is substituted.
    if source.equations and DenseForm.entries(source) <= DenseForm.limit / 10:
        sizes = source.unit_sizes
        if source.equations.chain.nearly_singular or (sizes.net < sizes.gross).any():
            return True
    return has_few_weights(source) and DenseForm.fits(source)
