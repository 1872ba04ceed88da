"""A problem inside a model that the user owns and solves."""

from __future__ import annotations

import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from irl_opt.compiler.compilation import Compilation
from irl_opt.compiler.margins import Form
from irl_opt.errors import InputError, SolverError
from irl_opt.language.declaration import Declaration
from irl_opt.language.expressions import Expression
from irl_opt.lp.embedding import Embedded, embed_program
from irl_opt.model.labels.names import Labels, is_labelled, split
from irl_opt.numerics.arrays import largest
from irl_opt.solving.solution import Solution
from irl_opt.types import HostObject
from irl_opt.verify.certificate import certify_point
from irl_opt.verify.claims import objective_at, violations

HostLike: TypeAlias = Any
"""A model of PuLP, OR-Tools or Pyomo, or the string "cvxpy"."""
HostWeights: TypeAlias = Any
"""The host's variables or linear expressions: a mapping by name, a list, or a vector."""


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """The problem's variables and rows in the host's own objects, and in the user's units.

    Attributes
    ----------
    weights : dict
        The host's variable for each weight, by name.
    objective : HostObject
        The declared objective, for the user to put into the host's with the declared sense.
    constraints : list
        They are in the host already, except with CVXPY, where the user adds them.
    """

    weights: dict[Hashable, Any]
    objective: HostObject
    constraints: list[Any]
    _compilation: Compilation
    _embedded: Embedded

    def expression(self, expression: Expression) -> HostObject:
        """A linear expression of the problem's variables, such as `Weights()`, in the host's.

        Parameters
        ----------
        expression : Expression
            Linear, and in variables that the problem has.

        Returns
        -------
        object
            The host's expression. A vector is one expression in CVXPY, and a list elsewhere.

        Raises
        ------
        InputError
            If the expression is not linear in the problem's variables.
        """
        affine = self._compilation.existing(expression)
        used = np.unique(affine.matrix.indices)
        matrix, native = affine.matrix[:, used], self._embedded.vector(used)
        if isinstance(native, list):
            entries = []
            for i, constant in enumerate(affine.constant.tolist()):
                row = slice(matrix.indptr[i], matrix.indptr[i + 1])
                for j, coefficient in zip(matrix.indices[row], matrix.data[row], strict=True):
                    constant += float(coefficient) * native[j]
                entries.append(constant)
        else:
            entries = matrix @ native + affine.constant
        return entries if len(affine) > 1 or expression.per_weight else entries[0]

    def solution(self, result: HostObject = None) -> Solution:
        """Read the solved host and check the answer.

        Parameters
        ----------
        result : object, optional
            What the host's solve returned or, with CVXPY, the solved problem. MathOpt needs it.

        Returns
        -------
        Solution
            The host has an objective of its own, so there is no gap and there are no duals.

        Raises
        ------
        InputError
            If the host has not been solved, or has changed since.
        SolverError
            If its solve found no answer, or the answer fails the check.
        """
        start = time.perf_counter()
        compilation, problem = self._compilation, self._compilation.problem
        x = self._embedded.values(result)
        # The host may set another scale than the box does, and its solver's errors are absolute.
        size = largest(compilation.weights.affine.at(x) * problem.scope.sizes)
        for point in compilation.candidates(x, max(size, min(compilation.scale.unit, 1.0))):
            if not (failures := violations(problem, point)):
                break
        else:
            raise SolverError(
                f"the host's answer failed the check: {'; '.join(failures)}. Solve the host to "
                "1e-7 or better; in CVXPY, OSQP and SCS stop short of that, and CLARABEL does not"
            )
        objective, certificate = objective_at(problem.objective, point)[0], certify_point(point)
        timings = dict.fromkeys(("check", "total"), time.perf_counter() - start)
        return Solution(problem, objective, "host", certificate, timings, None, point)

    def __repr__(self) -> str:
        return f"Embedding({len(self.weights)} weights, {len(self.constraints)} constraints)"


def embed(
    problem: Declaration, into: HostLike, prefix: str, weights: HostWeights, form: Form
) -> Embedding:
    """Compile a problem and add it to a host model, as `Problem.embed` describes."""
    compilation = Compilation(problem, form)
    names, columns = problem.scope.names, compilation.weights.plain_columns().tolist()
    shared = {columns[i]: native for i, native in _shared(names, weights).items()}
    # Solvers' tolerances are absolute, so a row in small units would hardly bind.
    program = compilation.program
    rows = np.minimum(compilation.layout.row_units[: program.n_rows], 1.0)
    program = program.scaled(np.ones(program.n_columns), rows, 1.0)
    embedded = embed_program(program, into, prefix=prefix, shared=shared)
    natives = {name: embedded.variables[j] for name, j in zip(names, columns, strict=True)}
    return Embedding(natives, embedded.objective, embedded.constraints, compilation, embedded)


def _shared(names: Labels, weights: Any) -> dict[int, Any]:
    if weights is None:
        return {}
    if hasattr(weights, "items") and not is_labelled(weights):  # Such as an indexed Pyomo Var.
        weights = dict(weights.items())
    if is_labelled(weights):
        keys, natives = split(weights)
        at = names.positions(keys, "weights=", distinct=True)
        return dict(zip(at.tolist(), natives, strict=True))
    shape = (len(weights),) if isinstance(weights, list | tuple) else getattr(weights, "shape", ())
    if shape != (len(names),):
        raise InputError(
            f"weights= takes the host's variables by name, or a list or vector of {len(names)}"
        )
    return {i: weights[i] for i in range(len(names))}
