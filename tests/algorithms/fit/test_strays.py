"""A few stray decisions, which may be all that a log has of a rare action."""

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl

WORLD = irl.examples.maintenance()
TRUTH = pd.Series({"wear": -3.0, "repair": -3.6, "replace": -12.0})


def fitted(seed, **options):
    policy = irl.Chooser(TRUTH, 0, 0.005).policy(WORLD.mdp, WORLD.features)
    log = irl.sample_log(WORLD.mdp, policy, episodes=40, steps=50, seed=seed)
    return irl.fit(WORLD.mdp, log, features=WORLD.features, **options)


@pytest.mark.parametrize("seed", [0, 27])
def test_intervals_allow_for_strays_that_show_no_rate(seed):
    result, plain = fitted(seed), fitted(seed, mistakes=False)
    row, narrow = (x.assessment.intervals.loc["replace"] for x in (result, plain))
    assert result.mistake_rate == 0 and result.converged is True
    assert row["low"] < -12 < narrow["low"] and row["high"] == narrow["high"]
    assert "may be mistakes" in row["note"] and "mistakes" in result.draws(2).caveat
    ratio = result.assessment.ratio("replace", "repair")
    assert ratio["low"] < 12 / 3.6 < ratio["high"]


def test_an_action_that_may_be_all_strays_has_no_lower_end(tmp_path):
    result = fitted(7)
    row = result.assessment.intervals.loc["replace"]
    assert row["low"] == -np.inf and -12 < row["high"] < -8
    assert result.assessment.ratio("replace", "repair")["high"] == np.inf
    result.assessment.save(tmp_path / "report.md")
    assert "-inf" in (tmp_path / "report.md").read_text()


def test_asking_for_a_rate_finds_the_one_that_the_default_finds():
    asked = fitted(8, mistakes=True)
    assert asked.l1_search is None
    assert asked.mistake_rate == pytest.approx(fitted(8).mistake_rate, rel=0.01)
