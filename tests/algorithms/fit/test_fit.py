import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.special import logsumexp

import irl_opt as irl
from tests.judge import World
from tests.worlds import SOLVERS, mdp_of, seeds, switch, worlds


def log_policy(world, reward):
    """The logit expert, by plain value iteration."""
    values = np.zeros(len(world.terminal))
    for _ in range(round(-30 / np.log(world.discount))):
        q = world.q(values, reward)
        values = np.where(world.terminal, reward if reward.ndim == 1 else 0, logsumexp(q, axis=1))
    return q - logsumexp(q, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.full(6, 0.3), (3, 6))
    world = World(p, 0.8, np.ones((6, 3), bool), np.zeros(6, bool))
    phi, true = rng.normal(size=(6, 3, 3)), np.array([1.0, -0.5, 0.0])
    policy, mdp = np.exp(log_policy(world, phi @ true)), mdp_of(world)
    features = dict(zip("abc", phi.transpose(2, 0, 1), strict=True))
    return mdp, irl.sample_log(mdp, policy, episodes=40, steps=20), features, policy, true


def coin(heads, tails):
    """One state, where the weight is the log of the odds."""
    mdp = irl.MDP([np.eye(1), np.eye(1)], 0.9)
    return mdp, [[(0, 1)]] * heads + [[(0, 0)]] * tails, {"heads": [[0, 1]]}


@pytest.mark.parametrize(("l1", "odds"), [(0, 3), (0.05, 0.7 / 0.3), (0.3, 1)])
def test_a_coin_by_hand(l1, odds):
    mdp, log, features = coin(30, 10)
    result = irl.fit(mdp, log, features=features, l1=l1)
    assert result.weights["heads"] == pytest.approx(np.log(odds), abs=1e-4)
    assert result.converged and not result.separated


