"""A big-M penalty on unused actions changes no verdict, whatever its size and its share of them."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import irl_opt as irl
from tests.judge import World
from tests.worlds import mdp_of, seeds, worlds


@dataclass(frozen=True)
class Case:
    """Features by state and action. The last is a cost, and its true weight is −1."""

    world: World
    policy: np.ndarray
    plain: np.ndarray
    weights: np.ndarray
    penalised: np.ndarray
    size: float

    @classmethod
    def of(cls, world, plain, rng, share, size, planned=True):
        weights = np.append(rng.normal(size=plain.shape[2] - 1), -1.0)
        policy = world.best_policy(plain @ weights)
        if not planned:
            policy = (rng.random(world.allowed.shape) + world.allowed).argmax(axis=1)
        unused = world.allowed & ~world.terminal[:, None] & (world.probabilities(policy) == 0)
        return cls(world, policy, plain, weights, unused & (rng.random(unused.shape) < share), size)

    @property
    def features(self):
        features = self.plain.copy()
        features[..., -1] += self.size * self.penalised
        return features

    @property
    def expert(self):
        return mdp_of(self.world), self.policy

    def recover(self, **options):
        return irl.recover(*self.expert, features=self.features, **options)

    def advantages(self, reward):
        return self.world.exact_advantages(self.policy, reward).astype(float)

    def relative_gain(self, reward):
        """The most that an action gains, as a share of what the expert collects."""
        collected = reward[np.arange(len(reward)), self.policy]
        gain = self.advantages(reward).max()
        return gain and gain / np.abs(collected).max()

    @property
    def rivals(self):
        """For each feature, the advantages of the actions that have no penalty."""
        rows = np.stack([self.advantages(f) for f in np.moveaxis(self.plain, 2, 0)], axis=-1)
        rows = rows[~self.penalised]
        return rows[np.abs(rows).max(axis=1) > 1e-12]


@st.composite
def cases(draw):
    world, rng = draw(worlds(discounts=(0.5, 0.9, 0.99))), draw(seeds)
    plain = rng.integers(-16, 17, (*world.allowed.shape, rng.integers(2, 5))) / 16
    if draw(st.booleans()):
        plain[..., :-1] = plain[:, :1, :-1]  # The other features are by state.
    if draw(st.booleans()):
        plain[..., -1] = 0  # The penalty stands alone.
    share, size = draw(st.sampled_from([0.1, 0.5, 0.9, 1])), 10.0 ** draw(st.integers(3, 12))
    return Case.of(world, world.settled(plain), rng, share, size, planned=draw(st.booleans()))


def assert_certified(case, solution):
    found = irl.certify(*case.expert, solution.reward)
    assert found.policy_optimal and solution.certificate.policy_optimal
    assert found.worst_advantage == solution.certificate.worst_advantage
    assert case.relative_gain(solution.reward) <= 2e-6


@given(cases())
def test_certify_and_plan(case):
    reward = case.features @ case.weights
    gain = case.advantages(reward).max()
    for exact in (False, True):
        found = irl.certify(*case.expert, reward, exact=exact)
        assert found.worst_advantage == pytest.approx(gain, abs=1e-9)
        if not 1e-12 < gain < 1e-5:
            assert found.policy_optimal == (gain <= 1e-12)
    planned = replace(case, policy=irl.plan(case.expert[0], reward).policy)
    assert planned.advantages(reward).max() <= 1e-9


@given(cases(), st.sampled_from(["center", "sparse"]))
def test_recover(case, choose):
    # The widest margin of a reward in the unit box under which the penalty is one.
    rivals, k = case.rivals, len(case.weights)
    rows, bounds = np.c_[rivals, np.ones(len(rivals))], [(-1, 1)] * (k - 1) + [(-1, -0.5), (0, 1)]
    widest = linprog(-np.eye(k + 1)[k], rows, np.zeros(len(rows)), bounds=bounds)
    preferred = widest.success and -widest.fun > 1e-3 and (len(rivals) or case.penalised.any())
    try:
        solution = case.recover(choose=choose)
    except irl.InfeasibleError:
        assert not preferred
        return
    except irl.SolverError:
        # No reward under which the penalty is one explains this policy, but some miss by only
        # 1 / size. No optimum can be verified there.
        assert case.size >= 1e7 and not widest.success
        return
    assert_certified(case, solution)
    if preferred:
        assert solution.certificate.ties == ()


@given(cases())
def test_ranges(case):
    """They are those of the model in which the penalised actions are not allowed."""
    rivals, k = case.rivals, len(case.weights)
    bounds = [(-1, 1)] * (k - 1) + [(-1, -1)]
    ends = [linprog(s * np.eye(k)[0], rivals, 0 * rivals[:, 0], bounds=bounds) for s in (1, -1)]
    problem = irl.Problem(*case.expert, features=case.features)
    problem = problem.subject_to(irl.Optimal(), irl.Box(1), irl.Weight(k - 1) == -1)
    if not ends[0].success:
        with pytest.raises(irl.InfeasibleError):
            problem.ranges([0])
        return
    found = problem.ranges([0]).to_frame().to_numpy()[0]
    assert found == pytest.approx([ends[0].fun, -ends[1].fun], abs=1e-5)


def twelve_states(seed, share, size):
    rng = np.random.default_rng(seed)
    p = rng.random((4, 12, 12)) * (rng.random((4, 12, 12)) < 0.2) + np.eye(12)[rng.permutation(12)]
    world = World(p / p.sum(axis=2, keepdims=True), 0.9, np.ones((12, 4), bool), np.zeros(12, bool))
    return Case.of(world, rng.normal(size=(12, 4, 3)), rng, share, size)


@pytest.mark.parametrize("size", [1e7, 1e9, 1e12])
@pytest.mark.parametrize(("seed", "share"), [(0, 0.7), (1, 0.8), (2, 0.9)])
def test_a_penalty_on_most_unused_actions_gives_the_answer_of_a_moderate_one(seed, share, size):
    case = twelve_states(seed, share, size)
    assert case.penalised.mean() >= 0.5
    assert (irl.plan(case.expert[0], case.features @ case.weights).policy == case.policy).all()
    found, moderate = case.recover(), replace(case, size=1e3).recover()
    assert_certified(case, found)
    assert irl.certify(*case.expert, found.reward, exact=True).proved
    assert found.weights.tolist() == pytest.approx(moderate.weights.tolist(), abs=0.02)


def test_a_wrong_guess_at_the_outliers_certifies_no_wrong_reward(monkeypatch):
    monkeypatch.setattr("irl_opt.model.features.outlier_threshold", lambda *_: np.inf)
    for seed in range(3):
        case = twelve_states(seed, 0.8, 1e9)
        try:
            solution = case.recover()
        except irl.SolverError:
            continue
        assert_certified(case, solution)


def test_two_ways_to_end_that_tie_exactly():
    """The differences between the two actions' probabilities add up to 0 only up to rounding."""
    p = np.zeros((2, 3, 3))
    p[1, 0, 2] = 1
    p[:, 1, 1] = p[:, 2, 2] = 1
    for chance in np.random.default_rng(0).random(20):
        p[0, 0, 1:] = chance / 3, 1 - chance / 3
        mdp = irl.MDP(list(p), 1, terminal=[1, 2])
        for action in (0, 1):
            found = irl.certify(mdp, [action, 0, 0], [-2, 0, 0])
            assert (found.policy_optimal, found.worst_advantage, found.ties) == (True, 0, (0,))
