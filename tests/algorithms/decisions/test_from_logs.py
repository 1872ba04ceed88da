"""Predictions and safe policies from logs whose truth is known."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt import Weight
from irl_opt.algorithms.decisions import held, safe_program
from irl_opt.bench.targets import chain
from irl_opt.bench.targets.decisions import Case
from irl_opt.model.features import as_features

BUS_COLUMNS = {"episode": "bus", "step": "month", "state": "mileage_bin", "action": "decision"}


def expert(mdp, features, weights, **others):
    return irl.Chooser(pd.Series(weights, list(features)), **others).policy(mdp, features)


def worth(mdp, policy, reward):
    return irl.feature_expectations(mdp, policy, features={"r": reward}).iloc[0]


def failures(result):
    return [x.text for x in result.outputs().report().verdicts if x.good is False]


def passes(result):
    return any(x.good for x in result.outputs().report().verdicts)


def doubled(features, name, factor=2):
    return {**features, name: factor * np.asarray(features[name])}


def severity(discount=0.95):
    level = np.arange(10)
    down, up = np.eye(10)[np.maximum(level - 1, 0)], np.eye(10)[np.minimum(level + 1, 9)]
    wait, treat = (a * down + b * up + 0.45 * np.eye(10) for a, b in [(0.2, 0.35), (0.35, 0.2)])
    features = {"level": 1.0 * level, "treatment": np.outer(np.ones(10), [0, 1])}
    return irl.MDP({"wait": wait, "treat": treat}, discount), features


@cache
def patients(discount=0.95, estimated=False):
    mdp, features = severity(discount)
    log = irl.sample_log(mdp, expert(mdp, features, [-0.6, -1]), episodes=200, steps=20)
    given = irl.estimate_mdp(log, discount) if estimated else mdp
    return given, features, irl.fit(given, log, features=features)


def run_or_scrap():
    """Ages 0 to 5. Running adds a year half of the time, and scrapping ends the episode."""
    run = 0.5 * np.eye(7) + 0.5 * np.eye(7)[[1, 2, 3, 4, 5, 5, 6]]
    mdp = irl.MDP({"run": run, "scrap": np.eye(7)[[6] * 7]}, 0.9, terminal={6}, start=0)
    features = {"age": np.r_[0:6, 0.0], "scrap": np.eye(7)[6]}
    policy = expert(mdp, features, [-0.5, 2], intercept=1.5)
    return mdp, features, irl.sample_log(mdp, policy, episodes=500, steps=100)


# The start.


@cache
def drivers():
    links = {"state": [*"AABC"], "next_state": [*"BCDD"], "km": [1, 2, 1, 1]}
    roads = irl.read_network(links := pd.DataFrame(links), destinations=["D"])
    trips = {"episode": [1, 1, 1, 2, 2, 2], "state": [*"ABDACD"], "count": [30] * 3 + [10] * 3}
    log = irl.read_log(pd.DataFrame(trips))
    return roads, irl.fit(roads, log, features=irl.read_features(links, roads))


def test_a_prediction_starts_where_the_log_does_unless_a_start_was_given():
    roads, fit = drivers()
    prediction = irl.predict(fit, draws=40)
    assert prediction.start == "log"
    assert prediction.actions["value"]["A", "B"] == pytest.approx(0.75, abs=1e-4)
    assert prediction.today["action", ("A", "B")] == pytest.approx(0.75, abs=1e-4)
    assert prediction.mdp.start.max() == 1
    elsewhere = irl.predict(fit, roads.with_start(("D", "C")), draws=40)
    assert elsewhere.start == "given"
    assert elsewhere.today["action", ("C", "D")] == elsewhere.actions["value"]["C", "D"] == 1
    assert not elsewhere.change.to_numpy().any()


def test_the_logs_start_carries_over_to_another_order_horizon_or_context():
    mdp, features = severity()
    short, policy = irl.unroll(mdp, 3), expert(mdp, features, [-0.6, -1])
    log = irl.sample_log(mdp.with_start({2: 0.5, 7: 0.5}), policy, episodes=50, steps=3)
    fit, start = irl.fit(mdp, log, features=features), log.start()
    back = [x.toarray()[::-1, ::-1] for x in mdp.transitions]
    turned = irl.MDP(back, 0.95, states=range(10)[::-1], actions=mdp.actions)
    for changed, expected in [
        (turned, start[::-1]),
        (short, np.pad(start, (0, 30))),
        (irl.combine({"a": mdp, "b": mdp}), np.tile(start, 2) / 2),
    ]:
        assert irl.predict(fit, changed, draws=2).mdp.start == pytest.approx(expected)
    given = irl.fit(mdp.with_start(0), log, features=features)
    assert irl.predict(given, short, draws=2).mdp.start[0] == 1


def test_totals_show_no_start_and_a_new_start_state_is_noted():
    mdp, features = severity()
    totals = pd.DataFrame({"state": [1, 1, 5, 5], "action": ["wait", "treat"] * 2})
    fit = irl.fit(mdp, irl.read_log(totals.assign(count=[9, 5, 4, 9])), features=features)
    assert irl.predict(fit, draws=2).start == "default"
    wider = irl.MDP(dict.fromkeys(mdp.actions, np.ones((11, 11)) / 11), 0.95, start=10)
    given = {"level": np.arange(11), "treatment": np.outer(np.ones(11), [0, 1])}
    assert not irl.predict(fit, wider, features=given, draws=2).same_start


def test_an_estimated_models_start_is_named_for_what_it_is():
    mdp, features, log = run_or_scrap()
    rows = log.to_frame().dropna(subset="action")
    totals = rows.groupby(list(rows.columns[2:])).size().rename("count").reset_index()
    estimated = irl.estimate_mdp(log := irl.read_log(totals), 0.9)
    ages = {"age": pd.Series(features["age"], mdp.states)}
    prediction = irl.predict(irl.fit(estimated, log, features=ages), draws=2)
    assert prediction.start == "totals" and prediction.per == "episode"
    assert any("where episodes start" in x.text for x in prediction.outputs().report().verdicts)
    # These shares of the start do not add up to exactly 1.
    mdp, features = severity()
    log = irl.sample_log(mdp, expert(mdp, features, [-0.6, -1]), episodes=200, steps=20, seed=1)
    estimated = irl.estimate_mdp(log, 0.95)
    nudged = estimated.with_start(estimated.start * (1 + 1e-15 * np.arange(10)))
    assert irl.predict(irl.fit(nudged, log, features=features), draws=2).start == "log"


# The change, and states that the log hardly saw.


@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize("discount", [0.95, "average"])
def test_each_draw_is_compared_with_itself_in_its_own_model(discount, estimated):
    mdp, features, fit = patients(discount, estimated)
    dearer, draws, changes = doubled(features, "treatment", 1.05), fit.draws(40), []
    policies = [draws.policies(mdp, x) for x in (dearer, features)]
    for chooser, *both in zip(draws.choosers, *policies, strict=True):
        matrix = chooser.transitions if estimated else mdp.matrix
        own = irl.MDP(matrix.toarray().reshape(10, 2, 10), "average", layout="state,action,next")
        after, before = (worth(own, policy, features["treatment"]) for policy in both)
        changes.append(after - before)
    for model in (None, mdp):
        prediction = irl.predict(fit, model, features=dearer, draws=40)
        value, *ends = prediction.change.loc["action", "treat"]
        assert ends == pytest.approx([min(changes), max(changes)], abs=1e-6)
        level, low, high = prediction.actions.loc["treat"]
        assert value == pytest.approx(level - prediction.today["action", "treat"])
        assert low < prediction.today["action", "treat"] < high and np.ptp(ends) < (high - low) / 2
        assert not failures(prediction)


def test_a_row_that_the_user_changed_is_known_and_the_others_stay_uncertain():
    mdp, _, fit = patients(estimated=True)
    cure = np.eye(10)[[0] * 10]
    changed = irl.MDP({"wait": mdp.transitions[0], "treat": cure}, 0.95)
    wait, treat = (x.toarray() for x in irl.predict(fit, changed, draws=2).mdp.transitions)
    assert np.array_equal(treat, cure)
    assert wait == pytest.approx(fit.mdp.transitions[0].toarray())
    assert wait != pytest.approx(mdp.transitions[0].toarray())


def test_the_report_leads_with_the_change(tmp_path):
    _, features, fit = patients()
    prediction = irl.predict(fit, features=doubled(features, "treatment"), draws=40)
    report, (value, low, high) = prediction.outputs().report(), prediction.change.iloc[0]
    assert f"wait: by {value:.3f} ({low:.3f} to {high:.3f})" in report.verdicts[0].text
    assert report.sections[0].title == "Change from today"
    prediction.save(tmp_path / "a.json")
    saved = json.loads((tmp_path / "a.json").read_text())["change"]
    assert pd.DataFrame(saved)["low"].tolist() == pytest.approx(prediction.change["low"].tolist())


def test_the_table_has_the_paired_change():
    _, features, fit = patients()
    prediction = irl.predict(fit, features=doubled(features, "treatment"), draws=40)
    table = prediction.to_frame().set_index(["kind", "name"])
    assert np.array_equal(table[["change", "change_low", "change_high"]], prediction.change)
    assert table["change"].tolist() == pytest.approx((table["value"] - table["today"]).tolist())


def test_a_model_that_the_log_rejects_fails_its_prediction_and_proves_no_policy():
    mdp, features, right = patients()
    wrong = irl.fit(mdp.with_discount(0.3), right.decisions.log, features=features)
    assert "reject the discount" in failures(wrong)[0]
    assert "another discount" in failures(irl.predict(wrong, draws=2))[0]
    safe, doubtful = (irl.improve(x, baseline=x, draws=20) for x in (right, wrong))
    assert passes(safe) and doubtful.improved and not passes(doubtful)
    assert "another discount" in doubtful.caveat


def test_a_prediction_that_leaves_the_states_of_the_log_fails_and_names_them():
    mdp, features = severity()
    policy = expert(mdp, features, [-3, -1])
    fit = irl.fit(
        mdp, irl.sample_log(mdp.with_start(0), policy, episodes=90, steps=6), features=features
    )
    assert not failures(irl.predict(fit, draws=2))
    prediction = irl.predict(fit, features=doubled(features, "treatment", 100), draws=2)
    assert prediction.unseen.index[0] == 9 and prediction.unseen["decisions"].max() < 5
    assert "hardly saw: 9; 8" in failures(prediction)[0]


def test_the_bus_engines(data):
    folder = data / "bus-engines"
    log = irl.read_log(folder / "decisions.csv", **BUS_COLUMNS)

    def demand(mdp, *prices):
        bins = np.array(list(mdp.states), float)
        features = {"new": np.outer(bins >= 0, [0, 1]), "wear": np.outer(bins / 1000, [1, 0])}
        fit = irl.fit(mdp, log, features=features)
        return [irl.predict(fit, features=doubled(features, "new", price)) for price in prices]

    cheaper, dearer = demand(irl.read_mdp(folder / "transitions.csv", 0.9999), 0.95, 2)
    change = 1200 * cheaper.change.loc["action", "replace"]
    assert change.tolist() == pytest.approx([0.69, 0.61, 0.80], abs=0.03)
    assert not failures(cheaper) and "hardly saw: 89" in failures(dearer)[0]
    pool = {"keep": "shift", "replace": "anywhere"}
    assert "hardly saw: 77" in failures(*demand(irl.estimate_mdp(log, 0.9999, pool=pool), 2))[0]
    bins, shares = np.arange(200), enumerate([0.3489, 0.6394, 0.0117])
    keep = sum(share * np.eye(200)[np.minimum(bins + i, 199)] for i, share in shares)
    (right,) = demand(irl.MDP({"keep": keep, "replace": keep[0 * bins]}, 0.9999), 2)
    assert (1200 * right.actions.loc["replace"]).tolist() == pytest.approx([9, 8, 9.6], abs=0.15)
    assert not failures(right)


# The reward for each step.


def test_a_prediction_that_depends_on_a_confounded_weight_is_not_determined():
    mdp, features, log = run_or_scrap()
    fit, dearer = irl.fit(mdp, log, features=features), doubled(features, "scrap")
    prediction = irl.predict(fit, features=dearer, draws=40)
    assert prediction.undetermined == ("scrap", "intercept")
    assert "not determined" in failures(prediction)[0]
    assert prediction.actions.loc["run"].tolist()[1:] == [-np.inf, np.inf]
    assert prediction.change.loc["action", "run"].tolist()[1:] == [-np.inf, np.inf]
    assert prediction.actions.loc["scrap"].tolist() == pytest.approx([1, 1, 1])
    for unaffected in (features, doubled(features, "age")):
        other = irl.predict(fit, features=unaffected, draws=40)
        assert (other.undetermined, other.intervals) == ((), "statistical")
    pinned = irl.fit(mdp, log, features=features, subject_to=Weight("scrap") == 2)
    known = irl.predict(pinned, features=dearer)
    assert not known.undetermined
    assert known.actions.loc["run", "low"] < 3.9 < known.actions.loc["run", "high"] < 4.5


def test_weights_that_are_confounded_with_each_other_matter_only_if_one_changes():
    mdp, features, plain = patients()
    twins = {**features, "twin": features["treatment"], "one": np.ones(10)}
    fit = irl.fit(mdp, plain.decisions.log, features=twins)
    changes = [doubled(twins, name) for name in ("twin", "one")]
    found = [irl.predict(fit, features=x, draws=2).undetermined for x in changes]
    assert found == [("treatment", "twin"), ()]
    one, other = (irl.improve(fit, baseline=fit, features=x, draws=20) for x in changes)
    assert one.changes["twin"] == pytest.approx(0, abs=1e-6) and "'twin'" in one.caveat
    assert other.gain == other.possible_gain and not other.caveat


@pytest.mark.parametrize("factor", [1, 2, -2])
def test_a_safe_policy_loses_under_no_split_of_confounded_weights(factor):
    mdp, features, log = run_or_scrap()
    fit, changed = irl.fit(mdp, log, features=features), doubled(features, "scrap", factor)
    safe = irl.improve(fit, features=changed, baseline=fit, draws=40)
    assert safe.improved and "do not determine 'scrap'" in safe.caveat
    for constant in (1.5, 0):
        reward = 2 * changed["scrap"] - 0.5 * changed["age"] + constant * ~mdp.terminal
        assert worth(mdp, safe.policy, reward) > worth(mdp, fit.policy, reward)


def test_a_safe_policy_loses_neither_with_the_reward_for_each_step_nor_without_it():
    # A toll ends the trip at once. The free road takes 4 steps from A, and 2 from C.
    allowed = np.array([[1, 1], [0, 1], [1, 1], [0, 1], [0, 0]])
    moves = {"toll": np.eye(5)[[4] * 5], "free": np.eye(5)[[1, 2, 3, 4, 4]]}
    mdp = irl.MDP(
        moves, 1, states=[*"ABCDE"], allowed=allowed, terminal="E", start=[0.5, 0, 0.5, 0, 0]
    )
    features = {"toll": allowed * [1.0, 0.0]}
    log = irl.sample_log(mdp, expert(mdp, features, [-1], intercept=-1), episodes=2000, steps=9)
    fit = irl.fit(mdp, log, features=features)
    safe = irl.improve(fit, baseline=fit, draws=40)
    assert safe.improved and safe.gain == pytest.approx(safe.weights @ safe.changes)
    for reward in (-features["toll"] - allowed, -features["toll"]):
        assert worth(mdp, safe.policy, reward) >= worth(mdp, fit.policy, reward) - 1e-6


# Safe policies.


@pytest.mark.parametrize("evidence", ["policy", "log"])
def test_a_consistent_experts_fit_shows_no_change_to_be_safe(evidence):
    shop = irl.examples.maintenance()
    given = {state: shop.mdp.actions[shop.policy[state]] for state in range(0, 20, 3)}
    if evidence == "log":
        given = irl.sample_log(shop.mdp.with_start(None), shop.policy, episodes=9, steps=5)
    fit, cheaper = (
        irl.fit(shop.mdp, given, features=shop.features),
        doubled(shop.features, "replace", 0.3),
    )
    safe = irl.improve(fit, features=cheaper, baseline=shop.policy, draws=20)
    assert safe.possible_gain > 0 and "use recover" in safe.caveat
    assert not safe.improved and not passes(safe)


def test_draws_with_no_spread_show_no_change_to_be_safe():
    mdp, features = severity()
    fit = irl.fit(mdp, expert(mdp, features, [-0.6, -1]), features=features)
    safe = irl.improve(fit, baseline=fit, draws=20)
    assert safe.possible_gain > 0 and "no spread" in safe.caveat
    assert not safe.improved and not passes(safe)


@pytest.mark.parametrize("discount", [0.95, "average"])
def test_a_safe_policy_is_checked_in_each_draws_own_model(discount, monkeypatch):
    monkeypatch.setattr(held, "ENOUGH_MOVES", 0)  # Under the average, few wait in states 3 to 8.
    mdp, features, fit = patients(discount, estimated=True)
    dearer = doubled(features, "treatment")
    baseline = irl.plan(mdp, as_features(mdp, dearer).reward(fit.weights * [1, 3])).policy
    safe, gains = irl.improve(fit, features=dearer, baseline=baseline, draws=40), []
    for draw in fit.draws(40).choosers:
        matrix = draw.transitions.toarray().reshape(10, 2, 10)
        own = irl.MDP(matrix, discount, layout="state,action,next", start=mdp.start)
        reward = as_features(own, dearer).reward(draw.weights)
        gains.append(worth(own, safe.policy, reward) - worth(own, baseline, reward))
    assert safe.improved and safe.gain == pytest.approx(np.mean(gains))
    assert safe.worst_gain == pytest.approx(np.sort(gains)[:2].mean(), abs=1e-4)
    budget = irl.Occupancy(mdp).of(features["treatment"]) <= 100
    assert irl.improve(fit, baseline=fit, subject_to=budget, draws=20).mdp is mdp


@pytest.mark.parametrize(
    ("make", "seed"),
    [(chain.random_model, 2), (chain.with_options, 157)],
)
def test_a_best_baseline_is_kept_where_the_draws_have_their_own_models(make, seed):
    world = make(rng := np.random.default_rng(seed))
    log = irl.sample_log(world.mdp, world.expert(), episodes=200, steps=20, seed=rng)
    mdp = irl.estimate_mdp(log, 0.9, pool=world.pool, unseen="stay")
    fit = irl.fit(mdp, log, features=world.features, **world.keywords)
    best = np.eye(mdp.n_actions)[world.q(np.max).argmax(axis=1)] * world.acting[:, None]
    assert not irl.improve(fit, baseline=best).improved


def test_a_draws_gain_in_the_program_is_right_to_first_order_where_episodes_end():
    _, features, log = run_or_scrap()
    known = Weight("scrap") == 2
    fit = irl.fit(irl.estimate_mdp(log, 0.9), log, features=features, subject_to=known)
    safe = irl.improve(fit, baseline=fit, draws=20)
    assert safe.improved and safe.solution.objective == pytest.approx(safe.gain, rel=0.01)


@pytest.mark.parametrize("after", ["recover", 0.95, "average"])
def test_mixing_planned_policies_gives_the_optimum_of_the_whole_program(after, monkeypatch):
    monkeypatch.setattr(safe_program, "SMALL_MODEL", 0)
    if after == "recover":
        case = Case.of(6, 2, 0.3)
        safe = irl.improve(case.recovered(), case.changed, baseline=case.expert)
    else:
        mdp, features = severity(after)
        log = irl.sample_log(mdp, expert(mdp, features, [-0.6, -1]), episodes=8, steps=5)
        fit = irl.fit(mdp, log, features=features, l1=0)
        safe = irl.improve(fit, features=doubled(features, "treatment"), baseline=fit, draws=40)
    assert safe.solver == "planning" and 0 < safe.gain < 0.999 * safe.possible_gain
    assert safe.gain == pytest.approx(safe.solution.objective, rel=1e-3)


@pytest.mark.parametrize("result", [lambda: patients()[2], lambda: Case.of(3, 0, 1).recovered()])
def test_too_many_draws_are_refused_at_once(result):
    with pytest.raises(irl.TooLargeError, match="1,000,000,000 draws"):
        irl.predict(result(), draws=10**9)
    with pytest.raises(irl.TooLargeError, match="1,000,000,000 draws"):
        irl.improve(found := result(), baseline=found, draws=10**9)


def test_the_command_scales_a_feature_by_next_state_in_every_draw(cli):
    log = patients()[2].decisions.log
    columns = {name: getattr(log, name) for name in ("episode", "state", "action", "next_state")}
    pd.DataFrame(columns).to_csv("log.csv", index=False)
    moves = pd.MultiIndex.from_product([range(10), range(2), range(10)], names=list(columns)[1:])
    table = moves.to_frame(index=False)
    table.assign(level=table["next_state"], dose=table["action"]).to_csv("f.csv", index=False)
    command = "predict --log log.csv --features f.csv --discount 0.95 --scale dose=2 --draws 40"
    for option in ([], ["--fixed-transitions", "--mistakes", "0.1"]):
        code, out, _ = cli(*command.split(), *option, "--json")
        figures = pd.DataFrame(json.loads(out)["figures"]).set_index("name")
        doses, treatments = (figures.loc[x, ["value", "low", "high"]] for x in ("dose", "1"))
        assert code == 0 and doses.tolist() == pytest.approx((2 * treatments).tolist())


def test_a_draw_whose_visits_cannot_be_counted_is_left_out():
    # The expert leaves with a chance of exp(w), and in some draws that is under 1e-11.
    mdp = irl.MDP({"stay": np.eye(2), "leave": np.eye(2)[[1, 1]]}, 0.0, terminal={1}, start=0)
    totals = pd.DataFrame({"state": 0, "action": ["stay", "leave"], "count": [8, 4]})
    features = {"leave": np.array([[0, 1], [0, 0]])}
    fit = irl.fit(mdp, irl.read_log(totals), features=features)
    prediction = irl.predict(fit, features=doubled(features, "leave", 20), draws=100)
    assert 50 < prediction.n_draws < 100 and "were left out" in prediction.caveat
