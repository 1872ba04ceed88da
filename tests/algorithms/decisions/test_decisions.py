"""The centre, predictions, safe policies and questions."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt import L1, Weight, Weights
from irl_opt.algorithms.decisions import guarantees
from irl_opt.algorithms.decisions.rates import Rates
from irl_opt.algorithms.inference.uncertainty import Behaviour
from irl_opt.bench.targets.decisions import Case
from irl_opt.model.features import as_features
from tests.algorithms.fit.test_fit import coin
from tests.judge import World
from tests.worlds import SOLVERS, mdp_of, seeds, treatment, worlds

SHOP = irl.examples.maintenance()
FEW = settings(max_examples=max(settings().max_examples // 5, 1))


def choice(*options):
    """One state, whose actions have these features. The expert takes the first."""
    return irl.MDP([np.eye(1)] * len(options), 0.5), [0], np.array([options], float)


def centre(mdp, policy, features, **keywords):
    return irl.recover(mdp, policy, features=features, **keywords)


@cache
def shop():
    return centre(SHOP.mdp, SHOP.policy, SHOP.features)


@cache
def moved():
    case = Case.of(6, 0, 0.5)
    return case, case.recovered()


def queue(rates, service=1.0, size=25):
    """Two classes ask for a place. An action admits none, the first, the second or both."""
    total, level = sum(rates) + service, np.arange(size)
    admitted = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * rates / total
    p = np.zeros((4, size, size))
    for action, up in enumerate(admitted.sum(axis=1)):
        p[action, level, np.minimum(level + 1, size - 1)] += up
        p[action, level, np.maximum(level - 1, 0)] += service / total
        p[action, level, level] += 1 - up - service / total
    allowed = np.ones((size, 4), bool)
    allowed[-1, 1:] = False
    features = {"waiting": level / total, "first": np.tile(admitted[:, 0], (size, 1))}
    features["second"] = np.tile(admitted[:, 1], (size, 1))
    return irl.MDP(list(p), "average", allowed=allowed), features


def thresholds(mdp, features, weights):
    parts = (
        w * np.reshape(x, (mdp.n_states, -1))
        for w, x in zip(weights, features.values(), strict=True)
    )
    policy = irl.plan(mdp, sum(parts)).policy
    return policy, np.array([(policy % 2).sum(), (policy // 2).sum()])


# The centre.


def test_the_centre_of_a_wedge_and_of_a_triangle():
    wedge = centre(*choice([1, 0], [0, 0], [0, 1]))
    assert wedge.choose == "center" and wedge.l1 is None
    # w₀ ≥ 0 and w₀ ≥ w₁ leave the angles from −90° to 45°.
    assert wedge.weights.tolist() == pytest.approx([1, -np.tan(np.pi / 8)], abs=0.02)
    corner = [Weights() >= 0, Weight(0) == 1]
    triangle = centre(*choice([1, 0, 0], [0, 1, 1]), subject_to=corner)
    assert triangle.weights.tolist() == pytest.approx([1, 1 / 3, 1 / 3], abs=0.01)
    assert triangle.held is None
    assert triangle.ranges().to_frame()["high"].tolist() == pytest.approx([1, 1, 1])


def test_a_side_constraint_with_variables_of_its_own_shapes_the_centre():
    given = [Weights() >= 0, Weight(0) == 1, L1() <= 1.5]
    found = centre(*choice([1, 0, 0], [0, 1, 1]), subject_to=given)
    assert found.weights.tolist() == pytest.approx([1, 1 / 6, 1 / 6], abs=0.01)


def test_ties_and_equalities_are_kept_exactly():
    mdp, _, features = choice([1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0])
    mixing = centre(mdp, [[0.3, 0.7, 0, 0]], features)
    equal = centre(mdp, [0], features, subject_to=[Weight(0) <= Weight(1)])
    for found in (mixing, equal):
        assert found.weights[0] == pytest.approx(found.weights[1], abs=1e-9)
        assert found.weights[0] - found.weights[2] > 0.5
    assert (mixing.certificate.ties, equal.certificate.ties) == ((), (0,))
    assert irl.predict(mixing, draws=5).policy == pytest.approx(np.array([[0.3, 0.7, 0, 0]]))


def test_a_flat_direction_is_left_out_of_the_centre_but_not_of_the_draws():
    mdp, policy, features = choice([1, 1, 0], [0, 0, 0])
    found = centre(mdp, policy, features)
    assert found.weights.tolist() == pytest.approx([1, 1, 0])
    for changed in ([[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0, 0, 0]]):
        prediction = irl.predict(found, features=np.array([changed], float), draws=20)
        assert prediction.actions.loc[0].tolist() == pytest.approx([1, 0, 1])


def test_which_answer_is_chosen():
    grid = irl.examples.gridworld()
    for features in (None, np.eye(25)):
        assert centre(grid.mdp, grid.policy, features).choose == "sparse"
    assert centre(SHOP.mdp, SHOP.policy, SHOP.features, l1=0.1).choose == "sparse"
    assert centre(SHOP.mdp, SHOP.policy, SHOP.features).weights.equals(shop().weights)
    for wrong in ({"choose": "middle"}, {"choose": "center", "l1": 0.1}):
        with pytest.raises(irl.InputError, match=r"middle|leave out"):
            irl.recover(grid.mdp, grid.policy, **wrong)


def test_the_centre_predicts_a_queues_thresholds_without_bias():
    today = queue([0.5, 0.6])
    later = [queue(rates) for rates in ([0.25, 0.3], [0.35, 0.3], [0.2, 0.6], [0.4, 0.2])]

    @cache
    def weights(policy, choose):
        given = {"subject_to": Weight("waiting") == -1, "r_max": 1e3, "choose": choose}
        return centre(today[0], list(policy), today[1], **given).weights

    errors = {"center": [], "sparse": []}
    for i, rewards in enumerate(np.random.default_rng(0).uniform([12, 4], [20, 10], (20, 2))):
        truth, changed = [-1, *rewards], later[i % 4]
        policy, expected = tuple(thresholds(*today, truth)[0]), thresholds(*changed, truth)[1]
        for choose in errors if i < 4 else ["center"]:
            errors[choose].append(thresholds(*changed, weights(policy, choose))[1] - expected)
    # Chance alone moves a mean of 40 errors by 0.1.
    assert abs(np.mean(errors["center"])) <= 0.2
    assert np.mean(errors["sparse"]) <= -1


# Properties.


@st.composite
def recovered(draw):
    """A world, its features and true weights, the expert, and what `recover` makes of them."""
    world, rng = draw(worlds(discounts=(0.5, 0.9, 0.99))), draw(seeds)
    features = rng.integers(-16, 17, (len(world.terminal), rng.integers(2, 5))) / 16
    weights = rng.normal(size=features.shape[1])
    policy = world.best_policy(features @ weights)
    try:
        found = centre(mdp_of(world), policy, features, choose="center")
    except irl.InfeasibleError:
        assume(False)
    return world, features, weights, policy, found


@FEW
@given(recovered())
def test_the_centre_explains_the_policy_and_predicts_it(case):
    world, _, _, policy, found = case
    assert world.exact_advantages(policy, found.reward).max() <= 1e-6
    # An equal model that is another object, so that the expert is planned for afresh.
    prediction = irl.predict(found, mdp_of(world), draws=8)
    assert prediction.policy == pytest.approx(found.problem.expert.policy)
    assert prediction.questions.empty
    table = prediction.to_frame()
    for column in ("value", "low", "high"):
        assert table[column].tolist() == pytest.approx(table["today"].tolist())


@FEW
@given(recovered(), seeds, st.sampled_from([0.05, 0.5, 1.0]), st.booleans())
def test_the_safe_policy_never_loses(case, rng, share, pinned):
    world, features, weights, policy, found = case
    if pinned:
        found = centre(mdp_of(world), policy, features, subject_to=Weight(0) == weights[0], r_max=9)
    other = rng.dirichlet(np.full(len(policy), 0.3), world.p.shape[:2])
    p = (1 - share) * world.p + share * other
    changed = World(p, world.discount, world.allowed, world.terminal)
    mdp = mdp_of(changed)
    safe = irl.improve(found, mdp, baseline=policy)
    ends = found.consistent.subject_to(irl.Box(10)).ranges().witnesses.values()
    gains = [
        mdp.start @ (changed.values(safe.policy, reward) - changed.values(policy, reward))
        for reward in (found.reward, features @ weights, *(end.reward for end in ends))
    ]
    assert min(gains) >= -1e-6 / (1 - world.discount)
    assert gains[0] == pytest.approx(safe.gain, abs=1e-7)
    assert -1e-6 <= safe.worst_gain <= safe.gain + 1e-6 <= safe.possible_gain + 2e-6


# Predictions.


@cache
def treated():
    mdp, features = treatment()
    log = [[(0, int(i < 90)), (1, None)] for i in range(100)]
    return mdp, features, irl.fit(mdp, log, features=features, subject_to=Weight("dose") == -1)


def test_a_fit_predicts_a_logit_chooser_per_episode():
    _, features, fit = treated()
    today = irl.predict(fit)
    assert today.per == "episode"
    # The interval is that of a share of 90 in 100.
    assert today.actions.loc["treat"].tolist() == pytest.approx([0.9, 0.82, 0.945], abs=0.025)
    dearer = irl.predict(
        fit, features={"dose": 3 * np.array(features["dose"]), "alive": [0, 1, 0]}, draws=5
    )
    share = 1 / (1 + np.exp(2) / 9)
    assert dearer.policy[0, 1] == pytest.approx(share, abs=1e-5)
    assert dearer.features["value"].tolist() == pytest.approx([0.5 + 0.4 * share, 3 * share], 1e-4)


def test_figures_count_from_the_start_and_may_be_infinite():
    go = [[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    features = {"away": [0, 1, 2, 5]}
    for terminal, expected in [((), 0.25 + 0.75 * 5), ({3}, np.inf), ({1, 3}, 0.25 + 0.75 * 7)]:
        mdp = irl.MDP([go, np.eye(4)], 0.5, start=0, terminal=terminal)
        found = centre(mdp, irl.plan(mdp, features["away"]).policy, features)
        assert irl.predict(found, draws=2).features.loc["away"].tolist() == pytest.approx(
            [expected] * 3
        )


@pytest.mark.parametrize("unit", [1, 0.1, 1e-9, 1e9])
@pytest.mark.parametrize(("start", "total"), [(0, 5 / 3), (1, -4 / 3), (None, 0)])
def test_gains_and_losses_that_cancel_on_a_cycle_have_a_finite_total(unit, start, total):
    mdp = irl.MDP([np.eye(4)[[1, 2, 0, 3]]], 0.9, terminal={3}, start=start)
    tables = {"swings": [3, -1, -2, 0], "drifts": [3, -1, -2.000001, 0], "end": [0, 0, 0, 1]}
    rates = Rates(
        as_features(mdp, pd.DataFrame(tables) * unit), mdp.start, Behaviour(mdp.allowed * 1.0)
    )
    # From state 0 the partial sums are 3, 2, 0, 3, 2, 0 and so on.
    assert rates.values[1:] / unit == pytest.approx([total, -np.inf, 0], abs=1e-6)


@pytest.mark.parametrize("unit", [4, 1, 1e-3])
def test_the_default_r_max_cuts_no_prediction(unit):
    features = {**SHOP.features, "wear": SHOP.features["wear"] / 4}
    features = {name: unit * np.asarray(values) for name, values in features.items()}
    found = centre(SHOP.mdp, SHOP.policy, features, subject_to=Weight("wear") == -1)
    assert found.weights.tolist() == pytest.approx([-1, -0.55, -1.73], abs=0.02)
    cheaper = irl.predict(
        found, features={**features, "replace": features["replace"] / 2}, draws=40
    )
    assert cheaper.actions.loc["replace"].tolist() == pytest.approx([0.118, 0, 0.118], abs=1e-3)


def test_too_few_draws_of_a_fit_give_no_interval(tmp_path):
    mdp, log, features = coin(60, 40)
    fit = irl.fit(mdp, log, features=features)
    one, few, enough = (irl.predict(fit, draws=n) for n in (1, 39, 40))
    assert [x.intervals for x in (one, few, enough)] == ["spread", "spread", "statistical"]
    assert one.to_frame()[["low", "high"]].isna().all(axis=None) and "40 draws" in few.caveat
    # Only the least and the greatest of 40 draws hold 95% of the distribution.
    shares = [policy[0, 1] for policy in fit.draws(40).policies(mdp, features)]
    assert enough.actions.iloc[1, 1:].tolist() == pytest.approx([min(shares), max(shares)])
    one.save(tmp_path / "one.md")
    assert "single draw" in (tmp_path / "one.md").read_text(encoding="utf-8")
    with pytest.raises(irl.InputError, match="takes 20 draws"):
        irl.improve(fit, baseline=fit, draws=19)


def test_the_loops_over_draws_keep_the_time_limit():
    for result in (shop(), treated()[2]):
        with pytest.raises(irl.SolverError, match="time limit"):
            irl.predict(result, time_limit=1e-9)
        with pytest.raises(irl.SolverError, match="time limit"):
            irl.improve(result, baseline=result, time_limit=1e-9)


def test_a_changed_model_is_matched_by_its_labels():
    case, found = moved()
    back = slice(None, None, -1)
    matrices = [m.toarray()[back, back] for m in case.changed.transitions[back]]
    turned = irl.MDP(matrices, 0.9, states=range(30)[back], actions=range(4)[back])
    plain, other = (irl.predict(found, mdp, draws=10) for mdp in (case.changed, turned))
    assert other.policy[back, back] == pytest.approx(plain.policy)
    pd.testing.assert_frame_equal(other.actions.sort_index(), plain.actions, check_index_type=False)
    with pytest.raises(irl.InputError, match="has state 'x', for which today's has no features"):
        irl.predict(found, irl.MDP([np.eye(2)], 0.9, states=[0, "x"]))
    with pytest.raises(irl.InputError, match="give every feature"):
        irl.predict(shop(), features={"wear": SHOP.features["wear"]})
    with pytest.raises(irl.InputError, match="recover or fit, not a Plan"):
        irl.predict(irl.plan(SHOP.mdp, SHOP.reward))


@pytest.mark.parametrize("alone", [True, False])
def test_a_feature_by_next_state_follows_the_changed_dynamics(alone):
    def model(first, second):
        return irl.MDP([[[1 - p, p]] * 2 for p in (first, second)], 0.5)

    moves = pd.MultiIndex.from_product([[0, 1]] * 2, names=["state", "next_state"])
    table = pd.DataFrame({"hit": [0, 1, 0, 1]}, moves)
    features = table if alone else {"idle": [1, 1], "hit": table["hit"]}
    found = centre(model(0.2, 0.6), [1, 1], features)
    prediction = irl.predict(found, model(0.9, 0.6), draws=2)
    assert prediction.policy[:, 0].all()
    assert prediction.features["value"].tolist() == pytest.approx([0.9] if alone else [1, 0.9])


def test_a_horizon_keeps_todays_features():
    short = irl.unroll(SHOP.mdp, 12)
    prediction = irl.predict(shop(), short, draws=4)
    assert prediction.actions["value"].sum() == pytest.approx(12)
    given = irl.predict(shop(), short, features=SHOP.features, draws=4)
    pd.testing.assert_frame_equal(prediction.features, given.features)


def test_an_answer_settles_its_question():
    mdp, policy, features = choice([1, 0, 0], [0, 1, 0], [0, 0, 1])
    found = centre(mdp, policy, features)
    without = irl.MDP(mdp.transitions, 0.5, allowed=[[False, True, True]])
    questions = irl.predict(found, without, draws=40).questions
    assert questions["disagreement"].tolist() == pytest.approx([0.5], abs=0.05)
    for action in (1, 2):
        answered = irl.predict(found, without, answers={0: action}, draws=10)
        assert answered.questions.empty and answered.policy[0, action] == 1
        assert answered.weights[action] > answered.weights[3 - action] + 0.2
    with pytest.raises(irl.InfeasibleError, match="none of 20 rewards"):
        irl.predict(found, answers={0: 1}, draws=2)


# Safe policies.


def test_every_backend_finds_the_same_safe_policy():
    case, found = moved()
    first, *others = (
        irl.improve(found, case.changed, baseline=case.expert, solver=x) for x in ["auto", *SOLVERS]
    )
    assert first.improved and case.regret(first.policy) < case.regret(case.expert) / 2
    assert [x.gain for x in others] == pytest.approx([first.gain] * len(others), rel=1e-4)


def test_where_nothing_is_safely_better_the_baseline_is_kept():
    mdp, policy, features = choice([1, 0, 0], [0, 1, 0], [0, 0, 1])
    found = centre(mdp, policy, features)
    without = irl.MDP(mdp.transitions, 0.5, allowed=[[False, True, True]])
    for action in (1, 2):
        kept = irl.improve(found, without, baseline=[action])
        assert (kept.improved, kept.gain, kept.policy[0, action]) == (False, 0, 1)
    best = 1 + found.weights[[1, 2]].argmax()
    known = Weight(best) >= Weight(3 - best)
    assert irl.improve(found, without, baseline=[3 - best], subject_to=known).policy[0, best] == 1


def test_limits_on_the_policy():
    mdp, policy, features = choice([1], [0])
    found, first = centre(mdp, policy, features), irl.Occupancy(mdp)[0]
    limited = irl.improve(found, baseline=[1], subject_to=first <= 0.5)
    assert limited.policy[0].tolist() == pytest.approx([0.25, 0.75])
    with pytest.raises(irl.InfeasibleError, match=r"baseline meets Occupancy\(mdp\)\[0\] <= 0.5"):
        irl.improve(found, baseline=[0], subject_to=first <= 0.5)
    limits = [first <= 3, irl.Occupancy(mdp) <= 1.5]
    with pytest.raises(irl.InfeasibleError, match=r"baseline meets Occupancy\(mdp\) <= 1.5; loos"):
        irl.improve(found, baseline=[0], subject_to=limits)


def test_no_bound_narrows_the_worst_gain():
    # The rewards have w₀ = 0.25 and −0.75 ≤ w₁ ≤ 0, and w₂ ≤ 0 has no lower end.
    mdp, policy, features = choice([0, 0, 0], [0, 1, 0], [-3, -1, 0], [0, 0, 1])
    found = centre(mdp, policy, features, subject_to=Weight(0) == 0.25)
    changed = np.array([[[4, 1, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]], float)
    assert irl.improve(found, baseline=[1], features=changed).worst_gain == pytest.approx(0.5)


@pytest.mark.parametrize("discount", [0.5, "average"])
def test_a_safe_policy_is_planned_at_the_models_discount_and_not_the_experts(discount):
    log = irl.sample_log(SHOP.mdp, 0.7 * np.eye(3)[SHOP.policy] + 0.1, episodes=20, steps=30)
    fit = irl.fit(SHOP.mdp, log, features=SHOP.features, discount=discount, mistakes=False)
    default, given = (irl.improve(fit, *mdp, baseline=fit, draws=40) for mdp in ([], [SHOP.mdp]))
    assert default.mdp is given.mdp is fit.mdp is SHOP.mdp
    before, after = (
        irl.feature_expectations(SHOP.mdp, policy, features=SHOP.features)
        for policy in (fit.policy, default.policy)
    )
    assert default.gain == given.gain == pytest.approx(default.weights @ (after - before))
    assert default.gain > 0
    assert irl.predict(fit, draws=2).policy == pytest.approx(fit.policy)


def test_a_rare_risk_with_no_bound_on_its_cost_is_not_taken():
    def model(chance):
        p = np.zeros((3, 3, 3))
        p[:, 0, 1:] = [1, 0], [1 - chance, chance], [0, 1]
        return irl.MDP(list(p), 0.9, terminal={1, 2}, allowed=[[1, chance > 0, 1]] * 3)

    features = {"fare": [[0, 1, 0], [0] * 3, [0] * 3], "crash": [0, 0, 1]}
    found = centre(model(0), [0] * 3, features, subject_to=Weight("fare") == 1)
    for chance in (1e-3, 1e-9):
        assert not irl.improve(found, model(chance), baseline=[0] * 3, features=features).improved


def test_a_fit_bounds_the_loss_of_its_worst_draws():
    mdp, features, fit = treated()
    safe = irl.improve(fit, baseline=[0] * 3, draws=100)
    gains = np.sort(0.99 * 0.4 * fit.draws(100).weights["alive"] - 1)
    assert safe.policy[0].tolist() == [0, 1]
    assert (safe.gain, safe.worst_gain) == pytest.approx((gains.mean(), gains[:5].mean()))
    # At this price treatment still gains on average, but not in the worst draws.
    dearer = {**features, "dose": 2.9 * np.array(features["dose"])}
    kept = irl.improve(fit, mdp, baseline=[0] * 3, features=dearer, draws=100)
    assert not kept.improved and kept.possible_gain > 0.1


def test_wrong_rows_fail_the_check(monkeypatch):
    case = Case.of(12, 0, 0.05)
    for risk in (guarantees.EveryReward, guarantees.WorstDraws):
        monkeypatch.setattr(risk, "constraints", lambda *_: [])
    with pytest.raises(irl.SolverError, match="may lose under a reward that explains"):
        irl.improve(case.recovered(), case.changed, baseline=case.expert)
    _, features, fit = treated()
    dearer = {**features, "dose": 2.9 * np.array(features["dose"])}
    with pytest.raises(irl.SolverError, match="the worst draws lose"):
        irl.improve(fit, baseline=[0] * 3, features=dearer)


# The commands.


def test_the_commands(cli, tmp_path):
    given = ["--example", "maintenance", "--scale", "replace=0.3"]
    code, out, _ = cli("predict", *given, "--draws", 10, "--out", "a.csv", "--plot", "a.svg")
    assert code == 0 and "are not statistical" in out and "What to ask" in out
    table = pd.read_csv("a.csv").set_index(["kind", "name"]).loc["action", "replace"]
    assert table["low"] > 2 * table["today"]
    code, out, _ = cli("improve", *given, "--json", "--out", "b.csv", "--report", "b.html")
    assert code == 0 and json.loads(out)["gain"] > json.loads(out)["worst_gain"] == 0
    irl.feature_expectations(SHOP.mdp, irl.read_policy("b.csv", SHOP.mdp))
    assert "Checked afresh" in (tmp_path / "b.html").read_text(encoding="utf-8")
    assert "Nothing is safely better" in cli("improve", *given[:2])[1]
    code, _, error = cli("predict", *given[:3], "replase=2")
    assert code == 2 and "did you mean 'replace'" in error
    for choose, said in [("auto", "with replace held"), ("sparse", "the sparse answer")]:
        assert said in cli("recover", *given[:2], "--choose", choose)[1]
