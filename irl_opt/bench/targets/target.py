"""A goal of the project's, with the figure that one run measured for it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import pandas as pd

from irl_opt.reports.document import Report, Section, Verdict
from irl_opt.reports.machine import machine_facts
from irl_opt.reports.outputs import Outputs


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    relation: Literal["<=", ">="]
    goal: float
    detail: str = ""
    """The raw figures behind `measured`."""

    @property
    def met(self) -> bool:
        return self.measured <= self.goal if self.relation == "<=" else self.measured >= self.goal


def targets_outputs(targets: Sequence[Target]) -> Outputs:
    frame = pd.DataFrame([asdict(target) | {"met": target.met} for target in targets])
    verdicts = [
        Verdict(f"{t.what}: {t.measured:.3g} (goal {t.relation} {t.goal:g}). {t.detail}", t.met)
        for t in targets
    ]
    report = Report("Targets", verdicts, [Section("Machine", facts=machine_facts())])
    record = {"machine": machine_facts(), "targets": frame}
    return Outputs("targets", lambda: frame, lambda: record, None, lambda: report)
