import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt import L1, Box, Optimal, Weight, Weights

NAMES = irl.Problem(features=["a", "b", "c"])


def test_a_constraint_on_one_weight_is_a_bound_however_it_is_written():
    given = [-2 * Weight("a") <= 6, Weights()[1] + Weight("b") == 1e12, Box({"a": 4, "c": 5})]
    region = NAMES.subject_to(given, Weights() * {"c": 1} <= 2).region()
    assert region.lower.tolist() == [-3, 5e11, -5]
    assert region.upper.tolist() == [4, 5e11, 2]
    assert region.is_box and region.fixed.tolist() == [False, True, False]


@pytest.mark.parametrize(
    "constraint",
    [
        Weights() <= Weight("a") + 1,
        Weights().sum() / 2 == 0.5,
        Weight("b") * [1, -2] >= Weights()[:2] - [1, 2],
        Weights() @ pd.DataFrame({"x": {"c": 1, "a": -3}}) <= 0,
        Weight("a") <= 0,
    ],
    ids=str,
)
def test_the_inequalities_hold_where_the_compiled_program_does(constraint):
    problem = NAMES.subject_to(constraint)
    program, (rows, offsets) = problem.compile(), problem.region().inequalities()
    for w in np.random.default_rng(0).integers(-2, 3, (100, 3)).astype(float):
        value = program.matrix @ w
        met = ((program.row_lower <= value) & (value <= program.row_upper)).all()
        assert (rows @ w + offsets >= 0).all() == problem.region().contains(w) == met


def test_margins_are_rows_on_request_and_other_constraints_are_left_out():
    shop, budget = irl.examples.maintenance(), L1() <= 1
    problem = irl.Problem(shop.mdp, shop.policy, features=shop.features).subject_to(Optimal())
    assert problem.region().left_out == problem.constraints
    assert problem.region(margins=True).is_cone
    region = problem.subject_to(budget).region(margins=True)
    assert region.left_out == (budget,) and not region.is_cone
    weights = np.array([-1.0, -2.0, -5.0])
    q = irl.plan(shop.mdp, problem.features.reward(weights))
    assert (region.rows @ weights >= 0).all() == (q.policy == shop.policy).all()
    best = irl.recover(shop.mdp, shop.policy, features=shop.features, choose="sparse")
    assert (region.rows @ best.weights.to_numpy()).min() == pytest.approx(
        best.value(irl.LeastMargin())
    )
