import cvxpy as cp
import numpy as np
import pulp
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ortools.linear_solver import pywraplp
from ortools.math_opt.python import mathopt

import irl_opt as irl
from irl_opt import Weight, Weights
from tests.worlds import experts, mdp_of, paper_lp, switch


class Pulp:
    def __init__(self):
        self.model = pulp.LpProblem("host", pulp.LpMaximize)

    def variable(self, low, high):
        return self.model.add_variable("mine", low, high)

    def maximize(self, objective, embeddings, constraints=()):
        self.model.setObjective(objective)
        for constraint in constraints:
            self.model += constraint
        return self.model.solve(pulp.HiGHS(msg=False)), pulp.value(objective)


class Pywraplp:
    def __init__(self):
        self.model = pywraplp.Solver.CreateSolver("GLOP")

    def variable(self, low, high):
        return self.model.NumVar(low, high, "mine")

    def maximize(self, objective, embeddings, constraints=()):
        self.model.Maximize(objective)
        for constraint in constraints:
            self.model.Add(constraint)
        return self.model.Solve(), self.model.Objective().Value()


class MathOpt:
    def __init__(self):
        self.model = mathopt.Model()

    def variable(self, low, high):
        return self.model.add_variable(lb=low, ub=high)

    def maximize(self, objective, embeddings, constraints=()):
        self.model.maximize(objective)
        for constraint in constraints:
            self.model.add_linear_constraint(constraint)
        result = mathopt.solve(self.model, mathopt.SolverType.GLOP)
        return result, result.objective_value()


class Cvxpy:
    model = "cvxpy"

    def variable(self, low, high):
        return cp.Variable(bounds=[low, high])

    def maximize(self, objective, embeddings, constraints=()):
        rows = [row for embedding in embeddings for row in embedding.constraints]
        value = cp.Problem(cp.Maximize(objective), [*rows, *constraints]).solve(cp.HIGHS)
        return value, value


class Pyomo:
    def __init__(self):
        self.model = pyo.ConcreteModel()

    def variable(self, low, high):
        self.model.mine = pyo.Var(bounds=(low, high))
        return self.model.mine

    def maximize(self, objective, embeddings, constraints=()):
        self.model.goal = pyo.Objective(expr=objective, sense=pyo.maximize)
        self.model.limits = pyo.ConstraintList(rule=list(constraints))
        return pyo.SolverFactory("highs").solve(self.model), pyo.value(objective)


HOSTS = [Pulp, Pywraplp, MathOpt, Cvxpy, Pyomo]
MDP = switch(states=["home", "work"])


