"""The summary, record and plot of a reward that was fitted to estimated margins."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_opt.algorithms.sampled.result import Agreement, SampledRecovery
from irl_opt.algorithms.sampled.simulator import SimulatorRecovery
from irl_opt.algorithms.sampled.trajectories import TrajectoryRecovery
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

    distance = result.history["distance"].iloc[result.round - 1]
    nearest = Verdict(
        f"The policy of round {result.round} of {len(result.history)} came nearest to the "
        f"demonstrations, at {distance:.1%} of the random policy's distance. The loop stopped "
        f"because {result.stop_reason}.",
        False if distance >= 1 else None,
    )
    facts = {
        "round": result.round,
        "converged": result.converged,
        "stop_reason": result.stop_reason,
    }
    return _outputs("trajectories", result, "episode", figure, facts, [nearest], result.history)


def agreement_text(agreement: Agreement) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(agreement.share, *agreement.interval)


def _outputs(
    kind: str,
    result: SampledRecovery,
    draw: str,
    figure: Callable[[], Figure],
    facts: dict[str, Any],
    findings: list[Verdict] | None = None,
    history: Any = None,
) -> Outputs:
    solution, agreement = result.solution, result.agreement
    facts = facts | {"objective": solution.objective, "solver": solution.solver}

    def record() -> dict[str, Any]:
        held_out = agreement and asdict(agreement) | {
            "standard_error": agreement.standard_error,
            "interval": agreement.interval,
        }
        tested = {"agreement": held_out, "undetermined": result.undetermined}
        rounds = {} if history is None else {"history": history}
        return facts | reward_record(solution) | tested | rounds

    def report() -> Report:
        order = np.argsort(-np.abs(solution.point.weights * result.sizes).round(9), kind="stable")
        shown = result.weights.reset_index().iloc[order[:SHOWN]]
        sections = [
            Section("Largest weights", f"{len(shown)} of {len(order):,}.", table=shown),
            Section("Reward", figures={"The recovered reward": figure}, detail=True),
            *([] if history is None else [Section("Rounds", table=history, detail=True)]),
            Section("How it was found", facts={k.replace("_", " "): x for k, x in facts.items()}),
            declaration(result.problem),
        ]
        found = [*verdicts(solution.certificate), *_claims(result, draw), *(findings or [])]
        return Report("Recovered reward", found, sections)

    return Outputs(kind, result.to_frame, record, figure, report)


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
