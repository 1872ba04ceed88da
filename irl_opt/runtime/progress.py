"""How long work reports on itself: every algorithm takes `progress=`, a function of one `Step`."""

from collections.abc import Callable
from dataclasses import dataclass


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
