import numpy as np

from irl_opt.bench.targets.coverage import DESIGNS
from irl_opt.bench.targets.logs import targets
from irl_opt.progress import silent


def test_the_quick_targets_that_are_not_timed():
    few, *rest = targets(True, silent)
    assert 0.8 < few.measured <= 1 + 1e-9
    assert [t.met for t in rest if "excess" in t.what] == [True, True]
    assert sum("coverage" in t.what for t in rest) == 2 * len(DESIGNS)


def test_intervals_cover_where_features_are_correlated():
    # At the 80% that shrunken bootstrap intervals reach, 20 logs would miss about 8 times.
    covered = [DESIGNS["features correlated 0.9"].covered(seed) for seed in range(100, 120)]
    assert np.mean(covered) >= 0.9
