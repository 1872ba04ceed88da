"""Today's features in a model with another horizon, other contexts or other destinations."""

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.algorithms.decisions.change import changed_features
from irl_opt.model.features import as_features

SHOP = irl.MDP(
    {"hold": [[0.8, 0.2], [0.1, 0.9]], "sale": [[0.4, 0.6], [0.0, 1.0]]},
    0.9,
    states=["full", "low"],
)
PAIRS = [(state, action) for state in SHOP.states for action in SHOP.actions]
DURING = {
    "rent": dict.fromkeys(PAIRS, 1.0),
    "sales": dict(zip(PAIRS, [2.0, 6.0, 1.0, 3.0], strict=True)),
    "stock": {"full": 5.0, "low": 1.0},
}
AT_THE_END = DURING | {"left": dict.fromkeys(PAIRS, 0.0) | {"full": 5.0, "low": 1.0}}
LINKS = pd.DataFrame(
    [(*link, time, 1.0) for time, link in enumerate(["ab", "ba", "bc", "cb", "ac", "ca"], 1)],
    columns=["state", "next_state", "time", "link"],
).set_index(["state", "next_state"])


def roads(*destinations, closed=()):
    return irl.read_network(LINKS.drop(list(closed)).reset_index(), destinations=destinations)


def shops(*names):
    return irl.combine(dict.fromkeys(names, SHOP))


CHANGES = {
    "a horizon": lambda: (SHOP, irl.unroll(SHOP, 3), DURING),
    "no horizon": lambda: (irl.unroll(SHOP, 3), SHOP, DURING),
    "a nearer horizon": lambda: (irl.unroll(SHOP, 4), irl.unroll(SHOP, 2), AT_THE_END),
    "a farther horizon": lambda: (irl.unroll(SHOP, 2), irl.unroll(SHOP, 4), AT_THE_END),
    "a new context": lambda: (shops("x", "y"), shops("z", "x"), DURING),
    "a context alone": lambda: (shops("x", "y"), SHOP, DURING),
    "other destinations": lambda: (roads("a", "b"), roads("c", "a", closed=[("a", "c")]), LINKS),
    "trips with a horizon": lambda: (roads("a", "b"), irl.unroll(roads("a", "b"), 2), LINKS),
}


@pytest.mark.parametrize("change", CHANGES)
def test_carried_features_are_those_that_the_same_tables_give(change):
    today, changed, tables = CHANGES[change]()
    carried = changed_features(as_features(today, tables), changed, None, "predict")
    assert np.array_equal(carried.matrix.toarray(), as_features(changed, tables).matrix.toarray())


def test_a_new_context_is_refused_where_todays_differ():
    by_context = {"x": DURING, "y": DURING | {"stock": {"full": 9.0, "low": 1.0}}}
    today = as_features(shops("x", "y"), by_context)
    with pytest.raises(irl.InputError, match=r"\('z', 'full'\).*give the features"):
        changed_features(today, shops("x", "z"), None, "predict")


def test_a_prediction_in_a_network_counts_each_link():
    today = roads("c")
    drivers = irl.recover(today, irl.plan(today, -LINKS.time).policy, features=LINKS)
    prediction = irl.predict(drivers, draws=2)
    flows = {("a", "b"): 0.5, ("b", "c"): 1.0, ("a", "c"): 0.0, ("b", "a"): 0.0}
    assert prediction.actions.value.to_dict() == pytest.approx(flows)
    assert prediction.actions.loc[("b", "c"), "value"] == pytest.approx(1.0)
    assert np.allclose(prediction.to_frame().today, prediction.to_frame().value)
    detour = irl.predict(drivers, roads("c", closed=[("a", "b")]), draws=2).to_frame()
    rows = detour.set_index("name").loc[["a → b", "a → c"], ["today", "value"]]
    assert np.allclose(rows, [[0.5, 0.0], [0.0, 0.5]])


@pytest.mark.parametrize("turn", ["states", "actions"])
def test_an_array_that_two_orders_read_differently_is_refused(turn):
    shop = irl.examples.maintenance(8)
    mdp, features = shop.mdp, shop.features
    costs = irl.recover(mdp, shop.policy, features=features)
    s, a = (slice(None, None, -1 if turn == x else 1) for x in ("states", "actions"))
    moves = [matrix.toarray()[s, s] for matrix in mdp.transitions[a]]
    turned = irl.MDP(moves, mdp.discount, states=list(mdp.states)[s], actions=list(mdp.actions)[a])
    # Neither is today's: the rule must not depend on recognising the values.
    doubled = {name: 2 * np.asarray(values) for name, values in features.items()}
    other = np.arange(8) // 6
    with pytest.raises(irl.InputError, match=r"ambiguous.*Give the features by label"):
        irl.predict(costs, turned, features=doubled)
    with pytest.raises(irl.InputError, match=r"ambiguous.*Give the baseline by label"):
        irl.improve(costs, turned, baseline=other)

    labelled = {
        name: pd.Series(x, mdp.states) if x.ndim == 1 else pd.DataFrame(x, mdp.states, mdp.actions)
        for name, x in doubled.items()
    }
    prediction = irl.predict(costs, turned, features=labelled, draws=2)
    assert np.array_equal(prediction.policy[s, a], costs.policy)
    by_state = dict(zip(mdp.states, mdp.actions.pick(other), strict=True))
    for given, expected in [(by_state, np.eye(3)[other]), (costs, costs.policy)]:
        assert np.array_equal(irl.improve(costs, turned, baseline=given).baseline[s, a], expected)
    # Both orders read this array alike.
    assert irl.improve(costs, turned, baseline=np.full((8, 3), 1 / 3)).improved


def test_terminal_states_in_another_order_make_an_array_ambiguous_too():
    def model(*ends):
        return irl.MDP([np.eye(3)[[1, 1, 2]]], 0.9, states=["start", *ends], terminal=ends)

    for values in ([0, 1, -1], [[0], [1], [-1]]):
        today = as_features(model("win", "lose"), {"prize": values})
        with pytest.raises(irl.InputError, match=r"ambiguous.*state 'lose'"):
            changed_features(today, model("lose", "win"), {"prize": values}, "predict")
        changed_features(today, model("win", "lose"), {"prize": values}, "predict")


def test_draws_that_would_never_arrive_are_left_out_and_counted():
    today, table = roads("c"), LINKS[["time"]]
    trips = irl.sample_log(
        today, irl.Chooser(pd.Series({"time": -0.5})).policy(today, table), episodes=100, steps=50
    )
    drivers = irl.fit(today, trips, features=table, intercept=0.4)
    # The round trip a, b, a takes 3 and pays the intercept twice. Now it only just costs something.
    faster = table * 1.02 * 0.8 / (3 * -drivers.weights.time)
    prediction = irl.predict(drivers, features=faster, draws=20)
    assert 0 < prediction.n_draws < 20 and prediction.intervals == "spread"
    assert f"{20 - prediction.n_draws} of 20 draws were left out" in prediction.caveat
    safe = irl.improve(drivers, baseline=drivers, draws=20)
    assert safe.weights["(each step)"] == pytest.approx(0.4)
