"""Every backend gives a right answer or a clear error, and "auto" always gives an answer."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse

import irl_opt as irl
from irl_opt import L1, Box, Optimal, Weight
from tests.judge import World
from tests.worlds import SOLVERS, answers, experts, mdp_of, paper_lp, seeds, switch


def assert_right(world, policy, l1):
    found = answers(paper_lp(mdp_of(world), policy, l1).solve)
    for solution in found:
        q = world.q(values := world.values(policy, solution.reward), solution.reward)
        assert (q.max(axis=1) - values)[world.acting].max() <= 1e-6
        size = max(*world.objective(policy, solution.reward, l1)[1], l1)
        assert abs(solution.objective - found[0].objective) <= 1e-6 * size


# PIQP's huge duals once passed for a proof that this optimum is 0.
CYCLE = World(np.eye(3)[[[2, 1, 1], [0, 0, 0]]], 0.99999, np.ones((3, 2), bool), np.zeros(3, bool))


@example((CYCLE, np.array([0, 0, 1])), 0)
@given(experts(discounts=(0.99999,)), st.sampled_from([0, 0.5]))
def test_a_discount_next_to_one(expert, l1):
    assert_right(*expert, l1)


@given(experts(), seeds)
def test_tiny_probabilities(expert, rng):
    world, policy = expert
    p = world.p + 1e-12 * (rng.random(world.p.shape[1:]) < 0.5)
    p /= p.sum(axis=2, keepdims=True)
    assert_right(World(p, world.discount, world.allowed, world.terminal), policy, 0.1)


@pytest.mark.parametrize("scales", [[1e9, 1, 1], [1, 1e-9, 1e-9], [1e-5, 1e4, 1]])
def test_features_of_very_different_scales(scales):
    shop = irl.examples.maintenance(20)
    features = {k: v * s for (k, v), s in zip(shop.features.items(), scales, strict=True)}
    plain = irl.recover(shop.mdp, shop.policy, features=shop.features)
    for solution in answers(
        lambda solver: irl.recover(shop.mdp, shop.policy, features=features, solver=solver)
    ):
        assert (solution.weights * scales).tolist() == pytest.approx(plain.weights.tolist(), 1e-5)
    # The paper's LP has one box for all, so its answer is as small as the small features.
    found = answers(paper_lp(shop.mdp, shop.policy, 0, features=features).solve)
    for solution in found:
        assert irl.certify(shop.mdp, shop.policy, solution.reward).policy_optimal
        assert not solution.certificate.trivial
        assert solution.objective == pytest.approx(found[0].objective, rel=1e-5)


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_a_tiny_feature_whose_weight_can_only_be_zero(seed):
    rng, mdp = np.random.default_rng(seed), irl.examples.garnet(20, n_actions=2, seed=seed).mdp
    policy, features = rng.integers(2, size=20), rng.uniform(-1, 1, (20, 3))
    for scales in (1, [1e-5, 1e4, 1]):
        ranges = paper_lp(mdp, policy, 0.3, features=features * scales).ranges([0], within=0.01)
        assert ranges.to_frame().to_numpy().tolist() == [[0, 0]]


def test_a_huge_box_does_not_hide_a_small_demand():
    problem = irl.Problem(switch(), [1, 0]).minimize(L1()).subject_to(Box(1e9))
    for solution in answers(problem.subject_to(Optimal(margin=1)).solve):
        assert solution.objective == pytest.approx(1)
    pinned = paper_lp(switch(), [1, 0], 0, 1e9).subject_to(Weight(1) == 1)
    for solution in answers(pinned.solve):
        assert solution.reward[1] == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("transitions", "policy", "keywords"),
    [
        ([[[1]]], [0], {}),
        ([[[1]], [[1]]], [1], {}),
        ([[[0, 1], [1, 0]]], [0, 0], {}),
        ([[[1]]], [0], {"terminal": [0]}),
    ],
)
@pytest.mark.parametrize("solver", [*SOLVERS, "auto"])
def test_no_choice_to_explain(transitions, policy, keywords, solver):
    mdp = irl.MDP(transitions, 0.9, **keywords)
    for l1 in (0, 1):
        solution = paper_lp(mdp, policy, l1).solve(solver)
        assert solution.certificate.trivial
        assert solution.objective == pytest.approx(0, abs=1e-6)
    with pytest.raises(irl.InfeasibleError, match="no reward can prefer"):
        irl.recover(mdp, policy, solver=solver)


def test_unreachable_states_are_explained_too():
    p = [np.eye(4), np.eye(4)[[1, 0, 3, 2]]]
    for solution in answers(paper_lp(irl.MDP(p, 0.9, start=0), [1, 0, 0, 1], 0).solve):
        assert solution.reward == pytest.approx([-1, 1, 1, -1], abs=1e-6)


def chain(n, discount):
    steps = [np.clip(np.arange(n) + step, 0, n - 1) for step in (-1, 1)]
    return irl.MDP([sparse.eye_array(n, format="csr")[to] for to in steps], discount)


@pytest.mark.parametrize("discount", [0.9, 0.99999])
def test_a_chain_of_50000_states(discount):
    solution = paper_lp(chain(50_000, discount), np.ones(50_000, int), 0.5).solve()
    assert solution.certificate.policy_optimal and not solution.certificate.trivial
    assert solution.reward[-1] == pytest.approx(1, abs=1e-4)
    assert solution.solver == "piqp"  # A simplex method would take minutes.


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory with setrlimit")
def test_the_dense_form_is_refused_at_once_past_its_limit():
    script = """
import resource, numpy as np, irl_opt as irl
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
mdp = irl.examples.grid_mdp(300, 0.9)
irl.Problem(mdp, np.zeros(90_000, int)).subject_to(irl.Optimal()).compile("dense")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: the dense form of 90,000 states" in done.stderr


@pytest.mark.parametrize("seed", [2, 3])
def test_plateaus_of_a_large_grid_pass_at_the_first_attempt(seed):
    grid, attempts = irl.examples.region_grid(40_000, seed=seed), []
    solution = grid.problem().try_solve(on_attempt=attempts.append)
    assert len(attempts) == 1
    assert irl.certify(grid.mdp, grid.policy, solution.reward).policy_optimal


@pytest.mark.parametrize("error", [1e-13, 0.1 + 0.2 - 0.3, 1e-30])
def test_a_constant_that_is_a_rounding_error_changes_nothing(error):
    shop = irl.examples.maintenance()
    problem = irl.Problem(shop.mdp, shop.policy, features=shop.features).subject_to(Optimal())

    def least(constant):
        side = Weight("wear") == -1, Weight("repair") - Weight("replace") >= constant
        return problem.subject_to(*side).minimize(Weight("replace")).solve().objective

    assert least(error) == pytest.approx(least(0.0), rel=1e-6)
