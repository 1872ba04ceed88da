"""How results show themselves, and the tables of plans and logs."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.reports.document import cell
from irl_opt.runtime.results import Result

ODD = "<i>$wear$"
SHOP = irl.examples.maintenance(12)
FEATURES = {ODD: lambda s: s, "repair": lambda s, a: a != SHOP.mdp.actions[0]}
REWARD = lambda s, a: -s - 9.0 * (a != SHOP.mdp.actions[0])  # noqa: E731
PLAN = irl.plan(SHOP.mdp, REWARD)
LOG = irl.sample_log(
    SHOP.mdp,
    0.7 * np.eye(SHOP.mdp.n_actions)[PLAN.policy] + 0.3 / SHOP.mdp.n_actions,
    episodes=8,
    steps=20,
)


@cache
def results():
    found = irl.recover(SHOP.mdp, PLAN.policy, features=FEATURES)
    fitted = irl.fit(SHOP.mdp, LOG, features=FEATURES, l1=0)
    return {
        "solution": (found.problem.solve(), ODD),
        "recovery": (found, f"{found.weights['repair']:.6f}"[:-2]),
        "ranges": (found.ranges(), ODD),
        "fit": (fitted, f"{fitted.weights['repair']:.6f}"[:-2]),
        "assessment": (fitted.assessment, ODD),
        "prediction": (irl.predict(found, draws=5), ODD),
        "improvement": (irl.improve(found, baseline=found), "action"),
        "apprentice": (irl.apprentice(SHOP.mdp, PLAN.policy, features=FEATURES), "action"),
        "plan": (PLAN, f"{PLAN.values[0]:.6f}"[:-2]),
    }


@pytest.mark.parametrize(
    "name",
    [
        "solution",
        "recovery",
        "ranges",
        "fit",
        "assessment",
        "prediction",
        "improvement",
        "apprentice",
        "plan",
    ],
)
def test_a_result_shows_its_answer_and_its_summary(name):
    result, answer = results()[name]
    assert answer in repr(result)
    page, report = result._repr_html_(), result.outputs().report()
    assert cell(report.title) in page and page.count("<li class") == len(report.verdicts)
    assert "<i>" not in page and "<img" not in page and "mathjax_ignore" in page


def test_no_result_has_the_repr_of_a_dataclass():
    def kinds(base):
        return [kind for own in base.__subclasses__() for kind in [own, *kinds(own)]]

    assert [x for x in kinds(Result) if getattr(x, "__dataclass_params__").repr] == []  # noqa: B009


def test_a_long_answer_is_cut():
    assert len(repr(irl.plan(irl.examples.gridworld().mdp, np.arange(25))).splitlines()) < 15


def test_a_saved_plan_is_a_policy_and_a_saved_reward_is_read(tmp_path):
    season = irl.unroll(SHOP.mdp, 3)
    best = irl.plan(season, REWARD)
    best.save(tmp_path / "plan.csv")
    assert best.to_frame()["value"].tolist() == best.values[~season.terminal].tolist()
    assert irl.certify(
        season, irl.read_policy(tmp_path / "plan.csv", season), REWARD
    ).policy_optimal
    found = results()["recovery"][0]
    found.save(tmp_path / "reward.csv")
    assert np.array_equal(irl.read_reward(tmp_path / "reward.csv", SHOP.mdp), found.reward)


@pytest.mark.parametrize(
    "table",
    [
        {"episode": [*"aaab"], "step": [0, 1, 3, 0], "state": [1, 2, 1, 1], "action": [*"xyxx"]},
        {
            "episode": [1, 1],
            "step": [3, 4],
            "state": [*"xy"],
            "action": [7, None],
            "terminated": [False, True],
        },
        {"episode": [1, 1], "step": [0, 1], "state": [*"xy"], "next_state": [*"yz"]},
        {"episode": [1, 2], "step": [0, 0], "state": [*"xy"], "action": [*"ab"], "count": [2, 5]},
        {"episode": [1, 1], "step": [0, 1], "link_id": [7, 9], "destination": [*"DD"]},
        {"state": [*"xy"], "action": [*"ab"], "count": [2, 5]},
    ],
)
def test_a_log_gives_back_its_table(table):
    given = pd.DataFrame(table, dtype=object)
    frame = irl.read_log(given).to_frame()
    assert frame.to_dict("list") == table


def test_a_sampled_log_with_parts_reads_back():
    season = irl.unroll(SHOP.mdp, 3)
    log = irl.sample_log(season, irl.plan(season, REWARD).policy, episodes=4, steps=9)
    back = irl.read_log(log.to_frame()).align(season)
    for name in ("state", "action", "next_state", "time", "terminated"):
        assert np.array_equal(getattr(back, name), getattr(log, name))
