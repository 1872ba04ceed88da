import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt.algorithms.apprenticeship.apprentice import METHODS
from irl_opt.bench.targets.apprenticeship import by_hand, inventory_targets, targets
from irl_opt.model.policy import as_policy
from irl_opt.tables import policy_frame, transitions_frame
from tests.worlds import SOLVERS, experts, mdp_of, seeds, switch

methods = pytest.mark.parametrize("method", METHODS)


def random_features(world, rng):
    features = rng.random((*world.allowed.shape[: rng.integers(1, 3)], rng.integers(1, 5)))
    return world.settled(features, features.ndim == 3)


def judged(world, policy, features):
    """μ by the tests' own mathematics."""
    columns = np.moveaxis(features, -1, 0)
    return np.array([world.values(policy, x)[world.acting].mean() for x in columns])


@methods
@given(expert=experts(), rng=seeds, rounds=st.sampled_from([1, 3, 20]))
def test_the_gap_bounds_the_value_for_any_weights(method, expert, rng, rounds):
    world, policy = expert
    features = random_features(world, rng) - 0.5
    result = irl.apprentice(
        mdp_of(world), policy, features=features, method=method, max_rounds=rounds
    )
    difference = judged(world, result.policy, features) - judged(world, policy, features)
    assert result.gap == pytest.approx(np.linalg.norm(difference), abs=1e-8)
    # The history follows the mixture, and the gap the one stationary policy made from it.
    assert result.gap == pytest.approx(result.history["gap"].iloc[-1], abs=1e-8)
    weights = rng.normal(size=features.shape[-1])
    reward = features @ weights / np.abs(weights).sum()
    lost = world.values(policy, reward) - world.values(result.policy, reward)
    assert abs(lost[world.acting].mean()) <= result.gap + 1e-8


@methods
@given(expert=experts(), rng=seeds)
def test_an_exact_expert_is_reached_at_the_promised_rate(method, expert, rng):
    world, policy = expert
    features, share = random_features(world, rng), 1 - world.discount
    epsilon, k = (0.02 if method == "projection" else 1e-4) / share, features.shape[-1]
    result = irl.apprentice(
        mdp_of(world), policy, features=features, method=method, epsilon=epsilon
    )
    assert result.converged
    assert result.gap <= epsilon
    t = result.history["gap"].to_numpy()
    assert (t[1:] <= t[:-1] * np.sqrt(k / (k + (share * t[:-1]) ** 2)) * (1 + 1e-12)).all()
    assert len(t) - 1 <= irl.rounds_needed(k, world.discount, epsilon)


@given(experts(discounts=(0.01, 0.9, 0.999, 0.99999)), seeds)
def test_the_default_matches_features_of_any_scale(expert, rng):
    world, policy = expert
    features = random_features(world, rng) - 0.5
    scales = 10.0 ** rng.integers(-9, 10, features.shape[-1])
    result = irl.apprentice(mdp_of(world), policy, features=features * scales)
    steps = world.values(policy, np.ones(len(policy)))[world.acting].mean()
    expected = judged(world, policy, features)
    assert judged(world, result.policy, features) == pytest.approx(expected, abs=1e-4 * steps)


@methods
def test_an_offset_hides_no_feature(method):
    result = irl.apprentice(switch(), [1, 0], features={"f": [1e6, 1e6 + 1]}, method=method)
    assert result.policy == pytest.approx(np.array([[0, 1], [1, 0]]), abs=1e-2)


@methods
@pytest.mark.parametrize("p", [0.5, 0.2])
def test_only_a_stochastic_apprentice_matches_a_stochastic_expert(method, p):
    mdp = irl.MDP([np.eye(1)] * 2, 0.9)
    result = irl.apprentice(mdp, [[p, 1 - p]], features=np.eye(2)[None], method=method)
    assert list(result.feature_expectations) == pytest.approx([10 * p, 10 - 10 * p], abs=1e-3)
    assert result.policy[0] == pytest.approx([p, 1 - p], abs=1e-4)


@methods
def test_an_estimate_out_of_reach_ends_with_an_honest_gap(method):
    # Every policy has μ₀ + μ₁ = 2, and the episode has (1, 0.75).
    result = irl.apprentice(switch(0.5), [[0, 1, 1]], method=method, continue_episodes=False)
    differences = result.feature_expectations - [1, 0.75]
    assert differences.abs().sum() == pytest.approx(0.25, rel=1e-3)
    assert method == "lp" or result.gap == pytest.approx(0.25 / np.sqrt(2), rel=1e-3)
    assert not result.converged
    assert result.stop_reason.startswith("no policy")
    assert result.unseen == pytest.approx(0.125)
    assert "hide 12%" in result.stop_reason


