"""What a solver library must offer to be a backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from irl_opt.arrays import Floats, Sparse
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.result import RawResult


@dataclass(frozen=True)
class Settings:
    """How to run a backend."""

    engine: str
    """One of the backend's `engines()`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The user's options, in the library's own names. An unknown one is an `InputError`."""
    tight: bool = False
    """The first answer failed its check: be as accurate as the engine can, at any cost in time."""
    timed: bool = False
    """A time limit will be given. Without one, `footprint` need not estimate an overrun."""


class Handle(Protocol):
    """A program that has been handed to a library."""

    def solve(self, time_limit: float | None) -> RawResult:
        """Solve within `time_limit` seconds, and print nothing."""


@runtime_checkable
class WarmHandle(Handle, Protocol):
    """A handle that keeps its state across changes. Other handles are loaded afresh."""

    def set_cost(self, cost: Floats) -> None:
        """Replace the objective."""

    def add_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> None:
        """Append rows."""


@runtime_checkable
class Backend(Protocol):
    """A class with these methods, named in the entry-point group `irl_opt.backends`.

    It may also have `footprint(program, settings)`, which gives a `Footprint`.
    """

    def engines(self) -> tuple[str, ...]:
        """The engines that are installed, the default first."""

    def versions(self, engine: str) -> dict[str, str]:
        """The version of each package that runs when this engine does."""

    def load(self, program: LinearProgram, settings: Settings) -> Handle:
        """Hand the program to the library, without changing it and without solving."""
