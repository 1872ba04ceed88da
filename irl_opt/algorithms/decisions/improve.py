"""A policy that is safely better than a baseline, whichever reward is the true one.

`guarantees.py` says what is safe, and `safe_program.py` finds the best policy that is.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.change import baseline_policy, changed_features
from irl_opt.algorithms.decisions.guarantees import guarantee_for
from irl_opt.algorithms.decisions.held import Held, held_pairs
from irl_opt.algorithms.decisions.safe_program import Answer, SafeProgram
from irl_opt.algorithms.inference.matching import old_states
from irl_opt.algorithms.inference.uncertainty import (
    Inference,
    RewardSet,
    as_inference,
    require_room_for_draws,
)
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint, ConstraintsLike, as_constraints
from irl_opt.language.occupancy import Occupancy
from irl_opt.language.terms import OnDeviations
from irl_opt.lp.registry import SolverLike
from irl_opt.model.expectations import by_name
from irl_opt.model.features import Features
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import announce, current_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.solving.solution import Solution
from irl_opt.types import FeaturesLike, PolicyLike


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Result):
    """A policy whose guarantee has been checked. Gains are in the reward's units, from the start.

    Attributes
    ----------
    mdp : MDP
        The model of the policy.
    policy, baseline : numpy.ndarray
        S×A probabilities. A safe policy may have to be random in a few states.
    held : numpy.ndarray
        S×A: true where the policy had to keep the baseline's probability, since the pair's
        transitions were estimated from fewer than 20 moves.
    improved : bool
        False where nothing is safely better. The policy is then the baseline.
    gain : float
        Over the baseline: under the recovered weights, or the mean over a fit's draws.
    worst_gain : float
        The least under the rewards that explain the expert, at the recovered scale. For a fit,
        the mean of the worst 5% of the draws.
    possible_gain : float
        What the best policy for the same weights would gain, with no guarantee or constraint.
    weights : pandas.Series
        Those of `gain`. A fit's intercept is among them as "(each step)", where episodes end.
    changes : pandas.Series
        By feature, the policy's expectation in `mdp` less the baseline's.
    guarantee : {"every reward", "draws"}
        What the policy is safe under.
    proved : bool
        False where the rewards that count come from a search, and not from one certified linear
        program, or are draws of a fit that has no statistical interval. It is also false where the
        log rejects the fitted model.
        The policy is then safe only under the rewards and models that were found. Lastly it is
        false where the baseline stands for an expert, and reaches a state that was not observed.
    caveat : str
        What the guarantee leaves out, or "".
    """

    mdp: MDP
    policy: Floats
    baseline: Floats
    held: Mask
    improved: bool
    gain: float
    worst_gain: float
    possible_gain: float
    weights: pd.Series[float]
    changes: pd.Series[float]
    guarantee: Literal["every reward", "draws"]
    proved: bool
    caveat: str
    _program: SafeProgram = field(kw_only=True)
    _found: Answer = field(kw_only=True)

    @property
    def solver(self) -> str:
        """What found the policy: "planning", or the solver that was given the whole program."""
        return self._found.solution.solver if self._found.solution else "planning"

    @property
    def gap(self) -> float:
        """From the gain to a bound on the best safe gain, as a share of the reward collected."""
        return self._found.gap

    @cached_property
    def problem(self) -> Problem:
        """The linear program, to inspect, export or solve with another backend."""
        solution = self._found.solution
        return solution.problem if solution else self._program.problem()

    @cached_property
    def solution(self) -> Solution:
        """Of `problem`. Where planning found the policy, that is solved when this is first read."""
        return self._found.solution or self.problem.solve()

    def to_frame(self) -> pd.DataFrame:
        """Give the policy as a table.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state,action,probability``, which `read_policy` reads.
        """
        used = np.flatnonzero(self.policy)
        return self.mdp.pair_frame(used).assign(probability=self.policy.flat[used])

    def _headline(self) -> str:
        if not self.improved:
            return "Improvement(nothing is safely better than the baseline)"
        return f"Improvement(gain={self.gain:.6g}, worst_gain={self.worst_gain:.6g})"


def improve(
    result: Inference,
    mdp: MDP | None = None,
    *,
    baseline: PolicyLike | Inference,
    features: FeaturesLike | Features | None = None,
    subject_to: ConstraintsLike = (),
    draws: int = 400,
    seed: int = 0,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Improvement:
    """Find the best policy that is no worse than a baseline, whichever reward is the true one.

    For `recover` that holds under every reward that explains the expert. For `fit` it holds on
    average over the worst 5% of the draws, with the fitted intercept and without it, and each in
    its own model if the transitions were estimated. Values count from the model's start. A pair
    whose transitions were estimated from fewer than 20 moves keeps the baseline's probability.

    Parameters
    ----------
    result : Recovery or Fit
        From `recover` or `fit`.
    mdp : MDP, optional
        The changed model. Its states and actions are matched to today's by label.
    baseline : PolicyLike, Recovery or Fit
        The policy to beat in that model. A result stands for its expert's policy of today, matched
        by label.
    features : FeaturesLike, optional
        All the features in that model. By default today's values.
    subject_to : Constraint or list of them, optional
        Limits on the policy, in terms of ``Occupancy(mdp)``. For `recover`, constraints on the
        weights also narrow the rewards that count.
    draws : int, optional
        How many of a fit's draws to use: at least 20, so that the worst 5% are a whole draw.
    seed : int, optional
        For those draws.
    solver : str or Backend, optional
        As in `Problem.solve`. By default the one that `result` was given. "auto" tries planning
        before it turns to the whole linear program.
    time_limit : float, optional
        Seconds for the whole call.
    progress : callable, optional
        Is called with a `Step` before each stage.

    Returns
    -------
    Improvement
        Where nothing is safely better, its `improved` is false and its policy is the baseline.

    Raises
    ------
    InputError
        If the baseline or the features do not fit the model, or are arrays that the two models
        would read in different orders.
    InfeasibleError
        If no safe policy meets `subject_to`.
    SolverError
        If no answer passed the checks in time.
    TooLargeError
        If there is no room for so many draws.
    """
    draws, seed = count(draws, "draws"), count(seed, "seed", least=0)
    uncertainty = as_inference(result, "improve").uncertainty
    with uncertainty.call(solver, time_limit, progress):
        constraints = as_constraints(subject_to)
        if mdp is None and any(uncertainty.given in _models(x) for x in constraints):
            mdp = uncertainty.given
        new = changed_features(result.features, mdp, features, "improve").centred
        require_room_for_draws(draws, 10 * len(new.names))
        before = Chain(new.mdp, baseline_policy(result.mdp, baseline, new.mdp))
        held = Held(before, held_pairs([result.mdp, uncertainty.given or result.mdp], new.mdp))
        limits, on_weights = _split(constraints, new.mdp)
        announce("finding the rewards that count")
        rewards = uncertainty.rewards(new, draws, seed, on_weights)
        guarantee = guarantee_for(rewards, new, before.policy, draws)
        while True:
            if current_call().deadline.passed:
                raise SolverError("the time limit was reached before a safe policy was found")
            announce("planning")
            program = SafeProgram(guarantee, held, limits)
            found = program.best(len(new.names))
            checked = found.policy, found.change, program.scale
            if not found.improved or (stricter := guarantee.revised(*checked)) is None:
                break
            guarantee = stricter
        gain, worst = guarantee.gains(*checked) if found.change.any() else (0.0, 0.0)
        doubt = _planned(baseline, before)

    # Where draws have their own transitions, the program's gains are right only to first order.
    possible = gain + max(program.possible_gain - float(guarantee.weights @ found.change), 0.0)
    weights = rewards.weights if isinstance(rewards, RewardSet) else rewards.draws.mean(axis=0)
    moved = np.abs(found.change) > ROUNDING * program.scale.collected
    changes = by_name(guarantee.features, np.where(moved, found.change, 0.0), "change").iloc[
        : len(weights)
    ]
    return Improvement(
        mdp=new.mdp,
        policy=found.policy,
        baseline=before.policy,
        held=held.pairs,
        improved=found.improved,
        gain=gain + 0.0,
        worst_gain=worst,
        possible_gain=possible,
        weights=pd.Series(weights, changes.index, name="weight", copy=True),
        changes=changes,
        guarantee=guarantee.name,
        proved=guarantee.rewards.proved and not doubt,
        caveat="; ".join(filter(None, [guarantee.rewards.caveat, doubt])),
        _program=program,
        _found=found,
    )


def _planned(baseline: PolicyLike | Inference, before: Chain) -> str:
    """A caveat if the baseline stands for an expert in states where none was seen, or ""."""
    if not isinstance(baseline, Inference) or (unseen := baseline.uncertainty.unseen) is None:
        return ""
    if not unseen.any():
        return ""
    visits, unseen = before.visits(), unseen[old_states(baseline.mdp, before.mdp)]
    if not len(states := np.flatnonzero(unseen & (visits > ROUNDING * visits.sum()))):
        return ""
    return (
        f"the baseline reaches states in which the expert's action is not known ({len(states):,}, "
        f"first {before.mdp.state(int(states[0]))}), and acts there as the recovered reward says. "
        "The real expert may do better; give those actions, or a whole policy as the baseline"
    )


def _models(constraint: Constraint) -> set[MDP]:
    return {leaf.mdp for leaf in constraint.leaves() if isinstance(leaf, Occupancy)}


def _split(constraints: list[Constraint], mdp: MDP) -> tuple[list[Constraint], list[Constraint]]:
    """The constraints on the policy, and those on the weights."""
    on_policy, on_weights = list[Constraint](), list[Constraint]()
    for constraint in constraints:
        leaves, models = list(constraint.leaves()), _models(constraint)
        uses_weights = any(leaf.uses_weights or isinstance(leaf, OnDeviations) for leaf in leaves)
        if models - {mdp}:
            raise InputError(
                f"{constraint} is about another MDP than the one that improve plans in"
            )
        if models and uses_weights:
            raise InputError(f"{constraint} is about both the policy and the weights; split it")
        (on_weights if uses_weights else on_policy).append(constraint)
    return on_policy, on_weights
