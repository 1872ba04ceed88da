"""A result of every kind that can be saved."""

import datetime
from dataclasses import replace
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd

import irl_opt as irl
from irl_opt.algorithms.fit.mistakes import Misfit
from irl_opt.language.terms import CappedMargin

SHOP = irl.examples.maintenance(8, discount=0.9)
MDP, FEATURES = SHOP.mdp, SHOP.features
COSTS = {"wear": -1.0, "repair": -1.2, "replace": -2.0}
BY_FUNCTION = {
    "wear": lambda state, action, after: after / 4,
    "repair": lambda state, action: action == "repair",
    "replace": lambda state, action: action == "replace",
}
LINKS = pd.DataFrame(
    {
        "link_id": range(7),
        "state": [*"AAABBCC"],
        "next_state": [*"BBCCDDB"],
        "time": [1, 2, 2, 1, 3, 1, 2],
        "toll": [1, 0, 0, 0, 0, 1, 0],
        "directed": [True, True, False, True, True, True, True],
    }
)


def log_of(mdp, features=FEATURES, weights=COSTS, mistakes=0.0, episodes=12):
    policy = irl.Chooser(pd.Series(weights), 0.0, mistakes, None).policy(mdp, features)
    return irl.sample_log(mdp, policy, episodes=episodes, steps=15)


def best(mdp):
    return irl.plan(mdp, lambda s, a, t: -t / 4 - {"run": 0, "repair": 1.2, "replace": 2}[a]).policy


def roads():
    mdp = irl.read_network(LINKS, destinations=["A", "C", "D"], directed="directed", zones=["A"])
    return mdp, irl.read_features(LINKS, mdp, columns=["time", "toll"])


def centre():
    return irl.recover(MDP, SHOP.policy, features=FEATURES, solver="highs")


def sparse_on_a_grid():
    grid = irl.examples.gridworld()
    return irl.recover(grid.mdp, grid.policy, r_max=2)


def exceptions():
    policy = dict(enumerate(MDP.actions.pick(SHOP.policy))) | {6: "run"}
    del policy[3]
    constraints = [irl.Weights() <= 0, irl.Weight("wear") == -1]
    return irl.recover(MDP, policy, features=FEATURES, exceptions="auto", subject_to=constraints)


def sparse_from_a_few():
    return irl.recover(MDP, {0: "run", 6: "replace"}, features=FEATURES, choose="sparse")


def whole_routes():
    mdp, features = roads()
    trips = irl.sample_log(mdp, irl.plan(mdp, features @ [-1, -0.4]).policy, episodes=3, steps=9)
    return irl.recover(mdp, trips, features=features)


def every_term():
    other = MDP.with_discount(0.89)
    colleague = irl.Expert(other, irl.plan(other, SHOP.reward).policy, FEATURES, name=("shift", 2))
    samples = irl.Samples([[-1, 0, 0], [0, -1, 0], [0, 0, -1]], [*"aba"], name="asked")
    slack, weights = irl.Variable("slack", 2), irl.Weights()
    constraints = [
        irl.Weight("wear") == -1,
        irl.Optimal(on=colleague, where={(7, "run"): True}),
        irl.Optimal(0.01, on=samples, where=[True, True, False]),
        irl.L1({"wear": -1}, scale=[1, 2, 1]) <= 100,
        irl.Box({"replace": 50}),
        weights[1:] + slack <= 0,
        slack >= 0,
        np.ones((1, 3)) @ weights <= -1,
        (weights * {"repair": 2}).sum() <= 0,
        irl.Margin() + irl.LeastMargin() + irl.SoftMargin(3) + CappedMargin(1) >= 0,
    ]
    return irl.recover(MDP, SHOP.policy, features=FEATURES, subject_to=constraints)


def horizons_in_contexts():
    shops = irl.combine({"town": irl.unroll(MDP, 3), 7: irl.unroll(MDP, 4)}, part="shop")
    return irl.recover(shops, best(shops), features=BY_FUNCTION)


def average():
    mdp = MDP.with_discount("average")
    return irl.recover(mdp, best(mdp), features=BY_FUNCTION)


def odd_labels():
    day = datetime.datetime(2024, 1, 2, 3)
    states = [None, "1.0\n=é\ud800", (1, ("a", 2.5)), float("inf"), 2**70, day, day.date(), True]
    actions = [Decimal("1.50"), pd.Timestamp(day, tz="UTC"), pd.Interval(0, 5)]
    names = [
        pd.Period("2024-03"),
        pd.Timedelta("1h"),
        frozenset([datetime.timedelta(1), day.time()]),
    ]
    mdp = irl.MDP(MDP.transitions, 0.9, states=states, actions=actions)
    return irl.recover(mdp, SHOP.policy, features=dict(zip(names, FEATURES.values(), strict=True)))


def plain_fit():
    return irl.fit(MDP, log_of(MDP), features=FEATURES, seed=3, subject_to=irl.L1() <= 30)


def joint_with_pools():
    log = log_of(MDP, episodes=20)
    mdp = irl.estimate_mdp(
        log, 0.9, pool={"replace": "anywhere", "run": "shift"}, unseen="disallow"
    )
    return irl.fit(mdp, log, features=BY_FUNCTION)


def counts():
    table = log_of(MDP).to_frame().groupby(["state", "action"]).size().reset_index(name="count")
    fit = irl.fit(MDP, irl.read_log(table), features=FEATURES, mistakes=0.01)
    # Only a large log shows a misfit, so this one is told that it has one.
    return replace(fit, _maximum=replace(fit._maximum, misfit=Misfit(0.2, 0.001)))


def network():
    mdp, features = roads()
    trips = log_of(mdp, features, {"time": -1, "toll": -0.5}, episodes=60)
    return irl.fit(mdp, trips, features=features)


def horizon():
    season = irl.unroll(MDP, 6)
    return irl.fit(season, log_of(season, BY_FUNCTION, episodes=30), features=BY_FUNCTION)


def estimated_discount():
    return irl.fit(MDP, log_of(MDP, episodes=30), features=FEATURES, discount="estimate")


def searched_penalty():
    return irl.fit(MDP, log_of(MDP, episodes=5).select(np.arange(75) % 15 < 4), discount=0.8)


def partial_policy():
    policy = {0: {"run": 0.8, "repair": 0.2}, 5: {"run": 0.1, "repair": 0.4, "replace": 0.5}}
    return irl.fit(MDP, policy, features=FEATURES, mistakes=True)


RECOVERIES = [
    *(centre, sparse_on_a_grid, exceptions, whole_routes, every_term, horizons_in_contexts),
    *(average, odd_labels, sparse_from_a_few),
]
FITS = [
    *(plain_fit, joint_with_pools, counts, network, horizon, estimated_discount, searched_penalty),
    partial_policy,
]
CASES = {make.__name__: cache(make) for make in RECOVERIES + FITS}
