"""The margins of partial evidence under one fixed completion, which are linear in the weights.

By the envelope theorem they equal the true margins to first order, around any weights for which
that completion is the best one. An answer for them proves nothing until it has been planned for.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from irl_opt.language.expert import Expert
from irl_opt.language.judgement import Judgement
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Mask


class Linearised(Expert):
    """An expert who follows `chain` in the unseen states, whether or not that is best."""

    def __init__(self, expert: Expert, chain: Chain) -> None:
        vars(self).update(vars(expert.under(chain)), plans=False)

    def judgement_of(self, reward: Floats, r_max: float | None = None) -> Judgement:
        """Judge the observed decisions alone."""
        return _OfObserved(self.comparisons, reward, r_max, observed=self.evidence.observed)


@dataclass(frozen=True, eq=False)
class _OfObserved(Judgement):
    observed: Mask = field(kw_only=True)

    @cached_property
    def gains(self) -> Floats:
        return np.where(self.observed[:, None], self.comparisons.gains(self.advantages), 0.0)

    def paying_cycle_for(self, advantages: Floats) -> None:
        return None
