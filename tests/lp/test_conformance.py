"""The suite must fail a backend that is wrong."""

import os
import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from irl_opt.lp import Deadline, RawResult, Status, conformance, diagnose
from irl_opt.lp.known_programs import KNOWN, SENSES
from irl_opt_backends.highs import HighsBackend, HighsHandle


class Spoiled(HighsBackend):
    """HiGHS, with `spoil` applied to each of its results."""

    def __init__(self, spoil):
        self.spoil = spoil

    def load(self, program, settings):
        handle = super().load(program, settings)

        def solve(time_limit):
            result = handle.solve(time_limit)
            return self.spoil(result, program) or result

        return SimpleNamespace(solve=solve)


def optima(change):
    return lambda result, _: result.x is not None and replace(result, **change(result))


def calls(true, said):
    def spoil(result, program):
        x, duals = np.zeros(program.n_columns), np.zeros(program.n_rows)
        return result.status is true and RawResult(said, "so I say", x, duals)

    return spoil


FAULTS = {
    "flipped duals": (optima(lambda r: {"duals": -r.duals}), "duals of each sense", "duals do not"),
    "zero duals": (optima(lambda r: {"duals": 0 * r.duals}), "sparse", "duals do not"),
    "no duals": (optima(lambda r: {"duals": None}), "sparse", "one dual per row"),
    "five digits": (optima(lambda r: {"x": r.x.round(5)}), "seven digits", "breaks a row"),
    "nan": (optima(lambda r: {"x": r.x * np.nan}), "sparse", "breaks a row"),
    "optimal when infeasible": (
        calls(Status.INFEASIBLE, Status.OPTIMAL),
        "infeasible",
        "says optimal",
    ),
    "infeasible when unbounded": (
        calls(Status.UNBOUNDED, Status.INFEASIBLE),
        "unbounded",
        "says infeasible",
    ),
    "optimal when late": (calls(Status.TIME_LIMIT, Status.OPTIMAL), "time limit", "breaks a row"),
    "native banner": (lambda *_: os.write(1, b"Hello") and None, "no rows", "printed 'Hello'"),
    "print": (lambda *_: print("Hello"), "no rows", "printed 'Hello"),
    "warning": (lambda *_: warnings.warn("Hm", stacklevel=1), "no rows", "warned"),
    "crash": (lambda *_: 1 / 0, "no rows", "ZeroDivisionError"),
    "writes": (lambda _, program: program.cost.fill(0), "program left alone", "changed"),
}


def test_an_unspoiled_backend_passes():
    assert conformance.failures(Spoiled(lambda *_: None)) == {}


@pytest.mark.parametrize(("spoil", "case", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found(spoil, case, words):
    assert words in conformance.failures(Spoiled(spoil))[case]


def test_an_ignored_option_is_found():
    class Deaf(HighsBackend):
        def load(self, program, settings):
            return super().load(program, replace(settings, options={}))

    assert list(conformance.failures(Deaf())) == ["unknown option"]


def test_a_stale_handle_is_found():
    class Stale(HighsBackend):
        def load(self, program, settings):
            handle = HighsHandle(program, settings)
            handle.add_rows = lambda *_: None
            return handle

    assert list(conformance.failures(Stale())) == ["new cost and rows"]


def test_the_command(capsys, monkeypatch):
    assert conformance.main(["highs"]) == 0
    assert conformance.main(["nothing"]) == conformance.main([]) == 2
    assert "unknown solver 'nothing'" in capsys.readouterr().err
    monkeypatch.setitem(conformance.CASES, "impossible", lambda solver: 1 / 0)
    assert conformance.main(["highs"]) == 1
    assert "highs:simplex fails 'impossible'" in capsys.readouterr().out


@pytest.mark.parametrize("claim", [Status.INFEASIBLE, Status.UNBOUNDED])
@pytest.mark.parametrize(
    ("program", "status"),
    [
        (SENSES, Status.FAILED),
        (KNOWN["unbounded"].program, Status.UNBOUNDED),
        (KNOWN["infeasible with a ray"].program, Status.INFEASIBLE),
    ],
)
def test_diagnose_believes_no_claim(program, status, claim):
    def run(variant, limit):
        return HighsHandle(variant, conformance.Settings("simplex")).solve(limit)

    said = RawResult(claim, "so I say")
    assert diagnose(program, said, run, Deadline()).status is status
    assert diagnose(program, said, run, Deadline(0.0)).status is Status.TIME_LIMIT
