"""Which solver gets a problem, and in which form. This is all that "auto" means.

few weights        lazy rows on a warm HiGHS simplex
small              HiGHS simplex, which gives exact zeros
local dynamics     PIQP, whose plain sparse factorisation stays sparse
random dynamics    Clarabel, whose supernodal factorisation copes with fill
dense dynamics     lazy rows first, which wins by far if the answer is sparse

The other solvers and forms follow, for the rare problem on which these fail their check.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from irl_opt.language.expert import Expert
from irl_opt.compiler.forms import choose_form, fits, has_few_weights
from irl_opt.language.occupancy import Occupancy
from irl_opt.errors import InputError
from irl_opt.lp.registry import Solver, SolverLike, find_solver
from irl_opt.model.mdp import MDP

if TYPE_CHECKING:
    from irl_opt.problem import Problem

FEW_STATES = 50
MEDIUM = 600
"""Up to this many states, fill costs PIQP less than handing over to Clarabel would.
An occupancy has a column for each action too, and gets there sooner."""
WARM = {"presolve": "off"}
"""Presolve finds nothing in dense rows, and takes longer than the solve."""
LARGE_PIQP = {"eps_duality_gap_rel": 1e-7}
"""A tenth of what the certificate allows. PIQP's default costs a tenth more factorisations."""
PIVOTS = 2
"""For each state. A sparse answer needs about one. With a dense basis, interior point is faster."""


@dataclass(frozen=True)
class Route:
    """A solver, and how to put a problem to it."""

    solver: Solver
    form: str
    options: Mapping[str, Any] = field(default_factory=dict)
    tight: bool = False
    tentative: bool = False
    """It is given up early by design, so its failure says nothing about the problem."""


def is_auto(solver: SolverLike) -> bool:
    return isinstance(solver, str) and solver.strip().lower() == "auto"


def routes(
    problem: Problem, solver: SolverLike, form: str, options: Mapping[str, Any] | None = None
) -> Iterator[Route]:
    """The routes to try, in order. A named solver is never swapped, only tightened."""
    whole = choose_form(form, problem.scope.sources)
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a mapping of names to values, not {options!r}")
    if is_auto(solver) and options:
        raise InputError("options are in one solver's own terms, so name that solver")
    tried = []
    for route in (
        _automatic(problem, form, whole)
        if is_auto(solver)
        else [Route(find_solver(solver), whole, options or {})]
    ):
        if route not in tried:
            tried.append(route)
            yield route
            if not route.tentative:
                yield replace(route, tight=True, options=options or {})


def models(problem: Problem) -> list[MDP]:
    """The MDPs whose dynamics stand in the program."""
    experts = [source.mdp for source in problem.scope.sources if isinstance(source, Expert)]
    return experts + list({x.mdp: 0 for x in problem.leaves() if isinstance(x, Occupancy)})


def _automatic(problem: Problem, form: str, whole: str) -> Iterator[Route]:
    sources = problem.scope.sources
    experts = [source for source in sources if isinstance(source, Expert)]
    mdps = models(problem)
    n_states = sum(mdp.n_states for mdp in mdps)
    may_be_lazy = sources and form != "sparse" and all(fits(e, "lazy") for e in experts)
    if may_be_lazy and all(map(has_few_weights, sources)):
        yield Route(find_solver("highs"), "lazy", WARM)
    elif n_states > FEW_STATES:
        dense = whole == "dense" or any(map(_has_dense_dynamics, mdps))
        if dense and may_be_lazy:
            budget = {**WARM, "simplex_iteration_limit": PIVOTS * n_states}
            yield Route(find_solver("highs"), "lazy", budget, tentative=True)
        if dense:
            yield Route(find_solver("highs:ipm"), whole)
        elif n_states <= MEDIUM / (1 if experts else 3):
            yield Route(find_solver("piqp"), whole)
        else:
            if not any(mdp.fills_in for mdp in mdps):
                yield Route(find_solver("piqp"), whole, LARGE_PIQP if n_states > 2000 else {})
            # Also where PIQP has failed, since a simplex method could take hours at this size.
            yield Route(find_solver("cvxpy:clarabel"), whole)
    yield Route(find_solver("highs"), whole)
    if form == "auto" and experts and all(fits(expert, "dense") for expert in experts):
        yield Route(find_solver("highs"), "dense")
    for name in ("highs:ipm", "piqp", "glop", "cvxpy"):
        yield Route(find_solver(name), whole)
    if form == "auto":
        yield from (Route(find_solver(name), "sparse") for name in ("highs", "glop"))


def _has_dense_dynamics(mdp: MDP) -> bool:
    """Whether the sparse form is no smaller than one dense row for each state."""
    return mdp.n_states > 200 and mdp.matrix.nnz > 0.5 * mdp.n_states**2
