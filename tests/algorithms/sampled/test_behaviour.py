"""The three methods in a simulator: their policies do the task, or their verdict says why not."""

import json
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

import irl_opt as irl
from irl_opt.bench.targets import control
from irl_opt.bench.tasks import TASKS
from tests.simulators import Line, powers, rightwards, to_the_middle

CAR, POLE, PENDULUM = (TASKS[name] for name in ("MountainCar 8×8", "CartPole", "Pendulum"))
METHODS = list(control.METHODS.values())
methods = pytest.mark.parametrize("method", METHODS, ids=list(control.METHODS))
LINE = {"features": irl.GaussianBasis(0, 1, 7), "discount": 0.8, "max_rounds": 4}


@cache
def demonstrations(task):
    return task.play(task.expert, 20, seed=0)[0]


def learned(method, task, **options):
    expert = demonstrations(task)
    if method is irl.recover_from_simulator:
        expert, options = task.expert, {"samples": 200, "held_out": 0} | options
    defaults = {"features": task.features, "discount": 0.99}
    return method(task.simulator(), expert, **defaults | options)


def on_a_line(method, line, expert=to_the_middle, **options):
    if method is irl.recover_from_simulator:
        options = {"samples": 60, "held_out": 0} | options
    else:
        expert = irl.simulate(line, expert, episodes=30, steps=15)
    return method(line, expert, **LINE | options)


def drive(name, policy):
    env, total, over = gym.make(name), 0, False
    observation, _ = env.reset(seed=99)
    while not over:
        observation, reward, *ends, _ = env.step(policy(observation))
        total, over = total + reward, any(ends)
    return total


def marks(result):
    return {verdict.text: verdict.mark for verdict in result.outputs().report().verdicts}


@methods
def test_the_policy_drives_the_real_car_to_the_flag(method):
    result = learned(method, CAR, horizon=250)
    assert drive("MountainCar-v0", result.policy) > -135
    table = result.behaviour.table
    assert list(table.loc["ended"]) == pytest.approx([1, 1, 0], abs=0.05)
    assert table.loc["length", "learned"] == pytest.approx(table.loc["length", "expert"], rel=0.1)
    assert list(marks(result).values()).count("pass") == 1
    assert "fail" not in marks(result).values()


def test_the_papers_single_program_agrees_with_the_expert_and_still_fails():
    result = learned(irl.recover_from_simulator, CAR, max_rounds=1, held_out=100, horizon=250)
    assert result.agreement.share > 0.8
    assert result.history["advantage"][0] > 0
    assert result.behaviour.table.loc["ended", "learned"] < 0.5
    assert result.behaviour.cause == "rounds"
    assert "pass" not in marks(result).values()


@pytest.mark.parametrize("good", [True, False])
def test_the_verdict_on_the_pole_follows_the_behaviour_and_not_the_agreement(good):
    planned = POLE.expert if good else lambda states: states[:, 2] > 0
    options = {"planner": lambda reward: planned, "max_rounds": 2, "discount": 0.9, "held_out": 50}
    result = learned(irl.recover_from_simulator, POLE, **options)
    assert result.agreement.share > 0.6
    assert result.behaviour.steps == 500, "the discount alone would stop at 66"
    assert result.behaviour.like_expert is good
    assert (drive("CartPole-v1", result.policy) == 500) is good


@pytest.mark.parametrize(("time_limit", "good"), [(25, True), (200, False)])
def test_a_policy_is_judged_until_the_environments_time_limit(time_limit, good):
    def late_to_fall(states):
        return states[:, 2] > 0

    pole = irl.GymnasiumSimulator(gym.make("CartPole-v1", max_episode_steps=time_limit))
    options = {"features": POLE.features, "discount": 0.9, "max_rounds": 1}
    result = irl.apprentice(pole, POLE.expert, planner=lambda reward: late_to_fall, **options)
    assert result.behaviour.steps == time_limit
    assert ("ended" not in result.behaviour.differs) is good


def test_demonstrations_that_stop_long_before_the_flag_earn_no_pass():
    car = CAR.simulator()
    shown = irl.simulate(car, CAR.expert, episodes=20, steps=50)
    result = irl.apprentice(car, shown, features=CAR.features, discount=0.99)
    assert drive("MountainCar-v0", result.policy) == -200
    assert result.behaviour.like_expert is None
    assert "pass" not in marks(result).values()
    assert "record longer" in next(iter(marks(result)))


