"""Changes to the input that must change nothing in a fit."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irl_opt as irl
from tests.judge import World
from tests.worlds import mdp_of, seeds, worlds

tiny = worlds(discounts=(0.5, 0.9, 0.99))


def case(world, rng, signs=(-1, 1)):
    """Two state features in 64ths, which an offset leaves exact, and a noisy expert's episodes."""
    world.allowed[0] = True
    mdp = mdp_of(world)
    phi = rng.integers(-64, 65, (mdp.n_states, 2)) / 64
    q = irl.plan(mdp, phi @ rng.choice(signs, 2)).q_values
    odds = np.exp(np.nan_to_num(q - q.max(axis=1, keepdims=True, initial=-1e300)).clip(-2))
    odds *= mdp.allowed | mdp.terminal[:, None]
    log = irl.sample_log(mdp, odds / odds.sum(1, keepdims=True), episodes=40, steps=5, seed=rng)
    acted = np.c_[log.state, log.action]
    return phi, [acted[log.episode == e] for e in range(40)] + [[(0, 0), (0, 1)]]


def fit(world, episodes, phi, **options):
    return irl.fit(mdp_of(world), episodes, features=phi, **options)


def assert_same(one, other, units=(1, 1)):
    """In the fitted choices and, for the first two weights, in all that the data determine."""
    n, m = one.policy.shape
    seen = one.decisions.counts().any(axis=1)
    assert other.policy[:n, :m][seen] == pytest.approx(one.policy[seen], abs=1e-3)
    assert other.separated == one.separated
    tables = [result.assessment.intervals.iloc[:2] for result in (one, other)]
    known = tables[0]["identified"]
    assert tables[1]["identified"].tolist() == known.tolist()
    for i in np.flatnonzero(known):
        first, second = (table.iloc[i][["weight", "low", "high"]].astype(float) for table in tables)
        width = 4 * tables[0]["standard_error"].iloc[i]
        assert (second * units[i]).tolist() == pytest.approx(first.tolist(), abs=1e-3 * width)


def a_constant_where_nothing_ends(world, rng):
    world = replace(world, terminal=np.zeros_like(world.terminal))
    phi, episodes = case(world, rng)
    offset = rng.choice([1e3, -1e6, 1e9])
    assert_same(fit(world, episodes, phi), fit(world, episodes, phi + np.array([offset, 0])))


def other_units(world, rng):
    phi, episodes = case(world, rng)
    unit = rng.choice([1e-9, 1e-3, 1e6, 1e12])
    assert_same(fit(world, episodes, phi), fit(world, episodes, phi / [unit, 1]), (1 / unit, 1))


def a_state_feature_written_by_action(world, rng):
    phi, episodes = case(world, rng)
    written_out = np.repeat(phi[:, None], len(world.p), axis=1)
    assert_same(fit(world, episodes, phi), fit(world, episodes, written_out))


def a_feature_that_is_all_zeros(world, rng):
    phi, episodes = case(world, rng)
    more = fit(world, episodes, np.c_[phi, np.zeros(len(phi))])
    assert_same(fit(world, episodes, phi), more)
    assert more.weights[2] == 0


def with_pit(world, terminal):
    """One more action, which leads from everywhere to one more state."""
    m, n, _ = world.p.shape
    p = np.zeros((m + 1, n + 1, n + 1))
    p[:m, :n, :n], p[m, :, n], p[:m, n, 0] = world.p, 1, 1
    allowed = np.pad(world.allowed, (0, 1), constant_values=True)
    return World(p, world.discount, allowed, np.append(world.terminal, terminal))


def an_avoidable_catastrophe(world, rng):
    size, (terminal, in_the_weight) = rng.choice([1e6, 1e8, 1e12]), rng.random(2) < 0.5
    phi, episodes = case(world, rng)

    def with_catastrophe(size, **options):
        value, weight = (1, -size) if in_the_weight else (size, -1)
        more = np.pad(phi, (0, 1))
        more[-1] = *phi[0], value
        side = irl.Weight(2) == weight
        return fit(with_pit(world, terminal), episodes, more, l1=0, subject_to=side, **options)

    if rng.random() < 0.5:
        assert_same(with_catastrophe(1e4), with_catastrophe(size))
    else:  # A mistake could be the fatal action, so only the plain logit ignores that action.
        plain = fit(world, episodes, phi, l1=0, mistakes=False)
        assert_same(plain, with_catastrophe(size, mistakes=False))


CHANGES = [
    a_constant_where_nothing_ends,
    other_units,
    a_state_feature_written_by_action,
    a_feature_that_is_all_zeros,
    an_avoidable_catastrophe,
]


@settings(max_examples=settings().max_examples // 2)
@given(st.sampled_from(CHANGES), tiny, seeds)
def test_a_change_that_must_not_matter(change, world, rng):
    change(world, rng)


@pytest.mark.parametrize("side", [[], irl.Weight(0) <= 0])
@pytest.mark.parametrize("size", [1e3, 1e7, 1e12])
def test_a_catastrophe_among_the_values_of_a_cost(size, side):
    rng = np.random.default_rng(0)
    world = World(
        rng.dirichlet(np.full(5, 0.3), (2, 5)), 0.9, np.ones((5, 2), bool), np.zeros(5, bool)
    )
    phi, episodes = case(world, rng, signs=[-2])
    plain = fit(world, episodes, phi)
    assert plain.weights[0] < -0.5
    assert_same(
        plain, fit(with_pit(world, False), episodes, np.r_[phi, [[size, 0]]], subject_to=side)
    )
