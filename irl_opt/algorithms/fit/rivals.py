"""Rewards that the log cannot tell from the estimate, and that no draw explores.

They lie along the directions in (weights, intercept) that change no observed choice. In a changed
model such a direction may change choices, and then the data do not determine what happens.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import orth
from scipy.sparse.csgraph import connected_components

from irl_opt.model.features import Features, paying
from irl_opt.numerics.arrays import Floats, Ints, largest
from irl_opt.numerics.tolerances import RANK_TOL, TOLERANCE

MOST_SETS = 8
"""Of confounded parameters that are tried one by one. The others are tried together."""


def rival_moves(directions: Floats, sizes: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Each set of parameters that can change together, with a typical such change of them all.

    It adds 1 to the intercept or, if that is not in the set, up to 1 to a feature's reward.
    """
    if not directions.size:
        return
    sizes = np.append(sizes, 1.0)
    scaled = directions * sizes[:, None]
    basis = orth(scaled / np.linalg.norm(scaled, axis=0))
    projection = basis @ basis.T
    linked = np.abs(projection) > RANK_TOL
    loose = np.flatnonzero(directions.any(axis=1))[::-1]  # The intercept's set comes first.
    sets = connected_components(linked[np.ix_(loose, loose)], directed=False)[1].clip(0, MOST_SETS)
    for members in (np.sort(loose[sets == i]) for i in range(sets.max() + 1)):
        # Unequal parts, so that no two directions cancel in another model.
        parts = np.random.default_rng(0).uniform(0.5, 1.0, len(members))
        move = projection[:, members] @ parts
        if members[-1] == len(sizes) - 1:
            move = projection[:, -1] / projection[-1, -1] + move / largest(move) / 2
        else:
            move /= largest(move)
        yield members, move / sizes


def with_and_without_intercept(directions: Floats, features: Features) -> Floats:
    """The directions, and the same for a reward that leaves its intercept out.

    If the features add up to a constant, a step's reward is theirs, and there is none to leave out.
    """
    if not directions[-1].any():
        return directions
    rewards = _rewards(directions, features)
    system, target = np.vstack([rewards, directions[-1]]), np.append(np.zeros(len(rewards)), 1.0)
    system /= np.linalg.norm(system, axis=0).clip(np.finfo(float).tiny)
    if largest(system @ np.linalg.lstsq(system, target)[0] - target) <= TOLERANCE:
        return directions
    return np.column_stack([directions, np.eye(len(directions))[-1]])


def that_pay(directions: Floats, features: Features) -> Floats:
    """Those that change the reward, by more than a constant where episodes never end."""
    rewards = _rewards(directions, features)
    if not features.mdp.terminal.any():
        rewards = rewards - rewards[0]
    sizes = np.append(features.sizes, 1.0) @ np.abs(directions)
    return directions[:, np.abs(rewards).max(axis=0) > RANK_TOL * sizes]


def _rewards(directions: Floats, features: Features) -> Floats:
    """What each direction pays, with a row for each state or pair that counts."""
    mdp = features.mdp
    steps = mdp.allowed.ravel() if features.per_action else ~mdp.terminal
    rewards = np.asarray(features.matrix @ directions[:-1]) + np.outer(steps, directions[-1])
    return np.asarray(rewards[paying(mdp).ravel()] if features.per_action else rewards)
