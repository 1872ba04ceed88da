"""From a declaration to a linear program, and from the program's answer back."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.blocks import Blocks
from irl_opt.compiler.margins import Form
from irl_opt.compiler.rules import impose, lower
from irl_opt.errors import InputError
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Point
from irl_opt.language.terms import Optimal
from irl_opt.language.units import Units
from irl_opt.lp.program import LinearProgram
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import INTERIOR_POINT_TOL, TOLERANCE


class Compilation(Blocks):
    """A declaration's program, with what is needed to read an answer."""

    def __init__(self, problem: Declaration, form: Form, scale: Point | None = None) -> None:
        """`scale` has the units to compile in. They change only what a solver is given."""
        self.units = Units(problem)
        super().__init__(problem, form, self.units.box, scale or self.units.uniform())
        self.problem = problem
        # Floors come first, so that margin terms can take them as bounds.
        for constraint in sorted(problem.constraints, key=lambda c: not isinstance(c, Optimal)):
            impose(constraint, self)
        objective = problem.objective
        self._cost = Affine.fixed(np.zeros(1)) if objective is None else lower(objective, self)
        if len(self._cost) != 1:
            raise InputError(f"the objective {objective} has {len(self._cost)} entries; use .sum()")
        for block in self.margin_blocks.values():
            block.finish()
        if not self.layout.n_columns:
            raise InputError("the problem has no weights and no variables; give it an MDP")
        self.layout.infer_column_units()
        # A column with an outlier that the last answer left at zero gets a unit so small that the
        # outlier is of ordinary size.
        for key, (values, units) in (self.scale.variables or {}).items():
            avoided = self.variables[key][np.abs(values) < TOLERANCE * units]
            self.layout.column_units[avoided] *= self.layout.outlier_scales[avoided]

    def existing(self, expression: Expression) -> Affine:
        """Compile a linear expression over the columns that the finished program already has."""
        if not isinstance(expression, Expression) or not (expression.convex and expression.concave):
            raise InputError(f"{expression} is not a linear expression of weights or variables")
        # Evaluating it refuses a variable that the problem lacks, before columns are made for it.
        if not all(leaf.uses_weights for leaf in expression.leaves()):
            expression.value(self.decode(np.zeros(self.layout.n_columns)))
        return lower(expression, self)

    @cached_property
    def program(self) -> LinearProgram:
        """The program in the user's units. With rows on demand it has the first rows only."""
        return self.layout.take_program(self._cost, self.problem.maximizing)

    def cost_unit(self, cost: Floats) -> float:
        """The largest cost of one unit of a column."""
        return largest(cost * self.layout.column_units) or 1.0

    def scaled(self, cost_unit: float | None = None) -> LinearProgram:
        """The program with every row and column divided by its unit, as a solver gets it."""
        program, layout = self.program, self.layout
        cost_unit = cost_unit or self.cost_unit(program.cost)
        return program.scaled(layout.column_units, layout.row_units[: program.n_rows], cost_unit)

    def missing_rows(self, x: Floats, tolerance: float) -> LinearProgram | None:
        """At unit scale, rows that x violates and the program lacks. None if there are none."""
        for block in self.margin_blocks.values():
            block.build_violated_rows(x, tolerance)
        if not self.layout.has_new_rows:
            return None
        added = self.layout.take_program(self._cost, False)
        return added.scaled(self.layout.column_units, self.layout.row_units[-added.n_rows :], 1.0)

    def decode(self, x: Floats, unit: float | None = None) -> Point:
        """Read the weights and the variables from x, which is in the user's units."""
        x = np.clip(x, self.layout.lower, self.layout.upper)
        variables = {k: (x[at], self.layout.column_units[at]) for k, at in self.variables.items()}
        return self.units.point(self.weights.decode(x), variables, unit)

    def candidates(self, x: Floats, host_unit: float | None = None) -> list[Point]:
        """The answer with the solver's noise rounded away, and then as it came.

        Nothing checks a host's objective, so its answer is rounded only within its own tolerance.
        """
        point = rounded = self.decode(x, host_unit)
        if self.layout.has_outliers:
            # Even a trace of occupancy on an outlier would spoil the plan's total.
            noise = np.abs(x) < INTERIOR_POINT_TOL * self.layout.column_units
            rounded = self.decode(np.where(noise, 0.0, x), host_unit)
        units = (self.scale if host_unit is None else point).weight_units
        weights = self.units.rounded(point.weights, units)
        rounded = self.units.point(weights, rounded.variables, host_unit)
        return [replace(rounded, precision=INTERIOR_POINT_TOL), point]
