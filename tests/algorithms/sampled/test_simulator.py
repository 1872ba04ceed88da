import json

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from tests.judge import World
from tests.simulators import Line, powers, random_world, rightwards, to_the_middle
from tests.worlds import FORMS, SOLVERS, mdp_of, switch


def recovered(simulator=None, policy=to_the_middle, **keywords):
    defaults = {"features": powers, "discount": 0.8, "samples": 60, "held_out": 60}
    defaults["planner"] = False  # These tests are of the LP. test_behaviour.py has the loop's.
    return irl.recover_from_simulator(simulator or Line(0.02), policy, **defaults | keywords)


@pytest.mark.parametrize("solver", SOLVERS)
def test_margins_of_plus_and_minus_one_are_worth_minus_one(solver):
    term = irl.SoftMargin(on=irl.Samples([[1.0], [-1.0]], [0, 1]))
    problem = irl.Problem(features=["w"]).maximize(term).subject_to(irl.Weight("w") == 1)
    assert problem.solve(solver).objective == pytest.approx(-1)


@pytest.mark.parametrize("form", FORMS)
def test_the_soft_margin_serves_where_no_reward_makes_the_policy_optimal(form):
    at = np.arange(8)
    moves = np.eye(8)[[np.maximum(at - 1, 0), np.minimum(at + 1, 7)]]
    corridor = World(moves, 0.8, np.ones((8, 2), bool), np.zeros(8, bool))
    mdp, policy, features = mdp_of(corridor), np.minimum(at, 1), at[:, None] / 7
    with pytest.raises(irl.InfeasibleError):
        irl.recover(mdp, policy, features=features)
    problem = irl.Problem(mdp, policy, features=features).maximize(irl.SoftMargin())
    solution = problem.subject_to(irl.Box(1)).solve(form=form)
    margins = np.concatenate(list(corridor.margin_rows(policy).values())) @ at / 7
    assert solution.weights.tolist() == [1]
    assert solution.objective == pytest.approx(margins[1:].sum() + 2 * margins[0])
    assert solution.certificate.policy_optimal is False


def test_an_mdp_as_a_simulator_gives_the_exact_soft_margins_answer():
    world = random_world(3)
    mdp, policy = mdp_of(world), world.best_policy(np.array([0, 1, 0, -1, 0, 0.0]))
    exact = irl.Problem(mdp, policy).maximize(irl.SoftMargin()).subject_to(irl.Box(1)).solve()
    result = irl.recover_from_simulator(
        mdp, policy, samples=world.acting, rollouts=2000, held_out=0, planner=False
    )
    least = np.array([(x @ result.weights).min() for x in world.margin_rows(policy).values()])
    assert np.minimum(least, 2 * least).sum() == pytest.approx(exact.objective, rel=0.03)
    assert result.agreement is None


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_backend_finds_the_peak_in_the_middle(solver):
    result = recovered(solver=solver)
    x = np.linspace(0, 1, 101)
    assert x[result.reward_at(x).argmax()] == pytest.approx(0.5, abs=0.05)
    assert result.solver.startswith((solver, "ortools"))
    assert result.problem.solve().objective == pytest.approx(result.objective)
    assert result.solution.certificate.policy_optimal is None


def test_units_do_not_change_the_reward_and_the_seed_fixes_it():
    units, x = np.array([1e7, 1e-6]), np.linspace(0, 1, 9)
    plain, scaled = recovered(), recovered(features=lambda s: powers(s) * units)
    assert scaled.reward_at(x) == pytest.approx(plain.reward_at(x), abs=1e-6)
    assert recovered().weights.equals(plain.weights)
    assert not recovered(seed=1).weights.equals(plain.weights)
    assert recovered(r_max=3, scale=0.5).weights.abs().max() == pytest.approx(6)


def test_agreement_is_measured_on_the_held_out_states():
    def policy(states):
        return (states < 0.8).astype(int)

    result = recovered(
        Line(),
        policy,
        features=lambda s: s[:, None],
        samples=[0.11, 0.32],
        held_out=[0.13, 0.24, 0.35, 0.86],
    )
    agreement = result.agreement
    assert (agreement.share, agreement.tied, agreement.draws) == (0.75, 0, 4)
    assert agreement.standard_error == pytest.approx(np.sqrt(5 / 8 * 3 / 8 / 8))
    assert agreement.interval[0] < 0.3 < 0.9 < agreement.interval[1]


def test_drawn_states_leave_a_fixed_start_and_are_never_terminal():
    line = Line(goal=0.55)
    line.start = lambda n, rng: np.zeros(n)
    states = recovered(line, rightwards, samples=300).margins.states
    assert set(states.round(6)) == {0, 0.1, 0.2, 0.3, 0.4, 0.5}


