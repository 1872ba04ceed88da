"""Changes that must not matter to any method. Small cases are judged in fractions."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import irl_opt as irl
from tests.judge import World
from tests.worlds import mdp_of, seeds, worlds

CHANGES = ["offset", "fixed penalty", "huge feature", "units", "by action", "zeros"]


@dataclass(frozen=True)
class Case:
    """A plain problem, and the same one after a change."""

    world: World
    policy: np.ndarray
    features: np.ndarray
    weights: np.ndarray
    changed: World
    table: dict
    units: np.ndarray
    """How many of the changed feature's units make one of the plain feature's."""
    extra: dict = field(default_factory=dict)
    """The true weights of the features that the change adds."""

    @property
    def names(self):
        return list(self.table)[: len(self.weights)]

    @property
    def expert(self):
        added = len(self.changed.terminal) - len(self.policy)
        return mdp_of(self.changed), np.pad(self.policy, (0, added))

    @property
    def pins(self):
        return [irl.Weight(name) == weight for name, weight in self.extra.items() if weight]

    @property
    def problem(self):
        box = irl.Box({**dict(zip(self.names, 1 / self.units, strict=True)), **self.room})
        problem = irl.Problem(*self.expert, features=self.table)
        return problem.subject_to(irl.Optimal(), box, self.pins)

    @property
    def room(self):
        return {name: abs(weight) or 1.0 for name, weight in self.extra.items()}

    @property
    def rows(self):
        """The margin of each pair for each plain feature, from fractions."""
        columns = [self.world.exact_advantages(self.policy, f) for f in self.features.T]
        return -np.stack(columns, axis=-1).astype(float) / self.world.discount

    @property
    def deviations(self):
        """The pairs of the plain problem that are no copy of the expert's action."""
        p, n = self.world.p, len(self.policy)
        differs = np.abs(p - p[self.policy, np.arange(n)]).max(axis=2).T > 0
        return differs & self.world.allowed & ~self.world.terminal[:, None]

    def plain(self, weights):
        return weights[self.names].to_numpy() * self.units

    def advantage(self, weights):
        return float(self.world.exact_advantages(self.policy, self.features @ weights).max())


def with_pit(world):
    """One more state, which is never left, and one more action, which leads there."""
    m, n, _ = world.p.shape
    p = np.pad(world.p, ((0, 1), (0, 1), (0, 1)))
    p[m, :, n] = p[:, n, n] = 1
    allowed = np.pad(world.allowed, ((0, 1), (0, 1)), constant_values=True)
    return World(p, world.discount, allowed, np.append(world.terminal, False))


@st.composite
def cases(draw, changes=CHANGES):
    change, rng = draw(st.sampled_from(changes)), draw(seeds)
    world = draw(worlds(discounts=(0.5, 0.9, 0.99)))
    if change == "offset":
        world = replace(world, terminal=0 * world.terminal > 0)
    n, k = len(world.terminal), rng.integers(1, 4)
    # Sixteenths, so that an offset is added without rounding.
    features, weights = rng.integers(-16, 17, (n, k)) / 16, rng.integers(-8, 9, k) / 8
    policy = world.best_policy(features @ weights)
    if draw(st.booleans()):
        policy = (rng.random(world.allowed.shape) + world.allowed).argmax(axis=1)
    table = {f"f{i}": column for i, column in enumerate(features.T)}
    case = Case(world, policy, features, weights, world, table, np.ones(k))
    if change == "offset":
        offset = draw(st.sampled_from([-1e9, -5, 1e3, 1e6, 1e9]))
        return replace(case, table={**table, "f0": table["f0"] + offset})
    if change == "units":
        units = 10.0 ** rng.integers(-9, 10, k)
        return replace(case, table=dict(zip(table, (features * units).T, strict=True)), units=units)
    if change == "by action":
        written_out = np.repeat(table["f0"][:, None], world.allowed.shape[1], axis=1)
        return replace(case, table={**table, "f0": written_out})
    if change == "zeros":
        return replace(case, table={**table, "zero": np.zeros(n)}, extra={"zero": 0.0})
    size = 10.0 ** draw(st.integers(4, 12))
    value, weight = (1.0, -size) if change == "fixed penalty" else (size, -1.0)
    table = {name: np.append(column, 0) for name, column in table.items()}
    table["pit"] = np.eye(n + 1)[n] * value
    return replace(case, changed=with_pit(world), table=table, extra={"pit": weight})


def optimum(cost, rows, limits, bounds):
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(cost, rows, limits, bounds=bounds, options=options).fun


