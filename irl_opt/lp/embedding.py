"""Adding a program to a model that the user owns and solves.

Every column becomes a new variable. A column that the user shares is tied to their variable or
expression by one equation, which presolve removes, so that the matrix goes over unchanged.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from itertools import chain, count
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

from irl_opt.errors import InputError
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.registry import find_solver, interfaces
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.types import HostObject

HOSTS = "irl_opt.hosts"
"""The group of entry points for libraries that host a program and are no backend."""
# PuLP rewrites other characters, and its LP files hold names of up to 100.
PREFIX = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
GENERATED = re.compile(r"(.+)_[xrs]\d*[a-z]*")
UNSOLVED = "the host model has not been solved since this was embedded; solve it first"


class Embedded(Protocol):
    """A program inside a host, in the host's own objects."""

    @property
    def variables(self) -> HostObject:
        """The host's variable for each column. For a shared one, what the user passed."""

    @property
    def objective(self) -> HostObject:
        """The objective in the declared sense, with its offset. The host's is never set."""

    @property
    def constraints(self) -> list[Any]:
        """The rows. They are in the host already, except with CVXPY, which has no model yet."""

    def vector(self, columns: Ints) -> HostObject:
        """Give some columns in the host's terms.

        Parameters
        ----------
        columns : numpy.ndarray of int
            Their positions.

        Returns
        -------
        HostObject
            One vector expression, or a list where the library has no vectors.
        """

    def values(self, result: HostObject = None) -> Floats:
        """Read the value of every column, once the host is solved.

        Parameters
        ----------
        result : HostObject, optional
            What the host's solve returned, for a library that keeps the answer there.

        Returns
        -------
        numpy.ndarray
            x.

        Raises
        ------
        InputError
            If the host is not solved yet, or has changed since.
        SolverError
            If the solve found no solution.
        """


@runtime_checkable
class HostBackend(Protocol):
    """A backend that embeds in the models of the library that its entry point is named after."""

    def embed(
        self, program: LinearProgram, into: HostObject, prefix: str, shared: Mapping[int, Any]
    ) -> Embedded | None:
        """Add a program to the user's model. An error leaves the model unchanged.

        Parameters
        ----------
        program : LinearProgram
            What is to be added.
        into : HostObject
            The user's model.
        prefix : str
            The start of every name that is added.
        shared : mapping
            For some columns, the host's variable or expression that each must equal.

        Returns
        -------
        Embedded or None
            None if `into` is no model of this library.

        Raises
        ------
        InputError
            If a value in `shared` cannot be used.
        """


@dataclass(frozen=True, eq=False, repr=False)
class EmbeddedScalars:
    """An `Embedded` for a library whose variables are scalars.

    Parameters
    ----------
    variables : list
        The host's variable for each column.
    objective : HostObject
        The objective in the declared sense, with its offset.
    constraints : list
        The host's constraints for the rows.
    read : callable
        Does the work of `values`.
    """

    variables: list[Any]
    objective: HostObject
    constraints: list[Any]
    read: Callable[[Any], Floats]

    def vector(self, columns: Ints) -> list[Any]:
        """Give the variables of some columns.

        Parameters
        ----------
        columns : numpy.ndarray of int
            Their positions.

        Returns
        -------
        list
            The host's variables.
        """
        return [self.variables[j] for j in columns]

    def values(self, result: HostObject = None) -> Floats:
        """Read the value of every column, once the host is solved.

        Parameters
        ----------
        result : HostObject, optional
            What the host's solve returned. It is passed to `read`.

        Returns
        -------
        numpy.ndarray
            x.
        """
        return self.read(result)


def embed_program(
    program: LinearProgram,
    into: Any,
    *,
    prefix: str = "irl",
    shared: Mapping[int, Any] | None = None,
) -> Embedded:
    """Add `program` to a host model, or to "cvxpy". `shared` maps columns to the host's objects."""
    if not isinstance(prefix, str) or not PREFIX.fullmatch(prefix):
        raise InputError(
            "prefix must be at most 64 ASCII letters, digits and underscores, "
            f"and start with a letter, not {prefix!r}"
        )
    shared = dict(shared or {})
    for column in shared:
        if not isinstance(column, Integral) or not 0 <= int(column) < program.n_columns:
            raise InputError(f"cannot share column {column!r} of {program.n_columns}")
    # Going by the model's own package imports no library that the user has not imported.
    packages = [kind.__module__.partition(".")[0] for kind in type(into).__mro__]
    for name in [into.strip().lower()] if isinstance(into, str) else dict.fromkeys(packages):
        host = _host(name)
        embedded = host.embed(program, into, prefix, shared) if host else None
        if embedded is not None:
            return embedded
    what = repr(into) if isinstance(into, str) else f"a {type(into).__name__}"
    raise InputError(
        f"cannot embed in {what}; give a pulp.LpProblem, a pywraplp.Solver, a MathOpt Model, "
        'a Pyomo model or block, or the string "cvxpy"'
    )


def _host(package: str) -> HostBackend | None:
    if points := entry_points(group=HOSTS, name=package):
        host: HostBackend = points[package].load()()
        return host
    backend = find_solver(package).backend if package in interfaces() else None
    return backend if isinstance(backend, HostBackend) else None


def free_prefix(prefix: str, names: Iterable[str | None]) -> str:
    """Choose a prefix under which our names cannot clash with a model's.

    Ours are prefix_x7 for a column, prefix_r7 for a row and prefix_s7 for the equation that ties a
    shared column.

    Parameters
    ----------
    prefix : str
        The prefix that the user asked for.
    names : iterable of str
        The names that the model has already.

    Returns
    -------
    str
        `prefix`, or the first of prefix_2, prefix_3, … that is free.
    """
    taken = {match[1] for name in names if name and (match := GENERATED.fullmatch(name))}
    candidates = chain([prefix], (f"{prefix}_{n}" for n in count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def unshareable(program: LinearProgram, column: int, value: object) -> InputError:
    """Make the error for a shared value that the host cannot take.

    Parameters
    ----------
    program : LinearProgram
        The program that is being embedded.
    column : int
        The column that was to be shared.
    value : object
        What the user gave for it.

    Returns
    -------
    InputError
        For the caller to raise.
    """
    return InputError(
        f"{program.column_labels()[column]} must be given as one variable or one finite linear "
        f"expression of this host model, not this {type(value).__name__}"
    )
