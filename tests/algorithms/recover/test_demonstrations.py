"""`recover` on a part of a policy, on logs, and with wrong actions."""

import pickle
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.algorithms.recover.explore import Explorer
from irl_opt.bench.targets import demonstrations
from tests.test_docs import ROOT, blocks
from tests.worlds import four_by_three

TUTORIAL = ROOT / "docs" / "index.md"
SHOP = irl.examples.maintenance()
WHOLE = {s: SHOP.mdp.actions[a] for s, a in enumerate(SHOP.policy)}
YOUNG = {s: WHOLE[s] for s in range(12)}
THIRDS = {s: WHOLE[s] for s in range(0, 20, 3)}
IN_WEAR = irl.Weight("wear") == -1
CHEAP = SHOP.features | {"replace": 0.3 * SHOP.features["replace"]}
TRUTH = np.array([-1, -1.2, -4])


def recovered(policy, **options):
    return irl.recover(SHOP.mdp, policy, **{"features": SHOP.features} | options)


def counted(*rows):
    return irl.read_log(pd.DataFrame(rows, columns=["state", "action", "count"]))


@pytest.fixture(scope="module")
def thirds():
    return recovered(THIRDS, subject_to=IN_WEAR)


def test_closed_evidence_has_exact_ranges_that_hold_those_of_the_whole_policy():
    found = recovered(YOUNG, subject_to=IN_WEAR)
    ranges, whole = found.ranges(), recovered(WHOLE, subject_to=IN_WEAR).ranges().to_frame()
    table = ranges.to_frame()
    assert ranges.exact and table.loc["repair"].tolist() == pytest.approx([-3.55, -0.38], abs=0.005)
    assert (table.low <= whole.low + 1e-9).all() and (whole.high <= table.high + 1e-9).all()
    assert table.low["replace"] == -np.inf
    assert found.observed.tolist() == [True] * 12 + [False] * 8 and found.certificate.observed == 12
    safe = irl.improve(found, features=CHEAP, baseline=np.zeros(20, int))
    assert safe.proved and safe.changes @ TRUTH >= 0


def test_evidence_that_is_not_closed_is_searched_and_says_so(thirds):
    ranges, whole = thirds.ranges(), recovered(WHOLE, subject_to=IN_WEAR).ranges().to_frame()
    table = ranges.to_frame()
    assert not ranges.exact and "search" in ranges.notes[0]
    assert (table.low <= whole.low + 1e-6).all() and (whole.high <= table.high + 1e-6).all()
    assert "observed 7 of 20 states" in repr(thirds)
    assert thirds.choose == "center" and thirds.certificate.ties == ()
    assert (irl.plan(SHOP.mdp, thirds.reward).policy == thirds.policy.argmax(axis=1)).all()
    assert thirds.problem.solve("glop").weights.tolist() == pytest.approx(thirds.weights.tolist())
    with pytest.raises(irl.InputError, match="no linear program"):
        thirds.consistent.solve()
    with pytest.raises(irl.SolverError, match="time limit") as error:
        thirds.ranges(time_limit=1e-9)
    assert not error.value.partial.exact


def test_questions_are_about_unseen_states_and_an_answer_is_one_more_decision(thirds):
    questions = irl.predict(thirds, draws=40).questions
    assert len(questions) and not set(questions.index) & set(THIRDS)
    state = questions.index[0]
    asked = irl.predict(thirds, answers={state: WHOLE[state]}, draws=20)
    again = irl.predict(recovered(THIRDS | {state: WHOLE[state]}), draws=20)
    for prediction in (asked, again):
        assert state not in prediction.questions.index
        assert prediction.policy[state, SHOP.policy[state]] == 1


def test_a_change_is_measured_from_what_each_draw_does_today(thirds):
    same = irl.predict(thirds, features=dict(SHOP.features), draws=20)
    assert np.abs(same.change.to_numpy()).max() < 1e-9 and len(same.questions)


