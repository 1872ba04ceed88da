"""A declaration of what a reward must satisfy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from irl_opt.compiler.compilation import Compilation
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Bound
from irl_opt.solving.embedding import Embedding, embed
from irl_opt.language.expert import Expert
from irl_opt.language.expressions import Expression, as_expression
from irl_opt.compiler.forms import choose_form
from irl_opt.solving.ranges import Ranges, ranges
from irl_opt.solving.routes import routes
from irl_opt.language.samples import Samples
from irl_opt.language.scope import Scope
from irl_opt.solving.solution import Solution
from irl_opt.solving.solve import solve
from irl_opt.language.terms import OnDeviations
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.errors import InputError
from irl_opt.lp.program import LinearProgram
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels import Labels
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.progress import Progress, as_progress


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem:
    """Exactly what is declared, and nothing more. It never changes: methods return a new one.

    Without `features` there is one weight per state. Without an MDP, `features` may list the
    weights' names; otherwise they come from the experts and samples that the terms name.
    """

    mdp: MDP | None
    expert: Expert | None
    objective: Expression | None
    maximizing: bool
    constraints: tuple[Constraint, ...]
    _features: Features | Labels | None

    def __init__(self, mdp: MDP | None = None, policy: Any = None, *, features: Any = None) -> None:
        if mdp is not None or policy is not None:
            as_mdp(mdp, "Problem")
        expert = None if mdp is None or policy is None else Expert(mdp, policy, features)
        if expert is not None:
            features = expert.features
        elif features is not None:
            features = Labels.of("weight", features) if mdp is None else as_features(mdp, features)
        vars(self).update(
            mdp=mdp,
            expert=expert,
            objective=None,
            maximizing=False,
            constraints=(),
            _features=features,
        )

    def maximize(self, objective: Expression | float) -> Problem:
        """The problem with this objective in place of any other."""
        return self._with(**_aim(as_expression(objective), True))._validated()

    def minimize(self, objective: Expression | float) -> Problem:
        """The problem with this objective in place of any other."""
        return self._with(**_aim(as_expression(objective), False))._validated()

    def aiming(self, objective: Expression | None, *, maximize: bool = False) -> Problem:
        """The same weights and experts under a linear objective, or under none."""
        return self._with(objective=objective, maximizing=maximize, scope=self.scope)

    def subject_to(self, *constraints: Constraint | Iterable[Constraint]) -> Problem:
        """The problem with these constraints as well."""
        added = as_constraints(constraints)
        return self._with(constraints=tuple(dict.fromkeys([*self.constraints, *added])))._validated(
            added
        )

    def without(self, *constraints: Constraint) -> Problem:
        """The same weights and experts, with fewer constraints."""
        for constraint in constraints:
            if constraint not in self.constraints:
                raise InputError(f"that {constraint} is not one of the problem's `.constraints`")
        kept = tuple(c for c in self.constraints if c not in constraints)
        return self._with(constraints=kept, scope=self.scope)

    def compile(self, form: str = "auto") -> LinearProgram:
        """The whole program in the user's units, in the "sparse" or the "dense" form."""
        return Compilation(self, choose_form(form, self.scope.sources)).program

    def solve(
        self,
        solver: SolverLike = "auto",
        *,
        form: str = "auto",
        time_limit: TimeLimit = None,
        options: Mapping[str, Any] | None = None,
    ) -> Solution:
        """A verified answer, or else InfeasibleError, UnboundedError or SolverError.

        `options` go to a named solver, in its library's own terms.
        """
        return solve(self, routes(self, solver, form, options), Deadline.after(time_limit))

    def embed(
        self, into: Any, *, prefix: str = "irl", weights: Any = None, form: str = "auto"
    ) -> Embedding:
        """Add the variables and rows to a host model, and leave its objective alone.

        `into` is a `pulp.LpProblem`, a `pywraplp.Solver`, a MathOpt `Model`, or "cvxpy". `weights`
        are the host's own variables to use as the weights, by name or in order.
        """
        return embed(self, into, prefix, weights, choose_form(form, self.scope.sources))

    def ranges(
        self,
        of: Any = None,
        *,
        within: float | None = None,
        solver: SolverLike = "auto",
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> Ranges:
        """The lowest and highest value of each weight among the rewards that meet the constraints.

        `of` gives other linear expressions: one, a list, or a mapping by name. `within` keeps to
        the rewards whose objective is at most that far from the optimum.
        """
        progress = as_progress(progress)
        return ranges(self, of, within, solver, Deadline.after(time_limit), progress)

    def leaves(self) -> Iterator[Expression | Constraint]:
        """The terms and variables that the declaration is made of."""
        if self.objective is not None:
            yield from self.objective.leaves()
        for constraint in self.constraints:
            yield from constraint.leaves()

    @cached_property
    def scope(self) -> Scope:
        named = (leaf.on for leaf in self.leaves() if isinstance(leaf, OnDeviations))
        sources = tuple(dict.fromkeys(filter(None, [self.expert, *named])))
        given = self._features
        features = given if isinstance(given, Features) else None
        features = features or next((s.features for s in sources if isinstance(s, Expert)), None)
        if features is None and self.mdp and any(leaf.uses_weights for leaf in self.leaves()):
            features = as_features(self.mdp, None)
        if isinstance(given, Labels):
            return Scope(given, features, self.expert, sources)
        samples = sorted((s for s in sources if isinstance(s, Samples)), key=lambda s: not s.named)
        owner = features or next(iter(samples), None)
        names = owner.names if owner else Labels.of("weight", None, 0)
        return Scope(names, features, self.expert, sources)

    def _with(self, **changes: Any) -> Problem:
        changed = object.__new__(Problem)
        fields = {name: value for name, value in vars(self).items() if name != "scope"}
        vars(changed).update(fields | changes)
        return changed

    def _validated(self, added: Iterable[Constraint] | None = None) -> Problem:
        """Refuse unknown names and wrong sizes now, unless the weights are yet to be named."""
        if self._features is not None:
            origin = self.scope.origin
            if added is None and self.objective is not None:
                self.objective.value(origin)
            for constraint in added or ():
                if isinstance(constraint, Bound):
                    constraint.excess.value(origin)
                else:
                    constraint.violation(origin)
        return self

    def __repr__(self) -> str:
        about = [repr(self.mdp)] if self.mdp else []
        lines = [f"Problem({', '.join([*about, f'{len(self.scope.names)} weights'])})"]
        if self.objective is not None:
            lines.append(f"  {'maximize' if self.maximizing else 'minimize':10}  {self.objective}")
        for i, constraint in enumerate(self.constraints):
            lines.append(f"  {'' if i else 'subject to':10}  {constraint}")
        return "\n".join(lines)


def _aim(objective: Expression, maximizing: bool) -> dict[str, Any]:
    if not (objective.concave if maximizing else objective.convex):
        raise InputError(
            f"to {'maximise' if maximizing else 'minimise'} {objective} is no linear program: "
            "margins can only be maximised, and L1 only minimised"
        )
    return {"objective": objective, "maximizing": maximizing}


def as_constraints(given: Any) -> list[Constraint]:
    """A flat list, from a constraint or from lists of them."""
    if isinstance(given, Constraint):
        return [given]
    if given is None:
        return []
    if isinstance(given, Expression | str) or not isinstance(given, Iterable):
        raise InputError(
            f"{given!r} is no constraint; use Optimal(), Box(1) or a comparison such as L1() <= 1"
        )
    return [constraint for item in given for constraint in as_constraints(item)]
