"""The table and the plot of ranges."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from irl_opt.numerics.arrays import largest
from irl_opt.reports.document import Report, Section, Verdict
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of
from irl_opt.solving.ranges import Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LABELS = 60


@outputs_of.register
def ranges_outputs(ranges: Ranges) -> Outputs:
    table = ranges.to_frame().reset_index()
    section = Section("Ranges", table=table, figures={"Ranges": lambda: _figure(ranges)})
    report = Report("What the constraints determine", [*map(Verdict, ranges.notes)], [section])
    record = {"exact": ranges.exact, "notes": ranges.notes, "ranges": table}
    return Outputs("ranges", lambda: table, lambda: record, lambda: _figure(ranges), lambda: report)


def _figure(ranges: Ranges) -> Figure:
    from irl_opt.reports.figures import BLUE, GREY, label_rows, new_figure

    ends = ranges.to_frame().to_numpy()
    rows, finite = np.arange(len(ends)), np.isfinite(ends)
    edge = 1.3 * (largest(ends[finite]) or 1.0)
    note = "\n".join(textwrap.fill(note, 105) for note in ranges.notes)
    height = 1 + 0.26 * min(len(rows), MOST_LABELS) + 0.15 * len(note.splitlines())
    figure, (ax,) = new_figure(size=(6.4, height))
    ax.axvline(0, color=GREY, linewidth=0.8)
    shown = ends.clip(-edge, edge)
    ax.hlines(rows, shown[:, 0], shown[:, 1], color=BLUE, linewidth=2.5)
    for side, arrow in enumerate("<>"):
        for picked, marker in ((finite[:, side], "o"), (np.isinf(ends[:, side]), arrow)):
            ax.plot(shown[picked, side], rows[picked], marker, color=BLUE, markersize=6)
    if len(rows) <= MOST_LABELS:
        label_rows(ax, ranges.names)
    else:
        ax.set(ylabel="position in the table", ylim=(len(rows), -1))
    ax.set_xlabel("from the lowest to the highest value")
    if note:
        figure.suptitle(note, fontsize=8, x=0.01, ha="left")
    return figure
