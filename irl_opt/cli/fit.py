"""The command `irl-opt fit`."""

import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import numpy as np
from typer import Option

from irl_opt.algorithms.fit.assessment import check_method
from irl_opt.algorithms.fit.covariance import Errors
from irl_opt.algorithms.fit.fit import fit
from irl_opt.cli import options
from irl_opt.cli.destination import Saving, check_paths
from irl_opt.cli.inputs import LogTables, parse_l1
from irl_opt.cli.running import running
from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound, Expression, as_expression
from irl_opt.language.variables import Weight, Weights
from irl_opt.model.features import as_features
from irl_opt.model.labels.names import Labels
from irl_opt.model.logs.estimation import estimate_mdp
from irl_opt.reports.fit import fit_outputs
from irl_opt.runtime.arguments import count
from irl_opt.runtime.files import suffix_of
from irl_opt.runtime.interrupts import end_with_parent
from irl_opt.tables.writer import TABLES
from irl_opt.types import Discount

UNUSED_DISCOUNT = 0.9
"""For the model, where the fit estimates its own."""
SWITCHES: dict[str, bool | Literal["auto"]] = {"auto": "auto", "on": True, "off": False}
Pool = Annotated[
    list[str] | None,
    Option(
        help="Without --transitions: ACTION leads to the same states from anywhere, and "
        "ACTION=shift changes a numbered state alike everywhere. May be repeated."
    ),
]
Unseen = Annotated[
    str | None, Option(help="For pairs with no observed outcome: error, disallow or stay.")
]
Intercept = Annotated[
    str, Option(help="A constant for each step where episodes can end: auto, off or a number.")
]
Mistakes = Annotated[
    str, Option(help="A share of decisions drawn at random: auto, on, off or a number.")
]
FixedTransitions = Annotated[
    bool,
    Option(
        "--fixed-transitions",
        help="Take the estimated transitions as known, and do not fit them with the weights.",
    ),
]
Require = Annotated[
    list[str] | None,
    Option(help="Such as 'wear <= 0', 'a >= b', 'a = 1' or '* <= 0'. May be repeated."),
]


