"""The command `irl-opt bench`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from irl_opt.bench.families import SIZES, Family, built_in
from irl_opt.bench.suite import DEFAULT_SOLVERS, DEFAULT_TIME_LIMIT, benchmark
from irl_opt.bench.targets import (
    apprenticeship,
    chain,
    contexts,
    control,
    decision_speed,
    decisions,
    demonstrations,
    finite,
    fitting,
    functions,
    large,
    logs,
    operations,
    proofs,
    simulation,
)
from irl_opt.bench.targets.roads import road_targets
from irl_opt.bench.targets.target import Target, targets_outputs
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.folders import in_folders
from irl_opt.cli.inputs import Sources, Tables, choose
from irl_opt.cli.running import running
from irl_opt.errors import InputError
from irl_opt.examples import icu_sepsis

TOPICS: dict[str, Callable[[bool], list[Target]]] = {
    "finite": finite.targets,
    **large.TOPICS,
    **operations.TOPICS,
    "simulation": simulation.targets,
    "apprenticeship": apprenticeship.targets,
    "apprentice-inventory": apprenticeship.inventory_targets,
    "control": control.targets,
    "logs": logs.targets,
    "fitting": fitting.targets,
    "chain": chain.targets,
    "contexts": contexts.targets,
    "functions": functions.targets,
    "decisions": decisions.targets,
    "decision-speed": decision_speed.targets,
    "demonstrations": demonstrations.targets,
    "demonstrations-speed": demonstrations.speed_targets,
    "proofs": proofs.targets,
}


@options.grouped
def bench_command(
    *,
    families: Annotated[
        str, Option(help=f"all, none, or some of {','.join(SIZES)},gymnasium.")
    ] = "all",
    model: options.ModelFolders = None,
    discount: options.Discount = None,
    reading: Tables,
    sepsis: Annotated[Path | None, Option(help="The dynamics.npz of ICU-Sepsis.")] = None,
    roads: Annotated[
        tuple[Path, Path] | None,
        Option(help="With --targets: the tables of a road network's links and of its trips."),
    ] = None,
    solvers: Annotated[str, Option(help="Separated by commas.")] = ",".join(DEFAULT_SOLVERS),
    time_limit: Annotated[float, Option(help="In seconds, for each run.")] = DEFAULT_TIME_LIMIT,
    targets: Annotated[
        str | None, Option(help=f"Measure our targets instead: all, or some of {','.join(TOPICS)}.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="The smallest cases only.")] = False,
    destination: Destination,
) -> None:
    """Time the solvers and hand-written baselines on models of growing size."""
    folders = in_folders(model or [], Sources(discount=discount))
    inputs = [sepsis, *(roads or ()), *(path for x in folders.values() for path in x.files)]
    destination.check(inputs)
    if targets is not None:
        if destination.plot:
            raise InputError("the targets have no plot; use --out or --report")
        topics = choose(targets, TOPICS, "topic")
        with running():
            found = [target for topic in topics.values() for target in topic(quick)]
            found += finite.sepsis_targets(sepsis) if sepsis else []
            found += decision_speed.sepsis_targets(sepsis) if sepsis else []
            found += road_targets(*roads, quick) if roads else []
        destination.deliver(targets_outputs(found))
        return
    if roads:
        raise InputError("--roads measures targets, so add --targets none")
    chosen: dict[str, Family] = choose(families, built_in(quick), "family")
    own: Family = {name: partial(sources.load, reading) for name, sources in folders.items()}
    if sepsis:
        own["ICU-Sepsis"] = partial(icu_sepsis, sepsis)
    # The user's files come first, so that a fault in them does not wait for the other families.
    chosen = {name: {name: make} for name, make in own.items()} | chosen
    with running():
        result = benchmark(chosen, solvers, time_limit=time_limit)
    destination.deliver(result.outputs())
    if not result.summary()["verified"].any():
        raise Exit(1)
