"""The interface that `Expert` and `Samples` share: margins that are linear in the weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from irl_opt.model.features import Features
from irl_opt.model.labels.names import Labels
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr
from irl_opt.numerics.scale import without_rounding
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.types import MaskLike

Axes: TypeAlias = tuple[tuple[Labels, Ints], ...]
"""Pairs (labels, index): entry i of a vector is about labels[index[i]] on each axis."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """The size of each of a source's margins, in the shape that `evaluate` gives."""

    net: Floats
    """After its terms have cancelled. It is the unit of a row over the weights."""
    gross: Floats
    """Before they cancel. It is the unit of a row over the policy's values."""
    values: Floats
    """By state: the size of the rewards that make up its value."""
    always_zero: Mask
    """The margins that are zero under all weights."""


@dataclass(frozen=True, eq=False)
class Contrast:
    """The margins D V + F w of some (state, action) pairs, each numbered s·A + a."""

    pairs: Ints
    choices: Sparse
    """A row for each pair and a column for each s·A + a: what the expert does, less that pair."""
    transitions: Sparse
    """The MDP's matrix."""
    features: Sparse
    """F."""

    @cached_property
    def successors(self) -> Sparse:
        """D. With dense transitions it is large, and a few weights can do without it."""
        return without_rounding(csr(self.choices @ self.transitions), 1.0)

    @property
    def empty(self) -> Mask:
        """The pairs for which it is zero under every reward."""
        empty, moves = np.diff(self.features.indptr) == 0, self.transitions
        if empty.any():
            # Random values tell nearly all the other rows of D from zero, without building them.
            probe = self.choices @ (moves @ np.random.default_rng(0).random(moves.shape[1]))
            empty &= np.abs(np.asarray(probe)) <= ROUNDING * moves.shape[1]
        if empty.any():
            empty[empty] = np.diff(self.keep(empty).successors.indptr) == 0
        return np.asarray(empty)

    def keep(self, mask: Mask) -> Contrast:
        """Only the pairs that the mask picks."""
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        return Contrast(self.pairs[rows], self.choices[rows], self.transitions, self.features[rows])


@dataclass(frozen=True, eq=False)
class ValueEquations:
    """Margins in terms of the policy's values V, which solve (I − γP_π)V = Φ_π w."""

    chain: Chain
    features: Features
    deviations: Contrast
    ties: Contrast


class Source(ABC):
    """Where margins come from. Each is a linear function of the weights.

    A source has deviations, whose margins the terms sum or bound, and may have ties, which are
    margins that must be zero.
    """

    name: Hashable = None
    """What the user calls it, if anything."""
    names: Labels
    """Of the weights."""
    named = True
    """Whether the user chose those names. Otherwise the weights are matched by position."""
    sizes: Floats
    """The ordinary size of each weight's feature."""
    plans = False
    """Whether its margins depend on planning in unseen states. They are then only concave."""

    @property
    @abstractmethod
    def groups(self) -> Ints:
        """The state of each deviation, in rising order."""

    @property
    def equations(self) -> ValueEquations | None:
        """The margins in terms of values, for a source that has a model."""
        return None

    @property
    def n_states(self) -> int:
        """The states whose values the margins depend on."""
        return 0

    @property
    def n_ties(self) -> int:
        """How many margins must be zero."""
        return 0

    @cached_property
    def unit_sizes(self) -> Sizes:
        """The sizes when each weight can give a reward of 1."""
        return self.sizes_at(1 / self.sizes, 1 / self.sizes)

    @abstractmethod
    def evaluate(self, weights: Floats) -> Floats:
        """Compute all margins, in the source's own shape, independently of the program's rows."""

    @abstractmethod
    def sizes_at(self, units: Floats, amounts: Floats) -> Sizes:
        """Find the size of each margin, from the weights' units and their actual sizes."""

    @abstractmethod
    def at_deviations(self, table: Floats, *, ties: bool = False) -> Floats:
        """Pick the entries for the deviations, or the ties, out of what `evaluate` gives."""

    @abstractmethod
    def compiled_margins(self, weights: Floats) -> Floats:
        """Compute the margin of each deviation as the program's rows would."""

    @abstractmethod
    def gradient(self, mix: Sparse, *, ties: bool = False) -> Floats:
        """The matrix G with mix @ margins = G w, for the deviations or else for the ties."""

    @abstractmethod
    def select(self, where: MaskLike | None) -> Ints:
        """The deviations that a user's mask picks."""

    @abstractmethod
    def axes(self, rows: Ints, *, ties: bool = False) -> Axes:
        """The user's labels for some of the deviations, or of the ties."""


def describe(axes: Axes, i: int) -> str:
    """The labels of entry i, for a message."""
    return f"[{', '.join(str(labels[index[i]]) for labels, index in axes)}]"
