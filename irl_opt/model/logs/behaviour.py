"""Telling a policy from episodes, for the methods that take either."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.names import is_labelled, listing
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.logs.log import Log, as_log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.policy import as_policy, has_action_columns
from irl_opt.types import PolicyLike

BehaviourLike: TypeAlias = "PolicyLike | Log | Episodes"
"""A policy, or episodes: a `Log`, or for each a list of state indices or (state, action) pairs."""


def as_behaviour(mdp: MDP, expert: Any) -> Chain | Log:
    """A policy as its chain, or episodes as a log. Ambiguous input is refused.

    A flat list is a policy, and so is a table of floats. Lists of whole numbers are episodes.
    """
    if isinstance(expert, pd.DataFrame) and not has_action_columns(mdp, expert):
        raise InputError(
            f"a DataFrame with the columns {listing(expert)} could be a policy or episodes; read "
            "it with read_policy or with read_log"
        )
    if isinstance(expert, Log | Episodes | str | os.PathLike):
        return as_log(mdp, cast(Any, expert))  # For a path, its error names read_log.
    if isinstance(expert, Iterable) and not isinstance(expert, Mapping):
        expert = expert if hasattr(expert, "ndim") else list(expert)
    if not may_be_episodes(expert):
        return Chain(mdp, as_policy(mdp, expert))
    try:
        chain = Chain(mdp, as_policy(mdp, expert))
    except InputError:
        return episodes_as_log(mdp, expert)
    try:
        as_log(mdp, expert)
    except InputError:
        return chain
    raise InputError(
        f"the expert could be a policy or {len(expert)} episodes; write a policy's probabilities "
        "as floats or give it as a mapping, and pass episodes as irl_opt.as_log(mdp, episodes)"
    )


def episodes_as_log(mdp: MDP, episodes: Any) -> Log:
    """Like `as_log`, for a list that may have been meant as a single episode."""
    if len(episodes) and all(isinstance(x, tuple) and np.shape(x) == (2,) for x in episodes):
        raise InputError(
            "a list of pairs could be one episode of (state, action) or many episodes of two "
            "states; put one episode in a list of its own, or write each episode as a list"
        ) from None
    return as_log(mdp, episodes)


def may_be_episodes(expert: Any) -> bool:
    """Whether it is nested, and no table of floats."""
    if isinstance(expert, np.ndarray) and expert.dtype.kind != "O":
        return expert.ndim > 2 or (expert.ndim == 2 and expert.dtype.kind in "iu")
    if not isinstance(expert, list) and not (isinstance(expert, np.ndarray) and expert.ndim):
        return False
    if not all(isinstance(row, list | tuple | range | np.ndarray | pd.Series) for row in expert):
        return False
    try:
        table = np.array(list(expert))
    except ValueError:  # Rows of different lengths.
        return True
    return table.ndim != 2 or not table.size or table.dtype.kind not in "fb"


def shows_actions(mdp: MDP, given: Any) -> bool:
    """Whether it is meant as episodes with their actions, and not as a policy, whole or partial."""
    if isinstance(given, pd.DataFrame):
        return not has_action_columns(mdp, given)
    if isinstance(given, list | tuple | np.ndarray):
        # Only episodes of (state, action) pairs are nested three deep.
        for _ in range(2):
            if not np.iterable(given) or isinstance(given, str):
                return False
            given = next(iter(given), [])
        return isinstance(given, list | tuple | np.ndarray)
    return isinstance(given, Log | str | os.PathLike) or not (is_labelled(given) or callable(given))
