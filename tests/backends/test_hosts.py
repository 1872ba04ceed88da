"""Embedding, with the same tests for every kind of host."""

import shutil
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pulp
import pyomo.environ as pyo
import pytest
from ortools.linear_solver import pywraplp
from ortools.math_opt.python import mathopt
from pyomo.opt import SolverResults

from irl_opt.lp import InputError, SolverError, Status
from irl_opt.lp.embedding import embed_program
from irl_opt.lp.known_programs import FREE, INF, KNOWN, small
from irl_opt.lp.residuals import residuals


class Pulp:
    def __init__(self):
        self.into = pulp.LpProblem()

    def solver(self):
        return pulp.HiGHS(msg=False)

    def variable(self, name, low, high, whole=False):
        return self.into.add_variable(name, low, high, "Integer" if whole else "Continuous")

    def require(self, constraint):
        self.into += constraint

    def aim(self, objective):
        self.into.sense = pulp.LpMaximize
        self.into.setObjective(objective)

    def maximize(self, objective):
        self.aim(objective)
        self.into.solve(self.solver())
        self.value = self.into.objective.valueOrDefault()

    def names(self):
        return [item.name for item in (*self.into.variables(), *self.into.constraints())]

    def has_objective(self):
        return self.into.objective is not None


class Cbc(Pulp):
    def solver(self):
        if not shutil.which("cbc"):
            pytest.skip("cbc is not on PATH")
        return pulp.COIN_CMD(msg=False)


class Pywraplp:
    def __init__(self):
        self.into = pywraplp.Solver.CreateSolver("SCIP")
        self.require, self.aim = self.into.Add, self.into.Maximize

    def variable(self, name, low, high, whole=False):
        return self.into.Var(low, high, whole, name)

    def maximize(self, objective):
        self.into.Maximize(objective)
        if self.into.Solve() == self.into.OPTIMAL:
            self.value = self.into.Objective().Value()

    def names(self):
        return [item.name() for item in (*self.into.variables(), *self.into.constraints())]

    def has_objective(self):
        return any(map(self.into.Objective().GetCoefficient, self.into.variables()))


class Mathopt:
    def __init__(self):
        self.into = mathopt.Model()
        self.require, self.aim = self.into.add_linear_constraint, self.into.maximize

    def variable(self, name, low, high, whole=False):
        return self.into.add_variable(lb=low, ub=high, is_integer=whole, name=name)

    def maximize(self, objective):
        self.into.maximize(objective)
        whole = any(variable.integer for variable in self.into.variables())
        result = mathopt.solve(
            self.into, mathopt.SolverType.GSCIP if whole else mathopt.SolverType.GLOP
        )
        self.value = result.termination.objective_bounds.primal_bound
        return result

    def names(self):
        return [item.name for item in (*self.into.variables(), *self.into.linear_constraints())]

    def has_objective(self):
        return any(self.into.objective.linear_terms())


class Cvxpy:
    into = "cvxpy"

    def __init__(self):
        self.constraints = []
        self.require = self.constraints.append

    def variable(self, name, low, high, whole=False):
        return cp.Variable(name=name, bounds=[low, high], integer=whole)

    def maximize(self, objective):
        problem = cp.Problem(cp.Maximize(objective), self.constraints)
        self.value = problem.solve("HIGHS")
        return problem

    def names(self):
        return [v.name() for v in cp.Problem(cp.Minimize(0), self.constraints).variables()]

    def has_objective(self):
        return False


class Pyomo:
    def __init__(self):
        self.into = self.model = pyo.ConcreteModel()
        self.model.mine = pyo.ConstraintList()
        self.require = self.model.mine.add

    def variable(self, name, low, high, whole=False):
        variable = pyo.Var(bounds=(low, high), domain=pyo.Integers if whole else pyo.Reals)
        self.model.add_component(name, variable)
        return variable

    def aim(self, objective):
        self.model.del_component("goal")
        self.model.goal = pyo.Objective(expr=objective, sense=pyo.maximize)

    def maximize(self, objective):
        self.aim(objective)
        result = pyo.SolverFactory("highs").solve(self.model, load_solutions=False)
        if pyo.check_optimal_termination(result):
            self.model.solutions.load_from(result)
            self.value = pyo.value(objective)
        return result

    def names(self):
        return [x.name for x in self.model.component_data_objects((pyo.Var, pyo.Constraint))]

    def has_objective(self):
        return self.model.nobjectives() > 0