def test_a_baseline_that_was_planned_where_the_expert_was_not_seen_gives_no_proof():
    # Nothing leads to the shed, where the expert's choice depends on what mud costs.
    moves, labels = [np.eye(3)[[2, 2, 2]]] * 2, {"states": ["yard", "shed", "end"]}
    time, mud = np.array([[1, 2], [1, 2], [0, 0]]), np.array([[0, 0], [1, 0], [0, 0]])
    today = irl.MDP(moves, 1, terminal=["end"], start=[1, 0, 0], **labels)
    side = [irl.Weight("time") == -1, irl.Weight("mud") >= -1.5, irl.Weight("mud") <= 0]
    found = irl.recover(today, {"yard": 0}, features={"time": time, "mud": mud}, subject_to=side)
    quicker = {"time": time - [[0, 1.1], [0, 0], [0, 0]], "mud": mud}
    at_home = irl.improve(found, features=quicker, baseline=found)
    assert at_home.improved and at_home.proved and not at_home.caveat

    wider = irl.MDP(moves, 1, terminal=["end"], start=[0.5, 0.5, 0], **labels)
    safe = irl.improve(found, wider, features=quicker, baseline=found)
    truth, expert = -quicker["time"] - 1.5 * mud, np.eye(2)[[0, 1, 0]]
    assert safe.improved and ((safe.policy - expert) * truth).sum() < 0
    assert not safe.proved and "'shed'" in safe.caveat
    assert not any(verdict.good for verdict in safe.outputs().report().verdicts)
    assert irl.improve(found, wider, features=quicker, baseline={"yard": 0, "shed": 1}).proved


def test_a_policy_from_a_search_is_safe_but_not_proved(thirds):
    safe = irl.improve(thirds, features=CHEAP, baseline=SHOP.policy)
    assert safe.improved and not safe.proved and safe.changes @ TRUTH > 0


@pytest.mark.parametrize(("state", "action"), [(1, "replace"), (17, "run")])
def test_one_slip_is_named_and_can_be_set_aside(state, action):
    policy = WHOLE | {state: action}
    with pytest.raises(irl.InfeasibleError, match=f"state {state}, action '{action}'") as error:
        recovered(policy)
    found = recovered(policy, exceptions=1)
    for table in (found.exceptions, pickle.loads(pickle.dumps(error.value)).exceptions):
        assert table.columns.tolist() == ["state", "action", "count", "better", "loss"]
        assert table.iloc[:, :4].to_numpy().tolist() == [[state, action, 1, WHOLE[state]]]
    best = irl.plan(SHOP.mdp, found.reward)
    loss = best.values[state] - best.q_values[state, SHOP.mdp.actions.index(action)]
    assert found.exceptions.loss[0] == pytest.approx(loss) and (best.policy == SHOP.policy).all()
    assert found.observed.all() and (found.policy.argmax(axis=1) == SHOP.policy).all()


def test_exceptions_make_ranges_and_guarantees_depend_on_a_search():
    log = counted(*((s, a, 5) for s, a in WHOLE.items()), (1, "replace", 1))
    found = recovered(log, exceptions="auto")
    assert found.weights.tolist() == pytest.approx(recovered(WHOLE).weights.tolist())
    assert not found.ranges().exact
    assert not irl.improve(found, features=CHEAP, baseline=SHOP.policy).proved


def test_too_few_exceptions_are_refused_with_the_whole_list():
    with pytest.raises(irl.InfeasibleError, match=r"at most 1 .*\n.*\n.*\n.*exceptions=2") as error:
        recovered(WHOLE | {1: "replace", 17: "run"}, exceptions=1)
    assert set(error.value.exceptions.state) == {1, 17}


