"""Summaries, tables, plots and pages. Importing a result's report registers it."""

from irl_opt.reports import (
    apprentice,
    comparison,
    family,
    fit,
    improvement,
    plan,
    prediction,
    ranges,
    sampled,
    solution,
    sweep,
)

__all__ = [
    "apprentice",
    "comparison",
    "family",
    "fit",
    "improvement",
    "plan",
    "prediction",
    "ranges",
    "sampled",
    "solution",
    "sweep",
]
