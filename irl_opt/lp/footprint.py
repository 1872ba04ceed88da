"""Estimates of a solve's memory, and of how far it may run past its time limit."""

from dataclasses import dataclass

from irl_opt.lp.program import LinearProgram
from irl_opt.numerics.fill import FactorSize, dense_factor_size, factor_size

TOLERATED_OVERRUN = 1.0
"""Seconds. Starting a worker takes about as long."""
COPIES = 3
"""How many copies of the matrix an engine keeps beside the factor."""
SECONDS_PER_NONZERO = 5e-7
"""For the work of one step that is not in dense blocks."""


@dataclass(frozen=True)
class Footprint:
    """A backend's estimate for one program. The defaults ask for no safeguard.

    Attributes
    ----------
    memory : float
        The bytes that a solve takes at once. Past what the process may have, it is refused.
    overrun : float
        The seconds by which a solve may pass its time limit: its longest step between two looks at
        the clock, or the whole solve if it has none. Past a second, a solve with a time limit runs
        in a process that can be stopped.
    takes_ctrl_c : bool
        Whether the library takes Ctrl-C for itself and acts on it only between steps. With a long
        step, the solve then runs in such a process even without a time limit.
    """

    memory: float = 0.0
    overrun: float = 0.0
    takes_ctrl_c: bool = False


def factorising(
    program: LinearProgram, *, bytes_per_entry: float = 0.0, rate: float = 1e9, steps: int = 1
) -> Footprint:
    """The footprint of an engine whose steps each factorise a system with the program's pattern.

    Parameters
    ----------
    program : LinearProgram
        What is to be solved.
    bytes_per_entry : float
        The memory for each non-zero of the factor. With 0, no program is refused.
    rate : float
        Floating-point operations a second.
    steps : int
        How many steps may pass between two looks at the clock.

    Returns
    -------
    Footprint
        The memory of the factor, and the time of `steps` factorisations.
    """

    def footprint(size: FactorSize) -> Footprint:
        step = size.operations / rate + SECONDS_PER_NONZERO * program.matrix.nnz
        entries = size.entries + COPIES * program.matrix.nnz
        return Footprint(bytes_per_entry * entries, steps * step)

    # Where even a dense factor would do no harm, the pattern is not worth a look.
    dense = footprint(dense_factor_size(program.matrix))
    return dense if dense.overrun <= TOLERATED_OVERRUN else footprint(factor_size(program.matrix))