def test_a_decision_that_is_seen_often_is_dearer_to_set_aside():
    # The bus is either better than the car or worse, and the three places disagree.
    mdp = irl.MDP([np.eye(3)] * 2, 0.9, states=["a", "b", "c"], actions=["car", "bus"])

    def blamed(times, most):
        log = counted(("a", "bus", times), ("b", "car", 2), ("c", "car", 2))
        found = irl.recover(mdp, log, features={"bus": [[0, 1]] * 3}, exceptions=most)
        return dict(zip(found.exceptions.state, found.exceptions["count"], strict=True))

    assert blamed(3, "auto") == {"a": 3}
    assert blamed(5, "auto") == blamed(5, 2) == {"b": 2, "c": 2}
    assert blamed(5, 1) == {"a": 5}


def test_slips_are_not_explained_by_a_reward_that_is_indifferent_to_most_decisions():
    # A price for replacing alone makes running and repairing equally good everywhere.
    log = counted(*((s, a, 20) for s, a in YOUNG.items()), (0, "repair", 1), (9, "run", 1))
    indifferent = recovered(log)
    assert indifferent.weights.tolist() == pytest.approx([0, 0, -1], abs=1e-6)
    assert "several actions in 2 states" in indifferent.outputs().report().verdicts[-2].text
    found = recovered(log, exceptions="auto")
    assert set(found.exceptions.state) == {0, 9} and (found.weights < -0.01).all()


def test_a_search_that_ends_at_a_local_minimum_starts_again(monkeypatch):
    rng, cells = np.random.default_rng(8), np.arange(100).reshape(10, 10)
    back, on = np.arange(-1, 9).clip(0), np.arange(1, 11).clip(max=9)
    moves = cells[on], cells[:, on], cells[back], cells[:, back]
    mdp, features = irl.MDP([np.eye(100)[x.ravel()] for x in moves], 0.9), rng.normal(size=(100, 6))
    policy = irl.plan(mdp, features @ rng.uniform(0.5, 1, 6)).policy
    some = {s: policy[s] for s in np.random.default_rng(8).permutation(100)[:20]}
    assert irl.recover(mdp, some, features=features).certificate.observed == 20
    monkeypatch.setattr("irl_opt.algorithms.recover.audit.STARTS", 1)
    with pytest.raises(irl.InfeasibleError, match="the search found no reward"):
        irl.recover(mdp, some, features=features)


def test_one_slip_is_found_although_every_start_first_blames_two_other_decisions():
    tables = {
        name: pd.read_csv(StringIO(text)) for _, name, text in blocks(TUTORIAL) if ".csv" in name
    }
    mdp = irl.read_mdp(tables["transitions.csv"], 0.95)
    policy = irl.read_policy(tables["policy.csv"], mdp).drop("poor").to_dict() | {"good": "replace"}
    features = irl.read_features(tables["features.csv"], mdp)
    in_hours = [irl.Weight("downtime") == -1, irl.Weight("repair") == -6]
    found = irl.recover(mdp, policy, features=features, subject_to=in_hours, exceptions=1)
    assert found.exceptions.state.tolist() == ["good"]


def test_an_end_that_does_not_explain_the_evidence_is_never_returned(thirds, monkeypatch):
    def overshooting(self, best, direction, scale, size):
        return replace(best, weights=best.weights + 50 * direction), False

    monkeypatch.setattr(Explorer, "climb", overshooting)
    with pytest.raises(irl.SolverError, match=r"failed the check.*another action gains"):
        thirds.ranges()


def test_a_search_finds_that_an_end_does_not_exist():
    # Nothing shows that replacing is ever worth its price.
    ends = recovered({0: "run", 6: "repair"}, subject_to=IN_WEAR).ranges().to_frame()
    assert ends.low["replace"] == -np.inf and np.isfinite(ends.loc["repair"]).all()


