"""How a label is spelled in a cell, on the way in and on the way out."""

import re
import unicodedata
from collections.abc import Hashable

# Apostrophes count as part of the formula, so that a label which starts with one comes back whole.
_FORMULA = re.compile(r"'*\s*(?![+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)[=+\-@]")
MISSING = re.compile(r"NA|\.[a-z]?")
"""A missing value as R and Stata write it."""


def guarded(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would run it from a CSV file."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The inverse of `guarded`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def tidy(text: str) -> str:
    """`text` without what nobody sees: surrounding spaces, and how an accent is encoded."""
    return unicodedata.normalize("NFC", text.strip().strip("\ufeff\u200b").strip())


def likeness(text: str) -> str:
    """Without letter case, width, spacing, hidden characters and a final period."""
    text = unicodedata.normalize("NFKC", text)
    text = text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")
    return " ".join(text.casefold().split()).removesuffix(".")


def heading(text: Hashable) -> str:
    """The same for `next_state`, `Next State` and `next-state`."""
    return re.sub(r"[ _-]", "", likeness(str(text)))
