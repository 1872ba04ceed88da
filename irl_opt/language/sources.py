"""What the margin terms need of an expert or of samples, whichever they are given."""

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
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse
from irl_opt.numerics.tolerances import CONSTANT_SHARE, TOLERANCE  # noqa: F401
from irl_opt.numerics.tolerances import ROUNDING as RESIDUE  # noqa: F401
from irl_opt.types import MaskLike

Axes: TypeAlias = tuple[tuple[Labels, Ints], ...]
"""Pairs (labels, index): entry i of a vector is about labels[index[i]] on each axis."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """The sizes of reward that enter a source's comparisons, in the shape that `evaluate` gives."""

    entering: Floats
    """What errors are judged against."""
    uncancelled: Floats
    """The same before anything cancels, which is what a row in terms of values holds."""
    values: Floats
    """By state: the size of the rewards that make up its value."""
    unfelt: Mask
    """The comparisons that no weights can change."""


@dataclass(frozen=True, eq=False)
class Contrast:
    """D V + F w for some (state, action) pairs, each numbered s·A + a."""

    pairs: Ints
    successors: Sparse
    """D."""
    features: Sparse
    """F."""

    @property
    def empty(self) -> Mask:
        """The pairs for which it is zero under every reward."""
        return np.asarray(np.diff(self.successors.indptr + self.features.indptr) == 0)

    def keep(self, mask: Mask) -> Contrast:
        """Only the pairs that the mask picks."""
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        return Contrast(self.pairs[rows], self.successors[rows], self.features[rows])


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
    """The most reward that one unit of each weight can give."""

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
        """Compute the margins of all comparisons, in any shape, without the compiler's help."""

    @abstractmethod
    def sizes_at(self, units: Floats, amounts: Floats) -> Sizes:
        """Find the sizes that enter each comparison, from the weights' units and actual sizes."""

    @abstractmethod
    def at_deviations(self, table: Floats, *, ties: bool = False) -> Floats:
        """Pick the entries for the deviations, or the ties, out of what `evaluate` gives."""

    @abstractmethod
    def shortfall(self, margins: Floats, sizes: Sizes, where: MaskLike | None) -> str | None:
        """Name a comparison that the expert loses, given what `evaluate` gave."""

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
