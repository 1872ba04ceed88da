"""Features, and the rewards that they span: R = Φw.

A feature or a reward is given by state, or by state and action. Either way a terminal state's
value is collected once, on arrival. By state and action, that value stands in all of the state's
entries, so a state feature means the same in both shapes. One that depends on the next state is
averaged over the transitions, and so is by state and action.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.functions import tabulated, tabulated_features
from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.spreading import by_position, member_part
from irl_opt.model.mdp import MDP
from irl_opt.model.moves import averaged, by_next_state
from irl_opt.model.rewards import as_reward
from irl_opt.numerics.arrays import (
    EPSILON,
    Floats,
    Ints,
    Mask,
    Sparse,
    csr,
    entry_rows,
    floats,
    selector,
    some_entries,
)
from irl_opt.numerics.scale import offset_of, outlier_threshold
from irl_opt.types import FeaturesLike, RewardLike


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Checked features of one MDP. Make them with `as_features`."""

    mdp: MDP
    matrix: Sparse
    """S×k or, if `per_action`, (S·A)×k. The rows of actions that are not allowed are empty."""
    names: Labels
    per_action: bool
    by_move: Mapping[Hashable, Any] = field(default_factory=dict, kw_only=True)
    """The features that depend on the next state, as given, to average under other dynamics."""
    by_state: frozenset[Hashable] = field(default=frozenset(), kw_only=True)
    """If `per_action`, those given by state alone. A state that becomes terminal keeps them."""
    _original: Features | None = field(default=None, kw_only=True)
    """For centred features, those that they were made from."""

    @cached_property
    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest value that each feature can have in a step."""
        matrix, k = self.matrix, len(self.names)
        has_zeros = np.bincount(matrix.indices, minlength=k) < self._n_rows
        low, high = np.where(has_zeros, 0.0, np.inf), np.where(has_zeros, 0.0, -np.inf)
        np.minimum.at(low, matrix.indices, matrix.data)
        np.maximum.at(high, matrix.indices, matrix.data)
        return low, high

    @cached_property
    def magnitudes(self) -> Floats:
        """The largest absolute value of each feature, or 1 for one that is zero throughout."""
        magnitudes = np.abs(self.extremes).max(axis=0)
        return np.where(magnitudes > 0, magnitudes, 1.0)

    @property
    def peaks(self) -> Floats:
        """The largest distance of each feature from its offset, outliers included."""
        return np.asarray(np.abs(self.centred.extremes).max(axis=0))

    @cached_property
    def sizes(self) -> Floats:
        """The ordinary size of each feature, which leaves out its outliers.

        Where episodes never end it is the range, since a constant changes no decision. Otherwise,
        and for a feature that is itself constant, it is the largest absolute value.
        """
        return self.sizes_given(None) if self._original is None else self._original.sizes

    def sizes_given(self, used: Mask | None) -> Floats:
        """The `sizes`, where an expert is known to collect only the `used` rows of the matrix."""
        (low, high), endless = self.extremes, not self.mdp.terminal.any()
        sizes = np.where(endless & self._varies, high - low, self.magnitudes)
        matrix = self.centred.matrix
        # A feature with a single non-zero value has no outlier.
        for i, rows, values in _by_column(matrix, np.bincount(matrix.indices) > 1):
            top = outlier_threshold(values, None if used is None else values[used[rows]])
            if top < np.inf:
                sizes[i] = np.ptp(np.append(values[np.abs(values) <= top], 0.0)) if endless else top
        return sizes

    @cached_property
    def offsets(self) -> Floats:
        """A constant part of each feature. Where episodes never end, it changes no decision."""
        offsets = np.zeros(len(self.names))
        if self._original is None and not self.mdp.terminal.any():
            never_zero = np.bincount(self.matrix.indices) == self._n_rows
            for i, _, values in _by_column(self.matrix, never_zero):
                offsets[i] = offset_of(values)
        return offsets

    @cached_property
    def centred(self) -> Features:
        """The features less their offsets, which give the same margins with no digits lost."""
        if not self.offsets.any():
            return self
        shifted = np.flatnonzero(self.offsets)
        counted = paying(self.mdp).ravel() if self.per_action else np.ones(self.mdp.n_states)
        offsets = csr(counted[:, None] * 1.0) @ csr(self.offsets[None])
        matrix = csr(self.matrix - offsets)
        matrix.data[~self._varies[matrix.indices] & np.isin(matrix.indices, shifted)] = 0.0
        matrix.eliminate_zeros()
        return replace(self, matrix=matrix, _original=self)

    @property
    def _n_rows(self) -> int:
        return int(paying(self.mdp).sum()) if self.per_action else self.mdp.n_states

    @cached_property
    def parts(self) -> tuple[Features, ...]:
        """These features as a sum of a part by state and, if there is one, a part by action.

        An episode's last state has no action, so the two parts are counted separately.
        """
        if not self.per_action:
            return (self,)
        mdp, counted = self.mdp, paying(self.mdp)
        first = np.arange(mdp.n_states) * mdp.n_actions + counted.argmax(axis=1)
        by_state = self.matrix[first]
        rows = np.flatnonzero(mdp.allowed)
        differences = csr(self.matrix[rows] - by_state[rows // mdp.n_actions])
        by_action = np.bincount(differences.indices, np.abs(differences.data), len(self.names)) > 0
        kept = ~by_action[by_state.indices] | mdp.terminal[entry_rows(by_state)]
        states = Features(mdp, some_entries(by_state, kept), self.names, per_action=False)
        kept = by_action[self.matrix.indices] & mdp.allowed.ravel()[entry_rows(self.matrix)]
        actions = replace(self, matrix=some_entries(self.matrix, kept))
        return (states, actions) if by_action.any() else (states,)

    @property
    def _varies(self) -> Mask:
        low, high = self.extremes
        return np.asarray(high - low > 4 * EPSILON * self.magnitudes)

    def reward(self, weights: Floats) -> Floats:
        """Φw, of shape S or S×A."""
        flat = np.asarray(self.matrix @ weights)
        return flat.reshape(self.mdp.shape) if self.per_action else flat

    def __repr__(self) -> str:
        return f"Features({len(self.names)} on {self.mdp!r})"


def _by_column(matrix: Sparse, wanted: Mask) -> Iterator[tuple[int, Ints, Floats]]:
    """The position, rows and values of each wanted column."""
    columns = csr(matrix.T) if wanted.any() else matrix
    for i in np.flatnonzero(wanted).tolist():
        entries = slice(columns.indptr[i], columns.indptr[i + 1])
        yield i, columns.indices[entries], columns.data[entries]


def paying(mdp: MDP) -> Mask:
    """S×A: the entries of a reward that count, which are allowed actions and terminal states."""
    return np.asarray(mdp.allowed | mdp.terminal[:, None])


def as_features(mdp: MDP, features: FeaturesLike | Features | None) -> Features:
    """Check a user's features.

    They are an S×k or S×A×k array, a DataFrame with a column for each, or a mapping of name to
    anything that `as_reward` takes; a mapping of each context to one of these; or one function
    that gives them all. Without any there is one for each state, named after it, which all steps,
    contexts and destinations share.
    """
    if isinstance(features, Features) and features.mdp is mdp:
        return features
    if features is None:
        original, index = mdp.over(mdp.states.parts[mdp.stacking.added :])
        names = Labels.distinct("weight", original.states)
        return Features(mdp, selector(index, len(names)), names, per_action=False)
    if callable(features):
        return _from_columns(mdp, tabulated_features(mdp, features))
    given: Any = features.to_frame() if isinstance(features, pd.Series) else features
    if isinstance(given, pd.DataFrame) and by_next_state(mdp, given) is not None:
        names = Labels.of("weight", given.columns)
        matrix, by_move = averaged(mdp, given, "the table of features"), dict(given.copy().items())
        return Features(mdp, matrix, names, per_action=True, by_move=by_move)
    if isinstance(given, Mapping | pd.DataFrame):
        return _from_columns(mdp, _columns(mdp, given))
    array: Any = given if sparse.issparse(given) else floats(given, "features")
    view, index = by_position(mdp, array)
    if array.shape[:-1] not in ((view.n_states,), view.shape) or not array.shape[-1]:
        raise _wrong_shape(mdp, array.shape)
    if array.ndim == 3:
        return _from_columns(mdp, _columns(mdp, array))
    matrix = csr(array)[index]
    matrix.sum_duplicates()
    if (bad := np.flatnonzero(~np.isfinite(matrix.data))).size:
        state, name = mdp.state(entry_rows(matrix)[bad[0]]), matrix.indices[bad[0]]
        raise InputError(f"the feature {name} is {matrix.data[bad[0]]} in {state}")
    return Features(mdp, matrix, Labels.of("weight", None, matrix.shape[1]), per_action=False)


def _columns(mdp: MDP, features: Any) -> list[tuple[Hashable, Any]]:
    """Each feature's name and values. Features by context become values by context."""
    if isinstance(features, pd.Series | pd.DataFrame):
        return list(pd.DataFrame(features).items())
    if not isinstance(features, Mapping):
        array = floats(features, "features")
        if array.ndim < 2:
            raise _wrong_shape(mdp, array.shape)
        return list(enumerate(np.moveaxis(array, -1, 0)))
    part = member_part(mdp, features)
    # The keys are contexts only if each is one and holds features: a feature may have the name of a
    # context, or a number that is also a step.
    by_member = part is not None and (mdp.states.part(part)[0].locate(features) != ABSENT).all()
    if not by_member or not all(map(_holds_features, features.values())):
        return list(features.items())
    by_name: dict[Hashable, dict[Hashable, Any]] = {}
    for key, own in features.items():
        for name, values in _columns(mdp, own):
            by_name.setdefault(name, {})[key] = values
    return list(by_name.items())


