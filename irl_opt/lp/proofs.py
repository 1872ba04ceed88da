"""Proofs that a program is infeasible or unbounded. Each is the checked optimum of another program.

Infeasible: loosen every claimed row by one slack s, and minimise s. A positive lower bound on s is
the proof. At a vertex of the dual, the rows with a price form a set that no row can be left out of.
Each row gets a different multiple of s, so that one vertex alone is optimal, and an interior-point
method ends there too.

Unbounded: find a direction that no row or bound stops, along which the cost falls.

These programs go to the call's solver like any other. The choices here are those of "auto".
"""

from contextlib import suppress

import numpy as np
from scipy import sparse

from irl_opt.errors import SolverError
from irl_opt.lp.duality import lower_bound
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.registry import find_solver, is_installed
from irl_opt.lp.residuals import Residuals, residuals
from irl_opt.lp.session import Session
from irl_opt.numerics.arrays import Floats, Mask, csr, entry_rows
from irl_opt.numerics.tolerances import FEASIBILITY_TOL
from irl_opt.runtime.call import current_call, is_auto

MOST_SIMPLEX_ROWS = 3000
"""With more, an interior-point method goes first."""
SIMPLEX = ("highs",)
LEAST_SLACK = 1e-8
"""At unit scale. A smaller slack proves nothing."""


def conflict(program: LinearProgram, claims: Mask, *, local: bool) -> Floats | None:
    """Row prices that prove the program infeasible, on few of the `claims`; None without a proof.

    `local` says that the program's factorisations stay sparse.
    """
    prices = None
    kept = np.ones(program.n_rows, bool)
    if program.n_rows > MOST_SIMPLEX_ROWS:
        prices = _prices(program, claims, kept, _interior_point(local))
        if prices is None:
            return None
        kept = ~claims | (prices != 0)
    fewer = _prices(program, claims, kept, SIMPLEX)
    return prices if fewer is None else fewer


def improving_ray(program: LinearProgram, *, local: bool) -> Floats | None:
    """A direction that proves a feasible program unbounded, or None."""
    rays = program.rays()
    found = _optimum(
        rays, _interior_point(local) if program.n_rows > MOST_SIMPLEX_ROWS else SIMPLEX
    )
    if found is None:
        return None
    # A tiny step past a bound, in a column of huge entries, could make up for a row's violation.
    ray = found[0].clip(rays.lower, rays.upper)
    # A row of tiny entries stops a ray just as well, however little it is violated.
    sizes, moved = abs(program.matrix), np.asarray(program.matrix @ ray)
    least = np.full(program.n_rows, np.inf)
    np.minimum.at(least, entry_rows(sizes), sizes.data)
    excess = np.abs(moved - np.clip(moved, rays.row_lower, rays.row_upper))
    stopped = (excess > 1e-6 * np.maximum(sizes @ np.abs(ray), least)).any()
    return None if stopped or rays.cost @ ray > -100 * LEAST_SLACK else ray


def _interior_point(local: bool) -> tuple[str, ...]:
    """The solvers for a large program, in the order in which to try them."""
    return ("cholesky",) * is_installed("cholesky") + ("piqp" if local else "highs:ipm",)


def _prices(
    program: LinearProgram, claims: Mask, kept: Mask, solvers: tuple[str, ...]
) -> Floats | None:
    # A row with two bounds needs the slack on both sides, so each side becomes a row.
    fixed = np.flatnonzero(kept & ~claims)
    low = np.flatnonzero(kept & claims & np.isfinite(program.row_lower))
    high = np.flatnonzero(kept & claims & np.isfinite(program.row_upper))
    rows = np.concatenate([fixed, low, high])
    side = np.repeat([0.0, 1.0, -1.0], [len(fixed), len(low), len(high)])
    side *= np.random.default_rng(0).uniform(1.0, 1.25, len(side))
    loosened = LinearProgram(
        cost=np.append(np.zeros(program.n_columns), 1.0),
        matrix=csr(sparse.hstack([program.matrix[rows], csr(side[:, None])], format="csr")),
        row_lower=np.where(side < 0, -np.inf, program.row_lower[rows]),
        row_upper=np.where(side > 0, np.inf, program.row_upper[rows]),
        lower=np.append(program.lower, 0.0),
        upper=np.append(program.upper, np.inf),
    )
    found = _optimum(loosened, solvers)
    if found is None or found[2].objective <= LEAST_SLACK:
        return None
    x, duals, _ = found
    if lower_bound(loosened, x, duals, 2 * LEAST_SLACK) <= LEAST_SLACK:
        return None
    # Of a row's price and its slack, one is zero. An interior-point method leaves it tiny instead.
    activity = loosened.matrix @ x
    slack = np.minimum(activity - loosened.row_lower, loosened.row_upper - activity)
    significant = (side == 0) | (np.abs(duals) > np.maximum(slack, FEASIBILITY_TOL))
    return np.bincount(rows, duals * significant, program.n_rows).astype(float)


def _optimum(
    program: LinearProgram, solvers: tuple[str, ...]
) -> tuple[Floats, Floats, Residuals] | None:
    named = current_call().solver
    for solver in solvers if is_auto(named) else [named]:
        with suppress(SolverError):
            raw = Session(program, find_solver(solver), tight=solvers == SIMPLEX).solve()
            if raw.x is not None and raw.duals is not None:
                return raw.x, raw.duals, residuals(program, raw.x, raw.duals)
    return None
