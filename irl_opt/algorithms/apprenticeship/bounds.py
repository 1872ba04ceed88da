"""Abbeel and Ng's two guarantees, for k features with values in [0, 1]."""

import math

from irl_opt.errors import InputError
from irl_opt.model.criterion import strict_discount
from irl_opt.runtime.arguments import count, number


def rounds_needed(n_features: int, discount: float, epsilon: float) -> int:
    """Count the rounds that are sure to bring the gap to an exact expert down to ε.

    Parameters
    ----------
    n_features : int
        k. Each feature has values in [0, 1].
    discount : float
        γ, strictly between 0 and 1.
    epsilon : float
        ε.

    Returns
    -------
    int
        log(√k / ((1 − γ)ε)) / log(√(k + (1 − γ)²ε²) / √k), rounded up.

    Raises
    ------
    InputError
        If an argument is out of its range.
    """
    ratio = _scaled(discount, epsilon) / math.sqrt(count(n_features, "n_features"))
    return 0 if ratio >= 1 else math.ceil(-2 * math.log(ratio) / math.log1p(ratio**2))


def trajectories_needed(n_features: int, discount: float, epsilon: float, delta: float) -> int:
    """Count the trajectories that bring the apprentice's value within ε of the expert's.

    That holds for every ‖w‖₁ ≤ 1, with probability 1 − δ.

    Parameters
    ----------
    n_features : int
        k. Each feature has values in [0, 1].
    discount : float
        γ, strictly between 0 and 1.
    epsilon : float
        ε.
    delta : float
        δ, the chance of failure.

    Returns
    -------
    int
        2k / (ε(1 − γ))² · log(2k / δ), rounded up.

    Raises
    ------
    InputError
        If an argument is out of its range.
    """
    return math.ceil(_hoeffding(n_features, delta) / _scaled(discount, epsilon) ** 2)


def steps_needed(discount: float, epsilon: float) -> int:
    """Find the length past which a trajectory adds at most ε to any feature in [0, 1].

    Parameters
    ----------
    discount : float
        γ, strictly between 0 and 1.
    epsilon : float
        ε.

    Returns
    -------
    int
        log_γ(ε(1 − γ)), rounded up.

    Raises
    ------
    InputError
        If an argument is out of its range.
    """
    return max(math.ceil(math.log(_scaled(discount, epsilon)) / math.log(discount)), 0)


def epsilon_supported(n_features: int, discount: float, trajectories: int, delta: float) -> float:
    """Find the accuracy that a number of trajectories guarantees.

    Parameters
    ----------
    n_features : int
        k. Each feature has values in [0, 1].
    discount : float
        γ, strictly between 0 and 1.
    trajectories : int
        How many there are.
    delta : float
        δ, the chance of failure.

    Returns
    -------
    float
        The least ε for which `trajectories_needed` is no more than `trajectories`.

    Raises
    ------
    InputError
        If an argument is out of its range.
    """
    share = _hoeffding(n_features, delta) / count(trajectories, "trajectories")
    # The last factor keeps rounding from asking for one trajectory more on the way back.
    return math.sqrt(share) / _rest(discount) * (1 + 1e-15)


def _scaled(discount: float, epsilon: float) -> float:
    return number(epsilon, "epsilon", least=1e-100) * _rest(discount)


def _rest(discount: float) -> float:
    return 1 - strict_discount(discount, "each of Abbeel and Ng's bounds")


def _hoeffding(n_features: int, delta: float) -> float:
    k = count(n_features, "n_features")
    if number(delta, "delta", above=0) >= 1:
        raise InputError(f"delta is a chance of failure below 1, such as 0.05, not {delta:g}")
    return 2 * k * math.log(2 * k / delta)
