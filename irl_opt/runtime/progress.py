"""How long work reports on itself: every algorithm takes `progress=`, a function of one `Step`."""

from collections.abc import Callable
from dataclasses import dataclass

from irl_opt.errors import InputError


@dataclass(frozen=True)
class Step:
    """One report of progress, as a ``progress=`` function receives it.

    Attributes
    ----------
    message : str
        What is being done now.
    done : int
        How many steps are over.
    total : int or None
        How many steps there are, or None where that is not known.
    """

    message: str
    done: int = 0
    total: int | None = None


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Show nothing."""


def as_progress(given: Progress | None) -> Progress:
    """Check the user's `progress=`, and replace None by a function that shows nothing."""
    if given is not None and not callable(given):
        raise InputError(
            f"progress takes a function of one Step, not {given!r}; for a bar, write "
            "`with irl_opt.progress_bar() as progress:`"
        )
    return given or silent
