"""Random MDPs, whose dynamics have no locality at all."""

import numpy as np
from scipy import sparse

from irl_opt.examples.example import Example, planned
from irl_opt.model.mdp import MDP
from irl_opt.runtime.arguments import count, generator


def garnet(
    n_states: int = 200,
    *,
    n_actions: int = 4,
    branching: int = 5,
    discount: float = 0.9,
    seed: int = 0,
) -> Example:
    """Make a random MDP in which 2% of the states are rewarded.

    Parameters
    ----------
    n_states, n_actions : int, optional
        The size of the model.
    branching : int, optional
        The number of random next states that each action leads to.
    discount : float, optional
        γ.
    seed : int, optional
        The same seed gives the same answer.

    Returns
    -------
    Example
        With an optimal expert.
    """
    n, rng = count(n_states, "n_states"), generator(seed)
    rows = np.repeat(np.arange(n), branching)
    matrices = [
        sparse.csr_array(
            (rng.dirichlet(np.ones(branching), n).ravel(), (rows, rng.integers(n, size=len(rows)))),
            (n, n),
        )
        for _ in range(n_actions)
    ]
    return planned(MDP(matrices, discount), rng, share=0.02)
