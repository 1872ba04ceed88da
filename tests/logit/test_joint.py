"""The likelihood of choices and moves together, against differences and a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

import irl_opt as irl
from irl_opt.logit.joint import JointLoss
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.moves import Moves
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import as_features


def world(discount, ends=0):
    rng = np.random.default_rng(0)
    mdp = irl.MDP(list(rng.dirichlet(np.ones(4), (2, 4))), discount, terminal=np.arange(4) < ends)
    policy = rng.dirichlet([3, 3], 4) * mdp.allowed
    return irl.sample_log(mdp, policy, episodes=60, steps=5), rng.normal(size=(2, 4))


@pytest.mark.parametrize(
    ("discount", "ends", "pool"), [(0.9, 0, None), (1, 1, [0]), ("average", 0, {1: "shift"})]
)
def test_the_slope_and_the_curvature_are_those_of_the_profile(discount, ends, pool):
    log, (a, b) = world(discount, ends)
    mdp = irl.estimate_mdp(log, discount, pool=pool)
    features = as_features(mdp, {"a": a, "move": lambda s, action, to: b[to] * (s - action)})
    logit = GeneralLogit.of(features, Parameters.of([0.5, -0.4], -2.0 * ends, 0.1, mdp.gamma))
    moves = Moves(features, mdp.evidence)
    here = JointLoss.around(moves, logit, log.counts() * 1.0, 0)
    around = [[here.at(here.point + s * step) for s in (1, -1)] for step in 1e-2 * np.eye(5)[:4]]
    gradient, hessian, _ = here.derivatives(np.arange(4))
    slopes = [(up.value - down.value) / 2e-2 for up, down in around]
    curves = np.array([(up.gradient - down.gradient)[:4] / 2e-2 for up, down in around])
    assert gradient == pytest.approx(slopes, rel=5e-3, abs=1e-5)
    assert hessian == pytest.approx(curves, rel=1e-2, abs=5e-4)
    fixed = here.logit.hessian(np.arange(4), here.logit.advantages(np.arange(4)), here.shares)
    assert hessian != pytest.approx(fixed, rel=5e-2, abs=5e-3)


def test_a_general_optimiser_finds_the_same_maximum():
    log, (a, b) = world(0.6)
    counts, moves = log.counts(), np.zeros((4, 2, 4))
    np.add.at(moves, (log.state, log.action, log.next_state), 1)

    def transitions(x):
        return softmax(np.where(moves > 0, x[2:].reshape(moves.shape), -np.inf), axis=2)

    def loss(x):
        p, values = transitions(x), np.zeros(4)
        reward = x[0] * a[:, None] + x[1] * p @ b
        for _ in range(50):
            values = np.logaddexp(*(q := reward + 0.6 * p @ values).T)
        return -np.vdot(counts, q - values[:, None]) - moves[moves > 0] @ np.log(p[moves > 0])

    best = minimize(loss, np.r_[0, 0, np.log(moves.clip(1)).ravel()]).x
    features = {"a": a, "b": lambda s, action, to: b[to]}
    result = irl.fit(irl.estimate_mdp(log, 0.6), log, features=features, mistakes=False)
    assert result.weights.tolist() == pytest.approx(best[:2], abs=1e-3)
    p = transitions(best)
    assert result.mdp.matrix.toarray() == pytest.approx(p.reshape(8, 4), abs=1e-4)
    assert result.reward == pytest.approx(best[0] * a[:, None] + best[1] * p @ b, abs=1e-2)
