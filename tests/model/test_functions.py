"""Models, features, rewards and policies that are given as functions."""

import itertools
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.model.features import as_features
from irl_opt.model.policy import as_partial_policy, as_policy
from irl_opt.model.rewards import as_reward


def restock(stock, order):
    if stock + order > 5:
        return None
    return [(max(stock + order - 2, 0), 0.5), (stock + order, 0.5)]


def study(s, choice):
    if s.age < 3:
        return {(s.age + 1, s.school + (choice == "school")): 1}
    return None


SHOP = irl.from_function(restock, start=[4], actions=range(3), discount=0.9)
CAREER = irl.from_function(
    study, start=(0, 0), actions=["work", "school"], discount=1, parts=["age", "school"]
)


def build(outcomes, **options):
    return irl.from_function(outcomes, **{"start": 0, "actions": ["go"], "discount": 0.9} | options)


def test_the_model_is_the_one_that_a_loop_builds():
    expected = np.zeros((6, 3, 6))
    for stock, order in itertools.product(range(6), range(3)):
        for after, chance in restock(stock, order) or []:
            expected[stock, order, after] += chance
    assert SHOP.states == tuple(range(6))
    assert np.array_equal(SHOP.matrix.toarray().reshape(6, 3, 6), expected)
    assert np.array_equal(SHOP.allowed, expected.any(axis=2))
    assert SHOP.start.tolist() == [0, 0, 0, 0, 1, 0]


def test_parts_are_named_and_a_state_with_no_action_ends():
    assert CAREER.states.parts == ("age", "school")
    assert CAREER.states == tuple((age, x) for age in range(4) for x in range(age + 1))
    assert CAREER.terminal_states == ((3, 0), (3, 1), (3, 2), (3, 3))


def test_named_tuples_bring_their_parts():
    State = namedtuple("State", "age school")

    def outcomes(s, choice):
        if s.age < 3:
            yield s._replace(age=s.age + 1, school=s.school + (choice == "school")), 1

    mdp = build(outcomes, start=State(0, 0), actions=CAREER.actions, discount=1)
    assert mdp.states.parts == CAREER.states.parts
    assert (mdp.matrix != CAREER.matrix).nnz == 0


def test_what_has_no_chance_is_not_reached_and_labels_need_no_order():
    mdp = build(lambda s, a: {"end": 1, 1: 0} if s == 0 else None, start={0: 0.25, 7: 0.75})
    assert mdp.states == (0, 7, "end")
    assert mdp.start.tolist() == [0.25, 0.75, 0]


def test_progress_counts_the_states():
    steps = []
    build(lambda s, a: {min(s + 1, 60_000): 1}, progress=steps.append)
    assert steps[-1].message == "listing states: 50,001 found"


def test_a_changed_model_with_new_moves_asks_for_the_features_again():
    today, changed = (
        irl.from_function(
            lambda s, a, k=k: {(s + k * a) % 3: 1}, start=0, actions=[0, 1], discount=0.9
        )
        for k in (1, 2)
    )
    found = irl.recover(today, lambda s: int(s < 2), features={"next": lambda s, a, t: t})
    with pytest.raises(irl.InputError, match=r"next state .*give the features of the changed"):
        irl.predict(found, changed)


@pytest.mark.parametrize(
    ("outcomes", "options", "message"),
    [
        (lambda s, a: {s + 1: 1}, {"max_states": 50}, "more than 50 states.*48, 49, 50"),
        (lambda s, a: ((x, 1) for x in itertools.count()), {"max_states": 9}, "more than 9 "),
        (
            lambda s, a: {(1 - s.on, s.age + 1): 1},
            {"max_states": 50, "start": (0, 0), "parts": ["on", "age"]},
            "age has taken 51 values",
        ),
        (lambda s, a: {s + 1: (2 - s) / (2 - s)}, {}, "ZeroDivisionError for state 2, action 'go'"),
        (lambda s, a: {0: 0.5, s: 0.5}, {}, "state 0, action 'go' sum to 0.5.*a dict keeps"),
        (lambda s, a: {0: 0}, {}, "state 0, action 'go' sum to 0"),
        (lambda s, a: {0: 2, 1: -1}, {}, "include -1"),
        (lambda s, a: 0, {}, "gave 0 for state 0, action 'go'"),
        (lambda s, a: {0: "1"}, {}, "gave {0: '1'} for state 0"),
        (lambda s, a: [([0], 1)], {}, "for state 0, action 'go': unhashable"),
        (lambda s, a: {3: 1}, {"start": (0, 0), "parts": ["x", "y"]}, r"3 is no tuple \(x, y\)"),
        (restock, {"start": []}, "at least one state"),
        (restock, {"actions": [0], "start": {0: 0.5}}, "start probabilities sum to 0.5"),
        (restock, {"parts": ["stock"]}, "two or more"),
    ],
)
def test_a_faulty_rule_is_refused_with_its_place(outcomes, options, message):
    with pytest.raises(irl.InputError, match=message):
        build(outcomes, **options)


