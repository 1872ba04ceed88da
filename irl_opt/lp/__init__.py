"""Linear programs and the protocol that solvers implement. Nothing here knows of MDPs.

A backend imports this module and nothing else of irl-opt.
"""

from irl_opt.errors import InputError, SolverError
from irl_opt.lp.adapting import diagnose, split_rows
from irl_opt.lp.backend import Backend, Handle, Settings, WarmHandle
from irl_opt.lp.capture import native_output
from irl_opt.lp.embedding import (
    UNSOLVED,
    Embedded,
    EmbeddedScalars,
    HostBackend,
    free_prefix,
    unshareable,
)
from irl_opt.lp.footprint import Footprint, factorising
from irl_opt.lp.program import Block, LinearProgram
from irl_opt.lp.result import RawResult, Status
from irl_opt.numerics.arrays import Floats, Ints, Sparse
from irl_opt.numerics.fill import factor_size, hubs
from irl_opt.runtime.call import current_call as current_series
from irl_opt.runtime.deadline import Deadline
from irl_opt.runtime.memory import require_memory

__all__ = [
    "UNSOLVED",
    "Backend",
    "Block",
    "Deadline",
    "Embedded",
    "EmbeddedScalars",
    "Floats",
    "Footprint",
    "Handle",
    "HostBackend",
    "InputError",
    "Ints",
    "LinearProgram",
    "RawResult",
    "Settings",
    "SolverError",
    "Sparse",
    "Status",
    "WarmHandle",
    "current_series",
    "diagnose",
    "factor_size",
    "factorising",
    "free_prefix",
    "hubs",
    "native_output",
    "require_memory",
    "split_rows",
    "unshareable",
]
