import numpy as np

import irl_opt as irl
from irl_opt.bench.targets import decision_speed


def test_the_scripts_agree_with_predict_and_improve():
    # A target is refused unless the two answers agree.
    dense = irl.MDP(np.random.default_rng(0).dirichlet(np.full(40, 0.1), (5, 40)), 0.9)
    race = decision_speed.improve_after_recover("a dense model", dense, 0.5)
    targets = [*decision_speed.targets(True), race.target(1)]
    assert len(targets) == 5 and all(0 < x.measured < np.inf for x in targets)
