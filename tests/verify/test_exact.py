"""The exact check, against Gaussian elimination in fractions."""

import ast
import inspect
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt.model.planning.chain import Chain
from irl_opt.model.policy import as_policy
from irl_opt.model.rewards import as_reward
from irl_opt.verify import exact
from tests.worlds import mdp_of, seeds, switch, worlds


def fractions(array):
    return np.array([Fraction(x) for x in array.ravel().tolist()]).reshape(array.shape)


def distributions(array):
    rows = fractions(array)
    totals = rows.sum(axis=-1, keepdims=True)
    return rows / np.where(totals == 0, 1, totals)


def advantages(mdp, policy, reward):
    n, discount = mdp.n_states, Fraction(mdp.discount)
    p, pi = distributions(mdp.matrix.toarray().reshape(*mdp.shape, n)), distributions(policy)
    r = fractions(np.broadcast_to(reward.reshape(n, -1), mdp.shape))
    collected = np.where(mdp.terminal, r[:, 0], (pi * r).sum(axis=1))
    moves = (pi[:, :, None] * p).sum(axis=1)
    system = np.column_stack([fractions(np.eye(n)) - discount * moves, collected])
    for i in range(n):
        system[i] /= system[i, i]
        for j in set(range(n)) - {i}:
            system[j] -= system[j, i] * system[i]
    values = system[:, -1]
    return r + discount * (p @ values) - values[:, None]


@st.composite
def cases(draw):
    world = draw(worlds(discounts=(1e-30, 0.5, 0.9, 0.99999, 1 - 1e-9, 1 - 1e-13)))
    mdp, rng = mdp_of(world), draw(seeds)
    shape = draw(st.sampled_from([(mdp.n_states,), mdp.shape]))
    whole = draw(st.booleans())  # Small whole numbers make exact ties likely.
    reward = rng.integers(2, size=shape) * 1.0 if whole else rng.normal(size=shape)
    planned = irl.plan(irl.MDP(mdp.transitions, 0.9, **masks(mdp)), level(mdp, reward)).policy
    policy = np.eye(mdp.n_actions)[planned]
    policy += rng.random(mdp.shape) * (rng.random(mdp.shape) < draw(st.sampled_from([0, 0, 0.3])))
    policy = policy * mdp.allowed + mdp.terminal[:, None]
    reward.flat[rng.integers(reward.size)] -= draw(
        st.sampled_from([0, 0, 1e-300, 1e-13, 1e12, 1e250])
    )
    reward = reward * draw(st.sampled_from([1, 1e-200, 3e7])) + draw(st.sampled_from([0, 0, 1.7e9]))
    return mdp, as_policy(mdp, policy / policy.sum(axis=1, keepdims=True)), level(mdp, reward)


def masks(mdp):
    return {"allowed": mdp.allowed, "terminal": mdp.terminal}


def level(mdp, reward):
    if reward.ndim == 2:
        reward = np.where(mdp.terminal[:, None], reward[:, :1], reward)
    return as_reward(mdp, reward)


@given(cases())
def test_against_elimination_in_fractions(case):
    mdp, policy, _ = case
    truth, proof = advantages(*case), exact.prove(*case)
    for pair in map(tuple, np.argwhere(mdp.allowed)):
        assert Fraction(proof.low[pair]) <= truth[pair] <= Fraction(proof.high[pair])
        if proof.optimal is not False or not np.isnan(proof.sign[pair]):
            assert proof.sign[pair] == (truth[pair] > 0) - (truth[pair] < 0)
    gain = max(
        max(truth[s, mdp.allowed[s]]) - min(truth[s, policy[s] > 0])
        for s in np.flatnonzero(~mdp.terminal)
    )
    found = irl.certify(*case, exact=True)
    assert found.exactly_optimal == (gain == 0)
    assert found.proved == (gain == 0 and all(truth[proof.rivals] < 0))
    assert gain <= Fraction(found.worst_advantage)
    assert found.worst_advantage == pytest.approx(float(gain), rel=1e-9, abs=1e-320 * (gain > 0))
    for s, a in np.argwhere(proof.copies):
        assert truth[s, a] in truth[s, policy[s] > 0]


