"""What the expert does in a changed model: by the estimate, and by each draw of the weights."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from irl_opt.algorithms.decisions.change import carried_policy, todays_policy
from irl_opt.algorithms.fit.fit import Fit
from irl_opt.algorithms.fit.result import Chooser
from irl_opt.algorithms.recover.centre import sample
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.expert import Expert
from irl_opt.language.sources import TOLERANCE
from irl_opt.logit.likelihood import Logit, NoValuesError
from irl_opt.logit.route_logit import RouteLogit
from irl_opt.model.features import Features
from irl_opt.model.labels.names import is_labelled
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.runtime.deadline import Deadline
from irl_opt.runtime.progress import Progress

TRIES = 10
"""For each draw that is wanted, how many are tried against the expert's answers."""


@dataclass(frozen=True, eq=False)
class Experts:
    """The estimate's weights and S×A policy, and the policies of the draws."""

    weights: Floats
    policy: Floats
    drawn: Iterator[tuple[Floats | None, Floats | None]]
    """Each policy, or None for a noisy expert who has no values in the changed model. With it come
    the expected visits to every state, where the draw has them at hand."""
    caveat: str = ""
    """Why the draws say less than they seem to."""


def of_fit(
    fit: Fit, features: Features, n: int, seed: int, deadline: Deadline, progress: Progress
) -> Experts:
    """Logit choosers."""
    draws = fit.draws(n, seed=seed, time_limit=deadline, progress=progress)
    policy = fit.chooser.logit(features).choices
    return Experts(fit.logit.weights, policy, _choices(draws.choosers, features), draws.caveat)


def _choices(
    choosers: list[Chooser], features: Features
) -> Iterator[tuple[Floats | None, Floats | None]]:
    near = None
    for chooser in choosers:
        try:
            near = chooser.logit(features, near)
            yield near.choices, _visits(near)
        except NoValuesError:
            yield None, None


def _visits(logit: Logit) -> Floats | None:
    """The factors of a network give them, unless mistakes lead drivers off their routes."""
    return logit.visits() if isinstance(logit, RouteLogit) and not logit.mistake_rate else None


def of_recovery(
    recovery: Recovery,
    features: Features,
    answers: Mapping[Hashable, Hashable] | None,
    n: int,
    seed: int,
    deadline: Deadline,
) -> Experts:
    """Optimal planners. With `answers`, only those who would give them."""
    planner, weights = _Planner(recovery, features), recovery.point.weights
    asked = _pairs(features.mdp, answers)
    found = sample(recovery.consistent, recovery.r_max, seed, deadline)
    pool = weights[None] if found is None else found.draws
    caveat = "the policy leaves the weights no room, so all draws are alike" * (found is None)
    drawn = planner.policies(pool[: TRIES * n], asked, deadline)
    if not len(asked):
        return Experts(
            weights, planner.estimate, ((policy, None) for _, policy in islice(drawn, n)), caveat
        )

    agreeing = list(islice(drawn, n))
    if not agreeing:
        raise InfeasibleError(
            f"none of {len(pool[: TRIES * n]):,} rewards that explain today's policy gives these "
            "answers; check them, or try more draws or other features"
        )
    kept = np.array([draw for draw, _ in agreeing])
    weights = kept.mean(axis=0)
    if not planner.best(weights).flat[asked].all():
        # The rewards that give an answer need not be a convex set.
        distances = np.linalg.norm((kept - weights) * recovery.point.scope.sizes, axis=1)
        weights = kept[distances.argmin()]
    if len(kept) < min(n, len(pool)):
        caveat = f"only {len(kept):,} draws give the answers"
    policy = planner.among(planner.best(weights), asked)
    return Experts(weights, policy, ((policy, None) for _, policy in agreeing), caveat)


def _pairs(mdp: MDP, answers: Mapping[Hashable, Hashable] | None) -> Ints:
    if answers is None:
        return np.zeros(0, int)
    if not is_labelled(answers):
        raise InputError(f"answers must map each state to the expert's action, not {answers!r}")
    pairs = []
    for state, action in answers.items():
        s = mdp.states.position(state, "answers")
        pairs.append(s * mdp.n_actions + mdp.action_position(s, action, "answers"))
        if not mdp.allowed.flat[pairs[-1]]:
            raise InputError(f"answers names {mdp.pair(pairs[-1])}, which is not allowed")
    return np.array(pairs, int)


class _Planner:
    """An optimal expert who keeps today's choice wherever it is still among the best."""

    def __init__(self, recovery: Recovery, features: Features) -> None:
        self._recovery, self._features, self._mdp = recovery, features, features.mdp
        self._habit = carried_policy(recovery.features.mdp, todays_policy(recovery), self._mdp)
        self._first = plan(self._mdp, features.centred.reward(recovery.point.weights)).policy

    @cached_property
    def _ties(self) -> Floats:
        """S×A: the loss that counts as none, as in the certificate."""
        expert = Expert(self._mdp, self._first, self._features)
        return TOLERANCE * self._recovery.point.sizes(expert).entering

    @property
    def estimate(self) -> Floats:
        """The policy of the recovered weights."""
        if self._features is self._recovery.features:
            return self._habit  # Its certificate says so.
        return self.among(self.best(self._recovery.point.weights), np.zeros(0, int))

    def best(self, weights: Floats) -> Floats:
        """S×A: 1 for each optimal action."""
        mdp = self._mdp
        q = plan(mdp, self._features.centred.reward(weights), initial=self._first).q_values
        top = np.where(mdp.terminal, 0.0, q.max(axis=1))[:, None]
        return np.asarray(1.0 * (top - q <= self._ties))

    def policies(
        self, draws: Floats, asked: Ints, deadline: Deadline
    ) -> Iterator[tuple[Floats, Floats]]:
        """The draws under which the `asked` pairs are optimal, each with its policy."""
        for weights in draws:
            if deadline.passed:
                raise SolverError("the time limit was reached while planning for the draws")
            try:
                best = self.best(weights)
            except InputError:
                continue  # With no discount, a reward that makes a cycle pay has no best policy.
            if best.flat[asked].all():
                yield weights, self.among(best, asked)

    def among(self, best: Floats, asked: Ints) -> Floats:
        """The answer where there is one, else today's choice if it is best, else all best alike."""
        kept = self._habit * best
        table = np.where(kept.any(axis=1, keepdims=True), kept, best)
        table[asked // self._mdp.n_actions] = 0.0
        table.flat[asked] = 1.0
        return np.asarray(table / table.sum(axis=1, keepdims=True).clip(1e-300))
