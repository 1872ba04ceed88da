"""The summary, record and plot of a reward that was fitted to estimated margins."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_opt.algorithms.sampled.result import Agreement, SampledRecovery
from irl_opt.algorithms.sampled.simulator import SimulatorRecovery
from irl_opt.algorithms.sampled.trajectories import TrajectoryRecovery
from irl_opt.reports.behaviour import behaviour_record, behaviour_sections, behaviour_verdict
from irl_opt.reports.document import Report, Section, Verdict, counted, some
from irl_opt.reports.findings import SHOWN, declaration, reward_record, verdicts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@outputs_of.register
def simulator_outputs(result: SimulatorRecovery) -> Outputs:
    def figure() -> Figure:
        from irl_opt.reports.sampled_figures import simulator_figure

        return simulator_figure(result)

    margins = result.margins
    facts = {
        "states": len(margins.states),
        "rollouts": margins.rollouts,
        "horizon": margins.horizon,
    }
    return _outputs("simulator", result, "state", figure, facts)


@outputs_of.register
def trajectory_outputs(result: TrajectoryRecovery) -> Outputs:
    def figure() -> Figure:
        from irl_opt.reports.sampled_figures import trajectory_figure

        return trajectory_figure(result)

    return _outputs("trajectories", result, "episode", figure, {})


def agreement_text(agreement: Agreement) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(agreement.share, *agreement.interval)


def _outputs(
    kind: str,
    result: SampledRecovery,
    draw: str,
    figure: Callable[[], Figure],
    facts: dict[str, Any],
) -> Outputs:
    solution, agreement, history = result.solution, result.agreement, result.history
    loop = {name: getattr(result, name) for name in ("round", "converged", "stop_reason")}
    facts = facts | {"objective": solution.objective, "solver": solution.solver}

    def record() -> dict[str, Any]:
        held_out = agreement and asdict(agreement) | {
            "standard_error": agreement.standard_error,
            "interval": agreement.interval,
        }
        behaviour = result.behaviour and behaviour_record(result.behaviour)
        tested = {
            "behaviour": behaviour,
            "agreement": held_out,
            "undetermined": result.undetermined,
        }
        return facts | loop | reward_record(solution) | tested | {"history": history}

    def report() -> Report:
        order = np.argsort(-np.abs(solution.point.weights * result.sizes).round(9), kind="stable")
        shown = result.weights.reset_index().iloc[order[:SHOWN]]
        sections = [
            *(behaviour_sections(result.behaviour) if result.behaviour else []),
            Section("Largest weights", f"{len(shown)} of {len(order):,}.", table=shown),
            Section("Reward", figures={"The recovered reward": figure}, detail=True),
            Section("Rounds", table=history, detail=True),
            Section("How it was found", facts=facts),
            declaration(result.problem),
        ]
        # That the LP was solved is no pass for the reward, which only its policy can earn.
        solved = [Verdict(x.text, x.good and None) for x in verdicts(solution.certificate)]
        found = [*_tested(result), *solved, *_claims(result, draw)]
        return Report("Recovered reward", found, sections)

    return Outputs(kind, result.to_frame, record, figure, report)


def _tested(result: SampledRecovery) -> list[Verdict]:
    if result.behaviour is None:
        return [
            Verdict(
                "The reward was not tested by planning for it, so its best policy may be nothing "
                f"like the expert: {result.stop_reason}."
            )
        ]
    rounds = (
        f"The reward is that of round {result.round} of {len(result.history)}. The loop stopped "
        f"because {result.stop_reason}."
    )
    return [behaviour_verdict(result.behaviour), Verdict(rounds)]


def _claims(result: SampledRecovery, draw: str) -> list[Verdict]:
    texts = ["The margins are estimates, so nothing certifies that the expert is optimal."]
    if (agreement := result.agreement) is None:
        texts.append("No held-out decision tests this reward.")
    else:
        ties = f" In {agreement.tied:.1%} another action is as good." if agreement.tied else ""
        texts.append(
            f"The expert's action is best in {agreement_text(agreement)} of held-out states, "
            f"from {counted(agreement.draws, draw)}.{ties}"
        )
    if idle := result.undetermined:
        texts.append(f"The data say nothing of {counted(len(idle), 'weight')}: {some(idle)}.")
    return [Verdict(text) for text in texts]
