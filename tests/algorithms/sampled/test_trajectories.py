import json

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.simulation.checked import as_checked
from irl_opt.simulation.episodes import as_episodes
from tests.simulators import Line, powers, random_world, rightwards, to_the_middle
from tests.worlds import SOLVERS, mdp_of, switch

GRID = irl.examples.gridworld()
EXPERT = irl.plan(GRID.mdp, GRID.reward).policy
LOG = irl.sample_log(GRID.mdp, EXPERT, episodes=300, steps=25)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_grids_reward_gives_a_policy_as_good_as_the_experts(solver):
    result = irl.recover_from_trajectories(GRID.mdp, LOG, solver=solver, max_rounds=6)
    ours, theirs = (
        irl.feature_expectations(GRID.mdp, policy)["r0c4"]
        for policy in (irl.plan(GRID.mdp, result.reward).policy, EXPERT)
    )
    assert ours >= 0.97 * theirs
    assert result.weights["r0c4"] == pytest.approx(1, abs=1e-5)
    assert result.problem.solve().objective == pytest.approx(result.solution.objective)
    assert result.round == result.history["distance"].argmin() + 1
    assert result.agreement.draws == 30
    assert result.agreement.share > 0.8


def test_each_way_of_stopping_is_stated():
    steps = []
    result = irl.recover_from_trajectories(GRID.mdp, LOG, max_rounds=2, progress=steps.append)
    assert "max_rounds" in result.stop_reason
    assert result.history["round"].tolist() == [1, 2]
    assert [(step.done, step.total) for step in steps] == [(0, 2), (1, 2)]

    result = irl.recover_from_trajectories(switch(), [[0, 1, 1], [1, 1]])
    assert "matches" in result.stop_reason
    assert result.reward.tolist() == [-1, 1]
    assert result.reward_at([1]).tolist() == [1]
    assert result.agreement is None

    result = irl.recover_from_trajectories(switch(), [[0, 1]] * 3 + [[0, 0]])
    assert "no reward" in result.stop_reason
    assert result.reward.tolist() == [-1, 1]


def test_a_time_limit_keeps_the_rounds_that_were_finished(monkeypatch):
    def planner(reward):
        monkeypatch.setattr("irl_opt.runtime.deadline.Deadline.remaining", lambda _: 0.0)
        return irl.plan(GRID.mdp, reward)

    result = irl.recover_from_trajectories(GRID.mdp, LOG, planner=planner, time_limit=100)
    assert (len(result.history), result.stop_reason) == (1, "it reached the time limit")


def test_random_behaviour_is_no_finding():
    with pytest.raises(irl.InfeasibleError, match="random behaviour"):
        irl.recover_from_trajectories(switch(), [[0, 1], [0, 0]])


def test_cut_off_episodes_give_a_constant_feature_no_weight():
    features = {"constant": [1, 1], "second": [0, 1000]}
    result = irl.recover_from_trajectories(switch(), [[0, 1], [0, 1, 1, 1], [1]], features=features)
    assert result.weights.to_dict() == {"constant": 0, "second": pytest.approx(1e-3)}
    assert result.undetermined == ("constant",)
    assert result.history["distance"].tolist() == [0]


@pytest.mark.parametrize("features", [None, np.eye(4).reshape(2, 2, 4)])
def test_gaps_and_stated_next_states_are_compared_like_with_like(features):
    rows = {"episode": [7, 7, 7, 8], "step": [0, 1, 4, 0], "state": [0, 1, 1, 0]}
    log = irl.read_log(pd.DataFrame(rows | {"action": [1, 0, 0, 1], "next_state": 1}))
    result = irl.recover_from_trajectories(switch(), log, features=features)
    assert result.policy.tolist() == [1, 0]
    assert result.history["distance"].iloc[-1] == 0


@pytest.mark.parametrize("sampled", [False, True])
def test_endings_and_cuts_of_many_lengths_leave_no_bias(sampled):
    world = random_world(4, discount=0.9)
    mdp, policy = mdp_of(world), world.best_policy(np.arange(6.0))
    whole = irl.simulate(mdp, policy, episodes=4000, steps=8).states
    cuts = np.random.default_rng(0).integers(2, 10, len(whole))
    episodes = [states[:cut] for states, cut in zip(whole, cuts, strict=True)]
    shown = irl.recover_from_trajectories(
        irl.MDPSimulator(mdp) if sampled else mdp,
        irl.Episodes(episodes, terminated=[x[-1] == 5 for x in episodes]) if sampled else episodes,
        planner=lambda _: policy,
        max_rounds=1,
    ).demonstrations
    assert shown.run(policy).mu == pytest.approx(shown.expert.mu, abs=0.04)
    for totals in shown.run(policy), shown.run_afresh(policy):
        assert totals.mu == pytest.approx(shown.expert.mu, abs=0.08)
        # Three standard errors of 4,000 episodes.
        assert totals.outcome == pytest.approx(shown.expert.outcome, rel=0.025, abs=0.014)


