import numpy as np
import pytest

import irl_opt as irl
from irl_opt import L1, Box, Margin, Optimal, Weight, Weights
from tests.worlds import SOLVERS, paper_lp, switch

MDP = switch(states=["home", "work"])
PROBLEM = paper_lp(MDP, [1, 0], 0.5)
GAP = Weight("work") - Weight("home")


def ends(ranges):
    return pytest.approx(ranges.to_frame().to_numpy(), abs=1e-6)


@pytest.mark.parametrize("solver", [*SOLVERS, "auto"])
def test_ranges_worked_out_on_paper(solver):
    # The policy is optimal exactly when work ≥ home.
    assert ends(PROBLEM.ranges({"gap": GAP}, solver=solver)) == np.array([[0, 2]])
    pinned = PROBLEM.subject_to(Weight("work") == 0.25).ranges(solver=solver)
    assert ends(pinned) == np.array([[-1, 0.25], [0.25, 0.25]])
    assert pinned.notes == ()
    # Each weight earns 1.5 a unit on its way out to the box.
    assert ends(PROBLEM.ranges(within=0.3, solver=solver)) == np.array([[-1, -0.8], [0.8, 1]])


def test_at_the_optimum_only():
    assert ends(PROBLEM.ranges(within=0)) == np.array([[-1, -1], [1, 1]])
    flat = paper_lp(MDP, [1, 0], 2).ranges(within=0)
    assert ends(flat) == np.array([[-1, 0], [0, 1]])


@pytest.mark.parametrize("example", [irl.examples.garnet(8), irl.examples.maintenance(500)])
def test_each_end_is_that_of_a_fresh_solve_and_has_a_witness(example):
    problem = irl.Problem(example.mdp, example.policy, features=example.features)
    problem = problem.subject_to(Optimal(1e-5), Box(1))
    ranges = problem.ranges(Weights())
    for name, row in ranges.to_frame().iterrows():
        for end, aim in (("low", problem.minimize), ("high", problem.maximize)):
            assert row[end] == pytest.approx(aim(Weight(name)).solve("glop").objective, abs=1e-6)
            witness = ranges.witness(name, end)
            assert witness.weights[name] == pytest.approx(row[end])
            assert irl.certify(example.mdp, example.policy, witness.reward).policy_optimal


def test_a_free_shift_and_scale_are_pointed_out():
    scale, shift = PROBLEM.ranges().notes
    assert "scale is free" in scale and "Weight(name) == 1" in scale
    assert "shift is free" in shift and "Weight(name) == 0" in shift
    assert [note[:12] for note in PROBLEM.ranges(GAP).notes] == ["The scale is"]
    assert [note[:12] for note in PROBLEM.subject_to(Optimal(1)).ranges().notes] == ["A shift is f"]


def test_an_end_that_does_not_exist():
    ranges = irl.Problem(MDP, [1, 0]).subject_to(Optimal(), Weight("work") == 1).ranges("home")
    assert ranges.to_frame().loc["home"].tolist() == pytest.approx([-np.inf, 1])
    with pytest.raises(irl.UnboundedError):
        ranges.witness("home", "low")
    assert len(ranges.plot().axes) == 1


def test_expressions_that_print_alike_are_all_kept():
    ranges = PROBLEM.ranges([Weights() @ [1, 0], Weights() @ [-1, 1]])
    assert ends(ranges) == np.array([[-1, 1], [0, 2]])


def test_bad_requests():
    for of in (L1(), Margin(), irl.Variable("x"), "gym", []):
        with pytest.raises(irl.InputError):
            PROBLEM.ranges(of)
    with pytest.raises(irl.InfeasibleError):
        PROBLEM.subject_to(GAP <= -1).ranges()


def test_a_tuple_that_names_a_weight_is_one_name():
    problem = paper_lp(switch(states=[(0, 0), (0, 1)]), [1, 0], 0)
    assert list(problem.ranges((0, 1)).to_frame().index) == [(0, 1)]


def test_ranges_without_a_box_never_need_all_the_rows(monkeypatch):
    monkeypatch.setattr("irl_opt.solving.solve.raise_if_unsolvable", None)
    example = irl.examples.inventory()
    free = irl.Problem(example.mdp, example.policy, features=example.features)
    free = free.subject_to(irl.Optimal())
    assert free.ranges().to_frame().to_numpy().tolist() == 3 * [[-np.inf, 0]]
    pinned = free.subject_to(irl.Weight("holding") == -1)
    boxed = pinned.subject_to(irl.Box(100)).ranges(solver="glop").to_frame().to_numpy()
    assert pinned.ranges().to_frame().to_numpy() == pytest.approx(boxed)


def test_a_ray_of_constraints_that_conflict_is_no_infinite_end():
    example = irl.examples.inventory()
    problem = irl.Problem(example.mdp, example.policy, features=example.features)
    conflict = irl.Optimal(), irl.Weight("holding") == -1, irl.Weight("backlog") == -1000
    with pytest.raises(irl.InfeasibleError):
        problem.subject_to(*conflict, irl.Variable("free") <= 0).ranges(irl.Variable("free"))
