"""Checking that the values in a host model solve that model as it stands now.

Most modelling libraries keep their values through any edit, and some solvers call a point optimal
that is not. So the values must satisfy the model. If they are to be optimal, it must also be
impossible to improve them by moving the continuous variables alone, which one LP finds out. Both
are judged with each variable in its own unit, so a model in small units is checked as well.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr

from irl_opt.lp import (
    UNSOLVED,
    Backend,
    Deadline,
    Floats,
    InputError,
    LinearProgram,
    RawResult,
    Settings,
    SolverError,
    Status,
)

FEASIBILITY = 1e-5
"""A row is broken if it is off by this share of the size of its terms and their units."""
OPTIMALITY = 1e-4
"""A better objective counts from this share of it, which is the default gap of MIP solvers."""
SEARCH_SECONDS = 5.0
"""How long the search for a better point may take."""


def no_solution(reason: str) -> SolverError:
    """The error for a host whose solve failed."""
    return SolverError(f"the host model has no solution: {reason}")


def stopped_early(reason: str) -> SolverError:
    """The error for a host without integers whose solve was cut short. It has no incumbent."""
    return no_solution(f"its solver stopped before the optimum ({reason})")


def stale(reason: str) -> InputError:
    """The error for values that belong to an earlier state of the host."""
    return InputError(
        f"the values are no answer to the host model as it stands: {reason}; solve it again "
        "after any change. If there was none, the solver's tolerances are too wide for its units"
    )


@dataclass(frozen=True)
class Column:
    """A host's variable. A side with no bound, like a missing value, is None."""

    key: Hashable
    name: str
    value: float | None
    lower: float | None
    upper: float | None
    whole: bool


Terms = Iterable[tuple[Column, float]]


class Snapshot:
    """A host's linear rows, objective and values, gathered term by term."""

    def __init__(self) -> None:
        self._positions: dict[Hashable, int] = {}
        self._columns: list[Column] = []
        self._held: set[int] = set()
        self._entries: list[tuple[int, int, float]] = []
        self._rows: list[tuple[str, float, float]] = []
        self._cost: list[tuple[int, float]] = []
        self._offset = 0.0
        self._sign = 1.0

    def add_row(self, name: str, terms: Terms, lower: float, upper: float) -> None:
        row = len(self._rows)
        self._entries += [(row, j, weight) for j, weight in self._positions_of(terms)]
        self._rows.append((name, lower, upper))

    def set_objective(self, terms: Terms, constant: float, maximize: bool) -> None:
        self._cost, self._offset = self._positions_of(terms), constant
        self._sign = -1.0 if maximize else 1.0

    def hold(self, columns: Iterable[Column]) -> None:
        """Keep variables where they are in the search, as they enter something not linear."""
        self._held.update(j for j, _ in self._positions_of((column, 1.0) for column in columns))

    @property
    def has_integers(self) -> bool:
        return bool(self._whole.any())

    def has_objective_value(self, claimed: float) -> bool:
        """Whether the values give the objective that their solver reported."""
        program, x = self._scaled
        error = abs(self._sign * (program.cost @ x + program.offset) - claimed)
        size = abs(program.offset) + np.abs(program.cost) @ np.abs(x)
        return bool(error <= FEASIBILITY * (size + np.abs(program.cost).max(initial=0)))

    def _positions_of(self, terms: Terms) -> list[tuple[int, float]]:
        found = []
        for column, weight in terms:
            if not weight:
                continue
            if column.key not in self._positions:
                if column.value is None:
                    raise InputError(
                        f"{column.name} has no value: {UNSOLVED}, and after any change"
                    )
                self._positions[column.key] = len(self._columns)
                self._columns.append(column)
            found.append((self._positions[column.key], weight))
        return found

    def fault(self, *, optimal: bool, relative_gap: float = 0.0, gap: float = 0.0) -> str | None:
        """Why the values are no answer, or None. The gaps are what the host's solver allowed."""
        program, x = self._scaled
        fault = self._broken(program, x)
        if fault or not optimal or not program.cost.any():
            return fault
        return self._can_be_improved(program, x, relative_gap, gap)

    @cached_property
    def _whole(self) -> NDArray[np.bool_]:
        return np.array([column.whole for column in self._columns], bool)

    @cached_property
    def _scaled(self) -> tuple[LinearProgram, Floats]:
        """The finished model and its values, with each variable and each row in its own unit."""
        program, x = self._program(), np.array([column.value for column in self._columns], float)
        units = _units(program, x, self._whole)
        matrix = sparse.coo_array(program.matrix * units)
        # A large factor of an integer, as in x ≤ M·z, says nothing of the size of x.
        sizes = np.zeros((2, program.n_rows))
        np.maximum.at(sizes, (self._whole[matrix.col] * 1, matrix.row), np.abs(matrix.data))
        rows = np.select([sizes[0] > 0, sizes[1] > 0], list(sizes), 1.0)
        return program.scaled(units, rows, 1.0), x / units

    def _program(self) -> LinearProgram:
        columns = self._columns
        i, j, weights = np.array(self._entries, float).reshape(-1, 3).T
        shape = len(self._rows), len(columns)
        cost = np.zeros(len(columns))
        for position, weight in self._cost:
            cost[position] += self._sign * weight
        return LinearProgram(
            cost,
            sparse.csr_array((weights, (i.astype(int), j.astype(int))), shape),
            np.array([lower for _, lower, _ in self._rows], float),
            np.array([upper for _, _, upper in self._rows], float),
            np.array([-math.inf if c.lower is None else c.lower for c in columns], float),
            np.array([math.inf if c.upper is None else c.upper for c in columns], float),
            offset=self._sign * self._offset,
        )

    def _broken(self, program: LinearProgram, x: Floats) -> str | None:
        activity, sizes = program.matrix @ x, abs(program.matrix) @ np.abs(x)
        excess = np.maximum(program.row_lower - activity, activity - program.row_upper)
        if (rows := np.flatnonzero(~(excess <= FEASIBILITY * (1 + sizes)))).size:
            return f"they break the constraint {self._rows[rows[0]][0]}"
        excess = np.maximum(program.lower - x, x - program.upper)
        fraction = np.abs(x - x.round()) * self._whole
        broken = ~(excess <= FEASIBILITY * (1 + np.abs(x))) | (fraction > 10 * FEASIBILITY)
        if broken.any():
            return f"they break the bounds or the type of {self._columns[broken.argmax()].name}"
        return None

    def _can_be_improved(
        self, program: LinearProgram, x: Floats, relative_gap: float, gap: float
    ) -> str | None:
        # Embedding in a host loads no other library, until its answer is checked.
        from irl_opt_backends.highs import HighsBackend
        from irl_opt_backends.piqp import PiqpBackend

        held = [column.whole or j in self._held for j, column in enumerate(self._columns)]
        lower, upper = np.where(held, x, program.lower), np.where(held, x, program.upper)
        search = replace(
            program, cost=program.cost / np.abs(program.cost).max(), lower=lower, upper=upper
        )
        if self.has_integers:  # A solver of those stops within a share of the whole objective.
            gap += max(relative_gap, OPTIMALITY) * abs(float(program.cost @ x) + program.offset)
        # PIQP confirms a good answer quickly. Only the simplex method is trusted to refute one.
        deadline, piqp = Deadline.after(SEARCH_SECONDS), PiqpBackend()
        too_slow = piqp.footprint(search, Settings("piqp")).overrun > SEARCH_SECONDS
        backends: list[Backend] = [HighsBackend()] if too_slow else [piqp, HighsBackend()]
        for backend in backends:
            best = _minimiser(search, backend, deadline)
            if best.x is not None and not _is_better(program.cost, best.x, x, gap):
                return None
        if best.status is Status.UNBOUNDED:
            return "its objective is unbounded"
        if best.x is None:
            return None
        given, least = (self._sign * (program.cost @ at + program.offset) for at in (x, best.x))
        return f"their objective is {given + 0.0:.9g} where {least + 0.0:.9g} can be reached"


