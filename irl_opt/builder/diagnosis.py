"""Why a problem has no answer, in the user's words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from irl_opt.arrays import Floats, largest
from irl_opt.builder.compilation import Compilation
from irl_opt.builder.expert import Expert
from irl_opt.builder.forms import choose_form
from irl_opt.builder.occupancy import Occupancy
from irl_opt.builder.scope import TOLERANCE
from irl_opt.builder.terms import Box
from irl_opt.builder.units import natural_units
from irl_opt.errors import InfeasibleError, UnboundedError
from irl_opt.lp.proofs import conflict, improving_ray
from irl_opt.lp.session import Deadline

if TYPE_CHECKING:
    from irl_opt.builder.problem import Problem

SHOWN = 8


def diagnose(problem: Problem, deadline: Deadline) -> None:
    """Raise InfeasibleError or UnboundedError where there is a proof, and return otherwise."""
    form = choose_form("auto", problem.scope.sources)
    experts = [source for source in problem.scope.sources if isinstance(source, Expert)]
    mdps = [x.mdp for x in (*experts, *problem.leaves()) if isinstance(x, Expert | Occupancy)]
    local = form == "sparse" and not any(mdp.entangled for mdp in mdps)
    # Without the objective each decision has a row of its own, and so a price of its own.
    constraints = problem.aiming(None)
    units = natural_units(constraints)
    for unit in dict.fromkeys([units[0], units[-1]]) if problem.constraints else ():
        compilation = Compilation(constraints, form, unit)
        program = compilation.scaled()
        prices = conflict(program, compilation.layout.claims(), deadline, local=local)
        if prices is not None:
            items = _describe(compilation, prices, program.reduced_costs(prices))
            more = [f"and {len(items) - SHOWN:,} more"] if len(items) > SHOWN else []
            lines = "".join(f"\n  - {item}" for item in [*items[:SHOWN], *more])
            raise InfeasibleError(f"these constraints cannot hold together:{lines}", tuple(items))

    compilation = Compilation(problem, form)
    if np.isfinite(compilation.weights.box).all() and not compilation.variables:
        return
    ray = improving_ray(compilation.scaled(), deadline, local=local)
    if ray is not None:
        weights = compilation.weights.affine
        moving = largest(weights.at(ray) - weights.constant) > TOLERANCE
        advice = "add Box(r_max), or bound L1()" if moving else "bound the variables"
        raise UnboundedError(f"{problem.objective} improves without limit; {advice}")


def _describe(compilation: Compilation, prices: Floats, reduced_costs: Floats) -> list[str]:
    side, decisions = [], []
    first = 0
    for rows in compilation.layout.rows:
        block = rows.block
        for i in np.flatnonzero(prices[first : first + block.size]).tolist() if rows.claim else ():
            if block.title not in ("Optimal", "tie"):
                side.append(block.label(i))
                continue
            state, action = block.key(i)
            floor = rows.lower[i] + rows.affine.constant[i]
            relation = f"better than {action!r} by a margin of {floor:.6g}"
            if abs(floor) < 1e-12 * compilation.unit:
                relation = (
                    f"{'exactly' if block.title == 'tie' else 'at least'} as good as {action!r}"
                )
            decisions.append(f"in state {state!r} the expert's choice is {relation}")
        first += block.size
    boxed = np.abs(compilation.weights.box_duals(reduced_costs)) > 1e-9
    scope = compilation.scope
    boxes = [
        str(box)
        for box in compilation.problem.constraints
        if isinstance(box, Box) and (boxed & (box.limits(scope) == compilation.weights.box)).any()
    ]
    return [*side, *boxes, *decisions]
