"""The scripts that we are timed against do the same jobs as we do."""

import pytest

import irl_opt as irl
from irl_opt.bench import scripts
from irl_opt.bench.targets import operations


@pytest.mark.parametrize("discount", [0.99, "average"])
def test_modified_policy_iteration_finds_our_plan(discount):
    example = irl.examples.tandem_queues(3, 5, discount=discount)
    assert (scripts.modified_policy_iteration(scripts.Model.of(example)) == example.policy).all()


@pytest.mark.parametrize(
    ("make", "solve"),
    [
        (irl.examples.tandem_queues, scripts.by_iteration),
        (irl.examples.inventory, scripts.by_factor),
    ],
)
def test_the_ranges_by_hand_are_ours(make, solve):
    ours = operations._ranges(example := make()).to_frame().to_numpy()
    assert scripts.weight_ranges(scripts.Model.of(example), solve) == pytest.approx(ours, rel=1e-5)


@pytest.mark.parametrize("topic", operations.TOPICS.values())
def test_each_topic_measures_a_ratio(topic):
    assert all(0 < target.measured < 1e3 for target in topic(True))
