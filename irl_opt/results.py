"""What every result can do: become a table, a plot or a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import pandas as pd

from irl_opt.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from irl_opt.reports.outputs import Outputs


class Result(ABC):
    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def outputs(self) -> Outputs:
        """Its table, record, plot and report. Each result imports its own from `reports`."""

    def plot(self, path: PathLike | None = None) -> Figure:
        """A Matplotlib figure, which is also written to `path` if there is one."""
        return self.outputs().plot(path)

    def save(self, path: PathLike) -> None:
        """By the suffix: the table (csv, tsv, xlsx), json, a plot (png, svg, pdf), html or md."""
        self.outputs().save(path)
