"""How the likelihood of choices and moves changes with estimated transition probabilities p.

With m the counts of the observed moves and E their outcomes, the moves add −Σ m log(Ep) to the
loss of `likelihood.py`. A change δp acts on the choices as a change of the reward does,

    (Gδp)ₛₐ = Σₜ δP(t | s, a)·(γV(t) + what the move to t pays)

so with λ the slope of the loss in each pair's reward, the choices add Gᵀλ to the gradient. The
Hessian in p is never formed: a product with it takes two solves, and conjugate gradients invert it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.moves import Moves
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr
from irl_opt.numerics.conjugate import conjugate_gradients
from irl_opt.numerics.tolerances import OBJECTIVE_TOL, ROUNDING

DRAW_GAIN = 1e-4
"""The log-likelihood that a draw may miss, which is about a hundredth of a standard error."""


class Response(NamedTuple):
    """What follows from a change of some parameters, if p stays the likeliest for them."""

    probabilities: Floats
    """Outcomes × parameters: the slope of p."""
    advantages: Floats
    """S×A×parameters: what that adds to the slope of log π."""
    move_scores: Floats
    """Kinds of move × parameters: the slope of their log probability."""
    hessian: Floats
    """What it adds to the Hessian in those parameters."""


@dataclass(frozen=True, eq=False)
class Coupling:
    """At one expert, for these counts of decisions. Changes of p are columns."""

    moves: Moves
    logit: GeneralLogit
    counts: Floats

    def newton_step(self, negligible: float) -> tuple[Floats, float]:
        """The step in p and the gain that it predicts, to within a `negligible` gain."""
        explains, moves = self.moves.evidence.explains, self.moves.evidence.counts
        by_move = (moves / self._chances) @ explains
        gradient = np.asarray(self._effects.T @ self._reward_slopes - by_move)
        step, _ = self._solve(-gradient[:, None], negligible)
        return step[:, 0], -float(gradient @ step[:, 0]) / 2

    def response(self, columns: Ints) -> Response:
        """To the parameters in `columns`."""
        logit, layout = self.logit, self.logit.layout
        values, advantages = self._ahead(logit.direct_effects(columns))
        by_pair = self._curvature[:, :, None] * advantages
        by_pair[:, :, columns == layout.mistakes] = logit.rate_coupling(self.counts)[:, :, None]
        # Some parameters also change G itself.
        values *= logit.parameters.discount
        values[:, columns == layout.discount] += logit.values[:, None]
        mixed = np.asarray(self._effects.T @ self._back(by_pair) + self._arrivals.T @ values)
        if (paid := self.moves.paid) is not None:
            weights = columns < layout.n_weights
            by_entry = (
                paid[:, columns[weights]].toarray() * self._reward_slopes[self.moves.pairs, None]
            )
            mixed[:, weights] += np.asarray(self.moves.evidence.placing.T @ by_entry)
        slopes, residual = self._solve(-mixed)
        # With the residual's term, the error of the Hessian is quadratic in that of the slopes.
        hessian = mixed.T @ slopes - slopes.T @ residual
        scores = np.asarray(self.moves.evidence.explains @ slopes) / self._chances[:, None]
        _, advantages = self._ahead(np.asarray(self._effects @ slopes))
        return Response(slopes, advantages, scores, (hessian + hessian.T) / 2)

    def errors(self, n: int, rng: np.random.Generator) -> Floats:
        """Outcomes × n: draws of the error of p, if the other parameters were known."""
        logit, evidence = self.logit, self.moves.evidence
        # Fractional weights of the rows scale the variance of the choices as that of the moves.
        scale = evidence.variances.sum() / evidence.counts.sum()
        expected = scale * self.counts.sum(axis=1, keepdims=True) * logit.choices
        by_pair = rng.normal(size=(*expected.shape, n))
        by_pair *= (np.sqrt(expected) * logit.deliberate)[:, :, None]
        by_move = rng.normal(size=(len(self._chances), n))
        by_move *= (np.sqrt(evidence.variances) / self._chances)[:, None]
        scores = self._effects.T @ self._back(by_pair) + evidence.explains.T @ by_move
        return self._solve(np.asarray(scores), DRAW_GAIN)[0]

    @cached_property
    def _chances(self) -> Floats:
        """Ep."""
        return self.moves.chances(self.logit)

    @cached_property
    def _visits(self) -> Floats:
        """S×A: uπ."""
        logit = self.logit
        return np.asarray(logit.adjoint(self.counts * logit.deliberate)[:, None] * logit.policy)

    @cached_property
    def _reward_slopes(self) -> Floats:
        """λ, by pair."""
        return np.asarray((self._visits - self.counts * self.logit.deliberate).ravel())

    @cached_property
    def _curvature(self) -> Floats:
        """S×A: the weight of each squared advantage in the Hessian."""
        r = self.logit.deliberate
        return np.asarray(self._visits - self.counts * r * (1 - r))

    @cached_property
    def _effects(self) -> Sparse:
        """G: pairs × outcomes."""
        logit, matrix = self.logit, self.logit.features.mdp.matrix
        worth = logit.parameters.discount * logit.values[matrix.indices]
        if self.moves.paid is not None:
            worth = worth + self.moves.paid @ logit.weights
        shape = matrix.shape[0], matrix.nnz
        by_entry = sparse.csr_array((worth, np.arange(matrix.nnz), matrix.indptr), shape)
        return csr(by_entry @ self.moves.evidence.placing)

    @cached_property
    def _arrivals(self) -> Sparse:
        """States × outcomes: δPᵀλ as a function of δp."""
        matrix = self.logit.features.mdp.matrix
        entries = self._reward_slopes[self.moves.pairs], matrix.indices, np.arange(matrix.nnz + 1)
        by_entry = sparse.csc_array(entries, (matrix.shape[1], matrix.nnz))
        return csr(by_entry @ self.moves.evidence.placing)

    @cached_property
    def _transposes(self) -> tuple[Sparse, Sparse, Sparse]:
        """Of G, of `_arrivals` and of P. Each product with the Hessian needs them."""
        return csr(self._effects.T), csr(self._arrivals.T), csr(self.logit.features.mdp.matrix.T)

    @cached_property
    def _move_hessian(self) -> Sparse:
        explains, counts = self.moves.evidence.explains, self.moves.evidence.counts
        return csr((explains.T * (counts / self._chances**2)) @ explains)

    def _ahead(self, rewards: Floats) -> tuple[Floats, Floats]:
        """The changes of V and of log π that follow from changes of the pairs' rewards."""
        chain, mdp = self.logit.chain, self.logit.features.mdp
        rewards = rewards.reshape(mdp.allowed.size, -1)
        values = self._evaluate(np.asarray(chain.mixer @ rewards))
        q = (rewards + mdp.gamma * (mdp.matrix @ values)).reshape(*mdp.shape, -1)
        return values, q - np.einsum("sa,sak->sk", chain.policy, q)[:, None]

    def _back(self, by_pair: Floats, by_state: Floats | float = 0.0) -> Floats:
        """The transpose of `_ahead`: the slope of by_pair·log π + by_state·V in each reward."""
        chain, mdp = self.logit.chain, self.logit.features.mdp
        policy = chain.policy[:, :, None]
        direct = by_pair - policy * by_pair.sum(axis=1, keepdims=True)
        arriving = self._transposes[2] @ direct.reshape(mdp.allowed.size, -1)
        adjoint = self._evaluate(mdp.gamma * arriving + by_state, transposed=True)
        return np.asarray((direct + policy * adjoint[:, None]).reshape(mdp.allowed.size, -1))

    def _evaluate(self, right: Floats, *, transposed: bool = False) -> Floats:
        """A solve with the policy's matrix, no more accurate than conjugate gradients are."""
        within = OBJECTIVE_TOL * np.abs(right).max(axis=0)
        return self.logit.chain.solve(right, transposed=transposed, within=within)

    def _hessian_times(self, changes: Floats) -> Floats:
        (effects, arrivals, _), gamma = self._transposes, self.logit.parameters.discount
        values, advantages = self._ahead(np.asarray(self._effects @ changes))
        by_pair = self._curvature[:, :, None] * advantages
        rewards = self._back(by_pair, gamma * np.asarray(self._arrivals @ changes))
        choices = effects @ rewards + gamma * (arrivals @ values)
        return np.asarray(choices + self._move_hessian @ changes)

    def _solve(self, right: Floats, negligible: float = 0.0) -> tuple[Floats, Floats]:
        """With the Hessian, among the changes that leave each pool's sum at 1."""
        pool_sums = self.moves.evidence.pool_sums
        inverse = 1 / self._move_hessian.diagonal()[:, None]
        shares = inverse / pool_sums(inverse)

        def projected(slopes: Floats) -> Floats:
            return np.asarray(slopes - pool_sums(shares * slopes))

        # What is left of a slope that is equal throughout each pool is only rounding.
        within = projected(right)
        within *= np.abs(within).max(axis=0) > ROUNDING * np.abs(right).max(axis=0)
        return conjugate_gradients(
            lambda x: projected(self._hessian_times(x)),
            lambda x: inverse * projected(x),
            within,
            negligible,
        )