def test_units_offsets_and_the_order_of_actions_change_nothing(thirds):
    mdp = irl.MDP(SHOP.mdp.transitions[::-1], 0.95, actions=list(SHOP.mdp.actions)[::-1])
    units = {"wear": 1, "repair": 1e6, "replace": 1e-5}
    features = {name: (x[:, ::-1] + 3) * units[name] for name, x in SHOP.features.items()}
    found = irl.recover(mdp, THIRDS, features=features, subject_to=IN_WEAR)
    factors = np.array(list(units.values()))
    assert (found.weights * factors).tolist() == pytest.approx(thirds.weights.tolist(), rel=0.05)
    ends = found.ranges().to_frame().to_numpy() * factors[:, None]
    assert ends == pytest.approx(thirds.ranges().to_frame().to_numpy(), rel=1e-4)


def test_states_are_left_out_in_any_of_the_usual_ways(thirds):
    table = np.zeros((20, 3))
    table[list(THIRDS), SHOP.policy[list(THIRDS)]] = 1
    expected = irl.certify(SHOP.mdp, THIRDS, thirds.reward)
    assert expected.observed == 7
    for policy in (
        pd.Series(THIRDS).reindex(range(20)),
        [THIRDS.get(s) for s in range(20)],
        pd.DataFrame(table, columns=list(SHOP.mdp.actions)).loc[list(THIRDS)],
        THIRDS.get,
        [[(s, SHOP.policy[s])] for s in THIRDS],
    ):
        assert irl.certify(SHOP.mdp, policy, thirds.reward) == expected


def test_twenty_episodes_of_taxi():
    env = pytest.importorskip("gymnasium").make("Taxi-v4")
    mdp = irl.from_gymnasium(env, 0.95)
    policy = irl.plan(mdp, irl.gymnasium_reward(env)).policy
    log = irl.sample_log(mdp, policy, episodes=20, steps=50)
    found = irl.recover(mdp, log)
    best, seen = irl.plan(mdp, found.reward), log.counts() > 0
    assert (best.values[:, None] - best.q_values)[seen].max() < 1e-6
    assert 100 < found.observed.sum() < 400 and not found.certificate.trivial


def test_with_a_weight_for_each_state_half_a_policy_finds_the_goal():
    grid = irl.examples.gridworld()
    half = {grid.mdp.states[s]: grid.mdp.actions[grid.policy[s]] for s in range(0, 25, 2)}
    found = irl.recover(grid.mdp, half)
    assert (
        found.reward.argmax() == grid.reward.argmax() and (np.abs(found.reward) > 0.01).sum() == 1
    )
    assert irl.certify(grid.mdp, half, found.reward, exact=True).proved


def test_without_discounting_no_cycle_pays_and_a_wrong_loop_is_an_exception():
    mdp, features = four_by_three()
    policy = irl.plan(mdp, features["exit"] - 0.04 * features["step"]).policy
    some = {s: policy[s] for s in (0, 2, 4, 8)}
    for given in (features, None):
        best = irl.plan(mdp, irl.recover(mdp, some, features=given).reward)
        assert all(best.q_values[s, a] == pytest.approx(best.values[s]) for s, a in some.items())
    line = irl.MDP([np.eye(4)[[1, 2, 3, 3]], np.eye(4)[[0, 0, 1, 3]]], 1, terminal=[3])
    found = irl.recover(line, [0, 0, 1, 0], features={"step": [1, 1, 1, 0]}, exceptions=1)
    assert found.exceptions.state.tolist() == [2] and found.weights["step"] < 0


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (WHOLE, {"exceptions": -1}, "exceptions must be a whole number"),
        (WHOLE, {"exceptions": True}, 'a number of decisions or "auto"'),
        ({}, {}, "no decision was observed"),
        ({3: "mend"}, {}, "unknown action 'mend'"),
        ([(0, 0), (1, 0)], {}, "could be one episode"),
        (THIRDS, {"subject_to": irl.Optimal(margin=1)}, "these take a search"),
    ],
)
def test_bad_input(policy, options, message):
    with pytest.raises(irl.InputError, match=message):
        recovered(policy, **options)


def test_the_benchmark_runs():
    assert all(target.met for target in demonstrations.targets(quick=True))
    assert demonstrations.speed_targets(quick=True)[0].measured > 0