@pytest.mark.parametrize("solver", ["highs", "glop"])
def test_a_weight_that_no_margin_feels_is_zero_and_named(solver):
    def features(states):
        return pd.DataFrame({"x": states, "constant": 1e6, "never": 0.0})

    result = recovered(policy=rightwards, features=features, solver=solver)
    assert result.weights.to_dict() == pytest.approx({"x": 1, "constant": 0, "never": 0})
    assert result.undetermined == ("constant", "never")


def test_zero_is_never_returned_as_a_finding():
    with pytest.raises(irl.InfeasibleError, match="zero reward"):
        irl.recover_from_simulator(switch(), [0, 0], samples=[0, 1])
    with pytest.raises(irl.InfeasibleError, match="every reward explains"):
        recovered(features=lambda s: np.ones((len(s), 1)))


def test_side_constraints_hold_even_at_a_loss():
    result = recovered(policy=rightwards, subject_to=irl.Weights() <= -0.5)
    assert result.weights.max() <= -0.5 + 1e-6
    assert result.solution.objective < 0
    assert result.agreement.share == 0


def test_a_time_limit_stops_the_rollouts():
    with pytest.raises(irl.SolverError, match="time limit"):
        recovered(time_limit=1e-9)


def test_outputs_claim_no_more_than_was_measured(tmp_path):
    result = recovered(features=lambda s: pd.DataFrame(powers(s), columns=["<b>$x^$", "y"]))
    for name in ("r.json", "r.html", "r.csv"):
        result.save(tmp_path / name)
    assert json.loads((tmp_path / "r.json").read_text())["agreement"]["draws"] == 60
    page = (tmp_path / "r.html").read_text()
    assert "nothing certifies" in page
    assert "&lt;b&gt;$x^$" in page
    assert pd.read_csv(tmp_path / "r.csv")["weight"].tolist() == pytest.approx(list(result.weights))


@pytest.mark.parametrize("name", ["policy", "features"])
def test_a_function_of_one_state_is_told_of_the_batch(name):
    with pytest.raises(ValueError, match="states at once"):
        recovered(**{name: lambda state: 1 if state < 0.5 else 0})


def broken(**methods):
    line = Line()
    vars(line).update(methods)
    return {"simulator": line}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (broken(step=lambda s, a, rng: (s[:, None], s > 2)), r"step returned next states of shape"),
        (broken(step=lambda s, a, rng: (s, False)), r"done of shape \(\)"),
        (broken(step=lambda s, a, rng: (s, s)), "not true or false"),
        (broken(step=lambda s, a, rng: s), "the pair"),
        (broken(step=lambda s, a, rng: (np.where(a, np.nan, s), s > 2)), "NaN.*the action 1"),
        (broken(start=lambda n, rng: np.zeros(7)), r"start\(2, rng\) returned the shape"),
        (broken(start=lambda n, rng: np.full(n, np.nan)), "start holds NaN"),
        ({"simulator": Line}, r"pass an instance, Line\(\)"),
        ({"simulator": "car"}, "has no n_actions"),
        ({"features": lambda s: s}, r"feature function returned the shape \(2,\)"),
        ({"features": lambda s: powers(s).T}, "feature function returned the shape"),
        ({"features": lambda s: np.c_[s, np.where(s < 0.1, np.nan, s)]}, "feature 1 is NaN in"),
        ({"features": None}, "features are a function"),
        ({"policy": lambda s: 1}, r"policy returned the shape \(\)"),
        ({"policy": lambda s: s * 0 - 1}, "policy returned -1"),
        ({"policy": lambda s: np.ones((len(s), 2))}, "sum to 1"),
        ({"policy": [0, 1]}, "function of states"),
        ({"samples": 0}, "samples must be"),
        ({"samples": []}, "samples is empty"),
        ({"samples": np.zeros((3, 2))}, r"shape \(3, 2\)"),
        ({"samples": 10**9}, "past the limit"),
        ({"discount": None}, "give discount="),
        ({"discount": 1}, "strictly between"),
        ({"discount": 0.999999}, "horizon="),
        ({"rollouts": 0}, "rollouts must be"),
        ({"planner": "grid"}, "a planner is a function"),
        ({"max_rounds": 0}, "max_rounds"),
        ({"scale": 0}, "scale must be above 0"),
        ({"subject_to": irl.Weight("z") >= 0}, "unknown weight 'z'"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(irl.InputError, match=message):
        recovered(**keywords)