class PyomoBlock(Pyomo):
    def __init__(self):
        super().__init__()
        self.model.sites = pyo.Block(["north", "south"])
        self.into = self.model.sites["south"]


MODELS = [Pulp, Pywraplp, Mathopt, Pyomo]
# Maximise a + 2b + 3 with a + b ≤ 4 and |a − b| ≤ 1, which is 9.5 at (1.5, 2.5).
PAIR = replace(
    small([-1, -2], [FREE] * 2, (-INF, [1, 1], 4), (-1, [1, -1], 1)), offset=-3.0, maximize=True
)


@pytest.fixture(params=[*MODELS, Cbc, Cvxpy, PyomoBlock])
def host(request, capfd):
    yield request.param()
    assert capfd.readouterr() == ("", "")


def embed(host, program, **options):
    embedded = embed_program(program, host.into, **options)
    if host.into == "cvxpy":
        host.constraints += embedded.constraints
    return embedded


@pytest.mark.parametrize("name", [n for n, k in KNOWN.items() if not isinstance(k.answer, Status)])
def test_the_host_reaches_the_known_optimum(host, name):
    program, minimum = KNOWN[name].program, KNOWN[name].answer
    embedded = embed(host, program)
    assert not host.has_objective()
    x = embedded.values(host.maximize((1 if program.maximize else -1) * embedded.objective))
    found = residuals(program, x, np.zeros(program.n_rows))
    assert found.primal <= 1e-6
    assert [found.objective, -host.value] == pytest.approx([minimum, minimum], abs=1e-6)


def test_shared_variables_in_a_mixed_integer_host(host):
    a, half = host.variable("a", 0, 9, whole=True), host.variable("half", 0, 9, whole=True)
    embedded = embed(host, PAIR, shared={np.int64(0): a, 1: 2 * half - 1})
    assert embedded.variables[0] is a
    assert embedded.values(host.maximize(embedded.objective)) == pytest.approx([2, 1])
    assert host.value == pytest.approx(7)


def test_a_number_can_be_shared(host):
    embedded = embed(host, PAIR, shared={0: 0.5})
    assert embedded.values(host.maximize(embedded.objective)) == pytest.approx([0.5, 1.5])


def test_embeddings_do_not_collide(host):
    mine = host.variable("irl_x0", 0, 1)
    host.require(mine <= 1)
    first, second = embed(host, PAIR), embed(host, PAIR)
    bare = [embed(host, KNOWN["no rows"].program) for _ in range(2)]
    host.require(second.vector(np.array([1, 0]))[0] <= 1)
    total = mine + first.objective + second.objective + bare[0].objective - bare[1].objective
    result = host.maximize(total)
    values = np.array([embedded.values(result) for embedded in (first, second, *bare)])
    assert values == pytest.approx(np.array([[1.5, 2.5], [2, 1], [3, -2], [-2, 3]]))
    names = [name for name in host.names() if name]
    assert len(set(names)) == len(names)


def test_there_are_no_values_before_a_solve(host):
    first = embed(host, PAIR)
    with pytest.raises(InputError, match="solve"):
        first.values()
    result = host.maximize(first.objective)
    with pytest.raises(InputError, match="solve"):
        embed(host, PAIR).values(result)


@pytest.mark.parametrize("whole", [False, True])
def test_an_infeasible_host_has_no_values(host, whole):
    embedded = embed(host, PAIR)
    other = host.variable("other", 0, 1, whole)
    host.require(2 * other == (1 if whole else 5))
    with pytest.raises(SolverError, match="no solution"):
        embedded.values(host.maximize(embedded.objective))


@pytest.mark.parametrize("kind", [*MODELS, Cvxpy])
def test_an_unbounded_host_has_no_values(kind):
    host = kind()
    embedded = embed(host, PAIR)
    with pytest.raises(SolverError, match="no solution"):
        embedded.values(host.maximize(-1 * embedded.objective))


def test_an_error_leaves_the_host_unchanged(host):
    a = host.variable("a", 0, 1)
    host.require(a <= 1)
    before = host.names()
    alien = (Pulp if isinstance(host, Mathopt) else Mathopt)().variable("alien", 0, 1)
    for bad in ("a", None, np.nan, [a, a], a <= 1, alien):
        with pytest.raises(InputError, match=r"column \[1\] must be"):
            embed(host, PAIR, shared={0: a, 1: bad})
    with pytest.raises(InputError, match="cannot share column 2"):
        embed(host, PAIR, shared={2: a})
    for prefix in ("", "my prefix", "a-b", "1st", "é", "%s", "a\n", "x" * 65, None):
        with pytest.raises(InputError, match="prefix must be"):
            embed(host, PAIR, prefix=prefix)
    assert host.names() == before


