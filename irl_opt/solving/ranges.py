"""How low and how high each weight, or any linear expression, can be under the constraints."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse.linalg import lsqr

from irl_opt.errors import InputError, SolverError, UnboundedError
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Bound, Expression
from irl_opt.language.scope import Point
from irl_opt.language.variables import Weight
from irl_opt.lp.registry import find_solver
from irl_opt.model.features import paying
from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import OutOfTimeError, announce, current_call, is_auto
from irl_opt.runtime.results import Result
from irl_opt.solving.routes import WARM, Route, routes
from irl_opt.solving.run import Run
from irl_opt.solving.solution import Solution
from irl_opt.solving.solve import solve
from irl_opt.verify.claims import objective_at, violations

RangesOf: TypeAlias = Hashable | Expression | Iterable[Any] | Mapping[Any, Expression]
"""A weight's name or a linear expression, a list of those, or a mapping of names to expressions."""
ENDS = ("low", "high")


@dataclass(frozen=True, eq=False, repr=False)
class Ranges(Result):
    """How low and how high each weight can be under a problem's constraints.

    A narrow range is determined by the expert's behaviour. Within a wide one, the objective chose.

    Attributes
    ----------
    names : tuple
        Of the weights or expressions.
    witnesses : mapping
        The solution at each end, which `witness` looks up by name.
    notes : tuple of str
        Why the ranges may say less than they seem to, and what to do about it.
    exact : bool
        Whether each end is the optimum of one certified LP. Otherwise a search had a part in them,
        and the true ranges may be wider.
    """

    names: Labels
    witnesses: Mapping[tuple[int, str], Solution | None]
    notes: tuple[str, ...]
    exact: bool = True

    def to_frame(self) -> pd.DataFrame:
        """Give both ends of each range.

        Returns
        -------
        pandas.DataFrame
            ``low`` and ``high`` by name. An end that does not exist is infinite, and one that was
            not finished is NaN.
        """
        ends = {end: np.full(len(self.names), np.nan) for end in ENDS}
        for (i, end), found in self.witnesses.items():
            far = -np.inf if end == "low" else np.inf
            ends[end][i] = far if found is None else found.objective
        return pd.DataFrame(ends, index=self.names.pandas)

    def witness(self, name: Hashable, end: str) -> Solution:
        """Give a reward that reaches one end of a range.

        Parameters
        ----------
        name : hashable
            One of `names`.
        end : {"low", "high"}
            Which end.

        Returns
        -------
        Solution
            It has passed the same checks as any other.

        Raises
        ------
        UnboundedError
            If there is no such end.
        InputError
            If the name is unknown, or that end was not finished.
        """
        if end not in ENDS:
            raise InputError(f"end must be 'low' or 'high', not {end!r}")
        key = self.names.position(name, "witness"), end
        if key not in self.witnesses:
            raise InputError(f"the {end} end of {name!r} was not finished")
        found = self.witnesses[key]
        if found is None:
            raise UnboundedError(f"{name!r} has no {end} end; add Box(r_max)")
        return found

    def __repr__(self) -> str:
        return "\n".join([repr(self.to_frame()), *(f"Note: {note}" for note in self.notes)])


def ranges(problem: Declaration, of: Any, within: float | None) -> Ranges:
    """Find both ends of each range, as `Problem.ranges` describes."""
    names, expressions = _expressions(problem, of)
    if within is not None:
        problem = problem.subject_to(_near_optimal(problem, within))
    problem = problem.with_objective(None)
    run = Run(problem, _warm_route(problem))
    witnesses: dict[tuple[int, str], Solution | None] = {}
    # One end of all, then the other: neighbouring LPs then have close answers.
    for end in ENDS:
        for i, expression in enumerate(expressions):
            announce(f"the {end} end of {names[i]}", len(witnesses), 2 * len(names))
            try:
                witnesses[i, end] = _end(run, expression, end, feasible=bool(witnesses))
            except (SolverError, OutOfTimeError) as error:
                raise unfinished(error, Ranges(names, witnesses, ())) from None
    return Ranges(names, witnesses, _notes(problem, expressions))


def unfinished(error: Exception, so_far: Ranges) -> SolverError:
    """The error, with the ends that were finished before it."""
    done = f"{len(so_far.witnesses):,} of {2 * len(so_far.names):,} ends were finished"
    partial = replace(so_far, notes=(f"Only {done}: {error}.",))
    return SolverError(f"{error}; {done}, see this error's .partial", partial)


