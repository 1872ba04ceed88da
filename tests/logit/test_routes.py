"""The logit for route choice is the general logit, only faster."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import irl_opt as irl
from irl_opt.logit.likelihood import GeneralLogit, NoValuesError
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_logit import RouteLogit, Routes, logit_of
from irl_opt.model.features import as_features
from irl_opt.tables import read_reward

COLUMNS = ["time", "delay", "link"]


def network(pairs, destinations, discount=1, **columns):
    links = pd.DataFrame(pairs, columns=["state", "next_state"])
    mdp = irl.read_network(links, destinations=destinations, discount=discount)
    return mdp, links.assign(**columns).set_index(["state", "next_state"])


def assert_alike(features, parameters, rng):
    """In everything that a fit uses, with rows for only some of the states."""
    mdp, routes = features.mdp, Routes.of(features)
    states = np.flatnonzero(rng.random(mdp.n_states) < 0.7)
    try:
        general = GeneralLogit.of(features, parameters)
    except NoValuesError:
        with pytest.raises(NoValuesError, match="stay around state"):
            routes.logit(parameters)
        return None
    fast = replace(routes, states=states).logit(parameters)
    shares = np.zeros(mdp.shape)
    shares[states] = (rng.random(mdp.shape) * mdp.allowed)[states]
    every = np.arange(parameters.layout.size)
    slopes = general.advantages(every), fast.advantages(every)
    pairs = [
        (fast.everywhere.log_choices, general.log_choices),
        (fast.loss(shares[states]), general.loss(shares)),
        (fast.gradient(shares[states]), general.gradient(shares)),
        (slopes[1][fast.allowed], slopes[0][states][fast.allowed]),
        (
            fast.hessian(every[:-1], slopes[1][..., :-1], shares[states]),
            general.hessian(every[:-1], slopes[0][..., :-1], shares),
        ),
        (fast.visits(general.features.mdp.start), general.chain.visits()),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-7, atol=1e-8)
    return fast


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    cost=st.sampled_from([0.3, 1.0, 2.0, 400.0]),
    rate=st.sampled_from([0.0, 0.1]),
    by_node=st.booleans(),
)
def test_it_equals_the_general_logit(seed, cost, rate, by_node):
    """With dead ends, loops, links that pay, underflow, and weights that give no values."""
    rng = np.random.default_rng(seed)
    linked = rng.random((6, 6)) < 0.35
    linked[1, 0] = True
    pairs = np.argwhere(linked)
    others = rng.choice(np.unique(pairs), 3)
    mdp, table = network(
        pairs,
        sorted({0, *others.tolist()}),
        a=rng.normal(size=len(pairs)),
        b=rng.random(len(pairs)),
    )
    if by_node:
        table = rng.normal(size=(6, 2))[np.array([node for _, node in mdp.states], int)]
    parameters = Parameters.of(rng.normal(size=2), -cost, rate, 1.0)
    assert_alike(as_features(mdp, table), parameters, rng)


def test_long_trips_do_not_underflow():
    pairs = [(i, j) for i in range(30) for j in (i - 1, i + 1, i + 2) if 0 <= j < 30]
    rng = np.random.default_rng(0)
    time = [40 * abs(j - i) + rng.random() for i, j in pairs]
    mdp, table = network(pairs, [0, 15, 29], time=time)
    fast = assert_alike(as_features(mdp, table), Parameters.of([-0.7], 0, 0, 1.0), rng)
    assert [list(block.goals) for block in fast.blocks] == [[1], [0], [2]]


def test_a_cycle_that_pays_does_no_harm_if_every_trip_ends_on_it():
    pairs = [("a", "b"), ("b", "a"), ("c", "a"), ("c", "b")]
    mdp, table = network(pairs, ["a", "b"], fun=[3.0, 2.0, 1.0, 0.0])
    parameters, rng = Parameters.of([1.0], 0, 0, 1.0), np.random.default_rng(0)
    assert assert_alike(as_features(mdp, table), parameters, rng)


def test_a_cycle_that_costs_nothing_gives_no_values():
    mdp, table = network([("a", "b"), ("b", "a"), ("b", "c")], ["c"], time=[0.1, -0.1, 1.0])
    with pytest.raises(NoValuesError, match=r"around state \('c', '[ab]'\)"):
        logit_of(as_features(mdp, table), Parameters.of([-3.0], 0, 0, 1.0))


def town(discount=1, mistakes=0.0):
    """A grid of streets, and trips by drivers whose weights are known."""
    rng = np.random.default_rng(1)
    spots = [(x, y) for x in range(4) for y in range(3)]
    pairs = [
        (i, j)
        for i, (x, y) in enumerate(spots)
        for j, (u, v) in enumerate(spots)
        if abs(x - u) + abs(y - v) == 1
    ]
    time, toll = rng.uniform(1, 3, len(pairs)), 1.0 * (rng.random(len(pairs)) < 0.3)
    mdp, table = network(pairs, [0, 5, 11], discount, time=time, toll=toll)
    truth = Parameters.of([-1.0, -1.5], -0.5, mistakes, 1.0)
    policy = GeneralLogit.of(as_features(mdp, table), truth).choices
    return mdp, table, irl.sample_log(mdp, policy, episodes=400, steps=60, seed=0)


@pytest.mark.parametrize("mistakes", [0.0, 0.2])
def test_a_fit_and_all_that_follows_equal_the_general_ones(mistakes, monkeypatch):
    mdp, table, log = town(mistakes=mistakes)

    def results():
        found = irl.fit(mdp, log, features=table)
        judged = found.assess()
        ahead = irl.predict(found, features=table.assign(toll=2 * table["toll"]), draws=5)
        tables = [judged.to_frame(), judged.held_out, judged.rates, judged.worst, judged.episodes]
        return found, [*tables, ahead.to_frame(), pd.DataFrame(found.policy)]

    fast, tables = results()
    monkeypatch.setattr(Routes, "of", lambda features: None)
    general, expected = results()
    assert isinstance(fast._logit, RouteLogit) and isinstance(general._logit, GeneralLogit)
    assert list(fast.to_frame()) == ["state", "next_state", "reward"]
    assert_allclose(read_reward(fast.to_frame(), mdp), fast.reward)
    assert fast.intercept < 0 and bool(fast.mistake_rate) == bool(mistakes)
    for found, wanted in zip(tables, expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-5, atol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(fast._logit)).choices, fast._logit.choices)


def test_it_is_chosen_only_where_it_applies():
    mdp, table, log = town(discount=0.9)
    assert isinstance(irl.fit(mdp, log, features=table)._logit, GeneralLogit)
    undiscounted = irl.fit(mdp, log, features=table, discount=1)
    assert isinstance(undiscounted._logit, RouteLogit) and undiscounted.discount == 1
    only_to_one = np.array([[goal == 5] for goal, _ in mdp.states], float)
    assert Routes.of(as_features(mdp, only_to_one)) is None


@pytest.mark.parametrize(
    ("city", "zones", "expected"),
    [
        ("sioux-falls", 24, [-0.4902, -0.2718, -0.8718]),
        ("chicago", 387, [-0.4991, -0.2646, -1.0068]),
    ],
)
def test_real_road_networks(data, city, zones, expected):
    links, trips = (data / "roads" / f"{city}-{name}.csv" for name in ("links", "trips"))
    roads = irl.read_network(links, destinations=range(1, zones + 1))
    features = irl.read_features(links, roads, columns=COLUMNS)
    log = irl.read_log(trips, episode="trip", state=["destination", "state"])
    drivers = irl.fit(roads, log, features=features)
    assert_allclose(drivers.weights, expected, atol=1e-4)
    assert drivers.intercept == drivers.mistake_rate == drivers.l1 == 0


def test_the_benchmark_agrees_with_its_baseline(data, cli):
    links, trips = (data / "roads" / f"sioux-falls-{name}.csv" for name in ("links", "trips"))
    code, _, _ = cli(
        "bench", "--quick", "--targets", "none", "--roads", links, trips, "--out", "found.csv"
    )
    found = pd.read_csv("found.csv")
    assert code == 0 and found["met"][found["what"].str.contains("weights differ")].item()
