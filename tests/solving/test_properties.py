"""What holds for every MDP, judged by the tests' own planner."""

from functools import cached_property

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import irl_opt as irl
from irl_opt.lp import Settings
from irl_opt.lp.registry import find_solver
from irl_opt.model.planning.chain import Chain
from tests.worlds import FORMS, SOLVERS, experts, mdp_of, paper_lp, seeds

l1s = st.sampled_from([0.0, 0.1, 0.5, 1.0, 3.0])
r_maxes = st.sampled_from([1e-6, 1.0, 10.0, 1e9])


def answers(problem):
    """Auto must answer. Near γ = 1 a named solver's answer may be refused, but not most."""
    found, refused = [problem.solve()], 0
    for solver in SOLVERS:
        for form in FORMS:
            try:
                found.append(problem.solve(solver, form=form))
            except irl.SolverError:
                refused += 1
    assert refused <= (4 if problem.mdp.discount > 0.99 else 0)
    return found


def assert_right(world, policy, l1, r_max, solutions):
    for solution in solutions:
        reward = solution.reward / r_max
        assert np.abs(reward).max() <= 1 + 1e-12
        assert world.regret(policy, reward) <= 1e-6
        if solution.solver.startswith(("cvxpy", "piqp")) and world.discount < 0.999:
            # What an interior-point method leaves of a tie is no fault when it is checked alone.
            assert irl.certify(mdp_of(world), policy, solution.reward).policy_optimal
        formula, parts = world.objective(policy, reward, l1)
        allowance = 1e-6 * max(*parts, l1)
        assert abs(solution.objective / r_max - formula) <= allowance
        assert abs(solutions[0].objective / r_max - formula) <= allowance


@given(experts(), l1s, r_maxes)
def test_every_backend_and_form_explains_the_policy_and_reaches_the_formula(expert, l1, r_max):
    world, policy = expert
    assert_right(world, policy, l1, r_max, answers(paper_lp(mdp_of(world), policy, l1, r_max)))


@given(experts(), l1s, r_maxes, seeds)
def test_renumbering_and_scaling(expert, l1, r_max, rng):
    world, policy = expert
    states, actions = (rng.permutation(n) for n in world.allowed.shape)
    plain = paper_lp(mdp_of(world), policy, l1).solve()
    other = mdp_of(world.renumbered(states, actions))
    changed = paper_lp(other, np.argsort(actions)[policy[states]], l1, r_max).solve()
    size = max(*world.objective(policy, plain.reward, l1)[1], l1)
    assert abs(changed.objective / r_max - plain.objective) <= 1e-6 * size


@given(experts(discounts=(0.5, 0.9, 0.99)), l1s, seeds)
def test_a_stochastic_expert_is_optimal(expert, l1, rng):
    world, policy = expert
    mixed = world.probabilities(policy) + world.allowed * (rng.random(world.allowed.shape) < 0.2)
    mixed /= np.maximum(mixed.sum(axis=1, keepdims=True), 1)
    assert_right(world, mixed, l1, 1.0, answers(paper_lp(mdp_of(world), mixed, l1)))


@given(experts(discounts=(0.5, 0.9, 0.99)), l1s, seeds, st.booleans())
def test_features(expert, l1, rng, per_action):
    world, policy = expert
    shape = world.allowed.shape if per_action else world.terminal.shape
    features = world.settled(rng.uniform(-1, 1, (*shape, rng.integers(1, 4))), per_action)
    found = answers(paper_lp(mdp_of(world), policy, l1, features=features))
    for solution in found:
        assert world.regret(policy, features @ solution.weights.to_numpy()) <= 1e-6
        assert solution.objective == pytest.approx(found[0].objective, rel=1e-6, abs=1e-5)


