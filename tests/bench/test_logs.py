from irl_opt.bench.targets.logs import targets
from irl_opt.progress import silent


def test_the_quick_targets_that_are_not_timed():
    few, many, difference, *timed = targets(True, silent)
    assert 0.8 < few.measured <= 1 + 1e-9
    assert many.met and difference.met
    assert [sum(word in t.what for t in timed) for word in ("sorted", "shuffled")] == [2, 2]