def _end(run: Run, expression: Expression, end: str, *, feasible: bool) -> Solution | None:
    """A verified solution at this end of the expression, or None if there is no such end.

    `feasible` says that the constraints are known to hold together.
    """
    run.set_objective(expression, maximize=end == "high")
    found = run.solve().solution
    if found is not None:
        return found
    if run.has_ray:
        if not feasible:
            solve(problem := run.problem.with_objective(None), routes(problem))
        return None
    try:
        return solve(run.problem, routes(run.problem))
    except UnboundedError:
        return None


def _expressions(problem: Declaration, of: Any) -> tuple[Labels, list[Expression]]:
    scope = problem.scope
    if not isinstance(of, Mapping):
        single = isinstance(of, Expression) or scope.names.is_one(of)
        items = scope.names if of is None else [of] if single else of
        terms = [item if isinstance(item, Expression) else Weight(item) for item in items]
        keys = [term.name if isinstance(term, Weight) else str(term) for term in terms]
        if len(set(keys)) < len(keys):
            keys = [f"{i}: {key}" for i, key in enumerate(keys)]
        of = dict(zip(keys, terms, strict=True))
    found: dict[Hashable, Expression] = {}
    for name, expression in of.items():
        if not isinstance(expression, Expression) or not (expression.convex and expression.concave):
            raise InputError(f"ranges are of linear expressions, and {expression} is none")
        size = len(expression.value(scope.origin))
        if size == 1:
            found[name] = expression
            continue
        for i, entry in enumerate(scope.names if expression.per_weight else range(size)):
            found[entry if name == "Weights()" else f"{name}[{entry}]"] = expression[i]
    if not found:
        raise InputError("there is nothing to give the range of")
    return Labels.of("name", found), list(found.values())


def _near_optimal(problem: Declaration, within: float) -> Bound:
    objective, within = problem.objective, number(within, "within", least=0)
    if objective is None:
        raise InputError("within= is a distance from the optimum, and the problem has no objective")
    best = solve(problem, routes(problem))
    # The optimum is known only so well, and a bound beyond it would be infeasible.
    error = max(2 * (best.certificate.gap or 0.0), TOLERANCE / 1000)
    within = max(within, error * objective_at(objective, best.point)[1])
    if problem.maximizing:
        return objective >= best.objective - within
    return objective <= best.objective + within


def _warm_route(problem: Declaration) -> Route:
    route = next(routes(problem))
    if not is_auto(current_call().solver):
        return route
    # After a change of objective the basis is still feasible, which suits the primal simplex.
    options = {**WARM, "simplex_strategy": 0}
    return Route(find_solver("highs"), route.form, options)


def _notes(problem: Declaration, expressions: list[Expression]) -> tuple[str, ...]:
    scope = problem.scope
    if not scope.sources:
        return ()
    notes = []
    bounds = [c for c in problem.constraints if isinstance(c, Bound)]
    zero = replace(scope.origin, weight_units=1e-100 * scope.origin.weight_units)
    if not violations(problem, zero):
        notes.append(
            "The scale is free: the zero reward meets the constraints, so every range includes 0 "
            "and is as wide as the box lets it be. Pin the scale with Weight(name) == 1 or "
            "Optimal(margin=...), or stay near the optimum with within=."
        )
    if (shift := _shift(problem)) is not None:
        shifted = Point(scope, shift, 1.0, scope.origin.weight_units)

        def moves(expression: Expression) -> bool:
            change = expression.value(shifted) - expression.value(scope.origin)
            return largest(change) > TOLERANCE * largest(expression.scale_at(shifted))

        pins = (
            b.excess for b in bounds if b.sense == "==" or not b.excess.convex & b.excess.concave
        )
        if any(map(moves, expressions)) and not any(map(moves, pins)):
            notes.append(
                "A shift is free: the same reward at every step changes no decision, and widens "
                "these ranges. Pin it with Weight(name) == 0, or ask for differences such as "
                "Weight(a) - Weight(b)."
            )
    return tuple(notes)


def _shift(problem: Declaration) -> Floats | None:
    """Weights that add the same value to every state, if the features span any."""
    scope = problem.scope
    if scope.features is None:
        return None
    features, mdp = scope.features, scope.features.mdp
    target = 1 - mdp.gamma * ~mdp.terminal if mdp.terminal.any() else np.ones(mdp.n_states)
    if features.per_action:
        target = (target[:, None] * paying(mdp)).ravel()
    target = target / (largest(target) or 1.0)
    weights = np.zeros(len(scope.names))
    scaled = lsqr(features.matrix * (1 / features.magnitudes), target, atol=1e-12, btol=1e-12)[0]
    weights[scope.order(features)] = scaled / features.magnitudes
    point = Point(scope, weights, 1.0, scope.origin.weight_units)
    felt = max(largest(point.margins(source)) for source in scope.sources)
    size = largest(weights * scope.sizes)
    return weights if size > TOLERANCE and felt <= TOLERANCE * size else None
