"""The price of each constraint, in the user's labels and units."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.compiler.compilation import Compilation
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound
from irl_opt.language.sources import Axes
from irl_opt.language.terms import Box, Optimal
from irl_opt.model.labels.names import index_of
from irl_opt.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Duals(Mapping[Any, Any]):
    """How fast the objective grows as a constraint's right-hand side is raised.

    That side is `margin` for `Optimal`, with a Series by (state, action); `r_max` for `Box`, with
    a Series by weight; and the right of the comparison for a side constraint, with a number or a
    Series. Look one up by the constraint itself, by an equal one, or by its text.
    """

    _prices: dict[Constraint, tuple[Floats, Axes]]
    _experts: dict[Constraint, Hashable]
    """Whose each `Optimal` is, where there are several experts."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Constraint) or key not in self._prices:
            alike = [constraint for constraint in self if str(constraint) == str(key)]
            if len(alike) != 1:
                how = "pass the one you declared, or give each expert a name"
                raise KeyError(f"{len(alike)} constraints read {key}; {how}")
            key = alike[0]
        prices, axes = self._prices[key]
        if not axes:
            return float(prices[0]) if len(prices) == 1 else pd.Series(prices, name="dual")
        return pd.Series(prices, index_of(_columns(axes)), name="dual")

    def __iter__(self) -> Iterator[Constraint]:
        return iter(self._prices)

    def __len__(self) -> int:
        return len(self._prices)

    def to_frame(self) -> pd.DataFrame:
        """Give all the duals in one table.

        Returns
        -------
        pandas.DataFrame
            A row for each, with the `constraint`, the labels that it is about, and the `dual`.
        """
        frames = [
            pd.DataFrame(
                {
                    "constraint": str(constraint),
                    **self._expert(constraint, len(prices)),
                    **{name: column.astype(object) for name, column in _columns(axes).items()},
                    "dual": prices,
                }
            )
            for constraint, (prices, axes) in self._prices.items()
        ]
        frame = pd.concat([pd.DataFrame(columns=["constraint"]), *frames], ignore_index=True)
        return frame.reindex(columns=[*frame.columns.difference(["dual"], sort=False), "dual"])

    def _expert(self, constraint: Constraint, rows: int) -> dict[str, pd.Index[Any]]:
        if constraint not in self._experts:
            return {}
        return {
            "expert": pd.Index(
                [self._experts[constraint]] * rows, dtype=object, tupleize_cols=False
            )
        }

    def __repr__(self) -> str:
        return f"Duals({', '.join(map(str, self))})"


def _columns(axes: Axes) -> dict[str, pd.Index[Any]]:
    return {name: x for labels, at in axes for name, x in labels.columns(at).items()}


def decode_duals(compilation: Compilation, rows: Floats, columns: Floats) -> Duals:
    """Turn the duals of rows and columns, in the user's units, into those of the constraints."""
    scope, problem = compilation.scope, compilation.problem
    by_weight = ((scope.names, np.arange(len(scope.names))),)
    # Where two constraints set the same limit, the first of them gets its price.
    box = compilation.weights.box_duals(columns)
    floors = {s: b.floor_duals(rows, columns) for s, b in compilation.margin_blocks.items()}
    prices: dict[Constraint, tuple[Floats, Axes]] = {}
    experts: dict[Constraint, Hashable] = {}
    for constraint in problem.constraints:
        if isinstance(constraint, Optimal):
            source, at, least = constraint.floors(scope)
            binding = compilation.margins(source).floor[at] == least
            prices[constraint] = (
                floors[source][at] * binding * constraint.divisors(at),
                source.axes(at),
            )
            floors[source][at[binding]] = 0.0
            if scope.source_names:
                experts[constraint] = scope.source_names[source]
        elif isinstance(constraint, Box):
            binding = compilation.weights.box == constraint.limits(scope)
            prices[constraint] = box * binding, by_weight
            box = box * ~binding
        elif isinstance(constraint, Bound):
            axes = by_weight if constraint.excess.per_weight else ()
            prices[constraint] = rows[compilation.side_rows[constraint]], axes
    sign = -1.0 if problem.maximizing else 1.0
    signed = {key: (sign * values + 0.0, axes) for key, (values, axes) in prices.items()}
    return Duals(signed, experts)
