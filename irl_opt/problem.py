"""A declaration, with the methods that users call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Literal

import numpy as np

from irl_opt.compiler.compilation import Compilation
from irl_opt.compiler.forms import choose_form
from irl_opt.errors import InputError
from irl_opt.language.declaration import Declaration
from irl_opt.language.evidence import Evidence, EvidenceLike
from irl_opt.language.expert import Expert
from irl_opt.language.linearised import Linearised
from irl_opt.language.region import Region, margins_fit
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels.names import Labels
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.solving.attempt import Attempt
from irl_opt.solving.embedding import Embedding, HostLike, HostWeights, embed
from irl_opt.solving.ranges import Ranges, RangesOf, ranges
from irl_opt.solving.routes import Route, routes
from irl_opt.solving.solution import Solution
from irl_opt.solving.solve import solve, try_once
from irl_opt.types import FeaturesLike


class Problem(Declaration):
    """A linear program over a reward's weights, which holds exactly what is declared.

    It starts empty and never changes: `maximize`, `minimize` and `subject_to` return a new one.

    Parameters
    ----------
    mdp : MDP, optional
        The model on which the reward is given.
    policy : PolicyLike, Log or list of episodes, optional
        The expert that `Optimal` and the margin terms speak of when they have no ``on=``. It may
        leave states out if its actions never lead to them, as with whole routes.
    features : FeaturesLike or list of names, optional
        The reward is their weighted sum. Without them there is one weight per state. Without an
        MDP they may be the weights' names alone; otherwise those come from the experts and samples
        that the terms name.

    Attributes
    ----------
    objective : Expression or None
        What is to be optimised.
    maximizing : bool
        Whether it is to be maximised.
    constraints : tuple of Constraint
        In the order in which they were added.

    Raises
    ------
    InputError
        If the policy or the features do not fit the MDP, or the policy leads to a state that it
        leaves out. That is no linear program, and is for `recover`.
    """

    @as_call
    def __init__(
        self,
        mdp: MDP | None = None,
        policy: EvidenceLike | Evidence | Linearised | None = None,
        *,
        features: FeaturesLike | Features | Iterable[Hashable] | None = None,
    ) -> None:
        given: Any = features
        if mdp is None and policy is None:
            super().__init__(None, None, None if given is None else Labels.of("weight", given))
        elif policy is None:
            mdp = as_mdp(mdp, "Problem")
            super().__init__(mdp, None, None if given is None else as_features(mdp, given))
        elif isinstance(policy, Linearised):
            super().__init__(mdp, policy, policy.features)
        else:
            expert = Expert(as_mdp(mdp, "Problem"), policy, given)
            super().__init__(mdp, expert, expert.features)

    @property
    def features(self) -> Features:
        """The features, and through them the MDP, on which the reward is given."""
        if self.scope.features is None:
            raise InputError("this problem has no reward on an MDP")
        return self.scope.features

    @property
    def weight_names(self) -> Labels:
        """The names of the weights, in their order."""
        return self.scope.names

    @property
    def feature_sizes(self) -> Floats:
        """The most reward that one unit of each weight can give."""
        return self.scope.sizes

    @property
    def deviations(self) -> Mask:
        """S×A: the actions that the expert could take and does not. Each has a margin."""
        expert = self._own_expert()
        mask = np.zeros(expert.mdp.shape, bool)
        mask.flat[expert.deviations.pairs] = True
        return mask

    @property
    def penalised(self) -> Mask:
        """In the order of `margins`: the deviations that risk a penalty which the expert avoids."""
        return self._own_expert().penalised

    def margins(self, weights: Floats) -> Floats:
        """Compute by how much the expert's action beats each of the `deviations`.

        Parameters
        ----------
        weights : numpy.ndarray
            In the order of `weight_names`.

        Returns
        -------
        numpy.ndarray
            By state and then by action, as ``table[problem.deviations]`` would be.

        Raises
        ------
        InputError
            If the problem has no policy.
        """
        expert = self._own_expert()
        return expert.at_deviations(expert.evaluate(weights))

    def margin_sizes(self, limits: Floats) -> Floats:
        """Estimate how large each margin can be, which is the unit of its errors.

        Parameters
        ----------
        limits : numpy.ndarray
            The size of each weight.

        Returns
        -------
        numpy.ndarray
            In the order of `margins`.

        Raises
        ------
        InputError
            If the problem has no policy.
        """
        expert = self._own_expert()
        return expert.at_deviations(expert.sizes_at(limits, limits).net)

    def _own_expert(self) -> Expert:
        if self.expert is None:
            raise InputError("margins need an expert, so give the problem a policy")
        return self.expert

    @property
    def margins_fit(self) -> bool:
        """Whether the margins are few enough for `region` to write them out."""
        return margins_fit(self.scope)

    def region(self, *, margins: bool = False) -> Region:
        """Write out the linear constraints on the weights as bounds and rows.

        Parameters
        ----------
        margins : bool, optional
            Include `Optimal`, with a dense row for each action that the expert does not use.

        Returns
        -------
        Region
            ``lower``, ``upper``, ``rows``, ``row_lower`` and ``row_upper``. Its ``left_out`` lists
            the constraints that are not among them, such as ``L1() <= 1``.

        Raises
        ------
        TooLargeError
            If the margins are asked for with over 1,000 weights or 50 million entries.
        """
        return Region.of(self.scope, self.constraints, margins=margins)

    @as_call
    def compile(self, form: str = "auto") -> LinearProgram:
        """Build the whole program in the user's units, to inspect or to export.

        Parameters
        ----------
        form : {"auto", "sparse", "dense"}, optional
            The sparse form keeps the policy's values as variables; the dense form substitutes them.

        Returns
        -------
        LinearProgram
            Its rows and columns carry the user's labels.

        Raises
        ------
        InputError
            If the declaration is incomplete, or the dense form would be too large.
        """
        return Compilation(self, choose_form(form, self.scope.sources)).program

    @as_call
    def solve(
        self,
        solver: SolverLike = "auto",
        *,
        form: str = "auto",
        time_limit: TimeLimit = None,
        options: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
        on_attempt: Callable[[Attempt], None] | None = None,
    ) -> Solution:
        """Find an optimum, and check it against the model before giving it.

        Parameters
        ----------
        solver : str or Backend, optional
            A name such as "glop" or "cvxpy:scs". "auto" chooses, and tries others on a failure.
        form : {"auto", "sparse", "dense"}, optional
            As in `compile`.
        time_limit : float, optional
            Seconds for the whole call.
        options : mapping, optional
            For a named solver, in its library's own terms.
        progress : callable, optional
            Is called with a `Step` after each iteration of "cholesky". Other solvers report none.
        on_attempt : callable, optional
            Is shown what each solver claimed and what the check found, whether or not it passed.

        Returns
        -------
        Solution
            The weights, with their certificate and the duals.

        Raises
        ------
        InfeasibleError
            If the constraints are proved unable to hold together. It names a few that conflict.
        UnboundedError
            If the objective is proved to improve without limit.
        SolverError
            If no answer passed the check in time.
        InputError
            If the declaration is incomplete, or the solver or an option is unknown.
        """
        return solve(self, routes(self, form, options), on_attempt)

    @as_call
    def first_choice(self, solver: SolverLike = "auto", *, form: str = "auto") -> Route:
        """Say which solver and form `solve` would try first, without solving.

        Parameters
        ----------
        solver : str or Backend, optional
            As in `solve`.
        form : {"auto", "sparse", "dense"}, optional
            As in `compile`.

        Returns
        -------
        Route
            With ``.solver.name`` and ``.form.name``.

        Raises
        ------
        InputError
            If the solver or the form is unknown.
        SolverError
            If the solver is not installed.
        """
        return next(routes(self, form))

    @as_call
    def try_solve(
        self,
        solver: SolverLike = "auto",
        *,
        effort: Literal["usual", "brief", "tight"] = "usual",
        time_limit: TimeLimit = None,
        on_attempt: Callable[[Attempt], None] | None = None,
    ) -> Solution | None:
        """Solve once, for a caller who has another plan and needs no reason for a failure.

        Parameters
        ----------
        solver : str or Backend, optional
            As in `solve`.
        effort : {"usual", "brief", "tight"}, optional
            "brief" tries only where "auto" has a method that finds a sparse answer quickly.
            "tight" solves again with tight settings if an optimum fails its check.
        time_limit : float, optional
            Seconds for the whole call.
        on_attempt : callable, optional
            As in `solve`.

        Returns
        -------
        Solution or None
            A checked answer, or None if the solver found none.
        """
        return try_once(self, routes(self), on_attempt, effort=effort)

    def embed(
        self,
        into: HostLike,
        *,
        prefix: str = "irl",
        weights: HostWeights = None,
        form: str = "auto",
    ) -> Embedding:
        """Add the variables and rows to a model of the user's, and leave its objective alone.

        Parameters
        ----------
        into : model or "cvxpy"
            A `pulp.LpProblem`, a `pywraplp.Solver`, a MathOpt `Model`, a Pyomo model or block, or
            the string "cvxpy".
        prefix : str, optional
            The start of every name that is added to the host.
        weights : mapping or sequence, optional
            The host's own variables to use as the weights, by name or in order.
        form : {"auto", "sparse", "dense"}, optional
            As in `compile`.

        Returns
        -------
        Embedding
            The host's objects, and a way to read and check the answer once the host is solved.

        Raises
        ------
        InputError
            If the host, the prefix or a shared variable cannot be used. The host is left unchanged.
        """
        return embed(self, into, prefix, weights, choose_form(form, self.scope.sources))

    @as_call
    def ranges(
        self,
        of: RangesOf = None,
        *,
        within: float | None = None,
        solver: SolverLike = "auto",
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> Ranges:
        """Find how low and how high each weight can be under the constraints.

        Parameters
        ----------
        of : name, Expression, list or mapping, optional
            Some of the weights, or other linear expressions. A mapping gives them names.
        within : float, optional
            Keep to the rewards whose objective is at most this far from the optimum.
        solver : str or Backend, optional
            As in `solve`.
        time_limit : float, optional
            Seconds for the whole call.
        progress : callable, optional
            Is called with a `Step` before each end.

        Returns
        -------
        Ranges
            Both ends of each, with a checked solution at every end that exists.

        Raises
        ------
        InfeasibleError
            If no reward meets the constraints.
        SolverError
            If an end could not be verified in time. Its `partial` holds the finished ends.
        InputError
            If an expression is not linear, or `within` is given without an objective.
        """
        return ranges(self, of, within)
