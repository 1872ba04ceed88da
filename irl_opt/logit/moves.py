"""The likelihood of the observed moves, and the noisy expert under other transitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from irl_opt.logit.likelihood import GeneralLogit, Logit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.evidence import MoveCounts
from irl_opt.model.features import Features, as_features
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, entry_rows, selector


@dataclass(frozen=True, eq=False)
class Moves:
    """What a fit knows of the transitions. Each expert's own estimate of them is in its MDP."""

    features: Features
    """In the model of the observed frequencies."""
    evidence: MoveCounts

    @cached_property
    def pairs(self) -> Ints:
        """Of each stored entry of the model's matrix."""
        return entry_rows(self.features.mdp.matrix)

    @cached_property
    def paid(self) -> Sparse | None:
        """Entries × features: the values of those that depend on the next state, if any do."""
        features, mdp = self.features, self.features.mdp
        if not features.by_move:
            return None
        matrix, paid = mdp.matrix, csr((mdp.matrix.nnz, len(features.by_move)))
        rank = np.arange(matrix.nnz) - matrix.indptr[self.pairs]
        # Where every pair surely makes its i-th move, a feature's average is that move's value.
        for i in range(int(rank.max()) + 1):
            sure = sparse.csr_array(
                ((rank == i) * 1.0, matrix.indices, matrix.indptr), matrix.shape
            )
            averages = as_features(mdp._with(matrix=sure), features.by_move).matrix
            paid = csr(paid + selector(self.pairs, matrix.shape[0], rank == i) @ averages)
        positions = features.names.positions(list(features.by_move), "features")
        return csr(paid @ selector(positions, len(features.names)))

    def chances(self, logit: Logit) -> Floats:
        """The probability of each kind of observed move in this expert's model."""
        return np.asarray(self.evidence.explains @ probabilities_of(logit))

    def loss(self, logit: Logit) -> float:
        """The negative log-likelihood of the moves, less that of the observed frequencies."""
        frequencies = np.asarray(self.evidence.explains @ self.evidence.probabilities)
        return float(self.evidence.counts @ np.log(frequencies / self.chances(logit)))

    def features_at(self, features: Features, probabilities: Floats) -> Features:
        """The same features in their model with other probabilities of the outcomes."""
        mdp, matrix = features.mdp._with_probabilities(probabilities), features.matrix
        if self.paid is not None:
            change = mdp.matrix.data - features.mdp.matrix.data
            matrix = csr(matrix + selector(self.pairs, matrix.shape[0], change).T @ self.paid)
        return replace(features, mdp=mdp, matrix=matrix)

    def stepped(self, near: GeneralLogit, parameters: Parameters, step: Floats) -> GeneralLogit:
        """The expert after a step in the probabilities, or a `NoValuesError`."""
        features = self.features_at(
            near.features, self.evidence.moved(probabilities_of(near), step)
        )
        return GeneralLogit.of(features, parameters, near)


def probabilities_of(logit: Logit) -> Floats:
    """Those of the outcomes in this expert's model. There are none if the model is known."""
    evidence = logit.features.mdp.evidence
    return evidence.probabilities if evidence else np.zeros(0)
