"""Stray decisions: when they count as mistakes, and what intervals make of a few."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.bench.targets.chain import with_options
from irl_opt.bench.targets.fitting import CAREER_WEIGHTS, career_features
from irl_opt.bench.targets.logs import noisy_log
from irl_opt.reports.fit_verdicts import verdicts
from tests.algorithms.fit.test_fit import coin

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


def test_a_rate_that_the_log_only_suggests_is_in_the_intervals_and_the_draws():
    rng = np.random.default_rng(1000)
    world = with_options(rng, strays=True, discount=False)
    log = irl.sample_log(world.mdp, world.expert(), episodes=200, steps=20, seed=rng)
    result = irl.fit(world.mdp, log, features=world.features)
    table = result.assessment.intervals
    assert result.mistake_rate == 0 and table["note"].str.contains("may be mistakes").all()
    assert (table["weight"] - world.weights > 4 * table["standard_error"]).all()
    assert (table["low"] < world.weights).all()
    assert (result.draws(100).weights.min() < world.weights).all()


@pytest.mark.parametrize("heads", [60, 75, 90])
def test_a_short_log_of_ordinary_choices_is_not_suspected(heads):
    mdp, log, features = coin(heads, 100 - heads)
    result = irl.fit(mdp, log, features=features)
    assert not result.draws(2).caveat and not result.assessment.intervals["note"].any()


def shop(unexplained):
    """Three choices whose worth falls with the state, and a fifth that follow another rule."""
    mdp, features = irl.MDP([np.eye(8)] * 3, 0.5), {"price": np.outer(np.arange(8), [0, 1, 1.5])}
    policy = irl.Chooser(pd.Series({"price": -1.0})).policy(mdp, features)
    log = irl.sample_log(mdp, 0.8 * policy + 0.2 * np.array(unexplained), episodes=3000, steps=1)
    return mdp, log, features


def test_even_strays_are_mistakes_and_uneven_ones_are_where_the_model_misses():
    mdp, log, features = shop([1 / 3] * 3)
    even = irl.fit(mdp, log, features=features)
    assert even.mistake_rate == pytest.approx(0.2, abs=0.03) and even.assessment.misfit is None
    mdp, log, features = shop([0, 0, 1])
    result, plain, forced = (
        irl.fit(mdp, log, features=features, mistakes=x) for x in ("auto", False, True)
    )
    assert result.mistake_rate == 0 and result.weights.equals(plain.weights)
    assessment = result.assessment
    assert assessment.misfit.rate == pytest.approx(forced.mistake_rate, rel=0.05)
    assert (assessment.misses["action"][:3] == 2).all() and assessment.misses["state"][0] > 5
    failed = [x.text for x in verdicts(assessment) if x.good is False]
    assert any("misses most: action 2 in state" in text for text in failed)


def test_an_optimal_expert_who_often_strays_has_a_rate():
    world, log = noisy_log(16, 100, 5)
    result = irl.fit(world.mdp, log, features=world.features)
    assert result.mistake_rate == pytest.approx(0.3, abs=0.02)


def test_a_wrong_constraint_does_not_turn_all_decisions_into_mistakes():
    mdp, log, features = shop([1 / 3] * 3)
    wrong = partial(irl.fit, mdp, log, features=features, subject_to=irl.Weight("price") >= 1)
    result, forced = wrong(), wrong(mistakes=True)
    assert result.mistake_rate == 0 and result.assessment.misfit.p_value is None
    row = forced.assessment.intervals.loc["price"]
    assert forced.mistake_rate > 0.99 and not row["identified"] and "all decisions" in row["note"]


def test_the_careers_are_the_plain_logit(data):
    rows = pd.read_csv(data / "careers" / "kw_97_data.csv").query("Age >= 16")
    men, choices = rows["Identifier"], ["school", "home", "white", "blue", "military"]
    action = rows["Choice"].map(dict(enumerate(choices, 1)))
    years = pd.get_dummies(action, dtype=int)
    table = (years.groupby(men).cumsum() - years)[["school", "white", "blue"]]
    table["school"] += rows["Experience_School"].groupby(men).transform("first")
    table = table.assign(episode=men, age=rows["Age"], action=action)
    log = irl.read_log(table, state=["age", "school", "white", "blue"])
    features = career_features(26)
    result = irl.fit(features.mdp, log, features=features)
    assert result.weights.to_dict() == pytest.approx(CAREER_WEIGHTS, abs=6e-4)
    assert result.l1_search is None and result.log_likelihood == pytest.approx(-1.183, abs=5e-4)
    assert result.assessment.misfit.rate == pytest.approx(0.39, abs=0.01)
    # 40,000 simulated men who start as the panel's do go to school for 3.25 years.
    prediction = irl.predict(result, draws=2)
    assert prediction.actions.loc["school", "value"] == pytest.approx(3.25, abs=0.01)
    assert prediction.today["action", "school"] == pytest.approx(3.25, abs=0.01)
    assert prediction.unseen.empty and not prediction.undetermined
