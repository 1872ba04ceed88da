"""What a solver library must offer to be a backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from irl_opt.lp.program import LinearProgram
from irl_opt.lp.result import RawResult
from irl_opt.numerics.arrays import Floats, Sparse


@dataclass(frozen=True)
class Settings:
    """How to run a backend.

    Attributes
    ----------
    engine : str
        One of the backend's ``engines()``.
    options : mapping
        The user's options, in the library's own names. An unknown one is an `InputError`.
    tight : bool
        Whether to be as accurate as the engine can, at any cost in time. It is set after a first
        answer has failed its check.
    timed : bool
        Whether a time limit will be given. Without one, ``footprint`` need not estimate an overrun.
    """

    engine: str
    options: Mapping[str, Any] = field(default_factory=dict)
    tight: bool = False
    timed: bool = False


class Handle(Protocol):
    """A program that has been handed to a library."""

    def solve(self, time_limit: float | None) -> RawResult:
        """Solve the program, and print nothing.

        Parameters
        ----------
        time_limit : float or None
            In seconds. None is no limit.

        Returns
        -------
        RawResult
            What the library claims. It is checked afterwards.
        """


@runtime_checkable
class WarmHandle(Handle, Protocol):
    """A handle that keeps its state across changes. Other handles are loaded afresh."""

    def set_cost(self, cost: Floats) -> None:
        """Replace the objective.

        Parameters
        ----------
        cost : numpy.ndarray
            A coefficient for each column.
        """

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        """Append rows to the program.

        Parameters
        ----------
        matrix : scipy.sparse.csr_array
            Their coefficients.
        lower, upper : numpy.ndarray
            Their bounds, which may be infinite.
        """


@runtime_checkable
class Backend(Protocol):
    """A class with these methods, named in the entry-point group `irl_opt.backends`.

    It may also have `footprint(program, settings)`, which gives a `Footprint`.
    """

    def engines(self) -> tuple[str, ...]:
        """List the engines that are installed.

        Returns
        -------
        tuple[str, ...]
            Their names, the default first.
        """

    def versions(self, engine: str) -> dict[str, str]:
        """Give the version of each package that runs when an engine does.

        Parameters
        ----------
        engine : str
            One of `engines`.

        Returns
        -------
        dict[str, str]
            Versions by package name.
        """

    def load(self, program: LinearProgram, settings: Settings) -> Handle:
        """Hand a program to the library, without changing it and without solving.

        Parameters
        ----------
        program : LinearProgram
            What is to be solved.
        settings : Settings
            The engine and its options.

        Returns
        -------
        Handle
            It may be a `WarmHandle`.

        Raises
        ------
        InputError
            If an option is unknown. ``solve`` may raise this instead.
        """
