"""How long work reports on itself: every algorithm takes `progress=`, a function of one `Step`."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """What is being done now and, where they are known, how many steps of how many are over."""

    message: str
    done: int = 0
    total: int | None = None


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """The default for `progress=`."""
