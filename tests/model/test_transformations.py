"""Horizons and contexts, judged by backward induction and by trying every policy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irl_opt as irl
from irl_opt.model.features import as_features
from irl_opt.model.policy import as_partial_policy, as_policy
from irl_opt.model.rewards import as_reward
from tests.judge import World
from tests.worlds import mdp_of, seeds

SOLVERS = ["cvxpy", "pulp", "glop"]


def random_world(rng, n, actions=2, discount=0.9):
    allowed = rng.random((n, actions)) < 0.8
    allowed[np.arange(n), rng.integers(actions, size=n)] = True
    terminal = (rng.random(n) < 0.25) & (np.arange(n) > 0)
    allowed[terminal] = False
    p = rng.dirichlet(np.ones(n), (actions, n)) * allowed.T[:, :, None]
    return World(p, discount, allowed, terminal)


def induction(worlds, by_state, by_action, discount, policy=None):
    """Values by step, of the best policy or of this one, and the best policy."""
    values, best = [by_state], []
    for step, world in reversed(list(enumerate(worlds))):
        q = by_state[:, None] + by_action + discount * (world.p @ values[0]).T
        q = np.where(world.allowed, q, -np.inf)
        best.insert(0, q.argmax(axis=1))
        chosen = best[0] if policy is None else policy[step]
        values.insert(0, np.where(world.terminal, by_state, q[np.arange(len(q)), chosen]))
    return np.array(values), np.array(best)


@settings(max_examples=8)
@given(seeds, st.integers(2, 4), st.integers(1, 4), st.sampled_from([0.8, 1]), st.booleans())
def test_an_unrolled_model_is_backward_induction(rng, n, horizon, discount, by_step):
    worlds = [random_world(rng, n) for _ in range(horizon if by_step else 1)]
    models = list(map(mdp_of, worlds))
    season = irl.unroll(models if by_step else models[0], horizon, discount=discount)
    worlds *= horizon // len(worlds)
    by_state, by_action = rng.normal(size=n), rng.normal(size=(n, 2))
    by_action[np.any([world.terminal for world in worlds], axis=0)] = 0
    features = {"state": by_state, "action": by_action}
    values, best = induction(worlds, by_state, by_action, discount)
    planned = irl.plan(season, as_features(season, features).reward(np.ones(2)))
    assert planned.values == pytest.approx(values.ravel())
    policy = {(t, s): best[t, s] for t in range(horizon) for s in range(n)}
    for solver in SOLVERS:
        a, b = irl.recover(season, policy, features=features, solver=solver).weights
        most, own = (
            induction(worlds, a * by_state, b * by_action, discount, x) for x in (None, best)
        )
        assert own[0] == pytest.approx(most[0], abs=1e-6)


@settings(max_examples=6)
@given(seeds, st.lists(st.integers(2, 4), min_size=1, max_size=3))
def test_each_context_is_explained_by_the_shared_reward(rng, sizes):
    worlds = {f"site {i}": random_world(rng, n) for i, n in enumerate(sizes)}
    features = {name: rng.normal(size=(len(x.terminal), 3)) for name, x in worlds.items()}
    truth = rng.normal(size=3)
    policy = {name: x.best_policy(features[name] @ truth) for name, x in worlds.items()}
    sites = irl.combine({name: mdp_of(x) for name, x in worlds.items()}, part="site")
    values = [x.values(policy[name], features[name] @ truth) for name, x in worlds.items()]
    reward = {name: x @ truth for name, x in features.items()}
    assert irl.plan(sites, reward).values == pytest.approx(np.concatenate(values))
    for solver in SOLVERS:
        weights = irl.recover(sites, policy, features=features, solver=solver).weights.to_numpy()
        for name, world in worlds.items():
            assert world.regret(policy[name], features[name] @ weights) <= 1e-6


def machine(wear=0.5, states=("new", "worn", "scrap"), actions=("run", "fix")):
    """The same model in any order of its labels."""
    moves = {
        "run": {"new": {"new": 1 - wear, "worn": wear}, "worn": {"worn": 0.75, "scrap": 0.25}},
        "fix": {"new": {"new": 1}, "worn": {"new": 1}},
    }
    matrices = {
        a: pd.DataFrame(moves[a]).T.reindex(index=states, columns=states).fillna(0) for a in actions
    }
    return irl.MDP(matrices, 0.9, terminal="scrap", start="new")


def test_the_shape_of_an_unrolled_model():
    season = irl.unroll(machine(), 2, discount=0.9)
    assert season.states[2:4] == ((0, "scrap"), (1, "new"))
    assert season.terminal.tolist() == [False, False, True] * 2 + [True] * 3
    assert season.start.tolist() == [1] + [0] * 8
    assert irl.unroll(machine(), 2).discount == 1


def test_at_the_horizon_states_pay_and_actions_do_not():
    season = irl.unroll(machine(), 1, discount=0.9)
    assert as_reward(season, [1, 2, 3]).tolist() == [1, 2, 3, 1, 2, 3]
    costs = {("new", "run"): 1, ("new", "fix"): 1, ("worn", "run"): 2, ("worn", "fix"): 4}
    expected = [[1, 1], [2, 4], [-9, -9], [0, 0], [0, 0], [-9, -9]]
    assert as_reward(season, costs | {"scrap": -9}).tolist() == expected
    assert as_reward(season, np.array(expected[:3])).tolist() == expected
    assert as_reward(season, costs | {("worn", ""): 5})[3:, 0].tolist() == [0, 5, 0]


def test_every_spelling_of_a_policy_by_step():
    season = irl.unroll(machine(), 2, discount=0.9)
    rules = {0: {"new": "run", "worn": "fix"}, 1: {"new": "run", "worn": "run"}}
    flat = {(t, s): a for t, rule in rules.items() for s, a in rule.items()}
    series = pd.Series(flat).rename_axis(["Step", "state"])
    expected = as_policy(season, [0, 1, 0, 0, 0, 0, 0, 0, 0])
    for policy in (
        rules,
        flat,
        series,
        series.swaplevel(),
        {0: [0, 1, 0], 1: [0, 0, 0]},
        {(*state, a): 1.0 for state, a in flat.items()},
        dict.fromkeys(flat.items(), 1.0),
        pd.get_dummies(series, dtype=float),
    ):
        assert (as_policy(season, policy) == expected).all()
    for always in rules[0], pd.Series(rules[0]), [0, 1, 0], np.eye(2)[[0, 1, 0]]:
        assert as_policy(season, always)[[1, 4], 1].tolist() == [1, 1]
    assert as_partial_policy(season, {"worn": "fix"}).sum() == 2
    assert as_partial_policy(season, {1: {"worn": "fix"}}).nonzero()[0].tolist() == [4]
    assert season.mask({("worn", "fix"): True}, "where").nonzero()[0].tolist() == [1, 4, 7]


def test_numbered_states_are_told_from_steps():
    season = irl.unroll(irl.MDP([np.eye(3), np.eye(3)[[1, 2, 0]]], 0.9), 3, discount=0.9)
    table = np.arange(6.0).reshape(3, 2)
    by_pair = {(s, a): table[s, a] for s in range(3) for a in range(2)}
    for reward in by_pair, dict(enumerate(dict(enumerate(row)) for row in table)):
        assert as_reward(season, reward)[:9].tolist() == table.tolist() * 3
    by_step = {(t, s): 10 * t + s for t in range(4) for s in range(3)}
    assert as_reward(season, by_step).tolist() == list(by_step.values())
    late = pd.Series([0, 0, 1, 1], pd.RangeIndex(4, name="step"))
    assert as_reward(season, late).tolist() == [0] * 6 + [1] * 6


def test_the_order_of_labels_does_not_matter():
    other = machine(0.25, ("scrap", "worn", "new"), ("fix", "run"))
    reward = {("new", "run"): 1, ("new", "fix"): 0, ("worn", "run"): 0.5, ("worn", "fix"): -1}
    for make in (
        (lambda x: irl.unroll(x, 2, discount=0.9)),
        lambda x: irl.combine(dict(enumerate(x))),
    ):
        models = make([machine(), machine(0.25)]), make([machine(), other])
        plain, mixed = (
            dict(zip(x.states, irl.plan(x, reward).values, strict=True)) for x in models
        )
        assert mixed == pytest.approx(plain)
        with pytest.raises(irl.InputError, match="one value for each of"):
            irl.plan(models[1], [1, 2, 3])  # In which order?
    both = irl.combine({"a": machine(), "b": other})
    assert as_policy(both, {"a": [0, 1, 0], "b": [0, 0, 1]})[[1, 4]].tolist() == [[0, 1], [0, 1]]


def test_transformations_nest_and_share_one_weight_for_each_state():
    models = {"dry": machine(), "wet": machine(0.9)}
    first = irl.unroll(irl.combine(models), 2, discount=0.9)
    second = irl.combine({k: irl.unroll(x, 2, discount=0.9) for k, x in models.items()})
    wear = {("new", "run", "new"): 0, ("new", "run", "worn"): -1, ("worn", "run", "worn"): 0}
    wear |= {("worn", "run", "scrap"): -8, ("new", "fix", "new"): -3, ("worn", "fix", "new"): -3}
    for reward in [3, 1, 0], {"dry": [3, 1, 0], "wet": [5, 1, 0]}, wear, {"dry": wear, "wet": wear}:
        values = dict(zip(first.states, irl.plan(first, reward).values, strict=True))
        swapped = [values[t, k, s] for k, t, s in second.states]
        assert irl.plan(second, reward).values == pytest.approx(swapped)
    assert values[1, "wet", "new"] == pytest.approx(-0.9)
    assert as_features(first, None).names == ("new", "worn", "scrap")


def test_a_feature_may_have_the_name_of_a_context():
    both = irl.combine({"rain": machine(), "sun": machine(0.1)})
    output = pd.Series({"new": 1, "worn": 0.5, "scrap": 0})
    assert as_features(both, {"rain": output, "output": output}).names == ("rain", "output")
    by_context = {"rain": {"output": output}, "sun": {"output": 2 * output}}
    for features in by_context, {"output": {"rain": output, "sun": 2 * output}}:
        assert as_features(both, features).reward(np.ones(1)).tolist() == [1, 0.5, 0, 2, 1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: irl.unroll(machine(), 0), "horizon must be a whole number"),
        (lambda: irl.unroll([machine()], 2), "one model for each step, but there are 1"),
        (lambda: irl.unroll([machine(), irl.MDP([np.eye(3)], 0.9)], 2), "only that of step 0"),
        (lambda: irl.unroll(irl.unroll(machine(), 2), 2), "two parts called 'step'"),
        (lambda: irl.combine([machine()]), "mapping of each context's name"),
        (lambda: irl.combine({1: machine(), 2: machine().with_discount(0.5)}), "discount 0.5"),
        (lambda: irl.combine(dict.fromkeys("ab", irl.MDP([[[1]]], "average"))), "Expert for each"),
        (lambda: irl.combine({1: machine()}, part="action"), "call that part otherwise"),
        (lambda: irl.plan(irl.combine({1: machine(), 2: machine()}), {1: [1, 2, 3]}), "context 2"),
        (lambda: irl.plan(irl.unroll(machine(), 2), {(3, "new"): 1}), "unknown step 3"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(irl.InputError, match=message):
        call()


def test_a_horizon_beyond_memory_is_refused_at_once():
    with pytest.raises(irl.TooLargeError, match="over 1,000,000,000,000 steps"):
        irl.unroll(machine(), 10**12)


def test_named_experts_have_their_own_duals_ties_and_conflicts():
    policy = {"new": "run", "worn": "fix"}
    north = irl.Expert(machine(), policy, name="north")
    south = irl.Expert(machine(), policy | {"worn": "run"}, name="south")
    problem = irl.Problem(machine()).maximize(irl.Margin(on=north))
    rules = [irl.Optimal(on=north), irl.Optimal(on=south), irl.Box(1)]
    solution = problem.subject_to(rules).solve()
    assert {("north", "worn"), ("south", "worn")} <= set(solution.certificate.ties)
    assert solution.duals["Optimal(on=Expert('south'))"]["worn", "fix"] < 0
    assert set(solution.duals.to_frame()["expert"].dropna()) == {"north", "south"}
    with pytest.raises(irl.InfeasibleError, match=r"(?s)expert 'north'.*expert 'south'"):
        problem.subject_to(rules, irl.Optimal(0.1, on=north)).solve()
    unnamed = [irl.Optimal(on=irl.Expert(machine(), policy)) for _ in range(2)]
    duals = irl.Problem(machine()).subject_to(unnamed).solve().duals.to_frame()
    assert not duals.duplicated(["expert", "state", "action"]).any()
    twin = irl.Optimal(on=irl.Expert(machine(), policy, name="north"))
    with pytest.raises(irl.InputError, match="expert label 'north' is used twice"):
        problem.subject_to(rules, twin).solve()
