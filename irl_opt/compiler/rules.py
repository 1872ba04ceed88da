"""How each term becomes columns and rows: one rule for each type of term.

`lower` turns an expression into an affine function of the program's columns. A concave expression
becomes a bound on itself from below, and a convex one a bound from above, which an optimum makes
exact. `impose` makes the program enforce a constraint.
"""

from __future__ import annotations

from functools import partial, singledispatch

import numpy as np
from scipy import sparse

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.blocks import Blocks
from irl_opt.compiler.layout import Layout
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expert import Expert
from irl_opt.language.expressions import Bound, Constant, Expression, Mapped, Scaled, Sum
from irl_opt.language.loss import KNOTS, LocalLoss
from irl_opt.language.occupancy import Occupancy, Total
from irl_opt.language.terms import L1, Box, MarginTerm, Optimal
from irl_opt.language.variables import SomeWeights, Variable
from irl_opt.lp.program import Block
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan, within_reach
from irl_opt.numerics.arrays import Floats, Ints, csr, entry_rows, selector
from irl_opt.numerics.scale import SCALE_GAP


@singledispatch
def lower(expression: Expression, blocks: Blocks) -> Affine:
    """The expression as an affine function of the program's columns."""
    raise NotImplementedError(f"compiler/rules.py has no rule for {type(expression).__name__}")


@singledispatch
def impose(constraint: Constraint, blocks: Blocks) -> None:
    """Make the program enforce the constraint."""
    raise NotImplementedError(f"compiler/rules.py has no rule for {type(constraint).__name__}")


# The algebra.


@lower.register
def _constant(constant: Constant, blocks: Blocks) -> Affine:
    return Affine.fixed(constant.resolve(blocks.scope))


@lower.register
def _sum(total: Sum, blocks: Blocks) -> Affine:
    first, *rest = (lower(part, blocks) for part in total.parts)
    return sum(rest, first)


@lower.register
def _scaled(scaled: Scaled, blocks: Blocks) -> Affine:
    inner = lower(scaled.inner, blocks)
    factors = scaled.factors(len(inner), blocks.scope)
    if len(factors) == 1:
        return inner * float(factors[0])
    return inner.mapped(selector(np.arange(len(factors)) % len(inner), len(inner), factors))


@lower.register
def _mapped(mapped: Mapped, blocks: Blocks) -> Affine:
    inner = lower(mapped.inner, blocks)
    return inner.mapped(mapped.matrix(len(inner), blocks.scope))


@lower.register
def _weights(weights: SomeWeights, blocks: Blocks) -> Affine:
    return blocks.weights.affine[weights.positions(blocks.scope)]


@lower.register
def _variable(variable: Variable, blocks: Blocks) -> Affine:
    return Affine.of(blocks.variable(variable.name, Block(str(variable), variable.size)))


@impose.register
def _bound(bound: Bound, blocks: Blocks) -> None:
    excess, names = lower(bound.excess, blocks), blocks.scope.names
    axes = ((names, np.arange(len(names))),) if bound.excess.per_weight else ()
    blocks.side_rows[bound] = blocks.layout.add_rows(
        Block(str(bound), len(excess), axes),
        excess,
        -np.inf if bound.sense == "<=" else 0.0,
        np.inf if bound.sense == ">=" else 0.0,
        claim=True,
    )


# Ng and Russell's terms.


@impose.register
def _optimal(optimal: Optimal, blocks: Blocks) -> None:
    source, deviations, floors = optimal.floors(blocks.scope)
    if isinstance(source, Expert) and blocks.scale.variables is not None:
        # This is a correction to an answer. The rewards may form so thin a set that it has no exact
        # point nearby, so a margin that the check accepts need not rise.
        accepted = source.at_deviations(blocks.scale.judgement(source).tolerances)[deviations] / 2
        margins = blocks.scale.margins(source)[deviations]
        floors = np.where(floors == 0, margins.clip(-accepted, 0.0), floors)
    blocks.margins(source).require(deviations, floors)


@impose.register
def _box(box: Box, blocks: Blocks) -> None:
    """The box is a bound on the weights' columns, which were made with it."""


@lower.register
def _margin(term: MarginTerm, blocks: Blocks) -> Affine:
    source, least = term.least(blocks.scope)
    return blocks.margins(source).total(least)


@lower.register
def _l1(norm: L1, blocks: Blocks) -> Affine:
    return blocks.weights.distance(norm.centers(blocks.scope)).dot(norm.scales(blocks.scope))


