"""Our settings for each of CVXPY's solvers. One that is not named here keeps its defaults."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from irl_opt.lp import (
    Footprint,
    InputError,
    LinearProgram,
    Settings,
    Sparse,
    factor_size,
    factorising,
)
from irl_opt_backends.highs import highs_options
from irl_opt_backends.piqp import BYTES_PER_ENTRY, TIGHT

Options = dict[str, Any]
WHOLE_SOLVE = 30
"""The steps of an interior-point method, all of which an engine with no time limit takes."""


def _named(name: str) -> Callable[[Options, float], Options]:
    return lambda options, seconds: {name: seconds}


def _nested(group: str, name: str) -> Callable[[Options, float], Options]:
    return lambda options, seconds: {group: {**options.get(group, {}), name: seconds}}


CLOCKS: dict[str, Callable[[Options, float], Options]] = {
    **dict.fromkeys(("clarabel", "highs"), _named("time_limit")),
    **dict.fromkeys(("gurobi", "copt"), _named("TimeLimit")),
    # GLOP counts whole milliseconds, and takes 0 for no limit.
    "glop": lambda options, seconds: {"time_limit_sec": seconds + 1e-3},
    # GLPK counts them in 32 bits.
    "glpk": lambda options, seconds: {
        "glpk": {**options["glpk"], "tm_lim": min(int(1000 * seconds) + 1, 2**31 - 1)}
    },
    "pdlp": _named("time_limit_sec"),
    "scs": _named("time_limit_secs"),
    "scipy": _nested("scipy_options", "time_limit"),
    "cplex": _nested("cplex_params", "timelimit"),
    "mosek": _nested("mosek_params", "MSK_DPAR_OPTIMIZER_MAX_TIME"),
}
"""How each engine is told its time limit."""


def engine_options(program: LinearProgram, settings: Settings) -> Options:
    """The keyword arguments of `Problem.solve` for this engine."""
    engine, tight, given = settings.engine, settings.tight, settings.options
    ours: Options = {}
    if engine == "clarabel":
        accuracy = 1e-11 if tight else 1e-9
        ours = dict.fromkeys(("tol_feas", "tol_gap_abs", "tol_gap_rel"), accuracy)
        if tight:
            # Its own 1e-8 stalls the steps on a long chain with a discount near 1.
            ours["static_regularization_constant"] = 1e-12
        if _local(program.matrix):
            ours["direct_solve_method"] = "qdldl"
    elif engine == "scs":
        ours = dict.fromkeys(("eps_abs", "eps_rel"), 1e-11 if tight else 1e-9)
        ours["max_iters"] = 1_000_000 if tight else 200_000
    elif engine == "highs":
        ours = highs_options(tight)
    elif engine == "piqp" and tight:
        ours = TIGHT
    elif engine == "scipy":
        return {"scipy_options": _scipy_options(tight, given)}
    elif engine == "glpk":
        return {"glpk": _glpk_options(tight, given)}
    elif engine in ("glop", "pdlp"):
        from irl_opt_backends.ortools import parameters

        # CVXPY passes these two a message, and ignores a keyword that it does not know.
        return {"parameters_proto": parameters(program, settings)}
    return {**ours, **given}


def engine_footprint(program: LinearProgram, settings: Settings) -> Footprint:
    """The memory of the engines whose use of it we have measured, and how late each may stop."""
    engine = settings.engine
    if engine == "clarabel":
        return factorising(program, bytes_per_entry=36, rate=5e9, steps=2)
    steps = 1 if engine in CLOCKS else WHOLE_SOLVE
    size = {"piqp": BYTES_PER_ENTRY, "scs": 16}.get(engine, 0)
    if not (size or settings.timed):
        return Footprint()
    footprint = factorising(program, bytes_per_entry=size, steps=steps)
    return replace(footprint, takes_ctrl_c=engine == "scs")


def _local(matrix: Sparse) -> bool:
    """Whether a large matrix has a factor as narrow as that of a grid.

    Clarabel would still choose faer, its supernodal method, which is several times slower than
    QDLDL there, and several times faster on any other large matrix.
    """
    size = sum(matrix.shape)
    return size >= 10_000 and factor_size(matrix).width <= (2 * size) ** 0.5


def _glpk_options(tight: bool, given: Mapping[str, Any]) -> Options:
    """They may be given as they are or, as CVXPY takes them, under the key "glpk"."""
    options = {**given.get("glpk", {}), **{k: v for k, v in given.items() if k != "glpk"}}
    known = {"msg_lev", "meth", "pricing", "r_test", "tol_bnd", "tol_dj", "tol_piv", "obj_ll"}
    known |= {"obj_ul", "it_lim", "tm_lim", "out_frq", "out_dly", "presolve"}
    _refuse_unknown("GLPK", options, known)
    return {**(dict.fromkeys(("tol_bnd", "tol_dj"), 1e-10) if tight else {}), **options}


def _refuse_unknown(library: str, given: Mapping[str, Any], known: set[str]) -> None:
    """For a library that passes over an option that it does not know."""
    if unknown := [f"{name}={value!r}" for name, value in given.items() if name not in known]:
        raise InputError(f"{library} does not accept the option {', '.join(unknown)}")


def _scipy_options(tight: bool, given: Mapping[str, Any]) -> Options:
    tolerances = ("primal_feasibility_tolerance", "dual_feasibility_tolerance")
    known = {*tolerances, "method", "maxiter", "disp", "presolve", "time_limit"}
    known |= {"ipm_optimality_tolerance", "simplex_dual_edge_weight_strategy"}
    _refuse_unknown("SciPy", given, known)
    return {**(dict.fromkeys(tolerances, 1e-10) if tight else {}), **given}
