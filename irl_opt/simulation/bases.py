"""The usual features of a simulator's states: Gaussian, tile and one-hot."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irl_opt.errors import InputError
from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Floats, Ints, floats
from irl_opt.runtime.arguments import count
from irl_opt.simulation.simulator import States

MOST_FEATURES = 100_000


class _GridBasis:
    """Features that are laid evenly over a box, in some or all of the state's coordinates."""

    scale = 1.0

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        counts: ArrayLike,
        dimensions: ArrayLike | None,
        copies: int = 1,
    ) -> None:
        self.low, self.high, self.counts = as_box(low, high, counts, "counts")
        self.dimensions = None if dimensions is None else np.atleast_1d(dimensions)
        if self.dimensions is not None and (
            self.dimensions.shape != self.low.shape or self.dimensions.dtype.kind not in "iu"
        ):
            raise InputError(f"dimensions needs a position for each of {len(self.low)} axes")
        if (size := copies * np.prod(self.counts, dtype=float)) > MOST_FEATURES:
            raise InputError(f"{size:,.0f} features are past the limit of {MOST_FEATURES:,}")

    def _points(self, states: States) -> Floats:
        points = np.asarray(states, float).reshape(len(states), -1)
        width = points.shape[1]
        if self.dimensions is None and width == len(self.low):
            return points
        if self.dimensions is None or self.dimensions.max() >= width:
            raise InputError(
                f"the basis has {len(self.low)} axes, but a state has {width} coordinates; "
                f"dimensions= picks among them, counting from 0"
            )
        return points[:, self.dimensions]


class GaussianBasis(_GridBasis):
    """Features that are Gaussian bumps of height 1, centred on the points of an even grid.

    Call it with n states to get their n×k features.

    Parameters
    ----------
    low, high : ArrayLike
        The first and the last centre along each axis. One number stands for all axes.
    counts : ArrayLike
        The number of centres along each axis, at least 2.
    width : ArrayLike, optional
        The standard deviation along each axis. By default it is the distance between centres.
    dimensions : ArrayLike, optional
        The coordinates of the state that the features depend on, counted from 0. By default all.

    Attributes
    ----------
    names : list of str
        A name for each feature.

    Raises
    ------
    InputError
        If the box or a width is not valid, or there would be more than 100,000 features.
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        counts: ArrayLike,
        *,
        width: ArrayLike | None = None,
        dimensions: ArrayLike | None = None,
    ) -> None:
        super().__init__(low, high, counts, dimensions)
        count(self.counts.min(), "the number of Gaussians along an axis", least=2)
        self.centers = list(map(np.linspace, self.low, self.high, self.counts))
        steps = (self.high - self.low) / (self.counts - 1)
        given = steps if width is None else floats(width, "width")
        if given.shape not in ((), steps.shape) or not (np.isfinite(given) & (given > 0)).all():
            raise InputError(f"width must be a number above 0, or one for each axis, not {width!r}")
        self.width = np.broadcast_to(given, steps.shape)
        self.names = [f"gaussian {_joined(at)}" for at in product(*map(range, self.counts))]

    def __call__(self, states: States) -> Floats:
        """Give the n×k features of n states."""
        result = None
        # A Gaussian is the product of one for each axis, which saves most of the exponentials.
        for x, centers, width in zip(self._points(states).T, self.centers, self.width, strict=True):
            z = x[:, None] / width - centers / width
            z *= z
            z *= -0.5
            np.exp(z, out=z)
            result = z if result is None else np.einsum("ni,nj->nij", result, z).reshape(len(x), -1)
        return np.asarray(result)


class TileBasis(_GridBasis):
    """Features that are 1 in the tile that holds the state, and 0 in every other.

    Call it with n states to get their n×k features. A state outside the box counts for the nearest
    tile.

    Parameters
    ----------
    low, high : ArrayLike
        The corners of the box. One number stands for all axes.
    counts : ArrayLike
        The number of tiles along each axis.
    tilings : int, optional
        The number of grids of tiles, each shifted against the others.
    dimensions : ArrayLike, optional
        The coordinates of the state that the features depend on, counted from 0. By default all.

    Attributes
    ----------
    names : list of str
        A name for each feature.

    Raises
    ------
    InputError
        If the box is not valid, or there would be more than 100,000 features.
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        counts: ArrayLike,
        *,
        tilings: int = 1,
        dimensions: ArrayLike | None = None,
    ) -> None:
        self.tilings = count(tilings, "tilings")
        super().__init__(low, high, counts, dimensions, self.tilings)
        self.names = [
            f"tile {_joined(at)}" + (f" of tiling {tiling}" if tilings > 1 else "")
            for tiling, *at in product(range(tilings), *map(range, self.counts))
        ]

    def __call__(self, states: States) -> Floats:
        """Give the n×k features of n states."""
        position = (self._points(states) - self.low) / (self.high - self.low) * self.counts
        result = np.zeros((len(position), self.tilings, self.counts.prod()))
        for tiling in range(self.tilings):
            # Odd multiples keep the grids from lining up along the diagonal.
            shift = (tiling * (2 * np.arange(len(self.low)) + 1) / self.tilings + 0.5) % 1 - 0.5
            cell = np.floor(position + shift).clip(0, self.counts - 1).astype(np.intp)
            tile = np.ravel_multi_index(tuple(cell.T), tuple(self.counts))
            result[np.arange(len(tile)), tiling, tile] = 1.0
        return result.reshape(len(position), -1)


class OneHotBasis:
    """One feature for each of the states 0, 1, …, which is 1 there and 0 elsewhere.

    Call it with n states to get their n×k features.

    Parameters
    ----------
    states : int or Iterable[Hashable]
        The number of states, or their names in order.

    Attributes
    ----------
    names : sequence
        A name for each feature.

    Raises
    ------
    InputError
        If there is no state, or a name is repeated.
    """

    scale = 1.0

    def __init__(self, states: int | Iterable[Hashable]) -> None:
        names = states if isinstance(states, Iterable) else range(count(states, "states"))
        self.names = Labels.of("weight", names)

    def __call__(self, states: States) -> Floats:
        """Give the n×k features of n states."""
        indices = np.asarray(states).reshape(len(states), -1)
        result = np.asarray(indices[:, :1] == np.arange(len(self.names)), float)
        if indices.shape[1] != 1 or result.sum() != len(states):
            raise InputError(
                f"a one-hot basis takes the states 0 to {len(self.names) - 1}, not "
                f"{states[result.sum(axis=1).argmin()]}"
            )
        return result


def as_box(low: Any, high: Any, counts: Any, what: str) -> tuple[Floats, Floats, Ints]:
    """The corners of a box and a count for each axis. One number stands for all axes."""
    parts = [floats(low, "low").ravel(), floats(high, "high").ravel(), np.ravel(counts)]
    if len({len(part) for part in parts} - {1}) > 1 or not all(map(len, parts)):
        raise InputError(f"low, high and {what} must each have one entry, or one for each axis")
    low, high, counts = np.broadcast_arrays(*parts)
    if not (np.isfinite([low, high]).all() and (low < high).all()):
        raise InputError(f"low must be below high, and both finite, but they are {low} and {high}")
    return low, high, np.array([count(n, what) for n in counts.tolist()])


def _joined(at: Iterable[int]) -> str:
    return ",".join(map(str, at))
