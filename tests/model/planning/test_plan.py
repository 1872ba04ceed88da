from itertools import islice

import numpy as np
import pytest
from hypothesis import given

import irl_opt as irl
from irl_opt.model.planning.chain import chain_of
from irl_opt.model.planning.iteration import better_policies
from irl_opt.numerics.arrays import selector
from irl_opt.runtime.call import call_context
from tests.judge import World
from tests.worlds import STAY, mdp_of, seeds, worlds

N, DISCOUNT = 50_000, 0.99999
AT = np.arange(N)
LEFT, RIGHT, RESET = (selector(to.clip(0, N - 1), N) for to in (AT - 1, AT + 1, 0 * AT))


@pytest.mark.parametrize("other", [LEFT, RESET], ids=["left", "reset"])
def test_news_crosses_a_long_chain_in_few_evaluations(other):
    mdp, reward = irl.MDP([other, RIGHT], DISCOUNT), (AT == N - 1) - 1.0
    steps = list(islice(better_policies(mdp, reward, [chain_of(mdp, 0 * AT)]), 12))
    assert len(steps) < 12
    expected = (DISCOUNT ** (N - 1 - AT) - 1) / (1 - DISCOUNT)
    assert steps[-1][1] == pytest.approx(expected, abs=1e-4)


def test_a_small_gain_counts_in_an_episode_of_very_many_steps():
    # Staying pays 1 a step. A round trip pays 1e-4 more in all, beside values of 1e10.
    stay, switch = np.eye(3), np.eye(3)[[1, 0, 2]]
    ending = [(1 - 1e-10) * moves + 1e-10 * np.eye(3)[2] for moves in (stay, switch)]
    reward = [[1, 0], [0, 2.0001], [0, 0]]
    found = irl.plan(irl.MDP(ending, 1, terminal=[2]), reward, initial=[0, 1, 0])
    assert found.policy[:2].tolist() == [1, 1]


@pytest.mark.parametrize("discount", [1 - 1e-10, 1 - 1e-12])
@pytest.mark.parametrize("side", [3, 4, 5, 6])
def test_ties_end_at_a_discount_next_to_1(side, discount):
    mdp, goal = irl.examples.grid_mdp(side, discount, noise=0), np.arange(side**2) == side**2 - 1
    assert irl.plan(mdp, 1.0 * goal).values == pytest.approx(1 / (1 - discount), rel=1e-3)


def test_planning_ends_where_everything_ties():
    mdp = irl.MDP([LEFT, RIGHT, 0.3 * LEFT + 0.7 * RIGHT], DISCOUNT)
    assert len(list(islice(better_policies(mdp, np.full(N, 0.1), []), 12))) < 12


@given(worlds(discounts=(0.1, 0.9, 0.999, 0.99999)), seeds)
def test_plans_are_optimal(world, rng):
    by_action = world.settled(rng.normal(size=world.allowed.shape))
    for reward in (rng.integers(-1, 2, len(world.terminal)), by_action):
        assert world.regret(irl.plan(mdp_of(world), reward).policy, reward) <= 1e-9


@pytest.mark.parametrize("discount", [0.5, 0.99, 1, "average"])
@pytest.mark.parametrize("penalty", [1e3, 1e7, 1e9, 1e12])
def test_penalties_on_any_share_of_the_unused_actions_change_no_plan(discount, penalty):
    rng, (n, m) = np.random.default_rng(0), (6, 4)
    terminal = (np.arange(n) == 0) & (discount == 1)
    for share in (0.2, 0.5, 0.7, 0.9, 1.0):
        p = rng.dirichlet(np.ones(n), (m, n))
        world = World(p, discount, np.tile(~terminal[:, None], m), terminal)
        mdp = mdp_of(world)
        # Actions differ by little, so that a tie judged by the size of the penalty would hide it.
        reward = world.settled(rng.normal(size=(n, m)) * 10.0 ** rng.integers(-6, 1) - 1e-6)
        best = irl.plan(mdp, reward)
        unused = world.allowed & (np.arange(m) != best.policy[:, None])
        reward -= penalty * (unused & (rng.random((n, m)) < share))
        for initial in (None, reward.argmin(axis=1)):
            found = irl.plan(mdp, reward, initial=initial)
            assert world.exact_advantages(found.policy, reward).max() <= 0
            assert found.values == pytest.approx(best.values, rel=1e-9, abs=1e-15)


