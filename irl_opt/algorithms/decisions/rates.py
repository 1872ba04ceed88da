"""How often an expert takes each action, and how much of each feature it collects. No discount.

Where the model has terminal states these are totals for an episode. Otherwise they are means for
a step in the long run. Both count from a start, so several recurrent classes are fine.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.visits import TooLongError, Visits
from irl_opt.algorithms.inference.uncertainty import Behaviour
from irl_opt.model.features import Features
from irl_opt.model.labels.names import ABSENT, index_of
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.numerics.tolerances import VISITS_TOL


@dataclass(frozen=True, eq=False)
class Rates:
    """The figures of experts in the features' model: first the actions, then the features."""

    features: Features
    start: Floats
    estimate: Behaviour
    """The others are likely to be near this one."""
    today: MDP | None = None
    """For a changed network, the one whose names its links keep."""
    _known: dict[int, Floats] = field(default_factory=dict)
    """By the hash of a policy, since many draws of an optimal planner share theirs."""

    @property
    def per(self) -> Literal["step", "episode"]:
        """What the figures are counted over."""
        return "episode" if self.features.mdp.terminal.any() else "step"

    @cached_property
    def _actions(self) -> tuple[pd.Index[Any], Sparse]:
        """The actions' names, and the (S·A)×names matrix that counts them."""
        mdp = self.features.mdp
        pairs = np.flatnonzero(mdp.allowed)
        names, at = mdp.action_names(pairs)
        index = names.pandas.rename("name")
        if mdp.links is not None:
            nodes, tails = mdp.states.levels[-1], mdp.states.codes[-1][pairs // mdp.n_actions]
            links, firsts, at = np.unique(tails * len(names) + at, True, True)
            tails, heads = np.divmod(links, len(names))
            ahead = list(names.pick(heads))
            # A link's name holds its id only while another is parallel to it.
            today = self.today if self.today is not None and self.today.links else mdp
            if today.links and (today.links.parallel.any() or mdp.links.parallel.any()):
                known, old = today.links.names[0], today.locate_actions(mdp, pairs[firsts])
                ahead = [x if i == ABSENT else known[i] for x, i in zip(ahead, old, strict=True)]
            index = index_of({"state": nodes.pandas[tails], "next_state": ahead})
        return index, csr(selector(pairs, mdp.allowed.size).T @ selector(at, len(index)))

    @property
    def actions(self) -> pd.Index[Any]:
        """In a network they are the links, each named by its two nodes."""
        return self._actions[0]

    @cached_property
    def values(self) -> Floats:
        """The figures of the estimate."""
        return self._of(self.estimate, None if self.estimate.visits else self._visits)

    @property
    def time(self) -> Floats:
        """The share of the estimate's decisions that it makes in each state."""
        if self.estimate.visits:
            visits = self.estimate.visits(self.start)
        else:
            visits = self._visits.shares if self._visits.shares.any() else self._visits.totals
        visits = visits * ~self.features.mdp.terminal
        return np.asarray(visits / (visits.sum() or 1.0))

    def of_draws(self, draws: Sequence[Behaviour]) -> list[Floats | None]:
        """The figures of each, by the estimate's factors if possible. None if it takes too long."""
        near = [i for i, draw in enumerate(draws) if self._is_near(draw)]
        found = dict(zip(near, self._nearby([draws[i] for i in near]), strict=True))
        return [self._alone(x) if (y := found.get(i)) is None else y for i, x in enumerate(draws)]

    def _is_near(self, draw: Behaviour) -> bool:
        """Whether it is another expert than the estimate, but one who can make the same moves."""
        if draw.visits or self.estimate.visits:
            return False
        if draw.features is None and np.array_equal(draw.policy, self.estimate.policy):
            return False
        endless = self.per == "episode" and self._visits.shares.any()
        return not endless and np.array_equal(draw.policy > 0, self.estimate.policy > 0)

    def _nearby(self, draws: Sequence[Behaviour]) -> list[Floats | None]:
        if not draws:
            return []
        policies = np.stack([draw.policy for draw in draws], axis=-1)
        own = [(draw.features or self.features).mdp.matrix.T for draw in draws]
        shared = not any(draw.features for draw in draws)

        def difference(visits: Floats, columns: Ints) -> Floats:
            pairs = (policies.take(columns, 2) * visits[:, None]).reshape(-1, len(columns))
            if shared:
                arrivals = np.asarray(own[0] @ pairs)
            else:
                by_draw = zip(columns, pairs.T, strict=True)
                arrivals = np.column_stack([own[i] @ x for i, x in by_draw])
            return np.asarray(arrivals - self._moves.T @ visits)

        totals, shares, settled = self._visits.nearby(len(draws), difference)
        by_draw = zip(draws, (shares if self.per == "step" else totals).T, settled, strict=True)
        return [self._counted(draw, visits) if ok else None for draw, visits, ok in by_draw]

    def _alone(self, draw: Behaviour) -> Floats | None:
        if draw.visits:
            return self._of(draw, None)
        if draw.features is None and np.array_equal(draw.policy, self.estimate.policy):
            return self.values
        key = hash(draw.policy.tobytes())
        if draw.features or key not in self._known:
            mdp = (draw.features or self.features).mdp
            guess = None if self.estimate.visits else self._visits.shares + self.start / 1000
            try:
                visits = Visits(Chain(mdp, draw.policy).matrix, self.start, mdp.terminal, guess)
            except TooLongError:
                return None
            self._known[key] = self._of(draw, visits)
        return self._known[key]

    @cached_property
    def _moves(self) -> Sparse:
        return Chain(self.features.mdp, self.estimate.policy).matrix

    @cached_property
    def _visits(self) -> Visits:
        return Visits(self._moves, self.start, self.features.mdp.terminal)

    def _of(self, expert: Behaviour, visits: Visits | None) -> Floats:
        """A total is infinite if it goes on growing in episodes that never end."""
        if visits is None:
            assert expert.visits is not None
            return self._counted(expert, expert.visits(self.start))
        if not visits.shares.any():
            return self._counted(expert, visits.totals)
        growth = self._counted(expert, visits.shares)
        if self.per == "step":
            return growth

        # Gains and losses may cancel in the long run. The total then swings around its Cesàro
        # mean, which counts each state's visits beyond its long-run share.
        features = expert.features or self.features
        absolute = replace(expert, features=replace(features, matrix=abs(features.matrix)))
        turnover = self._counted(absolute, visits.shares)
        return np.select(
            [turnover == 0, np.abs(growth) <= VISITS_TOL * turnover],
            [self._counted(expert, visits.totals), self._counted(expert, visits.excess)],
            np.copysign(np.inf, growth),
        )

    def _counted(self, expert: Behaviour, visits: Floats) -> Floats:
        """The figures of an expert who visits each state so often."""
        features = expert.features or self.features
        pairs, terminal = visits[:, None] * expert.policy, features.mdp.terminal
        pairs[terminal, 0] = visits[terminal]  # That entry holds a terminal state's own features.
        collected = features.matrix.T @ (pairs.ravel() if features.per_action else visits)
        return np.concatenate([self._actions[1].T @ pairs.ravel(), collected])
