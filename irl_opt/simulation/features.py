"""A user's feature function, with every answer checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels.names import Labels
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, csr, floats
from irl_opt.simulation.checked import CheckedSimulator, on_batch
from irl_opt.simulation.simulator import States


class Basis:
    """A user's feature function, with every answer checked.

    Names come from its `names` or from the columns of the DataFrame that it returns. For an MDP,
    any of its features on states can be given, or None for one per state.
    """

    def __init__(self, world: CheckedSimulator, features: Any, scale: Any = None) -> None:
        self._table: Features | None = None
        if callable(features):
            self._function: Callable[[States], Any] = features
            names, own = getattr(features, "names", None), getattr(features, "scale", None)
        elif world.mdp and not (table := as_features(world.mdp, features)).per_action:
            self._function = lambda states: table.matrix[states].toarray()
            self._table, names, own = table, table.names, table.magnitudes
        else:
            raise InputError(
                "a simulator's features are a function from n states to an n×k array, such as a "
                "GaussianBasis, and cannot depend on the action"
            )
        self._world, first = world, on_batch(self._function, world.example_states)
        shape = floats(first, "the result of the feature function").shape
        if len(shape) != 2 or not shape[1]:
            raise InputError(
                f"the feature function returned the shape {shape} for 2 states, not 2×k; "
                "np.column_stack makes one column of each feature"
            )
        names = first.columns if isinstance(first, pd.DataFrame) else names
        self.names = Labels.of("weight", names, shape[1])
        self._scale = as_scale(self.names, own if scale is None else scale)
        self._largest = np.zeros(shape[1])

    @property
    def sizes(self) -> Floats:
        """The stated size of each feature, or else the largest that it has had so far."""
        seen = np.where(self._largest > 0, self._largest, 1.0)
        return seen if self._scale is None else self._scale

    def tabulated(self, mdp: MDP) -> Features:
        """The features in every state of an MDP."""
        if self._table is not None:
            return self._table
        return Features(mdp, csr(self(np.arange(mdp.n_states))), self.names, per_action=False)

    def reward(self, states: Any, weights: Floats) -> Floats:
        """The reward under these weights, in states that the user gave."""
        return self(self._world.states(states, "states")) @ weights

    def __call__(self, states: States) -> Floats:
        """Give the n×k features of n states."""
        values = on_batch(self._function, states)
        if not isinstance(values, np.ndarray) or values.dtype != float:
            values = floats(values, "the result of the feature function")
        if values.shape != (len(states), len(self.names)):
            raise InputError(
                f"the feature function returned the shape {values.shape} for {len(states)} states, "
                f"not {(len(states), len(self.names))}; it gives one row for each state"
            )
        if not np.isfinite(values).all():
            i, k = np.argwhere(~np.isfinite(values))[0]
            kind = "NaN" if np.isnan(values[i, k]) else "infinite"
            raise InputError(f"the feature {self.names[k]!r} is {kind} in the state {states[i]}")
        if self._scale is None:
            self._largest = np.maximum(self._largest, np.abs(values).max(axis=0))
        return np.asarray(values)


def as_scale(names: Labels, scale: Any) -> Floats | None:
    """A size for each feature, from one number or from one each by position or by name."""
    if scale is None:
        return None
    sizes = names.vector([scale] * len(names) if np.isscalar(scale) else scale, "scale")
    if sizes.min() <= 0:
        raise InputError(f"scale must be above 0, not {sizes.min():g}")
    return sizes
