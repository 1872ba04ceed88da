"""Every way in which a result can be shown or saved. A file's suffix chooses among them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.archive import file as archive
from irl_opt.errors import InputError
from irl_opt.reports.document import Report
from irl_opt.reports.latex import latex
from irl_opt.reports.terminal import markdown
from irl_opt.runtime.files import PathLike, replacing, suffix_of
from irl_opt.tables import originals
from irl_opt.tables.writer import TABLES, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_VERSION = 1
PLOTS = (".png", ".svg", ".pdf")
SUFFIXES = (*TABLES, ".json", *PLOTS, ".html", ".md", ".tex")


@dataclass(frozen=True)
class Outputs:
    """Each part is made only when it is asked for."""

    kind: str
    table: Callable[[], pd.DataFrame]
    record: Callable[[], Mapping[str, Any]]
    figure: Callable[[], Figure] | None
    report: Callable[[], Report]
    latex: Callable[[], str] | None = None
    """The table for a paper, where that is not `table`."""
    result: object = None
    """What an archive would hold."""

    def json(self) -> str:
        """The verdicts and the record, as JSON."""
        verdicts = [{"mark": v.mark, "text": v.text} for v in self.report().verdicts]
        return as_json(self.kind, {"verdicts": verdicts, **self.record()})

    def notebook(self) -> str:
        """The report's summary, as HTML for a notebook."""
        from irl_opt.reports.page import notebook_html  # Jinja is slow to import.

        return notebook_html(self.report())

    def plot(self, path: PathLike | None = None) -> Figure:
        """The figure, which is also written to `path` if there is one."""
        if self.figure is None:
            raise InputError(f"there is no plot of the {self.kind}; write a table or a report")
        figure = self.figure()
        if path is not None:
            from irl_opt.reports.figures import rendered

            _write(path, rendered(figure, suffix_of(path, PLOTS)[1:]))
        return figure

    def save(self, path: PathLike) -> None:
        """Write the part that the suffix of `path` names, but never over an input."""
        suffix = suffix_of(path, (*SUFFIXES, archive.SUFFIX))
        if suffix in TABLES:
            originals.protect(path)
            write_table(self.table(), path)
            originals.note(path, None)
        elif suffix == archive.SUFFIX:
            archive.save(self.result, path)
        elif suffix in PLOTS:
            self.plot(path)
        elif suffix == ".tex":
            _write(path, (self.latex() if self.latex else latex(self.table())).encode())
        elif suffix == ".html":
            from irl_opt.reports.page import html

            _write(path, html(self.report()).encode())
        else:
            _write(path, (markdown(self.report()) if suffix == ".md" else self.json()).encode())


def as_json(kind: str, record: Mapping[str, Any]) -> str:
    """Strict JSON: frames become lists of rows, and NaN and infinities become null."""
    return json.dumps({"version": JSON_VERSION, "kind": kind, **_plain(record)}, indent=1) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    if value is None or value is pd.NA:
        return None
    return value if isinstance(value, int | str) else str(value)


def _write(path: PathLike, content: bytes) -> None:
    originals.protect(path)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    originals.note(path, None)
