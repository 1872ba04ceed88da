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
    contexts,
    decisions,
    finite,
    functions,
    large,
    logs,
    proofs,
    simulation,
)
from irl_opt.bench.targets.roads import road_targets
from irl_opt.bench.targets.target import Target, targets_outputs
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Sources, Tables, choose
from irl_opt.cli.running import running
from irl_opt.errors import InputError
from irl_opt.examples import icu_sepsis

TOPICS: dict[str, Callable[[bool], list[Target]]] = {
    "finite": finite.targets,
    **large.TOPICS,
    "simulation": simulation.targets,
    "apprenticeship": apprenticeship.targets,
    "logs": logs.targets,
    "contexts": contexts.targets,
    "functions": functions.targets,
    "decisions": decisions.targets,
    "proofs": proofs.targets,
}


@options.grouped
def bench_command(
    *,
    families: Annotated[
        str, Option(help=f"all, none, or some of {','.join(SIZES)},gymnasium.")
    ] = "all",
    model: Annotated[
        list[Path] | None,
        Option(help="A folder with transitions, policy and perhaps features tables; repeat it."),
    ] = None,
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
    tables = {folder: _tables(folder) for folder in model or []}
    inputs = [sepsis, *(roads or ()), *(path for paths in tables.values() for path in paths)]
    destination.check(inputs)
    if targets is not None:
        if destination.plot:
            raise InputError("the targets have no plot; use --out or --report")
        topics = choose(targets, TOPICS, "topic")
        with running():
            found = [target for topic in topics.values() for target in topic(quick)]
            found += finite.sepsis_targets(sepsis) if sepsis else []
            found += road_targets(*roads, quick) if roads else []
        destination.deliver(targets_outputs(found))
        return
    if roads:
        raise InputError("--roads measures targets, so add --targets none")
    chosen: dict[str, Family] = choose(families, built_in(quick), "family")
    own = {
        str(folder): partial(Sources(transitions, policy, discount, features).load, reading)
        for folder, (transitions, policy, features) in tables.items()
    }
    if sepsis:
        own["ICU-Sepsis"] = partial(icu_sepsis, sepsis)
    for name, make in own.items():
        make()  # A fault in the user's files should not wait for the other families.
        chosen[name] = {name: make}
    names = [name.strip() for name in solvers.split(",") if name.strip()]
    with running():
        result = benchmark(chosen, names, time_limit=time_limit)
    destination.deliver(result.outputs())
    if not result.runs["verified"].any():
        raise Exit(1)


def _tables(folder: Path) -> tuple[Path | None, Path | None, Path | None]:
    def find(name: str) -> Path | None:
        found = sorted(folder.glob(f"{name}.*"))
        if len(found) > 1 or (not found and name != "features"):
            raise InputError(f"{folder} must hold one {name}.csv or {name}.xlsx, not {len(found)}")
        return found[0] if found else None

    return find("transitions"), find("policy"), find("features")