def strictly_preferred(world, policy):
    """Whether some reward in the unit box gives every distinct deviation a clear margin."""
    rows = list(world.margin_rows(policy).values())
    if not rows:
        return False
    matrix = np.vstack(rows)
    n_rows, n = matrix.shape
    bounds = [(-1, 1)] * n + [(0, None)]
    best = linprog(-np.eye(n + 1)[n], np.c_[-matrix, np.ones(n_rows)], [0] * n_rows, bounds=bounds)
    return -best.fun > 1e-4


@given(experts(), r_maxes, st.sampled_from(["auto", *SOLVERS]))
def test_recover_gives_back_the_policy(expert, r_max, solver):
    world, policy = expert
    preferred = strictly_preferred(world, policy)
    try:
        solution = irl.recover(mdp_of(world), policy, r_max=r_max, solver=solver)
    except irl.InfeasibleError:
        assert not preferred
        return
    except irl.SolverError:
        assert solver != "auto" and world.discount > 0.99
        return
    reward = solution.reward / r_max
    assert not solution.certificate.trivial
    assert np.abs(reward).max() == pytest.approx(1, abs=1e-4)
    assert world.regret(policy, reward) <= 1e-6
    if preferred:
        assert solution.certificate.ties == ()
        replanned = world.best_policy(reward)
        differing = {(s, replanned[s]) for s in world.acting if replanned[s] != policy[s]}
        assert differing <= set(solution.certificate.indistinguishable)


@given(experts(discounts=(0.5, 0.9, 0.99)), l1s, seeds)
def test_side_constraints_are_met_or_all_say_infeasible(expert, l1, rng):
    world, policy = expert
    n = len(policy)
    matrix = rng.integers(-1, 2, (rng.integers(1, 4), n)).astype(float)
    limits, fixed = rng.choice([-0.7, -0.2, 0, 0.3], len(matrix)), rng.choice([-0.5, 0, 1])
    problem = paper_lp(mdp_of(world), policy, l1).subject_to(
        matrix @ irl.Weights() <= limits, irl.Weight(n - 1) == fixed
    )
    rows = np.vstack([matrix, *(-r for r in world.margin_rows(policy).values())])
    sides = np.r_[limits, np.zeros(len(rows) - len(limits))]
    bounds = [(-1, 1)] * (n - 1) + [(fixed, fixed)]
    if linprog(np.zeros(n), rows, sides, bounds=bounds).status == 2:
        for solver in ["auto", *SOLVERS]:
            with pytest.raises(irl.InfeasibleError) as error:
                problem.solve(solver)
            assert any("Weight" in item for item in error.value.conflict)
        return
    found = answers(problem)
    assert_right(world, policy, l1, 1.0, found)
    for solution in found:
        assert (matrix @ solution.reward <= limits + 1e-6 * n).all()
        assert solution.reward[-1] == pytest.approx(fixed, abs=1e-6)


class OneFixedAction(Chain):
    """The common mistake: I − γP_a for one action a, in place of I − γP_π."""

    @cached_property
    def matrix(self):
        return self.mdp.transitions[0]


def unchecked_reward(problem):
    program = problem.compile("dense")
    x = find_solver("highs").backend.load(program, Settings("simplex")).solve(None).x
    return x[: problem.mdp.n_states] - x[problem.mdp.n_states : 2 * problem.mdp.n_states]


@pytest.mark.parametrize(
    ("reward_of", "objection"),
    [(unchecked_reward, AssertionError), (lambda p: p.solve("highs").reward, irl.SolverError)],
    ids=["the judge", "the certificate"],
)
def test_one_fixed_action_is_caught(monkeypatch, reward_of, objection):
    @settings(phases=[Phase.generate], max_examples=40, report_multiple_bugs=False)
    @given(experts(discounts=(0.9,)))
    def optimal_under_the_reward(expert):
        world, policy = expert
        assert world.regret(policy, reward_of(paper_lp(mdp_of(world), policy, 0))) <= 1e-6

    optimal_under_the_reward()
    monkeypatch.setattr("irl_opt.language.expert.Chain", OneFixedAction)
    with pytest.raises(objection):
        optimal_under_the_reward()