@pytest.mark.parametrize("kind", MODELS)
def test_a_variable_of_another_model_is_refused(kind):
    if kind is Pulp and not hasattr(pulp, "LpSolveStats"):
        pytest.skip("in PuLP 3 a variable belongs to no model")
    host, other = kind(), kind()
    host.variable("a", 0, 1)
    with pytest.raises(InputError, match="of this host model"):
        embed(host, PAIR, shared={0: 2 * other.variable("a", 0, 1)})
    assert host.names() == ["a"]


@pytest.mark.parametrize("into", [None, "pulp", "glop", "highs", pulp.HiGHS(), cp.Variable()])
def test_what_is_no_host_is_refused(into):
    with pytest.raises(InputError, match="cannot embed in"):
        embed_program(PAIR, into)


@pytest.mark.parametrize("engine", ["CP_SAT", "BOP"])
def test_an_integer_only_solver_is_refused(engine):
    with pytest.raises(InputError, match="whole numbers only"):
        embed_program(PAIR, pywraplp.Solver.CreateSolver(engine))


@pytest.mark.parametrize("engine", ["GLOP", "CBC", "PDLP"])
def test_other_engines_of_pywraplp(engine):
    solver = pywraplp.Solver.CreateSolver(engine)
    embedded = embed_program(PAIR, solver)
    solver.Maximize(embedded.objective)
    solver.Solve()
    assert embedded.values() == pytest.approx([1.5, 2.5], abs=1e-4)
    solver.Add(embedded.variables[0] <= 0)
    with pytest.raises(InputError, match="after any change"):
        embedded.values()


def test_cvxpy_ties_a_whole_vector_at_once():
    w = cp.Variable(3)
    embedded = embed_program(PAIR, "cvxpy", shared={0: w[-1], 1: w[0]})
    assert len(embedded.constraints) == len(embed_program(PAIR, "cvxpy").constraints) + 1
    smooth = cp.sum_squares(cp.diff(embedded.vector(np.arange(2))))
    cp.Problem(cp.Maximize(embedded.objective - smooth), embedded.constraints).solve("CLARABEL")
    assert w.value[[2, 0]] == pytest.approx([1.875, 2.125], abs=1e-6)
    assert embedded.values().tolist() == w.value[[2, 0]].tolist()
    with pytest.raises(InputError, match="linear expression"):
        embed_program(PAIR, "cvxpy", shared={0: cp.abs(w[0])})


def set_upper(variable, bound):
    if hasattr(variable, "SetUb"):
        variable.SetUb(bound)
    else:
        name = next(x for x in ("upBound", "upper_bound", "ub") if hasattr(variable, x))
        setattr(variable, name, bound)


