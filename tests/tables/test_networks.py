"""Route choice, judged by shortest paths and by listing every route."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt.model.features import as_features
from irl_opt.tables import policy_frame, read_reward
from tests.worlds import seeds

LINKS = "from,to,time,toll\nA,B,1,1\nA,C,3,0\nB,C,1,0\nB,D,4,0\nC,D,1,1\nC,E,1,0\nC,A,2,0\n"
NAMES = {"state": "from", "next_state": "to"}


@pytest.fixture
def roads(save):
    """E is a dead end, and so is D."""
    return irl.read_network(save(LINKS, "links.csv"), destinations=["D", "C", "D"], **NAMES)


def distances(links, costs, n):
    """Floyd and Warshall."""
    table = np.where(np.eye(n), 0, np.inf)
    table[links["state"], links["next_state"]] = costs
    for k in range(n):
        table = np.minimum(table, table[:, [k]] + table[k])
    return table


@settings(max_examples=6)
@given(seeds, st.integers(3, 6))
def test_routes_are_shortest_under_each_recovered_reward(rng, n):
    linked = (rng.random((n, n)) < 0.4) & ~np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool)
    links = pd.DataFrame(rng.permutation(np.argwhere(linked)), columns=["state", "next_state"])
    links[["time", "toll"]] = rng.uniform(0.1, 1, (len(links), 2))
    roads = irl.read_network(links, destinations="all")
    features, truth = irl.read_features(links, roads), np.array([-1, -0.5])
    planned = irl.plan(roads, features @ truth)
    shortest = distances(links, -links[["time", "toll"]] @ truth, n)
    assert len(roads.states) == np.isfinite(shortest).sum()
    assert planned.values == pytest.approx([-shortest[s, d] for d, s in roads.states])
    routes = policy_frame(roads, planned.policy)
    costly = irl.Weights() <= -0.01
    for solver in ("cvxpy", "pulp", "glop"):
        policy = irl.read_policy(routes, roads)
        found = irl.recover(roads, policy, features=features, subject_to=costly, solver=solver)
        costs = -links[["time", "toll"]] @ found.weights
        left, cost = distances(links, costs, n), -(features @ found.weights)
        for d, here, there in routes.to_numpy():
            assert cost[here, there] + left[there, d] <= left[here, d] + 1e-6


def test_only_the_destination_ends_a_trip(roads):
    assert roads.terminal_states == (("C", "C"), ("D", "D"))
    assert roads.states.find(("D", "E")) is None and roads.states.find(("C", "D")) is None
    assert roads.shape == (7, 3) and roads.discount == 1


def test_the_network_says_where_each_link_went(roads):
    net, rows = roads.network, set()
    for goal, states in zip(net.destinations, net.states, strict=True):
        for tail, head, slot in zip(net.tails, net.heads, net.slots, strict=True):
            if min(states[tail], states[head]) >= 0 and tail != goal:
                assert roads.states[states[tail]] == (net.nodes[goal], net.nodes[tail])
                rows.add(row := states[tail] * roads.n_actions + slot)
                assert roads.matrix[row, states[head]] == 1
    assert rows == set(np.flatnonzero(roads.allowed))
    assert roads.with_discount(0.5).network is net


def test_results_name_links_by_their_nodes(roads, tmp_path):
    features = irl.read_features(tmp_path / "links.csv", roads, **NAMES)
    policy = {("C", "A"): "B", ("C", "B"): "C", ("D", "A"): "B", ("D", "B"): "C", ("D", "C"): "D"}
    solution = irl.recover(roads, policy, features=features, subject_to=irl.Weights() <= -0.1)
    assert list(solution.to_frame()) == ["destination", "state", "next_state", "reward"]
    assert list(solution.duals.to_frame())[1:4] == ["destination", "state", "next_state"]
    assert (read_reward(solution.to_frame(), roads) == solution.reward).all()
    tolls = -features["toll"] * 9 - features["time"]
    worse = irl.certify(roads, policy, tolls, exact=True)
    assert worse.best_deviation in [(("C", "A"), "C"), (("D", "A"), "C")]
    mixed = policy_frame(roads, roads.allowed / roads.allowed.sum(axis=1, keepdims=True).clip(1))
    assert policy_frame(roads, irl.read_policy(mixed, roads)).equals(mixed)
    with pytest.raises(irl.InputError, match=r"next state 'D', but from .* lead to 'B', 'C'"):
        irl.certify(roads, policy | {("D", "A"): "D"}, tolls)


def test_a_network_before_and_after_a_closure(roads, tmp_path):
    links = pd.read_csv(tmp_path / "links.csv")
    after = irl.read_network(links.iloc[1:], destinations=["C", "D"], **NAMES)
    both = irl.combine({"before": roads, "after": after})
    time = irl.read_features(links, both, **NAMES)["time"]
    routes = policy_frame(both, irl.plan(both, -time).policy).set_index(list(both.states.parts))
    assert [routes.loc[(x, "D", "A"), "next_state"] for x in ("before", "after")] == ["B", "C"]


@pytest.mark.parametrize(
    ("text", "destinations", "message"),
    [
        ("a,b\nb,a\na,b", "a", "line 4 repeats the link from 'a' to 'b'"),
        ("a,b", "c", "destinations names the unknown state 'c'"),
        ("a,b", "a", "no link leads to the destination 'a'"),
        ("a,b", [], "at least one node"),
        ("depot,harbour\nharbour,depott\nharbour,town", "town", "did you mean 'depot'"),
    ],
)
def test_refusals(save, text, destinations, message):
    with pytest.raises(irl.InputError, match=message):
        irl.read_network(save(f"state,next_state\n{text}"), destinations=destinations)


def test_a_trip_off_the_network_is_refused(roads, save):
    trips = irl.read_log(save("destination,state\nD,A\nD,D"), state=["destination", "state"])
    with pytest.raises(irl.InputError, match=r"line 2 moves from .* which no link does"):
        trips.align(roads)


def test_two_routes_are_fitted_as_a_logit_by_a_command(cli, save):
    save("from,to,time\n1,2,1\n2,3,1\n1,3,3\n", "links.csv")
    routes = [[1, 2, 3]] * 30 + [[1, 3]] * 10
    rows = "".join(f"{i},3,{node}\n" for i, route in enumerate(routes) for node in route)
    save(f"trip,destination,node\n{rows}", "trips.csv")
    code, out, error = cli(
        *("fit", "--transitions", "links.csv", "--features", "links.csv", "--log", "trips.csv"),
        *("--destinations", "2-3", "--state", "from", "--state", "node", "--next-state", "to"),
        *("--episode", "trip", "--intercept", "off", "--json", "--report", "fit.html"),
    )
    assert code == 0, error
    record = json.loads(out)
    assert record["weights"][0]["weight"] == pytest.approx(-np.log(3), rel=1e-4)
    assert list(record["rates"][0])[:3] == ["destination", "state", "next_state"]


def test_chicago_is_read(data):
    links = data / "roads/chicago-links.csv"
    roads = irl.read_network(links, destinations=range(1, 388))
    features = as_features(roads, irl.read_features(links, roads))
    trips = irl.read_log(
        data / "roads/chicago-trips.csv", episode="trip", state=["destination", "state"]
    )
    log = trips.align(roads)
    assert roads.shape == (387 * 933, 10) and log.terminated.sum() == 1200
    assert features.matrix[log.pairs[log.acted]][:, [2]].sum() == len(log) - 1200
