"""A safe policy keeps the baseline's probabilities where the log hardly saw the transitions."""

from functools import cache

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.algorithms.decisions.held import ENOUGH_MOVES, Held, held_pairs
from irl_opt.bench.targets import chain
from irl_opt.model.planning.chain import Chain


def wear():
    moves = np.array([chain._walk(6, 0.1, 0.6), chain._walk(6, 0.5, 0.1)])
    features = {"wear": np.outer(np.arange(6), [1.0, 1]), "fix": np.tile([0.0, 1], (6, 1))}
    mdp = irl.MDP({"run": moves[0], "fix": moves[1]}, 0.9, start=0)
    return chain.World(mdp, moves, features, np.array([-1.2, -2.5]))


def severity():
    return chain.severity(None)


def dense():
    return chain.random_model(np.random.default_rng(1))


@cache
def fitted(make, episodes, seed):
    world = make()
    log = irl.sample_log(world.mdp, world.expert(), episodes=episodes, steps=15, seed=seed)
    mdp = irl.estimate_mdp(log, world.mdp.discount, unseen="stay")
    return world, mdp, irl.fit(mdp, log, features=world.features)


def few(mdp):
    return mdp.coverage["evidence"].to_numpy().reshape(mdp.shape) < ENOUGH_MOVES


@pytest.mark.parametrize(("case", "best"), [((wear, 15, 5), False), ((severity, 12, 4), True)])
def test_a_safe_policy_from_a_short_log_does_not_truly_lose(case, best):
    """With no pair held, these policies claim a gain, and lose 3.04 and 4.56."""
    world, mdp, fit = fitted(*case)
    baseline = np.eye(2)[world.q(np.max).argmax(axis=1)] if best else world.expert()
    safe = irl.improve(fit, baseline=baseline, draws=40)
    assert world.value(safe.policy, mdp.start) >= world.value(baseline, mdp.start) - 1e-9
    assert any(f"in {few(mdp).sum()} pairs" in x.text for x in safe.outputs().report().verdicts)


def test_planning_and_the_whole_program_hold_the_same_pairs_and_gain_the_same():
    world, mdp, fit = fitted(dense, 80, 0)
    baseline = world.expert()
    planned, solved = (
        irl.improve(fit, baseline=baseline, draws=20, solver=x) for x in ("auto", "highs")
    )
    assert planned.solver == "planning" and 0 < few(mdp).mean() < 1
    assert planned.gain == pytest.approx(solved.gain, rel=1e-4)
    for safe in planned, solved:
        assert np.array_equal(safe.held, few(mdp))
        assert safe.policy[safe.held] == pytest.approx(baseline[safe.held], abs=1e-12)
        assert world.value(safe.policy, mdp.start) > world.value(baseline, mdp.start) + 0.1
    banned = irl.Occupancy(mdp).of(few(mdp) * 1.0) <= 0
    with pytest.raises(irl.InfeasibleError, match="held to the baseline"):
        irl.improve(fit, baseline=baseline, draws=20, subject_to=banned)


@pytest.mark.parametrize(("discount", "ends"), [(0.9, ()), (0.9, {0}), (1, {0}), ("average", ())])
def test_the_best_policy_with_held_pairs_is_that_of_the_linear_program(discount, ends):
    rng = np.random.default_rng(0)
    allowed = np.arange(24).reshape(6, 4) % 7 > 0
    moves = list(rng.dirichlet(np.ones(6), (4, 6)))
    mdp = irl.MDP(moves, discount, terminal=ends or None, allowed=allowed)
    shares, reward = (rng.random(mdp.shape) * mdp.allowed for _ in range(2))
    baseline = Chain(mdp, shares / shares.sum(axis=1, keepdims=True).clip(1e-9))
    held = Held(baseline, (rng.random(mdp.shape) < 0.4) & mdp.allowed)
    x = irl.Occupancy(mdp)
    solution = irl.Problem(mdp).maximize(x.of(reward)).subject_to(held.constraints()).solve()
    assert held.best(reward, baseline).policy == pytest.approx(x.policy(solution), abs=1e-6)


def test_pairs_stay_held_in_models_made_from_an_estimate():
    world, mdp, fit = fitted(wear, 15, 5)
    steps, sites = irl.unroll(mdp, 2), irl.combine({"known": world.mdp, "estimated": mdp})
    none = np.zeros(mdp.shape, bool)
    assert np.array_equal(held_pairs([steps], steps), np.vstack([few(mdp), few(mdp), none]))
    assert np.array_equal(held_pairs([sites], sites), np.vstack([none, few(mdp)]))
    assert irl.improve(fit, steps, baseline=fit, draws=20).held.sum() == 2 * few(mdp).sum()


def test_a_pair_is_free_once_it_is_pooled_or_its_transitions_are_given():
    world, mdp, fit = fitted(wear, 15, 5)
    pooled = irl.estimate_mdp(fit.decisions.log, 0.9, pool={"run": "shift"}, unseen="stay")
    assert np.array_equal(held_pairs([pooled], pooled), few(mdp) & [False, True])
    estimates = mdp.matrix.toarray()[::2]
    changed = irl.MDP({"run": estimates, "fix": np.full((6, 6), 1 / 6)}, world.mdp.discount)
    assert np.array_equal(held_pairs([mdp], changed), few(mdp) & [True, False])


@pytest.mark.parametrize("weight", [0.001, 100.5])
def test_the_unit_of_the_rows_weights_does_not_matter(weight):
    rows = fitted(wear, 15, 5)[2].decisions.log.to_frame()
    plain, weighted = (
        irl.estimate_mdp(irl.read_log(x), 0.9, unseen="stay")
        for x in (rows, rows.assign(weight=weight))
    )
    assert np.array_equal(held_pairs([weighted], weighted), few(plain))
