"""Transitions and rewards as MDPtoolbox and MATLAB hold them."""

import numpy as np
import pytest
from scipy import sparse

import irl_opt as irl
from irl_opt.model.rewards import as_reward

RANDOM = np.random.default_rng(0)
P = RANDOM.dirichlet(np.ones(3), (2, 3))
P[0, 0] = [0, 1, 0]
R = RANDOM.normal(size=P.shape)
MEAN = np.einsum("asn,asn->sa", P, R)


def cells(matrices, shape=(2,)):
    boxed = np.empty(2, object)
    boxed[0], boxed[1] = map(sparse.csc_matrix, matrices)
    return boxed.reshape(shape)


FORMS = {
    "action first": lambda x: x,
    "action last": lambda x: x.transpose(1, 2, 0),
    "lists": lambda x: x.tolist(),
    "sparse": lambda x: tuple(map(sparse.csr_matrix, x)),
    "objects": cells,
    "cells": lambda x: cells(x, (1, 2)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_rewards_on_transitions_are_averaged(form):
    mdp = irl.MDP(form(P), 0.9, states=[*"xyz"])
    assert as_reward(mdp, form(R)) == pytest.approx(MEAN)
    assert irl.plan(mdp, form(R)).values == pytest.approx(irl.plan(mdp, MEAN).values)
    assert as_reward(irl.unroll(mdp, 2), form(R))[:6] == pytest.approx(np.tile(MEAN, (2, 1)))


def test_minus_infinity_is_told_about_allowed():
    mdp, reward = irl.MDP(P, 0.9), R.copy()
    reward[0, 0, 0] = -np.inf  # That move cannot happen.
    assert as_reward(mdp, reward) == pytest.approx(MEAN)
    reward[1, 2] = -np.inf
    for given in reward, np.where([[0, 0], [0, 0], [0, 1]], -np.inf, MEAN):
        with pytest.raises(irl.InputError, match=r"state 2, action 1.*allowed="):
            irl.plan(mdp, given)
        assert irl.plan(irl.MDP(P, 0.9, allowed=[[1, 1], [1, 1], [1, 0]]), given).policy[2] == 0


def test_shapes_that_are_wrong_or_ambiguous():
    with pytest.raises(irl.InputError, match=r"needs 2 matrices of shape \(3, 3\)"):
        irl.plan(irl.MDP(P, 0.9), R[:, :2])
    square, reward = irl.MDP([np.eye(2), np.eye(2)[::-1]], 0.9), np.arange(8.0).reshape(2, 2, 2)
    with pytest.raises(irl.InputError, match="axes are ambiguous"):
        irl.plan(square, reward)
    assert as_reward(square, list(reward)).tolist() == [[0, 5], [3, 6]]
