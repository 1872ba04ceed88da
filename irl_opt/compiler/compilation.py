"""From a declaration to a linear program, and from the program's answer back."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from irl_opt.arrays import Floats, Ints, largest
from irl_opt.compiler.affine import Affine
from irl_opt.language.expressions import Bound
from irl_opt.language.expressions import Expression
from irl_opt.compiler.layout import INFER, Layout
from irl_opt.compiler.margins import MarginBlock
from irl_opt.language.scope import TOLERANCE, Point, Source
from irl_opt.language.terms import L1, Optimal
from irl_opt.language.units import box_of, natural_units
from irl_opt.compiler.weights import WeightColumns
from irl_opt.errors import InputError
from irl_opt.lp.program import Block, LinearProgram

if TYPE_CHECKING:
    from irl_opt.problem import Problem


class Compilation:
    """Hands out the blocks that terms share, and keeps what is needed to read an answer."""

    def __init__(self, problem: Problem, form: str, unit: float | None = None) -> None:
        self.problem, self.scope, self.form = problem, problem.scope, form
        self.unit = unit or natural_units(problem)[0]
        self.layout = Layout()
        self.side_rows: dict[Bound, Ints] = {}
        self.margin_blocks: dict[Source, MarginBlock] = {}
        self.variables: dict[Hashable, Ints] = {}
        self.repairs: list[Callable[[Floats, Floats], None]] = []
        """Each makes some duals exact, in place, given all duals and the reduced costs."""

        box = box_of(problem)
        centers = (x.centers(self.scope) for x in problem.leaves() if isinstance(x, L1))
        units = self._weight_units(self.unit, box)
        self.weights = WeightColumns(self.layout, self.scope.names, box, units, next(centers, None))

        # Floors come first, so that margin terms can take them as bounds.
        for constraint in sorted(problem.constraints, key=lambda c: not isinstance(c, Optimal)):
            constraint.impose(self)
        self._cost = self.cost(problem.objective)
        for block in self.margin_blocks.values():
            block.finish()
        if not self.layout.n_columns:
            raise InputError("the problem has no weights and no variables; give it an MDP")
        self.layout.infer_column_units()
        self._handed_over = len(self.layout.rows)

    def _weight_units(self, unit: float, box: Floats) -> Floats:
        return np.minimum(unit / self.scope.sizes, box)

    def margins(self, source: Source) -> MarginBlock:
        """The block of one source's margins."""
        if source not in self.margin_blocks:
            weights = self.weights.affine[self.scope.order(source)]
            sources = self.scope.sources
            whose = f" of expert {sources.index(source) + 1}" if len(sources) > 1 else ""
            self.margin_blocks[source] = MarginBlock(
                self.layout, source, weights, self.form, self.unit, whose
            )
            self.repairs.append(self.margin_blocks[source].repair)
        return self.margin_blocks[source]

    def variable(
        self, key: Hashable, block: Block, lower: float = -np.inf, unit: Floats | float = INFER
    ) -> Ints:
        """The columns of a variable that `Point.variable` will give back."""
        if key not in self.variables:
            self.variables[key] = self.layout.add_columns(block, lower, unit=unit)
        if (size := len(self.variables[key])) != block.size:
            raise InputError(f"{block.title} is also declared with the size {size}")
        return self.variables[key]

    def cost(self, objective: Expression | None) -> Affine:
        if objective is None:
            return Affine.fixed(np.zeros(1))
        cost = objective.linear(self)
        if len(cost) != 1:
            raise InputError(f"the objective {objective} has {len(cost)} entries; use .sum()")
        return cost

    def existing(self, expression: Expression) -> Affine:
        """A linear expression, compiled after the program, over columns that it already has."""
        if not isinstance(expression, Expression) or not (expression.convex and expression.concave):
            raise InputError(f"{expression} is not a linear expression of weights or variables")
        # Evaluating it refuses a variable that the problem lacks, before columns are made for it.
        for leaf in expression.leaves():
            if not leaf.uses_weights:
                leaf.value(self.decode(np.zeros(self.layout.n_columns)))
        return expression.linear(self)

    @cached_property
    def program(self) -> LinearProgram:
        """In the user's units. In the lazy form it has the first rows only."""
        return self.layout.program(self._cost, self.problem.maximizing)

    def cost_unit(self, cost: Floats) -> float:
        return largest(cost * self.layout.column_units) or 1.0

    def scaled(self, cost_unit: float | None = None) -> LinearProgram:
        """At unit scale, for a solver."""
        program, layout = self.program, self.layout
        cost_unit = cost_unit or self.cost_unit(program.cost)
        return program.scaled(layout.column_units, layout.row_units(), cost_unit)

    def refine(self, x: Floats) -> LinearProgram | None:
        """The rows, at unit scale, that the lazy form needs next. None if x meets them all."""
        if self.form != "lazy":
            return None
        for block in self.margin_blocks.values():
            block.refine(x)
        first, self._handed_over = self._handed_over, len(self.layout.rows)
        if first == self._handed_over:
            return None
        added = self.layout.program(self._cost, False, first)
        return added.scaled(self.layout.column_units, self.layout.row_units(first), 1.0)

    def decode(self, x: Floats, unit: float | None = None) -> Point:
        """What x, in the user's units, says of the weights and variables."""
        x = np.clip(x, self.layout.lower, self.layout.upper)
        variables = {k: (x[at], self.layout.column_units[at]) for k, at in self.variables.items()}
        unit = unit or self.unit
        weights, units = self.weights.decode(x), self._weight_units(unit, self.weights.box)
        if largest(weights / units) <= TOLERANCE:
            weights = np.zeros(len(weights))
        return Point(self.scope, weights, unit, units, variables)
