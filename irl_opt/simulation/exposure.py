"""How long a policy must run to be compared with episodes that may have been cut off."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from irl_opt.arrays import Floats, Ints, Mask
from irl_opt.simulation.world import as_horizon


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
        # Later steps are lost in rounding.
        longest = min(int(self.lengths.max()), int(np.log(1e-16) / np.log(discount)) + 1)
        self.lengths = self.lengths.clip(0, longest + 1)
        kept = time < longest
        shape = longest, len(terminated)
        self._seen = sparse.csr_array((np.ones(kept.sum()), (time[kept], episode[kept])), shape)
        cuts = np.bincount(self.lengths[~terminated], minlength=longest + 2)
        longer = len(terminated) - np.bincount(self.lengths, minlength=longest + 2).cumsum()
        self._watched = np.cumprod(1 - cuts / np.maximum(cuts + longer, 1))
        so_far = np.append(1.0, self._watched)[self.lengths]
        self._after = np.divide(terminated, so_far, out=np.zeros(len(so_far)), where=terminated)
        open_ended = self._watched[-1] > 0
        self.steps = max(longest, as_horizon(horizon, discount)) if open_ended else longest
        self.limits = np.where(terminated, self.steps, np.minimum(self.lengths, self.steps))

    def at(self, time: int) -> Floats:
        """The weight of this step for each episode."""
        watched = self._watched[min(time, len(self._watched) - 1)]
        weights = np.where(time >= self.lengths, self._after * watched, 0.0)
        if time < self._seen.shape[0]:
            first, end = self._seen.indptr[time : time + 2]
            weights[self._seen.indices[first:end]] = 1.0
        return weights
