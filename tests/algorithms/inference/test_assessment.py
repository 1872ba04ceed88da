"""What `fit` adds to its model by default, and whether its intervals and verdicts are honest."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import irl_opt as irl
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.loss import LogitLoss
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import as_features
from tests.algorithms.fit.test_fit import coin, log_policy
from tests.judge import World
from tests.worlds import mdp_of


def random_world(seed=0, discount=0.9, ends=0):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.full(8, 0.2), (3, 8))
    world = World(p, discount, np.ones((8, 3), bool), np.arange(8) < ends)
    return world, dict(zip("ab", rng.normal(size=(2, 8)), strict=True))


def simulate(world, reward, episodes=40, steps=25, mistakes=0.0, seed=0):
    lots = world.allowed / world.allowed.sum(axis=1, keepdims=True)
    policy = (1 - mistakes) * np.exp(log_policy(world, reward)) + mistakes * lots
    return irl.sample_log(mdp_of(world), policy, episodes=episodes, steps=steps, seed=seed)


def as_lists(log):
    return [np.c_[log.state, log.action][log.episode == e] for e in range(len(log.episodes))]


def verdicts(result):
    return {v["text"]: v["mark"] for v in json.loads(result.outputs().json())["verdicts"]}


def mark(result, words):
    return next((mark for text, mark in verdicts(result).items() if words in text), None)


@pytest.fixture(scope="module")
def plain():
    world, features = random_world()
    log = simulate(world, 2 * features["a"] - features["b"])
    return mdp_of(world), log, features, irl.fit(mdp_of(world), log, features=features)


def test_slopes_and_curvatures_match_differences():
    world, features = random_world(ends=2)
    rng, features = np.random.default_rng(0), as_features(mdp_of(world), features)
    shares = rng.random((8, 3)) * features.mdp.allowed
    logit = GeneralLogit.of(features, Parameters.of(np.array([1.0, -2.0]), -0.5, 0.1, 0.9))
    loss = LogitLoss.of(logit, shares)
    pairs = [[loss.at(loss.point + s * h) for s in (1, -1)] for h in 1e-5 * np.eye(5)]
    slope = [(up.value - down.value) / 2e-5 for up, down in pairs]
    curvature = np.array([(up.gradient - down.gradient) / 2e-5 for up, down in pairs])
    columns = np.arange(5)
    advantages = logit.advantages(columns)
    assert logit.gradient(shares)[:4] == pytest.approx(slope[:4], rel=1e-5)
    scores = logit.scores(columns, advantages)
    assert -np.einsum("sa,sak->k", shares, scores) == pytest.approx(slope, rel=1e-5)
    hessian = logit.hessian(columns[:4], advantages[:, :, :4], shares)
    assert hessian == pytest.approx(curvature[:4, :4], abs=1e-4)


def test_standard_errors_of_a_coin_by_hand():
    mdp, log, features = coin(60, 40)
    result = irl.fit(mdp, [episode * 10 for episode in log], features=features)
    for errors in "hessian", "bhhh":
        row = result.assess(errors=errors).intervals.loc["heads"]
        assert row["standard_error"] == pytest.approx(np.sqrt(1 / 600 + 1 / 400))
        assert row["high"] - row["weight"] == pytest.approx(1.959964 * row["standard_error"])
    # Ten copies of a decision within its episode are no more evidence than one.
    row, error = result.assessment.intervals.loc["heads"], np.sqrt((1 / 60 + 1 / 40) * 100 / 99)
    assert row["standard_error"] == pytest.approx(error)
    assert row["high"] == pytest.approx(np.log(1.5) + stats.t.ppf(0.975, 99) * error)
    assert result.assessment.samples["heads"].std() == pytest.approx(error, rel=0.1)


def test_episodes_that_are_all_alike_give_no_interval_of_width_zero():
    mdp, _, features = coin(0, 0)
    result = irl.fit(mdp, [[(0, 1), (0, 1), (0, 0)]] * 10, features=features)
    row = result.assessment.intervals.loc["heads"]
    assert row["standard_error"] == pytest.approx(np.sqrt(1 / 20 + 1 / 10))
    assert "Hessian" in row["note"]
    assert result.assess(3).intervals["low"].isna().all()


def test_a_bound_cuts_an_interval_off_and_holds_in_every_draw(plain):
    mdp, log, features, _ = plain
    result = irl.fit(mdp, log, features=features, subject_to=irl.Weight("b") >= 0)
    row = result.assessment.intervals.loc["b"]
    assert row["weight"] == row["low"] == 0 < row["high"]
    assert 0 <= result.draws(50).weights["b"].min() < 1e-12
    assert mark(result, "pull against a side constraint") == "note"
    assert mark(result, "excludes zero") == "note"


def test_an_equality_is_one_parameter(plain):
    mdp, log, features, _ = plain
    tied = irl.fit(mdp, log, features=features, subject_to=irl.Weight("a") == -2 * irl.Weight("b"))
    one = irl.fit(mdp, log, features={"b": features["b"] - 2 * features["a"]})
    columns = ["weight", "low", "high", "standard_error"]
    expected = one.assessment.intervals[columns].loc["b"].tolist()
    assert tied.assessment.intervals[columns].loc["b"].tolist() == pytest.approx(expected, abs=1e-4)
    draws = tied.draws(20).weights
    assert draws["a"].tolist() == pytest.approx((-2 * draws["b"]).tolist())


def test_the_ends_of_a_ratio_are_where_its_contrast_is_just_significant(plain):
    mdp, log, features, result = plain
    ratio = result.assess(errors="hessian").ratio("a", "b")
    assert ratio["low"] < -2 < ratio["high"]
    for end in ratio[["low", "high"]]:
        # Here the weight of "a" is a − end·b.
        mixed = {"a": features["a"], "b": features["b"] + end * features["a"]}
        row = irl.fit(mdp, log, features=mixed).assess(errors="hessian").intervals.loc["a"]
        assert min(abs(row["low"]), abs(row["high"])) < 1e-5
    idle = irl.fit(mdp, log, features=features | {"c": np.arange(8) % 2}).assessment
    assert idle.ratio("a", "c")[["low", "high"]].tolist() == [-np.inf, np.inf]


def test_an_expert_who_never_errs_has_no_interval(plain):
    mdp, _, features, _ = plain
    log = irl.sample_log(mdp, irl.plan(mdp, features["a"]).policy, episodes=10, steps=10)
    result = irl.fit(mdp, log, features=features, l1=0)
    for table in result.assessment.intervals, result.assess(2).intervals:
        assert table["low"].isna().all() and not table["identified"].any()
        assert table["note"].str.contains("perfectly separated").all()
    assert "separated" in result.draws(2).caveat


@pytest.mark.parametrize("side", [[], irl.Box(1000), irl.Weight("a") >= irl.Weight("b")])
def test_confounded_weights_are_the_smallest_that_fit_and_have_no_interval(plain, side):
    mdp, log, features, alone = plain
    result = irl.fit(mdp, log, features=features | {"twin": 2 * features["b"]}, subject_to=side)
    a, b = alone.weights
    assert result.weights.tolist() == pytest.approx([a, b / 2, b / 4], abs=1e-4)
    table = result.assessment.intervals
    assert table["low"].isna().tolist() == [False, True, True]
    assert table.loc["a", "low"] == pytest.approx(alone.assessment.intervals.loc["a", "low"], 1e-4)
    assert table.loc["b", "note"] == "no interval: confounded with twin"
    assert np.isnan(result.assessment.ratio("a", "b")["low"])


def test_treatment():
    wait, treat = np.zeros((2, 3, 3))
    wait[0], treat[0] = [0, 0.5, 0.5], [0, 0.9, 0.1]
    mdp = irl.MDP([wait, treat], 0.99, terminal=[1, 2])
    features = {"alive": [0, 1, 0], "dose": [[0, 1], [0, 0], [0, 0]]}
    log = [[(0, 1)]] * 90 + [[(0, 0)]] * 10
    result = irl.fit(mdp, log, features=features, subject_to=irl.Weight("dose") == -1)
    assert result.weights["alive"] == pytest.approx(8.0738, abs=1e-4)
    assert result.intercept == result.mistake_rate == result.l1 == 0
    table = result.assess(errors="hessian").intervals
    assert table.loc["alive", "standard_error"] == pytest.approx(1 / 3 / 0.396)
    assert table.loc["dose", "note"] == "fixed by the side constraints"


def test_the_intercept_keeps_a_random_expert_from_wanting_the_end():
    world, features = random_world(ends=2)
    mdp, features = mdp_of(world), features | {"win": np.eye(8)[0]}
    uniform = np.full((8, 3), 1 / 3)
    result = irl.fit(mdp, uniform, features=features, subject_to=irl.Box(0.5))
    assert result.weights.tolist() == pytest.approx([0, 0, 0], abs=1e-4)
    assert result.intercept == pytest.approx(-np.log(3), abs=1e-4)
    without = irl.fit(mdp, uniform, features=features, intercept=False)
    assert without.intercept == 0 and without.weights["win"] > 0.5


@pytest.mark.parametrize("held", [np.arange(8) >= 2, np.arange(8) < 2])
def test_a_feature_that_acts_as_a_constant_keeps_its_effect(held):
    world, features = random_world(ends=2)
    log = simulate(world, features["a"] - 2.0 * held)
    results = [
        irl.fit(mdp_of(world), log, features=features | {"c": held}, intercept=intercept)
        for intercept in ("auto", False)
    ]
    assert results[0].intercept == 0 and results[0].weights["c"] < -1
    pd.testing.assert_series_equal(*(result.weights for result in results))


def inventory():
    """Zheng and Federgruen's: an action is the level to order up to."""
    levels = np.arange(-25, 71)
    demand = stats.poisson.pmf(np.arange(200), 10)
    after = levels[:, None] - np.arange(200)
    moves = np.array([np.bincount(row.clip(-25) + 25, demand, 96) for row in after])
    allowed = levels[None] >= levels[:, None]
    mdp = irl.MDP([np.tile(row, (96, 1)) for row in moves], 0.99, allowed=allowed, start=25)
    features = {
        "holding": np.tile(after.clip(0) @ demand, (96, 1)),
        "shortage": np.tile((-after).clip(0) @ demand, (96, 1)),
        "order": levels[None] > levels[:, None],
    }
    return mdp, as_features(mdp, features)


