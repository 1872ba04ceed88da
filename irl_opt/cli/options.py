"""The options that several commands share."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from irl_opt import types
from irl_opt.errors import InputError
from irl_opt.model.criterion import as_discount


def parse_discount(text: str) -> types.Discount:
    """The discount that was typed."""
    word = text.strip().lower()
    try:
        return as_discount(word if word == "average" else float(word))
    except ValueError:
        raise BadParameter(f"give a number from 0 to 1, or average, not {text!r}") from None


Transitions = Annotated[
    Path | None, Option("--transitions", help="Table: state,action,next_state,probability.")
]
Policy = Annotated[Path | None, Option("--policy", help="Table: state,action[,probability].")]
Features = Annotated[
    Path | None,
    Option("--features", help="Table: state[,action][,next_state] and a column per feature."),
]
FeatureColumns = Annotated[
    list[str] | None,
    Option("--column", help="A column of --features to use; may be repeated. By default all."),
]
Discount = Annotated[
    Any,  # A number, "average" or None, which Typer cannot take as a union.
    Option(
        "--discount",
        parser=parse_discount,
        metavar="NUMBER|average",
        help="Up to 1, where episodes end; or average, for the reward per step in the long run.",
    ),
]
ExampleName = Annotated[
    str | None,
    Option(
        "--example",
        help="In place of files: gridworld, grid, garnet, regions, maintenance, apprenticeship.",
    ),
]
ModelFolders = Annotated[
    list[Path] | None,
    Option("--model", help="Holds the tables transitions, policy and perhaps features; repeat it."),
]
L1Weight = Annotated[
    str, Option("--l1", help="The weight of the L1 term, or auto: 0.9 of the one that gives zero.")
]
RMax = Annotated[float, Option("--r-max", help="The most reward that any one feature gives.")]
OptionalRMax = Annotated[
    float | None,
    Option(
        "--r-max",
        help="The most reward that any one feature gives. By default --require sets the scale, "
        "or else it is 1.",
    ),
]
Solver = Annotated[
    str, Option("--solver", help="auto, cvxpy, pulp, glop, highs, piqp, cholesky or name:engine.")
]
Form = Annotated[str, Option("--form", help="sparse, dense or auto.")]
TimeLimit = Annotated[float | None, Option("--time-limit", help="In seconds.")]
Seed = Annotated[int, Option("--seed", help="The same seed gives the same answer.")]
Out = Annotated[
    Path | None, Option("--out", help="Write the table: .csv, .tsv, .xlsx, .tex or .json.")
]
Plot = Annotated[Path | None, Option("--plot", help="Write the plot: .png, .svg or .pdf.")]
ReportPath = Annotated[Path | None, Option("--report", help="Write the report: .html or .md.")]
Save = Annotated[
    Path | None, Option("--save", help="Write the whole result as .npz, for a later --from.")
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of the summary.")]
Log = Annotated[Path | None, Option("--log", help="Table: one row for each observed step.")]
EpisodeColumn = Annotated[
    str | None,
    Option("--episode", help="The log's column of episodes; none; or row, for one in each row."),
]
StepColumn = Annotated[
    str | None, Option("--step", help="The log's column of steps or dates, or none.")
]
TerminatedColumn = Annotated[
    str | None, Option("--terminated", help="The log's column of real endings, or none.")
]
TruncatedColumn = Annotated[
    str | None, Option("--truncated", help="The log's column of episodes cut off, or none.")
]
WeightColumn = Annotated[
    str | None, Option("--weight", help="The log's column of how often each row counts, or none.")
]
Every = Annotated[str | None, Option("--every", help="A step's length (days for dates), or row.")]
StateColumn = Annotated[
    list[str] | None,
    Option(
        "--state", help="The column of states, or one for each part: age,school. May be repeated."
    ),
]
ActionColumn = Annotated[list[str] | None, Option("--action", help="The column of actions.")]
NextStateColumn = Annotated[
    list[str] | None,
    Option("--next-state", help="The column of next states, or one for each part."),
]
ProbabilityColumn = Annotated[
    list[str] | None, Option("--probability", help="The column of probabilities.")
]
Terminal = Annotated[
    list[str] | None,
    Option("--terminal", help="A terminal state of --transitions; may be repeated."),
]
Horizon = Annotated[
    int | None,
    Option("--horizon", help="End after so many decisions. Tables may have a column step, from 0."),
]
Context = Annotated[
    str | None,
    Option("--context", help="The column that tells apart several models which share one reward."),
]
Destinations = Annotated[
    list[str] | None,
    Option(
        "--destinations",
        help="Read --transitions as links, state,next_state, with trips to these nodes: a,b or "
        "1-387 or all.",
    ),
]
LinkColumn = Annotated[
    list[str] | None, Option("--link", help="The column of the ids of a network's links.")
]
Directed = Annotated[
    str | None,
    Option("--directed", help="The column that is true for one-way links; or yes or no for all."),
]
Zones = Annotated[
    list[str] | None,
    Option("--zones", help="Nodes that trips may not pass through: a,b or 1-38 or none."),
]


FILES = (
    "--transitions",
    "--policy",
    "--features",
    "--new-transitions",
    "--new-features",
    "--baseline",
    "--log",
    "--reward",
    "--sepsis",
    "--from",
    "--save",
    "--out",
    "--intervals",
    "--plot",
    "--report",
)


def refuse_repeats(arguments: list[str]) -> None:
    """Typer would keep the last file, and drop the others without a word."""
    names = [argument.partition("=")[0] for argument in arguments]
    for option in FILES:
        if names.count(option) > 1:
            raise InputError(f"{option} takes one file, but is given {names.count(option)} times")


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter, which Typer sees spread out."""
    own = signature(command).parameters
    groups: dict[str, Any] = {
        x.name: x.annotation for x in own.values() if is_dataclass(x.annotation)
    }
    members = {name: signature(group).parameters for name, group in groups.items()}
    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in members.get(name, {name: own[name]}).values()
    ]

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members[name]})
        command(**values)

    spread.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return spread
