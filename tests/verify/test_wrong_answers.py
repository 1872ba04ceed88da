"""Inputs on which a check with one tolerance passes a wrong answer, each with the right one."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pulp
import pytest

import irl_opt as irl
from irl_opt import L1, Box, Margin, Optimal, Weight
from irl_opt.lp.duality import lower_bound
from irl_opt.lp.known_programs import FREE, INF, small
from tests.judge import World
from tests.worlds import SOLVERS, answers, mdp_of, paper_lp

GRID = irl.examples.gridworld()


def deterministic(successors, discount, **keywords):
    """From the next state by state and action."""
    return irl.MDP(list(np.eye(len(successors))[np.transpose(successors)]), discount, **keywords)


def random_world(rng, n, discount):
    p = (
        rng.random((3, n, n)) * (rng.random((3, n, n)) < 0.15)
        + np.eye(n)[rng.integers(n, size=(3, n))]
    )
    return World(
        p / p.sum(axis=2, keepdims=True), discount, np.ones((n, 3), bool), np.zeros(n, bool)
    )


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("pit", [-1e3, -1e7, -1e9, -1e12])
def test_a_pit_hides_no_advantage(pit, offset):
    mdp, reward = deterministic([[0, 1, 2], [1, 1, 1], [2, 2, 2]], 0.9), np.array([-1, 0, pit])
    found = irl.certify(mdp, [0, 0, 0], reward + offset)
    assert not found.policy_optimal
    assert found.worst_advantage == pytest.approx(9)
    assert irl.certify(mdp, [1, 0, 0], reward + offset).ties == ()
    assert irl.plan(mdp, reward + offset).policy[0] == 1


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("prize", [1e3, 1e7, 1e12])
def test_a_prize_that_both_roads_lead_to_hides_no_advantage(prize, exact):
    mdp = deterministic([[1, 2], [3, 3], [3, 3], [3, 3]], 0.9, terminal=[3])
    verdicts = [irl.certify(mdp, [a, 0, 0, 0], [0, -5, -1, prize], exact=exact) for a in (0, 1)]
    assert [found.policy_optimal for found in verdicts] == [False, True]
    assert verdicts[1].ties == ()


@pytest.mark.parametrize("terminal", [None, [2]])
def test_a_level_that_only_some_states_share_hides_no_advantage(terminal):
    mdp = deterministic([range(5), *([s] * 5 for s in range(1, 5))], 0.9, terminal=terminal)
    assert not irl.certify(mdp, [0] * 5, [1e9 - 1, 1e9, -1e3, -1e3, -1e3]).policy_optimal


def test_plan_among_more_pits_than_places():
    mdp = deterministic([range(7), *([s] * 7 for s in range(1, 7))], 0.9)
    assert irl.plan(mdp, [-1, 1e-3, 2e-3, *[-1e14] * 4]).policy[0] == 2


@pytest.mark.parametrize("size", [1e3, 1e8, 1e12])
def test_an_avoided_pit_in_a_constrained_plan(size):
    # Switching once earns 9, and a quarter of a switch is allowed. The third action is fatal.
    mdp = deterministic([[0, 1, 2], [1, 0, 2], [2, 2, 2]], 0.9, start=0)
    x, switching = irl.Occupancy(mdp), np.tile([0, 1, 0], (3, 1))
    budgeted = irl.Problem().subject_to(x.of(switching) <= 0.25)
    for solution in answers(budgeted.maximize(x.of([1, 2, -size])).solve):
        assert solution.objective == pytest.approx(12.25)


def muddy_grid():
    """Three rows of five cells. The expert walks round the mud to the goal, and past a pit."""
    rows, columns = np.divmod(np.arange(15), 5)
    moves = [(0, 1), (0, -1), (1, 0), (-1, 0)]
    successors = [5 * (rows + r).clip(0, 2) + (columns + c).clip(0, 4) for r, c in moves]
    mdp = deterministic(np.transpose(successors), 0.95, terminal=[4, 12])
    cell = np.eye(15)
    features = {"step": 1 - cell[4] - cell[12], "mud": cell[2], "pit": cell[12]}
    policy = irl.plan(mdp, -features["step"] - 3 * cell[2] - 1e3 * cell[12]).policy
    return mdp, policy, features


def mud_problem(size, written_as):
    mdp, policy, features = muddy_grid()
    pins = [Weight("step") == -1]
    if written_as == "part of a feature":
        features["step"] = features["step"] + size * features.pop("pit")
    elif written_as == "a large feature":
        features["pit"] = size * features["pit"]
        pins.append(Weight("pit") == -1)
    elif written_as == "a free weight":
        pins.append(Box(size))
    else:
        pins.append(Weight("pit") == -size if written_as == "fixed" else Weight("pit") <= -size)
    return irl.Problem(mdp, policy, features=features).subject_to(Optimal(), pins)


WAYS = ["fixed", "bounded", "a free weight", "a large feature", "part of a feature"]


@pytest.mark.parametrize("written_as", WAYS)
@pytest.mark.parametrize("size", [1e8, 1e12])
def test_an_avoided_pit_changes_no_range(size, written_as):
    expected = mud_problem(1e3, "fixed").ranges("mud").to_frame()["high"].item()
    assert expected < -1
    problem = mud_problem(size, written_as)
    assert problem.ranges("mud").to_frame()["high"].item() == pytest.approx(expected)
    for solution in answers(problem.maximize(Weight("mud")).solve):
        assert solution.objective == pytest.approx(expected)


@pytest.mark.parametrize("size", [1e8, 1e12])
def test_a_fixed_weight_does_not_loosen_the_objective(size):
    expected = mud_problem(1e3, "fixed").minimize(L1()).solve().weights["mud"]
    for solution in answers(mud_problem(size, "fixed").minimize(L1()).solve):
        assert solution.weights["mud"] == pytest.approx(expected, abs=1e-6 + 1e-14 * size)


def test_near_the_optimum_beside_a_fixed_weight():
    near, far = (mud_problem(size, "fixed").minimize(L1()) for size in (1e3, 1e10))
    ends = [problem.ranges("mud", within=0.1).to_frame().to_numpy() for problem in (near, far)]
    assert ends[1] == pytest.approx(ends[0], abs=1e-4)


def test_a_fixed_weight_hides_no_change_of_a_host():
    host = pulp.LpProblem("host", pulp.LpMinimize)
    embedding = mud_problem(1e8, "fixed").subject_to(Weight("mud") >= -9).minimize(L1()).embed(host)
    host.setObjective(embedding.objective)
    host.solve(pulp.HiGHS(msg=False))
    assert embedding.solution().weights["mud"] > -9
    host.setObjective(embedding.objective + 5 * embedding.weights["mud"])
    with pytest.raises(irl.InputError, match="solve it again"):
        embedding.solution()


@pytest.mark.parametrize("written_as", ["fixed", "part of a feature"])
def test_an_avoided_pit_changes_no_recovered_policy(written_as):
    def ties(size):
        problem = mud_problem(size, written_as)
        mdp, policy, features = problem.mdp, problem.expert.policy, problem.expert.features
        pins = problem.constraints[1:]
        found = irl.recover(mdp, policy, features=features, subject_to=pins, r_max=size)
        assert irl.certify(mdp, policy, found.reward, exact=True).worst_advantage < 1e-9
        assert found.weights["mud"] < -1
        return found.certificate.ties

    assert ties(1e8) == ties(1e3)


@pytest.mark.parametrize("offset", [1e6, 1.7e9])
def test_a_timestamp_among_the_features(offset):
    rng = np.random.default_rng(1)
    world, features = random_world(rng, 30, 0.95), rng.integers(0, 1024, (30, 4)) / 1024
    mdp, policy = mdp_of(world), world.best_policy(features @ [1, -0.5, 0.3, 0.8])
    shifted = features + np.array([offset, 0, 0, 0])

    def problem(features):
        return irl.Problem(mdp, policy, features=features).subject_to(Optimal(), Weight(1) == -1)

    ranges = [problem(f).ranges().to_frame().to_numpy() for f in (features, shifted)]
    assert ranges[1] == pytest.approx(ranges[0])
    with pytest.raises(irl.InfeasibleError):
        problem(shifted).subject_to(Weight(0) <= 0.9 * ranges[0][0, 0]).solve()
    plain, moved = (irl.recover(mdp, policy, features=f).weights for f in (features, shifted))
    assert moved.tolist() == pytest.approx(plain.tolist())


def crash(chance, later):
    """The second action risks a crash, at once or one step later."""
    p = np.zeros((2, 5, 5))
    p[0, 0, 1] = p[1, 0, 2] = p[:, 1, 3] = p[:, 2, 3] = p[:, 3, 3] = p[:, 4, 4] = 1
    if later:
        p[:, 2, 3:] = 1 - chance, chance
    else:
        p[1, 0, [1, 2, 4]] = 1 - chance, 0, chance
    states = ["start", "left", "right", "home", "crash"]
    return irl.MDP(list(p), 0.9, states=states, terminal={"home", "crash"})


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize("chance", [1e-3, 1e-7, 1e-9])
def test_a_rare_crash_is_the_worse_state(chance, solver):
    mdp = crash(chance, later=False)
    found = irl.recover(mdp, [0] * 5, solver=solver)
    assert irl.certify(mdp, [0] * 5, found.reward, exact=True).proved
    assert found.certificate.ties == ()
    assert found.weights["crash"] < irl.plan(mdp, found.reward).values[1]
    assert not irl.certify(mdp, [1] * 5, [0, 0, 0, 0, -1]).policy_optimal


@pytest.mark.parametrize("later", [False, True])
def test_a_rare_crash_beside_a_cost_for_each_step(later):
    mdp, features = crash(1e-7, later), {"step": [1, 1, 1, 0, 0], "crash": [0, 0, 0, 0, 1]}
    problem = irl.Problem(mdp, [0] * 5, features=features)
    problem = problem.subject_to(Optimal(), Box(10), Weight("step") == -1)
    for solution in answers(problem.maximize(Weight("crash")).solve):
        assert solution.objective == pytest.approx(0 if later else -1, abs=1e-2)
    found = irl.recover(mdp, [0] * 5, features=features)
    assert irl.certify(mdp, [0] * 5, found.reward, exact=True).proved


@pytest.mark.parametrize("method", ["lp", "max-margin", "projection"])
def test_an_apprentice_avoids_a_rare_crash(method):
    features = {"crash": [0, 0, 0, 0, 1]}
    found = irl.apprentice(crash(1e-7, later=False), [0] * 5, features=features, method=method)
    assert found.policy[0, 1] < 1e-3


@pytest.mark.parametrize("choose", ["sparse", "center"])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_rare_crash_outweighs_the_cost_of_care(pinned, choose):
    features = {"care": np.outer([1, 0, 0, 0, 0], [1, 0]), "crash": [0, 0, 0, 0, 1]}
    mdp, known = crash(1e-7, later=False), Weight("care") == -1 if pinned else Weight("care") <= 0
    options = {"subject_to": known, "r_max": 1e8 if pinned else 1, "choose": choose}
    found = irl.recover(mdp, [0] * 5, features=features, **options)
    assert irl.certify(mdp, [0] * 5, found.reward, exact=True).proved


def test_a_fixed_pit_changes_no_sweep():
    def critical(size):
        problem = mud_problem(size, "fixed")
        options = {"subject_to": problem.constraints[1:], "r_max": size, "points": 2}
        expert = problem.expert
        return irl.sweep(expert.mdp, expert.policy, features=expert.features, **options).critical_l1

    assert critical(1e10) == pytest.approx(critical(1e3))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_recover_at_a_discount_of_six_nines(seed):
    rng = np.random.default_rng(seed)
    mdp, policy = mdp_of(random_world(rng, 51, 0.999999)), rng.integers(3, size=51)
    found = irl.recover(mdp, policy)
    assert not found.certificate.trivial
    assert irl.certify(mdp, policy, found.reward, exact=True).worst_advantage <= 1e-6


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_huge_duals_prove_nothing(form):
    problem = paper_lp(deterministic([[2, 0], [1, 0], [1, 0]], 0.99999), [0, 0, 1], 0)
    assert problem.solve(form=form).objective == pytest.approx(1.000005, abs=3e-6)
    with suppress(irl.SolverError):
        assert problem.solve("piqp", form=form).objective == pytest.approx(1.000005, abs=3e-6)


def test_a_stray_dual_is_not_guessed_at():
    # Far along y the cost falls to −1000, and these duals miss that by only 1e-9.
    program = small([1, -1e-9], [(0, 1), FREE], (-INF, [0, 1], 1e12))
    assert lower_bound(program, np.zeros(2), np.zeros(1), 0.0) == pytest.approx(-1000)
    endless = replace(program, row_upper=np.array([INF]))
    assert lower_bound(endless, np.zeros(2), np.zeros(1), 0.0) == -INF


def test_slightly_wrong_duals_are_corrected():
    program = small([1, 1], [FREE] * 2, (1, [2, -1], INF), (1, [-1, 2], INF))
    bound = lower_bound(program, np.ones(2), np.array([1 + 1e-8, 1 - 3e-8]), 2 - 1e-7)
    assert 2 - 1e-10 < bound <= 2


@pytest.mark.parametrize("where", [None, np.ones((25, 4), bool)])
def test_rows_that_the_compiler_never_saw_are_checked(monkeypatch, where):
    whole = irl.Expert.deviations.func
    fewer = cached_property(lambda e: whole(e).keep(np.arange(len(whole(e).pairs)) % 3 == 0))
    fewer.__set_name__(irl.Expert, "deviations")
    monkeypatch.setattr(irl.Expert, "deviations", fewer)
    problem = irl.Problem(GRID.mdp, GRID.policy).maximize(Margin())
    with pytest.raises(irl.SolverError, match="has the margin -"):
        problem.subject_to(Optimal(where=where), Box(1)).solve("highs")
    with pytest.raises(irl.SolverError, match="has the margin -"):
        irl.recover(GRID.mdp, GRID.policy, solver="highs")
