import numpy as np

import irl_opt as irl
from irl_opt.bench.targets import logs
from irl_opt.bench.targets.coverage import DESIGNS, coverage_targets


def test_the_targets_that_are_not_timed():
    world, log = logs.noisy_log(8, 10, 0)
    reward = irl.fit(world.mdp, log, features=world.features, l1=0.01, mistakes=False).reward
    assert 0.8 < logs.gain(world, reward) <= 1 + 1e-9
    assert next(logs.state_weights(11, 30, 0.01)).met
    assert len(logs.bus_like_log()[1]) == 104 * 80
    assert len(list(coverage_targets(1))) == 2 * len(DESIGNS)


def test_intervals_cover_where_features_are_correlated():
    # Intervals that cover 80% of the time would miss about 6 of these 30.
    covered = [DESIGNS["features correlated 0.9"].covered(seed) for seed in range(100, 115)]
    assert np.mean(covered) >= 0.9
