"""What the expert will do when a price or the world changes, and where to ask."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from itertools import islice, repeat
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.change import changed_features
from irl_opt.algorithms.decisions.prediction import Prediction
from irl_opt.algorithms.decisions.rates import Rates
from irl_opt.algorithms.decisions.start import common_start, same_start
from irl_opt.algorithms.inference.intervals import FEWEST_DRAWS, order_interval
from irl_opt.algorithms.inference.matching import old_states
from irl_opt.algorithms.inference.uncertainty import (
    Answers,
    Behaviour,
    Forecast,
    Inference,
    as_inference,
    require_room_for_draws,
)
from irl_opt.errors import SolverError
from irl_opt.lp.registry import SolverLike
from irl_opt.model.expectations import by_name
from irl_opt.model.features import Features
from irl_opt.model.labels.names import ABSENT, Labels, index_of
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.fixed_point import batch_size
from irl_opt.numerics.tolerances import ROUNDING, TOLERANCE
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import announce, current_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.types import FeaturesLike

HARDLY_SEEN = 5
"""A state with fewer decisions in the log."""
MOST_UNSEEN = 1 / 3
"""The share of its time that a prediction may spend in such states, beyond the log's own share."""
NEGLIGIBLE_SHIFT = 0.01
"""A share of an interval's width. A figure that differs by less between rivals is determined."""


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

    The figures count from the start that was given to either model, or else from where the log's
    episodes start.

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
    TooLargeError
        If there is no room for so many draws.
    """
    draws, seed = count(draws, "draws"), count(seed, "seed", least=0)
    uncertainty = as_inference(result, "predict").uncertainty
    with uncertainty.call(solver, time_limit, progress):
        old = result.features
        new = changed_features(old, mdp, features, "predict")
        links = new.mdp.links is not None
        n_figures = len(new.names) + new.mdp.n_actions * len(new.mdp.states.levels[-1]) ** links
        require_room_for_draws(draws, 8 * n_figures)
        start = common_start(old.mdp, new.mdp, uncertainty.log)
        announce("drawing rewards")
        forecast = uncertainty.forecast(new, draws, seed, answers)
        after = before = replace(_rates(forecast, new, start.changed), today=old.mdp)
        if new is old and not answers:
            forecast = replace(forecast, today=None)
        elif forecast.today is None:
            before = Rates(old, start.today, Behaviour(result.policy))
        else:
            before = _rates(forecast.today, old, start.today)
        survey = _Survey(forecast, after, before)
        drawn = survey.draws(draws)
        low, high = _interval(drawn, survey.values, uncertainty.kind)
        undetermined, names = survey.undetermined(low, high)
        unseen = _unseen(old.mdp, after, uncertainty.log)

    caveats = [forecast.caveat] if forecast.caveat else []
    if endless := survey.endless:
        caveats.append(
            f"{endless:,} of {endless + len(drawn):,} draws were left out, since their experts "
            "would never end an episode in this model, or take too long to reach the long run"
        )
    if uncertainty.kind != "set" and len(drawn) < FEWEST_DRAWS:
        caveats.append(f"a 95% interval takes {FEWEST_DRAWS} draws or more")
    low, high = np.where(undetermined, [[-np.inf], [np.inf]], [low, high])
    table = pd.DataFrame({"value": survey.values, "low": low, "high": high})
    n_actions, n = len(after.actions), len(after.values)
    today = pd.Series(before.values, _by_kind(_todays_keys(before, after)), name="today")
    model = after.features.mdp
    if not same_start(model.start, start.changed):
        model = model.with_start(start.changed)
    return Prediction(
        mdp=model,
        policy=forecast.policy,
        actions=table[:n_actions].set_axis(after.actions),
        features=table[n_actions:n].set_axis(new.names.pandas.rename("name")),
        per=after.per,
        intervals="spread" if uncertainty.kind == "set" or caveats else "statistical",
        questions=survey.questions(len(drawn)),
        today=today if survey.keys else today.iloc[:0],
        change=table[n:].set_axis(_by_kind(survey.keys)),
        start=start.source,
        same_start=start.shared,
        unseen=unseen,
        undetermined=names,
        objections=forecast.objections,
        weights=by_name(new, forecast.weights.copy(), "weight"),
        n_draws=len(drawn),
        caveat="; ".join(caveats),
    )


def _rates(forecast: Forecast, features: Features, start: Floats) -> Rates:
    estimate = forecast.estimate or Behaviour(forecast.policy)
    return Rates(estimate.features or features, start, replace(estimate, features=None))


class _Survey:
    """The figures of the draws. Each expert's are those in the changed model, then the changes."""

    def __init__(self, forecast: Forecast, after: Rates, before: Rates) -> None:
        self._forecast, self._after, self._before = forecast, after, before
        both = _keys(after), _todays_keys(before, after)
        new, old = ({key: i for i, key in enumerate(keys)} for keys in both)
        self.keys = sorted(new | old, key=lambda key: key[0]) if after.per == before.per else []
        """Of the changes. An action that one model lacks is never taken there."""
        self._at = [np.array([x.get(key, ABSENT) for key in self.keys], int) for x in (new, old)]
        self.values = self._joined(after.values, before.values)
        self.endless = 0
        """How many draws had no policy, or one whose visits cannot be counted."""
        self._shift, self._squares = np.zeros(forecast.policy.shape), np.zeros(len(forecast.policy))

    def _joined(self, after: Floats, before: Floats) -> Floats:
        new, old = (np.append(x, 0.0)[at] for x, at in zip((after, before), self._at, strict=True))
        return np.append(after, np.subtract(new, old, out=np.zeros(len(new)), where=new != old))

    def _figures(self, pairs: list[tuple[Behaviour, Behaviour]]) -> list[Floats | None]:
        """For experts who each come as they act after the change, and as they do before it."""
        after = before = self._after.of_draws([new for new, _ in pairs])
        if self._before is not self._after:
            before = self._before.of_draws([old for _, old in pairs])
        both = zip(after, before, strict=True)
        return [None if x is None or y is None else self._joined(x, y) for x, y in both]

    def draws(self, n: int) -> Floats:
        """A row of figures for each draw that has a policy."""
        forecast, figures = self._forecast, list[Floats]()
        today = forecast.today.draws if forecast.today else repeat(self._before.estimate)
        pairs = zip(forecast.draws, today, strict=False)
        # Only a statistical estimate's draws are near enough to gain from being counted together.
        size = batch_size(forecast.policy.size) if forecast.estimate else 1
        while True:
            if (done := len(figures) + self.endless) < n:
                if current_call().deadline.passed:
                    raise SolverError(f"the time limit was reached after {done:,} of {n:,} draws")
                announce("planning for each draw", done, n)
            if not (batch := list(islice(pairs, size))):
                break
            kept = [(new, old) for new, old in batch if new and old]
            self.endless += len(batch) - len(kept)
            for (draw, _), row in zip(kept, self._figures(kept), strict=True):
                if row is None:
                    self.endless += 1
                    continue
                figures.append(row)
                change = draw.policy - forecast.policy
                self._shift += change
                self._squares += np.einsum("sa,sa->s", change, change)
        if not figures:
            raise SolverError(
                "no draw has a policy in this model; use more draws or a discount below 1"
            )
        return np.array(figures)

    def questions(self, n: int) -> pd.DataFrame:
        """The states in which the n draws disagree."""
        policy, shift = self._forecast.policy, self._shift / n
        # The variance of the policy across the draws, summed over each state's actions.
        disagreement = self._squares / n - (shift**2).sum(axis=1)
        return _questions(self._after.features.mdp, policy, policy + shift, disagreement)

    def undetermined(self, low: Floats, high: Floats) -> tuple[Mask, tuple[Hashable, ...]]:
        """The figures in which a rival differs from the estimate, and the weights to blame."""
        forecast, names = self._forecast, list[Hashable]()
        found, n = np.zeros(len(self.values), bool), len(self._after.values)
        finite = np.abs(np.nan_to_num(self.values[:n], posinf=0.0, neginf=0.0))
        # A change carries the rounding of the figures that it is the difference of.
        sizes = np.append(finite, np.append(finite, 0.0)[self._at[0]])
        widths = np.subtract(
            high, low, out=np.zeros(len(low)), where=np.isfinite([low, high]).all(0)
        )
        allowed = np.maximum(NEGLIGIBLE_SHIFT * widths, TOLERANCE * sizes)
        today = (x for _, x in forecast.today.rivals) if forecast.today else None
        for (blamed, new), old in zip(
            forecast.rivals, today or repeat(self._before.estimate), strict=False
        ):
            if new is None or old is None:
                continue
            differs, (figures,) = np.ones(len(found), bool), self._figures([(new, old)])
            if figures is not None:
                differs = ~np.isclose(figures, self.values, rtol=0, atol=allowed)
            found |= differs
            names += blamed if differs.any() else []
        return found, tuple(dict.fromkeys(names))