@methods
@pytest.mark.parametrize("episode", [[0, 1, 1, 1], [(0, 1), (1, 0), (1, 0), (1, 0)]])
def test_cut_off_episodes_do_not_make_the_apprentice_shun_the_goal(method, episode):
    mdp, features = switch(0.99, start=0), {"goal": [0, 1]}
    result = irl.apprentice(mdp, [episode], features=features, method=method)
    assert result.feature_expectations["goal"] == pytest.approx(99, abs=0.02)
    assert result.aim["goal"] == pytest.approx(99)
    seen = irl.feature_expectations(mdp, [episode], features=features)
    assert result.expert_expectations.equals(seen)
    assert result.gap == pytest.approx(result.feature_expectations["goal"] - seen["goal"])
    assert "cuts hide 96%" in result.stop_reason
    result = irl.apprentice(mdp, [episode], features=features, method=method, epsilon=0.1)
    assert not result.converged
    assert "only of the episodes as they were continued" in result.stop_reason


def test_a_slight_cut_and_an_offset_do_not_turn_the_aim_round():
    result = irl.apprentice(switch(start=0), [[0] + [1] * 60], features={"f": [1000, 1001]})
    assert result.policy == pytest.approx(np.array([[0, 1], [1, 0]]), abs=1e-3)


@pytest.mark.parametrize("features", [None, np.arange(8.0).reshape(2, 2, 2)])
def test_continued_episodes_give_the_policys_own_expectations(features):
    mdp = switch(start=0)
    exact = list(irl.feature_expectations(mdp, [1, 0], features=features))
    logs = [
        irl.sample_log(mdp, [1, 0], episodes=2, steps=3),
        irl.as_log(mdp, [[(0, 1), (1, 0)], [(0, 1), (1, None)]]),
    ]
    for log in logs:
        result = irl.apprentice(mdp, log, features=features)
        assert list(result.aim) == pytest.approx(exact)
    assert result.plot().axes[-1].get_xlim()[1] < 1.1, "a mean is at most the largest value"


def test_missing_actions_are_inferred_from_noisy_moves():
    mdp = irl.MDP([[[0.8, 0.2]] * 2, [[0.2, 0.8]] * 2], 0.95)
    states = irl.simulate(mdp, [1, 1], episodes=500, steps=4).states
    exact = list(irl.feature_expectations(mdp, [1, 1]))
    assert list(irl.apprentice(mdp, states).aim) == pytest.approx(exact, abs=0.4)


@pytest.mark.parametrize(
    ("columns", "unseen"), [({"next_state": [1]}, 0), ({"terminated": [True]}, 0), ({}, 0.5)]
)
def test_only_a_cut_hides_time(columns, unseen):
    mdp = irl.MDP([np.eye(2)[[1, 1]]], 0.5, terminal=[1])
    log = irl.read_log(pd.DataFrame({"state": [0], "action": [0], **columns}))
    result = irl.apprentice(mdp, log)
    assert (result.unseen, *result.aim) == pytest.approx((unseen, 1, 0.5))


@pytest.mark.parametrize(
    ("scale", "offset", "epsilon"), [(1, [1e6, 0, -1e5], 1e-3), ([1e9, 1, 1], 0, 1e-2)]
)
def test_the_default_reaches_a_fine_gap_beside_a_huge_feature(scale, offset, epsilon):
    rng = np.random.default_rng(0)
    mdp = irl.MDP(list(rng.dirichlet(np.full(6, 0.4), (3, 6))), 0.9)
    features = rng.normal(size=(6, 3)) * scale + offset
    assert irl.apprentice(mdp, [0, 1, 0, 0, 1, 0], features=features, epsilon=epsilon).gap < epsilon


def test_episodes_that_start_elsewhere_are_pointed_out():
    for start, said in ((0, True), (None, False)):
        log = irl.sample_log(switch(0.5, start=start), [0, 0], episodes=50, steps=20)
        assert ("do not start as" in irl.apprentice(switch(0.5), log).stop_reason) == said


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_program_runs_on_every_backend(solver, tmp_path):
    grid = irl.examples.gridworld()
    result = irl.apprentice(grid.mdp, grid.policy, method="lp", solver=solver)
    assert result.gap <= 1e-5
    assert result.problem.solve("highs").objective == pytest.approx(0, abs=1e-6)
    assert result.problem.compile().write(tmp_path / "a.mps")[0].exists()


