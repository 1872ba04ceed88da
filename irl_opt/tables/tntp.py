"""The links of a network in the TNTP format of Transportation Networks for Research.

Metadata such as `<FIRST THRU NODE> 39` come first. Then each line is a link that ends in a
semicolon, or a comment that starts with a tilde.
"""

import re
from pathlib import Path

import numpy as np

from irl_opt.errors import InputError
from irl_opt.tables.column import Column

END = "<END OF METADATA>"
_FIELDS = (
    *("init_node", "term_node", "capacity", "length", "free_flow_time"),
    *("b", "power", "speed", "toll", "link_type"),
)
"""The format's own order, for columns that no header names."""


def tntp_columns(path: Path, text: str) -> tuple[list[Column], int]:
    """The columns, and the first node that trips may pass through."""
    top, _, body = text.partition(END)
    stated = {key: int(value) for key, value in re.findall(r"<([A-Z ]+)>[ \t]*(\d+)", top)}
    below = enumerate(map(str.strip, body.split("\n")[1:]), top.count("\n") + 2)
    lines = {number: line.removesuffix(";").strip() for number, line in below if line}
    links = {number: line for number, line in lines.items() if not line.startswith("~")}
    if "TOTAL OD FLOW" in stated or not links:
        raise InputError(f"{path} holds no links; those are in the file that ends in _net.tntp")
    if stated.get("NUMBER OF LINKS", len(links)) != len(links):
        raise InputError(
            f"{path} has {len(links):,} links, but its <NUMBER OF LINKS> is "
            f"{stated['NUMBER OF LINKS']:,}; correct that number if no link was lost"
        )
    width = len(next(iter(links.values())).split())
    # Only tabs show an empty cell.
    rows = [x.split() if len(x.split()) == width else _cells(x) for x in links.values()]
    headers = [x[1:] for x in lines.values() if re.match(r"(?i)~\s*(init|tail|from)", x)]
    titles = [title for title in _cells(headers[0]) if title] if headers else []
    titles = [*_FIELDS[:2], *titles[2:], *_FIELDS[max(len(titles), 2) : width]]
    for number, row in zip(links, rows, strict=True):
        if len(row) != len(titles):
            raise InputError(f"{path}, line {number} has {len(row)} cells, not {len(titles)}")
    line, cells = np.array([*links]), np.array(rows, object).T
    columns = [
        Column(x, y, line, f"{path}, line", "\t") for x, y in zip(titles, cells, strict=True)
    ]
    return columns, stated.get("FIRST THRU NODE", 1)


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t" if "\t" in line else None)]
