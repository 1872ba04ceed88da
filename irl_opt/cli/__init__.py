"""The `irl-opt` command.

It exits 0 on success, 1 for no verified answer, 2 for bad input and 3 for a failed write.
"""

import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from irl_opt.cli.apprentice import apprentice_command
from irl_opt.cli.bench import bench_command
from irl_opt.cli.compare import compare_command
from irl_opt.cli.export import export_command
from irl_opt.cli.fit import fit_command
from irl_opt.cli.help import Command
from irl_opt.cli.improve import improve_command
from irl_opt.cli.options import refuse_repeats
from irl_opt.cli.output import WRITE_FAILED, checked_output
from irl_opt.cli.predict import predict_command
from irl_opt.cli.recover import recover_command
from irl_opt.cli.reproduce import reproduce_command
from irl_opt.cli.solvers import solvers_command
from irl_opt.cli.sweep import sweep_command
from irl_opt.cli.verify import verify_command
from irl_opt.errors import InputError, IrlError, WriteError
from irl_opt.reports.document import cell
from irl_opt.runtime.interrupts import dying_on_interrupt

app = typer.Typer(
    help="Find a reward that explains an expert, by linear programming. Every answer is checked.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("recover", cls=Command)(recover_command)
app.command("verify", cls=Command)(verify_command)
app.command("compare", cls=Command)(compare_command)
app.command("sweep", cls=Command)(sweep_command)
app.command("export", cls=Command)(export_command)
app.command("fit", cls=Command)(fit_command)
app.command("predict", cls=Command)(predict_command)
app.command("improve", cls=Command)(improve_command)
app.command("apprentice", cls=Command)(apprentice_command)
app.command("bench", cls=Command)(bench_command)
app.command("reproduce", cls=Command)(reproduce_command)
app.command("solvers", cls=Command)(solvers_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"irl-opt {version('irl-opt')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The options that stand before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, by default the process's own, and exit."""
    try:
        refuse_repeats(sys.argv[1:] if arguments is None else arguments)
        with dying_on_interrupt(), checked_output(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            app(arguments, prog_name="irl-opt")
    except WriteError as error:
        _tell("error", error)
        sys.exit(WRITE_FAILED)
    except MemoryError as error:
        _tell("error", f"this input needs more memory than the process may have. {error}")
        sys.exit(2)
    except IrlError as error:
        _tell("error", error)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _tell(kind: str, message: object) -> None:
    print(f"{kind}:", "\n".join(map(cell, str(message).splitlines())), file=sys.stderr)
