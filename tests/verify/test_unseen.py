"""The exact check of evidence that leaves states out."""

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.verify.unseen import prove_observed


def fork(discount):
    """From 0, action 0 ends at once and action 1 leads to state 1, where both actions end."""
    return irl.MDP([np.eye(3)[[2, 2, 2]], np.eye(3)[[1, 2, 2]]], discount, terminal=[2])


@pytest.mark.parametrize("discount", [0.5, 1])
def test_a_gain_in_an_unseen_state_counts_however_small_it_is(discount):
    # The observed action ties with the way through state 1, but for the better action there.
    reward = np.array([[discount, 0], [1, 1 + 2.0**-50], [0, 0]])
    wrong_completion, unseen = np.array([[1.0, 0], [1, 0], [0, 0]]), np.array([False, True, False])
    assert prove_observed(fork(discount), wrong_completion, reward, unseen).optimal is False
    found = irl.certify(fork(discount), {0: 0}, reward, exact=True)
    assert found.policy_optimal and not found.exactly_optimal and found.best_deviation == (0, 1)


@pytest.mark.parametrize("discount", [0.5, 1])
def test_a_tie_in_an_unseen_state_does_not_spoil_the_proof(discount):
    found = irl.certify(fork(discount), {0: 0}, [[2, 0], [1, 1], [0, 0]], exact=True)
    assert found.proved and found.ties == found.indistinguishable == () and found.observed == 1
    assert found.least_loss == pytest.approx(2 - discount)


@pytest.mark.parametrize("exact", [False, True])
def test_a_cycle_that_pays_where_the_expert_never_goes_fails(exact):
    mdp = irl.MDP([np.eye(3)[[2, 2, 2]], np.eye(3)[[2, 1, 2]]], 1, terminal=[2])
    found = irl.certify(mdp, {0: 0}, [[0, -1], [0, 1], [0, 0]], exact=exact)
    assert not found.policy_optimal and found.paying_cycle == (1,) and not found.proved
