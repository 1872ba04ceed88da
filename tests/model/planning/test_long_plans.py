from itertools import islice

import numpy as np
import pytest
from hypothesis import given

import irl_opt as irl
from irl_opt.model.planning.plan import improvements
from irl_opt.numerics.arrays import selector
from tests.worlds import mdp_of, seeds, worlds

N, DISCOUNT = 50_000, 0.99999
AT = np.arange(N)
LEFT, RIGHT, RESET = (selector(to.clip(0, N - 1), N) for to in (AT - 1, AT + 1, 0 * AT))


@pytest.mark.parametrize("other", [LEFT, RESET], ids=["left", "reset"])
def test_news_crosses_a_long_chain_in_few_evaluations(other):
    mdp, reward = irl.MDP([other, RIGHT], DISCOUNT), (AT == N - 1) - 1.0
    steps = list(islice(improvements(mdp, reward, np.full(N, -1 / (1 - DISCOUNT))), 12))
    assert len(steps) < 12
    expected = (DISCOUNT ** (N - 1 - AT) - 1) / (1 - DISCOUNT)
    assert steps[-1][1] == pytest.approx(expected, abs=1e-4)


def test_planning_ends_where_everything_ties():
    mdp = irl.MDP([LEFT, RIGHT, 0.3 * LEFT + 0.7 * RIGHT], DISCOUNT)
    assert len(list(islice(improvements(mdp, np.full(N, 0.1), np.zeros(N)), 12))) < 12


@given(worlds(discounts=(0.1, 0.9, 0.999, 0.99999)), seeds)
def test_plans_are_optimal(world, rng):
    by_action = world.settled(rng.normal(size=world.allowed.shape))
    for reward in (rng.integers(-1, 2, len(world.terminal)), by_action):
        assert world.regret(irl.plan(mdp_of(world), reward).policy, reward) <= 1e-9
