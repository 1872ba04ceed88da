"""A report as one HTML page that needs no other file."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from irl_opt.reports.document import Report, cell, numeric_columns
from irl_opt.reports.figures import rendered


def html(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("irl_opt.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=cell, data_url=_data_url, numeric_columns=numeric_columns)
    return environment.get_template("page.html").render(report=report)


def _data_url(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()
