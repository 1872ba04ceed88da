import numpy as np
import pytest

import irl_opt as irl
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import as_features


@pytest.mark.parametrize("discount", [0.9, 1])
def test_backward_induction_agrees_with_policy_iteration(discount, monkeypatch):
    rng = np.random.default_rng(0)
    allowed = (rng.random((5, 3)) < 0.7) | (np.arange(3) == 1)
    mdp = irl.MDP(list(rng.dirichlet(np.ones(5), (3, 5))), 0.9, allowed=allowed, terminal=[0])
    mdp = irl.unroll(mdp, 4, discount=discount)
    table = {"state": rng.normal(size=5), "pair": lambda s, a: np.sin(s + 2 * a)}
    features, parameters = as_features(mdp, table), Parameters.of([1, -2], 0.3, 0.1, discount)
    staged = GeneralLogit.of(features, parameters)
    monkeypatch.setattr("irl_opt.logit.stages.FEW_STAGES", 0)
    general = GeneralLogit.of(features, parameters)
    assert len(staged.stages.runs) == 4 and general.stages is None
    shares, columns = rng.random(mdp.shape) * mdp.allowed, np.arange(5)
    assert staged.values == pytest.approx(general.values)
    assert staged.choices == pytest.approx(general.choices)
    assert staged.gradient(shares) == pytest.approx(general.gradient(shares))
    assert staged.advantages(columns) == pytest.approx(general.advantages(columns))


def test_a_model_with_a_cycle_has_no_stages():
    mdp = irl.MDP([[[0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]]], 0.9, terminal=[2])
    features = as_features(mdp, None)
    assert GeneralLogit.of(features, Parameters.of(np.ones(3), 0, 0, 0.9)).stages is None
