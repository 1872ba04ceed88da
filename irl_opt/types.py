"""Names for what the public functions accept.

Values with labels, which are mappings, Series and DataFrames, are aligned by those labels. Arrays
and lists are aligned by position.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

Discount: TypeAlias = float | Literal["average"]
"""A number from 0 to 1, or "average" for the reward per step in the long run."""

Labelled: TypeAlias = "Mapping[Any, Any] | pd.Series[Any]"
"""Values by label."""

VectorLike: TypeAlias = "ArrayLike | Labelled"
"""One number, or one for each state or weight: by position, or by label."""

MatrixLike: TypeAlias = "ArrayLike | pd.DataFrame | sparse.sparray[Any, Any] | sparse.spmatrix[Any]"
"""A dense or a sparse matrix."""

TransitionsLike: TypeAlias = "ArrayLike | Sequence[MatrixLike] | Mapping[Any, MatrixLike]"
"""One S×S matrix for each action, in a list or by the action's label, or a 3-D array."""

StatesLike: TypeAlias = "Hashable | Iterable[Hashable] | ArrayLike | Labelled"
"""One state, several states, or a value for each state."""

PolicyLike: TypeAlias = "ArrayLike | Sequence[Any] | Labelled | pd.DataFrame | Callable[..., Any]"
"""One action for each state, a mapping of state to action, S×A probabilities, or a function of the
state that gives an action or a mapping of actions to probabilities."""

RewardLike: TypeAlias = "ArrayLike | Labelled | pd.DataFrame | Callable[..., Any]"
"""A number for each state, or for each state and action; or a function of (state), (state, action)
or (state, action, next state); or an S×S matrix for each action, as transitions are given."""

FeaturesLike: TypeAlias = "MatrixLike | Labelled | Callable[..., Any]"
"""An S×k or S×A×k array, a DataFrame with a column for each feature and indexed by state or by
(state, action), a mapping of each feature's name to a `RewardLike`, or one function that gives a
mapping of names to numbers."""

MaskLike: TypeAlias = "ArrayLike | Labelled | pd.DataFrame"
"""A truth value for each state and action. Pairs that a mapping leaves out are false."""

CoordinatesLike: TypeAlias = "ArrayLike | Labelled | pd.DataFrame"
"""An (x, y) for each state: by position, or by label."""

GymnasiumEnv: TypeAlias = Any
"""An environment from ``gymnasium.make``. Gymnasium is optional, so its class is not named."""

HostObject: TypeAlias = Any
"""A model, variable, expression or result of the library that a problem is embedded in."""
