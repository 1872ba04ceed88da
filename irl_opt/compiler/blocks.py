"""The columns and rows that several terms of one program share."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from irl_opt.compiler.closed import form_for
from irl_opt.compiler.layout import INFER, Layout
from irl_opt.compiler.margins import Form, MarginBlock
from irl_opt.compiler.weights import WeightColumns
from irl_opt.errors import InputError
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Bound
from irl_opt.language.scope import Point
from irl_opt.language.sources import Source
from irl_opt.language.terms import L1
from irl_opt.lp.program import Block
from irl_opt.numerics.arrays import Floats, Ints


class Blocks:
    """Makes each shared block the first time that a rule asks for it."""

    def __init__(self, problem: Declaration, form: Form, box: Floats, scale: Point) -> None:
        """Start a program. `scale` gives the weights' units, and a guess at their sizes."""
        self.scope, self.form, self.scale = problem.scope, form, scale
        self.layout = Layout()
        self.side_rows: dict[Bound, Ints] = {}
        self.margin_blocks: dict[Source, MarginBlock] = {}
        self.variables: dict[Hashable, Ints] = {}
        self.repairs: list[Callable[[Floats, Floats], None]] = []
        """Functions of (duals, reduced costs), each of which corrects some duals in place."""

        centers = (x.centers(self.scope) for x in problem.leaves() if isinstance(x, L1))
        units = scale.weight_units
        self.weights = WeightColumns(self.layout, self.scope.names, box, units, next(centers, None))

    def margins(self, source: Source) -> MarginBlock:
        """The block of one source's margins."""
        if source not in self.margin_blocks:
            weights = self.weights.affine[self.scope.order(source)]
            names = self.scope.source_names
            whose = f" of expert {names[source]!r}" if names else ""
            sizes = self.scale.sizes(source)
            form = form_for(source, self.form)
            self.margin_blocks[source] = form(self.layout, source, weights, sizes, whose)
            self.repairs.append(self.margin_blocks[source].repair)
        return self.margin_blocks[source]

    def variable(
        self,
        key: Hashable,
        block: Block,
        lower: float = -np.inf,
        unit: Floats | float = INFER,
        upper: Floats | float = np.inf,
    ) -> Ints:
        """The columns of a variable that `Point.variable` will give back."""
        if key not in self.variables:
            self.variables[key] = self.layout.add_columns(
                block, lower, upper, unit=unit, auxiliary=lower == -np.inf
            )
        if (size := len(self.variables[key])) != block.size:
            raise InputError(f"{block.title} is also declared with the size {size}")
        return self.variables[key]
