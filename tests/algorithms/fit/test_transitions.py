"""A model from `estimate_mdp`, whose transitions are fitted along with the weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.bench.targets.chain import _walk, severity
from irl_opt.reports.fit_verdicts import verdicts

WORLD = severity(None)
FEATURES, TRUTH = WORLD.features, WORLD.weights


def simulated(seed, episodes=200):
    return irl.sample_log(WORLD.mdp, WORLD.expert(), episodes=episodes, steps=20, seed=seed)


def covered(result):
    table = result.assessment.intervals
    return ((table["low"] < TRUTH) & (table["high"] > TRUTH)).tolist()


@pytest.fixture(scope="module")
def case():
    log = simulated(1)
    mdp = irl.estimate_mdp(log, 0.95)
    return mdp, log, irl.fit(mdp, log, features=FEATURES)


def test_the_joint_fit_covers_where_the_two_step_fit_does_not(case):
    mdp, log, joint = case
    fixed = irl.fit(mdp, log, features=FEATURES, transitions="fixed", mistakes=False)
    assert covered(joint) == [True, True] and covered(fixed) == [False, False]
    assert joint.mistake_rate == 0 and all(x.good is not False for x in verdicts(joint.assessment))
    known = irl.fit(
        irl.MDP(mdp.transitions, 0.95, actions=mdp.actions), log, features=FEATURES, mistakes=False
    )
    assert fixed.weights.tolist() == known.weights.tolist() and fixed.mdp is mdp
    assert joint.policy == pytest.approx(joint.chooser.policy(joint.mdp, FEATURES))
    assert 0.001 < abs(joint.mdp.matrix - mdp.matrix).max() < 0.2
    assert joint.mdp.coverage is mdp.coverage


def test_draws_and_resamples_carry_their_own_transitions(case):
    mdp, log, joint = case
    draws = joint.draws(200)
    error = joint.assessment.intervals["standard_error"]
    assert draws.weights.std().tolist() == pytest.approx(error, rel=0.2)
    assert joint.assess(20).intervals["standard_error"].tolist() == pytest.approx(error, rel=0.5)
    # The choices tell a little about the moves, so these spread a little less than frequencies.
    row = log.counts().argmax()
    drawn = np.array([x.transitions[[row]].data for x in draws.choosers])
    p = mdp.matrix[[row]].data
    ratio = drawn.std(axis=0) / np.sqrt(p * (1 - p) / log.counts().max())
    assert drawn.sum(axis=1) == pytest.approx(1) and ((ratio > 0.5) & (ratio < 1.15)).all()


def test_shifts_that_the_edge_cuts_off_are_not_taken_for_staying():
    log = simulated(2, episodes=1000)
    mdp = irl.estimate_mdp(log, 0.95, pool={"wait": "shift", "treat": "shift"})
    joint = irl.fit(mdp, log, features=FEATURES)
    wait, treat = (x.toarray()[5, 4:7] for x in joint.mdp.transitions)
    assert [*wait, *treat] == pytest.approx([0.2, 0.45, 0.35, 0.35, 0.45, 0.2], abs=0.015)
    assert mdp.transitions[0][5, 5] > 0.48 and covered(joint) == [True, True]


def test_another_discount_a_start_and_contexts_keep_the_evidence(case):
    mdp, log, joint = case
    moved = irl.estimate_mdp(log, 0.5).with_discount(0.95).with_start(0)
    assert irl.fit(moved, log, features=FEATURES).weights.tolist() == pytest.approx(joint.weights)
    # Two contexts that share one estimate are that one model, wherever the episodes took place.
    rows = log.to_frame()
    both = irl.read_log(rows.assign(site=rows["episode"] % 2), state=["site", "state"])
    sites = irl.combine({0: mdp, 1: mdp.with_start(0)}, part="site")
    shared = irl.fit(sites, both, features=FEATURES)
    assert shared.weights.tolist() == pytest.approx(joint.weights, rel=1e-3)


def test_a_horizon_has_the_same_transitions_at_every_step():
    truth = irl.unroll(WORLD.mdp, 6)
    expert = irl.Chooser(pd.Series(TRUTH, list(FEATURES))).policy(truth, FEATURES)
    rows = irl.sample_log(truth, expert, episodes=600, steps=6).to_frame()
    log = irl.read_log(rows[["episode", "step", "state", "action", "next_state"]])
    mdp = irl.estimate_mdp(log, 0.9)
    joint = irl.fit(irl.unroll(mdp, 6), log, features=FEATURES)
    wait = joint.mdp.transitions[0].toarray()
    assert wait[:10, 10:20] == pytest.approx(wait[40:50, 50:60]) and covered(joint) == [True, True]
    assert 0.001 < np.abs(wait[:10, 10:20] - mdp.transitions[0]).max() < 0.1


def test_the_scale_of_fractional_weights_does_not_matter(case):
    _, log, joint = case
    light = replace(log, weight=np.full(len(log), 0.25))
    other = irl.fit(irl.estimate_mdp(light, 0.95), light, features=FEATURES)
    figures = ["weight", "low", "high"]
    expected = joint.assessment.intervals[figures].to_numpy()
    assert other.assessment.intervals[figures].to_numpy() == pytest.approx(expected, rel=1e-3)


def test_transitions_that_bend_to_ever_larger_weights_are_separation(monkeypatch):
    monkeypatch.setattr("irl_opt.algorithms.fit.descent.MOST_ROUNDS", 25)
    mdp = irl.MDP([_walk(6, 0.1, 0.6), _walk(6, 0.5, 0.1)], 0.9, start=0)
    features = {"wear": np.arange(6), "fix": np.tile([0, 1], (6, 1))}
    expert = irl.Chooser(pd.Series({"wear": -1.2, "fix": -2.5})).policy(mdp, features)
    log = irl.sample_log(mdp, expert, episodes=15, steps=15, seed=6)
    estimate = irl.estimate_mdp(log, 0.9, unseen="stay")
    result = irl.fit(estimate, log, features=features, l1=0, mistakes=False, max_rounds=25)
    assert result.separated and result.converged and result.weights.abs().max() < 100
    assert any("Pool them" in verdict.text for verdict in verdicts(result.assess(0)))


def test_too_many_transitions_are_refused_with_the_way_out(case, monkeypatch):
    mdp, log, _ = case
    monkeypatch.setattr("irl_opt.algorithms.fit.fit.MOST_ESTIMATED", 50)
    with pytest.raises(irl.TooLargeError, match=r'has 56\. .* transitions="fixed"'):
        irl.fit(mdp, log, features=FEATURES)
    assert irl.fit(mdp, log, features=FEATURES, transitions="fixed").converged
    with pytest.raises(irl.InputError, match="'auto' or 'fixed', not 'joint'"):
        irl.fit(mdp, log, transitions="joint")
