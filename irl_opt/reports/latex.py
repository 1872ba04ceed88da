"""A table as a LaTeX `tabular`, which needs no package."""

import re

import numpy as np
import pandas as pd

from irl_opt.numerics.arrays import Mask
from irl_opt.reports.document import cell, numeric_columns

_ESCAPED = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    # After the end of a row, these would be read as its options.
    | {"[": "{[}", "*": "{*}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "–": r"\textendash{}",
    }
)


def latex(table: pd.DataFrame, bold: Mask | None = None, notes: tuple[str, ...] = ()) -> str:
    """The table without its index. `bold` marks cells, and `notes` become comments above it."""
    bold = np.zeros(table.shape, bool) if bold is None else bold
    numeric = numeric_columns(table)
    rows = [
        [
            rf"\textbf{{{_text(x)}}}" if marked else _text(x)
            for x, marked in zip(row, marks, strict=True)
        ]
        for row, marks in zip(table.itertuples(index=False), bold, strict=True)
    ]
    head, *body = (" & ".join(row) + r" \\" for row in [map(_text, table.columns), *rows])
    lines = [
        *(f"% {cell(note)}" for note in notes),
        rf"\begin{{tabular}}{{{''.join(np.where(numeric, 'r', 'l'))}}}",
        *(r"\hline", head, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _text(value: object) -> str:
    # TeX would join two hyphens, commas or apostrophes into one sign.
    text = re.sub(r"([-,'])(?=\1)", r"\1{}", cell(value).translate(_ESCAPED))
    is_negative = isinstance(value, int | float | np.number) and text.startswith("-")
    return f"$-${text[1:]}" if is_negative else text
