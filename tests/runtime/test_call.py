"""Every linear program of a call goes to its solver, within its time limit."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import irl_opt as irl
from irl_opt import Weight
from irl_opt.lp.registry import find_solver
from irl_opt.lp.session import Session
from irl_opt.runtime.call import announce, call_context, current_call

SHOP = irl.examples.maintenance()
MDP, FEATURES = SHOP.mdp, SHOP.features
LOG = irl.sample_log(MDP, 0.85 * np.eye(3)[SHOP.policy] + 0.05, episodes=20, steps=30)
PRICE = Weight("replace") == -1
CHEAPER = {**FEATURES, "replace": np.asarray(FEATURES["replace"]) / 2}


def recover(**options):
    return irl.recover(MDP, SHOP.policy, features=FEATURES, **options)


def fit(**options):
    side = Weight("replace") <= 2 * Weight("repair")
    return irl.fit(MDP, LOG, features=FEATURES, subject_to=side, **options)


@cache
def estimates():
    return {"free": recover(), "priced": recover(subject_to=PRICE), "fit": fit()}


def refused(error, function, *arguments, **options):
    with pytest.raises(error):
        function(*arguments, **options)


def sweep_on_threads(**options):
    with ThreadPoolExecutor(1) as threads:
        irl.sweep(MDP, SHOP.policy, features=FEATURES, points=2, executor=threads, **options)


def predict(name, **options):
    return irl.predict(estimates()[name], features=CHEAPER, draws=20, **options).questions


def improve(estimate, **options):
    return irl.improve(estimate, baseline=np.zeros(MDP.n_states, int), **options)


CALLS = {
    "solve": SHOP.problem().solve,
    "a proof of infeasibility": lambda **options: refused(
        irl.InfeasibleError, SHOP.problem().subject_to(Weight("wear") >= 2).solve, **options
    ),
    "ranges with no end": irl.Problem(MDP, SHOP.policy, features=FEATURES)
    .subject_to(irl.Optimal())
    .ranges,
    "ranges near the optimum": lambda **options: SHOP.problem().ranges(within=0.1, **options),
    "critical_l1": lambda **options: irl.critical_l1(SHOP.problem(), **options),
    "recover": recover,
    "recover, sparse": lambda **options: recover(choose="sparse", **options),
    "recover, priced": lambda **options: recover(subject_to=PRICE, **options),
    "recover, with no end": lambda **options: recover(subject_to=Weight("wear") <= -1, **options),
    "sweep": sweep_on_threads,
    "fit": fit,
    "apprentice": lambda **options: irl.apprentice(MDP, LOG, features=FEATURES, **options),
    "recover_from_simulator": lambda **options: irl.recover_from_simulator(
        MDP, SHOP.policy, samples=20, held_out=0, rollouts=4, horizon=20, **options
    ),
    "recover_from_trajectories": lambda **options: irl.recover_from_trajectories(
        MDP, LOG, features=FEATURES, max_rounds=2, **options
    ),
    "predict": lambda **options: predict("priced", **options),
    "improve": lambda **options: improve(estimates()["free"], **options),
    "improve, priced": lambda **options: improve(estimates()["priced"], **options),
    "improve after fit": lambda **options: improve(estimates()["fit"], draws=20, **options),
}


@pytest.fixture
def solves(monkeypatch):
    """The solver of each program, and the time limit that GLOP's handle is given for each."""
    estimates()
    names, limits = [], []
    backend = type(find_solver("glop").backend)
    start, load = Session.__init__, backend.load

    def started(self, program, solver, *arguments, **options):
        names.append(solver.name)
        start(self, program, solver, *arguments, **options)

    def loaded(self, program, settings):
        handle = load(self, program, settings)
        solve = handle.solve
        handle.solve = lambda time_limit: limits.append(time_limit) or solve(time_limit)
        return handle

    monkeypatch.setattr(Session, "__init__", started)
    monkeypatch.setattr(backend, "load", loaded)
    return names, limits