def _units(program: LinearProgram, x: Floats, whole: NDArray[np.bool_]) -> Floats:
    """How large each variable is in this model. A value of 0, or of rounding, cannot tell.

    Least squares on the logarithms of the coefficients relates the units of continuous variables
    that share rows (Curtis and Reid's scaling). Each connected group then gets the level of its
    values, with no unit above the largest, or at least the level of its smallest constant. No unit
    is above 1, since solvers hold large variables to the same absolute tolerance as others.
    """
    m, n = program.matrix.shape
    all_terms = sparse.coo_array(program.matrix)
    all_terms.eliminate_zeros()
    linked = ~whole[all_terms.col]
    rows, columns = all_terms.row[linked], m + all_terms.col[linked]
    terms, ones = np.arange(len(rows)), np.ones(len(rows))
    places = np.r_[terms, terms], np.r_[rows, columns]
    incidence = sparse.csr_array((np.r_[ones, -ones], places), (len(rows), m + n))
    logs = np.log(np.abs(all_terms.data[linked]))
    # The unit of a row, less that of a variable, is about the logarithm of their coefficient.
    relative = np.exp(lsqr(incidence, logs, iter_lim=500)[0].clip(-300, 300))
    groups = connected_components(incidence.T @ incidence, directed=False)[1]
    sides = np.r_[program.row_lower, program.lower, program.row_upper, program.upper]
    owners = np.r_[np.tile(np.arange(m + n), 2), all_terms.row[~linked]]
    constants = np.abs(np.r_[sides, all_terms.data[~linked]]) / relative[owners]
    levels = np.full(m + n, np.inf)
    np.minimum.at(levels, groups[owners], np.where(constants > 0, constants, np.inf))
    own = groups[m:]

    def largest_in_group(values: Floats) -> Floats:
        largest = np.zeros(m + n)
        np.maximum.at(largest, own, values)
        return largest[own]

    implied = relative[m:] * largest_in_group(np.abs(x) / relative[m:])
    units = np.maximum(np.minimum(implied, largest_in_group(np.abs(x))), relative[m:] * levels[own])
    return np.where(whole, 1.0, np.minimum(units, 1.0))


def _is_better(cost: Floats, other: Floats, x: Floats, gap: float) -> bool:
    """Whether the other point clearly costs less. Variables that both agree on excuse nothing."""
    change, sizes = np.abs(other - x), 1 + np.abs(x)
    noise = np.abs(cost) @ np.minimum(change, OPTIMALITY * sizes) + 1e-12 * np.abs(cost) @ sizes
    return bool(cost @ (x - other) > gap + noise + FEASIBILITY / 10 * np.abs(cost).sum())


def _minimiser(program: LinearProgram, backend: Backend, deadline: Deadline) -> RawResult:
    """It has no `x` if this backend does not find an optimum in time."""
    try:
        return backend.load(program, Settings(backend.engines()[0])).solve(deadline.remaining())
    except (InputError, SolverError) as error:  # It refuses what the host's solver took.
        return RawResult(Status.FAILED, str(error))