@pytest.mark.parametrize("method", METHODS[1:])
def test_the_pendulum_swings_up_and_no_run_is_repeated(method, monkeypatch):
    batches, step = [], irl.GymnasiumSimulator.step
    simulator = PENDULUM.simulator()
    planner = irl.GridPlanner(simulator, 0.99)
    monkeypatch.setattr(
        irl.GymnasiumSimulator, "step", lambda *given: batches.append(len(given[1])) or step(*given)
    )
    result = learned(method, PENDULUM, planner=planner, max_rounds=6)
    assert batches.count(200) == 200, "the random policy's runs differ, and so are repeated"
    assert set(batches) == {2, 20, 200}
    assert drive("Pendulum-v1", result.policy) > -400
    assert result.behaviour.like_expert


def test_a_pendulum_that_hangs_as_still_as_the_expert_stands_fails():
    def brake(states):
        return np.where(states[:, 2] > 0, 0, 2)

    speed = irl.GaussianBasis(-8, 8, 5, dimensions=2)
    result = learned(irl.apprentice, PENDULUM, features=speed, planner=lambda reward: brake)
    assert drive("Pendulum-v1", result.policy) < -1000
    assert (result.behaviour.differs, result.behaviour.cause) == (("states",), "features")
    assert "other states" in next(iter(marks(result)))


def test_a_fixed_start_is_run_once_and_hidden_randomness_is_not_missed():
    class Fixed(Line):
        def start(self, n, rng):
            return np.zeros(n)

        def step(self, states, actions, rng):
            batches.append(len(states))
            late = self.noise * rng.normal(size=len(states)) if (states > 0.3).any() else 0
            return (states + 0.2 * actions - 0.1 + late).clip(0, 1), states > 2

    options = LINE | {"planner": lambda reward: rightwards, "rollouts": 400}
    batches = []
    irl.apprentice(Fixed(0.01), rightwards, **options)
    assert batches.count(400) > 30
    batches, line = [], Line()
    line.start, line.step = Fixed().start, lambda s, a, rng: Fixed().step(s * 0, a, rng)
    irl.apprentice(line, rightwards, **options)
    assert batches.count(1) == 2 * 30, "the expert and one policy"


@methods
def test_a_coarse_grid_is_blamed(method):
    planner = irl.GridPlanner(CAR.simulator(), 0.99, cells=[5, 1])
    result = learned(method, CAR, planner=planner, max_rounds=2, horizon=200)
    assert (result.behaviour.like_expert, result.behaviour.cause) == (False, "planner")
    assert [mark for text, mark in marks(result).items() if "planner or its grid" in text] == [
        "fail"
    ]


@pytest.mark.parametrize("method", METHODS[1:])
def test_features_that_cannot_describe_the_task_are_blamed(method):
    def to_the_end(states):
        return (states > 0.5).astype(int)  # Episodes that begin on the left never end.

    line = Line(goal=0.95)
    line.low, line.high = 0, 1
    episodes = irl.simulate(line, to_the_end, episodes=200, steps=30)
    result = method(line, episodes, features=lambda s: s[:, None], discount=0.8, max_rounds=6)
    assert result.behaviour.cause == "features"


@pytest.mark.parametrize("method", METHODS[1:])
def test_demonstrations_that_miss_starts_are_blamed(method):
    line = Line(goal=0.95)
    episodes = [np.arange(0.7, 1.01, 0.1)] * 5
    result = method(line, episodes, **LINE, planner=lambda reward: rightwards)
    assert result.converged
    assert result.behaviour.cause == "demonstrations"
    assert "pass" not in marks(result).values()


class Wide(Line):
    """A line with six more coordinates, too many for a grid."""

    def start(self, n, rng):
        return rng.random((n, 7))

    def step(self, states, actions, rng):
        states[:, 0], done = super().step(states[:, 0].copy(), actions, rng)
        return states, done


def test_without_a_planner_the_reward_is_called_untested():
    options = {"features": lambda s: powers(s[:, 0]), "discount": 0.8}
    result = irl.recover_from_simulator(Wide(), lambda s: s[:, 0] < 0.5, samples=50, **options)
    assert (result.policy, result.behaviour, result.converged) == (None, None, False)
    assert "not tested" in next(iter(marks(result)))
    assert set(marks(result).values()) == {"note"}
    for method in METHODS[1:]:
        with pytest.raises(irl.InputError, match=r"7 coordinates.*pass planner="):
            method(Wide(), [np.zeros((2, 7))], **options)


