"""What the expert will do when a price or the world changes, and where to ask."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.change import (
    Estimated,
    changed_features,
    todays_features,
    todays_policy,
)
from irl_opt.algorithms.decisions.experts import Experts, of_fit, of_recovery
from irl_opt.algorithms.decisions.rates import Rates
from irl_opt.algorithms.fit.fit import Fit
from irl_opt.errors import InputError, SolverError
from irl_opt.model.expectations import by_name
from irl_opt.model.features import Features
from irl_opt.model.labels.names import index_of
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.arguments import count
from irl_opt.runtime.deadline import Deadline, TimeLimit
from irl_opt.runtime.progress import Progress, Step, as_progress
from irl_opt.runtime.results import Result
from irl_opt.types import FeaturesLike

LEVEL = 0.95
AGREED = 1e-12
"""Less disagreement than this is rounding."""


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """The expert's behaviour in a model, with what the data leave open.

    Attributes
    ----------
    mdp : MDP
        The model of the prediction.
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
        runs from the least to the most over draws of the rewards that explain the policy.
    questions : pandas.DataFrame
        By state, those in which the draws disagree, the most first: `disagreement`, the predicted
        `action`, and the `share` of the draws that take it.
    today : pandas.Series
        By kind and name, the same figures for the expert in the model of the estimate. It is
        empty if episodes end in only one of the two models.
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
    weights: pd.Series[float]
    n_draws: int
    caveat: str

    def to_frame(self) -> pd.DataFrame:
        """Give the prediction as one table, with the actions and then the features.

        Returns
        -------
        pandas.DataFrame
            With the columns ``kind,name,today,value,low,high``. An action that only today's
            model has, such as a link that was closed, is predicted at 0.
        """
        today: dict[Any, float] = self.today.to_dict()
        actions = [("action", name) for name in self.actions.index]
        kept = set(actions)
        gone = [key for key in today if key[0] == "action" and key not in kept]
        keys = [*actions, *gone, *(("feature", name) for name in self.features.index)]
        table = pd.DataFrame(keys, columns=["kind", "name"])
        if self.mdp.links is not None:
            names: Any = [_link(name) if kind == "action" else name for kind, name in keys]
            table["name"] = names
        table["today"] = [today.get(key, np.nan) for key in keys]
        never = np.zeros((len(gone), len(self.actions.columns)))
        figures = np.vstack([self.actions, never, self.features])
        return table.join(pd.DataFrame(figures, columns=self.actions.columns))

    def __repr__(self) -> str:
        kind = "95% intervals" if self.intervals == "statistical" else "the spread over the draws"
        return (
            f"Per {self.per}, with {kind}:\n{self.to_frame().to_string(index=False, max_rows=40)}"
        )


def _link(nodes: Hashable) -> Hashable:
    return " → ".join(map(str, nodes)) if isinstance(nodes, tuple) else nodes


