"""Linear programs and the protocol that solvers implement. Nothing here knows of MDPs.

A backend imports this module and nothing else of irl-opt.
"""

from irl_opt.arrays import Floats, Sparse
from irl_opt.errors import InputError, SolverError
from irl_opt.lp.backend import Backend, Handle, Settings, WarmHandle
from irl_opt.lp.program import Block, LinearProgram
from irl_opt.lp.result import RawResult, Status

__all__ = [
    "Backend",
    "Block",
    "Floats",
    "Handle",
    "InputError",
    "LinearProgram",
    "RawResult",
    "Settings",
    "SolverError",
    "Sparse",
    "Status",
    "WarmHandle",
]