def _holds_features(given: Any) -> bool:
    """Whether it can be several features, and not only the values of one."""
    if isinstance(given, Mapping):
        return all(map(np.iterable, given.values()))
    return not isinstance(given, list | tuple | np.ndarray) or np.ndim(given) > 1


def _from_columns(mdp: MDP, given: list[tuple[Hashable, Any]]) -> Features:
    names = Labels.of("weight", [name for name, _ in given])
    if not names:
        raise _wrong_shape(mdp, (mdp.n_states, 0))
    given = [(name, tabulated(mdp, values, f"the feature {name!r}")) for name, values in given]
    columns = [as_reward(mdp, values, f"the feature {name!r}") for name, values in given]
    by_state = frozenset(name for name, x in zip(names, columns, strict=True) if x.ndim == 1)
    if per_action := any(column.ndim == 2 for column in columns):
        counted = paying(mdp)
        columns = [(x if x.ndim == 2 else x[:, None] * counted).ravel() for x in columns]
    by_move = {name: deepcopy(values) for name, values in given if _has_next_state(mdp, values)}
    matrix = csr(np.column_stack(columns))
    return Features(mdp, matrix, names, per_action, by_move=by_move, by_state=by_state)


def _has_next_state(mdp: MDP, values: Any) -> bool:
    """Whether one feature depends on the next state, in all contexts or in some."""
    if member_part(mdp, values) is not None:
        return any(by_next_state(mdp, own) is not None for own in values.values())
    return by_next_state(mdp, values) is not None


def _wrong_shape(mdp: MDP, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"features must be S×k or S×A×k with S = {mdp.n_states}, A = {mdp.n_actions} and "
        f"k ≥ 1, but have shape {shape}"
    )


def reward_as_feature(mdp: MDP, reward: RewardLike) -> Features:
    """A reward as the only feature, whose weight is 1."""
    table = as_reward(mdp, reward)
    return Features(mdp, csr(table.reshape(-1, 1)), Labels.of("weight", None, 1), table.ndim == 2)
