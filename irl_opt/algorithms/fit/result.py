"""The result of `fit`."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

from irl_opt.algorithms.fit.assessment import Assessment, assess
from irl_opt.algorithms.fit.covariance import Errors
from irl_opt.algorithms.fit.draws import Draws
from irl_opt.algorithms.fit.estimates import Fitted
from irl_opt.lp.registry import SolverLike
from irl_opt.runtime.arguments import count
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Fitted):
    """The estimates of `fit`. `assess` says how far to trust them.

    Attributes
    ----------
    weights
        Of the user's features.
    reward
        What they pay, with the intercept.
    intercept, mistake_rate, discount
        The other parameters of the model.
    mdp, features
        The model of the fit: as it was given, but with any transitions that were fitted.
    policy
        S×A: the fitted probability of each action.
    log_likelihood, objective, l1, l1_search, discount_profile
        What was maximised, and how λ and the discount were chosen.
    separated, converged, stop_reason, history
        How the descent ended.
    problem, solver, certificate
        The last linear program, which shows that no step gains anything.
    """

    def assess(
        self,
        resamples: int | None = None,
        *,
        errors: Errors = "clustered",
        executor: Executor | None = None,
        solver: SolverLike = "auto",
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> Assessment:
        """Intervals, held-out scores, tests of the model, and what is left unexplained.

        Parameters
        ----------
        resamples
            How many resamples of the episodes to fit. Giving it means the bootstrap.
        errors
            "clustered" allows for any dependence within an episode. "hessian" and "bhhh" take the
            decisions as independent. "bootstrap" fits 200 resamples, or fewer with many weights.
        executor
            For the bootstrap, such as a process pool. It does not change the result.
        solver
            For the linear programs of any further fit. By default the one that `fit` was given.
        time_limit
            Seconds. What is not finished by then is left out, and the result says so.
        progress
            A function of one `Step`.

        Returns
        -------
        Assessment

        Raises
        ------
        InputError
            If `errors` is unknown, or takes no `resamples`.
        """
        with self.uncertainty.call(solver, time_limit, progress):
            return assess(self, errors, resamples, executor)

    @cached_property
    def assessment(self) -> Assessment:
        """`assess()`, run when a plot or a report first needs it."""
        return self.assess()

    def draws(
        self,
        n: int = 200,
        *,
        seed: int = 0,
        solver: SolverLike = "auto",
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> Draws:
        """Noisy experts that the data leave open, with all their parameters drawn together.

        They match the clustered intervals. Where there are none, they are fits of resamples, and
        `.caveat` says so.

        Parameters
        ----------
        n
            How many. Resamples that do not settle in time are left out.
        seed
            The same seed gives the same draws.
        solver
            For the linear programs of any further fit. By default the one that `fit` was given.
        time_limit
            Seconds for the whole call.
        progress
            A function of one `Step`.

        Returns
        -------
        Draws

        Raises
        ------
        SolverError
            If no draw could be made, in time or at all.
        TooLargeError
            If there is no room for so many draws.
        """
        n, seed = count(n, "the number of draws"), count(seed, "seed", least=0)
        with self.uncertainty.call(solver, time_limit, progress):
            return self.uncertainty.draws(n, seed)

    def _headline(self) -> str:
        shown = {"log_likelihood": self.log_likelihood, "l1": self.l1}
        shown |= {name: x for name in ("intercept", "mistake_rate") if (x := getattr(self, name))}
        texts = [f"{name}={x:.6g}" for name, x in shown.items()]
        if self.own_discount:
            average = isinstance(self.discount, str)
            texts.append(
                f"discount={self.discount!r}" if average else f"discount={self.discount:.6g}"
            )
        return f"Fit({', '.join([*texts, self.stop_reason])})"
