"""Time limits and memory, whatever the engine does about them."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.lp import Footprint, Settings, Status
from irl_opt.lp.known_programs import SENSES, planted
from irl_opt.lp.registry import find_solver
from irl_opt.lp.session import CrashError, Session
from irl_opt.numerics.arrays import csr
from irl_opt.runtime.call import call_context
from irl_opt_backends.cvxpy_options import CLOCKS
from tests.lp.stubborn import Declared

KNOWN = planted(200)
SLOW = Footprint(overrun=60)
HERE = str(os.getpid())


@pytest.fixture(autouse=True)
def no_program_is_small(monkeypatch):
    monkeypatch.setattr("irl_opt.lp.session.FEW_NONZEROS", 0)


def within(seconds, session):
    with call_context(time_limit=seconds):
        return session.solve()


def session(footprint, does="nothing", **options):
    return Session(KNOWN.program, find_solver(Declared(footprint, does)), options)


def test_only_a_solve_that_may_overrun_leaves_the_process():
    assert within(60, session(Footprint(overrun=0.5))).raw_status == HERE
    assert session(SLOW).solve().raw_status == HERE
    assert session(replace(SLOW, takes_ctrl_c=True)).solve().raw_status != HERE
    first, second = (within(60, session(SLOW)) for _ in range(2))
    assert first.raw_status == second.raw_status != HERE  # A loop starts only one worker.
    assert KNOWN.program.cost @ second.x == pytest.approx(KNOWN.answer)


def test_a_worker_follows_changes_and_passes_on_a_bad_option():
    changing, cost = session(SLOW), KNOWN.program.cost
    within(60, changing)
    changing.set_cost(-cost)
    changing.add_rows(csr(cost[None]), np.array([-np.inf]), np.array([KNOWN.answer + 1]))
    assert cost @ within(60, changing).x == pytest.approx(KNOWN.answer + 1)
    del changing
    with pytest.raises(irl.InputError, match="colour"):
        within(60, session(SLOW, colour="red"))


def test_a_backend_that_no_worker_can_import_runs_here():
    class Local(Declared):
        pass

    solver = find_solver(Local(SLOW))
    assert within(60, Session(KNOWN.program, solver)).raw_status == HERE


@pytest.mark.skipif(sys.platform != "linux", reason="it hangs in a POSIX mutex")
def test_an_engine_with_no_clock_is_stopped():
    within(60, session(SLOW))  # So that the limit is not spent on imports.
    assert within(0.2, session(SLOW, "hang")).status is Status.TIME_LIMIT


def test_running_out_of_memory_is_a_refusal_and_no_abort(monkeypatch):
    monkeypatch.setattr("irl_opt.runtime.memory.available_memory", lambda: 2e9)
    with pytest.raises(irl.TooLargeError, match=r"about 3\.0 GB .* 2\.0 GB more.*features"):
        session(Footprint(memory=3e9)).solve()
    for footprint, does in ((Footprint(), "run out"), (Footprint(memory=1e9), "abort")):
        with pytest.raises(irl.TooLargeError, match="ran out of memory"):
            session(footprint, does).solve()
    with pytest.raises(CrashError, match="out of cheese"):
        session(Footprint(memory=1e9), "raise").solve()


def test_real_engines_say_when_they_may_overrun():
    small, large = planted(200).program, irl.examples.garnet(4000).problem().compile("sparse")
    for solver in map(find_solver, ("piqp", "cvxpy", "cvxpy:piqp", "cvxpy:scs")):
        little, much = (
            solver.backend.footprint(p, Settings(solver.engine)) for p in (small, large)
        )
        assert little.overrun < 1 < much.overrun
        assert little.memory < 5e6 and 50e6 < much.memory < 500e6


@pytest.mark.parametrize("name", ["highs", "glop", "pulp", "piqp", "cvxpy", "cvxpy:scs"])
@pytest.mark.parametrize("seconds", [9e8, 1e10, 1e300])
def test_a_huge_time_limit(name, seconds):
    result = within(seconds, Session(SENSES, find_solver(name)))
    assert result.x == pytest.approx([1, 2, 3], abs=1e-6)


@pytest.mark.parametrize("name", ["highs", "pulp", "cvxpy:highs"])
def test_threads_after_another_highs_solve(name):
    for options in ({}, {"threads": 1}, {"threads": 3}, {}):
        result = Session(KNOWN.program, find_solver(name), options).solve()
        assert KNOWN.program.cost @ result.x == pytest.approx(KNOWN.answer)


def test_commercial_engines_get_the_limit_beside_their_options():
    assert CLOCKS["gurobi"]({}, 2.0) == {"TimeLimit": 2.0}
    given = {"cplex_params": {"threads": 1}}
    assert CLOCKS["cplex"](given, 2.0) == {"cplex_params": {"threads": 1, "timelimit": 2.0}}
    assert CLOCKS["mosek"]({}, 2.0) == {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": 2.0}}


def test_an_engine_that_pulp_has_and_we_do_not_offer():
    with pytest.raises(irl.InputError, match=r"cannot run 'gurobi' through pulp.*'cvxpy:gurobi'"):
        find_solver("pulp:gurobi")


@pytest.mark.parametrize("tight", [False, True])
def test_cbc_on_an_unbounded_program_whose_rows_are_empty(tight):
    if "cbc" not in find_solver("pulp").backend.engines():
        pytest.skip("CBC is not installed")
    empty = replace(SENSES, matrix=csr((3, 3)), row_lower=np.zeros(3), row_upper=np.ones(3))
    result = Session(empty, find_solver("pulp:cbc"), tight=tight).solve()
    assert result.status is Status.UNBOUNDED
