"""Partial evidence in tiny models, against an enumeration of its completions."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import irl_opt as irl
from tests.worlds import mdp_of, seeds, worlds

BACKENDS = ["cvxpy", "pulp", "glop"]
SOME = settings(max_examples=settings().max_examples // 4)
FEW = settings(max_examples=settings().max_examples // 8)
BOX = 10


def advantages(world, policy, features):
    """Q − V of each allowed pair, as rows over the weights."""
    n, table = len(policy), world.probabilities(policy)
    collected = np.einsum("sa,sak->sk", table, features) + world.terminal[:, None] * features[:, 0]
    system = np.eye(n) - world.gamma * world.chain(policy)
    average = world.discount == "average"
    system[:, 0] += average  # The value of state 0 is then the gain.
    values = np.linalg.solve(system, collected)
    q = features + world.gamma * np.einsum("ast,tk->sak", world.p, values)
    return q - values[:, None] - average * values[0]


def completions(world, seen):
    for policy in map(np.array, world.policies()):
        agrees = seen[np.arange(len(policy)), policy] | ~seen.any(axis=1)
        if agrees.all() and (world.gamma < 1 or world.has_values(policy)):
            yield policy


def explains(world, seen, reward, tolerance=1e-6):
    """Whether some completion is optimal, with all the observed actions as good as its own."""
    table = np.broadcast_to(reward.reshape(len(seen), -1), seen.shape)[:, :, None]
    acting, allowance = world.allowed & ~world.terminal[:, None], tolerance * np.abs(reward).max()
    gains = (advantages(world, x, table)[:, :, 0] for x in completions(world, seen))
    return any(x[acting].max() <= allowance and x[seen].min() >= -allowance for x in gains)


@st.composite
def demonstrations(draw, closed=False):
    """A world, its features, the true weights, an optimal policy, and the pairs that are seen."""
    world, rng = draw(worlds(discounts=(0.5, 0.95, 1, "average"), most=(5, 3))), draw(seeds)
    shape, k = world.allowed.shape, draw(st.integers(2, 3))
    features = world.settled(rng.random((*shape, k)))
    truth = -rng.uniform(0.2, 1, k) * rng.choice([1, 1 if world.discount == 1 else -1], k)
    acting = world.allowed & ~world.terminal[:, None]
    best = [
        policy
        for policy in completions(world, np.zeros(shape, bool))
        if (advantages(world, policy, features) @ truth)[acting].max() < 1e-9
    ]
    assume(best)
    states = rng.random(shape[0]) < (0.3 if closed else 0.6)
    states[rng.choice(world.acting)] = True
    for _ in range(shape[0] if closed else 0):
        states = states | (states @ world.chain(best[0]) > 0)
    whole = world.probabilities(best[0]) > 0
    seen = whole & states[:, None]
    assume((acting[seen.any(axis=1)].sum(axis=1) > 1).any())
    return world, features, truth, whole, seen


@pytest.mark.parametrize("solver", BACKENDS)
@SOME
@given(demonstrations(), seeds, st.booleans(), st.sampled_from(["center", "sparse"]))
def test_each_action_that_is_no_exception_is_optimal(solver, case, rng, slips, choose):
    world, features, _, whole, seen = case
    if slips:
        state, action = rng.choice(np.argwhere(world.allowed & ~world.terminal[:, None] & ~whole))
        seen[state] &= rng.random() < 0.5
        seen[state, action] = True
        assume((seen & whole)[world.allowed.sum(axis=1) > 1].any())
    shares = seen / seen.sum(axis=1, keepdims=True).clip(1)
    mdp, options = mdp_of(world), {"features": features, "choose": choose, "solver": solver}
    found = irl.recover(mdp, shares, exceptions="auto", **options)
    kept = seen & ~found.set_aside
    assert found.solver.startswith(solver) and not found.certificate.trivial
    assert explains(world, kept, found.reward)
    assert found.set_aside.sum() == len(found.exceptions) <= slips
    assert (found.exceptions.loss > 0).all() and (found.observed == seen.any(axis=1)).all()
    assert irl.certify(mdp, found.policy, found.reward).policy_optimal


@pytest.mark.parametrize("solver", BACKENDS)
@FEW
@given(demonstrations())
def test_a_whole_policy_gives_one_answer_however_it_comes(solver, case):
    world, features, _, whole, _ = case
    mdp, options = mdp_of(world), {"features": features, "solver": solver}
    plain = irl.recover(mdp, whole.argmax(axis=1), **options)
    logged = irl.recover(mdp, np.argwhere(whole)[:, None], exceptions="auto", **options)
    assert logged.weights.tolist() == plain.weights.tolist() and logged.exceptions.empty
    assert logged.certificate == plain.certificate and plain.certificate.observed is None


def declared_ranges(world, features, truth, seen, solver):
    problem = irl.Problem(mdp_of(world), seen * 1.0, features=features)
    problem = problem.subject_to(irl.Optimal(), irl.Box(BOX), irl.Weight(0) == truth[0])
    found = problem.ranges(solver=solver)
    assert found.exact
    return found.to_frame().to_numpy().T


@pytest.mark.parametrize("solver", [*BACKENDS, "auto"])
@FEW
@given(demonstrations(closed=True))
def test_exact_ranges_are_those_of_all_completions_and_never_widen(solver, case):
    world, features, truth, whole, seen = case
    bounds = [(truth[0], truth[0]), *[(-BOX, BOX)] * (len(truth) - 1)]
    ends, eye = [], np.eye(len(truth))
    for policy in completions(world, seen):
        rows = advantages(world, policy, features)[world.allowed & ~world.terminal[:, None]]
        rows[np.abs(rows) < 1e-12] = 0.0
        for cost in (*eye[1:], *-eye[1:]):
            if not (found := linprog(cost, rows, np.zeros(len(rows)), bounds=bounds)).success:
                break
            ends.append(found.x)
    low, high = declared_ranges(world, features, truth, seen, solver)
    assert low == pytest.approx(np.min(ends, axis=0), abs=1e-4)
    assert high == pytest.approx(np.max(ends, axis=0), abs=1e-4)
    inner_low, inner_high = declared_ranges(world, features, truth, whole, solver)
    assert (low <= inner_low + 1e-4).all() and (inner_high <= high + 1e-4).all()


@given(demonstrations(), seeds)
def test_certify_agrees_with_the_enumeration(case, rng):
    world, features, truth, _, seen = case
    reward = features @ (truth + rng.choice([0, 0.5]) * rng.normal(size=len(truth)))
    expected, mdp = explains(world, seen, reward, 1e-9), mdp_of(world)
    assert irl.certify(mdp, seen * 1.0, reward).policy_optimal == expected
    exact = irl.certify(mdp, seen * 1.0, reward, exact=True)
    assert exact.policy_optimal == exact.exactly_optimal == expected


@SOME
@given(demonstrations())
def test_each_end_that_a_search_gives_explains_the_evidence(case):
    world, features, _, _, seen = case
    found = irl.recover(mdp_of(world), seen * 1.0, features=features)
    ranges = found.ranges()
    low, high = ranges.to_frame().to_numpy().T
    assert (low - 1e-6 <= found.weights).all() and (found.weights <= high + 1e-6).all()
    for (i, end), witness in ranges.witnesses.items():
        if witness is not None:
            assert explains(world, seen, witness.reward)
            assert witness.weights[i] == pytest.approx(ranges.to_frame()[end][i])