@pytest.mark.parametrize("rate", [0.05, 0])
def test_stray_orders_are_mistakes_and_leave_the_costs_alone(rate):
    mdp, features = inventory()
    expert = irl.Chooser(pd.Series({"holding": -1, "shortage": -9, "order": -64}) / 2, 0, rate)
    log = irl.sample_log(mdp, expert.policy(mdp, features), episodes=20, steps=100)
    result = irl.fit(mdp, log, features=features)
    ratio = result.assessment.ratio("order", "holding")
    assert 58 < ratio["value"] < 72 and ratio["low"] < 64 < ratio["high"]
    assert result.mistake_rate == pytest.approx(rate, rel=0.25)
    if rate:
        low, high = result.assessment.other_parameters.loc["mistake rate", ["low", "high"]]
        assert low < rate < high
        without = irl.fit(mdp, log, features=features, mistakes=False)
        assert without.mistake_rate == 0
        assert not 58 < without.weights["order"] / without.weights["holding"] < 72


def test_an_expert_who_errs_only_by_mistake_is_separated():
    world = irl.examples.maintenance(8)
    log = irl.sample_log(world.mdp, 0.9 * np.eye(3)[world.policy] + 0.1 / 3, episodes=20, steps=50)
    result = irl.fit(world.mdp, log, features=world.features)
    assert result.separated and result.mistake_rate == pytest.approx(0.1, abs=0.03)
    seen = log.counts().sum(axis=1) > 20
    assert (irl.plan(world.mdp, result.reward).policy == world.policy)[seen].all()