# The forward problem.


@lower.register
def _occupancy(occupancy: Occupancy, blocks: Blocks) -> Affine:
    """A column for each allowed pair, and a flow row for each state that is not terminal."""
    mdp, pairs = occupancy.mdp, np.flatnonzero(occupancy.mdp.allowed)
    known = mdp in blocks.variables
    axes = tuple(zip((mdp.states, mdp.actions), np.nonzero(mdp.allowed), strict=True))
    # The sum of the columns at unit scale. Interior-point solvers mistake a much larger sum for
    # unboundedness, and under a much smaller one a large MDP's columns are below their tolerance.
    total = min(max(mdp.n_states / 100, 1), 100)
    unit = max(mdp.criterion.one_visit, occupancy.expected_steps / total)
    visitable = mdp.criterion.visitable(mdp.matrix, mdp.start)
    upper = np.where(visitable[pairs // mdp.n_actions], np.inf, 0.0)
    columns = blocks.variable(mdp, Block("occupancy", len(pairs), axes), 0.0, unit, upper)
    x = Affine.of(columns).mapped(csr(selector(pairs, mdp.allowed.size).T))
    if known:
        return x
    # The errors of all these rows add up in the objective, so each gets a finer unit.
    row_unit = np.sum(~mdp.terminal) ** -0.5 * min(unit, 1.0)
    rows = np.zeros(0, int)
    for name, states, matrix, right in mdp.criterion.flow(mdp, mdp.matrix, mdp.start):
        block = Block(name, len(right), () if states is None else ((mdp.states, states),))
        added = blocks.layout.add_rows(block, x.mapped(matrix), right, right, row_unit)
        rows = np.append(rows, added)
    blocks.repairs.append(partial(_repair_flow_duals, mdp, blocks.layout, rows, columns, row_unit))
    return x


def _repair_flow_duals(
    mdp: MDP,
    layout: Layout,
    rows: Ints,
    columns: Ints,
    row_unit: float,
    duals: Floats,
    reduced_costs: Floats,
) -> None:
    """The best duals of the flow rows are the values of a plan, which makes the bound exact."""
    reward = np.zeros(mdp.shape)
    reward[mdp.allowed] = -reduced_costs[columns] / layout.column_units[columns]
    best = np.where(mdp.allowed, reward, -np.inf).argmax(axis=1)
    try:
        found = plan(mdp, within_reach(mdp, reward), initial=best)
    except (InputError, SolverError):
        return  # Rough duals can make a cycle pay. They are then judged as they are.
    duals[rows] -= row_unit * mdp.criterion.flow_duals(mdp, found.values, found.gain)


@lower.register
def _total(total: Total, blocks: Blocks) -> Affine:
    result = lower(total.occupancy, blocks).mapped(total.matrix) + Affine.fixed(total.constant)
    shares = total.sizes[entry_rows(result.matrix)] / np.abs(result.matrix.data)
    outlying = shares < 1 / SCALE_GAP
    np.minimum.at(blocks.layout.outlier_scales, result.matrix.indices[outlying], shares[outlying])
    return result


# The steps of a fit.


@lower.register
def _local_loss(loss: LocalLoss, blocks: Blocks) -> Affine:
    """A chord is a bounded column whose cost is its slope, and each axis has one row."""
    layout, weights = blocks.layout, blocks.weights.affine
    lengths = np.outer(loss.reach, np.tile(np.diff(KNOTS), 2))
    slopes = np.outer(loss.curvature * loss.reach, np.tile(KNOTS[1:] + KNOTS[:-1], 2) / 2)
    n_axes, each = lengths.shape
    chords = layout.add_columns(Block("chord", lengths.size), 0.0, lengths.ravel(), 1.0)
    signs = np.tile(np.repeat([-1.0, 1.0], each // 2), n_axes)
    width = layout.n_columns
    along = sparse.csr_array((signs, chords, each * np.arange(n_axes + 1)), (n_axes, width))
    moved = weights.mapped(loss.axes) + Affine(along, -np.asarray(loss.axes @ loss.center))
    layout.add_rows(Block("move along an axis", n_axes), moved, 0.0, 0.0)
    level = np.array([loss.level - loss.slope @ loss.center])
    rise = sparse.csr_array((slopes.ravel(), chords, np.array([0, lengths.size])), (1, width))
    return weights.dot(loss.slope) + Affine(rise, level)
