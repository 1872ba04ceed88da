"""How the draws of a fit behave in a model, which may be a changed one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from irl_opt.algorithms.fit.chooser import Chooser
from irl_opt.algorithms.inference.matching import shared_entries
from irl_opt.algorithms.inference.uncertainty import Behaviour
from irl_opt.errors import SolverError
from irl_opt.logit.likelihood import GeneralLogit, Logit, NoValuesError
from irl_opt.logit.nearby import nearby_choices
from irl_opt.logit.route_logit import RouteLogit, logit_of
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP
from irl_opt.model.reachability import repeatable
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.numerics.fixed_point import batch_size
from irl_opt.runtime.call import announce, current_call


@dataclass(frozen=True, eq=False)
class Setting:
    """Features on a model, and which of its transitions are the fit's estimates.

    A pair whose row is that of today's estimated model is as uncertain as it is there. A row that
    the user has changed is taken as known.
    """

    features: Features
    """With the fitted probabilities in those rows."""
    entries: Ints
    """Their positions in the model's stored entries."""
    sources: Ints
    """The positions of the same entries in today's model."""

    @classmethod
    def of(cls, features: Features, estimated: Sequence[MDP]) -> Setting:
        """`estimated` holds the fitted model and the one that the fit began from, or is empty."""
        if not estimated:
            return cls(features, np.zeros(0, int), np.zeros(0, int))
        setting = cls(features, *shared_entries(estimated, features.mdp))
        return replace(setting, features=setting.under(estimated[0].matrix) or features)

    def under(self, transitions: Sparse | None) -> Features | None:
        """The features with a draw's transitions in the estimated rows, if there are any."""
        if transitions is None or not len(self.entries):
            return None
        features, matrix = self.features, self.features.mdp.matrix
        data = matrix.data.copy()
        data[self.entries] = transitions.data[self.sources]
        moves = sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
        mdp = features.mdp._with(matrix=moves, evidence=None)
        if not features.by_move:
            return replace(features, mdp=mdp)
        moving = as_features(mdp, features.by_move)
        placing = selector(features.names.positions(moving.names, "features"), len(features.names))
        others = features.matrix * (placing.sum(axis=0) == 0)
        return replace(features, mdp=mdp, matrix=csr(others + moving.matrix @ placing))


def behaviour_of(logit: Logit, features: Features | None = None) -> Behaviour:
    """A network's factors give the visits too, unless mistakes lead drivers off their routes."""
    visits = logit.visits if isinstance(logit, RouteLogit) and not logit.mistake_rate else None
    return Behaviour(logit.choices, visits, features)


def behaviours(
    choosers: Sequence[Chooser], setting: Setting, near: Logit
) -> Iterator[Behaviour | None]:
    """Of each in turn, or None for one who has no values. `near` is the estimate in that model."""
    for found in _solved(choosers, setting, near):
        yield behaviour_of(*found) if isinstance(found, tuple) else found


def with_values(choosers: Sequence[Chooser], setting: Setting, near: Logit) -> list[bool]:
    """Which of them have values. Mostly the model's connections show that all do."""
    mdp = near.features.mdp
    if mdp.criterion.always_has_values:
        return [True] * len(choosers)
    if isinstance(near, GeneralLogit):
        # Values grow without limit only where an expert can stay for ever, and should not.
        passing = ~mdp.terminal
        if not mdp.criterion.must_end:
            passing = ~mdp.criterion.visitable(mdp.matrix, mdp.start)
        if not repeatable(mdp.matrix, mdp.allowed & passing[:, None]).any():
            return [True] * len(choosers)
    found = []
    for done, solved in enumerate(_solved(choosers, setting, near)):
        announce("checking that the draws have values", done, len(choosers))
        found.append(solved is not None)
    return found


def _solved(
    choosers: Sequence[Chooser], setting: Setting, near: Logit
) -> Iterator[Behaviour | tuple[Logit, Features | None] | None]:
    """As many as possible together by the chord method, and the others one by one."""
    size = batch_size(setting.features.mdp.allowed.size)
    for first in range(0, len(choosers), size):
        batch = choosers[first : first + size]
        drawn = [chooser.parameters(setting.features) for chooser in batch]
        own = [setting.under(chooser.transitions) for chooser in batch]
        policies: list[Floats | None] = [None] * len(batch)
        if isinstance(near, GeneralLogit):
            models = [x or setting.features for x in own] if any(own) else None
            policies = nearby_choices(near, drawn, models)
        for parameters, features, policy in zip(drawn, own, policies, strict=True):
            if current_call().deadline.passed:
                raise SolverError("the time limit was reached while planning for the draws")
            if policy is not None:
                yield Behaviour(policy, features=features)
                continue
            try:
                yield logit_of(features or setting.features, parameters, near), features
            except NoValuesError:
                yield None