def test_a_better_average_is_found_behind_a_penalty_on_the_only_way_out():
    # The ring of states 1 and 2 earns a little more than state 0, and leaving it costs 1e12.
    to = np.eye(3)
    mdp = irl.MDP([to[[0, 0, 1]], to[[1, 2, 2]]], "average")
    reward = [[1, 0], [-1e12, 1], [1.001, 0]]
    best = irl.plan(mdp, reward, initial=[0, 0, 0])
    assert best.policy.tolist() == [1, 1, 0] and best.gain == pytest.approx(1.0005, abs=1e-12)


# With seed 4789 the search passes through a recurrent class that pays the penalty.
@pytest.mark.parametrize("seed", [*range(10), 4789])
def test_penalties_in_sparse_models_leave_the_best_average(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(2, 9), rng.integers(2, 5)
    p = rng.random((m, n, n)) * (rng.random((m, n, n)) < rng.choice([0.05, 0.3, 1]))
    p += np.eye(n)[rng.integers(n, size=(m, n))]
    p /= p.sum(axis=2, keepdims=True)
    world = World(p, "average", np.ones((n, m), bool), np.zeros(n, bool))
    reward = rng.normal(size=(n, m)) * 10.0 ** rng.integers(-6, 3) + rng.choice([0, 0, 1e3])
    unused = np.arange(m) != irl.plan(mdp_of(world), reward).policy[:, None]
    penalty = 10.0 ** rng.integers(3, 13)
    reward -= penalty * (unused & (rng.random((n, m)) < rng.choice([0.2, 0.5, 0.8, 1])))
    assert world.exact_advantages(irl.plan(mdp_of(world), reward).policy, reward).max() <= 0


def test_an_offset_and_a_penalty_together_hide_no_small_difference():
    mdp = irl.MDP([STAY, STAY, STAY], 0.999)
    reward = 1e9 + np.array([[0, 1e-5, -1e12], [-1e12, -2e12, -3e12]])
    assert irl.plan(mdp, reward, initial=[0, 2]).policy.tolist() == [1, 0]


def test_a_plan_passes_policies_that_take_too_long_to_settle():
    n, at = 400, np.arange(400)
    ahead, back = (selector(to.clip(0, n - 1), n) for to in (at + 1, at - 1))
    mdp = irl.MDP([up * ahead + (1 - up) * back for up in (0.3, 0.6, 0.9)], "average")
    reward = -np.abs(np.sin(at / n * 9))[:, None] - [0.09, 0.02, 0.06]
    best = irl.plan(mdp, reward)
    assert best.q_values.max(axis=1) == pytest.approx(best.values, abs=1e-8)


def test_planning_stops_at_the_deadline_of_the_call(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.call.GRACE", 0)
    mdp, reward = irl.MDP([LEFT, RIGHT], DISCOUNT), (AT == N - 1) - 1.0
    with call_context(time_limit=1e-9), pytest.raises(irl.SolverError, match="time limit"):
        irl.plan(mdp, reward, initial=0 * AT)


def test_a_long_plan_reports_its_rounds_and_keeps_its_time_limit(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.call.SILENCE", 0)
    monkeypatch.setattr("irl_opt.runtime.call.GRACE", 0)
    example, steps = irl.examples.tandem_queues(5, 5), []
    irl.plan(example.mdp, example.reward, progress=steps.append)
    assert "rough policy 2" in steps[1].message and "evaluating a policy" in steps[-1].message
    with pytest.raises(irl.SolverError, match="time limit"):
        irl.plan(example.mdp, example.reward, time_limit=1e-9)


def test_planning_beyond_the_memory_is_refused(monkeypatch):
    example = irl.examples.maintenance()

    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("irl_opt.model.planning.plan.optimal_policy", exhausted)
    with pytest.raises(irl.TooLargeError, match="ran out of memory"):
        irl.plan(example.mdp, example.reward)
    monkeypatch.setattr("irl_opt.runtime.memory.NEGLIGIBLE", 0)
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 1e3)
    with pytest.raises(irl.TooLargeError, match="planning on 20 states"):
        irl.plan(example.mdp, example.reward)
