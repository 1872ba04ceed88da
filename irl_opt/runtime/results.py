"""What every result can do: show itself, and become a table, a plot or a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import singledispatch
from typing import TYPE_CHECKING, Any

import pandas as pd

from irl_opt.runtime.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPR_ROWS = 20
"""A longer table is shown by its first and last rows."""


class Result(ABC):
    """The base of everything that a method returns and that can be shown or saved."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Give the result's table.

        Returns
        -------
        pandas.DataFrame
            A copy, with the user's labels.
        """

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw the result.

        Parameters
        ----------
        path : str or path, optional
            A .png, .svg or .pdf file to write the figure to as well.

        Returns
        -------
        matplotlib.figure.Figure
            It shows itself in a notebook, and opens no window.

        Raises
        ------
        InputError
            If the path has another suffix.
        WriteError
            If the file cannot be written.
        """
        figure: Figure = self.outputs().plot(path)
        return figure

    def save(self, path: PathLike) -> None:
        """Write the result to a file, whole or not at all.

        Parameters
        ----------
        path : str or path
            Its suffix chooses what is written: the table (.csv, .tsv, .xlsx, or .tex for LaTeX),
            the full record (.json), the plot (.png, .svg, .pdf) or the report (.html, .md).
            A result of `recover` or `fit` can also be saved whole (.npz), for `load`.

        Raises
        ------
        InputError
            If the suffix is unknown, the file is a table that was read as an input, or an .npz
            cannot hold the whole result.
        WriteError
            If the file cannot be written.
        """
        self.outputs().save(path)

    def outputs(self) -> Any:
        """Look up the table, record, plot and report that `reports` has for this type of result.

        Returns
        -------
        irl_opt.reports.outputs.Outputs
            Each part is made only when it is asked for.
        """
        return replace(outputs_of(self), result=self)

    def _headline(self) -> str:
        """The first line of the `repr`."""
        return type(self).__name__

    def _repr_table(self) -> pd.DataFrame:
        """The table below it, which must cost no further work."""
        return self.to_frame()

    def __repr__(self) -> str:
        frame = self._repr_table()
        table = frame.to_string(index=False, max_rows=REPR_ROWS, min_rows=REPR_ROWS // 2)
        return f"{self._headline()}\n{table}"

    def _repr_html_(self) -> str:
        """The report's summary, which a notebook shows in place of the `repr`."""
        summary: str = self.outputs().notebook()
        return summary


@singledispatch
def outputs_of(result: Result) -> Any:
    """A result's `Outputs`. Each report registers itself here, so no result imports one."""
    raise NotImplementedError(f"no report is registered for {type(result).__name__}")