def predict(
    result: Estimated,
    mdp: MDP | None = None,
    *,
    features: FeaturesLike | Features | None = None,
    answers: Mapping[Hashable, Hashable] | None = None,
    draws: int = 200,
    seed: int = 0,
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Prediction:
    """Predict what the expert does, in the same model or in a changed one.

    The expert of `recover` plans optimally, and keeps today's action where it is still among the
    best. The expert of `fit` is the fitted logit chooser, with its mistakes.

    Parameters
    ----------
    result : Recovery or Fit
        From `recover` or `fit`.
    mdp : MDP, optional
        The changed model. Its states and actions are matched to today's by label.
    features : FeaturesLike, optional
        All the features in that model, such as with another price. By default today's values.
    answers : mapping of state to action, optional
        What the expert of `recover` says that they would do in this model. Only the rewards that
        give these answers count.
    draws : int, optional
        How many draws of the weights to plan for.
    seed : int, optional
        The same seed gives the same intervals and questions.
    time_limit : float, optional
        Seconds for the whole call.
    progress : callable, optional
        Is called with a `Step` for each draw.

    Returns
    -------
    Prediction

    Raises
    ------
    InputError
        If the features are not those of the weights, or are unknown in a new state or action.
    InfeasibleError
        If no draw gives the `answers`.
    SolverError
        At the time limit.
    """
    progress, deadline = as_progress(progress), Deadline.after(time_limit)
    draws, seed = count(draws, "draws"), count(seed, "seed", least=0)
    old = todays_features(result, "predict")
    new = changed_features(old, mdp, features, "predict")
    progress(Step("drawing rewards"))
    if not isinstance(result, Fit):
        experts = of_recovery(result, new, answers, draws, seed, deadline)
    elif answers is None:
        experts = of_fit(result, new, draws, seed, deadline, progress)
    else:
        raise InputError(
            "for a fit an answer is one more decision: add it to the log and fit again"
        )

    rates = Rates(new)
    values = rates.of(experts.policy)
    figures, questions, endless = _survey(experts, rates, draws, deadline, progress)
    caveats = [experts.caveat] if experts.caveat else []
    if endless:
        caveats.append(
            f"{endless:,} of {endless + len(figures):,} draws were left out, since their experts "
            "would never end an episode in this model"
        )
    if isinstance(result, Fit):
        tail = (1 - LEVEL) / 2
        # Interpolation would make nothing of an infinite total.
        low, high = np.quantile(figures, [tail, 1 - tail], axis=0, method="inverted_cdf")
    else:
        low, high = np.minimum(figures.min(axis=0), values), np.maximum(figures.max(axis=0), values)
    table, n = pd.DataFrame({"value": values, "low": low, "high": high}), len(rates.actions)
    return Prediction(
        mdp=new.mdp,
        policy=experts.policy,
        actions=table[:n].set_axis(rates.actions),
        features=table[n:].set_axis(new.names.pandas.rename("name")),
        per=rates.per,
        intervals="statistical" if isinstance(result, Fit) and not caveats else "spread",
        questions=questions,
        today=_today(Rates(old), todays_policy(result), rates.per),
        weights=by_name(new, experts.weights.copy(), "weight"),
        n_draws=len(figures),
        caveat="; ".join(caveats),
    )


def _today(rates: Rates, policy: Floats, per: str) -> pd.Series[float]:
    # The names stay unsorted, since some may be tuples and others not.
    codes, names = pd.Index(
        [*rates.actions, *rates.features.names], tupleize_cols=False
    ).factorize()
    kinds = np.repeat([0, 1], [len(rates.actions), len(rates.features.names)]).tolist()
    index = pd.MultiIndex(
        [["action", "feature"], names], [kinds, codes.tolist()], names=["kind", "name"]
    )
    today = pd.Series(rates.of(policy), index, name="today")
    return today if rates.per == per else today.iloc[:0]


def _survey(
    experts: Experts, rates: Rates, n: int, deadline: Deadline, progress: Progress
) -> tuple[Floats, pd.DataFrame, int]:
    """The figures of each draw, the questions, and how many draws had no policy."""
    endless = 0
    known: dict[int, Floats] = {}
    figures, shift, squares = [], np.zeros(experts.policy.shape), np.zeros(len(experts.policy))
    for done, (policy, visits) in enumerate(experts.drawn):
        if deadline.passed:
            raise SolverError(f"the time limit was reached after {done:,} of {n:,} draws")
        progress(Step("planning for each draw", done, n))
        if policy is None:
            endless += 1
            continue
        if visits is not None:
            figures.append(rates.of_visits(policy, visits))
        else:
            if (key := hash(policy.tobytes())) not in known:
                known[key] = rates.of(policy)
            figures.append(known[key])
        change = policy - experts.policy
        shift += change
        squares += np.einsum("sa,sa->s", change, change)
    if not figures:
        raise SolverError(
            "no draw has a policy in this model; use more draws or a discount below 1"
        )
    shift, squares = shift / len(figures), squares / len(figures)
    disagreement = squares - (shift**2).sum(axis=1)
    mdp = rates.features.mdp
    questions = _questions(mdp, experts.policy, experts.policy + shift, disagreement)
    return np.array(figures), questions, endless


def _questions(mdp: MDP, policy: Floats, mean: Floats, disagreement: Floats) -> pd.DataFrame:
    """For planners, the disagreement is the chance that two draws take different actions."""
    states = np.argsort(-disagreement.round(12), kind="stable")
    states = states[disagreement[states] > AGREED]
    pairs = states * mdp.n_actions + policy[states].argmax(axis=1)
    names, at = mdp.action_names(pairs)
    columns = {
        "disagreement": disagreement[states],
        "action": names.pandas[at],
        "share": mean.flat[pairs],
    }
    return pd.DataFrame(columns, index_of(mdp.states.columns(states)))