def test_a_function_takes_the_state_the_action_and_the_next_state():
    stock, order = np.indices(SHOP.shape)
    assert as_reward(SHOP, lambda s, k=2: k * s).tolist() == [0, 2, 4, 6, 8, 10]
    assert np.array_equal(as_reward(SHOP, lambda s, a: a > 0), (order > 0) * SHOP.allowed)
    left = (np.maximum(stock + order - 2, 0) + stock + order) / 2 * SHOP.allowed
    assert np.array_equal(as_reward(SHOP, lambda s, a, after: after), left)


def test_only_a_function_of_the_state_pays_at_the_end():
    assert irl.plan(CAREER, lambda s: s.school).values[0] == 6
    assert irl.plan(CAREER, lambda s, choice: s.school).values[0] == 3


def test_one_function_may_give_all_features():
    apart = as_features(SHOP, {"held": lambda s, a: s, "order": lambda s, a: a > 0})
    named = as_features(SHOP, lambda s, a: {"held": s} | ({"order": 1} if a else {}))
    listed = as_features(SHOP, lambda s, a: [s, a > 0])
    assert named.names == apart.names
    assert (named.matrix != apart.matrix).nnz == (listed.matrix != apart.matrix).nnz == 0


def test_functions_of_the_original_model_hold_at_each_step_and_may_ask_for_it():
    season = irl.unroll(SHOP, 2)
    for function in (lambda s: s, lambda s, a: s * a, lambda s, a, after: after):
        assert np.array_equal(
            as_reward(season, function), as_reward(season, as_reward(SHOP, function))
        )
    assert as_reward(season, lambda s, *, step: step * s).tolist() == [
        step * s for step, s in season.states
    ]
    late = as_reward(season, lambda s, a, after, *, step: step * after)
    assert not late[:6].any()
    assert np.array_equal(late[6:12], as_reward(SHOP, lambda s, a, after: after))
    policy = as_policy(season, lambda s, *, step: int(step == 1 and s < 5))
    assert policy[:12].argmax(axis=1).tolist() == [0] * 6 + [1] * 5 + [0]


def test_on_a_network_the_action_is_the_next_node():
    links = pd.DataFrame({"state": [*"AABC"], "next_state": [*"BCDD"]})
    roads = irl.read_network(links, destinations=["D"])
    length = {"AB": 1, "AC": 2, "BD": 3, "CD": 1}
    best = irl.plan(roads, lambda node, to: -length[node + to])
    assert best.values[roads.states.find(("D", "A"))] == -3
    assert np.array_equal(
        as_policy(roads, lambda x: "C" if x == "A" else "D"), as_policy(roads, best.policy)
    )


def test_a_policy_gives_an_action_probabilities_or_none():
    def policy(stock):
        return {0: 2, 1: {1: 0.5, 2: 0.5}}.get(stock)

    assert as_partial_policy(SHOP, policy)[:3].tolist() == [[0, 0, 1], [0, 0.5, 0.5], [0, 0, 0]]
    with pytest.raises(irl.InputError, match="no action for state 2"):
        as_policy(SHOP, policy)


def test_the_methods_take_functions_and_keep_none():
    features = {"held": lambda s, a, after: after, "sold": lambda s, a: min(s + a, 2)}
    best = irl.plan(SHOP, lambda s, a, after: 3 * min(s + a, 2) - after).policy
    found = irl.recover(SHOP, lambda s: best[s], features=features)
    assert np.array_equal(irl.plan(SHOP, found.reward).policy, best)
    assert pickle.loads(pickle.dumps(found.features)).names == ("held", "sold")
    fitted = irl.fit(
        SHOP, lambda s: {0: 0.4, best[s] or 1: 0.6} if s < 4 else None, features=features
    )
    assert fitted.weights["sold"] > 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s, a: 1 / s.age, r"'x' raised ZeroDivisionError for state \(0, 0\), action 'work'"),
        (lambda s, a: None if a == "school" else 1, r"None for state \(0, 0\), action 'school'"),
        (lambda s: "1", r"'1' for state \(0, 0\), not a number"),
        (lambda s, a, t: np.nan, r"nan for .* 'work', next state \(1, 0\)"),
        (lambda age, school: school, r"\(state, action, \*, age\)"),
        (lambda action: action == "work", r"must take \(state\)"),
    ],
)
def test_a_faulty_feature_is_refused_with_its_place(function, message):
    with pytest.raises(irl.InputError, match=message):
        as_features(CAREER, {"x": function})
