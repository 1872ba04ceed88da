"""The command `irl-opt predict`."""

from collections.abc import Hashable
from typing import Annotated

from typer import Option

from irl_opt.algorithms.decisions.predict import predict
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import LogTables
from irl_opt.cli.running import running
from irl_opt.cli.scenario import Scenario
from irl_opt.errors import InputError
from irl_opt.model.mdp import MDP


@options.grouped
def predict_command(
    *,
    scenario: Scenario,
    tables: LogTables,
    answer: Annotated[
        list[str] | None,
        Option(help="What the expert would do after the change: STATE=ACTION. May be repeated."),
    ] = None,
    draws: Annotated[int, Option(help="How many draws of the weights to plan for.")] = 200,
    solver: options.Solver = "auto",
    time_limit: options.TimeLimit = None,
    destination: Destination,
) -> None:
    """Predict what the expert does when a price or the model changes."""
    destination.check(scenario.files)
    with running(solver, time_limit):
        today, expert, changed = scenario.read_change(tables)
        tables.check_used()
        answers = _answers(answer, changed.mdp) if answer else None
        prediction = predict(
            scenario.estimate(today, expert),
            changed.mdp,
            features=changed,
            answers=answers,
            draws=draws,
            seed=scenario.seed,
        )
    destination.deliver(prediction.outputs())


def _answers(texts: list[str], mdp: MDP) -> dict[Hashable, Hashable]:
    """A state with parts is written with commas, as in '3,worn=replace'."""
    answers: dict[Hashable, Hashable] = {}
    for text in texts:
        name, _, action = (part.strip() for part in text.rpartition("="))
        if not name or not action:
            raise InputError(f"--answer takes a state and an action, as 'worn=run', not {text!r}")
        state = tuple(map(str.strip, name.split(","))) if len(mdp.states.parts) > 1 else name
        if answers.setdefault(state, action) != action:
            raise InputError(f"--answer gives two actions for the state {name!r}")
    return answers
