import numpy as np
import pytest

import irl_opt as irl
from tests.simulators import Line, powers, random_world, rightwards
from tests.worlds import mdp_of, switch


@pytest.mark.parametrize("mixed", [False, True])
def test_sampled_margins_lie_within_four_standard_errors_of_the_exact_ones(mixed):
    world = random_world(1)
    policy = world.probabilities(world.best_policy(np.arange(6.0)))
    if mixed:
        policy[0] = 0.3, 0, 0.7
    simulator = irl.MDPSimulator(mdp_of(world))
    margins = irl.sample_margins(simulator, policy, world.acting, rollouts=3000, horizon=80)
    exact = np.concatenate(list(world.margin_rows(policy).values()))
    mean, error = margins.mean[margins.deviations], margins.standard_error[margins.deviations]
    assert mean.shape == exact.shape
    z = (mean - exact) / error
    assert np.abs(z).max() < 4
    assert 0.6 < z.std() < 1.4, "the errors are neither inflated nor too small"
    assert error.max() < 0.03


def test_margins_worked_out_by_hand_count_a_terminal_state_once():
    margins = irl.sample_margins(
        Line(goal=0.95), rightwards, [0.9], features=lambda s: np.c_[s, s * 0 + 1], discount=0.5
    )
    right, left = np.array([1.0, 1]), np.array([0.8 + 0.9 / 2 + 1 / 4, 1.75])
    assert margins.mean[0, 0] == pytest.approx(right - left)
    assert margins.deviations.tolist() == [[True, False]]
    assert (margins.rollouts, margins.horizon) == (1, 10)


def test_actions_share_their_random_numbers_even_after_others_have_ended():
    class Drift(Line):
        def step(self, states, actions, rng):
            reached = states + actions + 5 * rng.normal(size=len(states))
            return reached, reached > 1e5 + 0.5 - 1e3 * actions

    states = [1e5 - 500, 0.0, 3.0]
    margins = irl.sample_margins(
        Drift(), rightwards, states, features=lambda s: s[:, None], discount=0.5, rollouts=5
    )
    assert margins.mean[1:, 0, 0] == pytest.approx(2 * (1 - 0.5**10))
    assert margins.standard_error[1:].max() < 1e-6


def test_a_copy_of_the_experts_action_is_no_deviation():
    mdp = irl.MDP([np.eye(2), np.eye(2)[::-1], np.eye(2)], 0.9)
    margins = irl.sample_margins(mdp, [1, 0], [0, 1])
    assert margins.deviations.tolist() == [[True, False, True], [False, True, False]]


def test_noise_gets_more_rollouts_and_the_seed_decides_it():
    states = np.array([0.2, 0.5])
    one, same, other = (
        irl.sample_margins(Line(0.1), rightwards, states, features=powers, discount=0.9, seed=seed)
        for seed in (1, 1, 2)
    )
    assert (one.rollouts, one.horizon) == (32, 66)
    assert np.array_equal(one.mean, same.mean)
    assert not np.array_equal(one.mean, other.mean)
    assert states.tolist() == [0.2, 0.5], "Line steps in place, but not on the caller's array"


def test_a_disallowed_action_or_unknown_state_is_named():
    mdp = mdp_of(random_world(0))
    with pytest.raises(irl.InputError, match="action 0 in the state 1, which is not allowed"):
        irl.sample_margins(mdp, lambda states: states * 0, [1])
    with pytest.raises(irl.InputError, match="holds 6, which is no state"):
        irl.sample_margins(mdp, rightwards, [6])


@pytest.mark.parametrize("start", [0.1, 0.8])
def test_randomness_that_a_trial_misses_is_not_called_exact(start):
    class Slippery(Line):
        def step(self, states, actions, rng):
            slips = rng.random(len(states)) < 1e-4 if (states > 0.7).any() else False
            return np.where(slips, 0, states + 0.01 * actions), states > 2

    states = np.full(64, start)
    states[1] = 0.8  # The trial takes every other state.
    margins = irl.sample_margins(Slippery(), rightwards, states, features=powers, discount=0.5)
    assert margins.rollouts == 32


def test_an_mdps_states_may_be_named():
    margins = irl.sample_margins(switch(states=["a", "b"]), {"a": 1, "b": 0}, ["b"])
    assert margins.states.tolist() == [1]