@methods
def test_a_policy_takes_one_observation_or_a_batch_and_the_outputs_show_its_runs(method, tmp_path):
    result = on_a_line(method, Line(0.02))
    assert [result.policy(0.1), result.policy(np.float32(0.9))] == [1, 0]
    assert type(result.policy(0.1)) is int
    assert result.policy([0.1, 0.9]).tolist() == [1, 0]
    with pytest.raises(irl.InputError, match=r"shape \(2, 2\)"):
        result.policy(np.zeros((2, 2)))
    with pytest.raises(irl.InputError, match="observation alone"):
        result.policy((0.1, {}))
    for name in ("r.json", "r.md", "r.csv"):
        result.save(tmp_path / name)
    record = json.loads((tmp_path / "r.json").read_text())["behaviour"]
    assert record["like_expert"]
    assert list(record["table"][0]) == ["measure", "expert", "learned", "random"]
    assert "mean length" in (tmp_path / "r.md").read_text()
    assert len(result.plot().axes) == 2


def test_a_random_policy_draws_its_action_for_one_observation():
    coin = lambda states: np.full((len(states), 2), 0.5)  # noqa: E731
    policy = on_a_line(irl.apprentice, Line(), planner=lambda reward: coin, max_rounds=1).policy
    assert {policy(0.5) for _ in range(30)} == {0, 1}


@pytest.mark.parametrize("method", ["max-margin", "projection"])
def test_an_apprentice_of_a_policy_ignores_the_features_units(method):
    planner = irl.GridPlanner(Line(), 0.8, low=0, high=1, cells=50)
    options = {"discount": 0.8, "planner": planner, "method": method}
    plain, scaled = (
        irl.apprentice(Line(), to_the_middle, features=lambda s, u=u: powers(s) * u, **options)
        for u in (1, [1e6, 1e-6])
    )
    assert plain.behaviour.like_expert
    assert scaled.scaled_gap == pytest.approx(plain.scaled_gap)


@methods
def test_a_time_limit_keeps_the_finished_rounds_and_they_are_still_judged(method, monkeypatch):
    def planner(reward):
        if calls:
            monkeypatch.setattr(
                "irl_opt.runtime.deadline.Deadline.passed", property(lambda x: x.end)
            )
        calls.append(reward)
        return lambda states: states < 0.3

    calls = []
    result = on_a_line(method, Line(), planner=planner, time_limit=100)
    assert (len(result.history), result.stop_reason) == (1, "it reached the time limit")
    assert result.behaviour.like_expert is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lp"}, "needs an MDP"),
        ({"nonnegative": True}, "nonnegative needs an MDP"),
        ({"discount": None}, "give discount="),
        ({"discount": 0.999999}, "give horizon="),
        ({"features": None}, "features are a function"),
    ],
)
def test_an_apprentices_bad_options_are_named(options, message):
    with pytest.raises(irl.InputError, match=message):
        irl.apprentice(Line(), rightwards, **LINE | options)


def test_an_mdps_simulator_takes_a_table_as_the_expert_and_a_planner():
    grid = irl.examples.gridworld()

    def planner(reward):
        return irl.plan(grid.mdp, reward(np.arange(25))).policy

    simulator = irl.MDPSimulator(grid.mdp)
    result = irl.apprentice(simulator, grid.policy, planner=planner, max_rounds=3, rollouts=200)
    assert result.behaviour.like_expert
    assert result.policy(0) == result.policy(["r0c0"])[0] == grid.policy[0]


def test_a_time_limit_before_the_first_policy_leaves_the_reward_untested(monkeypatch):
    def planner(reward):
        monkeypatch.setattr("irl_opt.runtime.deadline.Deadline.passed", True)
        return rightwards

    result = on_a_line(irl.recover_from_simulator, Line(), planner=planner)
    assert (result.policy, result.stop_reason) == (None, "it reached the time limit")


def test_a_bare_environment_is_told_of_the_wrapper():
    with pytest.raises(irl.InputError, match="GymnasiumSimulator"):
        irl.apprentice(CAR.make(), CAR.expert, features=CAR.features, discount=0.99)


def test_the_benchmark_runs():
    assert [target.met for target in control.targets(True)] == [True] * 5
