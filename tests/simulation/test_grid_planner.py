import numpy as np
import pytest
from hypothesis import given

import irl_opt as irl
from irl_opt.model.planning.plan import relative_q_values
from tests.simulators import Line, random_world
from tests.worlds import experts, mdp_of, seeds


@pytest.mark.parametrize("noise", [0, 0.03])
def test_it_heads_for_the_reward(noise):
    planner = irl.GridPlanner(Line(noise), 0.9, low=0, high=1, cells=40)
    policy = planner(lambda s: -np.abs(s - 0.5))
    assert policy(np.array([0.0, 0.3, 0.7, 1.0])).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(("reward", "action"), [(1.0, 0), (-1.0, 1)])
def test_an_ending_stops_the_reward(reward, action):
    planner = irl.GridPlanner(Line(goal=0.95), 0.99, low=0, high=1, cells=40)
    assert planner(lambda s: s * 0 + reward)(np.array([0.9])) == action


def test_whole_numbers_get_a_cell_each():
    world, reward = random_world(2), np.array([0, 1, -1, 0, 2, 0.5])
    policy = irl.GridPlanner(irl.MDPSimulator(mdp_of(world)))(lambda s: reward[s])
    assert world.regret(policy(np.arange(6)), reward) < 0.02


def test_the_planned_car_reaches_the_goal():
    car = irl.examples.mountain_car(cells=40)
    assert irl.simulate(car.simulator, car.policy, episodes=50, steps=200).terminated.all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs low= and high="),
        ({"low": [0, 0], "high": 1}, "2 axes, but a state has 1"),
        ({"low": 0, "high": 1, "cells": 10**9}, "past the limit"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(irl.InputError, match=message):
        irl.GridPlanner(Line(), 0.9, **keywords)


@given(experts(), seeds)
def test_relative_values_rank_actions_as_exact_ones_do(expert, rng):
    mdp = mdp_of(expert[0])
    reward = rng.normal(size=mdp.n_states)
    rough, exact = relative_q_values(mdp, reward), irl.plan(mdp, reward).q_values
    assert np.ptp(rough[mdp.allowed] - exact[mdp.allowed]) <= 1e-6
