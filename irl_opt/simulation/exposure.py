"""How long a policy must run to be compared with episodes that may have been cut off."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irl_opt.numerics.arrays import EPSILON, Floats, Ints, Mask
from irl_opt.simulation.checked import as_horizon

COMPARED_STEPS = 1000
"""Runs are compared over so many steps, if they last, even where the discount ignores them."""


@dataclass(frozen=True, eq=False)
class SharedExposure:
    """How much each step counts, where that is the same for all runs."""

    weights: Floats

    @property
    def steps(self) -> int:
        """How many times count, from time 0."""
        return len(self.weights)

    def at(self, time: int) -> Floats:
        """The weight of this step."""
        return self.weights[time : time + 1]


class Exposure:
    """How much each step of a policy counts when it is run from the start of each episode.

    A step counts where the demonstration's own step was seen, so both are cut off alike. An episode
    that terminated does not show when it would have been cut off. Its later steps count with the
    chance that it would still have been watched, which is Kaplan and Meier's estimate.
    """

    def __init__(
        self,
        episode: Ints,
        time: Ints,
        terminated: Mask,
        counts: Floats,
        discount: float,
        horizon: int | None,
    ) -> None:
        self.lengths, self._shares = np.zeros(len(terminated), np.intp), counts / counts.sum()
        np.maximum.at(self.lengths, episode, time + 1)
        longest = int(self.lengths.max())
        if longest > COMPARED_STEPS and discount**longest < EPSILON:
            longest = max(int(np.log(EPSILON) / np.log(discount)) + 1, COMPARED_STEPS)
        self.lengths = self.lengths.clip(0, longest + 1)
        kept = time < longest
        shape = longest, len(terminated)
        self._recorded = sparse.csr_array((np.ones(kept.sum()), (time[kept], episode[kept])), shape)
        cut_off = np.bincount(self.lengths, counts * ~terminated, longest + 2)
        at_least = np.bincount(self.lengths, counts, longest + 2)[::-1].cumsum()[::-1]
        watched = cut_off + np.append(at_least[1:], 0.0)
        self._still_recording = np.cumprod(1 - cut_off / np.where(watched > 0, watched, 1.0))
        recording_at_end = np.append(1.0, self._still_recording)[self.lengths]
        self._weight_after_end = np.divide(
            terminated, recording_at_end, out=np.zeros(len(recording_at_end)), where=terminated
        )
        # A policy that is a little slower than the slowest episode must have the time to end.
        open_ended = self._still_recording[-1] > 0
        self.steps = max(2 * longest, as_horizon(horizon, discount)) if open_ended else longest
        self.limits = np.where(terminated, self.steps, np.minimum(self.lengths, self.steps))

    def at(self, time: int) -> Floats:
        """The weight of this step for each episode."""
        watched = self._still_recording[min(time, len(self._still_recording) - 1)]
        weights = np.where(time >= self.lengths, self._weight_after_end * watched, 0.0)
        if time < self._recorded.shape[0]:
            first, end = self._recorded.indptr[time : time + 2]
            weights[self._recorded.indices[first:end]] = 1.0
        return weights

    def pooled(self) -> SharedExposure:
        """The mean over the episodes, for runs that start elsewhere."""
        return SharedExposure(np.array([self._shares @ self.at(t) for t in range(self.steps)]))
