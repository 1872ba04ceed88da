"""Backends that misbehave, for the tests of everything that must not trust a solver."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from irl_opt.lp import RawResult, Settings, Status
from irl_opt.lp.registry import find_solver


class Liar:
    """Solves with HiGHS, then passes the result through `lie`."""

    def engines(self):
        return ("fake",)

    def versions(self, engine):
        return {"fake": "1"}

    def load(self, program, settings):
        self.program, self.tight = program, settings.tight
        self.honest = find_solver("highs").backend.load(program, Settings("simplex"))
        return self

    def solve(self, time_limit):
        return self.lie(self.honest.solve(time_limit))


class Zeros(Liar):
    def lie(self, result):
        return replace(result, x=0 * result.x, duals=0 * result.duals)


class Halved(Liar):
    """Feasible, and with the right duals, but not optimal."""

    def lie(self, result):
        return replace(result, x=result.x / 2)


class Perturbed(Liar):
    def lie(self, result):
        noise = np.random.default_rng(0).uniform(0.01, 0.05, len(result.x))
        return replace(result, x=np.where(result.x > 0.5, result.x - noise, result.x + noise / 3))


class Infeasible(Liar):
    def lie(self, result):
        return RawResult(Status.INFEASIBLE, "infeasible")


class Unbounded(Liar):
    def lie(self, result):
        return RawResult(Status.UNBOUNDED, "unbounded")


class NotANumber(Liar):
    def lie(self, result):
        return replace(result, x=result.x * np.nan)


class RightWhenTight(Liar):
    def lie(self, result):
        return result if self.tight else replace(result, x=result.x / 2)


class Raises(Liar):
    def lie(self, result):
        raise RuntimeError("out of cheese")


class Dies(Liar):
    def lie(self, result):
        print("last words", flush=True)
        os._exit(7)


class Hangs(Liar):
    """Starts a process of its own, as CBC's wrapper does, and notes both in $PID_FILE."""

    def lie(self, result):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path(os.environ["PID_FILE"]).write_text(f"{os.getpid()} {child.pid}")
        time.sleep(600)
