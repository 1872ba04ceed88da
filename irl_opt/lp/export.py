"""Writing a program as an MPS or LP file through HiGHS, with a map from names to labels.

Readers disagree on two things, and the files avoid both. CBC ignores the OBJSENSE section of an
MPS file, so an MPS file is always a minimisation. CBC drops the constant of a minimum in an LP
file, so in both formats a constant is the cost of a column that is fixed at 1.
"""

import json
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from irl_opt.errors import InputError, WriteError
from irl_opt.numerics.arrays import Floats, Sparse, entry_rows
from irl_opt.runtime.files import PathLike, check_writable, replacing, suffix_of

ENDINGS = {".mps": b"ENDATA", ".lp": b"end"}
SMALLEST = 1e-12
"""HiGHS drops matrix entries of this size and less, and cannot be told to keep them."""


class Program(Protocol):
    """What a file holds of a `LinearProgram`."""

    @property
    def cost(self) -> Floats: ...
    @property
    def matrix(self) -> Sparse: ...
    @property
    def row_lower(self) -> Floats: ...
    @property
    def row_upper(self) -> Floats: ...
    @property
    def lower(self) -> Floats: ...
    @property
    def upper(self) -> Floats: ...
    @property
    def maximize(self) -> bool: ...
    def column_labels(self) -> list[str]: ...
    def row_labels(self) -> list[str]: ...


def names_path(path: PathLike) -> Path:
    """Where the map of names goes when the model goes to `path`."""
    return Path(f"{Path(path)}.names.json")


def write_program(program: Program, path: PathLike) -> tuple[Path, Path]:
    """Write a program that has no constant, and its map, both or neither, and give their paths."""
    suffix = suffix_of(path, ENDINGS)
    paths = Path(path), names_path(path)
    for target in paths:
        check_writable(target)
    negated = program.maximize and suffix == ".mps"
    maximize = program.maximize and not negated
    names = {
        "version": 1,
        "declared_sense": "maximize" if program.maximize else "minimize",
        "file_sense": "maximize" if maximize else "minimize",
        "objective_sign": -1 if negated else 1,
        "notes": [
            "The declared objective is objective_sign times the objective of the file.",
            "An MPS file always minimises, because CBC ignores OBJSENSE.",
            "A constant in the objective is the cost of a last column that is fixed at 1.",
            "An LP file holds a row with two bounds twice, with lo and up after its name.",
        ],
        "columns": {f"x{j}": label for j, label in enumerate(program.column_labels())},
        "rows": {f"r{i}": label for i, label in enumerate(program.row_labels())},
    }
    highs = _load_into_highs(program, maximize)
    with replacing(paths[0]) as model, replacing(paths[1]) as mapping:
        # HiGHS does not notice a full disk.
        highs.writeModel(str(model))
        if not model.read_bytes().rstrip().endswith(ENDINGS[suffix]):
            raise WriteError(f"cannot write {path}: HiGHS did not finish it; is the disk full?")
        mapping.write_text(json.dumps(names, indent=1) + "\n", encoding="utf-8")
    return paths


def _load_into_highs(program: Program, maximize: bool) -> Any:
    import highspy

    _refuse_lost_entries(program)
    lp = highspy.HighsLp()
    lp.model_name_ = "irl"
    lp.num_row_, lp.num_col_ = program.matrix.shape
    lp.sense_ = highspy.ObjSense.kMaximize if maximize else highspy.ObjSense.kMinimize
    lp.col_cost_ = -program.cost if maximize else program.cost
    lp.col_lower_, lp.col_upper_ = program.lower, program.upper
    lp.row_lower_, lp.row_upper_ = program.row_lower, program.row_upper
    lp.col_names_ = [f"x{j}" for j in range(lp.num_col_)]
    lp.row_names_ = [f"r{i}" for i in range(lp.num_row_)]
    matrix = program.matrix.tocsc()
    lp.a_matrix_.start_, lp.a_matrix_.index_ = matrix.indptr, matrix.indices
    lp.a_matrix_.value_ = matrix.data
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("small_matrix_value", SMALLEST)
    for limit in ("large_matrix_value", "infinite_bound", "infinite_cost"):
        highs.setOptionValue(limit, np.inf)
    if highs.passModel(lp) == highspy.HighsStatus.kError:
        raise InputError("cannot export this program: HiGHS refuses it")
    return highs


def _refuse_lost_entries(program: Program) -> None:
    """Raise if HiGHS would drop an entry that is more than rounding residue in its row."""
    matrix, rows = program.matrix, entry_rows(program.matrix)
    bounds = np.abs([program.lower, program.upper])
    largest_value = np.where(np.isfinite(bounds), bounds, 1.0).max(axis=0)
    terms = np.abs(matrix.data) * largest_value[matrix.indices]
    totals = np.bincount(rows, terms, matrix.shape[0])
    lost = np.flatnonzero((np.abs(matrix.data) <= SMALLEST) & (terms > 1e-6 * totals[rows]))
    if len(lost):
        k = lost[0]
        raise InputError(
            f"cannot export the coefficient {matrix.data[k]:.3g} of "
            f"{program.column_labels()[matrix.indices[k]]} in {program.row_labels()[rows[k]]}: "
            f"model files lose those of {SMALLEST:g} and less, so state it in other units"
        )
