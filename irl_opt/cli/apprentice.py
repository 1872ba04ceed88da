"""The command `irl-opt apprentice`."""

from typing import Annotated, Any

from typer import Option

from irl_opt.algorithms.apprenticeship.apprentice import METHODS, apprentice
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import LogTables, load
from irl_opt.errors import InputError
from irl_opt.reports.progress import progress_bar


@options.grouped
def apprentice_command(
    *,
    transitions: options.Transitions = None,
    policy: options.Policy = None,
    log: options.Log = None,
    discount: options.Discount = None,
    features: options.Features = None,
    column: options.FeatureColumns = None,
    example: options.ExampleName = None,
    tables: LogTables,
    start: Annotated[
        list[str] | None,
        Option(help="A start state; may be repeated. By default the log's first states, or all."),
    ] = None,
    method: Annotated[str, Option(help=f"auto, {', '.join(METHODS)}.")] = "auto",
    epsilon: Annotated[
        float | None, Option(help="The gap to reach, in the features' own units.")
    ] = None,
    continue_episodes: Annotated[
        bool, Option(help="Let episodes that were cut off go on in the model.")
    ] = True,
    nonnegative: Annotated[
        bool, Option("--nonnegative", help="For lp: more of each feature is better.")
    ] = False,
    solver: options.Solver = "auto",
    max_rounds: Annotated[int, Option(help="For max-margin and projection.")] = 10_000,
    time_limit: options.TimeLimit = None,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.ReportPath = None,
    json: options.Json = False,
) -> None:
    """Find a policy that does as well as the expert, whatever the features' weights are."""
    destination = Destination([transitions, policy, log, features], out, plot, report, json)
    with progress_bar() as progress:
        expert: Any
        if example is None and discount is None:
            discount = tables.default_discount
        if example is not None:
            if log is not None or start:
                raise InputError("an example brings its own expert, so leave out --log and --start")
            inputs = load(example, transitions, policy, features, discount, column, tables)
            mdp, expert, table = inputs.mdp, inputs.policy, inputs.features
        elif transitions is None or discount is None or (log is None) == (policy is None):
            raise InputError(
                "give --transitions, --discount and either --policy or --log; or try "
                "--example gridworld"
            )
        else:
            mdp = tables.mdp(transitions, discount, start=start or None)
            if log is not None:
                expert = tables.log(log).align(mdp)
                if not start:
                    mdp = mdp.with_start(expert.start())
            elif policy is not None:
                expert = tables.policy(policy, mdp)
            table = tables.features(features, column, mdp)
            tables.check_used()
        result = apprentice(
            mdp,
            expert,
            features=table,
            method=method,
            epsilon=epsilon,
            continue_episodes=continue_episodes,
            nonnegative=nonnegative,
            solver=solver,
            max_rounds=max_rounds,
            time_limit=time_limit,
            progress=progress,
        )
    destination.deliver(result.outputs())
