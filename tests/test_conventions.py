"""All methods take their options, and give their results, in the same way."""

import inspect
import json
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.runtime.results import Result

GRID = irl.examples.gridworld()
FEATURES = {"goal": GRID.reward, "top": np.arange(25) < 5}
LOG = irl.sample_log(GRID.mdp, 0.8 * np.eye(4)[GRID.policy] + 0.05, episodes=20, steps=30)
BEST = irl.plan(GRID.mdp, GRID.reward).policy
METHODS = {
    function.__name__: partial(function, GRID.mdp, expert, features=FEATURES, **quick)
    for function, expert, quick in [
        (irl.recover, BEST, {}),
        (irl.sweep, BEST, {"points": 2}),
        (irl.fit, LOG, {"l1": 0.01}),
        (irl.apprentice, LOG, {}),
        (irl.recover_from_simulator, GRID.policy, {"samples": 30, "held_out": 10, "rollouts": 8}),
        (irl.recover_from_trajectories, LOG, {"max_rounds": 3}),
    ]
}
SHARED = {
    "features": None,
    "subject_to": (),
    "solver": "auto",
    "time_limit": None,
    "progress": None,
}
REWARDS = ["recover", "fit", "recover_from_simulator", "recover_from_trajectories"]
LOOPS = ["fit", "apprentice", "recover_from_trajectories"]


@cache
def result(name):
    return METHODS[name]()


@pytest.mark.parametrize("name", METHODS)
def test_shared_options(name):
    parameters = inspect.signature(METHODS[name].func).parameters
    assert {option: parameters[option].default for option in SHARED} == SHARED
    assert all(p.kind is p.KEYWORD_ONLY for p in list(parameters.values())[2:])
    wrong = {"progress": True, "time_limit": -1, "solver": "glob", "subject_to": "cost <= 0"}
    for option, value in wrong.items():
        with pytest.raises(irl.InputError, match=f"{value}"):
            METHODS[name](**{option: value})
    with pytest.raises(irl.InputError, match=r"MDP|simulator"):
        METHODS[name].func(GRID.mdp.transitions, METHODS[name].args[1])


@pytest.mark.parametrize("name", METHODS)
def test_every_record_opens_alike(name, tmp_path):
    assert isinstance(result(name), Result)
    result(name).save(tmp_path / "result.json")
    record = json.loads((tmp_path / "result.json").read_text())
    assert list(record)[:3] == ["version", "kind", "verdicts"]
    assert {tuple(verdict) for verdict in record["verdicts"]} == {("mark", "text")}
    if name in REWARDS:
        assert {"problem", "objective", "solver", "certificate", "weights"} <= set(record)
    if name in LOOPS:
        assert {"converged", "stop_reason", "history"} <= set(record)


@pytest.mark.parametrize("name", REWARDS)
def test_a_reward_goes_to_the_planner_and_its_problem_to_a_solver(name):
    found = result(name)
    assert found.reward == pytest.approx(pd.DataFrame(FEATURES).astype(float) @ found.weights)
    assert irl.plan(GRID.mdp, found.reward).values.argmax() == 4
    assert found.certificate.gap <= 1e-6
    assert found.problem.solve(found.solver).objective == pytest.approx(found.objective, abs=1e-5)


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_that_is_cut_short_says_so(name):
    options = {"fit": {}, "apprentice": {"method": "projection"}}.get(name, {"epsilon": 0})
    found = METHODS[name](max_rounds=1, **options)
    assert found.converged is False
    assert found.stop_reason.startswith("it reached max_rounds = 1")
    assert found.history["round"].iloc[-1] == 1


def test_an_assessment_is_saved_as_its_intervals(tmp_path):
    result("fit").assessment.save(tmp_path / "intervals.csv")
    table = pd.read_csv(tmp_path / "intervals.csv")
    assert list(table) == ["name", "weight", "low", "high", "standard_error", "identified", "note"]


def test_what_is_no_executor_or_list_of_solvers():
    with pytest.raises(irl.InputError, match="Executor, not 2"):
        METHODS["sweep"](executor=2)
    with pytest.raises(irl.InputError, match="list of names or backends, not 3"):
        irl.compare(GRID.problem(), 3)
