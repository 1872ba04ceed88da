"""The result of `predict`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.start import Source
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.results import Result


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """The expert's behaviour in a model, with what the data leave open.

    Attributes
    ----------
    mdp : MDP
        The model of the prediction, with the start that it counts from.
    policy : numpy.ndarray
        S×A: the probability of each action.
    actions, features : pandas.DataFrame
        By name, `value`, `low` and `high`: how often each action is taken, and how much of each
        feature accrues. Nothing is discounted. In a network the actions are the links, by
        `state` and `next_state`.
    per : {"step", "episode"}
        The figures are for a step in the long run or, where there are terminal states, an episode.
    intervals : {"statistical", "spread"}
        "statistical" is a fit's 95% interval. "spread" has no confidence level: for `recover` it
        runs from the least to the most over draws of the rewards that explain the policy. A single
        draw of a fit has no spread, so `low` and `high` are then NaN.
    questions : pandas.DataFrame
        By state, those in which the draws disagree, the most first: `disagreement`, the predicted
        `action`, and the `share` of the draws that take it.
    today : pandas.Series
        By kind and name, the same figures for the expert in the model of the estimate, from the
        same start. It is empty if episodes end in only one of the two models.
    change : pandas.DataFrame
        By kind and name, `value`, `low` and `high`: the prediction less today's figure. Each draw
        is compared with itself, so the interval is often far narrower than the prediction's.
    start : {"given", "log", "totals", "default"}
        Where the start comes from: a model, the log's episodes, all the decisions of a table of
        totals, or all states alike.
    same_start : bool
        False where the models share no such start, so that `today` counts from another.
    unseen : pandas.DataFrame
        Empty, unless the expert would spend much of the time in states that the log hardly saw. By
        state it then has that `share` of the time, the most first, and the log's `decisions`.
    undetermined : tuple
        Weights that the data cannot tell apart, though the prediction depends on them. The figures
        that do so have intervals from −∞ to ∞.
    objections : tuple of str
        What the log rejects in the fitted model, such as its discount. The fit's report says more.
    weights : pandas.Series
        Those behind `policy`. They differ from the estimate's only where there are answers.
    n_draws : int
        How many draws the intervals and the questions rest on.
    caveat : str
        Why the intervals say less than they seem to, or "".
    """

    mdp: MDP
    policy: Floats
    actions: pd.DataFrame
    features: pd.DataFrame
    per: Literal["step", "episode"]
    intervals: Literal["statistical", "spread"]
    questions: pd.DataFrame
    today: pd.Series[float]
    change: pd.DataFrame
    start: Source
    same_start: bool
    unseen: pd.DataFrame
    undetermined: tuple[Hashable, ...]
    objections: tuple[str, ...]
    weights: pd.Series[float]
    n_draws: int
    caveat: str

    def to_frame(self) -> pd.DataFrame:
        """Give the prediction as one table, with the actions and then the features.

        Returns
        -------
        pandas.DataFrame
            With the columns ``kind,name,today,value,low,high,change,change_low,change_high``.
            An action that only today's model has, such as a closed link, is predicted at 0.
        """
        today: dict[Any, float] = self.today.to_dict()
        actions = [("action", name) for name in self.actions.index]
        kept = set(actions)
        gone = [key for key in today if key[0] == "action" and key not in kept]
        keys = [*actions, *gone, *(("feature", name) for name in self.features.index)]
        table = pd.DataFrame(keys, columns=["kind", "name"])
        if self.mdp.links is not None:
            names: Any = [link_name(name) if kind == "action" else name for kind, name in keys]
            table["name"] = names
        table["today"] = [today.get(key, np.nan) for key in keys]
        never = np.zeros((len(gone), len(self.actions.columns)))
        figures = np.vstack([self.actions, never, self.features])
        changes: dict[Any, Floats] = dict(
            zip(self.change.index, self.change.to_numpy(), strict=True)
        )
        paired = [changes.get(key, np.full(3, np.nan)) for key in keys]
        columns = [*self.actions.columns, "change", "change_low", "change_high"]
        return table.join(pd.DataFrame(np.hstack([figures, paired]), columns=columns))

    def _headline(self) -> str:
        kind = "95% intervals" if self.intervals == "statistical" else "the spread over the draws"
        warnings = ["not determined"] * bool(self.undetermined)
        warnings += ["largely in states that the log hardly saw"] * (not self.unseen.empty)
        warnings += ["from a model that the log rejects"] * bool(self.objections)
        return f"Per {self.per}, with {kind}{''.join(f'; {x}' for x in warnings)}:"


def link_name(nodes: Hashable) -> Hashable:
    """A link of a network, as a table shows it."""
    if not isinstance(nodes, tuple):
        return nodes
    return " → ".join(" by ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in nodes)
