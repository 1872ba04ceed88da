"""The objective and the constraints of a problem. `Problem` adds the methods that solve it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from irl_opt.errors import InputError
from irl_opt.language.constraint import Constraint, ConstraintsLike, Term, as_constraints
from irl_opt.language.expert import Expert
from irl_opt.language.expressions import Bound, Expression, as_expression
from irl_opt.language.occupancy import Occupancy
from irl_opt.language.scope import Scope
from irl_opt.language.terms import OnDeviations
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels.names import Labels
from irl_opt.model.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False)
class Declaration:
    """An objective and constraints over shared weights. Its methods return a new one."""

    mdp: MDP | None
    expert: Expert | None
    _features: Features | Labels | None
    """What the user gave: features, the weights' names alone, or nothing."""
    objective: Expression | None = None
    maximizing: bool = False
    constraints: tuple[Constraint, ...] = ()
    _scope: Scope | None = None
    """The weights and experts, where they are kept from a declaration that had more terms."""

    def maximize(self, objective: Expression | float) -> Self:
        """Set an objective to maximise, in place of any other.

        Parameters
        ----------
        objective : Expression or float
            A scalar expression, such as ``Margin() - 0.5 * L1()``.

        Returns
        -------
        Problem
            A new problem. This one does not change.

        Raises
        ------
        InputError
            If that is no linear program, as with ``L1()`` alone, or names an unknown weight.
        """
        return self._optimizing(as_expression(objective), maximize=True)

    def minimize(self, objective: Expression | float) -> Self:
        """Set an objective to minimise, in place of any other.

        Parameters
        ----------
        objective : Expression or float
            A scalar expression, such as ``L1()``.

        Returns
        -------
        Problem
            A new problem. This one does not change.

        Raises
        ------
        InputError
            If that is no linear program, as with ``Margin()``, or names an unknown weight.
        """
        return self._optimizing(as_expression(objective), maximize=False)

    def with_objective(self, objective: Expression | None, *, maximize: bool = False) -> Self:
        """Replace or remove the objective, and keep the weights and experts that it named.

        Parameters
        ----------
        objective : Expression or None
            It is taken as it is, without the checks of `maximize` and `minimize`.
        maximize : bool, optional
            Whether to maximise it.

        Returns
        -------
        Problem
            A new problem. This one does not change.
        """
        return self._with(objective=objective, maximizing=maximize, _scope=self.scope)

    def subject_to(self, *constraints: ConstraintsLike) -> Self:
        """Add constraints.

        Parameters
        ----------
        *constraints : Constraint or list of them
            `Optimal`, `Box`, or comparisons such as ``Weight("wear") <= 0``.

        Returns
        -------
        Problem
            A new problem. This one does not change.

        Raises
        ------
        InputError
            If one is no constraint, names an unknown weight, or has the wrong size.
        """
        added = as_constraints(constraints)
        changed = self._with(constraints=tuple(dict.fromkeys([*self.constraints, *added])))
        changed._validate(added)
        return changed

    def without(self, *constraints: Constraint) -> Self:
        """Remove constraints, and keep the weights and experts that they named.

        Parameters
        ----------
        *constraints : Constraint
            Members of `constraints`.

        Returns
        -------
        Problem
            A new problem. This one does not change.

        Raises
        ------
        InputError
            If one of them is not in the problem.
        """
        for constraint in constraints:
            if constraint not in self.constraints:
                raise InputError(f"that {constraint} is not one of the problem's `.constraints`")
        kept = tuple(c for c in self.constraints if c not in constraints)
        return self._with(constraints=kept, _scope=self.scope)

    def leaves(self) -> Iterator[Term]:
        """Go through the simplest terms of the objective and the constraints.

        Yields
        ------
        Term
            Each term or variable, as often as it is used.
        """
        if self.objective is not None:
            yield from self.objective.leaves()
        for constraint in self.constraints:
            yield from constraint.leaves()

    @cached_property
    def scope(self) -> Scope:
        """The weights, and the experts and samples that share them."""
        if self._scope is not None:
            return self._scope
        named = (leaf.on for leaf in self.leaves() if isinstance(leaf, OnDeviations))
        sources = tuple(dict.fromkeys(filter(None, [self.expert, *named])))
        given = self._features
        features = given if isinstance(given, Features) else None
        features = features or next((s.features for s in sources if isinstance(s, Expert)), None)
        if features is None and self.mdp and any(leaf.uses_weights for leaf in self.leaves()):
            features = as_features(self.mdp, None)
        if isinstance(given, Labels):
            return Scope(given, features, self.expert, sources)
        owner = features or min(sources, key=lambda source: not source.named, default=None)
        names = owner.names if owner else Labels.of("weight", None, 0)
        return Scope(names, features, self.expert, sources)

    @property
    def models(self) -> list[MDP]:
        """The MDPs whose transitions appear in the program."""
        planned = {leaf.mdp: None for leaf in self.leaves() if isinstance(leaf, Occupancy)}
        return [*(expert.mdp for expert in self.scope.experts), *planned]

    def _with(self, **changes: Any) -> Self:
        # `dataclasses.replace` would call Problem's constructor, which takes a user's arguments.
        kept = {field.name: getattr(self, field.name) for field in fields(Declaration)}
        changed = object.__new__(type(self))
        Declaration.__init__(changed, **{**kept, "_scope": None, **changes})
        return changed

    def _optimizing(self, objective: Expression, *, maximize: bool) -> Self:
        if not (objective.concave if maximize else objective.convex):
            raise InputError(
                f"to {'maximise' if maximize else 'minimise'} {objective} is no linear program: "
                "margins can only be maximised, and L1 only minimised"
            )
        changed = self._with(objective=objective, maximizing=maximize)
        changed._validate([objective])
        return changed

    def _validate(self, terms: Iterable[Term]) -> None:
        """Refuse unknown names and wrong sizes now, unless the weights are yet to be named."""
        if self._features is None:
            return
        for term in terms:
            evaluated = term.excess if isinstance(term, Bound) else term
            if isinstance(evaluated, Expression):
                evaluated.value(self.scope.origin)
            else:
                evaluated.violation(self.scope.origin)

    def __repr__(self) -> str:
        about = [repr(self.mdp)] if self.mdp else []
        lines = [f"Problem({', '.join([*about, f'{len(self.scope.names)} weights'])})"]
        if self.objective is not None:
            lines.append(f"  {'maximize' if self.maximizing else 'minimize':10}  {self.objective}")
        for i, constraint in enumerate(self.constraints):
            lines.append(f"  {'' if i else 'subject to':10}  {constraint}")
        return "\n".join(lines)
