"""The total and the average, on models whose answers are published or plain."""

import gymnasium as gym
import numpy as np
import pytest

import irl_opt as irl
from irl_opt.numerics.arrays import selector
from tests.worlds import STAY, SWITCH, four_by_three, inventory, loop_or_leave


@pytest.mark.parametrize(
    ("name", "value"), [("CliffWalking", -13), ("FrozenLake", 14 / 17), ("Taxi", 7.93)]
)
def test_gymnasium_totals(name, value):
    env = gym.make(max(key for key in gym.registry if key.startswith(f"{name}-v")))
    mdp = irl.from_gymnasium(env, 1)
    best = irl.plan(mdp, irl.gymnasium_reward(env))
    assert mdp.start @ best.values == pytest.approx(value, abs=1e-9)
    assert best.gain is None
    assert bool(best.endless) == (name == "FrozenLake")


def test_russell_and_norvig():
    mdp, features = four_by_three()
    best = irl.plan(mdp, features["exit"] - 0.04 * features["step"])
    assert mdp.start @ best.values == pytest.approx(0.7053, abs=5e-5)
    problem = irl.Problem(mdp, best.policy, features=features)
    found = problem.subject_to(irl.Optimal(), irl.Weight("exit") == 1).ranges("step").to_frame()
    assert found.loc["step"].tolist() == pytest.approx([-0.0448, -0.0274], abs=5e-5)


def test_the_inventory_of_zheng_and_federgruen():
    mdp, features, levels = inventory()
    reward = -features["holding"] - 9 * features["shortage"] - 64 * features["order"]
    best = irl.plan(mdp, reward)
    assert levels[best.policy].tolist() == np.where(levels <= 6, 40, levels).tolist()
    assert best.gain == pytest.approx(-35.022, abs=5e-4)
    assert best.q_values.max(axis=1) == pytest.approx(best.values)
    assert irl.plan(mdp, reward + 1e9).gain == pytest.approx(best.gain + 1e9, abs=1e-6)
    problem = irl.Problem(mdp, best.policy, features=features)
    found = problem.subject_to(irl.Optimal(), irl.Weight("holding") == -1).ranges().to_frame()
    for name, truth in {"shortage": -9, "order": -64}.items():
        assert -np.inf < found.low[name] < truth < found.high[name] < 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: irl.MDP([SWITCH], 1, states=["a", "b"]), "from state 'a' to a terminal"),
        (
            lambda: irl.MDP([STAY], 0.9, states=["a", "b"], terminal="a").with_discount(1),
            "state 'b'",
        ),
        (lambda: irl.MDP([SWITCH], "average", states=["a", "b"], terminal="b"), "'b' is terminal"),
        (lambda: irl.MDP([STAY], "average", states=["a", "b"]), "state 'a' and state 'b'"),
        (lambda: irl.recover(loop_or_leave(), [0, 0]), "back to state 'here' for ever"),
        (lambda: irl.certify(loop_or_leave(), [0, 0], [0, 1]), "back to state 'here' for ever"),
        (lambda: irl.plan(loop_or_leave(), [1e-30, 1e9]), "cycle through state 'here' pays"),
        (lambda: irl.recover(irl.MDP([STAY, SWITCH], "average"), [0, 0]), "state 0 and state 1"),
        (lambda: irl.recover(irl.MDP([STAY, SWITCH], 0), [0, 1]), "0 is for fit and plan"),
        (lambda: irl.unroll(loop_or_leave(), 3, discount="average"), "no long-run average"),
    ],
)
def test_a_broken_condition_is_named(make, message):
    with pytest.raises(irl.InputError, match=message):
        make()


def test_the_best_average_may_need_two_classes():
    mdp = irl.MDP([STAY, [[0, 1], [0, 1]]], "average", states=["young", "old"])
    assert irl.plan(mdp, [1, 2]).gain == 2
    assert irl.plan(mdp, [2, 2]).policy[0] == 1
    with pytest.raises(irl.InputError, match=r"'young', which cannot be reached from state 'old'"):
        irl.plan(mdp, [2, 1])


def test_a_plan_passes_through_policies_with_two_classes():
    mdp = irl.MDP([np.eye(3), np.roll(np.eye(3), 1, axis=1)], "average")
    best = irl.plan(mdp, [[1, -500], [2, -500], [3, -500]], initial=[0, 1, 1])
    assert (best.policy.tolist(), best.gain) == ([1, 1, 0], 3)
    assert best.values == pytest.approx([-1006, -503, 0])


def test_a_periodic_chain_has_an_average():
    best = irl.plan(irl.MDP([STAY, SWITCH], "average"), [[1, 0], [1, 3]])
    assert (best.policy.tolist(), best.gain) == ([1, 1], 1.5)


def test_a_cycle_that_pays_nothing_does_not_keep_a_plan_from_ending():
    best = irl.plan(loop_or_leave(), [0, -1])
    assert (best.policy[0], best.values[0], best.endless) == (1, -1, ("here",))


def test_a_discount_of_zero_takes_the_best_at_once():
    best = irl.plan(irl.MDP([STAY, SWITCH], 0), [[1, 0], [50, 60]])
    assert (best.policy.tolist(), best.values.tolist()) == ([0, 1], [1, 60])


def queue(n, up, discount, **keywords):
    at = np.arange(n)
    ahead, back = (selector(to.clip(0, n - 1), n) for to in (at + 1, at - 1))
    return irl.MDP([up * ahead + (1 - up) * back], discount, **keywords)


@pytest.mark.parametrize("up", [0.1, 0.9])
def test_states_that_are_hardly_ever_visited_cost_no_digits(up):
    gain = irl.plan(queue(2000, up, "average"), np.arange(2000.0)).gain
    assert gain == pytest.approx(1 / 8 if up < 0.5 else 1999 - 1 / 8, abs=1e-9)


@pytest.mark.parametrize("n", [40, 400])
def test_an_end_that_takes_for_ever_is_refused(n):
    with pytest.raises(irl.SolverError, match=r"from state \d+ the policy takes over"):
        irl.plan(queue(n, 0.9, 1, terminal=[0]), -np.ones(n))


@pytest.mark.parametrize("discount", [1, "average"])
def test_a_far_better_reward_is_found_along_a_long_chain(discount):
    n, at = 20_000, np.arange(20_000)
    moves = [selector(to.clip(0, n - 1), n) for to in (at - 1, at + 1)]
    mdp = irl.MDP(moves, discount, terminal=[0, n - 1] if discount == 1 else None)
    reward = np.r_[0.5, np.full(n - 2, -1e-6), 1]
    assert irl.plan(mdp, reward, initial=np.zeros(n, int)).policy[1:-1].all()
