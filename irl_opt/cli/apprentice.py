"""The command `irl-opt apprentice`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from irl_opt.algorithms.apprenticeship.apprentice import FINITE_ROUNDS, METHODS, apprentice
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import LogTables, Sources
from irl_opt.cli.running import running
from irl_opt.errors import InputError
from irl_opt.model.mdp import MDP


@options.grouped
def apprentice_command(
    *,
    sources: Sources,
    log: options.Log = None,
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
    max_rounds: Annotated[int, Option(help="For the loops.")] = FINITE_ROUNDS,
    time_limit: options.TimeLimit = None,
    destination: Destination,
) -> None:
    """Find a policy that does as well as the expert, whatever the features' weights are."""
    destination.check([*sources.files, log])
    if sources.example is not None and (log is not None or start):
        raise InputError("an example brings its own expert, so leave out --log and --start")
    with running(solver, time_limit):
        mdp, expert, table = _read(sources, log, tables, start or None)
        tables.check_used()
        result = apprentice(
            mdp,
            expert,
            features=table,
            method=method,
            epsilon=epsilon,
            continue_episodes=continue_episodes,
            nonnegative=nonnegative,
            max_rounds=max_rounds,
        )
    destination.deliver(result.outputs())


def _read(
    sources: Sources, log: Path | None, tables: LogTables, start: list[str] | None
) -> tuple[MDP, Any, Any]:
    """The model, the expert's policy or log, and the features."""
    if log is None and (sources.policy or sources.example):
        inputs = sources.read(tables, start)
        return inputs.mdp, inputs.policy, inputs.features
    discount = tables.discount(sources.discount)
    if log is None or sources.policy or sources.transitions is None or discount is None:
        raise InputError(
            "give --transitions, --discount and either --policy or --log; or try "
            "--example gridworld"
        )
    mdp = tables.mdp(sources.transitions, discount, start)
    expert = tables.log(log).align(mdp)
    if start is None:
        mdp = mdp.with_start(expert.start())
    return mdp, expert, tables.features(sources.features, sources.column, mdp)