def test_a_simulator_without_a_box_is_planned_on_a_grid(tmp_path):
    line = Line(0.02)
    episodes = irl.simulate(line, to_the_middle, episodes=100, steps=10)
    keywords = {"features": irl.GaussianBasis(0, 1, 7), "discount": 0.8, "max_rounds": 5}
    result, again = (irl.recover_from_trajectories(line, episodes, **keywords) for _ in range(2))
    assert result.policy(np.array([0.1, 0.35, 0.65, 0.9])).tolist() == [1, 1, 0, 0]
    assert result.reward(np.array([0.5])) > result.reward_at([0.1, 0.9]).max()
    assert result.agreement.share > 0.8
    assert result.history.equals(again.history)
    result.save(tmp_path / "r.json")
    record = json.loads((tmp_path / "r.json").read_text())
    assert len(record["history"]) == len(result.history)
    assert result.plot().axes[1].get_xlabel() == "round"


def test_unmarked_endings_are_recognised_so_that_haste_is_seen():
    line = Line(0.01, goal=0.95)
    marked = irl.simulate(line, rightwards, episodes=60, steps=6)
    assert 0.2 < marked.terminated.mean() < 0.8
    assert (
        as_episodes(as_checked(line), marked.states).terminated == marked.terminated
    ).mean() > 0.9
    result = irl.recover_from_trajectories(
        line,
        irl.simulate(line, rightwards, episodes=20, steps=30).states,
        features=lambda s: np.ones((len(s), 1)),
        discount=0.9,
        planner=lambda reward: rightwards,
        max_rounds=1,
    )
    assert result.weights.tolist() == [-1]


@pytest.mark.parametrize(
    ("episodes", "keywords", "message"),
    [
        ([], {}, "demonstrations are empty"),
        (None, {}, "not a NoneType"),
        (pd.DataFrame({"state": [0.1]}), {}, "not a DataFrame"),
        ([[0.1], []], {}, "episode 1 is empty"),
        ([[0.1, np.nan]], {}, "episode 0 holds NaN"),
        ([np.ones((2, 2))], {}, r"episode 0 has shape \(2, 2\)"),
        ([0.1, 0.2], {}, r"episode 0 has shape \(\)"),
        (irl.Episodes([[0.1, 0.2]], [[2]]), {}, "unknown action 2"),
        (irl.Episodes([[0.1, 0.2]], [[1, 1, 1]]), {}, "2 states, but actions"),
        (irl.Episodes([[0.1, 0.2]], terminated=[1, 0]), {}, "terminated"),
        ([[0.1, 0.2]], {"held_out": 1}, "leaves none"),
        ([[0.1, 0.2]] * 2, {"held_out": 1}, "only states"),
        ([[0.1, 0.2]], {"planner": "grid"}, "a planner is a function"),
        ([[0.1, 0.2]], {"planner": lambda reward: None}, "policy is a function"),
        ([[0.1, 0.2]], {"max_rounds": 0}, "max_rounds"),
    ],
)
def test_bad_input_is_named(episodes, keywords, message):
    with pytest.raises(irl.InputError, match=message):
        irl.recover_from_trajectories(Line(), episodes, features=powers, discount=0.9, **keywords)


def test_an_mdp_refuses_no_episodes_and_another_discount():
    with pytest.raises(irl.InputError, match="empty"):
        irl.recover_from_trajectories(switch(), [])
    with pytest.raises(irl.InputError, match="MDP's own"):
        irl.recover_from_trajectories(switch(), [[0, 1]], discount=0.5)


@pytest.mark.parametrize("simulator", [Line(), irl.examples.continuous.ContinuousGrid()])
def test_a_simulators_episodes_may_be_pairs_of_state_and_action(simulator):
    episodes = irl.simulate(simulator, rightwards, episodes=3, steps=2)
    read = as_episodes(as_checked(simulator), list(episodes))
    assert np.array_equal(read.states, episodes.states)
    assert np.array_equal(read.actions, episodes.actions)


def test_an_mdp_takes_a_simulators_episodes_and_features_and_gives_a_reward_table():
    episodes = irl.simulate(GRID.mdp, EXPERT, episodes=50, steps=20)
    basis = irl.OneHotBasis(GRID.mdp.states)
    result, plain = (
        irl.recover_from_trajectories(GRID.mdp, episodes, features=features, max_rounds=2)
        for features in (basis, None)
    )
    assert result.weights.equals(plain.weights)
    assert result.to_frame().set_index("state")["reward"]["r0c4"] == result.reward_at(["r0c4"])[0]
    assert result.plot().axes[0].images, "a grid is drawn as a heat map"
