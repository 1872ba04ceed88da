"""How long a policy must run to be compared with episodes that may have been cut off."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.simulation.checked import as_horizon


class Exposure:
    """How much each step of a policy counts when it is run from the start of each episode.

    A step counts where the demonstration's own step was seen, so both are cut off alike. An episode
    that terminated does not show when it would have been cut off. Its later steps count with the
    chance that it would still have been watched, which is Kaplan and Meier's estimate.
    """

    def __init__(
        self, episode: Ints, time: Ints, terminated: Mask, discount: float, horizon: int | None
    ) -> None:
        self.lengths = np.zeros(len(terminated), np.intp)
        np.maximum.at(self.lengths, episode, time + 1)
        # Beyond this, the discount makes a step smaller than rounding error.
        longest = min(int(self.lengths.max()), int(np.log(1e-16) / np.log(discount)) + 1)
        self.lengths = self.lengths.clip(0, longest + 1)
        kept = time < longest
        shape = longest, len(terminated)
        self._recorded = sparse.csr_array((np.ones(kept.sum()), (time[kept], episode[kept])), shape)
        cut_off = np.bincount(self.lengths[~terminated], minlength=longest + 2)
        longer = len(terminated) - np.bincount(self.lengths, minlength=longest + 2).cumsum()
        self._still_recording = np.cumprod(1 - cut_off / np.maximum(cut_off + longer, 1))
        recording_at_end = np.append(1.0, self._still_recording)[self.lengths]
        self._weight_after_end = np.divide(
            terminated, recording_at_end, out=np.zeros(len(recording_at_end)), where=terminated
        )
        open_ended = self._still_recording[-1] > 0
        self.steps = max(longest, as_horizon(horizon, discount)) if open_ended else longest
        self.limits = np.where(terminated, self.steps, np.minimum(self.lengths, self.steps))

    def at(self, time: int) -> Floats:
        """The weight of this step for each episode."""
        watched = self._still_recording[min(time, len(self._still_recording) - 1)]
        weights = np.where(time >= self.lengths, self._weight_after_end * watched, 0.0)
        if time < self._recorded.shape[0]:
            first, end = self._recorded.indptr[time : time + 2]
            weights[self._recorded.indices[first:end]] = 1.0
        return weights
