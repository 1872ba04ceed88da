"""States with parts, steps and contexts in tables, in Python and on the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.model.features import as_features
from irl_opt.tables import policy_frame, read_reward, transitions_frame

PARTS = ["age", "school"]
CAREER = """\
age,school,action,next_age,next_school,probability
16,9,study,17,10,0.75
16,9,study,17,9,0.25
16,9,work,17,9,1
17,9,study,18,10,1
17,9,work,18,9,1
17,10,study,18,11,1
17,10,work,18,10,1
"""
MACHINE = """\
state,action,next_state,probability
new,run,new,0.5
new,run,worn,0.5
worn,run,worn,0.75
worn,run,scrap,0.25
worn,fix,new,1
"""
COSTS = "state,action,output,repairs\nnew,run,1,0\nworn,run,0.5,0\nworn,fix,0,1\n"


def frame(text):
    return pd.read_csv(io.StringIO(text))


@pytest.fixture
def career(save):
    return irl.read_mdp(save(CAREER, "career.csv"), 0.9, state=PARTS, start=(16, 9))


@pytest.fixture
def season(save):
    return irl.read_mdp(save(MACHINE, "machine.csv"), 0.9, horizon=3)


def test_a_log_with_two_parts(save):
    text = "person,age,school,choice\n1,16,9,study\n1,17,10,work\n2,16,10,work\n2,17,9,work\n"
    log = irl.read_log(save(text), episode="person", state=PARTS, action="choice", step="age")
    assert log.states == (("16", "9"), ("16", "10"), ("17", "9"), ("17", "10"))
    assert log.next_state.tolist() == [3, -1, 2, -1]
    assert list(irl.coverage(log))[:3] == ["age", "school", "action"]


def test_parts_are_written_as_they_are_read(career, tmp_path):
    assert transitions_frame(career).columns.tolist() == CAREER.split()[0].split(",")
    again = irl.read_mdp(transitions_frame(career).iloc[::-1], 0.9, state=PARTS)
    assert again.states == career.states and career.start[0] == 1
    policy = irl.read_policy(frame("Age,action\n17,work\n16,study"), career)
    assert policy_frame(career, policy).to_numpy().tolist() == [
        ["16", "9", "study"],
        ["17", "9", "work"],
        ["17", "10", "work"],
    ]
    solution = irl.recover(career, policy)
    assert list(solution.to_frame()) == ["age", "school", "reward"]
    assert list(solution.duals.to_frame())[1:4] == ["age", "school", "action"]
    for name in "reward.csv", "reward.xlsx", "reward.json":
        solution.save(tmp_path / name)
        assert (read_reward(tmp_path / name, career) == solution.reward).all()


def test_a_table_with_whole_states_in_one_column_still_reads(career):
    table = pd.DataFrame({"state": career.states.pandas, "reward": np.arange(6.0)})
    for given in table, table.astype({"state": str}):
        assert read_reward(given, career).tolist() == list(range(6))


def test_a_named_multiindex_gives_parts():
    states = pd.MultiIndex.from_product([["b", "a"], [2, 1]], names=["site", "level"])
    mdp = irl.MDP([np.eye(4)], 0.5, states=states)
    by_level = pd.Series([10, 20], pd.Index([1, 2], name="level"))
    assert irl.plan(mdp, by_level).values.tolist() == [40, 20, 40, 20]


def test_a_part_can_be_a_feature_and_have_another_name(career):
    table = frame("school,wage\n9,1\n10,2\n11,4")
    features = irl.read_features(table, career, columns=["wage", "school"])
    assert as_features(career, features).reward(np.array([1, 1])).tolist() == [
        10,
        10,
        12,
        10,
        12,
        15,
    ]
    table = frame("a,s,action\n16,9,work\n17,9,work\n17,10,study")
    assert irl.read_policy(table, career, state=["a", "s"])["17", "10"] == "study"


def test_features_by_next_state_are_averaged(save, mdp):
    text = "state,next_state,x\na,a,4\na,b,8\nb,end,1\nb,a,99\nend,,5\n"
    features = as_features(mdp, irl.read_features(save(text), mdp))
    assert features.reward(np.ones(1)).tolist() == [[5, 4], [1, 0], [5, 5]]
    text = "state,action,next_state,reward\na,go,a,4\na,go,b,8\na,stay,a,7\nb,go,end,1\n"
    assert read_reward(save(text), mdp).tolist() == [[5, 7], [1, 0], [0, 0]]
    assert read_reward(save(text + "end,go,,3\n"), mdp)[2].tolist() == [3, 3]
    with pytest.raises(irl.InputError, match="no value for state 'a', action 'go', next state 'b'"):
        read_reward(save(text.replace("a,go,b,8\n", "")), mdp)
    with pytest.raises(irl.InputError, match=r"line 6 repeats the transition of .*line 2"):
        read_reward(save(text + "a,go,a,4\n"), mdp)


def test_a_feature_of_one_part_of_the_next_state(career):
    table = frame("school,next_school,passed\n9,9,0\n9,10,1\n10,10,0\n10,11,1")
    passed = as_features(career, irl.read_features(table, career)).reward(np.ones(1))
    assert passed[:3].tolist() == [[0.75, 0], [1, 0], [1, 0]]


def test_a_row_with_no_action_is_paid_at_the_horizon(season, save):
    features = irl.read_features(save(COSTS + "new,,7,\nscrap,,-2,\n"), season)
    output = as_features(season, features).reward(np.array([1, 0]))
    assert output[[0, 2, 9, 10, 11], 0].tolist() == [1, -2, 7, 0, -2]


def test_dynamics_by_step_and_context():
    rows = [
        frame(MACHINE).assign(step=step, site=site).iloc[: 5 - step]
        for step in (1, 0)
        for site in "AB"
    ]
    mdp = irl.read_mdp(pd.concat(rows), 0.9, horizon=2, context="site", start="new")
    assert mdp.states.parts == ("step", "site", "state")
    assert [mdp.allowed[mdp.states.find((t, "B", "worn"))].sum() for t in range(3)] == [2, 1, 0]
    assert mdp.start[[0, 3]].tolist() == [0.5, 0.5]
    for horizon, message in (1, "no step from 0 to 0"), (3, "no row for step 2"):
        with pytest.raises(irl.InputError, match=message):
            irl.read_mdp(pd.concat(rows), 0.9, horizon=horizon, context="site")


@pytest.mark.parametrize(
    ("written", "steps"),
    [
        ([0, 1, 2, 1], [0, 1, 2, 1]),
        ([1, 2, 3, 3], [0, 1, 2, 2]),
        ([2021, 2022, 2023, 2022], [0, 1, 2, 1]),
        (["2024-01-01", "2024-01-08", "2024-01-15", "2025-03-03"], [0, 1, 2, 0]),
        (None, [0, 1, 2, 0]),
    ],
)
def test_the_steps_of_a_log_give_the_step(season, written, steps):
    table = pd.DataFrame({"episode": [1, 1, 1, 2], "state": "new", "action": "run"})
    log = irl.read_log(table if written is None else table.assign(step=written)).align(season)
    assert season.states.pick(log.state) == tuple((step, "new") for step in steps)


def test_steps_that_cannot_be_placed(season):
    for steps, message in ([1, 2], "whether 1 is the first"), (range(5), "row 4 reaches step 4"):
        log = irl.read_log(pd.DataFrame({"step": steps, "state": "new", "action": "run"}))
        with pytest.raises(irl.InputError, match=message):
            log.align(season)
    table = pd.DataFrame({"step": [2, 1], "state": "new", "action": "run"})
    assert irl.read_log(table, state=["step", "state"]).align(season).state.tolist() == [3, 6]
    assert irl.as_log(season, [[0, 1, 1]]).state.tolist() == [0, 4, 7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: irl.read_policy(frame("age,school,action\n16,8,work"), m), "unknown school 8"),
        (lambda m: irl.read_policy(frame("age,school,action\n16,10,work"), m), "makes no state"),
        (lambda m: irl.read_policy(frame("x,action\n16,work"), m), "each of 'age', 'school'"),
        (lambda m: irl.read_features(frame("age,x\n16,1\n16,2"), m), "column of 'school'"),
        (lambda m: irl.read_log(frame("state\n16\n17")).align(m), "name a column for each part"),
        (
            lambda m: irl.read_mdp(frame(CAREER).drop(columns="next_age"), 0.9, state=PARTS),
            "no column 'next_age'",
        ),
        (
            lambda m: irl.read_log(frame("age,school,next_school\n16,9,9\n17,9,9"), state=PARTS),
            "none for the part 'age'",
        ),
    ],
)
def test_refusals(career, call, message):
    with pytest.raises(irl.InputError, match=message):
        call(career)


def test_a_log_of_states_gets_the_actions_that_its_moves_show(mdp, save):
    assert irl.read_log(save("state\na\nb\nend")).with_actions(mdp).action.tolist() == [0, 0, -1]
    for states, message in ("a\na", "each of 'go', 'stay' can"), ("b\na", "no action does"):
        with pytest.raises(irl.InputError, match=f"line 2 moves from .*{message}"):
            irl.read_log(save(f"state\n{states}")).with_actions(mdp)


def test_commands_with_parts(cli, save, career):
    save("age,action\n16,study\n17,work\n", "policy.csv")
    model = ["--transitions", "career.csv", "--policy", "policy.csv", "--discount", 0.9]
    assert cli("recover", *model, "--state", "age,school", "--out", "r.csv")[0] == 0
    assert list(pd.read_csv("r.csv")) == ["age", "school", "reward"]
    assert cli("verify", *model, "--state", "age", "--state", "school", "--reward", "r.csv")[0] == 0
    code, out, _ = cli("apprentice", *model, "--state", "age,school", "--start", "16,9", "--json")
    assert json.loads(out)["policy"][0] == {"age": "16", "school": "9", "action": "study"}
    code, _, error = cli("recover", *model, "--state", "age,school,sex")
    assert code == 2 and "'sex'" in error


def test_commands_with_a_horizon_and_contexts(cli, save):
    models = [frame(MACHINE).assign(site=site) for site in "AB"]
    models[1].loc[:1, "probability"] = 0.9, 0.1
    save(pd.concat(models).to_csv(index=False), "sites.csv")
    mdp = irl.read_mdp("sites.csv", 1, horizon=6, context="site")
    features = as_features(mdp, irl.read_features(save(COSTS, "costs.csv"), mdp))
    best = irl.plan(mdp, features.reward(np.array([1, -0.4]))).policy
    policy_frame(mdp, best).to_csv("policy.csv", index=False)
    assert list(pd.read_csv("policy.csv")) == ["step", "site", "state", "action"]
    model = ["--transitions", "sites.csv", "--horizon", 6, "--context", "site"]
    learn = [*model, "--features", "costs.csv"]
    assert cli("recover", *learn, "--policy", "policy.csv", "--out", "r.json")[0] == 0
    assert cli("verify", *model, "--policy", "policy.csv", "--reward", "r.json", "--strict")[0] == 0
    noisy = (0.8 * np.eye(2)[best] + 0.1) * mdp.allowed
    noisy /= noisy.sum(axis=1, keepdims=True).clip(1e-9)
    log = irl.sample_log(mdp, noisy, episodes=40, steps=6)
    mdp.pair_frame(log.pairs).assign(episode=log.episode).to_csv("log.csv", index=False)
    code, out, error = cli("fit", *learn, "--log", "log.csv", "--json", "--report", "fit.html")
    assert code == 0, error
    record = json.loads(out)
    assert list(record["worst"][0])[:4] == ["step", "site", "state", "action"]
    direct = irl.fit(mdp, log, features=features).weights.tolist()
    assert [row["weight"] for row in record["weights"]] == pytest.approx(direct, rel=1e-4)
    code, _, error = cli("recover", "--example", "gridworld", "--horizon", 3)
    assert code == 2 and "--horizon" in error