@settings(max_examples=settings().max_examples // 2)
@given(worlds(discounts=(0.3, 0.6)), seeds)
def test_no_nearby_weights_are_likelier(world, rng):
    world.allowed[0] = True
    mdp, l1 = mdp_of(world), rng.choice([0.002, 0.02])
    phi = rng.normal(size=(*mdp.shape[: rng.integers(1, 3)], 2))
    if phi.ndim == 3:
        phi[mdp.terminal] = 0
    policy = rng.random(mdp.shape) * mdp.allowed + 1e-300 * mdp.terminal[:, None]
    log = irl.sample_log(mdp, policy / policy.sum(1, keepdims=True), episodes=40, steps=5)
    counts = log.counts()
    paid = phi[mdp.allowed] if phi.ndim == 3 else phi
    sizes = np.abs(paid).max(axis=0) if mdp.terminal.any() else np.ptp(paid, axis=0)

    def objective(w):
        loss = -log_policy(world, phi @ w)[counts > 0] @ counts[counts > 0] / counts.sum()
        return loss + l1 * sizes @ np.abs(w)

    result = irl.fit(mdp, log, features=phi, l1=l1, intercept=False, mistakes=False)
    w = result.weights.to_numpy()
    assert result.objective == pytest.approx(objective(w), abs=1e-9)
    for move in 0.01 * np.r_[np.eye(2), -np.eye(2)]:
        assert objective(w + move) >= result.objective - 1e-8


def test_exact_probabilities_give_back_the_weights(case):
    mdp, _, features, policy, true = case
    partial = pd.DataFrame(policy).iloc[:4]
    for given_policy in (policy, policy.tolist(), partial):
        result = irl.fit(mdp, given_policy, features=features)
        assert result.weights.to_numpy() == pytest.approx(true, abs=1e-3)
    assert result.policy == pytest.approx(policy, abs=1e-3)
    assert result.assess().samples.empty


@pytest.mark.parametrize("solver", SOLVERS)
def test_side_constraints_on_every_backend(case, solver):
    mdp, log, features, _, _ = case
    side = [irl.Weight("b") >= 0, irl.Weight("c") == 0.25, irl.Box(50)]
    result = irl.fit(mdp, log, features=features, l1=0.01, subject_to=side, solver=solver)
    # With the limits binding, "a" alone is free, and a scan finds it.
    world = World(np.array([m.toarray() for m in mdp.transitions]), 0.8, mdp.allowed, mdp.terminal)
    a, shares = result.weights["a"], log.counts() / len(log)
    losses = [
        0.01 * np.ptp(features["a"]) * x
        - np.vdot(shares, log_policy(world, x * features["a"] + 0.25 * features["c"]))
        for x in (a - 1e-3, a, a + 1e-3)
    ]
    assert np.argmin(losses) == 1
    assert result.weights[["b", "c"]].tolist() == pytest.approx([0, 0.25], abs=1e-6)
    assert solver in result.solver
    again = result.problem.solve("highs")
    assert again.weights.to_numpy() == pytest.approx(result.weights.to_numpy(), abs=1e-4)
    assert again.objective == pytest.approx(result.objective, abs=1e-7)


def test_the_last_program_is_compared_exported_and_embedded(case, tmp_path):
    import cvxpy
    import highspy

    mdp, log, features, _, _ = case
    result = irl.fit(mdp, log, features=features, l1=0.01, subject_to=irl.Weight("c") <= 0)
    assert irl.compare(result.problem, ["highs", "piqp"]).agree
    result.problem.compile().write(tmp_path / "fit.mps")
    reader = highspy.Highs()
    reader.silent()
    reader.readModel(str(tmp_path / "fit.mps"))
    reader.run()
    assert reader.getObjectiveValue() == pytest.approx(result.objective, abs=1e-7)
    part = result.problem.embed("cvxpy")
    cvxpy.Problem(cvxpy.Minimize(part.objective), part.constraints).solve()
    assert part.solution().weights.tolist() == pytest.approx(result.weights.tolist(), abs=1e-3)


def test_the_report_names_transitions_that_the_model_rules_out(tmp_path):
    for last, said in (1, False), (0, True):
        irl.fit(switch(), [[(1, 1), (0, 1), (last, 0)]], l1=0.1).assess(0).save(tmp_path / "a.md")
        text = (tmp_path / "a.md").read_text()
        assert ("rules out 1 of" in text) == ("after episode 0, step 1" in text) == said


def test_a_huge_box_costs_no_accuracy():
    mdp, log, features = coin(30, 10)
    result = irl.fit(mdp, log, features=features, l1=0, subject_to=irl.Box(1e9))
    assert result.weights["heads"] == pytest.approx(np.log(3), abs=1e-4)


def test_conflicting_constraints_are_named(case):
    mdp, log, features, _, _ = case
    with pytest.raises(irl.InfeasibleError, match=r"Weight\('a'\) >= 1"):
        irl.fit(mdp, log, features=features, subject_to=[irl.Weight("a") >= 1, irl.Weights() <= 0])


def test_a_penalty_is_chosen_only_where_it_is_clearly_better(case):
    mdp, log, features, _, _ = case
    few = irl.fit(mdp, log, features=features)
    assert few.l1 == 0 and few.l1_search is None
    # Twelve real effects, which the data pin down well.
    rng = np.random.default_rng(0)
    mdp = irl.MDP([np.eye(13)] * 2, 0.5)
    phi = np.stack([np.zeros((13, 12)), rng.normal(size=(13, 12))], axis=1)
    odds = np.exp(phi @ np.full(12, 0.3))
    log = irl.sample_log(mdp, odds / odds.sum(1, keepdims=True), episodes=4000, steps=1)
    many = irl.fit(mdp, log, features=phi)
    assert many.l1 == 0 and many.l1_search is None


def test_an_action_that_is_never_taken_starts_no_search_for_a_penalty():
    mdp = irl.MDP([np.eye(2)] * 3, 0.5)
    features = {"second": [[0, 1, 0]] * 2, "third": [[0, 0, 1]] * 2}
    result = irl.fit(mdp, [[(0, 0)], [(0, 1)], [(1, 1)], [(1, 1)]] * 50, features=features)
    assert result.separated and result.l1_search is None
    assert result.weights["second"] == pytest.approx(np.log(3), abs=1e-3)
    assert result.weights["third"] < -5


def test_data_that_are_separated_by_chance_get_a_penalty():
    rng, n = np.random.default_rng(16), 50
    x = rng.normal(size=(4000, 5))[:n]
    taken = rng.random(n) < 1 / (1 + np.exp(-x @ [5, -3, 2, 0, 0]))
    mdp, log = irl.MDP([np.eye(n)] * 2, 0.5), [[(s, int(a))] for s, a in enumerate(taken)]
    phi = np.stack([0 * x, x], axis=1)
    plain, chosen = (irl.fit(mdp, log, features=phi, l1=l1) for l1 in (0, "auto"))
    assert plain.separated and chosen.l1 > 3 * plain.l1


def test_a_penalised_fit_has_the_intervals_of_the_unpenalised_one(case):
    mdp, log, features, _, _ = case
    shrunk, plain = (irl.fit(mdp, log, features=features, l1=l1) for l1 in (0.05, 0))
    table, ends = shrunk.assessment.intervals, ["low", "high"]
    assert table.loc["a", "weight"] < table.loc["a", "low"]
    assert table[ends].to_numpy() == pytest.approx(plain.assessment.intervals[ends], abs=1e-5)
    assert f"unpenalised {plain.weights['a']:.4g}" in table.loc["a", "note"]


def test_noise_features_get_a_penalty_whatever_their_units():
    rng = np.random.default_rng(1)
    mdp = irl.MDP([np.eye(60)] * 2, 0.5)
    phi = np.stack([np.zeros((60, 25)), rng.normal(size=(60, 25))], axis=1)
    log = irl.sample_log(mdp, np.full((60, 2), 0.5), episodes=80, steps=1)
    one, other = (irl.fit(mdp, log, features=f) for f in (phi, phi * np.logspace(-6, 6, 25)))
    assert one.l1 == one.l1_search.set_index("l1")["held_out_log_likelihood"].idxmax() > 0
    assert other.l1 == pytest.approx(one.l1)
    assert other.reward == pytest.approx(one.reward, abs=1e-4)


@pytest.mark.parametrize("l1", [0, "auto"])
def test_separated_data_give_a_finite_answer_and_say_so(l1, tmp_path):
    result = irl.fit(switch(), [[(0, 1), (1, 0), (1, 0)]] * 6, l1=l1)
    assert result.separated and "separated" in result.stop_reason
    assert np.abs(result.weights).max() < 20
    assert irl.plan(switch(), result.reward).policy.tolist() == [1, 0]
    result.assess(0).save(tmp_path / "fit.md")
    assert "The data are separated" in (tmp_path / "fit.md").read_text()


def test_a_consistent_expert_is_sent_to_recover():
    world = irl.examples.maintenance()
    log = irl.sample_log(world.mdp, world.policy, episodes=30, steps=20)
    result = irl.fit(world.mdp, log, features=world.features)
    assert "consistent, so use recover)" in repr(result)
    assert "Use recover (irl-opt recover)" in result.outputs().json()
    mdp, noisy, features = coin(30, 10)
    assert "recover" not in irl.fit(mdp, noisy, features=features).stop_reason


def test_an_action_that_is_never_taken_is_separation_too():
    mdp = irl.MDP([np.eye(1)] * 3, 0.9)
    log = [[(0, 0), (0, 1), (0, 1)]] * 10
    result = irl.fit(mdp, log, features={"x": [[0, 1, 0]], "never": [[0, 0, 1]]}, l1=0)
    assert result.separated and -20 < result.weights["never"] < -5
    assert result.weights["x"] == pytest.approx(np.log(2), abs=0.01)


def test_a_partial_policy_is_accepted():
    assert irl.fit(switch(), {0: 1}).policy[0, 1] > 0.9


def test_a_fit_that_is_cut_short_says_so(case):
    mdp, log, features, _, _ = case
    result = irl.fit(mdp, log, features=features, l1=0, max_rounds=1)
    assert not result.converged and "max_rounds" in result.stop_reason
    with pytest.raises(irl.SolverError, match="time limit"):
        irl.fit(mdp, log, features=features, time_limit=1e-9)


def test_the_bootstrap_draws_episodes_and_not_rows():
    mdp, log, features = coin(60, 40)
    # Ten copies of a decision within its episode are no more evidence than one.
    table = irl.fit(mdp, [e * 10 for e in log], features=features, l1=0).assess(80).intervals
    assert table.loc["heads", "standard_error"] == pytest.approx(np.sqrt(1 / 60 + 1 / 40), rel=0.25)
    assert table.loc["heads", "low"] < np.log(1.5) < table.loc["heads", "high"]


def test_executors_give_the_same_resamples(case):
    mdp, log, features, _, _ = case
    result = irl.fit(mdp, log, features=features, l1=0, subject_to=irl.Weight("c") <= 0)
    alone = result.assess(7).samples
    assert len(alone) == 7 and alone["a"].nunique() == 7 and alone["c"].max() <= 0
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn"))):
        with executor:
            pd.testing.assert_frame_equal(result.assess(7, executor=executor).samples, alone)


def test_a_time_limit_cuts_the_bootstrap_short_and_the_report_says_so(tmp_path):
    mdp, log, features = coin(6, 4)
    irl.fit(mdp, log, features=features).assess(200, time_limit=1e-9).save(tmp_path / "fit.md")
    assert "200 of 200 resamples are left out" in (tmp_path / "fit.md").read_text()


@pytest.mark.parametrize("side", [[], [irl.Weights() <= 0, irl.Weight(0) == -0.5]])
def test_many_weights_reach_the_optimum_of_the_programs(side, monkeypatch):
    mdp = irl.examples.grids.grid_mdp(5, 0.9)
    log = irl.sample_log(mdp, np.tile([0.4, 0.1, 0.2, 0.3], (25, 1)), episodes=30, steps=10)
    fit = partial(irl.fit, mdp, log, l1=0.002, subject_to=side, solver="glop")
    by_programs = fit()
    monkeypatch.setattr("irl_opt.algorithms.fit.descent.MANY_WEIGHTS", 10)
    smooth = fit()
    assert smooth.objective == pytest.approx(by_programs.objective, abs=1e-7)
    assert smooth.policy == pytest.approx(by_programs.policy, abs=1e-3)
    assert smooth.solver == by_programs.solver and smooth.certificate.gap <= 1e-6
    table = smooth.assessment.intervals
    assert table["low"].isna().all() and "penalised" in table["note"].iloc[-1]


def test_weights_that_the_data_cannot_tell_apart(case):
    mdp, log, features, _, _ = case
    more = {**features, "twin": -3 * features["b"], "constant": np.ones(mdp.shape)}
    result = irl.fit(mdp, log, features=more, l1=0)
    assert result.assess(0).confounded == (("b", "twin"), ("constant",))
    assert not result.separated
    assert result.objective == pytest.approx(irl.fit(mdp, log, features=features, l1=0).objective)


def test_held_out_scores_and_worst_decisions_by_hand():
    mdp, _, features = coin(0, 0)
    log = [[(0, 1), (0, 1), (0, 0), (0, 1)]] * 10
    assessment = irl.fit(mdp, log, features=features, l1=0).assess(0)
    scores = assessment.held_out
    entropy = 0.75 * np.log(0.75) + 0.25 * np.log(0.25)
    assert scores["log_likelihood"].tolist() == pytest.approx(
        [entropy] * 3 + [-np.log(2)], abs=1e-3
    )
    assert scores["agreement"].tolist() == [0.75, 0.75, 0.75, 0.5]
    worst = assessment.worst.iloc[0]
    assert worst[["action", "times", "first"]].tolist() == [0, 10, "episode 0, step 2"]


def test_a_reward_that_loses_to_the_baseline_is_called_worse(tmp_path):
    mdp, log, _ = coin(90, 10)
    irl.fit(mdp, log, l1=0.1).assess(0).save(tmp_path / "fit.md")
    assert "clearly worse than the overall" in (tmp_path / "fit.md").read_text()


def test_held_out_episodes_are_not_fitted():
    mdp, log, features = coin(1, 4)
    scores = irl.fit(mdp, log, features=features, l1=0).assess(0).held_out
    assert scores.loc["fitted reward", "log_likelihood"] < np.log(0.5)


def test_a_long_log_is_kept_as_a_bounded_table():
    mdp, log, features = coin(3000, 1000)
    result = irl.fit(mdp, np.array(log), features=features, l1=0)
    assert result.decisions.groups.shape == (1000, 2)
    assert result.weights["heads"] == pytest.approx(np.log(3), abs=1e-4)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("log.csv", "read_log"),
        (pd.DataFrame({"state": [0], "action": [1]}), "read_log"),
        (irl.as_log(switch(), [[0]]), "no decision"),
        ([[0.5, 0.2], [0.5, 0.5]], "state 0"),
        ([], "empty"),
    ],
)
def test_bad_logs(log, message):
    with pytest.raises(irl.InputError, match=message):
        irl.fit(switch(), log)