def test_a_missing_feature_is_not_blamed_on_the_discount_alone():
    world = irl.examples.maintenance()
    truth = pd.Series({"wear": -1, "repair": -1.2, "replace": -4})
    policy = irl.Chooser(truth).policy(world.mdp, world.features)
    log = irl.sample_log(world.mdp, policy, episodes=100, steps=50)
    result = irl.fit(world.mdp, log, features={x: world.features[x] for x in ("wear", "repair")})
    assert mark(result, "a feature is probably missing") == "fail"


def test_a_wrong_discount_is_rejected_and_can_be_estimated():
    world = irl.examples.maintenance(10)
    features = world.features
    truth = pd.Series({"wear": -1, "repair": -1.2, "replace": -4})
    policy = irl.Chooser(truth).policy(world.mdp, features)
    log = irl.sample_log(world.mdp, policy, episodes=200, steps=200)
    right, wrong = (irl.fit(world.mdp, log, features=features, discount=x) for x in (0.95, 0.999))
    assert mark(right, "reject the discount") is None and mark(right, "excludes zero") == "pass"
    assert (
        mark(wrong, "a smaller discount fits") == "fail" and mark(wrong, "excludes zero") == "note"
    )
    result = irl.fit(world.mdp, log, features=features, discount="estimate")
    table = result.assess(errors="hessian").to_frame().set_index("name")
    assert ((table["low"] < [*truth, 0.95]) & (table["high"] > [*truth, 0.95])).all()
    # At an end of the interval, the likelihood has fallen by half of χ²'s quantile.
    at_end = irl.fit(world.mdp, log, features=features, discount=table.loc["(discount)", "low"])
    assert (result.log_likelihood - at_end.log_likelihood) * len(log) == pytest.approx(
        1.92, abs=0.1
    )
    assert len({chooser.discount for chooser in result.draws(5).choosers}) == 5


