"""Grid worlds. States are numbered row by row from the top left."""

from collections.abc import Hashable, Sequence

import numpy as np

from irl_opt.examples.example import Example, planned
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Sparse, selector
from irl_opt.runtime.arguments import count, generator

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
REGIONS_PER_SIDE = 8
PAPER_POLICY = ("RRRR*", "URRUU", "UUUUU", "UURUU", "URRRU")


def grid_mdp(
    side: int,
    discount: float,
    *,
    noise: float = 0.3,
    absorbing: Sequence[int] = (),
    states: Sequence[Hashable] | None = None,
) -> MDP:
    """Make a square grid with the actions up, down, left and right.

    States are numbered row by row from the top left. A move into a wall stays in place.

    Parameters
    ----------
    side : int
        The number of cells along each side.
    discount : float
        γ.
    noise : float, optional
        The probability that a move is replaced by one drawn from all four.
    absorbing : Sequence[int], optional
        The states that no move leaves.
    states : sequence, optional
        A label for each state.

    Returns
    -------
    MDP
        With coordinates, so that its rewards plot as heat maps.
    """
    n = count(side, "the side of a grid") ** 2
    rows, columns = np.divmod(np.arange(n), side)
    moves = []
    for down, right in MOVES.values():
        target = (rows + down).clip(0, side - 1) * side + (columns + right).clip(0, side - 1)
        target[list(absorbing)] = absorbing
        moves.append(selector(target, n))
    slip = sum(moves[1:], moves[0]) * (noise / len(moves))
    return MDP(
        [move * (1 - noise) + slip for move in moves],
        discount,
        states=states,
        actions=list(MOVES),
        coordinates=np.column_stack([columns, side - 1 - rows]),
    )


def region_features(side: int, regions_per_side: int) -> Sparse:
    """Make features that say which square region of a grid each state lies in.

    Parameters
    ----------
    side : int
        The number of cells along each side of the grid.
    regions_per_side : int
        The number of regions along each side.

    Returns
    -------
    scipy.sparse.csr_array
        S×k, with a single 1 in each row.
    """
    band = np.arange(side) * regions_per_side // side
    regions = (band[:, None] * regions_per_side + band).ravel()
    return selector(regions, regions_per_side**2)


def gridworld() -> Example:
    """Make Ng and Russell's 5×5 grid, whose top right corner is the goal.

    Returns
    -------
    Example
        With the paper's policy.
    """
    names = [f"r{row}c{column}" for row in range(5) for column in range(5)]
    mdp = grid_mdp(5, 0.9, absorbing=[4], states=names)
    policy = np.array(["UDLR".index(move) for move in "".join(PAPER_POLICY).replace("*", "U")])
    return Example(mdp, policy, reward=np.eye(25)[4], l1=1.05)


def noisy_grid(n_states: int = 1024, *, discount: float = 0.95, seed: int = 0) -> Example:
    """Make a square grid with 30% noise, in which 2% of the states are rewarded.

    Parameters
    ----------
    n_states : int, optional
        It is rounded to a square number.
    discount : float, optional
        γ.
    seed : int, optional
        The same seed gives the same answer.

    Returns
    -------
    Example
        With an optimal expert.
    """
    mdp = grid_mdp(round(count(n_states, "n_states") ** 0.5), discount)
    return planned(mdp, generator(seed), share=0.02)


def region_grid(n_states: int = 1024, *, discount: float = 0.99, seed: int = 0) -> Example:
    """Make a square grid with 64 regions as features, a tenth of them rewarded.

    Parameters
    ----------
    n_states : int, optional
        At least 64. It is rounded to a square number.
    discount : float, optional
        γ.
    seed : int, optional
        The same seed gives the same answer.

    Returns
    -------
    Example
        With an optimal expert.
    """
    side = round(count(n_states, "n_states", least=64) ** 0.5)
    mdp = grid_mdp(side, discount)
    return planned(
        mdp, generator(seed), share=0.1, features=region_features(side, REGIONS_PER_SIDE)
    )


def apprenticeship_grid(side: int = 128, *, seed: int = 0) -> Example:
    """Make Abbeel and Ng's grid: 64 square regions as features, 30% noise and γ = 0.99.

    Each true weight is 0 with probability 0.9 and otherwise uniform, and they sum to 1. They are
    drawn again until at least two are not 0.

    Parameters
    ----------
    side : int, optional
        The number of cells along each side, at least 8.
    seed : int, optional
        The same seed gives the same answer.

    Returns
    -------
    Example
        With an optimal expert.
    """
    mdp = grid_mdp(count(side, "the side of the grid", least=REGIONS_PER_SIDE), 0.99)
    features = region_features(side, REGIONS_PER_SIDE)
    rng, k = generator(seed), features.shape[1]
    weights = np.zeros(k)
    while np.count_nonzero(weights) < 2:
        weights = rng.random(k) * (rng.random(k) >= 0.9)
    reward = features @ (weights / weights.sum())
    return Example(mdp, plan(mdp, reward).policy, features, reward)
