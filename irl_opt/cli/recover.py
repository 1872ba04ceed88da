"""The command `irl-opt recover`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Option

from irl_opt.algorithms.recover.explain import Choice
from irl_opt.algorithms.recover.recover import recover
from irl_opt.cli import options
from irl_opt.cli.destination import Saving
from irl_opt.cli.inputs import LogTables, Sources, parse_l1
from irl_opt.cli.running import running
from irl_opt.errors import InputError
from irl_opt.examples import Example

Choose = Annotated[
    str,
    Option(
        "--choose",
        help="center: the mean of all rewards that explain the policy. sparse: the paper's LP. "
        "auto: the centre with up to 50 features and no --l1.",
    ),
]
Exceptions = Annotated[
    str | None,
    Option(
        "--exceptions",
        help="The most (state, action) pairs that may be set aside as wrong, or auto. They are "
        "listed with the better action and the loss.",
    ),
]


def parse_exceptions(text: str | None) -> int | Literal["auto"]:
    if (word := (text or "0").strip().lower()) == "auto":
        return "auto"
    if not word.isdecimal():
        raise InputError(f"--exceptions must be a whole number such as 2, or auto, not {text!r}")
    return int(word)


@dataclass(frozen=True)
class Demonstrations(Sources):
    """`Sources` whose decisions may come as a log."""

    log: options.Log = None

    @property
    def files(self) -> list[Path | None]:
        return [*super().files, self.log]

    def read_decisions(self, tables: LogTables) -> Example:
        """The model and the features, with the policy or the log."""
        if self.log is None:
            tables.check_no_log()
            return self.read(tables)
        if self.policy is not None:
            raise InputError("give one of --log and --policy")
        log: Any = tables.log(self.log)
        if self.example is not None:
            return replace(self.read(tables), policy=log)
        if self.transitions is None or (discount := tables.discount(self.discount)) is None:
            raise InputError(
                f"missing --{'discount' if self.transitions else 'transitions'}; a certificate "
                "needs the model, and irl-opt fit can estimate one from the log"
            )
        mdp = tables.mdp(self.transitions, discount)
        return Example(mdp, log, tables.features(self.features, self.column, mdp))


def parse_choice(text: str) -> Choice:
    """`recover` refuses a name that it does not know."""
    return cast(Choice, text.strip().lower())


@options.grouped
def recover_command(
    *,
    sources: Demonstrations,
    tables: LogTables,
    exceptions: Exceptions = None,
    choose: Choose = "auto",
    l1: options.L1Weight = "auto",
    r_max: options.RMax = 1.0,
    break_ties: Annotated[bool, Option(help="Make the policy the only optimal one.")] = True,
    solver: options.Solver = "auto",
    time_limit: options.TimeLimit = None,
    destination: Saving,
) -> None:
    """Find a reward under which a policy, a part of one, or a log's decisions are optimal."""
    destination.check(sources.files)
    with running(solver, time_limit):
        inputs = sources.read_decisions(tables)
        tables.check_used()
        solution = recover(
            inputs.mdp,
            inputs.policy,
            features=inputs.features,
            exceptions=parse_exceptions(exceptions),
            choose=parse_choice(choose),
            l1=parse_l1(l1),
            r_max=r_max,
            break_ties=break_ties,
        )
    destination.deliver(solution.outputs())
