"""Where a prediction starts. Today's figures start there too, so that the two compare."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from irl_opt.algorithms.inference.matching import old_states
from irl_opt.model.labels.names import ABSENT
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import ROUNDING

Source: TypeAlias = Literal["given", "log", "totals", "default"]


@dataclass(frozen=True, eq=False)
class Start:
    """One start, in the states of each of the two models."""

    today: Floats
    changed: Floats
    source: Source
    shared: bool = True
    """False where one model lacks states of the other's start, so that the two differ."""


def same_start(one: Floats, other: Floats) -> bool:
    """Apart from rounding, since each model divides its start by the sum."""
    return np.allclose(one, other, rtol=ROUNDING, atol=0)


def common_start(old: MDP, new: MDP, log: Log | None) -> Start:
    """The first of: the changed model's given start, today's, the log's, and the default."""
    before = np.arange(old.n_states) if new.states is old.states else old_states(old, new)
    kept = np.flatnonzero(before != ABSENT)

    def in_todays(start: Floats) -> Floats:
        return np.asarray(np.bincount(before[kept], start[kept], old.n_states), float)

    today: Floats = old.start
    source: Source = "given" if old.start_is_given else "default"
    if log is not None and source == "given" and same_start(today, log.start()):
        source = "totals" if log.tallied else "log"  # An estimated model has that start already.
    elif log is not None and source == "default" and not log.tallied:
        today, source = log.start(), "log"
    if source != "default" and not new.start_is_given:
        # One of today's states may be several of the changed model's, as with a step or a context.
        # They share its start as they share the changed model's own, or else equally.
        weights = np.where(in_todays(new.start)[before] > 0, new.start, 1.0) * (before != ABSENT)
        total = in_todays(weights)
        changed = weights * (today / np.where(total > 0, total, 1.0))[before]
        if changed.any():
            changed /= changed.sum()
            return Start(in_todays(changed), changed, source)
    if not (new.start_is_given and same_start(in_todays(new.start), today)):
        source = "given" if new.start_is_given else "default"
    if new.start[before == ABSENT].any():
        return Start(today, new.start, source, shared=False)
    return Start(in_todays(new.start), new.start, source)
