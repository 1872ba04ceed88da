"""The look that all plots share. They are made without pyplot, so no window or state is left."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import cell

BLUE, ORANGE, GREEN, RED, GREY = "#2166ac", "#e08214", "#1b9e77", "#b2182b", "#8a93a5"
COLOURS = BLUE, ORANGE, GREEN, RED, "#7b3294", GREY
LONGEST_LABEL = 40


class Plot(Figure):
    """A figure that shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def new_figure(
    columns: int = 1, rows: int = 1, *, size: tuple[float, float] = (6.4, 3.8), **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `size` inches and its axes, row by row."""
    figure = Plot(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=COLOURS)
    return figure, axes


def plain(label: Any) -> str:
    """A user's label, such that Matplotlib shows it as typed and not as mathematics."""
    text = cell(label)
    if len(text) > LONGEST_LABEL:
        text = f"{text[: LONGEST_LABEL - 13]}…{text[-12:]}"
    return text.replace("$", r"\$")


def label_rows(ax: Axes, labels: Sequence[Any]) -> None:
    """Name the rows 0, 1, … of a horizontal chart, from the top down."""
    ax.set_yticks(np.arange(len(labels)), [plain(label) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)


def draw_bars(ax: Axes, labels: Sequence[Any], values: Floats) -> None:
    """Signed horizontal bars."""
    ax.barh(np.arange(len(values)), values, color=np.where(values < 0, RED, BLUE).tolist())
    ax.axvline(0, color=GREY, linewidth=0.8)
    label_rows(ax, labels)


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as "png", "svg" or "pdf"."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        if kind == "svg":  # There the viewer's fonts draw the labels.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        else:
            _offer_installed_fonts(figure)
        figure.savefig(buffer, format=kind, dpi=150)
    return buffer.getvalue()


def _offer_installed_fonts(figure: Figure) -> None:
    """Let Matplotlib fall back on any installed font for a label that its own font cannot draw."""
    own = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    regular = [
        f for f in font_manager.fontManager.ttflist if (f.style, f.weight) == ("normal", 400)
    ]
    # Last Resort has every character, as a box.
    families = sorted({font.name for font in regular if "Resort" not in font.name})
    for text in figure.findobj(Text):
        if not all(c.isascii() or own.get_char_index(ord(c)) for c in text.get_text()):
            text.set_fontfamily([*text.get_fontfamily(), *families])
