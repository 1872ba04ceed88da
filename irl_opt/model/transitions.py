"""From the shapes in which people hold transitions to one stacked sparse matrix."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.labels.names import Labels
from irl_opt.model.labels.parts import as_states
from irl_opt.numerics.arrays import Sparse, csr, floats

# For each layout, the axes of the state, the action and the next state.
LAYOUTS = {
    "action,state,next": (1, 0, 2),
    "state,action,next": (0, 1, 2),
    "state,next,action": (0, 2, 1),
}


def stack(
    transitions: Any,
    layout: str | None,
    states: Iterable[Any] | None,
    actions: Iterable[Any] | None,
) -> tuple[Sparse, Labels, Labels]:
    """The matrix whose row s·A + a is P(· | s, a), with the state and action labels."""
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f"layout must be one of {', '.join(map(repr, LAYOUTS))}, not {layout!r}")
    if isinstance(transitions, Mapping):
        names = Labels.of("action", transitions if actions is None else actions, len(transitions))
        order = np.argsort(names.positions(transitions, "transitions", distinct=True))
        matrices = list(transitions.values())
        return _from_matrices([matrices[i] for i in order], states, names)
    transitions = unboxed(transitions)
    if isinstance(transitions, list | tuple) and layout in (None, "action,state,next"):
        return _from_matrices(list(transitions), states, actions)
    if sparse.issparse(transitions) or np.ndim(array := floats(transitions, "transitions")) != 3:
        raise InputError(
            "transitions must be a list of S×S matrices, one per action, or a 3-D array, "
            f"not something of shape {np.shape(transitions)}"
        )
    array = array.transpose(_axes(array.shape, layout))
    n_states, n_actions, _ = array.shape
    return (
        csr(array.reshape(n_states * n_actions, n_states)),
        as_states(states, n_states),
        Labels.of("action", actions, n_actions),
    )


def unboxed(matrices: Any) -> Any:
    """A list for an array of objects that are matrices, as MDPtoolbox and MATLAB's cells have."""
    boxed = isinstance(matrices, np.ndarray) and matrices.dtype == object and matrices.size
    if boxed and max(matrices.shape, default=0) == matrices.size and np.ndim(matrices.flat[0]) == 2:
        return list(matrices.flat)
    return matrices


def unstack(matrix: Sparse) -> list[Sparse]:
    """One S×S matrix per action, from the stacked one."""
    n_actions = matrix.shape[0] // matrix.shape[1]
    return [matrix[a::n_actions] for a in range(n_actions)]


def _axes(shape: tuple[int, ...], layout: str | None) -> tuple[int, int, int]:
    fits = [
        axes
        for name, axes in LAYOUTS.items()
        if layout in (None, name) and shape[axes[0]] == shape[axes[2]] and min(shape) > 0
    ]
    if not fits:
        raise InputError(
            f"transitions of shape {shape} do not fit {layout or 'any layout'}: the state and "
            "the next state need axes of the same length, and no axis may be empty"
        )
    if len(fits) > 1 and shape[0] > 1:
        raise InputError(
            f"transitions of shape {shape} have as many actions as states, so say which axis is "
            f"which: pass layout= as one of {', '.join(map(repr, LAYOUTS))}"
        )
    return fits[0]


def _from_matrices(
    matrices: list[Any], states: Iterable[Any] | None, actions: Iterable[Any] | None
) -> tuple[Sparse, Labels, Labels]:
    if not matrices:
        raise InputError("transitions must hold a matrix for at least one action")
    action_labels = Labels.of("action", actions, len(matrices))
    if states is None and isinstance(matrices[0], pd.DataFrame):
        states = matrices[0].index
    names = [f"the transition matrix of action {action!r}" for action in action_labels]
    arrays: list[Any] = [
        matrix if sparse.issparse(matrix) else floats(matrix, name)
        for matrix, name in zip(matrices, names, strict=True)
    ]
    n = arrays[0].shape[0] if arrays[0].ndim else 0
    for array, name in zip(arrays, names, strict=True):
        if array.shape != (n, n) or n == 0:
            raise InputError(f"{name} has shape {array.shape}; each must be S×S for the same S ≥ 1")
    state_labels = as_states(states, n)
    blocks = [csr(array) for array in arrays]
    for a, frame in enumerate(matrices):
        if isinstance(frame, pd.DataFrame):
            rows, columns = (
                np.argsort(state_labels.positions(axis, names[a], distinct=True))
                for axis in frame.axes
            )
            blocks[a] = blocks[a][rows][:, columns]
    by_state = np.arange(len(blocks) * n).reshape(len(blocks), n).T.ravel()
    return csr(sparse.vstack(blocks, format="csr"))[by_state], state_labels, action_labels
