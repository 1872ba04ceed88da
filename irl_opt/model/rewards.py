"""From the ways in which people state a reward, or one feature, to an array of shape S or S×A.

Inside this file, values by action are S×(A + 1), and the last column is what a state pays if it is
terminal. In an unrolled model, one row of the user's table serves a state both before the horizon,
where it acts, and at the horizon, where it is terminal.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.functions import tabulated
from irl_opt.model.labels.names import is_labelled
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.spreading import spread
from irl_opt.model.mdp import MDP
from irl_opt.model.moves import USE_ALLOWED, averaged, by_next_state
from irl_opt.numerics.arrays import Floats, floats
from irl_opt.types import RewardLike


def as_reward(mdp: MDP, reward: RewardLike, what: str = "the reward") -> Floats:
    """A finite array of shape S or S×A, with zeros for actions that are not allowed.

    All the entries of a terminal state hold what it pays on arrival.
    """
    values = spread(mdp, tabulated(mdp, reward, what), what, _converted, whole=_needs_dynamics)
    if values.ndim == 1:
        return values
    return np.where(mdp.terminal[:, None], values[:, -1:], values[:, :-1] * mdp.allowed)


def _needs_dynamics(model: Pairs, reward: Any) -> bool:
    return by_next_state(model, reward) is not None


def _averaged(mdp: MDP, frame: pd.DataFrame, what: str) -> Floats:
    if frame.shape[1] != 1:
        raise InputError(f"{what} needs one number for each transition, not {frame.shape[1]}")
    table = averaged(mdp, frame, what).toarray().reshape(mdp.shape)
    return np.column_stack([table, table[:, 0] * mdp.terminal])


def _converted(view: Pairs, reward: Any, what: str) -> Floats:
    if isinstance(view, MDP) and (frame := by_next_state(view, reward)) is not None:
        return _averaged(view, frame, what)
    if isinstance(reward, Mapping | pd.Series):
        per_action = any(is_labelled(value) or view.is_pair(key) for key, value in reward.items())
    else:
        per_action = isinstance(reward, pd.DataFrame) or floats(reward, what).ndim > 1
    if not per_action:
        return view.states.vector(reward, what)
    by_pair, final = _without_action(view, reward)
    table = view.table(by_pair, what)
    result = np.column_stack([np.where(view.allowed, table, 0.0), _on_arrival(view, table, what)])
    paid = floats(list(final.values()), what)
    result[list(final), -1] = np.where(np.isnan(paid), 0.0, paid)
    if (bad := np.argwhere(~np.isfinite(result))).size:
        s, a = bad[0]
        pair = view.pair(int(s * view.n_actions + a % view.n_actions))
        advice = USE_ALLOWED if result[s, a] == -np.inf else ""
        raise InputError(f"{what} is missing or {result[s, a]} for {pair}{advice}")
    return result


def _without_action(view: Pairs, reward: Any) -> tuple[Any, dict[int, Any]]:
    """Split the values into those by pair, and those with no action, which are paid on arrival.

    Only a terminal state has a value with no action. A `view` that is no MDP leaves out parts of
    the state, such as the step, so any of its states may stand for a terminal one.
    """
    may_end = view.terminal | (not isinstance(view, MDP))
    if not isinstance(reward, Mapping | pd.Series) or not may_end.any():
        return reward, {}
    by_pair, final = {}, {}
    items: Iterable[tuple[Any, Any]] = reward.items()
    for key, value in items:
        if view.is_pair(key) and len(key) == 2 and view.actions.find(key[1]) is None:
            state, alone = key[0], key[1] == "" or pd.isna(key[1]) is True
        else:
            state, alone = key, not view.is_pair(key) and not is_labelled(value)
        at = view.states.find(state) if alone else None
        if at is not None and may_end[at]:
            final[at] = value
        elif key in by_pair:
            return reward, {}  # The caller's conversion then names the repeated pair.
        else:
            by_pair[key] = value
    return by_pair, final


def _on_arrival(view: Pairs, table: Floats, what: str) -> Floats:
    """What each terminal state pays, from the values given for its actions."""
    result, rows = np.zeros(view.n_states), table[view.terminal]
    low, high = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    if (differing := np.flatnonzero(low < high)).size:
        given = np.where(view.allowed | view.terminal[:, None], table, np.nan)
        if (np.fmin.reduce(given) >= np.fmax.reduce(given))[~np.isnan(given).all(axis=0)].all():
            return result  # It depends on the action alone, and none is taken there.
        state = view.terminal_states[differing[0]]
        raise InputError(
            f"{what} differs by action in the terminal state {state!r}, where no action is taken; "
            "give that state one value, which is collected once on arrival, or 0 for nothing"
        )
    result[view.terminal] = np.where(np.isnan(low), 0.0, low)
    return result
