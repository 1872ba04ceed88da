"""Time against size, and the performance profile of Dolan and Moré (2002)."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from irl_opt.comparison.family import FamilyComparison
from irl_opt.reports.figures import COLOURS, new_figure, plain

MARKERS = "os^Dv<>PX"


def overview(family: FamilyComparison) -> Figure:
    """Both plots side by side or, for problems of several kinds, the profile alone."""
    if len(set(family.groups.values())) > 1:
        return profile(family)
    figure, (left, right) = new_figure(2, size=(9.5, 3.8))
    _draw_growth(left, family, list(family.comparisons))
    _draw_profile(right, family)
    return _with_legend(figure, family)


def profile(family: FamilyComparison) -> Figure:
    figure, (ax,) = new_figure(size=(7.0, 3.8))
    _draw_profile(ax, family)
    return _with_legend(figure, family)


def growth(family: FamilyComparison) -> Figure:
    """A panel for each kind of problem."""
    groups: dict[str, list[Hashable]] = {}
    for name in family.comparisons:
        groups.setdefault(family.groups.get(name, ""), []).append(name)
    columns = min(len(groups), 3)
    rows = -(-len(groups) // columns)
    size = (7.0, 3.8) if len(groups) == 1 else (1.5 + 3.0 * columns, 2.8 * rows)
    figure, axes = new_figure(columns, rows, size=size, sharey=True)
    for ax, (group, names) in zip(axes, groups.items(), strict=False):
        _draw_growth(ax, family, names)
        ax.set_title(plain(group), fontsize=10)
    for ax in axes[len(groups) :]:
        ax.remove()
    return _with_legend(figure, family)


def _style(i: int, **changes: str) -> dict[str, Any]:
    """Each solver differs in colour, dashes and marker, so that print in grey tells them apart."""
    return {
        "color": COLOURS[i % len(COLOURS)],
        "linestyle": ("-", "--", "-.", ":")[i % 4],
        "marker": MARKERS[i % len(MARKERS)],
        "markersize": 4,
        **changes,
    }


def _with_legend(figure: Figure, family: FamilyComparison) -> Figure:
    lines = [Line2D([], [], **_style(i)) for i in range(len(family.solvers))]
    names = [plain(name) for name in family.solvers]
    figure.legend(lines, names, loc="outside right upper", frameon=False, fontsize=9)
    return figure


def _draw_growth(ax: Axes, family: FamilyComparison, names: list[Hashable]) -> None:
    """Against the first measure of size that tells the problems apart, or else by their names."""
    rows = [i for i, name in enumerate(family.comparisons) if name in names]
    times = family.times().to_numpy()[rows]
    for measure, label in (("states", "states"), ("nonzeros", "non-zeros of the program")):
        sizes = np.array([getattr(family.comparisons[name], measure) for name in names])
        if 0 < sizes.min() < sizes.max():
            ax.set(xscale="log", xlabel=label)
            _plain_ticks(ax.xaxis, sizes)
            break
    else:
        sizes = np.arange(len(names))
        ax.set_xticks(sizes, [plain(name) for name in names], rotation=30, ha="right")
    # A marker for each run, and a line through the median of the runs of each size.
    medians = pd.DataFrame(times).groupby(sizes).median()
    for i, own in enumerate(times.T):
        ax.plot(sizes, own, **_style(i, linestyle=""))
        ax.plot(medians.index, medians[i], **_style(i, marker=""))
    ax.set_ylabel("seconds")
    if np.isfinite(times).any():
        ax.set_yscale("log")
        _plain_ticks(ax.yaxis, family.times().to_numpy())


def _draw_profile(ax: Axes, family: FamilyComparison) -> None:
    ratios = family._over_fastest().to_numpy()
    edge = 1.5 * np.fmax.reduce(ratios, None, initial=1.5)
    for i, own in enumerate(ratios.T):
        steps = np.unique([1.0, *own[np.isfinite(own)], edge])
        solved = 100 * (own <= steps[:, None]).mean(axis=1)
        ax.step(steps, solved, where="post", markevery=slice(-1), clip_on=False, **_style(i))
    ax.set(xscale="log", xlim=(1, edge), ylim=(0, 102), ylabel="% of problems verified")
    ax.set_xlabel("within this many times the fastest run")
    _plain_ticks(ax.xaxis, np.array([1, edge]))


def _plain_ticks(axis: Any, values: Any) -> None:
    """Label a logarithmic axis with plain numbers, at 1, 2 and 5 where it is short."""
    span = np.nanmax(values) / np.nanmin(values)
    steps = (1.0,) if span > 100 else (1.0, 2.0, 5.0) if span > 4 else range(1, 10)
    axis.set_major_locator(LogLocator(subs=tuple(steps)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())
