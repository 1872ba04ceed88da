"""Reports as text: for a terminal, and as Markdown."""

import io
import re
from collections.abc import Callable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from irl_opt.reports.document import Report, cell, numeric_columns

STYLES = {"pass": "bold green", "fail": "bold red", "note": "bold yellow"}


def show(report: Report) -> None:
    """Print a report to standard output."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(Text(cell(report.title), "bold"))
    verdicts = Table.grid(padding=(0, 1))
    for verdict in report.verdicts:
        verdicts.add_row(Text(verdict.mark.upper(), STYLES[verdict.mark]), Text(cell(verdict.text)))
    _print(console, verdicts)
    for section in report.sections:
        if section.detail:
            continue
        console.print(Text(f"\n{cell(section.title)}", "bold"))
        if section.text:
            console.print(Text(cell(section.text)), soft_wrap=True)
        facts = Table.grid(padding=(0, 2))
        for name, value in section.facts.items():
            facts.add_row(Text(cell(name), "dim"), Text(cell(value), overflow="fold"))
        _print(console, facts)
        if section.table is not None:
            _print(console, _table(section.table, box.SIMPLE_HEAD, str))
        for line in section.code.splitlines():
            console.print(Text(cell(line)), soft_wrap=True)


def markdown(report: Report) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", text)

    lines = [f"# {escape(cell(report.title))}", ""]
    lines += [f"- **{v.mark.upper()}** {escape(cell(v.text))}" for v in report.verdicts]
    for section in report.sections:
        facts = [f"- {escape(cell(k))}: {escape(cell(v))}" for k, v in section.facts.items()]
        code = [f"    {cell(line)}" for line in section.code.splitlines()]
        table = io.StringIO()
        if section.table is not None:
            console = Console(file=table, width=10_000, color_system=None, force_jupyter=False)
            console.print(_table(section.table, box.MARKDOWN, escape))
        parts = [escape(cell(section.text)), "\n".join(code), "\n".join(facts)]
        if parts := [part for part in [*parts, table.getvalue().strip()] if part]:
            lines += ["", f"## {escape(cell(section.title))}", "", "\n\n".join(parts)]
    return "\n".join(lines) + "\n"


def _print(console: Console, table: Table) -> None:
    if table.row_count:
        with console.capture() as captured:
            console.print(table)
        # Rich pads lines to the table's width, which is noise in a file or a narrower window.
        console.file.write(re.sub(r" +\n", "\n", captured.get()))


def _table(frame: pd.DataFrame, style: box.Box, escape: Callable[[str], str]) -> Table:
    edges = style is box.MARKDOWN
    table = Table(box=style, show_edge=edges, pad_edge=edges, collapse_padding=not edges)
    for name, numeric in zip(frame.columns, numeric_columns(frame), strict=True):
        header = Text(escape(cell(name)))
        table.add_column(header, justify="right" if numeric else "left", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(escape(cell(value))) for value in row))
    return table
