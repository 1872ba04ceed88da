"""One time limit for all the work of a call, in whichever process it is done."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Any, TypeAlias

from irl_opt.runtime.arguments import number

FOREVER = 1e9
"""Seconds, about 30 years. A longer limit is none, and would overflow the clocks of libraries."""


@dataclass(frozen=True)
class Deadline:
    """The moment at which work must stop.

    Attributes
    ----------
    end : float or None
        By the monotonic clock. None is no limit.
    """

    end: float | None = None

    @classmethod
    def after(cls, time_limit: TimeLimit) -> Deadline:
        """Make the deadline for a time limit that starts now.

        Parameters
        ----------
        time_limit : float, Deadline or None
            In seconds. None is no limit, and a deadline is kept as it is.

        Returns
        -------
        Deadline
            The moment at which the limit ends.

        Raises
        ------
        InputError
            If the limit is not a number above 0.
        """
        if isinstance(time_limit, Deadline):
            return time_limit
        if time_limit is None:
            return cls()
        seconds = number(time_limit, "time_limit", above=0)
        return cls(time.monotonic() + seconds) if seconds < FOREVER else cls()

    def remaining(self) -> float | None:
        """Give the time that is left.

        Returns
        -------
        float or None
            In seconds, and never below 0. None without a limit.
        """
        return None if self.end is None else max(self.end - time.monotonic(), 0.0)

    @property
    def passed(self) -> bool:
        """Whether no time is left."""
        return self.remaining() == 0

    def earlier(self, other: Deadline) -> Deadline:
        """Choose between two deadlines.

        Parameters
        ----------
        other : Deadline
            The other one.

        Returns
        -------
        Deadline
            The one that passes first.
        """
        return min(self, other, key=lambda d: math.inf if d.end is None else d.end)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the wall clock is shared with a worker on another machine.
        if self.end is None:
            return Deadline, ()
        return _at, (time.time() + self.end - time.monotonic(),)


TimeLimit: TypeAlias = float | Deadline | None
"""Seconds, or the deadline of the call that this one is a part of."""


def _at(wall_clock: float) -> Deadline:
    return Deadline(time.monotonic() + wall_clock - time.time())
