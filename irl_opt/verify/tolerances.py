"""The advantage that counts as zero under a reward that comes from anywhere.

Nothing says how accurate such a reward is, so each entry is taken as known to a share of its own
size. A comparison's tolerance is the effect of those errors on it. What both choices lead to alike,
such as one prize or a common level of reward, has no such effect, however large it is.
"""

from __future__ import annotations

import numpy as np

from irl_opt.errors import SolverError
from irl_opt.language.comparisons import CANCELLING, Comparisons
from irl_opt.model.features import paying
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import finest_size
from irl_opt.numerics.arrays import Floats, largest
from irl_opt.numerics.tolerances import CONSTANT_SHARE, TOLERANCE

PROBES = 4
"""Random errors in the reward, whose effects stand for those of all errors."""
SOLVER_NOISE = 1e-9
"""The share by which a solver's answer can differ between entries that should be equal."""


def reward_tolerances(comparisons: Comparisons, reward: Floats, r_max: float | None) -> Floats:
    """S×A. With `r_max`, every entry is taken as known to a share of that instead."""
    if r_max is not None:
        return TOLERANCE * _sizes(comparisons, reward, np.full(reward.shape, r_max), r_max)
    offset = offset_of(comparisons.mdp, reward)
    centred = reward - offset
    finest = finest_size(_counted(comparisons.mdp, centred)) or abs(offset) or 1.0
    rounding = CONSTANT_SHARE * abs(offset)
    coarse = _sizes(comparisons, reward, np.abs(centred) + rounding, finest)
    try:
        varying, level = _effects(comparisons, centred)
    except SolverError:  # The discount is so near 1 that only the exact check can go on.
        return TOLERANCE * coarse
    noise = SOLVER_NOISE / TOLERANCE * np.minimum(level, coarse)
    fine = varying / CANCELLING + noise + CONSTANT_SHARE * coarse + rounding
    return np.asarray(TOLERANCE * np.minimum(fine, coarse))


def offset_of(mdp: MDP, reward: Floats) -> float:
    """A constant that changes no decision and can be taken off with no digits lost, or 0."""
    if mdp.terminal.any():
        return 0.0
    counted = _counted(mdp, reward)
    median = float(np.quantile(counted, 0.5, method="higher"))
    return median if (np.abs(counted - median) <= 1.5 * np.abs(counted)).all() else 0.0


def _counted(mdp: MDP, reward: Floats) -> Floats:
    return reward if reward.ndim == 1 else reward[paying(mdp)]


def _sizes(comparisons: Comparisons, reward: Floats, amounts: Floats, finest: float) -> Floats:
    """The sizes that enter each comparison before any cancel. `amounts` has each entry's size."""
    if reward.ndim == 1:
        return comparisons.sizes(comparisons.largest_ahead(amounts, finest), 0.0, finest)
    pairs, states = comparisons.pairs, comparisons.states
    collected, paid = comparisons.chain.earned(amounts), comparisons.chain.earned(reward)
    differs = reward.flat[pairs] != paid[states]
    immediate = np.maximum(amounts.flat[pairs], collected[states]) * differs
    return comparisons.sizes(comparisons.largest_ahead(collected, finest), immediate, finest)


def _effects(comparisons: Comparisons, reward: Floats) -> tuple[Floats, Floats]:
    """S×A: how far each advantage moves when the entries move by their own size, at random.

    The first result measures each entry from the level that is common to that comparison, and the
    second from zero.
    """
    allowed, unit = comparisons.mdp.allowed, largest(reward) or 1.0

    def moved(table: Floats) -> Floats:
        return np.where(allowed, comparisons.advantages(table), 0.0)

    errors = np.random.default_rng(0).normal(size=(PROBES, *reward.shape))
    whole = np.array([moved(error * (reward / unit)) for error in errors])
    plain = np.array([moved(error) for error in errors])
    # A level c accounts for c times the effect of the plain errors. Find it by least squares.
    squares = (plain**2).sum(axis=0)
    level = (whole * plain).sum(axis=0) / np.where(squares > 0, squares, 1.0)
    # Where episodes end, one choice may collect the level for longer, and then it does count.
    kept = np.abs(level * moved(np.ones(reward.shape)))
    from_zero = np.abs(whole).max(axis=0)
    from_level = np.minimum(np.abs(whole - level * plain).max(axis=0) + kept, from_zero)
    return unit * comparisons.shared(from_level), unit * comparisons.shared(from_zero)
