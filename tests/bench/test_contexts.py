from irl_opt.bench.targets import contexts


def test_both_sides_of_the_ratio_are_solved():
    (target,) = contexts.targets(True)
    assert "10 contexts of 20 states" in target.what and target.measured > 0
