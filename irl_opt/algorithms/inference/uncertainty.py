"""What the data leave open about an expert, in one form for every method of estimation.

`predict` and `improve` read only this. A method supports both by deriving its result from
`Inference`, and giving it an `Uncertainty` of its own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.problem import Problem
from irl_opt.runtime.call import Call, call_context, is_auto
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.memory import require_memory
from irl_opt.runtime.progress import Progress

Answers: TypeAlias = Mapping[Hashable, Hashable]
"""By state of a changed model, the action that the expert says they would take."""
DRAW_BYTES = 3000
"""For the objects that make up one draw."""


class Inference(ABC):
    """A result that knows what its data leave open, as those of `recover` and `fit` do."""

    @property
    @abstractmethod
    def features(self) -> Features:
        """Those that the weights are for, in the model as it was given."""

    @property
    def mdp(self) -> MDP:
        """The model in which the expert was observed."""
        return self.features.mdp

    @property
    @abstractmethod
    def policy(self) -> Floats:
        """S×A: the probability of each action of the expert in that model."""

    @property
    @abstractmethod
    def uncertainty(self) -> Uncertainty:
        """What the data leave open, as `predict` and `improve` read it."""


def as_inference(result: object, caller: str) -> Inference:
    """Check the result that a user passed to `caller`."""
    if not isinstance(result, Inference):
        raise InputError(
            f"{caller} takes a result of recover or fit, not a {type(result).__name__}; for a "
            "reward that you know, use plan"
        )
    return result


def require_room_for_draws(n: int, numbers: int) -> None:
    """Refuse n draws at once if there is no room for them, with so many numbers for each."""
    require_memory(n * (DRAW_BYTES + 8.0 * numbers), f"keeping {n:,} draws", "Ask for fewer")


@dataclass(frozen=True, eq=False)
class Uncertainty(ABC):
    """The experts who could have given the data. The methods work within the current call."""

    kind: ClassVar[Literal["set", "distribution"]]
    """A set holds every expert who explains the data exactly, and none is likelier than another.
    A distribution is that of a statistical estimate, so its quantiles have a confidence level."""

    solver: SolverLike
    """The one that the estimate was asked to use."""

    @property
    def log(self) -> Log | None:
        """The data, if they are a log, in the labels of today's model."""
        return None

    @property
    def unseen(self) -> Mask | None:
        """The states in which the result's policy is planned under the estimate, not observed."""
        return None

    @property
    def given(self) -> MDP | None:
        """The model that the user gave, where the estimate may have replaced it by its own."""
        return None

    def call(
        self,
        solver: SolverLike = "auto",
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> AbstractContextManager[Call]:
        """The context of a later call on the estimate, in which "auto" is the estimate's solver."""
        return call_context(self.solver if is_auto(solver) else solver, time_limit, progress)

    @abstractmethod
    def forecast(self, features: Features, n: int, seed: int, answers: Answers | None) -> Forecast:
        """How the estimated expert and up to `n` draws behave in the model of these features."""

    @abstractmethod
    def rewards(
        self, features: Features, n: int, seed: int, constraints: list[Constraint]
    ) -> RewardSet | RewardDraws:
        """The weights of these features that may be the true ones, given further `constraints`.

        Where they cannot be written as inequalities, they are up to `n` draws.
        """


@dataclass(frozen=True, eq=False)
class Behaviour:
    """What one drawn expert does in a model."""

    policy: Floats
    """S×A."""
    visits: Callable[[Floats], Floats] | None = None
    """From a start to the expected visits in an episode, where the policy has a quick way."""
    features: Features | None = None
    """Where the transitions were estimated: the features on the model with this expert's own."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the estimated expert and the drawn ones do in a model."""

    weights: Floats
    policy: Floats
    """S×A, under `weights`."""
    draws: Iterable[Behaviour | None]
    """To be read once, since they may be computed as they are read. None stands for an expert who
    would never end an episode, and so has no policy."""
    caveat: str = ""
    """Why the draws say less than they seem to."""
    today: Forecast | None = None
    """The same experts in today's model, in the same order. None if all act there as the estimate
    does."""
    estimate: Behaviour | None = None
    """That of `weights`, where there is more to it than `policy`."""
    rivals: Iterable[tuple[Sequence[Hashable], Behaviour | None]] = ()
    """Experts whom the data cannot tell from the estimate, and who are not among the draws. Each
    comes with the names of the parameters in which it differs."""
    objections: tuple[str, ...] = ()
    """What the data reject in the model that all the draws share."""


@dataclass(frozen=True, eq=False)
class RewardSet:
    """Every reward that may be the true one: the weights w with rows·w + offsets ≥ 0."""

    weights: Floats
    """The estimate, which is one of them."""
    rows: Floats
    offsets: Floats
    declared: Problem
    """The same set as it was declared, for a check that does not rely on the rows."""
    at_scale: Problem
    """The part of it that has the scale of the estimate."""
    size: float
    """What a typical feature contributes to the estimated reward."""
    caveat: str = ""
    proved: bool = True
    """Whether the set is known to hold every such reward. One that a search found may lack some."""
    wider: Callable[[Floats], RewardSet | None] | None = None
    """For such a set. It searches for a further reward that loses by a change in the feature
    expectations, and gives a larger set that holds it, or None if it finds none."""


@dataclass(frozen=True, eq=False)
class RewardDraws:
    """Rewards that may be the true one, each as likely as the next."""

    draws: Floats
    """A row of weights for each, and then the reward for each step if there is a `constant`."""
    caveat: str = ""
    proved: bool = True
    """False where they may miss some of what the data leave open."""
    constant: bool = False
    open_directions: Floats | None = None
    """A column for each direction in which the true reward may lie at any distance from a draw."""
    models: Sequence[Features] | None = None
    """Where the transitions were estimated: for each draw, the features on its own model."""
