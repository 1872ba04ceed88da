"""Why a problem has no answer, in the user's words."""

from __future__ import annotations

import numpy as np

from irl_opt.compiler.compilation import Compilation
from irl_opt.compiler.forms import SparseForm, choose_form
from irl_opt.compiler.margins import Form
from irl_opt.errors import InfeasibleError, UnboundedError
from irl_opt.language.declaration import Declaration
from irl_opt.language.terms import Box
from irl_opt.language.units import Units
from irl_opt.lp.proofs import conflict, improving_ray
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import TOLERANCE

SHOWN = 8
SEARCH_UP_TO = 1000
"""Up to this many states, we look for a shorter conflict than the first."""
MOST_CONSTRAINTS_TRIED = 20
"""That search leaves out each of this many constraints in turn."""


def raise_if_unsolvable(problem: Declaration) -> None:
    """Raise InfeasibleError or UnboundedError where there is a proof, and return otherwise."""
    form = choose_form("auto", problem.scope.sources)
    local = form is SparseForm and not any(mdp.fills_in for mdp in problem.models)
    if items := _small_conflict(problem, form, local):
        more = [f"and {len(items) - SHOWN:,} more"] if len(items) > SHOWN else []
        lines = "".join(f"\n  - {item}" for item in [*items[:SHOWN], *more])
        raise InfeasibleError(f"these constraints cannot hold together:{lines}", tuple(items))

    compilation = Compilation(problem, form)
    if np.isfinite(compilation.weights.box).all() and not compilation.variables:
        return
    ray = improving_ray(compilation.scaled(), local=local)
    if ray is not None:
        weights = compilation.weights.affine
        moving = largest(weights.at(ray) - weights.constant) > TOLERANCE
        advice = "add Box(r_max), or bound L1()" if moving else "bound the variables"
        if not moving and (state := _state_on_cycle(compilation, ray)):
            advice = f"with discount=1 a plan can go round a cycle through state {state} at will"
        raise UnboundedError(f"{problem.objective} improves without limit; {advice}")


def _state_on_cycle(compilation: Compilation, ray: Floats) -> str | None:
    """The state whose occupancy grows most along the ray, if any does."""
    for key, columns in compilation.variables.items():
        if isinstance(key, MDP) and largest(ray[columns]) > TOLERANCE:
            return repr(key.states[np.nonzero(key.allowed)[0][ray[columns].argmax()]])
    return None


def _small_conflict(problem: Declaration, form: Form, local: bool) -> list[str]:
    # Without the objective each decision has a row of its own, and so a price of its own.
    problem = problem.with_objective(None)
    best = _conflict(problem, form, local)
    if len(best) > 2 and sum(mdp.n_states for mdp in problem.models) <= SEARCH_UP_TO:
        # That is the conflict of the largest violation. Another may be far shorter.
        for constraint in problem.constraints[:MOST_CONSTRAINTS_TRIED]:
            fewer = problem.without(constraint)
            items = _conflict(fewer, form, local)
            if 0 < len(items) <= len(best):
                problem, best = fewer, items
    return best


def _conflict(problem: Declaration, form: Form, local: bool) -> list[str]:
    if not problem.constraints:
        return []
    units = Units(problem)
    for unit in dict.fromkeys([units.natural[0], units.natural[-1]]):
        compilation = Compilation(problem, form, units.uniform(unit))
        program = compilation.scaled()
        prices = conflict(program, compilation.layout.claims(), local=local)
        if prices is not None:
            return _describe(compilation, prices, program.reduced_costs(prices))
    return []


def _describe(compilation: Compilation, prices: Floats, reduced_costs: Floats) -> list[str]:
    side, decisions = [], []
    first = 0
    for rows in compilation.layout.rows:
        block = rows.block
        for i in np.flatnonzero(prices[first : first + block.size]).tolist() if rows.claim else ():
            if rows.wording:
                decisions.append(rows.wording(i))
            else:
                side.append(block.label(i))
        first += block.size
    boxed = np.abs(compilation.weights.box_duals(reduced_costs)) > 1e-9
    scope = compilation.scope
    boxes = [
        str(box)
        for box in compilation.problem.constraints
        if isinstance(box, Box) and (boxed & (box.limits(scope) == compilation.weights.box)).any()
    ]
    return [*side, *boxes, *decisions]
