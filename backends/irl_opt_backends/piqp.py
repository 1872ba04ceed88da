"""PIQP, a proximal interior-point solver that is fastest where dynamics are local."""

import time
from importlib.metadata import version

import numpy as np
import piqp
from scipy import sparse

from irl_opt.lp import (
    Deadline,
    Footprint,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    Status,
    diagnose,
    factorising,
)

STATUSES = {
    "PIQP_SOLVED": Status.OPTIMAL,
    "PIQP_PRIMAL_INFEASIBLE": Status.INFEASIBLE,
    "PIQP_DUAL_INFEASIBLE": Status.UNBOUNDED,
}
BYTES_PER_ENTRY = 14
"""Of the factor: a value, an index and a share of the workspace."""
# With its own 1e-4, PIQP takes a long chain or a discount near 1 for unbounded.
DEFAULT = {"eps_dual_inf": 1e-10}
TIGHT = {
    **DEFAULT,
    "eps_abs": 1e-10,
    "eps_rel": 1e-12,
    "eps_duality_gap_abs": 1e-9,
    "eps_duality_gap_rel": 1e-10,
    "iterative_refinement_always_enabled": True,
    "max_iter": 500,
}


class PiqpBackend:
    """PIQP's sparse solver."""

    def engines(self) -> tuple[str, ...]:
        return ("piqp",)

    def versions(self, engine: str) -> dict[str, str]:
        return {"piqp": version("piqp")}

    def footprint(self, program: LinearProgram, settings: Settings) -> Footprint:
        # It takes two steps to learn how long one is.
        return factorising(program, bytes_per_entry=BYTES_PER_ENTRY, steps=2)

    def load(self, program: LinearProgram, settings: Settings) -> "PiqpHandle":
        return PiqpHandle(program, settings)


class PiqpHandle:
    """One program in PIQP, with its equalities apart from its other rows."""

    def __init__(self, program: LinearProgram, settings: Settings) -> None:
        self._program, self._settings = program, settings
        self._solver = piqp.SparseSolver()
        for name, value in {**(TIGHT if settings.tight else DEFAULT), **settings.options}.items():
            try:
                setattr(self._solver.settings, name, value)
            except (AttributeError, TypeError):
                raise InputError(f"PIQP does not accept the option {name}={value!r}") from None
        lower, upper = program.row_lower, program.row_upper
        self._n_rows = program.n_rows
        self._equal = np.flatnonzero(lower == upper)
        # PIQP prints a warning for a row with no bound.
        self._ranged = np.flatnonzero((lower != upper) & (np.isfinite(lower) | np.isfinite(upper)))
        self._solver.setup(
            sparse.csc_matrix((program.n_columns, program.n_columns)),
            program.cost,
            sparse.csc_matrix(program.matrix[self._equal]),
            lower[self._equal],
            sparse.csc_matrix(program.matrix[self._ranged]),
            lower[self._ranged],
            upper[self._ranged],
            program.lower,
            program.upper,
        )

    def solve(self, time_limit: float | None) -> RawResult:
        deadline = Deadline.after(time_limit)
        claim = self._run_until(deadline)
        if claim.status is not Status.UNBOUNDED:
            return claim
        # PIQP says that the dual is infeasible, which the primal may be too.
        return diagnose(
            self._program,
            claim,
            lambda lp, _: PiqpHandle(lp, self._settings)._run_until(deadline),
            deadline,
        )

    def _run_until(self, deadline: Deadline) -> RawResult:
        """PIQP has no time limit, so time its first steps, and allow as many as fit in the rest."""
        if deadline.end is None:
            return self._run()
        settings = self._solver.settings
        most, settings.max_iter = settings.max_iter, 1
        start = time.perf_counter()
        self._solver.solve()
        # Finding the starting point costs as much as a step.
        step = (time.perf_counter() - start) / 2
        settings.max_iter = allowed = int(min(most, (deadline.remaining() or 0) / step - 1))
        claim = self._run() if allowed > 0 else None
        settings.max_iter = most
        if claim is None or (allowed < most and claim.raw_status == "PIQP_MAX_ITER_REACHED"):
            return RawResult(Status.TIME_LIMIT, "time limit")
        return claim

    def _run(self) -> RawResult:
        word = self._solver.solve().name
        status = STATUSES.get(word, Status.FAILED)
        if status is not Status.OPTIMAL:
            return RawResult(status, word)
        result = self._solver.result
        duals = np.zeros(self._n_rows)
        duals[self._equal] = -result.y
        duals[self._ranged] = result.z_l - result.z_u
        return RawResult(status, word, np.array(result.x), duals)
