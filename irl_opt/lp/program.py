"""The linear program that every backend receives.

minimise    cost · x + offset
subject to  row_lower ≤ matrix x ≤ row_upper,   lower ≤ x ≤ upper
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.lp.export import write_program
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, entry_rows, selector
from irl_opt.runtime.files import PathLike


@dataclass(frozen=True, eq=False)
class Block:
    """A run of rows or of columns with one meaning.

    Attributes
    ----------
    title : str
        What it means. This may hold users' text, and is never given to a library.
    size : int
        The number of rows or columns.
    axes : tuple
        Pairs (labels, index): member i is about ``labels[index[i]]`` on each axis.
    """

    title: str
    size: int
    axes: tuple[tuple[Sequence[Hashable], Ints], ...] = ()

    def key(self, i: int) -> tuple[Hashable, ...]:
        """Give the user's labels for one member.

        Parameters
        ----------
        i : int
            Its position in the block.

        Returns
        -------
        tuple
            Such as its state and action.
        """
        if not self.axes:
            return (i,) if self.size > 1 else ()
        return tuple(labels[index[i]] for labels, index in self.axes)

    def label(self, i: int) -> str:
        """Describe one member in words.

        Parameters
        ----------
        i : int
            Its position in the block.

        Returns
        -------
        str
            The title, followed by the member's labels.
        """
        key = self.key(i)
        return f"{self.title} [{', '.join(map(str, key))}]" if key else self.title


@dataclass(frozen=True, eq=False, repr=False)
class LinearProgram:
    """A linear program as arrays. It is always a minimisation.

        minimise    cost · x + offset
        subject to  row_lower ≤ matrix x ≤ row_upper,   lower ≤ x ≤ upper

    Parameters
    ----------
    cost : numpy.ndarray
        The objective's coefficient of each column.
    matrix : scipy.sparse.csr_array
        The coefficients of the rows.
    row_lower, row_upper : numpy.ndarray
        The bounds of the rows, which may be infinite.
    lower, upper : numpy.ndarray
        The bounds of the columns, which may be infinite.
    offset : float
        The objective's constant.
    maximize : bool
        Whether the user declared a maximum, which is then −(cost · x + offset).
    columns, rows : tuple[Block, ...]
        What the columns and the rows mean, in order.

    Raises
    ------
    InputError
        If a coefficient is not finite, or a bound is NaN.
    """

    cost: Floats
    matrix: Sparse
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    offset: float = 0.0
    maximize: bool = False
    columns: tuple[Block, ...] = ()
    rows: tuple[Block, ...] = ()

    def __post_init__(self) -> None:
        # Some libraries accept NaN and answer with nonsense.
        bounds = (self.row_lower, self.row_upper, self.lower, self.upper)
        finite = np.isfinite(self.cost).all() and np.isfinite(self.matrix.data).all()
        if not finite or any(np.isnan(bound).any() for bound in bounds):
            raise InputError("the linear program holds NaN or an infinite coefficient")

    @property
    def n_rows(self) -> int:
        """The number of constraints, not counting the bounds of columns."""
        return self.matrix.shape[0]

    @property
    def n_columns(self) -> int:
        """The number of variables."""
        return self.matrix.shape[1]

    def reduced_costs(self, duals: Floats) -> Floats:
        """Compute the duals of the columns from those of the rows.

        Parameters
        ----------
        duals : numpy.ndarray
            One for each row.

        Returns
        -------
        numpy.ndarray
            One for each column.
        """
        return np.asarray(self.cost - duals @ self.matrix)

    def column_labels(self) -> list[str]:
        """Say what each column means.

        Returns
        -------
        list[str]
            In the user's own labels.
        """
        return _labels(self.columns or (Block("column", self.n_columns),))

    def row_labels(self) -> list[str]:
        """Say what each row means.

        Returns
        -------
        list[str]
            In the user's own labels.
        """
        return _labels(self.rows or (Block("row", self.n_rows),))

    def with_rows(self, matrix: Sparse, lower: Floats, upper: Floats) -> LinearProgram:
        """Append rows to a copy of this program.

        Parameters
        ----------
        matrix : scipy.sparse.csr_array
            Their coefficients.
        lower, upper : numpy.ndarray
            Their bounds.

        Returns
        -------
        LinearProgram
            With the new rows at its end.
        """
        return replace(
            self,
            matrix=csr(sparse.vstack([self.matrix, matrix], format="csr")),
            row_lower=np.concatenate([self.row_lower, lower]),
            row_upper=np.concatenate([self.row_upper, upper]),
            rows=(*self.rows, Block("added row", len(lower))) if self.rows else (),
        )

    def declared_objective(self) -> tuple[Floats, float]:
        """Give the objective in the sense that the user declared.

        Returns
        -------
        coefficients
            numpy.ndarray
        constant
            float
        """
        return (-self.cost, -self.offset) if self.maximize else (self.cost, self.offset)

    def uncrossed(self) -> LinearProgram:
        """Move each upper bound that lies under its lower one into a row of its own.

        The program is infeasible either way, but libraries take crossed bounds for a mistake.

        Returns
        -------
        LinearProgram
            An equivalent program with no crossed bounds.
        """
        columns = np.flatnonzero(self.lower > self.upper)
        rows = np.flatnonzero(self.row_lower > self.row_upper)
        if not len(columns) + len(rows):
            return self
        matrix = csr(sparse.vstack([selector(columns, self.n_columns), self.matrix[rows]]))
        upper = np.concatenate([self.upper[columns], self.row_upper[rows]])
        return replace(
            self,
            upper=np.where(self.lower > self.upper, np.inf, self.upper),
            row_upper=np.where(self.row_lower > self.row_upper, np.inf, self.row_upper),
        ).with_rows(matrix, np.full(len(upper), -np.inf), upper)

    def rays(self) -> LinearProgram:
        """Make the program that searches for a ray along which the objective falls without limit.

        Returns
        -------
        LinearProgram
            Its points are the directions, within the unit box, that no row or bound ever stops.
        """
        return replace(
            self,
            offset=0.0,
            row_lower=np.where(np.isfinite(self.row_lower), 0.0, -np.inf),
            row_upper=np.where(np.isfinite(self.row_upper), 0.0, np.inf),
            lower=np.where(np.isfinite(self.lower), 0.0, -1.0),
            upper=np.where(np.isfinite(self.upper), 0.0, 1.0),
        )

    def around(self, x: Floats, radius: float = 1e3) -> LinearProgram:
        """Restate the program in the change from a point, to solve for a correction to it.

        Parameters
        ----------
        x : numpy.ndarray
            The point.
        radius : float, optional
            Finite bounds are drawn in to this many times the point's largest violation, or 1.

        Returns
        -------
        LinearProgram
            Its numbers are small where those of this program are large only because x is.
        """
        activity = np.concatenate([self.matrix @ x, x])
        lower = np.concatenate([self.row_lower, self.lower]) - activity
        upper = np.concatenate([self.row_upper, self.upper]) - activity
        far = radius * max(lower.max(initial=1.0), -upper.min(initial=-1.0))
        lower = np.where(np.isfinite(lower), np.maximum(lower, -far), lower)
        upper = np.where(np.isfinite(upper), np.minimum(upper, far), upper)
        n = self.n_rows
        return replace(
            self, row_lower=lower[:n], row_upper=upper[:n], lower=lower[n:], upper=upper[n:]
        )

    def scaled(self, columns: Floats, rows: Floats, objective: float) -> LinearProgram:
        """Restate the program in other units.

        Parameters
        ----------
        columns, rows : numpy.ndarray
            The unit of each column and of each row.
        objective : float
            The unit of the objective.

        Returns
        -------
        LinearProgram
            Its x, times `columns`, is this program's x.
        """
        matrix, units = self.matrix, np.concatenate([columns, rows])
        if (units == 1).all():  # A large program then shares its arrays.
            return replace(self, cost=self.cost / objective, offset=self.offset / objective)
        if np.ptp(units):
            matrix = matrix.copy()
            matrix.data *= columns[matrix.indices] / rows[entry_rows(matrix)]
        return replace(
            self,
            cost=self.cost * columns / objective,
            offset=self.offset / objective,
            matrix=matrix,
            row_lower=self.row_lower / rows,
            row_upper=self.row_upper / rows,
            lower=self.lower / columns,
            upper=self.upper / columns,
        )

    def write(self, path: PathLike) -> tuple[Path, Path]:
        """Export to a model file, with a map of its generated names beside it.

        Parameters
        ----------
        path : str or path
            It ends in .mps or .lp. An MPS file always minimises, so for a declared maximum its
            optimum has the other sign.

        Returns
        -------
        tuple of pathlib.Path
            The model file and the map.

        Raises
        ------
        InputError
            If the suffix is another, or a coefficient is too small for a model file.
        WriteError
            If either file cannot be written. Then neither is.
        """
        return write_program(_without_constant(self.uncrossed()), path)

    @property
    def size(self) -> str:
        """The numbers of rows, columns and non-zeros, in words."""
        return f"{self.n_rows:,} rows, {self.n_columns:,} columns, {self.matrix.nnz:,} non-zeros"

    def __repr__(self) -> str:
        return f"LinearProgram({self.size})"


def _without_constant(program: LinearProgram) -> LinearProgram:
    """The same program with its constant as the cost of a column that is fixed at 1."""
    if not program.offset:
        return program
    columns = program.columns or (Block("column", program.n_columns),)
    return replace(
        program,
        cost=np.append(program.cost, program.offset),
        offset=0.0,
        matrix=csr(sparse.hstack([program.matrix, csr((program.n_rows, 1))])),
        lower=np.append(program.lower, 1.0),
        upper=np.append(program.upper, 1.0),
        columns=(*columns, Block("the constant of the objective", 1)),
    )


def _labels(blocks: tuple[Block, ...]) -> list[str]:
    return [block.label(i) for block in blocks for i in range(block.size)]
