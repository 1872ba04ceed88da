"""The ICU-Sepsis benchmark (Choudhary, Gupta and Thomas, 2024), from the user's own copy."""

import zipfile

import numpy as np

from irl_opt.errors import InputError
from irl_opt.examples.example import Example
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.runtime.files import PathLike

DEATH, SURVIVAL, END = 713, 714, 715


def icu_sepsis(path: PathLike, *, discount: float = 0.99) -> Example:
    """Load the ICU-Sepsis benchmark (Choudhary, Gupta and Thomas, 2024).

    Parameters
    ----------
    path : str or path
        Your copy of the benchmark's ``dynamics.npz``.
    discount : float, optional
        γ.

    Returns
    -------
    Example
        With a reward of 1 for survival, and the optimal policy over all 25 actions.

    Raises
    ------
    InputError
        If the file is missing, or is not that one.
    """
    try:
        with np.load(path, allow_pickle=False) as arrays:
            transitions, start = arrays["tx_mat"], arrays["d_0"]
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not the dynamics.npz of ICU-Sepsis: {error}") from None
    terminal = [DEATH, SURVIVAL, END]
    mdp = MDP(transitions, discount, layout="state,action,next", terminal=terminal, start=start)
    reward = (np.arange(mdp.n_states) == SURVIVAL).astype(float)
    return Example(mdp, plan(mdp, reward).policy, reward=reward, l1=3.6)
