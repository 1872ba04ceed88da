"""The command `irl-opt reproduce`."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from irl_opt.bench.experiments.apprenticeship import apprenticeship_outputs
from irl_opt.bench.experiments.continuous_grid import continuous_grid_outputs
from irl_opt.bench.experiments.mountain_car import mountain_car_outputs
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.errors import InputError
from irl_opt.reports.outputs import Outputs
from irl_opt.reports.progress import progress_bar
from irl_opt.runtime.progress import Progress

EXPERIMENTS: dict[str, Callable[[int, bool, Progress], Outputs]] = {
    "mountain-car": mountain_car_outputs,
    "continuous-grid": continuous_grid_outputs,
    "apprenticeship": apprenticeship_outputs,
}


def reproduce_command(
    name: Annotated[str, Argument(help=f"One of {', '.join(EXPERIMENTS)}.")],
    seed: options.Seed = 0,
    quick: Annotated[bool, Option("--quick", help="A small version that takes seconds.")] = False,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.ReportPath = None,
    json: options.Json = False,
) -> None:
    """Run an experiment from the papers, and draw its figure."""
    destination = Destination([], out, plot, report, json)
    if name not in EXPERIMENTS:
        raise InputError(f"unknown experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    with progress_bar() as progress:
        outputs = EXPERIMENTS[name](seed, quick, progress)
    destination.deliver(outputs)
