from irl_opt.bench.targets import functions


def test_the_quick_target_is_measured():
    (target,) = functions.targets(quick=True)
    assert "400 states" in target.what
    assert target.measured > 0
