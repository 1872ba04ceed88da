"""A report as HTML: one page that needs no other file, or its summary for a notebook."""

from __future__ import annotations

import base64
from dataclasses import replace
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from irl_opt.reports.document import Report, cell, numeric_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def html(report: Report) -> str:
    return _rendered("page.html", report)


def notebook_html(report: Report) -> str:
    """What a terminal shows: no details and no figures."""
    sections = [replace(section, figures={}) for section in report.sections if not section.detail]
    return _rendered("notebook.html", replace(report, sections=sections))


def _rendered(template: str, report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("irl_opt.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=cell, data_url=_data_url, numeric_columns=numeric_columns)
    return environment.get_template(template).render(report=report)


def _data_url(figure: Figure) -> str:
    from irl_opt.reports.figures import rendered

    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()