@given(cases(), st.sampled_from([0.0, 0.5]))
def test_solve(case, l1):
    where = np.zeros(case.changed.allowed.shape, bool)
    where[tuple(np.argwhere(case.deviations).T)] = True
    scale = dict(zip(case.names, case.units, strict=True))
    solution = case.problem.maximize(irl.Margin(where=where) - l1 * irl.L1(scale=scale)).solve()
    weights, rows = case.plain(solution.weights), case.rows
    assert solution.certificate.policy_optimal
    assert case.advantage(weights) <= 1e-6 * 2

    states, k = np.nonzero(case.deviations)[0], len(weights)
    groups = np.eye(len(case.policy))[states][:, np.unique(states)]
    margins = rows[case.deviations]
    cost = np.r_[np.full(2 * k, l1), -np.ones(groups.shape[1])]
    bounds = [(0, 1)] * (2 * k) + [(0, None)] * groups.shape[1]
    best = -optimum(cost, np.c_[-margins, margins, groups], 0 * states, bounds)
    least = [(margins[states == s] @ weights).min() for s in np.unique(states)]
    size = max(2 * len(least), 1, best + 2 * l1 * k)
    assert sum(least) - l1 * np.abs(weights).sum() == pytest.approx(best, abs=2e-6 * size)


@given(cases())
def test_ranges(case):
    found = case.problem.ranges(case.names).to_frame().to_numpy() * case.units[:, None]
    k, rows = len(case.weights), -case.rows[case.deviations]
    ends = [
        [sign * optimum(sign * unit, rows, np.zeros(len(rows)), (-1, 1)) for sign in (1, -1)]
        for unit in np.eye(k)
    ]
    assert found == pytest.approx(np.array(ends), abs=1e-5)


@given(cases(), st.sampled_from(["center", "sparse"]))
def test_recover(case, choose):
    margins = case.rows[case.deviations]
    felt, k = margins[np.abs(margins).max(axis=1) > 1e-12], len(case.weights)
    rows, bounds = np.c_[-felt, np.ones(len(felt))], [(-1, 1)] * k + [(0, 1)]
    preferred = len(felt) and -optimum(-np.eye(k + 1)[k], rows, np.zeros(len(felt)), bounds) > 1e-3
    # A catastrophe's weight is left to `recover`, which sees only its sign.
    try:
        l1 = 0 if case.pins and choose == "sparse" else "auto"
        solution = irl.recover(*case.expert, features=case.table, l1=l1, choose=choose)
    except irl.InfeasibleError:
        assert not preferred
        return
    weights = case.plain(solution.weights)
    assert case.advantage(weights) <= 1e-6 * max(np.abs(weights).max(), 1)
    if preferred:
        assert (solution.certificate.ties, solution.choose) == ((), choose)
        assert (felt @ weights > 0).all()


@given(cases(["offset", "units", "by action", "zeros"]))
def test_the_centre_is_the_same(case):
    try:
        plain = irl.recover(*case.expert, features=case.features, choose="center")
    except irl.InfeasibleError:
        return
    backwards = dict(reversed(case.table.items()))
    changed = irl.recover(*case.expert, features=backwards, choose="center")
    assert case.plain(changed.weights) == pytest.approx(plain.weights.to_numpy(), 1e-5, 1e-5)


@given(cases())
def test_certify(case):
    weights = {**dict(zip(case.names, case.weights / case.units, strict=True)), **case.extra}
    parts = [weights[name] * x.reshape(len(x), -1) for name, x in case.table.items()]
    reward = np.squeeze(sum(parts))
    advantage = case.advantage(case.weights)
    for exact in (False, True):
        found = irl.certify(*case.expert, reward, exact=exact)
        assert found.worst_advantage == pytest.approx(advantage, abs=1e-9)
        if not 1e-12 < advantage < 1e-4:
            assert found.policy_optimal == (advantage <= 1e-12)


@given(cases(), st.sampled_from(["lp", "max-margin"]))
def test_apprentice(case, method):
    mdp, policy = case.expert
    n = len(case.policy)
    start = np.pad(~case.world.terminal / len(case.world.acting), (0, mdp.n_states - n))
    mdp = irl.MDP(
        mdp.transitions, mdp.discount, allowed=mdp.allowed, terminal=mdp.terminal, start=start
    )
    found = irl.apprentice(mdp, policy, features=case.table, method=method)
    assert found.converged
    for feature in case.features.T:
        expert = start[:n] @ case.world.values(case.policy, feature)
        value = start @ case.changed.values(found.policy, np.pad(feature, (0, mdp.n_states - n)))
        assert value == pytest.approx(expert, abs=2e-4 / (1 - mdp.discount))
