"""Drawing a fit: its weights with their intervals, and observed against fitted rates."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irl_opt.reports.figures import BLUE, GREY, ORANGE, label_rows, new_figure, plain

MOST_POINTS = 400
BANDS = 12


def weights_figure(intervals: pd.DataFrame, total: int) -> Figure:
    figure, (ax,) = new_figure(size=(4.6, 0.9 + 0.26 * len(intervals)))
    rows = np.arange(len(intervals))
    ax.axvline(0, color=GREY, linewidth=0.8)
    figures = intervals[["low", "high", "weight"]].to_numpy()
    edge = 1.3 * np.abs(figures[np.isfinite(figures)]).max(initial=0.0)
    low, high, _ = figures.clip(-edge, edge).T
    ax.hlines(rows, low, high, color=BLUE, linewidth=2, alpha=0.5)
    for end, marker in ((-np.inf, "<"), (np.inf, ">")):  # An arrow marks an interval with no end.
        for row in rows[(figures == end).any(axis=1)]:
            ax.plot(np.sign(end) * edge, row, marker=marker, color=BLUE, alpha=0.5)
    faces = np.where(intervals["identified"], BLUE, "white").tolist()
    ax.scatter(intervals["weight"], rows, c=faces, edgecolors=BLUE, zorder=3)
    label_rows(ax, list(intervals.index))
    label = "weight" + ", with its 95% interval" * bool(intervals["low"].notna().any())
    label += f" ({len(rows)} of {total:,})" * (len(rows) < total)
    ax.set_xlabel(label + "\nhollow: not determined by the data alone" * ("white" in faces))
    return figure


def profile_figure(profile: pd.DataFrame, decisions: float, estimate: pd.Series[float]) -> Figure:
    """The log-likelihood that is lost at each discount, with the estimate's interval."""
    figure, (ax,) = new_figure(size=(4.6, 3.2))
    lost = (profile["log_likelihood"] - profile["log_likelihood"].max()) * decisions
    if not np.isnan(estimate["low"]):
        ax.axvspan(estimate["low"], estimate["high"], color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(profile["discount"], lost, color=BLUE, marker=".")
    ax.set_xscale("logit")
    ticks = [0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999]
    ax.set_xticks(ticks, map(str, ticks))
    ax.minorticks_off()
    depth = float(np.clip(-1.05 * lost.min(), 3, 30))
    ax.set(xlabel="discount (shaded: 95% interval)", ylabel="log-likelihood less the best")
    ax.set_ylim(-depth, 0.05 * depth)
    return figure


def calibration_figure(rates: pd.DataFrame) -> Figure:
    """Pairs are binned by their fitted rate, so that rare actions are visible."""
    figure, (ax,) = new_figure(size=(4.2, 3.4))
    rates = rates.sort_values("fitted")
    sums = rates[["fitted", "observed"]].mul(rates["visits"], axis=0).assign(n=rates["visits"])
    weight = np.sqrt(rates["fitted"] * (1 - rates["fitted"]).clip(1e-9)) * rates["visits"] + 1e-12
    band = ((weight.cumsum() - weight / 2) / weight.sum() * BANDS).astype(int)
    sums = sums.groupby([band, rates["fitted"] > 0.5]).sum()
    fitted, observed = sums["fitted"] / sums["n"], sums["observed"] / sums["n"]
    top = 1.05 * max(fitted.max(), observed.max())
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    ax.scatter(fitted, observed, color=BLUE, zorder=3)
    ax.set(xlabel="fitted rate, in bands", ylabel="observed rate")
    return figure


def by_state_figure(rates: pd.DataFrame) -> Figure:
    """The rates of one action: along the states if they form a scale, else the most visited."""
    figure, (ax,) = new_figure(size=(4.2, 3.4))
    level = pd.to_numeric(rates["state"].astype(str), errors="coerce")
    rates = rates.assign(level=level).sort_values("level")
    # Where the fitted rate is erratic along numbered states, the numbers form no scale.
    smooth = rates["fitted"].diff().abs().sum() <= 3 * np.ptp(rates["fitted"].to_numpy())
    if np.isfinite(level).all() and smooth and 1 < len(rates) <= MOST_POINTS:
        area = 6 + 40 * rates["visits"] / rates["visits"].max()
        ax.scatter(rates["level"], rates["observed"], area, ORANGE, alpha=0.7, label="observed")
        ax.plot(rates["level"], rates["fitted"], color=BLUE, label="fitted")
        ax.set(xlabel="state (larger dots: more visits)", ylabel=_rate_of(rates))
    else:
        _draw_most_visited(ax, rates.nlargest(12, "visits"))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _draw_most_visited(ax: Axes, rates: pd.DataFrame) -> None:
    rows = np.arange(len(rates))
    ax.scatter(rates["observed"], rows, color=ORANGE, label="observed")
    ax.scatter(rates["fitted"], rows, color=BLUE, marker="x", label="fitted")
    label_rows(ax, list(rates["state"]))
    ax.set(xlabel=_rate_of(rates), ylabel="most visited states")


def _rate_of(rates: pd.DataFrame) -> str:
    return f"rate of {plain(rates['action'].iloc[0])}"