def test_too_many_weights_are_refused():
    with pytest.raises(irl.InputError, match="at most 10,000 weights"):
        irl.fit(irl.examples.grids.grid_mdp(101, 0.9), [[(0, 0)]])
    with pytest.raises(irl.InputError, match=r"at most 1,000 weights .* more than bounds"):
        irl.fit(irl.examples.grids.grid_mdp(40, 0.9), [[(0, 0)]], subject_to=irl.L1() <= 1)


def buses(data):
    folder = data / "bus-engines"
    columns = {"episode": "bus", "step": "month", "state": "mileage_bin", "action": "decision"}
    mdp = irl.read_mdp(folder / "transitions.csv", 0.9999)
    log = irl.read_log(folder / "decisions.csv", **columns)
    return mdp, log, irl.read_features(folder / "features.csv", mdp)


@pytest.mark.parametrize("solver", ["cvxpy", "pulp", "glop"])
def test_bus_engines(data, solver):
    mdp, log, features = buses(data)
    result = irl.fit(mdp, log, features=features, l1=0, solver=solver)
    assert result.weights.tolist() == pytest.approx([-9.762, -2.630], rel=1e-3)
    assert not result.separated


def test_bus_engines_by_default_match_rusts_table(data):
    mdp, log, features = buses(data)
    result = irl.fit(mdp, log, features=features)
    assert result.weights.tolist() == pytest.approx([-9.762, -2.630], abs=5e-4)
    known = {"bhhh": [1.227, 0.618], "hessian": [0.900, 0.471], "clustered": [0.68, 0.42]}
    for errors, figures in known.items():
        found = result.assess(errors=errors).intervals["standard_error"].tolist()
        assert found == pytest.approx(figures, abs=5e-3 if errors == "clustered" else 5e-4)
    assert not result.assessment.discount_test.rejects and not result.assessment.spread_test.rejects


