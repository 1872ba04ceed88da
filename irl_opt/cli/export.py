"""The command `irl-opt export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from irl_opt.cli import options
from irl_opt.cli.destination import check_paths
from irl_opt.cli.inputs import Sources, Tables, declare
from irl_opt.lp.export import ENDINGS, names_path
from irl_opt.reports.document import Report, Section
from irl_opt.reports.outputs import as_json
from irl_opt.reports.terminal import show
from irl_opt.runtime.files import suffix_of


@options.grouped
def export_command(
    *,
    out: Annotated[Path, Option(help="The model file to write: .mps or .lp.")],
    sources: Sources,
    tables: Tables,
    l1: options.L1Weight = "auto",
    r_max: options.RMax = 1.0,
    form: options.Form = "auto",
    json: options.Json = False,
) -> None:
    """Write the paper's LP for another solver, with a map from its names to your labels."""
    suffix = suffix_of(out, ENDINGS)
    check_paths(sources.files, [out, names_path(out)])
    problem = declare(sources.load(tables), l1, r_max)
    program = problem.compile(form)
    model, names = program.write(out)
    facts = {"model": model, "names": names, "rows": program.n_rows, "columns": program.n_columns}
    if json:
        sys.stdout.write(as_json("export", {**facts, "problem": str(problem)}))
        return
    text = "An MPS file always minimises, so its optimum is minus the declared one."
    section = Section("Files", text if suffix == ".mps" else "", facts, code=str(problem))
    show(Report("Exported program", [], [section]))
