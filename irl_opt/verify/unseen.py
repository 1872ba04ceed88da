"""The exact check of evidence that leaves states out.

Floating point proposes a completion, which may be off by rounding. If no action gains more than ε
over it in an unseen state, the best completion's values are within ε / (1 − γ) of its own, and so
is each advantage in an observed state. Where that leaves a sign open, the completion is improved by
policy iteration with exact signs. Without discounting there is no such bound, so the completion
itself must be proved the best.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.bellman import LONGEST
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.verify.exact import Proof, prove

ROUNDS = 20
"""Of policy iteration. One or two remove what rounding left."""


def prove_observed(mdp: MDP, completion: Floats, reward: Floats, unseen: Mask) -> Proof:
    """Bound the advantages in the observed states, given the best actions in the `unseen` ones."""
    proof, policy = prove(mdp, completion, reward), completion.copy()
    if not unseen.any():
        return proof
    for _ in range(ROUNDS):
        found, gaining = _about_observed(mdp, proof, unseen), (proof.sign > 0) & unseen[:, None]
        if not gaining.any() or not np.isnan(found.sign[found.used | found.rivals]).any():
            break
        states = np.flatnonzero(gaining.any(axis=1))
        policy[states] = 0.0
        policy[states, np.where(gaining, proof.high, -1.0)[states].argmax(axis=1)] = 1.0
        try:
            proof = prove(mdp, policy, reward)
        except InputError:
            # The better actions close a cycle that pays, so no completion is optimal.
            kept = ~unseen[:, None] | gaining
            return replace(proof, rivals=proof.rivals & kept, copies=proof.copies & kept)
    return found


def _about_observed(mdp: MDP, proof: Proof, unseen: Mask) -> Proof:
    """What the proof for one completion shows about the best completion."""
    seen, discounted = ~unseen[:, None], mdp.criterion.always_has_values
    doubtful = mdp.allowed & ~seen & ~(proof.sign <= 0)
    low, high, sign = proof.low.copy(), proof.high.copy(), proof.sign.copy()
    if doubtful.any():
        # Twice the bound covers the rounding of this product. With no discount it serves only to
        # refute, since the doubtful actions stay among the rivals.
        error = 2 * high[doubtful].max() * (1 / (1 - mdp.gamma) if discounted else LONGEST)
        mixed = (proof.used.sum(axis=1) > 1)[:, None]
        moved = seen & mdp.allowed & (proof.rivals | mixed)
        sign[moved] = np.select([low > error, high < -error], [1.0, -1.0], np.nan)[moved]
        sign[doubtful] = np.nan
        if discounted:
            low[moved] = np.nextafter(low - error, -np.inf)[moved]
            high[moved] = np.nextafter(high + error, np.inf)[moved]
            high[doubtful] = 0.0
    rivals = proof.rivals & (seen if discounted else seen | doubtful)
    return Proof(low, high, sign, proof.used & seen, proof.copies & seen, rivals)
