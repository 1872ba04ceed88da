"""The answer of `recover` for evidence that no linear program can express.

A search finds a completion of the evidence. A last LP then keeps that completion optimal, so every
reward that it allows explains the evidence. Its answer is checked by planning afresh all the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from irl_opt.algorithms.recover.explore import Explorer
from irl_opt.algorithms.recover.rivals import is_on_margins
from irl_opt.algorithms.recover.sparse import Answer
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.expert import Expert
from irl_opt.language.linearised import Linearised
from irl_opt.language.scope import Point
from irl_opt.language.terms import L1, Box, Optimal
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.call import announce
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import certify_point
from irl_opt.verify.claims import violations

ROUNDS = 5
"""The most times that the sparse answer is found, and the unseen states planned under it."""


def searched_centre(problem: Problem, start: Floats, r_max: float | None) -> Solution | None:
    """The centre, from weights that explain the evidence. None if none is found."""
    announce("finding the centre")
    explorer = Explorer(problem)
    if (centre := explorer.middle(start, r_max, 0, 0).centre) is None:
        return None
    announce("checking the centre")
    features, sizes = problem.features, problem.feature_sizes
    whole = Problem(features.mdp, centre.expert.chain.policy, features=features)
    box = Box(2 * explorer.rivals.size(centre.weights) / sizes)
    nearest = whole.minimize(L1(centre.weights, scale=sizes)).subject_to(problem.constraints, box)
    found = nearest.solve()
    found = checked(problem, found, replace(found.point, scope=problem.scope))
    return None if found.certificate.trivial else found


def searched_sparse(
    problem: Problem, start: Floats | None, sparse: Callable[[Problem], Answer]
) -> Answer:
    """The `sparse` answer for the first completion that has one. `start` explains the evidence."""
    for chain in _completions(problem, start, sparse):
        with suppress(InfeasibleError):
            whole = Expert(chain.mdp, chain.policy, problem.features, name="completed")
            answer = sparse(_linearised(problem, chain).subject_to(Optimal(on=whole)))
            point = replace(answer.solution.point, scope=problem.scope)
            if not (found := checked(problem, answer.solution, point)).certificate.trivial:
                return replace(answer, solution=found)
    raise InfeasibleError("the search found no reward of this form that prefers these decisions")


def _completions(
    problem: Problem, start: Floats | None, sparse: Callable[[Problem], Answer]
) -> Iterator[Chain]:
    """Alternate between the sparse answer and planning. The most promising come first."""
    expert, features = problem.expert, problem.features
    assert expert is not None
    mdp, evidence = expert.mdp, expert.evidence
    found = [] if start is None else [expert.planned(features.centred.reward(start)).chain]
    chain = found[0] if found else evidence.uniformly_completed()
    if mdp.criterion.must_end:
        # With nothing observed, this says only that no cycle pays.
        problem = problem.subject_to(Optimal(on=Expert(mdp, evidence.blank, features)))
    greedy, planned = [], []
    with suppress(InfeasibleError, PayingCycleError):
        for _ in range(ROUNDS):
            answer = sparse(linear := _linearised(problem, chain)).solution
            assert linear.expert is not None
            judged = answer.point.judgement(linear.expert)
            # Where each state has a weight, some reward has these values and this greedy policy.
            best = judged.advantages.argmax(axis=1)[:, None] == np.arange(mdp.n_actions)
            greedy = [Chain(mdp, np.where(evidence.unseen[:, None], best, evidence.policy))]
            afresh = (expert := expert.planned(judged.reward)).judgement_of(judged.reward)
            planned = [expert.chain]
            if afresh.optimal:
                found = [expert.chain, *found[-1:]]
            if np.array_equal(expert.chain.policy, chain.policy):
                break
            chain = expert.chain
    for chain in (*found, *planned, *greedy):
        with suppress(InputError):  # Without discounting, the greedy policy may have no values.
            chain.system  # noqa: B018
            yield chain


def _linearised(problem: Problem, chain: Chain) -> Problem:
    assert problem.expert is not None
    return Problem(chain.mdp, Linearised(problem.expert, chain)).subject_to(problem.constraints)


def checked(problem: Problem, solution: Solution, point: Point) -> Solution:
    """The solution at a point of the problem, with the certificate of planning afresh."""
    certificate = replace(certify_point(point), gap=solution.certificate.gap)
    # The certificate stands for `Optimal()`, which has no rows here that a solver could miss.
    failures = violations(problem.without(*filter(is_on_margins, problem.constraints)), point)
    if not certificate.policy_optimal:
        failures.append(f"another action gains {certificate.worst_advantage:.3g}")
    if failures:
        raise SolverError(f"the search's answer failed the check: {'; '.join(failures)}")
    return replace(solution, point=point, certificate=certificate)
