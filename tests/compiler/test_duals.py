"""A dual is the slope of the objective in the right-hand side, so differences must match it."""

import numpy as np
import pytest

import irl_opt as irl
from irl_opt import L1, Box, Margin, Optimal, Weight, Weights
from tests.worlds import FORMS, SOLVERS

EXAMPLE = irl.examples.garnet(12, seed=3)
STEP = 1e-4


def declare(sign, margin=0.02, r_max=2.0, gap=0.4, level=0.3, budget=4.0, extra=()):
    problem = irl.Problem(EXAMPLE.mdp, EXAMPLE.policy)
    objective = Margin() - 0.5 * L1(center=0.1)
    problem = problem.maximize(objective) if sign > 0 else problem.minimize(-objective)
    side = Weight(1) >= Weight(2) + gap, Weight(3) == level, L1() <= budget
    return problem.subject_to(Optimal(margin), Box(r_max), side, extra)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_each_constraints_dual_is_its_slope(solver, form, sign):
    problem = declare(sign)
    duals = problem.solve(solver, form=form).duals
    at = {"margin": 0.02, "r_max": 2.0, "gap": 0.4, "level": 0.3, "budget": 4.0}
    for constraint, (name, value) in zip(problem.constraints, at.items(), strict=True):
        low, high = (declare(sign, **{name: value + d}).solve().objective for d in (-STEP, STEP))
        assert abs(high - low) > 1e-3 * STEP, "the constraint must bind for this to test anything"
        assert np.sum(duals[constraint]) == pytest.approx((high - low) / (2 * STEP), abs=1e-4)


def test_duals_by_state_and_action():
    base = declare(1).solve()
    prices = base.duals[Optimal(0.02)]
    assert prices.index.names == ["state", "action"]
    assert (prices <= 1e-9).all() and prices.min() < -0.01
    # Raising every floor of one state moves the objective by the sum of that state's prices.
    for state, slope in prices.groupby("state").sum().items():
        raised = Optimal(0.02 + STEP / 10, where=np.eye(12)[state][:, None] * np.ones(4))
        change = declare(1, extra=raised).solve().objective - base.objective
        assert change / (STEP / 10) == pytest.approx(slope, abs=1e-4)


@pytest.mark.parametrize("n_states", [40, 600])
def test_duals_of_lazy_rows(n_states):
    example = irl.examples.maintenance(n_states)
    problem = irl.Problem(example.mdp, example.policy, features=example.features)
    problem = problem.maximize(Margin() - L1()).subject_to(Optimal(1e-4), Box(1), Weights() <= 0)
    lazy, whole = problem.solve().duals.to_frame(), problem.solve("highs").duals.to_frame()
    assert list(lazy) == ["constraint", "state", "action", "weight", "dual"]
    totals = (frame.groupby("constraint")["dual"].sum().tolist() for frame in (lazy, whole))
    assert next(totals) == pytest.approx(next(totals), rel=1e-5)
