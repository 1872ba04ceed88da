"""The command `irl-opt reproduce`."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from irl_opt.bench.experiments.apprenticeship import apprenticeship_outputs
from irl_opt.bench.experiments.continuous_grid import continuous_grid_outputs
from irl_opt.bench.experiments.mountain_car import mountain_car_outputs
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.running import running
from irl_opt.errors import InputError
from irl_opt.reports.outputs import Outputs

EXPERIMENTS: dict[str, Callable[[int, bool], Outputs]] = {
    "mountain-car": mountain_car_outputs,
    "continuous-grid": continuous_grid_outputs,
    "apprenticeship": apprenticeship_outputs,
}


@options.grouped
def reproduce_command(
    *,
    name: Annotated[str, Argument(help=f"One of {', '.join(EXPERIMENTS)}.")],
    seed: options.Seed = 0,
    quick: Annotated[bool, Option("--quick", help="A small version that takes seconds.")] = False,
    destination: Destination,
) -> None:
    """Run an experiment from the papers, and draw its figure."""
    destination.check([])
    if name not in EXPERIMENTS:
        raise InputError(f"unknown experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    with running():
        outputs = EXPERIMENTS[name](seed, quick)
    destination.deliver(outputs)
