"""The summary and record of a plan for a known reward."""

from irl_opt.model.planning.plan import Plan
from irl_opt.reports.document import Report, Section, Verdict, some
from irl_opt.reports.findings import SHOWN, model_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of


@outputs_of.register
def optimal_policy_outputs(plan: Plan) -> Outputs:
    value = float(plan.mdp.start @ plan.values) if plan.gain is None else None

    def report() -> Report:
        worth = f"{value:.6g} from the start" if plan.gain is None else f"{plan.gain:.6g} a step"
        verdicts = [Verdict(f"The optimal policy earns {worth}.")]
        if plan.endless:
            text = f"It ends, but staying for ever among {some(plan.endless)} would lose nothing."
            verdicts.append(Verdict(text))
        table = plan.to_frame()
        text = f"The first {SHOWN} of {len(table):,} states." * (len(table) > SHOWN)
        sections = [
            Section("Policy", text, table=table.head(SHOWN)),
            Section("Model", facts=model_facts(plan.mdp)),
        ]
        return Report("Optimal policy", verdicts, sections)

    return Outputs(
        "optimal policy",
        plan.to_frame,
        lambda: {"value": value, "gain": plan.gain, "policy": plan.to_frame()},
        None,
        report,
    )
