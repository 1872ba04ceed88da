"""Which solver gets a problem, and in which form. This is all that "auto" means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from irl_opt.builder.attempt import Route
from irl_opt.builder.expert import Expert
from irl_opt.builder.forms import choose_form, fits, has_few_weights
from irl_opt.builder.occupancy import Occupancy
from irl_opt.errors import InputError
from irl_opt.lp.registry import SolverLike, find_solver

if TYPE_CHECKING:
    from irl_opt.builder.problem import Problem

SMALL = 150
"""Up to this many states a simplex method is as fast as any, and gives exact zeros."""


def is_auto(solver: SolverLike) -> bool:
    return isinstance(solver, str) and solver.strip().lower() == "auto"


def routes(
    problem: Problem, solver: SolverLike, form: str, options: Mapping[str, Any] | None = None
) -> Iterator[Route]:
    """The routes to try, in order. A named solver is never swapped, only tightened."""
    whole = choose_form(form, problem.scope.sources)
    if not is_auto(solver):
        choices = [Route(find_solver(solver), whole, options or {})]
    elif options:
        raise InputError("options are in one solver's own terms, so name that solver")
    else:
        pairs = dict.fromkeys(_automatic(problem, form, whole))
        choices = [Route(find_solver(name), chosen) for name, chosen in pairs]
    for route in choices:
        yield route
        yield replace(route, tight=True)


def _automatic(problem: Problem, form: str, whole: str) -> Iterator[tuple[str, str]]:
    sources = problem.scope.sources
    experts = [source for source in sources if isinstance(source, Expert)]
    large = sum(expert.mdp.n_states for expert in experts) > SMALL
    may_be_lazy = form != "sparse" and all(fits(expert, "lazy") for expert in experts)
    planned = {leaf.mdp for leaf in problem.leaves() if isinstance(leaf, Occupancy)}
    if sum(mdp.n_states for mdp in planned) > SMALL:
        # A simplex method needs a pivot or more for each state.
        local = not any(mdp.entangled for mdp in planned)
        yield from ((name, whole) for name in (("piqp", "cvxpy") if local else ("highs:ipm",)))
    if sources and all(map(has_few_weights, sources)) and may_be_lazy:
        yield "highs", "lazy"
    elif large and whole == "sparse" and not any(expert.mdp.entangled for expert in experts):
        yield "piqp", whole
    elif large and may_be_lazy:
        yield "highs", "lazy"
    elif large:
        yield "highs:ipm", whole
    yield "highs", whole
    if form == "auto" and all(fits(expert, "dense") for expert in experts):
        yield "highs", "dense"
    yield from ((name, whole) for name in ("highs:ipm", "piqp", "glop", "cvxpy"))
    if form == "auto":
        yield from ((name, "sparse") for name in ("highs", "glop"))
