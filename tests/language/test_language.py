import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import irl_opt as irl
from irl_opt import L1, Box, LeastMargin, Margin, Optimal, Variable, Weight, Weights
from tests.worlds import SOLVERS, STAY, SWITCH, paper_lp, switch

MDP = switch(states=["home", "work"], actions=["stay", "go"])
BASE = irl.Problem(MDP, [1, 0])
NAMED = irl.Problem(features=["a", "b", "c"])


def test_a_problem_prints_as_declared_and_never_changes():
    problem = BASE.maximize(Margin() - 0.5 * L1()).subject_to(Optimal(), Box(1.0))
    problem.subject_to(L1() <= 1)
    assert str(problem).splitlines()[1:] == [
        "  maximize    Margin() - 0.5 * L1()",
        "  subject to  Optimal()",
        "              Box(1)",
    ]
    assert BASE.objective is None and BASE.constraints == ()
    with pytest.raises(AttributeError):
        problem.objective = None


def test_rows_and_columns_are_named():
    program = paper_lp(MDP, [1, 0], 0.5).compile("dense")
    assert program.row_labels() == ["margin [home, stay]", "margin [work, go]"]
    assert program.column_labels()[-1] == "least margin [work]"


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: BASE.maximize(L1()), "no linear program"),
        (lambda: BASE.minimize(Margin()), "no linear program"),
        (lambda: BASE.maximize(Margin() - -1 * L1()), "no linear program"),
        (lambda: L1() >= 1, "only from above"),
        (lambda: Margin() == 1, "only from below"),
        (lambda: Weight("home") * Weight("work"), "not linear"),
        (lambda: Weight("home") < 1, "strict"),
        (lambda: 0 <= Weight("home") <= 1, "two constraints"),
        (lambda: BASE.subject_to(Weight("hom") >= 0), "unknown weight 'hom'; did you mean 'home'"),
        (lambda: BASE.subject_to(Weights() >= [1, 2, 3]), "sizes 2 and 3"),
        (lambda: BASE.subject_to(np.eye(3) @ Weights() >= 0), "has 2 entries"),
        (lambda: BASE.subject_to(Margin()), "no constraint"),
        (lambda: BASE.subject_to(Optimal(where=[True])), "where"),
        (lambda: BASE.maximize(Weights()).solve(), r"\.sum\(\)"),
        (lambda: BASE.subject_to(Weights() <= {"home": 1}), "no value for the weight 'work'"),
        (lambda: Weight("home") @ {"work": 2}, "multiply Weights"),
        (lambda: BASE.subject_to(Box(1)).without(Box(1)), "not one of"),
        (lambda: Box(0), "above 0"),
        (lambda: Box(np.inf), "finite"),
        (lambda: Optimal(-1), "at least 0"),
        (lambda: np.nan * L1(), "finite"),
        (lambda: irl.Problem(MDP).maximize(Margin()).solve(), "need an expert"),
        (lambda: NAMED.subject_to(Variable("x") >= Variable("x", 2)).solve(), "size"),
    ],
)
def test_what_is_no_lp_is_refused(declare, message):
    with pytest.raises(irl.InputError, match=message):
        declare()


@pytest.mark.parametrize("solver", [*SOLVERS, "auto"])
def test_prior_knowledge(solver):
    def reward(problem):
        return pytest.approx(problem.solve(solver).reward.tolist(), abs=1e-6)

    signs = paper_lp(MDP, [1, 0], 0).subject_to(Weights() >= 0, Weights().sum() <= 0.5)
    assert reward(signs) == [0, 0.5]
    unit = BASE.maximize(Margin()).subject_to(Weight("work") == 5, Weight("home") >= 2)
    assert reward(unit) == [2, 5]
    nearest = BASE.minimize(L1(center={"home": 3, "work": 1}, scale=[1, 2]))
    assert reward(nearest.subject_to(Optimal())) == [1, 1]
    assert reward(nearest.subject_to(Optimal(), Box(0.5))) == [0.5, 0.5]
    sparsest = BASE.minimize(L1()).subject_to(Optimal(margin=2), Weight("home") >= 0)
    assert reward(sparsest) == [0, 2]
    two_centers = BASE.minimize(L1() + 2 * L1(center=[-1, 4])).subject_to(L1() <= 10)
    assert reward(two_centers) == [-1, 4]


def test_one_reward_for_experts_in_two_mdps():
    # The second lists its states in another order, and its expert prefers the gym to home.
    def swap(*order):
        return [np.eye(3), np.eye(3)[list(order)]]

    first = irl.MDP(swap(1, 0, 2), 0.9, states=["home", "work", "gym"])
    second = irl.MDP(swap(0, 2, 1), 0.9, states=["home", "work", "gym"][::-1])
    other = irl.Expert(second, {"home": 0, "work": 1, "gym": 0})
    problem = irl.Problem(first, [1, 0, 0]).subject_to(Optimal(), Optimal(on=other), Box(1))
    solution = problem.maximize(Margin() + Margin(on=other)).solve()
    assert solution.weights["home"] == pytest.approx(solution.weights["work"])
    assert solution.certificate.policy_optimal
    with pytest.raises(irl.InfeasibleError, match="expert 2's choice"):
        problem.subject_to(Optimal(0.1)).solve()
    with pytest.raises(irl.InputError, match="share their weights"):
        problem.subject_to(Optimal(on=irl.Expert(switch(), [1, 0])))


def test_where_picks_deviations():
    only_home = {"home": {"stay": True}}
    problem = BASE.maximize(Margin(where=only_home)).subject_to(Box(1))
    assert problem.solve().objective == pytest.approx(2)
    loose = irl.Problem(MDP, [0, 0]).maximize(Margin(where=[[1, 1], [0, 0]])).subject_to(Box(1))
    assert loose.solve().certificate.policy_optimal is False


def test_least_margin_and_samples():
    margins = pd.DataFrame({"b": [0, 1, 1], "a": [1, 0, -1], "c": 0})
    samples = irl.Samples(margins, ["x", "y", "x"])
    solution = NAMED.maximize(LeastMargin(on=samples)).subject_to(Box(1)).solve()
    assert solution.weights[["a", "b"]].tolist() == pytest.approx([0.5, 1])
    assert solution.value(Margin(on=samples)) == pytest.approx(1.5)
    assert solution.certificate.policy_optimal is None
    with pytest.raises(irl.InputError, match="no reward on an MDP"):
        _ = solution.reward


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, list])
def test_matrices_and_variables(wrap):
    slack = Variable("slack", 2)
    steps = wrap([[1.0, -1, 0], [0, 1, -1]]) @ Weights()
    problem = NAMED.minimize(slack.sum() + Weights()[2] / 10).subject_to(
        slack >= steps, slack >= -steps, Weight("a") == 3, Weights() @ {"c": 2} == 2
    )
    solution = problem.solve()
    assert solution.objective == pytest.approx(2.1)
    assert solution.value(slack).sum() == pytest.approx(2)
    with pytest.raises(irl.InputError, match="not part of the problem"):
        solution.value(Variable("other"))


def test_a_problem_keeps_no_array_of_the_callers():
    policy, features, where = np.array([1, 0]), np.eye(2), np.ones((2, 2), bool)
    problem = irl.Problem(irl.MDP([STAY, SWITCH], 0.9), policy, features=features)
    problem = problem.maximize(Margin(where=where)).subject_to(Box(1))
    policy[:], features[:], where[:] = 0, 0, False
    assert problem.solve().objective == pytest.approx(4)
