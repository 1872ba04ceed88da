import numpy as np
import pandas as pd
import pytest

from irl_opt.reports.document import cell, numeric_columns
from irl_opt.reports.rounding import rounded_table, with_interval


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((0.69213, 0.6149, 0.8004), "0.69 (0.61 to 0.80)"),
        ((9.0123, 8.0, 9.6321), "9.0 (8.0 to 9.6)"),
        ((12345.6, 11000.1, 13999.9), "12300 (11000 to 14000)"),
        ((-1e-9, -0.5, 0.5), "0.0 (-0.5 to 0.5)"),
        ((1.234e-12, 1e-12, 2e-12), "1.2E-12 (1.0E-12 to 2.0E-12)"),
        ((1.234e30, 1e30, 2e30), "1.2E+30 (1.0E+30 to 2.0E+30)"),
        ((1 / 3, 1 / 3, 1 / 3 + 1e-15), "0.3333 (0.3333 to 0.3333)"),
        ((2 / 3, 0.5, np.inf), "0.6667 (0.5000 to inf)"),
        ((2 / 3, np.nan, np.nan), "0.6667"),
    ],
)
def test_a_figure_keeps_two_digits_of_its_interval(figures, text):
    assert with_interval(*figures) == text


def test_each_row_of_a_table_has_its_own_precision():
    rows = {"name": ["a", "b"], "x": [1.23456] * 2, "low": [1.2, -5.0], "high": [1.25, 8.0]}
    table = rounded_table(pd.DataFrame(rows), "x")
    assert table.map(cell).to_numpy().tolist() == [
        ["a", "1.235", "1.200", "1.250"],
        ["b", "1", "-5", "8"],
    ]
    assert numeric_columns(table) == [False, True, True, True]
