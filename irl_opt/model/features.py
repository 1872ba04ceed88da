"""Features, and the rewards that they span: R = Φw."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.arrays import Floats, Sparse, csr, entry_rows, floats
from irl_opt.errors import InputError
from irl_opt.model.labels import Labels, is_labelled
from irl_opt.model.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Checked features of one MDP. Make them with `as_features`."""

    mdp: MDP
    matrix: Sparse
    """S×k or, if `per_action`, (S·A)×k with empty rows for pairs that are not allowed."""
    names: Labels
    per_action: bool

    @cached_property
    def sizes(self) -> Floats:
        """The largest absolute value of each feature, or 1 for one that is zero throughout."""
        sizes = np.zeros(len(self.names))
        np.maximum.at(sizes, self.matrix.indices, np.abs(self.matrix.data))
        return np.where(sizes > 0, sizes, 1.0)

    def reward(self, weights: Floats) -> Floats:
        """Φw, of shape S or S×A."""
        flat = np.asarray(self.matrix @ weights)
        return flat.reshape(self.mdp.shape) if self.per_action else flat

    def __repr__(self) -> str:
        return f"Features({len(self.names)} on {self.mdp!r})"


def as_features(mdp: MDP, features: Any) -> Features:
    """Check a user's features. Without any there is one per state, named after it.

    They are an S×k or S×A×k array, a DataFrame indexed by state or by (state, action), or a
    mapping of name to anything that `as_reward` takes.
    """
    if isinstance(features, Features) and features.mdp is mdp:
        return features
    if features is None:
        names = Labels.distinct("weight", mdp.states)
        return Features(mdp, csr(sparse.eye_array(mdp.n_states)), names, per_action=False)
    if isinstance(features, pd.Series):
        features = features.to_frame()
    if isinstance(features, Mapping | pd.DataFrame):
        names = Labels.of("weight", features.keys())
        columns = [as_reward(mdp, x, f"the feature {name!r}") for name, x in features.items()]
        if any(column.ndim == 2 for column in columns):
            columns = [np.broadcast_to(x.reshape(mdp.n_states, -1), mdp.shape) for x in columns]
        array: Any = np.stack(columns, axis=-1) if columns else np.empty((mdp.n_states, 0))
    else:
        array = features if sparse.issparse(features) else floats(features, "features")
        names = Labels.of("weight", None, array.shape[-1] if array.ndim else 0)
    if array.shape[:-1] not in ((mdp.n_states,), mdp.shape) or not names:
        raise InputError(
            f"features must be S×k or S×A×k with S = {mdp.n_states}, A = {mdp.n_actions} and "
            f"k ≥ 1, but have shape {array.shape}"
        )
    per_action = array.ndim == 3
    if per_action:
        array = np.where(mdp.allowed[:, :, None], array, 0.0).reshape(-1, len(names))
    matrix = csr(array).copy()
    for i in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        row = int(entry_rows(matrix)[i])
        place = mdp.pair(row) if per_action else f"state {mdp.states[row]!r}"
        raise InputError(f"the feature {names[matrix.indices[i]]!r} is {matrix.data[i]} in {place}")
    return Features(mdp, matrix, names, per_action)


def as_reward(mdp: MDP, reward: Any, what: str = "the reward") -> Floats:
    """A finite array of shape S, or S×A with zeros for pairs that are not allowed."""
    if is_labelled(reward):
        per_action = any(is_labelled(value) or mdp.is_pair(key) for key, value in reward.items())
    else:
        per_action = isinstance(reward, pd.DataFrame) or floats(reward, what).ndim > 1
    if not per_action:
        return mdp.states.vector(reward, what)
    table = np.where(mdp.allowed, mdp.table(reward, what), 0.0)
    for row in np.flatnonzero(~np.isfinite(table))[:1]:
        raise InputError(f"{what} is missing or {table.flat[row]} for {mdp.pair(int(row))}")
    return table
