"""Queues, an inventory and a life cycle. Each is built from whole arrays, and so at any size."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.special import pdtrc

from irl_opt.examples.example import Example, optimal_for
from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.parts import joined
from irl_opt.model.mdp import MDP
from irl_opt.model.transformations import require_room
from irl_opt.numerics.arrays import Ints, Sparse, csr, selector
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.runtime.arguments import count
from irl_opt.types import Discount

ARRIVAL_RATE, SERVICE_RATE, EXTRA_RATE = 1.0, 0.8, 1.2


def tandem_queues(stations: int = 3, places: int = 6, *, discount: Discount = 0.99) -> Example:
    """Make queues in a row, with one extra server that can help at any station, or rest.

    Jobs arrive at rate 1 and each station serves at rate 0.8, to which the extra server adds 1.2.
    A step is one event of the uniformised chain. A full station blocks the one before it, and turns
    arrivals away. The features are the length of each queue, and whether the extra server works.

    Parameters
    ----------
    stations : int, optional
        The number of queues. Each is a part of the state, from "queue 1" on.
    places : int, optional
        The number of lengths that a queue can have, from 0 up. There are placesˢᵗᵃᵗⁱᵒⁿˢ states.
    discount : float or "average", optional
        γ.

    Returns
    -------
    Example
        With an expert who is optimal when a job costs 1 in the last queue and 0.25 more in each
        earlier one, and the extra server costs 3.

    Raises
    ------
    TooLargeError
        If the model needs more memory than the process may have.
    """
    d, places = count(stations, "stations"), count(places, "places", least=2)
    n, names = places**d, [f"queue {i + 1}" for i in range(d)]
    require_room(n, d + 1, n * (d + 1) * (d + 2) // 2, f"the model of {d} queues")
    states, lengths = _lattice(dict.fromkeys(names, places))
    at, strides = np.arange(n), [*places ** np.arange(d)[::-1], 0]
    has_room = [*(length < places - 1 for length in lengths), np.ones(n, bool)]
    arrived = at + strides[0] * has_room[0]
    served = [
        at + (strides[i + 1] - strides[i]) * ((lengths[i] > 0) & has_room[i + 1]) for i in range(d)
    ]
    total = ARRIVAL_RATE + d * SERVICE_RATE + EXTRA_RATE
    usual = _moves([arrived, *served], [ARRIVAL_RATE / total] + d * [SERVICE_RATE / total])
    helped = {"rest": at} | {f"help {i + 1}": served[i] for i in range(d)}
    matrices = {name: usual + selector(to, n, EXTRA_RATE / total) for name, to in helped.items()}
    mdp = MDP(matrices, discount, states=states, start=(at == 0) * 1.0)
    features = {name: 1.0 * length for name, length in zip(names, lengths, strict=True)}
    features["extra server"] = np.ones((n, 1)) * (np.arange(d + 1) > 0)
    return optimal_for(mdp, features, [*(-1 - 0.25 * np.arange(d)[::-1]), -3.0])


def inventory(levels: int = 40, *, discount: Discount = 0.95) -> Example:
    """Make a stock with Poisson demand, where an action is the level to order up to.

    The lowest fifth of the levels are negative, and stand for a backlog. The mean demand is a tenth
    of the number of levels. The features are the expected stock and the expected backlog after the
    demand, both in units of the mean demand, and whether anything is ordered.

    Parameters
    ----------
    levels : int, optional
        The number of states, and of actions. At least 10.
    discount : float or "average", optional
        γ.

    Returns
    -------
    Example
        With an expert who is optimal for the weights −1, −9 and −4, and so has an (s, S) policy.

    Raises
    ------
    TooLargeError
        If the model needs more memory than the process may have.
    """
    n = count(levels, "levels", least=10)
    at, stock, mean = np.arange(n), np.arange(n) - n // 5, n / 10
    at_least = np.append(1.0, pdtrc(at, mean))
    at_least[at_least < ROUNDING] = 0.0
    require_room(n, n, n * n * int(np.count_nonzero(at_least)) // 2, f"the model of {n:,} levels")
    # From each level after ordering. Demand beyond the deepest backlog is lost.
    after = np.tril(-np.diff(at_least)[at[:, None] - at])
    after[:, 0] = at_least[:n]
    allowed = at[:, None] <= at
    matrices = [csr(allowed[:, [a]] * 1.0) @ csr(after[[a]]) for a in range(n)]
    mdp = MDP(matrices, discount, states=stock, actions=stock, allowed=allowed, start=0)
    features = {
        "holding": allowed * (after @ stock.clip(0)) / mean,
        "backlog": allowed * (after @ (-stock).clip(0)) / mean,
        "ordering": 1.0 * (at[:, None] < at),
    }
    return optimal_for(mdp, features, [-1.0, -9.0, -4.0])


def life_cycle(years: int = 20, levels: int = 5, *, discount: float = 0.95) -> Example:
    """Make a working life, in each year of which a person studies, works or rests.

    A state is (age, skill, health), and the last age is terminal. Study raises the skill. Work pays
    by skill and health, may raise the one and may lower the other. Rest restores health, while
    skill may fade. The features are the wage, study, work and health.

    Parameters
    ----------
    years : int, optional
        The number of decisions.
    levels : int, optional
        Of skill, and of health. There are (years + 1) × levels² states.
    discount : float, optional
        γ, which may be 1.

    Returns
    -------
    Example
        It starts at age 0, with any skill and health alike. The expert is optimal for the weights
        3, −0.3, −1 and 0.5.

    Raises
    ------
    TooLargeError
        If the model needs more memory than the process may have.
    """
    years, levels = count(years, "years"), count(levels, "levels", least=2)
    n, top = (years + 1) * levels**2, levels - 1
    require_room(n, 3, 10 * n, f"the model of {years:,} years")
    states, (age, skill, health) = _lattice({"age": years + 1, "skill": levels, "health": levels})
    pace = max(1, levels // 10)

    def next_year(chances: Mapping[tuple[int, int], float]) -> Sparse:
        """The moves, from the chance of each change in skill and in health."""
        targets = [
            (np.minimum(age + 1, years) * levels + (skill + pace * learnt).clip(0, top)) * levels
            + (health + pace * healed).clip(0, top)
            for learnt, healed in chances
        ]
        return _moves(targets, list(chances.values()))

    matrices = {
        "study": next_year({(1, 0): 0.7, (0, 0): 0.3}),
        "work": next_year({(0, 0): 0.55, (1, 0): 0.15, (0, -1): 0.25, (1, -1): 0.05}),
        "rest": next_year({(0, 1): 0.5, (0, 0): 0.3, (-1, 1): 0.1, (-1, 0): 0.1}),
    }
    start = (age == 0) / levels**2
    mdp = MDP(matrices, discount, states=states, terminal=age == years, start=start)
    wage = (0.2 + skill / top) * (0.4 + 0.6 * health / top)
    features = {
        "wage": mdp.allowed * np.outer(wage, [0, 1, 0]),
        "study": mdp.allowed * [1.0, 0, 0],
        "work": mdp.allowed * [0, 1.0, 0],
        "health": health / top,
    }
    return optimal_for(mdp, features, [3.0, -0.3, -1.0, 0.5])


def _lattice(sizes: Mapping[str, int]) -> tuple[Labels, Sequence[Ints]]:
    """Every combination of these parts, each counted from 0, and each part's value in them."""
    codes = list(np.indices(tuple(sizes.values())).reshape(len(sizes), -1))
    return joined([Labels.of(name, None, size) for name, size in sizes.items()], codes), codes


def _moves(targets: Sequence[Ints], chances: Sequence[float]) -> Sparse:
    """The S×S matrix in which state s moves to targets[i][s] with chances[i]."""
    n, width = len(targets[0]), len(targets)
    entries = np.tile(chances, n), np.column_stack(targets).ravel(), width * np.arange(n + 1)
    moves = sparse.csr_array(entries, (n, n), dtype=np.float64)
    moves.sum_duplicates()
    return moves