CHANGES = {
    "a new row": lambda host, embedded, a: host.require(embedded.variables[1] <= 0.2),
    "a new variable": lambda host, embedded, a: host.require(host.variable("b", 0, 1) + a <= 0.5),
    "a tighter bound": lambda host, embedded, a: set_upper(a, 0.5),
    "a looser bound": lambda host, embedded, a: set_upper(a, 9),
    "another objective": lambda host, embedded, a: host.aim(embedded.objective - 9 * a),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("kind", [*MODELS, Cbc, PyomoBlock])
def test_an_answer_goes_stale(kind, whole, change):
    host = kind()
    a, other = host.variable("a", -9, 1), host.variable("other", 0, 1, whole)
    embedded = embed(host, PAIR, shared={0: a})
    host.require(other <= a + 9)
    result = host.maximize(embedded.objective + other)
    assert embedded.values(result) == pytest.approx([1, 2])
    CHANGES[change](host, embedded, a)
    with pytest.raises((InputError, SolverError), match="change"):
        embedded.values(result)
    assert embedded.values(host.maximize(embedded.objective - 9 * a))[0] == pytest.approx(-9)


@pytest.mark.parametrize("kind", MODELS)
def test_an_answer_without_rows_goes_stale(kind):
    host = kind()
    embedded = embed(host, KNOWN["no rows"].program)
    result = host.maximize(embedded.objective)
    set_upper(embedded.variables[embedded.values(result).argmax()], 0)
    with pytest.raises(InputError, match="after any change"):
        embedded.values(result)


@pytest.mark.parametrize(
    "change", ["tighter", "looser", "price", "shared", "another solve", "another problem"]
)
def test_a_cvxpy_answer_goes_stale(change):
    limit, price, shift = (cp.Parameter(value=1.0) for _ in range(3))
    a = cp.Variable()
    embedded = embed_program(PAIR, "cvxpy", shared={0: a + shift})
    rows = [*embedded.constraints, embedded.variables[1] <= limit]
    problem = cp.Problem(cp.Maximize(price * embedded.objective), rows)
    problem.solve("CLARABEL")
    assert embedded.values(problem) == pytest.approx([2, 1])
    if change == "another solve":
        cp.Problem(cp.Maximize(embedded.objective), embedded.constraints).solve("CLARABEL")
    elif change == "another problem":
        problem = cp.Problem(cp.Minimize(0), [cp.Variable() >= 0])
        problem.solve("CLARABEL")
    else:
        parameter = {"price": price, "shared": shift}.get(change, limit)
        parameter.value = 2.0 if change == "looser" else 0.5
    with pytest.raises(InputError, match="solve it"):
        embedded.values(problem)


def test_an_infeasible_pulp_host_that_has_no_values():
    host = Pulp()
    embedded = embed(host, PAIR)
    host.require(embedded.variables[0] >= 9)
    host.into.setObjective(embedded.objective)
    result = host.into.solve(host.solver())
    for variable in host.into.variables():  # As Gurobi and CPLEX leave them.
        variable.varValue = None
    for given in (result, None):
        with pytest.raises(SolverError, match="Infeasible"):
            embedded.values(given)


def test_a_solve_that_is_cut_short_has_no_answer():
    pulp_host, pyomo_host = Pulp(), Pyomo()
    pulp_host.solver = lambda: pulp.HiGHS(msg=False, presolve="off", simplex_iteration_limit=0)
    program = replace(PAIR, lower=np.zeros(2))
    embedded = embed(pulp_host, program)
    with pytest.raises(SolverError, match="no solution"):
        embedded.values(pulp_host.maximize(embedded.objective))

    embedded = embed(pyomo_host, program)
    pyomo_host.aim(embedded.objective)
    options = {"presolve": "off", "simplex_iteration_limit": 0}
    solver = pyo.SolverFactory("highs")
    result = solver.solve(pyomo_host.model, options=options, load_solutions=False)
    with pytest.raises(SolverError, match="no solution"):
        embedded.values(result)

    embedded = embed_program(PAIR, "cvxpy")
    problem = cp.Problem(cp.Maximize(embedded.objective), embedded.constraints)
    with pytest.warns(UserWarning, match="inaccurate"):
        problem.solve("CLARABEL", max_iter=1)
    with pytest.raises(SolverError, match="stopped before"):
        embedded.values(problem)


def test_an_incumbent_within_the_gap_is_an_answer():
    host = Pulp()
    host.solver = lambda: pulp.HiGHS(msg=False, gapRel=0.5)
    embedded = embed(host, PAIR)
    host.maximize(embedded.objective + host.variable("other", 0, 1, whole=True))
    embedded.variables[0].varValue = embedded.variables[1].varValue = 1.0
    assert embedded.values() == pytest.approx([1, 1])


def test_what_is_not_linear_in_a_mathopt_host():
    host = Mathopt()
    embedded = embed(host, PAIR)
    a, b = embedded.variables
    on = host.variable("on", 0, 1, whole=True)
    host.into.add_indicator_constraint(indicator=on, implied_constraint=b <= 1.5)
    host.into.add_quadratic_constraint(a * a <= 1)
    result = host.maximize(embedded.objective + 9 * on - 0.1 * b * b)
    assert embedded.values(result) == pytest.approx([1, 1.5], abs=1e-5)
    host.into.add_quadratic_constraint(b * b <= 1, name="small")
    with pytest.raises(InputError, match="constraint small"):
        embedded.values(result)


@pytest.mark.parametrize("interface", ["highs", "appsi_highs", "appsi", "contrib"])
def test_each_solver_interface_of_pyomo(interface):
    from pyomo.contrib.appsi.solvers import Highs
    from pyomo.contrib.solver.common.factory import SolverFactory

    host = Pyomo()
    host.model.limit = pyo.Param(initialize=1, mutable=True)
    embedded = embed(host, PAIR)
    host.require(embedded.variables[1] <= host.model.limit)
    host.aim(embedded.objective)
    makers = {"appsi": Highs, "contrib": lambda: SolverFactory("highs")}
    result = makers.get(interface, lambda: pyo.SolverFactory(interface))().solve(host.model)
    assert embedded.values(result) == pytest.approx([2, 1]) == embedded.values()
    host.model.limit = 2
    with pytest.raises(InputError, match="objective is 7 where 9 can"):
        embedded.values(result)


def test_a_pyomo_host_with_a_quadratic_objective():
    host = Pyomo()
    embedded = embed(host, PAIR)
    result = host.maximize(
        embedded.objective - (embedded.variables[0] - embedded.variables[1]) ** 2
    )
    assert embedded.values(result) == pytest.approx([1.875, 2.125], abs=1e-5)


def test_what_pyomo_cannot_host():
    host = PyomoBlock()
    with pytest.raises(InputError, match="abstract model"):
        embed_program(PAIR, pyo.AbstractModel())
    with pytest.raises(InputError, match="cannot embed in"):
        embed_program(PAIR, host.model.sites)
    host.model.w = pyo.Var([0, 1])
    for bad in (host.model.w, host.model.w[0] ** 2):
        with pytest.raises(InputError, match="linear expression"):
            embed(host, PAIR, shared={0: bad})


@pytest.mark.parametrize("change", ["row", "bound", "goal"])
@pytest.mark.parametrize(("unit", "price"), [(1e-6, 1), (1e-6, 1e6), (1, 1e-9), (1e6, 1)])
@pytest.mark.parametrize("kind", [Pulp, Pyomo])
def test_an_answer_goes_stale_in_any_units(kind, unit, price, change):
    """The host also has an integer, and a variable in ordinary units that is tied to the others."""
    host = kind()
    a, count = host.variable("a", -9 * unit, unit), host.variable("count", 0, 1, whole=True)
    sides = {"row_lower": PAIR.row_lower * unit, "row_upper": PAIR.row_upper * unit}
    embedded = embed(host, replace(PAIR, offset=0.0, **sides), shared={0: a})
    host.require(host.variable("plain", -99, 99) == a * (1 / unit))
    host.require(a <= 1000 * unit * count)
    result = host.maximize(embedded.objective * (1 / unit) + count)
    host.aim(price * embedded.objective)
    result = result if kind is Pulp else None
    assert embedded.values(result) / unit == pytest.approx([1, 2])
    if change == "row":
        host.require(embedded.variables[1] <= 1.99 * unit)
    elif change == "bound":
        set_upper(a, 1.01 * unit)
    else:
        host.aim(price * (embedded.objective - 3.1 * a))
    with pytest.raises(InputError, match="after any change"):
        embedded.values(result)


@pytest.mark.parametrize("word", ["other", "unknown", "feasible"])
def test_a_pyomo_host_that_stopped_at_a_gap(word):
    """SCIP says other and gives its bound, Gurobi may say unknown, and GLPK says feasible."""
    host = Pyomo()
    a, count = host.variable("a", -9, 1), host.variable("count", 0, 9, whole=True)
    embedded = embed(host, PAIR, shared={0: a})
    host.aim(embedded.objective + 0.01 * count)
    result = SolverResults()
    result.solver.termination_condition = pyo.TerminationCondition[word]
    if word != "feasible":
        result.solver.primal_bound, result.solver.dual_bound = 8.0, 8.09
    with pytest.raises(SolverError, match="no values were loaded"):
        embedded.values(result)
    count.setub(0)
    host.maximize(embedded.objective + 0.01 * count)
    count.setub(9)
    if word == "feasible":
        result.solution.add().objective["goal"] = {"Value": 8.0}
        result.solution[0]._cuid = False
        host.model.solutions.load_from(result)
    assert embedded.values(result) == pytest.approx([1, 2])
    set_upper(a, 2)
    with pytest.raises(InputError, match=r"objective is 8 where 9\.5 can"):
        embedded.values(result)
    set_upper(a, 1)
    host.model.goal.expr = embedded.objective + count + 1
    with pytest.raises(InputError, match="after any change"):
        embedded.values(result)
