"""A machine that wears out, and a planner who decides when to repair or replace it."""

import numpy as np

from irl_opt.examples.example import Example, optimal_for
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import selector
from irl_opt.runtime.arguments import count

COSTS = {"wear": -1.0, "repair": -1.2, "replace": -4.0}


def maintenance(n_states: int = 20, *, discount: float = 0.95) -> Example:
    """Make a machine that wears out, and that can be run, repaired or replaced.

    States are levels of wear. A repair takes off a fifth of the scale, and a replacement all of it.
    The features are the square of the wear, as a share of the scale, and the two kinds of work.

    Parameters
    ----------
    n_states : int, optional
        The number of levels, at least 5.
    discount : float, optional
        γ.

    Returns
    -------
    Example
        With an expert who is optimal for the weights −1, −1.2 and −4.
    """
    n = count(n_states, "n_states", least=5)
    level, pace = np.arange(n), max(1, n // 20)
    after = {"run": level, "repair": (level - n // 5).clip(0), "replace": 0 * level}
    steps = {0: 0.3, 1: 0.2, pace: 0.35, 3 * pace: 0.15} if pace > 1 else {0: 0.3, 1: 0.55, 3: 0.15}
    matrices = {}
    for action, start in after.items():
        first, *rest = (selector((start + d).clip(max=n - 1), n, p) for d, p in steps.items())
        matrices[action] = sum(rest, first)
    mdp = MDP(matrices, discount, start=0)
    ones = np.ones((n, 1))
    features = {
        "wear": 4 * (np.column_stack(list(after.values())) / (n - 1)) ** 2,
        "repair": ones * [0, 1, 0],
        "replace": ones * [0, 0, 1],
    }
    return optimal_for(mdp, features, COSTS.values())