@options.grouped
def fit_command(
    *,
    log: options.Log = None,
    tables: LogTables,
    policy: options.Policy = None,
    transitions: options.Transitions = None,
    discount: Annotated[
        str | None,
        Option(help="A number from 0 to 1, average, or estimate to fit the discount too."),
    ] = None,
    features: options.Features = None,
    column: options.FeatureColumns = None,
    pool: Pool = None,
    unseen: Unseen = None,
    fixed_transitions: FixedTransitions = False,
    require: Require = None,
    l1: Annotated[str, Option(help="The L1 weight, or auto: by held-out episodes.")] = "auto",
    intercept: Intercept = "auto",
    mistakes: Mistakes = "auto",
    errors: Annotated[
        str, Option(help="The standard errors: clustered, hessian, bhhh or bootstrap.")
    ] = "clustered",
    ratio: Annotated[
        list[str] | None, Option(help="Two weights, as in 'wear/price'. May be repeated.")
    ] = None,
    resamples: Annotated[int | None, Option(help="Use a bootstrap of this size.")] = None,
    jobs: Annotated[int, Option(help="Processes for the bootstrap.")] = 1,
    solver: options.Solver = "auto",
    seed: options.Seed = 0,
    max_rounds: Annotated[int | None, Option(help="Stop the final fit early.")] = None,
    time_limit: options.TimeLimit = None,
    destination: Saving,
    intervals: Annotated[
        Path | None, Option(help="Write the weights with their intervals to this table.")
    ] = None,
) -> None:
    """Fit a reward to a log of decisions, which may be partial and noisy."""
    destination.check([log, policy, transitions, features])
    if intervals is not None:
        suffix_of(intervals, TABLES)
        check_paths([], [*destination.paths, intervals])
    if (log is None) == (policy is None):
        raise InputError("give either --log, or --policy for a table of action probabilities")
    if tables.discount(discount) is None:
        raise InputError("missing --discount")
    discount = str(tables.discount(discount))
    if transitions is not None and (pool or unseen):
        raise InputError("--pool and --unseen shape an estimated model, so leave out --transitions")
    count(jobs, "--jobs")
    method, resamples = check_method(cast(Errors, errors.strip().lower()), resamples)
    estimate = discount.strip().lower() == "estimate"
    known: Discount = UNUSED_DISCOUNT if estimate else parse_number(discount)
    if discount.strip().lower() == "average":
        known = "average"
    elif np.isnan(known):
        raise InputError(
            f"--discount must be a number such as 0.95, or estimate, or average, not {discount!r}"
        )
    with running(solver, time_limit):
        given: Any = log and tables.log(log)
        if transitions is not None:
            mdp = tables.mdp(transitions, known)
        elif log is None:
            raise InputError("a policy shows no transitions, so --policy needs --transitions")
        else:
            rules = dict(map(parse_pool, pool or ()))
            mdp = estimate_mdp(given, known, pool=rules, unseen=unseen or "error")
        expert = given if policy is None else tables.policy(policy, mdp)
        table = as_features(mdp, tables.features(features, column, mdp))
        tables.check_used()
        ratios = [_ratio(text, table.names) for text in ratio or ()]
        result = fit(
            mdp,
            expert,
            features=table,
            l1=parse_l1(l1),
            intercept=parse_switch(intercept, "--intercept"),
            mistakes=parse_switch(mistakes, "--mistakes"),
            discount="estimate" if estimate else None,
            transitions="fixed" if fixed_transitions else "auto",
            subject_to=list(map(parse_requirement, require or ())),
            seed=seed,
            max_rounds=max_rounds,
        )
        # The solvers run threads, which a forked process would lose.
        workers = jobs > 1 and ProcessPoolExecutor(jobs, get_context("spawn"), end_with_parent)
        with workers or nullcontext() as executor:
            assessment = result.assess(resamples, errors=method, executor=executor)
    try:
        outputs = fit_outputs(result.to_frame, lambda: assessment, ratios)
        destination.deliver(replace(outputs, result=result))
    finally:
        if intervals is not None:
            assessment.save(intervals)


def parse_switch(text: str, option: str) -> float | Literal["auto"]:
    if text.strip().lower() in SWITCHES:
        return SWITCHES[text.strip().lower()]
    if np.isnan(value := parse_number(text)):
        raise InputError(f"{option} must be auto, on, off or a number, not {text!r}")
    return value


def _ratio(text: str, names: Labels) -> tuple[str, str]:
    """A name may hold a slash itself, as in 'cost/km / price'."""
    pairs = [(text[:i].strip(), text[i + 1 :].strip()) for i, x in enumerate(text) if x == "/"]
    if not pairs:
        raise InputError(f"--ratio takes two weights with a slash, as in 'a/b', not {text!r}")
    pair = max(pairs, key=lambda pair: sum(names.find(name) is not None for name in pair))
    for name in pair:
        names.position(name, "--ratio")
    return pair


def parse_number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    return np.nan


def parse_pool(text: str) -> tuple[str, str]:
    action, _, rule = (part.strip() for part in text.rpartition("="))
    return (action, rule) if rule in ("shift", "anywhere") and action else (text, "anywhere")


def parse_requirement(text: str) -> Constraint:
    """On the right, what reads as a number is one."""
    parts = [part.strip() for part in re.split(r"(<=|>=|==?)", text)]
    if len(parts) != 3 or not all(parts):
        raise InputError(
            f"--require compares a weight with a number or another weight by <=, >= or =, as in "
            f"'wear <= 0' (in quotes), not {text!r}"
        )
    name, sense, other = parts
    if re.fullmatch(r"[+-]?\d*,\d+", other):
        raise InputError(
            f"--require takes numbers such as 1.5 or 1500, with no comma, not {other!r}"
        )
    left: Expression = Weights() if name == "*" else Weight(name)
    right = Weight(other) if np.isnan(value := parse_number(other)) else as_expression(value)
    return Bound(left, "==" if sense == "=" else sense, right)