def test_known_signs_beat_the_expert_and_constraints_hold():
    mdp, features = switch(), {"good": [0, 1]}
    result = irl.apprentice(mdp, [0, 0], features=features, method="lp", nonnegative=True)
    assert (result.feature_expectations["good"], result.weights["good"]) == pytest.approx((9.5, 1))
    assert result.converged
    limit = irl.Occupancy(mdp).of([0, 1]) <= 3
    result = irl.apprentice(mdp, [0, 0], features=features, method="lp", subject_to=limit)
    assert (result.gap, result.converged) == (pytest.approx(2), False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mwal"}, "'projection'"),
        ({"epsilon": 0}, "above 0"),
        ({"max_rounds": 0}, "at least 1"),
        ({"discount": 0.5}, "MDP's own"),
        ({"planner": irl.plan}, "MDPSimulator"),
        ({"method": "projection", "solver": "glpo"}, "unknown solver"),
        ({"method": "projection", "nonnegative": True}, "needs the method 'lp'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(irl.InputError, match=message):
        irl.apprentice(switch(), [1, 0], **options)


def test_the_default_plans_before_it_takes_the_whole_program(monkeypatch):
    grid, tangle = irl.examples.gridworld(), irl.examples.garnet(400)
    exact = irl.apprentice(grid.mdp, grid.policy)
    assert (exact.method, exact.solver, exact.gap) == ("lp", None, 0)
    assert exact.problem.solve().objective == pytest.approx(0, abs=1e-6)
    log = irl.sample_log(tangle.mdp, tangle.policy, episodes=5, steps=60)
    few, many = (np.random.default_rng(0).random((400, k)) for k in (2, 17))
    assert len(irl.apprentice(tangle.mdp, log, features=few).history) > 1
    monkeypatch.setattr("irl_opt.algorithms.apprenticeship.finite.LARGE_FACTOR", 1000)
    large = irl.apprentice(tangle.mdp, log, features=many, max_rounds=3)
    assert (large.method, large.round) == ("lp", 3)


@pytest.mark.parametrize("solver", ["cvxpy", "cvxpy:scs", "glop"])
def test_max_margin_is_the_same_whatever_solver_is_named(solver):
    plain, named = (
        irl.apprentice(switch(), [[0.3, 0.7]] * 2, method="max-margin", solver=x)
        for x in ("auto", solver)
    )
    assert np.array_equal(plain.policy, named.policy)


def test_the_limits_stop_a_loop():
    grid = irl.examples.gridworld()
    for limit, reason in (({"max_rounds": 2}, "max_rounds = 2"), ({"time_limit": 1e-9}, "time")):
        for expert in grid.policy, irl.sample_log(grid.mdp, grid.policy, episodes=3, steps=50):
            result = irl.apprentice(grid.mdp, expert, method="projection", **limit)
            assert reason in result.stop_reason
            assert len(result.history) <= 3


def test_the_bounds():
    # k = 4 and (1 − γ)ε = 0.5: log 4 / log √(17/16) = 45.7, and 32·log 80 = 140.2.
    assert irl.rounds_needed(4, 0.5, 1) == 46
    assert irl.rounds_needed(4, 0.5, 5) == 0
    assert irl.trajectories_needed(4, 0.5, 1, 0.1) == 141
    assert irl.steps_needed(0.5, 0.3) == 3
    with pytest.raises(irl.InputError, match="delta"):
        irl.trajectories_needed(4, 0.5, 1, 95)


@given(st.integers(1, 1000), st.floats(0.01, 0.9999), st.integers(1, 10**9), st.floats(1e-9, 0.9))
def test_the_supported_epsilon_is_the_reverse(k, discount, m, delta):
    epsilon = irl.epsilon_supported(k, discount, m, delta)
    assert irl.trajectories_needed(k, discount, epsilon, delta) == m


def test_the_command_goes_from_tables_to_a_policy(cli, tmp_path):
    mdp = switch(0.5, states=["[bold]$x^$", "<script>"], actions=["stay", "=go"])
    transitions_frame(mdp).to_csv("t.csv", index=False)
    policy_frame(mdp, [1, 0]).to_csv("p.csv", index=False)
    where = [mdp.states[0], *[mdp.states[1]] * 39]
    pd.DataFrame({"where": where}).to_csv("log.csv", index=False)
    model = "apprentice", "--transitions", "t.csv", "--discount", 0.5

    files = "--out", "out.csv", "--plot", "gap.svg", "--report", "r.html"
    code, out, _ = cli(*model, "--policy", "p.csv", *files)
    assert (code, "[bold]$x^$" in out) == (0, True)
    saved = as_policy(mdp, irl.read_policy("out.csv", mdp))
    assert saved == pytest.approx(np.eye(2)[::-1], abs=1e-3)
    assert "<script>" not in (tmp_path / "r.html").read_text()

    code, out, _ = cli(*model, "--log", "log.csv", "--state", "where", "--json")
    record = json.loads(out)
    assert record["converged"]
    assert [row["apprentice"] for row in record["features"]] == pytest.approx([1, 1], abs=1e-3)
    assert cli(*model)[0] == cli(*model, "--log", "log.csv", "--policy", "p.csv")[0] == 2


def test_the_papers_figures_are_drawn(cli, tmp_path):
    code, out, _ = cli("reproduce", "apprenticeship", "--quick", "--plot", "a.svg", "--json")
    table = pd.DataFrame(json.loads(out)["comparison"])
    assert (code, (tmp_path / "a.svg").exists()) == (0, True)
    assert table["max-margin"].iloc[1] < table["max-margin"].iloc[0] < 0.1
    assert 0.8 < table["max-margin"].iloc[-1] <= 1
    assert "projection" in (drawn := (tmp_path / "a.svg").read_text())
    assert "published" not in drawn, "those points are of a larger world"


def test_the_benchmark_runs():
    assert all(0 < target.measured < np.inf for target in targets(True) + inventory_targets(True))
    shop = irl.examples.inventory(20)
    policy = by_hand(shop.mdp, np.stack(list(shop.features.values()), axis=-1), shop.policy)
    ours, theirs = (
        irl.feature_expectations(shop.mdp, x, features=shop.features) for x in (policy, shop.policy)
    )
    assert list(ours) == pytest.approx(list(theirs), abs=0.02)