def test_a_discount_that_the_weights_can_mimic_gets_no_narrow_interval():
    # A job search: accept the offer, or draw another. An intercept stands for any patience.
    offers = np.arange(9) < 8
    mdp = irl.MDP([np.eye(9)[[8] * 9], np.tile(offers / 8, (9, 1))], 0.9, terminal=[8])
    features = {"wage": np.outer(np.arange(9) * offers, [1, 0])}
    expert = irl.Chooser(pd.Series({"wage": 2.0}), -1.0, 0.1)
    log = irl.sample_log(mdp, expert.policy(mdp, features), episodes=2000, steps=30)
    result = irl.fit(mdp, log, features=features, discount="estimate", mistakes=True)
    row = result.assessment.other_parameters.loc["discount"]
    assert [row["low"], row["high"]] == pytest.approx([0.001, 0.9999]) and not row["identified"]
    assert np.ptp(result.discount_profile["log_likelihood"]) < 1e-7
    assert mark(result, "do not determine the discount") == "note"


def test_two_kinds_of_expert_are_told_from_one(plain):
    mdp, log, features, result = plain
    assert mark(result, "do not share one reward") is None
    other = simulate(random_world()[0], 0.5 * features["a"] - features["b"], seed=1)
    pooled = irl.fit(mdp, as_lists(log) + as_lists(other), features=features)
    assert mark(pooled, "do not share one reward") == "fail"
    episodes, first = pooled.assessment.episodes, as_lists(log)[0]
    assert episodes["decisions"].tolist() == [25] * 80
    expected = np.log(pooled.policy[first[:, 0], first[:, 1]]).sum()
    assert episodes["log_likelihood"].iloc[0] == pytest.approx(expected)


def test_a_sure_sign_is_no_pass_without_beating_the_baseline():
    mdp, log, features = coin(80, 20)
    result = irl.fit(mdp, log, features=features)
    assert result.assessment.intervals.loc["heads", "low"] > 0
    assert mark(result, "excludes zero for 1 of 1") == "note"


def test_an_assessment_that_runs_out_of_time_says_what_it_lacks(plain):
    mdp, log, features, result = plain
    for fit in result, irl.fit(mdp, log, features=features, l1=0.01):
        late = fit.assess(time_limit=1e-9)
        assert late.held_out.empty and late.intervals["low"].isna().all()
        assert mark(late, "before the fit was scored") == "note"
        assert mark(late, "no interval: the time limit") == "note"
        with pytest.raises(irl.SolverError, match="time limit"):
            fit.draws(time_limit=1e-9)


def test_draws_are_seeded_and_choose_in_another_model(plain):
    result = plain[-1]
    draws = result.draws(3, seed=1)
    assert not draws.caveat and draws.weights.equals(result.draws(3, seed=1).weights)
    assert not draws.weights.equals(result.draws(3, seed=2).weights)
    world, other = random_world(seed=5, discount=0.5)
    policies = draws.policies(mdp_of(world), {"b": other["b"], "a": other["a"]})
    for (a, b), policy in zip(draws.weights.to_numpy(), policies, strict=True):
        assert policy == pytest.approx(np.exp(log_policy(world, a * other["a"] + b * other["b"])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mistakes": 1}, "below 1"),
        ({"intercept": "yes"}, "'auto' or a number"),
        ({"discount": "auto"}, "'estimate' or a number"),
    ],
)
def test_bad_options(options, message):
    mdp, log, features = coin(3, 2)
    with pytest.raises(irl.InputError, match=message):
        irl.fit(mdp, log, features=features, **options)
