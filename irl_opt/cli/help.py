"""A command's `--help`: its options by subject, each with a plain word for its value."""

from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import Any, get_args

from typer.core import TyperCommand

from irl_opt.cli.destination import Saving
from irl_opt.cli.inputs import LogTables, Tables

MODEL, EXPERT, REWARD = "The model", "The expert", "The reward"
CHANGE, CASES, METHOD, INTERVALS = "The change", "What to run", "The method", "Uncertainty"
COLUMNS, LOG_COLUMNS = "Reading the tables", "Reading the log"
SOLVING, OUTPUT, OTHER = "Solving", "Output", "Other options"

SUBJECTS = {
    CASES: "folders name families model sepsis roads targets quick",
    MODEL: "saved transitions discount example terminal horizon context destinations zones start "
    "pool unseen fixed_transitions",
    EXPERT: "policy log exceptions continue_episodes",
    REWARD: "reward features column require nonnegative r_max intercept",
    CHANGE: "new_transitions new_features scale answer baseline",
    METHOD: "method choose l1 points break_ties mistakes epsilon tolerance strict",
    INTERVALS: "errors resamples ratio draws",
    COLUMNS: "",
    LOG_COLUMNS: "",
    SOLVING: "solver solvers form time_limit max_rounds jobs seed",
    OUTPUT: "intervals help",
    OTHER: "",
}
"""In the order shown, with the names of the commands' parameters."""
SHARED = {Tables: COLUMNS, LogTables: LOG_COLUMNS, Saving: OUTPUT}
"""The subject of any other option that is a field of one of these."""

VALUES = {
    "COLUMN": "state action next_state probability context column episode step terminated "
    "truncated weight link directed",
    "STATE": "terminal start",
    "NODES": "destinations zones",
    "NAMES": "solvers families targets",
    "FOLDER": "model",
    "[FOLDER]...": "folders",
    "LINKS TRIPS": "roads",
    "NUMBER": "discount l1 intercept mistakes every",
    "N": "exceptions",
    "SECONDS": "time_limit",
    "ACTION": "pool",
    "CONSTRAINT": "require",
    "NAME=FACTOR": "scale",
    "STATE=ACTION": "answer",
    "NAME/NAME": "ratio",
}
"""The word for an option's value, where its type does not say enough."""
BY_TYPE = {Path: "FILE", int: "N", float: "NUMBER"}


def subject(name: str) -> str:
    """The heading under which the parameter of this name stands."""
    named = (title for title, names in SUBJECTS.items() if name in names.split())
    shared = (title for group, title in SHARED.items() if name in {x.name for x in fields(group)})
    return next(named, None) or next(shared, OTHER)


def _word(annotation: Any) -> str | None:
    """The word for the first type that has one, in such as `list[Path] | None`."""
    if isinstance(annotation, type) and annotation in BY_TYPE:
        return BY_TYPE[annotation]
    return next(filter(None, map(_word, get_args(annotation))), None)


class Command(TyperCommand):
    """A command that shows its help by subject."""

    def _value(self, name: str) -> str:
        assert self.callback is not None
        declared = signature(self.callback).parameters.get(name)
        named = (word for word, names in VALUES.items() if name in names.split())
        return next(named, None) or _word(declared and declared.annotation) or "NAME"

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (x for x in self.params if x.param_type_name == "argument")
        return ["[OPTIONS]", *(self._value(str(x.name)) for x in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in SUBJECTS}
        for parameter in self.get_params(ctx):
            name = str(parameter.name)
            parameter.metavar = self._value(name)
            if record := parameter.get_help_record(ctx):
                shown = parameter.metavar if parameter.param_type_name == "argument" else record[0]
                rows[subject(name)].append((shown, record[1]))
        # One width for all sections. A longer name has its text on the next line.
        width = 24
        for title, own in rows.items():
            if own:
                with formatter.section(title):
                    formatter.write_dl([(x.ljust(width), text) for x, text in own], col_max=width)