@pytest.mark.parametrize("name", CALLS)
def test_all_programs_obey_the_solver_and_the_time_limit(name, solves):
    names, limits = solves
    CALLS[name](solver="glop", time_limit=600)
    assert set(names) == {"glop"}
    assert None not in limits
    assert limits[0] <= 600
    assert limits == sorted(limits, reverse=True)  # One clock, which is never started again.


@pytest.mark.parametrize(
    "later",
    [
        lambda found: found.ranges(time_limit=600),
        lambda found: irl.predict(found, features=CHEAPER, draws=20, time_limit=600),
        lambda found: improve(found, time_limit=600),
    ],
    ids=["ranges", "predict", "improve"],
)
def test_a_result_keeps_its_solver_for_later_programs(later, solves):
    names, limits = solves
    found = recover(subject_to=PRICE, solver="glop")
    limits.clear()
    later(found)
    assert set(names) == {"glop"}
    assert limits
    assert None not in limits


def tick_at_each_look(monkeypatch):
    """Make a second pass whenever a deadline is read, and give the clock."""
    clock = count(1)
    monkeypatch.setattr("irl_opt.runtime.deadline.time", SimpleNamespace(monotonic=clock.__next__))
    monkeypatch.setattr("irl_opt.runtime.call.GRACE", -np.inf)
    return clock


QUEUES = irl.examples.tandem_queues(2, 4, discount="average")
QUEUE_LOG = irl.sample_log(QUEUES.mdp, 0.7 * np.eye(3)[QUEUES.policy] + 0.1, episodes=9, steps=30)


@pytest.mark.parametrize("method", [irl.fit, irl.apprentice])
def test_a_broken_off_evaluation_is_not_taken_for_a_policy_with_no_values(method, monkeypatch):
    tick_at_each_look(monkeypatch)
    for limit in range(1, 5):
        with pytest.raises(irl.SolverError, match="time limit was reached while"):
            method(QUEUES.mdp, QUEUE_LOG, features=QUEUES.features, time_limit=limit)


@pytest.mark.parametrize("share", [0.5, 0.8])
def test_partial_results_are_finished_past_the_time_limit(share, monkeypatch):
    fitted = irl.fit(QUEUES.mdp, QUEUE_LOG, features=QUEUES.features, mistakes=False)
    clock = tick_at_each_look(monkeypatch)

    def cut_short(work):
        start, whole = next(clock), work(time_limit=1e6)
        return whole, work(time_limit=share * (next(clock) - start))

    whole, part = cut_short(partial(CALLS["apprentice"], method="projection", max_rounds=12))
    assert "time limit" in part.stop_reason and 0 < part.round < whole.round
    whole, part = cut_short(partial(fitted.assess, 20))
    errors = [found.intervals["standard_error"] for found in (part, whole)]
    assert (errors[0] > 0).all() and (errors[0] != errors[1]).all()


def test_an_inner_call_inherits_and_leaves_no_trace():
    steps = []
    with call_context("glop", 5, steps.append) as outer:
        announce("fitting", 1, 3)
        with call_context("auto", 50) as inner:
            announce("round 2")
            assert (inner.solver, inner.deadline) == ("glop", outer.deadline)
        with call_context("pulp", 1) as inner:
            assert inner.solver == "pulp"
            assert inner.deadline.remaining() <= 1
    assert steps == [irl.Step("fitting", 1, 3), irl.Step("fitting: round 2", 1, 3)]
    assert (current_call().solver, current_call().deadline.end) == ("auto", None)


def test_a_progress_function_is_outside_the_call_and_its_errors_stay_its_own():
    def progress(step):
        assert current_call().solver == "auto"
        raise KeyError(step.message)

    with pytest.raises(KeyError):
        recover(solver="glop", progress=progress)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_clarabel_runs_in_a_forked_process():
    garnet = irl.examples.garnet(300)  # Large enough for Clarabel to start its threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        options = {"solver": "cvxpy", "executor": pool}
        found = irl.sweep(garnet.mdp, garnet.policy, l1=[0.5], **options)
    assert found.to_frame()["policy_optimal"].all()