def sepsis(data):
    arrays = np.load(data / "icu-sepsis" / "dynamics.npz")
    return irl.MDP(arrays["tx_mat"], 0.99, terminal=[713, 714, 715], start=arrays["d_0"]), arrays


def test_a_random_clinician_wants_nothing(data):
    mdp, arrays = sepsis(data)
    log = irl.sample_log(mdp, np.full(mdp.shape, 1 / 25), episodes=500, steps=100)
    features = {"survival": np.eye(716)[714], "sofa": arrays["sofa_scores"]}
    result = irl.fit(mdp, log, features=features)
    table = result.assessment.intervals
    assert ((table["low"] < 0) & (table["high"] > 0)).all()
    assert abs(result.weights["survival"]) < 2 and abs(result.weights["sofa"]) < 0.05


def test_the_report_on_clinicians_says_how_little_is_determined(data, tmp_path):
    mdp, arrays = sepsis(data)
    log = irl.sample_log(mdp, arrays["expert_policy"], episodes=100, steps=50)
    features = {
        "death": np.eye(716)[713],
        "survival": np.eye(716)[714],
        "sofa": arrays["sofa_scores"],
    }
    irl.fit(mdp, log, features=features, mistakes=False).save(tmp_path / "fit.json")
    verdicts = json.loads((tmp_path / "fit.json").read_text())["verdicts"]
    assert any("These data determine little" in verdict["text"] for verdict in verdicts)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_loss_with_large_rounding_errors_settles(seed):
    # Near γ = 1 the entropy to come all but rules out ending an episode, so endings cost much.
    rng = np.random.default_rng(seed)
    p = np.eye(70)[rng.integers(70, size=(4, 70))]
    mdp = irl.MDP(list(p), 0.99999, terminal=rng.random(70) < 0.3)
    log = irl.sample_log(mdp, np.full(mdp.shape, 0.25), episodes=10, steps=20)
    fit = partial(irl.fit, mdp, log, features=rng.uniform(-1, 1, (70, 1)), l1=0.001)
    fit = partial(fit, intercept=False, mistakes=False)
    result = fit()
    assert result.converged and result.objective > 1e4
    for move in (-0.01, 0.01):
        moved = fit(subject_to=irl.Weight(0) == result.weights[0] + move)
        penalty = 0.001 * moved.features.sizes[0] * abs(moved.weights[0])
        assert moved.objective + penalty > result.objective
