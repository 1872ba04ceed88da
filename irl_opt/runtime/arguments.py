"""Checks of the single numbers that users pass as options."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from irl_opt.errors import InputError


def number(value: Any, what: str, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """`value` as a finite float that is at least `least` and more than `above`."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}")
    result = float(value)
    if result < least or result <= above:
        limit = f"at least {least:g}" if result < least else f"above {above:g}"
        raise InputError(f"{what} must be {limit}, not {result:g}")
    return result


def count(value: Any, what: str, *, least: int = 1) -> int:
    """`value` as a whole number that is at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def generator(seed: int) -> np.random.Generator:
    """A random generator from the user's `seed`."""
    return np.random.default_rng(count(seed, "seed", least=0))
