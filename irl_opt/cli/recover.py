"""The command `irl-opt recover`."""

from typing import Annotated, cast

from typer import Option

from irl_opt.algorithms.recover.explain import Choice
from irl_opt.algorithms.recover.recover import recover
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Sources, Tables, parse_l1
from irl_opt.cli.running import running
from irl_opt.errors import InputError

Choose = Annotated[
    str,
    Option(
        "--choose",
        help="center: the mean of all rewards that explain the policy. sparse: the paper's LP. "
        "auto: the centre with up to 50 features and no --l1.",
    ),
]


def parse_choice(text: str) -> Choice:
    """`recover` refuses a name that it does not know."""
    return cast(Choice, text.strip().lower())


@options.grouped
def recover_command(
    *,
    sources: Sources,
    tables: Tables,
    choose: Choose = "auto",
    l1: options.L1Weight = "auto",
    r_max: options.RMax = 1.0,
    break_ties: Annotated[bool, Option(help="Make the policy the only optimal one.")] = True,
    solver: options.Solver = "auto",
    time_limit: options.TimeLimit = None,
    destination: Destination,
    log: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Find a reward under which a policy is optimal."""
    if log is not None:
        raise InputError("recover needs a whole policy; for a log of decisions, use irl-opt fit")
    destination.check(sources.files)
    with running(solver, time_limit):
        inputs = sources.load(tables)
        solution = recover(
            inputs.mdp,
            inputs.policy,
            features=inputs.features,
            choose=parse_choice(choose),
            l1=parse_l1(l1),
            r_max=r_max,
            break_ties=break_ties,
        )
    destination.deliver(solution.outputs())
