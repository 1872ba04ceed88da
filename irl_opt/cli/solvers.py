"""The command `irl-opt solvers`."""

import sys
from typing import Any

import pandas as pd

from irl_opt.cli import options
from irl_opt.errors import IrlError
from irl_opt.lp.registry import find_solver, interfaces
from irl_opt.reports.document import Report, Section
from irl_opt.reports.outputs import as_json
from irl_opt.reports.terminal import show


def solvers_command(json: options.Json = False) -> None:
    """List the installed solvers, their engines and their versions."""
    rows = [_describe(name) for name in interfaces()]
    if json:
        sys.stdout.write(as_json("solvers", {"solvers": rows}))
        return
    table = pd.DataFrame(
        {
            "solver": row["solver"],
            "engines": ", ".join(row["engines"]) or f"none: {row['error']}",
            "versions": ", ".join(" ".join(pair) for pair in row["versions"].items()),
        }
        for row in rows
    )
    text = "Pass a name, or name:engine; the first engine is the default. auto chooses for you."
    show(Report("Solvers", [], [Section("Installed", text, table=table)]))


def _describe(name: str) -> dict[str, Any]:
    try:
        solver = find_solver(name)
    except IrlError as error:
        return {"solver": name, "engines": [], "versions": {}, "error": str(error)}
    engines, versions = solver.backend.engines(), solver.backend.versions(solver.engine)
    return {"solver": name, "engines": engines, "versions": versions, "error": None}
