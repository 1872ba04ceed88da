"""Episodes as plain sequences of states, which may be vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Demonstrations in a simulator. Episodes may differ in length.

    Parameters
    ----------
    states : sequence of arrays
        For each episode its states, from the first to the last.
    actions : sequence of arrays, optional
        For each episode, the action taken in each state. The last may be missing.
    terminated : ArrayLike or None
        Whether the last state is terminal, and the episode was not cut off: one truth value, or one
        for each episode. Where it is not given, the simulator is asked.
    """

    states: Sequence[Any]
    actions: Sequence[Any] | None = None
    terminated: ArrayLike | None = None

    def __iter__(self) -> Iterator[Any]:
        """Each episode's states or (state, action) pairs, as the methods for an MDP take them."""
        if self.actions is None:
            return iter(self.states)
        return map(list, map(zip_longest, self.states, self.actions))

    def __repr__(self) -> str:
        return f"Episodes({len(self.states)})"
