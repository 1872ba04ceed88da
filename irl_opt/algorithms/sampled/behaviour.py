"""Whether a learned policy behaves like the expert, and why it does not.

Three things are compared: how often episodes end, their length, and the features collected. Each
may differ by a tolerance and by the sampling error of the runs, which add as squares. In a
simulator the states are compared as well, since the features may miss what the expert is after.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.sampled.trial import Totals, Trial
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import TOLERANCE

ENDED_TOL = 0.1
"""The difference in the share of episodes that end."""
LENGTH_TOL = 0.2
"""The difference in their mean length, as a share of the expert's."""
FEATURES_TOL = 1 / 3
"""The distance between the features collected, as a share of the random policy's."""
TELLING_SHIFT = 0.5
"""A coordinate tells the expert from the random policy if their means are so many of the expert's
standard deviations apart. The learned policy's mean is then held to `FEATURES_TOL` of that."""
LEAST_DISTANCE = 1e-3
"""A distance that is near even if the random policy's is no larger."""
MOST_UNSEEN = 1 / 3
"""Demonstrations that are cut off with more of the discounted time to come earn no pass."""

Cause = Literal["planner", "features", "demonstrations", "constraints", "rounds"]


@dataclass(frozen=True, eq=False, repr=False)
class Behaviour:
    """The expert, the learned policy and a random one, side by side on fresh runs.

    Attributes
    ----------
    like_expert : bool or None
        Whether the learned policy behaves like the expert. None if it does, but the runs show too
        little: the random policy does so too, or the demonstrations are `too_short`.
    differs : tuple of str
        The rows of `table` in which it is unlike the expert, and "states" for the mean
        of a coordinate that sets the expert apart from the random policy.
    cause : str or None
        If it is unlike the expert, the likely cause: "planner", "features" or "demonstrations".
        It is "constraints" or "rounds" where side constraints or a limit held the method back.
    table : pandas.DataFrame
        With the columns ``expert``, ``learned`` and ``random``. Its rows are the share of episodes
        that ``ended``, their mean ``length``, and the ``distance`` of the features collected from
        the expert's, as a share of the random policy's.
    features : pandas.DataFrame
        The discounted total of each feature, in the same columns.
    sizes : numpy.ndarray
        The size of each feature, by which the distance divides it.
    steps : int
        The most steps in a run.
    too_short : bool
        Whether a simulator's demonstrations were cut off with over a third of the discounted time
        still to come.
    """

    like_expert: bool | None
    differs: tuple[str, ...]
    cause: Cause | None
    table: pd.DataFrame
    features: pd.DataFrame
    sizes: Floats
    steps: int
    too_short: bool

    def __str__(self) -> str:
        if self.like_expert is None:
            if self.too_short:
                return f"like the expert for {self.steps:,} steps, and untested after"
            return "as like the expert as a random policy is"
        return "like the expert" if self.like_expert else f"unlike the expert; see the {self.cause}"

    def __repr__(self) -> str:
        return f"Behaviour({self})\n{self.table.round(3)}"


def judge(trial: Trial, policy: Any, *, planner_fell_short: bool, limit: Cause | None) -> Behaviour:
    """Compare a policy with the expert.

    `planner_fell_short` says that a planned policy earned less than the expert under its own
    reward, and `limit` what else kept the method from its best.
    """
    runs = {
        "expert": trial.expert_afresh(),
        "learned": trial.run_afresh(policy),
        "random": trial.run_afresh(trial.random),
    }
    expert, learned, random = runs.values()
    differs, cause = differences(trial, expert, learned, random), None
    if differs:
        cause = _cause(trial, policy, planner_fell_short, limit)
    far = float(trial.distance(random.mu - expert.mu))
    table = pd.DataFrame(
        {
            name: [*x.outcome, trial.distance(x.mu - expert.mu) / (far or np.nan)]
            for name, x in runs.items()
        },
        ["ended", "length", "distance"],
    )
    features = pd.DataFrame({name: x.mu for name, x in runs.items()}, trial.names.pandas)
    too_short = trial.unseen > MOST_UNSEEN
    telling = differs or (not too_short and differences(trial, expert, random, random))
    like = not differs if telling else None
    return Behaviour(like, differs, cause, table, features, trial.sizes, trial.steps, too_short)


def unlikeness(trial: Trial, totals: Totals) -> float:
    """The three differences from the expert in one number, to choose among policies by."""
    expert = trial.expert
    length = abs(totals.length[0] - expert.length[0]) / max(expert.length[0], 1.0)
    return float(abs(totals.ended[0] - expert.ended[0]) + length + relative_distance(trial, totals))


def relative_distance(trial: Trial, totals: Totals) -> float:
    """Of the features collected from the expert's, as a share of the random policy's."""
    distance, far = (trial.distance(x.mu - trial.expert.mu) for x in (totals, trial.baseline))
    return float(distance / (far or 1.0))


def exceeds_noise(rows: Floats, tolerance: float, size: Callable[[Floats], Floats] = abs) -> bool:
    """Whether row 0 is larger than the tolerance and the error that the other rows show."""
    return bool(size(rows[0]) > np.hypot(tolerance, size(rows - rows[0]).max()))


def differences(trial: Trial, expert: Totals, other: Totals, random: Totals) -> tuple[str, ...]:
    """The measures in which `other` is unlike the expert."""
    near = max(FEATURES_TOL * float(trial.distance(random.mu - expert.mu)), LEAST_DISTANCE)
    found = {
        "ended": exceeds_noise(other.ended - expert.ended, ENDED_TOL),
        "length": exceeds_noise(other.length - expert.length, LENGTH_TOL * expert.length[0]),
        "distance": exceeds_noise(other.features - expert.features, near, trial.distance),
        "states": any(_strays(expert, other, random, i) for i in range(len(expert.spreads))),
    }
    return tuple(name for name, differs in found.items() if differs)


def _strays(expert: Totals, other: Totals, random: Totals, coordinate: int) -> bool:
    means, ours, randoms = (x.coordinates[:, coordinate] for x in (expert, other, random))
    least = TELLING_SHIFT * expert.spreads[coordinate] + TOLERANCE * abs(means[0])
    telling = exceeds_noise(randoms - means, least)
    return telling and exceeds_noise(ours - means, FEATURES_TOL * abs(randoms[0] - means[0]))


def _cause(trial: Trial, policy: Any, planner_fell_short: bool, limit: Cause | None) -> Cause:
    expert, random = trial.expert, trial.baseline
    differs = differences(trial, expert, trial.run(policy), random)
    if trial.episodes and not differs:
        return "demonstrations"  # It follows them, but only from their own starts.
    if differs == ("states",):
        return "features"  # It collects them as the expert does, but elsewhere.
    if planner_fell_short and not trial.plans_exactly:
        return "planner"
    if limit:
        return limit
    noise = trial.distance(expert.features - expert.mu).max()
    too_few = trial.episodes == 1 or noise > FEATURES_TOL * trial.distance(random.mu - expert.mu)
    # An exact planner falls short only of episodes that were luckier than any policy is.
    return "demonstrations" if trial.episodes and (too_few or planner_fell_short) else "features"