@settings(max_examples=settings().max_examples // 2)  # Each example is solved in five hosts.
@given(experts(discounts=(0.5, 0.9, 0.99)), st.sampled_from([0, 0.5]), st.sampled_from([1, 100]))
def test_embedding_gives_what_solve_gives(expert, l1, r_max):
    world, policy = expert
    problem = paper_lp(mdp_of(world), policy, l1, r_max).subject_to(Weight(0) <= r_max / 2)
    expected = pytest.approx(problem.solve().objective, rel=1e-6, abs=1e-6 * r_max * len(policy))
    for host in (make() for make in HOSTS):
        embedding = problem.embed(host.model)
        result, value = host.maximize(embedding.objective, [embedding])
        solution = embedding.solution(result)
        assert value == expected and solution.objective == expected
        assert world.regret(policy, solution.reward / r_max) <= 1e-6


@pytest.mark.parametrize("make", HOSTS)
def test_two_embeddings_and_the_hosts_own_variable(make):
    host = make()
    mine = host.variable(-0.25, 0.25)
    first = paper_lp(MDP, [1, 0], 0.5, 3).embed(host.model, weights={"work": mine})
    second = paper_lp(MDP, [0, 1], 0).embed(host.model)
    assert first.weights["work"] is mine
    with pytest.raises(irl.InputError, match="solve"):
        first.solution()
    limit = second.expression(2 * Weight("home") + 1) <= 2
    result, value = host.maximize(first.objective + second.objective, [first, second], [limit])
    assert first.solution(result).reward == pytest.approx([-3, 0.25])
    assert second.solution(result).reward == pytest.approx([0.5, -1])
    assert value == pytest.approx(1.5 * 3.25 + 3)
    assert first.solution(result).certificate.gap is None


def test_the_hosts_objective_is_left_alone():
    host = Pulp()
    host.model.setObjective(3 * host.variable(0, 1))
    paper_lp(MDP, [1, 0], 0).embed(host.model)
    assert list(host.model.objective.values()) == [3]


def test_a_wrong_host_answer_is_refused():
    embedding = irl.Problem(MDP, [1, 0]).subject_to(irl.Optimal(), irl.Box(1)).embed("cvxpy")
    # The user forgets to add the embedding's constraints.
    Cvxpy().maximize(0, [], [embedding.weights["home"] == 1, embedding.weights["work"] == 0])
    with pytest.raises(irl.SolverError, match="has the margin"):
        embedding.solution()


@pytest.mark.parametrize("make", HOSTS)
def test_a_constrained_plan(make):
    mdp, host = switch(start=0), make()
    occupancy = irl.Occupancy(mdp)
    embedding = irl.Problem().maximize(occupancy.of([0, 1])).embed(host.model)
    budget = embedding.expression(occupancy.of([[0, 1], [0, 1]])) <= 0.5
    result, value = host.maximize(embedding.objective, [embedding], [budget])
    assert value == pytest.approx(4.5)
    assert embedding.solution(result).value(occupancy.of([0, 1])) == pytest.approx(4.5)


def test_an_indexed_pyomo_variable_as_the_weights():
    host = Pyomo()
    host.model.w = pyo.Var(["work", "home"], bounds=(-0.5, 0.25))
    embedding = paper_lp(MDP, [1, 0], 0).embed(host.model, weights=host.model.w)
    host.maximize(embedding.objective, [embedding])
    assert embedding.solution().reward == pytest.approx([-0.5, 0.25])


def test_cp_sat_finds_no_answer():
    grid, model = irl.examples.gridworld(), mathopt.Model()
    embedding = paper_lp(grid.mdp, grid.policy, 1.05).embed(model)
    model.maximize(embedding.objective)
    result = mathopt.solve(model, mathopt.SolverType.CP_SAT)
    with pytest.raises(irl.SolverError, match=r"not optimal.*CP-SAT"):
        embedding.solution(result)


def test_bad_requests():
    problem = paper_lp(MDP, [1, 0], 0)
    with pytest.raises(irl.InputError, match="unknown weight 'gym'"):
        problem.embed("cvxpy", weights={"gym": cp.Variable()})
    with pytest.raises(irl.InputError, match="vector of 2"):
        problem.embed("cvxpy", weights=cp.Variable(3))
    with pytest.raises(irl.InputError, match="not a linear"):
        problem.embed("cvxpy").expression(irl.L1())
    assert problem.embed("cvxpy").expression(np.ones((3, 2)) @ Weights()).shape == (3,)


@pytest.mark.parametrize("edit", ["new row", "our row", "wider bounds"])
@pytest.mark.parametrize("bound", [1, 1e-4, 1e-9])
def test_fresh_and_stale_answers_are_told_apart_in_any_box(bound, edit):
    grid = irl.examples.gridworld()
    problem = irl.Problem(grid.mdp, grid.policy).maximize(irl.Margin()).subject_to(irl.Optimal())
    model = pulp.LpProblem("host", pulp.LpMaximize)
    embedding = problem.subject_to(irl.Box(bound)).embed(model)
    model.setObjective(embedding.objective * (1 / bound))
    model.solve(pulp.HiGHS(msg=False))
    best = problem.subject_to(irl.Box(1)).solve().objective
    assert embedding.solution().objective / bound == pytest.approx(best)
    weight = max(embedding.weights.values(), key=lambda x: round(abs(x.varValue) / bound, 6))
    if edit == "new row":
        model += weight * np.sign(weight.varValue) <= 0.99 * bound
    elif edit == "our row":
        row = next(x for x in embedding.constraints if not x.sense)
        row.constant += 0.1 * bound * max(map(abs, row.values()))
    else:
        weight.lowBound, weight.upBound = -1.1 * bound, 1.1 * bound
    with pytest.raises(irl.InputError, match="after any change"):
        embedding.solution()
