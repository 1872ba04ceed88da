"""irl-opt fit"""

import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from irl_opt.algorithms.fitting.fit import fit
from irl_opt.arrays import count
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import load_features, load_log, parse_l1
from irl_opt.deadline import Deadline
from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound, Expression, as_expression
from irl_opt.language.variables import Weight, Weights
from irl_opt.model.estimation import estimate_mdp
from irl_opt.model.mdp import MDP
from irl_opt.model.policy import USE_FIT
from irl_opt.reports.fit import fit_outputs
from irl_opt.reports.progress import progress_bar
from irl_opt.tables import read_mdp, read_policy


def fit_command(
    log: options.Log = None,
    episode: options.EpisodeColumn = None,
    step: options.StepColumn = None,
    state: options.StateColumn = None,
    action: options.ActionColumn = None,
    next_state: options.NextStateColumn = None,
    terminated: options.TerminatedColumn = None,
    every: options.Every = None,
    policy: options.Policy = None,
    transitions: options.Transitions = None,
    discount: options.Discount = None,
    features: options.Features = None,
    column: options.FeatureColumns = None,
    pool: Annotated[
        list[str] | None,
        Option(
            help="Without --transitions: ACTION leads to the same states from anywhere, and "
            "ACTION=shift changes a numbered state alike everywhere. May be repeated."
        ),
    ] = None,
    unseen: Annotated[
        str | None, Option(help="For pairs with no observed outcome: error, disallow or stay.")
    ] = None,
    require: Annotated[
        list[str] | None,
        Option(help="Such as 'wear <= 0', 'a >= b', 'a = 1' or '* <= 0'. May be repeated."),
    ] = None,
    l1: Annotated[str, Option(help="The L1 weight, or auto: by held-out episodes.")] = "auto",
    resamples: Annotated[
        int | None, Option(help="For the bootstrap: 200, or fewer with many weights.")
    ] = None,
    jobs: Annotated[int, Option(help="Processes for the bootstrap.")] = 1,
    solver: options.Solver = "auto",
    seed: options.Seed = 0,
    max_rounds: Annotated[int | None, Option(help="Stop the final fit early.")] = None,
    time_limit: options.TimeLimit = None,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.ReportPath = None,
    json: options.Json = False,
) -> None:
    """Fit a reward to a log of decisions, which may be partial and noisy."""
    destination = Destination([log, policy, transitions, features], out, plot, report, json)
    if (log is None) == (policy is None):
        raise InputError("give either --log, or --policy for a table of action probabilities")
    if discount is None:
        raise InputError("missing --discount")
    if transitions is not None and (pool or unseen):
        raise InputError("--pool and --unseen shape an estimated model, so leave out --transitions")
    count(jobs, "--jobs")
    count(resamples or 0, "--resamples", least=0)
    deadline = Deadline.after(time_limit)
    with progress_bar() as progress:
        given: Any = log and load_log(
            log,
            every,
            episode=episode,
            step=step,
            state=state,
            action=action,
            next_state=next_state,
            terminated=terminated,
        )
        if transitions is not None:
            mdp = read_mdp(transitions, discount)
        elif log is None:
            raise InputError("a policy shows no transitions, so --policy needs --transitions")
        else:
            rules = dict(map(_pool, pool or ()))
            mdp = estimate_mdp(given, discount, pool=rules, unseen=unseen or "error")
        result = fit(
            mdp,
            given if policy is None else _read_policy(policy, mdp),
            features=load_features(features, column, mdp),
            l1=parse_l1(l1),
            subject_to=list(map(_requirement, require or ())),
            solver=solver,
            seed=seed,
            max_rounds=max_rounds,
            time_limit=deadline,
            progress=progress,
        )
        # The solvers run threads, which a forked process would lose.
        workers = ProcessPoolExecutor(jobs, get_context("spawn")) if jobs > 1 else nullcontext()
        with workers as executor:
            assessment = result.assess(
                resamples, executor=executor, time_limit=deadline, progress=progress
            )
    destination.deliver(fit_outputs(result.to_frame, lambda: assessment))


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    return np.nan


def _pool(text: str) -> tuple[str, str]:
    action, _, rule = (part.strip() for part in text.rpartition("="))
    return (action, rule) if rule in ("shift", "anywhere") and action else (text, "anywhere")


def _requirement(text: str) -> Constraint:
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
    right = Weight(other) if np.isnan(value := _number(other)) else as_expression(value)
    return Bound(left, "==" if sense == "=" else sense, right)


def _read_policy(path: Path, mdp: MDP) -> Any:
    try:
        return read_policy(path, mdp)
    except InputError as error:
        advice = "give observed decisions, in some states or in all, as --log"
        raise InputError(str(error).replace(USE_FIT, advice)) from None
