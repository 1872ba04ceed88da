"""Margins that were estimated, in place of those of an expert in an MDP."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.language.sources import Axes, Sizes, Source
from irl_opt.model.labels.names import Labels
from irl_opt.numerics.arrays import Floats, Ints, Sparse, floats
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.types import MaskLike, MatrixLike


class Samples(Source):
    """Estimated margins, which a term takes as ``on=`` in place of an expert in an MDP.

    Parameters
    ----------
    margins : MatrixLike
        Row j, times the weights, is how much better the expert's action is than deviation j.
    groups : list of labels, optional
        The state that each row belongs to. By default each row is a state of its own.
    names : list of labels, optional
        The weights' names. By default they are a DataFrame's columns, or those of the problem.
    name : hashable, optional
        What duals and conflicts call these samples.

    Raises
    ------
    InputError
        If a margin is not finite, or the shapes do not agree.
    """

    def __init__(
        self,
        margins: MatrixLike,
        groups: Iterable[Hashable] | None = None,
        *,
        names: Iterable[Hashable] | None = None,
        name: Hashable = None,
    ) -> None:
        self.name = name
        matrix = floats(margins, "the sampled margins")
        if matrix.ndim != 2 or matrix.size == 0:
            raise InputError(
                f"the sampled margins must be a deviations×weights matrix, not {matrix.shape}"
            )
        if names is None and isinstance(margins, pd.DataFrame):
            names = margins.columns
        self.named = names is not None
        self.names = Labels.of("weight", names, matrix.shape[1])
        if not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise InputError(
                f"the sampled margins hold {matrix[row, column]} in row {row}, "
                f"for the weight {self.names[column]!r}"
            )
        given = pd.Series(range(len(matrix)) if groups is None else list(groups))
        if len(given) != len(matrix) or given.isna().any():
            raise InputError(f"groups needs a label for each of {len(matrix)} rows of margins")
        codes, labels = pd.factorize(given)
        self._group_labels = Labels.of("group", labels)
        self._rows = np.argsort(codes, kind="stable")
        self._groups: Ints = codes[self._rows]
        sizes = np.abs(matrix).max(axis=0)
        self.sizes: Floats = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        self._matrix = np.where(np.abs(matrix) < ROUNDING * self.sizes, 0.0, matrix)[self._rows]

    @property
    def groups(self) -> Ints:
        """The group of each sample, in rising order."""
        return self._groups

    def gradient(self, mix: Sparse, *, ties: bool = False) -> Floats:
        return np.asarray(mix @ self._matrix)

    def evaluate(self, weights: Floats) -> Floats:
        """Compute the margin of each sample."""
        return self._matrix @ weights

    compiled_margins = evaluate

    def at_deviations(self, table: Floats, *, ties: bool = False) -> Floats:
        """Give the table back, since each sample is a deviation."""
        return table

    def sizes_at(self, units: Floats, amounts: Floats) -> Sizes:
        """Find each margin's largest term, but no less than the smallest unit of reward."""
        sizes = np.maximum((np.abs(self._matrix) * units).max(axis=1), (units * self.sizes).min())
        return Sizes(sizes, sizes, np.zeros(0), np.zeros(len(sizes), bool))

    def select(self, where: MaskLike | None) -> Ints:
        """The rows that a mask with one entry per row picks."""
        mask = np.ones(len(self._rows)) if where is None else floats(where, "where")
        if mask.shape != self._rows.shape:
            raise InputError(f"where needs a truth value for each of {len(self._rows)} samples")
        return np.flatnonzero(mask[self._rows])

    def axes(self, rows: Ints, *, ties: bool = False) -> Axes:
        numbers = Labels.of("row", None, len(self._rows))
        return (self._group_labels, self.groups[rows]), (numbers, self._rows[rows])

    def __repr__(self) -> str:
        if self.name is not None:
            return f"Samples({self.name!r})"
        return f"Samples({len(self._rows)} margins in {len(self._group_labels)} groups)"
