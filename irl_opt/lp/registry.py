"""Finding a backend by name. Ours are entry points like any other, imported on first use."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeAlias

from irl_opt.errors import InputError, SolverError
from irl_opt.lp.backend import Backend

GROUP = "irl_opt.backends"
PACKAGES = {"gurobi": "gurobipy", "cplex": "cplex", "mosek": "mosek", "glpk": "cvxopt"}
"""Well-known engines that we reach through CVXPY alone, and the package of each."""


@dataclass(frozen=True)
class Solver:
    """One engine of one backend."""

    interface: str
    engine: str
    backend: Backend

    @property
    def name(self) -> str:
        """A name that `find_solver` takes back: "cvxpy:clarabel", or "glop" for "glop:glop"."""
        return self.engine if self.engine == self.interface else f"{self.interface}:{self.engine}"


SolverLike: TypeAlias = str | Backend | Solver


def interfaces() -> tuple[str, ...]:
    """The names of the installed backends. None is imported."""
    return tuple(sorted({point.name for point in entry_points(group=GROUP)}))


def is_installed(name: str) -> bool:
    """Whether the named solver can be loaded, which one from an optional extra may not."""
    try:
        _named(name)
    except (InputError, SolverError):
        return False
    return True


def find_solver(solver: SolverLike) -> Solver:
    """The solver called "interface" or "interface:engine", or a backend's default engine.

    An unknown name is an `InputError`, and a library that cannot be loaded is a `SolverError`.
    """
    if isinstance(solver, Solver):
        return solver
    if isinstance(solver, str):
        return _named(solver.strip().lower())
    if not isinstance(solver, Backend):
        raise InputError(f"solver must be a name such as 'glop', or a backend, not {solver!r}")
    return Solver(type(solver).__name__, solver.engines()[0], solver)


@cache
def _named(name: str) -> Solver:
    interface, _, engine = name.partition(":")
    points = entry_points(group=GROUP, name=interface)
    if not points:
        raise InputError(f"unknown solver {name!r}; choose from auto, {', '.join(interfaces())}")
    backend = _load(next(iter(points)))
    engines = backend.engines()
    if not engines:
        raise SolverError(f"the solver {interface!r} has no engine installed")
    if engine and engine not in engines:
        elsewhere = " or ".join(map(repr, _names_offering(engine)))
        raise InputError(
            f"irl-opt cannot run {engine!r} through {interface}, where it offers "
            f"{', '.join(engines)}. " + (f"Use {elsewhere}" if elsewhere else _how_to_get(engine))
        )
    return Solver(interface, engine or engines[0], backend)


def _names_offering(engine: str) -> list[str]:
    """The names under which the installed backends offer this engine."""
    names = []
    for interface in interfaces():
        with suppress(SolverError):
            backend = _named(interface).backend
            if engine in backend.engines():
                names.append(Solver(interface, engine, backend).name)
    return names


def _how_to_get(engine: str) -> str:
    if engine not in PACKAGES:
        return "`irl-opt solvers` lists the other solvers"
    return f"It runs as 'cvxpy:{engine}' once the package {PACKAGES[engine]} is installed"


def _load(point: EntryPoint) -> Backend:
    try:
        backend: Backend = point.load()()
    except Exception as error:
        raise SolverError(f"the solver {point.name!r} cannot be loaded: {error}") from error
    return backend
