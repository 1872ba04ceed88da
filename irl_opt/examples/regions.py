"""Abbeel and Ng's grid world."""

import numpy as np

from irl_opt.arrays import count, generator
from irl_opt.examples.example import Example
from irl_opt.examples.grids import grid_mdp, region_features
from irl_opt.model.planning import plan

REGIONS_PER_SIDE = 8


def apprenticeship_grid(side: int = 128, *, seed: int = 0) -> Example:
    """64 square regions as features, 30% noise and γ = 0.99, with an optimal expert.

    Each true weight is 0 with probability 0.9 and otherwise uniform, and they sum to 1. They
    are drawn again until at least two are not 0.
    """
    mdp = grid_mdp(count(side, "the side of the grid", least=REGIONS_PER_SIDE), 0.99)
    features = region_features(side, REGIONS_PER_SIDE)
    rng, k = generator(seed), features.shape[1]
    weights = np.zeros(k)
    while np.count_nonzero(weights) < 2:
        weights = rng.random(k) * (rng.random(k) >= 0.9)
    reward = features @ (weights / weights.sum())
    return Example(mdp, plan(mdp, reward).policy, features, reward)
