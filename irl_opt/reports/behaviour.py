"""The verdict and the tables that set a learned policy beside the expert and a random one."""

from __future__ import annotations

from typing import Any

import pandas as pd

from irl_opt.algorithms.sampled.behaviour import Behaviour
from irl_opt.reports.document import Section, Verdict
from irl_opt.reports.findings import SHOWN

CAUSES = {
    "planner": (
        "the planner or its grid, since its policy earns less than the expert under its own "
        "reward; pass a better planner=, such as a GridPlanner with more cells or a smaller box"
    ),
    "features": (
        "the features, since no reward of their form was found that sets the expert's behaviour "
        "apart from this one; try more or finer ones"
    ),
    "demonstrations": (
        "the demonstrations, which are too few or miss starts that the policy meets; record more"
    ),
    "constraints": "the constraints that were given",
    "rounds": "the limit on rounds or time, since the policy was still improving",
}


def behaviour_verdict(behaviour: Behaviour) -> Verdict:
    expert, learned = behaviour.table["expert"], behaviour.table["learned"]
    findings = {
        "ended": f"{learned['ended']:.0%} of episodes end (the expert's: {expert['ended']:.0%})",
        "length": (
            f"episodes last {learned['length']:,.1f} steps (the expert's: {expert['length']:,.1f})"
        ),
        "distance": (
            f"the features that it collects are {learned['distance']:.0%} as far from the expert's "
            "as a random policy's"
        ),
    }
    if behaviour.cause is not None:
        findings["states"] = "it spends its time in other states"
        found = "; ".join(findings[name] for name in behaviour.differs)
        cause = CAUSES[behaviour.cause]
        text = f"The policy does not behave like the expert: {found}. The likely cause is {cause}."
        return Verdict(text, False)
    if behaviour.too_short:
        return Verdict(
            f"The policy is like the expert for {behaviour.steps:,} steps, but the demonstrations "
            "are cut off too early to show whether it does the task; record longer ones."
        )
    if behaviour.like_expert is None:
        return Verdict(
            "Neither the policy nor a random one can be told from the expert by endings, length "
            "or these features, so the runs show nothing."
        )
    shown = findings.values() if expert["ended"] or learned["ended"] else [findings["distance"]]
    return Verdict(f"The policy behaves like the expert: {'; '.join(shown)}.", True)


def behaviour_sections(behaviour: Behaviour) -> list[Section]:
    names = ["share of episodes that end", "mean length", "distance of the features collected"]
    table = behaviour.table.round(3).set_axis(names).rename_axis("measure").reset_index()
    features, text = behaviour.features, "Feature expectations."
    if len(features) > SHOWN:
        text += f" The {SHOWN} of {len(features):,} in which the policy differs most."
        differences = (features["learned"] - features["expert"]).abs().to_numpy() / behaviour.sizes
        features = features.iloc[(-differences).argsort(kind="stable")[:SHOWN]]
    return [
        Section("Behaviour", f"In fresh runs of at most {behaviour.steps:,} steps.", table=table),
        Section("Features collected", text, table=_with_names(features)),
    ]


def behaviour_record(behaviour: Behaviour) -> dict[str, Any]:
    names = "like_expert", "differs", "cause", "steps", "too_short"
    tables = {"table": behaviour.table.rename_axis("measure").reset_index()}
    tables["features"] = _with_names(behaviour.features)
    return {name: getattr(behaviour, name) for name in names} | tables


def _with_names(features: pd.DataFrame) -> pd.DataFrame:
    return features.rename_axis("feature").reset_index()
