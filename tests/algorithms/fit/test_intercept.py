"""The constant for each step, in a machine that is run or scrapped."""

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.reports.fit_verdicts import verdicts

AGES = np.arange(7)
MDP = irl.MDP(
    {"run": (np.eye(7) + np.eye(7)[(AGES + 1).clip(max=5)]) / 2, "scrap": np.eye(7)[[6] * 7]},
    0.9,
    terminal=[6],
    start=0,
)
FEATURES = {"age": AGES * (AGES < 6), "scrap": AGES == 6}
EXPERT = irl.Chooser(pd.Series({"age": -0.5, "scrap": 2.0}), 1.5).policy(MDP, FEATURES)
LOG = irl.sample_log(MDP, EXPERT, episodes=600, steps=30)


def test_a_weight_that_is_confounded_with_it_says_so():
    result = irl.fit(MDP, LOG, features=FEATURES)
    assessment = result.assessment
    age, scrap = (assessment.intervals.loc[name] for name in FEATURES)
    assert age["identified"] and age["low"] < -0.5 < age["high"]
    assert not scrap["identified"] and "confounded with the intercept" in scrap["note"]
    assert assessment.confounded == (("scrap", "(intercept)"),) and result.intercept == 0
    assert not assessment.other_parameters.loc["intercept", "identified"]
    assert any("a constant for each step from scrap" in x.text for x in verdicts(assessment))
    assert irl.fit(MDP, LOG, features=FEATURES, intercept=1.5).assessment.confounded == ()


@pytest.mark.parametrize("side", [irl.Weight("scrap") == 2, irl.Weight("scrap") >= 2])
def test_side_constraints_count(side):
    result = irl.fit(MDP, LOG, features=FEATURES, subject_to=side)
    assert [*result.weights, result.intercept] == pytest.approx([-0.5, 2, 1.5], abs=0.1)
    reward = np.column_stack(list(FEATURES.values())) @ result.weights
    reward += result.intercept * (AGES < 6)
    assert result.reward == pytest.approx(reward)
    assert result.to_frame()["reward"].tolist() == pytest.approx(reward)


def test_a_feature_that_is_the_constant_stands_in_for_it():
    features = {"age": FEATURES["age"], "step": AGES < 6}
    free = irl.fit(MDP, LOG, features=features)
    assert free.intercept == 0 and free.assessment.intervals["identified"].all()
    held = irl.fit(MDP, LOG, features=features, subject_to=irl.Weight("step") == -1)
    assert held.reward == pytest.approx(free.reward, abs=1e-3) and held.intercept > 2
