"""The options from which `predict` and `improve` estimate a reward and read a changed model.

They start from the tables or from a whole saved result. A table of rewards would not do, since
they need all that the data leave open.
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from irl_opt.algorithms.decisions.change import changed_features
from irl_opt.algorithms.fit.fit import fit
from irl_opt.algorithms.inference.uncertainty import Inference
from irl_opt.algorithms.recover.recover import recover
from irl_opt.archive.file import load
from irl_opt.cli import options
from irl_opt.cli.fit import (
    FixedTransitions,
    Intercept,
    Mistakes,
    Pool,
    Require,
    Unseen,
    parse_number,
    parse_pool,
    parse_requirement,
    parse_switch,
)
from irl_opt.cli.inputs import LogTables, Sources, parse_l1
from irl_opt.cli.recover import Choose, Exceptions, parse_choice, parse_exceptions
from irl_opt.cli.saved import Saved, check_shaped_alike, refuse_beside_saved, starting_in
from irl_opt.errors import InputError
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.estimation import estimate_mdp
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import csr

WITH_SAVED = ("saved", "new_transitions", "new_features", "column", "scale", "start", "seed")
"""The options that may go with --from. All others are about the estimate."""


@dataclass(frozen=True)
class Scenario(Sources):
    """Today's tables and what changes. A log goes to `fit`, unless `exceptions` is given."""

    saved: Saved = None
    log: options.Log = None
    new_transitions: Annotated[
        Path | None, Option(help="The changed model. Labels match it to today's.")
    ] = None
    new_features: Annotated[
        Path | None, Option(help="The changed features. By default those of --features.")
    ] = None
    scale: Annotated[
        list[str] | None,
        Option(help="Multiply a feature, as 'price=2' doubles that one. May be repeated."),
    ] = None
    start: Annotated[
        list[str] | None,
        Option(help="A start state; may be repeated. By default all, or for predict the log's."),
    ] = None
    require: Require = None
    exceptions: Exceptions = None
    choose: Choose = "auto"
    l1: Annotated[str, Option(help="The L1 weight, as in recover or fit.")] = "auto"
    r_max: options.OptionalRMax = None
    pool: Pool = None
    unseen: Unseen = None
    fixed_transitions: FixedTransitions = False
    intercept: Intercept = "auto"
    mistakes: Mistakes = "auto"
    seed: options.Seed = 0

    @property
    def files(self) -> list[Path | None]:
        return [*super().files, self.saved, self.log, self.new_transitions, self.new_features]

    def read_change(self, tables: LogTables) -> tuple[Features, Any, Features]:
        """Today's features with their model, the expert, and the changed features.

        The expert is a policy, a log, or a saved result.
        """
        if self.saved is not None:
            return self._from_saved(self.saved, tables)
        if (self.pool or self.unseen) and (self.transitions or not self.log):
            raise InputError("--pool and --unseen shape a model that is estimated from --log alone")
        mdp, expert, given = self._from_log(tables) if self.log else self._from_policy(tables)
        today = as_features(mdp, given)
        if self.new_transitions is not None:
            mdp = tables.mdp(self.new_transitions, mdp.discount, self._start)
        # Features by next state depend on the dynamics, so their table is read again.
        path = self.new_features or (self.new_transitions and self.features)
        given = tables.features(path, self.column, mdp) if path else None
        return today, expert, self._scaled(changed_features(today, mdp, given, "a command"))

    def estimate(self, today: Features, expert: Any) -> Inference:
        """The result of `fit` or `recover`."""
        if isinstance(expert, Inference):
            return expert
        shared: dict[str, Any] = {
            "features": today,
            "l1": parse_l1(self.l1),
            "subject_to": list(map(parse_requirement, self.require or ())),
        }
        if self.log and self.exceptions is None:
            shared["transitions"] = "fixed" if self.fixed_transitions else "auto"
            shared["intercept"] = parse_switch(self.intercept, "--intercept")
            shared["mistakes"] = parse_switch(self.mistakes, "--mistakes")
            return fit(today.mdp, expert, seed=self.seed, **shared)
        if self.fixed_transitions or (self.intercept, self.mistakes) != ("auto", "auto"):
            raise InputError(
                "--fixed-transitions, --intercept and --mistakes are for a log that is fitted"
            )
        shared["exceptions"] = parse_exceptions(self.exceptions)
        choose = parse_choice(self.choose)
        return recover(today.mdp, expert, choose=choose, r_max=self.r_max, **shared)

    @property
    def _start(self) -> dict[str, float] | None:
        return dict.fromkeys(self.start, 1 / len(set(self.start))) if self.start else None

    def _from_saved(self, path: Path, tables: LogTables) -> tuple[Features, Inference, Features]:
        settled = (x for x in fields(self) if x.name not in WITH_SAVED)
        refuse_beside_saved({x.name: getattr(self, x.name) != x.default for x in settled})
        tables.check_no_log()
        if self.column and self.new_features is None:
            raise InputError("with --from, --column chooses among the columns of --new-features")
        result = load(path)
        mdp = result.mdp
        if self.new_transitions is not None:
            mdp = tables.mdp(self.new_transitions, mdp.discount, self._start)
            check_shaped_alike(result.mdp, mdp, tables)
        elif self.start:
            mdp = starting_in(mdp, self.start)
        given = tables.features(self.new_features, self.column, mdp)
        changed = changed_features(result.features, mdp, given, "a command")
        return result.features, result, self._scaled(changed)

    def _from_policy(self, tables: LogTables) -> tuple[MDP, Any, Any]:
        if self.example is None and self.policy is None:
            raise InputError("give --policy, --log or --from; or try --example maintenance")
        tables.check_no_log()
        inputs = self.read(tables, self._start)
        return inputs.mdp, inputs.policy, inputs.features

    def _from_log(self, tables: LogTables) -> tuple[MDP, Any, Any]:
        assert self.log is not None
        if self.policy or self.example:
            raise InputError("give one of --log, --policy and --example")
        if (self.choose, self.r_max) != ("auto", None) and self.exceptions is None:
            raise InputError(
                "--choose and --r-max are for --policy; without --exceptions a log is fitted"
            )
        log, discount = tables.log(self.log), tables.discount(self.discount)
        if discount is None:
            raise InputError("missing --discount")
        if self.transitions is not None:
            mdp = tables.mdp(self.transitions, discount, self._start)
        else:
            rules = dict(map(parse_pool, self.pool or ()))
            mdp = estimate_mdp(log, discount, pool=rules, unseen=self.unseen or "error")
            if self._start is not None:
                mdp = mdp.with_start(self._start)
        return mdp, log, tables.features(self.features, self.column, mdp)

    def _scaled(self, features: Features) -> Features:
        if not self.scale:
            return features
        names, _, numbers = zip(*(text.rpartition("=") for text in self.scale), strict=True)
        given = np.array(list(map(parse_number, numbers)))
        for text, name, factor in zip(self.scale, names, given, strict=True):
            if not name.strip() or not np.isfinite(factor):
                raise InputError(
                    f"--scale takes a feature and a number, as 'price=2', not {text!r}"
                )
        factors = np.ones(len(features.names))
        factors[features.names.positions(map(str.strip, names), "--scale", distinct=True)] = given
        by_name = dict(zip(features.names, factors, strict=True))
        by_move = {name: values * by_name[name] for name, values in features.by_move.items()}
        return replace(features, matrix=csr(features.matrix * factors), by_move=by_move)