def _interval(drawn: Floats, values: Floats, kind: str) -> tuple[Floats, Floats]:
    if kind == "set":
        return np.minimum(drawn.min(axis=0), values), np.maximum(drawn.max(axis=0), values)
    return order_interval(drawn if len(drawn) > 1 else drawn * np.nan)


def _keys(rates: Rates) -> list[tuple[str, Hashable]]:
    """The kind and the name of each figure."""
    return [("action", x) for x in rates.actions] + [("feature", x) for x in rates.features.names]


def _todays_keys(before: Rates, after: Rates) -> list[tuple[str, Hashable]]:
    """With each action spelled as in the changed model, whose table may have "3" for today's 3."""
    keys, known = _keys(before), Labels.distinct("action", before.actions)
    for name, i in zip(after.actions, known.locate(after.actions), strict=True):
        if i != ABSENT:
            keys[i] = "action", name
    return keys


def _by_kind(keys: list[tuple[str, Hashable]]) -> pd.MultiIndex:
    # The names stay unsorted, since some may be tuples and others not.
    codes, names = pd.Index([name for _, name in keys], tupleize_cols=False).factorize()
    kinds = [int(kind == "feature") for kind, _ in keys]
    levels: Any = [["action", "feature"], names]
    return pd.MultiIndex(levels, [kinds, codes.tolist()], names=["kind", "name"])


def _unseen(old: MDP, rates: Rates, log: Log | None) -> pd.DataFrame:
    """The states that the log hardly saw, if the prediction spends much of its time in them.

    A large model has many such states even if nothing changes. The log's own share of them, with
    each decision left out of its state's count, says how much time that explains.
    """
    new, states = rates.features.mdp, np.zeros(0, int)
    time = seen = np.zeros(new.n_states)
    if log is not None:
        counts, time = log.counts().sum(axis=1), rates.time
        seen = counts if new.states is old.states else np.append(counts, 0)[old_states(old, new)]
        rare = np.flatnonzero((seen < HARDLY_SEEN) & (time > 0))
        if time[rare].sum() - counts[counts <= HARDLY_SEEN].sum() / counts.sum() > MOST_UNSEEN:
            states = rare[np.argsort(-time[rare], kind="stable")]
    columns = {"share": time[states], "decisions": seen[states]}
    return pd.DataFrame(columns, index_of(new.states.columns(states)))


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