@given(cases(), st.sampled_from([0.0, 0.5, -1.0, np.nan]))
def test_a_bad_guess_gives_no_wrong_bound(case, factor):
    solve = Chain.solve
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "EFFORT", 0)
        patch.setattr(exact, "DEPTH_BITS", -5000)
        patch.setattr(Chain, "solve", lambda chain, rhs: factor * solve(chain, rhs))
        proof = exact.prove(*case)
    allowed = case[0].allowed
    truth = advantages(*case)[allowed]
    assert all(proof.low[allowed] <= truth) and all(truth <= proof.high[allowed])


def test_guesses_that_never_help_end_in_an_error(monkeypatch):
    monkeypatch.setattr(Chain, "solve", lambda chain, rhs: 0 * rhs)
    with pytest.raises(irl.SolverError, match="too close to 1"):
        irl.certify(switch(), [1, 0], [0, 1], exact=True)


def fork(discount=0.9):
    """From the start, each action leads to its own state for ever."""
    moves = [np.eye(3)[[a, 1, 2]] for a in range(3)]
    return irl.MDP(moves, discount, states=["start", "goal", "pit"], actions=["stay", "go", "jump"])


@pytest.mark.parametrize("pit", [-1e3, -1e12, -1e300])
def test_a_huge_penalty_hides_no_gain(pit):
    found = irl.certify(fork(), [0, 0, 0], [-1, 0, pit], exact=True)
    assert (found.proved, found.exactly_optimal, found.policy_optimal) == (False, False, False)
    assert (found.worst_advantage, found.best_deviation) == (pytest.approx(9), ("start", "go"))
    found = irl.certify(fork(), [1, 0, 0], [-1, 0, pit], exact=True)
    assert found.proved and found.least_loss == pytest.approx(0.9)
    assert found.worst_advantage == 0 and len(found.indistinguishable) == 4


@pytest.mark.parametrize("discount", [0.9, 0.99999, 1 - 1e-14])
@pytest.mark.parametrize("level", [0.0, 0.1, 1.7e9])
def test_the_last_bit_decides(discount, level):
    def check(other):
        found = irl.certify(fork(discount), [1, 0, 0], [level - 1, level, other], exact=True)
        return found.proved, found.exactly_optimal, found.ties

    assert check(np.nextafter(level, -np.inf)) == (True, True, ())
    assert check(level) == (False, True, ("start",))
    assert check(np.nextafter(level, np.inf))[:2] == (False, False)


def test_a_stochastic_expert_needs_exact_ties():
    policy = [[0, 0.3, 0.7], [1, 0, 0], [1, 0, 0]]
    assert irl.certify(fork(), policy, [0, 0.1, 0.1], exact=True).proved
    found = irl.certify(fork(), policy, [0, 1, 1 + 1e-12], exact=True)
    assert (found.proved, found.exactly_optimal, found.policy_optimal) == (False, False, True)
    assert found.worst_advantage == pytest.approx(9e-12, rel=1e-3)


def test_a_tie_too_costly_to_prove_is_bounded_and_not_decided(monkeypatch):
    monkeypatch.setattr(exact, "EFFORT", 0)
    ring = np.roll(np.eye(40), 1, axis=1)
    found = irl.certify(irl.MDP([ring, ring.T], 0.9), [0] * 40, np.full(40, 0.3), exact=True)
    assert (found.proved, found.exactly_optimal, found.policy_optimal) == (False, None, True)
    assert 0 < found.worst_advantage < 1e-40


def test_a_reward_far_down_a_chain_is_felt():
    n = 400
    forward = np.eye(n)[np.minimum(np.arange(n) + 1, n - 1)]
    mdp = irl.MDP([forward, np.eye(n)], 0.5, terminal=[n - 1])
    found = irl.certify(mdp, [0] * n, np.eye(n)[-1], exact=True)
    assert found.proved and found.least_loss == pytest.approx(0.5**n, rel=1e-9, abs=0)


def test_models_with_nothing_to_compare():
    assert irl.certify(irl.MDP([np.eye(2)], 0.9), [0, 0], [1, 2], exact=True).proved
    assert irl.certify(switch(terminal=[0, 1]), [0, 0], [1, 2], exact=True).proved


def test_it_imports_nothing_that_it_checks():
    tree = ast.parse(inspect.getsource(exact))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    ours = {module.split(".")[1] for module in modules if module.startswith("irl_opt")}
    assert ours == {"errors", "model", "numerics"}
