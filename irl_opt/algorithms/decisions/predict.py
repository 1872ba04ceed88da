"""What the expert will do when a price or the world changes, and where to ask."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.change import changed_features
from irl_opt.algorithms.decisions.rates import Rates
from irl_opt.algorithms.inference.intervals import FEWEST_DRAWS, order_interval
from irl_opt.algorithms.inference.uncertainty import Answers, Forecast, Inference, as_inference
from irl_opt.errors import SolverError
from irl_opt.lp.registry import SolverLike
from irl_opt.model.expectations import by_name
from irl_opt.model.features import Features
from irl_opt.model.labels.names import index_of
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import announce, current_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.types import FeaturesLike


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
        runs from the least to the most over draws of the rewards that explain the policy. A single
        draw of a fit has no spread, so `low` and `high` are then NaN.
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
    result: Inference,
    mdp: MDP | None = None,
    *,
    features: FeaturesLike | Features | None = None,
    answers: Answers | None = None,
    draws: int = 200,
    seed: int = 0,
    solver: SolverLike = "auto",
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
        How many draws of the weights to plan for. A fit's 95% intervals take at least 40.
    seed : int, optional
        The same seed gives the same intervals and questions.
    solver : str or Backend, optional
        For the linear programs behind the draws. By default the one that `result` was given.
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
        If the features are not those of the weights, are unknown in a new state or action, or are
        arrays that the two models would read in different orders.
    InfeasibleError
        If no draw gives the `answers`.
    SolverError
        At the time limit.
    """
    draws, seed = count(draws, "draws"), count(seed, "seed", least=0)
    uncertainty = as_inference(result, "predict").uncertainty
    with uncertainty.call(solver, time_limit, progress):
        new = changed_features(result.features, mdp, features, "predict")
        announce("drawing rewards")
        forecast, rates = uncertainty.forecast(new, draws, seed, answers), Rates(new)
        values = rates.of(forecast.policy)
        figures, questions, endless = _survey(forecast, rates, draws)
        today = _today(Rates(result.features), result.policy, rates.per)
    caveats = [forecast.caveat] if forecast.caveat else []
    if endless:
        caveats.append(
            f"{endless:,} of {endless + len(figures):,} draws were left out, since their experts "
            "would never end an episode in this model"
        )
    if uncertainty.kind == "set":
        low, high = np.minimum(figures.min(axis=0), values), np.maximum(figures.max(axis=0), values)
    else:
        low, high = order_interval(figures)
        if len(figures) < FEWEST_DRAWS:
            caveats.append(f"a 95% interval takes {FEWEST_DRAWS} draws or more")
        if len(figures) == 1:
            low = high = np.full(len(values), np.nan)
    table, n = pd.DataFrame({"value": values, "low": low, "high": high}), len(rates.actions)
    return Prediction(
        mdp=new.mdp,
        policy=forecast.policy,
        actions=table[:n].set_axis(rates.actions),
        features=table[n:].set_axis(new.names.pandas.rename("name")),
        per=rates.per,
        intervals="spread" if uncertainty.kind == "set" or caveats else "statistical",
        questions=questions,
        today=today,
        weights=by_name(new, forecast.weights.copy(), "weight"),
        n_draws=len(figures),
        caveat="; ".join(caveats),
    )


def _today(rates: Rates, policy: Floats, per: str) -> pd.Series[float]:
    # The names stay unsorted, since some may be tuples and others not.
    labels = pd.Index([*rates.actions, *rates.features.names], tupleize_cols=False)
    codes, names = labels.factorize()
    kinds = np.repeat([0, 1], [len(rates.actions), len(rates.features.names)]).tolist()
    index = pd.MultiIndex(
        [["action", "feature"], names], [kinds, codes.tolist()], names=["kind", "name"]
    )
    today = pd.Series(rates.of(policy), index, name="today")
    return today if rates.per == per else today.iloc[:0]


def _survey(forecast: Forecast, rates: Rates, n: int) -> tuple[Floats, pd.DataFrame, int]:
    """The figures of each draw, the questions, and how many draws had no policy."""
    by_policy: dict[int, Floats] = {}  # Many draws of an optimal planner share their policy.
    figures, endless = [], 0
    shift, squares = np.zeros(forecast.policy.shape), np.zeros(len(forecast.policy))
    for done, draw in enumerate(forecast.draws):
        if current_call().deadline.passed:
            raise SolverError(f"the time limit was reached after {done:,} of {n:,} draws")
        announce("planning for each draw", done, n)
        if draw is None:
            endless += 1
            continue
        if draw.visits is not None:
            figures.append(rates.of_visits(draw.policy, draw.visits(rates.features.mdp.start)))
        else:
            if (key := hash(draw.policy.tobytes())) not in by_policy:
                by_policy[key] = rates.of(draw.policy)
            figures.append(by_policy[key])
        change = draw.policy - forecast.policy
        shift += change
        squares += np.einsum("sa,sa->s", change, change)
    if not figures:
        raise SolverError(
            "no draw has a policy in this model; use more draws or a discount below 1"
        )
    shift, squares = shift / len(figures), squares / len(figures)
    # The variance of the policy across the draws, summed over each state's actions.
    disagreement = squares - (shift**2).sum(axis=1)
    mdp = rates.features.mdp
    questions = _questions(mdp, forecast.policy, forecast.policy + shift, disagreement)
    return np.array(figures), questions, endless


def _questions(mdp: MDP, policy: Floats, mean: Floats, disagreement: Floats) -> pd.DataFrame:
    """For planners, the disagreement is the chance that two draws take different actions."""
    states = np.argsort(-np.rint(disagreement / ROUNDING), kind="stable")
    states = states[disagreement[states] > ROUNDING]
    pairs = states * mdp.n_actions + policy[states].argmax(axis=1)
    names, at = mdp.action_names(pairs)
    columns = {
        "disagreement": disagreement[states],
        "action": names.pandas[at],
        "share": mean.flat[pairs],
    }
    return pd.DataFrame(columns, index_of(mdp.states.columns(states)))
