"""Names for what the public functions accept.

Values with labels, which are mappings, Series and DataFrames, are aligned by those labels. Arrays
and lists are aligned by position.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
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

PolicyLike: TypeAlias = "ArrayLike | Sequence[Any] | Labelled | pd.DataFrame"
"""One action for each state, a mapping of state to action, or S×A probabilities."""

RewardLike: TypeAlias = "ArrayLike | Labelled | pd.DataFrame"
"""A number for each state, or for each state and action."""

FeaturesLike: TypeAlias = "MatrixLike | Labelled"
"""An S×k or S×A×k array, a DataFrame with a column for each feature and indexed by state or by
(state, action), or a mapping of each feature's name to a `RewardLike`."""

MaskLike: TypeAlias = "ArrayLike | Labelled | pd.DataFrame"
"""A truth value for each state and action. Pairs that a mapping leaves out are false."""

CoordinatesLike: TypeAlias = "ArrayLike | Labelled | pd.DataFrame"
"""An (x, y) for each state: by position, or by label."""

GymnasiumEnv: TypeAlias = Any
"""An environment from ``gymnasium.make``. Gymnasium is optional, so its class is not named."""

HostObject: TypeAlias = Any
"""A model, variable, expression or result of the library that a problem is embedded in."""
