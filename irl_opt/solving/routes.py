"""Which solver gets a problem, and in which form. This is all that "auto" means.

few weights        rows on demand, on a warm HiGHS simplex
small              HiGHS simplex, which gives exact zeros
local dynamics     PIQP, whose plain sparse factorisation stays sparse
random dynamics    Clarabel, whose supernodal factorisation copes with fill
dense dynamics     rows on demand first, which wins by far if the answer is sparse

With the extra `large`, "cholesky" goes before the other interior-point solvers on larger models,
except on those that are like a chain. The other solvers and forms follow, for the rare problem on
which these fail their check.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from irl_opt.compiler.bundles import BUNDLES
from irl_opt.compiler.forms import DenseForm, OnDemandForm, SparseForm, choose_form, has_few_weights
from irl_opt.compiler.margins import Form
from irl_opt.errors import InputError
from irl_opt.language.declaration import Declaration
from irl_opt.lp.registry import Solver, find_solver, is_installed
from irl_opt.model.mdp import MDP
from irl_opt.runtime.call import current_call, is_auto

FEW_STATES = 50
MEDIUM = 600
"""Up to this many states, fill costs PIQP less than handing over to Clarabel would.
An occupancy has a column for each action too, and gets there sooner."""
WARM = {"presolve": "off", "simplex_scale_strategy": 0}
"""For rows on demand. Presolve finds nothing in dense rows, and takes longer than the solve. They
are scaled already, and their many tiny entries mislead HiGHS's own scaling."""
LARGE_PIQP = {"eps_duality_gap_rel": 1e-7}
"""A tenth of what the certificate allows. PIQP's default costs a tenth more factorisations."""
CHOLESKY = {"local": 3000, "random": 300}
"""Past this many states "cholesky" is the fastest, by the kind of dynamics."""
SLOW = {"local": 30_000, "random": 2500}
"""Past this many, a solve without it takes ten seconds or more."""
STALLED = 50
"""Simplex pivots for each column, in one round of rows on demand, that mean a stall."""
PIVOTS = 2
"""Simplex pivots allowed per state. A sparse answer needs one; past two, interior point wins."""


@dataclass(frozen=True)
class Route:
    """A solver, and how to put a problem to it."""

    solver: Solver
    form: Form
    options: Mapping[str, Any] = field(default_factory=dict)
    tight: bool = False
    tentative: bool = False
    """Whether it is given up early by design, so that a failure says nothing of the problem."""


def routes(
    problem: Declaration, form: str = "auto", options: Mapping[str, Any] | None = None
) -> Iterator[Route]:
    """The routes to try, in order. A named solver is only retried, with tighter settings."""
    solver, whole = current_call().solver, choose_form(form, problem.scope.sources)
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
                kept = route.options if route.form is OnDemandForm else options
                yield replace(route, tight=True, options=kept or {})


def _automatic(problem: Declaration, form: str, whole: Form) -> Iterator[Route]:
    sources, experts, mdps = problem.scope.sources, problem.scope.experts, problem.models
    n_states = sum(mdp.n_states for mdp in mdps)
    on_demand = sources and form != "sparse" and all(map(OnDemandForm.fits, experts))
    if on_demand and all(map(has_few_weights, sources)):
        # On a very thin set of rewards the simplex method can stall, so its pivots are limited.
        pivots = STALLED * (len(problem.scope.names) + BUNDLES)
        yield Route(find_solver("highs"), OnDemandForm, {**WARM, "simplex_iteration_limit": pivots})
    elif n_states > FEW_STATES:
        dense = whole is DenseForm or any(map(_has_dense_dynamics, mdps))
        if dense and on_demand:
            budget = {**WARM, "simplex_iteration_limit": PIVOTS * n_states}
            yield Route(find_solver("highs"), OnDemandForm, budget, tentative=True)
        if whole is SparseForm:
            yield from _cholesky(mdps, n_states)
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
    if form == "auto" and experts and all(map(DenseForm.fits, experts)):
        yield Route(find_solver("highs"), DenseForm)
    for name in ("highs:ipm", "piqp", "glop", "cvxpy"):
        yield Route(find_solver(name), whole)
    if form == "auto":
        yield from (Route(find_solver(name), SparseForm) for name in ("highs", "glop"))


def _cholesky(mdps: Iterable[MDP], n_states: int) -> Iterator[Route]:
    """The route by "cholesky", where it is installed and wins."""
    if n_states <= min(CHOLESKY.values()):
        return
    kind = "random" if any(mdp.fills_in for mdp in mdps) else "local"
    # On a chain there is no fill to save, so the cheaper steps of PIQP win at any size.
    if n_states <= CHOLESKY[kind] or all(mdp.is_chain_like for mdp in mdps):
        return
    if is_installed("cholesky"):
        yield Route(find_solver("cholesky"), SparseForm)
    elif n_states > SLOW[kind]:
        _suggest_the_extra()


@cache  # So that a process says it once.
def _suggest_the_extra() -> None:
    logging.getLogger("irl_opt").warning(
        "Models this large are often solved several times faster with the extra `large`: "
        "pip install cvxopt"
    )


def _has_dense_dynamics(mdp: MDP) -> bool:
    """Whether the sparse form is no smaller than one dense row for each state."""
    return mdp.n_states > 200 and mdp.matrix.nnz > 0.5 * mdp.n_states**2
