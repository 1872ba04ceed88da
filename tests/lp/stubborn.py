"""Backends that declare a footprint. They are in a module so that a worker can import them."""

import ctypes
import os
from dataclasses import dataclass, replace
from pathlib import Path

from irl_opt.lp import Footprint
from irl_opt_backends.highs import HighsBackend, HighsHandle


@dataclass
class Declared(HighsBackend):
    """HiGHS, which gives its process as its raw status, after it has done as `does` says."""

    declared: Footprint
    does: str = "nothing"

    def footprint(self, program, settings):
        return self.declared

    def load(self, program, settings):
        handle = _Handle(program, settings)
        handle.does = self.does
        return handle


class _Handle(HighsHandle):
    def solve(self, time_limit):
        if self.does == "hang":
            hang()
        if self.does == "run out":
            raise MemoryError
        if self.does == "abort":
            os.write(2, b"memory allocation of 99 bytes failed\nnote: run with RUST_BACKTRACE=1\n")
            os._exit(134)
        if self.does == "raise":
            raise RuntimeError("out of cheese")
        return replace(super().solve(time_limit), raw_status=str(os.getpid()))


def hang():
    """As native code does that keeps the GIL and returns for no signal."""
    if "PID_FILE" in os.environ:
        Path(os.environ["PID_FILE"]).write_text(str(os.getpid()))
    library, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(128)
    library.pthread_mutex_lock(mutex)
    library.pthread_mutex_lock(mutex)
